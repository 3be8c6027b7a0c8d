//! What boots cost, and how much of that a budget has room for.

use crate::base::stats::sequential::{FEWEST_PAIRS, MOST_PAIRS};
use crate::base::units::clock;
use crate::history::{Stop, StopReason};
use crate::job::{Mode, Task};
use crate::measure::workload::rate::USUAL_STEPS;
use crate::spec::{Budget, CapacityGoal, Spec};

/// Boots vary in length, and a block that overruns the time budget is lost whole.
const TIME_MARGIN: f64 = 1.1;

/// Without them no launch can win, so a tight budget must not take all their time.
pub const LEAST_SECONDS_FOR_ERRANDS: f64 = 20.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub boots: f64,
    pub seconds: f64,
    pub gpu_seconds: f64,
}

/// How long the parts of one launch's job take.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    /// With teardown.
    pub boot: f64,
    pub untimed: f64,
    pub eval: f64,
    /// All the timed rounds that give one score.
    pub round: f64,
    /// Whether that is a single round, which the untimed one is then like.
    pub is_one_round: bool,
    pub gpus: f64,
}

/// How many timed rounds give one score.
pub fn rounds_per_score(spec: &Spec) -> f64 {
    if spec.workload.seeks_its_rate() { USUAL_STEPS } else { spec.objective.levels.len().max(1) as f64 }
}

impl Timings {
    fn boots(self, boots: f64, seconds: f64) -> Cost {
        let seconds = (boots * self.boot + seconds) * TIME_MARGIN;
        Cost { boots, seconds, gpu_seconds: seconds * self.gpus }
    }

    fn one_round(self) -> f64 {
        if self.is_one_round { self.round } else { self.untimed }
    }

    fn measuring(self, mode: Mode, rounds: u32) -> Cost {
        let rounds = f64::from(rounds);
        match mode {
            Mode::WarmServer => self.boots(1.0, self.untimed.max(self.one_round()) + self.eval + rounds * self.round),
            Mode::IsolatedServer => self.boots(rounds, self.eval + rounds * (self.untimed + self.round)),
        }
    }

    pub fn seconds_for(self, task: &Task) -> f64 {
        let Task::Measure(procedure) = task else { return 0.0 };
        self.measuring(procedure.mode, procedure.passes() as u32).seconds
    }

    pub fn trial(self, spec: &Spec) -> Cost {
        self.measuring(spec.measurement.mode, spec.measurement.repeats)
    }

    /// One half of a validation pair.
    pub fn arm(self, spec: &Spec) -> Cost {
        let mode = spec.validation_mode();
        self.measuring(mode, if mode == Mode::WarmServer { spec.measurement.repeats } else { 1 })
    }

    /// A validation pair of this baseline and a candidate.
    pub fn pair_with(self, candidate: Self, spec: &Spec) -> Cost {
        // The baseline answered parity on its first boot, twice over. In a pair it has only its errands.
        let eval = if spec.accuracy.task.is_none() { self.eval.min(LEAST_SECONDS_FOR_ERRANDS) } else { self.eval };
        Self { eval, ..self }.arm(spec) + candidate.arm(spec)
    }

    /// A lower level takes no longer than the workload's, and a higher one is taken to gain a little from its batches.
    pub fn sweep(self, spec: &Spec, levels: &[u32]) -> Cost {
        let ratio = |&level: &u32| (f64::from(level) / f64::from(spec.workload.concurrency)).max(1.0);
        let rounds: f64 = levels.iter().map(|level| ratio(level).powf(0.7)).sum();
        self.boots(1.0, self.untimed.max(self.one_round()) + rounds * self.one_round())
    }

    /// One search for the highest rate, in rounds of this many requests.
    pub fn sizing(self, spec: &Spec, requests: u32) -> Cost {
        let length = f64::from(requests) / f64::from(spec.workload.requests);
        self.boots(1.0, self.one_round() * (1.0 + USUAL_STEPS * length))
    }

