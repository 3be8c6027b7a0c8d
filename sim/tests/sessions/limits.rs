//! What the arithmetic and the engine's signals change in a search, and what a report makes of them.

use serde_json::{Value, json};
use warmlap_core::base::node::ModelFacts;
use warmlap_core::beliefs::Prediction;
use warmlap_core::history::{History, Phase, Verdict};
use warmlap_core::launch::engine::Limit;
use warmlap_core::launch::failure::FailureClass;
use warmlap_core::plan::advisor::AdvisorQuestion;
use warmlap_core::report::{Preview, Report};
use warmlap_sim::harness::{Boot, LlmTable, Queueing, Scene, Serving, Session};

use crate::booted;

fn llama_70b() -> Value {
    json!({
        "hidden_size": 8192, "num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8,
        "intermediate_size": 28_672, "vocab_size": 128_256, "hidden_act": "silu",
    })
}

fn deepseek_v3() -> Value {
    json!({
        "hidden_size": 7168, "num_hidden_layers": 61, "num_attention_heads": 128, "vocab_size": 129_280,
        "intermediate_size": 18_432, "moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1,
        "num_experts_per_tok": 8, "first_k_dense_replace": 3, "kv_lora_rank": 512, "q_lora_rank": 1536,
        "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "quantization_config": {"quant_method": "fp8"},
    })
}

fn session(settings: &[&str]) -> Session {
    let usual = ["gpus=null", "sweep=false", "accuracy.task=none", "workload={isl: 1000, osl: 1000, concurrency: 64}"];
    Session::new(&[&usual, settings].concat())
}

fn predicted(config: &Value, settings: &[&str]) -> Prediction {
    let (session, model) = (session(&[&["placement.gpu=H200"], settings].concat()), ModelFacts::from_config(config));
    Preview::of_model(&session.spec, &History::default(), Default::default(), Some(&model)).baseline.prediction.unwrap()
}

#[test]
fn the_arithmetic_of_a_dense_model_can_be_done_by_hand() {
    let two = predicted(&llama_70b(), &["command=vllm serve M -tp 2"]);
    // 70.6 billion weights of 2 bytes, halved. Then 92% of 140 GiB, less those and 5 GiB, at 160 KiB a token.
    assert_eq!([two.weights_gib.round(), (two.kv_cache_tokens.unwrap() / 1e4).round()], [66.0, 38.0]);
    // 69.5 GB of weights and 15.7 GB of cache at 3.6 TB/s, and 80 layers' kernels and collectives.
    assert!((26.0..30.0).contains(&two.step_ms) && two.tpot_ms > two.step_ms && two.limit == Limit::Decode, "{two:?}");
    assert!((two.output_throughput * two.tpot_ms / 1e3 - 64.0).abs() < 1e-6, "{two:?}");

    let narrow =
        predicted(&llama_70b(), &["command=sglang serve M --tp 2 --kv-cache-dtype fp8_e4m3 --quantization fp8"]);
    assert!(narrow.weights_gib < 35.0 && narrow.kv_cache_tokens > Some(1e6) && narrow.step_ms < 0.65 * two.step_ms);
    assert!(!predicted(&llama_70b(), &["command=vllm serve M"]).fits);
    let queued = predicted(&llama_70b(), &["command=trtllm-serve M --tp_size 2 --max_batch_size 16"]);
    assert!(queued.limit == Limit::BatchLimit && queued.ttft_ms > 2.5e3 * queued.tpot_ms, "{queued:?}");
    let crowded = predicted(&llama_70b(), &["command=vllm serve M -tp 2", "workload.concurrency=512"]);
    assert_eq!((crowded.limit, crowded.batch), (Limit::KvCache, (two.kv_cache_tokens.unwrap() / 2000.0).floor()));
    let paced = predicted(&llama_70b(), &["command=vllm serve M -tp 2", "workload={isl: 1000, osl: 1000, rate: 1}"]);
    assert!((paced.output_throughput - 1000.0).abs() < 10.0, "{paced:?}");
}

#[test]
fn a_latent_cache_is_copied_by_tensor_parallelism_and_divided_by_data_parallelism() {
    let at = |command: &str| predicted(&deepseek_v3(), &[command, "workload.concurrency=4096"]);
    let tensor = at("command=vllm serve M -tp 8");
    for command in ["command=vllm serve M -dp 8 -ep", "command=sglang serve M --tp 8 --attn-dp-size 8 --ep 8"] {
        assert!(at(command).batch > 3.0 * tensor.batch && at(command).gpus == 8.0, "{:?} {tensor:?}", at(command));
    }
}

