//! Fleets that are sized from simulated queues.

use warmlap_core::history::{History, Phase, Verdict};
use warmlap_core::report::{Preview, Report};
use warmlap_sim::harness::sizing::DEMANDS;
use warmlap_sim::harness::{Boot, Queue, Serving};

use crate::{booted, session};

const SLO: &str = "objective.slo.p99_ttft_ms=2000";

/// The baseline serves 8 requests in 2 seconds, and `--a` twice as many.
fn run(settings: &[&str]) -> Report {
    session("a", &[&["accuracy.task=none", "drop_in=false", "sweep=false"], settings].concat()).run(|scene| {
        let seconds = (2.0 + f64::from(scene.job.number % 3) / 100.0) / if scene.has("a") { 2.0 } else { 1.0 };
        Boot::Serves(Serving { queue: Some(Queue { slots: 8, seconds, free_share: 1.0 }), ..Serving::at(1000.0) })
    })
}

#[test]
fn the_stated_rate_is_near_the_truth_and_the_stated_fleet_holds() {
    let all = DEMANDS[0].check(2, 30_000);
    assert_eq!(all.len(), 4);
    assert!(all.iter().all(|it| it.error.abs() < 0.05 && it.meets_slos && it.excess < 1.25));
}

#[test]
fn rounds_too_short_to_break_an_slo_still_give_a_fleet_that_holds() {
    assert!(DEMANDS[5].check(2, 30_000).iter().all(|it| it.meets_slos));
}

#[test]
fn a_winner_needs_fewer_gpus_and_its_figures_add_up() {
    let report = run(&[SLO, "capacity={rate: 40, gpu_hour_cost: 2.5}", "workload={concurrency: 8, requests: 400}"]);
    assert_eq!(booted(&report, Phase::Capacity), ["baseline", "a", "a", "baseline", "baseline", "a"]);
    let capacity = report.capacity.unwrap();
    for sizing in [&capacity.baseline, &capacity.best] {
        let (replicas, gpus) = (sizing.replicas.unwrap(), sizing.gpus.unwrap());
        assert_eq!((replicas, gpus), ((40.0 / sizing.safe_rate_per_replica.unwrap()).ceil() as u32, 2 * replicas));
        let million_tokens_an_hour = 40.0 * 256.0 * 3600.0 / 1e6;
        assert!(
            (sizing.cost_per_million_tokens.unwrap() * million_tokens_an_hour - 2.5 * f64::from(gpus)).abs() < 1e-9
        );
    }
    let [before, after] = [&capacity.baseline, &capacity.best].map(|sizing| sizing.gpus.unwrap());
    assert!(after * 3 < before * 2 && capacity.summary.unwrap().starts_with(&format!("{before} GPUs → {after}; $")));
    assert!(
        capacity.notes[0]
            .starts_with("rounds of only 400 requests overstate the sustainable rate, so these rates are 7% below")
    );
}

#[test]
fn a_fleet_that_is_sized_from_boots_that_disagree_is_called_rough_or_not_sized() {
    let sized = |scatter: f64| {
        let settings = [SLO, "capacity.rate=40", "workload={concurrency: 8, requests: 400}", "accuracy.task=none"];
        let report = session("", &settings).run(|scene| {
            let seconds = 1.0 + scatter * f64::from(scene.job.number % 3);
            Boot::Serves(Serving { queue: Some(Queue { slots: 8, seconds, free_share: 1.0 }), ..Serving::at(1000.0) })
        });
        let is_warned = report.warnings.iter().any(|warning| warning.starts_with("the fleet's size is rough"));
        (report.capacity.unwrap(), is_warned)
    };
    let [close, rough, useless] = [0.01, 0.2, 1.0].map(sized);
    let is_hedged = |summary: &Option<String>| summary.as_ref().map(|it| it.starts_with("roughly "));
    assert_eq!(
        [&close, &rough, &useless].map(|(capacity, is_warned)| (is_hedged(&capacity.summary), *is_warned)),
        [(Some(false), false), (Some(true), true), (None, false)]
    );
    let sizing = useless.0.baseline;
    assert_eq!((sizing.replicas, sizing.gpus, sizing.safe_rate_per_replica), (None, None, None));
    assert!(sizing.rate_ci95.is_some() && sizing.reason.unwrap().starts_with("after 3 boots, a replica may hold"));
}

