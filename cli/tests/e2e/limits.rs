//! An engine's own metrics, the diagnosis that follows from them, and the prediction of `check`.

use serde_json::{Value, json};

use crate::llama::llama;
use crate::support::{Run, Scratch, assert_has, assert_mentions};

fn first_trials(report: &Value) -> String {
    let trials = report["evidence"]["jobs"].as_array().unwrap().iter().filter(|job| job["phase"] == "explore");
    Vec::from_iter(trials.filter(|job| job["name"] != "baseline").take(3).map(|job| job["name"].to_string())).join(" ")
}

#[test]
fn a_full_cache_and_a_low_batch_limit_are_seen_and_fixed() {
    for (flags, limit, fix) in
        [("--kv-tokens 100", "kv_cache", "larger-cache"), ("--max-batch 2", "batch_limit", "larger-batch")]
    {
        let scratch = Scratch::new();
        let keys = json!({
            "command": scratch.sim(&format!("{flags} --token-ms 15")), "playbook": true, "budget": {"trials": 2},
            "workload": {"isl": 32, "osl": 16, "concurrency": 8, "requests": 16}, "accuracy": {"task": "none"},
            "validation": {"replicas": 1}, "drop_in": false,
        });
        let report = scratch.tune(keys).run().json(0);
        let (diagnosis, signals) = (&report["diagnosis"]["baseline"], &report["baseline"]["metrics"]["engine"]);
        assert!(diagnosis["limit"] == limit && first_trials(&report).contains(fix), "{report}");
        assert_eq!(json!([signals["running_peak"], signals["preemptions"]]), json!([2.0, null]), "{signals}");
        assert!(signals["waiting_mean"].as_f64() > Some(2.0) && diagnosis["course"].as_array().unwrap().len() > 3);
        assert_eq!(signals["kv_cache_tokens"] == 100.0, limit == "kv_cache");
        for format in ["text", "markdown", "junit"] {
            let shown = scratch.warmlap(&["report", "--data-dir", "data", "--format", format]).run().stdout;
            assert_has(&shown, &["The baseline was limited by its ", "the next thing to try is "]);
        }
    }
}

#[test]
fn metrics_that_are_not_there_are_null_and_fail_nothing() {
    let scratch = Scratch::new();
    let description = "{name: mute, extends: sim, signals: {path: /nowhere}}";
    scratch.write("mute.yaml", description);
    let report = scratch.tune(json!({"engine": "mute.yaml"})).run().json(0);
    assert_eq!(
        json!([report["baseline"]["outcome"], report["diagnosis"]["best"]["limit"]]),
        json!(["measured", "unknown"])
    );
    assert_eq!(report["baseline"]["metrics"]["engine"].get("waiting_mean"), Some(&Value::Null));
}

#[test]
fn check_predicts_before_anything_boots_or_says_what_it_lacks() {
    let scratch = Scratch::new();
    let config = json!({
        "hidden_size": 8192, "num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8,
        "intermediate_size": 28_672, "vocab_size": 128_256,
    });
    scratch.write("model/config.json", config.to_string());
    scratch.write("spec.yaml", "{command: vllm serve ./model -tp 4, variants: [{name: one, add: -tp 1}]}");
    let check = |more: &[&str]| scratch.warmlap(&[&["check", "spec.yaml"], more].concat()).run().stdout;
    assert_has(&check(&[]), &["does not stop a session. The cause: the GPU is not known"]);
    assert_has(&check(&["--set", "placement.gpu=H100"]), &["KV tokens", "32.9", "does not fit"]);
}

#[test]
#[ignore = "needs llama.cpp"]
fn llama_cpp_is_diagnosed_from_its_own_metrics_and_log() {
    let tune = |flags: &str, concurrency: u32, trials: u32| {
        let keys = json!({
            "command": llama(flags), "playbook": true, "gpus": 0, "budget": {"trials": trials}, "accuracy": {"task": "none"},
            "workload": {"isl": 48, "osl": 48, "concurrency": concurrency, "requests": 2 * concurrency},
            "validation": {"replicas": 1}, "drop_in": false,
        });
        let run = Scratch::new().tune(keys).run();
        serde_json::from_str::<Value>(&run.stdout).unwrap()
    };
    let (queued, idle, full) =
        (tune("-np 1 -c 1024", 4, 2), tune("-np 8 -c 4096", 1, 1), tune("-np 8 -kvu -c 256", 8, 1));
    let limits = [&queued, &idle, &full].map(|report| &report["diagnosis"]["baseline"]["limit"]);
    assert_eq!(
        limits,
        ["batch_limit", "load", "kv_cache"],
        "{:#}",
        json!([queued["summary"], idle["summary"], full["summary"]])
    );
    assert!(first_trials(&queued).contains("more-slots"), "{}", first_trials(&queued));
    assert_mentions(&full["diagnosis"]["baseline"]["next"], "-c 2816");
    assert_eq!(queued["baseline"]["metrics"]["engine"]["kv_cache_tokens"], 1024.0);
    assert!(!queued["best"]["command"].to_string().contains("--metrics"));
}
