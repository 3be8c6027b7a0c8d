//! Can I trust it?

use itertools::chain;
use warmlap_core::base::text::count;
use warmlap_core::history::VerdictReason::{Inconclusive, NoGain};
use warmlap_core::report::{Report, USELESS_DETECTABLE_PCT};
use warmlap_core::spec::series::BuildResult;

use crate::safety;
use crate::words::{Row, interval};

pub fn rows(report: &Report) -> Vec<Row> {
    let (boots, has_pairs) = (count(report.spent.boots, "boot"), !report.evidence.pairs.is_empty());
    // With no other build to compare with, the checks would only tell of noise.
    let alone = match report.watch.as_ref().map(|watched| watched.result) {
        Some(BuildResult::First) if report.is_own_reference() => {
            format!("{boots} of this build, with no earlier one to compare it with")
        }
        Some(BuildResult::Broken) if !has_pairs => format!("it was found broken in {boots}, before any comparison"),
        _ => return chain([("Evidence", evidence(report))], safety::rows(report)).collect(),
    };
    vec![("Evidence", vec![alone])]
}

fn evidence(report: &Report) -> Vec<String> {
    if let Some(bisection) = &report.bisection {
        let booted = bisection.builds.iter().filter(|build| !build.scores.is_empty()).count();
        let (boots, builds) = (count(report.spent.boots, "boot"), count(bisection.builds.len(), "build"));
        return vec![format!("{boots} measured {booted} of the {builds}")];
    }
    let pairs = match report.candidate.as_ref().map_or(0, |candidate| report.pairs_of(candidate)) {
        0 if report.kind.has_verdict() => "no pair of fresh boots was measured, so no gain is proved".to_owned(),
        0 => "each figure is from one boot, so it has no interval".to_owned(),
        pairs => format!("{} of fresh boots, each with the baseline and the candidate", count(pairs, "pair")),
    };
    let interval = report.gain_pct.map(|_| match report.gain_ci95_pct {
        Some(_) => interval(report),
        None => "no interval, since one pair has no spread".to_owned(),
    });
    let detectable = report.detectable_pct.filter(|_| matches!(report.verdict_reason, Some(NoGain | Inconclusive)));
    if detectable >= Some(USELESS_DETECTABLE_PCT) {
        return vec![pairs, "they are too few or too far apart for a useful interval".to_owned()];
    }
    let detectable = detectable.map(|effect| format!("a change under about {effect:.1}% could have been missed"));
    chain!([pairs], interval, detectable).collect()
}
