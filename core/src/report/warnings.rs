//! What the reader should know before trusting a report.

use indexmap::IndexSet;

use super::Entry;
use super::build::results;
use crate::accuracy::{Accuracy, TaskName};
use crate::failure::FailureClass;
use crate::planner::{Outcome, Roofline, Situation, Trial, WonOn};
use crate::text;

const SIMULATED: &str = "these results are simulated, and say nothing about a real engine";

const PARITY_ALONE: &str = "accuracy rests on parity alone, which catches a broken model but not a loss of ten points; \
                            for that, set accuracy.task to gsm8k or command";

/// A launch that is slowed for longer than this may be measuring the cooling.
const MOST_THROTTLED_SHARE: f64 = 0.2;

pub fn collect(
    situation: &Situation<'_>,
    simulated: bool,
    candidate: Option<&Entry>,
    roofline: &Roofline,
) -> Vec<String> {
    let mut warnings: IndexSet<String> = simulated.then(|| SIMULATED.to_owned()).into_iter().collect();
    warnings.extend(situation.spec_warnings().chain(results(situation).flat_map(|result| &result.warnings)).cloned());
    if let Some(baseline) = situation.trials.first() {
        warnings.extend(about_accuracy(situation, baseline, candidate));
        warnings.extend(about_hardware(situation, baseline));
        if let (Outcome::SloRejected, Some(reason)) = (baseline.assessment.outcome, &baseline.assessment.reason) {
            warnings.insert(format!("the baseline misses an SLO: {reason}"));
        }
        if let Some(win) = situation.standing_win().filter(|win| win.ending == Some(Ok(WonOn::Slo))) {
            let (name, missed) = (win.candidate, win.baseline_missed_slo(situation.spec).unwrap_or_default());
            let speed = if win.log_gain() < Some(0.0) { "is slower" } else { "may be no faster" };
            warnings
                .insert(format!("{name} {speed}, and wins because it meets the SLOs where the baseline's {missed}"));
        }
        warnings.extend(traded_start(situation).into_iter().chain(failure_in_sweep(situation)));
        let metrics = baseline.assessment.metrics.as_ref().filter(|_| situation.spec.objective.metric.is_goodput());
        if metrics.and_then(|metrics| metrics.get("request_goodput")) == Some(0.0) {
            warnings.insert(
                "no request of the baseline met the SLOs, so gains are against half a request a round".to_owned(),
            );
        }
    }
    if let Some(ceiling) = roofline.ceiling.filter(|_| roofline.target_out_of_reach == Some(true)) {
        warnings.insert(format!(
            "the target is out of reach: these GPUs decode at most about {ceiling:.0} tok/s of this workload, unless narrower weights, a narrower KV cache or speculation change the arithmetic"
        ));
    }
    let unprofiled =
        situation.profiled().and_then(|result| result.failure.as_ref()).filter(|_| !situation.trials.is_empty());
    warnings.extend(unprofiled.map(|failure| format!("the baseline could not be profiled: {}", failure.cause)));
    warnings.extend(situation.refused_replays());
    let errors = situation.history.consultations.iter().filter_map(|consultation| consultation.error.as_ref());
    warnings.extend(errors.map(|error| format!("the advisor failed: {error}")));
    warnings.into_iter().collect()
}

/// Queueing requests for longer is a real way to speed up decoding, and one that a reader must know of.
fn traded_start(situation: &Situation<'_>) -> Option<String> {
    let (win, metric) = (situation.standing_win()?, situation.spec.objective.decode_metric()?.name());
    let (ours, theirs) = (win.metrics(|pair| &pair.candidate)?, win.metrics(|pair| &pair.baseline)?);
    let rise = |name| Some(ours.get(name)? - theirs.get(name)?);
    let (later_start, later_end) = (rise("mean_ttft_ms")?, rise("mean_e2el_ms")?);
    (rise(metric)? < 0.0 && later_start > (later_start - later_end).abs() / 2.0).then(|| {
        format!(
            "{} lowers {metric} by starting later: its mean TTFT is {later_start:+.0} ms and its mean E2EL {later_end:+.0} ms; \
             add an SLO on TTFT or E2EL if that matters",
            win.candidate
        )
    })
}

fn failure_in_sweep(situation: &Situation<'_>) -> Option<String> {
    let name = situation.standing_win()?.candidate;
    let (_, result) = situation.sweep()?.results().find(|(job, _)| job.name == name)?;
    let failure = result.failure.as_ref().filter(|failure| failure.class != FailureClass::Hang)?;
    Some(format!("{name} passed validation, and then failed in the sweep: {}", failure.cause))
}

fn about_accuracy(situation: &Situation<'_>, baseline: &Trial<'_>, candidate: Option<&Entry>) -> Vec<String> {
    let settings = &situation.spec.accuracy;
    let Some(Accuracy { parity, score, .. }) = baseline.assessment.accuracy.as_ref().filter(|accuracy| accuracy.passed)
    else {
        return Vec::new();
    };
    let mut warnings =
        baseline.result.evaluation.iter().flat_map(|run| &run.task).flat_map(|task| task.caveats()).collect::<Vec<_>>();
    if settings.name == TaskName::Parity {
        warnings.push(PARITY_ALONE.to_owned());
    }
    if parity.correct * 2 < parity.probes {
        let (correct, probes) = (parity.correct, parity.probes);
        warnings.push(format!("the baseline gets only {correct} of {probes} easy answers right, so parity shows only that variants answer as it does"));
    }
    let others = situation.trials.iter().filter(|trial| candidate.is_none_or(|entry| entry.name != trial.name()));
    let judged = others
        .map(|trial| (trial.name(), &trial.assessment.accuracy))
        .chain(candidate.map(|entry| (entry.name.as_str(), &entry.accuracy)));
    let passed = judged.filter_map(|(name, accuracy)| {
        Some((name, accuracy.as_ref().filter(|accuracy| accuracy.passed)?.score?, (*score)?))
    });
    for (name, ours, theirs) in passed.filter(|(_, ours, theirs)| theirs - ours > settings.max_drop + 1e-9) {
        warnings.push(format!(
            "{name} scores {ours:.3} on {} against the baseline's {theirs:.3}: more than max_drop, but too few answers to tell from chance",
            settings.name
        ));
    }
    warnings
}

fn about_hardware(situation: &Situation<'_>, baseline: &Trial<'_>) -> Vec<String> {
    let gpus =
        |trial: &Trial<'_>| situation.node().map_or(0, |node| situation.dialect().gpus(&trial.job.launch).on(node));
    let larger = situation.trials.iter().filter(|trial| gpus(trial) > gpus(baseline));
    let mut warnings: Vec<String> = larger
        .map(|trial| {
            format!(
                "{} uses {} where the baseline uses {}",
                trial.name(),
                text::count(gpus(trial), "GPU"),
                gpus(baseline)
            )
        })
        .collect();
    let telemetry = results(situation).flat_map(|result| &result.rounds).filter_map(|round| round.telemetry.as_ref());
    let throttled = telemetry.filter(|telemetry| telemetry.throttled_share > Some(MOST_THROTTLED_SHARE)).count();
    if throttled > 0 {
        warnings.push(format!(
            "the GPUs were held back by heat or their power limit in {}",
            text::count(throttled, "timed round")
        ));
    }
    warnings
}