#[test]
fn a_window_bounds_the_cache_and_weights_that_are_shrunk_or_offloaded_fit() {
    let tokens = |key: &str, isl: u32| {
        let mut config = llama_70b();
        config[key] = 4096.into();
        let settings = ["command=vllm serve M -tp 4", &format!("workload={{isl: {isl}, osl: 192}}")];
        (predicted(&config, &settings).kv_cache_tokens.unwrap()
            / predicted(&llama_70b(), &settings).kv_cache_tokens.unwrap())
        .round()
    };
    assert_eq!(
        [tokens("sliding_window", 1000), tokens("sliding_window", 8000), tokens("index_topk", 8000)],
        [1.0, 2.0, 1.0]
    );
    let fits = |flags: &str| predicted(&llama_70b(), &[&format!("command=vllm serve M {flags}")]).fits;
    assert_eq!(["--quantization bitsandbytes", "--cpu-offload-gb 70", "-tp 3"].map(fits), [true, true, false]);
}

#[test]
fn one_launch_that_runs_out_of_memory_does_not_rule_out_its_size() {
    let space = "space={--tensor-parallel-size: [2, 4], --max-model-len: [8192, 131072]}";
    for seed in ["seed=1", "seed=2", "seed=3"] {
        let mut session =
            session(&["command=vllm serve M --tensor-parallel-size 4 --max-model-len 131072", space, seed]);
        session.nodes[0].gpus.iter_mut().for_each(|gpu| gpu.model = "NVIDIA H200".to_owned());
        session.model = Some(ModelFacts::from_config(&llama_70b()));
        let report = session.run(|scene| match [scene.value("tensor-parallel-size"), scene.value("max-model-len")] {
            [Some("2"), Some("131072")] => Boot::fails(FailureClass::OutOfMemory),
            _ => Boot::serves(1000.0),
        });
        assert_eq!(report.best.change, "--tensor-parallel-size 2, --max-model-len 8192");
    }
}

#[test]
fn a_limit_that_binds_at_a_higher_level_is_raised_and_no_key_reaches_the_summary() {
    let settings = [
        "command=vllm serve M --max-num-seqs 2",
        "workload={concurrency: 2}",
        "objective.levels=[2, 64]",
        "space={--max-num-seqs: [64]}",
        "variants=[{add: --api-key sk-abcdefghijklmnopqrstuvwx --max-num-seqs 32}]",
    ];
    let report = session(&settings).run(engine(1000.0));
    assert!(report.variants.iter().any(|entry| entry.change == "--max-num-seqs 64" && entry.job.is_some()));
    let report = session(&[settings[0], settings[4]]).run(engine(1000.0));
    assert!(
        report.summary[1].contains("--api-key ***") && !json!(report).to_string().contains("abcdefgh"),
        "{:?}",
        report.summary
    );
}

#[test]
fn a_split_is_as_fast_as_its_slower_part() {
    let split = |prefills: u32, decodes: u32| {
        let worker = |replicas| format!("{{command: vllm serve M -tp 2, replicas: {replicas}}}");
        let router = "{command: 'route {port} {prefill.urls} {decode.urls}'}";
        let parts = format!("parts={{prefill: {}, decode: {}, router: {router}}}", worker(prefills), worker(decodes));
        predicted(&llama_70b(), &["command=null", &parts, "workload={isl: 16000, osl: 100, concurrency: 64}"])
    };
    let (one, more_decode, more_prefill) = (split(1, 1), split(1, 2), split(2, 1));
    let gain = |other: Prediction| (other.output_throughput / one.output_throughput * 10.0).round();
    assert_eq!((one.limit, gain(more_decode), gain(more_prefill)), (Limit::Prefill, 10.0, 20.0));
}

#[test]
fn what_plainly_cannot_fit_is_not_booted_unless_a_boot_has_shown_the_arithmetic_wrong() {
    let sizes_booted = |size: u32| {
        let command = format!("command=vllm serve M --tensor-parallel-size {size}");
        let mut session = session(&[&command, "space={--tensor-parallel-size: [1, 2, 4, 8]}", "probe=false"]);
        session.nodes[0].gpus.iter_mut().for_each(|gpu| gpu.model = "NVIDIA L40S".to_owned());
        session.model = Some(ModelFacts::from_config(&llama_70b()));
        booted(&session.run(|_| Boot::serves(1000.0)), Phase::Explore)
            .into_iter()
            .filter(|it| *it != "baseline")
            .count()
    };
    assert_eq!([sizes_booted(8), sizes_booted(2)], [1, 3]);
}

/// A vLLM whose cache holds `room` requests at 16 bits, under 64 at once.
fn engine(room: f64) -> impl Fn(&Scene<'_>) -> Boot {
    move |scene| {
        let limit = scene.value("max-num-seqs").map_or(1024.0, |limit| limit.parse().unwrap());
        let room = room * if scene.value("kv-cache-dtype") == Some("fp8") { 2.0 } else { 1.0 };
        let running = room.min(limit).min(64.0);
        let queueing = Some(Queueing { running, waiting: 64.0 - running, kv_cache: Some(running / room) });
        Boot::Serves(Serving { queueing, ..Serving::at(30.0 * running) })
    }
}

fn first_reason(report: &Report) -> &str {
    &report.evidence.jobs.iter().find(|job| job.phase == Phase::Explore).unwrap().reason
}

