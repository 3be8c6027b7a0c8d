//! Validation: fresh boots of the baseline and one candidate, in pairs. Nothing else decides a verdict.

use serde::{Deserialize, Serialize};

use super::assess::{Assessment, Outcome};
use super::budget::Cost;
use super::{Situation, Stop, StopReason, Trial};
use crate::accuracy::Strictness;
use crate::digest::derive_seed;
use crate::failure::FailureClass;
use crate::history::{Attempt, Block, Purpose};
use crate::job::{JobResult, Task};
use crate::metrics::Metrics;
use crate::spec::{BASELINE, Spec};
use crate::stats::sequential::{Conclusion, Design, Estimate, FEWEST_PAIRS};

/// One failure of the baseline is bad luck; a second makes its numbers untrustworthy.
const MOST_VOID_PAIRS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    ValidatedWin,
    ValidatedNoWin,
    Flagged,
    Unvalidated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VerdictReason {
    NoGain,
    Inconclusive,
    Regression,
    Accuracy,
    Slo,
    LaunchFailed,
    NotEngaged,
    UnusableData,
    NoCandidate,
    NoBudget,
    Stopped,
}

crate::text::display_as_serialized!(Verdict, VerdictReason);

impl VerdictReason {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::NoGain | Self::Inconclusive => Verdict::ValidatedNoWin,
            Self::NoCandidate | Self::NoBudget | Self::Stopped => Verdict::Unvalidated,
            _ => Verdict::Flagged,
        }
    }
}

/// A pair in which both arms were measured.
pub struct Pair<'a> {
    pub attempt: &'a Attempt,
    pub baseline: Assessment,
    pub candidate: Assessment,
    pub log_gain: f64,
}

pub struct Validation<'a> {
    pub candidate: &'a str,
    pub design: Design,
    pub pairs: Vec<Pair<'a>>,
    /// The candidate's boot that failed a gate.
    pub rejection: Option<Assessment>,
    /// `None` while undecided; `Ok` is a win.
    pub ending: Option<Result<(), VerdictReason>>,
    /// Why the baseline last failed in a pair.
    pub baseline_trouble: Option<String>,
    void_pairs: usize,
}

impl<'a> Validation<'a> {
    pub(super) fn all(spec: &Spec, counted: &[&'a Attempt], reference: &JobResult) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for attempt in counted {
            let Purpose::Pair { candidate, design } = &attempt.block.purpose else { continue };
            if all.last().is_none_or(|validation| validation.candidate != candidate) {
                all.push(Self {
                    candidate,
                    design: *design,
                    pairs: Vec::new(),
                    rejection: None,
                    ending: None,
                    baseline_trouble: None,
                    void_pairs: 0,
                });
            }
            if let Some(validation) = all.last_mut().filter(|validation| validation.ending.is_none()) {
                validation.ending = validation.take(spec, attempt, reference);
            }
        }
        all
    }

    fn take(&mut self, spec: &Spec, attempt: &'a Attempt, reference: &JobResult) -> Option<Result<(), VerdictReason>> {
        let result = |name: &str| attempt.results().find(|(job, _)| job.name == name).map(|(_, result)| result);
        let arm = |name: &str| {
            Some(Assessment::of_variant(spec, result(name)?, reference, result(BASELINE), Strictness::VALIDATION))
        };
        let is_blameless =
            |arm: &Assessment| arm.failure.as_ref().is_some_and(|failure| failure.class.is_nodes_fault());
        let candidate = arm(self.candidate).filter(|arm| !is_blameless(arm));
        if let Some(failed) =
            candidate.as_ref().filter(|arm| matches!(arm.outcome, Outcome::Failed | Outcome::AccuracyRejected))
        {
            self.rejection = Some(failed.clone());
            return Some(Err(match failed.failure.as_ref().map(|failure| failure.class) {
                None => VerdictReason::Accuracy,
                Some(FailureClass::NotEngaged) => VerdictReason::NotEngaged,
                Some(_) => VerdictReason::LaunchFailed,
            }));
        }
        let baseline = arm(BASELINE).filter(|arm| matches!(arm.outcome, Outcome::Measured | Outcome::SloRejected));
        let Some((baseline, candidate)) = baseline.zip(candidate) else {
            self.void_pairs += 1;
            self.baseline_trouble = arm(BASELINE).and_then(|arm| arm.reason).or(self.baseline_trouble.take());
            return (self.void_pairs >= MOST_VOID_PAIRS).then_some(Err(VerdictReason::UnusableData));
        };
        let log_gain = spec.objective.metric.log_gain(baseline.score?, candidate.score?);
        self.pairs.push(Pair { attempt, baseline, candidate, log_gain });

        let is_worthwhile = |gain| spec.objective.metric.percent(gain) >= spec.validation.min_gain_pct;
        Some(match self.design.conclude(&self.log_gains(), is_worthwhile)? {
            Conclusion::Win if self.missed_slo(spec).is_some() => Err(VerdictReason::Slo),
            Conclusion::Win => Ok(()),
            Conclusion::Regression => Err(VerdictReason::Regression),
            Conclusion::NoGain => Err(VerdictReason::NoGain),
            Conclusion::Inconclusive => Err(VerdictReason::Inconclusive),
        })
    }

    fn log_gains(&self) -> Vec<f64> {
        self.pairs.iter().map(|pair| pair.log_gain).collect()
    }

    pub fn estimate(&self) -> Option<Estimate> {
        self.design.estimate(&self.log_gains())
    }

    /// One arm's mean over the pairs.
    pub fn metrics(&self, arm: impl for<'b> Fn(&'b Pair<'a>) -> &'b Assessment) -> Option<Metrics> {
        Metrics::mean(self.pairs.iter().filter_map(|pair| arm(pair).metrics.as_ref()))
    }

