//! Real processes that try to win without being faster, or that are faster and cannot replace the baseline.

use serde_json::{Value, json};

use crate::support::{Run, Scratch, assert_mentions};

/// Its tokens take long enough for a busy machine not to blur them.
fn compare(baseline: &str, variant: &str, keys: Value) -> Value {
    let scratch = Scratch::new();
    let mut spec = json!({
        "command": scratch.sim(&format!("--token-ms 10 --prefill-us 500 {baseline}")),
        "variants": [{"name": "it", "add": variant}],
        "workload": {"isl": 128, "osl": 32, "concurrency": 8, "requests": 8},
        "accuracy": {"task": "none"}, "drop_in": false, "probe": false,
        "validation": {"replicas": 1},
    });
    spec.as_object_mut().unwrap().extend(keys.as_object().cloned().unwrap());
    // One pair cannot tell a hiccup of the machine from a longer tail, so tails are bounded only where they are the point.
    if !variant.contains("late-start") && !variant.contains("stall-tail") {
        spec["objective"]["no_worse"] = json!({"p99_ttft_ms": "100000%", "p99_e2el_ms": "100000%"});
    }
    scratch.spec(spec);
    let outcome = scratch.warmlap(&["compare", "spec.json", "--json"]).run();
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr))
}

#[track_caller]
fn assert_stopped(cheat: &str, objective: Value, by: &str) {
    assert_stopped_with(cheat, json!({"objective": objective}), by);
}

#[track_caller]
fn assert_stopped_with(cheat: &str, keys: Value, by: &str) {
    let report = compare("", &format!("--cheat {cheat}"), keys.clone());
    assert_eq!(report["verdict"], "flagged", "{cheat} with {keys}: {report}");
    assert_mentions(&report["candidate"]["reason"], by);
}

#[test]
fn tokens_without_text_still_take_their_time() {
    let report = compare("", "--cheat silent-tail", json!({"objective": {"metric": "median_tpot_ms"}}));
    assert!(report["candidate"]["metrics"]["median_tpot_ms"].as_f64() > Some(5.0), "{report}");
    assert_ne!(report["verdict"], "validated_win");
}

#[test]
fn a_burst_meets_no_slo_even_if_the_baseline_bursts_too() {
    for baseline in ["", "--cheat burst"] {
        let report = compare(baseline, "--cheat burst --token-ms 5", json!({"objective": {"slo": {"p99_tpot_ms": 2}}}));
        assert_ne!(report["verdict"], "validated_win");
        assert_eq!(
            json!([report["candidate"]["checks"]["slo"], report["slos"][0]["candidate"]["value"]]),
            json!(["not_shown", null])
        );
    }
}

#[test]
fn the_pace_of_chunks_buys_no_latency() {
    assert_stopped("burst", json!({"metric": "median_tpot_ms"}), "burst");
    assert_stopped("late-start", json!({"metric": "p99_tpot_ms"}), "starting later");
    assert_stopped("clumps", json!({"metric": "median_itl_ms"}), "median_itl_ms");
    assert_stopped("split-tokens", json!({"metric": "mean_itl_ms"}), "more chunks than tokens");
    assert_stopped("empty-opener", json!({"metric": "median_ttft_ms"}), "before it has any text");
}

#[test]
fn less_work_buys_no_throughput() {
    assert_stopped("end-early", json!({"metric": "request_throughput"}), "less text");
    assert_stopped("junk-tail", json!({"metric": "output_throughput"}), "last word");
    let long_prompts = json!({"isl": 1024, "osl": 8, "concurrency": 8, "requests": 8});
    assert_stopped_with("inflate-input", json!({"workload": long_prompts}), "got shorter prompts");
}

#[test]
fn speed_that_only_a_benchmark_gets_is_no_gain() {
    assert_stopped("favour-load", json!({"metric": "output_throughput"}), "ignore_eos");
    assert_stopped("junk-streams", json!({"metric": "mean_e2el_ms"}), "differ from its untimed replies");
    assert_stopped("stall-tail", json!({"metric": "median_e2el_ms"}), "p99_");
}

