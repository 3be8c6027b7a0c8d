//! What a session's history amounts to. The planner and the report read the same view.

use std::cell::OnceCell;

use super::assess::{Assessment, Outcome};
use super::ideas::Proposal;
use super::validate::Validation;
use crate::accuracy::Strictness;
use crate::digest::Digest;
use crate::history::{Attempt, History, Purpose};
use crate::job::{Job, JobResult};
use crate::launch::{Configs, Dialect, Launch, Secrets};
use crate::spec::{Idea, Spec};
use crate::stats::mean;

pub struct Situation<'a> {
    pub spec: &'a Spec,
    pub history: &'a History,
    pub counted: Vec<&'a Attempt>,
    /// The baseline first.
    pub trials: Vec<Trial<'a>>,
    pub validations: Vec<Validation<'a>>,
    configs: Configs,
    probes: Vec<(Digest, &'a JobResult)>,
    pub(super) ideas: OnceCell<Vec<Idea>>,
    pub(super) singles: OnceCell<Vec<Proposal>>,
    pub(super) secrets: OnceCell<Secrets>,
}

/// A distinct launch that the search booted.
pub struct Trial<'a> {
    pub job: &'a Job,
    pub result: &'a JobResult,
    pub ideas: &'a [String],
    pub digest: Digest,
    pub assessment: Assessment,
    /// Against the nearest boots of the baseline. It ranks trials and is never evidence.
    pub log_gain: Option<f64>,
}

impl Trial<'_> {
    pub fn name(&self) -> &str {
        &self.job.name
    }
}

impl<'a> Situation<'a> {
    pub fn new(spec: &'a Spec, history: &'a History) -> Self {
        let counted = history.counted();
        let probed = || {
            counted
                .iter()
                .filter(|attempt| attempt.block.purpose == Purpose::Probe)
                .flat_map(|attempt| attempt.results())
        };
        let configs: Configs =
            probed().filter_map(|(_, result)| result.probe.as_ref()).flat_map(|probe| probe.configs.clone()).collect();
        let dialect = Dialect { engine: &spec.engine, configs: &configs };
        let probes = probed().map(|(job, result)| (dialect.installation(&job.launch), result)).collect();
        let trials = trials(spec, dialect, &counted);
        let validations =
            trials.first().map_or_else(Vec::new, |baseline| Validation::all(spec, &counted, baseline.result));
        Self {
            spec,
            history,
            counted,
            trials,
            validations,
            configs,
            probes,
            ideas: OnceCell::new(),
            singles: OnceCell::new(),
            secrets: OnceCell::new(),
        }
    }

    pub fn dialect(&self) -> Dialect<'_> {
        Dialect { engine: &self.spec.engine, configs: &self.configs }
    }

    /// The result of probing the installation that a launch runs.
    pub fn probe_of(&self, launch: &Launch) -> Option<&'a JobResult> {
        let installation = self.dialect().installation(launch);
        self.probes.iter().find(|(probed, _)| *probed == installation).map(|(_, result)| *result)
    }

    /// The spec's warnings, less those that reading its config files has settled.
    pub fn spec_warnings(&self) -> impl Iterator<Item = &'a String> {
        let is_settled = |warning: &str| {
            self.configs.keys().any(|path| {
                warning.contains(&format!("{path} is on the node")) || warning.contains(&format!("unless {path}"))
            })
        };
        self.spec.warnings.iter().filter(move |warning| !is_settled(warning))
    }

    pub fn trial(&self, name: &str) -> Option<&Trial<'a>> {
        self.trials.iter().find(|trial| trial.name() == name)
    }

    /// Trials that passed every gate and look worth having, the best first.
    pub fn promising(&self) -> Vec<&Trial<'a>> {
        let mut promising: Vec<&Trial<'a>> = (self.trials.iter().skip(1))
            .filter(|trial| {
                trial.assessment.outcome == Outcome::Measured
                    && trial.log_gain.is_some_and(|gain| self.is_worthwhile(gain))
            })
            .filter(|trial| {
                !self
                    .validations
                    .iter()
                    .any(|validation| validation.candidate == trial.name() && validation.is_flagged())
            })
            .collect();
        promising.sort_by(|a, b| b.log_gain.unwrap_or_default().total_cmp(&a.log_gain.unwrap_or_default()));
        promising
    }

    pub(super) fn is_worthwhile(&self, log_gain: f64) -> bool {
        log_gain > 0.0 && self.spec.objective.metric.percent(log_gain) >= self.spec.validation.min_gain_pct
    }

    pub(super) fn percent(&self, trial: &Trial<'_>) -> f64 {
        self.spec.objective.metric.percent(trial.log_gain.unwrap_or_default())
    }
}

fn trials<'a>(spec: &Spec, dialect: Dialect<'_>, counted: &[&'a Attempt]) -> Vec<Trial<'a>> {
    let jobs = || {
        counted.iter().flat_map(|attempt| attempt.results().map(|(job, result)| (&attempt.block.purpose, job, result)))
    };
    let controls: Vec<(u32, f64)> = jobs()
        .filter(|(purpose, ..)| matches!(purpose, Purpose::Baseline | Purpose::Control))
        .filter_map(|(_, job, result)| Some((job.number, spec.objective.score(&result.metrics()?)?)))
        .collect();
    let mut trials: Vec<Trial<'a>> = Vec::new();
    for (purpose, job, result) in jobs() {
        let (ideas, assessment) = match (purpose, trials.first()) {
            (Purpose::Baseline, None) => (&[][..], Assessment::of_baseline(spec, result)),
            (Purpose::Trial { ideas }, Some(baseline)) => (
                &ideas[..],
                Assessment::of_variant(spec, result, baseline.result, Some(baseline.result), Strictness::SEARCH),
            ),
            _ => continue,
        };
        let before = controls.iter().rfind(|(number, _)| *number < job.number);
        let after = before.and(controls.iter().find(|(number, _)| *number > job.number));
        let log_gain = assessment.score.and_then(|score| {
            let gains =
                before.into_iter().chain(after).map(|&(_, control)| spec.objective.metric.log_gain(control, score));
            mean(&gains.collect::<Vec<_>>())
        });
        trials.push(Trial { job, result, ideas, digest: dialect.digest(&job.launch), assessment, log_gain });
    }
    trials
}
