//! What is left of a session's budgets: of time and boots, and of the chance to err in a verdict.

use super::cost::{Cost, Ledger, Timings, reserves, rounds_per_score, sizing_reserve};
use crate::base::text;
use crate::beliefs::Gains;
use crate::evidence::{Evidence, Trial, Validation};
use crate::history::{AttemptId, Stop, StopReason, WonOn};
use crate::job::{Stage, Task};

/// A trial may take this many times as long as the baseline, or a third of the time that is left if that is more.
const SLOWEST_TRIAL: f64 = 4.0;

/// With no room for this many trials and two validations, it is the budget that ends a search whose verdict is in.
const TRIALS_WORTH_A_SEARCH: f64 = 8.0;

/// A whole share errs in under 4% of sessions, so this much more, over any number of reopenings, stays under 5%.
const SPARE_ERROR_SHARE: f64 = 0.25;

/// The test of the SLOs draws on the same margin.
const SPARE_WITH_SLOS: f64 = 0.1;

pub struct Allowance<'a> {
    evidence: &'a Evidence<'a>,
    /// Open blocks count as spent, except in time, which they share with whatever starts now.
    pub ledger: Ledger<'a>,
    /// All zero until it has booted.
    pub baseline: Timings,
    pub trial: Cost,
    /// What the search must leave for validation, the sweep and sizing a fleet.
    pub reserve: Cost,
    /// The last of those.
    pub sizing: Cost,
    has_contender: bool,
}

pub fn timings(evidence: &Evidence<'_>, trial: &Trial<'_>) -> Timings {
    let seconds = |stage| trial.result.seconds_in(stage);
    // A first boot may have downloaded the model, so the latest is the better guide.
    let mut jobs = evidence.counted.iter().rev().flat_map(|(_, attempt)| attempt.results());
    let latest = jobs.find(|(job, result)| job.boots(trial.id) && result.booted && result.failure.is_none());
    let latest = latest.map_or(&*trial.result, |(_, latest)| latest);
    let procedure = if let Task::Measure(procedure) = &trial.job.task { Some(procedure) } else { None };
    let rounds = procedure.map_or(1, |procedure| procedure.passes());
    // Only the baseline's first boot answers parity twice. A task is asked once, and takes most of the time.
    let checks = procedure.filter(|it| it.task.is_none()).map_or(1, |it| it.parity_passes.max(1));
    Timings {
        boot: latest.seconds_in(Stage::Boot) + latest.seconds_in(Stage::Teardown),
        untimed: seconds(Stage::Warmup),
        eval: (seconds(Stage::Eval) - trial.result.inspected.errand_seconds).max(0.0) / f64::from(checks),
        round: seconds(Stage::Timed) / rounds as f64,
        is_one_round: rounds_per_score(evidence.spec) == 1.0,
        gpus: trial.result.gpus.len() as f64,
    }
}

impl<'a> Allowance<'a> {
    pub fn of(evidence: &'a Evidence<'a>, gains: &Gains<'_>) -> Self {
        let Evidence { spec, history, .. } = evidence;
        let baseline = evidence.baseline.as_ref().map(|trial| timings(evidence, trial)).unwrap_or_default();
        let (trial, (boots, gpu_seconds)) = (baseline.trial(spec), history.spent());
        let spent = Cost { boots: boots.into(), seconds: history.clocks.run_seconds, gpu_seconds };
        let spent = history.open().fold(spent, |spent, _| spent + Cost { seconds: 0.0, ..trial });
        let ledger = Ledger { budget: &spec.budget, spent };

        let gain = |trial| gains.mean(trial).unwrap_or_default();
        let best = gains.contenders().max_by(|a, b| gain(a).total_cmp(&gain(b))).map(|best| timings(evidence, best));
        let (validation, sweep) = reserves(spec, baseline, best.unwrap_or(baseline));
        let sizing = sizing_reserve(spec, baseline, best.unwrap_or(baseline));
        let mut reserve = validation + sweep + sizing;
        // A false alarm at the target has had its pairs, and the search goes on while three more fit.
        let had_false_alarm = spec.objective.target.is_some() && !evidence.validations.is_empty();
        let pair = baseline.pair_with(best.unwrap_or(baseline), spec);
        let leaves_a_trial = |reserve: &Cost| ledger.afford(*reserve + trial).is_ok();
        if had_false_alarm && !leaves_a_trial(&reserve) {
            reserve = pair * spec.validation.replicas.0.unwrap_or(3) as f64;
        }
        // A first boot that ran long, as one that downloads does, must not end the session with nothing tried.
        if evidence.variants.is_empty() && history.open().next().is_none() && !leaves_a_trial(&reserve) {
            let smaller = [validation, pair * spec.validation.replicas.fewest() as f64];
            reserve = smaller.into_iter().find(leaves_a_trial).unwrap_or(reserve);
        }
        Self { evidence, ledger, baseline, trial, reserve, sizing, has_contender: best.is_some() }
    }

