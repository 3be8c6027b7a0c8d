//! A session's course: gates, validation, budgets and the sweep.

use warmlap_core::evidence::SweepExit;
use warmlap_core::history::{Outcome, Phase, StopReason, Verdict, VerdictReason, WonOn};
use warmlap_core::job::{Job, Mode, Task};
use warmlap_core::launch::failure::FailureClass;
use warmlap_core::plan::{self};
use warmlap_core::report::DispersionBasis;
use warmlap_sim::harness::{Boot, Scene, Serving};

use crate::{booted, ending, is_in, session, speed, world};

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
        .run(|scene| Boot::serves(speed(scene, &[]) * if is_in(scene.block, Phase::Explore) { 1.2 } else { 1.0 }));
    assert_eq!(report.verdict, Some(Verdict::ValidatedNoWin));
    assert!(report.gain_pct.unwrap().abs() < 1.0);
    assert_eq!((report.best.name.as_str(), report.sweep_exit_reason), ("baseline", Some(SweepExit::NoWin)));
}

#[test]
fn steady_drift_is_no_win() {
    for seed in 1..=20 {
        let report = session("a", &[&format!("seed={seed}")])
            .run(|scene| Boot::serves(1000.0 * 1.05_f64.powi(scene.job.number as i32)));
        assert_eq!(report.verdict, Some(Verdict::ValidatedNoWin), "seed {seed}");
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
    let report = session("fast broken slow", &["objective.slo.p99_tpot_ms=40"]).run(|scene| match () {
        () if scene.has("fast") => Boot::lies(5000.0),
        () if scene.has("broken") => Boot::fails(FailureClass::OutOfMemory),
        () => Boot::serves(speed(scene, &[("slow", 0.6)])),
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
        (Boot::lies(2000.0), VerdictReason::Accuracy),
        (Boot::fails(FailureClass::Crash), VerdictReason::LaunchFailed),
        (Boot::fails(FailureClass::NotEngaged), VerdictReason::NotEngaged),
    ] {
        let world = |scene: &Scene<'_>| match scene.has("a") && is_in(scene.block, Phase::Validate) {
            true => boot.clone(),
            false => Boot::serves(speed(scene, &[("a", 2.0), ("b", 1.5)])),
        };
        let alone = session("a", &[]).run(world);
        assert_eq!(
            (alone.verdict, alone.verdict_reason, alone.best.name.as_str()),
            (Some(Verdict::Flagged), Some(reason), "baseline")
        );
        let with_runner_up = session("a b", &[]).run(world);
        assert_eq!((with_runner_up.verdict, with_runner_up.best.name.as_str()), (Some(Verdict::ValidatedWin), "b"));
    }
}

#[test]
fn a_baseline_that_fails_in_validation_proves_nothing() {
    let report = session("a", &[]).run(|scene| match !scene.has("a") && is_in(scene.block, Phase::Validate) {
        true => Boot::fails(FailureClass::Crash),
        false => Boot::serves(speed(scene, &[("a", 2.0)])),
    });
    assert_eq!((report.verdict_reason, report.gain_pct), (Some(VerdictReason::UnusableData), None));
    assert_eq!(report.stop_reason, Some(StopReason::BaselineFailed));
}

#[test]
fn a_bad_baseline_stops_the_session_with_its_own_reason() {
    for (boot, more, reason, boots) in [
        (Boot::fails(FailureClass::Argument), "seed=1", StopReason::BaselineArgError, 1),
        (Boot::fails(FailureClass::OutOfMemory), "seed=1", StopReason::BaselineFailed, 1),
        (Boot::fails(FailureClass::Model), "seed=1", StopReason::BaselineFailed, 2),
        (Boot::fails(FailureClass::Model), "budget.boots=1", StopReason::BaselineFailed, 1),
        (Boot::fails(FailureClass::Model), "budget.time=15m", StopReason::BaselineFailed, 1),
        (Boot::fails(FailureClass::Port), "seed=1", StopReason::BaselineFailed, 3),
        (Boot::Lost, "seed=1", StopReason::AgentLost, 3),
        (Boot::lies(1000.0), "accuracy.min_score=0.5", StopReason::BaselineAccuracyFailed, 1),
    ] {
        let report = session("a", &[more]).run(|_| boot.clone());
        assert_eq!((report.stop_reason, report.spent.boots), (Some(reason), boots), "{boot:?}");
    }
}

#[test]
fn a_baseline_that_fails_once_gets_a_second_boot() {
    for kind in ["kind=tune", "kind=compare"] {
        let mut mishap = Some(Boot::fails(FailureClass::Eval));
        let report = session("a", &[kind])
            .run(|scene| mishap.take_if(|_| !scene.has("a")).unwrap_or(Boot::serves(speed(scene, &[("a", 2.0)]))));
        assert_eq!((report.verdict, mishap), (Some(Verdict::ValidatedWin), None), "{kind}");
    }
}

#[test]
fn a_lost_pair_and_a_nodes_fault_are_tried_again_and_finished_pairs_stand() {
    let report = session("a", &["validation.replicas=3"]).run(|scene| match scene.job.number {
        3 => Boot::fails(FailureClass::GpuBusy),
        8 => Boot::Lost,
        _ => Boot::serves(speed(scene, &[("a", 2.0)])),
    });
    assert_eq!((report.verdict, report.evidence.pairs.len()), (Some(Verdict::ValidatedWin), 3));
    assert_eq!(
        report.evidence.jobs.iter().filter(|job| !job.counted).map(|job| job.number).collect::<Vec<_>>(),
        [3, 7, 8]
    );
}

#[test]
fn every_budget_ends_the_search_in_time_for_a_verdict() {
    let many = "a b c d e f g h i j k l m n o p q r s t";
    for (budget, reason, doubled) in [
        ("budget.boots=16", StopReason::BootsExhausted, "budget.boots=32"),
        ("budget.time=4h", StopReason::TimeExhausted, "budget.time=8h"),
        ("budget.gpu_hours=8", StopReason::GpuHoursExhausted, "budget.gpu_hours=16"),
        ("budget.trials=5", StopReason::TrialsExhausted, "budget.trials=10"),
    ] {
        let mut session = session(many, &[budget]);
        let report = session.run(world(&[("a", 1.2), ("b", 1.3)]));
        assert_eq!(ending(&report), (reason, Verdict::ValidatedWin, None), "{budget}");
        assert_eq!((report.best.name.as_str(), report.resume_with.as_deref()), ("b + a", Some(doubled)));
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
    let too_short = session("a", &["budget.time=40m"]).run(world(&[("a", 2.0)]));
    assert_eq!(too_short.resume_with.unwrap(), "budget.time=80m");
    let report = session("a", &["budget.boots=3"]).run(world(&[("a", 2.0)]));
    assert_eq!(ending(&report), (StopReason::BootsExhausted, Verdict::Unvalidated, Some(VerdictReason::NoBudget)));
    assert_eq!(
        (report.gain_pct, report.candidate.unwrap().name.as_str(), report.best.name.as_str()),
        (None, "a", "baseline")
    );
}

#[test]
fn a_trial_is_priced_without_the_baselines_second_pass_of_parity() {
    let report = session("a b c", &["budget.time=340m", "validation.replicas=2", "sweep=false"])
        .run(|scene| Boot::Serves(Serving { parity_seconds: 2000, ..Serving::at(speed(scene, &[("a", 1.2)])) }));
    assert_eq!(booted(&report, Phase::Explore), ["a", "b"]);
    assert_eq!(ending(&report), (StopReason::TimeExhausted, Verdict::ValidatedWin, None));
    let detail = report.stop_detail.unwrap();
    assert!(detail.contains(" left, and trying and validating another variant needs about "), "{detail}");
}

#[test]
fn a_long_first_boot_takes_from_the_reserve_and_not_from_the_first_trial() {
    let report = session("a", &["budget.time=280m", "sweep=false"]).run(|scene| {
        let parity_seconds = if scene.has("a") { 600 } else { 1500 };
        Boot::Serves(Serving { parity_seconds, ..Serving::at(speed(scene, &[("a", 2.0)])) })
    });
    assert_eq!(report.verdict, Some(Verdict::ValidatedWin), "{:?}", report.stop_detail);
}

#[test]
fn boots_of_one_launch_that_differ_widely_are_told_of() {
    let warnings = |scatter: f64| {
        let mut boots = 0;
        let report = session("a", &["kind=compare", "validation.replicas=3"]).run(|scene| {
            boots += u32::from(!scene.has("a"));
            Boot::serves(if scene.has("a") { 1000.0 } else { 1000.0 * scatter.powi(boots as i32 - 2) })
        });
        report.warnings.join("\n")
    };
    assert!(warnings(2.0).contains("the baseline's own boots gave from 500.0 tok/s to 2000 tok/s"));
    assert!(!warnings(1.05).contains("own boots"));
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
    let world = |scene: &Scene<'_>| {
        if is_in(scene.block, Phase::Sweep) {
            Boot::fails(FailureClass::Crash)
        } else {
            Boot::serves(speed(scene, &factors))
        }
    };
    let many: Vec<String> = (0..30).map(|number| format!("v{number}")).collect();
    let report = session(&many.join(" "), &[]).run(world);
    assert_eq!(ending(&report), (StopReason::ConcSweepFailed, Verdict::ValidatedWin, None));
    assert_eq!(report.best.name, "v29 + v0");
    assert!(report.evidence.jobs.iter().any(|job| job.reason.starts_with("the sweep ended as failed, and budget")));
    assert_eq!((booted(&report, Phase::Sweep).len(), report.sweep_exit_reason), (4, Some(SweepExit::Failed)));
}

#[test]
fn values_of_one_knob_are_not_combined_and_equal_launches_boot_once() {
    let mut session = session("", &["space={--n: [1, 2], X: [null, on]}", "variants=[{name: same, add: --n=2}]"]);
    let report = session.run(|scene| {
        Boot::serves(
            speed(scene, &[("n", 1.1), ("n=2", 1.3)])
                * if scene.job.deployment.launch().env.is_empty() { 1.0 } else { 1.2 },
        )
    });
    let mut booted = booted(&report, Phase::Explore);
    booted.sort_unstable();
    assert_eq!(booted, ["--n=1", "--n=1 + X=on", "X=on", "same", "same + X=on"]);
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
        (Some(FailureClass::Argument), vec!["a", "baseline"])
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
        let (mut stored, mut unjudged) = (session.history.clone(), session.history.clone());
        for attempt in &mut stored.attempts {
            let json = serde_json::to_string(&(&attempt.block, &attempt.judgement)).unwrap();
            (attempt.block, attempt.judgement) = serde_json::from_str(&json).unwrap();
        }
        unjudged.attempts.iter_mut().for_each(|attempt| attempt.judgement = None);
        let [stored, unjudged, live] =
            [&stored, &unjudged, &session.history].map(|it| plan::plan(&session.spec, it, None));
        assert_eq!((&stored, &unjudged), (&live, &live));
        steps += 1;
    }
    assert!(steps > 6);
}

