//! One launch in a report.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::failed_job::{failed_build, failed_job};
use crate::beliefs::{Beliefs, Obstacle, Past, Proposal, obstacles};
use crate::evidence::{Evidence, Pair, Trial, Validation};
use crate::history::{Assessment, Check, CheckResult, Checks, Objection, Outcome, Stop, VerdictReason};
use crate::job::{JobResult, TrialId};
use crate::launch::failure::{Culprit, Failure, FailureClass, Owner};
use crate::launch::{Deployment, Entrypoint, Environment, Launch, Part, Printed, Secrets};
use crate::measure::abilities::Ability;
use crate::measure::accuracy::Accuracy;
use crate::measure::accuracy::harm::Harm;
use crate::measure::metrics::Metrics;
use crate::spec::recipe::Replay;
use crate::spec::{Idea, Kind, Source};

/// One launch and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub name: String,
    pub source: Option<Source>,
    /// How it differs from the baseline, in a few words.
    pub change: String,
    #[serde(flatten)]
    pub launch: Printed,
    /// The settings that it took from the agent's environment.
    #[serde(default)]
    pub inherited: Environment,
    /// With its placeholders, files, container and inherited settings, from which it is exported.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub exact: ExactLaunch,
    pub digest: String,
    pub outcome: Outcome,
    /// Why the outcome is not `measured`.
    pub reason: Option<String>,
    pub failure_class: Option<FailureClass>,
    pub failure_owner: Option<Owner>,
    /// The process and the node where its failure began, if it has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub culprit: Option<Box<Culprit>>,
    pub log_lines: Vec<String>,
    pub log_tail: Vec<String>,
    /// Those that apply to it. One that is missing was not shown.
    #[serde(default)]
    pub checks: Checks,
    /// For a launch that was validated: whether it can do what the baseline can.
    #[serde(default)]
    pub drop_in: BTreeMap<Ability, CheckResult>,
    pub metrics: Option<Metrics>,
    pub accuracy: Option<Accuracy>,
    /// From the search. It chose the candidate and proves nothing.
    pub search_gain_pct: Option<f64>,
    /// The job that tried it.
    pub job: Option<u32>,
    /// The job in which it failed or got answers wrong, which may be one of its validation.
    pub failed_job: Option<u32>,
    /// The reason that the playbook, a recipe or the advisor gave for it.
    pub why: Option<String>,
    /// For a recipe's win.
    pub replay: Option<Replay>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExactLaunch {
    #[serde(flatten)]
    pub launch: Launch,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instances: Option<u32>,
    /// All of it, unless it is one command on one node. The fields above are then those of its main part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<Deployment>,
}

impl ExactLaunch {
    pub(super) fn of(deployment: &Deployment, secrets: &Secrets) -> Self {
        Self::from(secrets.mask_deployment(deployment))
    }

    pub fn whole(&self) -> Deployment {
        self.deployment.clone().unwrap_or_else(|| Deployment::plain(self.launch.clone(), self.instances.unwrap_or(1)))
    }
}

impl From<Deployment> for ExactLaunch {
    fn from(deployment: Deployment) -> Self {
        let (launch, instances) = (deployment.launch().clone(), deployment.main().instances());
        Self { launch, instances, deployment: Some(deployment).filter(|it| !it.is_plain()) }
    }
}

impl Entry {
    /// Adds what only a job can tell of its launches. Another part than the main one goes by its probe.
    fn ran_as(mut self, evidence: &Evidence<'_>, result: &JobResult) -> Self {
        let mut deployment = self.exact.whole();
        let main = deployment.main().name.clone();
        self.inherited = deployment.launch().takes_from(&result.inherited);
        for Part { name, launch, .. } in deployment.parts_mut() {
            let own = if *name == main { Some(result) } else { evidence.probed.result_for(launch) };
            let Some(result) = own else { continue };
            launch.env.extend(launch.takes_from(&result.inherited));
            if let Some(container) = &mut launch.container {
                result.image_reference.iter().for_each(|reference| container.image.clone_from(reference));
                if result.kept_entrypoint {
                    container.entrypoint = Entrypoint::Supplies(0);
                }
            }
        }
        Self { exact: deployment.into(), ..self }
    }

