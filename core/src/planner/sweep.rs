//! The sweep: the baseline and the winner across concurrency levels, one boot each.

use serde::{Deserialize, Serialize};

use super::budget::Cost;
use super::{Situation, Stop, StopReason, Trial};
use crate::digest::derive_seed;
use crate::history::{Attempt, Block, Purpose};
use crate::job::{Measurement, Stage, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SweepExit {
    Completed,
    /// Some points failed.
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

    fn sweep_block(&self, best: Option<&Trial<'_>>) -> Option<Block> {
        let levels = &self.spec.sweep.as_ref().filter(|_| self.sweep().is_none())?.concurrency;
        let arms = || [&self.trials[0]].into_iter().chain(best);
        self.ledger().afford(arms().fold(Cost::default(), |cost, arm| cost + self.sweep_cost(arm))).ok()?;
        let task = Task::Measure(Box::new(Measurement {
            parity_passes: 0,
            task: None,
            rounds: levels.iter().map(|&level| self.spec.workload.at_concurrency(level)).collect(),
            is_sweep: true,
            ..self.measurement(derive_seed(self.spec.seed, "sweep", 0))
        }));
        let names: Vec<&str> = arms().map(Trial::name).collect();
        let reason = format!("measure {} at concurrency {levels:?}", names.join(" and "));
        let purpose = Purpose::Sweep { best: best.map(|trial| trial.name().to_owned()) };
        Some(self.block(purpose, reason, arms().map(|arm| (arm.name(), &arm.job.launch, task.clone()))))
    }

    /// An upper estimate: a lower level takes no longer than the workload's, and a higher one no more than in proportion.
    pub(super) fn sweep_cost(&self, arm: &Trial<'_>) -> Cost {
        let Some(sweep) = &self.spec.sweep else { return Cost::default() };
        let seconds = |stage| arm.result.seconds.get(&stage).copied().unwrap_or_default();
        let round = seconds(Stage::Warmup);
        let rounds: f64 = sweep
            .concurrency
            .iter()
            .map(|&level| (f64::from(level) / f64::from(self.spec.workload.concurrency)).max(1.0))
            .sum();
        let whole = arm.result.busy_seconds().max(f64::EPSILON);
        let scale = (whole - seconds(Stage::Timed) - seconds(Stage::Eval) + rounds * round) / whole;
        Cost { boots: 1.0, ..Cost::of(arm) * scale }
    }
}
