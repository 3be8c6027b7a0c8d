//! The little that is kept in memory of an unfinished session: its place in the queue, its leases and its clocks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use warmlap_core::api::Summary;
use warmlap_core::history::{Block, Clocks};
use warmlap_core::node::Node;
use warmlap_core::schedule::Need;

use crate::store::StoredSession;

/// A longer gap means that the server was frozen, which is downtime.
pub(super) const LONGEST_STEP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Live {
    pub(super) signal: Arc<Notify>,
    /// Whether something has happened since its driver last began a pass.
    pub is_woken: bool,
    pub owner: String,
    pub summary: Option<Summary>,
    pub queued: Option<Queued>,
    pub leases: Vec<Lease>,
    /// What it would run on one more agent.
    pub spare: Option<Need>,
    /// When a job last moved on, in the store's time.
    pub progressed_at: i64,
    pub is_paused: bool,
    pub is_consulting: bool,
    /// Whether it waits for variants when it has nothing to run, which takes from its time budget.
    pub(super) stays_open: bool,
    /// Absent until the session has been read.
    timer: Option<Timer>,
    pub(super) is_held_up: bool,
}

struct Timer {
    clocks: Clocks,
    read_at: Instant,
    most_run_seconds: f64,
    most_waiting_seconds: f64,
}

pub struct Queued {
    pub attempt: String,
    pub need: Need,
    pub jobs: Vec<(u32, String)>,
    pub since: Instant,
    pub reason: Option<String>,
}

/// A block's claim on an agent, from the scheduler's grant until the session has planned its next. Holding on for that
/// long keeps a session's priority from leaking away between its blocks.
pub struct Lease {
    pub attempt: String,
    pub agent: String,
    pub gpus: u32,
    pub is_exclusive: bool,
    /// Their numbers and names.
    pub jobs: Vec<(u32, String)>,
    /// Its span ends with it.
    pub trace: opentelemetry::Context,
}

impl Queued {
    pub(super) fn grant(self, agent: &str, node: &Node) -> Lease {
        Lease {
            attempt: self.attempt,
            agent: agent.to_owned(),
            gpus: self.need.gpus.on(node),
            is_exclusive: self.need.is_exclusive,
            jobs: self.jobs,
            trace: opentelemetry::Context::new(),
        }
    }
}

impl Live {
    pub fn wake(&mut self) {
        self.is_woken = true;
        self.signal.notify_one();
    }

    /// The run clock goes while a block is out, and the queue's while one waits alone.
    pub fn clocks(&mut self) -> Option<Clocks> {
        let timer = self.timer.as_mut()?;
        let seconds = std::mem::replace(&mut timer.read_at, Instant::now()).elapsed().min(LONGEST_STEP).as_secs_f64();
        if !self.leases.is_empty() || self.stays_open && self.queued.is_none() {
            timer.clocks.run_seconds += seconds;
            timer.clocks.waiting_seconds = 0.0;
        } else if self.queued.is_some() && !self.is_held_up {
            timer.clocks.queued_seconds += seconds;
            timer.clocks.waiting_seconds += seconds;
        }
        Some(timer.clocks)
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.timer.as_ref().is_some_and(|Timer { clocks, most_run_seconds, most_waiting_seconds, .. }| {
            clocks.run_seconds >= *most_run_seconds || clocks.waiting_seconds >= *most_waiting_seconds
        })
    }

    pub fn activity(&self) -> &'static str {
        match (self.leases.is_empty(), self.is_paused) {
            (false, _) => "running",
            (true, true) => "paused",
            (true, false) => "waiting",
        }
    }

    /// Forgets the clocks of a session that has finished, so that it starts from the stored ones if it goes on.
    pub fn reset(&mut self) {
        *self = Self { signal: self.signal.clone(), is_woken: self.is_woken, ..Self::default() };
    }

    /// Brings this into line with what is stored.
    pub fn follow(&mut self, session: &StoredSession) {
        let (budget, history) = (&session.spec.budget, &session.history);
        let limit = |seconds| if session.stop.is_some() { f64::MAX } else { seconds };
        self.timer = Some(Timer {
            clocks: self.clocks().unwrap_or(history.clocks),
            read_at: Instant::now(),
            most_run_seconds: limit(budget.time.seconds()),
            most_waiting_seconds: limit(budget.queue.seconds()),
        });
        self.owner.clone_from(&session.owner);
        self.is_paused = history.is_paused;
        self.stays_open = session.spec.stay_open && !history.is_paused;
        let wanted = || session.open().filter(|(open, _)| open.agent.is_some() || !history.is_paused);
        self.leases.retain(|lease| wanted().any(|(open, _)| open.id == lease.attempt));
        self.queued.take_if(|queued| wanted().all(|(open, _)| open.id != queued.attempt));
        for (open, attempt) in wanted() {
            let mut known =
                self.leases.iter().map(|lease| &lease.attempt).chain(self.queued.iter().map(|q| &q.attempt));
            if known.any(|id| *id == open.id) {
                continue;
            }
            let queued = Queued {
                attempt: open.id.clone(),
                need: Need::of(&session.spec, history, &attempt.block),
                jobs: job_names(session, &attempt.block),
                since: Instant::now(),
                reason: None,
            };
            match open.agent.as_ref().zip(attempt.node.as_ref()) {
                Some((agent, node)) => self.leases.push(queued.grant(agent, node)),
                None => self.queued = Some(queued),
            }
        }
    }
}

fn job_names(session: &StoredSession, block: &Block) -> Vec<(u32, String)> {
    block.jobs.iter().map(|job| (job.number, session.mask(&job.name))).collect()
}
