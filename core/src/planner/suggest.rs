//! Asks the search's models for the next launch, and tells them what the spec and the node forbid.

use std::collections::HashMap;

use serde_json::{Value, json};
use warmlap_search::{Cause, Evidence, Failed, Normal, Observation, Point, Search, Suggestion};

use super::{Proposal, Situation, Trial};
use crate::digest::derive_seed;
use crate::failure::FailureClass;
use crate::history::Purpose;
use crate::launch::Launch;
use crate::spec::{Constraint, Idea};

/// After this many suggestions that a full check refuses, every point gets that check, which is slower.
const QUICK_SUGGESTIONS: usize = 4;

/// Something that a launch must satisfy: a constraint of the spec, or else that it fits the node's GPUs.
struct Rule<'a> {
    constraint: Option<&'a Constraint>,
    /// The knobs that can change its answer.
    knobs: Vec<usize>,
    answers: HashMap<Point, bool>,
}

impl Situation<'_> {
    /// `None` when every launch that could work has been tried.
    pub(super) fn suggest(&self) -> Option<(Proposal, Suggestion)> {
        let space = Some(&self.knobs().space).filter(|space| !space.knobs.is_empty())?;
        let evidence = self.evidence();
        let mut search =
            Search::new(space, &evidence, derive_seed(self.spec.seed, "search", self.history.attempts.len() as u64));
        let clashes = self.clashes();
        let mut rules: Vec<Rule<'_>> =
            self.spec.constraints.iter().map(Some).chain([None]).map(|constraint| self.rule(constraint)).collect();
        for round in 0..=QUICK_SUGGESTIONS {
            let suggestion = search.suggest(|point| {
                clashes.iter().all(|&(a, b)| point[a] == 0 || point[b] == 0)
                    && rules.iter_mut().all(|rule| self.obeys(rule, point))
                    && (round < QUICK_SUGGESTIONS || self.ruling(&self.propose_point(point)).is_none())
            })?;
            let proposal = self.propose_point(&suggestion.point);
            if self.ruling(&proposal).is_none() {
                return Some((proposal, suggestion));
            }
        }
        None
    }

    fn evidence(&self) -> Evidence {
        let (knobs, limits) = (self.knobs(), self.spec.objective.limits());
        let slack = |trial: &Trial<'_>| {
            let mean = limits.slack(trial.assessment.metrics.as_ref().filter(|_| trial.assessment.is_sound())?)?;
            // Tail latencies vary more than throughput does.
            Some(Observation { point: knobs.point(trial.ideas)?, value: Normal { mean, sd: 2.0 * self.noise() } })
        };
        let pending = self.history.open().filter_map(|attempt| match &attempt.block.purpose {
            Purpose::Trial { ideas, .. } => knobs.point(ideas),
            _ => None,
        });
        Evidence {
            gains: self.observations(),
            slacks: self.trials.iter().filter_map(slack).collect(),
            failed: [self.failures(), self.past_failures()].concat(),
            past: self.past_gains(),
            pending: pending.collect(),
        }
    }

    fn failures(&self) -> Vec<Failed> {
        let is_at_fault = |trial: &&Trial<'_>| {
            !trial.assessment.is_nodes_fault() && (trial.assessment.breakage().is_some() || self.has_broken(trial))
        };
        let failed = |trial: &Trial<'_>| {
            Some(Failed { point: self.knobs().point(trial.ideas)?, suspects: self.suspects(trial) })
        };
        self.trials.iter().filter(is_at_fault).filter_map(failed).collect()
    }

    /// The knobs whose flags the engine names when it refuses a launch.
    fn suspects(&self, trial: &Trial<'_>) -> Vec<usize> {
        let refusal = trial
            .assessment
            .failure
            .iter()
            .filter(|failure| [FailureClass::Argument, FailureClass::Unsupported].contains(&failure.class));
        let message = refusal
            .flat_map(|failure| &failure.log_lines)
            .map(|line| line.replace('_', "-") + "\n")
            .collect::<String>();
        let words: Vec<&str> = message
            .split(|c: char| !c.is_alphanumeric() && c != '-')
            .map(|word| word.trim_start_matches('-'))
            .collect();
        let is_named = |idea: &Idea| {
            let flags = idea
                .edit
                .add
                .iter()
                .filter(|token| token.starts_with('-'))
                .filter_map(|token| token.split(['=', '.']).next());
            let mut names = flags
                .flat_map(|flag| [flag.to_owned(), self.spec.engine.flag_name(flag)])
                .chain(idea.edit.env.keys().cloned());
            names.any(|name| words.contains(&name.replace('_', "-").trim_start_matches('-')))
        };
        let knobs = &self.knobs().ideas;
        (0..knobs.len())
            .filter(|&knob| knobs[knob].iter().flatten().any(|&idea| is_named(&self.ideas()[idea])))
            .collect()
    }

    /// What the failures so far are put down to, in words.
    pub fn failing_regions(&self) -> Vec<String> {
        let failures = if self.level.is_some() { self.failures() } else { Vec::new() };
        if failures.is_empty() {
            return Vec::new();
        }
        let knobs = self.knobs();
        let describe = |cause: Cause| {
            let conditions = cause.conditions.iter().map(|condition| {
                let (ideas, name) = (&knobs.ideas[condition.knob], &knobs.names[condition.knob]);
                let held = ideas.iter().zip(&condition.holds).filter(|(_, holds)| **holds);
                let named = |idea: &Option<usize>| {
                    idea.map_or_else(|| format!("{name} as in the command"), |idea| self.ideas()[idea].name.clone())
                };
                held.map(|(idea, _)| named(idea)).collect::<Vec<_>>().join(" or ")
            });
            conditions.collect::<Vec<_>>().join(", together with ")
        };
        warmlap_search::causes(&knobs.space, &self.observations(), &failures).into_iter().map(describe).collect()
    }

    /// Pairs of knobs that set the same thing, so that only one may leave the baseline's choice.
    fn clashes(&self) -> Vec<(usize, usize)> {
        let edits =
            self.knobs().ideas.iter().map(|ideas| ideas.iter().flatten().flat_map(|&idea| self.ideas()[idea].edits()));
        let touched: Vec<_> = edits.map(|edits| self.dialect().touched(edits)).collect();
        let pairs = (0..touched.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        pairs.filter(|&(a, b)| touched[a].overlaps(&touched[b])).collect()
    }

    fn rule<'b>(&self, constraint: Option<&'b Constraint>) -> Rule<'b> {
        let inputs = |launch: &Launch| -> Value {
            match constraint {
                Some(constraint) => self.in_scope(launch, |scope| json!(constraint.inputs(scope))),
                None => json!(self.spec.gpus_for(self.dialect(), launch)),
            }
        };
        let (usual, ideas) = (inputs(&self.spec.baseline), &self.knobs().ideas);
        let is_fixed = constraint.is_none() && (self.spec.gpus.is_some() || self.spec.engine.gpus.is_empty());
        let matters = |&knob: &usize| {
            !is_fixed && ideas[knob].iter().flatten().any(|&idea| inputs(&self.singles()[idea].launch) != usual)
        };
        Rule { constraint, knobs: (0..ideas.len()).filter(matters).collect(), answers: HashMap::new() }
    }

    fn obeys(&self, rule: &mut Rule<'_>, point: &Point) -> bool {
        let choices = rule.knobs.iter().map(|&knob| point[knob]).collect();
        *rule.answers.entry(choices).or_insert_with(|| {
            let mut part = self.knobs().space.start();
            rule.knobs.iter().for_each(|&knob| part[knob] = point[knob]);
            let launch = self.propose_point(&part).launch;
            match rule.constraint {
                Some(constraint) => self.in_scope(&launch, |scope| constraint.holds(scope)),
                None => self.node().is_none_or(|node| {
                    self.spec.gpus_for(self.dialect(), &launch).on(node) as usize <= node.gpus.len()
                }),
            }
        })
    }
}
