//! Whether a launch can replace the baseline, and at what cost, in the words that every summary shares.

use itertools::{Itertools, chain};
use warmlap_core::base::text::{abridge, count};
use warmlap_core::history::{Check, CheckResult, Verdict};
use warmlap_core::measure::abilities::Ability;
use warmlap_core::measure::accuracy::harm::Harm;
use warmlap_core::measure::accuracy::{Accuracy, TaskName};
use warmlap_core::report::{Entry, LevelGain, Report, SideEffect, SloStanding, SloValue, TradeOff};

use super::words::{Row, after, or_blank};

/// A row with nothing to say has no lines.
pub fn rows(report: &Report) -> Vec<Row> {
    let of_candidate = |lines: fn(&Entry) -> Vec<String>| report.candidate.as_ref().map(lines).unwrap_or_default();
    vec![
        ("Accuracy", chain(accuracy(report), answers(report)).collect()),
        ("Checks", of_candidate(checks)),
        ("Drop-in", of_candidate(drop_in)),
        ("Levels", report.levels.iter().map(|it| level(report, it)).collect()),
        ("Slower", report.side_effects.iter().map(side_effect).collect()),
        ("SLOs", report.slos.iter().map(slo).collect()),
    ]
}

/// What a gain comes with, for a line that has little room.
pub fn in_brief(report: &Report) -> Vec<String> {
    let slower = report.side_effects.first().map(|it| format!("{} {:+.0}%", it.metric.name(), it.change_pct));
    let finding = report.candidate.as_ref().and_then(|entry| finding(entry.accuracy.as_ref()?));
    let answers = (finding == Some(Harm::NotShown)).then(|| "answers not shown to be as good".to_owned());
    let slos = report.leaves_slo_unmet().then(|| "SLOs unmet".to_owned());
    let trade_offs = (!report.trade_offs.is_empty()).then(|| count(report.trade_offs.len(), "trade-off"));
    let fleet = report.capacity.as_ref().and_then(|capacity| capacity.summary.clone());
    chain!(fleet, slos, slower, answers, trade_offs).collect()
}

/// A failed gate is harm, however close the next tokens are.
pub fn finding(accuracy: &Accuracy) -> Option<Harm> {
    let found = accuracy.assurance.finding.filter(|_| accuracy.task != TaskName::None)?;
    Some(if accuracy.passed { found } else { Harm::Harmed })
}

/// Such as "passed parity". A gate that is passed shows no more than that it found nothing.
fn gate(accuracy: &Accuracy) -> String {
    match (accuracy.passed, finding(accuracy)) {
        (false, _) if accuracy.parity.failed > 0 => format!("did not complete {}", accuracy.task),
        (false, _) => format!("failed {}", accuracy.task),
        (true, Some(Harm::NotShown | Harm::Harmed)) => format!("showed no clear fault in {}", accuracy.task),
        (true, _) => format!("passed {}", accuracy.task),
    }
}

/// Absent where the answers failed on their finding, which `answers` tells.
fn accuracy(report: &Report) -> Option<String> {
    let (who, judged) = report.candidate.as_ref().map_or(("baseline", &report.baseline), |it| ("candidate", it));
    let Some(accuracy) = judged.accuracy.as_ref().filter(|it| it.task != TaskName::None) else {
        return Some("not checked".to_owned());
    };
    let is_told = report.candidate.is_some() && accuracy.assurance.grounds.as_ref() == Some(&accuracy.reason);
    (!is_told || finding(accuracy).is_none()).then(|| format!("the {who} {}: {}", gate(accuracy), accuracy.reason))
}

fn answers(report: &Report) -> Option<String> {
    let candidate = report.candidate.as_ref()?;
    let accuracy = candidate.accuracy.as_ref()?;
    let claim = match finding(accuracy)? {
        Harm::Harmless if report.pairs_of(candidate) == 0 => "were as good as the baseline's in the search",
        Harm::Harmless => "are as good as the baseline's",
        Harm::NotShown => "are not shown to be as good as the baseline's",
        Harm::Harmed => "are worse than the baseline's",
    };
    Some(format!("its answers {claim}{}", after(": ", accuracy.assurance.grounds.as_ref())))
}

