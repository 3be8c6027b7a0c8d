//! Builds, patches to their source, and an optimiser that writes them.

use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::{Json, Router};
use serde_json::{Value, json};

use crate::cluster::with;
use crate::fleet::Fleet;
use crate::launch_files::{apply_patch, quick_win};
use crate::support::{Run, Scratch, WARMLAP, assert_has, assert_mentions, serve, variant};

pub fn diff(path: &str, old: &str, new: &str) -> String {
    format!("--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-{old}\n+{new}\n")
}

/// An engine whose speed is compiled from `src/speed`. Each build is noted with what it found in its folder.
fn compiled(scratch: &Scratch) -> Value {
    scratch.write("src/speed", "1\n");
    scratch.write("src/manual", "old\n");
    let check = r#"case $(cat speed) in *[!0-9]*) echo "speed:1:1: error: no number"; echo failed; exit 2 ;; esac"#;
    let note = format!("echo \"$1:$(ls \"$3\" | head -n 1)\" >> '{}'", scratch.path("builds").display());
    scratch.script("build.sh", &format!("{note}\n{check}\ncp \"$2\"/* \"$3\""));
    let build = json!({"name": "v1", "command": "./build.sh {build} {build.source} {build.dir}", "source": "src"});
    let command = scratch.sim("--token-ms 40 --tuning-file {build.dir}/speed");
    with(quick_win(), json!({"command": command, "build": build, "variants": []}))
}

fn fate(report: &Value, name: &str) -> Value {
    let entry = variant(report, name);
    json!([entry["outcome"], entry["failure_class"], !entry["job"].is_null()])
}

#[test]
fn only_a_patch_that_applies_compiles_and_is_loaded_can_win() {
    let scratch = Scratch::new();
    scratch.write("fast.diff", diff("speed", "1", "40"));
    let variants = json!([
        {"name": "stale", "patch": diff("speed", "7", "40")},
        {"name": "typo", "patch": diff("speed", "1", "fast")},
        {"name": "unread", "patch": diff("manual", "old", "new")},
        {"name": "fast", "patch": "fast.diff", "add": "--label patched"},
    ]);
    let keys = with(compiled(&scratch), json!({"variants": variants}));
    let report = scratch.tune(keys.clone()).run().json(0);
    let expected = json!([["failed", "patch", false], ["failed", "build", false], ["failed", "not_engaged", true]]);
    assert_eq!(json!(["stale", "typo", "unread"].map(|name| fate(&report, name))), expected);
    assert_eq!(variant(&report, "typo")["log_lines"][0], "speed:1:1: error: no number");
    assert_eq!([&report["verdict"], &report["best"]["name"]], ["validated_win", "fast"]);
    // Once for each content, and each patch on top of the baseline's output.
    assert_eq!(
        (scratch.read("builds"), scratch.read("src/speed")),
        ("v1:\nv1:manual\nv1:manual\nv1:manual\n".into(), "1\n".into())
    );

    let export = |format| scratch.warmlap(&["export", "--data-dir", "data", "--format", format, "--out", format]).run();
    export("compose").assert_fails(2, "runs a build that no image holds");
    assert_eq!([export("patch").code, export("spec").code], [Some(0); 2]);
    assert_has(&scratch.read("patch/warmlap.patch"), &["--label patched", &diff("speed", "1", "40")]);
    let again = scratch.warmlap(&["compare", "spec/spec.yaml", "--json", "--data-dir", "data"]).run().json(0);
    assert_eq!([&again["verdict"], &again["best"]["digest"]], [&report["verdict"], &report["best"]["digest"]]);
    assert_eq!(scratch.read("builds").lines().count(), 4);
}

#[test]
fn a_build_that_cannot_work_is_refused_with_its_fix() {
    let scratch = Scratch::new();
    let (keys, top_level) = (compiled(&scratch), json!([{"patch": diff("speed", "1", "2")}]));
    for (change, fix) in [
        (json!({"build": {}}), "add `build.command`"),
        (json!({"command": scratch.sim("--label {build}"), "build": {}}), "--build NAME"),
        (json!({"command": scratch.sim(""), "series": "s", "validation": {}}), "the same command"),
        (json!({"build": {"command": "make", "name": "a; rm b"}}), "cannot name a build"),
        (json!({"build": {"command": "make {build.src}"}}), "unknown placeholder"),
        (json!({"command": scratch.sim(""), "variants": top_level}), "would not run the patch"),
        (json!({"command": scratch.sim(""), "build": {}, "variants": top_level}), "nothing to patch"),
        (json!({"variants": [{"patch": "absent.diff"}]}), "cannot read"),
        (json!({"optimiser": {"command": "agent"}}), "{task}"),
        (json!({"kind": "bisect", "builds": ["a", "b"], "build": {"command": "make"}}), "the same command"),
        (json!({"kind": "bisect", "builds": ["a", "b", "a"]}), "listed twice"),
    ] {
        scratch.spec(with(keys.clone(), change));
        scratch.warmlap(&["check", "spec.json"]).run().assert_fails(2, fix);
    }
}

