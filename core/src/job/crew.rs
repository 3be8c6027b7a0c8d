//! What the agents of one block tell each other, by way of the server. Each message holds all that its sender has to
//! say, so one that is lost or repeated does no harm.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::witness::Witness;
use crate::base::node::Gpu;
use crate::base::units::Span;
use crate::launch::failure::Failure;
use crate::launch::{PortSet, Post};

/// The nodes of a block that spans several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Crew {
    /// The first leads: it says what to do, runs the load, and reports for all.
    pub mates: Vec<Mate>,
    /// That of the agent which is sent this.
    pub place: u32,
    /// It ends its part once the server, or any of the others, has been silent for this long.
    pub patience: Span,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mate {
    pub name: String,
    pub address: String,
}

/// How far a job has come on all its nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    /// Take the GPUs and pick the ports.
    #[default]
    Prepare,
    /// Start the parts of this wave, and of those before it.
    Start(usize),
    Serve,
    /// Note which processes have ended, before the teardown of others can end any.
    Look,
    End,
}

/// From the leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cue {
    pub job: u32,
    pub act: Act,
    /// For each process, once all have their ports.
    pub posts: Vec<Post>,
}

/// From each of the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Standby {
    pub job: u32,
    /// The last that it has carried out.
    pub act: Act,
    pub gpus: Vec<Gpu>,
    /// By the process's number.
    pub ports: BTreeMap<usize, PortSet>,
    /// Whether one of its processes has ended by itself.
    pub has_exit: bool,
    /// Why it cannot do its part.
    pub failure: Option<Failure>,
    pub witnesses: Vec<Witness>,
    /// What showed that another process used one of its GPUs while the deployment served.
    pub stranger: Option<String>,
    pub warnings: Vec<String>,
    /// Whether its processes opened a file that the launch's last patch changed.
    pub has_loaded_patch: bool,
}
