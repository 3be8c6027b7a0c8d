//! Keeps the board's time, and carries out its orders.

use std::collections::{HashMap, HashSet};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;
use tonic::Status;
use uuid::Uuid;
use warmlap_core::api::Summary;
use warmlap_core::fleet::{Board, Dismissal, Order};
use warmlap_proto::server_message::Kind;
use warmlap_proto::{Cancel, Relay, ServerMessage};

use crate::store::now;

pub type Outbox = UnboundedSender<Result<ServerMessage, Status>>;

pub struct Switchboard(Mutex<Lines>);

struct Lines {
    board: Board,
    advanced_at: Instant,
    /// By `TOKEN/AGENT`, so that one token cannot speak for another's agents.
    streams: HashMap<String, Outbox>,
    drivers: HashMap<Uuid, DriverHandle>,
}

#[derive(Default)]
pub struct DriverHandle {
    pub signal: Arc<Notify>,
    /// Whether something has happened since the driver last began a pass.
    pub is_woken: bool,
    pub summary: Option<Summary>,
    /// When a job last moved on, in the store's time.
    pub progressed_at: i64,
}

/// The board at this moment. Its orders are carried out when it is dropped.
pub struct LockedBoard<'a>(MutexGuard<'a, Lines>);

impl Switchboard {
    pub fn new(board: Board) -> Self {
        Self(Mutex::new(Lines { board, advanced_at: Instant::now(), streams: HashMap::new(), drivers: HashMap::new() }))
    }

    pub fn lock(&self) -> LockedBoard<'_> {
        let (mut lines, now) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        let elapsed = now - std::mem::replace(&mut lines.advanced_at, now);
        lines.board.advance(elapsed);
        LockedBoard(lines)
    }
}

impl LockedBoard<'_> {
    pub fn driver(&self, id: Uuid) -> Option<&DriverHandle> {
        self.0.drivers.get(&id)
    }

    /// For the driver itself, and for whoever starts it.
    pub fn own_handle(&mut self, id: Uuid) -> &mut DriverHandle {
        self.0.drivers.entry(id).or_default()
    }

    pub fn remove_driver(&mut self, id: Uuid) {
        self.0.drivers.remove(&id);
    }

    /// A session of an earlier `tune` has no driver, and gets none from this.
    pub fn wake(&mut self, id: Uuid) {
        if let Some(driver) = self.0.drivers.get_mut(&id) {
            driver.is_woken = true;
            driver.signal.notify_one();
        }
    }

    /// Takes the place of the agent's earlier stream.
    pub fn connect(&mut self, agent: &str, outbox: Outbox) {
        self.hang_up(
            agent,
            Status::aborted(
                "another agent has connected with the same token and data folder; give each agent its own --data-dir",
            ),
        );
        self.0.streams.insert(agent.to_owned(), outbox);
    }

    pub fn is_current(&self, agent: &str, outbox: &Outbox) -> bool {
        self.0.streams.get(agent).is_some_and(|current| current.same_channel(outbox))
    }

    pub fn send(&self, agent: &str, kind: Kind) {
        self.0.streams.get(agent).map(|outbox| outbox.send(Ok(ServerMessage { kind: Some(kind) })));
    }

    pub fn hang_up(&mut self, agent: &str, why: Status) {
        self.0.streams.remove(agent).map(|outbox| outbox.send(Err(why)));
        self.leave(agent);
    }

    /// The ids of those that agents are connected with.
    pub fn connected_tokens(&self) -> Vec<String> {
        let tokens: HashSet<&str> = self.0.streams.keys().filter_map(|agent| Some(agent.split_once('/')?.0)).collect();
        tokens.into_iter().map(str::to_owned).collect()
    }

    pub fn hang_up_tokens(&mut self, tokens: &HashSet<String>) {
        let has_ended = |agent: &&String| agent.split_once('/').is_some_and(|(token, _)| tokens.contains(token));
        for agent in self.0.streams.keys().filter(has_ended).cloned().collect::<Vec<_>>() {
            self.hang_up(&agent, Status::unauthenticated("its token has expired or been revoked"));
        }
    }
}

impl Drop for LockedBoard<'_> {
    fn drop(&mut self) {
        for order in std::mem::take(&mut self.orders) {
            match order {
                Order::Wake(id) => self.wake(id),
                Order::Progressed(id) => self.0.drivers.get_mut(&id).into_iter().for_each(|d| d.progressed_at = now()),
                Order::Cancel { agent, attempt } => self.send(&agent, Kind::Cancel(Cancel { attempt })),
                Order::Relay { agent, attempt, news } => self.send(&agent, Kind::Relay(Relay::new(attempt, news))),
                Order::Dismiss { agent, why: Dismissal::Silent } => {
                    self.hang_up(&agent, Status::unavailable("no heartbeat arrived in time"));
                }
                Order::Dismiss { agent, why: Dismissal::Outdated } => {
                    let advice = "the server is newer, and has all of this agent's results; upgrade the agent";
                    self.hang_up(&agent, Status::failed_precondition(advice));
                }
                Order::Warn(warning) => tracing::warn!("{warning}"),
            }
        }
    }
}

impl Deref for LockedBoard<'_> {
    type Target = Board;

    fn deref(&self) -> &Board {
        &self.0.board
    }
}

impl DerefMut for LockedBoard<'_> {
    fn deref_mut(&mut self) -> &mut Board {
        &mut self.0.board
    }
}
