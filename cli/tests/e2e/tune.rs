//! `warmlap tune` from start to report.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Run, Scratch, WARMLAP, assert_mentions, eventually, variant};

const WILD_JSON: &str = r#"{"global_quant_config":"ptpc_fp8","exclude_layer":["lm_head", "*.mlp.gate","*expert*"]}"#;

#[test]
fn finds_a_win_and_hands_every_byte_to_the_engine_in_every_phase() {
    let scratch = Scratch::new();
    let flags = format!("--token-ms 60 --eager --overrides '{WILD_JSON}' --label 'my parser' --port 8000");
    let report = scratch
        .tune(json!({
            "command": format!("WILD='{WILD_JSON}' {}", scratch.sim(&flags)),
            "workload": {"isl": 32, "osl": 4, "concurrency": 32, "requests": 32},
            "variants": [{"name": "fast", "remove": "--eager", "add": "--token-ms 2"}, {"name": "wrong", "add": "--token-ms 1 --kv-dtype int2"}],
            "sweep": {"concurrency": [1, 2]},
        }))
        .run()
        .json(0);

    assert_eq!(
        [&report["verdict"], &report["stop_reason"], &report["best"]["name"]],
        ["validated_win", "space_exhausted", "fast"]
    );
    assert!(report["gain_ci95_pct"][0].as_f64().unwrap() > 0.0);
    assert_eq!(variant(&report, "wrong")["outcome"], "accuracy_rejected");
    assert_eq!((&report["simulated"], &report["best"]["accuracy"]["passed"]), (&json!(true), &json!(true)));
    assert_eq!(report["best"]["metrics"]["total_input_tokens"], 32 * 32);
    assert_eq!(
        report["best"]["metrics"]["total_cached_tokens"], 0,
        "a timed round was served from the untimed one's cache"
    );
    assert_eq!([&report["sweep"][1]["baseline"]["completed"], &report["sweep"][1]["best"]["completed"]], [2, 2]);
    let command = report["best"]["command"].as_str().unwrap();
    assert!(
        command.ends_with(&format!("--token-ms 2 --overrides '{WILD_JSON}' --label 'my parser' --port 8000")),
        "{command}"
    );

    let starts = scratch.starts();
    assert_eq!(json!(starts.len()), report["spent"]["boots"]);
    for start in starts {
        let argv = start["argv"].as_array().unwrap();
        assert!(argv.windows(4).any(|run| run == ["--overrides", WILD_JSON, "--label", "my parser"]), "{start}");
        assert_eq!(start["env"]["WILD"], WILD_JSON);
    }
    assert_eq!(scratch.living_engines(), [0; 0]);

    let saved =
        std::fs::read(scratch.path(&format!("data/sessions/{}/final.json", report["id"].as_str().unwrap()))).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&saved).unwrap(), report);
    let text = scratch.warmlap(&["report", "--data-dir", "data"]).run().stdout;
    assert!(
        text.contains("validated_win, simulated")
            && text.contains("95% interval")
            && text.contains(&format!("  Run this:\n    {command}\n")),
        "{text}"
    );
}

#[test]
fn takes_a_bare_command_and_labels_the_simulator_even_as_a_custom_engine() {
    let scratch = Scratch::new();
    let arguments = "tune --json --engine custom --isl 20 --osl 4 --concurrency 2 --set workload.api=chat --set accuracy.task=none --";
    let report = scratch
        .warmlap(&arguments.split(' ').collect::<Vec<_>>())
        .args([WARMLAP, "sim-engine", "--port={port}"])
        .run()
        .json(0);
    assert_eq!([&report["verdict"], &report["verdict_reason"]], ["unvalidated", "no_candidate"]);
    assert_eq!(
        (&report["simulated"], &report["baseline"]["metrics"]["total_input_tokens"]),
        (&json!(true), &json!(20 * 20))
    );
    assert_mentions(&report["warnings"], "accuracy was not checked");
    assert_eq!(scratch.warmlap(&["report", "--json"]).run().json(0), report);
}

