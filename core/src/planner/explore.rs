//! The search: each listed variant alone, then whatever the models expect most of, and at last the best one trimmed.

use warmlap_search::Suggestion;

use super::{Outcome, Proposal, Situation, Stop, StopReason, Trial};
use crate::history::{Attempt, Block, Purpose};
use crate::spec::Idea;
use crate::text;

/// A baseline can drift by 2% within a session, which is as much as many real gains.
const TRIALS_PER_CONTROL: usize = 8;

/// After this many trials, and each doubling of them, a search with plenty of budget gets a verdict to fall back on.
const TRIALS_PER_CYCLE: usize = 24;

/// When not every variant fits in the budget, this many trials are kept for combining winners.
const MOST_RESERVED_COMBINATIONS: usize = 3;

/// A tenth of the trials, up to this many, go to trimming when the budget ends the search.
const MOST_RESERVED_TRIMMINGS: usize = 4;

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
    pub(super) fn explore(&self, free_node: Option<&str>) -> Result<Block, Ending> {
        self.check_target()?;
        if let Some(probe) = self.late_probe() {
            return Ok(probe);
        }
        let ending = match self.next_trial() {
            Ok((proposal, reason)) => {
                return Ok(self.next_control(free_node, true).unwrap_or_else(|| self.trial_block(&proposal, reason)));
            }
            Err(ending) => ending,
        };
        // What follows needs every result in hand, and a validation to come.
        if self.history.open().next().is_some()
            || self.error_share_left() <= 0.0
            || self.ledger().afford(self.trial_cost() + self.reserve()).is_err()
        {
            return Err(ending);
        }
        let trimming = || {
            let (proposal, reason) = self.next_trimming(false).filter(|_| self.trials_allowed() > 0)?;
            Some(self.trial_block(&proposal, reason))
        };
        self.next_control(None, false).or_else(trimming).or_else(|| self.next_repeat()).ok_or(ending)
    }

    pub(super) fn trial_block(&self, proposal: &Proposal, reason: String) -> Block {
        let purpose = Purpose::Trial { ideas: proposal.ideas.clone(), digest: proposal.digest.clone() };
        match self.probe_of(&proposal.launch) {
            Some(_) => self.measure_block(purpose, proposal, reason),
            None => self.probe_block(&proposal.launch),
        }
    }

    fn next_trial(&self) -> Result<(Proposal, String), Ending> {
        let (single, left) = (self.next_variant(), self.trials_left());
        let exhausted = || StopReason::SpaceExhausted.because("every launch that could work and help has been tried");
        if let Err(stop) = self.afford_a_trial() {
            return Err(if single.is_none() && self.suggest().is_none() { exhausted() } else { stop }.into());
        }
        self.check_pause(left)?;
        let combinations = || self.knobs().names.len().saturating_sub(1).min(MOST_RESERVED_COMBINATIONS);
        let mut single = single.map(|single| {
            let idea = self.idea(&single.name);
            let parent =
                if idea.is_some_and(|idea| !idea.inherited.is_empty()) { "its parent" } else { "the baseline" };
            let why = idea.and_then(|idea| idea.why.as_ref()).map(|why| format!(": {why}")).unwrap_or_default();
            let reason = format!("try {} on {parent}{why}", single.name);
            (single, reason)
        });
        if let Some(next) = self
            .next_retry()
            .or_else(|| self.next_replay())
            .or_else(|| single.take_if(|_| left > MOST_RESERVED_COMBINATIONS || left > combinations()))
        {
            return Ok(next);
        }
        let is_ending = left <= (self.trials.len().saturating_add(left) / 10).clamp(1, MOST_RESERVED_TRIMMINGS);
        if let Some(trimming) =
            (is_ending && self.history.open().next().is_none()).then(|| self.next_trimming(true)).flatten()
        {
            return Ok(trimming);
        }
        match self.suggest() {
            Some((proposal, suggestion)) if !self.has_converged(&suggestion) => {
                Ok((proposal, self.reason_for(&suggestion)))
            }
            Some(_) => single.ok_or_else(|| {
                let idle = text::count(self.trials_without_progress(), "trial");
                StopReason::Converged
                    .because(format!("{idle} brought no gain, and the model expects none worth a boot"))
                    .into()
            }),
            None => single.ok_or_else(|| exhausted().into()),
        }
    }

    fn next_variant(&self) -> Option<Proposal> {
        let untried = self.spec.ideas.iter().filter(|idea| idea.source.is_listed() && self.trial(&idea.name).is_none());
        untried.map(|idea| self.propose(&[idea])).find(|proposal| self.ruling(proposal).is_none())
    }

    /// A trial whose attempt was lost, or failed through its node's fault.
    fn next_retry(&self) -> Option<(Proposal, String)> {
        self.history.attempts.iter().find_map(|attempt| {
            let Purpose::Trial { ideas, digest } = &attempt.block.purpose else { return None };
            if attempt.is_open() || self.trials.iter().any(|trial| trial.digest == *digest) {
                return None;
            }
            let proposal = self.propose(&ideas.iter().map(|name| self.idea(name)).collect::<Option<Vec<_>>>()?);
            let reason = format!("try {} again, since its last attempt did not count", proposal.name);
            self.ruling(&proposal).is_none().then_some((proposal, reason))
        })
    }

    /// The baseline again, on a node that has run trials and no baseline, or many trials since its last.
    fn next_control(&self, free_node: Option<&str>, follows_drift: bool) -> Option<Block> {
        let asks_for = |attempt: &Attempt, node: &str| {
            matches!(attempt.block.purpose, Purpose::Baseline | Purpose::Control)
                && (attempt.node_name() == node || attempt.block.preferred_node.as_deref() == Some(node))
        };
        let due = |node: &str| {
            let since = self.history.attempts.iter().rev().take_while(|attempt| !asks_for(attempt, node));
            let trials =
                since.filter(|a| a.node_name() == node && matches!(a.block.purpose, Purpose::Trial { .. })).count();
            if self.history.attempts.iter().all(|attempt| !asks_for(attempt, node)) {
                let is_needed = self.trials.iter().any(|trial| trial.node == node && trial.assessment.is_sound());
                return is_needed
                    .then(|| format!("boot the baseline on {node}, to compare that node's trials with the others"));
            }
            if self.hangs_on_one_boot() && self.trials[0].node == node {
                return Some(
                    "boot the baseline again: some variants are too close to its one boot to be told from it"
                        .to_owned(),
                );
            }
            (follows_drift && trials >= TRIALS_PER_CONTROL)
                .then(|| format!("boot the baseline again after {trials} trials, to follow drift"))
        };
        let mut nodes: Vec<&str> =
            free_node.map_or_else(|| self.trials.iter().map(|trial| trial.node).collect(), |node| vec![node]);
        nodes.sort_unstable();
        nodes.dedup();
        let (node, reason) = nodes.into_iter().find_map(|node| Some((node, due(node)?)))?;
        self.ledger().afford(self.trial_cost() * if follows_drift { 3.0 } else { 1.0 } + self.reserve()).ok()?;
        Some(Block {
            preferred_node: Some(node.to_owned()),
            ..self.measure_block(Purpose::Control, &self.baseline_proposal(), reason)
        })
    }

    /// Whether every listed variant has been tried, and a lucky baseline could be hiding a gain among them.
    fn hangs_on_one_boot(&self) -> bool {
        let is_close = |trial: &Trial<'_>| {
            trial.assessment.outcome == Outcome::Measured
                && self.is_listed(trial)
                && trial.log_gain().is_some_and(|gain| (-2.0 * self.noise()..self.least_gain()).contains(&gain))
        };
        let home = Some(self.trials[0].node);
        self.history
            .attempts
            .iter()
            .all(|attempt| attempt.block.purpose != Purpose::Control || attempt.block.preferred_node.as_deref() != home)
            && self.trials.iter().any(is_close)
            && self.next_variant().is_none()
    }

    fn is_listed(&self, trial: &Trial<'_>) -> bool {
        matches!(trial.ideas, [only] if self.idea(only).is_some_and(|idea| idea.source.is_listed()))
    }

    pub(super) fn check_target(&self) -> Result<(), Stop> {
        let objective = &self.spec.objective;
        let Some(target) = objective.target else { return Ok(()) };
        let (name, metrics) = match self.standing_win() {
            Some(win) => (win.candidate, win.metrics(|pair| &pair.candidate)),
            None => (
                "the baseline",
                self.trials[0].assessment.metrics.clone().filter(|m| objective.limits().missed(m).is_none()),
            ),
        };
        match metrics.filter(|metrics| objective.is_reached(metrics)) {
            Some(_) => Err(StopReason::TargetReached
                .because(format!("{name} meets the target of {}", objective.metric.show(target)))),
            None => Ok(()),
        }
    }

    /// Stops for a validation when the target is in sight, or when a long search can well afford one on the way.
    fn check_pause(&self, trials_left: usize) -> Result<(), Ending> {
        let (objective, reserve) = (&self.spec.objective, self.reserve());
        let is_at_target =
            |trial: &Trial<'_>| trial.assessment.metrics.as_ref().is_some_and(|metrics| objective.is_reached(metrics));
        let is_target_in_sight = self.contenders().any(is_at_target) && self.candidate().is_some_and(is_at_target);
        let is_repeatable = self.spec.validation.replicas.0 != Some(1);
        let last_pair = self.validations.last().and_then(|validation| validation.pairs.last());
        let validated = self
            .trials
            .iter()
            .filter(|trial| last_pair.is_some_and(|pair| trial.job.number < pair.attempt.block.jobs[0].number));
        let is_due = self.trials.len() > TRIALS_PER_CYCLE.max(2 * validated.count())
            && is_repeatable
            && trials_left >= self.trials.len()
            && self.ledger().afford(reserve * 5.0).is_ok()
            && self.candidate().is_some();
        if !is_target_in_sight && !is_due {
            return Ok(());
        }
        let may_resume = is_due || is_repeatable && self.ledger().afford(self.trial_cost() + reserve * 1.5).is_ok();
        Err(Ending { stop: StopReason::Converged.because("the search paused for a validation"), may_resume })
    }

    pub(super) fn afford_a_trial(&self) -> Result<(), Stop> {
        if let Some(most) = self.spec.budget.trials.filter(|_| self.trials_allowed() == 0) {
            return Err(
                StopReason::TrialsExhausted.because(format!("the budget of {} is used up", text::count(most, "trial")))
            );
        }
        self.ledger().afford(self.trial_cost() + self.reserve())?;
        // Without error budget no further candidate could be validated, so no further trial is worth its boot.
        if self.error_share_left() <= 0.0 {
            self.ledger().afford(self.reserve() * 2.0 + self.trial_cost() * TRIALS_PER_CONTROL as f64)?;
            return Err(StopReason::Converged
                .because("more trials were not worth their boots, and the best has had its validation"));
        }
        Ok(())
    }

    /// The trials since the last that beat all before it by more than noise.
    fn trials_without_progress(&self) -> usize {
        let (mut best, mut idle) = (f64::MIN, 0);
        for trial in &self.trials {
            let is_fit = trial.assessment.outcome == Outcome::Measured;
            let gain = is_fit.then(|| trial.gains.first().copied().unwrap_or_default());
            (best, idle) = match gain.filter(|&gain| gain > best + self.least_gain().max(self.noise())) {
                Some(gain) => (gain, 0),
                None => (best, idle + usize::from(!self.is_listed(trial))),
            };
        }
        idle
    }

    /// The more there is to choose from, the longer the search bears with a lack of progress.
    fn has_converged(&self, next: &Suggestion) -> bool {
        let space = &self.knobs().space;
        let is_only_winners = self.ideas().iter().all(|idea| idea.source.is_listed());
        let patience = if is_only_winners {
            space.size().log2().min(6.0)
        } else {
            (3.0 * space.size().log2()).min(space.size() / 6.0).min(48.0)
        };
        let bar = self.least_gain().max(self.noise()) / if is_only_winners { 1.0 } else { 4.0 };
        self.trials_without_progress() as f64 >= patience.max(3.0) && next.promise < bar
    }

    fn reason_for(&self, suggestion: &Suggestion) -> String {
        let ideas = self.ideas_at(&suggestion.point);
        let names: Vec<&str> = ideas.iter().map(|idea| idea.name.as_str()).collect();
        let (gain, percent) = (suggestion.gain, |gain| self.spec.objective.metric.percent(gain));
        let expectation = match self.observations().len() {
            ..=2 => "little is known yet".to_owned(),
            _ => format!(
                "the model expects {:+.0}% to {:+.0}%",
                percent(gain.mean - 2.0 * gain.sd),
                percent(gain.mean + 2.0 * gain.sd)
            ),
        };
        let is_new = |idea: &&&Idea| self.trials.iter().all(|trial| !trial.ideas.contains(&idea.name));
        let whys =
            ideas.iter().filter(is_new).filter_map(|idea| Some(format!(" {}: {}", idea.name, idea.why.as_ref()?)));
        format!(
            "try {}: {expectation}, and gives it {:.0}% to work.{}",
            names.join(" + "),
            suggestion.chance_of_working * 100.0,
            whys.collect::<String>()
        )
    }
}
