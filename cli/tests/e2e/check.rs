//! `warmlap check`.

use serde_json::json;

use crate::support::{Run, Scratch, assert_mentions, variant};

#[test]
fn shows_the_users_own_tokens_without_needing_the_program() {
    let scratch = Scratch::new();
    scratch.spec(json!({"command": "A=1 /absent/vllm serve M --port 8000 -tp=2", "variants": [{"name": "v", "add": "-tp 4", "remove": "-q"}]}));
    let check = scratch.warmlap(&["check", "spec.json", "--json"]).run().json(0);
    assert_eq!(
        json!([check["baseline"]["argv"], check["baseline"]["env"]]),
        json!([["/absent/vllm", "serve", "M", "--port", "8000", "-tp=2"], {"A": "1"}])
    );
    assert_eq!(variant(&check, "v")["argv"], json!(["/absent/vllm", "serve", "M", "--port", "8000", "-tp", "4"]));
    assert_mentions(&check["warnings"], "-q is not in the command");
}

#[test]
fn a_change_names_what_warmlap_adds_to_it() {
    let scratch = Scratch::new();
    let variants = json!([{"name": "slots", "add": "-np 4"}, {"name": "threads", "add": "-t 2"}]);
    scratch.spec(json!({"command": "llama-server -m m.gguf -c 1024 -np 1", "variants": variants}));
    let check = scratch.warmlap(&["check", "spec.json", "--json"]).run().json(0);
    assert_eq!(["slots", "threads"].map(|name| &variant(&check, name)["change"]), ["-np 4, --ctx-size 4096", "-t 2"]);
}

#[test]
fn says_what_the_session_would_aim_for() {
    let objective = "objective={metric: median_e2el_ms, slo: {p99_ttft_ms: 600, output_throughput: 50}}";
    let shown = Scratch::new().warmlap(&["check", "--set", objective, "--", "vllm", "serve", "M"]).run().stdout;
    let goal = "The goal is to lower median_e2el_ms, with output_throughput ≥ 50 and p99_ttft_ms ≤ 600.";
    assert_eq!(shown.lines().nth(1), Some(goal));
}

#[test]
fn a_probe_reads_the_installed_help_and_the_model() {
    let scratch = Scratch::new();
    let help =
        "  --host H\n  --port P\n  --tensor-parallel-size N, -tp N\n  --enable-expert-parallel\n  --max-num-seqs N";
    let vllm = scratch.script("bin/vllm", &format!("[ \"$*\" = 'serve --help=all' ] && echo '{help}'"));
    let repository = ".cache/huggingface/hub/models--org--model";
    scratch.write(&format!("{repository}/refs/main"), "abc");
    scratch.write(&format!("{repository}/snapshots/abc/config.json"), r#"{"num_experts": 128}"#);
    let command = format!("{} serve org/model -tp 8", vllm.display());
    scratch.spec(json!({"command": command, "workload": {"concurrency": 64}, "playbook": true, "variants": [{"name": "typo", "add": "--max-num-seq5 8"}]}));

    let finished = scratch.warmlap(&["check", "spec.json", "--probe", "--json"]).run();
    finished.assert_fails(2, "typo: the installed vllm has no flag --max-num-seq5; did you mean --max-num-seqs?");
    let check = finished.json(2);
    assert!(check["baseline"]["cause"].is_null() && variant(&check, "expert-parallel")["cause"].is_null());
    assert_mentions(&variant(&check, "fewer-stream-chunks")["cause"], "no flag --stream-interval");
}

#[test]
fn a_description_in_the_config_folder_is_recognised() {
    let scratch = Scratch::new();
    scratch.write(".config/warmlap/engines/fork.yaml", "name: fork\nextends: sglang\nrecognise: [[fork-serve]]");
    let check = scratch
        .warmlap(&["check", "--json", "--variant", "--tp-size 4", "--", "fork-serve", "--tp", "2"])
        .run()
        .json(0);
    assert_eq!(
        json!([check["engine"], check["variants"][0]["argv"], check["variants"][0]["gpus"]]),
        json!(["fork", ["fork-serve", "--tp-size", "4"], 4])
    );
}

#[test]
fn every_example_is_a_valid_spec_without_warnings() {
    let examples: Vec<_> = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples"))
        .unwrap()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
        .collect();
    assert!(examples.len() >= 2);
    for path in examples {
        assert_eq!(
            Scratch::new().warmlap(&["check", "--json"]).arg(&path).run().json(0)["warnings"],
            json!([]),
            "{path:?}"
        );
    }
}
