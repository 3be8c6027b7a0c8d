//! `warmlap eval`, and the `gsm8k`, `custom` and `command` gates in a session.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::support::{Run, Scratch, WARMLAP, assert_mentions, variant};

/// Questions that the simulated engine can answer.
fn write_sums(scratch: &Scratch, count: u32) {
    let line = |a| {
        format!(
            "{}\n",
            json!({"question": format!("What is {a} plus 1000?"), "answer": format!("Add them.\n#### 1,{a:03}")})
        )
    };
    scratch.write("sums.jsonl", (0..count).map(line).collect::<String>());
}

#[test]
fn eval_scores_both_apis_with_an_interval_and_its_protocol() {
    let scratch = Scratch::new();
    write_sums(&scratch, 40);
    let (_engine, url) = scratch.engine("--careless");
    for api in ["completions", "chat"] {
        let report =
            scratch.measure(&url, &format!("eval --task gsm8k --dataset sums.jsonl --limit 30 --api {api}")).json(0);
        assert_eq!([&report["right"], &report["wrong"], &report["unparsed"], &report["questions"]], [20, 10, 0, 30]);
        assert_eq!(report["accuracy"], 20.0 / 30.0);
        assert!(report["ci95"][0].as_f64() < Some(0.5) && report["ci95"][1].as_f64() > Some(0.8));
        assert_mentions(
            &report["scores"][0]["protocol"],
            &format!("first 30 of sums.jsonl; 5 built-in examples; {api} API"),
        );
    }
    assert_eq!(
        json!([scratch.json_lines("records")[3]["mark"], scratch.json_lines("records")[3]["extracted"]]),
        json!(["wrong", "1004"])
    );
    assert_eq!(scratch.measure(&url, "eval --task parity").json(0)["accuracy"], 1.0);
}

#[test]
fn a_reasoning_model_gets_more_room_and_is_otherwise_truncated_and_not_wrong() {
    let scratch = Scratch::new();
    write_sums(&scratch, 2);
    for (flags, options, right) in [("", "", 2), ("", "--max-tokens 100", 0), ("--max-context 2000", "", 0)] {
        let (_engine, url) = scratch.engine(&format!("--think 1500 --token-ms 0 {flags}"));
        let report = scratch.measure(&url, &format!("eval --dataset sums.jsonl --api chat {options}")).json(0);
        assert_eq!(
            [&report["right"], &report["truncated"], &report["wrong"], &report["failed"]],
            [right, 2 - right, 0, 0],
            "{flags} {options}"
        );
    }
}

#[test]
fn gsm8k_rejects_what_parity_cannot_see() {
    let scratch = Scratch::new();
    write_sums(&scratch, 60);
    let variants = json!([{"name": "careless", "add": "--careless"}, {"name": "harmless", "add": "--eager"}, {"name": "short", "add": "--max-context 500"}]);
    let accuracy = json!({"task": "gsm8k", "dataset": "sums.jsonl", "min_score": 0.5});
    let report =
        scratch.tune(json!({"accuracy": accuracy, "variants": variants, "budget": {"boots": 4}})).run().json(0);

    let careless = variant(&report, "careless");
    assert_eq!(
        json!([careless["outcome"], careless["accuracy"]["parity"]["agreeing"]]),
        json!(["accuracy_rejected", 50])
    );
    assert_mentions(&careless["reason"], "20 answers lost and 0 gained");
    assert_eq!(
        [&variant(&report, "harmless")["outcome"], &variant(&report, "short")["failure_class"]],
        ["measured", "eval"]
    );
    let scores = report["baseline"]["accuracy"]["scores"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(scores.iter().map(|score| &score["name"])),
        ["gsm8k number", "gsm8k strict-match", "gsm8k flexible-extract", "parity"]
    );

    let strict = json!({"task": "gsm8k", "dataset": "sums.jsonl", "min_score": 0.9});
    let report = scratch.tune(json!({"command": scratch.sim("--careless"), "accuracy": strict})).run().json(1);
    assert_eq!(report["stop_reason"], "baseline_accuracy_failed");
}

