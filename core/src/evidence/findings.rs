//! Folds a session's results into its evidence, one attempt at a time. Each is judged once, when it arrives.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::bisection::BuildBoot;
use super::gate::{Boot, assess};
use super::probed::Probed;
use super::review::Reference;
use super::trial::{Sample, Trial, boots_of};
use super::validation::Validation;
use super::{answers, drop_in};
use crate::base::node::ModelFacts;
use crate::history::{
    Assessment, Attempt, AttemptId, Check, CheckResult, History, Judgement, Outcome, Purpose, VerdictReason,
};
use crate::job::{Job, JobResult, Task, TrialId};
use crate::launch::failure::Owner;
use crate::launch::{Deployment, Dialect, Footprint, Secrets};
use crate::measure::abilities::Abilities;
use crate::measure::accuracy::harm::Harm;
use crate::measure::accuracy::{Requirement, Strictness};
use crate::measure::profile::Profile;
use crate::spec::{Kind, Spec};

pub struct Evidence<'a> {
    pub spec: &'a Spec,
    pub history: &'a History,
    pub counted: Vec<(AttemptId, &'a Attempt)>,
    pub probed: Probed<'a>,
    /// Its samples are the controls that other trials are compared with.
    pub baseline: Option<Trial<'a>>,
    /// The other trials, in the order in which they were planned.
    pub variants: Vec<Trial<'a>>,
    pub validations: Vec<Validation<'a>>,
    /// Every boot of a bisection, in order.
    pub build_boots: Vec<BuildBoot<'a>>,
    /// What the baseline can do, once a validation has asked.
    pub abilities: Option<&'a Abilities>,
    /// The job under the profiler.
    pub profiled: Option<&'a JobResult>,
    /// Made just now, for attempts that have none. Whoever keeps the history stores them.
    pub new_judgements: Vec<(AttemptId, Judgement)>,
    /// Each variant's place among them, so that an attempt costs the same however many came before it.
    places: HashMap<&'a TrialId, usize>,
    secrets: OnceCell<Secrets>,
}

impl<'a> Evidence<'a> {
    pub fn of(spec: &'a Spec, history: &'a History) -> Self {
        let counted = history.counted();
        let mut evidence = Self {
            spec,
            history,
            // These come first, since a config file changes what every launch means.
            probed: Probed::of(spec, &counted),
            counted: Vec::new(),
            baseline: None,
            variants: Vec::new(),
            validations: Vec::new(),
            build_boots: Vec::new(),
            abilities: None,
            profiled: None,
            new_judgements: Vec::new(),
            places: HashMap::new(),
            secrets: OnceCell::new(),
        };
        counted.into_iter().for_each(|(id, attempt)| evidence.take(id, attempt));
        evidence
    }

    fn take(&mut self, id: AttemptId, attempt: &'a Attempt) {
        self.counted.push((id, attempt));
        if attempt.block.purpose == Purpose::Profile {
            self.profiled = self.profiled.or(attempt.results().next().map(|(_, result)| result));
        }
        let mut judgement = attempt.judgement.clone().unwrap_or_default();
        let mut booted: Vec<&TrialId> = attempt.results().filter_map(|(job, _)| job.trial.as_ref()).collect();
        booted.dedup();
        // The baseline goes first, since the others are judged against it.
        booted.sort_by_key(|trial| !trial.is_baseline());
        for trial in booted {
            self.take_boot((id, attempt), trial, &mut judgement);
        }

        if let Purpose::Pair { candidate, design } = &attempt.block.purpose
            && let Some(baseline) = self.baseline.as_ref().filter(|baseline| baseline.assessment.is_sound())
        {
            let own = attempt
                .results()
                .filter(|(job, _)| job.boots(TrialId::BASELINE))
                .map(|(_, it)| &it.inspected.abilities);
            let asked = own.filter(|abilities| !abilities.shown.is_empty()).last();
            self.abilities = self.abilities.filter(|known| known.is_settled()).or(asked).or(self.abilities);
            let reference = Reference { first_boot: &baseline.result, abilities: self.abilities };
            let ongoing = self.validations.pop_if(|last| last.candidate == candidate);
            let mut validation = ongoing.unwrap_or_else(|| Validation::new(self.spec, attempt, candidate, *design));
            validation.take(id, attempt, reference, &mut judgement);
            self.validations.push(validation);
        }
        if attempt.judgement.is_none() && !judgement.arms.is_empty() {
            self.new_judgements.push((id, judgement));
        }
    }

