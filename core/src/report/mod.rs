//! The one report that feeds every output. `docs/reports.md` describes its fields.

mod build;
mod check;
mod explain;
mod headline;
mod job;
mod variant;
mod warnings;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use check::{Check, CheckedLaunch};
pub use explain::{Effect, Explanation, Pareto, ParetoPoint};
pub use job::JobDetail;
pub use variant::VariantStatus;

use crate::accuracy::Accuracy;
use crate::advisor::Consultation;
use crate::api::Status;
use crate::failure::FailureClass;
use crate::history::{History, Phase};
use crate::job::Stage;
use crate::launch::{Launch, Printed};
use crate::metrics::{Metric, Metrics};
use crate::node::{Gpu, Node, Telemetry};
use crate::planner::{Outcome, Roofline, StopReason, SweepExit, Verdict, VerdictReason, WonOn};
use crate::profile::Profile;
use crate::recipe::Replay;
use crate::spec::{Kind, Mode, Source};
use crate::workload::Workload;
use crate::workload::rate::RateStep;

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub schema: u32,
    pub id: String,
    pub name: String,
    pub kind: Kind,
    pub status: Status,
    pub stop_reason: Option<StopReason>,
    pub stop_detail: Option<String>,
    pub sweep_exit_reason: Option<SweepExit>,
    /// The numbers come from the simulated engine and say nothing about a real one.
    pub simulated: bool,
    pub warnings: Vec<String>,

    pub verdict: Verdict,
    pub verdict_reason: Option<VerdictReason>,
    pub won_on: Option<WonOn>,
    pub metric: Metric,
    /// The candidate's, from validation only; positive is better.
    pub gain_pct: Option<f64>,
    pub gain_ci95_pct: Option<[f64; 2]>,
    /// The smallest gain or loss that this validation was likely to find.
    pub detectable_pct: Option<f64>,
    pub measurement_mode: Mode,
    pub dispersion_basis: DispersionBasis,

    pub baseline: Entry,
    pub candidate: Option<Entry>,
    /// The baseline, unless a candidate won.
    pub best: Entry,
    pub variants: Vec<Entry>,
    pub explanation: Explanation,
    pub pareto: Pareto,
    pub sweep: Vec<SweepPoint>,
    pub profile: Option<Profile>,
    pub roofline: Roofline,
    pub advisor: Vec<Consultation>,
    pub spent: Spent,
    /// The search's estimate of one standard deviation between boots. It plans, and decides nothing.
    pub noise_pct: Option<f64>,
    pub evidence: Evidence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DispersionBasis {
    BetweenBoots,
    None,
}

/// One launch and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub name: String,
    pub source: Option<Source>,
    /// How it differs from the baseline, in a few words.
    pub change: String,
    #[serde(flatten)]
    pub launch: Printed,
    /// With its placeholders, files and container, from which it is exported.
    #[schemars(with = "serde_json::Map<String, Value>")]
    pub exact: Launch,
    pub digest: String,
    pub outcome: Outcome,
    /// Why the outcome is not `measured`.
    pub reason: Option<String>,
    pub failure_class: Option<FailureClass>,
    pub log_lines: Vec<String>,
    pub log_tail: Vec<String>,
    pub metrics: Option<Metrics>,
    pub accuracy: Option<Accuracy>,
    /// From the search. It chose the candidate and proves nothing.
    pub search_gain_pct: Option<f64>,
    /// The job that tried it.
    pub job: Option<u32>,
    /// The reason that the playbook, a recipe or the advisor gave for it.
    pub why: Option<String>,
    /// For a recipe's win.
    pub replay: Option<Replay>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SweepPoint {
    pub concurrency: u32,
    pub baseline: Option<Metrics>,
    pub best: Option<Metrics>,
    /// By name, in a sweep that runs alone.
    pub variants: BTreeMap<String, Metrics>,
    /// Why an arm has no metrics, by its name.
    pub errors: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spent {
    pub boots: u32,
    pub gpu_seconds: f64,
    pub queued_seconds: f64,
    pub run_seconds: f64,
}

impl Spent {
    pub fn of(history: &History) -> Self {
        let (boots, gpu_seconds) = history.spent();
        Self {
            boots,
            gpu_seconds,
            queued_seconds: history.clocks.queued_seconds,
            run_seconds: history.clocks.run_seconds,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// The resolved spec, with the engine's description given by name and digest.
    pub spec: Value,
    pub engine: String,
    pub engine_version: Option<String>,
    pub image_digest: Option<String>,
    pub workload: Workload,
    pub node: Option<Node>,
    /// The GPUs of the baseline's first boot.
    pub gpus: Vec<Gpu>,
    pub pairs: Vec<PairEvidence>,
    pub jobs: Vec<JobEvidence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PairEvidence {
    pub candidate: String,
    pub node: Option<String>,
    /// The arm that booted first.
    pub first: String,
    pub baseline_metrics: Option<Metrics>,
    pub candidate_metrics: Option<Metrics>,
    pub gain_pct: f64,
}

/// One job that ended, whether or not it counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobEvidence {
    pub number: u32,
    pub name: String,
    pub phase: Phase,
    /// Why the planner asked for it.
    pub reason: String,
    pub node: Option<String>,
    pub gpus: Vec<u32>,
    pub counted: bool,
    /// When it began, on the session's run clock.
    pub start_seconds: f64,
    pub seconds: BTreeMap<Stage, f64>,
    /// The objective's value.
    pub score: Option<f64>,
    pub failure_class: Option<FailureClass>,
    pub cause: Option<String>,
    pub telemetry: Vec<Telemetry>,
    /// The rates that `rate: auto` tried.
    pub rate_steps: Vec<RateStep>,
}
