//! Sessions: submitting, reading, stopping.

use sqlx::Row;
use sqlx::types::Json;
use uuid::Uuid;
use warmlap_core::history::{Clocks, History};
use warmlap_core::planner::Stop;
use warmlap_core::report::Report;
use warmlap_core::spec::Spec;

use super::{Lease, Store, Token, attempts, now, parse_id, rfc3339};

pub struct StoredSession {
    pub id: Uuid,
    pub spec: Spec,
    pub history: History,
    /// The attempts that are queued or running, in the order of the history.
    pub open: Vec<Lease>,
    pub stop: Option<Stop>,
    pub is_finished: bool,
    pub revision: u32,
    pub created_at: String,
    pub last_progress_at: String,
}

pub enum Submission {
    Created(Uuid),
    /// The same key and spec were sent before.
    Repeated(Uuid),
    /// The same key was sent with another spec.
    Conflict,
}

impl Store {
    pub async fn submit(&self, spec: &Spec, by: &Token, idempotency_key: Option<&str>) -> sqlx::Result<Submission> {
        let mut transaction = self.begin().await?;
        let earlier: Option<(String, Json<Spec>)> =
            sqlx::query_as("SELECT id, spec FROM sessions WHERE submitted_by = ? AND idempotency_key = ?")
                .bind(&by.id)
                .bind(idempotency_key)
                .fetch_optional(&mut *transaction)
                .await?;
        if let Some((id, earlier)) = earlier {
            return Ok(if earlier.0 == *spec { Submission::Repeated(parse_id(&id)?) } else { Submission::Conflict });
        }
        let id = Uuid::now_v7();
        sqlx::query(
            "INSERT INTO sessions (id, spec, submitted_by, idempotency_key, created_at, last_progress_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?5)",
        )
        .bind(id.to_string())
        .bind(Json(spec))
        .bind(&by.id)
        .bind(idempotency_key)
        .bind(now())
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(Submission::Created(id))
    }

    pub async fn session(&self, id: Uuid) -> sqlx::Result<Option<StoredSession>> {
        // One transaction, so that the session and its attempts are of the same moment.
        let mut snapshot = self.readers.begin().await?;
        let query = sqlx::query(
            "SELECT spec, stop, report IS NOT NULL AS is_finished, cancelled_by IS NOT NULL AS is_cancelled, revision,
                    created_at, last_progress_at, queued_seconds, run_seconds
             FROM sessions WHERE id = ?",
        );
        let Some(row) = query.bind(id.to_string()).fetch_optional(&mut *snapshot).await? else { return Ok(None) };
        let (attempts, open) = attempts::of_session(&mut snapshot, id).await?;
        let clocks = Clocks {
            queued_seconds: row.try_get("queued_seconds")?,
            run_seconds: row.try_get("run_seconds")?,
            waiting_seconds: open.last().map_or(0.0, |lease| lease.waiting_seconds),
        };
        Ok(Some(StoredSession {
            id,
            spec: row.try_get::<Json<Spec>, _>("spec")?.0,
            history: History { attempts, clocks, is_cancelled: row.try_get("is_cancelled")? },
            open,
            stop: row.try_get::<Option<Json<Stop>>, _>("stop")?.map(|stop| stop.0),
            is_finished: row.try_get("is_finished")?,
            revision: row.try_get("revision")?,
            created_at: rfc3339(row.try_get("created_at")?),
            last_progress_at: rfc3339(row.try_get("last_progress_at")?),
        }))
    }

    /// The report's JSON: as it was when the session finished, or else as far as the session has come.
    pub async fn report_json(&self, id: Uuid) -> anyhow::Result<Option<String>> {
        if let Some(json) = self.final_report(id).await? {
            return Ok(Some(json));
        }
        let Some(session) = self.session(id).await? else { return Ok(None) };
        let so_far =
            tokio::task::spawn_blocking(move || Report::build(&id.to_string(), &session.spec, &session.history, None));
        Ok(Some(serde_json::to_string(&so_far.await?)?))
    }

    async fn final_report(&self, id: Uuid) -> sqlx::Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT report FROM sessions WHERE id = ?").bind(id.to_string());
        Ok(query.fetch_optional(&self.readers).await?.flatten())
    }

    /// The newest first.
    pub async fn session_ids(&self, after: Option<Uuid>, limit: u32) -> sqlx::Result<Vec<Uuid>> {
        let query = sqlx::query_scalar("SELECT id FROM sessions WHERE id < ? ORDER BY id DESC LIMIT ?");
        let ids: Vec<String> =
            query.bind(after.unwrap_or(Uuid::max()).to_string()).bind(limit).fetch_all(&self.readers).await?;
        ids.iter().map(|id| parse_id(id)).collect()
    }

    /// The oldest first.
    pub async fn unfinished_sessions(&self) -> sqlx::Result<Vec<Uuid>> {
        let query = sqlx::query_scalar("SELECT id FROM sessions WHERE report IS NULL ORDER BY id");
        let ids: Vec<String> = query.fetch_all(&self.readers).await?;
        ids.iter().map(|id| parse_id(id)).collect()
    }

    /// Does nothing to a session that is already stopping.
    pub async fn cancel(&self, id: Uuid, by: &Token) -> sqlx::Result<()> {
        let query =
            sqlx::query("UPDATE sessions SET cancelled_by = ? WHERE id = ? AND stop IS NULL AND cancelled_by IS NULL");
        query.bind(&by.id).bind(id.to_string()).execute(&self.writer).await.map(drop)
    }

    /// Records why the session ends, and withdraws a block that no agent has taken.
    pub async fn stop(&self, id: Uuid, stop: &Stop) -> sqlx::Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query("UPDATE sessions SET stop = ?, revision = revision + 1 WHERE id = ? AND stop IS NULL")
            .bind(Json(stop))
            .bind(id.to_string())
            .execute(&mut *transaction)
            .await?;
        sqlx::query("UPDATE attempts SET state = 'withdrawn' WHERE session_id = ? AND state = 'queued'")
            .bind(id.to_string())
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await
    }

    pub async fn finish(&self, id: Uuid, report_json: &str) -> sqlx::Result<()> {
        sqlx::query("UPDATE sessions SET report = ?, last_progress_at = ?, revision = revision + 1 WHERE id = ? AND report IS NULL")
            .bind(report_json)
            .bind(now())
            .bind(id.to_string())
            .execute(&self.writer)
            .await
            .map(drop)
    }
}
