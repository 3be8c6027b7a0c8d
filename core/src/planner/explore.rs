//! The search: each idea alone on the baseline, then the winners combined, best first.

use super::budget::Cost;
use super::{Proposal, Situation, Stop, StopReason, Trial};
use crate::history::{Block, Purpose};
use crate::spec::Idea;

/// A baseline can drift by 2% within a session, which is as much as many real gains.
const TRIALS_PER_CONTROL: usize = 6;

/// After this many trials the best so far is validated, so that a long search has a verdict to fall back on.
const TRIALS_PER_CYCLE: usize = 24;

/// When not every idea fits in the budget, this many boots are kept for combining winners.
const MOST_RESERVED_COMBINATIONS: usize = 3;

/// Why the search has nothing to boot now.
pub struct Ending {
    /// The session's stop, unless something else is left to do.
    pub stop: Stop,
    /// Whether it may go on after a validation.
    pub may_resume: bool,
}

impl From<Stop> for Ending {
    fn from(stop: Stop) -> Self {
        Self { stop, may_resume: false }
    }
}

impl Situation<'_> {
    pub(super) fn explore(&self) -> Result<Block, Ending> {
        self.check_target()?;
        let single = self.singles().iter().find(|proposal| self.ruling(proposal).is_none());
        let combination = self.next_combination();
        if single.is_none() && combination.is_none() {
            return Err(StopReason::SpaceExhausted.because("every idea has been tried").into());
        }
        let trial_cost = Cost::of(&self.trials[0]);
        self.afford_trials(1)?;

        let winners = self.promising().iter().filter(|trial| trial.ideas.len() == 1).count();
        let combinations = winners.saturating_sub(1).min(MOST_RESERVED_COMBINATIONS);
        let has_candidate = self.candidate().is_some();
        let is_cycle_full =
            has_candidate && self.trials_since(|purpose| matches!(purpose, Purpose::Pair { .. })) >= TRIALS_PER_CYCLE;
        let is_target_in_sight = self
            .candidate()
            .and_then(|trial| trial.assessment.metrics.as_ref())
            .is_some_and(|m| self.spec.objective.is_reached(m));
        let can_validate_twice =
            self.ledger().afford(trial_cost * TRIALS_PER_CONTROL as f64 + self.reserve() * 2.0).is_ok();
        if is_target_in_sight || is_cycle_full && combination.is_none() && can_validate_twice {
            let stop = StopReason::SpaceExhausted.because("the search paused for a validation");
            return Err(Ending { stop, may_resume: can_validate_twice });
        }

        let prefers_combination = is_cycle_full || self.afford_trials(1 + combinations).is_err();
        let (proposal, reason) = match (single, combination) {
            (None, Some(combination)) => combination,
            (Some(_), Some(combination)) if prefers_combination => combination,
            (Some(single), _) => (single.clone(), self.reason_for(single)),
            (None, None) => unreachable!("an empty search has ended above"),
        };
        if self.probe_of(&proposal.launch).is_none() {
            return Ok(self.probe_block(&proposal.launch));
        }
        let since_control = self.trials_since(|purpose| *purpose == Purpose::Control);
        if since_control >= TRIALS_PER_CONTROL && self.ledger().afford(trial_cost * 2.0 + self.reserve()).is_ok() {
            let reason = format!("boot the baseline again after {since_control} trials, to follow drift");
            return Ok(self.measure_block(Purpose::Control, &self.baseline_proposal(), reason));
        }
        Ok(self.measure_block(Purpose::Trial { ideas: proposal.ideas.clone() }, &proposal, reason))
    }

    fn check_target(&self) -> Result<(), Stop> {
        let objective = &self.spec.objective;
        let (name, metrics) = match self.standing_win() {
            Some(win) => (win.candidate, win.metrics(|pair| &pair.candidate)),
            None => (
                "the baseline",
                self.trials[0].assessment.metrics.clone().filter(|m| objective.slo.missed(m).is_none()),
            ),
        };
        match objective.target.filter(|_| metrics.is_some_and(|metrics| objective.is_reached(&metrics))) {
            Some(target) => Err(StopReason::TargetReached
                .because(format!("{name} meets the target of {}", objective.metric.show(target)))),
            None => Ok(()),
        }
    }

    fn afford_trials(&self, count: usize) -> Result<(), Stop> {
        if let Some(most) = self.spec.budget.trials.filter(|&most| self.trials.len() + count > most as usize) {
            return Err(StopReason::TrialsExhausted
                .because(format!("the budget of {} is used up", crate::text::count(most, "trial"))));
        }
        self.ledger().afford(Cost::of(&self.trials[0]) * count as f64 + self.reserve())?;
        // Without error budget no further candidate could be validated, so no further trial is worth its boot.
        if self.error_share_left() <= 0.0 {
            let limit = self
                .ledger()
                .afford(self.reserve() * 2.0 + Cost::of(&self.trials[0]) * TRIALS_PER_CONTROL as f64)
                .err();
            return Err(limit.unwrap_or_else(|| {
                StopReason::SpaceExhausted.because("every idea that could still be validated has been tried")
            }));
        }
        Ok(())
    }

    fn trials_since(&self, is_mark: impl Fn(&Purpose) -> bool) -> usize {
        let purposes = self.counted.iter().rev().map(|attempt| &attempt.block.purpose);
        purposes
            .take_while(|purpose| !is_mark(purpose))
            .filter(|purpose| matches!(purpose, Purpose::Trial { .. }))
            .count()
    }

    fn reason_for(&self, single: &Proposal) -> String {
        match self.idea(&single.name).and_then(|idea| idea.why.as_ref()) {
            Some(why) => format!("try {} from the playbook. {why}", single.name),
            None => format!("try {} on the baseline", single.name),
        }
    }

    /// The best trial so far with the next best idea added.
    fn next_combination(&self) -> Option<(Proposal, String)> {
        let promising = self.promising();
        let best = promising.first()?;
        let ideas_of =
            |trial: &Trial<'_>| -> Option<Vec<&Idea>> { trial.ideas.iter().map(|name| self.idea(name)).collect() };
        let kept = ideas_of(best)?;
        promising.iter().filter(|trial| trial.ideas.len() == 1 && !best.ideas.contains(&trial.ideas[0])).find_map(
            |winner| {
                let added = self.idea(&winner.ideas[0])?;
                if kept.iter().any(|idea| self.dialect().conflict(&idea.edit, &added.edit)) {
                    return None;
                }
                let proposal = self.propose(&[kept.as_slice(), &[added]].concat());
                let (best_gain, gain) = (self.percent(best), self.percent(winner));
                let reason = format!("combine {} ({best_gain:+.1}%) with {} ({gain:+.1}%)", best.name(), winner.name());
                self.ruling(&proposal).is_none().then_some((proposal, reason))
            },
        )
    }
}