#[test]
fn one_pair_wins_only_beyond_twice_the_noise_band_and_claims_no_interval() {
    for (factor, reason) in
        [(1.08, None), (1.05, Some(VerdictReason::Inconclusive)), (0.9, Some(VerdictReason::Regression))]
    {
        let report = session("a", &["kind=compare", "validation.replicas=1"]).run(world(&[("a", factor)]));
        assert_eq!((report.verdict_reason, report.spent.boots, report.detectable_pct), (reason, 2, Some(6.0)));
        assert_eq!((report.gain_ci95_pct, report.dispersion_basis), (None, DispersionBasis::None));
        assert!((report.gain_pct.unwrap() - (factor - 1.0) * 100.0).abs() < 1.2);
        assert!(report.warnings.iter().any(|warning| warning.contains("no confidence interval")));
    }
}

#[test]
fn a_comparison_goes_straight_to_pairs_and_tells_both_directions() {
    for (factor, verdict) in [(1.1, Verdict::ValidatedWin), (0.9, Verdict::Flagged), (1.0, Verdict::ValidatedNoWin)] {
        let report = session("a", &["kind=compare"]).run(world(&[("a", factor)]));
        assert_eq!((report.stop_reason, report.verdict), (Some(StopReason::Completed), Some(verdict)));
        assert_eq!(booted(&report, Phase::Validate).len(), report.spent.boots as usize);
        assert!(report.detectable_pct.unwrap() >= 0.5 && report.candidate.unwrap().name == "a");
    }
}

