//! The launches that a session could try, and what rules one out.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use itertools::{Itertools, chain};

use super::memory::Memory;
use super::obstacles;
use super::plays::{layouts, plays};
use crate::base::text;
use crate::evidence::{Evidence, Trial};
use crate::history::{Attempt, Purpose};
use crate::job::{IdeaId, TrialId};
use crate::launch::failure::{Failure, FailureClass};
use crate::launch::{Deployment, DeploymentId, Edit, Part, Play};
use crate::spec::{BASELINE, Idea, Source, check_total};

/// A name has its first changes up to this length, and counts the rest.
const LONGEST_JOINED_NAME: usize = 100;

/// The baseline with some ideas applied.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub name: String,
    pub trial: TrialId,
    pub deployment: Deployment,
    pub id: DeploymentId,
    /// Why the ideas could not be applied, in which case the deployment is the baseline.
    pub problem: Option<String>,
}

impl From<&Trial<'_>> for Proposal {
    fn from(Trial { id, job, deployment, .. }: &Trial<'_>) -> Self {
        let (name, trial) = (job.name.clone(), (*id).clone());
        Self { name, trial, deployment: job.deployment.clone(), id: deployment.clone(), problem: None }
    }
}

#[derive(Clone, Debug)]
pub enum Obstacle {
    /// It would fail in this way.
    Fails(Failure),
    /// There is no point in booting it.
    Pointless(String),
    /// It could win by taking GPUs that nobody offered.
    MoreGpus(String),
}

pub struct Ideas<'a> {
    evidence: &'a Evidence<'a>,
    pub(super) memory: Memory<'a>,
    all: OnceCell<Vec<Idea>>,
    singles: OnceCell<Vec<Proposal>>,
}

impl<'a> Ideas<'a> {
    pub fn of(evidence: &'a Evidence<'a>) -> Self {
        Self { evidence, memory: Memory::of(evidence), all: OnceCell::new(), singles: OnceCell::new() }
    }

    /// The spec's, then those of the playbook that fit the baseline on this node, then those of recipes.
    pub fn all(&self) -> &[Idea] {
        self.all.get_or_init(|| {
            let (evidence, spec) = (self.evidence, self.evidence.spec);
            let (layouts, splits): (Vec<_>, Vec<_>) =
                layouts(evidence).into_iter().partition(|it| it.edit.layout.is_none());
            let plays = chain!(layouts, plays(evidence), splits).map(|Play { key, why, edit }| {
                let is_taken = spec.ideas.iter().any(|own| own.name == key);
                let name = if is_taken { format!("playbook: {key}") } else { key.clone() };
                Idea { why: Some(why), ..Idea::new(IdeaId::Playbook(key), name, Source::Playbook, edit) }
            });
            let mut ideas = spec.ideas.iter().cloned().chain(plays).collect();
            self.memory.add_ideas(&mut ideas);
            ideas
        })
    }

    pub fn get(&self, id: &IdeaId) -> Option<&Idea> {
        self.all().iter().find(|idea| idea.id == *id)
    }

    pub fn in_trial(&self, trial: &TrialId) -> Vec<&Idea> {
        trial.0.iter().filter_map(|id| self.get(id)).collect()
    }

    /// The idea that is all of a trial.
    pub fn only(&self, trial: &TrialId) -> Option<&Idea> {
        if let [id] = &trial.0[..] { self.get(id) } else { None }
    }

    pub fn is_listed(&self, trial: &TrialId) -> bool {
        self.only(trial).is_some_and(|idea| idea.source.is_listed())
    }

    /// A trial's ideas, and those that they were built on.
    pub fn lineage<'b>(&'b self, trial: &'b TrialId) -> BTreeSet<&'b IdeaId> {
        trial.0.iter().chain(self.in_trial(trial).into_iter().flat_map(|idea| &idea.ancestors)).collect()
    }

    /// Each idea alone, in the order of [`Self::all`].
    pub fn singles(&self) -> &[Proposal] {
        self.singles.get_or_init(|| self.all().iter().map(|idea| self.propose(&[idea])).collect())
    }

