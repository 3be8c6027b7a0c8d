//! `warmlap ci`, and webhooks.

use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::github::{GitHub, Mishap};
use crate::support::{Run, Scratch, assert_has, eventually, serve};

fn ci(fleet: &Fleet, api: &str, commit: &str, keys: Value) -> Command {
    let spec = fleet.scratch.write(&format!("{commit}.json"), fleet.scratch.spec(keys).to_string());
    let event = json!({"pull_request": {"number": 7, "head": {"ref": "faster|moe", "sha": commit}}});
    let mut ci = fleet.cli(&["ci", spec.to_str().unwrap(), "--key", "e2e"]);
    ci.env("GITHUB_EVENT_PATH", fleet.scratch.write(&format!("{commit}.event"), event.to_string()));
    ci.envs([
        ("GITHUB_API_URL", api),
        ("GITHUB_TOKEN", "ghs_test"),
        ("GITHUB_REPOSITORY", "org/engine"),
        ("GITHUB_SHA", "merge"),
    ]);
    ci.envs([("GITHUB_STEP_SUMMARY", "summary"), ("GITHUB_OUTPUT", "outputs")]);
    ci
}

fn states(github: &GitHub) -> Vec<String> {
    github
        .lock()
        .statuses
        .iter()
        .map(|status| format!("{} {}", status["commit"], status["state"]).replace('"', ""))
        .collect()
}

#[test]
fn one_comment_follows_the_pushes_through_pages_limits_and_lost_answers() {
    let (fleet, (github, api)) = (Fleet::start(Scratch::new()), GitHub::start());
    let _agent = fleet.agent();
    let marker = format!("<!-- warmlap {} ", warmlap_core::base::digest::Digest::of(&"e2e").short());
    github.lock().comments.extend((0..130).map(|id| json!({"id": id, "body": marker, "user": {"type": "User"}})));
    github.lock().mishaps.extend([Mishap::RateLimit, Mishap::LostAnswer]);
    let comparing = |command: &str, add: &str| json!({"kind": "compare", "command": fleet.scratch.sim(command), "variants": [{"add": add}], "validation": {"replicas": 1}});

    assert_eq!(ci(&fleet, &api, "aaa1", comparing("--token-ms 60", "--token-ms 1")).run().code, Some(0));
    let rows = [
        "Result",
        "Model",
        "Resources",
        "Session",
        "Queue → dispatch",
        "Run time",
        "Total",
        "Reason",
        "Detail",
        "Stop reason",
    ];
    rows.iter().for_each(|row| assert_has(&github.bots_comments()[0], &[&format!("\n| {row} | ")]));
    let facts = [
        "**succeeded**",
        "faster&#124;moe",
        "| Commit | aaa1 |",
        "**Verdict:** validated_win, simulated",
        "**Change:** --token-ms 1\n",
    ];
    assert_has(&github.bots_comments()[0], &facts);

    let mut slower = ci(&fleet, &api, "bbb2", comparing("", "--token-ms 60"));
    slower
        .args(["--fail-on", "regression", "--junit", "junit.xml"])
        .run()
        .assert_fails(4, "--fail-on regression holds");
    let [comment] = &github.bots_comments()[..] else { panic!("{:?}", github.bots_comments()) };
    assert_has(comment, &["**failed**", "flagged (regression)", "is slower than the baseline", "Keep your command"]);
    assert_eq!(states(&github), ["aaa1 pending", "aaa1 success", "bbb2 pending", "bbb2 failure"]);
    assert_eq!(github.lock().calls_during_a_limit, 0);
    assert_has(&fleet.scratch.read("outputs"), &["result=failed\nverdict=flagged\ngain_pct=-"]);
    assert_has(&fleet.scratch.read("junit.xml"), &[r#"failures="1""#]);
}

#[test]
fn a_flagged_candidate_and_an_unmet_slo_fail_unless_told_never_to() {
    let (fleet, (github, api)) = (Fleet::start(Scratch::new()), GitHub::start());
    let _agent = fleet.agent();
    let garbage = json!({"kind": "compare", "variants": [{"add": "--kv-dtype int2"}], "validation": {"replicas": 1}});
    let unmet = json!({"objective": {"slo": {"p99_e2el_ms": 0.01}}});
    for (keys, condition, verdict) in [(garbage, "flagged", "flagged (accuracy)"), (unmet, "slo", "(slo_unmet)")] {
        let run = |options: &[&str]| ci(&fleet, &api, "aaa1", keys.clone()).args(options).run();
        for options in [&["--junit", "junit.xml"], &["--fail-on", "inconclusive"]] {
            run(options).assert_fails(4, &format!("--fail-on {condition} holds"));
            assert_has(&github.bots_comments()[0], &["**failed**", verdict]);
            assert_eq!(states(&github).last().unwrap(), "aaa1 failure");
        }
        assert_has(&fleet.scratch.read("junit.xml"), &[r#"failures="1""#]);
        run(&["--fail-on", "never,no-win"]).assert_fails(4, "--fail-on no-win holds");
        assert_eq!(run(&["--fail-on", "never"]).code, Some(0));
        assert_has(&github.bots_comments()[0], &["**succeeded**", verdict]);
    }
    assert_has(&github.bots_comments()[0], &["**SLOs:** p99_e2el_ms ≤ 0.01: baseline ", "; 8 requests a round"]);
    assert_has(&github.lock().statuses.last().unwrap().to_string(), &["SLOs unmet"]);
}

#[test]
fn a_timeout_says_which_it_was_and_an_engines_words_stay_text() {
    let (fleet, (github, api)) = (Fleet::start(Scratch::new()), GitHub::start());
    let _agent = fleet.agent();
    assert_eq!(ci(&fleet, &api, "aaa1", json!({"gpus": 1, "budget": {"queue": "1s"}})).run().code, Some(3));
    assert_has(
        &github.bots_comments()[0],
        &["**timeout**", "| Reason | queued ", ", no agent with 1 GPU was free", "not dispatched"],
    );

    let rude = fleet.scratch.script("rude", "echo '``` | @everyone </table> #1'; sleep 100");
    let mut stuck =
        ci(&fleet, &api, "bbb2", json!({"command": format!("{} {{port}}", rude.display()), "budget": {"time": "4s"}}));
    assert_eq!(stuck.run().code, Some(3));
    let comment = &github.bots_comments()[0];
    assert_has(comment, &["| Reason | stuck in boot on node-1 for ", "``` | @everyone </table> #1\n````"]);
    let rows = comment.lines().filter(|line| line.starts_with("| "));
    assert!(
        rows.clone().count() > 10
            && rows.clone().all(|row| row.matches('|').count() == 3 && !row.contains("@e") && !row.contains("</")),
        "{comment}"
    );
}

#[test]
fn a_later_push_supersedes_and_a_cancelled_job_cancels_its_session_after_a_restart() {
    let (mut fleet, (github, api)) = (Fleet::start(Scratch::new()), GitHub::start());
    let first = ci(&fleet, &api, "aaa1", json!({})).start();
    eventually("the first status", || (states(&github).len() == 1).then_some(()));
    first.signal(Signal::STOP);
    let second = ci(&fleet, &api, "bbb2", json!({})).start();
    eventually("the second status", || (states(&github).len() == 2).then_some(()));
    first.signal(Signal::CONT);
    first.wait().assert_fails(1, "superseded");
    assert_has(&github.bots_comments().concat(), &["**running**", "bbb2"]);

    github.lock().head = Some("bbb2");
    ci(&fleet, &api, "aaa0", json!({"budget": {"queue": "1s"}})).run().assert_fails(3, "has a later commit");
    assert_has(&github.bots_comments().concat(), &["**running**", "bbb2"]);

    fleet.server = None;
    second.await_line("the server does not answer");
    fleet.restart_server();
    second.signal(Signal::INT);
    second.wait().assert_fails(1, "the CI job was cancelled");
    eventually("the cancel", || {
        (fleet.get("/sessions?label=commit=bbb2")["items"][0]["stop_reason"] == "cancelled").then_some(())
    });
    assert_eq!(states(&github)[2..], ["aaa1 error", "aaa0 pending", "aaa0 error", "bbb2 error"]);
}

#[test]
fn a_forks_token_costs_the_comment_and_not_the_result() {
    let (fleet, (github, api)) = (Fleet::start(Scratch::new()), GitHub::start());
    let _agent = fleet.agent();
    github.lock().is_read_only = true;
    ci(&fleet, &api, "aaa1", json!({})).run().assert_fails(0, "read-only token");
    assert_has(&fleet.scratch.read("summary"), &["**succeeded**"]);
}

#[test]
fn a_job_after_a_forks_workflow_finds_its_pull_request_and_a_long_key_gets_its_status() {
    let (fleet, (github, api)) = (Fleet::start(Scratch::new()), GitHub::start());
    let _agent = fleet.agent();
    let run = json!({
        "event": "pull_request", "head_sha": "aaa1", "head_branch": "faster&moe", "pull_requests": [],
        "head_repository": {"owner": {"login": "ada"}},
    });
    let usual = ci(&fleet, &api, "aaa1", json!({}));
    fleet.scratch.write("aaa1.event", json!({"workflow_run": run}).to_string());
    let mut long = fleet.cli(&["ci", "aaa1.json", "--key", &"k".repeat(300)]);
    assert_eq!(long.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?)))).run().code, Some(0));
    assert_has(&github.bots_comments().concat(), &["**succeeded**", "| Commit | aaa1 |"]);
    assert_eq!(states(&github), ["aaa1 pending", "aaa1 success"]);
}

