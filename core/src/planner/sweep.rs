//! The sweep: the baseline and the winner across concurrency levels, one boot each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::budget::Cost;
use super::{Obstacle, Outcome, Proposal, Situation, Stop, StopReason, Trial};
use crate::digest::derive_seed;
use crate::history::{Attempt, Block, Purpose};
use crate::job::{Halt, Measurement, Task};
use crate::spec::{BASELINE, Kind, Mode};

/// The share of the remaining time that a sweep's jobs may take. The rest is for their teardown.
const TIME_SHARE: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SweepExit {
    Completed,
    /// Some points failed, or did not fit in the budget.
    Partial,
    /// No point was measured.
    Failed,
    NoBudget,
    /// There was no winner to compare, and the spec did not ask for a sweep.
    NoWin,
    Disabled,
    Stopped,
}

crate::text::display_as_serialized!(SweepExit);

impl<'a> Situation<'a> {
    /// The sweep of the launch that is best now.
    pub fn sweep(&self) -> Option<&'a Attempt> {
        let best = self.standing_win().map(|win| win.candidate.to_owned());
        let purpose = Purpose::Sweep { best };
        self.counted.iter().copied().rfind(|attempt| attempt.block.purpose == purpose)
    }

    pub fn sweep_exit(&self, stop: StopReason) -> SweepExit {
        let Some(settings) = &self.spec.sweep else { return SweepExit::Disabled };
        let Some(attempt) = self.sweep() else {
            return match () {
                () if !stop.is_orderly() => SweepExit::Stopped,
                () if self.standing_win().is_none() && !settings.is_requested => SweepExit::NoWin,
                () => SweepExit::NoBudget,
            };
        };
        match attempt.results().flat_map(|(_, result)| &result.rounds).filter(|round| round.metrics.is_ok()).count() {
            0 => SweepExit::Failed,
            points if points < attempt.block.jobs.len() * settings.concurrency.len() => SweepExit::Partial,
            _ => SweepExit::Completed,
        }
    }

    /// The stop of a session that has nothing left to do and whose sweep measured nothing.
    pub(super) fn sweep_failure(&self) -> Option<Stop> {
        let attempt = self.sweep().filter(|_| self.sweep_exit(StopReason::SpaceExhausted) == SweepExit::Failed)?;
        let (_, result) = attempt.results().next()?;
        let cause = result
            .failure
            .as_ref()
            .map(|failure| &failure.cause)
            .or_else(|| result.rounds.first()?.metrics.as_ref().err());
        Some(
            StopReason::ConcSweepFailed.because(format!(
                "the sweep measured no point: {}",
                cause.map_or("no cause was given", String::as_str)
            )),
        )
    }

    pub(super) fn sweep_after_win(&self) -> Option<Block> {
        self.sweep_block(Some(self.trial(self.standing_win()?.candidate)?))
    }

    pub(super) fn sweep_of_baseline(&self) -> Option<Block> {
        let is_due = self.spec.sweep.as_ref()?.is_requested && self.standing_win().is_none();
        self.sweep_block(None).filter(|_| is_due)
    }

    /// As many of the levels as the budget has room for, from the lowest.
    fn sweep_block(&self, best: Option<&Trial<'_>>) -> Option<Block> {
        let all = &self.spec.sweep.as_ref().filter(|_| self.sweep().is_none())?.concurrency;
        let arms = || [&self.trials[0]].into_iter().chain(best);
        let cost = |levels| arms().fold(Cost::default(), |cost, arm| cost + self.timings(arm).sweep(self.spec, levels));
        let levels = (1..=all.len())
            .rev()
            .map(|count| &all[..count])
            .find(|levels| self.ledger().afford(cost(levels)).is_ok())?;
        let proposals: Vec<Proposal> = arms().map(Trial::proposal).collect();
        Some(self.sweep_of(&proposals, levels, best.map(|trial| trial.name().to_owned())))
    }

    /// The only block of `sweep`: the baseline, and each variant that can boot.
    pub(super) fn lone_sweep(&self, baseline: &Proposal) -> Result<Block, Stop> {
        let variants = self.singles().iter().filter(|single| !matches!(self.ruling(single), Some(Obstacle::Fails(_))));
        let arms: Vec<Proposal> = [baseline].into_iter().chain(variants).cloned().collect();
        self.ledger().afford_boots(arms.len())?;
        let block = self.sweep_of(&arms, self.spec.sweep.as_ref().map_or(&[], |sweep| &sweep.concurrency), None);
        Ok(Block { halt: Halt::IfFirstMeasuresNothing, ..block })
    }

    pub(super) fn end_of_lone_sweep(&self) -> Stop {
        // A baseline that reached its first level has booted, and its failures are the sweep's.
        let baseline = &self.trials[0];
        let is_unfit = baseline.result.rounds.is_empty() || baseline.assessment.outcome == Outcome::AccuracyRejected;
        let stop = self.check_baseline().err().filter(|_| is_unfit).or_else(|| self.sweep_failure());
        stop.unwrap_or_else(|| StopReason::Completed.because("the sweep is complete"))
    }

    fn sweep_of(&self, arms: &[Proposal], levels: &[u32], best: Option<String>) -> Block {
        let gpus = self.trials.first().map_or(0, |baseline| baseline.result.gpus.len());
        // A sweep that overran would be cancelled whole, so each arm ends in time and keeps its points.
        let most_seconds = self.ledger().seconds_left(gpus as f64, Cost::default()) * TIME_SHARE / arms.len() as f64;
        let jobs = arms.iter().map(|arm| {
            let mut measurement = Measurement {
                rounds: levels.iter().map(|&level| self.spec.workload.at_concurrency(level)).collect(),
                is_sweep: true,
                most_seconds: Some(most_seconds),
                ..self.measurement(Mode::WarmServer, &arm.launch, derive_seed(self.spec.seed, "sweep", 0))
            };
            match self.spec.kind {
                Kind::Sweep => measurement.parity_passes *= if arm.name == BASELINE { 2 } else { 1 },
                _ => measurement = measurement.without_eval(),
            }
            (arm.name.as_str(), &arm.launch, Task::Measure(measurement.into()))
        });
        let names: Vec<&str> = arms.iter().map(|arm| arm.name.as_str()).collect();
        self.block(Purpose::Sweep { best }, format!("measure {} at concurrency {levels:?}", names.join(" and ")), jobs)
    }

    /// Says why the search goes on, if this is its first block after a validation or a sweep.
    pub(super) fn with_reloop_reason(&self, mut block: Block) -> Block {
        let after = match self.counted.last().map(|attempt| &attempt.block.purpose) {
            Some(Purpose::Sweep { .. }) => format!("the sweep ended as {}", self.sweep_exit(StopReason::Converged)),
            Some(Purpose::Pair { candidate, .. }) => format!("the validation of {candidate} is over"),
            _ => return block,
        };
        block.reason = format!("{after}, and budget and ideas remain, so the search goes on: {}", block.reason);
        block
    }
}
