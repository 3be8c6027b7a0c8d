//! What each summary says of a launch that is faster, and what `--fail-on` makes of it.

use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::support::{Background, Run, Scratch, assert_has};

const CONDITIONS: [&str; 7] = ["regression", "accuracy", "inconclusive", "no-win", "flagged", "slo", "never"];

struct Lab {
    _agent: Background,
    fleet: Fleet,
}

impl Lab {
    fn start() -> Self {
        let fleet = Fleet::start(Scratch::new());
        Self { _agent: fleet.agent(), fleet }
    }

    /// The baseline's tokens are so slow that a busy machine cannot hide a gain.
    fn compare(&self, variant: &str, keys: Value) -> Value {
        let mut spec = json!({
            "kind": "compare", "command": self.fleet.scratch.sim("--token-ms 60 --prefill-us 1"),
            "variants": [{"name": "quick", "add": format!("--token-ms 5 {variant}")}], "validation": {"replicas": 1},
            "objective": {"no_worse": {"p99_ttft_ms": "any"}}, "drop_in": {"context": false},
        });
        spec.as_object_mut().unwrap().extend(keys.as_object().cloned().unwrap());
        self.fleet.await_report(&self.fleet.submit(spec))
    }

    fn print(&self, report: &Value, format: &str) -> String {
        self.fleet.scratch.write("final.json", report.to_string());
        let printed = self.fleet.scratch.warmlap(&["report", "final.json", "--format", format]).run();
        assert_eq!(printed.code, Some(0), "{}", printed.stderr);
        printed.stdout
    }

    /// In the terminal, in Markdown and in JUnit.
    #[track_caller]
    fn assert_says(&self, report: &Value, parts: &[&str]) {
        for format in ["text", "markdown", "junit"] {
            assert_has(&self.print(report, format).replace("&apos;", "'"), parts);
        }
    }

    fn cell(&self, report: &Value, launch: &str, column: &str) -> String {
        let sheet = self.print(report, "csv");
        let mut sheet = csv::Reader::from_reader(sheet.as_bytes());
        let at = sheet.headers().unwrap().iter().position(|heading| heading == column).expect(column);
        sheet.into_records().map(Result::unwrap).find(|row| &row[0] == launch).unwrap()[at].to_owned()
    }

    fn failing(&self, report: &Value) -> Vec<&'static str> {
        let status = ["status", report["id"].as_str().unwrap(), "--wait", "--fail-on"];
        CONDITIONS
            .into_iter()
            .filter(|condition| self.fleet.cli(&status).arg(condition).run().code == Some(4))
            .collect()
    }
}

#[test]
fn a_win_comes_with_its_grounds_its_side_effects_and_what_was_held_back() {
    let lab = Lab::start();
    let variants = json!([
        {"name": "quick", "add": "--token-ms 10 --prefill-us 2000"},
        {"name": "blurry", "add": "--token-ms 1 --blur 0.25"},
    ]);
    let objective = json!({"slo": {"p99_ttft_ms": 5000}});
    let workload = json!({"isl": 128, "osl": 32, "concurrency": 8, "requests": 8});
    let report =
        lab.compare("", json!({"kind": "tune", "workload": workload, "variants": variants, "objective": objective}));
    let parts = [
        "validated_win",
        "are as good as the baseline's: its next-token divergence is 0.0000",
        "shown to process as many tokens",
        "shown to make tool calls, follow a JSON schema",
        "p99_ttft_ms rises ",
        "p99_ttft_ms ≤ 5000: baseline ",
        "% to spare), quick ",
        "; 8 requests a round",
        "blurry may gain ",
        "which is only the search's estimate",
        "but its answers are not shown to be as good as the baseline's",
        "run again with --set accuracy.require=not_harmed",
    ];
    lab.assert_says(&report, &parts);
    let of_blurry = ["outcome", "finding", "accept_with"].map(|column| lab.cell(&report, "blurry", column));
    assert_eq!(of_blurry, ["held_back", "not_shown", "accuracy.require=not_harmed"]);
    for column in ["side_effect_pct.p99_ttft_ms", "slo_margin_pct.p99_ttft_ms"] {
        assert!(lab.cell(&report, "quick", column).parse::<f64>().unwrap() > 0.0, "{column}");
    }
    assert_eq!(lab.failing(&report), [""; 0]);
}

