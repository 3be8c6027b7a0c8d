//! The planner's unit of work.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::Check;
use crate::base::node::GpuNeed;
use crate::base::stats::sequential::Design;
use crate::job::{Assignment, Halt, Job, JobResult, TrialId};
use crate::launch::DeploymentId;
use crate::launch::failure::FailureClass;
use crate::spec::Spec;

/// Jobs that run in order on the same GPUs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub purpose: Purpose,
    /// Why the planner wants it, for a person.
    pub reason: String,
    /// On each of its nodes.
    pub gpus: GpuNeed,
    /// It takes all of them or none.
    #[serde(default = "one")]
    pub nodes: u32,
    pub jobs: Vec<Job>,
    pub halt: Halt,
    /// Those that existed when it was planned. A later release's checks never judge it.
    pub checks: Vec<Check>,
    /// The node that it should go to, if that is free.
    pub preferred_node: Option<String>,
    /// Going by the baseline, and zero before that has been measured.
    pub expected_seconds: f64,
    /// Where the session's launches had served when it was planned. A failure elsewhere may be the node's.
    #[serde(default)]
    pub proven_nodes: BTreeSet<String>,
    /// For the baseline's first boot: how soon it must fail for the budget to have room for another.
    #[serde(default)]
    pub second_boot_within_seconds: f64,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Purpose {
    Probe,
    Baseline,
    Profile,
    /// The search's first boot of a launch.
    Trial {
        trial: TrialId,
        deployment: DeploymentId,
    },
    /// A trial again, to tell it from a close one.
    Repeat {
        trial: TrialId,
    },
    /// The baseline again, to follow drift.
    Control,
    /// One fresh boot each of the baseline and of the candidate.
    Pair {
        candidate: TrialId,
        design: Design,
    },
    /// The baseline, then the best trial if there is one. A sweep that runs alone has each variant instead.
    Sweep {
        best: Option<TrialId>,
    },
    /// The highest rate that the baseline holds, and the winner if there is one.
    Capacity {
        best: Option<TrialId>,
    },
    Bisect {
        boots: BisectBoots,
    },
}

/// Builds are given by their places in the list.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BisectBoots {
    /// The first and the last.
    Ends,
    One(usize),
    /// The last good one and the first bad one, as far as is known.
    Proof([usize; 2]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Probe,
    Baseline,
    Profile,
    Explore,
    Validate,
    Sweep,
    Capacity,
    Bisect,
}

crate::base::text::display_as_serialized!(Phase);

impl Phase {
    /// Whether it comes after a search, and gives figures that are reported as they are.
    pub fn is_closing(self) -> bool {
        matches!(self, Self::Validate | Self::Sweep | Self::Capacity | Self::Bisect)
    }
}

impl Purpose {
    /// What it boots, if it is the search's first boot of that.
    pub fn trial(&self) -> Option<(&TrialId, &DeploymentId)> {
        if let Self::Trial { trial, deployment } = self { Some((trial, deployment)) } else { None }
    }

    pub fn phase(&self) -> Phase {
        match self {
            Self::Probe => Phase::Probe,
            Self::Baseline => Phase::Baseline,
            Self::Profile => Phase::Profile,
            Self::Trial { .. } | Self::Repeat { .. } | Self::Control => Phase::Explore,
            Self::Pair { .. } => Phase::Validate,
            Self::Sweep { .. } => Phase::Sweep,
            Self::Capacity { .. } => Phase::Capacity,
            Self::Bisect { .. } => Phase::Bisect,
        }
    }
}

impl Block {
    pub fn assignment(&self, spec: &Spec) -> Assignment {
        Assignment {
            engine: spec.engine.clone(),
            other_engines: spec.other_engines.clone(),
            crew: None,
            secrets: spec.secrets.clone(),
            timeouts: spec.timeouts,
            gpus: self.gpus,
            jobs: self.jobs.clone(),
            halt: self.halt,
        }
    }

    /// Whether these results speak against the node: the agent's own fault, or a baseline that no longer works there.
    ///
    /// A launch can print anything, so a busy port or GPU in one that has never worked is not enough.
    /// Nor is a program or a secret that one session misses.
    pub fn blames_node(&self, results: &[JobResult]) -> bool {
        let has_worked = self.expected_seconds > 0.0 && !matches!(self.purpose.phase(), Phase::Sweep | Phase::Capacity);
        let is_proven = |job: &Job| has_worked && job.boots(TrialId::BASELINE);
        self.jobs.iter().zip(results).any(|(job, result)| {
            let class = result.failure.as_ref().map(|failure| failure.class);
            match class {
                None | Some(FailureClass::Cancelled | FailureClass::Program) => false,
                Some(class) => class == FailureClass::Node || is_proven(job),
            }
        })
    }
}
