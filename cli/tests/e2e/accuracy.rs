//! `warmlap eval`, and the `gsm8k` and `command` gates in a session.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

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
        ["gsm8k strict-match", "gsm8k flexible-extract", "parity"]
    );
    assert!(!report["warnings"].to_string().contains("parity alone"));
    assert_mentions(&scratch.tune(json!({})).run().json(0)["warnings"], "rests on parity alone");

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
        assert_mentions(&report["warnings"], "useless as a gate");
    }
}