#[test]
fn a_commands_score_is_used_wherever_it_can_be_found_and_its_absence_fails_closed() {
    let scratch = Scratch::new();
    write_sums(&scratch, 60);
    let eval = format!("'{WARMLAP}' eval --json --dataset sums.jsonl --url \"$1\"");
    let tune = |script: String| {
        let accuracy = json!({"task": "command", "command": [scratch.script("harness", &script), "{url}", "{output}"]});
        scratch.tune(json!({"accuracy": accuracy, "variants": [{"name": "careless", "add": "--careless"}], "budget": {"boots": 2}})).run()
    };
    for script in
        [format!("echo starting; {eval}"), format!("mkdir \"$2/deep\"; {eval} > \"$2/deep/results.json\"; exit 1")]
    {
        let report = tune(script).json(0);
        assert_eq!(
            json!([report["baseline"]["accuracy"]["score"], variant(&report, "careless")["outcome"]]),
            json!([1.0, "accuracy_rejected"])
        );
    }
    let report = tune(format!("{eval} > elsewhere.json")).json(1);
    assert_eq!([&report["stop_reason"], &report["baseline"]["failure_class"]], ["baseline_failed", "eval"]);
    assert_mentions(&report["stop_detail"], "without a score");
}

/// A chat server on loopback that streams the deltas which a request's last message holds, as JSON. It calls only tools
/// that it was given.
fn serve_echoes() -> (tokio::runtime::Runtime, String) {
    async fn echo(axum::Json(request): axum::Json<Value>) -> String {
        let last = request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
        let script = last.rsplit("Question: ").next().unwrap().trim_end_matches("\nAnswer:");
        let deltas = serde_json::from_str::<Vec<Value>>(script).unwrap().into_iter();
        let allowed = deltas.filter(|delta| delta["tool_calls"].is_null() || request["tools"].is_array());
        allowed.map(|delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))).collect::<String>()
            + "data: [DONE]\n\n"
    }
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let routes = axum::Router::new().route("/v1/chat/completions", axum::routing::post(echo));
    runtime.spawn(axum::serve(listener, routes).into_future());
    (runtime, url)
}

fn says(text: &str) -> String {
    json!([{"content": text}]).to_string()
}

fn lines(entries: impl IntoIterator<Item = Value>) -> String {
    entries.into_iter().map(|entry| format!("{entry}\n")).collect()
}

#[test]
fn evals_accuracy_compares_numbers_and_its_literal_scores_stay_literal() {
    let (scratch, (_server, url)) = (Scratch::new(), serve_echoes());
    let replies = ["#### 1200", "#### 1 200", "#### 1{,}200", r"\boxed{1200}", "#### 1200.00"];
    scratch.write("q.jsonl", lines(replies.map(|reply| json!({"question": says(reply), "answer": "#### 1200"}))));
    for (options, accuracy) in [("", 1.0), ("--metric strict-match", 0.2)] {
        let report = scratch.measure(&url, &format!("eval --model m --api chat --dataset q.jsonl {options}")).json(0);
        assert_eq!([&report["accuracy"], &report["strict_match"], &report["flexible_extract"]], [accuracy, 0.2, 0.4]);
    }
}

