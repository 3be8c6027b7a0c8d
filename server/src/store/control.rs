//! What people do to sessions. Each is audited in the transaction that does it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use sqlx::SqliteConnection;
use sqlx::types::Json;
use uuid::Uuid;
use warmlap_core::advisor::Question;
use warmlap_core::api::{BudgetChange, EventKind, Summary};
use warmlap_core::digest::Digest;
use warmlap_core::document::Problem;
use warmlap_core::history::{History, Phase};
use warmlap_core::spec::Spec;

use super::audit::audit;
use super::{Store, StoredSession, Token, now, parse_id, record};

#[derive(Debug)]
pub enum Refusal {
    NoSuchSession,
    /// It does not suit the session's state.
    Conflict(String),
    Invalid(Problem),
    Store(sqlx::Error),
}

impl From<sqlx::Error> for Refusal {
    fn from(error: sqlx::Error) -> Self {
        Self::Store(error)
    }
}

/// Does nothing to a session that is already stopping.
async fn cancel(connection: &mut SqliteConnection, id: Uuid, by: &Token, why: &str) -> sqlx::Result<()> {
    let query =
        sqlx::query("UPDATE sessions SET cancellation = ? WHERE id = ? AND stop IS NULL AND cancellation IS NULL");
    if query.bind(why).bind(id.to_string()).execute(&mut *connection).await?.rows_affected() == 1 {
        record(connection, id, EventKind::Cancelled, why).await?;
        audit(connection, Some(by), "cancel", &id.to_string(), why).await?;
    }
    Ok(())
}

