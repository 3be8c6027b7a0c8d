//! Watching a series of builds, and bisecting it.

use serde_json::{Value, json};
use warmlap_core::launch::failure::FailureClass;
use warmlap_core::measure::abilities::Errand;
use warmlap_core::report::Report;
use warmlap_sim::harness::builds::{Lab, Wander, slide, step};
use warmlap_sim::harness::{Boot, Serving};

fn lab() -> Lab {
    Lab::new(Wander::Away, 1)
}

/// Of each build: its result, what it was compared with, and whether it was news.
fn history(lab: &Lab) -> Vec<String> {
    let each = lab.series.iter().map(|it| {
        format!("{} {}{}", it.result, it.against.as_deref().unwrap_or("-"), if it.is_news { "!" } else { "" })
    });
    each.collect()
}

fn found(report: &Report) -> Value {
    let found = report.bisection.as_ref().unwrap();
    json!([found.result, found.last_good, found.first_bad, found.symptom, found.skipped])
}

#[test]
fn a_step_is_reported_once_and_its_repair_is_an_improvement() {
    let (mut lab, world) =
        (lab(), |build, speed: f64| Boot::serves(if (2..4).contains(&build) { 0.8 * speed } else { speed }));
    let reports = Vec::from_iter((0..6).map(|build| lab.watch(build, world)));
    assert_eq!(history(&lab), ["first -", "steady 0", "regression 0!", "steady 2", "improvement 2!", "steady 4"]);
    let [low, high] = lab.series[2].gain_ci95_pct.unwrap();
    assert!(low < -20.0 && -20.0 < high && high < 0.0, "{low} to {high}");
    assert!(lab.series[5].level_pct.unwrap().abs() < 6.0 && reports[0].spent.boots == 2);
}

#[test]
fn a_slower_node_is_no_regression_and_a_slide_is() {
    let mut on_a_slower_node = lab();
    for night in 0..4 {
        on_a_slower_node.watch(night, |_, speed| Boot::serves(speed * 0.8_f64.powi(night as i32)));
    }
    assert_eq!(history(&on_a_slower_node), ["first -", "steady 0", "steady 0", "steady 0"]);
    let mut sliding = lab();
    let caught = (0..9).find(|&build| sliding.watch(build, slide(0, 0.01)).watch.unwrap().is_news);
    assert!(caught.is_some() && history(&sliding).last().unwrap() == "regression 0!");
}

#[test]
fn a_broken_build_must_fail_twice_and_is_never_the_benchmark() {
    let (mut lab, mut has_flaked) = (lab(), false);
    for night in 0..6 {
        lab.watch(night, |build, speed| match build {
            1 if !std::mem::replace(&mut has_flaked, true) => Boot::fails(FailureClass::Crash),
            2 => Boot::fails(FailureClass::Crash),
            3 | 5 => Boot::lies(2.0 * speed),
            _ => Boot::serves(speed),
        });
    }
    assert_eq!(history(&lab), ["first -", "steady 0", "broken 0!", "broken 0", "steady 0", "broken 0!"]);
    assert_eq!((lab.series[3].broken_since.as_deref(), lab.series[3].gain_pct), (Some("2"), None));
}

#[test]
fn another_workload_starts_a_segment_and_another_budget_does_not() {
    let mut lab = lab();
    lab.watch(0, step(0, 0.0));
    lab.settings["budget"]["boots"] = json!(50);
    lab.watch(1, step(0, 0.0));
    lab.settings["workload"] = json!({"isl": 64});
    lab.watch(2, step(2, 0.5));
    assert_eq!(history(&lab), ["first -", "steady 0", "first -"]);
    assert_eq!(Vec::from_iter(lab.series.iter().map(|build| build.segment)), [1, 1, 2]);
}

#[test]
fn a_loss_that_the_budget_leaves_unproved_is_not_called_steady() {
    let mut lab = lab();
    lab.settings["budget"]["boots"] = json!(4);
    lab.watch(0, step(1, 0.2));
    assert_eq!((lab.watch(1, step(1, 0.2)).watch, lab.series.len()), (None, 1));
}

