//! Puts one boot's result through the checks.

use super::answers::beyond_proof;
use super::bounds::no_worse_once;
use crate::history::{Assessment, Check, CheckResult, Checks, Objection, Outcome};
use crate::job::JobResult;
use crate::launch::failure::{Failure, FailureClass};
use crate::measure::accuracy::harm::Harm;
use crate::measure::accuracy::{Accuracy, TaskName};
use crate::measure::metrics::Measurements;
use crate::spec::Spec;

/// Both arms get the same requests, so their token counts may differ only by a template or a speculative overshoot.
const TOKEN_TOLERANCE: f64 = 0.02;
const TEMPLATE_TOKENS: f64 = 2.0;

/// `Err` says why a check failed, and `None` is one that had nothing to go by.
type Observed = Option<Result<(), String>>;

fn fails_with(cause: Option<String>) -> Observed {
    Some(cause.map_or(Ok(()), Err))
}

/// One boot, with what it is compared with.
pub(super) struct Boot<'a> {
    pub result: &'a JobResult,
    /// Whether its job had an eval.
    pub was_asked: bool,
    /// Judged already.
    pub accuracy: Option<Accuracy>,
    /// The baseline's boot that got the same requests.
    pub twin: Option<&'a JobResult>,
    /// Whether a cost holds it back at once. In a validation that is for all pairs together to say.
    pub is_of_search: bool,
}

pub(super) fn assess(
    spec: &Spec,
    checks: &[Check],
    Boot { result, was_asked, mut accuracy, twin, is_of_search }: Boot<'_>,
) -> Assessment {
    let (objective, measurements, theirs) =
        (&spec.objective, result.measurements(), twin.and_then(JobResult::measurements));
    let incomplete = incomplete_eval(spec, result, accuracy.as_ref()).filter(|_| was_asked);
    let run = |check: Check| -> Option<Result<(), Objection>> {
        let found = match check {
            Check::Accuracy => match accuracy.as_ref()? {
                accuracy if accuracy.passed => incomplete.is_none().then_some(Ok(())),
                accuracy => Some(Err(accuracy.reason.clone())),
            },
            Check::SameWork => same_work(measurements.as_ref()?, theirs.as_ref()?),
            Check::Streaming => streaming(objective.decode_metric()?.name(), measurements.as_ref()?, theirs.as_ref()?),
            Check::Slo => fails_with(objective.limits().missed(measurements.as_ref()?)),
            Check::GoodRequests => fails_with(
                objective
                    .has_no_good_request(measurements.as_ref()?)
                    .then(|| "none of its requests met the SLOs".to_owned()),
            ),
            Check::NoWorse if result.disturbance().or(twin?.disturbance()).is_some() => None,
            Check::NoWorse if is_of_search => return no_worse_once(spec, [theirs.as_ref()?, measurements.as_ref()?]),
            Check::Harmless if is_of_search => {
                let assurance = &accuracy.as_ref()?.assurance;
                return beyond_proof(&spec.accuracy, assurance)
                    .map(Err)
                    .or((assurance.finding == Some(Harm::Harmless)).then_some(Ok(())));
            }
            _ => None,
        };
        Some(found?.map_err(|cause| check.objects(cause, None)))
    };
    let findings: Vec<_> =
        checks.iter().filter(|check| check.applies_to(spec)).map(|&check| (check, run(check))).collect();
    let objection = |wanted: &[Check]| {
        findings.iter().filter(|(check, _)| wanted.contains(check)).find_map(|(_, it)| it.clone()?.err())
    };
    let failed = |wanted: &[Check]| objection(wanted).map(|objection| objection.cause);

    let score = measurements.as_ref().and_then(|measured| objective.score(measured));
    let unscored = || score.is_none().then(|| objective.metric.unmeasured(&measurements.clone().unwrap_or_default()));
    let unfair = failed(&[Check::SameWork, Check::Streaming]).or_else(unscored);
    // A death on an errand is for the review, which knows what the baseline lived through.
    let is_unexcused =
        twin.is_some_and(|twin| twin.inspected.failure.is_none()) && result.inspected.abilities.shown.is_empty();
    let failure =
        result.failure.clone().or(incomplete.clone()).or(result.inspected.failure.clone().filter(|_| is_unexcused));
    let failure = failure.or(unfair.map(|cause| Failure::new(FailureClass::Request, cause)));
    let (missed, cost) =
        (failed(&[Check::Slo, Check::GoodRequests]), objection(&[Check::Harmless]).or(objection(&[Check::NoWorse])));
    let (outcome, reason, failure) = match (result.pruned_at, failed(&[Check::Accuracy]), failure) {
        (Some(pace), ..) if result.failure.is_none() => {
            let reason = format!(
                "it was stopped early, since its untimed round ran at only about {:.0}% of the baseline's \
                         speed",
                pace * 100.0
            );
            (Outcome::Pruned, Some(reason), None)
        }
        (_, Some(wrong), _) => (Outcome::AccuracyRejected, Some(wrong), None),
        (.., Some(failure)) => (Outcome::Failed, Some(failure.cause.clone()), Some(failure)),
        _ if missed.is_some() => (Outcome::SloRejected, missed, None),
        _ if cost.is_some() => (Outcome::HeldBack, cost.clone().map(|cost| cost.cause), None),
        _ => (Outcome::Measured, None, None),
    };
    if let Some((accuracy, gap)) = accuracy.as_mut().filter(|accuracy| accuracy.passed).zip(incomplete) {
        (accuracy.passed, accuracy.reason) = (false, gap.cause);
    }
    let mut checks: Checks = findings.iter().map(|(check, found)| (*check, CheckResult::of(found))).collect();
    // Not to have been measured, or to be too far to tell, is not to have failed.
    let is_unread = measurements.iter().any(|it| objective.limits().0.keys().any(|metric| metric.read(it).is_none()));
    checks.retain(|&check, result| {
        !(check == Check::Slo && is_unread || check == Check::Harmless && *result == CheckResult::Failed)
    });
    Assessment {
        outcome,
        reason,
        failure,
        measurements,
        score,
        accuracy,
        checks,
        objection: cost.filter(|_| outcome == Outcome::HeldBack),
    }
}

