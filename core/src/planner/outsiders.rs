//! Ideas that arrive while a session runs: when to ask the advisor, what to do with its repairs, and when to wait for more.

use super::{Outcome, Situation, Step, Stop, StopReason, Trial};
use crate::history::{Block, Purpose};
use crate::spec::{Kind, Source};

/// A smaller question could hold neither the help nor an answer.
const FEWEST_TOKENS: u32 = 1500;
const MOST_CONSULTATIONS: usize = 12;
const MOST_ERRORS: usize = 2;
const TRIALS_PER_CONSULTATION: usize = 6;
const MOST_REPAIRS: usize = 4;

impl Situation<'_> {
    /// The tokens that the advisor may spend, if a question is due.
    pub fn advice_due(&self) -> Option<u32> {
        let (consultations, baseline) = (&self.history.consultations, self.trials.first()?);
        let spent = consultations.iter().fold(0_u32, |spent, consultation| spent.saturating_add(consultation.tokens));
        let left = self.spec.advisor.as_ref()?.tokens.0.checked_sub(spent).filter(|&left| left >= FEWEST_TOKENS)?;
        let errors = consultations.iter().filter(|consultation| consultation.error.is_some()).count();
        let has_news = consultations.last().is_none_or(|last| {
            let has_tried_all =
                !last.accepted.is_empty() && last.accepted.iter().all(|name| self.trial(name).is_some());
            has_tried_all || last.error.is_some() || self.trials.len() >= last.after_trials + TRIALS_PER_CONSULTATION
        });
        let has_use = match baseline.assessment.is_sound() {
            true => self.error_share_left() > 0.0 && self.trials_left() > 0 && self.check_target().is_ok(),
            false => self.may_repair(),
        };
        (has_news
            && has_use
            && errors < MOST_ERRORS
            && consultations.len() < MOST_CONSULTATIONS
            && !self.history.is_paused)
            .then_some(left)
    }

    fn repair(&self) -> Option<&Trial<'_>> {
        self.trials.iter().skip(1).find(|trial| trial.assessment.is_sound())
    }

    fn may_repair(&self) -> bool {
        let baseline = &self.trials[0].assessment;

        let is_affordable = self.ledger().afford(self.trial_cost()).is_ok() && self.trials_allowed() > 0;
        baseline.outcome == Outcome::Failed
            && !baseline.is_nodes_fault()
            && is_affordable
            && self.repair().is_none()
            && self.trials.len() <= MOST_REPAIRS
    }

    /// With no baseline there is nothing to compare with, so a repair that works ends the session too.
    pub(super) fn next_repair(&self, mut stop: Stop) -> Result<Block, Stop> {
        let advised = self.spec.ideas.iter().filter(|idea| idea.source == Source::Advisor && self.may_repair());
        if let Some(proposal) =
            advised.map(|idea| self.propose(&[idea])).find(|proposal| self.ruling(proposal).is_none())
        {
            return Ok(self.trial_block(&proposal, format!("try the advisor's repair {}", proposal.name)));
        }
        if let Some(repair) = self.repair().filter(|_| self.spec.advisor.is_some()) {
            let command = self.secrets().mask_launch(&repair.job.launch).print().command;
            stop.detail += &format!("; the advisor's repair boots and answers, so try tuning that: {command}");
        }
        Err(stop)
    }

    /// Whether a validation should leave some of the error budget for ideas yet to come.
    pub(super) fn expects_more_ideas(&self) -> bool {
        self.spec.stay_open && self.ledger().afford(self.trial_cost() + self.reserve() * 2.0).is_ok()
    }

    /// Holds back the end of the search while more ideas may come.
    pub(super) fn unless_ideas_are_coming(&self, step: Step) -> Step {
        let ends_search = match &step {
            Step::Start(Block { purpose: Purpose::Pair { .. }, .. }) => {
                self.validations.iter().all(|v| v.ending.is_some())
            }
            step => matches!(step, Step::Stop(_)),
        };
        match step {
            _ if self.spec.kind != Kind::Tune => step,
            _ if ends_search && self.advice_due().is_some() => Step::Wait,
            Step::Stop(Stop {
                reason: StopReason::Converged | StopReason::SpaceExhausted | StopReason::ConcSweepFailed,
                ..
            }) if self.spec.stay_open => self.afford_a_trial().map_or_else(Step::Stop, |()| Step::Wait),
            step => step,
        }
    }
}