#[test]
fn a_bisection_proves_the_first_slow_build_and_steps_round_those_that_do_not_boot() {
    let around = |broken: &'static [usize]| {
        lab().bisect(16, move |build, speed| match broken.contains(&build) {
            true => Boot::fails(FailureClass::Crash),
            false => step(11, 0.1)(build, speed),
        })
    };
    let report = around(&[7, 8]);
    assert_eq!(found(&report), json!(["found", "10", "11", "slower", []]));
    let [low, high] = report.bisection.unwrap().gain_ci95_pct.unwrap();
    assert!(low < -10.0 && -10.0 < high && high < 0.0 && report.spent.boots < 30, "{low} to {high}");
    assert_eq!(found(&around(&[10, 11])), json!(["found", "9", "12", "slower", ["10", "11"]]));
}

#[test]
fn a_bisection_finds_wrong_answers_and_a_build_that_no_longer_boots() {
    let from_5 =
        |bad: Boot| lab().bisect(16, move |build, speed| if build >= 5 { bad.clone() } else { Boot::serves(speed) });
    assert_eq!(found(&from_5(Boot::lies(2000.0))), json!(["found", "4", "5", "wrong_answers", []]));
    assert_eq!(found(&from_5(Boot::fails(FailureClass::Crash))), json!(["found", "4", "5", "does_not_run", []]));
}

#[test]
fn a_bisection_names_no_build_without_one_to_blame() {
    let result = |report: Report| json!([found(&report)[0], found(&report)[2]]);
    assert_eq!(result(lab().bisect(16, step(0, 0.0))), json!(["no_difference", null]));
    assert_eq!(result(lab().bisect(16, slide(0, 0.015))), json!(["spread", null]));
    let two_steps = |build, speed: f64| step(4, 0.12)(build, if build >= 12 { 0.88 * speed } else { speed });
    assert_eq!(result(lab().bisect(16, two_steps)), json!(["spread", null]));
    let mut short = lab();
    short.settings["budget"]["boots"] = json!(6);
    assert_eq!(result(short.bisect(16, step(11, 0.1))), json!(["inconclusive", null]));
}

/// The second build of a series, whose first is an ordinary one.
fn second(mut lab: Lab, serving: impl Fn(Serving) -> Serving) -> Value {
    for night in 0..2 {
        lab.watch(night, |build, speed| {
            Boot::Serves(if build == 0 { Serving::at(speed) } else { serving(Serving::at(speed)) })
        });
    }
    json!([lab.series[1].result, lab.series[1].is_in_doubt])
}

#[test]
fn a_build_is_not_steady_just_because_its_speed_is() {
    let lacks_json = |serving| Serving { cannot: Some(Errand::Json), ..serving };
    assert_eq!(second(lab(), lacks_json), json!(["broken", false]));
    assert_eq!(second(lab(), |it| lacks_json(Serving::at(0.7 * it.speed))), json!(["broken", false]));
    assert_eq!(second(lab(), |it| Serving { blur: 0.1, lost_task_answers: 0.1, ..it }), json!(["broken", false]));
    assert_eq!(second(lab(), |it| Serving { blur: 0.25, ..it }), json!(["steady", true]));
}

#[test]
fn pairs_that_cancel_out_settle_nothing_while_they_are_far_apart() {
    let watched = |factor: f64| {
        let (mut lab, mut factors) = (lab(), [factor, 1.0 / factor].into_iter().cycle());
        lab.watch(0, step(0, 0.0));
        let report =
            lab.watch(1, |build, _| Boot::serves(if build == 1 { 1000.0 * factors.next().unwrap() } else { 1000.0 }));
        let build = report.watch.unwrap();
        json!([build.result_in_words(), report.evidence.pairs.len(), build.gain_ci95_pct.is_some()])
    };
    assert_eq!(watched(1.04), json!(["steady", 2, false]));
    assert_eq!(watched(1.07), json!(["steady", 3, true]));
    assert_eq!(watched(1.3), json!(["steady, in doubt", 12, true]));
}

#[test]
fn only_an_slo_that_the_earlier_build_meets_can_be_lost() {
    let with_slo = |milliseconds: f64| {
        let mut lab = lab();
        lab.settings["objective"] = json!({"slo": {"p99_tpot_ms": milliseconds}});
        lab
    };
    assert_eq!(second(with_slo(10.0), |it| Serving::at(2.0 * it.speed)), json!(["improvement", false]));
    assert_eq!(second(with_slo(40.0), |it| Serving { tpot_ms: 1.5 * it.tpot_ms, ..it }), json!(["regression", false]));
}
