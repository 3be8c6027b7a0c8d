//! Ideas from earlier sessions, an advisor and outside optimisers, and the profile.

use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::cluster::with;
use crate::fleet::Fleet;
use crate::support::{Run, Scratch, assert_mentions, serve, variant};

/// A slow baseline, and one pair to validate with, so that a win takes little time and no luck.
fn slow(scratch: &Scratch, mut keys: Value) -> Value {
    (keys["command"], keys["validation"]) =
        (scratch.sim("--token-ms 60 --api-key sk-private").into(), json!({"replicas": 1}));
    keys
}

/// On so slow a baseline, they would take most of a test that is about something else.
fn without_gates(keys: Value) -> Value {
    with(keys, json!({"accuracy": {"task": "none"}, "drop_in": false}))
}

#[test]
fn a_recipe_travels_as_a_file_and_is_replayed_and_judged_afresh() {
    let (first, second) = (Scratch::new(), Scratch::new());
    let variants = json!([{"add": "--token-ms 1"}, {"add": "--fault oom-on-boot"}, {"add": "--api-key sk-other --fault exit-on-boot"}]);
    first.tune(slow(&first, without_gates(json!({"variants": variants})))).run().json(0);
    let file = first.warmlap(&["recipes", "export", "--data-dir", "data"]).run().stdout;
    assert!(file.contains("cannot_boot") && !file.contains("sk-"), "{file}");

    second.write("recipes.json", format!("\u{FEFF}{}", file.replace('\n', "\r\n")));
    let import = || {
        second.warmlap(&["recipes", "import", "recipes.json", "--json", "--data-dir", "data"]).run().json(0)["added"]
            .clone()
    };
    assert_eq!([import(), import()], [1, 0]);
    assert_mentions(&second.warmlap(&["recipes", "--data-dir", "data"]).run().stdout.into(), "--token-ms 1");
    let report = second.tune(slow(&second, without_gates(json!({})))).run().json(0);
    let replayed = &report["variants"][0];
    assert_eq!(
        [&replayed["source"], &replayed["replay"], &report["verdict"]],
        ["recipe", "reproduced", "validated_win"]
    );
    assert_eq!(second.tune(json!({"recipes": false})).run().json(0)["variants"], json!([]));

    // Neither newer recipes of other models nor one that sorts last by id hides the nearest.
    let mut decoys = vec![serde_json::from_str::<Value>(&file).unwrap()["recipes"][0].clone(); 9];
    for (index, decoy) in decoys.iter_mut().enumerate() {
        (decoy["id"], decoy["findings"][0]["edits"][0]["add"]) = (json!(format!("zz{index}")), json!(["--eager"]));
        decoy["key"][if index % 2 == 0 { "model" } else { "hardware" }] = json!(format!("other{index}"));
    }
    second.write("decoys.json", json!({"recipes": decoys}).to_string());
    second.warmlap(&["recipes", "import", "decoys.json", "--json", "--data-dir", "data"]).run().json(0);
    let report = second.tune(slow(&second, json!({"budget": {"trials": 2}}))).run().json(0);
    assert_eq!(variant(&report, "recipe: --token-ms 1")["replay"], "reproduced");

    let fleet = Fleet::start(second);
    assert_eq!(fleet.cli(&["recipes", "import", "recipes.json", "--json"]).run().json(0)["added"], 1);
    assert_eq!(fleet.get("/recipes?q=SIM")["items"][0]["findings"][0]["kind"], "win");
}

/// An endpoint that gives these answers in turn and then none, with the questions that it was asked.
fn advisor(answers: Vec<String>) -> (String, Arc<Mutex<Vec<Value>>>) {
    let questions: Arc<Mutex<Vec<Value>>> = Arc::default();
    let asked = questions.clone();
    let answer = async move |Json(question): Json<Value>| {
        asked.lock().unwrap().push(question);
        let Some(content) = answers.get(asked.lock().unwrap().len() - 1) else { return std::future::pending().await };
        Json(json!({"choices": [{"message": {"content": content}}], "usage": {"total_tokens": 900}}))
    };
    let models = async || Json(json!({"data": [{"id": "wise"}]}));
    (serve(Router::new().route("/v1/chat/completions", post(answer)).route("/v1/models", get(models))), questions)
}

fn adding(settings: &[(&str, &str)]) -> String {
    let variants =
        settings.iter().map(|(name, value)| json!({"why": "a hunch", "add": [{"name": name, "value": value}]}));
    json!({"variants": variants.collect::<Vec<_>>()}).to_string()
}

#[test]
fn an_advisors_proposals_are_bounded_gated_and_credited_and_its_silence_stalls_nothing() {
    let scratch = Scratch::new();
    let first = adding(&[("--token-ms", "1"), ("--dummy-weights", ""), ("--record", "1"), ("--kv-dtype", "int2")]);
    let (url, questions) =
        advisor(vec![format!("<think>{{}}</think>```json\n{first}\n```"), "Sorry, I cannot.".to_owned()]);
    let mut tune = scratch.tune(slow(&scratch, json!({"advisor": true, "env": {"ANY_NAME": "sk-private-too"}})));
    tune.run().assert_fails(2, "--advisor-url");
    let report = tune.args(["--advisor-url", &url, "--advisor-timeout", "2s"]).run().json(0);

    assert_eq!(
        [&report["verdict"], &report["best"]["source"], &report["best"]["why"]],
        ["validated_win", "advisor", "a hunch"]
    );
    assert_eq!(variant(&report, "advisor: --kv-dtype int2")["outcome"], "accuracy_rejected");
    ["--dummy-weights", "--record is not a performance setting"]
        .iter()
        .for_each(|cause| assert_mentions(&report["advisor"][0]["refused"], cause));
    ["not the JSON", "did not answer"].iter().for_each(|cause| assert_mentions(&report["warnings"], cause));
    let questions = json!(*questions.lock().unwrap());
    ["Milliseconds per output token", "accuracy_rejected", "wise"]
        .iter()
        .for_each(|part| assert_mentions(&questions, part));
    assert!(!questions.to_string().contains("sk-private"));
}

