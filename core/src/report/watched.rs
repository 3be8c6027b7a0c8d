//! What a finished session adds to its series.

use super::entry::Entry;
use super::headline::{Headline, USELESS_DETECTABLE_PCT};
use crate::base::text::count;
use crate::evidence::{Evidence, Validation};
use crate::history::{Stop, StopReason, VerdictReason};
use crate::launch::File;
use crate::measure::workload::Uploaded;
use crate::spec::series::{Benchmark, BuildResult, Carried, WatchedBuild, Watching};

/// Whether its pairs left a change that they could neither confirm nor dismiss.
fn is_in_doubt(evidence: &Evidence<'_>) -> bool {
    evidence.decisive().is_some_and(|validation| match validation.ending {
        Some(Err(VerdictReason::Inconclusive)) => validation.pairs.len() >= validation.design.most_pairs(),
        ending => ending == Some(Err(VerdictReason::AccuracyNotShown)),
    })
}

/// The result, and why. `None` if the session says nothing about the build.
pub(super) fn judge(
    evidence: &Evidence<'_>,
    watching: &Watching,
    headline: &Headline,
    stop: &Stop,
    why: &str,
) -> Option<(BuildResult, String)> {
    use StopReason::{BaselineAccuracyFailed, BaselineArgError, BaselineFailed};
    use VerdictReason::*;
    let Some(Benchmark { build: earlier, .. }) = &watching.against else {
        // Where an earlier build had worked, a build that fails beside itself may well be the node's doing.
        return match stop.reason {
            BaselineFailed | BaselineArgError | BaselineAccuracyFailed if !watching.has_measured_builds => {
                Some((BuildResult::Broken, stop.detail.clone()))
            }
            _ if evidence.decisive()?.rejection.is_some() => Some((BuildResult::Broken, why.to_owned())),
            _ => evidence
                .decisive()?
                .pairs
                .first()
                .map(|_| (BuildResult::First, "later builds are compared with it".to_owned())),
        };
    };
    let pairs = count(evidence.decisive().map_or(0, |it| it.pairs.len()), "pair");
    let is_decided = evidence.decisive().is_none_or(|validation| validation.ending.is_some());
    Some(match headline.verdict_reason {
        _ if !is_decided => return None,
        None => (BuildResult::Improvement, format!("it is faster than {earlier} in {pairs} of fresh boots")),
        Some(Regression) => (BuildResult::Regression, format!("it is slower than {earlier} in {pairs} of fresh boots")),
        Some(Slo) => (BuildResult::Regression, format!("it misses a limit that {earlier} meets: {why}")),
        Some(Accuracy) => (BuildResult::Broken, format!("its answers are worse than those of {earlier}: {why}")),
        Some(LaunchFailed | NotEngaged | DropIn | Unearned) => (BuildResult::Broken, why.to_owned()),
        Some(AccuracyNotShown) => {
            let speed = if evidence.decisive()?.is_faster() { "it is faster" } else { "its speed has not changed" };
            (
                BuildResult::Steady,
                format!("{speed}, but its answers differ from those of {earlier} and are not shown to be as good"),
            )
        }
        Some(_) if is_in_doubt(evidence) => (
            BuildResult::Steady,
            format!("the node is too noisy for {pairs} to show whether it differs from {earlier}"),
        ),
        Some(NoGain | Inconclusive | SloUnmet) => {
            (BuildResult::Steady, format!("no change from {earlier} is confirmed, after {pairs}"))
        }
        Some(UnusableData | NoCandidate | NoBudget | Stopped) => return None,
    })
}

pub(super) fn watched(
    id: &str,
    evidence: &Evidence<'_>,
    headline: &Headline,
    candidate: &Entry,
    stop: &Stop,
) -> Option<WatchedBuild> {
    let (spec, watching, validation) = (evidence.spec, evidence.spec.watching.as_ref()?, evidence.decisive());
    let (mut result, mut detail) =
        judge(evidence, watching, headline, stop, candidate.reason.as_deref().unwrap_or_default())?;
    let (last, hardware) = (watching.last.as_ref(), evidence.probed.node.map(|node| node.hardware()));
    let is_restarted = watching.against.is_none() && watching.has_measured_builds;
    let same_segment =
        last.filter(|last| last.carried.spec == watching.spec && last.hardware == hardware && !is_restarted);
    // Its pairs ran on the new hardware, so a loss in them is told all the same.
    if result == BuildResult::Steady && last.is_some_and(|last| last.hardware != hardware) {
        (result, detail) = (BuildResult::First, format!("the hardware has changed, and {detail}"));
    }
    let against = watching.against.clone().filter(|_| result != BuildResult::First);
    let against = against.map(|it| Benchmark { level: if same_segment.is_some() { it.level } else { 0.0 }, ..it });
    let is_broken = result == BuildResult::Broken;
    let log_gain =
        validation.filter(|it| it.has_sized_gain() && against.is_some() && !is_broken).and_then(Validation::log_gain);

    let rules_out_nothing = result == BuildResult::Steady && headline.detectable_pct >= Some(USELESS_DETECTABLE_PCT);

    let source = match candidate.exact.launch.build.as_ref().and_then(|build| build.source.clone()) {
        Some(File::Bundle { digest, path }) => Some(Uploaded { digest, path }),
        _ => None,
    };
    let level = against.as_ref().map_or(0.0, |it| it.level) + log_gain.unwrap_or_default();
    let own = (!is_broken).then(|| Benchmark { build: watching.build.clone(), source, level });
    // A later loss must not hide behind a gain that is known, even one that is not called an improvement.
    let is_a_level = !is_broken && (result != BuildResult::Steady || validation.is_some_and(Validation::is_faster));
    let known_breakage = same_segment.and_then(|last| last.broken_since.clone()).filter(|_| is_broken);
    Some(WatchedBuild {
        series: watching.series.clone(),
        build: watching.build.clone(),
        result,
        against: against.as_ref().map(|it| it.build.clone()),
        gain_pct: log_gain.map(|gain| spec.percent(gain)),
        gain_ci95_pct: headline.gain_ci95_pct.filter(|_| log_gain.is_some() && !rules_out_nothing),
        detail: evidence.secrets().mask(&detail),
        is_news: !matches!(result, BuildResult::First | BuildResult::Steady) && known_breakage.is_none(),
        is_in_doubt: against.is_some() && is_in_doubt(evidence),
        broken_since: known_breakage.or_else(|| is_broken.then(|| watching.build.clone())),
        metric: spec.objective.metric.name().to_owned(),
        score: validation.filter(|_| !is_broken).and_then(|it| spec.objective.metric.read(&it.candidate_mean()?)),
        level_pct: own.as_ref().map(|own| spec.percent(own.level)),
        segment: same_segment.map_or(last.map_or(1, |last| last.segment + 1), |last| last.segment),
        hardware,
        simulated: evidence.is_simulated(),
        session: id.to_owned(),
        finished_at: None,
        carried: Carried {
            spec: watching.spec.clone(),
            benchmark: if is_a_level { own.clone() } else { against },
            own,
            first_log_gain: validation.and_then(|it| it.pairs.first()).map(|pair| pair.log_gain),
        },
    })
}
