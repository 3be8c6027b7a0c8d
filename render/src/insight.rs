//! What explains a report's numbers: the engine's signals, the profile, the roofline, and where its ideas came from.

use itertools::{Itertools, chain};
use warmlap_core::base::text::{abridge, count, shorten};
use warmlap_core::report::{Entry, Report};

use super::table::Table;
use super::words::{labelled, or_blank};

const KERNELS_SHOWN: usize = 12;

pub fn profile(report: &Report) -> String {
    let Some(profile) = &report.profile else { return String::new() };
    let mut table = Table::new(["kernel", "kind", "share", "ms", "calls", "input shapes"]).dropping(&[4, 5]);
    for kernel in profile.kernels.iter().take(KERNELS_SHOWN) {
        table.row([
            shorten(kernel.name.trim_start_matches("void "), 56),
            kernel.kind.to_string(),
            format!("{:.1}%", kernel.share_pct),
            format!("{:.1}", kernel.total_ms),
            kernel.calls.to_string(),
            shorten(kernel.shapes.first().map_or("", String::as_str), 48),
        ]);
    }
    let (traces, shares) = (count(profile.traces.len(), "trace"), profile.kinds.iter().join(", "));
    format!("GPU time in {traces} of job {}: {shares}\n{table}", profile.job)
}

/// What the engine said of itself, for each arm that it said anything of.
pub fn signals(report: &Report) -> String {
    let arms = chain([("baseline", &report.baseline)], report.candidate.iter().map(|entry| ("candidate", entry)));
    let line = |(arm, entry): (&str, &Entry)| {
        let words = entry.metrics.as_ref()?.engine.as_ref()?.in_words();
        (!words.is_empty()).then(|| format!("{arm}: {}", words.join(", ")))
    };
    labelled("Signals", &arms.filter_map(line).collect_vec())
}

pub fn roofline(report: &Report) -> String {
    let roofline = &report.roofline;
    let Some((ceiling, bound)) = roofline.ceiling.zip(roofline.bound_by.as_ref()) else {
        let why = roofline.unknown.as_ref().filter(|_| !report.evidence.gpus.is_empty());
        return why.map(|why| format!("Roofline  unknown: {why}")).unwrap_or_default();
    };
    let reached = or_blank(roofline.reached_pct.map(|share| format!("; the best launch reaches {share:.0}% of that")));
    format!("Roofline  {bound} caps decoding at about {ceiling:.0} tok/s{reached}")
}

pub fn origins(report: &Report) -> String {
    let replay =
        |entry: &Entry| Some(format!("Recipe    {}: {} in the search\n", abridge(&entry.change, 80), entry.replay?));
    let sum = |of: fn(&warmlap_core::history::Consultation) -> usize| report.advisor.iter().map(of).sum::<usize>();
    let (added, refused) = (count(sum(|one| one.accepted.len()), "variant"), sum(|one| one.refused.len()));
    let (questions, tokens) = (count(report.advisor.len(), "question"), count(sum(|one| one.tokens as usize), "token"));
    let advisor = format!("Advisor   {added} added and {refused} refused, from {questions} and {tokens}");
    report.variants.iter().filter_map(replay).chain((!report.advisor.is_empty()).then_some(advisor)).collect()
}