    /// The length of those rounds: as asked, or as long as fits in a third of the budget. `None` if no rate is sought.
    pub fn sizing_requests(self, spec: &Spec) -> Option<u32> {
        let goal = spec.capacity.filter(|_| CapacityGoal::has_limit(&spec.objective.slo))?;
        let (whole, ample) = (Ledger { budget: &spec.budget, spent: Cost::default() }, CapacityGoal::AMPLE_REQUESTS);
        let shortest =
            if spec.workload.seeks_its_rate() { spec.workload.requests } else { spec.workload.requests.min(ample) };
        let mut longer = [ample, ample / 2, ample / 4].into_iter().filter(|&requests| requests > shortest);
        let fits = |&it: &u32| {
            whole.afford(Cost { boots: 0.0, ..self.sizing(spec, it) * (6 * CapacityGoal::BOOTS) as f64 }).is_ok()
        };
        Some(goal.requests.or_else(|| longer.find(fits)).unwrap_or(shortest))
    }
}

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (boots, seconds) = (self.boots + other.boots, self.seconds + other.seconds);
        Self { boots, seconds, gpu_seconds: self.gpu_seconds + other.gpu_seconds }
    }
}

impl std::ops::Mul<f64> for Cost {
    type Output = Self;

    fn mul(self, times: f64) -> Self {
        Self { boots: self.boots * times, seconds: self.seconds * times, gpu_seconds: self.gpu_seconds * times }
    }
}

pub struct Ledger<'a> {
    pub budget: &'a Budget,
    pub spent: Cost,
}

impl Ledger<'_> {
    /// The budget that `cost` would overrun, if any.
    pub fn afford(&self, cost: Cost) -> Result<(), Stop> {
        self.afford_step("the next step", cost)
    }

    /// The same, where the stop names what the cost is for.
    pub fn afford_step(&self, step: &str, cost: Cost) -> Result<(), Stop> {
        let (budget, total) = (self.budget, self.spent + cost);
        if let Some(boots) = budget.boots.filter(|&boots| total.boots > f64::from(boots)) {
            let (left, needed) = ((f64::from(boots) - self.spent.boots).max(0.0), cost.boots);
            let detail = format!("{left} of {boots} boots are left, and {step} needs {needed}");
            Err(StopReason::BootsExhausted.because(detail))
        } else if let Some(hours) = budget.gpu_hours.filter(|&hours| total.gpu_seconds > hours * 3600.0) {
            let (left, needed) = ((hours - self.spent.gpu_seconds / 3600.0).max(0.0), cost.gpu_seconds / 3600.0);
            let detail = format!("{left:.2} of {hours} GPU hours are left, and {step} needs about {needed:.2}");
            Err(StopReason::GpuHoursExhausted.because(detail))
        } else if total.seconds > budget.time.seconds() {
            let [left, needed] = [budget.time.seconds() - self.spent.seconds, cost.seconds].map(clock);
            let detail = format!("the time budget of {} has {left} left, and {step} needs about {needed}", budget.time);
            Err(StopReason::TimeExhausted.because(detail))
        } else {
            Ok(())
        }
    }

    pub fn afford_boots(&self, boots: usize) -> Result<(), Stop> {
        self.afford(Cost { boots: boots as f64, ..Cost::default() })
    }

    /// How many times `cost` fits beside what is `kept`.
    pub fn room_for(&self, cost: Cost, kept: Cost) -> usize {
        let (budget, used) = (self.budget, self.spent + kept);
        let boots = budget.boots.map(|boots| (f64::from(boots) - used.boots) / cost.boots);
        let gpu_seconds = budget.gpu_hours.map(|hours| (hours * 3600.0 - used.gpu_seconds) / cost.gpu_seconds);
        let seconds = (budget.time.seconds() - used.seconds) / cost.seconds;
        boots.into_iter().chain(gpu_seconds).fold(seconds, f64::min) as usize
    }

    /// For how long a job on this many GPUs may run beside what is `kept`.
    pub fn seconds_left(&self, gpus: f64, kept: Cost) -> f64 {
        let (budget, used) = (self.budget, self.spent + kept);
        let on_gpus = budget.gpu_hours.filter(|_| gpus > 0.0).map(|hours| (hours * 3600.0 - used.gpu_seconds) / gpus);
        on_gpus.into_iter().fold(budget.time.seconds() - used.seconds, f64::min)
    }
}