#[test]
fn the_first_trial_addresses_what_the_requests_wait_for_and_the_report_says_so() {
    for (flags, room, limit, fix) in
        [("--max-num-seqs 32", 1000.0, Limit::BatchLimit, "more-sequences"), ("", 32.0, Limit::KvCache, "fp8-kv-cache")]
    {
        let report = session(&[&format!("command=vllm serve M {flags}"), "budget.trials=4"]).run(engine(room));
        assert!(!first_reason(&report).contains(" + "), "{}", first_reason(&report));
        assert_eq!((report.diagnosis.baseline.limit, report.verdict), (limit, Some(Verdict::ValidatedWin)));
        assert!(
            report.best.name.contains(fix) && report.summary[1].contains(&report.best.change),
            "{:?}",
            report.summary
        );
    }
    let report = session(&["command=vllm serve M --max-num-seqs 32", "variants=[{add: --max-num-seqs 256}]"])
        .run(engine(1000.0));
    let expected = [
        "The baseline was limited by its batch limit: 32.0 requests waited on average, and no more than 32 ran at once, with the KV cache at most 3% full.",
        "The winning change is `--max-num-seqs 256`, for +100.0% in output_throughput.",
        "The winner is limited by too little load: no requests queued, and at most 64 of the allowed 256 requests ran, with the KV cache at most 6% full; the next thing to try is more load, such as a concurrency of 128.",
    ];
    assert_eq!(report.summary, expected);
    let failed = crate::session("a", &[]).run(|_| Boot::fails(FailureClass::Crash));
    assert_eq!(failed.summary, [""; 0], "a command that does not run is limited by nothing, and does not stand");
    assert_eq!(report.diagnosis.baseline.next, "`--max-num-seqs 64`");
}

#[test]
fn what_failed_under_another_spelling_is_not_the_next_thing_to_try() {
    let report =
        session(&["command=vllm serve M --max-num-seqs 32", "variants=[{add: --max_num_seqs=64}]"]).run(|scene| {
            if scene.job.name == "baseline" { engine(1000.0)(scene) } else { Boot::fails(FailureClass::Crash) }
        });
    assert_eq!(report.diagnosis.best.next, "a higher batch limit");
}

#[test]
fn a_limit_that_did_not_bind_is_not_worth_a_boot() {
    let space = "space={--max-num-seqs: [16, 128, 512], --gpu-memory-utilization: [0.8, 0.95]}";
    let trials = |boot: &dyn Fn(&Scene<'_>) -> Boot| {
        let report =
            session(&["command=vllm serve M --max-num-seqs 256 --gpu-memory-utilization 0.9", space]).run(boot);
        Vec::from_iter(report.variants.into_iter().filter(|entry| entry.job.is_some()).map(|entry| entry.change))
    };
    let (told, untold) = (trials(&engine(1000.0)), trials(&|_| Boot::serves(1000.0)));
    let can_matter = |change: &String| change.contains("seqs 16") || change.contains("0.8");
    assert!(told.iter().all(can_matter) && !told.is_empty() && !untold.iter().all(can_matter), "{told:?} {untold:?}");
}

#[test]
fn what_is_not_told_is_unknown_and_a_cache_that_fails_requests_is_the_limit() {
    let diagnosis =
        |boot: Boot| session(&["command=llama-server -c 512", "playbook=false"]).run(|_| boot.clone()).diagnosis.best;
    assert_eq!(diagnosis(Boot::serves(1000.0)).limit, Limit::Unknown);
    assert_eq!(
        diagnosis(Boot::Serves(Serving { strains_the_client: true, ..Serving::at(1000.0) })).limit,
        Limit::Client
    );
    let queueing = Some(Queueing { running: 2.0, waiting: 62.0, kv_cache: Some(0.84) });
    assert_eq!(diagnosis(Boot::Serves(Serving { queueing, ..Serving::at(1000.0) })).limit, Limit::KvCache);
    let full = diagnosis(Boot::fails(FailureClass::KvCache));
    assert_eq!((full.limit, full.next.as_str()), (Limit::KvCache, "`-c 144384`"));
}

#[test]
fn the_advisor_is_told_the_signals() {
    let mut session = session(&["command=vllm serve M", "playbook=false", "advisor=true"]);
    while AdvisorQuestion::of(&session.spec, &session.history).is_none() {
        assert_eq!(session.step(&mut engine(32.0)), None);
    }
    let question = AdvisorQuestion::of(&session.spec, &session.history).unwrap().request.to_string();
    assert!(question.contains("32.0 running, 32.0 waiting, KV cache peak 100%; limit: kv_cache"), "{question}");
}

#[test]
#[ignore = "needs WARMLAP_TEST_DATA"]
fn grids_of_llm_settings_take_a_handful_of_trials() {
    let folder = std::path::Path::new(&std::env::var_os("WARMLAP_TEST_DATA").unwrap()).join("llm-tables");
    for table in LlmTable::all_in(&folder).unwrap() {
        let shortfalls = [1, 2].map(|seed| table.shortfalls(16, seed)[15]);
        assert!(shortfalls.iter().all(|&shortfall| shortfall < 5.0), "{}: {shortfalls:?}", table.name);
    }
}
