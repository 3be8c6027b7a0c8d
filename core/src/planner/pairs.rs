//! Plans the pairs of a validation.

use super::validation::MOST_VOID_PAIRS;
use super::{Obstacle, Pair, Proposal, Situation, Stop, StopReason, Trial, Validation, VerdictReason, WonOn};
use crate::digest::derive_seed;
use crate::history::{Block, Purpose};
use crate::job::{Halt, Task};
use crate::spec::{BASELINE, Kind};
use crate::stats::sequential::{Design, FEWEST_PAIRS};

/// A whole share errs in under 4% of sessions, so this much more, over any number of reopenings, stays under 5%.
const SPARE_ERROR_SHARE: f64 = 0.25;

/// The test of the SLOs draws on the same margin.
const SPARE_WITH_SLOS: f64 = 0.1;

impl<'a> Situation<'a> {
    /// The win with the largest validated gain. A failed challenger leaves it standing.
    pub fn standing_win(&self) -> Option<&Validation<'a>> {
        let gain = |validation: &&Validation<'_>| validation.log_gain().unwrap_or_default();
        self.validations
            .iter()
            .filter(|validation| matches!(validation.ending, Some(Ok(_))))
            .max_by(|a, b| gain(a).total_cmp(&gain(b)))
    }

    /// A session that goes on gets a little more, and the share of its earlier wins, whose tests rejected their null.
    pub(super) fn error_share_left(&self) -> f64 {
        let reopenings = &self.history.reopenings;
        let earlier = &self.history.attempts[..reopenings.last().copied().unwrap_or_default()];
        let is_earlier_win = |validation: &&Validation<'_>| {
            let is_earlier = |pair: &Pair<'_>| earlier.iter().any(|attempt| std::ptr::eq(attempt, pair.attempt));
            validation.ending == Some(Ok(WonOn::Gain)) && validation.pairs.last().is_some_and(is_earlier)
        };
        let spent = self.validations.iter().filter(|v| !is_earlier_win(v)).map(|v| v.error_spent(self.spec));
        let spare = if self.spec.objective.slo.0.is_empty() { SPARE_ERROR_SHARE } else { SPARE_WITH_SLOS };
        let left = 1.0 + spare * (1.0 - 0.5_f64.powi(reopenings.len() as i32)) - spent.sum::<f64>();
        if left < 1e-9 { 0.0 } else { left.min(1.0) }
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
            &trial.proposal(),
            validation.design,
            format!("pair {} for {}: {so_far}", validation.pairs.len() + 1, trial.name()),
        ))
    }

    /// Starts on the candidate, with half of the error budget if the search may yet find a better one.
    pub(super) fn start_validation(&self, may_resume: bool) -> Option<Block> {
        let left = Some(self.error_share_left()).filter(|&left| left > 0.0 && self.spec.kind == Kind::Tune)?;
        let trial =
            self.candidate().filter(|_| self.validations.iter().all(|validation| validation.ending.is_some()))?;
        self.afford_pairs(trial, self.spec.validation.replicas.fewest()).ok()?;
        let design = Design {
            fixed_pairs: self.spec.validation.replicas.0,
            error_share: if may_resume { left / 2.0 } else { left },
            is_two_sided: false,
        };
        let reason = format!(
            "pair 1 for {}, the best of the search ({:+.1}%): only fresh boots decide",
            trial.name(),
            self.percent(trial)
        );
        Some(self.pair_block(&trial.proposal(), design, reason))
    }

    /// The budget that left a candidate without its verdict.
    pub(super) fn cut_validation(&self) -> Option<Stop> {
        match self.validations.last().filter(|validation| validation.ending.is_none()) {
            Some(validation) => self.afford_pairs(self.trial(validation.candidate)?, 1).err(),
            None => self
                .afford_pairs(
                    self.candidate().filter(|_| self.error_share_left() > 0.0)?,
                    self.spec.validation.replicas.fewest(),
                )
                .err(),
        }
    }

    fn afford_pairs(&self, candidate: &Trial<'_>, pairs: usize) -> Result<(), Stop> {
        let [baseline, candidate] = [&self.trials[0], candidate].map(|trial| self.timings(trial).arm(self.spec));
        self.ledger().afford((baseline + candidate) * pairs as f64)
    }

    /// The first pair of `compare`, which has no search before it.
    pub(super) fn start_comparison(&self, baseline: &Proposal) -> Result<Block, Stop> {
        let (variant, replicas) = (&self.singles()[0], self.spec.validation.replicas);
        if let Some(Obstacle::Fails(failure)) = self.ruling(variant) {
            return Err(StopReason::Completed.because(format!("{} cannot boot: {}", variant.name, failure.cause)));
        }
        self.ledger().afford_boots(2 * replicas.fewest())?;
        let design = Design { fixed_pairs: replicas.0, error_share: 1.0, is_two_sided: true };
        let reason = format!("pair 1 for {}: compare it with {}", variant.name, baseline.name);
        let mut block = self.pair_block(variant, design, reason);
        // A variant that fails is to blame only if the baseline boots.
        block.halt = if block.jobs[0].name == BASELINE { Halt::AtFailure } else { Halt::Never };
        Ok(block)
    }

    fn pair_block(&self, candidate: &Proposal, design: Design, reason: String) -> Block {
        let index = self.counted.iter().filter(|attempt| matches!(attempt.block.purpose, Purpose::Pair { .. })).count();
        let seed = derive_seed(self.spec.seed, "pair prompts", index as u64);
        let baseline = self.trials.first().map_or_else(|| self.baseline_proposal(), Trial::proposal);
        let mut arms = [&baseline, candidate];
        // A coin orders every other pair, and the next is its mirror. With a coin for each, two pairs could fall alike,
        // and steady drift would then look like a gain with no spread.
        let done: usize =
            self.validations.iter().filter(|v| v.candidate == candidate.name).map(|v| v.pairs.len()).sum();
        if (derive_seed(self.spec.seed, &candidate.name, done as u64 / 2) ^ done as u64) % 2 == 1 {
            arms.reverse();
        }
        let jobs = arms.map(|arm| {
            let mut measurement = self.measurement(self.spec.validation_mode(), &arm.launch, seed);
            // The baseline's first boot is what all answers are judged against, its own second pass too.
            measurement.parity_passes *= if self.trials.is_empty() && arm.name == BASELINE { 2 } else { 1 };
            (arm.name.as_str(), &arm.launch, Task::Measure(measurement.into()))
        });
        Block {
            halt: Halt::AtFailure,
            ..self.block(Purpose::Pair { candidate: candidate.name.clone(), design }, reason, jobs)
        }
    }
}