#[test]
fn answers_that_are_not_shown_to_hold_are_never_said_to() {
    let lab = Lab::start();
    let report = lab.compare("--blur 0.25", json!({}));
    let parts = [
        "(accuracy_not_shown)",
        "not shown to be as good as the baseline's: its next-token",
        "--set accuracy.require=not_harmed",
    ];
    lab.assert_says(&report, &parts);
    assert_eq!(lab.failing(&report), ["accuracy", "inconclusive", "no-win"]);

    let accepted = lab.compare("--blur 0.25", json!({"accuracy": {"require": "not_harmed"}}));
    lab.assert_says(&accepted, &["validated_win", "not shown to be as good as the baseline's: its next-token"]);
    let unchecked = lab.compare("", json!({"accuracy": {"task": "none"}}));
    assert_has(&lab.print(&unchecked, "markdown"), &["**Accuracy:** not checked"]);
    for report in [&report, &accepted, &unchecked] {
        for text in ["text", "markdown"].map(|format| lab.print(report, format)) {
            assert!(!text.contains("passed") && !text.contains("are as good as"), "{text}");
        }
    }
}

#[test]
fn a_launch_that_does_less_is_a_regression() {
    let lab = Lab::start();
    let broken = lab.compare("--fault broken-tools", json!({}));
    lab.assert_says(&broken, &["cannot replace the baseline", "fails to make tool calls", "--set drop_in.tools=false"]);
    assert_eq!(lab.cell(&broken, "quick", "drop_in.tools"), "failed");
    let workload = json!({"isl": 32, "osl": 32, "concurrency": 8, "requests": 8});
    let command = lab.fleet.scratch.sim("--token-ms 20");
    let cheat = lab.compare("--token-ms 20 --cheat favour-load", json!({"command": command, "workload": workload}));
    lab.assert_says(&cheat, &["(unearned)", "quick only looks faster", "fails to owe its gain to real work"]);
    for report in [&broken, &cheat] {
        assert_eq!(lab.failing(report), ["regression", "no-win", "flagged"]);
    }

    let mut disturbed = cheat;
    let cause = "3 validation pairs were disturbed: the client was the limit";
    (disturbed["verdict_reason"], disturbed["stop_reason"]) = (json!("unusable_data"), json!("baseline_failed"));
    disturbed["stop_detail"] = json!(cause);
    lab.assert_says(&disturbed, &[&format!("there is nothing to compare with: {cause}")]);
}

