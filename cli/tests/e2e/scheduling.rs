//! Many sessions on few agents, and the ways to steer both.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::gpus::amd_node;
use crate::support::{Run, Scratch, assert_mentions, eventually, variant};

fn waits(reason: &'static str) -> impl Fn(&Value) -> bool {
    move |session| session["waiting_reason"].as_str().is_some_and(|given| given.contains(reason))
}

#[test]
fn small_blocks_share_a_node_and_a_large_one_is_not_starved() {
    let fleet = Fleet::start(amd_node());
    let _agent = fleet.agent();
    let small = [0, 1].map(|_| fleet.submit_gated_with(json!({"gpus": 2})));
    assert_eq!(fleet.get("/agents")["items"][0]["blocks"].as_array().unwrap().len(), 2);
    assert_mentions(&fleet.cli(&["agents"]).run().stdout.into(), "4/8");

    let large = fleet.submit(json!({"gpus": 8}));
    fleet.await_session(&large, waits("no agent with 8 GPUs is free; first in the queue"));
    let late = fleet.submit(json!({"gpus": 1}));
    fleet.await_session(&late, waits("second in the queue"));
    fleet.scratch.write("go", "");
    let gpus = small.map(|id| fleet.await_report(&id)["evidence"]["jobs"][1]["gpus"].clone());
    assert_eq!(gpus, [json!([0, 1]), json!([2, 3])]);
    assert_eq!([large, late].map(|id| fleet.await_report(&id)["stop_reason"].clone()), ["space_exhausted"; 2]);
}

#[test]
fn a_higher_priority_keeps_the_agent_between_its_blocks() {
    let fleet = Fleet::start(Scratch::new());
    let submit = |label: &str, priority| {
        let command = fleet.scratch.sim(&format!("--label {label}"));
        fleet.submit(json!({"command": command, "priority": priority, "variants": [{"add": "--fault oom-on-boot"}]}))
    };
    let (usual, urgent) = (submit("usual", 0), submit("urgent", 5));
    [&usual, &urgent].iter().for_each(|id| drop(fleet.await_session(id, waits("no agent is connected"))));
    let _agent = fleet.agent();
    fleet.await_report(&usual);
    let order: Vec<bool> =
        fleet.scratch.starts().iter().map(|start| start["argv"].to_string().contains("urgent")).collect();
    assert_eq!(order, [true, true, false, false]);
}

#[test]
fn a_paused_session_finishes_its_block_takes_a_variant_and_goes_on() {
    let fleet = Fleet::start(Scratch::new());
    let _agent = fleet.agent();
    let id = fleet.submit_gated();
    assert_eq!(fleet.cli(&["pause", &id, "--json"]).run().json(0)["status"], "paused");
    fleet.scratch.write("go", "");
    fleet.await_session(&id, |session| session["spent"]["boots"] == 1 && session["job"].is_null());
    let spent = fleet.get(&format!("/sessions/{id}"))["spent"].clone();

    let add = |body| fleet.call(&fleet.admin, &format!("POST /api/v1/sessions/{id}/variants"), body).status;
    assert_eq!([add("{name: late, add: --fault oom-on-boot}"), add("{name: late, add: --eager}")], [201, 422]);
    assert_eq!(fleet.get(&format!("/sessions/{id}"))["spent"], spent);
    fleet.cli(&["resume", &id, "--json"]).run().json(0);
    assert_eq!(variant(&fleet.await_report(&id), "late")["failure_class"], "out_of_memory");
    assert_eq!(add("{add: --eager}"), 409);
    fleet.cli(&["resume", &id]).run().assert_fails(2, "a larger budget would not help");
}

#[test]
fn a_larger_budget_reopens_a_session_and_keeps_its_earlier_report() {
    let fleet = Fleet::start(Scratch::new());
    let _agent = fleet.agent();
    let id = fleet.submit(json!({"budget": {"boots": 1}, "variants": [{"name": "a", "add": "--fault oom-on-boot"}]}));
    let first = fleet.await_report(&id);
    let finished_at = fleet.get(&format!("/sessions/{id}"))["revision"].clone();
    fleet.cli(&["resume", &id]).run().assert_fails(2, "budget.boots: the session stopped because this budget ran out");
    fleet.cli(&["resume", &id, "--set", "budget.boots=2", "--json"]).run().json(0);
    let second = fleet.await_report(&id);
    assert_eq!([&first["stop_reason"], &second["stop_reason"]], ["boots_exhausted", "space_exhausted"]);
    assert_eq!(
        (fleet.scratch.starts().len(), fleet.get(&format!("/sessions/{id}/report?event={finished_at}"))),
        (2, first)
    );
}

