//! The launches that a session could try, and what rules one out before it costs a boot.

use super::{Situation, Trial};
use crate::digest::Digest;
use crate::engine::{Facts, Scope};
use crate::failure::{Failure, FailureClass};
use crate::history::{Attempt, Purpose};
use crate::launch::{Launch, Secrets};
use crate::node::{GpuNeed, ModelFacts};
use crate::spec::{BASELINE, Idea, Source};
use crate::text;

/// Longer names would all look alike in a table.
const LONGEST_JOINED_NAME: usize = 28;

/// The baseline with some ideas applied.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub name: String,
    pub ideas: Vec<String>,
    pub launch: Launch,
    pub digest: Digest,
    /// Why the ideas could not be applied, in which case the launch is the baseline.
    pub problem: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Obstacle {
    /// It would fail in this way.
    Fails(Failure),
    /// There is no point in booting it.
    Pointless(String),
}

impl Situation<'_> {
    /// What is known about the node and the model so far.
    pub(super) fn facts<'b>(&'b self, model: Option<&'b ModelFacts>) -> Facts<'b> {
        let node = self.node();
        let gpus = match self.spec.gpus_for(self.dialect(), &self.spec.baseline) {
            GpuNeed::Count(count) => Some(count),
            need => node.map(|node| need.on(node)),
        };
        Facts { node, model, workload: Some(&self.spec.workload), gpus }
    }

    /// The spec's ideas, then those of the playbook that fit the baseline on this node, then those of recipes.
    pub fn ideas(&self) -> &[Idea] {
        self.ideas.get_or_init(|| {
            let mut ideas = self.spec.ideas.clone();
            if self.spec.playbook {
                // The baseline's boot may have downloaded a model that the probe could not see.
                let booted = self.trials.first().and_then(|baseline| baseline.result.model.as_ref());
                let model = booted.or(self.probed_model());
                let meaning = self.dialect().meaning(&self.spec.baseline);
                let guessed = meaning.model().map(|name| ModelFacts::from_name(&name));
                let scope = Scope { launch: &meaning, facts: self.facts(model.or(guessed.as_ref())) };
                ideas.extend(self.spec.engine.playbook.iter().filter_map(|(name, idea)| {
                    let is_taken = self.spec.ideas.iter().any(|own| own.name == *name);
                    let name = if is_taken { format!("playbook: {name}") } else { name.clone() };
                    let idea = idea.as_ref()?;
                    let (edit, why) = (idea.edit(&scope)?, Some(idea.why.clone()));
                    Some(Idea { why, ..Idea::new(name, Source::Playbook, edit) })
                }));
            }
            self.add_remembered_ideas(&mut ideas);
            ideas
        })
    }

    /// The values that no output may show, those in config files included.
    pub fn secrets(&self) -> &Secrets {
        self.secrets.get_or_init(|| {
            let mut secrets = self.spec.secret_values();
            self.dialect().configs.values().for_each(|config| secrets.collect_config(config));
            secrets
        })
    }

    pub fn idea(&self, name: &str) -> Option<&Idea> {
        self.ideas().iter().find(|idea| idea.name == name)
    }

    /// Each idea alone, in the order of [`Self::ideas`].
    pub fn singles(&self) -> &[Proposal] {
        self.singles.get_or_init(|| self.ideas().iter().map(|idea| self.propose(&[idea])).collect())
    }

    pub(super) fn baseline_proposal(&self) -> Proposal {
        Proposal { name: BASELINE.to_owned(), ..self.propose(&[]) }
    }

    pub(super) fn propose(&self, ideas: &[&Idea]) -> Proposal {
        let dialect = self.dialect();
        let edits = ideas.iter().flat_map(|idea| idea.edits());
        let edited = dialect.apply_all(edits, &self.spec.baseline).map_err(|problem| problem.message);
        let problem = edited.as_ref().err().cloned();
        let launch = edited.unwrap_or_else(|_| self.spec.baseline.clone());
        let ideas: Vec<String> = ideas.iter().map(|idea| idea.name.clone()).collect();
        let digest = dialect.digest(&launch);
        let mut name = ideas.join(" + ");
        if ideas.len() > 1 && name.len() > LONGEST_JOINED_NAME {
            name = format!("mix-{}", &digest.hex()[..5]);
        }
        let is_another = |attempt: &Attempt| matches!(&attempt.block.purpose, Purpose::Trial { digest: other, .. } if *other != digest);
        while ideas.len() > 1
            && (self.idea(&name).is_some()
                || self.history.attempts.iter().any(|a| a.block.jobs[0].name == name && is_another(a)))
        {
            name.push('\'');
        }
        Proposal { name, ideas, digest, launch, problem }
    }

    /// Why a proposal that has not been tried will not be.
    pub fn ruling(&self, proposal: &Proposal) -> Option<Obstacle> {
        if let Some(problem) = &proposal.problem {
            return Some(Obstacle::Fails(Failure::new(FailureClass::Argument, problem.clone())));
        }
        let is_twin = |attempt: &&Attempt| matches!(&attempt.block.purpose, Purpose::Trial { digest, .. } if *digest == proposal.digest);
        let running = || self.history.open().find(is_twin).map(|attempt| attempt.block.jobs[0].name.as_str());
        if let Some(twin) =
            self.trials.iter().find(|trial| trial.digest == proposal.digest).map(Trial::name).or_else(running)
        {
            return Some(Obstacle::Pointless(format!("it means the same as {twin}")));
        }
        if let Some(constraint) =
            self.spec.constraints.iter().find(|rule| !self.in_scope(&proposal.launch, |scope| rule.holds(scope)))
        {
            return Some(Obstacle::Pointless(format!("it breaks the constraint `{constraint}`")));
        }
        // Each idea was checked alone when the spec was read.
        let clash = (proposal.ideas.len() > 1).then(|| self.dialect().lint(&proposal.launch, self.facts(None)).err());
        let obstacle = || self.obstacle(&proposal.launch).filter(|_| !self.awaits_probe(proposal));
        clash.flatten().map(Obstacle::Pointless).or_else(obstacle)
    }

    pub(super) fn in_scope<T>(&self, launch: &Launch, look: impl FnOnce(&Scope<'_>) -> T) -> T {
        look(&Scope { launch: &self.dialect().meaning(launch), facts: self.facts(None) })
    }

    /// What the node and the probe say against a launch.
    pub fn obstacle(&self, launch: &Launch) -> Option<Obstacle> {
        let (dialect, node) = (self.dialect(), self.node()?);
        let needed = self.spec.gpus_for(dialect, launch).on(node);
        if needed as usize > node.gpus.len() {
            let cause = format!("it needs {}, and {} has {}", text::count(needed, "GPU"), node.name, node.gpus.len());
            return Some(Obstacle::Fails(Failure::new(FailureClass::Device, cause)));
        }
        self.probed_obstacle(launch).or_else(|| self.weights_obstacle(launch).map(Obstacle::Fails))
    }

    /// What the probe of its installation says against a launch.
    pub fn probed_obstacle(&self, launch: &Launch) -> Option<Obstacle> {
        let (dialect, node) = (self.dialect(), self.node()?);
        let result = self.probe_of(launch)?;
        if let Some(failure) = &result.failure {
            return Some(Obstacle::Fails(failure.clone()));
        }
        if let Some(path) = dialect.unread_config(launch) {
            let cause = format!("its config file {path} is missing on {}, or is not YAML with keys", node.name);
            return Some(Obstacle::Fails(Failure::new(FailureClass::Argument, cause)));
        }
        // A config file can hide one until the probe has read it.
        let accepted = dialect.speed_fakes(&self.spec.baseline);
        if let Some(fake) = dialect.speed_fakes(launch).into_iter().find(|fake| !accepted.contains(fake)) {
            return Some(Obstacle::Fails(Failure::new(
                FailureClass::Argument,
                format!("`{fake}` fakes speed by skipping work"),
            )));
        }
        let probe = result.probe.as_ref()?;
        let listed = probe.flags.as_ref()?;
        let args = dialect.args(launch);
        args.iter().filter(|arg| !arg.is_positional() && !probe.accepted.contains(&arg.spelling)).find_map(|arg| {
            let cause = dialect.engine.lacks(listed, &arg.spelling)?;
            let log_tail = probe.refusals.get(&arg.spelling).cloned().unwrap_or_default();
            let log_lines = log_tail.iter().filter(|line| dialect.engine.classify(line).is_some()).cloned().collect();
            Some(Obstacle::Fails(Failure { class: FailureClass::Argument, cause, log_lines, log_tail }))
        })
    }
}