    pub(super) fn untried(
        Beliefs { evidence, ideas, .. }: &Beliefs<'_>,
        Proposal { name, trial, deployment, .. }: &Proposal,
    ) -> Self {
        let (all, only) = (ideas.in_trial(trial), ideas.only(trial));
        let applies = |check: &Check| check.applies_to(evidence.spec) && !(check.is_relative() && trial.is_baseline());
        Self {
            name: name.clone(),
            source: only.map(|idea| idea.source).or((all.len() > 1).then_some(Source::Combination)),
            change: ideas.change(&all),
            launch: evidence.dialect().print(deployment, evidence.secrets()),
            inherited: Environment::new(),
            exact: ExactLaunch::of(deployment, evidence.secrets()),
            digest: evidence.dialect().id(deployment).0.to_string(),
            outcome: Outcome::Skipped,
            reason: None,
            failure_class: None,
            failure_owner: None,
            culprit: None,
            log_lines: Vec::new(),
            log_tail: Vec::new(),
            checks: Check::ALL.into_iter().filter(applies).map(|check| (check, CheckResult::NotShown)).collect(),
            drop_in: BTreeMap::new(),
            metrics: None,
            accuracy: None,
            search_gain_pct: None,
            job: None,
            failed_job: failed_build(evidence, deployment),
            replay: None,
            why: only.and_then(|idea| idea.why.clone()),
        }
    }

    pub(super) fn of_trial(beliefs: &Beliefs<'_>, trial: &Trial<'_>) -> Self {
        let search_gain_pct = beliefs
            .gains
            .mean(trial)
            .filter(|_| beliefs.evidence.has_sized_gain(trial))
            .map(|gain| beliefs.evidence.spec.percent(gain));
        let mut entry = Self { search_gain_pct, job: Some(trial.job.number), ..Self::untried(beliefs, &trial.into()) };
        entry.take_assessment(&trial.assessment);
        entry.failed_job = failed_job(beliefs.evidence, trial);
        // Nodes can differ in their environments, and the verdict holds for that of its pairs.
        let pair = beliefs.evidence.decisive().and_then(|validation| validation.pairs.last());
        let validated = pair.and_then(|pair| pair.attempt.results().find(|(job, _)| job.boots(trial.id)));
        entry.ran_as(beliefs.evidence, validated.map_or(&trial.result, |(_, result)| result))
    }

    pub(super) fn of_baseline(beliefs: &Beliefs<'_>) -> Self {
        let evidence = beliefs.evidence;
        evidence.baseline.as_ref().map(|trial| Self::of_trial(beliefs, trial)).unwrap_or_else(|| {
            let mut entry = Self::untried(beliefs, &beliefs.ideas.propose(&[]));
            if let Some(result) = evidence.profiled {
                entry = entry.ran_as(evidence, result);
            }
            let failure = evidence.profiled.and_then(|result| result.failure.clone());
            failure
                .or_else(|| obstacles::foreseen(evidence, &evidence.spec.baseline))
                .iter()
                .for_each(|it| entry.take_failure(it));
            entry.with_interruption(evidence, TrialId::BASELINE)
        })
    }