#[test]
fn a_webhook_is_signed_and_tried_again_across_a_restart() {
    let calls: Arc<Mutex<Vec<(HeaderMap, String)>>> = Arc::default();
    let seen = calls.clone();
    let url = serve(axum::Router::new().fallback(async move |headers: HeaderMap, body: String| {
        seen.lock().unwrap().push((headers, body));
        if seen.lock().unwrap().len() == 1 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }
    }));
    let (scratch, secret) = (Scratch::new(), "a key that is long enough");
    scratch.write("key", format!("{secret}\r\n"));
    let mut fleet = Fleet::start_with(scratch, &["--webhook", &url, "--webhook-secret-file", "key"]);
    let id = fleet.submit(json!({}));
    fleet.cli(&["cancel", &id]).run();
    fleet.server.as_ref().unwrap().await_line("a webhook failed");
    fleet.restart_server();
    eventually("the delivery", || fleet.sql("SELECT id FROM deliveries").is_empty().then_some(()));

    let [(first, _), (headers, body), ..] = &calls.lock().unwrap().clone()[..] else { panic!("it was not sent again") };
    let [event, time, signature] =
        ["id", "timestamp", "signature"].map(|name| headers[format!("webhook-{name}")].to_str().unwrap());
    let signature = base64::prelude::BASE64_STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap();
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, secret.as_bytes());
    ring::hmac::verify(&key, format!("{event}.{time}.{body}").as_bytes(), &signature).unwrap();
    let session = &serde_json::from_str::<Value>(body).unwrap()["data"];
    assert_eq!(
        json!([first["webhook-id"].to_str().unwrap(), session["id"], session["stop_reason"]]),
        json!([event, id, "cancelled"])
    );
}
