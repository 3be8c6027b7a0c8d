//! The end of a report: the verdict, its grounds and costs, and the command.

use console::style;
use itertools::{Itertools, chain};
use warmlap_core::base::text::count;
use warmlap_core::deployed::Patch;
use warmlap_core::history::VerdictReason::*;
use warmlap_core::history::{Outcome, StopReason, Verdict, WonOn};
use warmlap_core::launch::Printed;
use warmlap_core::measure::accuracy::TaskName;
use warmlap_core::report::{Entry, Report};
use warmlap_core::spec::Kind;

use super::words::{after, figure, interval, labelled};
use super::{builds, safety};

const PATCH_LINES_SHOWN: usize = 20;

/// What to run now, if the baseline was measured and can be trusted.
fn advice(report: &Report) -> Option<String> {
    let best = &report.best.launch;
    let heading = match report.baseline.outcome {
        _ if report.verdict == Some(Verdict::ValidatedWin) => "Run this",
        Outcome::Measured => "Keep your command",
        Outcome::SloRejected => {
            let meeting = report.variants.iter().filter(|entry| entry.outcome == Outcome::Measured);
            let gain = |entry: &Entry| entry.search_gain_pct.unwrap_or_default();
            let Entry { name, launch, .. } = meeting.max_by(|a, b| gain(a).total_cmp(&gain(b)))?;
            let finding = format!("In the search, {name} met them all, which is not validated");
            return Some(format!("\nYour command misses an SLO. {finding}:\n\n{}", indented(launch)));
        }
        _ => return None,
    };
    if !best.parts.is_empty() {
        let heading = heading.replace("command", "deployment");
        return Some(format!("\n{heading}. `warmlap export` fills in the addresses:\n\n{}", indented(best)));
    }
    let mut notes = chain!(
        [heading.to_owned()],
        best.image.as_ref().map(|image| format!("in the image {image}")),
        best.instances.map(|instances| format!("{instances} times, each on its own GPUs and port")),
        best.command.contains(":?}\"").then(|| "with your keys in the variables that it names".to_owned()),
    );
    Some(format!("\n{}:\n\n  {}", notes.join(", "), best.command))
}

fn coloured<'a>(diff: impl Iterator<Item = &'a str>) -> String {
    let lines = diff.map(|line| match line.chars().next() {
        Some('+') => format!("  {}", style(line).green()),
        Some('-') => format!("  {}", style(line).red()),
        _ => format!("  {line}"),
    });
    lines.collect_vec().join("\n")
}

/// The start of each of the winner's patches to the engine.
fn source_patches(report: &Report) -> Option<String> {
    let patches = Some(report.best.exact.launch.patches()).filter(|patches| !patches.is_empty())?;
    let each = patches.iter().map(|patch| {
        let more = patch.text.lines().count().checked_sub(PATCH_LINES_SHOWN + 1).map(|_| "\n  …").unwrap_or_default();
        format!(
            "It has the patch {}:\n\n{}{more}\n",
            patch.name(),
            coloured(patch.text.lines().take(PATCH_LINES_SHOWN))
        )
    });
    let ways = format!(
        "`warmlap export {} --out DIR` writes a script that builds and starts it, and `--format patch` the patch alone.",
        report.id
    );
    Some(format!("\n{}", each.chain([ways]).join("\n")))
}

/// The change to the launch file, if it has one.
fn patch(report: &Report) -> Option<String> {
    let Patch { file, diff, refusal, notes, .. } = report.patch.as_ref().filter(|it| !it.is_empty())?;
    let way = format!("In the folder of {file}, run: warmlap export {} --format patch | patch -p1", report.id);
    let shown = (!diff.is_empty()).then(|| format!("Or change {file}:\n\n{}\n", coloured(diff.lines())));
    Some(format!("\n{}", chain!(shown, notes.clone(), [refusal.clone().unwrap_or(way)]).join("\n")))
}

/// Its command, or those of its parts.
pub fn indented(launch: &Printed) -> String {
    if launch.parts.is_empty() {
        format!("  {}", launch.command)
    } else {
        launch.listing().lines().map(|it| format!("  {it}")).join("\n")
    }
}

pub fn verdict_name(report: &Report) -> String {
    let reason = report.verdict_reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let verdict = report.verdict.map_or("none yet".to_owned(), |verdict| verdict.to_string());
    format!("{verdict}{reason}{}", if report.simulated { ", simulated" } else { "" })
}

