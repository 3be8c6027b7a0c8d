//! The launches that a session has booted, each with what its boots showed.

use std::borrow::Cow;

use warmlap_search::{Control, Level};

use super::Proposal;
use super::assess::{Assessment, Outcome};
use crate::accuracy::Strictness;
use crate::digest::Digest;
use crate::history::{Attempt, Purpose};
use crate::job::{Job, JobResult};
use crate::launch::Dialect;
use crate::spec::{BASELINE, Kind, Spec};
use crate::stats::mean;

/// A distinct launch, as of its first block.
pub struct Trial<'a> {
    pub job: &'a Job,
    pub node: &'a str,
    pub result: Cow<'a, JobResult>,
    pub ideas: &'a [String],
    pub digest: Digest,
    pub assessment: Assessment,
    /// One for each block of the search, against the baseline on that node at that time. They are never evidence.
    pub gains: Vec<f64>,
}

impl<'a> Trial<'a> {
    pub fn name(&self) -> &'a str {
        &self.job.name
    }

    pub(super) fn proposal(&self) -> Proposal {
        let (name, launch) = (self.job.name.clone(), self.job.launch.clone());
        Proposal { name, launch, ideas: self.ideas.to_vec(), digest: self.digest.clone(), problem: None }
    }

    pub fn log_gain(&self) -> Option<f64> {
        mean(&self.gains)
    }
}

/// What one launch did in an attempt. In `isolated_server` that took several boots.
pub(super) fn arm<'a>(attempt: &'a Attempt, name: &str) -> Option<(&'a Job, Cow<'a, JobResult>)> {
    let mut boots = attempt.results().filter(|(job, _)| job.name == name);
    let (job, first) = boots.next()?;
    let mut result = Cow::Borrowed(first);
    for (_, later) in boots {
        let merged = result.to_mut();
        merged.rounds.extend(later.rounds.iter().cloned());
        merged.failure = merged.failure.take().or(later.failure.clone());
    }
    Some((job, result))
}

/// On a scale where more is better and gains add.
fn log_score(spec: &Spec, result: &JobResult) -> Option<f64> {
    Some(spec.objective.metric.log_gain(1.0, spec.objective.score(&result.metrics()?)?))
}

pub(super) fn level(spec: &Spec, counted: &[&Attempt]) -> Option<Level> {
    let controls =
        counted.iter().filter(|attempt| matches!(attempt.block.purpose, Purpose::Baseline | Purpose::Control));
    let control = |attempt: &&Attempt| {
        let (job, result) = arm(attempt, BASELINE)?;
        Some(Control { node: attempt.node_name().to_owned(), job: job.number, log_score: log_score(spec, &result)? })
    };
    Level::fit(controls.filter_map(control).collect())
}

/// The baseline first.
pub(super) fn all<'a>(
    spec: &'a Spec,
    dialect: Dialect<'_>,
    counted: &[&'a Attempt],
    level: Option<&Level>,
) -> Vec<Trial<'a>> {
    let Some(first) =
        counted.iter().find(|attempt| !matches!(attempt.block.purpose, Purpose::Probe | Purpose::Profile))
    else {
        return Vec::new();
    };
    let Some((job, result)) = arm(first, BASELINE).map(|(job, result)| (job, at_own_level(spec, result))) else {
        return Vec::new();
    };
    let (digest, assessment) = (dialect.digest(&job.launch), Assessment::of_baseline(spec, &result));
    let baseline = Trial { job, node: first.node_name(), result, ideas: &[], digest, assessment, gains: Vec::new() };
    let strictness = if spec.kind == Kind::Tune { Strictness::SEARCH } else { Strictness::VALIDATION };
    let boot = |attempt: &'a Attempt, name: &str, ideas: &'a [String], digest: Option<&Digest>| {
        let (job, result) = arm(attempt, name)?;
        let (node, result, reference) = (attempt.node_name(), at_own_level(spec, result), &*baseline.result);
        // A repair of a baseline that failed has nothing to be compared with.
        let assessment = match spec.kind == Kind::Tune && baseline.assessment.outcome == Outcome::Failed {
            true => Assessment::of_baseline(spec, &result),
            false => Assessment::of_variant(spec, &result, reference, Some(reference), strictness),
        };
        let measured =
            || Some(spec.objective.metric.log_gain(1.0, assessment.score?) - level?.at(node, job.number).mean);
        let gains = result.pruned_at.map(|pace| pace.max(0.001).ln()).or_else(measured).into_iter().collect();
        let digest = digest.cloned().unwrap_or_else(|| dialect.digest(&job.launch));
        Some(Trial { job, node, result, ideas, digest, assessment, gains })
    };

    let mut trials: Vec<Trial<'a>> = Vec::new();
    if spec.kind != Kind::Tune {
        trials.extend(
            spec.ideas.iter().filter_map(|idea| boot(first, &idea.name, std::slice::from_ref(&idea.name), None)),
        );
    }
    for attempt in counted {
        match &attempt.block.purpose {
            Purpose::Trial { ideas, digest } => {
                trials.extend(boot(attempt, &attempt.block.jobs[0].name, ideas, Some(digest)))
            }
            Purpose::Repeat { trial: name } => {
                let Some(trial) = trials.iter_mut().find(|trial| trial.name() == name) else { continue };
                trial.take_repeat(boot(attempt, name, trial.ideas, Some(&trial.digest)));
            }
            _ => {}
        }
    }
    trials.insert(0, baseline);
    trials
}

impl Trial<'_> {
    /// A launch that fails any of its boots is not one to recommend.
    fn take_repeat(&mut self, again: Option<Self>) {
        if let Some(again) = again.filter(|again| !again.assessment.is_nodes_fault()) {
            self.gains.extend(again.gains);
            if again.assessment.outcome != Outcome::Measured {
                self.assessment = again.assessment;
            }
        }
    }
}

/// A sweep's result as that of its level nearest to the workload's, since a mean over levels means nothing.
fn at_own_level<'a>(spec: &Spec, result: Cow<'a, JobResult>) -> Cow<'a, JobResult> {
    let measured = result.rounds.iter().filter(|round| spec.kind == Kind::Sweep && round.metrics.is_ok());
    match measured.min_by_key(|round| round.concurrency.abs_diff(spec.workload.concurrency)).cloned() {
        Some(round) => Cow::Owned(JobResult { rounds: vec![round], failure: None, ..result.into_owned() }),
        None => result,
    }
}
