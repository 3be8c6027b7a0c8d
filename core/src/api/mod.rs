//! The documents of the REST API, which the server writes and the CLI reads.

mod action;
mod comparison;
mod prefix;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use action::{Action, Lifecycle, Prospect};
pub use comparison::{ComparedCondition, Comparison};
pub use prefix::{MOST_CANDIDATES, id_prefix, only_candidate};

use crate::base::digest::Digest;
use crate::base::node::Node;
pub use crate::fleet::{AgentState, RunningJob};
use crate::history::StopReason;
use crate::report::Report;
pub use crate::report::{Status, Summary};
pub use crate::spec::BudgetChange;
use crate::spec::series::WatchedBuild;

pub const MAX_BLOB_BYTES: u64 = 2 << 30;

/// Where a session stands. Times are RFC 3339.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub id: String,
    pub status: Status,
    #[serde(flatten)]
    pub summary: Summary,
    /// Why no job is running.
    pub waiting_reason: Option<String>,
    /// The first of `jobs`.
    pub job: Option<RunningJob>,
    pub jobs: Vec<RunningJob>,
    /// The name of the token, or else its id. Tokens of one name count as one submitter.
    pub submitted_by: String,
    pub created_at: String,
    /// When an agent first took one of its blocks.
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
    pub last_progress_at: String,
    pub stop_reason: Option<StopReason>,
    pub stop_detail: Option<String>,
    /// The id of its latest event. It grows whenever the report has changed.
    pub revision: u32,
    /// What can be done to it now, by a token that may.
    #[serde(default)]
    pub actions: Vec<Action>,
}

impl Session {
    /// Gives a report of the first release what that left out.
    pub fn complete(&self, report: Report) -> Report {
        let finished_at = self.finished_at.clone().filter(|_| report.status == Status::Finished);
        Report {
            model: report.model.or_else(|| self.summary.model.clone()),
            created_at: Some(self.created_at.clone()),
            finished_at: report.finished_at.or(finished_at),
            ..report
        }
    }

    pub fn id_and_name(&self) -> String {
        format!("{} ({})", self.id, self.summary.name)
    }
}

/// Something that happened to a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// Counts from 1 within the session.
    pub id: u32,
    pub at: String,
    pub kind: EventKind,
    /// For a person.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Submitted,
    Planned,
    Dispatched,
    Reported,
    Lost,
    Paused,
    Resumed,
    PriorityChanged,
    VariantAdded,
    Closed,
    Advised,
    Cancelled,
    Stopping,
    Finished,
}

/// New limits for a session that goes on. Each is a total, and one that is left out stays as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resumption {
    pub budget: BudgetChange,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PriorityChange {
    /// From -100 to 100. A higher one gets the next free agent.
    pub priority: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Closing {
    /// For the report, if something went wrong with whatever was to add the variants.
    pub warning: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deleted {
    pub id: String,
    /// How many uploaded files were deleted with it, since no other session needed them.
    pub uploads: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agent {
    /// The same for as long as the agent keeps its token and its data folder.
    pub id: String,
    pub node: Node,
    pub state: AgentState,
    /// Whether an operator has drained its node. That holds while it is away too.
    #[serde(default)]
    pub drained: bool,
    /// Why it takes no work.
    pub reason: Option<String>,
    pub blocks: Vec<RunningBlock>,
    /// GPUs that are out of use, and why.
    pub quarantined: BTreeMap<u32, String>,
    /// Absent for a drained node that has not been heard lately, or since the server started.
    pub silent_seconds: Option<f64>,
    /// Until it exits, if it was started with `--until`.
    pub seconds_left: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunningBlock {
    pub session: String,
    pub session_name: String,
    pub gpus: u32,
    pub exclusive: bool,
    pub job: Option<RunningJob>,
}

/// Whose token a request carries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    pub expires_at: Option<String>,
    /// Whether the server is that of one `tune`, and ends with it.
    pub embedded: bool,
}

/// Who did what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: String,
    /// Absent for a command that worked on the data folder itself.
    pub token: Option<String>,
    pub token_name: Option<String>,
    pub action: String,
    /// A session's or token's id, or a node's name.
    pub target: String,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Blob {
    pub digest: Digest,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` to get the next page.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// From up to `limit` + 1 items.
    pub fn of(mut items: Vec<T>, limit: u32, cursor: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > limit as usize;
        items.truncate(limit as usize);
        Self { next: items.last().filter(|_| has_more).map(cursor), items }
    }
}

/// The builds that `watch` has judged under one name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BuildSeries {
    pub name: String,
    /// The oldest first, and at most the latest 1,000.
    pub builds: Vec<WatchedBuild>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    /// How many of the recipes were new.
    pub added: u64,
}

/// RFC 9457 problem details.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProblemDetails {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    /// Where in a submitted spec the problem is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The dotted path of the key that it is about, such as `variants.0.add`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    View,
    Submit,
    Agent,
    Admin,
}

crate::base::text::display_as_serialized!(Role, EventKind, AgentState, Action);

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
