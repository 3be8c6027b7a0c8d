//! Attempts: `queued → running → reported | lost`. Each step names the state that it leaves and the agent that holds
//! the lease, so a late or repeated one changes nothing.

use sqlx::Result;
use sqlx::SqliteConnection as Database;
use sqlx::types::Json;
use uuid::Uuid;
use warmlap_core::api::EventKind;
use warmlap_core::fleet::{Grant, Loss};
use warmlap_core::history::{Attempt, AttemptId, AttemptState, Block, Judgement};
use warmlap_core::job::JobResult;
use warmlap_core::launch::Secrets;

use super::database::{Store, now, parse_id, record};
use super::loaded::{Open, StoredSession};

/// An attempt that is out.
pub struct Running {
    pub session: Uuid,
    pub block: Block,
    /// The first leads.
    pub agents: Vec<String>,
}

type Judgements = [(AttemptId, Judgement)];

/// Such as "job 7" or "jobs 7 to 8".
fn numbers(block: &Block) -> String {
    match block.jobs.as_slice() {
        [first, .., last] => format!("jobs {} to {}", first.number, last.number),
        jobs => jobs.iter().map(|job| format!("job {}", job.number)).collect(),
    }
}

impl Store {
    /// Queues a block, in the store and in `session`. `false` if that is out of date.
    pub(crate) async fn enqueue(&self, session: &mut StoredSession, block: Block) -> Result<bool> {
        let (id, stored) = (Uuid::now_v7().to_string(), self.vault.write(&block, session.has_secrets)?);
        let text = format!("{}: {}", numbers(&block), session.mask(&block.reason));
        let mut transaction = self.begin().await?;
        if !session.is_current(&mut transaction).await? {
            return Ok(false);
        }
        let query = sqlx::query(
            "INSERT INTO attempts (id, session_id, sequence, block, state, nodes) VALUES (?, ?, ?, ?, 'queued', '[]')",
        );
        let query = query.bind(&id).bind(session.id.to_string()).bind(session.history.attempts.len() as i64);
        query.bind(stored).execute(&mut *transaction).await?;
        session.revision = record(&mut transaction, session.id, EventKind::Planned, &text).await?;
        session.history.attempts.push(Attempt::queued(block));
        session.open.push(Open { id, agents: Vec::new() });
        transaction.commit().await.map(|()| true)
    }

    /// Gives the queued block to its agents, in the store and in `session`. `false` if that is out of date.
    pub(crate) async fn lease(&self, session: &mut StoredSession, grant: Grant) -> Result<bool> {
        let Grant { agents, nodes, most_gpus, most_nodes, .. } = grant;
        let mut transaction = self.begin().await?;
        let is_current = session.is_current(&mut transaction).await?;
        let queued = session.open.last_mut().zip(session.history.attempts.last_mut()).filter(|_| is_current);
        let Some((open, attempt)) = queued else { return Ok(false) };
        let names = Vec::from_iter(nodes.iter().map(|node| node.name.as_str())).join(", ");
        let (start_seconds, text) =
            (session.history.clocks.run_seconds, format!("{} on {names}", numbers(&attempt.block)));
        let query = sqlx::query(
            "UPDATE attempts SET state = 'running', agent = ?, followers = ?, nodes = ?, most_gpus = ?, most_nodes = ?,
                 start_seconds = ?
             WHERE id = ? AND state = 'queued';
             UPDATE sessions SET started_at = coalesce(started_at, ?), waiting_seconds = 0 WHERE id = ?",
        );
        let query = query.bind(&agents[0]).bind(Json(&agents[1..])).bind(Json(&nodes)).bind(most_gpus).bind(most_nodes);
        let query = query.bind(start_seconds).bind(&open.id);
        query.bind(now()).bind(session.id.to_string()).execute(&mut *transaction).await?;
        session.revision = record(&mut transaction, session.id, EventKind::Dispatched, &text).await?;
        (open.agents, attempt.nodes, attempt.most_gpus, attempt.most_nodes) = (agents, nodes, most_gpus, most_nodes);
        (attempt.state, attempt.start_seconds) = (AttemptState::Running, start_seconds);
        transaction.commit().await.map(|()| true)
    }

