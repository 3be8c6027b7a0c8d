//! Users' files are sent as they are written, or refused with the cause.

use std::io::Read;

use serde_json::{Value, json};
use warmlap_core::measure::workload::traffic::{self, ReadingPlan};
use warmlap_core::measure::workload::{Api, Body, PlannedRequest};

use crate::workloads::{Loaded, load};

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

#[track_caller]
fn file(keys: &str, content: impl AsRef<[u8]>) -> Loaded {
    load(&format!("dataset: file, {keys}"), content).unwrap_or_else(|problem| panic!("{problem}"))
}

#[track_caller]
fn refusal(keys: &str, content: &str) -> String {
    load(&format!("dataset: file, {keys}"), content).err().expect(content).to_string()
}

fn say(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

/// Its roles' first letters, and its reply's length.
fn outline(request: &PlannedRequest) -> (String, u32) {
    let Body::Messages(messages) = &request.body else { return ("prompt".to_owned(), request.output_tokens) };
    (messages.iter().map(|message| &message["role"].as_str().unwrap()[..1]).collect(), request.output_tokens)
}

fn outlines(loaded: &Loaded) -> String {
    Vec::from_iter(loaded.requests(0).iter().map(outline).map(|(roles, tokens)| format!("{roles}:{tokens}"))).join(" ")
}

#[test]
fn every_request_field_is_sent_as_written() {
    let fields = json!({
        "model": "my-lora", "temperature": 0.7, "tools": [{"type": "function"}], "tool_choice": "auto",
        "response_format": {"type": "json_object"}, "own_knob": [1], "max_tokens": 400,
    });
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
    let mut request = fields.clone();
    request["messages"] = json!([{"role": "user", "content": [image]}]);
    let batch = json!({"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": request});
    for record in [request, batch] {
        let loaded = file("", lines(&[record]));
        let sent = loaded.requests(0).remove(0);
        assert_eq!((json!(sent.fields), sent.is_forced, sent.output_tokens), (fields.clone(), false, 400));
        assert!(matches!(sent.body, Body::Messages(all) if all[0]["content"][1] == image));
        assert_eq!((loaded.workload.api, loaded.notes), (Api::Chat, vec![]));
    }
}

#[test]
fn extra_body_adds_fields_and_a_null_takes_one_away() {
    let loaded =
        file("extra_body: {top_p: 0.9, seed: 1, model: null}", r#"{"prompt": "p", "seed": 2, "model": "gpt"}"#);
    assert_eq!(json!(loaded.requests(0)[0].fields), json!({"top_p": 0.9, "seed": 2, "model": null}));
}

#[test]
fn a_field_is_sent_wherever_it_stands_and_a_label_is_named() {
    for content in [
        r#"{"Prompt": "p", "Top P": 0.5, "Seed": 2, "request": {"seed": 1}, "team": "a"}"#,
        "Prompt,Top P,Seed,team\np,0.5,1,a",
    ] {
        let loaded = file("", content);
        assert_eq!(json!(loaded.requests(0)[0].fields), json!({"top_p": 0.5, "seed": 1}), "{content}");
        assert!(loaded.notes[0].contains("treated as labels and not sent: `team`"), "{:?}", loaded.notes);
    }
}

#[test]
fn failed_requests_and_missing_lengths_are_counted() {
    let notes = |content| file("", content).notes.join("; ");
    assert!(notes("prompt,output_len\np,0\nq,4").contains("as failed requests (1 of them)"));
    for content in ["prompt,output_len\n ,9\nq,4", "{\"prompt\": \"\"}\n{\"prompt\": \"q\"}"] {
        assert!(notes(content).contains("empty prompt or no question are left out (1 of them)"), "{content}");
    }
    assert!(notes("input_length,output_length\n9,\n9,4").contains("no reply's length get `osl`"));
}

#[test]
fn share_gpts_function_calls_become_tool_calls() {
    let turns = [("human", "q"), ("function_call", r#"{"name": "f", "arguments": {"a": 1}}"#), ("observation", "2")];
    let row = json!({"conversations": turns.map(|(from, value)| json!({"from": from, "value": value}))});
    let Body::Messages(sent) = file("turns: all", lines(&[row])).requests(0).remove(1).body else { panic!() };
    let call = &sent[1]["tool_calls"][0];
    assert_eq!(call["function"], json!({"name": "f", "arguments": r#"{"a":1}"#}));
    assert!(call["id"].is_string() && sent[2]["tool_call_id"] == call["id"]);
}

#[test]
fn no_turn_is_lost_or_sent_as_a_question_that_was_none() {
    let spoken = [("system", "s"), ("user", "q"), ("assistant", "1234"), ("user", "q"), ("assistant", "12345678")];
    let turns = spoken.map(|(role, text)| json!({"role": role, "text": text}));
    let messages = spoken.map(|(role, text)| say(role, text));
    for record in [json!({"turns": turns}), json!({"turns": messages}), json!({"session_id": 1, "messages": messages})]
    {
        assert_eq!(outlines(&file("turns: all", lines(&[record]))), "su:1 suau:2");
    }
}

#[test]
fn a_replys_length_is_stated_or_logged_and_max_tokens_only_caps_it() {
    let exchange = json!([say("user", "q"), say("assistant", &"word ".repeat(8))]);
    for (keys, record, expected) in [
        ("", json!({"prompt": "p", "output_tokens_count": 12}), ("prompt", 12, true)),
        ("osl: 9", json!({"prompt": "p", "output_len": "12", "max_tokens": 11}), ("prompt", 11, true)),
        ("osl: 9", json!({"prompt": "p", "max_tokens": 400}), ("prompt", 9, true)),
        ("", json!({"prompt": "p", "max_completion_tokens": 400}), ("prompt", 400, false)),
        ("", json!({"messages": exchange, "max_tokens": 400}), ("u", 10, true)),
        ("osl: 9", json!({"messages": exchange}), ("u", 9, true)),
        ("ignore_eos: false", json!({"messages": exchange}), ("u", 52, false)),
        ("", json!({"prompt": "p", "max_new_tokens": 40}), ("prompt", 40, false)),
        ("", json!({"prompt": "p", "response": {"choices": [{"message": exchange[1]}]}}), ("prompt", 10, true)),
        ("", json!({"prompt": "p", "response": {"body": {"choices": [{"text": "12345678"}]}}}), ("prompt", 2, true)),
        ("", json!({"request": {"prompt": "p"}, "response": {"usage": {"completion_tokens": 5}}}), ("prompt", 5, true)),
    ] {
        let sent = file(keys, lines(std::slice::from_ref(&record))).requests(0).remove(0);
        assert_eq!((outline(&sent).0.as_str(), sent.output_tokens, sent.is_forced), expected, "{keys} {record}");
    }
}

#[test]
fn share_gpt_keeps_long_rows_and_system_prompts_and_counts_what_it_leaves_out() {
    let row = |turns: &[(&str, &str)]| json!({"id": "x", "conversations": Vec::from_iter(turns.iter().map(|(from, value)| json!({"from": from, "value": value})))});
    let content = lines(&[
        row(&[("system", "be brief"), ("human", "hi"), ("gpt", "12345678"), ("human", "more"), ("gpt", "1234")]),
        row(&[("gpt", "…as I said"), ("human", &"long ".repeat(2000)), ("gpt", "1234")]),
        row(&[]),
    ]);
    let first = file("", &content);
    assert_eq!(outlines(&first), "su:2 u:1");
    for note in ["or no question are left out (1", "before any question are left out (1", "`turns: all` would replay"] {
        assert!(first.notes.iter().any(|it| it.contains(note)), "{note}: {:?}", first.notes);
    }
    assert_eq!(outlines(&file("turns: all", &content)), "su:2 suau:1 u:1");
    assert!(file("max_isl: 1k", &content).notes.iter().any(|it| it.contains("over max_isl are left out (1")));
}

#[test]
fn each_kind_of_conversation_is_replayed_with_a_history_that_no_server_wrote() {
    let call = json!({"role": "assistant", "tool_calls": [{"function": {"name": "look", "arguments": "{\"a\": 1}"}}]});
    let (hello, reply) = (say("user", "hello"), say("assistant", "1234"));
    for (records, expected) in [
        (
            vec![json!({"messages": [hello, call, say("tool", "42"), reply, hello], "output_tokens": 7})],
            "u:3 uat:1 uatau:7",
        ),
        (
            vec![
                json!({"session_id": "s", "turns": [{"text": "a", "output_length": 4}, {"text": "b", "delay": 1500, "output_length": 5}]}),
            ],
            "u:4 uau:5",
        ),
        (
            vec![
                json!({"session_id": 1, "timestamp": 0, "input_length": 50, "output_length": 4}),
                json!({"session_id": 2, "timestamp": 90, "input_length": 50, "output_length": 6}),
                json!({"session_id": 1, "delay": 1500, "input_length": 10, "output_length": 5}),
            ],
            "u:4 uau:5 u:6",
        ),
        (
            vec![
                json!({"session_id": 1, "messages": [hello], "output_length": 4}),
                json!({"session_id": 1, "messages": [hello, reply, hello], "output_length": 5, "delay": 1500}),
            ],
            "u:4 uau:5",
        ),
    ] {
        let loaded = file("turns: all", lines(&records));
        let requests = loaded.requests(0);
        assert_eq!(outlines(&loaded), expected);
        assert!(requests[1].body.text().starts_with(&requests[0].body.text()), "{expected}");
        assert_eq!(requests[1].pause_seconds, if expected.starts_with("u:3") { 0.0 } else { 1.5 });
        assert_eq!(file("turns: all, think_time: 0s", lines(&records)).requests(0)[1].pause_seconds, 0.0);
    }
}

/// When each request is due, and its lengths.
fn replay(loaded: &Loaded) -> Vec<(f64, usize, u32)> {
    let lengths =
        loaded.requests(0).into_iter().map(|it| (it.body.text().split_whitespace().count(), it.output_tokens));
    let times = loaded.shaper(0).schedule().unwrap().into_iter().map(|at| (at * 1e3).round() / 1e3);
    times.zip(lengths).map(|(at, (input, output))| (at, input, output)).collect()
}

#[test]
fn traces_read_alike_in_each_format_and_however_they_were_saved() {
    let azure = "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.6805900,1374,44\n2023-11-16 18:15:51.1805900,396,9\n";
    let burst = "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n5,ChatGPT,1374,44,1418,API log\n7,GPT-4,80,0,80,API log\n9.5,ChatGPT,396,9,405,API log\n";
    let json = |times: [f64; 2], more: &str| {
        format!(
            r#"{{"timestamp": {}, "input_length": 396, "output_length": 9{more}}} {{"timestamp": {}, "input_length": 1374, "output_length": 44{more}}}"#,
            times[1], times[0]
        )
    };
    let utf_16 = |text: &str| Vec::from_iter(format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let texts = [
        ("", azure.to_owned()),
        ("", burst.to_owned()),
        (
            "",
            format!(
                "Requests in May;;\r\n;;\r\n{};;\r\n",
                burst.replace(',', ";").replace('.', ",").replace('\n', "\r\n")
            ),
        ),
        (
            "",
            format!(
                "\u{FEFF}sep=,\n{}",
                azure.to_lowercase().replace("1374", "\"1,374\"").replace("2023-11-16", "11/16/2023")
            ),
        ),
        ("", json([500.0, 5000.0], "")),
        ("time_unit: s", json([0.5, 5.0], "")),
        ("", json([0.5, 5.0], r#", "chat_id": 1"#)),
    ];
    let files = texts
        .map(|(keys, text)| (keys, text.into_bytes()))
        .into_iter()
        .chain([("", utf_16(&azure.replace(',', "\t")))]);
    for (keys, content) in files {
        let loaded = file(&format!("text: words, {keys}"), &content);
        assert_eq!(replay(&loaded), [(0.0, 1374, 44), (4.5, 396, 9)], "{}", String::from_utf8_lossy(&content));
        assert!(loaded.requests(0).iter().all(|request| request.fields.is_empty()));
    }
    assert_eq!(file("", burst).notes, ["file: entries with 0 tokens are left out, as failed requests (1 of them)"]);
}

#[test]
fn blocks_of_another_size_are_shared_at_that_size() {
    let content = lines(&[[1, 2, 3], [1, 2, 4]].map(|ids| json!({"input_length": 48, "hash_ids": ids})));
    assert!(refusal("", &content).contains("set block_size, perhaps to 16"));
    let prompts = file("block_size: 16, text: words", &content).requests(0);
    let [a, b] = [0, 1].map(|at| prompts[at].body.text());
    assert_eq!(a.split_whitespace().zip(b.split_whitespace()).take_while(|(a, b)| a == b).count(), 32);
    assert!(
        refusal("block_size: 16", r#"{"input_length": 1200, "hash_ids": [1, 2, 3]}"#).contains("set block_size to 512")
    );
}

#[test]
fn what_cannot_be_sent_or_could_be_misread_is_refused_with_its_line() {
    let timed = |first: &str, second: &str| {
        format!("{{\"prompt\": \"p\", \"timestamp\": {first}}}\n{{\"prompt\": \"p\", \"timestamp\": {second}}}")
    };
    for (keys, content, cause) in [
        ("", "{\"prompt\": \"p\"}\n{\"promt\": \"p\"}", "line 2: this entry has no `prompt`"),
        ("", r#"{"prompt": "p", "max_tokens": 0}"#, "above zero"),
        ("", r#"{"url": "/v1/completions", "prompt": "p"} {"messages": [{"role": "user"}]}"#, "others for chat"),
        ("", r#"{"turns": [{"role": "system", "text": "s"}, "hello"]}"#, "each of them needs a `role`"),
        ("", r#"{"prompt": "p", "n": 4}"#, "line 1: `n` asks for several replies"),
        ("", r#"{"text": "p", "image": "cat.png"}"#, "`image` must be a URL"),
        ("", r#"{"url": "/v1/embeddings", "body": {"input": "p"}}"#, "a request to /v1/embeddings"),
        ("api: completions", r#"{"prompt": "p", "tools": [{}]}"#, "`tools`, which only the chat API can send"),
        ("", &timed("null", "5"), "line 1: this entry has no `timestamp`"),
        ("", &timed("0", "\"1,000\""), "line 2: the timestamp `1,000`"),
        ("", &timed("0", "1e300"), "line 2: this timestamp is out of range"),
        ("", &timed("0", "1e12"), "over a year"),
        ("", &timed("1700000000", "1700000001"), "set time_unit to s"),
        ("time_unit: s", &timed("1700000000000", "1700000000001"), "set time_unit to ms"),
        ("", &timed("0.25", "1.5"), "may be seconds"),
        ("requests: 3", &timed("0", "100"), "only 2 requests"),
        ("", "ContextTokens;GeneratedTokens\n1.374;44", "line 2: `ContextTokens` is 1.374"),
        ("", "prompt,output_tokens\nhello, you,44", "line 2: this row has more cells"),
        ("", "a,b\n1,2", "name the column of prompts `prompt`"),
    ] {
        assert!(refusal(keys, content).contains(cause), "{content}: {}", refusal(keys, content));
    }
    assert_eq!(file("concurrency: 1", timed("null", "5")).workload.requests, 2, "unless the timestamps are not used");
}

#[test]
fn a_file_is_read_only_as_far_as_needed_and_that_is_said() {
    let start = format!("[{}", r#"{"prompt": "p"},"#.repeat(50));
    let loaded = file("requests: 10", &start);
    assert_eq!(loaded.notes, ["file: only its first 40 requests are used; shuffle it if it is sorted"]);
    let (endless, reading) =
        (start.as_bytes().chain(std::io::repeat(b'!')), ReadingPlan::of(&loaded.workload, &loaded.workload));
    assert_eq!(traffic::read(endless, reading, Box::new(std::io::sink())).unwrap().survey.requests, 40);
}
