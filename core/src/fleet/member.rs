//! An agent that has connected since the server started.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::strikes::Strikes;
use crate::base::node::Node;
use crate::job::Progress;

const OUTDATED: &str = "runs an older warmlap than the server, and gets no new work; upgrade warmlap on that node";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    Idle,
    Busy,
    Draining,
    Quarantined,
    /// It cannot take work, as with a full disk or an older warmlap.
    Unfit,
    Away,
}

/// Why the server ends an agent's stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dismissal {
    Silent,
    /// And it has delivered all that it held.
    Outdated,
}

/// What a heartbeat says.
#[derive(Clone, Default)]
pub struct Vitals {
    /// By attempt.
    pub progress: BTreeMap<String, Progress>,
    /// By attempt: what it has to say to the other agents of a block. The server only passes it on.
    pub for_crews: BTreeMap<String, String>,
    /// By index, with the reason.
    pub quarantined_gpus: BTreeMap<u32, String>,
    pub is_draining: bool,
    /// Why it cannot take work, as a phrase that follows its name.
    pub trouble: Option<String>,
    /// Until it exits.
    pub seconds_left: Option<f64>,
}

#[derive(Default)]
pub struct Member {
    pub node: Node,
    pub vitals: Vitals,
    pub(super) hardware: String,
    /// Whether its protocol is older than the server's.
    pub(super) is_outdated: bool,
    pub(super) is_connected: bool,
    /// The attempts that it has and has not reported.
    pub(super) held: BTreeSet<String>,
    /// By attempt.
    pub(super) stage_began_at: BTreeMap<String, Duration>,
    pub(super) heard_at: Duration,
    pub(super) strikes: Strikes,
}

impl Member {
    pub fn new(node: Node, held: impl IntoIterator<Item = String>, is_outdated: bool) -> Self {
        let (hardware, held) = (node.hardware(), held.into_iter().collect());
        Self { node, hardware, held, is_outdated, is_connected: true, ..Self::default() }
    }

    /// Returns the attempts that have moved on.
    pub(super) fn hear(&mut self, vitals: Vitals, now: Duration) -> Vec<String> {
        let mut moved = Vec::new();
        self.stage_began_at.retain(|attempt, _| vitals.progress.contains_key(attempt));
        for (attempt, progress) in &vitals.progress {
            let before = self.vitals.progress.get(attempt);
            if before != Some(progress) {
                moved.push(attempt.clone());
            }
            if before.is_none_or(|before| (before.job, before.stage) != (progress.job, progress.stage)) {
                self.stage_began_at.insert(attempt.clone(), now);
            }
        }
        (self.vitals, self.heard_at) = (vitals, now);
        moved
    }

    /// Whether the scheduler looks at it. One that was told to upgrade stays, so that waiting sessions can name it.
    pub(super) fn is_listed(&self) -> bool {
        self.is_connected || self.is_outdated
    }

    pub(super) fn state(&self, is_drained: bool, now: Duration) -> (AgentState, Option<String>) {
        if self.is_outdated {
            (if self.is_connected { AgentState::Unfit } else { AgentState::Away }, Some(OUTDATED.to_owned()))
        } else if !self.is_connected {
            (AgentState::Away, Some("is not connected".to_owned()))
        } else if self.vitals.is_draining || is_drained {
            (AgentState::Draining, Some("is draining".to_owned()))
        } else if let Some(trouble) = &self.vitals.trouble {
            (AgentState::Unfit, Some(trouble.clone()))
        } else if let Some(reason) = self.strikes.quarantine(now) {
            (AgentState::Quarantined, Some(reason))
        } else {
            (if self.held.is_empty() { AgentState::Idle } else { AgentState::Busy }, None)
        }
    }
}