    /// With no ideas, the baseline.
    pub fn propose(&self, ideas: &[&Idea]) -> Proposal {
        let (dialect, baseline) = (self.evidence.dialect(), &self.evidence.spec.baseline);
        let edits = Vec::from_iter(ideas.iter().flat_map(|idea| idea.edits()));
        let edited = dialect
            .edited(edits.iter().copied(), baseline)
            .and_then(|edited| dialect.edited(&dialect.context_repairs(&edits, baseline, &edited), &edited));
        let (deployment, problem) = match edited {
            Ok(edited) => (edited, None),
            Err(problem) => (baseline.clone(), Some(problem.message)),
        };
        let (id, trial) = (dialect.id(&deployment), TrialId(ideas.iter().map(|idea| idea.id.clone()).collect()));
        Proposal { name: self.name(ideas, &id), trial, id, deployment, problem }
    }

    /// How their launch differs from the baseline, in a few words, with what [`Self::propose`] adds to it.
    pub fn change(&self, ideas: &[&Idea]) -> String {
        let (dialect, baseline) = (self.evidence.dialect(), &self.evidence.spec.baseline);
        let edits = Vec::from_iter(ideas.iter().flat_map(|idea| idea.edits()));
        let has_slots = baseline.parts().any(|part| dialect.of(part).engine.slots.is_some());
        let edited = has_slots.then(|| dialect.edited(edits.iter().copied(), baseline).ok()).flatten();
        let repairs = edited.into_iter().flat_map(|edited| dialect.context_repairs(&edits, baseline, &edited));
        let is_alone = baseline.parts().count() == 1;
        let repairs = repairs.map(|edit| Edit { part: edit.part.filter(|_| !is_alone), ..edit }.summary());
        chain(ideas.iter().map(|idea| idea.summary()), repairs).join(", ")
    }

    fn name(&self, ideas: &[&Idea], id: &DeploymentId) -> String {
        let name = match ideas {
            [] => return BASELINE.to_owned(),
            [only] => return only.name.clone(),
            _ => {
                let mut length = 0;
                let fits = |idea: &&&Idea| {
                    let is_first = length == 0;
                    length += idea.name.len();
                    is_first || length <= LONGEST_JOINED_NAME
                };
                let named = Vec::from_iter(ideas.iter().take_while(fits).map(|idea| idea.name.clone()));
                let rest = Some(ideas.len() - named.len()).filter(|&rest| rest > 0).map(|rest| format!("{rest} more"));
                Vec::from_iter(chain(named, rest)).join(" + ")
            }
        };
        let attempts = self.evidence.history.attempts.iter();
        let others = attempts.filter(|it| it.block.purpose.trial().is_some_and(|(_, other)| other != id));
        let taken = others.map(|other| &other.block.jobs[0].name).chain(self.all().iter().map(|idea| &idea.name));
        let mut choices = chain([name.clone()], (2..).map(|number| format!("{name} ({number})")));
        choices.find(|name| taken.clone().all(|other| other != name)).unwrap_or(name)
    }

    /// Whether it is worth a boot, for all that is known.
    pub fn allows(&self, proposal: &Proposal) -> bool {
        self.ruling(proposal).is_none()
    }

    /// Why a proposal that has not been tried will not be.
    pub fn ruling(&self, proposal: &Proposal) -> Option<Obstacle> {
        if let Some(problem) = &proposal.problem {
            return Some(Obstacle::Fails(Failure::new(FailureClass::Argument, problem.clone())));
        }
        let (evidence, deployment, dialect) = (self.evidence, &proposal.deployment, self.evidence.dialect());
        let is_twin = |attempt: &&Attempt| attempt.block.purpose.trial().is_some_and(|(_, id)| *id == proposal.id);
        let running = || evidence.history.open().find(is_twin).map(|attempt| attempt.block.jobs[0].name.as_str());
        let twin = evidence.trials().find(|trial| trial.deployment == proposal.id).map(Trial::name).or_else(running);
        let rules = &evidence.spec.constraints;
        let broken = || rules.iter().find(|rule| !rule.holds(&evidence.probed.scope(deployment)));
        // Each idea was checked alone when the spec was read.
        let clash =
            || (proposal.trial.0.len() > 1).then(|| dialect.lint_whole(deployment, evidence.probed.facts()).err())?;
        let pointless = (twin.map(|twin| format!("it means the same as {twin}")))
            .or_else(|| broken().map(|rule| format!("it breaks the constraint `{rule}`")))
            .or_else(|| self.misshapen(deployment))
            .or_else(clash);
        let failure =
            || obstacles::foreseen(evidence, &proposal.deployment).filter(|_| self.awaiting_probe(proposal).is_none());
        (pointless.map(Obstacle::Pointless))
            .or_else(|| self.excess_gpus(proposal).map(Obstacle::MoreGpus))
            .or_else(|| failure().map(Obstacle::Fails))
    }

