//! What recipes, profiles and the roofline change in a session, and what they must not.

use serde_json::json;
use warmlap_core::base::node::ModelFacts;
use warmlap_core::history::{Outcome, Phase, Verdict};
use warmlap_core::launch::engine::KernelKind;
use warmlap_core::launch::failure::FailureClass;
use warmlap_core::measure::profile::{Kernel, Share};
use warmlap_core::spec::recipe::{Recipe, Replay};
use warmlap_sim::harness::{Boot, Scene, Session};

use crate::{booted, session, speed, world};

pub fn recipe(variants: &str, factors: &[(&str, f64)]) -> Recipe {
    let mut earlier = session(variants, &[]);
    earlier.run(world(factors));
    earlier.recipe().unwrap()
}

#[test]
fn a_win_is_replayed_first_and_labelled_from_this_sessions_boots_alone() {
    let won = recipe("graphs overlap", &[("graphs", 1.2), ("overlap", 1.2)]);
    for (factor, label, is_win) in
        [(1.15, Replay::Reproduced, true), (1.05, Replay::NotReproduced, true), (1.0, Replay::NotReproduced, false)]
    {
        let mut later = session("c", &[]);
        later.spec.recipes = Some(vec![won.clone()]);
        let report = later.run(world(&[("graphs", factor), ("overlap", factor), ("c", 0.9)]));
        let first = report.variants.iter().find(|entry| entry.job == Some(3)).unwrap();
        assert_eq!(
            (first.replay, first.launch.argv.len(), report.verdict == Some(Verdict::ValidatedWin)),
            (Some(label), 5, is_win)
        );
        assert!(report.gain_pct.is_none_or(|gain| gain < (factor * factor - 1.0) * 100.0 + 2.0));
    }
}

#[test]
fn a_win_that_means_the_same_as_a_listed_variant_boots_as_that_variant() {
    let tuned = |variant: &str, recipes| {
        let mut session = Session::new(&["command=vllm serve M", &format!("variants=[{variant}]"), "playbook=false"]);
        session.spec.recipes = Some(recipes);
        let is_changed = |scene: &Scene<'_>| scene.job.deployment.launch().argv.iter().any(|it| it.ends_with("64"));
        let report = session.run(|scene| Boot::serves(speed(scene, &[]) * if is_changed(scene) { 1.5 } else { 1.0 }));
        (report, session.recipe().unwrap())
    };
    let (_, won) = tuned("{name: earlier, add: --max_num_seqs=64}", Vec::new());
    let (report, _) = tuned("{name: mine, add: --max-num-seqs 64}", vec![won]);
    let entries = Vec::from_iter(report.variants.iter().map(|it| (it.name.as_str(), it.outcome, it.replay)));
    assert_eq!(entries, [("mine", Outcome::Measured, Some(Replay::Reproduced))]);
}

#[test]
fn a_recipe_of_another_model_or_with_a_loader_path_is_not_replayed() {
    let mut foreign = recipe("graphs", &[("graphs", 2.0)]);
    let mut hostile = foreign.clone();
    foreign.key.model = "other".to_owned();
    hostile.findings[0].edits[0].env.insert("LD_PRELOAD".to_owned(), "x".to_owned());
    let mut later = session("", &[]);
    later.spec.recipes = Some(vec![foreign, hostile]);
    let report = later.run(world(&[("graphs", 2.0)]));
    assert_eq!(report.spent.boots, 1);
    assert!(report.warnings.iter().any(|warning| warning.contains("was not tried: LD_PRELOAD")));
}

#[test]
fn a_slower_replay_is_never_reproduced_whatever_its_recipe_claims() {
    for claim in [None, Some(-1.0)] {
        let mut won = recipe("graphs", &[("graphs", 2.0)]);
        won.findings[0].log_gain = claim;
        let mut later = session("", &[]);
        later.spec.recipes = Some(vec![won]);
        let report = later.run(world(&[("graphs", 0.9)]));
        assert_eq!(report.variants[0].replay, Some(Replay::NotReproduced));
        assert!(report.warnings.iter().all(|warning| !warning.contains("nothing to try")));
    }
}

fn vllm(settings: &[&str]) -> Session {
    let mut session = Session::new(
        &[&["command=vllm serve M -tp 2", "gpus=null", "workload={isl: 1000, osl: 200, concurrency: 64}"], settings]
            .concat(),
    );
    session.nodes[0]
        .gpus
        .iter_mut()
        .for_each(|gpu| (gpu.model, gpu.memory_mib) = ("NVIDIA H100 80GB HBM3".to_owned(), 81_559));
    // Llama 3 70B.
    session.model = Some(ModelFacts::from_config(&json!({
        "hidden_size": 8192, "num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8,
        "intermediate_size": 28_672, "vocab_size": 128_256, "hidden_act": "silu",
    })));
    session
}

