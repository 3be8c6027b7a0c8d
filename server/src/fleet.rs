//! The agents that have connected since the server started. Nothing here needs to survive a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::mpsc::UnboundedSender;
use warmlap_core::job::Progress;
use warmlap_core::node::Node;
use warmlap_proto::{Heartbeat, ServerMessage, server_message};

pub type Outbox = UnboundedSender<Result<ServerMessage, tonic::Status>>;

#[derive(Default)]
pub struct Fleet(Mutex<BTreeMap<String, Member>>);

pub struct Member {
    pub node: Node,
    /// The attempts that it was given and has not reported.
    pub held: BTreeSet<String>,
    pub quarantined: BTreeMap<u32, String>,
    pub heard_at: Instant,
    progress: Option<(String, Progress)>,
    progressed_at: Instant,
    /// Absent once its stream has closed.
    outbox: Option<Outbox>,
}

impl Fleet {
    /// By agent id.
    pub fn members(&self) -> MutexGuard<'_, BTreeMap<String, Member>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A new stream takes the place of the agent's earlier one.
    pub fn join(&self, agent: &str, node: Node, held: Vec<String>, state: Heartbeat, outbox: Outbox) {
        let now = Instant::now();
        let mut member = Member {
            node,
            held: held.into_iter().collect(),
            quarantined: BTreeMap::new(),
            heard_at: now,
            progress: None,
            progressed_at: now,
            outbox: Some(outbox),
        };
        member.hear(state);
        self.members().insert(agent.to_owned(), member);
    }

    pub fn leave(&self, agent: &str, outbox: &Outbox) {
        if let Some(member) = self.members().get_mut(agent) {
            member.outbox.take_if(|current| current.same_channel(outbox));
        }
    }
}

impl Member {
    pub fn hear(&mut self, heartbeat: Heartbeat) {
        let progress = heartbeat.progress().map(|(attempt, progress)| (attempt.to_owned(), progress));
        self.heard_at = Instant::now();
        if progress != self.progress {
            (self.progress, self.progressed_at) = (progress, self.heard_at);
        }
        self.quarantined = heartbeat.quarantined.into_iter().collect();
    }

    /// How far an attempt is, and when that last changed.
    pub fn progress_of(&self, attempt: &str) -> Option<(&Progress, Instant)> {
        self.progress
            .as_ref()
            .filter(|(running, _)| running == attempt)
            .map(|(_, progress)| (progress, self.progressed_at))
    }

    pub fn is_connected(&self) -> bool {
        self.outbox.is_some()
    }

    /// A message to an agent that is away is dropped; its next Hello tells what it really holds.
    pub fn send(&self, kind: server_message::Kind) {
        self.outbox.iter().for_each(|outbox| drop(outbox.send(Ok(ServerMessage { kind: Some(kind.clone()) }))));
    }

    /// Ends the stream of an agent that has gone silent, so that it is offered no work.
    pub fn hang_up(&mut self) {
        if let Some(outbox) = self.outbox.take() {
            drop(outbox.send(Err(tonic::Status::unavailable("no heartbeat arrived in time"))));
        }
    }
}