#[test]
fn an_advisor_repairs_a_baseline_from_its_log() {
    let scratch = Scratch::new();
    let (url, questions) =
        advisor(vec![json!({"variants": [{"why": "it is refused", "remove": ["--typo"]}]}).to_string()]);
    let report = scratch
        .tune(json!({"command": scratch.sim("--typo"), "advisor": true}))
        .args(["--advisor-url", &url])
        .run()
        .json(1);
    assert_eq!([&report["stop_reason"], &report["variants"][0]["outcome"]], ["baseline_arg_error", "measured"]);
    assert_mentions(&report["stop_detail"], "found a command that boots and answers");
    assert_mentions(&questions.lock().unwrap()[0], "log: error: unexpected argument");
}

#[test]
fn an_advisor_that_refuses_max_tokens_gets_the_same_limit_under_the_newer_name() {
    let (scratch, questions) = (Scratch::new(), Arc::<Mutex<Vec<Value>>>::default());
    let asked = questions.clone();
    let answer = async move |Json(question): Json<Value>| {
        asked.lock().unwrap().push(question.clone());
        if question.get("max_tokens").is_some() {
            let message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.";
            return (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": message}})));
        }
        let content = json!({"variants": [{"why": "it is refused", "remove": ["--typo"]}]}).to_string();
        (StatusCode::OK, Json(json!({"choices": [{"message": {"content": content}}]})))
    };
    let url = serve(Router::new().route("/v1/chat/completions", post(answer)));
    let mut tune = scratch.tune(json!({"command": scratch.sim("--typo"), "advisor": true}));
    let report = tune.args(["--advisor-url", &url, "--advisor-model", "newest"]).run().json(1);
    assert_eq!(report["variants"][0]["outcome"], "measured");
    let questions = questions.lock().unwrap();
    assert_eq!(questions[1]["max_completion_tokens"], questions[0]["max_tokens"].as_u64().unwrap());
}

#[test]
#[ignore = "needs Python"]
fn the_example_optimiser_builds_on_the_best_launch_of_an_open_session() {
    let fleet = Fleet::start(Scratch::new());
    let _agent = fleet.agent();
    let keys = json!({"command": fleet.scratch.sim("--token-ms 240"), "validation": {"replicas": 1}, "stay_open": true, "variants": [{"add": "--token-ms 60"}]});
    let id = fleet.submit(without_gates(keys));
    fleet.await_session(&id, |session| {
        session["waiting_reason"] == "it is open for more variants" && session["verdict"] == "validated_win"
    });
    fleet.scratch.write("kernels/speed", "30");
    let mut client = Command::new("python3");
    client
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/optimiser.py"))
        .arg(&id)
        .arg(fleet.scratch.path("kernels"));
    client.envs([
        ("WARMLAP_SERVER", &*format!("http://{}", fleet.address)),
        ("WARMLAP_TOKEN", &fleet.admin),
        ("no_proxy", "*"),
    ]);
    let status = client.args(["--tuning-file", "{files.bundle}/speed"]).run().json(0);
    assert_eq!(
        json!([status["verdict"], status["source"], status["in_best"]]),
        json!(["validated_win", "outside", true])
    );
    assert_mentions(&status["command"], "--token-ms 60 --tuning-file");

    let time = format!(
        "budget.time={}s",
        fleet.get(&format!("/sessions/{id}"))["spent"]["run_seconds"].as_f64().unwrap() as u32 + 15
    );
    fleet.cli(&["resume", &id, "--set", &time, "--json"]).run().json(0);
    assert_eq!(fleet.await_report(&id)["stop_reason"], "time_exhausted");
}

#[test]
fn a_profile_has_shares_shapes_and_traces_and_no_throughput() {
    let fleet = Fleet::start(Scratch::new());
    let _agent = fleet.agent();
    let id = fleet.submit(json!({"kind": "profile"}));
    let report = fleet.await_report(&id);
    let profile = &report["profile"];
    assert_eq!(
        json!([report["stop_reason"], report["baseline"]["metrics"], report["spent"]["boots"]]),
        json!(["completed", null, 1])
    );
    assert_eq!(profile["kernels"][1]["shapes"], json!(["[[8,4096],[4096,4096]]"]));
    for command in [&["report", &id][..], &["report", &id, "--format", "markdown"], &["recipes", "show", &id]] {
        assert_mentions(&fleet.cli(command).run().stdout.into(), "42% collectives, 30% gemm, 18% attention, 10% idle");
    }
    let mut trace = Vec::new();
    std::io::copy(
        &mut fleet.connect(&fleet.admin, &format!("GET /api/v1/sessions/{id}/jobs/2/traces/0"), ""),
        &mut trace,
    )
    .unwrap();
    assert!(trace.windows(6).any(|start| start == b"\r\n\r\n\x1F\x8B"));
    fleet.cli(&["profile", "--", "llama-server"]).run().assert_fails(2, "warmlap cannot profile");
}
