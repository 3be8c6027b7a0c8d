//! A session's ideas as the knobs that the search's models work on.

use indexmap::IndexMap;
use warmlap_search::{Knob, Point, Risks, Space};

use super::{Proposal, Situation, Trial};
use crate::document::plain_text;
use crate::spec::{Idea, Source, number_of};

/// Of the listed variants that looked good alone, this many of the best are combined.
const MOST_WINNERS: usize = 16;

// A playbook's conditions rule out most clashes, and a listed variant has been booted alone already.
const RISK_OF_A_VALUE: Risks = Risks { alone: 0.06, with_another: 0.3 };
const RISK_OF_A_PLAY: Risks = Risks { alone: 0.08, with_another: 0.02 };
const RISK_OF_A_WINNER: Risks = Risks { alone: 0.001, with_another: 0.03 };

/// A playbook has its best ideas first.
const HOPE_OF_THE_FIRST_PLAY: f64 = 0.04;
const HOPE_DECAY: f64 = 0.9;

/// Ideas move forward by the share of GPU time that they address, in steps of this size.
const TELLING_SHARE_PCT: f64 = 20.0;

#[derive(Default)]
pub struct Knobs {
    pub space: Space,
    /// By knob and choice, the index of an idea. The first choice is the baseline's, and has none.
    pub ideas: Vec<Vec<Option<usize>>>,
    /// By knob: its key in `space`, or its one idea's name.
    pub names: Vec<String>,
    /// The knob and choice of each idea, by name.
    places: IndexMap<String, (usize, usize)>,
}

impl Knobs {
    fn add(&mut self, name: &str, start: Option<f64>, ideas: &[(usize, &Idea)], hope: f64, risk: Risks) {
        let numbers = ideas.iter().map(|(_, idea)| idea.position.as_ref().and_then(|position| position.number));
        self.places.extend((1..).zip(ideas).map(|(choice, (_, idea))| (idea.name.clone(), (self.ideas.len(), choice))));
        self.space.knobs.push(Knob { numbers: [start].into_iter().chain(numbers).collect(), start: 0, hope, risk });
        self.ideas.push([None].into_iter().chain(ideas.iter().map(|(index, _)| Some(*index))).collect());
        self.names.push(name.to_owned());
    }

    /// `None` if one of the ideas is no knob.
    pub fn point(&self, ideas: &[String]) -> Option<Point> {
        ideas.iter().try_fold(self.space.start(), |mut point, idea| {
            let &(knob, choice) = self.places.get(idea)?;
            point[knob] = choice;
            Some(point)
        })
    }
}

impl Situation<'_> {
    pub(super) fn knobs(&self) -> &Knobs {
        self.knobs.get_or_init(|| {
            let mut knobs = Knobs::default();
            let of_source = |source| self.ideas().iter().enumerate().filter(move |(_, idea)| idea.source == source);
            for (trial, winner) in
                self.winners(self.ideas().iter().enumerate().filter(|(_, idea)| idea.source.is_listed()))
            {
                knobs.add(
                    trial.name(),
                    None,
                    &[winner],
                    trial.log_gain().unwrap_or_default().max(0.0),
                    RISK_OF_A_WINNER,
                );
            }
            let mut space: IndexMap<&str, Vec<(usize, &Idea)>> = IndexMap::new();
            for (index, idea) in of_source(Source::Space) {
                idea.position.iter().for_each(|position| space.entry(&position.knob).or_default().push((index, idea)));
            }
            for (key, values) in space {
                let own = values.iter().find(|(index, _)| self.singles()[*index].digest == self.trials[0].digest);
                let start = own.map_or_else(|| self.baseline_number(key), |(_, idea)| idea.position.as_ref()?.number);
                Some(self.usable(values))
                    .filter(|values| !values.is_empty())
                    .iter()
                    .for_each(|values| knobs.add(key, start, values, 0.0, RISK_OF_A_VALUE));
            }
            let mut plays = self.usable(of_source(Source::Recipe).chain(of_source(Source::Playbook)).collect());
            let shares = self.time_shares();
            let share_of = |idea: &Idea| {
                let play =
                    self.spec.engine.playbook.get(idea.name.trim_start_matches("playbook: ")).and_then(Option::as_ref);
                let helped = shares.iter().filter(|share| play.is_some_and(|play| play.helps.contains(&share.kind)));
                helped.map(|share| share.share_pct).fold(0.0, f64::max)
            };
            plays.sort_by_key(|(_, idea)| std::cmp::Reverse((share_of(idea) / TELLING_SHARE_PCT) as u32));
            for (rank, play) in (0..).zip(plays) {
                knobs.add(&play.1.name, None, &[play], HOPE_OF_THE_FIRST_PLAY * HOPE_DECAY.powi(rank), RISK_OF_A_PLAY);
            }
            knobs
        })
    }

    /// The listed variants that are worth combining, the best first.
    fn winners<'b>(&self, variants: impl Iterator<Item = (usize, &'b Idea)>) -> Vec<(&Trial<'_>, (usize, &'b Idea))> {
        let limits = self.spec.objective.limits();
        let slack = |trial: &Trial<'_>| limits.slack(trial.assessment.metrics.as_ref()?);
        // By its first boot, so that a knob does not come and go.
        let gain = |trial: &Trial<'_>| trial.gains.first().copied().unwrap_or_default();
        let is_tight = self.trials.iter().any(|trial| slack(trial) < Some(0.0) && slack(trial).is_some());
        let is_combined = |trial: &Trial<'_>| {
            self.trials.iter().any(|other| other.ideas.len() > 1 && other.ideas.contains(&trial.job.name))
        };
        let is_useful =
            |trial: &Trial<'_>| gain(trial) >= self.least_gain() || is_tight && slack(trial) > slack(&self.trials[0]);
        let mut winners: Vec<_> =
            variants.filter_map(|variant| Some((self.trial(&variant.1.name)?, variant))).collect();
        winners.retain(|(trial, _)| {
            trial.assessment.is_sound() && !self.has_broken(trial) && (is_useful(trial) || is_combined(trial))
        });
        winners.sort_by(|(a, _), (b, _)| is_combined(b).cmp(&is_combined(a)).then(gain(b).total_cmp(&gain(a))));
        winners.truncate(MOST_WINNERS);
        winners.sort_by(|(a, _), (b, _)| gain(b).total_cmp(&gain(a)));
        winners
    }

    /// Those ideas that change something, each in its own way, and that the installed engine can take.
    fn usable<'b>(&self, mut ideas: Vec<(usize, &'b Idea)>) -> Vec<(usize, &'b Idea)> {
        let mut digests = std::collections::BTreeSet::from([&self.trials[0].digest]);
        ideas.retain(|&(index, _)| {
            let single = &self.singles()[index];
            single.problem.is_none() && digests.insert(&single.digest) && self.probed_obstacle(&single.launch).is_none()
        });
        ideas
    }

    fn baseline_number(&self, key: &str) -> Option<f64> {
        let word = if key.starts_with('-') || key.starts_with("config.") { key.to_owned() } else { format!("${key}") };
        number_of(&plain_text(&self.in_scope(&self.spec.baseline, |scope| scope.operand(&word))?))
    }

    pub(super) fn ideas_at(&self, point: &Point) -> Vec<&Idea> {
        let indices = self.knobs().ideas.iter().zip(point).filter_map(|(ideas, &choice)| ideas[choice]);
        indices.map(|index| &self.ideas()[index]).collect()
    }

    pub(super) fn propose_point(&self, point: &Point) -> Proposal {
        self.propose(&self.ideas_at(point))
    }
}
