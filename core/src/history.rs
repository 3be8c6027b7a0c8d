//! What has happened in a session. With the spec, it is all that the planner and the report see.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::advisor::Consultation;
use crate::digest::Digest;
use crate::failure::FailureClass;
use crate::job::{Halt, Job, JobResult, Task};
use crate::node::{GpuNeed, Node};
use crate::spec::BASELINE;
use crate::stats::sequential::Design;

/// How often a block is tried when the node, and not the launch, is at fault.
pub const MOST_ATTEMPTS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// In the order in which they were planned.
    pub attempts: Vec<Attempt>,
    pub clocks: Clocks,
    /// Why it was cancelled.
    pub cancellation: Option<String>,
    pub is_paused: bool,
    /// For each time that it went on after it had finished, the number of attempts until then.
    pub reopenings: Vec<usize>,
    pub consultations: Vec<Consultation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Clocks {
    /// While a block waited for an agent and none ran. It does not consume the time budget.
    pub queued_seconds: f64,
    pub run_seconds: f64,
    /// How long the queued block has been waiting for an agent.
    pub waiting_seconds: f64,
}

/// Jobs that run in order on the same GPUs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub purpose: Purpose,
    /// Why the planner wants it, for a person.
    pub reason: String,
    pub gpus: GpuNeed,
    pub jobs: Vec<Job>,
    pub halt: Halt,
    /// The node that it should go to, if that is free.
    pub preferred_node: Option<String>,
    /// Going by the baseline, and zero before that has been measured.
    pub expected_seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Purpose {
    Probe,
    Baseline,
    Profile,
    /// The baseline with these ideas applied in order.
    Trial {
        ideas: Vec<String>,
        digest: Digest,
    },
    /// A trial again, to tell it from a close one.
    Repeat {
        trial: String,
    },
    /// The baseline again, to follow drift.
    Control,
    /// One fresh boot each of the baseline and of the trial called `candidate`.
    Pair {
        candidate: String,
        design: Design,
    },
    /// The baseline, then the trial called `best` if there is one. A sweep that runs alone has each variant instead.
    Sweep {
        best: Option<String>,
    },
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
}

crate::text::display_as_serialized!(Phase);

impl Purpose {
    pub fn phase(&self) -> Phase {
        match self {
            Self::Probe => Phase::Probe,
            Self::Baseline => Phase::Baseline,
            Self::Profile => Phase::Profile,
            Self::Trial { .. } | Self::Repeat { .. } | Self::Control => Phase::Explore,
            Self::Pair { .. } => Phase::Validate,
            Self::Sweep { .. } => Phase::Sweep,
        }
    }
}

/// One try at a block.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub block: Block,
    /// Where it was sent.
    pub node: Option<Node>,
    pub state: State,
    /// When it was sent, on the run clock.
    pub start_seconds: f64,
}

impl Block {
    /// Whether these results speak against the node: the agent's own fault, or a baseline that no longer works there.
    ///
    /// A launch can print anything, so a busy port or GPU in one that has never worked is not enough.
    pub fn blames_node(&self, results: &[JobResult]) -> bool {
        let is_proven =
            |job: &Job| job.name == BASELINE && self.expected_seconds > 0.0 && self.purpose.phase() != Phase::Sweep;
        self.jobs.iter().zip(results).any(|(job, result)| {
            let class = result.failure.as_ref().map(|failure| failure.class);
            class.is_some_and(|class| class == FailureClass::Node || is_proven(job) && class != FailureClass::Cancelled)
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Queued,
    Running,
    /// One result per job that was started.
    Reported(Vec<JobResult>),
    /// The agent went away, after about this much work.
    Lost {
        jobs_started: u32,
        seconds: f64,
    },
    /// The session ended before any agent took it.
    Withdrawn,
}

impl Attempt {
    pub fn queued(block: Block) -> Self {
        Self { block, node: None, state: State::Queued, start_seconds: 0.0 }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Queued | State::Running)
    }

    pub fn results(&self) -> impl Iterator<Item = (&Job, &JobResult)> + Clone {
        let results = if let State::Reported(results) = &self.state { results.as_slice() } else { &[] };
        self.block.jobs.iter().zip(results)
    }

    pub fn node_name(&self) -> &str {
        self.node.as_ref().map_or("", |node| &node.name)
    }

    /// Whether its agent went away or was stopped.
    fn is_lost(&self) -> bool {
        matches!(self.state, State::Lost { .. }) || self.has_failure(|class| class == FailureClass::Cancelled)
    }

    fn has_failure(&self, matches: impl Fn(FailureClass) -> bool) -> bool {
        self.results().any(|(_, result)| result.failure.as_ref().is_some_and(|failure| matches(failure.class)))
    }

    fn spent(&self) -> (u32, f64) {
        match &self.state {
            State::Lost { .. } if self.block.jobs.iter().all(|job| matches!(job.task, Task::Probe { .. })) => (0, 0.0),
            State::Lost { jobs_started, seconds } => {
                (*jobs_started, seconds * f64::from(self.node.as_ref().map_or(0, |node| self.block.gpus.on(node))))
            }
            _ => self.results().fold((0, 0.0), |(boots, gpu_seconds), (_, result)| {
                (boots + u32::from(result.booted), gpu_seconds + result.busy_seconds() * result.gpus.len() as f64)
            }),
        }
    }
}

impl History {
    /// The attempts whose results count: not lost, not cancelled, and not a node's fault with a retry left.
    pub fn counted(&self) -> Vec<&Attempt> {
        let mut faults: Vec<&Purpose> = Vec::new();
        let mut counted = Vec::new();
        for attempt in self.attempts.iter().filter(|attempt| attempt.results().next().is_some() && !attempt.is_lost()) {
            let purpose = &attempt.block.purpose;
            let tries = faults.iter().filter(|earlier| **earlier == purpose).count() + 1;
            if attempt.has_failure(FailureClass::is_nodes_fault) && tries < MOST_ATTEMPTS {
                faults.push(purpose);
            } else {
                faults.retain(|earlier| *earlier != purpose);
                counted.push(attempt);
            }
        }
        counted
    }

    /// The most times that any one block has been lost since it was last reported.
    pub fn losses_in_a_row(&self) -> usize {
        let attempts = &self.attempts[self.reopenings.last().copied().unwrap_or_default()..];
        let losses_of = |lost: &Attempt| {
            let tries = attempts.iter().rev().filter(|other| other.block.purpose == lost.block.purpose);
            tries.filter(|attempt| !attempt.is_open()).take_while(|attempt| attempt.is_lost()).count()
        };
        attempts.iter().filter(|attempt| attempt.is_lost()).map(losses_of).max().unwrap_or(0)
    }

    /// The boots and GPU seconds used so far, by attempts that count and those that do not.
    pub fn spent(&self) -> (u32, f64) {
        self.attempts.iter().map(Attempt::spent).fold((0, 0.0), |total, spent| (total.0 + spent.0, total.1 + spent.1))
    }

    /// The attempts that are queued or running. At most one is queued, and it is the last.
    pub fn open(&self) -> impl Iterator<Item = &Attempt> + Clone {
        self.attempts.iter().filter(|attempt| attempt.is_open())
    }

    pub fn queued(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| attempt.state == State::Queued)
    }

    /// The first node that reported. Later blocks go only to hardware like it.
    pub fn node(&self) -> Option<&Node> {
        self.counted().first().and_then(|attempt| attempt.node.as_ref())
    }

    pub fn next_job_number(&self) -> u32 {
        self.attempts.iter().map(|attempt| attempt.block.jobs.len() as u32).sum::<u32>() + 1
    }
}
