//! What did I gain?

use itertools::chain;
use warmlap_core::history::{Verdict, VerdictReason};
use warmlap_core::report::Report;

use crate::verdict::{meaning, verdict_name};
use crate::words::{Row, figure};
use crate::{builds, capacity};

pub fn rows(report: &Report) -> Vec<Row> {
    if let Some(lines) = builds::finding(report) {
        return vec![("Result", lines)];
    } else if report.compares_builds() {
        let result = "none: the build has not been judged, and its series is unchanged";
        return vec![("Result", chain([result.to_owned()], report.stop_detail.clone()).collect())];
    }
    let verdict = match report.kind.has_verdict() {
        true => chain([verdict_name(report)], meaning(report)).collect(),
        false => vec![format!("none: a {} measures, and judges no change", report.kind)],
    };
    let change = report.candidate.iter().map(|candidate| candidate.change.clone()).collect();
    vec![
        ("Verdict", verdict),
        measured(report),
        (if report.verdict == Some(Verdict::ValidatedWin) { "Change" } else { "Candidate" }, change),
        ("Capacity", capacity::headline(report)),
    ]
}

/// What validation measured, or else the baseline alone.
fn measured(report: &Report) -> Row {
    let metric = report.metric.name();
    let [baseline, candidate] = [Some(&report.baseline), report.candidate.as_ref()]
        .map(|entry| figure(report, entry.and_then(|entry| entry.metrics.as_ref())));
    let span = match report.levels.len() {
        0 => format!("from {baseline} to {candidate}"),
        levels => format!("as a mean over {levels} levels of load"),
    };
    match report.gain_pct {
        Some(gain) => ("Gain", vec![format!("{gain:+.1}% in {metric}, {span}{}", caveat(report))]),
        // A gain over no good request has no size.
        None if report.verdict == Some(Verdict::ValidatedWin) => ("Gain", vec![format!("{metric} goes {span}")]),
        None => ("Baseline", Vec::from_iter((!baseline.is_empty()).then(|| format!("{baseline} in {metric}")))),
    }
}

/// A figure that has not won must never read like one that has.
fn caveat(report: &Report) -> &'static str {
    match (report.verdict, report.verdict_reason) {
        (Some(Verdict::ValidatedWin), _) | (_, Some(VerdictReason::Regression)) => "",
        (None | Some(Verdict::Unvalidated), _) | (_, Some(VerdictReason::NoGain | VerdictReason::Inconclusive)) => {
            "; this is not a proved gain"
        }
        _ => "; this does not count as a gain",
    }
}
