//! All that is known of one job, also while it runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::JobEvidence;
use crate::accuracy::{Accuracy, Strictness};
use crate::failure::Failure;
use crate::history::{History, Phase};
use crate::launch::Printed;
use crate::metrics::Metrics;
use crate::planner::{Assessment, Situation};
use crate::spec::Spec;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobDetail {
    pub number: u32,
    pub name: String,
    pub phase: Phase,
    /// Why the planner asked for it.
    pub reason: String,
    pub node: Option<String>,
    /// As it was planned. The first line of its log has the port and the paths that the agent filled in.
    #[serde(flatten)]
    pub launch: Printed,
    /// Absent until it has ended.
    pub ended: Option<JobEvidence>,
    pub metrics: Option<Metrics>,
    /// Against the answers of `baseline_job`.
    pub accuracy: Option<Accuracy>,
    pub baseline_job: Option<u32>,
    pub failure: Option<Failure>,
    pub warnings: Vec<String>,
}

impl JobDetail {
    pub fn of(spec: &Spec, history: &History, number: u32) -> Option<Self> {
        let situation = Situation::new(spec, history);
        let mut jobs =
            history.attempts.iter().flat_map(|attempt| attempt.block.jobs.iter().map(move |job| (attempt, job)));
        let (attempt, job) = jobs.find(|(_, job)| job.number == number)?;
        let result = attempt.results().find(|(job, _)| job.number == number).map(|(_, result)| result);
        let (phase, baseline) = (attempt.block.purpose.phase(), situation.trials.first());
        let strictness = if phase == Phase::Explore { Strictness::SEARCH } else { Strictness::VALIDATION };
        let assessment = result.zip(baseline).map(|(result, baseline)| match baseline.job.number == number {
            true => baseline.assessment.clone(),
            false => Assessment::of_variant(spec, result, &baseline.result, None, strictness),
        });
        Some(situation.secrets().mask_all(Self {
            number,
            name: job.name.clone(),
            phase,
            reason: attempt.block.reason.clone(),
            node: attempt.node.as_ref().map(|node| node.name.clone()),
            launch: situation.secrets().mask_launch(&job.launch).print(),
            ended: super::build::evidence(&situation).jobs.into_iter().find(|job| job.number == number),
            metrics: result.and_then(|result| result.metrics()).filter(|_| phase != Phase::Sweep),
            accuracy: assessment.and_then(|assessment| assessment.accuracy),
            baseline_job: baseline.map(|baseline| baseline.job.number),
            failure: result.and_then(|result| result.failure.clone()),
            warnings: result.map(|result| result.warnings.clone()).unwrap_or_default(),
        }))
    }
}
