//! The gRPC contract between the server and its agents, and its conversions to core's types.

use std::ops::RangeInclusive;
use std::time::Duration;

use opentelemetry::{Context, global};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::Status;
use warmlap_core::job::{Assignment, JobResult, Progress};
use warmlap_core::node::Node;

tonic::include_proto!("warmlap.v1");

/// The versions of the protocol that this build speaks.
pub const PROTOCOLS: RangeInclusive<u32> = 1..=1;
pub const AGENT_HEADER: &str = "warmlap-agent";
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

/// Above tonic's default of 4 MiB, since a result holds an eval's replies.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// The most of one job's log that is kept, and of its records.
pub const MAX_LOG_BYTES: u64 = 16 << 20;

pub const MOST_TRACES: u32 = 64;

/// What a job leaves beside its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JobFile {
    Log,
    /// A line for each request and each answer.
    Records,
    Trace(u32),
}

impl JobFile {
    pub fn from_ending(ending: &str) -> Option<Self> {
        [Self::Log, Self::Records]
            .into_iter()
            .chain((0..MOST_TRACES).map(Self::Trace))
            .find(|file| file.ending() == ending)
    }

    pub fn ending(self) -> String {
        match self {
            Self::Log => "log".to_owned(),
            Self::Records => "records.jsonl".to_owned(),
            Self::Trace(number) => format!("trace-{number}.json.gz"),
        }
    }

    /// What the agent and the server both call it.
    pub fn name(self, job: u32) -> String {
        format!("job-{job}.{}", self.ending())
    }

    pub fn most_bytes(self) -> u64 {
        if let Self::Trace(_) = self { 1 << 30 } else { MAX_LOG_BYTES }
    }
}

fn encode(document: &impl Serialize) -> String {
    serde_json::to_string(document).expect("warmlap's own types serialise")
}

fn decode<T: DeserializeOwned>(json: &str) -> Result<T, Status> {
    serde_json::from_str(json).map_err(|error| {
        Status::invalid_argument(format!(
            "the server and the agent differ too much in version; upgrade the older one ({error})"
        ))
    })
}

impl Hello {
    pub fn new(node: &Node, held_attempts: Vec<String>, state: Heartbeat) -> Self {
        let (oldest_protocol, protocol) = PROTOCOLS.into_inner();
        Self { protocol, oldest_protocol, node_json: encode(node), held_attempts, state: Some(state) }
    }

    /// The newest that both sides speak.
    pub fn common_protocol(&self) -> Result<u32, Status> {
        let theirs = self.oldest_protocol..=self.protocol;
        PROTOCOLS.rev().find(|version| theirs.contains(version)).ok_or_else(|| {
            let older = if self.protocol < *PROTOCOLS.start() { "agent" } else { "server" };
            Status::failed_precondition(format!(
                "the agent speaks protocols {theirs:?} and the server {PROTOCOLS:?}; upgrade the {older}"
            ))
        })
    }

    pub fn node(&self) -> Result<Node, Status> {
        decode(&self.node_json)
    }
}

impl Heartbeat {
    pub fn set_progress(&mut self, attempt: &str, progress: &Progress) {
        self.progress_json.insert(attempt.to_owned(), encode(progress));
    }

    /// How far each attempt is.
    pub fn take_progress(&mut self) -> impl Iterator<Item = (String, Progress)> {
        self.progress_json.drain().filter_map(|(attempt, json)| Some((attempt, decode(&json).ok()?)))
    }
}

impl Assign {
    pub fn new(attempt: &str, assignment: &Assignment, trace: &Context) -> Self {
        let mut assign = Self { attempt: attempt.to_owned(), assignment_json: encode(assignment), ..Self::default() };
        global::get_text_map_propagator(|propagator| propagator.inject_context(trace, &mut assign.trace));
        assign
    }

    pub fn trace(&self) -> Context {
        global::get_text_map_propagator(|propagator| propagator.extract(&self.trace))
    }

    pub fn assignment(&self) -> Result<Assignment, Status> {
        decode(&self.assignment_json)
    }
}

impl BlockReport {
    pub fn new(attempt: &str, results: &[JobResult]) -> Self {
        Self { attempt: attempt.to_owned(), results_json: encode(&results), jobs_started: 0 }
    }

    pub fn abandoned(attempt: &str, jobs_started: u32) -> Self {
        Self { jobs_started, ..Self::new(attempt, &[]) }
    }

    pub fn results(&self) -> Result<Vec<JobResult>, Status> {
        decode(&self.results_json)
    }
}
