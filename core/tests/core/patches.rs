//! A launch file is patched to start the winner, and nothing else about it changes.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};
use warmlap_core::deployed::Patch;
use warmlap_core::launch::Deployment;
use warmlap_core::spec::Spec;

use crate::launch_files::{from, sample};
use crate::properties::check;
use crate::spec;

fn patch_of(name: &str, text: &str, variant: Value) -> (Spec, Deployment, Patch) {
    let spec = from(name, text, json!({"variants": [variant]})).unwrap_or_else(|problem| panic!("{name}: {problem}"));
    let best = spec.dialect().edited(spec.ideas[0].edits(), &spec.baseline).unwrap();
    let patch = spec.provenance.as_ref().unwrap().patch(spec.dialect(), &spec.baseline, &best, spec.secret_values());
    (spec, best, patch)
}

/// The lines that go and come.
fn changes(name: &str, variant: Value) -> Vec<String> {
    let (.., patch) = patch_of(name, &sample(name), variant);
    assert_eq!(patch.refusal, None);
    patch
        .diff
        .lines()
        .filter(|line| line.starts_with(['-', '+']) && !line.starts_with("--- "))
        .map(str::to_owned)
        .collect()
}

/// As `patch` does it, but without any fuzz.
fn applied(diff: &str, mut files: BTreeMap<String, String>) -> BTreeMap<String, String> {
    for section in format!("\n{diff}").split("\n--- ").skip(1) {
        let (header, hunks) = section.split_once("\n@@ ").unwrap();
        let text = files.entry(header.split_once("+++ b/").unwrap().1.to_owned()).or_default();
        let mut lines = Vec::from_iter(text.split_inclusive('\n').map(str::to_owned));
        for hunk in hunks.split("\n@@ ").collect::<Vec<_>>().into_iter().rev() {
            let (place, body) = hunk.split_once('\n').unwrap();
            let body = format!("{}\n", body.strip_suffix('\n').unwrap_or(body));
            let side = |other| {
                Vec::from_iter(
                    body.split_inclusive('\n').filter(|it| !it.starts_with(other)).map(|it| it[1..].to_owned()),
                )
            };
            let (old, start) = (side('+'), place[1..].split([',', ' ']).next().unwrap().parse::<usize>().unwrap());
            let start = start - usize::from(!old.is_empty());
            assert_eq!(Vec::from_iter(lines.splice(start..start + old.len(), side('-'))), old);
        }
        *text = lines.concat();
    }
    files
}

#[test]
fn a_value_changes_where_it_is_set_and_placeholders_stay() {
    assert_eq!(
        changes("compose.yaml", json!({"add": "-tp 4 --max-num-seqs 128"})),
        [
            "+++ b/compose.yaml",
            "-      --max-num-seqs ${SEQS:-64}",
            "+      --max-num-seqs ${SEQS:-128}",
            "+++ b/.env",
            "-TP=2 # per node",
            "+TP=4 # per node"
        ]
    );
    assert_eq!(
        changes("deployment.yaml", json!({"add": "-tp 4 --max-num-seqs 128"}))[1..],
        ["-  SEQS: \"64\"", "+  SEQS: \"128\"", "-          value: \"2\"", "+          value: \"4\""]
    );
    assert_eq!(
        changes("chat.service", json!({"add": "-tp 4", "remove": "--enforce-eager"}))[3..],
        ["+Environment=TP=4 \"GREETING=100%% sure\"", "+Environment=\"FLAGS=--seed 1\""]
    );
}

#[test]
fn a_variable_that_something_else_uses_stays() {
    assert_eq!(
        changes("serve.sh", json!({"add": "--max-num-seqs 128 --kv-cache-dtype fp8"}))[1..],
        [
            "-  --max-num-seqs \"$SEQS\"",
            "+  --max-num-seqs 128",
            "-  ARGS+=(--enforce-eager)",
            "+  ARGS+=(--enforce-eager --kv-cache-dtype fp8)"
        ]
    );
    assert_eq!(
        changes("compose.yaml", json!({"env": {"NCCL_DEBUG": "INFO"}}))[1..],
        ["+    environment: {\"NCCL_DEBUG\": \"INFO\"}"]
    );
}

#[test]
fn what_comes_and_goes_follows_the_files_own_style() {
    let variant =
        json!({"add": "--mem-fraction-static 0.9", "remove": "--disable-cuda-graph", "env": {"NCCL_PROTO": "LL"}});
    assert_eq!(
        changes("listed.yaml", variant)[1..],
        ["-      - --disable-cuda-graph", "+      - --mem-fraction-static=0.9", "+      - NCCL_PROTO=LL"]
    );
    assert_eq!(
        changes(
            "docker.sh",
            json!({"add": "--max-num-seqs 8", "unset": "VLLM_USE_V1", "image": "vllm/vllm-openai:v0.12.0"})
        )[1..],
        [
            "-  -e VLLM_USE_V1=1 \\",
            "-  vllm/vllm-openai:v0.11.0 \\",
            "+  vllm/vllm-openai:v0.12.0 \\",
            "-  -tp 2",
            "+  -tp 2 \\",
            "+  --max-num-seqs 8"
        ]
    );
    assert_eq!(
        changes("pod.yaml", json!({"add": "--max-num-seqs 8", "env": {"VLLM_USE_V1": "1"}}))[2..],
        [
            "+        \"-tp\", \"2\",",
            "+        \"--max-num-seqs\", \"8\"",
            "+      env:",
            "+        - name: VLLM_USE_V1",
            "+          value: \"1\""
        ]
    );
    let both = changes("group.yaml", json!({"remove": "--disable-cuda-graph"}));
    assert!(
        both.len() == 5 && both.iter().all(|line| line.starts_with('-') == line.contains("--disable-cuda-graph")),
        "{both:?}"
    );
}

