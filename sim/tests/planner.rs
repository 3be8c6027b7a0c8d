//! Whole sessions through the real planner, in virtual time.

use warmlap_core::digest::derive_seed;
use warmlap_core::document::Document;
use warmlap_core::engine::Catalog;
use warmlap_core::failure::FailureClass;
use warmlap_core::history::{Block, Phase};
use warmlap_core::job::{Job, Task};
use warmlap_core::node::{Gpu, Node, Vendor};
use warmlap_core::planner::{self, Outcome, StopReason, SweepExit, Verdict, VerdictReason};
use warmlap_core::report::Report;
use warmlap_core::spec::Spec;
use warmlap_sim::harness::{Boot, Session};

/// A session on two GPUs with 100 hours, whose variants add the flags `--a`, `--b` and so on.
fn session(variants: &str, more: &[&str]) -> Session {
    let variants: Vec<String> =
        variants.split_whitespace().map(|name| format!("{{name: {name}, add: --{name}}}")).collect();
    let text = format!(
        "{{command: 'serve --port {{port}}', gpus: 2, budget: {{time: 100h}}, variants: [{}]}}",
        variants.join(", ")
    );
    let mut document = Document::parse(&text).unwrap();
    more.iter().for_each(|assignment| document.set_from(assignment).unwrap());
    let gpu = |index| Gpu {
        index,
        vendor: Vendor::Amd,
        model: "MI355X".into(),
        arch: "gfx950".into(),
        uuid: String::new(),
        pci: String::new(),
        memory_mib: 0,
    };
    Session::new(
        Spec::from_document(&document, Catalog::built_in()).unwrap(),
        Node { gpus: vec![gpu(0), gpu(1)], ..Node::default() },
    )
}

fn has(job: &Job, name: &str) -> bool {
    job.launch.argv.contains(&format!("--{name}"))
}

/// 1,000 tokens a second times the factor of each flag, with half a percent of repeatable noise.
fn speed(job: &Job, factors: &[(&str, f64)]) -> f64 {
    let noise = derive_seed(1, "noise", job.number.into()) as f64 / u64::MAX as f64 / 100.0 - 0.005;
    factors.iter().filter(|(name, _)| has(job, name)).map(|(_, factor)| factor).product::<f64>()
        * 1000.0
        * (1.0 + noise)
}

