//! What a session takes from the recipes that it was given: wins to replay, and past trials for the search's model.

use warmlap_search::{Failed, Normal, Observation, Point};

use super::{Outcome, Proposal, Situation, Trial};
use crate::advisor::Guard;
use crate::launch::Edit;
use crate::profile::Share;
use crate::recipe::{Finding, FindingKind, Key, Recipe, Replay};
use crate::spec::{Idea, Source};

const MOST_REPLAYS: usize = 2;

/// A win is reproduced if it passes every gate and shows this share of its recorded log-gain.
const SHARE_TO_REPRODUCE: f64 = 0.5;

/// A variant that is added later never does, since trials may carry the name of the recipe's own idea by then.
fn stands_for(idea: &Idea, edit: &Edit) -> bool {
    !matches!(idea.source, Source::Advisor | Source::Outside) && idea.edit == *edit
}

impl<'a> Situation<'a> {
    pub fn key(&self) -> Key {
        let booted = self.counted.iter().flat_map(|attempt| attempt.results());
        Key {
            architecture: self.probed_model().and_then(|model| model.family.clone()),
            engine_version: booted.clone().find_map(|(_, result)| result.engine_version.clone()),
            hardware: self.node().map(|node| node.hardware()),
            gpus: self.facts(None).gpus,
            ..Key::of(self.spec)
        }
    }

    /// What to find recipes for, once a node has told of the hardware and the model.
    pub fn recipes_due(&self) -> Option<Key> {
        (self.spec.awaits_recipes && self.node().is_some()).then(|| self.key())
    }