    /// Every listed variant, whatever became of it, the other ideas that never got a boot and why, and the other trials.
    pub(super) fn of_variants<'a>(beliefs: &'a Beliefs<'_>, stop: Option<&Stop>) -> Vec<(&'a TrialId, Self)> {
        let (Beliefs { evidence, ideas, .. }, replays) = (beliefs, Past(beliefs).replay_labels());
        let booted = |trial: &Trial<'_>| {
            let replay = replays.iter().rfind(|(id, _)| *id == trial.id).map(|(_, replay)| *replay);
            let mut entry = Self { replay, ..Self::of_trial(beliefs, trial) };
            if let Some(accuracy) = entry.accuracy.as_ref().filter(|_| trial.is_fit() && evidence.is_held_back(trial)) {
                let objection = Objection::unproven_answers(accuracy.assurance.grounds.as_deref().unwrap_or_default());
                (entry.outcome, entry.reason) = (Outcome::HeldBack, Some(objection.cause));
            }
            evidence.validations_of(trial.id).for_each(|validation| entry.take_ending(validation));
            entry
        };
        let singles = ideas.all().iter().zip(ideas.singles()).filter(|_| evidence.spec.kind != Kind::Profile);
        let singles = singles.filter_map(|(idea, single)| {
            let entry = evidence.trial(&single.trial).map(booted);
            Some((&single.trial, entry.or_else(|| Self::of_unbooted(beliefs, idea, single, stop))?))
        });
        let combinations = evidence.variants.iter().filter(|trial| trial.ideas().len() > 1);
        singles.chain(combinations.map(|trial| (trial.id, booted(trial)))).collect()
    }

    fn of_unbooted(beliefs: &Beliefs<'_>, idea: &Idea, single: &Proposal, stop: Option<&Stop>) -> Option<Self> {
        if !idea.source.is_listed() && beliefs.evidence.trials().any(|trial| trial.ideas().contains(&idea.id)) {
            return None;
        }
        let mut entry = Self::untried(beliefs, single);
        match (beliefs.ideas.ruling(single), idea.source) {
            (Some(Obstacle::Pointless(reason)), source) => entry.reason = Some(source.is_listed().then_some(reason)?),
            (Some(Obstacle::MoreGpus(reason)), _) => entry.reason = Some(reason),
            (Some(Obstacle::Fails(failure)), Source::Playbook | Source::Recipe) => entry.reason = Some(failure.cause),
            (Some(Obstacle::Fails(failure)), _) => entry.take_failure(&failure),
            // A space is sampled, so most of its values are never tried alone.
            (None, Source::Space) => return None,
            (None, _) => match stop {
                Some(stop) => entry.reason = Some(format!("not tried: {}", stop.reason)),
                None => (entry.outcome, entry.reason) = (Outcome::Pending, Some("not tried yet".into())),
            },
        }
        Some(entry.with_interruption(beliefs.evidence, &single.trial))
    }

    fn take_assessment(&mut self, assessment: &Assessment) {
        (self.outcome, self.reason) = (assessment.outcome, assessment.reason.clone());
        self.metrics = assessment.measurements.as_ref().map(Metrics::from).or(self.metrics.take());
        self.accuracy = assessment.accuracy.clone().or(self.accuracy.take());
        self.checks.iter_mut().for_each(|(&check, result)| *result = assessment.result_of(check));
        assessment.failure.iter().for_each(|failure| self.take_failure(failure));
    }

    fn take_failure(&mut self, failure: &Failure) {
        (self.outcome, self.reason) = (Outcome::Failed, Some(failure.cause.clone()));
        (self.failure_class, self.failure_owner) = (Some(failure.class), Some(failure.owner));
        self.culprit.clone_from(&failure.culprit);
        (self.log_lines, self.log_tail) = (failure.log_lines.clone(), failure.log_tail.clone());
    }

    /// A launch whose job was cut short was tried, and its log may say why it was slow.
    fn with_interruption(self, evidence: &Evidence<'_>, trial: &TrialId) -> Self {
        let last = evidence.history.results().filter(|(job, _)| job.boots(trial)).last();
        let Some((job, Some(failure))) = last.map(|(job, result)| (job, result.failure.clone())) else { return self };
        Self { reason: Some(failure.cause), job: Some(job.number), log_tail: failure.log_tail, ..self }
    }

    /// The search's number was picked for being high, so validation's replace it.
    pub(super) fn take_validation(&mut self, validation: &Validation<'_>) {
        let agreeing = |pair: &&Pair<'_>| {
            pair.candidate.accuracy.as_ref().map(|it| (it.counts.map(|counts| counts.right), it.parity.agreeing))
        };
        if let Some(worst) = validation.pairs.iter().min_by_key(agreeing) {
            self.accuracy.clone_from(&worst.candidate.accuracy);
            self.metrics = validation.candidate_mean().as_ref().map(Metrics::from);
        }
        self.take_ending(validation);
    }

    /// All that a validation found but its figures.
    fn take_ending(&mut self, validation: &Validation<'_>) {
        if !validation.pairs.is_empty() {
            self.checks.iter_mut().for_each(|(&check, result)| *result = validation.result_of(check));
        }
        self.drop_in.clone_from(&validation.review.drop_in);
        if let Some((accuracy, answers)) = self.accuracy.as_mut().zip(validation.review.answers.clone()) {
            if answers.finding == Some(Harm::Harmed) {
                (accuracy.passed, accuracy.reason) = (false, answers.grounds.clone().unwrap_or_default());
                self.checks.insert(Check::Accuracy, CheckResult::Failed);
            }
            accuracy.assurance = answers;
        }
        validation.rejection.iter().for_each(|rejection| self.take_assessment(rejection));
        let (objection, missed) = (validation.objection(), validation.missed_slo());
        let (cause, is_cost) =
            (objection.map(|it| it.cause.clone()), objection.is_some_and(|it| it.accept_with.is_some()));
        (self.outcome, self.reason) = match validation.ending {
            // One slow boot in the search does not outweigh the pairs.
            Some(Ok(_)) => (Outcome::Measured, None),
            Some(Err(_)) if is_cost => (Outcome::HeldBack, cause),
            Some(Err(VerdictReason::Slo)) => (Outcome::SloRejected, missed.or(cause)),
            Some(Err(VerdictReason::Accuracy)) if cause.is_some() => (Outcome::AccuracyRejected, cause),
            Some(Err(VerdictReason::Unearned)) => {
                return self.take_failure(&Failure::new(FailureClass::Request, cause.unwrap_or_default()));
            }
            _ => return,
        };
    }
}