    /// Whether the results count.
    pub(crate) async fn report(&self, id: &str, agent: &str, block: &Block, results: &[JobResult]) -> Result<bool> {
        // An agent masks what engines print, but a config file comes back whole, since later launches are made from it.
        let mut secrets = Secrets::default();
        let probes = results.iter().filter_map(|result| result.probe.as_ref());
        probes.flat_map(|probe| probe.configs.values()).for_each(|config| secrets.collect_config(config));
        let stored = self.vault.write(&results, !secrets.is_empty())?;

        let mut transaction = self.begin().await?;
        let query = sqlx::query_scalar(
            "UPDATE attempts SET state = 'reported', results = ? WHERE id = ? AND agent = ? AND state = 'running' RETURNING session_id",
        );
        let mut sessions: Vec<String> = query.bind(stored).bind(id).bind(agent).fetch_all(&mut *transaction).await?;
        let Some(session) = sessions.pop() else { return Ok(false) };
        if !secrets.is_empty() {
            let query = sqlx::query("UPDATE sessions SET has_secrets = 1 WHERE id = ?");
            query.bind(&session).execute(&mut *transaction).await?;
        }
        let failure = results.iter().find_map(|result| result.failure.as_ref());
        let outcome = failure.map_or("done".to_owned(), |failure| format!("failed ({})", failure.class));
        let text = format!("{}: {outcome}", numbers(block));
        record(&mut transaction, parse_id(&session)?, EventKind::Reported, &text).await?;
        transaction.commit().await.map(|()| true)
    }

    /// Keeps each for good. It is no event, since it says only what the results did already.
    pub(crate) async fn save_judgements(&self, session: &StoredSession, made: &Judgements) -> Result<()> {
        self.put_judgements(&mut *self.writer.acquire().await?, session, made).await
    }

    pub async fn put_judgements(&self, to: &mut Database, session: &StoredSession, made: &Judgements) -> Result<()> {
        let sealed = made.iter().map(|(AttemptId(at), it)| Ok((at, self.vault.write(it, session.has_secrets)?)));
        let query = sqlx::query(
            "UPDATE attempts SET judgement = value ->> 1 FROM json_each(?)
             WHERE session_id = ? AND sequence = value ->> 0 AND judgement IS NULL",
        );
        let sealed: Vec<_> = sealed.collect::<Result<_>>()?;
        query.bind(Json(sealed)).bind(session.id.to_string()).execute(to).await.map(drop)
    }

    /// Gives a running attempt up. `false` if it has ended already.
    pub(crate) async fn lose(&self, loss: &Loss) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let query = sqlx::query_scalar(
            "UPDATE attempts SET state = 'lost', jobs_started = ?, lost_in_job = ?, run_seconds = ?
             WHERE id = ? AND agent = ? AND state = 'running' RETURNING session_id",
        );
        let query = query.bind(loss.jobs_started).bind(loss.job).bind(loss.seconds);
        let query = query.bind(&loss.attempt).bind(&loss.agents[0]);
        let mut rows: Vec<String> = query.fetch_all(&mut *transaction).await?;
        let Some(session) = rows.pop() else { return Ok(false) };
        let text = format!("unfinished work on {} does not count: {}", loss.node, loss.why());
        record(&mut transaction, parse_id(&session)?, EventKind::Lost, &text).await?;
        transaction.commit().await.map(|()| true)
    }

    /// `None` unless this agent is one of those that are running it.
    pub(crate) async fn running_attempt(&self, attempt: &str, agent: &str) -> Result<Option<Running>> {
        let query = sqlx::query_as(
            "SELECT session_id, block, agent, followers FROM attempts JOIN sessions ON sessions.id = session_id
             WHERE attempts.id = ? AND state = 'running' AND finished_at IS NULL",
        );
        let row: Option<(String, String, String, Json<Vec<String>>)> =
            query.bind(attempt).fetch_optional(&self.readers).await?;
        let Some((session, block, leader, Json(followers))) = row else { return Ok(None) };
        let agents = [vec![leader], followers].concat();
        let is_own = agents.iter().any(|own| own == agent);
        is_own
            .then(|| Ok(Running { session: parse_id(&session)?, block: self.vault.read(&block)?, agents }))
            .transpose()
    }
}
