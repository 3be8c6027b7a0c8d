//! The end of a report: the verdict, the accuracy and the command.

use console::style;
use warmlap_core::launch::PORT;
use warmlap_core::planner::{Outcome, Verdict, VerdictReason, WonOn};
use warmlap_core::report::Report;
use warmlap_core::spec::Kind;
use warmlap_core::text::count;

use super::report::figure;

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
                "\nYour command misses an SLO. In the search, {} met them all, which is not validated:\n\n  {}",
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

pub fn conclusion(report: &Report) -> String {
    if !report.kind.has_verdict() {
        return report.baseline.accuracy.iter().map(|accuracy| format!("Accuracy  {}", accuracy.reason)).collect();
    }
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

pub fn verdict_sentences(report: &Report) -> Vec<String> {
    let name = report.candidate.as_ref().map_or("", |candidate| &candidate.name);
    let pairs = report.evidence.pairs.iter().filter(|pair| pair.candidate == name).count();
    let measured = report.gain_pct.map(|gain| {
        let [baseline, candidate] = [Some(&report.baseline), report.candidate.as_ref()]
            .map(|entry| figure(report, entry.and_then(|e| e.metrics.as_ref())));
        let verb = if gain < 0.0 { "loses" } else { "gains" };
        let interval = report
            .gain_ci95_pct
            .map_or("no interval".to_owned(), |[low, high]| format!("95% interval {low:+.1}% to {high:+.1}%"));
        [
            format!("{name} {verb} {:.1}% in {}, from {baseline} to {candidate}", gain.abs(), report.metric.name()),
            format!("{interval}, from {} of fresh boots", count(pairs, "pair")),
        ]
    });
    let remedy = (report.won_on == Some(WonOn::Slo))
        .then(|| "it wins because it meets the SLOs, and the baseline does not".to_owned());
    let detectable = report.detectable_pct.filter(|_| report.verdict == Verdict::ValidatedNoWin);
    let detectable =
        detectable.map(|effect| format!("the smallest effect that it could have seen is about {effect:.1}%"));
    let why = report.candidate.as_ref().and_then(|candidate| candidate.reason.as_deref()).unwrap_or_default();
    let meaning = report.verdict_reason.map(|reason| match reason {
        VerdictReason::NoGain => "any gain is too small to be worth having".to_owned(),
        VerdictReason::Inconclusive => "neither a win nor a regression: the difference is within the noise".to_owned(),
        VerdictReason::Regression => "on fresh boots it is slower than the baseline".to_owned(),
        VerdictReason::LaunchFailed if report.spent.boots == 0 => format!("{name} cannot boot: {why}"),
        VerdictReason::Accuracy | VerdictReason::Slo | VerdictReason::LaunchFailed | VerdictReason::NotEngaged => {
            format!("{name} did not hold on a fresh boot: {why}")
        }
        VerdictReason::UnusableData => {
            "the baseline failed twice in validation, so there is nothing to compare with".to_owned()
        }
        VerdictReason::NoCandidate if report.variants.is_empty() => "there was nothing to try".to_owned(),
        VerdictReason::NoCandidate if report.baseline.outcome == Outcome::SloRejected => {
            "no launch that was tried both met the SLOs and was right".to_owned()
        }
        VerdictReason::NoCandidate => "no variant was both faster and right".to_owned(),
        VerdictReason::NoBudget | VerdictReason::Stopped if report.kind == Kind::Compare => {
            "the comparison did not finish".to_owned()
        }
        VerdictReason::NoBudget if name.is_empty() => "the budget ended before anything was found".to_owned(),
        VerdictReason::NoBudget => format!("{name} looked best, but the budget left too few boots to prove it"),
        VerdictReason::Stopped if name.is_empty() => "nothing has been validated".to_owned(),
        VerdictReason::Stopped => format!("{name} looks best so far, but is not validated"),
    });
    measured.into_iter().flatten().chain(remedy).chain(meaning).chain(detectable).collect()
}
