//! Puts one job's result through the gates.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::VerdictReason;
use crate::accuracy::{Accuracy, Strictness, TaskName};
use crate::failure::{Failure, FailureClass};
use crate::job::JobResult;
use crate::metrics::Metrics;
use crate::spec::Spec;

/// Both arms get the same requests, so their token counts may differ only by a template or a speculative overshoot.
const TOKEN_TOLERANCE: f64 = 0.02;
const TEMPLATE_TOKENS: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Measured,
    AccuracyRejected,
    SloRejected,
    /// Abandoned in its untimed round, as hopelessly slow.
    Pruned,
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
    /// Whether it has a score and right answers, whatever the SLOs say.
    pub fn is_sound(&self) -> bool {
        matches!(self.outcome, Outcome::Measured | Outcome::SloRejected)
    }

    pub fn of_baseline(spec: &Spec, result: &JobResult) -> Self {
        let accuracy = result.evaluation.as_ref().map(|run| run.judge_baseline(&spec.accuracy));
        Self::gate(spec, result, accuracy, None)
    }

    /// Its answers are judged against the `reference`, and its work against the `twin` that got the same requests.
    pub fn of_variant(
        spec: &Spec,
        result: &JobResult,
        reference: &JobResult,
        twin: Option<&JobResult>,
        strictness: Strictness,
    ) -> Self {
        let runs = reference.evaluation.as_ref().zip(result.evaluation.as_ref());
        let accuracy = runs.map(|(reference, run)| run.judge(reference, &spec.accuracy, strictness));
        Self::gate(spec, result, accuracy, twin.and_then(JobResult::metrics))
    }

    pub fn is_nodes_fault(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.class.is_nodes_fault())
    }

    /// What a candidate is flagged for, if it failed or gave wrong answers.
    pub fn breakage(&self) -> Option<VerdictReason> {
        match (self.outcome, self.failure.as_ref().map(|failure| failure.class)) {
            (Outcome::AccuracyRejected, _) => Some(VerdictReason::Accuracy),
            (Outcome::Failed, Some(FailureClass::NotEngaged)) => Some(VerdictReason::NotEngaged),
            (Outcome::Failed, _) => Some(VerdictReason::LaunchFailed),
            _ => None,
        }
    }

    fn gate(spec: &Spec, result: &JobResult, mut accuracy: Option<Accuracy>, baseline: Option<Metrics>) -> Self {
        if let Some(pace) = result.pruned_at.filter(|_| result.failure.is_none()) {
            let reason =
                format!("its untimed round was abandoned at about {:.0}% of the baseline's pace", pace * 100.0);
            return Self {
                outcome: Outcome::Pruned,
                reason: Some(reason),
                failure: None,
                metrics: None,
                score: None,
                accuracy: None,
            };
        }
        let metrics = result.metrics();
        let score = metrics.as_ref().and_then(|metrics| spec.objective.score(metrics));
        let wrong = accuracy.as_ref().filter(|accuracy| !accuracy.passed).map(|accuracy| accuracy.reason.clone());
        let incomplete = incomplete_eval(spec, result, accuracy.as_ref());
        if let Some((accuracy, failure)) = accuracy.as_mut().filter(|accuracy| accuracy.passed).zip(incomplete.as_ref())
        {
            (accuracy.passed, accuracy.reason) = (false, failure.cause.clone());
        }
        let failure = (result.failure.clone().or(incomplete))
            .or_else(|| {
                let (ours, theirs) = (metrics.as_ref()?, baseline.as_ref()?);
                other_work(ours, theirs)
                    .or_else(|| held_back(spec, ours, theirs))
                    .map(|cause| Failure::new(FailureClass::Request, cause))
            })
            .or_else(|| {
                let cause = format!("{} cannot be measured on this workload", spec.objective.metric.name());
                score.is_none().then(|| Failure::new(FailureClass::Request, cause))
            });
        let missed_slo = metrics.as_ref().and_then(|metrics| spec.objective.limits().missed(metrics));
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
    let cause = match (result.evaluation.as_ref().and_then(|run| run.gap(&spec.accuracy)), accuracy) {
        _ if spec.accuracy.name == TaskName::None => return None,
        (Some(gap), _) => gap,
        (None, Some(accuracy)) if accuracy.parity.score().is_some() => return None,
        (None, _) => "the accuracy check gave no complete result".to_owned(),
    };
    Some(Failure::new(FailureClass::Eval, cause))
}

/// Reading less or writing more than was asked would pass for speed.
fn other_work(ours: &Metrics, theirs: &Metrics) -> Option<String> {
    let requests = ours.get("completed").filter(|&requests| Some(requests) == theirs.get("completed"))?;
    let both = |name| ours.get(name).zip(theirs.get(name));
    let ((read, sent), (written, asked)) = (both("total_input_tokens")?, both("total_output_tokens")?);
    if read < sent * (1.0 - TOKEN_TOLERANCE) - TEMPLATE_TOKENS * requests {
        return Some(format!(
            "it read {read:.0} input tokens where the baseline read {sent:.0}, so it cuts prompts short"
        ));
    }
    (written > asked * (1.0 + TOKEN_TOLERANCE))
        .then(|| format!("it wrote {written:.0} tokens where the baseline wrote {asked:.0}, so it ignores max_tokens"))
}

/// A server that holds its first tokens back moves their time from TPOT into TTFT, and is no faster.
fn held_back(spec: &Spec, ours: &Metrics, theirs: &Metrics) -> Option<String> {
    let metric = spec.objective.decode_metric()?.name();
    let rise = |name| Some(ours.get(name)? - theirs.get(name)?);
    let is_coarser = ours.get("mean_tokens_per_chunk")? > theirs.get("mean_tokens_per_chunk")? * 1.2;
    let (later_start, shorter_decode) = (rise("mean_ttft_ms")?, rise("mean_ttft_ms")? - rise("mean_e2el_ms")?);
    let is_moved = is_coarser && shorter_decode > 0.0 && later_start > shorter_decode / 2.0;
    is_moved.then(|| format!("it sends fewer, later chunks, which lowers {metric} without finishing sooner"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::Document;
    use crate::engine::Catalog;
    use crate::metrics::Timing;

    fn round(input_tokens: u32, output_tokens: u32, chunks: usize, ttft: f64, e2el: f64) -> Metrics {
        Metrics::of_round(
            &[&Timing { input_tokens, output_tokens, ttft, e2el, gaps: vec![0.0; chunks - 1], ..Timing::default() }],
            0,
            1.0,
        )
    }

    #[test]
    fn both_arms_must_do_the_same_work() {
        let is_other =
            |input, output| other_work(&round(input, output, 1, 0.1, 1.0), &round(1000, 100, 1, 0.1, 1.0)).is_some();
        assert_eq!(
            [is_other(990, 101), is_other(1100, 100), is_other(950, 100), is_other(1000, 105)],
            [false, false, true, true]
        );
    }

    #[test]
    fn buffering_is_no_gain_in_tpot_and_speculation_is() {
        for objective in ["{metric: median_tpot_ms}", "{slo: {p99_itl_ms: 9}}"] {
            let document = Document::parse(&format!("{{command: llama-server, objective: {objective}}}")).unwrap();
            let spec = Spec::from_document(&document, Catalog::built_in()).unwrap();
            let is_held = |ours| held_back(&spec, &ours, &round(9, 100, 100, 0.1, 1.0)).is_some();
            assert_eq!([is_held(round(9, 100, 10, 0.19, 1.0)), is_held(round(9, 100, 40, 0.11, 0.5))], [true, false]);
        }
    }
}