pub fn conclusion(report: &Report) -> String {
    if let Some(mut lines) = builds::finding(report) {
        lines[0] = style(&lines[0]).bold().to_string();
        return labelled("Result", &lines);
    } else if !report.kind.has_verdict() {
        return report.baseline.accuracy.iter().map(|accuracy| format!("Accuracy  {}", accuracy.reason)).collect();
    }
    let name = verdict_name(report);
    let name = if report.verdict == Some(Verdict::ValidatedWin) { style(name).green() } else { style(name).yellow() };
    let verdict = chain([name.bold().to_string()], verdict_sentences(report)).collect();

    let judged = report.candidate.as_ref().unwrap_or(&report.baseline);
    let who = if report.candidate.is_some() { "it" } else { "the baseline" };
    let accuracy = judged.accuracy.as_ref().filter(|accuracy| accuracy.task != TaskName::None);
    let accuracy = accuracy.map_or("not checked".to_owned(), |it| format!("{who} {}: {}", safety::gate(it), it.reason));
    let rows = chain([("Verdict", verdict), ("Accuracy", vec![accuracy])], safety::rows(report));
    let rows = rows.chain([("Earlier", builds::earlier(report))].into_iter().filter(|(_, lines)| !lines.is_empty()));
    chain!(rows.map(|(label, lines)| labelled(label, &lines)), advice(report), source_patches(report), patch(report))
        .join("\n")
}

pub fn verdict_sentences(report: &Report) -> Vec<String> {
    let name = report.candidate.as_ref().map_or("", |candidate| &candidate.name);
    let pairs = count(report.candidate.as_ref().map_or(0, |candidate| report.pairs_of(candidate)), "pair");
    let [baseline, candidate] = [Some(&report.baseline), report.candidate.as_ref()]
        .map(|entry| figure(report, entry.and_then(|e| e.metrics.as_ref())));
    let metric = report.metric.name();
    let measured = match report.gain_pct {
        Some(gain) => {
            let verb = if gain < 0.0 { "loses" } else { "gains" };
            let span = match report.levels.len() {
                0 => format!("from {baseline} to {candidate}"),
                levels => format!("as a mean over {levels} levels of load"),
            };
            vec![
                format!("{name} {verb} {:.1}% in {metric}, {span}", gain.abs()),
                format!("{}, from {pairs} of fresh boots", interval(report)),
            ]
        }
        // A gain over no good request has no size.
        None if report.verdict == Some(Verdict::ValidatedWin) => {
            vec![format!("{name} takes {metric} from {baseline} to {candidate}, in {pairs} of fresh boots")]
        }
        None => Vec::new(),
    };
    let remedy = (report.won_on == Some(WonOn::Slo)).then(|| match report.gain_pct {
        Some(_) => "it wins because it meets the SLOs, and the baseline does not".to_owned(),
        None => "it wins because it serves requests within the SLOs, and the baseline serves none".to_owned(),
    });
    let detectable = report.detectable_pct.filter(|_| matches!(report.verdict_reason, Some(NoGain | Inconclusive)));
    let detectable =
        detectable.map(|effect| format!("the smallest effect that it could have seen is about {effect:.1}%"));
    let why = report.candidate.as_ref().and_then(|candidate| candidate.reason.as_deref()).unwrap_or_default();
    let is_held_back = report.candidate.as_ref().is_some_and(|candidate| candidate.outcome == Outcome::HeldBack);
    let so_far = report.verdict.is_none().then_some(Stopped);
    let meaning = report.verdict_reason.or(so_far).map(|reason| match reason {
        Stopped if so_far.is_some() && report.kind == Kind::Compare => "the comparison is under way".to_owned(),
        NoGain => "any gain is too small to be worth having".to_owned(),
        Inconclusive => "neither a win nor a regression: the difference is within the noise".to_owned(),
        Regression => "on fresh boots it is slower than the baseline".to_owned(),
        LaunchFailed if report.spent.boots == 0 => format!("{name} cannot boot: {why}"),
        Slo if is_held_back => format!("{name} is held back: {why}"),
        Accuracy | Slo | LaunchFailed | NotEngaged => format!("{name} did not hold on a fresh boot: {why}"),
        DropIn => format!("{name} cannot replace the baseline: {why}"),
        Unearned => format!("{name} only looks faster: {why}"),
        AccuracyNotShown => format!("{name} is held back, since its answers are not shown to hold"),
        SloUnmet => "neither the baseline nor any launch that was tried meets the SLOs".to_owned(),
        UnusableData => {
            let cause = report.stop_detail.as_ref().filter(|_| report.stop_reason == Some(StopReason::BaselineFailed));
            format!("there is nothing to compare with{}", after(": ", cause))
        }
        NoCandidate if report.variants.is_empty() => "there was nothing to try".to_owned(),
        NoCandidate if !report.trade_offs.is_empty() => "what looked faster was held back".to_owned(),
        NoCandidate if report.baseline.outcome == Outcome::SloRejected => {
            "no launch that was tried both met the SLOs and was right".to_owned()
        }
        NoCandidate => "no variant was both faster and right".to_owned(),
        NoBudget | Stopped if report.kind == Kind::Compare => "the comparison did not finish".to_owned(),
        NoBudget if name.is_empty() => "the budget ended before anything was found".to_owned(),
        NoBudget => format!("{name} looked best, but the budget left too few boots to prove it"),
        Stopped if name.is_empty() => "nothing has been validated".to_owned(),
        Stopped => format!("{name} looks best so far, but is not validated"),
    });
    let acceptance = report.trade_offs.iter().find(|it| safety::is_the_verdicts(report, it)).map(safety::acceptance);
    chain!(measured, remedy, meaning, acceptance, detectable).collect()
}