#[test]
fn eval_scores_a_custom_task_by_each_metric_and_names_a_bad_line() {
    let (scratch, (_server, url)) = (Scratch::new(), serve_echoes());
    let piece = |function| json!({"tool_calls": [{"index": 0, "function": function}]});
    let call = json!([{"name": "weather"}, {"arguments": "{\"city\":"}, {"arguments": "\"Oslo\"}"}]);
    let call = Value::from_iter(call.as_array().unwrap().iter().map(piece)).to_string();
    let tools = json!([{"type": "function", "function": {"name": "weather"}}]);
    let weather =
        |city| json!({"prompt": call, "tools": tools, "answer": {"name": "weather", "arguments": {"city": city}}});
    let task = lines([
        json!({"prompt": says("Oslo."), "answer": "oslo"}),
        json!({"messages": [{"role": "user", "content": says("It is −3 °C")}], "answer": -3}),
        json!({"prompt": says("order A-17"), "answer": "A-[0-9]+", "metric": "regex"}),
        weather("Oslo"),
        weather("Rome"),
    ]);
    scratch.write("task.jsonl", &task);
    let eval = || scratch.measure(&url, "eval --model m --task custom --dataset task.jsonl");
    let report = eval().json(0);
    assert_eq!(json!([report["task"], report["accuracy"], report["strict_match"]]), json!(["custom", 0.8, null]));
    let found = Value::from_iter(scratch.json_lines("records").iter().map(|record| record["extracted"].clone()));
    let called = r#"weather({"city":"Oslo"})"#;
    assert_eq!(found, json!(["Oslo.", "-3", "A-17", called, called]));

    scratch.write("task.jsonl", task + r#"{"prompt": "p", "answer": "(", "metric": "regex"}"#);
    eval().assert_fails(2, "line 6");
    scratch.measure(&url, "eval --task custom").assert_fails(2, "give your questions");
}

#[test]
fn a_custom_task_gates_a_session() {
    let scratch = Scratch::new();
    let sum = |a| json!({"prompt": format!("What is {a} plus 1000?\nAnswer:"), "answer": a + 1000});
    scratch.write("task.jsonl", lines((0..60).map(sum)));
    let accuracy = json!({"task": "custom", "dataset": "task.jsonl", "metric": "number", "api": "completions"});
    let variants = json!([{"name": "careless", "add": "--careless"}]);
    let report =
        scratch.tune(json!({"accuracy": accuracy, "variants": variants, "budget": {"boots": 2}})).run().json(0);
    let baseline = &report["baseline"]["accuracy"];
    assert_eq!(json!([baseline["task"], baseline["score"]]), json!(["custom", 1.0]));
    assert_mentions(&variant(&report, "careless")["reason"], "20 answers lost and 0 gained");
}

#[test]
fn a_command_gets_the_specs_own_files_and_its_group_is_the_gate() {
    let scratch = Scratch::new();
    let rows = r#""a": {"acc,none": 1.0}, "b": {"acc,none": 0.0, "acc_stderr,none": NaN}, "both": {"acc,none": 0.5}"#;
    scratch.write(
        "kit/out/results.json",
        format!(r#"{{"results": {{{rows}}}, "group_subtasks": {{"both": ["a", "b"]}}}}"#),
    );
    scratch
        .write("kit/out/samples_a_2026-01-02T03-04-05.6.jsonl", r#"{"doc_id": 0, "acc": 1.0, "resps": [-Infinity]}"#);
    scratch.write("kit/out/samples_b_2026-01-02T03-04-05.6.jsonl", r#"{"doc_id": 0, "acc": 0.0}"#);
    scratch.script("kit/grade", r#"cp "$1"/* "$2""#);
    scratch.script("other/grade", "exit 1");
    let accuracy = json!({"task": "command", "command": "{files.kit}/grade {files.kit}/out {output}"});
    let variants = json!([{"name": "other", "add": "--eager", "files": {"kit": "other"}}]);
    let spec = json!({"files": {"kit": "kit"}, "accuracy": accuracy, "variants": variants, "budget": {"boots": 2}});
    let report = scratch.tune(spec).run().json(0);
    for entry in [&report["baseline"], variant(&report, "other")] {
        let accuracy = &entry["accuracy"];
        assert_eq!(json!([accuracy["score"], accuracy["counts"]["questions"]]), json!([0.5, 2]), "{entry}");
    }
    scratch.tune(json!({"accuracy": accuracy})).run().assert_fails(2, "add `kit` under `files`");
}

/// Serves one download on loopback.
fn serve_once(body: Vec<u8>) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/test.jsonl", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        stream
            .write_all(
                &[format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).into_bytes(), body].concat(),
            )
            .unwrap();
    });
    url
}

#[test]
fn without_the_data_the_message_says_what_to_do_before_anything_boots() {
    let scratch = Scratch::new();
    for url in ["http://127.0.0.1:1/test.jsonl".to_owned(), serve_once(b"<html>sign in</html>".to_vec())] {
        scratch
            .tune(json!({"accuracy": {"task": "gsm8k"}}))
            .env("WARMLAP_GSM8K_URL", url)
            .run()
            .assert_fails(2, "give it as the dataset or copy it to");
    }
    scratch.tune(json!({"accuracy": {"dataset": "spec.json"}})).run().assert_fails(2, "accuracy.dataset");
    assert!(scratch.starts().is_empty());
}

#[test]
#[ignore = "needs WARMLAP_TEST_DATA"]
fn gsm8k_is_downloaded_once_and_a_useless_gate_is_called_so() {
    let scratch = Scratch::new();
    let url = serve_once(std::fs::read(std::env::var("WARMLAP_TEST_DATA").unwrap() + "/gsm8k/test.jsonl").unwrap());
    for _ in 0..2 {
        let mut tune = scratch.tune(json!({"accuracy": {"task": "gsm8k", "limit": 5, "max_tokens": 8}}));
        let report = tune.env("WARMLAP_GSM8K_URL", &url).run().json(0);
        assert_eq!(report["baseline"]["accuracy"]["counts"]["truncated"], 5);
        assert_mentions(&report["warnings"], "useless as an accuracy check");
    }
}
