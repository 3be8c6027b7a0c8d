//! Specs: their defaults, and errors that give the line and the fix.

use warmlap_core::base::document::Document;
use warmlap_core::history::History;
use warmlap_core::launch::engine::Catalog;
use warmlap_core::report::Preview;
use warmlap_core::spec::Spec;

use crate::spec;

#[test]
fn a_command_is_enough() {
    let spec = spec("command: vllm serve Qwen/Qwen3-8B").unwrap();
    assert_eq!((spec.name.as_str(), spec.engine.name.as_str(), spec.playbook), ("Qwen3-8B", "vllm", true));
    assert_eq!((spec.budget.time.to_string(), spec.workload.requests, spec.warnings), ("2h".to_owned(), 160, vec![]));
}

#[test]
fn errors_give_the_line_and_the_fix() {
    let errors = [
        "",
        "command: ./serve.sh",
        "command: vllm serve M\nvarients: []",
        "command: vllm serve M\nengine: sglang",
        "command: vllm serve M\nengine: vlm",
        "command: vllm serve M\nbudget:\n  boots: 3\n  time: 16",
        "command: vllm serve M\nbudget:\n  boots: many",
        "command: vllm serve M\nworkload: [1, 2]",
        "command: vllm serve M\nworkload: {concurrency: 8, requests: 4}",
        "command: vllm serve M\nobjective:\n  slo: {p99_tpot: 80}",
        "command: vllm serve M\naccuracy:\n  max_drop: 5",
        "command: vllm serve M\naccuracy:\n  task: parody",
        "command: vllm serve M\naccuracy: false",
        "command: vllm serve M\nsweep: {levels: [1]}",
        "command: vllm serve M\nsecrets: [HF_TOKEN=hf_abcdef]",
        "command: vllm serve M\nfiles: {a: ./a}",
        "command: vllm serve M\nvariants:\n  - add: --seed 1\n  - add: NCCL_PROTO=LL",
        "command: vllm serve M\nvariants:\n  - add: [--seed 1]",
        "command: vllm serve M\nvariants:\n  - add: --load-format dummy",
        "command: vllm serve M\nvariants:\n  - {name: a, add: -O1}\n  - {name: a, add: -O2}",
        "command: vllm serve M\nspace:\n  --enforce-eager: [1, 2]",
        "command: vllm serve M\nspace:\n  max-num-seqs: [1, 2]",
        "name: x\ncommand: |\n  vllm serve M \\\n    -tp $TP",
        "command: vllm serve M -cc '{\"a\": 1}'",
        "command: x\nbudget:\n\ttime: 1h",
    ];
    let shown = errors.map(|text| format!("{text}\n=> {}\n", spec(text).unwrap_err()));
    insta::assert_snapshot!(shown.join("\n"));
}

#[test]
fn a_space_speaks_each_flags_language() {
    let text = "command: vllm serve M --max-num-seqs 64\nspace:\n  --max-num-seqs: [64, null]\n  -ep: [true, false]\n  \
                --seed: [-1]\n  --cudagraph-capture-sizes: [1 2]\n  -cc.a: [true]\n  NCCL_PROTO: [null, LL, 3.10, off]";
    let check = Preview::build(&spec(text).unwrap(), &History::default(), Default::default());
    let commands: Vec<String> = check
        .variants
        .iter()
        .map(|variant| variant.launch.command.replace(" --max-num-seqs 64", "").replace("vllm serve M", "…"))
        .collect();
    let expected = [
        "…",
        "… -ep",
        "… --no-enable-expert-parallel",
        "… --seed=-1",
        "… --cudagraph-capture-sizes 1 2",
        "… -cc.a true",
        "NCCL_PROTO=LL …",
        "NCCL_PROTO=3.10 …",
        "NCCL_PROTO=off …",
    ];
    assert_eq!((commands, check.warnings), (expected.map(str::to_owned).to_vec(), vec![]));
}