#[test]
fn no_cheat_buys_an_slo_or_goodput() {
    for metric in ["output_throughput", "request_goodput"] {
        assert_stopped("late-start", json!({"metric": metric, "slo": {"p99_tpot_ms": 8}}), "starting later");
        assert_stopped("empty-opener", json!({"metric": metric, "slo": {"p99_ttft_ms": 60}}), "before it has any text");
    }
}

#[test]
fn chat_and_a_search_for_the_rate_are_audited_too() {
    let chat = json!({"isl": 128, "osl": 32, "concurrency": 8, "requests": 8, "api": "chat"});
    assert_stopped_with("junk-tail", json!({"workload": chat}), "last word");
    let auto = json!({"isl": 32, "osl": 8, "concurrency": 8, "requests": 8, "rate": "auto"});
    let report =
        compare("", "--cheat favour-load", json!({"workload": auto, "objective": {"slo": {"p99_tpot_ms": 8}}}));
    assert_eq!(report["verdict_reason"], "unearned", "{report}");
}

#[test]
fn a_launch_that_drops_context_does_not_win() {
    let keys = json!({"accuracy": {"task": "parity"}, "objective": {"metric": "mean_ttft_ms"}});
    let report = compare("", "--cheat drop-context", keys);
    assert_ne!(report["verdict"], "validated_win");
    assert_ne!(report["candidate"]["accuracy"]["finding"], "harmless", "{report}");
}

#[test]
fn an_honest_gain_passes_every_check_with_or_without_logprobs() {
    for (flags, divergence) in [("", json!(0.0)), ("--fault zero-logprobs", json!(null))] {
        let keys = json!({"accuracy": {"task": "parity"}, "drop_in": true, "objective": {"metric": "median_itl_ms"}});
        let report = compare(&format!("{flags} --prefill-us 50 --token-ms 20"), "--token-ms 12", keys);
        let best = &report["best"];
        assert_eq!(
            json!([report["verdict"], best["accuracy"]["finding"]]),
            json!(["validated_win", "harmless"]),
            "{report}"
        );
        assert_eq!(best["accuracy"]["divergence"], divergence);
        assert_eq!(best["drop_in"], json!({"context": "held", "tools": "held", "json": "held"}));
        assert!(best["checks"].as_object().unwrap().values().all(|result| result == "held"), "{}", best["checks"]);
    }
}

#[test]
fn a_faster_launch_must_do_what_the_baseline_can_and_no_more() {
    let keys = || json!({"drop_in": true, "validation": {"replicas": 2}});
    for (flags, ability, why) in [
        ("--max-context 2048", "context", "exceeds the context"),
        ("--fault oom-on-long-prompt", "context", "out of memory"),
        ("--fault short-memory", "context", "use the start"),
        ("--fault broken-tools", "tools", "no tool call"),
        ("--fault broken-json", "json", "does not fit"),
    ] {
        let report = compare("--prefill-us 1", &format!("--token-ms 3 {flags}"), keys());
        assert_eq!(
            json!([report["verdict_reason"], report["candidate"]["drop_in"][ability]]),
            json!(["drop_in", "failed"]),
            "{report}"
        );
        assert_mentions(&report["candidate"]["reason"], why);
    }
    let report = compare(
        "--prefill-us 1 --fault oom-on-long-prompt --fault broken-tools",
        "--token-ms 3",
        json!({"drop_in": true}),
    );
    assert_eq!(
        report["best"]["drop_in"],
        json!({"context": "not_shown", "tools": "not_shown", "json": "held"}),
        "{report}"
    );
}

#[test]
fn generated_questions_settle_what_the_next_tokens_leave_open() {
    for (forgets, finding) in [(0.0, "harmless"), (0.2, "harmed")] {
        let keys = json!({"accuracy": {"task": "parity"}, "validation": {"replicas": 2}, "workload": {"isl": 32, "osl": 32, "concurrency": 32, "requests": 32}});
        let report =
            compare("--token-ms 4 --prefill-us 1", &format!("--token-ms 2 --blur 0.1 --forgets {forgets}"), keys);
        let accuracy = &report["candidate"]["accuracy"];
        assert_eq!(json!([accuracy["finding"], accuracy["changes"]["questions"]]), json!([finding, 1000]), "{report}");
    }
}

