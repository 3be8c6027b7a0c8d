//! Attempts: `queued → running → reported | lost`. Each step names the state that it leaves, so a late or
//! repeated one changes nothing.

use sqlx::types::Json;
use sqlx::{Row, SqliteConnection};
use uuid::Uuid;
use warmlap_core::history::{Attempt, Block, State};
use warmlap_core::job::JobResult;
use warmlap_core::node::Node;

use super::{Store, now, parse_id};

/// An attempt that is queued or running.
#[derive(Clone, Debug)]
pub struct Lease {
    pub attempt: String,
    /// Absent while it is queued.
    pub agent: Option<String>,
    pub waiting_seconds: f64,
}

/// Time that has passed for one session.
pub struct Elapsed {
    pub session: Uuid,
    pub seconds: f64,
    pub has_started: bool,
    pub has_progressed: bool,
    /// By attempt.
    pub jobs_started: Vec<(String, u32)>,
}

pub(super) async fn of_session(
    connection: &mut SqliteConnection,
    session: Uuid,
) -> sqlx::Result<(Vec<Attempt>, Vec<Lease>)> {
    let query = sqlx::query("SELECT * FROM attempts WHERE session_id = ? ORDER BY sequence").bind(session.to_string());
    let (mut attempts, mut open) = (Vec::new(), Vec::new());
    for row in query.fetch_all(connection).await? {
        let state = match row.try_get("state")? {
            "queued" => State::Queued,
            "running" => State::Running,
            "reported" => State::Reported(row.try_get::<Json<_>, _>("results")?.0),
            "lost" => State::Lost { jobs_started: row.try_get("jobs_started")?, seconds: row.try_get("run_seconds")? },
            _ => State::Withdrawn,
        };
        let node = row.try_get::<Option<Json<Node>>, _>("node")?.map(|node| node.0);
        let attempt = Attempt { block: row.try_get::<Json<_>, _>("block")?.0, node, state };
        if attempt.is_open() {
            open.push(Lease {
                attempt: row.try_get("id")?,
                agent: row.try_get("agent")?,
                waiting_seconds: row.try_get("waiting_seconds")?,
            });
        }
        attempts.push(attempt);
    }
    Ok((attempts, open))
}

impl Store {
    /// `sequence` is the number of attempts that the planner saw, so a plan from stale history is refused.
    pub async fn enqueue(&self, session: Uuid, sequence: usize, block: &Block) -> sqlx::Result<()> {
        let query =
            sqlx::query("INSERT INTO attempts (id, session_id, sequence, block, state) VALUES (?, ?, ?, ?, 'queued')");
        let query =
            query.bind(Uuid::now_v7().to_string()).bind(session.to_string()).bind(sequence as i64).bind(Json(block));
        query.execute(&self.writer).await.map(drop)
    }

    pub async fn lease(&self, attempt: &str, agent: &str, node: &Node) -> sqlx::Result<bool> {
        let query =
            sqlx::query("UPDATE attempts SET state = 'running', agent = ?, node = ? WHERE id = ? AND state = 'queued'");
        self.transition(attempt, query.bind(agent).bind(Json(node)).bind(attempt)).await
    }

    /// Whether the results count.
    pub async fn report(&self, attempt: &str, agent: &str, results: &[JobResult]) -> sqlx::Result<bool> {
        let query = sqlx::query(
            "UPDATE attempts SET state = 'reported', results = ? WHERE id = ? AND agent = ? AND state = 'running'",
        );
        self.transition(attempt, query.bind(Json(results)).bind(attempt).bind(agent)).await
    }

    pub async fn lose(&self, attempt: &str) -> sqlx::Result<bool> {
        self.transition(
            attempt,
            sqlx::query("UPDATE attempts SET state = 'lost' WHERE id = ? AND state = 'running'").bind(attempt),
        )
        .await
    }

    async fn transition(
        &self,
        attempt: &str,
        query: sqlx::query::Query<'_, sqlx::Sqlite, sqlx::sqlite::SqliteArguments>,
    ) -> sqlx::Result<bool> {
        let mut transaction = self.begin().await?;
        if query.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        sqlx::query(
            "UPDATE sessions SET revision = revision + 1, last_progress_at = ?
             WHERE id = (SELECT session_id FROM attempts WHERE id = ?)",
        )
        .bind(now())
        .bind(attempt)
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await.map(|()| true)
    }

    /// The session and block of an attempt, while this agent is running it.
    pub async fn running_attempt(&self, attempt: &str, agent: &str) -> sqlx::Result<Option<(Uuid, Block)>> {
        let query =
            sqlx::query_as("SELECT session_id, block FROM attempts WHERE id = ? AND agent = ? AND state = 'running'");
        let row: Option<(String, Json<Block>)> = query.bind(attempt).bind(agent).fetch_optional(&self.readers).await?;
        row.map(|(session, block)| Ok((parse_id(&session)?, block.0))).transpose()
    }

    /// Clocks advance by durations that the server has lived through, so its downtime costs no budget.
    pub async fn advance_clocks(&self, elapsed: &Elapsed) -> sqlx::Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query(
                "UPDATE sessions SET run_seconds = run_seconds + iif(?1, ?2, 0), queued_seconds = queued_seconds + iif(?1, 0, ?2),
                                     last_progress_at = iif(?3, ?4, last_progress_at)
                 WHERE id = ?5 AND report IS NULL",
            )
            .bind(elapsed.has_started)
            .bind(elapsed.seconds)
            .bind(elapsed.has_progressed)
            .bind(now())
            .bind(elapsed.session.to_string())
            .execute(&mut *transaction)
            .await?;
        for (attempt, jobs_started) in &elapsed.jobs_started {
            sqlx::query(
                "UPDATE attempts SET waiting_seconds = waiting_seconds + iif(state = 'queued', ?1, 0),
                                     run_seconds = run_seconds + iif(state = 'running', ?1, 0), jobs_started = max(jobs_started, ?2)
                 WHERE id = ?3 AND state IN ('queued', 'running')",
            )
            .bind(elapsed.seconds)
            .bind(jobs_started)
            .bind(attempt)
            .execute(&mut *transaction)
            .await?;
        }
        transaction.commit().await
    }
}
