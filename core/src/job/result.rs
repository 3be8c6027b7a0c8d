//! What an agent sends back.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::inspection::Inspected;
use crate::base::node::{Gpu, ModelFacts, Telemetry};
use crate::launch::failure::Failure;
use crate::launch::{Configs, Environment};
use crate::measure::accuracy::Evaluation;
use crate::measure::metrics::{Glimpse, Measurements};
use crate::measure::profile::Profile;
use crate::measure::workload::rate::RateStep;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    WaitingForGpus,
    Build,
    Probe,
    Boot,
    Warmup,
    Eval,
    Timed,
    Profile,
    Teardown,
}

crate::base::text::display_as_serialized!(Stage);

impl Stage {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::WaitingForGpus => "the wait for GPUs",
            Self::Build => "the build",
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub job: u32,
    pub stage: Stage,
    /// Such as "12/64 requests".
    pub detail: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    pub inspected: Inspected,
    pub profile: Option<Profile>,
    /// Set if the untimed round was abandoned: its pace as a share of par.
    pub pruned_at: Option<f64>,
    pub engine_version: Option<String>,
    pub image_digest: Option<String>,
    /// What names that very image to Docker or Podman, in a registry if it came from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_reference: Option<String>,
    /// Whether the command ran behind the image's entrypoint, and not in its place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub kept_entrypoint: bool,
    /// The engine's settings among the variables that the agent passed on. None is a key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub inherited: Environment,
    pub model: Option<ModelFacts>,
    /// What the server said that it serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_model: Option<String>,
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

    /// Why its timed rounds say nothing about the launch.
    pub fn disturbance(&self) -> Option<&String> {
        self.rounds
            .iter()
            .find_map(|round| round.strain.as_ref().or_else(|| round.telemetry.as_ref()?.stranger.as_ref()))
    }

    /// The mean of the timed rounds, if the job had no failure.
    pub fn measurements(&self) -> Option<Measurements> {
        let measured = self.rounds.iter().filter_map(|it| Some((it.concurrency, it.measurements.as_ref().ok()?)));
        let levels = measured.filter(|_| self.failure.is_none()).into_group_map().into_iter();
        let mut levels =
            BTreeMap::from_iter(levels.filter_map(|(level, rounds)| Some((level, Measurements::mean(rounds)?))));
        match levels.len() {
            ..=1 => levels.pop_last().map(|(_, only)| only),
            _ => Some(Measurements { levels: levels.clone(), ..levels.pop_last()?.1 }),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Round {
    pub concurrency: u32,
    /// A round counts only if every request completed in full.
    pub measurements: Result<Measurements, String>,
    pub telemetry: Option<Telemetry>,
    /// Set if warmlap's own client, and not the server, may have set the pace.
    #[serde(default)]
    pub strain: Option<String>,
    /// The rates that `rate: auto` tried.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rate_steps: Vec<RateStep>,
    /// The engine's signals as it went on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub course: Vec<Glimpse>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// The numbers that the help gives as defaults, by flag name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub defaults: BTreeMap<String, f64>,
    /// The engine's settings among the image's own variables.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub image_settings: Environment,
}
