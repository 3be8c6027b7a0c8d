//! The documents of the REST API, which the server writes and the CLI reads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::history::{History, Phase, State};
use crate::job::Stage;
use crate::node::Node;
use crate::planner::StopReason;
use crate::report::Spent;
use crate::spec::Budget;

pub const MAX_BLOB_BYTES: u64 = 2 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Finished,
}

impl Status {
    pub fn of(history: &History, is_finished: bool) -> Self {
        match () {
            () if is_finished => Self::Finished,
            () if history.attempts.iter().all(|attempt| attempt.state == State::Queued) => Self::Queued,
            () => Self::Running,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub name: String,
    pub status: Status,
    pub phase: Option<Phase>,
    /// Why no job is running.
    pub waiting_reason: Option<String>,
    pub job: Option<RunningJob>,
    /// RFC 3339, like the other times.
    pub created_at: String,
    pub last_progress_at: String,
    pub stop_reason: Option<StopReason>,
    pub stop_detail: Option<String>,
    pub budget: Budget,
    pub spent: Spent,
    /// Grows whenever the report has changed.
    pub revision: u32,
    pub labels: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningJob {
    pub number: u32,
    pub name: String,
    pub node: String,
    pub stage: Stage,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub node: Node,
    pub busy: bool,
    /// GPUs that are out of use, and why.
    pub quarantined: BTreeMap<u32, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` to get the next page.
    pub next: Option<String>,
}

/// RFC 9457 problem details.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProblemDetails {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    /// Where in a submitted spec the problem is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    View,
    Submit,
    Agent,
    Admin,
}

crate::text::display_as_serialized!(Status, Role);

impl Role {
    pub fn allows(self, needed: Self) -> bool {
        self == needed || self == Self::Admin || self == Self::Submit && needed == Self::View
    }
}

impl std::str::FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_value(text.into()).map_err(|_| "choose from view, submit, agent, admin".to_owned())
    }
}