    fn take_boot(
        &mut self,
        (number, attempt): (AttemptId, &'a Attempt),
        id: &'a TrialId,
        judgement: &mut Judgement,
    ) -> Option<()> {
        let (spec, purpose) = (self.spec, &attempt.block.purpose);
        let (job, mut result) = boots_of(spec, attempt, id)?;
        // It never reached a node that is known to work.
        if attempt.doubts_its_node() {
            result.to_mut().failure.iter_mut().for_each(|failure| failure.owner = Owner::Node);
        }
        let reference = self.baseline.as_ref().and_then(|baseline| baseline.assessment.measurements.as_ref());
        let sample = Sample::of(spec, attempt, job, &result, reference);
        match purpose {
            Purpose::Capacity { .. } => return None,
            Purpose::Control => return self.baseline.as_mut().map(|baseline| baseline.samples.extend(sample)),
            Purpose::Sweep { .. } if spec.kind != Kind::Sweep => {
                return self.take_sweep(attempt, id, &result, judgement);
            }
            _ if attempt.judgement.is_none() => judgement.arms.push((id.clone(), self.judge(attempt, job, &result)?)),
            _ => {}
        }
        let assessment = judgement.arm(id)?.clone();
        if let &Purpose::Bisect { boots: planned } = purpose {
            let is_right = !matches!(assessment.outcome, Outcome::Failed | Outcome::AccuracyRejected);
            let log_score =
                if let Some(Sample::Timed { log_score, .. }) = sample { is_right.then_some(log_score) } else { None };
            let (node, assessment) = (attempt.node_name(), assessment.clone());
            let boot =
                BuildBoot { attempt: number, planned, build: id.build(), job: job.number, node, assessment, log_score };
            self.build_boots.insert(self.build_boots.partition_point(|earlier| earlier.job < boot.job), boot);
        }
        if self.trial(id).is_none() {
            let planned = purpose.trial().map(|(_, deployment)| deployment.clone());
            let deployment = planned.unwrap_or_else(|| self.dialect().id(&job.deployment));
            let samples = sample.filter(|_| spec.kind == Kind::Tune).into_iter().collect();
            let trial = Trial { id, deployment, job, node: attempt.node_name(), result, assessment, samples };
            if id.is_baseline() {
                self.baseline = Some(trial);
            } else {
                self.places.insert(id, self.variants.len());
                self.variants.push(trial);
            }
        } else if matches!(purpose, Purpose::Repeat { .. }) && !assessment.is_excused() {
            // A launch that fails any of its boots is not one to recommend, even if it has won.
            let wins = self.validations.iter_mut().filter(|won| won.candidate == id && won.is_win());
            wins.for_each(|win| win.reject(&assessment));
            let trial = &mut self.variants[*self.places.get(id)?];
            trial.samples.extend(sample);
            if assessment.outcome != Outcome::Measured {
                trial.assessment = assessment;
            }
        }
        Some(())
    }

    /// A winner that fails at a level which the baseline serves loses its win.
    fn take_sweep(
        &mut self,
        attempt: &Attempt,
        id: &TrialId,
        result: &JobResult,
        judgement: &mut Judgement,
    ) -> Option<()> {
        let win = self.validations.iter_mut().find(|validation| validation.candidate == id && validation.is_win())?;
        if attempt.judgement.is_none() && attempt.block.checks.contains(&Check::DropIn) && self.spec.drop_in.load {
            let found = drop_in::under_load([&boots_of(self.spec, attempt, TrialId::BASELINE)?.1, result]);
            judgement.arms.push((id.clone(), Assessment::of_one(Check::DropIn, found).into()));
        }
        judgement.arm(id).map(|assessment| win.take_load(assessment))
    }

    /// Answers are judged against the baseline's first boot, and work against the boot that got the same requests.
    fn judge(&self, attempt: &Attempt, job: &Job, result: &JobResult) -> Option<Arc<Assessment>> {
        let (spec, block, run) = (self.spec, &attempt.block, result.evaluation.as_ref());
        let was_asked = !job.boots(TrialId::BASELINE) || matches!(&job.task, Task::Measure(it) if it.parity_passes > 0);
        let reference = match &self.baseline {
            None if !job.boots(TrialId::BASELINE) => return None,
            // A repair of a baseline that failed has nothing to be compared with.
            baseline => {
                baseline.as_ref().filter(|it| spec.kind != Kind::Tune || it.assessment.outcome != Outcome::Failed)
            }
        };
        let Some(reference) = reference.map(|baseline| &*baseline.result) else {
            let accuracy = run.map(|run| run.judge_baseline(&spec.accuracy));
            return Some(
                assess(spec, &block.checks, Boot { result, was_asked, accuracy, twin: None, is_of_search: false })
                    .into(),
            );
        };
        let is_of_search =
            matches!(block.purpose, Purpose::Trial { .. } | Purpose::Repeat { .. } | Purpose::Bisect { .. });
        let beside = boots_of(spec, attempt, TrialId::BASELINE).map(|(_, result)| result);
        let (twin, strictness) = if is_of_search {
            (Some(reference), Strictness::SEARCH)
        } else {
            (beside.as_deref(), Strictness::VALIDATION)
        };
        let mut accuracy =
            run.zip(reference.evaluation.as_ref()).map(|(run, of)| run.judge(of, &spec.accuracy, strictness));
        if let Some(accuracy) = accuracy.as_mut().filter(|_| block.checks.contains(&Check::Harmless)) {
            accuracy.assure(answers::assurance(&spec.accuracy, &[reference], &[result]));
        }
        Some(assess(spec, &block.checks, Boot { result, was_asked, accuracy, twin, is_of_search }).into())
    }

    pub fn dialect(&self) -> Dialect<'_> {
        self.probed.dialect()
    }