#[test]
fn the_roofline_bounds_a_target_and_weights_that_cannot_fit_cost_no_boot() {
    let settings =
        ["variants=[{name: one, add: -tp 1}, {name: narrow, add: -tp 1 --quantization fp8}]", "objective.target=5000"];
    let report = vllm(&settings).run(|scene| Boot::serves(if scene.job.name == "narrow" { 500.0 } else { 1000.0 }));
    // 2 × 3.35 TB/s / (139.0 GB / 64 + 327,680 B × 1,100)
    assert_eq!(
        (report.roofline.ceiling.map(f64::round), report.roofline.reached_pct.map(f64::round)),
        (Some(2646.0), Some(38.0))
    );
    assert!(report.warnings.iter().any(|warning| warning.contains("target is out of reach")));
    let outcomes: Vec<_> =
        report.variants.iter().map(|entry| (entry.outcome, entry.failure_class, entry.job.is_some())).collect();
    assert_eq!(outcomes, [(Outcome::Failed, Some(FailureClass::OutOfMemory), false), (Outcome::Measured, None, true)]);
    assert!(session("", &[]).run(world(&[])).roofline.unknown.unwrap().contains("config.json"));
}

#[test]
fn time_in_one_kind_of_kernel_moves_its_ideas_forward() {
    let early_attention_ideas = |kind: KernelKind| {
        let mut session = vllm(&["budget.trials=4", "sweep=false", "profile=true"]);
        // The arithmetic would put 8-bit weights before them all.
        session.model.iter_mut().for_each(|model| model.shape = None);
        session.shares = vec![Share { kind, share_pct: 42.0 }];
        let report = session.run(|_| Boot::serves(1000.0));
        assert_eq!(booted(&report, Phase::Profile), ["profile"]);
        let first = &report.evidence.jobs.iter().find(|job| job.phase == Phase::Explore).unwrap().reason;
        let plays = session
            .spec
            .engine
            .playbook
            .iter()
            .filter(|(_, play)| play.as_ref().unwrap().helps.contains(&KernelKind::Attention));
        plays.filter(|(name, _)| first.contains(&format!(" {name}: "))).count()
    };
    let counts = [KernelKind::Attention, KernelKind::Idle].map(early_attention_ideas);
    assert!(counts[0] > counts[1], "{counts:?}");
}

#[test]
fn a_win_that_is_far_below_an_earlier_tunings_says_so() {
    let first_week = recipe("graphs", &[("graphs", 2.0)]);
    let tuned_again = |factor: f64| {
        let mut later = session("graphs", &[]);
        later.spec.recipes = Some(vec![first_week.clone()]);
        let report = later.run(world(&[("graphs", factor)]));
        assert_eq!(report.verdict, Some(Verdict::ValidatedWin));
        (
            (report.earlier[0].gain_pct / 10.0).round(),
            report.warnings.iter().any(|it| it.contains("worse than that of session")),
        )
    };
    assert_eq!([tuned_again(1.2), tuned_again(2.0)], [(-4.0, true), (0.0, false)]);
}

#[test]
fn a_tuning_of_another_layout_is_no_yardstick() {
    let workers =
        "parts={worker: {command: vllm serve M, replicas: COUNT}, router: {command: 'route {worker.urls} {port}'}}";
    let tuned = |count: &str, recipes| {
        let variants = "variants=[{name: a, part: worker, add: --a}]";
        let mut session = Session::new(&["command=null", "gpus=null", &workers.replace("COUNT", count), variants]);
        session.spec.recipes = Some(recipes);
        (session.run(world(&[])).earlier.len(), session.recipe().unwrap())
    };
    let (_, of_two) = tuned("2", Vec::new());
    assert_eq!(["2", "1"].map(|count| tuned(count, vec![of_two.clone()]).0), [1, 0]);
}

#[test]
fn a_patch_that_gains_more_than_its_kernel_takes_gets_a_warning() {
    let is_doubted = |share_pct: f64| {
        let patch = "--- a/vllm/k.py\n+++ b/vllm/k.py\n@@ -1 +1 @@\n-rope_kernel(1)\n+rope_kernel(2)\n";
        let variants = format!("variants={}", json!([{"patch": patch}]));
        let mut session = Session::new(&["command=vllm serve M -tp 2", "profile=true", &variants]);
        let name = "void ops::rope_kernel<half>(int)".to_owned();
        session.kernels =
            vec![Kernel { name, kind: KernelKind::Other, calls: 1, total_ms: 1.0, share_pct, shapes: Vec::new() }];
        let speed = |scene: &Scene<'_>| {
            if scene.job.deployment.launch().patches().is_empty() { 1000.0 } else { 1300.0 }
        };
        let report = session.run(|scene| Boot::serves(speed(scene) + f64::from(scene.job.number % 3)));
        assert_eq!(report.verdict, Some(Verdict::ValidatedWin));
        report.warnings.iter().any(|warning| warning.contains("more than the profile allows"))
    };
    assert_eq!([is_doubted(10.0), is_doubted(30.0)], [true, false]);
}
