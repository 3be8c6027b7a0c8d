//! What is left of a session's budgets, and what the next boots would cost.

use super::{Situation, Stop, StopReason, Trial};
use crate::spec::Budget;
use crate::stats::sequential::{FEWEST_PAIRS, MOST_PAIRS};

/// Boots vary in length, and a block that overruns the time budget is lost whole.
const TIME_MARGIN: f64 = 1.1;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub boots: f64,
    pub seconds: f64,
    pub gpu_seconds: f64,
}

impl Cost {
    /// What booting this trial again should cost.
    pub fn of(trial: &Trial<'_>) -> Self {
        let seconds = trial.result.busy_seconds() * TIME_MARGIN;
        Self { boots: 1.0, seconds, gpu_seconds: seconds * trial.result.gpus.len() as f64 }
    }
}

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            boots: self.boots + other.boots,
            seconds: self.seconds + other.seconds,
            gpu_seconds: self.gpu_seconds + other.gpu_seconds,
        }
    }
}

impl std::ops::Mul<f64> for Cost {
    type Output = Self;

    fn mul(self, times: f64) -> Self {
        Self { boots: self.boots * times, seconds: self.seconds * times, gpu_seconds: self.gpu_seconds * times }
    }
}

pub struct Ledger<'a> {
    budget: &'a Budget,
    pub spent: Cost,
}

impl Ledger<'_> {
    /// The budget that `cost` would overrun, if any.
    pub fn afford(&self, cost: Cost) -> Result<(), Stop> {
        let (budget, total) = (self.budget, self.spent + cost);
        if let Some(boots) = budget.boots.filter(|&boots| total.boots > f64::from(boots)) {
            let (left, needed) = ((f64::from(boots) - self.spent.boots).max(0.0), cost.boots);
            Err(StopReason::BootsExhausted
                .because(format!("{left} of {boots} boots are left, and going on needs {needed}")))
        } else if let Some(hours) = budget.gpu_hours.filter(|&hours| total.gpu_seconds > hours * 3600.0) {
            Err(StopReason::GpuHoursExhausted.because(format!("the budget of {hours} GPU hours has no room for more")))
        } else if total.seconds > budget.time.seconds() {
            Err(StopReason::TimeExhausted.because(format!("the time budget of {} has no room for more", budget.time)))
        } else {
            Ok(())
        }
    }

    pub fn afford_boots(&self, boots: u32) -> Result<(), Stop> {
        self.afford(Cost { boots: boots.into(), ..Cost::default() })
    }
}

impl Situation<'_> {
    pub(super) fn ledger(&self) -> Ledger<'_> {
        let (boots, gpu_seconds) = self.history.spent();
        Ledger {
            budget: &self.spec.budget,
            spent: Cost { boots: boots.into(), seconds: self.history.clocks.run_seconds, gpu_seconds },
        }
    }

    /// How long the next job of the search may take, so that one that hangs cannot cost the verdict.
    pub(super) fn seconds_before_reserve(&self) -> f64 {
        let reserved = if self.promising().is_empty() { 0.0 } else { self.reserve().seconds };
        self.spec.budget.time.seconds() - self.history.clocks.run_seconds - reserved
    }

    /// What the search must leave for validation and the sweep.
    ///
    /// That is at most half of the whole budget, but three pairs wherever they fit beside one trial, since two
    /// pairs prove only enormous gains.
    pub(super) fn reserve(&self) -> Cost {
        let baseline = Cost::of(&self.trials[0]);
        let pair = baseline + self.promising().first().map_or(baseline, |best| Cost::of(best));
        let whole = Ledger { budget: &self.spec.budget, spent: Cost::default() };
        let fits_in_half = |cost: Cost| whole.afford(cost * 2.0).is_ok();
        let fits_beside_a_trial = |cost: Cost| whole.afford(cost + baseline * 2.0).is_ok();
        let validation = match self.spec.validation.replicas.0 {
            Some(pairs) => Some(pair * pairs as f64).filter(|&cost| fits_beside_a_trial(cost)),
            None => (FEWEST_PAIRS..=MOST_PAIRS).rev().find_map(|pairs| {
                Some(pair * pairs as f64)
                    .filter(|&cost| if pairs > 3 { fits_in_half(cost) } else { fits_beside_a_trial(cost) })
            }),
        };
        let is_requested = self.spec.sweep.as_ref().is_some_and(|sweep| sweep.is_requested);
        // Where nothing can win, only a sweep that was asked for will run.
        let Some(validation) = validation.or(is_requested.then(Cost::default)) else { return Cost::default() };
        let with_sweep = validation + self.sweep_cost(&self.trials[0]) * 2.0;
        if fits_in_half(with_sweep) || is_requested && fits_beside_a_trial(with_sweep + baseline * 2.0) {
            with_sweep
        } else {
            validation
        }
    }
}
