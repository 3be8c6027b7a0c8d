//! Only what the session's owner listed may take more GPUs than the baseline.

use serde_json::json;
use warmlap_core::history::{Outcome, Verdict};
use warmlap_core::plan::advisor::AdvisorQuestion;
use warmlap_core::report::Report;
use warmlap_core::spec::Source;
use warmlap_core::spec::recipe::Recipe;
use warmlap_sim::harness::{Boot, Scene, Session};

const ASYNC: &str = "--async-scheduling";

/// The one kind of objective that more GPUs may win.
const LATENCY: &str = "objective.metric=p99_tpot_ms";

fn vllm(settings: &[&str]) -> Session {
    let usual = ["command=vllm serve M --tensor-parallel-size 2", "gpus=null", "playbook=false", "sweep=false"];
    Session::new(&[&usual, settings].concat())
}

fn gpus(scene: &Scene<'_>) -> u32 {
    let size = |flag| scene.value(flag).map_or(1, |size| size.parse().unwrap());
    size("tensor-parallel-size") * size("data-parallel-size") * scene.job.deployment.front.replicas
}

/// Every GPU adds speed. Returns the most that any boot took.
fn run(session: &mut Session) -> (Report, u32) {
    let mut most = 0;
    let report = session.run(|scene| {
        most = most.max(gpus(scene));
        let tuned = if scene.has("async-scheduling") { 1.2 } else { 1.0 };
        Boot::serves(500.0 * f64::from(gpus(scene)) * tuned * (1.0 + f64::from(scene.job.number % 3) / 500.0))
    });
    (report, most)
}

fn recipe_with(variant: &str) -> Recipe {
    let variants = format!("variants=[{{name: large, {variant}}}, {{name: async, add: {ASYNC}}}]");
    let mut earlier = vllm(&[&variants, LATENCY]);
    let (report, most) = run(&mut earlier);
    assert_eq!((report.best.name.as_str(), most), ("large + async", 8));
    assert!(report.warnings.iter().any(|warning| warning == "large uses 8 GPUs where the baseline uses 2"));
    earlier.recipe().unwrap()
}

#[test]
fn a_recipe_that_needs_more_gpus_is_skipped_and_the_rest_of_its_win_is_tried() {
    for variant in ["add: --tensor-parallel-size 8", "add: --data-parallel-size 4", "instances: 4"] {
        let recipe = recipe_with(variant);
        for reserved in ["gpus=null", "gpus=8"] {
            let mut later = vllm(&[reserved, LATENCY]);
            later.spec.recipes = Some(vec![recipe.clone()]);
            let (report, most) = run(&mut later);
            assert_eq!(
                (most, report.verdict, report.best.change.contains(ASYNC)),
                (2, Some(Verdict::ValidatedWin), true)
            );
            let why = "it needs 8 GPUs where the baseline uses 2";
            let skipped = report.variants.iter().find(|entry| entry.outcome == Outcome::Skipped).unwrap();
            assert_eq!((skipped.source, skipped.reason.as_deref()), (Some(Source::Recipe), Some(why)));
            assert!(report.warnings.iter().any(|warning| warning.contains(&format!("was not tried: {why}"))));
        }
    }
}

#[test]
fn a_recipe_may_join_a_larger_variant_and_may_not_enlarge_it() {
    let mut later = vllm(&["variants=[{name: four, add: --tensor-parallel-size 4}]", LATENCY]);
    let mut recipe = recipe_with("add: --data-parallel-size 4");
    let win = recipe.findings[0].edits.iter_mut().flat_map(|edit| &mut edit.add);
    win.filter(|token| *token == "4").for_each(|token| *token = "2".to_owned());
    later.spec.recipes = Some(vec![recipe]);
    let (report, most) = run(&mut later);
    assert_eq!(most, 4);
    assert!(report.best.launch.command.contains(&format!("--tensor-parallel-size 4 {ASYNC}")), "{:?}", report.best);
}

#[test]
fn a_playbook_idea_that_needs_more_gpus_is_skipped() {
    let mut session = vllm(&["playbook=true"]);
    let idea = |size: &str| json!({"why": "GPUs", "add": ["--tensor-parallel-size", size]});
    session.spec.terms.engine.playbook =
        serde_json::from_value(json!({"more": idea("4"), "fewer": idea("1")})).unwrap();
    let (report, most) = run(&mut session);
    let reasons: Vec<_> = report.variants.iter().map(|entry| (entry.name.as_str(), entry.reason.as_deref())).collect();
    assert!(most == 2 && reasons.contains(&("more", Some("it needs 4 GPUs where the baseline uses 2"))), "{reasons:?}");
    assert!(report.variants.iter().any(|entry| entry.name == "fewer" && entry.job.is_some()), "{reasons:?}");
}

#[test]
fn the_advisor_is_refused_more_gpus() {
    let mut session = vllm(&["advisor=true"]);
    session.probe.flags = Some(["--tensor-parallel-size".to_owned()].into());
    while AdvisorQuestion::of(&session.spec, &session.history).is_none() {
        assert_eq!(session.step(&mut |_| Boot::serves(1000.0)), None);
    }
    let proposal = |size| json!({"why": "more", "add": [{"name": "--tensor-parallel-size", "value": size}]});
    let content = json!({"variants": [proposal(8), proposal(1)]}).to_string();
    let answer = Ok(json!({"choices": [{"message": {"content": content}}]}));
    let question = AdvisorQuestion::of(&session.spec, &session.history).unwrap();
    let (consultation, _) = question.take(answer, &session.spec, &session.history);
    assert_eq!(consultation.accepted.len(), 1);
    assert!(consultation.refused[0].ends_with("it needs 8 GPUs where the baseline uses 2"), "{consultation:?}");
}
