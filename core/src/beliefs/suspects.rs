//! A bisection: which builds to boot next, or what has been found. The model chooses, and only fresh pairs conclude.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlap_search::{BuildReading, Slowdown};

use super::ideas::{Ideas, Proposal};
use super::obstacles;
use crate::base::stats::sequential::MOST_PAIRS;
use crate::base::stats::{mean, standard_deviation, student};
use crate::evidence::{BuildBoot, Evidence, LossTest};
use crate::history::BisectBoots;

/// The chances that there is any loss at which the search goes between the ends, or gives up on them.
const LIKELY_LOSS: f64 = 0.8;
const UNLIKELY_LOSS: f64 = 0.15;
const FEWEST_PAIRS_OF_ALIKE_ENDS: usize = 3;

/// The chances of one step at which its proof starts, and is dropped. Its pairs inform the model too.
const WORTH_A_PROOF: f64 = 0.75;
const NOT_WORTH_ITS_PROOF: f64 = 0.2;
const SURE_OF_A_SLIDE: f64 = 0.99;
const MOST_PROOFS: usize = 4;

/// A step is the cause unless this share of the ends' loss lies elsewhere, by a one-sided test at this level.
const SHARE_ELSEWHERE: f64 = 0.35;
const LEVEL_ELSEWHERE: f64 = 0.005;

/// Of two builds that tell about as much, the one that needs no compiling goes first.
const BUILT_ALREADY: f64 = 1.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Symptom {
    Slower,
    WrongAnswers,
    DoesNotRun,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BisectStep {
    Boot(BisectBoots),
    /// The last good build and the first bad one.
    Found([usize; 2]),
    /// With the one step that was proved, if any was.
    Spread(Option<[usize; 2]>),
    NoDifference,
    Undecided,
}

pub struct Suspects<'a> {
    evidence: &'a Evidence<'a>,
    boots: &'a [BuildBoot<'a>],
    /// In their order.
    pub builds: Vec<Proposal>,
    /// For each, why it cannot even be booted.
    refusals: Vec<Option<String>>,
}

impl<'a> Suspects<'a> {
    pub fn of(evidence: &'a Evidence<'a>, ideas: &Ideas<'_>) -> Self {
        let first = Proposal { name: evidence.spec.build.clone().unwrap_or_default(), ..ideas.propose(&[]) };
        let builds = Vec::from_iter([first].into_iter().chain(ideas.singles().iter().cloned()));
        let refusals = builds.iter().map(|it| Some(obstacles::foreseen(evidence, &it.deployment)?.cause)).collect();
        Self { evidence, boots: &evidence.build_boots, builds, refusals }
    }

    pub fn last(&self) -> usize {
        self.builds.len() - 1
    }

    pub fn boots_of(&self, build: usize) -> impl DoubleEndedIterator<Item = &'a BuildBoot<'a>> + Clone {
        self.boots.iter().filter(move |boot| boot.build == build)
    }

    /// What its latest try showed to be amiss, with the cause.
    pub fn trouble(&self, build: usize) -> Option<(Symptom, String)> {
        let latest = self.boots_of(build).next_back().filter(|boot| boot.log_score.is_none()).map(|boot| {
            let symptom = if boot.is_wrong() { Symptom::WrongAnswers } else { Symptom::DoesNotRun };
            (symptom, boot.assessment.reason.clone().unwrap_or_default())
        });
        self.refusals[build].clone().map(|cause| (Symptom::DoesNotRun, cause)).or(latest)
    }

    /// What is wrong with the last build.
    pub fn symptom(&self) -> Symptom {
        let has_worked = self.boots_of(self.last()).any(|boot| boot.log_score.is_some());
        self.trouble(self.last()).filter(|_| !has_worked).map_or(Symptom::Slower, |(symptom, _)| symptom)
    }