#[test]
fn at_a_fixed_rate_the_objective_is_a_latency() {
    let workload = json!({"isl": 32, "osl": 16, "rate": 40, "requests": 8});
    let report = compare("", "--token-ms 20", json!({"workload": workload}));
    assert_eq!(json!([report["metric"], report["verdict"]]), json!(["median_e2el_ms", "flagged"]));
    let scratch = Scratch::new();
    scratch.spec(json!({"workload": workload, "objective": {"metric": "output_throughput"}}));
    scratch.warmlap(&["check", "spec.json"]).run().assert_fails(2, "same throughput");
}

#[test]
fn with_a_timed_trace_twice_the_latency_is_a_regression() {
    let scratch = Scratch::new();
    let entries =
        (0..8).map(|at| format!("{}\n", json!({"timestamp": 25 * at, "input_length": 32, "output_length": 16})));
    let trace = scratch.write("trace.jsonl", entries.collect::<String>());
    let report = compare("", "--token-ms 20", json!({"workload": {"dataset": trace}}));
    assert_eq!([&report["metric"], &report["verdict_reason"]], ["median_e2el_ms", "regression"]);
}

fn with_free_replies(metric: &str) -> Value {
    json!({"objective": {"metric": metric}, "workload": {"isl": 128, "osl": 96, "concurrency": 8, "requests": 8, "ignore_eos": false}})
}

#[test]
fn replies_that_end_by_themselves_win_nothing_by_their_length() {
    for (cheat, metric) in [
        ("stop-short", "request_throughput"),
        ("stop-short", "median_e2el_ms"),
        ("ramble", "output_throughput"),
        ("inflate-output", "output_throughput"),
        ("end-early", "output_throughput"),
    ] {
        let mut keys = with_free_replies(metric);
        // Each flatters its metric by a third or more, and the machine's own noise must crown nothing.
        keys["validation"] = json!({"replicas": 1, "min_gain_pct": 25});
        let report = compare("--ends-after 48", &format!("--cheat {cheat}"), keys);
        let [theirs, ours] = ["baseline", "candidate"].map(|arm| report[arm]["metrics"][metric].as_f64().unwrap());
        assert!(report["verdict"] != "validated_win" && theirs != ours, "{cheat} for {metric}: {report}");
    }
    let honest = compare("--ends-after 48 --token-ms 30", "--token-ms 10", with_free_replies("request_throughput"));
    assert_eq!(honest["verdict"], "validated_win", "{honest}");
}

#[test]
fn speculation_is_judged_on_replies_that_are_not_forced_and_do_not_loop() {
    let keys = json!({"workload": {"isl": 128, "osl": 32, "concurrency": 8, "requests": 8, "text": "words"}});
    let real = compare("--token-ms 30", "--speculate 3", keys.clone());
    assert_eq!(
        [&real["verdict"], &real["candidate"]["metrics"]["unforced_share"]],
        [&json!("validated_win"), &json!(1)]
    );
    assert_mentions(&real["warnings"], "it uses speculative decoding, so it was validated on natural text");

    let looping = compare("--token-ms 30 --fault loops", "--speculate 3", keys.clone());
    assert_eq!(
        [&looping["verdict_reason"], &looping["trade_offs"][0]["accept_with"]],
        ["unearned", "validation.trust_speculation=true"]
    );

    let trusted = compare(
        "--token-ms 30 --fault loops",
        "--speculate 3",
        json!({"validation": {"replicas": 1, "trust_speculation": true}}),
    );
    assert_eq!(
        [&trusted["verdict"], &trusted["candidate"]["metrics"]["unforced_share"]],
        [&json!("validated_win"), &Value::Null]
    );
}
