//! The report as text. It ends with what matters most: the verdict, the accuracy and the command.

use console::style;
use warmlap_core::launch::PORT;
use warmlap_core::metrics::Metrics;
use warmlap_core::planner::{Outcome, Verdict, VerdictReason};
use warmlap_core::report::{Entry, Report};
use warmlap_core::text::{abridge, count, shorten};
use warmlap_core::units::clock;

use super::Table;
use super::measurements::{in_words, scores};

const LOG_LINES_SHOWN: usize = 3;

pub fn report(report: &Report) -> String {
    let warnings =
        report.warnings.iter().map(|warning| format!("{} {warning}\n", style("warning:").yellow())).collect();
    let sections = [
        heading(report),
        variants(report),
        troubles(report),
        pairs(report),
        sweep(report),
        accuracy(report),
        warnings,
        conclusion(report),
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

fn figure(report: &Report, metrics: Option<&Metrics>) -> String {
    metrics
        .and_then(|metrics| metrics.get(report.metric.name()))
        .map(|value| report.metric.show(value))
        .unwrap_or_default()
}

fn entries(report: &Report) -> impl Iterator<Item = &Entry> {
    [&report.baseline].into_iter().chain(&report.variants)
}

fn variants(report: &Report) -> String {
    let mut table = Table::new(["variant", "change", report.metric.name(), "one boot", "tok/J", "accuracy", "outcome"])
        .dropping(&[1, 4, 5]);
    for entry in entries(report) {
        // The search's own number, which its gains are against; `metrics` may be validation's.
        let score = report.evidence.jobs.iter().find(|job| Some(job.number) == entry.job).and_then(|job| job.score);
        let outcome = entry
            .failure_class
            .map_or_else(|| entry.outcome.to_string(), |class| format!("{} ({class})", entry.outcome));
        table.row([
            abridge(&entry.name, 28),
            if entry.change == entry.name { String::new() } else { abridge(&entry.change, 36) },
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
    table.to_string()
}

/// Why launches were rejected or failed.
fn troubles(report: &Report) -> String {
    let mut lines = Vec::new();
    for entry in entries(report).filter(|entry| {
        entry.outcome != Outcome::Measured && (entry.outcome != Outcome::Skipped || entry.job.is_some())
    }) {
        lines.push(format!("{}: {}", style(&entry.name).bold(), entry.reason.as_deref().unwrap_or_default()));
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

fn sweep(report: &Report) -> String {
    let has_winner = report.verdict == Verdict::ValidatedWin;
    let mut table = Table::new(["concurrency", "baseline", "median TPOT", "winner", "median TPOT", "error"]);
    for point in &report.sweep {
        let arm = |metrics: Option<&Metrics>| {
            [
                figure(report, metrics),
                metrics
                    .and_then(|metrics| metrics.get("median_tpot_ms"))
                    .map(|ms| format!("{ms:.1} ms"))
                    .unwrap_or_default(),
            ]
        };
        let error = point
            .errors
            .iter()
            .next()
            .map(|(name, error)| shorten(&format!("{name}: {error}"), 80))
            .unwrap_or_default();
        let arms = [arm(point.baseline.as_ref()), arm(point.best.as_ref().filter(|_| has_winner))].concat();
        table.row([point.concurrency.to_string()].into_iter().chain(arms).chain([error]));
    }
    if report.sweep.is_empty() { String::new() } else { table.to_string() }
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

/// What to run now, if the baseline was measured and can be trusted.
fn advice(report: &Report) -> Option<String> {
    let best = &report.best.launch;
    let heading = match report.baseline.outcome {
        _ if report.verdict == Verdict::ValidatedWin => "Run this",
        Outcome::Measured => "Keep your command",
        Outcome::SloRejected => {
            let meeting = report.variants.iter().filter(|entry| entry.outcome == Outcome::Measured);
            let best = meeting.max_by(|a, b| {
                a.search_gain_pct.unwrap_or_default().total_cmp(&b.search_gain_pct.unwrap_or_default())
            })?;
            return Some(format!(
                "\nYour command misses an SLO. In one boot, {} met them all:\n\n  {}",
                best.name, best.launch.command
            ));
        }
        _ => return None,
    };
    let notes: Vec<String> = [
        best.image.as_ref().map(|image| format!("in the image {image}")),
        best.instances.map(|instances| format!("{instances} times, each on its own GPUs and port")),
        best.command.contains(PORT).then(|| format!("with your port for {PORT}")),
        best.command.contains("***").then(|| "with your keys for ***".to_owned()),
    ]
    .into_iter()
    .flatten()
    .collect();
    Some(format!(
        "\n{}:\n\n  {}",
        [heading.to_owned()].into_iter().chain(notes).collect::<Vec<_>>().join(", "),
        best.command
    ))
}

fn conclusion(report: &Report) -> String {
    let name = report
        .verdict_reason
        .map_or_else(|| report.verdict.to_string(), |reason| format!("{} ({reason})", report.verdict));
    let name = if report.verdict == Verdict::ValidatedWin { style(name).green() } else { style(name).yellow() };
    let label = if report.simulated { ", simulated" } else { "" };
    let mut lines = vec![format!("Verdict   {}{label}", name.bold())];
    lines.extend(verdict_sentences(report).iter().map(|sentence| format!("          {sentence}")));

    let judged = report.candidate.as_ref().unwrap_or(&report.baseline);
    lines.push(match &judged.accuracy {
        Some(accuracy) => {
            let finding = if accuracy.passed { "passed" } else { "failed" };
            let who = if report.candidate.is_some() { "it" } else { "the baseline" };
            format!("Accuracy  {who} {finding} {}: {}", accuracy.task, accuracy.reason)
        }
        None => "Accuracy  not checked".to_owned(),
    });
    lines.extend(advice(report));
    lines.join("\n")
}

fn verdict_sentences(report: &Report) -> Vec<String> {
    let name = report.candidate.as_ref().map_or("", |candidate| &candidate.name);
    let pairs = report.evidence.pairs.iter().filter(|pair| pair.candidate == name).count();
    let measured = report.gain_pct.zip(report.gain_ci95_pct).map(|(gain, [low, high])| {
        let [baseline, candidate] = [Some(&report.baseline), report.candidate.as_ref()]
            .map(|entry| figure(report, entry.and_then(|e| e.metrics.as_ref())));
        [
            format!("{name} gains {gain:+.1}% in {}, from {baseline} to {candidate}", report.metric.name()),
            format!("95% interval {low:+.1}% to {high:+.1}%, from {} of fresh boots", count(pairs, "pair")),
        ]
    });
    let why = report.candidate.as_ref().and_then(|candidate| candidate.reason.as_deref()).unwrap_or_default();
    let meaning = report.verdict_reason.map(|reason| match reason {
        VerdictReason::NoGain => "any gain is too small to be worth having".to_owned(),
        VerdictReason::Inconclusive => "these pairs were too few or too noisy to tell".to_owned(),
        VerdictReason::Regression => "on fresh boots it is slower than the baseline".to_owned(),
        VerdictReason::Accuracy | VerdictReason::Slo | VerdictReason::LaunchFailed | VerdictReason::NotEngaged => {
            format!("{name} did not hold on a fresh boot: {why}")
        }
        VerdictReason::UnusableData => {
            "the baseline failed twice in validation, so there is nothing to compare with".to_owned()
        }
        VerdictReason::NoCandidate if report.variants.is_empty() => "there was nothing to try".to_owned(),
        VerdictReason::NoCandidate => "no variant was both faster and right".to_owned(),
        VerdictReason::NoBudget if name.is_empty() => "the budget ended before anything was found".to_owned(),
        VerdictReason::NoBudget => format!("{name} looked best, but the budget left too few boots to prove it"),
        VerdictReason::Stopped if name.is_empty() => "nothing has been validated".to_owned(),
        VerdictReason::Stopped => format!("{name} looks best so far, but is not validated"),
    });
    measured.into_iter().flatten().chain(meaning).collect()
}
