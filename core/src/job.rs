//! What an agent is asked to do, and what it sends back.
//!
//! Requests refuse unknown fields, so an old agent fails a job that it does not fully understand rather than
//! skip a new check. Results accept them.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::accuracy::{self, Evaluation};
use crate::digest::Digest;
use crate::engine::Engine;
use crate::failure::Failure;
use crate::launch::{Configs, Launch};
use crate::metrics::{Metrics, Slo};
use crate::node::{Gpu, GpuNeed, ModelFacts, Telemetry};
use crate::profile::Profile;
use crate::spec::Mode;
use crate::units::Span;
use crate::workload::Workload;
use crate::workload::rate::RateStep;

/// One block, with all that an agent needs to run it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    pub engine: Engine,
    /// Names of variables that the agent takes from its own environment.
    pub secrets: Vec<String>,
    pub timeouts: Timeouts,
    pub gpus: GpuNeed,
    /// Run in order, on the same GPUs.
    pub jobs: Vec<Job>,
    pub halt: Halt,
}

/// When the rest of a block is not worth its boots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    Never,
    /// Half a pair is of no use.
    AtFailure,
    /// The others have nothing to be compared with.
    IfFirstMeasuresNothing,
}

impl Halt {
    pub fn applies(self, so_far: &[JobResult]) -> bool {
        match (self, so_far) {
            (Self::AtFailure, [.., last]) => last.failure.is_some(),
            (Self::IfFirstMeasuresNothing, [first]) => first.failure.is_some() && first.rounds.is_empty(),
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// From the start of the process to its first completion.
    pub boot: Span,
    /// The longest silence of a server that has requests to answer.
    pub stall: Span,
    /// For an accuracy command, whose requests warmlap cannot watch.
    pub eval: Span,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { boot: Span::minutes(45), stall: Span::minutes(5), eval: Span::minutes(120) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// Counts from 1 within the session.
    pub number: u32,
    pub name: String,
    pub launch: Launch,
    /// The image as it was at the session's first use of it.
    pub pinned_image: Option<String>,
    pub task: Task,
}

impl Job {
    /// The uploads that it needs.
    pub fn blobs(&self) -> BTreeSet<&Digest> {
        let others = if let Task::Probe { configs_of, .. } = &self.task { configs_of.as_slice() } else { &[] };
        let mut blobs: BTreeSet<&Digest> = others.iter().chain([&self.launch]).flat_map(Launch::bundles).collect();
        if let Task::Measure(measurement) = &self.task {
            blobs
                .extend(measurement.warmup.uploads().chain(measurement.task.iter().filter_map(accuracy::Task::upload)));
        }
        blobs
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Task {
    /// Look at the installation without booting it.
    Probe {
        reads_help: bool,
        /// Whether its text comes back too.
        keeps_help: bool,
        /// Spellings to ask the engine about, if its help omits them.
        flags: BTreeSet<String>,
        /// The launches whose config files are to be read.
        configs_of: Vec<Launch>,
    },
    Measure(Box<Measurement>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Measurement {
    /// Jobs with the same seed get the same prompts.
    pub seed: u64,
    /// The untimed round.
    pub warmup: Workload,
    /// 0 for no eval, and 2 where the baseline's agreement with itself is needed.
    pub parity_passes: u8,
    /// What runs after parity.
    pub task: Option<accuracy::Task>,
    pub rounds: Vec<Workload>,
    /// For goodput, and for `rate: auto`.
    pub slo: Slo,
    /// The job fails if it takes longer, since the rest of the budget is kept for validation.
    pub most_seconds: Option<f64>,
    /// A failed round is one point of a sweep, and the next is still tried.
    pub is_sweep: bool,
    /// A round under the engine's profiler, in place of the eval and the timed rounds.
    pub profiled: Option<Workload>,
    pub mode: Mode,
    /// The untimed round is abandoned if it is hopelessly slower than one of this many seconds.
    pub par_seconds: Option<f64>,
    /// What throughput per GPU is divided by, where the launch leaves some of the block's GPUs unused.
    pub gpus_used: Option<u32>,
}

impl Measurement {
    pub(crate) fn without_eval(self) -> Self {
        Self { parity_passes: 0, task: None, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    WaitingForGpus,
    Probe,
    Boot,
    Warmup,
    Eval,
    Timed,
    Profile,
    Teardown,
}

crate::text::display_as_serialized!(Stage);

impl Stage {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::WaitingForGpus => "the wait for GPUs",
            Self::Probe => "the probe",
            Self::Boot => "boot",
            Self::Warmup => "the untimed round",
            Self::Eval => "the accuracy check",
            Self::Timed => "the timed round",
            Self::Profile => "profiling",
            Self::Teardown => "teardown",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub job: u32,
    pub stage: Stage,
    /// Such as "12/64 requests".
    pub detail: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobResult {
    /// Whether the engine was started, which is what counts as a boot.
    pub booted: bool,
    pub seconds: BTreeMap<Stage, f64>,
    pub gpus: Vec<Gpu>,
    pub failure: Option<Failure>,
    pub probe: Option<Probe>,
    pub evaluation: Option<Evaluation>,
    pub rounds: Vec<Round>,
    pub profile: Option<Profile>,
    /// Set if the untimed round was abandoned: its pace as a share of par.
    pub pruned_at: Option<f64>,
    pub engine_version: Option<String>,
    pub image_digest: Option<String>,
    pub model: Option<ModelFacts>,
    pub simulated: bool,
    /// What the user should know about how the job ran.
    pub warnings: Vec<String>,
}

impl JobResult {
    /// The job's time without any wait for other people's work.
    pub fn busy_seconds(&self) -> f64 {
        self.seconds.iter().filter(|(stage, _)| **stage != Stage::WaitingForGpus).map(|(_, seconds)| seconds).sum()
    }

    pub fn seconds_in(&self, stage: Stage) -> f64 {
        self.seconds.get(&stage).copied().unwrap_or_default()
    }

    /// The mean of the timed rounds, if the job had no failure.
    pub fn metrics(&self) -> Option<Metrics> {
        Metrics::mean(self.rounds.iter().filter_map(|round| round.metrics.as_ref().ok()))
            .filter(|_| self.failure.is_none())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub concurrency: u32,
    /// A round counts only if every request completed in full.
    pub metrics: Result<Metrics, String>,
    pub telemetry: Option<Telemetry>,
    /// The rates that `rate: auto` tried.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rate_steps: Vec<RateStep>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Probe {
    /// What the help lists; absent when there is no help to read.
    pub flags: Option<BTreeSet<String>>,
    pub help: Option<String>,
    /// Unlisted flags that the engine took anyway.
    pub accepted: BTreeSet<String>,
    /// What the engine printed when it refused an unlisted flag.
    pub refusals: BTreeMap<String, Vec<String>>,
    pub configs: Configs,
}