    /// The nearest first.
    fn recipes(&self) -> Vec<&'a Recipe> {
        if self.spec.recipes.is_empty() || self.node().is_none() {
            return Vec::new();
        }
        self.key().nearest(self.spec.recipes.iter().map(|recipe| (&recipe.key, recipe)))
    }

    fn remembered_wins(&self) -> impl Iterator<Item = (&'a Recipe, &'a Finding)> {
        let best = |recipe: &'a Recipe| {
            Some((
                recipe,
                recipe.findings.iter().find(|finding| finding.kind == FindingKind::Win && !finding.edits.is_empty())?,
            ))
        };
        self.recipes().into_iter().filter_map(best).take(MOST_REPLAYS)
    }

    /// Adds the changes of the remembered wins that no idea makes yet. A recipe can come from anyone's file.
    pub(super) fn add_remembered_ideas(&self, ideas: &mut Vec<Idea>) {
        let guard = Guard::for_recipes(self.spec);
        for (recipe, edit) in
            self.remembered_wins().flat_map(|(recipe, win)| win.edits.iter().map(move |edit| (recipe, edit)))
        {
            let name = crate::text::shorten(&format!("recipe: {}", edit.summary()), 200).replace(char::is_control, " ");
            if ideas.iter().all(|idea| idea.name != name && !stands_for(idea, edit)) && guard.check(edit).is_ok() {
                ideas.push(Idea {
                    why: Some(format!("It was part of a win in session {}.", recipe.id)),
                    ..Idea::new(name, Source::Recipe, edit.clone())
                });
            }
        }
    }

    /// Why each of the remembered wins that is out of bounds was left out.
    pub fn refused_replays(&self) -> impl Iterator<Item = String> {
        self.remembered_wins().filter(|(_, win)| self.ideas_for(&win.edits).is_none()).filter_map(|(recipe, win)| {
            let guard = Guard::for_recipes(self.spec);
            let why = win.edits.iter().find_map(|edit| guard.check(edit).err())?;
            Some(format!(
                "the win of recipe {} was not replayed: {why}; list it under `variants` if you trust it",
                recipe.id
            ))
        })
    }

    /// This session's ideas for a finding's edits, less those that the baseline has already.
    fn ideas_for(&self, edits: &[Edit]) -> Option<Vec<&Idea>> {
        let index_of = |edit| self.ideas().iter().position(|idea| stands_for(idea, edit));
        let mut indices = edits.iter().map(index_of).collect::<Option<Vec<usize>>>().filter(|all| !all.is_empty())?;
        let baseline = self.trials.first().map(|baseline| &baseline.digest);
        indices.retain(|&index| {
            Some(&self.singles()[index].digest) != baseline || self.singles()[index].problem.is_some()
        });
        Some(indices.into_iter().map(|index| &self.ideas()[index]).collect())
    }

    fn replays(&self) -> impl Iterator<Item = (Proposal, &'a Recipe, &'a Finding)> {
        self.remembered_wins().filter_map(|(recipe, win)| {
            Some((self.propose(&self.ideas_for(&win.edits).filter(|ideas| !ideas.is_empty())?), recipe, win))
        })
    }

    pub(super) fn next_replay(&self) -> Option<(Proposal, String)> {
        let (proposal, recipe, win) = self.replays().find(|(proposal, ..)| self.ruling(proposal).is_none())?;
        let (gain, hardware) =
            (win.gain_pct.unwrap_or_default(), recipe.key.hardware.as_deref().unwrap_or("other hardware"));
        Some((
            proposal,
            format!("replay the win of session {}: {gain:+.1}% with {} on {hardware}", recipe.id, recipe.key.model),
        ))
    }

    /// By the name of each trial that replayed a recipe.
    pub fn replay_labels(&self) -> Vec<(&str, Replay)> {
        let label = |(proposal, _, win): (Proposal, _, &Finding)| {
            let trial: &Trial<'_> = self.trials.iter().skip(1).find(|trial| trial.digest == proposal.digest)?;
            let is_fit = trial.assessment.outcome == Outcome::Measured && !self.has_broken(trial);
            // If the baseline misses an SLO, then meeting them is all that a win needs, as in a validation.
            let is_remedy = self.trials[0].assessment.outcome == Outcome::SloRejected;
            let recorded = win.log_gain.unwrap_or_default();
            let bar = if is_remedy { f64::MIN } else { (recorded * SHARE_TO_REPRODUCE).max(self.least_gain()) };
            let holds = is_fit && self.pooled_gain(trial).is_some_and(|(gain, _)| gain >= bar);
            Some((trial.name(), if holds { Replay::Reproduced } else { Replay::NotReproduced }))
        };
        if self.trials.is_empty() { Vec::new() } else { self.replays().filter_map(label).collect() }
    }

    fn point_of(&self, finding: &Finding) -> Option<Point> {
        self.knobs().point(&self.ideas_for(&finding.edits)?.iter().map(|idea| idea.name.clone()).collect::<Vec<_>>())
    }

    /// The nearest recipe's trials that are points of this session's space, with its baseline.
    pub(super) fn past_gains(&self) -> Vec<Observation> {
        let observe = |point, mean| Observation { point, value: Normal { mean, sd: self.noise() } };
        let mut all = self.recipes().into_iter().map(|recipe| {
            let timed =
                recipe.findings.iter().filter_map(|finding| Some(observe(self.point_of(finding)?, finding.log_gain?)));
            [observe(self.knobs().space.start(), 0.0)].into_iter().chain(timed).collect::<Vec<_>>()
        });
        all.find(|gains| gains.len() > 1).unwrap_or_default()
    }

    /// What failed before, if nothing that could matter has changed since.
    pub(super) fn past_failures(&self) -> Vec<Failed> {
        let is_same = |recipe: &&Recipe| {
            recipe.baseline == self.trials[0].digest && recipe.key.engine_version.is_some() && recipe.key == self.key()
        };
        let failures = self.recipes().into_iter().filter(is_same).flat_map(|recipe| &recipe.findings);
        let points = failures
            .filter(|finding| finding.kind == FindingKind::CannotBoot)
            .filter_map(|finding| self.point_of(finding));
        let is_untried =
            |point: &Point| self.trials.iter().all(|trial| self.knobs().point(trial.ideas).as_ref() != Some(point));
        points.filter(is_untried).map(|point| Failed { point, suspects: Vec::new() }).collect()
    }

    /// From this session's profile, or else from that of the same model on the same hardware.
    pub(super) fn time_shares(&self) -> &[Share] {
        let key = self.key();
        let remembered = || {
            let is_alike = |recipe: &&Recipe| {
                recipe.key.model == key.model && recipe.key.hardware == key.hardware && recipe.key.gpus == key.gpus
            };
            self.recipes().into_iter().filter(is_alike).map(|recipe| &recipe.profile).find(|shares| !shares.is_empty())
        };
        self.profile().map(|profile| &profile.kinds).or_else(remembered).map_or(&[], Vec::as_slice)
    }
}
