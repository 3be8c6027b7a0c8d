//! The search: each listed variant alone, then whatever the models expect most of, and at last the best one trimmed.

use warmlap_search::Suggestion;

use super::blocks::Blocks;
use super::controls::Controls;
use super::suggest::{reason_for, suggest};
use super::{baseline, probes, trim};
use crate::base::text;
use crate::beliefs::{Beliefs, Past, Proposal};
use crate::evidence::Trial;
use crate::history::{Block, Stop, StopReason};

/// After this many trials, and each doubling of them, a search with plenty of budget gets a verdict to fall back on.
const TRIALS_PER_CYCLE: usize = 24;

/// When not every variant fits in the budget, this many trials are kept for combining winners.
const MOST_RESERVED_COMBINATIONS: usize = 3;

/// A tenth of the trials, up to this many, go to trimming when the budget ends the search.
const MOST_RESERVED_TRIMMINGS: usize = 4;

/// Why the search has nothing to boot now.
pub struct Lull {
    /// The session's stop, unless something else is left to do.
    pub stop: Stop,
    /// Whether it may go on after a validation.
    pub may_resume: bool,
}

impl From<Stop> for Lull {
    fn from(stop: Stop) -> Self {
        Self { stop, may_resume: false }
    }
}

/// With the reason for it.
type Pick = (Proposal, String);

pub struct Explorer<'a> {
    pub beliefs: &'a Beliefs<'a>,
    pub blocks: &'a Blocks<'a>,
}

