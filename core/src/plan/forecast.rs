//! What a budget buys, told before anything has been measured.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cost::{Cost, Ledger, Timings, reserves, rounds_per_score, sizing_reserve};
use crate::base::stats::sequential::MOST_PAIRS;
use crate::base::units::Span;
use crate::history::StopReason;
use crate::job::Mode;
use crate::spec::{Kind, Spec};

/// How long things are taken to last. The default is usual for a large model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Assumed {
    pub boot: Span,
    pub round: Span,
}

impl Default for Assumed {
    fn default() -> Self {
        Self { boot: Span::minutes(7), round: Span::minutes(4) }
    }
}

/// On one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Forecast {
    pub assumed: Assumed,
    /// The spec's `budget.time`.
    pub time: Span,
    pub boots: u32,
    /// The budget that ends first.
    pub limited_by: StopReason,
    /// For the baseline, trials and controls.
    pub search_boots: u32,
    /// At most; a clear result takes fewer.
    pub validation_boots: u32,
    pub sweep_boots: u32,
    /// For sizing a fleet, where validation's boots do not serve for that.
    pub capacity_boots: u32,
    /// The timed ones. A search for the rate takes several, and so do an objective's levels.
    pub rounds_per_boot: u32,
    pub fits_capacity: bool,
    /// Whether every level of a sweep that was asked for fits.
    pub fits_sweep: bool,
}

impl Forecast {
    pub fn new(spec: &Spec, gpus: u32, assumed: Assumed) -> Self {
        let (untimed, rounds) = (assumed.round.seconds(), rounds_per_score(spec));
        let (boot, round, is_one_round) = (assumed.boot.seconds(), untimed * rounds, rounds == 1.0);
        let timings = Timings { boot, untimed, eval: 0.0, round, is_one_round, gpus: gpus.into() };
        let sizing = if spec.kind.has_verdict() { sizing_reserve(spec, timings, timings) } else { Cost::default() };
        let ledger = Ledger { budget: &spec.budget, spent: sizing };
        let (trial, pair) = (timings.trial(spec), timings.arm(spec) * 2.0);
        let one_sweep = spec.sweep.as_ref().map(|sweep| timings.sweep(spec, &sweep.concurrency)).unwrap_or_default();
        let swept = |arms: usize| one_sweep * arms as f64;
        let fitting = |cost: Cost, kept: Cost| if ledger.afford(kept + cost).is_ok() { cost } else { Cost::default() };
        let (validation, sweep) = match spec.kind {
            Kind::Tune => reserves(spec, timings, timings),
            Kind::Compare => {
                let pairs =
                    ledger.room_for(pair, Cost::default()).min(spec.validation.replicas.0.unwrap_or(MOST_PAIRS));
                let validation = pair * if pairs < spec.validation.replicas.fewest() { 0.0 } else { pairs as f64 };
                (validation, fitting(swept(2), validation))
            }
            // The ends, about two boots for each halving, and a proof.
            Kind::Bisect => {
                let (arm, usual) = (timings.arm(spec), 16 + 2 * (spec.ideas.len() + 1).ilog2() as usize);
                (arm * ledger.room_for(arm, Cost::default()).min(usual) as f64, Cost::default())
            }
            Kind::Profile => Default::default(),
            Kind::Sweep => (Cost::default(), swept(spec.ideas.len() + 1)),
        };
        let room = ledger.room_for(trial, validation + sweep);
        let most_trials = spec.budget.trials.map_or(usize::MAX, |most| most as usize);
        let allowed = if spec.kind == Kind::Tune { most_trials } else { usize::from(spec.kind == Kind::Profile) };
        let search = trial * room.min(allowed) as f64;
        let limited_by = match ledger.afford(search + validation + sweep + trial) {
            Err(stop) => stop.reason,
            Ok(()) if spec.kind == Kind::Tune => StopReason::TrialsExhausted,
            Ok(()) => StopReason::Completed,
        };
        let [search_boots, validation_boots, sweep_boots, capacity_boots] =
            [search, validation, sweep, sizing].map(|cost| cost.boots as u32);
        let boots = search_boots.saturating_add(validation_boots + sweep_boots + capacity_boots);
        let is_sized_by_pairs = spec.workload.seeks_its_rate() && validation_boots > 0;
        let fits_capacity = timings.sizing_requests(spec).is_none() || capacity_boots > 0 || is_sized_by_pairs;
        let rounds_per_boot =
            rounds as u32 * if spec.measurement.mode == Mode::WarmServer { spec.measurement.repeats } else { 1 };
        let is_requested = spec.sweep.as_ref().is_some_and(|sweep| sweep.is_requested);
        let fits_sweep = match spec.kind {
            Kind::Sweep => ledger.afford(sweep).is_ok(),
            _ => !is_requested || sweep.seconds >= swept(2).seconds * 0.999,
        };
        Self {
            assumed,
            time: spec.budget.time,
            boots,
            limited_by,
            search_boots,
            validation_boots,
            sweep_boots,
            capacity_boots,
            rounds_per_boot,
            fits_capacity,
            fits_sweep,
        }
    }
}
