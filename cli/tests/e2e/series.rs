//! `watch`, `series` and `bisect`. The statistics are tested in virtual time.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::cluster::with;
use crate::fleet::Fleet;
use crate::launch_files::quick_win;
use crate::support::{Run, Scratch, assert_has, serve};

/// Each build is a script that starts the simulated engine.
fn builds(scratch: &Scratch, flags: &[(&str, &str)]) {
    for (name, flags) in flags {
        scratch.script(&format!("builds/{name}"), &format!("exec {} \"$@\"", scratch.sim(flags)));
    }
    let workload = json!({"isl": 8, "osl": 2, "concurrency": 1, "requests": 1});
    let command = format!("{}/{{build}} --port {{port}}", scratch.path("builds").display());
    let spec = json!({"engine": "sim", "command": command, "workload": workload, "variants": [], "validation": {}});
    scratch.spec(with(quick_win(), spec));
}

#[test]
fn a_series_tells_each_step_once_and_outlives_an_old_build() {
    let (scratch, events) = (Scratch::new(), Arc::new(Mutex::new(Vec::<String>::new())));
    let seen = events.clone();
    let url = serve(axum::Router::new().fallback(async move |axum::Json(event): axum::Json<Value>| {
        seen.lock().unwrap().push(format!("{} {}", event["type"].as_str().unwrap(), event["data"]["build"]));
    }));
    scratch.write("key", "a key that is long enough");
    let crashes = "--fault exit-on-boot";
    builds(
        &scratch,
        &[("a", "--token-ms 1"), ("b", "--token-ms 300"), ("c", crashes), ("d", crashes), ("e", "--token-ms 1")],
    );
    let watch = |build: &str, code| {
        let mut watch = scratch.warmlap(&["watch", "spec.json", "--json", "--data-dir", "data", "--series", "a/b <c>"]);
        watch.args(["--build", build, "--fail-on", "regression", "--webhook", &url, "--webhook-secret-file", "key"]);
        let found = watch.run().json(code);
        assert!(found["spent"]["boots"].as_u64() >= Some(2), "{found}");
        json!([found["result"], found["against"], found["segment"]])
    };
    assert_eq!(watch("a", 0), json!(["first", null, 1]));
    assert_eq!(watch("b", 4), json!(["regression", "a", 1]));
    assert_eq!([watch("c", 4), watch("d", 4)], [json!(["broken", "b", 1]), json!(["broken", "b", 1])]);
    std::fs::remove_file(scratch.path("builds/b")).unwrap();
    assert_eq!(watch("e", 0), json!(["first", null, 2]));
    events.lock().unwrap().retain(|event| event.starts_with("series."));
    assert_eq!(*events.lock().unwrap(), [r#"series.regression "b""#, r#"series.broken "c""#]);
    let summary = scratch.warmlap(&["series", "a/b <c>", "--format", "markdown", "--data-dir", "data"]).run().stdout;
    assert_has(&summary, &["a/b &#60;c&#62;", "| regression (simulated) | a |"]);
}

#[test]
fn a_broken_build_says_what_in_the_spec_could_let_it_pass() {
    let scratch = Scratch::new();
    builds(&scratch, &[("a", "--fault exit-on-boot"), ("b", ""), ("c", "--fault broken-tools")]);
    let watch = |build: &str, code| {
        let mut watch = scratch.warmlap(&["watch", "spec.json", "--series", "s", "--fail-on", "regression"]);
        let run = watch.args(["--build", build, "--set", "drop_in={context: false, json: false}"]).run();
        assert_eq!(run.code, Some(code), "{}{}", run.stdout, run.stderr);
        run.stdout
    };
    let first = watch("a", 4);
    assert!(first.contains("so check the spec too") && !first.contains("means the same"), "{first}");
    watch("b", 0);
    assert_has(&watch("c", 4), &["unlike the baseline, it cannot make a tool call", "set drop_in.tools to false"]);
}

#[test]
fn a_server_keeps_a_series_and_bisects() {
    let fleet = Fleet::start(Scratch::new());
    let (_agent, crashes) = (fleet.agent(), "--fault exit-on-boot");
    builds(&fleet.scratch, &[("1.0", ""), ("1.10", ""), ("1.20", crashes), ("2", crashes)]);
    let first = fleet.cli(&["watch", "spec.json", "--series", "a/b", "--build", "1.10", "--json"]).run().json(0);
    let report = fleet.cli(&["report", first["session"].as_str().unwrap()]).run().stdout;
    assert_has(
        &report,
        &[concat!(env!("CARGO_PKG_VERSION"), " (that of build 1.10) on "), "no earlier one to compare it with"],
    );
    assert!(!report.contains("Checks"), "{report}");
    fleet.cli(&["delete", first["session"].as_str().unwrap()]).run();
    assert_eq!(
        [&fleet.get("/series")["items"][0]["build"], &fleet.get("/series/a%2Fb")["builds"][0]["result"]],
        ["1.10", "first"]
    );
    fleet.cli(&["series", "other"]).run().assert_fails(2, "`warmlap watch` adds one");

    let found = fleet
        .cli(&["bisect", "spec.json", "--builds", "1.0, 1.10,1.20,2", "--fail-on", "regression", "--json"])
        .run()
        .json(4);
    assert_eq!([&found["last_good"], &found["first_bad"], &found["symptom"]], ["1.10", "1.20", "does_not_run"]);
    assert_has(&fleet.cli(&["list"]).run().stdout, &["first bad: 1.20"]);
    fleet.cli(&["bisect", "spec.json", "--builds", "v1..v2"]).run().assert_fails(2, "list the builds");
}
