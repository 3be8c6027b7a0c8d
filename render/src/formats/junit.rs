//! JUnit XML. The session and its verdict are the tests; a variant that failed in a search is a finding, and is skipped.

use std::time::Duration;

use itertools::{Itertools, chain};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use warmlap_core::history::{Outcome, Verdict};
use warmlap_core::report::Report;

use crate::opening::{Opening, Step};
use crate::safety;
use crate::words::{labelled, simulated};

fn with_message(mut status: TestCaseStatus, message: &str) -> TestCaseStatus {
    status.set_message(message);
    status
}

/// `failed_condition` is a `--fail-on` condition that holds.
pub fn report(report: &Report, failed_condition: Option<&str>) -> anyhow::Result<String> {
    let report = &report.published();
    let mut suite = TestSuite::new(format!("{}{}", report.name, simulated(report.simulated)));
    suite.set_time(Duration::try_from_secs_f64(report.spent.run_seconds)?);
    let mut add = |name: &str, status, output: &str| {
        let mut case = TestCase::new(name, status);
        case.set_classname(suite.name.clone()).set_system_out(output);
        suite.add_test_case(case);
    };
    let [error, failure] = [NonSuccessKind::Error, NonSuccessKind::Failure].map(TestCaseStatus::non_success);
    let (success, skipped) = (TestCaseStatus::success, TestCaseStatus::skipped);

    let stop = report.stop_reason.map_or("unfinished".to_owned(), |reason| reason.to_string());
    let stop = format!("{stop}: {}", report.stop_detail.as_deref().unwrap_or_default());
    let is_orderly = report.stop_reason.is_some_and(|reason| reason.is_orderly());
    add("session", if is_orderly { success() } else { with_message(error, &stop) }, &stop);

    let Opening { gain, trust, next } = Opening::of(report);
    let verdict = gain.iter().flat_map(|(_, lines)| lines).join("; ");
    let status = match (failed_condition, report.verdict) {
        (Some(condition), _) => with_message(failure, &format!("--fail-on {condition} holds; {verdict}")),
        (_, Some(Verdict::Flagged)) => with_message(failure, &verdict),
        _ if report.leaves_slo_unmet() => with_message(failure, &format!("the SLOs are unmet; {verdict}")),
        (_, None | Some(Verdict::Unvalidated)) => with_message(skipped(), &verdict),
        _ => success(),
    };
    let grounds = chain(gain, trust).map(|(label, lines)| labelled(label, &lines));
    let next = next.into_iter().map(|(Step::Advice(line) | Step::Command(line))| line);
    let trade_offs = safety::other_trade_offs(report).map(|it| labelled("Trade-off", &safety::trade_off(it)));
    add("verdict", status, &chain!(grounds, next, trade_offs, report.summary.clone()).join("\n"));

    for entry in [&report.baseline].into_iter().chain(&report.variants) {
        let why = format!("{}: {}", entry.outcome, entry.reason.as_deref().unwrap_or_default());
        let status = if entry.outcome == Outcome::Measured { success() } else { with_message(skipped(), &why) };
        let output = format!("{}\n{}", entry.launch.listing(), entry.log_tail.join("\n"));
        add(&format!("launch {}", entry.name), status, &output);
    }
    // XML 1.0 has no way to write these, and quick-junit lets them through.
    Ok(quick_junit::Report::new("warmlap").add_test_suite(suite).to_string()?.replace(['\u{FFFE}', '\u{FFFF}'], ""))
}
