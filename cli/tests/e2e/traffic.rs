//! Conversations, mixes, tool calls and fleets, through real processes.

use std::sync::{Arc, Mutex};

use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::support::{Run, Scratch, assert_has, assert_mentions, serve};

#[test]
fn what_reaches_the_server_is_what_the_file_says() {
    let (scratch, bodies) = (Scratch::new(), Arc::new(Mutex::new(Vec::new())));
    let seen = bodies.clone();
    let reply = r#"{"choices":[{"delta":{"content":"ok"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":1}}"#;
    let complete = async move |Json(body): Json<Value>| {
        seen.lock().unwrap().push(body);
        format!("data: {reply}\n\ndata: [DONE]\n\n")
    };
    let models = async || Json(json!({"data": [{"id": "served"}]}));
    let url = serve(Router::new().route("/v1/models", get(models)).route("/v1/chat/completions", post(complete)));
    let messages = json!([{"role": "user", "content": "one"}, {"role": "assistant", "content": "two"}, {"role": "user", "content": "three"}]);
    let line =
        json!({"messages": messages, "model": "lora", "tools": [{"type": "function"}], "max_completion_tokens": 400});
    scratch.write("log.jsonl", line.to_string());
    scratch
        .measure(&url, r#"bench --dataset log.jsonl --turns all --extra-body {"temperature":null,"top_p":0.5}"#)
        .json(0);

    let mut sent = bodies.lock().unwrap().clone();
    assert_eq!((sent.len(), &sent[0]["messages"][0]), (2, &sent[1]["messages"][0]));
    assert!(sent[0]["messages"][0]["content"].as_str().unwrap().ends_with("\none"));
    sent[1]["messages"][0]["content"] = "one".into();
    let mut expected = line;
    expected.as_object_mut().unwrap().extend(
        [("top_p", json!(0.5)), ("stream", json!(true)), ("stream_options", json!({"include_usage": true}))]
            .map(|(key, value)| (key.to_owned(), value)),
    );
    assert_eq!(sent[1], expected);
}

#[test]
fn a_turn_waits_for_the_last_and_finds_it_in_the_cache_of_its_own_round_and_server() {
    let scratch = Scratch::new();
    let [(_one, first), (_other, second)] = [(); 2].map(|()| scratch.engine("--token-ms 2"));
    let load = "--turns 3 --think-time 40ms --isl 200 --growth 30 --osl 5 --concurrency 3 --requests 18 --warmup";
    let report = scratch.measure(&first, &format!("bench {load} --url {second}")).json(0);
    for turns in scratch.json_lines("records").chunks(3) {
        let number = |turn: usize, key: &str| turns[turn][key].as_f64().unwrap();
        assert_eq!([number(0, "cached_tokens"), number(0, "turn"), number(2, "turn")], [0.0, 1.0, 3.0]);
        for turn in 1..3 {
            assert!(number(turn, "start_ms") >= number(turn - 1, "start_ms") + number(turn - 1, "e2el_ms") + 40.0);
            assert_eq!(number(turn, "cached_tokens"), (number(turn - 1, "input_tokens") / 16.0).floor() * 16.0);
        }
    }
    let shares = [0, 2].map(|turn| report["turns"][turn]["cached_share"].as_f64().unwrap());
    assert!(shares[0] == 0.0 && shares[1] > 0.75 && report["cached_share"].as_f64() > Some(0.5), "{report}");
}

#[test]
fn a_server_that_refuses_ignore_eos_or_never_ends_its_streams_can_be_measured() {
    let scratch = Scratch::new();
    let (_engine, url) = scratch.engine("--fault refuses-ignore-eos --fault no-done --ends-after 8");
    let load = "bench --isl 40 --osl 30 --concurrency 2 --requests 6 --stall 20s";
    scratch.measure(&url, load).assert_fails(1, "ignore_eos");
    let report = scratch.measure(&url, &format!("{load} --ignore-eos false --extra-body {{\"tools\":[{{}}]}}")).json(0);
    assert_eq!([&report["completed"], &report["tool_call_share"], &report["unforced_share"]], [6, 1, 1]);
    assert!(report["total_output_tokens"].as_u64() <= Some(48) && report["prompt_lengths"] == "exact", "{report}");
}

#[test]
fn a_session_judges_each_class_by_its_own_slo_and_exports_them_all() {
    let scratch = Scratch::new();
    scratch.write("rag.csv", "prompt;output_tokens\nfirst;3\nsecond;3\n");
    let chat = json!({"name": "chat", "weight": 3, "isl": 40, "osl": 8, "slo": {"p99_e2el_ms": 30_000}});
    let rag =
        json!({"name": "rag", "dataset": "rag.csv", "slo": {"p99_e2el_ms": 1}, "extra_body": {"temperature": null}});
    let workload = json!({"concurrency": 4, "requests": 8, "mix": [chat, rag]});
    scratch.spec(json!({"workload": workload, "variants": [{"add": "--label 1"}], "validation": {"replicas": 1}, "accuracy": {"task": "none"}}));
    let report = scratch.warmlap(&["compare", "spec.json", "--json", "--data-dir", "data"]).run().json(0);
    let classes = &report["baseline"]["metrics"]["classes"];
    assert_eq!([&classes["chat"]["total_output_tokens"], &classes["rag"]["total_output_tokens"]], [48, 6]);
    assert_mentions(&report["baseline"]["reason"], "rag:p99_e2el_ms");
    assert_has(&scratch.warmlap(&["report", "--data-dir", "data"]).run().stdout, &["\nchat ", "75% chat of 40 tokens"]);

    let export = scratch.warmlap(&["export", "--data-dir", "data", "--format", "spec", "--out", "again"]).run();
    assert_eq!(export.code, Some(0), "{}", export.stderr);
    let again = scratch.warmlap(&["check", "again/spec.yaml", "--json"]).run().json(0);
    let [ours, theirs] = [&again["workload"], &report["evidence"]["workload"]].map(|it| &it["mix"][1]);
    assert_eq!(
        [&ours["dataset"]["digest"], &ours["extra_body"]],
        [&theirs["dataset"]["digest"], &theirs["extra_body"]]
    );
}

#[test]
fn the_playbook_turns_the_prefix_cache_on_for_conversations_alone() {
    let scratch = Scratch::new();
    let names = |workload: Value| {
        scratch.spec(json!({"command": scratch.sim("--no-prefix-cache"), "playbook": true, "workload": workload}));
        scratch.warmlap(&["check", "spec.json", "--json"]).run().json(0)["variants"].to_string()
    };
    assert!(names(json!({"turns": 4})).contains("\"prefix-cache\"") && !names(json!({})).contains("\"prefix-cache\""));
}

#[test]
fn a_dataset_fills_in_the_workload_over_rest_as_it_does_in_the_cli() {
    let fleet = Fleet::start(Scratch::new());
    let line =
        json!({"messages": [{"role": "user", "content": "a question"}, {"role": "assistant", "content": "an answer"}]});
    let path = fleet.scratch.write("log.jsonl", format!("{line}\n{line}\n"));
    fleet.scratch.spec(json!({"workload": {"dataset": path}}));
    let local = fleet.scratch.warmlap(&["check", "spec.json", "--json"]).run().json(0)["workload"].take();
    let digest = fleet.call(&fleet.admin, "POST /api/v1/blobs", &fleet.scratch.read("log.jsonl")).body["digest"].take();
    let id = fleet.submit(json!({"workload": {"dataset": digest}}));
    let remote = fleet.get(&format!("/sessions/{id}/report"))["evidence"]["workload"].take();
    let keys = ["api", "requests", "isl", "osl"];
    assert_eq!((keys.map(|key| &remote[key]), &local["api"]), (keys.map(|key| &local[key]), &json!("chat")));
}

#[test]
fn a_dataset_too_short_for_the_concurrency_is_named_as_the_cause() {
    let scratch = Scratch::new();
    scratch.write("few.jsonl", "{\"prompt\": \"Hello\"}\n".repeat(3));
    scratch.spec(json!({"workload": {"dataset": "few.jsonl", "concurrency": 8}}));
    let cause = "workload.concurrency: 8 is too many, since the dataset has only 3 requests";
    scratch.warmlap(&["check", "spec.json"]).run().assert_fails(2, cause);
}

#[test]
fn the_size_and_cost_of_a_fleet_head_every_report() {
    let scratch = Scratch::new();
    // Four at a time for 40 ms each is 100 a second.
    let report = scratch
        .tune(json!({
            "command": scratch.sim("--max-batch 4 --token-ms 10"), "accuracy": {"task": "none"}, "objective": {"slo": {"p99_ttft_ms": 5000}},
            "workload": {"isl": 8, "osl": 4, "concurrency": 4, "requests": 40}, "capacity": {"rate": 1000, "gpu_hour_cost": 2.5},
        }))
        .run()
        .json(0);
    let (capacity, sizing) = (&report["capacity"], &report["capacity"]["baseline"]);
    assert!(
        sizing["rate_per_replica"].as_f64().unwrap() < 115.0 && sizing["replicas"].as_u64() >= Some(10),
        "{capacity}"
    );
    assert_eq!((&sizing["boots"], &capacity["best"]), (&json!(3), sizing));
    for format in ["text", "markdown"] {
        let shown = scratch.warmlap(&["report", "--data-dir", "data", "--format", format]).run().stdout;
        assert_has(
            &shown[..shown.find("Can I trust it?").unwrap()],
            &[&format!("{} replicas; ", sizing["replicas"]), "a million tokens, for 1000"],
        );
    }
}
