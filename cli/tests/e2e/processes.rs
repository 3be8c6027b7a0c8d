//! No engine process survives, and none but ours is measured or signalled.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Run, Scratch, WARMLAP, assert_has, assert_mentions, eventually, signal, stat_field};

/// An engine that ignores SIGTERM, with a child that also has its own session and no environment.
const STUBBORN: &str = "--fault orphan --fault ignore-term";

fn await_tree(scratch: &Scratch) -> i64 {
    let starts = eventually("the engine and its child", || Some(scratch.starts()).filter(|starts| starts.len() == 2));
    stat_field(starts[0]["pid"].as_i64().unwrap(), 1).unwrap().parse().unwrap()
}

#[test]
fn a_stubborn_tree_is_gone_when_the_session_ends_and_a_namesake_lives() {
    let (scratch, other) = (Scratch::new(), Scratch::new());
    let namesake = other.warmlap(&["sim-engine", "--port", "0", "--record", "starts"]).start();
    namesake.await_line("ready");
    scratch.tune(json!({"command": scratch.sim(STUBBORN)})).run().json(0);
    assert_eq!((scratch.starts().len(), scratch.living_engines().len(), other.living_engines().len()), (2, 0, 1));
}

#[test]
fn an_orphan_of_a_dead_engine_is_gone_too() {
    let scratch = Scratch::new();
    scratch.tune(json!({"command": scratch.sim("--fault orphan --fault oom-on-boot")})).run().json(1);
    assert_eq!((scratch.starts().len(), scratch.living_engines().len()), (2, 0));
}

#[test]
fn the_tree_dies_with_a_killed_agent() {
    let scratch = Scratch::new();
    let tune = scratch.tune(json!({"command": scratch.sim(&format!("{STUBBORN} --fault hang-on-boot"))})).start();
    await_tree(&scratch);
    tune.signal(Signal::KILL);
    eventually("the tree to die", || scratch.living_engines().is_empty().then_some(()));
}

#[test]
fn the_log_of_a_boot_that_hangs_can_be_read_from_another_terminal() {
    let scratch = Scratch::new();
    let tune = scratch.tune(json!({"command": scratch.sim("--fault hang-on-boot")})).start();
    for args in [&["logs", "--data-dir", "data"][..], &["logs", "--data-dir", "data", "--job", "2"]] {
        eventually("the log", || scratch.warmlap(args).run().stdout.contains("listening").then_some(()));
    }
    tune.signal(Signal::INT);
    assert_has(&tune.wait().stdout, &["the session was cancelled by the user who ran it"]);
}

#[test]
fn the_next_agent_ends_a_tree_whose_keeper_was_killed_too() {
    let scratch = Scratch::new();
    let tune = scratch.tune(json!({"command": scratch.sim(&format!("{STUBBORN} --fault hang-on-boot"))})).start();
    let keeper = await_tree(&scratch);
    eventually("the engine's last line", || {
        let mut logs = std::fs::read_dir(scratch.path("data/sessions"))
            .ok()?
            .flatten()
            .map(|session| session.path().join("job-2.log"));
        logs.any(|log| std::fs::read_to_string(log).is_ok_and(|text| text.contains("listening"))).then_some(())
    });
    tune.signal(Signal::STOP);
    signal(keeper, Signal::KILL);
    drop(tune);
    let left = scratch.living_engines();
    assert_eq!(left.len(), 2);

    scratch.tune(json!({})).run().json(0);
    assert_eq!(scratch.living_engines(), [0; 0]);
}

#[test]
fn answers_from_a_stranger_on_the_port_are_refused() {
    let scratch = Scratch::new();
    // The engine only tells its port, and the test puts another server there.
    let mute = scratch.script("mute", "echo $1 >> ports; exec sleep 100");
    let tune = scratch.tune(json!({"command": [mute, "{port}"]})).start();
    let _strangers: Vec<_> = (0..3)
        .map(|attempt| {
            let port = eventually("a port", || {
                std::fs::read_to_string(scratch.path("ports")).ok()?.lines().nth(attempt).map(str::to_owned)
            });
            std::process::Command::new(WARMLAP).args(["sim-engine", "--port", &port]).start()
        })
        .collect();
    let report = tune.wait().json(1);
    assert_eq!([&report["stop_reason"], &report["baseline"]["failure_class"]], ["baseline_failed", "port"]);
    assert_mentions(&report["stop_detail"], "a process that warmlap did not start");
}
