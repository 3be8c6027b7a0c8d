//! Which trial is the best, once the luck of single boots is smoothed out by the trials around it.

use std::collections::BTreeSet;

use warmlap_search::{Normal, Observation, Surface};

use super::{Outcome, Situation, Trial};
use crate::digest::derive_seed;

/// A launch with fewer changes is preferred unless it is this many standard deviations worse, after one, two and three
/// boots of both. The first is the highest because the leader was picked from many for its luck.
const CREDIBLE_SDS: [f64; 3] = [2.2, 1.7, 1.3];

pub struct Ranking {
    /// Absent while every trial has one change, since then there is nothing to pool.
    pub surface: Option<Surface>,
    /// Indices of the contenders, the best first.
    order: Vec<usize>,
}

impl<'a> Situation<'a> {
    /// Whether a fresh boot showed it to be unfit, which a slow one does not.
    pub fn has_broken(&self, trial: &Trial<'_>) -> bool {
        self.validations.iter().any(|validation| validation.candidate == trial.name() && validation.rejection.is_some())
    }

    /// Trials that passed every gate and look worth having. If the baseline misses an SLO, any that meets them is.
    pub(super) fn contenders(&self) -> impl Iterator<Item = &Trial<'a>> {
        self.trials.iter().skip(1).filter(|trial| self.is_contender(trial))
    }

    fn is_contender(&self, trial: &Trial<'_>) -> bool {
        let is_remedy = self.trials[0].assessment.outcome == Outcome::SloRejected;
        trial.assessment.outcome == Outcome::Measured
            && trial.log_gain().is_some_and(|gain| is_remedy || gain >= self.least_gain())
            && !self
                .validations
                .iter()
                .any(|validation| validation.candidate == trial.name() && validation.is_flagged())
    }

    /// What is known of a trial's log-gain from its own boots.
    pub(super) fn own_gain(&self, trial: &Trial<'_>) -> Option<Normal> {
        let level = self.level.as_ref()?;
        if trial.ideas.is_empty() {
            return Some(Normal { mean: 0.0, sd: level.at(trial.node, trial.job.number).sd });
        }
        let (mean, boots) = self.pooled_gain(trial)?;
        let doubt = match trial.assessment.outcome {
            Outcome::Pruned => 0.2,
            _ if level.knows(trial.node) => 0.0,
            _ => level.at(trial.node, trial.job.number).sd,
        };
        Some(Normal { mean, sd: (level.noise / (boots as f64).sqrt()).hypot(doubt) })
    }

    /// The trials that tell how fast a point is. A launch with wrong answers may be fast for that very reason.
    pub(super) fn observations(&self) -> Vec<Observation> {
        let timed = self
            .trials
            .iter()
            .filter(|trial| trial.assessment.is_sound() || trial.assessment.outcome == Outcome::Pruned);
        let sound = timed.filter(|trial| !self.has_broken(trial));
        sound
            .filter_map(|trial| {
                Some(Observation { point: self.knobs().point(trial.ideas)?, value: self.own_gain(trial)? })
            })
            .collect()
    }

    pub(super) fn ranking(&self) -> &Ranking {
        self.ranking.get_or_init(|| {
            let is_pooled = self.level.is_some() && self.trials.iter().any(|trial| trial.ideas.len() > 1);
            let seed = derive_seed(self.spec.seed, "ranking", 0);
            let surface = is_pooled.then(|| Surface::new(&self.knobs().space, &self.observations(), seed));
            let gain = |trial: &Trial<'_>| {
                let pooled = || {
                    let (surface, knobs) = (surface.as_ref()?, self.knobs());
                    Some(surface.mean_difference(&knobs.point(trial.ideas)?, &knobs.space.start()))
                };
                pooled().or_else(|| Some(self.own_gain(trial)?.mean)).unwrap_or_default()
            };
            let contenders = self.trials.iter().enumerate().skip(1).filter(|(_, trial)| self.is_contender(trial));
            let mut ranked: Vec<(usize, f64)> = contenders.map(|(index, trial)| (index, gain(trial))).collect();
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
            Ranking { order: ranked.into_iter().map(|(index, _)| index).collect(), surface }
        })
    }

    /// How much better one trial is than another.
    pub(super) fn lead(&self, ahead: &Trial<'_>, behind: &Trial<'_>) -> Option<Normal> {
        let point = |trial: &Trial<'_>| self.knobs().point(trial.ideas);
        let pooled = || Some(self.ranking().surface.as_ref()?.difference(&point(ahead)?, &point(behind)?));
        pooled().or_else(|| self.own_lead(ahead, behind))
    }

    fn own_lead(&self, ahead: &Trial<'_>, behind: &Trial<'_>) -> Option<Normal> {
        let (ahead, behind) = (self.own_gain(ahead)?, self.own_gain(behind)?);
        Some(Normal { mean: ahead.mean - behind.mean, sd: ahead.sd.hypot(behind.sd) })
    }

    /// The model must find it so, and their own boots must not say otherwise.
    fn is_credibly_better(&self, ahead: &Trial<'_>, behind: &Trial<'_>) -> bool {
        let sds = CREDIBLE_SDS[ahead.gains.len().min(behind.gains.len()).clamp(1, CREDIBLE_SDS.len()) - 1];
        let exceeds =
            |lead: Option<Normal>, sds: f64| lead.is_some_and(|lead| lead.mean >= self.least_gain().max(sds * lead.sd));
        exceeds(self.lead(ahead, behind), sds) && exceeds(self.own_lead(ahead, behind), 1.0)
    }

    pub(super) fn leader(&self) -> Option<&Trial<'a>> {
        Some(&self.trials[*self.ranking().order.first()?])
    }

    /// The names of a trial's ideas, and of those that they were built on.
    pub fn parts<'b>(&'b self, trial: &'b Trial<'_>) -> BTreeSet<&'b String> {
        let ancestors = trial.ideas.iter().filter_map(|name| self.idea(name)).flat_map(|idea| &idea.ancestors);
        trial.ideas.iter().chain(ancestors).collect()
    }

    /// The leader without the changes that made no difference.
    pub(super) fn simplest(&self) -> Option<&Trial<'a>> {
        let leader = self.leader()?;
        let ranked = self.ranking().order.iter().map(|&index| &self.trials[index]);
        let whole = self.parts(leader);
        let within = ranked.filter(|trial| trial.ideas.iter().all(|idea| whole.contains(idea)));
        within.filter(|trial| !self.is_credibly_better(leader, trial)).min_by_key(|trial| self.parts(trial).len())
    }

    /// The trial to validate next, unless it has had its turn or is no better than the standing win.
    pub fn candidate(&self) -> Option<&Trial<'a>> {
        let best = self.simplest().filter(|best| self.validations.iter().all(|v| v.candidate != best.name()))?;
        let standing = self.standing_win().and_then(|win| self.trial(win.candidate));
        standing.is_none_or(|standing| self.is_credibly_better(best, standing)).then_some(best)
    }
}
