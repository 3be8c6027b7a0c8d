//! `compare`, `sweep`, the measurement modes and the search, with real processes.

use serde_json::json;

use crate::fleet::Fleet;
use crate::support::{Run, Scratch, assert_mentions, eventually, variant};

#[test]
fn compare_finds_a_regression_in_two_isolated_boots_and_can_fail_on_it() {
    let scratch = Scratch::new();
    scratch.spec(json!({"variants": [{"name": "slow", "add": "--token-ms 100"}], "validation": {"mode": "isolated_server", "replicas": 1}}));
    let report = scratch
        .warmlap(&["compare", "spec.json", "--json", "--data-dir", "data", "--fail-on", "regression"])
        .run()
        .json(4);
    assert_eq!(
        json!([
            report["verdict_reason"],
            report["stop_reason"],
            report["measurement_mode"],
            report["dispersion_basis"],
            report["gain_ci95_pct"]
        ]),
        json!(["regression", "completed", "isolated_server", "none", null])
    );
    assert_eq!((scratch.starts().len(), &report["candidate"]["accuracy"]["passed"]), (2, &json!(true)));
    let records = scratch.json_lines(&format!("data/sessions/{}/job-2.records.jsonl", report["id"].as_str().unwrap()));
    assert_eq!(records.iter().filter(|record| record["stage"] == "untimed").count(), 4);

    scratch.spec(json!({}));
    scratch.warmlap(&["compare", "spec.json"]).run().assert_fails(2, "exactly one variant");
}

#[test]
fn a_sweep_reaches_1024_streams_on_one_boot() {
    let scratch = Scratch::new();
    scratch.spec(json!({}));
    let report =
        scratch.warmlap(&["sweep", "spec.json", "--levels", "1,1k", "--json", "--data-dir", "data"]).run().json(0);
    let top = &report["sweep"][1]["baseline"];
    assert_eq!(
        json!([report["stop_reason"], report["spent"]["boots"], top["completed"], top["max_concurrent_requests"]]),
        json!(["completed", 1, 2048, 1024])
    );
    assert!(scratch.warmlap(&["report", "--data-dir", "data"]).run().stdout.contains("TTFT p50"));
}

#[test]
fn a_sweep_keeps_the_points_before_a_crash_and_says_what_became_of_the_rest() {
    let scratch = Scratch::new();
    scratch.spec(json!({
        "command": scratch.sim("--fault crash"), "accuracy": {"task": "none"}, "workload": {"isl": 32, "osl": 8, "concurrency": 1, "requests": 1},
    }));
    let report = scratch.warmlap(&["sweep", "spec.json", "--levels", "1,64,128", "--json"]).run().json(0);
    assert_eq!(
        json!([report["sweep_exit_reason"], report["sweep"][0]["baseline"]["completed"]]),
        json!(["partial", 1])
    );
    assert!(report["sweep"][2]["errors"]["baseline"].is_string());
}

#[test]
fn a_hopeless_variant_is_abandoned_in_its_untimed_round() {
    let scratch = Scratch::new();
    let workload = json!({"isl": 32, "osl": 4, "concurrency": 1, "requests": 20});
    let report = scratch
        .tune(json!({"workload": workload, "variants": [{"name": "slow", "add": "--token-ms 400"}]}))
        .run()
        .json(0);
    assert_eq!(
        json!([variant(&report, "slow")["outcome"], report["evidence"]["jobs"][2]["seconds"]["timed"]]),
        json!(["pruned", null])
    );
    assert_eq!(scratch.living_engines(), [0; 0]);
}

#[test]
fn one_session_searches_on_two_agents_at_once() {
    let fleet = Fleet::start(Scratch::new());
    let _agents = ["one", "two"].map(|name| fleet.cli(&["agent", "--name", name, "--data-dir", name]).start());
    let hanging = |label| json!({"add": format!("--fault hang-on-boot --label {label}")});
    let id = fleet.submit(json!({"variants": [hanging("a"), hanging("b")]}));
    eventually("two engines", || {
        (fleet.scratch.starts().len() == 3 && fleet.scratch.living_engines().len() == 2).then_some(())
    });
    fleet.cli(&["cancel", &id]).run();
    assert_eq!(fleet.await_report(&id)["spent"]["boots"], 3);
    assert_eq!(fleet.scratch.living_engines(), [0; 0]);
}

#[test]
fn check_says_what_a_budget_buys() {
    let scratch = Scratch::new();
    scratch.spec(
        json!({"budget": {"time": "16h"}, "space": {"--max-batch": {"min": 1, "max": 4}, "--eager": [true, false]}}),
    );
    let check = scratch.warmlap(&["check", "spec.json", "--json"]).run().json(0);
    assert_eq!(
        json!([check["forecast"]["boots"], check["forecast"]["validation_boots"], check["space_size"]]),
        json!([58, 12, 10.0])
    );
    assert_mentions(
        &json!(scratch.warmlap(&["check", "spec.json", "--set", "budget.boots=20"]).run().stdout),
        "With 16h to run, the budget buys at most 20 boots",
    );
}
