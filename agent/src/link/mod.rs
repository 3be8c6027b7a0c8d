//! The agent's connection to the server. Work goes on while it is down, and results wait in the spool.

mod client;
mod shift;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use futures_util::StreamExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::{Code, Status};
use warmlap_proto::server_message::Kind;
use warmlap_proto::{AgentMessage, BlockReport, HEARTBEAT_INTERVAL, Heartbeat, Hello, agent_message};

pub use client::Server;
pub use shift::Shift;

use crate::Agent;
use crate::spool::Entry;
use client::Client;

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// Progress changes with every request; the server hears of it no more often than this.
const SHORTEST_GAP: Duration = Duration::from_millis(200);

struct Link {
    agent: Arc<Agent>,
    client: Client,
    /// The attempts that are running or undelivered, each with the means to stop it.
    held: watch::Sender<BTreeMap<String, CancellationToken>>,
    state: watch::Sender<State>,
    workers: TaskTracker,
    shutdown: CancellationToken,
}

struct State {
    heartbeat: Heartbeat,
    interval: Duration,
    ends_at: Option<Instant>,
}

pub async fn serve(agent: Arc<Agent>, server: &Server, shift: Shift) -> anyhow::Result<()> {
    let undelivered = Entry::undelivered(&agent.dir.join("spool"))?;
    let link = Arc::new(Link {
        client: Client::new(server, &agent.id)?,
        agent,
        held: watch::Sender::default(),
        state: watch::Sender::new(State {
            heartbeat: Heartbeat::default(),
            interval: HEARTBEAT_INTERVAL,
            ends_at: shift.ends_at,
        }),
        workers: TaskTracker::new(),
        shutdown: CancellationToken::new(),
    });
    for (entry, report) in undelivered {
        link.hold(&entry.attempt);
        let link_of_worker = link.clone();
        link.workers.spawn(async move { link_of_worker.deliver(Some(entry), report).await });
    }
    let refusal = tokio::select! {
        () = link.await_end_of(&shift) => None,
        refusal = link.stay_connected(&server.url) => Some(refusal),
    };
    link.shutdown.cancel();
    link.workers.close();
    link.workers.wait().await;
    refusal.map_or(Ok(()), |refusal| Err(anyhow!("{} refused this agent: {}", server.url, refusal.message())))
}

/// With its causes, since "transport error" alone does not tell a bad certificate from a closed port.
fn explain(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}

impl Link {
    /// The means to stop the attempt, unless it is held already.
    fn hold(&self, attempt: &str) -> Option<CancellationToken> {
        let cancel = self.shutdown.child_token();
        let is_new = self.held.send_if_modified(|held| {
            !held.contains_key(attempt) && held.insert(attempt.to_owned(), cancel.clone()).is_none()
        });
        is_new.then_some(cancel)
    }

    /// Returns only with a refusal that trying again would not cure.
    async fn stay_connected(self: &Arc<Self>, server: &str) -> Status {
        let mut delay = FIRST_RETRY;
        loop {
            let Err(status) = self.converse(&mut delay).await;
            use Code::*;
            if matches!(
                status.code(),
                Unauthenticated | PermissionDenied | FailedPrecondition | InvalidArgument | Aborted
            ) {
                return status;
            }
            tracing::warn!("no connection to {server} ({}); trying again in {delay:.1?}", explain(&status));
            // Jitter keeps a fleet from returning all at once.
            tokio::time::sleep(delay.mul_f64(rand::random_range(0.5..1.0))).await;
            delay = LONGEST_RETRY.min(delay * 2);
        }
    }

    fn heartbeat(&self, state: &State) -> Heartbeat {
        Heartbeat {
            quarantined: self.agent.gpus.quarantined().into_iter().collect(),
            trouble: self.agent.disk_trouble(),
            seconds_left: state.ends_at.map(|end| end.saturating_duration_since(Instant::now()).as_secs_f64()),
            ..state.heartbeat.clone()
        }
    }

    async fn converse(self: &Arc<Self>, delay: &mut Duration) -> Result<std::convert::Infallible, Status> {
        let (held, node) = (self.held.borrow().keys().cloned().collect(), &self.agent.node);
        let hello = agent_message::Kind::Hello(Hello::new(node, held, self.heartbeat(&self.state.borrow())));
        let beats = futures_util::stream::unfold((self.clone(), self.state.subscribe()), async |(link, mut state)| {
            tokio::time::sleep(SHORTEST_GAP).await;
            let interval = state.borrow().interval.saturating_sub(SHORTEST_GAP);
            drop(tokio::time::timeout(interval, state.changed()).await);
            let beat = link.heartbeat(&state.borrow_and_update());
            Some((agent_message::Kind::Heartbeat(beat), (link, state)))
        });
        let messages = futures_util::stream::iter([hello]).chain(beats).map(|kind| AgentMessage { kind: Some(kind) });
        let mut inbox = self.client.link(messages).await?;
        loop {
            match inbox.message().await?.ok_or_else(|| Status::unavailable("the server closed the stream"))?.kind {
                Some(Kind::Welcome(welcome)) => {
                    tracing::info!(
                        "connected as {}, with {}",
                        node.name,
                        warmlap_core::text::count(node.gpus.len(), "GPU")
                    );
                    self.state
                        .send_modify(|state| state.interval = Duration::from_millis(welcome.heartbeat_millis.into()));
                    *delay = FIRST_RETRY;
                }
                Some(Kind::Assign(assign)) => {
                    if let Some(cancel) = self.hold(&assign.attempt) {
                        self.workers.spawn(self.clone().work(assign, cancel));
                    }
                }
                // If it is not held, it never came or its report crossed this stream's Hello. Either way it is over.
                Some(Kind::Cancel(cancel)) => match self.hold(&cancel.attempt) {
                    Some(_) => {
                        let link = self.clone();
                        self.workers
                            .spawn(async move { link.deliver(None, BlockReport::abandoned(&cancel.attempt, 0)).await });
                    }
                    None => self.held.borrow().get(&cancel.attempt).into_iter().for_each(CancellationToken::cancel),
                },
                None => {}
            }
        }
    }
}