    pub fn missed_slo(&self, spec: &Spec) -> Option<String> {
        spec.objective.slo.missed(&self.metrics(|pair| &pair.candidate)?)
    }

    pub fn is_flagged(&self) -> bool {
        matches!(self.ending, Some(Err(reason)) if reason.verdict() == Verdict::Flagged)
    }
}

impl<'a> Situation<'a> {
    /// The win with the largest validated gain. A failed challenger leaves it standing.
    pub fn standing_win(&self) -> Option<&Validation<'a>> {
        let gain = |validation: &&Validation<'_>| validation.estimate().map_or(0.0, |estimate| estimate.gain);
        self.validations
            .iter()
            .filter(|validation| validation.ending == Some(Ok(())))
            .max_by(|a, b| gain(a).total_cmp(&gain(b)))
    }

    /// The best trial, unless it has had its validation.
    pub fn candidate(&self) -> Option<&Trial<'a>> {
        let best = *self.promising().first()?;
        self.validations.iter().all(|validation| validation.candidate != best.name()).then_some(best)
    }

    /// A validation that was flagged before its first look had no chance to crown a false win, and spends nothing.
    pub(super) fn error_share_left(&self) -> f64 {
        let spending = self
            .validations
            .iter()
            .filter(|validation| validation.pairs.len() >= FEWEST_PAIRS || !validation.is_flagged());
        1.0 - spending.map(|validation| validation.design.error_share).sum::<f64>()
    }

    /// With a baseline that no longer holds, no other candidate could be judged either.
    pub(super) fn check_pairs(&self) -> Result<(), Stop> {
        match self.validations.last().filter(|validation| validation.ending == Some(Err(VerdictReason::UnusableData))) {
            Some(validation) => {
                let cause = validation.baseline_trouble.as_deref().unwrap_or("the node failed");
                Err(StopReason::BaselineFailed
                    .because(format!("{MOST_VOID_PAIRS} validation pairs had no usable baseline: {cause}")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn continue_validation(&self) -> Option<Block> {
        let validation = self.validations.last().filter(|validation| validation.ending.is_none())?;
        let trial = self.trial(validation.candidate)?;
        self.afford_pairs(trial, 1).ok()?;
        let so_far = match validation.estimate() {
            Some(estimate) => {
                let [gain, low, high] =
                    [estimate.gain, estimate.low, estimate.high].map(|gain| self.spec.objective.metric.percent(gain));
                format!("so far {gain:+.1}% ({low:+.1}% to {high:+.1}%) decides nothing")
            }
            None => format!("a verdict needs at least {FEWEST_PAIRS}"),
        };
        Some(self.pair_block(
            trial,
            validation.design,
            format!("pair {} for {}: {so_far}", validation.pairs.len() + 1, trial.name()),
        ))
    }

    /// Starts on the candidate, with half of the error budget if the search may yet find a better one.
    pub(super) fn start_validation(&self, may_resume: bool) -> Option<Block> {
        let left = Some(self.error_share_left()).filter(|&left| left > 0.0)?;
        let trial =
            self.candidate().filter(|_| self.validations.iter().all(|validation| validation.ending.is_some()))?;
        self.afford_pairs(trial, self.fewest_pairs()).ok()?;
        let design = Design {
            fixed_pairs: self.spec.validation.replicas.0,
            error_share: if may_resume { left / 2.0 } else { left },
        };
        let reason = format!(
            "pair 1 for {}, the best of the search ({:+.1}%): only fresh boots decide",
            trial.name(),
            self.percent(trial)
        );
        Some(self.pair_block(trial, design, reason))
    }

    /// The budget that left a candidate without its verdict.
    pub(super) fn cut_validation(&self) -> Option<Stop> {
        match self.validations.last().filter(|validation| validation.ending.is_none()) {
            Some(validation) => self.afford_pairs(self.trial(validation.candidate)?, 1).err(),
            None => self
                .afford_pairs(self.candidate().filter(|_| self.error_share_left() > 0.0)?, self.fewest_pairs())
                .err(),
        }
    }

    fn fewest_pairs(&self) -> usize {
        self.spec.validation.replicas.0.unwrap_or(FEWEST_PAIRS)
    }

    fn afford_pairs(&self, candidate: &Trial<'_>, pairs: usize) -> Result<(), Stop> {
        self.ledger().afford((Cost::of(&self.trials[0]) + Cost::of(candidate)) * pairs as f64)
    }

    fn pair_block(&self, candidate: &Trial<'_>, design: Design, reason: String) -> Block {
        let index =
            self.counted.iter().filter(|attempt| matches!(attempt.block.purpose, Purpose::Pair { .. })).count() as u64;
        let task = Task::Measure(self.measurement(derive_seed(self.spec.seed, "pair prompts", index)).into());
        let mut arms = [&self.trials[0], candidate];
        // A coin orders every other pair, and the next is its mirror. With a coin for each, two pairs could fall alike,
        // and steady drift would then look like a gain with no spread.
        let done = self
            .validations
            .iter()
            .filter(|v| v.candidate == candidate.name())
            .map(|v| v.pairs.len() as u64)
            .sum::<u64>();
        if (derive_seed(self.spec.seed, candidate.name(), done / 2) ^ done) % 2 == 1 {
            arms.reverse();
        }
        let purpose = Purpose::Pair { candidate: candidate.name().to_owned(), design };
        self.block(purpose, reason, arms.map(|arm| (arm.name(), &arm.job.launch, task.clone())))
    }
}
