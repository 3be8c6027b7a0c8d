//! The report as text for a terminal: the first screen, and then the details.

use console::style;
use itertools::{Itertools, chain};
use warmlap_core::base::node::Node;
use warmlap_core::base::shell::quote;
use warmlap_core::base::text::count;
use warmlap_core::base::units::clock;
use warmlap_core::history::Verdict;
use warmlap_core::report::{Entry, Report};

use crate::measurements::{in_words, scores};
use crate::opening::{GAIN, NEXT, Opening, Step, TRUST};
use crate::words::{Row, engine, indented, labelled, or_blank, simulated, warning};
use crate::{boots, builds, capacity, changes, findings, insight, safety, traffic};

pub fn report(report: &Report) -> String {
    let Opening { gain, trust, next } = Opening::of(report);
    let trust = chain([rows(&trust)], report.warnings.iter().map(warning)).join("\n");
    let details = paragraphs(details(report));
    let parts = [
        heading(report),
        answer(GAIN, &result(report, gain)),
        answer(TRUST, &trust),
        answer(NEXT, &steps(&next)),
        if details.is_empty() { details } else { format!("{}\n\n{details}", style("Details").bold().underlined()) },
    ];
    format!("\n{}", paragraphs(parts))
}

/// To follow a report so long that its first screen has scrolled away.
pub fn recap(report: &Report) -> String {
    let Opening { gain, next, .. } = Opening::of(report);
    let heading = style("Once more, from the top of this report").bold().underlined();
    format!("\n{heading}\n\n{}\n\n{}", indented(&result(report, gain)), indented(&steps(&next)))
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().map(|part| part.trim_end().to_owned()).filter(|part| !part.is_empty()).join("\n\n")
}

fn answer(question: &str, text: &str) -> String {
    format!("{}\n{}", style(question).bold(), indented(text))
}

fn rows(rows: &[Row]) -> String {
    rows.iter().map(|(label, lines)| labelled(label, lines)).join("\n")
}

fn result(report: &Report, mut gain: Vec<Row>) -> String {
    let line = &mut gain[0].1[0];
    let styled = match report.verdict {
        _ if report.compares_builds() || !report.kind.has_verdict() => style(&line),
        Some(Verdict::ValidatedWin) => style(&line).green(),
        _ => style(&line).yellow(),
    };
    *line = styled.bold().to_string();
    rows(&gain)
}

fn steps(steps: &[Step]) -> String {
    let each = steps.iter().map(|step| match step {
        Step::Advice(advice) => advice.clone(),
        Step::Command(command) => indented(command),
    });
    each.collect_vec().join("\n")
}

/// What a reader may act on comes first, and then how it was found. A section with nothing to say is empty.
fn details(report: &Report) -> Vec<String> {
    let inherited = report.baseline.inherited.iter().map(|(name, value)| format!("{name}={}", quote(value)));
    vec![
        labelled("Inherited", &inherited.collect_vec()),
        changes::winner(report),
        changes::diffs(report),
        labelled("Capacity", &capacity::details(report)),
        safety::other_trade_offs(report).map(|it| labelled("Trade-off", &safety::trade_off(it))).join("\n"),
        labelled("Earlier", &builds::earlier(report)),
        report.summary.join("\n"),
        boots::variants(report),
        builds::bisection(report),
        boots::skipped(report),
        boots::troubles(report),
        findings::explanation(report),
        findings::pareto(report),
        boots::pairs(report),
        traffic::tables(&traffic::arms(report)),
        findings::sweep(report),
        insight::signals(report),
        insight::profile(report),
        insight::roofline(report),
        insight::origins(report),
        accuracy(report),
    ]
}

fn heading(report: &Report) -> String {
    let evidence = &report.evidence;
    let engine = engine(report);
    let first = evidence.jobs.iter().find(|job| Some(job.number) == report.baseline.job);
    let nodes =
        first.into_iter().flat_map(|job| &job.processes).map(|it| it.place + 1).max().filter(|&nodes| nodes > 1);
    let name = |node: &Node| nodes.map_or(node.name.clone(), |nodes| count(nodes, "node"));
    let place = evidence.node.as_ref().map(|node| match evidence.gpus.len() {
        0 => format!(" on {} ({}, {})", name(node), node.cpu, count(node.cores, "core")),
        gpus => format!(" on {} ({gpus} × {})", name(node), node.hardware()),
    });
    let ending = match (report.stop_reason, &report.stop_detail) {
        (Some(reason), Some(detail)) => format!("stopped with {reason}: {detail}"),
        _ => format!("still {}", report.status),
    };
    let title = format!("{}{}: {engine}{}", style(&report.name).bold(), simulated(report.simulated), or_blank(place));
    let spent = format!("{} in {}", count(report.spent.boots, "boot"), clock(report.spent.run_seconds));
    format!("{title}\n{}\n{spent}; {ending}", evidence.workload)
}

/// Every score of the baseline and the candidate, where there is more to say than parity's one line.
fn accuracy(report: &Report) -> String {
    let describe = |entry: &Entry| {
        let accuracy = entry.accuracy.as_ref().filter(|accuracy| accuracy.scores.len() > 1)?;
        let counts = accuracy.counts.map(|counts| format!(": {}", in_words(counts))).unwrap_or_default();
        Some(format!("{}{counts}\n{}", style(&entry.name).bold(), scores(&accuracy.scores)))
    };
    [&report.baseline].into_iter().chain(&report.candidate).filter_map(describe).join("\n")
}