#[test]
fn a_killed_tune_is_resumed_without_repeating_what_it_measured() {
    let scratch = Scratch::new();
    let gate = scratch.script("gate", "until [ -e go ]; do touch waiting; sleep 0.05; done; exec \"$@\"");
    let gated = format!("{} {}", gate.display(), scratch.sim("--fault oom-on-boot"));
    let tune = scratch.tune(json!({"probe": false, "variants": [{"name": "gated", "command": gated}]})).start();
    eventually("the variant", || scratch.path("waiting").exists().then_some(()));
    tune.signal(Signal::KILL);
    tune.wait();
    scratch.write("go", "");
    let report = scratch.warmlap(&["tune", "--resume", "--json", "--data-dir", "data"]).run().json(0);
    let baselines = scratch.starts().iter().filter(|start| !start["argv"].to_string().contains("oom")).count();
    assert_eq!((&variant(&report, "gated")["failure_class"], baselines), (&json!("out_of_memory"), 1));
}

#[test]
fn resume_goes_on_with_a_session_of_this_machine() {
    let scratch = Scratch::new();
    let spec = json!({"budget": {"boots": 1}, "variants": [{"name": "late", "add": "--fault oom-on-boot"}]});
    let first = scratch.tune(spec).run().json(0);
    assert_eq!(first["stop_reason"], "boots_exhausted");
    let resume = ["resume", first["id"].as_str().unwrap(), "--set", "budget.boots=20", "--json", "--data-dir", "data"];
    let report = scratch.warmlap(&resume).run().json(0);
    let on_a_server = ["resume", "01", "--token", "wl_1", "--fail-on", "no-win"];
    scratch.warmlap(&on_a_server).run().assert_fails(2, "add --wait");
    assert_eq!(variant(&report, "late")["failure_class"], "out_of_memory");
}

#[test]
fn a_new_session_supersedes_those_with_its_key_and_lists_can_be_filtered() {
    let fleet = Fleet::start(Scratch::new());
    let submit = |name, key| fleet.submit(json!({"name": name, "supersede": key, "labels": {"pr": key}}));
    let [old, other, new] = [submit("old", "7"), submit("Other 50%", "8"), submit("new", "7")];
    assert_eq!(fleet.await_report(&old)["stop_detail"], format!("it was superseded by {new}"));
    let listed = |options: &[&str]| -> Vec<String> {
        let page = fleet.cli(&["list", "--json"]).args(options).run().json(0);
        page["items"].as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap().to_owned()).collect()
    };
    assert_eq!(listed(&["--status", "queued"]), [&*new, &other]);
    assert_eq!(listed(&["--label", "pr=7"]), [&*new, &old]);
    assert_eq!(listed(&["--search", "other 50%"]), [other]);
    fleet.cli(&["list", "--status", "runing"]).run().assert_fails(2, "running");
}

#[test]
fn a_drain_outlasts_restarts_and_an_idle_agent_exits() {
    let mut fleet = Fleet::start(Scratch::new());
    let agent = fleet.agent();
    agent.await_line("connected as");
    fleet.cli(&["agents", "drain", "node-1", "--json"]).run().json(0);
    drop(agent);
    fleet.restart_server();
    let (agent, id) = (fleet.agent(), fleet.submit(json!({})));
    fleet.await_session(&id, waits("node-1 is draining"));
    fleet.cli(&["agents", "resume", "node-1", "--json"]).run().json(0);
    fleet.await_report(&id);
    drop(agent);
    for leaving in [["--exit-when-idle", "1s"], ["--until", "1s"]] {
        assert_eq!(fleet.cli(&["agent", "--data-dir", "node"]).args(leaving).run().code, Some(0));
    }
}

#[test]
fn an_agent_that_is_told_to_stop_can_finish_its_block_first() {
    let fleet = Fleet::start(Scratch::new());
    let agent = fleet.cli(&["agent", "--drain-timeout", "2m", "--data-dir", "node"]).start();
    let id = fleet.submit_gated();
    let logs = fleet.cli(&["logs", &id, "--follow"]).start();
    logs.await_line("==> job 2");
    agent.signal(Signal::TERM);
    eventually("the drain", || (fleet.get("/agents")["items"][0]["state"] == "draining").then_some(()));
    fleet.scratch.write("go", "");
    assert_eq!((agent.wait().code, &fleet.await_report(&id)["baseline"]["outcome"]), (Some(0), &json!("measured")));
    let printed = logs.wait().stdout;
    assert!(printed.matches("at the gate\n").count() == 1 && printed.contains("listening on"), "{printed}");
}