#[test]
fn the_file_that_changes_is_named_where_it_is_not_the_launch_file() {
    let (.., patch) = patch_of("chat.service", &sample("chat.service"), json!({"env": {"OMP_NUM_THREADS": "4"}}));
    assert_eq!([patch.edited_files(), patch.file], ["chat.env", "chat.service"]);
}

#[test]
fn a_new_config_comes_as_a_file_of_its_own() {
    let text = "services:\n  a:\n    image: trt\n    command: trtllm-serve M\n";
    let (.., patch) = patch_of("compose.yaml", text, json!({"config": {"stream_interval": 10}}));
    for line in ["+    command: trtllm-serve M --", "+      - \"./warmlap-", "--- /dev/null", "+stream_interval: 10"] {
        assert!(patch.diff.contains(line), "{patch:?}");
    }
}

#[test]
fn no_key_is_written_and_another_layout_is_refused() {
    let variant = || json!({"add": "--max-num-seqs 8"});
    let (.., apart) = patch_of("a.sh", "export HF_TOKEN=hf_abcdef\nDB_PASSWORD=hunter22\nvllm serve M\n", variant());
    assert_eq!(apart.diff, "--- a/a.sh\n+++ b/a.sh\n@@ -3 +3 @@\n-vllm serve M\n+vllm serve M --max-num-seqs 8\n");
    let (.., unnamed) = patch_of("a.sh", "export UPSTREAM=9f8b2c7d1e6a4f30\nset -e\nvllm serve M\n", variant());
    assert!(unnamed.diff.contains("\n set -e\n") && !unnamed.diff.contains("UPSTREAM"), "{}", unnamed.diff);
    let (.., beside) = patch_of("a.sh", "vllm serve M --api-key abc123\n", variant());
    assert!(beside.refusal.unwrap().contains("holds a key") && beside.diff.contains("--max-num-seqs 8 --api-key ***"));
    let (.., replicated) = patch_of("a.sh", "vllm serve M\n", json!({"replicas": 2}));
    assert!(replicated.diff.is_empty() && replicated.refusal.unwrap().contains("another layout"));
}

const FILES: [&str; 11] = [
    "compose.yaml",
    "listed.yaml",
    "inline.yaml",
    "bare.yaml",
    "plain.yaml",
    "deployment.yaml",
    "pod.yaml",
    "group.yaml",
    "chat.service",
    "serve.sh",
    "docker.sh",
];

fn value() -> impl Strategy<Value = String> {
    prop_oneof!["[1-9]{1,3}", "(on|true|null|auto|1e3)", "[a{][ '\"\\\\$`!*#~=:;&|<>(){}\\[\\]%,.aé-]{0,8}"]
}

#[test]
fn any_patched_file_reads_as_the_edited_launch() {
    let removable = vec![
        "--enforce-eager",
        "--max-num-seqs",
        "--seed",
        "--disable-cuda-graph",
        "--schedule-policy",
        "--max-model-len",
    ];
    let flags = (
        subsequence(vec!["--first", "--second"], 0..=2),
        subsequence(vec!["--seed", "--max-num-seqs"], 0..=2),
        subsequence(removable, 0..4),
    );
    let names = vec!["NCCL_DEBUG", "NCCL_PROTO", "OMP_NUM_THREADS", "SGLANG_MODE", "VLLM_USE_V1"];
    let variables = (subsequence(names.clone(), 0..3), subsequence(names, 0..3));
    let strategy = (select(&FILES[..]), any::<bool>(), flags, variables, [value(), value(), value()], 1..99_u8);
    check(400, strategy, |(name, has_crlf, (unknown, counts, remove), (set, unset), values, count)| {
        let text = if has_crlf { sample(name).replace('\n', "\r\n") } else { sample(name) };
        let counts = counts.into_iter().flat_map(|flag| [flag.to_owned(), count.to_string()]);
        let add = Vec::from_iter(
            unknown.iter().zip(&values).flat_map(|(flag, it)| [flag.to_string(), it.clone()]).chain(counts),
        );
        let env = BTreeMap::from_iter(set.into_iter().zip(values.iter().rev()));
        let (spec_read, best, patch) =
            patch_of(name, &text, json!({"name": "v", "add": add, "remove": remove, "env": env, "unset": unset}));
        assert_eq!(patch.refusal, None);
        assert_eq!(patch.diff.is_empty(), best == spec_read.baseline);

        let mut file = spec_read.provenance.clone().unwrap().file;
        file.beside.insert(name.to_owned(), text);
        file.beside = applied(&patch.diff, file.beside);
        file.text = file.beside.remove(name).unwrap();
        let mut again = spec(&json!({"from": file}).to_string()).unwrap().baseline.clone();
        // These only carry values into the command.
        for carrier in ["FLAGS", "SEQS"] {
            again
                .front
                .launch
                .env
                .extend(best.launch().env.get_key_value(carrier).map(|(name, it)| (name.clone(), it.clone())));
        }
        assert_eq!(spec_read.dialect().id(&again), spec_read.dialect().id(&best), "{}", patch.diff);
    });
}

#[test]
fn no_edit_gives_no_patch() {
    for name in FILES {
        let spec = from(name, &sample(name), json!({})).unwrap();
        let patch = spec.provenance.as_ref().unwrap().patch(
            spec.dialect(),
            &spec.baseline,
            &spec.baseline,
            spec.secret_values(),
        );
        assert!(patch.is_empty(), "{name}: {patch:?}");
    }
}