#[test]
fn an_optimiser_learns_what_became_of_its_tries_and_builds_on_the_best() {
    let fleet = Fleet::start(Scratch::new());
    let (scratch, _agent) = (&fleet.scratch, fleet.agent());
    scratch.write("typo.diff", diff("speed", "1", "fast"));
    let tries = r#"case $1 in
        *-1) cp typo.diff "$1"; echo 'budget: {time: 9h}' >"$1/greedy.yaml"; env >seen-env ;;
        *-2) echo 40 >"$1/source/speed" ;;
        *) cp "$1/task.json" "$1/README.md" "$1/source/speed" . ;;
    esac"#;
    scratch.script("agent.sh", tries);
    let keys = with(compiled(scratch), json!({"optimiser": {"command": "./agent.sh {task}"}}));
    scratch.spec(keys);
    let report = fleet.cli(&["submit", "spec.json", "--json"]).run().json(0);
    assert_eq!(
        [&report["verdict"], &report["best"]["name"], &report["best"]["source"]],
        ["validated_win", "edits", "optimiser"]
    );
    assert!(!scratch.read("seen-env").contains(&fleet.admin) && !report.to_string().contains("agent.sh"));

    let task: Value = serde_json::from_str(&scratch.read("task.json")).unwrap();
    let [greedy, typo, edits] = [0, 1, 2].map(|at| &task["earlier"][at]);
    assert_mentions(&greedy["refusal"], "budget");
    assert_eq!(
        json!([typo["failure_class"], edits["in_best"], task["try"], scratch.read("speed")]),
        json!(["build", true, 3, "40\n"])
    );
    assert_eq!([&task["kernels"][0]["kind"], &task["best"]["name"]], ["collectives", "edits"]);
    let (share, most) =
        (task["kernels"][0]["share_pct"].as_f64().unwrap(), task["kernels"][0]["most_gain_pct"].as_f64().unwrap());
    assert!((most - 100.0 * share / (100.0 - share)).abs() < 1e-6, "{share}, {most}");
    assert_has(&scratch.read("README.md"), &["speed:1:1: error: no number", "could give at most"]);
    fleet.cli(&["rerun", report["id"].as_str().unwrap()]).run().assert_fails(2, "submit the spec again");
}

#[test]
#[ignore = "needs Python and patch"]
fn the_example_optimiser_mends_its_patch_and_the_export_builds_it() {
    let (scratch, questions) = (Scratch::new(), Arc::new(Mutex::new(Vec::<String>::new())));
    let seen = questions.clone();
    let url = serve(Router::new().fallback(async move |question: String| {
        seen.lock().unwrap().push(question);
        let edit = |old, new| json!([{"path": "speed", "old": old, "new": new}]);
        let answers = [edit("absent", "2"), edit("1", "fast"), edit("1", "40"), json!([])];
        let content = json!({"edits": answers[seen.lock().unwrap().len() - 1]}).to_string();
        Json(json!({"choices": [{"message": {"content": content}}]}))
    }));
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/patch_writer.py");
    let command = json!(["python3", example, "{task}", "--url", url, "--model", "m", "--file", "speed"]);
    let report = scratch
        .tune(with(compiled(&scratch), json!({"optimiser": {"command": command}, "profile": false})))
        .run()
        .json(0);
    assert_eq!(report["verdict"], "validated_win");
    assert_has(&questions.lock().unwrap()[2], &["did not compile", "+fast", "error: no number"]);

    assert_eq!(scratch.warmlap(&["export", "--data-dir", "data", "--out", "home"]).run().code, Some(0));
    let printed = format!("{} --port 0", report["best"]["command"].as_str().unwrap());
    let script = scratch.read("home/serve.sh").trim_end().to_owned() + " --port 0";
    scratch.script("home/serve.sh", &script);
    for start in
        [&["home/serve.sh"][..], &["-c", &printed.replace(&format!("  {WARMLAP}"), &format!("exec {WARMLAP}"))]]
    {
        let engine = Command::new("sh").args(start).current_dir(scratch.path("")).start();
        engine.await_line("loaded tuned config");
        let argv = scratch.starts().pop().unwrap()["argv"].clone();
        let built = argv.as_array().unwrap().iter().filter_map(Value::as_str).find(|word| word.ends_with("/out/speed"));
        assert_eq!(std::fs::read_to_string(built.unwrap()).unwrap(), "40\n");
    }
    apply_patch(&scratch, "src");
    assert_eq!(scratch.read("src/speed"), "40\n");
}

#[test]
#[ignore = "needs Python"]
fn a_patch_goes_over_an_installed_package_and_leaves_it_as_it_is() {
    let scratch = Scratch::new();
    let main = format!(
        "import os, sys\nfrom . import kernel\nos.execv({WARMLAP:?}, ['e', 'sim-engine', '--token-ms', kernel.MS, *sys.argv[1:]])\n"
    );
    for (name, text) in [("__init__", ""), ("__main__", &main), ("kernel", "MS = '40'\n"), ("unused", "A = 1\n")] {
        scratch.write(&format!("site/engine/{name}.py"), text);
    }
    let variants = json!([
        {"name": "fast", "patch": diff("python/engine/kernel.py", "MS = '40'", "MS = '01'")},
        {"name": "unused", "patch": diff("engine/unused.py", "A = 1", "A = 2")},
    ]);
    let keys = json!({"command": "python3 -m engine --port {port}", "env": {"PYTHONPATH": scratch.path("site")}, "variants": variants});
    let report = scratch.tune(with(quick_win(), keys.clone())).run().json(0);
    assert_eq!(
        json!([report["best"]["name"], fate(&report, "unused")]),
        json!(["fast", ["failed", "not_engaged", true]])
    );
    assert_eq!(scratch.read("site/engine/kernel.py"), "MS = '40'\n");

    // The copy of a package that has been installed again is not used.
    scratch.write("site/engine/kernel.py", "MS = '2'\n");
    assert_eq!(fate(&scratch.tune(with(quick_win(), keys)).run().json(0), "fast"), json!(["failed", "patch", false]));
}