#[test]
fn a_node_that_keeps_failing_is_quarantined_even_after_a_restart() {
    let mut fleet = Fleet::start(Scratch::new());
    let agent = fleet.agent();
    agent.await_line("connected as");
    let spool = fleet.scratch.path("node/agent/spool");
    std::fs::remove_dir(&spool).and_then(|()| std::fs::write(&spool, "")).unwrap();
    assert_eq!(fleet.await_report(&fleet.submit(json!({})))["stop_reason"], "baseline_failed");
    eventually("the strikes", || fleet.sql("SELECT agent FROM strikes WHERE strikes ->> 'count' = 3").pop());
    fleet.restart_server();
    let id = fleet.submit(json!({}));
    assert_mentions(
        &fleet.await_session(&id, waits("node-1 is quarantined"))["waiting_reason"],
        "cannot write to its data folder",
    );

    std::fs::remove_file(&spool).unwrap();
    fleet.cli(&["agents", "resume", "node-1"]).run();
    assert_eq!(fleet.await_report(&id)["stop_reason"], "space_exhausted");
}

#[test]
fn events_are_numbered_and_a_client_gets_only_those_that_it_lacks() {
    let fleet = Fleet::start(Scratch::new());
    let (_agent, id) = (fleet.agent(), fleet.submit(json!({})));
    let kinds = |header: &str| -> Vec<String> {
        let stream = fleet.call(&fleet.admin, &format!("GET /api/v1/sessions/{id}/events\n{header}"), "").body;
        let documents = stream
            .as_str()
            .unwrap()
            .lines()
            .filter_map(|line| line.strip_prefix("data: "))
            .flat_map(serde_json::from_str::<Value>);
        documents
            .filter(|event| event["id"].is_number())
            .map(|event| event["kind"].as_str().unwrap().to_owned())
            .collect()
    };
    let block = ["planned", "dispatched", "reported"];
    assert_eq!(kinds("Accept: */*"), [&["submitted"][..], &block, &block, &["stopping", "finished"]].concat());
    assert_eq!(kinds("Last-Event-ID: 7"), ["stopping", "finished"]);
}

#[test]
fn an_engine_that_is_signalled_with_its_agent_is_not_blamed() {
    let fleet = Fleet::start(Scratch::new());
    let agent = fleet.agent();
    let id = fleet.submit(json!({"command": fleet.scratch.sim("--boot-ms 3000"), "probe": false}));
    let engine = eventually("the engine", || fleet.scratch.living_engines().pop());
    crate::support::signal(engine, Signal::TERM);
    agent.signal(Signal::TERM);
    agent.wait();
    let _agent = fleet.agent();
    assert_eq!(fleet.await_report(&id)["baseline"]["outcome"], "measured");
}

#[test]
fn a_node_that_lacks_a_secret_is_left_out_and_named() {
    let fleet = Fleet::start(Scratch::new());
    let start = |name: &str, variable: &str| {
        let agent = fleet.cli(&["agent", "--name", name, "--data-dir", name]).env(variable, "hf_abcdefgh").start();
        agent.await_line("connected as");
        agent
    };
    let _agents = [start("bare", "OTHER"), start("ready", "HF_TOKEN")];
    let variants = ["a", "b"].map(|name| json!({"name": name, "add": format!("--label {name}")}));
    let keys = json!({"secrets": ["HF_TOKEN"], "variants": variants, "budget": {"boots": 3}});
    let report = fleet.await_report(&fleet.submit(keys));
    assert_eq!(["a", "b"].map(|name| variant(&report, name)["outcome"].clone()), ["measured"; 2]);
    assert_mentions(&report["warnings"], "bare was left out");
    assert_mentions(&report["warnings"], "the secret HF_TOKEN is not set on bare");
}

#[test]
fn a_variant_that_kills_its_agent_twice_has_failed() {
    let fleet = Fleet::start(Scratch::new());
    let killer = fleet.scratch.script("killer", "touch running; exec sleep 60");
    let variant_of = json!({"name": "killer", "command": format!("{} {}", killer.display(), fleet.scratch.sim(""))});
    let id = fleet.submit(json!({"probe": false, "variants": [variant_of]}));
    for _ in 0..2 {
        let _killed_when_dropped = fleet.agent();
        eventually("the variant", || std::fs::remove_file(fleet.scratch.path("running")).ok());
    }
    let _agent = fleet.agent();
    let report = fleet.await_report(&id);
    assert_eq!(
        [&report["stop_reason"], &variant(&report, "killer")["failure_class"]],
        ["space_exhausted", "agent_lost"]
    );
}
