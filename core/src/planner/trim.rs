//! Finds out what each change of the best launch is worth, so that idle ones are left out before it is validated.

use warmlap_search::{Normal, Point};

use super::{Outcome, Proposal, Situation, Trial};
use crate::history::{Block, Purpose};
use crate::spec::Idea;

/// A change has earned its place once its effect is this many standard deviations above nothing.
const SURE_SDS: f64 = 3.0;

const MOST_BOOTS_PER_TRIAL: usize = 3;
const MOST_REPEATS_PER_CYCLE: usize = 6;

/// What one change adds to the others of a launch. It comes from the search, and proves nothing.
pub struct Contribution<'a> {
    pub idea: &'a Idea,
    pub log_gain: Normal,
    /// The trial that lacks this change alone, if there is one.
    pub without: Option<&'a Trial<'a>>,
    point_without: Point,
}

impl Situation<'_> {
    /// The smallest first.
    pub fn contributions(&self, trial: &Trial<'_>) -> Vec<Contribution<'_>> {
        let knobs = self.knobs();
        let Some(point) = knobs.point(trial.ideas) else { return Vec::new() };
        let contribution = |(knob, idea)| {
            let point_without = knobs.space.without(&point, knob);
            let without = self.trials.iter().find(|other| knobs.point(other.ideas).as_ref() == Some(&point_without));
            let pooled = self.ranking().surface.as_ref().map(|surface| surface.difference(&point, &point_without));
            Some(Contribution {
                idea,
                log_gain: pooled.or_else(|| self.lead(trial, without?))?,
                without,
                point_without,
            })
        };
        let mut all: Vec<_> = knobs.space.changes(&point).zip(self.ideas_at(&point)).filter_map(contribution).collect();
        all.sort_by(|a, b| a.log_gain.mean.total_cmp(&b.log_gain.mean));
        all
    }

    /// The changes that were tried on top of a trial and made no difference, each with what it seemed to add.
    pub fn left_out(&self, trial: &Trial<'_>) -> Vec<(&Idea, Normal)> {
        let mut found: Vec<(&Idea, Normal)> = Vec::new();
        let mut larger: Vec<&Trial<'_>> =
            self.trials.iter().filter(|other| other.assessment.outcome == Outcome::Measured).collect();
        larger.retain(|other| {
            other.ideas.len() > trial.ideas.len() && trial.ideas.iter().all(|idea| other.ideas.contains(idea))
        });
        larger.sort_by_key(|other| other.ideas.len());
        for other in larger {
            let Some(lead) =
                self.lead(other, trial).filter(|lead| lead.mean.abs() < self.least_gain().max(2.0 * lead.sd))
            else {
                continue;
            };
            for idea in other.ideas.iter().filter(|idea| !trial.ideas.contains(idea)).filter_map(|name| self.idea(name))
            {
                if found.iter().all(|(known, _)| known.name != idea.name) {
                    found.push((idea, lead));
                }
            }
        }
        found
    }

    fn is_in_doubt(&self, effect: Normal) -> bool {
        effect.mean < self.least_gain().max(SURE_SDS * effect.sd)
    }

    /// The best launch without changes that may be idle. With few trials to spare, only those that probably are.
    pub(super) fn next_trimming(&self, is_thrifty: bool) -> Option<(Proposal, String)> {
        let best = self.candidate().filter(|best| best.ideas.len() > 1)?;
        let band = self.least_gain().max(2.0 * self.noise());
        let chance_of_idling = |effect: Normal| effect.chance_above(-band) - effect.chance_above(band);
        let mut doubts = self.contributions(best);
        doubts.retain(|change| change.without.is_none() && self.is_in_doubt(change.log_gain));
        doubts.retain(|change| !is_thrifty || chance_of_idling(change.log_gain) > 0.5);

        let idle: Vec<&Idea> =
            doubts.iter().filter(|change| change.log_gain.mean < band / 2.0).map(|change| change.idea).collect();
        let mut kept = self.ideas_at(&self.knobs().point(best.ideas)?);
        kept.retain(|idea| !idle.contains(idea));
        let together = (idle.len() > 1).then(|| (self.propose(&kept), idle));
        let alone = doubts.iter().map(|change| (self.propose_point(&change.point_without), vec![change.idea]));
        let (proposal, dropped) =
            together.into_iter().chain(alone).find(|(proposal, _)| self.ruling(proposal).is_none())?;
        let dropped: Vec<&str> = dropped.iter().map(|idea| idea.name.as_str()).collect();
        Some((proposal, format!("try {} without {}, which may make no difference", best.name(), dropped.join(" and "))))
    }

    /// Another boot of one of two trials that are too close to tell whether the changes between them help.
    pub(super) fn next_repeat(&self) -> Option<Block> {
        let (best, leader) = (self.candidate()?, self.leader()?);
        let since_validation = self
            .counted
            .iter()
            .rev()
            .map(|attempt| &attempt.block.purpose)
            .take_while(|purpose| !matches!(purpose, Purpose::Pair { .. }));
        if since_validation.filter(|purpose| matches!(purpose, Purpose::Repeat { .. })).count()
            >= MOST_REPEATS_PER_CYCLE
        {
            return None;
        }
        let simpler = self.contributions(best).into_iter().filter_map(|change| change.without);
        let mut rivals = [(leader, best)].into_iter().chain(simpler.map(|without| (best, without)));
        let (larger, smaller, lead) = rivals.find_map(|(larger, smaller)| {
            let is_open = !smaller.ideas.is_empty()
                && smaller.assessment.outcome == Outcome::Measured
                && larger.gains.len().min(smaller.gains.len()) < MOST_BOOTS_PER_TRIAL;
            let lead = self
                .lead(larger, smaller)
                .filter(|&lead| lead.mean > self.least_gain().max(lead.sd / 2.0) && self.is_in_doubt(lead));
            Some((larger, smaller, lead.filter(|_| is_open)?))
        })?;
        let trial = if smaller.gains.len() < larger.gains.len() { smaller } else { larger };
        let lead = self.spec.objective.metric.percent(lead.mean);
        let reason = format!(
            "boot {} again: {} leads {} by {lead:.1}%, which may be noise",
            trial.name(),
            larger.name(),
            smaller.name()
        );
        Some(self.measure_block(Purpose::Repeat { trial: trial.name().to_owned() }, &trial.proposal(), reason))
    }
}