/// A line for each result, the worst first.
fn by_result(feats: impl Iterator<Item = (CheckResult, &'static str)>) -> Vec<String> {
    let feats = feats.collect_vec();
    let line = |(result, lead)| {
        let own = feats.iter().filter(|(found, _)| *found == result).map(|(_, feat)| feat).join(", ");
        (!own.is_empty()).then(|| format!("{lead} {own}"))
    };
    let leads =
        [(CheckResult::Failed, "fails to"), (CheckResult::NotShown, "not shown to"), (CheckResult::Held, "shown to")];
    leads.into_iter().filter_map(line).collect()
}

fn checks(entry: &Entry) -> Vec<String> {
    by_result(entry.checks.iter().filter_map(|(check, &result)| {
        let feat = match check {
            // These have rows of their own.
            Check::Accuracy | Check::Harmless => return None,
            Check::DropIn if !entry.drop_in.is_empty() => return None,
            Check::DropIn => "do all that the baseline can",
            Check::SameWork => "process as many tokens",
            Check::Streaming => "stream steadily",
            Check::Slo => "meet the SLOs",
            Check::GoodRequests => "serve requests within the SLOs",
            Check::SloMargin => "clear the SLOs beyond noise",
            Check::NoWorse => "keep its latency tails in bounds",
            Check::RealWork => "owe its gain to real work",
            Check::Levels => "hold at every load level",
        };
        Some((result, feat))
    }))
}

fn drop_in(entry: &Entry) -> Vec<String> {
    by_result(entry.drop_in.iter().map(|(ability, &result)| {
        let feat = match ability {
            Ability::Context => "serve long prompts",
            Ability::Tools => "make tool calls",
            Ability::Json => "follow a JSON schema",
            Ability::Load => "serve every load that the baseline serves",
        };
        (result, feat)
    }))
}

fn level(
    report: &Report,
    LevelGain { concurrency, baseline, candidate, gain_pct, gain_ci95_pct }: &LevelGain,
) -> String {
    let values = chain(baseline, candidate).map(|&value| report.metric.show(value)).join(" → ");
    let gain = or_blank(gain_pct.map(|gain| format!(", {gain:+.1}%")));
    format!("at concurrency {concurrency}: {values}{gain}{}", in_brackets(*gain_ci95_pct))
}

fn in_brackets(interval: Option<[f64; 2]>) -> String {
    or_blank(interval.map(|[low, high]| format!(" (95% interval {low:+.1}% to {high:+.1}%)")))
}

fn side_effect(SideEffect { metric, change_pct, ci95_pct }: &SideEffect) -> String {
    format!("{} rises {change_pct:.1}%{}", metric.name(), in_brackets(*ci95_pct))
}

fn slo(SloStanding { metric, bound, baseline, candidate }: &SloStanding) -> String {
    let arm = |SloValue { name, value, margin_pct, .. }: &SloValue| {
        let standing = value.zip(*margin_pct).map(|(value, margin)| match margin < 0.0 {
            true => format!("{} (misses by {:.1}%)", metric.show(value), -margin),
            false => format!("{} ({margin:.1}% to spare)", metric.show(value)),
        });
        format!("{} {}", abridge(name, 28), standing.as_deref().unwrap_or("not measurable"))
    };
    let (arms, sign) = (|| chain(baseline, candidate), if metric.is_lower_better() { '≤' } else { '≥' });
    let requests = arms().filter_map(|it| Some(format!("{:.0}", it.requests?))).dedup().join(" and ");
    let sample = Some(requests).filter(|it| metric.is_latency() && !it.is_empty());
    let sample = or_blank(sample.map(|requests| format!("; {requests} requests a round")));
    let arms = if arms().next().is_some() { arms().map(arm).join(", ") } else { "not measured".to_owned() };
    format!("{} {sign} {bound}: {arms}{sample}", metric.name())
}

/// Whether the verdict tells of it already.
pub fn is_the_verdicts(report: &Report, trade_off: &TradeOff) -> bool {
    report.verdict.is_some_and(|verdict| verdict != Verdict::Unvalidated)
        && report.candidate.as_ref().is_some_and(|it| it.name == trade_off.name)
}

pub fn other_trade_offs(report: &Report) -> impl Iterator<Item = &TradeOff> {
    report.trade_offs.iter().filter(|it| !is_the_verdicts(report, it))
}

/// The gain, its cost, and how to accept it.
pub fn trade_off(trade_off: &TradeOff) -> [String; 3] {
    let TradeOff { name, gain_pct, cost, accept_with, .. } = trade_off;
    let gain = match trade_off.validated {
        true => format!("{name} gains {gain_pct:.1}% on fresh boots"),
        false => format!("{name} may gain {gain_pct:.1}%, which is only the search's estimate"),
    };
    [gain, format!("but {cost}"), format!("to accept that, run again with --set {accept_with}")]
}