    /// Whether this many trials fit beside this many reserves.
    pub fn afford(&self, trials: f64, reserves: f64) -> Result<(), Stop> {
        self.ledger.afford(self.trial * trials + self.reserve * reserves)
    }

    pub fn afford_a_trial(&self) -> Result<(), Stop> {
        if let Some(most) = self.evidence.spec.budget.trials.filter(|_| self.trials_allowed() == 0) {
            let most = text::count(most, "trial");
            return Err(StopReason::TrialsExhausted.because(format!("the budget of {most} is used up")));
        }
        self.ledger.afford_step("trying and validating another variant", self.trial + self.reserve)?;
        // Without error budget no further candidate could be validated, so no further trial is worth its boot.
        if self.error_share() <= 0.0 {
            self.ledger.afford_step("a further search", self.trial * TRIALS_WORTH_A_SEARCH + self.reserve * 2.0)?;
            let detail = "more variants were unlikely to gain enough, and the best one has been through validation";
            return Err(StopReason::Converged.because(detail));
        }
        Ok(())
    }

    /// The trials that `budget.trials` still allows.
    pub fn trials_allowed(&self) -> usize {
        let open = self.evidence.history.open().filter_map(|attempt| attempt.block.purpose.trial());
        let used = self.evidence.trials().count() + open.count();
        self.evidence.spec.budget.trials.map_or(usize::MAX, |most| (most as usize).saturating_sub(used))
    }

    /// The trials that all budgets still allow.
    pub fn trials_left(&self) -> usize {
        self.trials_allowed().min(self.ledger.room_for(self.trial, self.reserve))
    }

    /// How long the next block of the search may take, so that one that hangs cannot cost the verdict.
    pub fn seconds_before_reserve(&self) -> f64 {
        let kept = if self.has_contender { self.reserve } else { Cost::default() };
        let left = self.ledger.seconds_left(self.baseline.gpus, kept);
        left.min((left / 3.0).max(SLOWEST_TRIAL * self.trial.seconds))
    }

    /// A session that goes on gets a little more, and the share of its earlier wins, whose tests rejected their null.
    pub fn error_share(&self) -> f64 {
        let Evidence { spec, history, validations, .. } = self.evidence;
        let reopened_at = AttemptId(history.reopenings.last().copied().unwrap_or_default());
        let is_earlier_win = |it: &Validation<'_>| {
            it.ending == Some(Ok(WonOn::Gain)) && it.pairs.last().is_some_and(|pair| pair.id < reopened_at)
        };
        let spent: f64 = validations.iter().filter(|it| !is_earlier_win(it)).map(Validation::error_spent).sum();
        let spare = if spec.objective.slo.0.is_empty() { SPARE_ERROR_SHARE } else { SPARE_WITH_SLOS };
        let left = 1.0 + spare * (1.0 - 0.5_f64.powi(history.reopenings.len() as i32)) - spent;
        if left < 1e-9 { 0.0 } else { left.min(1.0) }
    }
}
