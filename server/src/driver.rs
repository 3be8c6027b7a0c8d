//! Moves one session on: asks the planner, stores its answer, and sends blocks to the agents that the board grants.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry::KeyValue;
use opentelemetry::trace::{TraceContextExt, Tracer};
use tokio::sync::Notify;
use uuid::Uuid;
use warmlap_core::advisor::Question;
use warmlap_core::api::Summary;
use warmlap_core::history::History;
use warmlap_core::planner::{self, Situation, Step, Stop, StopReason};
use warmlap_core::recipe::Recipe;
use warmlap_core::report::Report;
use warmlap_core::schedule::Need;
use warmlap_proto::Assign;
use warmlap_proto::server_message::Kind;

use crate::board::Standing;
use crate::store::{StoredSession, now, rfc3339};
use crate::{App, advisor};

const RETRY: Duration = Duration::from_secs(2);

enum Flow {
    /// Until something happens.
    Wait,
    /// The stored session is no longer the one that was read.
    Reload,
    Finished,
}

pub async fn drive(app: Arc<App>, id: Uuid, signal: Arc<Notify>) {
    loop {
        match pass(&app, id).await {
            Ok(Flow::Reload) => {}
            // A grant that was taken up within the pass has left its signal behind.
            Ok(Flow::Wait) => {
                while !app.board().live(id).is_woken {
                    signal.notified().await;
                }
            }
            Ok(Flow::Finished) => {
                let mut board = app.board();
                board.live(id).reset();
                board.schedule();
                if !board.live(id).is_woken {
                    return drop(board.sessions.remove(&id));
                }
            }
            Err(error) => {
                tracing::error!(session = %id, "cannot move the session on, and will try again: {error:#}");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

async fn pass(app: &Arc<App>, id: Uuid) -> anyhow::Result<Flow> {
    let _turn = app.passes.acquire().await?;
    app.board().live(id).is_woken = false;
    let session = match app.load(id).await {
        Ok(Some(session)) if !session.is_finished => session,
        Ok(_) => return Ok(Flow::Finished),
        Err(error @ sqlx::Error::Decode(_)) => {
            let stop = StopReason::InternalError.because(format!("the stored session cannot be read: {error}"));
            tracing::error!(session = %id, "{}", stop.detail);
            return Ok(app.store.give_up(id, &stop).await.map(|()| Flow::Finished)?);
        }
        Err(error) => return Err(error.into()),
    };
    Pass { app, session: Arc::new(session) }.run().await
}

struct Pass<'a> {
    app: &'a Arc<App>,
    /// Shared only while the planner thinks.
    session: Arc<StoredSession>,
}

impl Pass<'_> {
    async fn run(mut self) -> anyhow::Result<Flow> {
        let (app, id) = (self.app, self.session.id);
        if self.tend_leases().await? {
            return Ok(Flow::Reload);
        }
        if let Some(stop) = self.session.stop.clone() {
            self.publish();
            // The report waits for the engine to be down, so that a finished session has nothing running.
            return if self.session.open().next().is_none() { self.finish(stop).await } else { Ok(Flow::Wait) };
        }
        if self.session.spec.awaits_recipes
            && let Some(Some(key)) =
                self.aside(|session| Situation::new(&session.spec, &session.history).recipes_due()).await?
        {
            return Ok(app.store.give_recipes(id, &key).await.map(|()| Flow::Reload)?);
        }
        loop {
            match self.plan().await? {
                Step::Stop(mut stop) => {
                    let circumstance = app.board().circumstance(id).filter(|_| stop.reason != StopReason::Cancelled);
                    if let Some(circumstance) = circumstance.filter(|_| self.session.open().next().is_some()) {
                        stop.detail = format!("{} ({circumstance})", stop.detail);
                    }
                    app.store.stop(&self.session, &stop).await?;
                    return Ok(Flow::Reload);
                }
                Step::Start(block) => {
                    if !app.store.enqueue(Arc::make_mut(&mut self.session), block).await? {
                        return Ok(Flow::Reload);
                    }
                }
                Step::Wait => {}
            }
            self.publish();
            match self.dispatch().await? {
                Some(true) => {}
                Some(false) => return Ok(Flow::Reload),
                None => break,
            }
        }
        let summary = self.aside(|session| Summary::of(&session.spec, &session.history, None)).await?;
        app.board().live(id).summary = summary;
        self.seek_advice().await
    }

    /// The session goes on meanwhile.
    async fn seek_advice(&self) -> anyhow::Result<Flow> {
        let (app, id) = (self.app, self.session.id);
        if self.session.spec.advisor.is_none() || app.board().live(id).is_consulting {
            return Ok(Flow::Wait);
        }
        let Some(question) = self.aside(|session| Question::of(&session.spec, &session.history)).await? else {
            let stop = StopReason::InternalError.because("the advisor's question failed; the server's log says where");
            return Ok(app.store.stop(&self.session, &stop).await.map(|()| Flow::Reload)?);
        };
        // An answer may have been stored since this pass read the session, and then the next pass decides.
        let mut board = app.board();
        if let Some(question) = question.filter(|_| !board.live(id).is_woken) {
            board.live(id).is_consulting = true;
            tokio::spawn(app.shutdown.clone().run_until_cancelled_owned(advisor::consult(app.clone(), id, question)));
        }
        Ok(Flow::Wait)
    }

    /// Runs core's code off the async threads. `None` if it panics, which must cost one session and not the server.
    async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce(&StoredSession) -> T + Send + 'static,
    ) -> anyhow::Result<Option<T>> {
        let session = self.session.clone();
        Ok(tokio::task::spawn_blocking(move || catch_unwind(AssertUnwindSafe(|| work(&session))).ok()).await?)
    }

    fn publish(&self) {
        let mut board = self.app.board();
        board.live(self.session.id).follow(&self.session);
        board.schedule();
    }

    /// Gives up on agents that are gone, and repeats what one has missed. Returns whether an attempt was lost.
    async fn tend_leases(&self) -> sqlx::Result<bool> {
        let (app, session) = (self.app, &self.session);
        for (index, (open, attempt)) in session.open().enumerate() {
            let Some(agent) = &open.agent else { continue };
            let standing = app.board().standing(agent, &open.id);
            match (standing, session.stop.is_some()) {
                (Standing::Expired, _) | (Standing::Away, true) => {
                    // It may be running them all at this moment, so none of their boots is issued again.
                    let (jobs, why) = (attempt.block.jobs.len() as u32, "its agent went silent");
                    if app.store.lose(&open.id, agent, jobs, session.history.clocks.run_seconds, why).await? {
                        tracing::warn!(session = %session.id, node = attempt.node_name(), "an agent was lost, and its block does not count");
                        app.metrics.losses.add(1, &[]);
                        let mut board = app.board();
                        board.note(agent, Some("it went silent during a block".to_owned()));
                        board.members.get(agent).inspect(|member| member.cancel(&open.id));
                    }
                    return Ok(true);
                }
                (_, true) => drop(app.board().members.get(agent).inspect(|member| member.cancel(&open.id))),
                // An agent reports every block that it has ever had, so one that is still open never reached it.
                (Standing::Missing, _) if app.store.running_attempt(&open.id, agent).await?.is_some() => {
                    self.send(index)
                }
                _ => {}
            }
        }
        Ok(false)
    }

    async fn plan(&self) -> anyhow::Result<Step> {
        let StoredSession { id, spec, history, .. } = &*self.session;
        if let Some(stop) = planner::interruption(spec, history) {
            return Ok(Step::Stop(stop));
        }
        let (is_idle, has_room) = (history.open().next().is_none(), planner::has_room(spec, history));
        let last = history.attempts.last().filter(|_| has_room && !history.is_paused);
        let need = last.map(|last| Need {
            preferred_node: history.node().map(|node| node.name.clone()),
            ..Need::of(spec, history, &last.block)
        });
        let free_node = {
            let mut board = self.app.board();
            let held = board.live(*id).leases.iter().map(|lease| lease.attempt.clone());
            let ended: Vec<String> =
                held.filter(|held| self.session.open().all(|(open, _)| open.id != *held)).collect();
            let free_node = need.as_ref().and_then(|need| board.spare_node(need, &ended));
            board.live(*id).spare = need.filter(|_| free_node.is_none());
            free_node
        };
        if !is_idle && free_node.is_none() {
            return Ok(Step::Wait);
        }
        let started = Instant::now();
        let step =
            self.aside(move |session| planner::plan(&session.spec, &session.history, free_node.as_deref())).await?;
        self.app.metrics.planning.record(started.elapsed().as_secs_f64(), &[]);
        self.app.board().live(*id).spare.take_if(|_| matches!(step, Some(Step::Start(_))));
        Ok(step.unwrap_or_else(|| {
            Step::Stop(StopReason::InternalError.because("the planner failed; the server's log says where"))
        }))
    }

    /// Leases the queued block, if it has been granted an agent. `false` if the session has changed meanwhile.
    async fn dispatch(&mut self) -> sqlx::Result<Option<bool>> {
        let (app, id) = (self.app, self.session.id);
        let granted = self.session.open().enumerate().find(|(_, (open, _))| open.agent.is_none()).and_then(
            |(index, (open, _))| {
                let mut board = app.board();
                let clocks = board.live(id).clocks()?;
                let agent = board.live(id).leases.iter().find(|lease| lease.attempt == open.id)?.agent.clone();
                let node = board.members.get(&agent)?.node.clone();
                Some((index, agent, node, clocks))
            },
        );
        let Some((index, agent, node, clocks)) = granted else { return Ok(None) };
        let session = Arc::make_mut(&mut self.session);
        session.history.clocks = clocks;
        // Whatever else has woken this driver has changed the revision too, or will be seen by the next tick.
        app.board().live(id).is_woken = false;
        let is_leased = app.store.lease(session, &agent, node).await?;
        if is_leased {
            self.send(index);
        }
        Ok(Some(is_leased))
    }

    /// Sends one of the open attempts to its agent, as the start of a trace.
    fn send(&self, index: usize) {
        let session = &self.session;
        let Some((open, attempt)) = session.open().nth(index) else { return };
        let (reason, node) = (session.mask(&attempt.block.reason), attempt.node_name().to_owned());
        tracing::info!(session = %session.id, attempt = open.id, node, "{reason}");
        let trace = opentelemetry::Context::new().with_span(opentelemetry::global::tracer("warmlap").start("block"));
        trace.span().set_attributes([
            KeyValue::new("warmlap.session", session.id.to_string()),
            KeyValue::new("warmlap.phase", attempt.block.purpose.phase().to_string()),
            KeyValue::new("warmlap.reason", reason),
            KeyValue::new("warmlap.node", node),
        ]);
        let assign = Assign::new(&open.id, &session.spec.assignment(&attempt.block), &trace);

        let mut board = self.app.board();
        if let Some(lease) = board.live(session.id).leases.iter_mut().find(|lease| lease.attempt == open.id) {
            lease.trace = trace;
        }
        if let Some(member) = open.agent.as_ref().and_then(|agent| board.members.get_mut(agent)) {
            member.held.insert(open.id.clone());
            member.send(Kind::Assign(assign));
        }
    }

    async fn finish(&self, stop: Stop) -> anyhow::Result<Flow> {
        let (app, id) = (self.app, self.session.id);
        let conclude = |is_bare: bool| {
            let stop = stop.clone();
            self.aside(move |session| {
                let bare = History::default();
                let history = if is_bare { &bare } else { &session.history };
                let mut report = Report::build(&id.to_string(), &session.spec, history, Some(&stop));
                let trouble = "warmlap could not read this session's results; they are still in the database";
                report.warnings.extend(is_bare.then(|| trouble.to_owned()));
                let recipe = Recipe::of(&id.to_string(), rfc3339(now()), &session.spec, history);
                (serde_json::to_string_pretty(&report), Summary::of(&session.spec, history, Some(&stop)), recipe)
            })
        };
        let concluded = match conclude(false).await? {
            None => conclude(true).await?,
            concluded => concluded,
        };
        let Some((json, summary, recipe)) = concluded else {
            return Ok(app.store.give_up(id, &stop).await.map(|()| Flow::Finished)?);
        };
        let (json, data) = (Arc::new(json?), app.data.clone());
        let saved = tokio::task::spawn_blocking({
            let json = json.clone();
            move || data.save_final_report(id, &json)
        });
        if let Err(error) = saved.await? {
            tracing::warn!(session = %id, "cannot save final.json, so the report is only in the database: {error:#}");
        }
        app.store.finish(&self.session, &summary, recipe.as_ref(), &json).await?;
        app.metrics.finished.add(1, &[KeyValue::new("stop_reason", stop.reason.to_string())]);
        tracing::info!(session = %id, stop_reason = %stop.reason, verdict = %summary.verdict, "finished");
        Ok(Flow::Finished)
    }
}
