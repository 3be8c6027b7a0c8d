//! Attempts: `queued → running → reported | lost`. Each step names the state that it leaves and the agent that holds
//! the lease, so a late or repeated one changes nothing.

use sqlx::types::Json;
use sqlx::{Row, SqliteConnection};
use uuid::Uuid;
use warmlap_core::api::EventKind;
use warmlap_core::history::{Attempt, Block, State};
use warmlap_core::job::JobResult;
use warmlap_core::launch::Secrets;
use warmlap_core::node::Node;

use super::{Store, StoredSession, now, parse_id, record};

/// An attempt that is queued or running.
#[derive(Clone, Debug)]
pub struct Open {
    pub id: String,
    /// Absent while it is queued.
    pub agent: Option<String>,
}

/// Such as "job 7" or "jobs 7 to 8".
fn numbers(block: &Block) -> String {
    match block.jobs.as_slice() {
        [first, .., last] => format!("jobs {} to {}", first.number, last.number),
        jobs => jobs.iter().map(|job| format!("job {}", job.number)).collect(),
    }
}

impl Store {
    pub(super) async fn attempts_of(
        &self,
        connection: &mut SqliteConnection,
        session: Uuid,
    ) -> sqlx::Result<(Vec<Attempt>, Vec<Open>)> {
        let query =
            sqlx::query("SELECT * FROM attempts WHERE session_id = ? ORDER BY sequence").bind(session.to_string());
        let (mut attempts, mut open) = (Vec::new(), Vec::new());
        for row in query.fetch_all(connection).await? {
            let state = match row.try_get("state")? {
                "queued" => State::Queued,
                "running" => State::Running,
                "reported" => State::Reported(self.vault.read(row.try_get("results")?)?),
                "lost" => {
                    State::Lost { jobs_started: row.try_get("jobs_started")?, seconds: row.try_get("run_seconds")? }
                }
                _ => State::Withdrawn,
            };
            let attempt = Attempt {
                block: self.vault.read(row.try_get("block")?)?,
                node: row.try_get::<Option<Json<Node>>, _>("node")?.map(|node| node.0),
                start_seconds: row.try_get("start_seconds")?,
                state,
            };
            if attempt.is_open() {
                open.push(Open { id: row.try_get("id")?, agent: row.try_get("agent")? });
            }
            attempts.push(attempt);
        }
        Ok((attempts, open))
    }

    /// Queues a block, in the store and in `session`. `false` if that is out of date.
    pub(crate) async fn enqueue(&self, session: &mut StoredSession, block: Block) -> sqlx::Result<bool> {
        let (id, stored) = (Uuid::now_v7().to_string(), self.vault.write(&block, session.has_secrets)?);
        let text = format!("{}: {}", numbers(&block), session.mask(&block.reason));
        let mut transaction = self.begin().await?;
        if !session.is_current(&mut transaction).await? {
            return Ok(false);
        }
        let query =
            sqlx::query("INSERT INTO attempts (id, session_id, sequence, block, state) VALUES (?, ?, ?, ?, 'queued')");
        let query = query.bind(&id).bind(session.id.to_string()).bind(session.history.attempts.len() as i64);
        query.bind(stored).execute(&mut *transaction).await?;
        session.revision = record(&mut transaction, session.id, EventKind::Planned, &text).await?;
        session.history.attempts.push(Attempt::queued(block));
        session.open.push(Open { id, agent: None });
        transaction.commit().await.map(|()| true)
    }