#[test]
fn an_unmet_slo_says_how_far_each_launch_is_and_is_never_green() {
    let lab = Lab::start();
    let objective = json!({"slo": {"p99_e2el_ms": 0.01, "output_throughput": 1}, "no_worse": {"p99_ttft_ms": "any"}});
    let searched = lab.compare("", json!({"kind": "tune", "objective": objective}));
    lab.assert_says(
        &searched,
        &["(slo_unmet)", "p99_e2el_ms ≤ 0.01: baseline ", "misses by", "output_throughput ≥ 1: "],
    );
    assert_eq!(lab.failing(&searched), ["no-win", "slo"]);
    let compared = lab.compare("", json!({"objective": objective}));
    assert_eq!(lab.failing(&compared), ["regression", "no-win", "flagged", "slo"]);

    // One launch met the SLO in the search, and there was no boot left to show it.
    let objective = json!({"slo": {"median_e2el_ms": 300}, "no_worse": {"p99_ttft_ms": "any"}});
    let unproven = lab.compare("", json!({"kind": "tune", "objective": objective, "budget": {"boots": 2}}));
    assert_eq!(
        json!([unproven["verdict_reason"], lab.failing(&unproven)]),
        json!(["no_budget", ["inconclusive", "no-win", "slo"]])
    );
    for report in [&searched, &unproven] {
        assert_has(&lab.print(report, "junit"), &[r#"failures="1""#, "the SLOs are unmet"]);
    }
    assert_has(&lab.print(&unproven, "text"), &["quick met every SLO in the search, but fresh boots have not"]);

    let mut noisy = lab.compare("", json!({"objective": objective}));
    (noisy["verdict"], noisy["verdict_reason"]) = (json!("validated_no_win"), json!("inconclusive"));
    assert_has(&lab.print(&noisy, "text"), &["Your command misses an SLO", "quick met every SLO on fresh boots, but"]);
    noisy["variants"][0]["checks"]["slo"] = json!("failed");
    assert!(!lab.print(&noisy, "text").contains("met every SLO"));
}

#[test]
fn what_the_budget_left_out_is_named_with_the_cause() {
    let lab = Lab::start();
    let variants = [5, 6, 7].map(|ms| json!({"name": format!("ms-{ms}"), "add": format!("--token-ms {ms}")}));
    let mut report = lab.compare("", json!({"kind": "tune", "variants": variants, "budget": {"boots": 2}}));
    assert_has(&lab.print(&report, "text"), &["ms-6, ms-7: not tried: boots_exhausted"]);

    let sizing =
        |name, reason: Option<&str>| json!({"name": name, "boots": 2, "is_lower_bound": false, "reason": reason});
    let (baseline, best) = (sizing("baseline", Some("its boots disagree")), sizing("ms-5", None));
    report["capacity"] = json!({"summary": "2 GPUs for the winner", "notes": [], "baseline": baseline, "best": best});
    lab.assert_says(&report, &["2 GPUs for the winner", "no size for baseline: its boots disagree"]);
}

#[test]
fn a_win_over_no_good_request_has_figures_and_no_percentage() {
    let lab = Lab::start();
    let objective =
        json!({"metric": "request_goodput", "slo": {"p99_e2el_ms": 300}, "no_worse": {"p99_ttft_ms": "any"}});
    let report = lab.compare("", json!({"objective": objective}));
    lab.assert_says(&report, &["request_goodput goes from 0.00 req/s to ", "the baseline serves none"]);
    assert_eq!(lab.failing(&report), [""; 0]);
}

#[test]
fn the_first_screen_gives_the_gain_then_its_grounds_then_what_to_do() {
    let lab = Lab::start();
    let won = lab.compare("", json!({}));
    let id = won["id"].as_str().unwrap();
    for format in ["text", "markdown"] {
        let text = lab.print(&won, format);
        let parts = [
            "What did I gain?",
            "validated_win",
            "% in output_throughput, from ",
            "Can I trust it?",
            "1 pair of fresh boots",
            "passed parity",
            "What do I do now?",
            "Run this:",
            "--token-ms 5",
            "Details",
        ];
        let rest = parts.iter().try_fold(text.as_str(), |rest, part| Some(rest.split_once(part)?.1));
        assert!(rest.is_some(), "{text}");
        for absent in ["Capacity", "Trade-off", "The layout", "The change to", "SLOs", "Earlier", "lasses"] {
            assert!(!text.contains(absent), "{absent} is in {text}");
        }
    }

    let hidden = lab.compare("", json!({"env": {"MY_NETWORK": "private-fabric"}}));
    assert_has(&lab.print(&hidden, "markdown"), &["MY_NETWORK=***", "hides a value that could be a key"]);

    let mut unjudged = won.clone();
    unjudged["evidence"]["spec"]["watching"] = json!({});
    lab.assert_says(&unjudged, &["the build has not been judged", "This build still needs a result"]);

    let endings = [
        (json!(["validated_no_win", "inconclusive", "completed"]), "not a proved gain", "more --requests".to_owned()),
        (json!(["flagged", "accuracy", "completed"]), "does not count as a gain", "Keep your command.".to_owned()),
        (
            json!(["unvalidated", "no_budget", "boots_exhausted"]),
            "not a proved gain",
            format!("{id} --set budget.boots=8"),
        ),
        (json!(["unvalidated", "stopped", "agent_lost"]), "the session failed", format!("warmlap resume {id}")),
        (
            json!(["validated_no_win", "inconclusive", "time_exhausted"]),
            "not a proved gain",
            format!("{id} --set budget."),
        ),
        (json!([null, null, null]), "not a proved gain", "Wait for its result".to_owned()),
    ];
    for (ending, caveat, step) in endings {
        let mut report = won.clone();
        for (at, field) in ["verdict", "verdict_reason", "stop_reason"].into_iter().enumerate() {
            report[field] = ending[at].clone();
        }
        report["resume_with"] = json!((ending[2] == "boots_exhausted").then_some("budget.boots=8"));
        report["status"] = json!(if ending[2].is_null() { "running" } else { "finished" });
        lab.assert_says(&report, &[caveat, &step]);
        assert!(!lab.print(&report, "text").contains("Run this"), "{ending}");
    }
}