fn world<'a>(factors: &'a [(&'a str, f64)]) -> impl FnMut(&Block, &Job) -> Boot + 'a {
    |_, job| Boot::Serves(speed(job, factors))
}

fn is_in(block: &Block, phase: Phase) -> bool {
    block.purpose.phase() == phase
}

fn ending(report: &Report) -> (StopReason, Verdict, Option<VerdictReason>) {
    (report.stop_reason.unwrap(), report.verdict, report.verdict_reason)
}

fn booted(report: &Report, phase: Phase) -> Vec<&str> {
    report.evidence.jobs.iter().filter(|job| job.phase == phase).map(|job| job.name.as_str()).collect()
}

#[test]
fn tries_each_variant_combines_the_winners_validates_and_sweeps() {
    let report = session("a b c", &[]).run(world(&[("a", 1.1), ("b", 0.8), ("c", 1.3)]));
    assert_eq!(ending(&report), (StopReason::SpaceExhausted, Verdict::ValidatedWin, None));
    assert_eq!(booted(&report, Phase::Explore), ["a", "b", "c", "c + a"]);
    assert_eq!(booted(&report, Phase::Sweep), ["baseline", "c + a"]);
    assert_eq!(report.best.launch.argv, ["serve", "--port", "{port}", "--c", "--a"]);
    let [low, high] = report.gain_ci95_pct.unwrap();
    assert!(low > 0.0 && (low..high).contains(&43.0), "{low} to {high}");
    assert_eq!((report.sweep.len(), report.sweep_exit_reason), (6, Some(SweepExit::Completed)));
}

#[test]
fn a_lucky_boot_in_the_search_is_no_win() {
    let report = session("a", &[])
        .run(|block, job| Boot::Serves(speed(job, &[]) * if is_in(block, Phase::Explore) { 1.2 } else { 1.0 }));
    assert_eq!(report.verdict, Verdict::ValidatedNoWin);
    assert!(report.gain_pct.unwrap().abs() < 1.0);
    assert_eq!((report.best.name.as_str(), report.sweep_exit_reason), ("baseline", Some(SweepExit::NoWin)));
}

#[test]
fn steady_drift_is_no_win() {
    for seed in 1..=20 {
        let report = session("a", &[&format!("seed={seed}")])
            .run(|_, job| Boot::Serves(1000.0 * 1.05_f64.powi(job.number as i32)));
        assert_eq!(report.verdict, Verdict::ValidatedNoWin, "seed {seed}");
    }
}

#[test]
fn pairs_share_their_prompts_and_a_coin_orders_them() {
    let mut session = session("a", &["validation.replicas=12"]);
    let report = session.run(world(&[("a", 1.5)]));
    let firsts = report.evidence.pairs.iter().filter(|pair| pair.first == "a").count();
    assert!(report.evidence.pairs.len() == 12 && firsts == 6, "{firsts}");
    let seed = |job: &Job| if let Task::Measure(measurement) = &job.task { measurement.seed } else { unreachable!() };
    let pairs = session.history.attempts.iter().filter(|attempt| is_in(&attempt.block, Phase::Validate));
    let seeds: std::collections::BTreeSet<[u64; 2]> =
        pairs.map(|pair| [0, 1].map(|arm| seed(&pair.block.jobs[arm]))).collect();
    assert!(seeds.len() == 12 && seeds.iter().all(|[first, second]| first == second));
}

#[test]
fn speed_without_a_passed_gate_is_no_result() {
    let report = session("fast broken slow", &["objective.slo.mean_e2el_ms=300"]).run(|_, job| match () {
        () if has(job, "fast") => Boot::Lies(5000.0),
        () if has(job, "broken") => Boot::Fails(FailureClass::OutOfMemory),
        () => Boot::Serves(speed(job, &[("slow", 0.5)])),
    });
    let outcomes: Vec<_> = report.variants.iter().map(|entry| (entry.outcome, entry.failure_class)).collect();
    assert_eq!(
        outcomes,
        [
            (Outcome::AccuracyRejected, None),
            (Outcome::Failed, Some(FailureClass::OutOfMemory)),
            (Outcome::SloRejected, None)
        ]
    );
    assert_eq!(ending(&report), (StopReason::SpaceExhausted, Verdict::Unvalidated, Some(VerdictReason::NoCandidate)));
}

#[test]
fn a_candidate_that_breaks_on_a_fresh_boot_is_flagged_and_the_runner_up_gets_its_turn() {
    for (boot, reason) in [
        (Boot::Lies(2000.0), VerdictReason::Accuracy),
        (Boot::Fails(FailureClass::Crash), VerdictReason::LaunchFailed),
        (Boot::Fails(FailureClass::NotEngaged), VerdictReason::NotEngaged),
    ] {
        let world = |block: &Block, job: &Job| match has(job, "a") && is_in(block, Phase::Validate) {
            true => boot,
            false => Boot::Serves(speed(job, &[("a", 2.0), ("b", 1.5)])),
        };
        let alone = session("a", &[]).run(world);
        assert_eq!(
            (alone.verdict, alone.verdict_reason, alone.best.name.as_str()),
            (Verdict::Flagged, Some(reason), "baseline")
        );
        let with_runner_up = session("a b", &[]).run(world);
        assert_eq!((with_runner_up.verdict, with_runner_up.best.name.as_str()), (Verdict::ValidatedWin, "b"));
    }
}

#[test]
fn a_baseline_that_fails_in_validation_proves_nothing() {
    let report = session("a", &[]).run(|block, job| match !has(job, "a") && is_in(block, Phase::Validate) {
        true => Boot::Fails(FailureClass::Crash),
        false => Boot::Serves(speed(job, &[("a", 2.0)])),
    });
    assert_eq!((report.verdict_reason, report.gain_pct), (Some(VerdictReason::UnusableData), None));
    assert_eq!(report.stop_reason, Some(StopReason::BaselineFailed));
}

#[test]
fn a_bad_baseline_stops_the_session_with_its_own_reason() {
    for (boot, more, reason, boots) in [
        (Boot::Fails(FailureClass::Argument), "seed=1", StopReason::BaselineArgError, 1),
        (Boot::Fails(FailureClass::Model), "seed=1", StopReason::BaselineFailed, 1),
        (Boot::Fails(FailureClass::Port), "seed=1", StopReason::BaselineFailed, 3),
        (Boot::Lost, "seed=1", StopReason::AgentLost, 3),
        (Boot::Lies(1000.0), "accuracy.min_score=0.5", StopReason::BaselineAccuracyFailed, 1),
    ] {
        let report = session("a", &[more]).run(|_, _| boot);
        assert_eq!((report.stop_reason, report.spent.boots), (Some(reason), boots), "{boot:?}");
    }
}

#[test]
fn a_lost_pair_and_a_nodes_fault_are_tried_again_and_finished_pairs_stand() {
    let report = session("a", &["validation.replicas=3"]).run(|_, job| match job.number {
        3 => Boot::Fails(FailureClass::GpuBusy),
        8 => Boot::Lost,
        _ => Boot::Serves(speed(job, &[("a", 2.0)])),
    });
    assert_eq!((report.verdict, report.evidence.pairs.len()), (Verdict::ValidatedWin, 3));
    assert_eq!(
        report.evidence.jobs.iter().filter(|job| !job.counted).map(|job| job.number).collect::<Vec<_>>(),
        [3, 7, 8]
    );
}

#[test]
fn every_budget_ends_the_search_in_time_for_a_verdict() {
    let many = "a b c d e f g h i j k l m n o p q r s t";
    for (budget, reason) in [
        ("budget.boots=16", StopReason::BootsExhausted),
        ("budget.time=4h", StopReason::TimeExhausted),
        ("budget.gpu_hours=8", StopReason::GpuHoursExhausted),
        ("budget.trials=5", StopReason::TrialsExhausted),
    ] {
        let mut session = session(many, &[budget]);
        let report = session.run(world(&[("a", 1.2), ("b", 1.3)]));
        assert_eq!(ending(&report), (reason, Verdict::ValidatedWin, None), "{budget}");
        assert_eq!(report.best.name, "b + a", "{budget}");
        let (limit, spent) = (&session.spec.budget, report.spent);
        assert!(
            spent.run_seconds <= limit.time.seconds() && spent.boots <= limit.boots.unwrap_or(u32::MAX),
            "{budget}"
        );
        assert!(spent.gpu_seconds <= limit.gpu_hours.unwrap_or(f64::MAX) * 3600.0, "{budget}");
    }
}

#[test]
fn a_job_of_the_search_may_not_eat_the_time_kept_for_validation() {
    let mut session = session("a b", &["budget.time=4h"]);
    session.run(world(&[("a", 2.0)]));
    let limits = session.history.attempts.iter().flat_map(|attempt| &attempt.block.jobs).filter(|job| job.name == "b");
    let limit = limits
        .filter_map(|job| if let Task::Measure(measurement) = &job.task { measurement.most_seconds } else { None })
        .next();
    // Two boots of 900 seconds are spent, and at least three pairs are kept.
    assert!((900.0..=4.0 * 3600.0 - 8.0 * 900.0).contains(&limit.unwrap()), "{limit:?}");
}

#[test]
fn a_budget_too_small_to_validate_says_so() {
    let report = session("a", &["budget.boots=3"]).run(world(&[("a", 2.0)]));
    assert_eq!(ending(&report), (StopReason::BootsExhausted, Verdict::Unvalidated, Some(VerdictReason::NoBudget)));
    assert_eq!(
        (report.gain_pct, report.candidate.unwrap().name.as_str(), report.best.name.as_str()),
        (None, "a", "baseline")
    );
}

#[test]
fn no_boots_are_kept_for_a_sweep_that_cannot_happen() {
    let report = session("a b c d", &["budget.boots=5"]).run(world(&[]));
    assert_eq!(booted(&report, Phase::Explore), ["a", "b", "c", "d"]);
}

#[test]
fn a_validated_target_ends_the_search() {
    let report = session("a b c", &["objective.target=1400"]).run(world(&[("b", 1.5), ("c", 2.0)]));
    assert_eq!(
        (ending(&report), booted(&report, Phase::Explore)),
        ((StopReason::TargetReached, Verdict::ValidatedWin, None), vec!["a", "b"])
    );
}

#[test]
fn a_failed_sweep_leaves_the_win_and_ends_only_a_session_with_nothing_left() {
    let factors = [("v0", 1.2), ("v29", 1.5)];
    let world = |block: &Block, job: &Job| {
        if is_in(block, Phase::Sweep) { Boot::Fails(FailureClass::Crash) } else { Boot::Serves(speed(job, &factors)) }
    };
    let many: Vec<String> = (0..30).map(|number| format!("v{number}")).collect();
    let report = session(&many.join(" "), &[]).run(world);
    assert_eq!(ending(&report), (StopReason::ConcSweepFailed, Verdict::ValidatedWin, None));
    assert!(report.best.name.starts_with("v29 + v0"), "{}", report.best.name);
    assert_eq!((booted(&report, Phase::Sweep).len(), report.sweep_exit_reason), (4, Some(SweepExit::Failed)));
}

#[test]
fn values_of_one_knob_are_not_combined_and_equal_launches_boot_once() {
    let mut session = session("", &["space={--n: [1, 2], X: [null, on]}", "variants=[{name: same, add: --n=2}]"]);
    let report = session.run(|_, job| {
        Boot::Serves(speed(job, &[("n", 1.1), ("n=2", 1.3)]) * if job.launch.env.is_empty() { 1.0 } else { 1.2 })
    });
    assert_eq!(booted(&report, Phase::Explore), ["same", "--n=1", "X=on", "same + X=on"]);
}

#[test]
fn a_flag_that_the_installed_engine_lacks_costs_no_boot() {
    let listing = |more: &[&str]| {
        let mut session = session("a typo", more);
        session.probe.flags = Some(["--port", "--a"].map(str::to_owned).into());
        session.run(world(&[]))
    };
    let report = listing(&[]);
    assert_eq!(
        (report.variants[1].failure_class, booted(&report, Phase::Explore)),
        (Some(FailureClass::Argument), vec!["a"])
    );
    let report = listing(&["command=serve --port {port} --typo"]);
    assert_eq!((report.stop_reason, report.spent.boots), (Some(StopReason::BaselineArgError), 0));
}

#[test]
fn the_plan_depends_on_the_stored_history_alone() {
    let mut session = session("a b", &[]);
    let mut world = world(&[("a", 1.1), ("b", 1.2)]);
    let mut steps = 0;
    while session.step(&mut world).is_none() {
        let stored: Spec = serde_json::from_str(&serde_json::to_string(&session.spec).unwrap()).unwrap();
        assert_eq!(planner::plan(&stored, &session.history.clone()), planner::plan(&session.spec, &session.history));
        steps += 1;
    }
    assert!(steps > 6);
}
