//! The report as text. It ends with what matters most: the verdict, the accuracy and the command.

use console::style;
use warmlap_core::metrics::Metrics;
use warmlap_core::planner::Outcome;
use warmlap_core::report::{Entry, Report};
use warmlap_core::spec::{Kind, Source};
use warmlap_core::text::{abridge, count, shorten};
use warmlap_core::units::clock;

use super::measurements::{in_words, scores};
use super::{Table, findings, insight, verdict};

const LOG_LINES_SHOWN: usize = 3;

/// Of the launches that the search made up. Listed variants are always shown.
const MOST_TRIALS_SHOWN: usize = 12;
const MOST_TROUBLES_SHOWN: usize = 4;

pub fn report(report: &Report) -> String {
    let warnings =
        report.warnings.iter().map(|warning| format!("{} {warning}\n", style("warning:").yellow())).collect();
    let sections = [
        heading(report),
        variants(report),
        troubles(report),
        findings::explanation(report),
        findings::pareto(report),
        pairs(report),
        findings::sweep(report),
        insight::profile(report),
        insight::roofline(report),
        insight::origins(report),
        accuracy(report),
        warnings,
        verdict::conclusion(report),
    ];
    let sections: Vec<&str> =
        sections.iter().map(|section| section.trim_end()).filter(|section| !section.is_empty()).collect();
    format!("\n{}", sections.join("\n\n"))
}

fn heading(report: &Report) -> String {
    let evidence = &report.evidence;
    let version = evidence.engine_version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    let place = evidence.node.as_ref().map(|node| match evidence.gpus.len() {
        0 => format!(" on {} ({}, {})", node.name, node.cpu, count(node.cores, "core")),
        gpus => format!(" on {} ({gpus} × {})", node.name, node.hardware()),
    });
    let ending = match (report.stop_reason, &report.stop_detail) {
        (Some(reason), Some(detail)) => format!("stopped with {reason}: {detail}"),
        _ => format!("still {}", report.status),
    };
    format!(
        "{}{}: {}{version}{}\n{}\n{} in {}; {ending}",
        style(&report.name).bold(),
        if report.simulated { " (simulated)" } else { "" },
        evidence.engine,
        place.unwrap_or_default(),
        evidence.workload,
        count(report.spent.boots, "boot"),
        clock(report.spent.run_seconds),
    )
}

pub fn figure(report: &Report, metrics: Option<&Metrics>) -> String {
    metrics
        .and_then(|metrics| metrics.get(report.metric.name()))
        .map(|value| report.metric.show(value))
        .unwrap_or_default()
}

/// The baseline and the listed variants, then up to `most` of the others, the best first, and how many are left.
fn entries(report: &Report, is_wanted: impl Fn(&&Entry) -> bool, most: usize) -> (Vec<&Entry>, usize) {
    let all = [&report.baseline].into_iter().chain(&report.variants).filter(is_wanted);
    let (mut listed, mut others): (Vec<_>, Vec<_>) =
        all.partition(|entry| entry.source.is_none_or(|source| source.is_listed()));
    let rank = |entry: &Entry| {
        entry.search_gain_pct.filter(|_| entry.outcome == Outcome::Measured).unwrap_or(if entry.job.is_some() {
            -1e9
        } else {
            -2e9
        })
    };
    others.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
    listed.extend(others.drain(..most.min(others.len())));
    (listed, others.len())
}

fn and_more(count: usize) -> String {
    if count == 0 { String::new() } else { style(format!("and {count} more; --json has them all")).dim().to_string() }
}

