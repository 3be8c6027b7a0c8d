//! The one loop that moves sessions on: it asks the planner, applies the answer, and hands out blocks.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use uuid::Uuid;
use warmlap_core::api::Status;
use warmlap_core::history::History;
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
}

impl Reconciler {
    pub fn new(app: Arc<App>, lease: Duration, ignored: Vec<Uuid>) -> Self {
        Self { app, lease, ignored, started_at: Instant::now(), clocked_at: HashMap::new() }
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

    /// Takes a session as far as it can go now. Returns the attempt that should keep running.
    async fn reconcile(&mut self, id: Uuid) -> anyhow::Result<Option<String>> {
        let app = self.app.clone();
        let mut is_clocked = false;
        loop {
            let mut session = app.store.session(id).await?.context("the session is gone")?;
            if !std::mem::replace(&mut is_clocked, true) {
                self.advance_clocks(&mut session).await?;
            }
            let open = session.open.clone();
            if let Some(lease) = open.as_ref().filter(|lease| self.is_lost(lease, session.stop.is_some())) {
                if app.store.lose(&lease.attempt).await? {
                    tracing::warn!(session = %id, "an agent was lost, and its block does not count");
                }
                continue;
            }
            if session.stop.is_some() {
                // The report waits for the engine to be down, so that a finished session has nothing running.
                return if open.is_none() { self.finish(session).await.map(|()| None) } else { Ok(None) };
            }
            let session = Arc::new(session);
            match (plan(session.clone()).await, open) {
                (Step::Stop(stop), open) => {
                    app.store.stop(id, &self.with_circumstances(stop, &session, open.as_ref())).await?
                }
                (Step::Start(block), _) => app.store.enqueue(id, session.history.attempts.len(), &block).await?,
                (Step::Wait, Some(lease)) if lease.agent.is_none() => return self.dispatch(&session, lease).await,
                (Step::Wait, open) => return Ok(open.map(|lease| lease.attempt)),
            }
        }
    }

    async fn advance_clocks(&mut self, session: &mut StoredSession) -> anyhow::Result<()> {
        let now = Instant::now();
        let Some(since) = self.clocked_at.insert(session.id, now) else { return Ok(()) };
        let progress = session.open.as_ref().and_then(|lease| {
            let members = self.app.fleet.members();
            members.get(lease.agent.as_ref()?)?.progress_of(&lease.attempt).map(|(progress, at)| (progress.job, at))
        });
        let jobs = session.history.open().map_or(&[][..], |attempt| &attempt.block.jobs);
        let elapsed = Elapsed {
            session: session.id,
            seconds: (now - since).min(LONGEST_STEP).as_secs_f64(),
            has_started: Status::of(&session.history, false) == Status::Running,
            has_progressed: progress.is_some_and(|(_, at)| at > since),
            jobs_started: jobs.iter().filter(|job| progress.is_some_and(|(number, _)| job.number <= number)).count()
                as u32,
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
    fn with_circumstances(&self, mut stop: Stop, session: &StoredSession, open: Option<&Lease>) -> Stop {
        let members = self.app.fleet.members();
        let circumstance = open.zip(session.history.open()).and_then(|(lease, attempt)| match &lease.agent {
            None => placement::choose(session, &attempt.block, &members).err(),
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

    async fn dispatch(&self, session: &StoredSession, lease: Lease) -> anyhow::Result<Option<String>> {
        let block = &session.history.open().context("a queued attempt is open")?.block;
        let (agent, node) = {
            let members = self.app.fleet.members();
            let Ok(agent) = placement::choose(session, block, &members) else { return Ok(None) };
            (agent.to_owned(), members[agent].node.clone())
        };
        if self.app.store.lease(&lease.attempt, &agent, &node).await?
            && let Some(member) = self.app.fleet.members().get_mut(&agent)
        {
            tracing::info!(session = %session.id, node = node.name, "{}", session.spec.secret_values().mask(&block.reason));
            member.held.insert(lease.attempt.clone());
            member.send(Kind::Assign(Assign::new(&lease.attempt, &session.spec.assignment(block))));
        }
        Ok(Some(lease.attempt))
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

/// Off the async threads, and a bug in the planner ends one session with a reason rather than the server.
async fn plan(session: Arc<StoredSession>) -> Step {
    let planned = tokio::task::spawn_blocking(move || planner::plan(&session.spec, &session.history)).await;
    planned
        .unwrap_or_else(|panic| Step::Stop(StopReason::InternalError.because(format!("the planner failed: {panic}"))))
}
