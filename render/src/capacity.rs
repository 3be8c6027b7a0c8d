//! What a fleet for the wanted rate takes and costs.

use itertools::{Itertools, chain};
use warmlap_core::base::text::count;
use warmlap_core::base::units::money;
use warmlap_core::history::Verdict;
use warmlap_core::report::{Report, Sizing};

use super::words::or_blank;

/// Such as "16 GPUs → 10; $0.84 → $0.52 a million tokens, for 40 requests a second", and why a launch has no size.
pub fn headline(report: &Report) -> Vec<String> {
    let Some(capacity) = &report.capacity else { return Vec::new() };
    let demand = or_blank(capacity.rate.map(|rate| format!(", for {rate} requests a second")));
    let no_size = |it: &Sizing| Some(format!("no size for {}: {}", it.name, it.reason.as_ref()?));
    let unsized_arms = [&capacity.baseline, &capacity.best].into_iter().filter_map(no_size).dedup();
    chain(capacity.summary.clone().map(|summary| summary + &demand), unsized_arms).collect()
}

/// Each launch's figures, and what to know about them.
pub fn details(report: &Report) -> Vec<String> {
    let Some(capacity) = &report.capacity else { return Vec::new() };
    let winner = Some(("the winner", &capacity.best)).filter(|_| report.verdict == Some(Verdict::ValidatedWin));
    let candidate = capacity.candidate.as_ref().map(|sizing| ("the candidate, which has not won", sizing));
    let arms = chain!([("the baseline", &capacity.baseline)], winner, candidate);
    let arms = arms.filter_map(|(role, sizing)| Some(format!("{role}: {}", in_words(sizing)?)));
    chain!(arms, capacity.notes.iter().cloned()).collect()
}

fn in_words(sizing: &Sizing) -> Option<String> {
    let Some(rate) = sizing.rate_per_replica else { return sizing.reason.clone() };
    let (bound, boots) = (if sizing.is_lower_bound { "at least " } else { "" }, count(sizing.boots, "boot"));
    let interval =
        sizing.rate_ci95.map_or("no interval".to_owned(), |[low, high]| format!("95% interval {low:.2} to {high:.2}"));
    let fleet = sizing.replicas.zip(sizing.safe_rate_per_replica);
    let parts = [
        Some(format!("a replica holds {bound}{rate:.2} req/s ({interval}, {boots})")),
        fleet.map(|(replicas, safe)| format!("{} at up to {safe:.2} each", count(replicas, "replica"))),
        sizing.cost_per_hour.map(|cost| format!("{} an hour", money(cost))),
        sizing.reason.as_ref().map(|_| "that is too uncertain to size a fleet".to_owned()),
    ];
    Some(parts.into_iter().flatten().join("; "))
}