    /// Gives the queued block to an agent, in the store and in `session`. `false` if that is out of date.
    pub(crate) async fn lease(&self, session: &mut StoredSession, agent: &str, node: Node) -> sqlx::Result<bool> {
        let mut transaction = self.begin().await?;
        let is_current = session.is_current(&mut transaction).await?;
        let queued = session.open.last_mut().zip(session.history.attempts.last_mut()).filter(|_| is_current);
        let Some((open, attempt)) = queued else { return Ok(false) };
        let (start_seconds, text) =
            (session.history.clocks.run_seconds, format!("{} on {}", numbers(&attempt.block), node.name));
        let query = sqlx::query(
            "UPDATE attempts SET state = 'running', agent = ?, node = ?, start_seconds = ? WHERE id = ? AND state = 'queued';
             UPDATE sessions SET started_at = coalesce(started_at, ?), waiting_seconds = 0 WHERE id = ?",
        );
        let query = query.bind(agent).bind(Json(&node)).bind(start_seconds).bind(&open.id);
        query.bind(now()).bind(session.id.to_string()).execute(&mut *transaction).await?;
        session.revision = record(&mut transaction, session.id, EventKind::Dispatched, &text).await?;
        (open.agent, attempt.node) = (Some(agent.to_owned()), Some(node));
        (attempt.state, attempt.start_seconds) = (State::Running, start_seconds);
        transaction.commit().await.map(|()| true)
    }

    /// Whether the results count.
    pub(crate) async fn report(
        &self,
        attempt: &str,
        agent: &str,
        block: &Block,
        results: &[JobResult],
    ) -> sqlx::Result<bool> {
        // An agent masks what engines print, but a config file comes back whole, since later launches are made from it.
        let mut secrets = Secrets::default();
        let configs =
            results.iter().filter_map(|result| result.probe.as_ref()).flat_map(|probe| probe.configs.values());
        configs.for_each(|config| secrets.collect_config(config));
        let stored = self.vault.write(&results, !secrets.is_empty())?;

        let mut transaction = self.begin().await?;
        let query = sqlx::query_scalar(
            "UPDATE attempts SET state = 'reported', results = ? WHERE id = ? AND agent = ? AND state = 'running' RETURNING session_id",
        );
        let mut sessions: Vec<String> =
            query.bind(stored).bind(attempt).bind(agent).fetch_all(&mut *transaction).await?;
        let Some(session) = sessions.pop() else { return Ok(false) };
        if !secrets.is_empty() {
            sqlx::query("UPDATE sessions SET has_secrets = 1 WHERE id = ?")
                .bind(&session)
                .execute(&mut *transaction)
                .await?;
        }
        let failure = results.iter().find_map(|result| result.failure.as_ref());
        let outcome = failure.map_or("done".to_owned(), |failure| format!("failed ({})", failure.class));
        record(&mut transaction, parse_id(&session)?, EventKind::Reported, &format!("{}: {outcome}", numbers(block)))
            .await?;
        transaction.commit().await.map(|()| true)
    }

    /// Gives a running attempt up, and charges it for its jobs and for the run clock's time since it was sent.
    pub(crate) async fn lose(
        &self,
        attempt: &str,
        agent: &str,
        jobs: u32,
        clock: f64,
        why: &str,
    ) -> sqlx::Result<bool> {
        let mut transaction = self.begin().await?;
        let query = sqlx::query_as(
            "UPDATE attempts SET state = 'lost', jobs_started = ?, 
                 run_seconds = max(?, (SELECT run_seconds FROM sessions WHERE id = session_id)) - start_seconds
             WHERE id = ? AND agent = ? AND state = 'running' RETURNING session_id, node ->> 'name'",
        );
        let mut rows: Vec<(String, String)> =
            query.bind(jobs).bind(clock).bind(attempt).bind(agent).fetch_all(&mut *transaction).await?;
        let Some((session, node)) = rows.pop() else { return Ok(false) };
        record(
            &mut transaction,
            parse_id(&session)?,
            EventKind::Lost,
            &format!("a block on {node} does not count: {why}"),
        )
        .await?;
        transaction.commit().await.map(|()| true)
    }

    /// The session and block of an attempt, while this agent is running it.
    pub(crate) async fn running_attempt(&self, attempt: &str, agent: &str) -> sqlx::Result<Option<(Uuid, Block)>> {
        let query = sqlx::query_as(
            "SELECT session_id, block FROM attempts JOIN sessions ON sessions.id = session_id
             WHERE attempts.id = ? AND agent = ? AND state = 'running' AND finished_at IS NULL",
        );
        let row: Option<(String, String)> = query.bind(attempt).bind(agent).fetch_optional(&self.readers).await?;
        row.map(|(session, block)| Ok((parse_id(&session)?, self.vault.read(&block)?))).transpose()
    }
}
