//! The agent's connection to the server. Work goes on while it is down, and results wait in the spool.

mod client;
mod worker;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::anyhow;
use futures_util::StreamExt;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};
use warmlap_proto::{AgentMessage, Assign, HEARTBEAT_INTERVAL, Heartbeat, Hello, agent_message, server_message};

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
    held: Mutex<BTreeMap<String, CancellationToken>>,
    state: watch::Sender<Heartbeat>,
    shutdown: CancellationToken,
}

pub async fn serve(agent: Arc<Agent>, server: &str, token: &str, shutdown: CancellationToken) -> anyhow::Result<()> {
    let client = Client::new(server, token, &agent.id)?;
    let undelivered = Entry::undelivered(&agent.dir.join("spool"))?;
    let held = undelivered.iter().map(|(entry, _)| (entry.attempt.clone(), CancellationToken::new())).collect();
    let link = Arc::new(Link {
        agent,
        client,
        held: Mutex::new(held),
        state: watch::Sender::default(),
        shutdown: shutdown.child_token(),
    });
    let (assigned, queue) = mpsc::unbounded_channel();
    let worker = tokio::spawn(link.clone().work(undelivered, queue));
    let ended = link.shutdown.run_until_cancelled(link.stay_connected(server, assigned)).await;
    link.shutdown.cancel();
    worker.await?;
    ended.map_or(Ok(()), |refusal| Err(anyhow!("{server} refused this agent: {}", refusal.message())))
}

impl Link {
    fn held(&self) -> MutexGuard<'_, BTreeMap<String, CancellationToken>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns only with a refusal that trying again would not cure.
    async fn stay_connected(&self, server: &str, assigned: mpsc::UnboundedSender<Assign>) -> Status {
        let mut delay = FIRST_RETRY;
        loop {
            let Err(status) = self.converse(&assigned, &mut delay).await;
            if [Code::Unauthenticated, Code::PermissionDenied, Code::FailedPrecondition, Code::InvalidArgument]
                .contains(&status.code())
            {
                return status;
            }
            tracing::warn!("no connection to {server} ({}); trying again in {delay:.1?}", status.message());
            // Jitter keeps a fleet from returning all at once.
            tokio::time::sleep(delay.mul_f64(rand::random_range(0.5..1.0))).await;
            delay = LONGEST_RETRY.min(delay * 2);
        }
    }

    async fn converse(
        &self,
        assigned: &mpsc::UnboundedSender<Assign>,
        delay: &mut Duration,
    ) -> Result<std::convert::Infallible, Status> {
        let held = self.held().keys().cloned().collect();
        let hello = agent_message::Kind::Hello(Hello::new(
            &self.agent.node,
            held,
            heartbeat(&self.agent, &self.state.borrow()),
        ));
        let beats =
            futures_util::stream::unfold((self.agent.clone(), self.state.subscribe()), async |(agent, mut state)| {
                tokio::time::sleep(SHORTEST_GAP).await;
                drop(tokio::time::timeout(HEARTBEAT_INTERVAL, state.changed()).await);
                let beat = heartbeat(&agent, &state.borrow_and_update());
                Some((agent_message::Kind::Heartbeat(beat), (agent, state)))
            });
        let messages = futures_util::stream::iter([hello]).chain(beats).map(|kind| AgentMessage { kind: Some(kind) });
        let mut inbox = self.client.link(messages).await?;
        tracing::info!(
            "connected as {}, with {}",
            self.agent.node.name,
            warmlap_core::text::count(self.agent.node.gpus.len(), "GPU")
        );
        *delay = FIRST_RETRY;
        loop {
            match inbox.message().await?.ok_or_else(|| Status::unavailable("the server closed the stream"))?.kind {
                Some(server_message::Kind::Assign(assign)) => {
                    self.held().insert(assign.attempt.clone(), self.shutdown.child_token());
                    drop(assigned.send(assign));
                }
                Some(server_message::Kind::Cancel(cancel)) => {
                    let running = self.held().get(&cancel.attempt).cloned();
                    match running {
                        Some(running) => running.cancel(),
                        // Its report crossed this stream's Hello; say again that it is over.
                        None => drop(self.client.report(warmlap_proto::BlockReport::new(&cancel.attempt, &[])).await),
                    }
                }
                None => {}
            }
        }
    }
}

fn heartbeat(agent: &Agent, state: &Heartbeat) -> Heartbeat {
    Heartbeat { quarantined: agent.gpus.quarantined().into_iter().collect(), ..state.clone() }
}
