//! The one loop that moves sessions on: it asks the planner, applies the answer, and hands out blocks.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::sync::oneshot;
use uuid::Uuid;
use warmlap_core::api::Status;
use warmlap_core::history::{Block, History};
use warmlap_core::planner::{self, Step, Stop, StopReason};
use warmlap_core::report::Report;
use warmlap_proto::server_message::Kind;
use warmlap_proto::{Assign, Cancel};

use crate::store::{Elapsed, Lease, StoredSession};
use crate::{App, placement};

const TICK: Duration = Duration::from_secs(1);

/// A longer gap between passes means that the server was frozen, which is downtime.
const LONGEST_STEP: Duration = Duration::from_secs(10);

pub struct Reconciler {
    app: Arc<App>,
    lease: Duration,
    ignored: Vec<Uuid>,
    /// Agents get a whole lease from now to come back.
    started_at: Instant,
    clocked_at: HashMap<Uuid, Instant>,
    /// The latest question to the planner for each session. Other sessions go on while it thinks.
    thoughts: HashMap<Uuid, Thought>,
}

struct Thought {
    revision: u32,
    attempts: usize,
    answer: oneshot::Receiver<Step>,
}

impl Reconciler {
    pub fn new(app: Arc<App>, lease: Duration, ignored: Vec<Uuid>) -> Self {
        Self { app, lease, ignored, started_at: Instant::now(), clocked_at: HashMap::new(), thoughts: HashMap::new() }
    }

    pub async fn run(mut self) -> Infallible {
        loop {
            if let Err(error) = self.pass().await {
                tracing::error!("cannot move sessions on, and will try again: {error:#}");
            }
            drop(tokio::time::timeout(TICK, self.app.changed.notified()).await);
        }
    }

    async fn pass(&mut self) -> anyhow::Result<()> {
        let mut ids = self.app.store.unfinished_sessions().await?;
        ids.retain(|id| !self.ignored.contains(id));
        self.clocked_at.retain(|id, _| ids.contains(id));
        self.thoughts.retain(|id, _| ids.contains(id));
        for member in self.app.fleet.members().values_mut().filter(|member| member.heard_at.elapsed() > self.lease) {
            member.hang_up();
        }
        let mut wanted = BTreeSet::new();
        let mut has_failed = false;
        for id in ids {
            match self.reconcile(id).await {
                Ok(lease) => wanted.extend(lease),
                // One session that cannot be read must not hold up the others.
                Err(error) => {
                    has_failed = true;
                    tracing::error!(session = %id, "cannot move the session on, and will try again: {error:#}");
                }
            }
        }
        for member in self.app.fleet.members().values().filter(|_| !has_failed) {
            member
                .held
                .difference(&wanted)
                .for_each(|attempt| member.send(Kind::Cancel(Cancel { attempt: attempt.clone() })));
        }
        Ok(())
    }

    /// Takes a session as far as it can go now. Returns the attempts that should keep running.
    async fn reconcile(&mut self, id: Uuid) -> anyhow::Result<Vec<String>> {
        let app = self.app.clone();
        let mut is_clocked = false;
        loop {
            let mut session = app.store.session(id).await?.context("the session is gone")?;
            if !std::mem::replace(&mut is_clocked, true) {
                self.advance_clocks(&mut session).await?;
            }
            if let Some(lease) = session.open.iter().find(|lease| self.is_lost(lease, session.stop.is_some())) {
                if app.store.lose(&lease.attempt).await? {
                    tracing::warn!(session = %id, "an agent was lost, and its block does not count");
                }
                continue;
            }
            if session.stop.is_some() {
                // The report waits for the engine to be down, so that a finished session has nothing running.
                if session.open.is_empty() {
                    self.finish(session).await?;
                }
                return Ok(Vec::new());
            }
            let session = Arc::new(session);
            match planner::interruption(&session.spec, &session.history).map_or_else(|| self.plan(&session), Step::Stop)
            {
                Step::Stop(stop) => app.store.stop(id, &self.with_circumstances(stop, &session)).await?,
                Step::Start(block) => app.store.enqueue(id, session.history.attempts.len(), &block).await?,
                Step::Wait => {
                    if let Some((lease, attempt)) = session.open.last().zip(session.history.queued()) {
                        self.dispatch(&session, lease, &attempt.block).await?;
                    }
                    return Ok(session.open.iter().map(|lease| lease.attempt.clone()).collect());
                }
            }
        }
    }