/// What the search must leave for the boots that size a fleet: a third of the budget, or one boot for each launch.
pub fn sizing_reserve(spec: &Spec, baseline: Timings, candidate: Timings) -> Cost {
    // Pairs that search for their rate in rounds as long serve for that too.
    let is_given = |requests: &u32| spec.workload.seeks_its_rate() && *requests <= spec.workload.requests;
    let Some(requests) = baseline.sizing_requests(spec).filter(|it| !is_given(it)) else { return Cost::default() };
    let both = baseline.sizing(spec, requests) + candidate.sizing(spec, requests);
    let whole = Ledger { budget: &spec.budget, spent: Cost::default() };
    let essential = baseline.trial(spec) * 2.0 + baseline.pair_with(candidate, spec) * 3.0;
    let times = whole.room_for(both * 3.0, Cost::default()).max(1).min(whole.room_for(both, essential));
    both * times.min(CapacityGoal::BOOTS) as f64
}

/// What the search must leave for validation, and for the sweep.
///
/// That is at most half of the whole budget, but three pairs wherever they fit beside one trial, since two
/// pairs prove only enormous gains.
pub fn reserves(spec: &Spec, baseline: Timings, candidate: Timings) -> (Cost, Cost) {
    let (trial, pair) = (baseline.trial(spec), baseline.pair_with(candidate, spec));
    let whole = Ledger { budget: &spec.budget, spent: sizing_reserve(spec, baseline, candidate) };
    let fits_in_half = |cost: Cost| whole.afford(cost * 2.0).is_ok();
    let fits_beside_a_trial = |cost: Cost| whole.afford(cost + trial * 2.0).is_ok();
    let validation = match spec.validation.replicas.0 {
        Some(pairs) => Some(pair * pairs as f64).filter(|&cost| fits_beside_a_trial(cost)),
        None => (FEWEST_PAIRS..=MOST_PAIRS).rev().find_map(|pairs| {
            Some(pair * pairs as f64)
                .filter(|&cost| if pairs > 3 { fits_in_half(cost) } else { fits_beside_a_trial(cost) })
        }),
    };
    // Where nothing can win, only a sweep that was asked for will run.
    let sweep = spec.sweep.as_ref().filter(|sweep| sweep.is_requested || validation.is_some());
    let validation = validation.unwrap_or_default();
    let sweep = sweep.and_then(|sweep| {
        let mut lower_levels = (1..=sweep.concurrency.len()).rev().map(|count| &sweep.concurrency[..count]);
        lower_levels.find_map(|levels| {
            let cost = baseline.sweep(spec, levels) + candidate.sweep(spec, levels);
            let (both, is_whole) = (validation + cost, levels == sweep.concurrency);
            let fits = match sweep.is_requested {
                true => fits_in_half(both) || is_whole && fits_beside_a_trial(both + trial * 2.0),
                false => is_whole && fits_in_half(both),
            };
            fits.then_some(cost)
        })
    });
    (validation, sweep.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::document::Document;
    use crate::launch::engine::Catalog;

    #[test]
    fn a_slow_first_accuracy_check_does_not_price_validation_out_of_the_budget() {
        let reserved_boots = |accuracy: &str| {
            let text = format!("{{command: vllm serve M, budget: {{time: 10m}}, accuracy: {{task: {accuracy}}}}}");
            let spec = Spec::from_document(&Document::parse(&text).unwrap(), Catalog::built_in()).unwrap();
            let timings = |eval| Timings { boot: 3.0, untimed: 3.0, eval, round: 3.0, is_one_round: true, gpus: 0.0 };
            reserves(&spec, timings(128.0), timings(35.0)).0.boots
        };
        // A scored task is asked again on every boot.
        assert_eq!(["parity", "gsm8k"].map(reserved_boots), [6.0, 0.0]);
    }
}