#[test]
fn ctrl_c_stops_the_engine_and_still_reports() {
    let scratch = Scratch::new();
    let tune = scratch.tune(json!({"variants": [{"name": "endless", "add": "--fault hang-on-boot"}]})).start();
    eventually("the second boot", || (scratch.starts().len() == 2).then_some(()));
    tune.signal(Signal::INT);
    let report = tune.wait().json(1);
    assert_eq!(
        [&report["stop_reason"], &report["verdict_reason"], &report["baseline"]["outcome"]],
        ["cancelled", "stopped", "measured"]
    );
    assert_eq!((&variant(&report, "endless")["outcome"], &report["spent"]["boots"]), (&json!("skipped"), &json!(2)));
    assert_eq!(scratch.living_engines(), [0; 0]);
}

#[test]
fn a_spent_time_budget_ends_a_job_and_says_where_it_was() {
    let scratch = Scratch::new();
    let report = scratch
        .tune(json!({"command": scratch.sim("--fault hang-on-boot"), "probe": false, "budget": {"time": "5s"}}))
        .run()
        .json(0);
    assert_eq!([&report["stop_reason"], &report["verdict_reason"]], ["time_exhausted", "no_budget"]);
    assert_mentions(&report["stop_detail"], "job 2 was in boot");
    assert_mentions(&report["baseline"]["reason"], "stopped during boot");
    assert_eq!(scratch.living_engines(), [0; 0]);
}

#[test]
fn a_killed_tune_still_has_a_report() {
    let scratch = Scratch::new();
    let tune = scratch.tune(json!({"variants": [{"add": "--fault hang-on-boot"}]})).start();
    eventually("the second boot", || (scratch.starts().len() == 2).then_some(()));
    drop(tune);
    let report = scratch.warmlap(&["report", "--json", "--data-dir", "data"]).run().json(0);
    assert_eq!([&report["status"], &report["baseline"]["outcome"]], ["running", "measured"]);
}

#[test]
fn a_bad_spec_exits_2_before_anything_boots() {
    let scratch = Scratch::new();
    scratch.write("bad.yaml", format!("command: |\n  {}\nbudget:\n  tim: 1h\n", scratch.sim("")));
    scratch
        .warmlap(&["tune", "bad.yaml"])
        .run()
        .assert_fails(2, "bad.yaml: line 4: budget.tim: unknown key; did you mean `time`?");
    scratch.warmlap(&["tune", "absent.yaml"]).run().assert_fails(2, "cannot read absent.yaml");
    scratch.tune(json!({"gpus": 8})).run().assert_fails(2, "needs 8 GPUs, and this machine offers none");
    scratch.tune(json!({"files": {"k": "absent"}})).run().assert_fails(2, "files.k: cannot read absent");
    assert!(scratch.starts().is_empty());
}

#[test]
fn an_engine_gets_its_secrets_and_nothing_else_and_no_output_shows_them() {
    let scratch = Scratch::new();
    let chatty = scratch.script("chatty", "echo \"token $HF_TOKEN\"; exec \"$@\"");
    let command = format!("{} {}", chatty.display(), scratch.sim("--api-key sk-pasted-key"));
    let mut tune = scratch.tune(json!({"command": command, "secrets": ["HF_TOKEN"], "variants": [{"name": "oom", "add": "--fault oom-on-boot"}]}));
    tune.args(["--pass-env", "MINE_*"]).envs([
        ("HF_TOKEN", "hf_from_node"),
        ("WARMLAP_TOKEN", "wl_x"),
        ("NCCL_ALGO", "Ring"),
        ("MINE_A", "1"),
    ]);
    let finished = tune.run();
    let report = finished.json(0);

    let env = &scratch.starts()[0]["env"];
    assert_eq!(
        json!([env["HF_TOKEN"], env["MINE_A"], env["WARMLAP_TOKEN"], env["NCCL_ALGO"]]),
        json!(["hf_from_node", "1", null, "Ring"])
    );
    assert_mentions(&variant(&report, "oom")["log_tail"], "token ***");
    let log =
        std::fs::read_to_string(scratch.path(&format!("data/sessions/{}/job-2.log", report["id"].as_str().unwrap())))
            .unwrap();
    for output in [&finished.stdout, &finished.stderr, &log] {
        assert!(!output.contains("hf_from_node") && !output.contains("sk-pasted-key"), "{output}");
    }
}
