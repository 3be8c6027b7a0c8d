//! What earlier sessions found, in this one's terms: wins to replay, and trials for the search's model.

use warmlap_search::{Failed, Normal, Observation, Point};

use super::ideas::Proposal;
use super::memory::{key_of, stands_for};
use super::ranking::Beliefs;
use crate::job::TrialId;
use crate::launch::Edit;
use crate::spec::recipe::{Finding, FindingKind, Recipe, Replay};
use crate::spec::{Guard, Idea, Source};

/// A win is reproduced if it passes every check and shows this share of its recorded log-gain.
const SHARE_TO_REPRODUCE: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct Past<'a>(pub &'a Beliefs<'a>);

impl<'a> Past<'a> {
    /// This session's ideas for a finding's edits, less those that the baseline has already.
    fn ideas_for(self, edits: &[Edit]) -> Option<Vec<&'a Idea>> {
        let (ideas, baseline) = (&self.0.ideas, self.0.evidence.baseline.as_ref().map(|trial| &trial.deployment));
        let index_of = |edit| ideas.all().iter().position(|idea| stands_for(idea, edit));
        let mut indices = edits.iter().map(index_of).collect::<Option<Vec<usize>>>().filter(|all| !all.is_empty())?;
        indices.retain(|&at| Some(&ideas.singles()[at].id) != baseline || ideas.singles()[at].problem.is_some());
        Some(indices.into_iter().map(|at| &ideas.all()[at]).collect())
    }

    pub fn replays(self) -> impl Iterator<Item = (Proposal, &'a Recipe, &'a Finding)> {
        self.0.ideas.memory.wins().filter_map(move |(recipe, win)| {
            let replay = self.0.ideas.propose(&self.ideas_for(&win.edits).filter(|ideas| !ideas.is_empty())?);
            Some((self.as_listed(replay), recipe, win))
        })
    }

    /// Where a variant of the spec means the same, its name and its spelling are the ones that the user looks for.
    fn as_listed(self, replay: Proposal) -> Proposal {
        let variants = self.0.evidence.spec.ideas.iter().filter(|idea| idea.source == Source::Variant);
        let mut listed = variants.map(|idea| self.0.ideas.propose(&[idea]));
        listed.find(|it| it.id == replay.id && it.problem.is_none()).unwrap_or(replay)
    }

    /// Why each of the remembered wins that is out of bounds was left out.
    pub fn refused_replays(self) -> impl Iterator<Item = String> {
        let ideas = &self.0.ideas;
        ideas.memory.wins().filter_map(move |(Recipe { id, .. }, win)| {
            let why = match self.ideas_for(&win.edits) {
                Some(own) => ideas.excess_gpus(&ideas.propose(&own)),
                None => win.edits.iter().find_map(|edit| Guard::for_recipes(self.0.evidence.spec).check(edit).err()),
            }?;
            Some(format!(
                "the winner of the earlier session {id} was not tried: {why}; list it under `variants` if you \
                     trust it"
            ))
        })
    }

    /// For each trial that replayed a recipe.
    pub fn replay_labels(self) -> Vec<(&'a TrialId, Replay)> {
        let Beliefs { evidence, gains, .. } = self.0;
        let label = |(proposal, _, win): (Proposal, _, &Finding)| {
            let trial = evidence.variants.iter().find(|trial| trial.deployment == proposal.id)?;
            let bar = (win.log_gain.unwrap_or_default() * SHARE_TO_REPRODUCE).max(evidence.spec.least_gain());
            let is_enough = gains.pooled(trial).is_some_and(|(gain, _)| evidence.baseline_misses_slo() || gain >= bar);
            let holds = is_enough && trial.is_fit() && !evidence.has_broken(trial);
            Some((trial.id, if holds { Replay::Reproduced } else { Replay::NotReproduced }))
        };
        self.replays().filter_map(label).collect()
    }

    fn point_of(self, finding: &Finding) -> Option<Point> {
        self.0.knobs().point(&TrialId(self.ideas_for(&finding.edits)?.iter().map(|idea| idea.id.clone()).collect()))
    }

    /// The nearest recipe's trials that are points of this session's space, with its baseline.
    pub fn gains(self) -> Vec<Observation> {
        let observe = |point, mean| Observation { point, value: Normal { mean, sd: self.0.gains.noise() } };
        let mut all = self.0.ideas.memory.recipes.iter().map(|recipe| {
            let timed = recipe.findings.iter().filter_map(|it| Some(observe(self.point_of(it)?, it.log_gain?)));
            [observe(self.0.knobs().space.start(), 0.0)].into_iter().chain(timed).collect::<Vec<_>>()
        });
        all.find(|gains| gains.len() > 1).unwrap_or_default()
    }

    /// What failed before, if nothing that could matter has changed since.
    pub fn failures(self) -> Vec<Failed> {
        let evidence = self.0.evidence;
        let same = self.0.ideas.memory.recipes.iter().filter(|Recipe { key, baseline, .. }| {
            let is_same_launch = evidence.baseline.as_ref().is_some_and(|own| own.deployment == *baseline);
            is_same_launch && key.engine_version.is_some() && *key == key_of(evidence)
        });
        let failed = same.flat_map(|recipe| &recipe.findings).filter(|finding| finding.kind == FindingKind::CannotBoot);
        let is_untried = |at: &Point| evidence.trials().all(|it| self.0.knobs().point(it.id).as_ref() != Some(at));
        let points = failed.filter_map(|finding| self.point_of(finding)).filter(is_untried);
        points.map(|point| Failed { point, suspects: Vec::new() }).collect()
    }
}
