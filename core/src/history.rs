//! What has happened in a session. With the spec, it is all that the planner and the report see.

use serde::{Deserialize, Serialize};

use crate::failure::FailureClass;
use crate::job::{Job, JobResult, Task};
use crate::node::{GpuNeed, Node};
use crate::stats::sequential::Design;

/// How often a block is tried when the node, and not the launch, is at fault.
pub const MOST_ATTEMPTS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// In the order in which they were planned.
    pub attempts: Vec<Attempt>,
    pub clocks: Clocks,
    pub is_cancelled: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Clocks {
    /// Before the first job started. It does not consume the time budget.
    pub queued_seconds: f64,
    pub run_seconds: f64,
    /// How long the latest block has been waiting for an agent.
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
}

impl Block {
    /// Half a pair is of no use, so its second boot is not spent.
    pub fn stops_at_failure(&self) -> bool {
        matches!(self.purpose, Purpose::Pair { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Purpose {
    Probe,
    Baseline,
    /// The baseline with these ideas applied in order.
    Trial {
        ideas: Vec<String>,
    },
    /// The baseline again, to follow drift.
    Control,
    /// One fresh boot each of the baseline and of the trial called `candidate`.
    Pair {
        candidate: String,
        design: Design,
    },
    /// The baseline, then the trial called `best` if there is one.
    Sweep {
        best: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Probe,
    Baseline,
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
            Self::Trial { .. } | Self::Control => Phase::Explore,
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
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Queued | State::Running)
    }

    pub fn results(&self) -> impl Iterator<Item = (&Job, &JobResult)> + Clone {
        let results = if let State::Reported(results) = &self.state { results.as_slice() } else { &[] };
        self.block.jobs.iter().zip(results)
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
        let mut faults_in_a_row = 0;
        let mut counted = Vec::new();
        for attempt in self.attempts.iter().filter(|attempt| attempt.results().next().is_some()) {
            faults_in_a_row += 1;
            let is_retried = attempt.has_failure(FailureClass::is_nodes_fault) && faults_in_a_row < MOST_ATTEMPTS;
            if !is_retried && !attempt.has_failure(|class| class == FailureClass::Cancelled) {
                faults_in_a_row = 0;
                counted.push(attempt);
            }
        }
        counted
    }

    /// How many attempts have been lost since the last that was reported.
    pub fn losses_in_a_row(&self) -> usize {
        let is_lost = |attempt: &&Attempt| {
            matches!(attempt.state, State::Lost { .. }) || attempt.has_failure(|class| class == FailureClass::Cancelled)
        };
        self.attempts.iter().rev().skip_while(|attempt| attempt.is_open()).take_while(is_lost).count()
    }

    /// The boots and GPU seconds used so far, by attempts that count and those that do not.
    pub fn spent(&self) -> (u32, f64) {
        self.attempts.iter().map(Attempt::spent).fold((0, 0.0), |total, spent| (total.0 + spent.0, total.1 + spent.1))
    }

    pub fn open(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| attempt.is_open())
    }

    /// The first node that reported. Later blocks go only to hardware like it.
    pub fn node(&self) -> Option<&Node> {
        self.counted().first().and_then(|attempt| attempt.node.as_ref())
    }

    pub fn next_job_number(&self) -> u32 {
        self.attempts.iter().map(|attempt| attempt.block.jobs.len() as u32).sum::<u32>() + 1
    }
}