    /// Says so if its layout is over the spec's GPUs, or cannot be divided among its nodes.
    pub fn misshapen(&self, deployment: &Deployment) -> Option<String> {
        let dialect = self.evidence.dialect();
        dialect.check_spans(deployment).and_then(|()| check_total(dialect, deployment, self.evidence.spec.gpus)).err()
    }

    /// Says so if it needs more GPUs than the baseline, and either nobody offered them or they would pass for a gain.
    pub fn excess_gpus(&self, Proposal { trial, deployment, .. }: &Proposal) -> Option<String> {
        let (spec, mut offered) = (self.evidence.spec, self.in_trial(trial));
        let is_layout =
            |it: &Idea| it.source == Source::Playbook && (it.edit.layout.is_some() || it.edit.instances.is_some());
        offered.retain(|idea| idea.source.is_the_owners() || is_layout(idea));
        let (is_offered, per_gpu) = (offered.len() == trial.0.len(), spec.objective.metric.per_gpu());
        if is_offered && per_gpu.is_none() {
            return None;
        }
        if is_offered && spec.gpus == Some(0) {
            return self.excess_nodes(deployment);
        }
        let gpus = |deployment: &Deployment| obstacles::gpus_at_work(self.evidence, deployment);
        let (Some(needed @ 1..), Some(baseline)) = (gpus(deployment), gpus(&spec.baseline)) else {
            return self.excess_nodes(deployment);
        };
        let excess = || format!("it needs {} where the baseline uses {baseline}", text::count(needed, "GPU"));
        match per_gpu {
            _ if needed <= baseline => None,
            _ if !is_offered && Some(needed) > gpus(&self.propose(&offered).deployment) => Some(excess()),
            Some(per_gpu) if baseline > 0 && spec.gpus_used(self.evidence.dialect(), deployment) != Some(baseline) => {
                Some(format!("{}; to compare them per GPU, set objective.metric to {}", excess(), per_gpu.name()))
            }
            _ => None,
        }
    }

    /// Where nothing counts GPUs, more nodes are still more hardware.
    fn excess_nodes(&self, deployment: &Deployment) -> Option<String> {
        let [needed, baseline] = [deployment, &self.evidence.spec.baseline].map(|it| self.evidence.footprint(it).nodes);
        let fix = "give each part its `gpus`, so that they can be compared per GPU";
        (needed > baseline).then(|| format!("it needs {needed} nodes where the baseline uses {baseline}; {fix}"))
    }

    /// The part of an added variant that is on an installation that no probe has seen, or fails on what none was asked about.
    pub fn awaiting_probe<'b>(&self, Proposal { trial, deployment, .. }: &'b Proposal) -> Option<&'b Part> {
        let evidence = self.evidence;
        let is_probed = |part: &Part| {
            let probes = evidence.counted.iter().filter(|(_, it)| it.block.purpose == Purpose::Probe);
            probes.into_iter().any(|(_, it)| *it.block.jobs[0].deployment.launch() == part.launch)
        };
        let is_doubted = |part: &Part| {
            evidence.probed.result_for(&part.launch).is_none()
                || obstacles::refusal(evidence, deployment, part).is_some()
        };
        self.only(trial).filter(|idea| idea.source.is_added())?;
        deployment.parts().find(|part| !is_probed(part) && is_doubted(part))
    }
}
