//! A verdict's name, and what it means in plain words.

use warmlap_core::history::VerdictReason::*;
use warmlap_core::history::{Outcome, StopReason, Verdict, WonOn};
use warmlap_core::report::Report;
use warmlap_core::spec::Kind;

use super::words::after;

pub fn verdict_name(report: &Report) -> String {
    let reason = report.verdict_reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let verdict = report.verdict.map_or("none yet".to_owned(), |verdict| verdict.to_string());
    format!("{verdict}{reason}{}", if report.simulated { ", simulated" } else { "" })
}

pub fn meaning(report: &Report) -> Option<String> {
    if report.verdict == Some(Verdict::ValidatedWin) {
        let win = match (report.won_on, report.gain_pct) {
            (Some(WonOn::Slo), Some(_)) => "the new command meets the SLOs, and the baseline does not",
            (Some(WonOn::Slo), None) => "the new command serves requests within the SLOs, and the baseline serves none",
            _ => "the new command beat the baseline on fresh boots",
        };
        return Some(win.to_owned());
    }
    let name = report.candidate.as_ref().map_or("", |candidate| &candidate.name);
    let why = report.candidate.as_ref().and_then(|candidate| candidate.reason.as_deref()).unwrap_or_default();
    let is_held_back = report.candidate.as_ref().is_some_and(|candidate| candidate.outcome == Outcome::HeldBack);
    let has_failed = report.stop_reason.is_some_and(|stop| StopReason::FAILURES.contains(&stop));
    let so_far = report.verdict.is_none().then_some(Stopped);
    report.verdict_reason.or(so_far).map(|reason| match reason {
        Stopped if so_far.is_some() && report.kind == Kind::Compare => "the comparison is under way".to_owned(),
        Stopped | NoCandidate if has_failed => {
            format!("the session failed{}", after(": ", report.stop_detail.as_ref()))
        }
        NoGain => "any gain is too small to be worth having".to_owned(),
        Inconclusive => "neither a win nor a regression: the difference is within the noise".to_owned(),
        Regression => format!("on fresh boots {name} is slower than the baseline"),
        LaunchFailed if report.spent.boots == 0 => format!("{name} cannot boot: {why}"),
        Slo if is_held_back => format!("{name} is held back: {why}"),
        Accuracy | Slo | LaunchFailed | NotEngaged => format!("{name} failed on a fresh boot: {why}"),
        DropIn => format!("{name} cannot replace the baseline: {why}"),
        Unearned => format!("{name} only looks faster: {why}"),
        AccuracyNotShown => {
            format!("{name} is held back, since its answers are not shown to be as good as the baseline's")
        }
        SloUnmet => "neither the baseline nor any variant meets the SLOs".to_owned(),
        UnusableData => {
            let cause = report.stop_detail.as_ref().filter(|_| report.stop_reason == Some(StopReason::BaselineFailed));
            format!("there is nothing to compare with{}", after(": ", cause))
        }
        NoCandidate if report.variants.is_empty() => "there was no variant to try".to_owned(),
        NoCandidate if !report.trade_offs.is_empty() => "what looked faster was held back".to_owned(),
        NoCandidate if report.baseline.outcome == Outcome::SloRejected => {
            "no variant both met the SLOs and answered correctly".to_owned()
        }
        NoCandidate => "no variant was faster and passed every check".to_owned(),
        NoBudget | Stopped if report.kind == Kind::Compare => "the comparison did not finish".to_owned(),
        NoBudget if name.is_empty() => "the budget ended before anything was found".to_owned(),
        NoBudget => format!("{name} looked best, but the budget left too few boots to prove it"),
        Stopped if name.is_empty() => "nothing has been validated".to_owned(),
        Stopped => format!("{name} looks best so far, but is not validated"),
    })
}