impl Explorer<'_> {
    pub fn next(&self, free_node: Option<&str>) -> Result<Block, Lull> {
        let Self { beliefs, blocks } = *self;
        baseline::check_target(beliefs.evidence)?;
        if let Some(probe) = probes::late(&beliefs.ideas, blocks) {
            return Ok(probe);
        }
        let (variant, allowance) = (self.next_variant(), &blocks.allowance);
        let controls = Controls { beliefs, blocks, has_variants_left: variant.is_some() };
        let trial = |(proposal, reason): Pick| probes::or_trial(blocks, &proposal, reason);
        let lull = match self.next_trial(variant) {
            Ok(choice) => return Ok(controls.next(free_node, true).unwrap_or_else(|| trial(choice))),
            Err(lull) => lull,
        };
        // What follows needs every result in hand, and a validation to come.
        if !self.has_all_results() || allowance.error_share() <= 0.0 || allowance.afford(1.0, 1.0).is_err() {
            return Err(lull);
        }
        let trimming = || trim::next(beliefs, false).filter(|_| allowance.trials_allowed() > 0).map(trial);
        controls.next(None, false).or_else(trimming).or_else(|| trim::repeat(beliefs, blocks)).ok_or(lull)
    }

    fn has_all_results(&self) -> bool {
        self.beliefs.evidence.history.open().next().is_none()
    }

    fn next_trial(&self, mut variant: Option<Pick>) -> Result<Pick, Lull> {
        let (beliefs, left) = (self.beliefs, self.blocks.allowance.trials_left());
        let exhausted =
            || StopReason::SpaceExhausted.because("every variant that could boot and be faster has been tried");
        if let Err(stop) = self.blocks.allowance.afford_a_trial() {
            return Err(if variant.is_none() && suggest(beliefs).is_none() { exhausted() } else { stop }.into());
        }
        self.check_pause(left)?;
        let has_room = || left > MOST_RESERVED_COMBINATIONS || left >= beliefs.knobs().names.len().max(1);
        let is_ending =
            left <= (beliefs.evidence.trials().count().saturating_add(left) / 10).clamp(1, MOST_RESERVED_TRIMMINGS);
        let trimming = || (is_ending && self.has_all_results()).then(|| trim::next(beliefs, true))?;
        let urgent = self.next_retry().or_else(|| self.next_replay());
        if let Some(next) = urgent.or_else(|| variant.take_if(|_| has_room())).or_else(trimming) {
            return Ok(next);
        }
        let stop = match suggest(beliefs) {
            Some((proposal, next)) if !self.has_converged(&next) => return Ok((proposal, reason_for(beliefs, &next))),
            Some(_) => {
                let idle = text::count(self.trials_without_progress(), "trial");
                StopReason::Converged.because(format!(
                    "{idle} brought no gain, and the search expects too little from the remaining variants"
                ))
            }
            None => exhausted(),
        };
        variant.ok_or(stop.into())
    }

    fn next_variant(&self) -> Option<Pick> {
        let Beliefs { evidence, ideas, .. } = self.beliefs;
        let listed = evidence.spec.ideas.iter().filter(|it| it.source.is_listed());
        let untried = listed.filter(|it| evidence.trial(&it.alone()).is_none());
        let (proposal, idea) = untried.map(|idea| (ideas.propose(&[idea]), idea)).find(|(it, _)| ideas.allows(it))?;
        let parent = if idea.inherited.is_empty() { "the baseline" } else { "its parent" };
        let why = idea.why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        Some((proposal, format!("try {} on {parent}{why}", idea.name)))
    }

    /// A trial whose attempt was lost, or failed through its node's fault.
    fn next_retry(&self) -> Option<Pick> {
        let Beliefs { evidence, ideas, .. } = self.beliefs;
        let ended =
            evidence.history.attempts.iter().filter(|it| !it.is_open()).filter_map(|it| it.block.purpose.trial());
        ended.filter(|(trial, _)| evidence.trial(trial).is_none()).find_map(|(trial, _)| {
            let proposal = ideas.propose(&ideas.in_trial(trial));
            let reason = format!("try {} again, since its last boot gave no usable result", proposal.name);
            (proposal.trial == *trial && ideas.allows(&proposal)).then_some((proposal, reason))
        })
    }

    fn next_replay(&self) -> Option<Pick> {
        let (proposal, recipe, win) = Past(self.beliefs).replays().find(|(it, ..)| self.beliefs.ideas.allows(it))?;
        let (id, model, gain) = (&recipe.id, &recipe.key.model, win.gain_pct.unwrap_or_default());
        let hardware = recipe.key.hardware.as_deref().unwrap_or("other hardware");
        Some((proposal, format!("try the winner of session {id}: {gain:+.1}% with {model} on {hardware}")))
    }

    /// Stops for a validation when the target is in sight, or when a long search can well afford one on the way.
    fn check_pause(&self, trials_left: usize) -> Result<(), Lull> {
        let (beliefs, evidence, allowance) = (self.beliefs, self.beliefs.evidence, &self.blocks.allowance);
        let (gains, objective) = (&beliefs.gains, &evidence.spec.objective);
        let is_at_target = |it: &Trial<'_>| it.assessment.measurements.iter().any(|it| objective.is_reached(it));
        let is_target_in_sight = gains.contenders().any(is_at_target) && beliefs.candidate().is_some_and(is_at_target);
        let is_repeatable = evidence.spec.validation.replicas.0 != Some(1);
        let last_pair = evidence.validations.last().and_then(|validation| validation.pairs.last());
        let validated_at = last_pair.map(|pair| pair.attempt.block.jobs[0].number);
        let earlier = evidence.trials().filter(|it| validated_at.is_some_and(|number| it.job.number < number));
        let trials = evidence.trials().count();
        let is_due = trials > TRIALS_PER_CYCLE.max(2 * earlier.count())
            && is_repeatable
            && trials_left >= trials
            && allowance.afford(0.0, 5.0).is_ok()
            && beliefs.candidate().is_some();
        if !is_target_in_sight && !is_due {
            return Ok(());
        }
        let may_resume = is_due || is_repeatable && allowance.afford(1.0, 1.5).is_ok();
        Err(Lull { stop: StopReason::Converged.because("the search paused for a validation"), may_resume })
    }

    /// The smallest log-gain that is both worth having and more than noise.
    fn least_progress(&self) -> f64 {
        self.beliefs.evidence.spec.least_gain().max(self.beliefs.gains.noise())
    }

    /// The trials since the last that beat all before it.
    fn trials_without_progress(&self) -> usize {
        let Beliefs { evidence, ideas, gains, .. } = self.beliefs;
        let step = |(best, idle): (f64, usize), trial: &Trial<'_>| match gains.first(trial) {
            gain if trial.is_fit() && gain > best + self.least_progress() => (gain, 0),
            _ => (best, idle + usize::from(!ideas.is_listed(trial.id))),
        };
        evidence.trials().fold((f64::MIN, 0), step).1
    }

    /// The more there is to choose from, the longer the search bears with a lack of progress.
    fn has_converged(&self, next: &Suggestion) -> bool {
        let size = self.beliefs.knobs().space.size();
        let (patience, bar) = match self.beliefs.ideas.all().iter().all(|idea| idea.source.is_listed()) {
            true => (size.log2().min(6.0), self.least_progress()),
            false => ((3.0 * size.log2()).min(size / 6.0).min(48.0), self.least_progress() / 4.0),
        };
        self.trials_without_progress() as f64 >= patience.max(3.0) && next.promise < bar
    }
}
