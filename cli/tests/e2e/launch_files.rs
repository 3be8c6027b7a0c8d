//! From the file that is deployed to a patch, on the command line and over REST.

use std::process::Command;

use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::support::{Run, Scratch, assert_has};

pub fn apply_patch(scratch: &Scratch, folder: &str) {
    let patch = scratch.warmlap(&["export", "--format", "patch", "--data-dir", "data"]).run();
    let path = scratch.write("winner.patch", &patch.stdout);
    let applied =
        Command::new("patch").args(["-p1", "--fuzz=0", "-i"]).arg(path).current_dir(scratch.path(folder)).run();
    assert_eq!((patch.code, applied.code), (Some(0), Some(0)), "{}{}", patch.stderr, applied.stdout);
}

pub fn quick_win() -> Value {
    json!({
        "workload": {"isl": 8, "osl": 8, "concurrency": 8, "requests": 8}, "variants": [{"add": "--max-batch 8"}],
        "validation": {"replicas": 1}, "accuracy": {"task": "none"}, "drop_in": false, "sweep": false,
    })
}

fn tuned() -> (Scratch, Value) {
    let scratch = Scratch::new();
    let serve = scratch.sim("--token-ms 10 --max-batch $BATCH --label \"$GREETING {home} $(pwd)\"");
    scratch.script(
        "app/serve.sh",
        &format!("cd \"$(dirname \"$0\")\"\n. ./serve.env\nmkdir -p logs\n{serve} | tee logs/out"),
    );
    scratch.write("app/serve.env", "DB_PASSWORD=hunter22\nBATCH=1\n");
    scratch.write("spec.json", quick_win().to_string());
    let mut tune = scratch.warmlap(&["tune", "spec.json", "--from", "app/serve.sh", "--json", "--data-dir", "data"]);
    let report = tune.env("GREETING", "hello").run().json(0);
    (scratch, report)
}

#[test]
fn a_script_is_tuned_in_its_folder_and_a_changed_one_gets_no_patch() {
    let (scratch, report) = tuned();
    let (app, starts) = (scratch.path("app").canonicalize().unwrap(), scratch.starts());
    assert_eq!(
        starts[0]["argv"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| **it == format!("hello {{home}} {}", app.display()))
            .count(),
        1
    );
    assert_eq!(report["best"]["folder"], json!(app));
    assert_has(&report["warnings"].to_string(), &["mkdir (line 4)", "takes GREETING from the shell"]);
    assert!(!report.to_string().contains("hunter22") && !app.join("logs").exists());

    let run = |arguments: &[&str]| scratch.warmlap(arguments).args(["--data-dir", "data"]).run();
    assert_eq!(
        run(&["export", "--format", "patch"]).stdout,
        "--- a/serve.env\n+++ b/serve.env\n@@ -2 +2 @@\n-BATCH=1\n+BATCH=8\n"
    );
    run(&["export", "--from", "app/serve.sh"]).assert_fails(2, "add --format patch");
    assert_has(
        &run(&["report"]).stdout,
        &["Or update serve.env, from the folder of serve.sh", "The change to serve.env", "+BATCH=8"],
    );
    assert_has(&run(&["logs", "--job", "2"]).stdout, &["listening on"]);
    scratch.write("app/serve.env", "DB_PASSWORD=hunter22\nBATCH=1\nMORE=1\n");
    run(&["export", "--format", "patch"]).assert_fails(2, "serve.env has changed since it was tuned");
}

#[test]
#[ignore = "needs patch"]
fn patch_takes_the_export() {
    let (scratch, _) = tuned();
    apply_patch(&scratch, "app");
    assert_eq!(scratch.read("app/serve.env"), "DB_PASSWORD=hunter22\nBATCH=8\n");
}

#[test]
fn every_report_and_export_is_served() {
    let fleet = Fleet::start(Scratch::new());
    let (_agent, scratch) = (fleet.agent(), &fleet.scratch);
    scratch.script("serve.sh", &format!("DB_PASSWORD=hunter22\n{}", scratch.sim("--token-ms 10 --max-batch 1")));
    scratch.write("notes.txt", "uploaded");
    let mut spec = quick_win();
    (spec["from"], spec["files"]) = (json!("serve.sh"), json!({"notes": "notes.txt"}));
    scratch.write("spec.json", spec.to_string());
    let report = fleet.cli(&["submit", "spec.json", "--wait", "--json"]).run().json(0);
    let (id, viewer) = (report["id"].as_str().unwrap(), fleet.token("view"));
    let get = |token: &str, query: &str| fleet.call(token, &format!("GET /api/v1/sessions/{id}/{query}"), "");

    for format in ["markdown", "junit", "csv", "html"] {
        let printed = fleet.cli(&["report", id, "--format", format]).run().stdout;
        assert_eq!(get(&viewer, &format!("report?format={format}")).body, printed);
    }
    assert_has(&get(&viewer, "report?format=text").body.to_string(), &["validated_win", "--max-batch 8"]);
    assert_eq!(get(&viewer, "export?format=patch").body, report["patch"]["diff"]);
    assert_has(&get(&fleet.admin, "export").body.to_string(), &["notes.txt", "uploaded", "#!/bin/sh"]);
    let statuses = ["export", "export?format=compose", "export?format=zip"].map(|query| get(&viewer, query).status);
    assert_eq!(statuses, [403, 409, 400]);
    assert_eq!(fleet.sql("SELECT CAST(has_secrets AS TEXT) FROM sessions"), ["1"]);
    assert!(!report.to_string().contains("hunter22"));
    let by_path = fleet.call(&fleet.admin, "POST /api/v1/checks", r#"{"from": "/etc/hostname"}"#);
    assert_has(&by_path.body.to_string(), &["the warmlap server does not read paths"]);
}