#[test]
fn a_spec_means_the_same_however_it_was_saved() {
    let clean = "command: |\n  vllm serve M \\\n    -tp 8\nworkload: {isl: 8192}\nbudget: {time: 16h}\n";
    let expected = spec(clean).unwrap();
    let json =
        r#"{"command": ["vllm", "serve", "M", "-tp", 8], "workload": {"isl": "8k"}, "budget": {"time": "16 h"}}"#;
    let utf16: Vec<u8> =
        format!("\u{FEFF}{clean}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in
        [format!("\u{FEFF}---\n\n{clean}\n\nvariants:\n").into_bytes(), json.replace(", ", ",\n\t").into_bytes(), utf16]
    {
        let read = Spec::from_document(&Document::from_bytes(&bytes).unwrap(), Catalog::built_in()).unwrap();
        assert_eq!(read.terms, expected.terms);
        assert_eq!(
            (&read.budget, &read.ideas, &read.secrets, &read.warnings),
            (&expected.budget, &expected.ideas, &expected.secrets, &expected.warnings)
        );
    }
}

#[test]
fn a_listed_secret_can_be_passed_on_by_name() {
    let printed = |command: &str| {
        spec(&format!("secrets: [HF_TOKEN]\ncommand: {command}")).map(|spec| spec.baseline.launch().print().command)
    };
    assert_eq!(printed("HF_TOKEN=$HF_TOKEN vllm serve M").unwrap(), "vllm serve M");
    assert_eq!(
        printed("docker run --env HF_TOKEN=$HF_TOKEN vllm/vllm-openai M").unwrap(),
        "docker run -e HF_TOKEN vllm/vllm-openai M"
    );
    assert!(printed("vllm serve M --hf-token $HF_TOKEN").unwrap_err().message.contains("only as a variable"));
}

#[test]
fn check_masks_secrets_everywhere() {
    let spec = spec("command: HF_TOKEN=hf_abcdef vllm serve M\nvariants: [{add: --api-key sk-123456}]").unwrap();
    let json = serde_json::to_string(&Preview::build(&spec, &History::default(), Default::default())).unwrap();
    assert!(
        json.contains(r#""HF_TOKEN":"***""#) && !json.contains("hf_abcdef") && !json.contains("sk-123456"),
        "{json}"
    );
}

#[test]
fn what_expands_to_too_much_is_refused() {
    let (large, variants) = ("x".repeat(100_000), |each: &str| format!("variants: [{}]", vec![each; 1000].join(",")));
    let numbered = Vec::from_iter((0..999).map(|at| format!("{{name: v{at}, add: --x $A$A$A$A$A$A$A$A}}"))).join(",");
    let upload = format!("{{digest: '{}', path: {}}}", warmlap_core::base::digest::Digest::of(&1), &large[..4000]);
    for (text, cause) in [
        (
            format!("command: |\n  A=xxxxxxxx\n{}  vllm serve M", "  A=$A$A$A$A$A$A$A$A\n".repeat(12)),
            "expands to over 1 MiB",
        ),
        (format!("command: vllm serve M --x {large}\n{}", variants("{add: --a}")), "over 8 MiB"),
        (format!("command: A={} vllm serve M\nvariants: [{numbered}]", &large[..20_000]), "over 8 MiB"),
        (format!("command: vllm serve M --x {large}{large}{large}"), "a launch may have 256"),
        (format!("command: vllm serve M {}", "a ".repeat(10_000)), "a launch may have 256"),
        (
            format!("command: vllm serve M --x {}\nfiles: {{a: {upload}}}", "{files.a}".repeat(99)),
            "a launch may have 256",
        ),
        (format!("name: &a {large}\n{}", variants("{add: *a}")), "aliases expand to too much"),
    ] {
        let refusal = spec(&text).map(drop).unwrap_err().message;
        assert!(refusal.contains(cause) && refusal.len() < 500, "{cause}: {refusal}");
    }
    assert!(
        spec(&format!("command: vllm serve M -cc{} 1", ".a".repeat(30_000))).is_ok(),
        "nor does depth overflow the stack"
    );
}

#[test]
fn a_number_that_is_not_finite_or_is_absurd_is_refused() {
    for setting in [
        "workload: {rate: 1, burstiness: N}",
        "workload: {rate: N}",
        "budget: {gpu_hours: N}",
        "objective: {target: N}",
        "objective: {slo: {p99_ttft_ms: N}}",
        "validation: {min_gain_pct: N}",
        "validation: {noise_band_pct: N}",
        "accuracy: {max_drop: N}",
        "accuracy: {min_score: N}",
        "accuracy: {task: gsm8k, max_tokens: N}",
        "gpus: N",
        "space: {--x: {min: 0, max: N}}",
    ] {
        let with = |number| spec(&format!("command: vllm serve M\n{}", setting.replace('N', number)));
        assert!(with("1").is_ok(), "{setting}");
        for number in [".nan", ".inf", "-.inf", "1e999", "1e300"] {
            assert_eq!(with(number).map(drop).unwrap_err().line, Some(2), "{setting} with {number}");
        }
    }
    let passed_on = spec("command: [vllm, serve, M, --x, 1e999]").unwrap();
    assert_eq!(passed_on.baseline.launch().argv[4], "1e999");
}