#[test]
fn a_comparison_blames_the_variant_only_if_the_baseline_boots() {
    for seed in ["seed=1", "seed=2", "seed=3", "seed=4"] {
        let run = |is_broken: fn(&Scene<'_>) -> bool, broken: Boot| {
            ending(
                &session("a", &["kind=compare", seed])
                    .run(|scene| if is_broken(scene) { broken.clone() } else { Boot::serves(1000.0) }),
            )
        };
        let flagged = |reason| (StopReason::Completed, Verdict::Flagged, Some(reason));
        assert_eq!(run(|scene| scene.has("a"), Boot::fails(FailureClass::Crash)), flagged(VerdictReason::LaunchFailed));
        assert_eq!(run(|scene| scene.has("a"), Boot::lies(2000.0)), flagged(VerdictReason::Accuracy));
        let neither = (StopReason::BaselineFailed, Verdict::Unvalidated, Some(VerdictReason::Stopped));
        assert_eq!(run(|_| true, Boot::fails(FailureClass::Model)), neither);
    }
}

#[test]
fn isolation_boots_for_every_round_and_validation_has_its_own_mode() {
    let mut session = session(
        "a",
        &[
            "measurement={mode: isolated_server, repeats: 3}",
            "validation={mode: warm_server, replicas: 2}",
            "sweep=false",
        ],
    );
    let report = session.run(world(&[("a", 2.0)]));
    let shape = |job: &Job| if let Task::Measure(m) = &job.task { Some((m.mode, m.rounds.len())) } else { None };
    let shapes: Vec<_> =
        session.history.attempts.iter().flat_map(|attempt| &attempt.block.jobs).filter_map(shape).collect();
    assert_eq!(shapes, [vec![(Mode::IsolatedServer, 1); 6], vec![(Mode::WarmServer, 3); 4]].concat());
    assert_eq!(
        (report.verdict, report.measurement_mode, report.variants.len()),
        (Some(Verdict::ValidatedWin), Mode::WarmServer, 1)
    );
}

