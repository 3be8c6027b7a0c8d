//! The gRPC contract between the server and its agents, and its conversions to core's types.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::Status;
use warmlap_core::job::{Assignment, JobResult, Progress};
use warmlap_core::node::Node;

tonic::include_proto!("warmlap.v1");

pub const PROTOCOL: u32 = 1;
pub const AGENT_HEADER: &str = "warmlap-agent";
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

/// Above tonic's default of 4 MiB, since a result holds an eval's replies.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// The most of one job's log that is kept, and of its records.
pub const MAX_LOG_BYTES: u64 = 16 << 20;

/// What the agent and the server both call a job's log, or its per-request records.
pub fn log_name(job: u32, is_records: bool) -> String {
    format!("job-{job}.{}", if is_records { "records.jsonl" } else { "log" })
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
        Self { protocol: PROTOCOL, node_json: encode(node), held_attempts, state: Some(state) }
    }

    pub fn node(&self) -> Result<Node, Status> {
        decode(&self.node_json)
    }
}

impl Heartbeat {
    pub fn set_progress(&mut self, attempt: &str, progress: &Progress) {
        (self.attempt, self.progress_json) = (Some(attempt.to_owned()), Some(encode(progress)));
    }

    /// The attempt that is running, and how far it is.
    pub fn progress(&self) -> Option<(&str, Progress)> {
        Some((self.attempt.as_deref()?, decode(self.progress_json.as_ref()?).ok()?))
    }
}

impl Assign {
    pub fn new(attempt: &str, assignment: &Assignment) -> Self {
        Self { attempt: attempt.to_owned(), assignment_json: encode(assignment) }
    }

    pub fn assignment(&self) -> Result<Assignment, Status> {
        decode(&self.assignment_json)
    }
}

impl BlockReport {
    pub fn new(attempt: &str, results: &[JobResult]) -> Self {
        Self { attempt: attempt.to_owned(), results_json: encode(&results) }
    }

    pub fn results(&self) -> Result<Vec<JobResult>, Status> {
        decode(&self.results_json)
    }
}