impl Store {
    /// Returns the session, which an earlier request with this key may have made, and those that it supersedes.
    pub(crate) async fn submit(&self, spec: Spec, by: &Token, key: Option<&str>) -> Result<(Uuid, Vec<Uuid>), Refusal> {
        let (digest, summary) = (Digest::of(&spec).to_string(), Summary::of(&spec, &History::default(), None));
        let mut transaction = self.begin().await?;
        let query =
            sqlx::query_as("SELECT id, spec_digest FROM sessions WHERE submitted_by = ? AND idempotency_key = ?");
        match query.bind(&by.id).bind(key).fetch_optional(&mut *transaction).await? as Option<(String, String)> {
            Some((id, earlier)) if earlier == digest => return Ok((parse_id(&id)?, Vec::new())),
            Some(_) => {
                return Err(Refusal::Conflict("this Idempotency-Key was used for another spec; send a new key".into()));
            }
            None => {}
        }
        let id = Uuid::now_v7();
        let query = sqlx::query_scalar(
            "SELECT id FROM sessions INDEXED BY sessions_by_status
             WHERE status IN ('queued', 'running', 'paused') AND submitted_by = ? AND supersede_key = ?",
        );
        let older: Vec<String> = query.bind(&by.id).bind(&spec.supersede).fetch_all(&mut *transaction).await?;
        let older = older.iter().map(|id| parse_id(id)).collect::<sqlx::Result<Vec<_>>>()?;
        for &earlier in &older {
            cancel(&mut transaction, earlier, by, &format!("it was superseded by {id}")).await?;
        }

        let query = sqlx::query(
            "INSERT INTO sessions (id, submitted_by, idempotency_key, spec_digest, supersede_key, has_secrets, name, summary,
                                   created_at, last_progress_at)
             VALUES (?1, ?2, ?3, ?4, ?5, 0, ?6, ?7, ?8, ?8)",
        );
        let query = query.bind(id.to_string()).bind(&by.id).bind(key).bind(digest).bind(&spec.supersede);
        query.bind(&summary.name).bind(Json(&summary)).bind(now()).execute(&mut *transaction).await?;
        let labels: Vec<String> = summary.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let query = sqlx::query("INSERT OR IGNORE INTO labels SELECT ?, value FROM json_each(?)");
        query.bind(id.to_string()).bind(Json(labels)).execute(&mut *transaction).await?;
        self.save_spec(&mut transaction, id, &spec).await?;
        record(&mut transaction, id, EventKind::Submitted, &format!("by {}", by.shown())).await?;
        audit(&mut transaction, Some(by), "submit", &id.to_string(), &summary.name).await?;
        transaction.commit().await?;
        Ok((id, older))
    }

    pub(super) async fn save_spec(&self, connection: &mut SqliteConnection, id: Uuid, spec: &Spec) -> sqlx::Result<()> {
        let (id, has_secrets) = (id.to_string(), !spec.secret_values().is_empty());
        let query = sqlx::query(
            "INSERT OR REPLACE INTO specs VALUES (?, ?);
             INSERT OR IGNORE INTO session_blobs SELECT ?, value FROM json_each(?);
             UPDATE sessions SET has_secrets = has_secrets OR ?, summary = json_set(summary, '$.budget', json(?)) WHERE id = ?",
        );
        let query = query.bind(&id).bind(self.vault.write(spec, has_secrets)?).bind(&id).bind(Json(spec.blobs()));
        query.bind(has_secrets).bind(Json(&spec.budget)).bind(&id).execute(connection).await.map(drop)
    }

    pub(crate) async fn cancel(&self, id: Uuid, by: &Token) -> sqlx::Result<()> {
        let mut transaction = self.begin().await?;
        cancel(&mut transaction, id, by, &format!("the session was cancelled by {}", by.shown())).await?;
        transaction.commit().await
    }

    /// A session that has neither ended nor been told to.
    async fn going_session(&self, connection: &mut SqliteConnection, id: Uuid) -> Result<StoredSession, Refusal> {
        let session = self.read_session(connection, id).await?.ok_or(Refusal::NoSuchSession)?;
        if session.stop.is_some() || session.history.cancellation.is_some() {
            return Err(Refusal::Conflict("the session has ended or is ending; resume it, or submit another".into()));
        }
        Ok(session)
    }

    pub(crate) async fn pause(&self, id: Uuid, by: &Token) -> Result<(), Refusal> {
        let mut transaction = self.begin().await?;
        if !self.going_session(&mut transaction, id).await?.history.is_paused {
            sqlx::query("UPDATE sessions SET is_paused = 1 WHERE id = ?")
                .bind(id.to_string())
                .execute(&mut *transaction)
                .await?;
            record(&mut transaction, id, EventKind::Paused, &format!("by {}; running blocks finish first", by.shown()))
                .await?;
            audit(&mut transaction, Some(by), "pause", &id.to_string(), "").await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Ends a pause, changes the budget, or reopens a finished session, whose earlier report is kept.
    pub(crate) async fn resume(&self, id: Uuid, by: &Token, change: &BudgetChange) -> Result<(), Refusal> {
        let mut transaction = self.begin().await?;
        let mut session = self.read_session(&mut transaction, id).await?.ok_or(Refusal::NoSuchSession)?;
        let stop = session.stop.as_ref().map(|stop| stop.reason);
        match stop {
            _ if !session.is_finished && (stop.is_some() || session.history.cancellation.is_some()) => {
                return Err(Refusal::Conflict("the session is ending; resume it once it has finished".into()));
            }
            Some(reason) if !reason.is_resumable() => {
                return Err(Refusal::Conflict(format!(
                    "the session ended with {reason}, which no budget changes; submit another"
                )));
            }
            Some(_) => session.history.reopenings.push(session.history.attempts.len()),
            None if !session.history.is_paused && *change == BudgetChange::default() => return Ok(()),
            None => {}
        }
        session.spec.budget = session.spec.budget.changed(change, stop).map_err(Refusal::Invalid)?;
        self.save_spec(&mut transaction, id, &session.spec).await?;
        let query = sqlx::query(
            "UPDATE sessions SET is_paused = 0, cancellation = NULL, stop = NULL, finished_at = NULL, verdict = NULL,
                                 waiting_seconds = 0, reopenings = ? WHERE id = ?",
        );
        query.bind(Json(&session.history.reopenings)).bind(id.to_string()).execute(&mut *transaction).await?;
        let budget = format!("with a budget of {}", session.spec.budget);
        record(&mut transaction, id, EventKind::Resumed, &format!("by {}, {budget}", by.shown())).await?;
        audit(&mut transaction, Some(by), "resume", &id.to_string(), &budget).await?;
        Ok(transaction.commit().await?)
    }

    /// Adds the advisor's proposals, and notes the consultation whatever came of it.
    pub(crate) async fn take_advice(
        &self,
        id: Uuid,
        question: &Question,
        answer: Result<serde_json::Value, String>,
    ) -> sqlx::Result<()> {
        let mut transaction = self.begin().await?;
        let Some(mut session) = self.read_session(&mut transaction, id).await?.filter(|session| session.stop.is_none())
        else {
            return Ok(());
        };
        let mut take = |answer| question.take(answer, &mut session.spec, &session.history);
        // Without a stored consultation the session would wait for ever.
        let consultation = catch_unwind(AssertUnwindSafe(|| take(answer)))
            .unwrap_or_else(|_| take(Err("warmlap could not read its answer; the server's log says where".to_owned())));
        let text = match &consultation.error {
            Some(error) => format!("the advisor failed: {error}"),
            None => format!(
                "the advisor added {:?}; {} more were refused",
                consultation.accepted,
                consultation.refused.len()
            ),
        };
        session.history.consultations.push(consultation);
        self.save_spec(&mut transaction, id, &session.spec).await?;
        let query = sqlx::query("UPDATE sessions SET consultations = ? WHERE id = ?")
            .bind(Json(&session.history.consultations));
        query.bind(id.to_string()).execute(&mut *transaction).await?;
        record(&mut transaction, id, EventKind::Advised, &session.mask(&text)).await?;
        transaction.commit().await
    }

    /// `add` changes the spec, and returns the new variant's name.
    pub(crate) async fn add_variant(
        &self,
        id: Uuid,
        by: &Token,
        add: impl FnOnce(&mut Spec, &History) -> Result<String, Problem>,
    ) -> Result<String, Refusal> {
        let mut transaction = self.begin().await?;
        let StoredSession { mut spec, mut history, .. } = self.going_session(&mut transaction, id).await?;
        let name = add(&mut spec, &history).map_err(Refusal::Invalid)?;
        let name = spec.secret_values().mask(&name);
        self.save_spec(&mut transaction, id, &spec).await?;
        // The search may have spent its whole error budget on what it took for its last validation.
        if history
            .attempts
            .last()
            .is_some_and(|last| matches!(last.block.purpose.phase(), Phase::Validate | Phase::Sweep))
        {
            history.reopenings.push(history.attempts.len());
            let query = sqlx::query("UPDATE sessions SET reopenings = ? WHERE id = ?");
            query.bind(Json(&history.reopenings)).bind(id.to_string()).execute(&mut *transaction).await?;
        }
        record(&mut transaction, id, EventKind::VariantAdded, &format!("{name}, by {}", by.shown())).await?;
        audit(&mut transaction, Some(by), "add_variant", &id.to_string(), &name).await?;
        transaction.commit().await?;
        Ok(name)
    }
}
