//! Puts one job's result through the gates.

use serde::{Deserialize, Serialize};

use crate::accuracy::{Accuracy, Task};
use crate::failure::{Failure, FailureClass};
use crate::job::JobResult;
use crate::metrics::Metrics;
use crate::spec::Spec;

/// How rarely chance alone may reject a harmless variant's answers.
pub const TRIAL_LEVEL: f64 = 0.01;

/// Stricter, since a validation puts one launch through the gate up to six times.
pub const PAIR_LEVEL: f64 = 0.002;

/// Arms get the same prompts, so a launch that reads less than this share of the baseline's input has cut them.
const LEAST_INPUT_SHARE: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Measured,
    AccuracyRejected,
    SloRejected,
    Failed,
    Skipped,
}

crate::text::display_as_serialized!(Outcome);

#[derive(Clone, Debug)]
pub struct Assessment {
    pub outcome: Outcome,
    /// Why the outcome is not `measured`.
    pub reason: Option<String>,
    pub failure: Option<Failure>,
    pub metrics: Option<Metrics>,
    /// The objective's value.
    pub score: Option<f64>,
    pub accuracy: Option<Accuracy>,
}

impl Assessment {
    pub fn of_baseline(spec: &Spec, result: &JobResult) -> Self {
        let accuracy = result.parity.as_ref().map(|run| run.judge_baseline(&spec.accuracy));
        Self::gate(spec, result, accuracy, None)
    }

    pub fn of_variant(spec: &Spec, result: &JobResult, baseline: &JobResult, level: f64) -> Self {
        let runs = baseline.parity.as_ref().zip(result.parity.as_ref());
        let accuracy = runs.map(|(reference, run)| reference.judge(&run.answers, &spec.accuracy, level));
        Self::gate(spec, result, accuracy, baseline.metrics())
    }

    fn gate(spec: &Spec, result: &JobResult, mut accuracy: Option<Accuracy>, baseline: Option<Metrics>) -> Self {
        let metrics = result.metrics();
        let score = metrics.as_ref().and_then(|metrics| spec.objective.score(metrics));
        let wrong = accuracy.as_ref().filter(|accuracy| !accuracy.passed).map(|accuracy| accuracy.reason.clone());
        let incomplete = incomplete_eval(spec, result, accuracy.as_ref());
        if let Some((accuracy, failure)) = accuracy.as_mut().filter(|accuracy| accuracy.passed).zip(incomplete.as_ref())
        {
            (accuracy.passed, accuracy.reason) = (false, failure.cause.clone());
        }
        let failure = (result.failure.clone().or(incomplete))
            .or_else(|| cut_prompts(metrics.as_ref()?, baseline.as_ref()?))
            .or_else(|| {
                let cause = format!("{} cannot be measured on this workload", spec.objective.metric.name());
                score.is_none().then(|| Failure::new(FailureClass::Request, cause))
            });
        let missed_slo = metrics.as_ref().and_then(|metrics| spec.objective.missed_slo(metrics));
        let (outcome, reason, failure) = match (wrong, failure) {
            (Some(reason), _) => (Outcome::AccuracyRejected, Some(reason), None),
            (None, Some(failure)) => (Outcome::Failed, Some(failure.cause.clone()), Some(failure)),
            (None, None) if missed_slo.is_some() => (Outcome::SloRejected, missed_slo, None),
            (None, None) => (Outcome::Measured, None, None),
        };
        Self { outcome, reason, failure, metrics, score, accuracy }
    }
}

/// A missing score fails closed, and the launch is not blamed for wrong answers.
fn incomplete_eval(spec: &Spec, result: &JobResult, accuracy: Option<&Accuracy>) -> Option<Failure> {
    let cause = match (result.parity.as_ref().and_then(|run| run.first_error()), accuracy) {
        _ if spec.accuracy.task == Task::None => return None,
        (Some(error), _) => format!("a request of the accuracy check failed: {error}"),
        (None, Some(accuracy)) if accuracy.parity.failed == 0 && accuracy.parity.probes > 0 => return None,
        (None, _) => "the accuracy check gave no complete result".to_owned(),
    };
    Some(Failure::new(FailureClass::Eval, cause))
}

fn cut_prompts(metrics: &Metrics, baseline: &Metrics) -> Option<Failure> {
    let (read, sent) = (metrics.get("total_input_tokens")?, baseline.get("total_input_tokens")?);
    let cause = format!("it read {read:.0} input tokens where the baseline read {sent:.0}, so it cuts prompts short");
    (read < LEAST_INPUT_SHARE * sent).then(|| Failure::new(FailureClass::Request, cause))
}