/// A missing score fails closed, and the launch is not blamed for wrong answers.
fn incomplete_eval(spec: &Spec, result: &JobResult, accuracy: Option<&Accuracy>) -> Option<Failure> {
    let cause = match (result.evaluation.as_ref().and_then(|run| run.gap(&spec.accuracy)), accuracy) {
        _ if spec.accuracy.name == TaskName::None => return None,
        (Some(gap), _) => gap,
        (None, Some(accuracy)) if accuracy.parity.score().is_some() => return None,
        (None, _) => "the accuracy check gave no complete result".to_owned(),
    };
    Some(Failure::new(FailureClass::Eval, cause))
}

/// Reading less or writing more than was asked would pass for speed. Replies that end by themselves count in the gain.
fn same_work(ours: &Measurements, theirs: &Measurements) -> Observed {
    let requests = ours.completed.filter(|_| ours.completed == theirs.completed)?;
    let (read, sent) = ours.total_input_tokens.zip(theirs.total_input_tokens)?;
    let (written, asked) = ours.total_output_tokens.zip(theirs.total_output_tokens)?;
    let cuts = (read < sent * (1.0 - TOKEN_TOLERANCE) - TEMPLATE_TOKENS * requests)
        .then(|| format!("it read {read:.0} input tokens where the baseline read {sent:.0}, so it cuts prompts short"));
    let overruns = (written > asked * (1.0 + TOKEN_TOLERANCE) && !ours.has_unforced_replies())
        .then(|| format!("it wrote {written:.0} tokens where the baseline wrote {asked:.0}, so it ignores max_tokens"));
    fails_with(cuts.or(overruns))
}

/// A server that holds its first tokens back moves their time from TPOT into TTFT, and is no faster.
fn streaming(metric: &str, ours: &Measurements, theirs: &Measurements) -> Observed {
    let is_coarser = ours.mean_tokens_per_chunk? > theirs.mean_tokens_per_chunk? * 1.2;
    let later_start = ours.ttft.mean? - theirs.ttft.mean?;
    let shorter_decode = later_start - (ours.e2el.mean? - theirs.e2el.mean?);
    let is_moved = is_coarser && shorter_decode > 0.0 && later_start > shorter_decode / 2.0;
    fails_with(
        is_moved.then(|| format!("it sends fewer, later chunks, which lowers {metric} without finishing sooner")),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::metrics::Timing;

    fn round(input_tokens: u32, output_tokens: u32, chunks: usize, ttft: f64, e2el: f64) -> Measurements {
        let gaps = vec![0.0; chunks - 1].into();
        Measurements::of_round(
            &[&Timing { input_tokens, output_tokens, ttft, e2el, gaps, ..Timing::default() }],
            0,
            1.0,
        )
    }

    #[test]
    fn both_arms_must_do_the_same_work() {
        let baseline = round(1000, 100, 1, 0.1, 1.0);
        let holds = |(input, output)| same_work(&round(input, output, 1, 0.1, 1.0), &baseline).unwrap().is_ok();
        assert_eq!([(990, 101), (1100, 100), (950, 100), (1000, 105)].map(holds), [true, true, false, false]);
        assert_eq!(same_work(&Measurements::default(), &baseline), None);
    }

    #[test]
    fn buffering_is_no_gain_in_tpot_and_speculation_is() {
        let holds = |ours| streaming("median_tpot_ms", &ours, &round(9, 100, 100, 0.1, 1.0)).unwrap().is_ok();
        assert_eq!([round(9, 100, 10, 0.19, 1.0), round(9, 100, 40, 0.11, 0.5)].map(holds), [false, true]);
    }
}