#[test]
fn a_winner_that_speculates_saves_no_gpus_by_ending_its_replies_early() {
    let sized = |free_share| {
        let drafting = r#"variants=[{name: a, add: [--a, --speculative-config, '{"method":"ngram"}']}]"#;
        let settings = ["capacity={rate: 40, gpu_hour_cost: 2.5}", "workload={concurrency: 8, requests: 400}"];
        let usual = [drafting, SLO, "accuracy.task=none", "drop_in=false", "sweep=false"];
        let report = session("", &[&usual[..], &settings].concat()).run(|scene| {
            let seconds = if scene.has("a") { 1.0 } else { 2.0 };
            Boot::Serves(Serving { queue: Some(Queue { slots: 8, seconds, free_share }), ..Serving::at(1000.0) })
        });
        assert_eq!(report.verdict, Some(Verdict::ValidatedWin));
        report.capacity.unwrap()
    };
    let [whole, shorter, stunted] = [1.0, 0.875, 0.5].map(sized);
    assert!(whole.baseline == shorter.baseline && whole.baseline.rate_per_replica == stunted.baseline.rate_per_replica);
    assert!((shorter.best.rate_per_replica.unwrap() / whole.best.rate_per_replica.unwrap() - 0.875).abs() < 1e-9);
    assert!(shorter.notes.iter().any(|note| note.contains("so its rate was cut")));
    assert!(stunted.summary.unwrap().ends_with("a million tokens for the baseline"));
    assert!(stunted.best.gpus.is_none() && stunted.best.reason.unwrap().contains("50% shorter than the baseline's"));
}

#[test]
fn pairs_that_found_their_rate_spare_the_boots_for_it() {
    let report = run(&[SLO, "capacity.rate=40", "workload.requests=400", "validation.replicas=3"]);
    assert!(report.evidence.workload.seeks_its_rate() && booted(&report, Phase::Capacity).is_empty());
    assert_eq!(report.capacity.unwrap().best.boots, 3);
}

#[test]
fn a_launch_that_meets_the_slos_at_no_rate_gets_no_fleet() {
    let report =
        run(&["objective.slo.p99_e2el_ms=1900", "capacity.rate=40", "workload={concurrency: 8, requests: 100}"]);
    let capacity = report.capacity.unwrap();
    assert!(
        capacity.baseline.replicas.is_none() && capacity.baseline.reason.unwrap().contains("misses the SLOs even at")
    );
    assert!(capacity.summary.unwrap().ends_with("GPUs for the winner"));
}

#[test]
fn a_tight_budget_keeps_room_for_one_boot_of_each_and_says_so() {
    let report = run(&[SLO, "capacity.rate=40", "workload={concurrency: 8, requests: 100}", "budget.boots=10"]);
    let capacity = report.capacity.unwrap();
    assert_eq!(report.verdict, Some(Verdict::ValidatedWin));
    assert!(capacity.best.gpus < capacity.baseline.gpus && capacity.best.gpus.is_some(), "{capacity:?}");

    let report = run(&[SLO, "capacity.rate=40", "workload={concurrency: 8, requests: 100}", "budget.boots=8"]);
    let capacity = report.capacity.unwrap();
    assert!(capacity.best.boots == 1 && capacity.summary.as_ref().unwrap().starts_with("roughly "), "{capacity:?}");
}

#[test]
fn rounds_of_a_few_requests_give_only_a_rough_size() {
    let report = run(&["objective.slo.p99_ttft_ms=500", "capacity={rate: 40, requests: 24}", "workload.concurrency=8"]);
    let capacity = report.capacity.unwrap();
    assert!(report.warnings.iter().all(|warning| !warning.contains("rough")), "{capacity:?}");
    assert!(capacity.summary.unwrap().starts_with("roughly "));
}

#[test]
fn cost_can_be_the_objective() {
    let report =
        run(&["objective.metric=cost_per_million_tokens", "capacity.gpu_hour_cost=2.5", "workload.concurrency=8"]);
    let metrics = report.best.metrics.unwrap();
    let expected = 2.0 * 2.5 / (metrics.get("output_throughput").unwrap() * 3600.0 / 1e6);
    assert!((metrics.get("cost_per_million_tokens").unwrap() / expected - 1.0).abs() < 0.01);
    assert!((49.0..51.0).contains(&report.gain_pct.unwrap()), "it halves the cost: {:?}", report.gain_pct);
    assert_eq!(report.capacity.unwrap().best.cost_per_million_tokens, metrics.get("cost_per_million_tokens"));
}

#[test]
fn the_forecast_counts_every_round() {
    let forecast = |settings: &[&str]| {
        let spec = session("a", &[&["budget.time=16h", "sweep=false", SLO], settings].concat()).spec;
        let forecast = Preview::build(&spec, &History::default(), Default::default()).forecast;
        (forecast.boots, forecast.rounds_per_boot, forecast.capacity_boots)
    };
    // A boot takes 7 minutes and a round 4, with a tenth to spare.
    assert_eq!(forecast(&[]), (58, 1, 0));
    assert_eq!(forecast(&["workload.rate=auto"]), (20, 8, 0));
    assert_eq!(forecast(&["objective.levels=[1, 8, 32]"]), (37, 3, 0));
    assert_eq!(forecast(&["capacity.rate=40", "workload.concurrency=32"]).2, 6);
}
