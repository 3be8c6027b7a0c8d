//! Asks the search's models for the next launch, and tells them what the spec and the node forbid.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::json;
use warmlap_search::{Known, Normal, Observation, Point, Search, Suggestion};

use crate::base::digest::derive_seed;
use crate::beliefs::{Beliefs, Bottleneck, Headroom, Past, Proposal, Theory, failures};
use crate::evidence::Trial;
use crate::job::IdeaId;
use crate::launch::engine::Limit;
use crate::launch::{Deployment, Edit, Part};
use crate::measure::metrics::{Metric, Slo};
use crate::spec::{Constraint, Idea};

/// After this many suggestions that a full check refuses, every point gets that check, which is slower.
const QUICK_SUGGESTIONS: usize = 4;

/// Each SLO has a model of its own, which takes time to fit.
const MOST_SLOS_MODELLED: usize = 3;

/// `None` when every launch that could work has been tried.
pub fn suggest(beliefs: &Beliefs<'_>) -> Option<(Proposal, Suggestion)> {
    let space = Some(&beliefs.knobs().space).filter(|space| !space.knobs.is_empty())?;
    let (evidence, spec, slos) = (beliefs.evidence, beliefs.evidence.spec, tightest_slos(beliefs));
    let (known, clashes, rigs) = (known(beliefs, &slos), clashes(beliefs), beliefs.rigs());
    let headroom = rigs.as_ref().map(|rigs| Headroom::of(beliefs, rigs));
    let theory =
        rigs.as_ref().and_then(|rigs| Theory::of(evidence, rigs, &slos, |it| Bottleneck::of(evidence, it).limit));
    let expect = theory.as_ref().map(|theory| |point: &Point| theory.expect(point));
    let seed = derive_seed(spec.seed, "search", beliefs.evidence.history.attempts.len() as u64);
    let mut search = Search::new(space, &known, expect.as_ref().map(|it| it as _), seed);
    let mut rules = Vec::from_iter(spec.constraints.iter().map(Some).chain([None]).map(|it| Rule::new(beliefs, it)));
    let reliefs = reliefs(beliefs);
    for round in 0..=QUICK_SUGGESTIONS {
        let suggestion = search.suggest(&reliefs, |point| {
            clashes.iter().all(|&(a, b)| point[a] == 0 || point[b] == 0)
                && headroom.as_ref().is_none_or(|headroom| !headroom.is_idle(point))
                && rules.iter_mut().all(|rule| rule.allows(beliefs, point))
                && (round < QUICK_SUGGESTIONS || beliefs.ideas.allows(&beliefs.propose(point)))
        })?;
        let proposal = beliefs.propose(&suggestion.point);
        if beliefs.ideas.allows(&proposal) {
            return Some((proposal, suggestion));
        }
    }
    None
}

/// The fastest launch so far, with each untried idea of the playbook that makes room for its waiting requests.
fn reliefs(beliefs: &Beliefs<'_>) -> Vec<Point> {
    let (evidence, knobs) = (beliefs.evidence, beliefs.knobs());
    let gain = |trial: &&Trial<'_>| beliefs.gains.mean(trial).unwrap_or_default();
    let fastest = beliefs.gains.contenders().max_by(|a, b| gain(a).total_cmp(&gain(b))).or(evidence.baseline.as_ref());
    let Some((trial, point)) = fastest.and_then(|trial| Some((trial, knobs.point(trial.id)?))) else {
        return Vec::new();
    };
    let limit = Bottleneck::of(evidence, trial).limit;
    let is_relief = |&knob: &usize| {
        let id = knobs.ideas[knob][1].map(|idea| &beliefs.ideas.all()[idea].id);
        let Some(id @ IdeaId::Playbook(key)) = id else { return false };
        evidence.spec.engine.playbook.get(key).into_iter().flatten().any(|play| play.relieves.contains(&limit))
            && evidence.trials().all(|trial| !trial.ideas().contains(id))
    };
    let with = |knob: usize| Point::from_iter((0..point.len()).map(|at| if at == knob { 1 } else { point[at] }));
    let knobs = (0..point.len()).filter(|_| matches!(limit, Limit::KvCache | Limit::BatchLimit));
    knobs.filter(is_relief).map(with).collect()
}

pub fn reason_for(beliefs: &Beliefs<'_>, Suggestion { point, gain, chance_of_working, .. }: &Suggestion) -> String {
    let (ideas, evidence) = (beliefs.ideas_at(point), beliefs.evidence);
    let names = ideas.iter().map(|idea| idea.name.as_str()).collect::<Vec<_>>().join(" + ");
    let [low, high] = [-2.0, 2.0].map(|sds| evidence.spec.percent(gain.mean + sds * gain.sd));
    let expectation = match beliefs.observations().len() {
        _ if evidence.baseline.iter().any(|it| !evidence.has_sized_gain(it)) => "the search ranks it first".to_owned(),
        ..=2 => "it is too early to predict its gain".to_owned(),
        _ => format!("the search expects {low:+.0}% to {high:+.0}%"),
    };
    let is_new = |idea: &&&Idea| evidence.trials().all(|trial| !trial.ideas().contains(&idea.id));
    let whys: String =
        ideas.iter().filter(is_new).filter_map(|it| Some(format!(" {}: {}", it.name, it.why.as_ref()?))).collect();
    format!("try {names}: {expectation}, with a {:.0}% chance that it works.{whys}", chance_of_working * 100.0)
}