fn variants(report: &Report) -> String {
    if report.kind != Kind::Tune {
        return String::new();
    }
    let (shown, hidden) = entries(report, |_| true, MOST_TRIALS_SHOWN);
    let mut table =
        Table::new(["variant", "change", report.metric.name(), "in search", "tok/J", "accuracy", "outcome"])
            .dropping(&[1, 4, 5]);
    for entry in shown {
        // The search's own number, which its gains are against; `metrics` may be validation's.
        let score = report.evidence.jobs.iter().find(|job| Some(job.number) == entry.job).and_then(|job| job.score);
        let outcome = entry
            .failure_class
            .map_or_else(|| entry.outcome.to_string(), |class| format!("{} ({class})", entry.outcome));
        table.row([
            abridge(&entry.name, 28),
            if entry.change == entry.name { String::new() } else { abridge(&entry.change, 56) },
            score.map(|score| report.metric.show(score)).unwrap_or_default(),
            entry.search_gain_pct.map(|gain| format!("{gain:+.1}%")).unwrap_or_default(),
            entry
                .metrics
                .as_ref()
                .and_then(|metrics| metrics.get("tokens_per_joule"))
                .map(|value| format!("{value:.2}"))
                .unwrap_or_default(),
            entry
                .accuracy
                .as_ref()
                .and_then(|accuracy| accuracy.score)
                .map(|score| format!("{score:.3}"))
                .unwrap_or_default(),
            if entry.outcome == Outcome::Measured { outcome } else { style(outcome).yellow().to_string() },
        ]);
    }
    format!("{table}{}", and_more(hidden))
}

/// Why launches were rejected or failed.
fn troubles(report: &Report) -> String {
    let mut lines = Vec::new();
    let is_troubled = |entry: &&Entry| {
        entry.outcome != Outcome::Measured && (entry.outcome != Outcome::Skipped || entry.job.is_some())
    };
    let (mut shown, hidden) = entries(report, is_troubled, MOST_TROUBLES_SHOWN);
    shown.dedup_by(|later, earlier| later.source == Some(Source::Combination) && later.reason == earlier.reason);
    for entry in shown {
        let name = if entry.source == Some(Source::Combination) { &entry.change } else { &entry.name };
        lines.push(format!("{}: {}", style(name).bold(), entry.reason.as_deref().unwrap_or_default()));
        let tail = &entry.log_tail[entry.log_tail.len().saturating_sub(LOG_LINES_SHOWN)..];
        lines.extend(tail.iter().map(|line| style(format!("  | {}", shorten(line, 150))).dim().to_string()));
        let changed = entry
            .accuracy
            .iter()
            .filter(|_| entry.outcome == Outcome::AccuracyRejected)
            .flat_map(|accuracy| &accuracy.parity.changed);
        let examples = changed
            .rev()
            .take(2)
            .map(|change| format!("  | {:?} went from {:?} to {:?}", change.prompt, change.baseline, change.reply));
        lines.extend(examples.map(|example| style(example).dim().to_string()));
    }
    lines.push(and_more(hidden));
    lines.join("\n")
}

fn pairs(report: &Report) -> String {
    let Some(candidate) = &report.candidate else { return String::new() };
    let mut table = Table::new(["fresh pair", "baseline", "candidate", "gain", "booted first"]);
    let pairs: Vec<_> = report.evidence.pairs.iter().filter(|pair| pair.candidate == candidate.name).collect();
    for (number, pair) in (1..).zip(&pairs) {
        let [baseline, candidate] =
            [&pair.baseline_metrics, &pair.candidate_metrics].map(|metrics| figure(report, metrics.as_ref()));
        table.row([
            format!("{number}"),
            baseline,
            candidate,
            format!("{:+.1}%", pair.gain_pct),
            if pair.first == pair.candidate { "candidate" } else { "baseline" }.to_owned(),
        ]);
    }
    if pairs.is_empty() { String::new() } else { table.to_string() }
}

/// Every score of the baseline and the candidate, where there is more to say than parity's one line.
fn accuracy(report: &Report) -> String {
    let describe = |entry: &Entry| {
        let accuracy = entry.accuracy.as_ref().filter(|accuracy| accuracy.scores.len() > 1)?;
        let counts = accuracy.counts.map(|counts| format!(": {}", in_words(counts))).unwrap_or_default();
        Some(format!("{}{counts}\n{}", style(&entry.name).bold(), scores(&accuracy.scores)))
    };
    [&report.baseline].into_iter().chain(&report.candidate).filter_map(describe).collect::<Vec<_>>().join("\n")
}