#[test]
fn a_slower_launch_wins_if_it_alone_meets_the_slo() {
    let report = session("fast calm calmer", &["objective.slo.p99_tpot_ms=30"]).run(|scene| {
        let tpot_ms = speed(scene, &[("calm", 0.6), ("calmer", 0.3)]) / 25.0;
        Boot::Serves(Serving { tpot_ms, ..Serving::at(speed(scene, &[("fast", 1.2), ("calm", 0.7), ("calmer", 0.3)])) })
    });
    assert_eq!((report.won_on, report.best.name.as_str()), (Some(WonOn::Slo), "fast + calm"));
    assert!(
        report.gain_pct.unwrap() < -10.0
            && report.warnings.iter().any(|warning| warning.contains("is slower, and wins"))
    );
    let front: Vec<_> =
        report.pareto.front.iter().rev().take(2).map(|point| (point.name.as_str(), point.meets_slo)).collect();
    assert_eq!(front, [("fast", false), ("fast + calm", true)]);
}

#[test]
fn throughput_per_gpu_prefers_the_launch_that_does_more_with_each() {
    let settings = [
        "command=vllm serve M -tp 8",
        "gpus=8",
        "variants=[{name: half, add: -tp 4}]",
        "objective.metric=output_throughput_per_gpu",
    ];
    let report = session("", &settings)
        .run(|scene| Boot::serves(speed(scene, &[]) * if scene.job.name == "half" { 0.6 } else { 1.0 }));
    assert!(report.verdict == Some(Verdict::ValidatedWin) && (report.gain_pct.unwrap() - 20.0).abs() < 1.5);
}

#[test]
fn a_sweep_alone_boots_each_launch_once() {
    let report = session("a", &["kind=sweep", "sweep={concurrency: [1, 2k]}"]).run(world(&[("a", 2.0)]));
    assert_eq!(
        (report.stop_reason, report.spent.boots, report.best.name.as_str()),
        (Some(StopReason::Completed), 2, "baseline")
    );
    assert!(
        report.sweep[1].concurrency == 2048
            && report.sweep[1].baseline.is_some()
            && report.sweep[1].variants.contains_key("a")
    );
}

#[test]
fn a_sweep_that_does_not_fit_keeps_its_lower_levels() {
    let report = session("a", &["budget.time=6h", "sweep={concurrency: [1, 32, 32k]}"]).run(world(&[("a", 1.5)]));
    assert_eq!((report.verdict, report.sweep_exit_reason), (Some(Verdict::ValidatedWin), Some(SweepExit::Partial)));
    assert!(report.sweep[1].best.is_some() && report.sweep[2].errors["a"].contains("budget"));
}

#[test]
fn a_leader_that_misses_an_slo_in_validation_leaves_the_runner_up_its_turn() {
    let report = session("a b", &["objective.slo.p99_tpot_ms=40"]).run(|scene| {
        let tpot_ms = if scene.has("a") && is_in(scene.block, Phase::Validate) { 41.0 } else { 39.0 };
        Boot::Serves(Serving { tpot_ms, ..Serving::at(speed(scene, &[("a", 2.0), ("b", 1.5)])) })
    });
    assert_eq!((report.verdict, report.best.name.as_str()), (Some(Verdict::ValidatedWin), "b"));
}

#[test]
fn a_lucky_boot_at_the_target_does_not_end_the_search() {
    let report = session("lucky real", &["objective.target=1400", "budget.boots=24", "sweep=false"]).run(|scene| {
        let luck = if scene.job.name == "lucky" && is_in(scene.block, Phase::Explore) { 1.5 } else { 1.0 };
        Boot::serves(speed(scene, &[("real", 1.6)]) * luck)
    });
    assert_eq!(ending(&report), (StopReason::TargetReached, Verdict::ValidatedWin, None));
}

#[test]
fn a_variant_that_hangs_leaves_time_for_the_next() {
    let report = session("hangs b", &["budget.time=8h", "objective.metric=median_tpot_ms"])
        .run(world(&[("hangs", 0.001), ("b", 1.5)]));
    assert_eq!((report.verdict, report.best.name.as_str()), (Some(Verdict::ValidatedWin), "b"));
}

#[test]
fn a_sweep_alone_ends_when_its_baseline_cannot_boot() {
    let report = session("a b", &["kind=sweep"]).run(|_| Boot::fails(FailureClass::Model));
    assert_eq!((report.stop_reason, report.spent.boots), (Some(StopReason::BaselineFailed), 2));
}