/// How each trial met one SLO.
fn slacks(beliefs: &Beliefs<'_>, metric: &Metric, bound: f64) -> Vec<Observation> {
    let slo = Slo([(metric.clone(), bound)].into());
    let slack = |trial: &Trial<'_>| {
        let mean = slo.slack(trial.assessment.measurements.as_ref().filter(|_| trial.assessment.is_sound())?)?;
        // Tail latencies vary more than throughput does.
        Some(Observation {
            point: beliefs.knobs().point(trial.id)?,
            value: Normal { mean, sd: 2.0 * beliefs.gains.noise() },
        })
    };
    beliefs.evidence.trials().filter_map(slack).collect()
}

/// Those that some trial came closest to missing.
fn tightest_slos(beliefs: &Beliefs<'_>) -> Slo {
    let least = |(metric, bound): (Metric, f64)| {
        Some((slacks(beliefs, &metric, bound).iter().map(|it| it.value.mean).reduce(f64::min)?, (metric, bound)))
    };
    let all = beliefs.evidence.spec.objective.limits().0.into_iter().filter_map(least);
    Slo(all.sorted_by(|a, b| a.0.total_cmp(&b.0)).take(MOST_SLOS_MODELLED).map(|(_, slo)| slo).collect())
}

fn known(beliefs: &Beliefs<'_>, slos: &Slo) -> Known {
    let (evidence, knobs) = (beliefs.evidence, beliefs.knobs());
    Known {
        gains: beliefs.observations(),
        slacks: slos.0.iter().map(|(metric, &bound)| slacks(beliefs, metric, bound)).collect(),
        failed: [failures(beliefs), Past(beliefs).failures()].concat(),
        past: Past(beliefs).gains(),
        pending: evidence.history.open().filter_map(|attempt| knobs.point(attempt.block.purpose.trial()?.0)).collect(),
    }
}

/// Pairs of knobs that set the same thing, so that only one may leave the baseline's choice.
fn clashes(beliefs: &Beliefs<'_>) -> Vec<(usize, usize)> {
    let (all, dialect) = (beliefs.ideas.all(), beliefs.evidence.dialect());
    let edits = beliefs.knobs().ideas.iter().map(|ideas| ideas.iter().flatten().flat_map(|&idea| all[idea].edits()));
    let touched: Vec<_> = edits.map(|edits| dialect.touched(edits)).collect();
    let pairs = (0..touched.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
    pairs.filter(|&(a, b)| touched[a].overlaps(&touched[b])).collect()
}

/// Something that a launch must satisfy: a constraint of the spec, or else that it takes only GPUs that it may.
struct Rule<'a> {
    constraint: Option<&'a Constraint>,
    /// The knobs that can change its answer.
    knobs: Vec<usize>,
    answers: HashMap<Point, bool>,
}

impl<'a> Rule<'a> {
    fn new(beliefs: &Beliefs<'_>, constraint: Option<&'a Constraint>) -> Self {
        let (spec, probed) = (beliefs.evidence.spec, &beliefs.evidence.probed);
        let inputs = |deployment: &Deployment| match constraint {
            Some(constraint) => json!(constraint.inputs(&probed.scope(deployment))),
            None => {
                let shape = |part: &Part| (part.replicas, part.nodes, probed.dialect().gpus_of_a_rank(part));
                deployment.parts().map(|part| json!(shape(part))).collect()
            }
        };
        let (usual, ideas) = (inputs(&spec.baseline), &beliefs.knobs().ideas);
        let reshapes = |edit: &Edit| edit.layout.is_some() || edit.instances.or(edit.nodes).or(edit.gpus).is_some();
        let is_fixed = constraint.is_none()
            && spec.engine.gpus.is_empty()
            && !spec.ideas.iter().flat_map(Idea::edits).flat_map(Edit::with_others).any(reshapes);
        let changes_inputs = |&idea: &usize| inputs(&beliefs.ideas.singles()[idea].deployment) != usual;
        let matters = |&knob: &usize| !is_fixed && ideas[knob].iter().flatten().any(changes_inputs);
        Self { constraint, knobs: (0..ideas.len()).filter(matters).collect(), answers: HashMap::new() }
    }

    fn allows(&mut self, beliefs: &Beliefs<'_>, point: &Point) -> bool {
        let probed = &beliefs.evidence.probed;
        *self.answers.entry(self.knobs.iter().map(|&knob| point[knob]).collect()).or_insert_with(|| {
            let mut part = beliefs.knobs().space.start();
            self.knobs.iter().for_each(|&knob| part[knob] = point[knob]);
            let proposal @ Proposal { deployment, .. } = &beliefs.propose(&part);
            match self.constraint {
                Some(constraint) => constraint.holds(&probed.scope(deployment)),
                None if beliefs
                    .ideas
                    .misshapen(deployment)
                    .or_else(|| beliefs.ideas.excess_gpus(proposal))
                    .is_some() =>
                {
                    false
                }
                None => probed.node.is_none_or(|node| {
                    beliefs.evidence.footprint(deployment).gpus.on(node) as usize <= node.gpus.len()
                }),
            }
        })
    }
}