    /// The planner's answer if it has one for the session as it is. Otherwise it is asked, off the async threads.
    fn plan(&mut self, session: &Arc<StoredSession>) -> Step {
        let (revision, attempts) = (session.revision, session.history.attempts.len());
        if let Some(thought) =
            self.thoughts.get_mut(&session.id).filter(|t| (t.revision, t.attempts) == (revision, attempts))
        {
            return thought.answer.try_recv().unwrap_or(Step::Wait);
        }
        let free_node = session.history.attempts.last().and_then(|last| {
            let members = self.app.fleet.members();
            placement::choose(session, last.block.gpus, None, &members)
                .ok()
                .map(|agent| members[agent].node.name.clone())
        });
        if session.open.is_empty() || free_node.is_some() && planner::has_room(&session.spec, &session.history) {
            let ((tell, answer), app, session) = (oneshot::channel(), self.app.clone(), session.clone());
            self.thoughts.insert(session.id, Thought { revision, attempts, answer });
            tokio::task::spawn_blocking(move || {
                // A bug in the planner ends one session with a reason, rather than the server.
                let planned =
                    std::panic::catch_unwind(|| planner::plan(&session.spec, &session.history, free_node.as_deref()));
                drop(tell.send(planned.unwrap_or_else(|_| {
                    Step::Stop(StopReason::InternalError.because("the planner failed; the server's log says where"))
                })));
                app.changed.notify_one();
            });
        }
        Step::Wait
    }

    async fn advance_clocks(&mut self, session: &mut StoredSession) -> anyhow::Result<()> {
        let now = Instant::now();
        let Some(since) = self.clocked_at.insert(session.id, now) else { return Ok(()) };
        let progress = |lease: &Lease| {
            let members = self.app.fleet.members();
            members.get(lease.agent.as_ref()?)?.progress_of(&lease.attempt).map(|(progress, at)| (progress.job, at))
        };
        let started = session.open.iter().zip(session.history.open()).map(|(lease, attempt)| {
            let latest = progress(lease).map_or(0, |(number, _)| number);
            (lease.attempt.clone(), attempt.block.jobs.iter().filter(|job| job.number <= latest).count() as u32)
        });
        let elapsed = Elapsed {
            session: session.id,
            seconds: (now - since).min(LONGEST_STEP).as_secs_f64(),
            has_started: Status::of(&session.history, false) == Status::Running,
            has_progressed: session.open.iter().filter_map(progress).any(|(_, at)| at > since),
            jobs_started: started.collect(),
        };
        self.app.store.advance_clocks(&elapsed).await?;
        *session = self.app.store.session(session.id).await?.context("the session is gone")?;
        Ok(())
    }

    fn is_lost(&self, lease: &Lease, is_stopping: bool) -> bool {
        let Some(agent) = &lease.agent else { return false };
        match self.app.fleet.members().get(agent) {
            Some(member) if member.is_connected() => !member.held.contains(&lease.attempt),
            away => is_stopping || away.map_or(self.started_at, |member| member.heard_at).elapsed() > self.lease,
        }
    }

    /// Says what a block was waiting for or stuck in when time ran out, which the planner cannot see.
    fn with_circumstances(&self, mut stop: Stop, session: &StoredSession) -> Stop {
        let members = self.app.fleet.members();
        let circumstance =
            session.open.iter().zip(session.history.open()).find_map(|(lease, attempt)| match &lease.agent {
                None => placement::choose(session, attempt.block.gpus, None, &members).err(),
                Some(agent) => {
                    let member = members.get(agent)?;
                    let (progress, _) = member.progress_of(&lease.attempt)?;
                    Some(
                        format!(
                            "job {} was in {} on {}: {}",
                            progress.job,
                            progress.stage.in_words(),
                            member.node.name,
                            progress.detail
                        )
                        .trim_end_matches([':', ' '])
                        .to_owned(),
                    )
                }
            });
        if let Some(circumstance) = circumstance.filter(|_| stop.reason != StopReason::Cancelled) {
            stop.detail = format!("{} ({circumstance})", stop.detail);
        }
        stop
    }

    async fn dispatch(&self, session: &StoredSession, lease: &Lease, block: &Block) -> anyhow::Result<()> {
        let (agent, node) = {
            let members = self.app.fleet.members();
            let Ok(agent) = placement::choose(session, block.gpus, block.preferred_node.as_deref(), &members) else {
                return Ok(());
            };
            (agent.to_owned(), members[agent].node.clone())
        };
        if self.app.store.lease(&lease.attempt, &agent, &node).await?
            && let Some(member) = self.app.fleet.members().get_mut(&agent)
        {
            tracing::info!(session = %session.id, node = node.name, "{}", session.spec.secret_values().mask(&block.reason));
            member.held.insert(lease.attempt.clone());
            member.send(Kind::Assign(Assign::new(&lease.attempt, &session.spec.assignment(block))));
        }
        Ok(())
    }

    async fn finish(&self, session: StoredSession) -> anyhow::Result<()> {
        let (id, data) = (session.id, self.app.data.clone());
        let json = tokio::task::spawn_blocking(move || {
            let build =
                |history: &History| Report::build(&id.to_string(), &session.spec, history, session.stop.as_ref());
            let report = std::panic::catch_unwind(|| build(&session.history)).unwrap_or_else(|_| {
                let mut bare = build(&History::default());
                bare.warnings
                    .push("warmlap could not read this session's results; they are still in the database".to_owned());
                bare
            });
            let json = serde_json::to_string_pretty(&report)?;
            if let Err(error) = data.save_final_report(id, &json) {
                tracing::warn!(session = %id, "cannot save final.json, so the report is only in the database: {error:#}");
            }
            anyhow::Ok(json)
        });
        self.app.store.finish(id, &json.await??).await?;
        tracing::info!(session = %id, "finished");
        Ok(())
    }
}
