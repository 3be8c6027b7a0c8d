//! An agent that has connected since the server started.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;
use warmlap_core::job::Progress;
use warmlap_core::node::Node;
use warmlap_proto::{Cancel, Heartbeat, ServerMessage, server_message};

pub type Outbox = UnboundedSender<Result<ServerMessage, tonic::Status>>;

/// Faults in a row that take an agent out of use.
const MOST_STRIKES: u32 = 3;

/// Each further fault doubles it, up to about an hour.
const FIRST_QUARANTINE: Duration = Duration::from_secs(60);
const MOST_DOUBLINGS: u32 = 6;

pub struct Member {
    pub node: Node,
    pub hardware: String,
    /// The attempts that it has and has not reported.
    pub held: BTreeSet<String>,
    /// Its last heartbeat, less the progress.
    pub state: Heartbeat,
    /// By attempt, with the time at which the stage began.
    pub progress: BTreeMap<String, (Progress, Instant)>,
    /// In time that the server has lived through, so that a frozen server loses no agent.
    pub silence: Duration,
    pub record: Record,
    /// Absent once its stream has closed.
    pub(super) outbox: Option<Outbox>,
}

/// How an agent's latest blocks went.
#[derive(Clone, Default)]
pub struct Record {
    pub strikes: u32,
    last_fault: Option<(String, Instant)>,
}

impl Record {
    pub fn note(&mut self, fault: Option<String>) {
        self.strikes = if fault.is_some() { self.strikes + 1 } else { 0 };
        self.last_fault = fault.map(|fault| (fault, Instant::now()));
    }

    pub fn quarantine(&self) -> Option<String> {
        let (fault, at) = self.last_fault.as_ref()?;
        let term = FIRST_QUARANTINE * (1 << self.strikes.checked_sub(MOST_STRIKES)?.min(MOST_DOUBLINGS));
        let left = warmlap_core::units::clock(term.checked_sub(at.elapsed())?.as_secs_f64());
        Some(format!("is quarantined for another {left} after {} faults in a row; the last: {fault}", self.strikes))
    }
}

impl Member {
    pub fn new(node: Node, held: Vec<String>, outbox: Outbox) -> Self {
        Self {
            hardware: node.hardware(),
            node,
            held: held.into_iter().collect(),
            state: Heartbeat::default(),
            progress: BTreeMap::new(),
            silence: Duration::ZERO,
            record: Record::default(),
            outbox: Some(outbox),
        }
    }

    /// Returns the attempts that have moved on.
    pub(super) fn hear(&mut self, mut heartbeat: Heartbeat) -> Vec<String> {
        let (earlier, mut moved) = (std::mem::take(&mut self.progress), Vec::new());
        for (attempt, progress) in heartbeat.take_progress() {
            let before = earlier.get(&attempt);
            if before.is_none_or(|(before, _)| *before != progress) {
                moved.push(attempt.clone());
            }
            let same_stage = before.filter(|(before, _)| (before.job, before.stage) == (progress.job, progress.stage));
            self.progress.insert(attempt, (progress, same_stage.map_or_else(Instant::now, |(_, since)| *since)));
        }
        (self.state, self.silence) = (heartbeat, Duration::ZERO);
        moved
    }

    pub fn is_connected(&self) -> bool {
        self.outbox.is_some()
    }

    /// A message to an agent that is away is dropped; its next Hello tells what it really holds.
    pub fn send(&self, kind: server_message::Kind) {
        if let Some(outbox) = &self.outbox {
            drop(outbox.send(Ok(ServerMessage { kind: Some(kind) })));
        }
    }

    pub fn cancel(&self, attempt: &str) {
        self.send(server_message::Kind::Cancel(Cancel { attempt: attempt.to_owned() }));
    }

    pub fn hang_up(&mut self, why: tonic::Status) {
        if let Some(outbox) = self.outbox.take() {
            drop(outbox.send(Err(why)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_faults_in_a_row_quarantine_and_each_further_one_doubles_the_term() {
        let mut record = Record::default();
        let terms = [true, true, false, true, true, true, true].map(|is_fault| {
            record.note(is_fault.then(|| "no port".to_owned()));
            record.quarantine().map(|reason| reason["is quarantined for another ".len()..][..6].to_owned())
        });
        assert_eq!(
            terms.each_ref().map(Option::as_deref),
            [None, None, None, None, None, Some("1m 00s"), Some("2m 00s")]
        );
    }
}