    pub fn next(&self) -> BisectStep {
        let is_checked = self.refusals[self.last()].is_some() || self.boots_of(self.last()).count() > 1;
        match self.symptom() {
            // Builds that come and go could keep it going for ever.
            _ if self.boots.len() >= self.most_boots() => BisectStep::Undecided,
            Symptom::Slower if !self.boots.is_empty() => self.seek_slowdown(),
            symptom if is_checked && !self.boots.is_empty() => self.seek_break(symptom),
            _ if is_checked => BisectStep::Boot(BisectBoots::One(0)),
            _ => BisectStep::Boot(BisectBoots::Ends),
        }
    }

    fn most_single_boots(&self) -> usize {
        10 + 7 * self.builds.len().ilog2() as usize
    }

    fn most_boots(&self) -> usize {
        let pairs = LossTest::design(self.evidence.spec).most_pairs().max(MOST_PAIRS);
        2 * self.most_single_boots() + 2 * pairs * (MOST_PROOFS + 1)
    }

    /// One boot tells a broken build from a working one, so this halves the range.
    fn seek_break(&self, symptom: Symptom) -> BisectStep {
        let shown = |build: usize| self.trouble(build).map(|(symptom, _)| symptom);
        let is_tried = |build: usize| self.boots_of(build).next().is_some() || self.refusals[build].is_some();
        let bad = (1..self.last()).find(|&build| shown(build) == Some(symptom)).unwrap_or(self.last());
        let is_good = |&build: &usize| is_tried(build) && shown(build) != Some(Symptom::DoesNotRun);
        let good = (1..bad).rfind(is_good).unwrap_or_default();
        let middle = (good + 1..bad).filter(|&it| !is_tried(it)).min_by_key(|it| (2 * it).abs_diff(good + bad));
        let is_proved = self.boots.last().is_some_and(|boot| boot.planned == BisectBoots::Proof([good, bad]));
        match middle {
            Some(build) => BisectStep::Boot(BisectBoots::One(build)),
            None if self.refusals[bad].is_some() || is_proved && shown(good) != Some(symptom) => {
                BisectStep::Found([good, bad])
            }
            None => BisectStep::Boot(BisectBoots::Proof([good, bad])),
        }
    }

    /// The first build must have been measured.
    fn belief(&self) -> Slowdown {
        let timed = || self.boots.iter().filter_map(|boot| Some((boot, boot.log_score?)));
        let nodes = timed().map(|(boot, _)| boot.node).unique().collect_vec();
        let readings = timed().map(|(boot, log_score)| {
            let node = nodes.iter().position(|node| *node == boot.node).unwrap_or_default();
            BuildReading { build: boot.build, node, log_score }
        });
        Slowdown::of(&readings.collect_vec(), self.builds.len())
    }

    /// Each two neighbours among the builds that may work, with the chance that a single step lies between them.
    fn gaps(&self, belief: &Slowdown) -> Vec<([usize; 2], f64)> {
        let usable = (0..=self.last()).filter(|&it| it == 0 || it == self.last() || self.trouble(it).is_none());
        let total = belief.steps.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let chance = |good: usize, bad: usize| belief.steps[good + 1..=bad].iter().sum::<f64>() / total;
        usable.tuple_windows().map(|(good, bad)| ([good, bad], chance(good, bad))).collect()
    }

    /// The likeliest place of the step so far, with its chance.
    pub fn likeliest(&self) -> Option<([usize; 2], f64)> {
        let belief = self.belief();
        let top = self.gaps(&belief).into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((top.0, top.1 * belief.steps.iter().sum::<f64>()))
    }

    pub fn tests_of(&self, planned: BisectBoots) -> Vec<LossTest> {
        LossTest::all(self.evidence.spec, self.boots, planned)
    }

