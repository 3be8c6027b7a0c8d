//! What was booted, for a terminal: the variants, why some were dropped, and validation's pairs.

use console::style;
use itertools::Itertools;
use warmlap_core::base::text::{abridge, shorten};
use warmlap_core::history::Outcome;
use warmlap_core::launch::failure::{FailureClass, Owner};
use warmlap_core::report::{Entry, Report};
use warmlap_core::spec::{Kind, Source};

use crate::safety;
use crate::table::Table;
use crate::words::{decimal, estimate, gain, of_pair, or_blank};

const LOG_LINES_SHOWN: usize = 3;

/// Of the launches that the search made up. Listed variants are always shown.
const MOST_TRIALS_SHOWN: usize = 12;
const MOST_TROUBLES_SHOWN: usize = 4;

/// The baseline and the listed variants, then up to `most` of the others, the best first, and how many are left.
fn entries(report: &Report, is_wanted: impl Fn(&&Entry) -> bool, most: usize) -> (Vec<&Entry>, usize) {
    let all = [&report.baseline].into_iter().chain(&report.variants).filter(is_wanted);
    let (mut listed, mut others): (Vec<_>, Vec<_>) =
        all.partition(|entry| entry.source.is_none_or(|source| source.is_listed()));
    let rank = |entry: &Entry| {
        let unmeasured = if entry.job.is_some() { -1e9 } else { -2e9 };
        entry.search_gain_pct.filter(|_| entry.outcome == Outcome::Measured).unwrap_or(unmeasured)
    };
    others.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
    listed.extend(others.drain(..most.min(others.len())));
    (listed, others.len())
}

fn and_more(count: usize) -> String {
    if count == 0 { String::new() } else { style(format!("and {count} more; --json has them all")).dim().to_string() }
}

pub fn variants(report: &Report) -> String {
    if report.kind != Kind::Tune {
        return String::new();
    }
    let (shown, hidden) = entries(report, |_| true, MOST_TRIALS_SHOWN);
    let headings = ["variant", "change", report.metric.name(), "search estimate", "tok/J", "accuracy", "outcome"];
    let mut table = Table::new(headings).dropping(&[1, 4, 5]);
    for entry in shown {
        // The search's own number, which its gains are against; `metrics` may be validation's.
        let score = report.evidence.jobs.iter().find(|job| Some(job.number) == entry.job).and_then(|job| job.score);
        let outcome = format!("{}{}", entry.outcome, or_blank(entry.failure_class.map(|class| format!(" ({class})"))));
        let is_combination = entry.source == Some(Source::Combination);
        let is_wordy = is_combination && entry.name.len() + entry.change.len() > 64;
        table.row([
            abridge(&entry.name, if is_combination { 56 } else { 28 }),
            if entry.change == entry.name || is_wordy { String::new() } else { abridge(&entry.change, 56) },
            score.map(|score| report.metric.show(score)).unwrap_or_default(),
            estimate(entry.search_gain_pct),
            decimal(entry.metrics.as_ref().and_then(|metrics| metrics.get("tokens_per_joule")), 2),
            decimal(entry.accuracy.as_ref().and_then(|accuracy| accuracy.score), 3),
            if entry.outcome == Outcome::Measured { outcome } else { style(outcome).yellow().to_string() },
        ]);
    }
    format!("{table}{}", and_more(hidden))
}

/// Why the table's skipped variants got no boot, with a line for each reason.
pub fn skipped(report: &Report) -> String {
    let (shown, _) = entries(report, |_| true, if report.kind == Kind::Tune { MOST_TRIALS_SHOWN } else { 0 });
    // The first build of a series is its own variant.
    let is_listed =
        |it: &Entry| report.kind == Kind::Tune || it.source == Some(Source::Variant) && !report.is_own_reference();
    let unbooted = shown.into_iter().filter(|it| it.outcome == Outcome::Skipped && it.job.is_none() && is_listed(it));
    let reasons = Vec::from_iter(unbooted.filter_map(|entry| Some((&entry.name, entry.reason.as_ref()?))));
    let line = |reason| {
        let names = reasons.iter().filter(|(_, own)| *own == reason).map(|(name, _)| name).join(", ");
        format!("{}: {reason}", style(names).bold())
    };
    reasons.iter().map(|&(_, reason)| reason).unique().map(line).join("\n")
}

/// Why launches were rejected or failed.
pub fn troubles(report: &Report) -> String {
    let mut lines = Vec::new();
    let is_troubled = |entry: &&Entry| {
        let is_trade_off = safety::other_trade_offs(report).any(|it| it.name == entry.name);
        !matches!(entry.outcome, Outcome::Measured | Outcome::Running)
            && (!matches!(entry.outcome, Outcome::Skipped | Outcome::Pending) || entry.job.is_some())
            && !is_trade_off
    };
    let (mut shown, hidden) = entries(report, is_troubled, MOST_TROUBLES_SHOWN);
    shown.dedup_by(|later, earlier| later.source == Some(Source::Combination) && later.reason == earlier.reason);
    for entry in shown {
        let name = if entry.source == Some(Source::Combination) { &entry.change } else { &entry.name };
        let owner = entry.failure_owner.filter(|&owner| owner != Owner::Launch);
        let excuse = owner.map(|owner| format!(" (caused by the {owner}, not by the launch)")).unwrap_or_default();
        let job = or_blank(entry.failed_job.map(|job| format!(" (job {job})")));
        lines.push(format!("{}: {}{excuse}{job}", style(name).bold(), entry.reason.as_deref().unwrap_or_default()));
        // A compiler's last lines only say that it failed.
        let is_compiled = entry.failure_class == Some(FailureClass::Build) && !entry.log_lines.is_empty();
        let tail = if is_compiled {
            entry.log_lines.iter().take(LOG_LINES_SHOWN).collect_vec()
        } else {
            entry.log_tail.iter().tail(LOG_LINES_SHOWN).collect_vec()
        };
        let tail = tail.into_iter();
        lines.extend(tail.map(|line| style(format!("  | {}", shorten(line, 150))).dim().to_string()));
        let rejected = entry.accuracy.iter().filter(|_| entry.outcome == Outcome::AccuracyRejected);
        for change in rejected.flat_map(|accuracy| &accuracy.parity.changed).rev().take(2) {
            let example = format!("  | {:?} went from {:?} to {:?}", change.prompt, change.baseline, change.reply);
            lines.push(style(example).dim().to_string());
        }
    }
    lines.push(and_more(hidden));
    lines.join("\n")
}

pub fn pairs(report: &Report) -> String {
    let Some(candidate) = report.candidate.as_ref().filter(|_| !report.is_own_reference()) else {
        return String::new();
    };
    let mut table = Table::new(["fresh pair", "baseline", "candidate", "gain", "booted first"]);
    let pairs: Vec<_> = report.evidence.pairs.iter().filter(|pair| pair.candidate == candidate.name).collect();
    for (number, pair) in (1..).zip(&pairs) {
        let [baseline, candidate] =
            [&pair.baseline_metrics, &pair.candidate_metrics].map(|metrics| of_pair(report, metrics.as_ref()));
        let first = if pair.first == pair.candidate { "candidate" } else { "baseline" };
        table.row([format!("{number}"), baseline, candidate, gain(pair.gain_pct), first.to_owned()]);
    }
    if pairs.is_empty() { String::new() } else { table.to_string() }
}
