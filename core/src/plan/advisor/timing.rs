//! When to ask the advisor, and what to do with its repairs of a baseline that failed.

use crate::beliefs::Ideas;
use crate::evidence::Trial;
use crate::history::{Block, Outcome, Stop};
use crate::plan::blocks::Blocks;
use crate::plan::{baseline, probes};
use crate::spec::Source;

/// A smaller question could hold neither the help nor an answer.
const FEWEST_TOKENS: u32 = 1500;
const MOST_CONSULTATIONS: usize = 12;
const MOST_ERRORS: usize = 2;
const TRIALS_PER_CONSULTATION: usize = 6;
const MOST_REPAIRS: usize = 4;

pub struct AdvisorTiming<'a>(pub &'a Blocks<'a>);

impl AdvisorTiming<'_> {
    /// The tokens that the advisor may spend, if a question is due.
    pub fn due(&self) -> Option<u32> {
        let Blocks { evidence, allowance } = self.0;
        let (consultations, trials) = (&evidence.history.consultations, evidence.trials().count());
        let spent = consultations.iter().fold(0_u32, |spent, consultation| spent.saturating_add(consultation.tokens));
        let left = evidence.spec.advisor.as_ref()?.tokens.0.checked_sub(spent).filter(|&left| left >= FEWEST_TOKENS)?;
        let errors = consultations.iter().filter(|consultation| consultation.error.is_some()).count();
        let has_news = consultations.last().is_none_or(|last| {
            let advised = evidence.spec.ideas.iter().rev().filter(|idea| idea.source == Source::Advisor);
            let has_tried_all = advised.take(last.accepted.len()).all(|idea| evidence.trial(&idea.alone()).is_some());
            has_tried_all && !last.accepted.is_empty()
                || last.error.is_some()
                || trials >= last.after_trials + TRIALS_PER_CONSULTATION
        });
        let may_gain =
            || allowance.error_share() > 0.0 && allowance.trials_left() > 0 && baseline::check_target(evidence).is_ok();
        let has_use = if evidence.baseline.as_ref()?.assessment.is_sound() { may_gain() } else { self.may_repair() };
        let may_ask = errors < MOST_ERRORS && consultations.len() < MOST_CONSULTATIONS && !evidence.history.is_paused;
        (has_news && has_use && may_ask).then_some(left)
    }

    fn repair(&self) -> Option<&Trial<'_>> {
        self.0.evidence.variants.iter().find(|trial| trial.assessment.is_sound())
    }

    fn may_repair(&self) -> bool {
        let Blocks { evidence, allowance } = self.0;
        evidence.baseline.iter().any(|it| it.assessment.outcome == Outcome::Failed && !it.assessment.is_excused())
            && allowance.afford(1.0, 0.0).is_ok()
            && allowance.trials_allowed() > 0
            && self.repair().is_none()
            && evidence.variants.len() < MOST_REPAIRS
    }

    /// With no baseline there is nothing to compare with, so a repair that works ends the session too.
    pub fn next_repair(&self, ideas: &Ideas<'_>, mut stop: Stop) -> Result<Block, Stop> {
        let evidence = self.0.evidence;
        let advised = evidence.spec.ideas.iter().filter(|idea| idea.source == Source::Advisor && self.may_repair());
        if let Some(proposal) = advised.map(|idea| ideas.propose(&[idea])).find(|proposal| ideas.allows(proposal)) {
            return Ok(probes::or_trial(self.0, &proposal, format!("try the advisor's repair {}", proposal.name)));
        }
        if let Some(repair) = self.repair().filter(|_| evidence.spec.advisor.is_some()) {
            let command = evidence.dialect().print(&repair.job.deployment, evidence.secrets()).listing();
            stop.detail +=
                &format!("; the advisor found a command that boots and answers, so try tuning that: {command}");
        }
        Err(stop)
    }
}