    /// On nodes like the session's own.
    pub fn footprint(&self, deployment: &Deployment) -> Footprint {
        self.dialect().seat(deployment, self.spec.gpus, self.history.most_gpus())
    }

    /// Of the attempts that count.
    pub fn results(&self) -> impl Iterator<Item = (&'a Job, &'a JobResult)> {
        self.counted.iter().flat_map(|(_, attempt)| attempt.results())
    }

    /// The baseline first.
    pub fn trials(&self) -> impl DoubleEndedIterator<Item = &Trial<'a>> + Clone {
        self.baseline.iter().chain(&self.variants)
    }

    pub fn trial(&self, id: &TrialId) -> Option<&Trial<'a>> {
        if id.is_baseline() { self.baseline.as_ref() } else { self.places.get(id).map(|&place| &self.variants[place]) }
    }

    pub fn validations_of(&self, trial: &TrialId) -> impl Iterator<Item = &Validation<'a>> {
        self.validations.iter().filter(move |validation| validation.candidate == trial)
    }

    /// The win with the largest validated gain. A failed challenger leaves it standing.
    pub fn standing_win(&self) -> Option<&Validation<'a>> {
        let gain = |validation: &&Validation<'_>| validation.log_gain().unwrap_or_default();
        self.validations.iter().filter(|validation| validation.is_win()).max_by(|a, b| gain(a).total_cmp(&gain(b)))
    }

    /// The validation that gives the session its verdict.
    pub fn decisive(&self) -> Option<&Validation<'a>> {
        self.standing_win().or(self.validations.last())
    }

    pub fn winner(&self) -> Option<&Trial<'a>> {
        self.trial(self.standing_win()?.candidate)
    }

    /// Whether fresh boots showed it to be unfit, which slow ones do not.
    pub fn has_broken(&self, trial: &Trial<'_>) -> bool {
        let has_lost =
            |it: &Validation<'_>| it.ending.is_some() && it.objection().is_some_and(|it| it.check != Check::SloMargin);
        self.validations_of(trial.id).any(|validation| validation.rejection.is_some() || has_lost(validation))
    }

    /// Whether it could win only by a validation's further questions.
    pub fn needs_proof(&self, trial: &Trial<'_>) -> bool {
        let finding = trial.assessment.accuracy.as_ref().and_then(|accuracy| accuracy.assurance.finding);
        finding == Some(Harm::NotShown) && self.spec.accuracy.require == Requirement::Harmless
    }

    /// Once the questions have failed to clear one launch, no further validation is spent on others that need them.
    pub fn is_held_back(&self, trial: &Trial<'_>) -> bool {
        let have_failed = || self.validations.iter().any(|it| it.ending == Some(Err(VerdictReason::AccuracyNotShown)));
        let has_won = || self.validations_of(trial.id).any(Validation::is_win);
        trial.assessment.outcome == Outcome::HeldBack || self.needs_proof(trial) && have_failed() && !has_won()
    }

    /// Whether gains of the search have a size that may be shown, which they lack against no good request.
    pub fn has_sized_gain(&self, trial: &Trial<'_>) -> bool {
        self.baseline
            .iter()
            .chain([trial])
            .all(|it| it.assessment.result_of(Check::GoodRequests) != CheckResult::Failed)
    }

    /// Then meeting the SLOs is all that a win needs.
    pub fn baseline_misses_slo(&self) -> bool {
        self.baseline.as_ref().is_some_and(|baseline| baseline.assessment.outcome == Outcome::SloRejected)
    }

    /// The baseline's boot may have downloaded a model that the probe could not see.
    pub fn model(&self) -> Option<&ModelFacts> {
        self.baseline.as_ref().and_then(|baseline| baseline.result.model.as_ref()).or(self.probed.model())
    }

    pub fn profile(&self) -> Option<&'a Profile> {
        self.profiled?.profile.as_ref()
    }

    pub fn is_simulated(&self) -> bool {
        self.spec.engine.simulated || self.history.results().any(|(_, result)| result.simulated)
    }

    /// The values that no output may show, those in config files included.
    pub fn secrets(&self) -> &Secrets {
        self.secrets.get_or_init(|| {
            let mut secrets = self.spec.secret_values().clone();
            self.dialect().configs.values().for_each(|config| secrets.collect_config(config));
            secrets
        })
    }
}