    fn seek_slowdown(&self) -> BisectStep {
        let gap_of = |boot: &BuildBoot<'_>| if let BisectBoots::Proof(gap) = boot.planned { Some(gap) } else { None };
        let tested = self.boots.iter().filter_map(gap_of).unique();
        let proofs = tested.flat_map(|gap| self.tests_of(BisectBoots::Proof(gap)).into_iter().map(move |it| (gap, it)));
        let (proofs, ends) = (proofs.collect_vec(), LossTest::losses(self.boots, BisectBoots::Ends));
        let (belief, ends_differ) =
            (self.belief(), self.tests_of(BisectBoots::Ends).first().and_then(|it| it.is_proved));
        let (loss, gaps) = (1.0 - belief.none, self.gaps(&belief));
        // One proof in twenty-five holds by chance, and the other boots then speak against it.
        let is_likely =
            |gap: &[usize; 2]| gaps.iter().any(|(own, chance)| own == gap && *chance >= NOT_WORTH_ITS_PROOF);
        if let Some((gap, proof)) = proofs.iter().find(|(gap, proof)| proof.is_proved == Some(true) && is_likely(gap)) {
            return self.weigh_against_ends(*gap, &proof.losses, &ends);
        }
        match ends_differ {
            Some(true) => {}
            _ if loss >= LIKELY_LOSS => {}
            _ if ends.len() >= MOST_PAIRS || ends.len() >= FEWEST_PAIRS_OF_ALIKE_ENDS && loss <= UNLIKELY_LOSS => {
                return BisectStep::NoDifference;
            }
            _ => return BisectStep::Boot(BisectBoots::Ends),
        }
        let is_open = |gap: &[usize; 2]| proofs.iter().any(|(own, proof)| own == gap && proof.is_proved.is_none());
        let is_worth = |(gap, chance): &&([usize; 2], f64)| match is_open(gap) {
            true => *chance >= NOT_WORTH_ITS_PROOF,
            false => *chance >= WORTH_A_PROOF && proofs.len() < MOST_PROOFS && belief.slide < 0.5,
        };
        if let Some((gap, _)) = gaps.iter().filter(is_worth).max_by(|a, b| a.1.total_cmp(&b.1)) {
            return BisectStep::Boot(BisectBoots::Proof(*gap));
        }
        let singles =
            self.boots.iter().filter(|it| matches!(it.planned, BisectBoots::One(_)) && it.log_score.is_some());
        if singles.count() >= self.most_single_boots() || proofs.len() >= MOST_PROOFS || belief.slide >= SURE_OF_A_SLIDE
        {
            return match ends_differ {
                None => BisectStep::Boot(BisectBoots::Ends),
                Some(true) if belief.slide >= 0.5 => BisectStep::Spread(None),
                Some(_) => BisectStep::Undecided,
            };
        }
        // The most telling build may be one that is known to be good or bad, if the node's own level is what is in doubt.
        let worth = |build: usize| {
            belief.disagreements[build] * if self.boots_of(build).next().is_some() { BUILT_ALREADY } else { 1.0 }
        };
        let usable = gaps.iter().flat_map(|(gap, _)| *gap);
        BisectStep::Boot(BisectBoots::One(usable.max_by(|&a, &b| worth(a).total_cmp(&worth(b))).unwrap_or_default()))
    }

    /// A proved step may be only a part of the loss.
    fn weigh_against_ends(&self, gap: [usize; 2], step: &[f64], ends: &[f64]) -> BisectStep {
        let (Some(own), Some(whole)) = (mean(step), mean(ends)) else { return BisectStep::Found(gap) };
        let squares =
            |losses: &[f64]| standard_deviation(losses).unwrap_or_default().powi(2) * (losses.len() - 1) as f64;
        let freedom = step.len() + ends.len() - 2;
        let variance = (squares(step) + squares(ends)) / freedom as f64;
        let error = (variance / step.len() as f64 + variance / ends.len() as f64).sqrt();
        match whole - own {
            rest if rest < SHARE_ELSEWHERE * whole || gap == [0, self.last()] => BisectStep::Found(gap),
            rest if ends.len() > 2 && student(freedom, LEVEL_ELSEWHERE).is_some_and(|t| rest > t * error) => {
                BisectStep::Spread(Some(gap))
            }
            _ if ends.len() >= MOST_PAIRS => BisectStep::Found(gap),
            _ => BisectStep::Boot(BisectBoots::Ends),
        }
    }
}
