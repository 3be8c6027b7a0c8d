//! A session as its driver sees it: reading it, stopping it and finishing it.

use std::sync::OnceLock;

use sqlx::types::Json;
use sqlx::{Row, SqliteConnection};
use uuid::Uuid;
use warmlap_core::api::{EventKind, Summary};
use warmlap_core::history::{Attempt, Clocks, History};
use warmlap_core::launch::Secrets;
use warmlap_core::planner::{Situation, Stop};
use warmlap_core::recipe::Recipe;
use warmlap_core::report::Report;
use warmlap_core::spec::Spec;

use super::attempts::Open;
use super::{Store, deliveries, now, parse_id, recipes, record};

#[derive(Clone)]
pub struct StoredSession {
    pub id: Uuid,
    /// The id of the token that submitted it.
    pub owner: String,
    pub spec: Spec,
    pub history: History,
    pub stop: Option<Stop>,
    pub is_finished: bool,
    pub(super) revision: u32,
    pub(super) has_secrets: bool,
    /// In the order of the history.
    pub(super) open: Vec<Open>,
    secrets: OnceLock<Secrets>,
}

impl StoredSession {
    /// The attempts that are queued or running.
    pub fn open(&self) -> impl Iterator<Item = (&Open, &Attempt)> {
        self.open.iter().zip(self.history.open())
    }

    pub fn mask(&self, text: &str) -> String {
        let secrets = || self.secrets.get_or_init(|| Situation::new(&self.spec, &self.history).secrets().clone());
        if self.has_secrets { secrets().mask(text) } else { text.to_owned() }
    }

    pub fn report(&self) -> Report {
        Report::build(&self.id.to_string(), &self.spec, &self.history, None)
    }

    /// Saves the clocks, unless the session has changed since it was read. A decision from stale history must not stand.
    pub(super) async fn is_current(&self, connection: &mut SqliteConnection) -> sqlx::Result<bool> {
        let query = sqlx::query(
            "UPDATE sessions SET queued_seconds = max(queued_seconds, ?), run_seconds = max(run_seconds, ?)
             WHERE id = ? AND revision = ?",
        );
        let query = query.bind(self.history.clocks.queued_seconds).bind(self.history.clocks.run_seconds);
        Ok(query.bind(self.id.to_string()).bind(self.revision).execute(connection).await?.rows_affected() == 1)
    }
}

/// A session's clocks at one moment.
pub struct Reading {
    pub session: Uuid,
    pub clocks: Clocks,
    pub progressed_at: i64,
}

impl Store {
    pub(crate) async fn session(&self, id: Uuid) -> sqlx::Result<Option<StoredSession>> {
        // One transaction, so that the session and its attempts are of the same moment.
        self.read_session(&mut *self.readers.begin().await?, id).await
    }

    pub(super) async fn read_session(
        &self,
        connection: &mut SqliteConnection,
        id: Uuid,
    ) -> sqlx::Result<Option<StoredSession>> {
        let query =
            sqlx::query("SELECT * FROM sessions JOIN specs ON session_id = id WHERE id = ?").bind(id.to_string());
        let Some(row) = query.fetch_optional(&mut *connection).await? else { return Ok(None) };
        let (attempts, open) = self.attempts_of(connection, id).await?;
        let history = History {
            attempts,
            clocks: Clocks {
                queued_seconds: row.try_get("queued_seconds")?,
                run_seconds: row.try_get("run_seconds")?,
                waiting_seconds: row.try_get("waiting_seconds")?,
            },
            cancellation: row.try_get("cancellation")?,
            is_paused: row.try_get("is_paused")?,
            consultations: row.try_get::<Json<_>, _>("consultations")?.0,
            reopenings: row.try_get::<Json<_>, _>("reopenings")?.0,
        };
        Ok(Some(StoredSession {
            id,
            owner: row.try_get("submitted_by")?,
            spec: self.vault.read(row.try_get("spec")?)?,
            history,
            stop: row.try_get::<Option<Json<Stop>>, _>("stop")?.map(|stop| stop.0),
            is_finished: row.try_get::<Option<i64>, _>("finished_at")?.is_some(),
            revision: row.try_get("revision")?,
            has_secrets: row.try_get("has_secrets")?,
            open,
            secrets: OnceLock::new(),
        }))
    }

    pub async fn spec(&self, id: Uuid) -> sqlx::Result<Option<Spec>> {
        Ok(self.session(id).await?.map(|session| session.spec))
    }

    /// The report's JSON: as it was when the session finished, or else as far as the session has come.
    pub async fn report_json(&self, id: Uuid) -> anyhow::Result<Option<String>> {
        if let Some(json) = self.final_report(id, None).await? {
            return Ok(Some(json));
        }
        let Some(session) = self.session(id).await? else { return Ok(None) };
        Ok(Some(serde_json::to_string(&tokio::task::spawn_blocking(move || session.report()).await?)?))
    }

    /// The report of the `finished` event with this id, or else that of a session which is finished now.
    pub(crate) async fn final_report(&self, id: Uuid, event: Option<u32>) -> sqlx::Result<Option<String>> {
        let query = sqlx::query_scalar(
            "SELECT report FROM reports JOIN sessions ON id = session_id
             WHERE id = ? AND reports.revision = coalesce(?, sessions.revision)",
        );
        query.bind(id.to_string()).bind(event).fetch_optional(&self.readers).await
    }

    /// The oldest first.
    pub async fn unfinished_sessions(&self) -> sqlx::Result<Vec<Uuid>> {
        let query = sqlx::query_scalar("SELECT id FROM sessions WHERE status IN ('queued', 'running', 'paused')");
        let mut ids: Vec<String> = query.fetch_all(&self.readers).await?;
        ids.sort_unstable();
        ids.iter().map(|id| parse_id(id)).collect()
    }

    /// Clocks advance by durations that the server has lived through, so its downtime costs no budget.
    pub(crate) async fn save_clocks(&self, readings: &[Reading]) -> sqlx::Result<()> {
        if readings.is_empty() {
            return Ok(());
        }
        let rows = readings.iter().map(|Reading { session, clocks, progressed_at }| {
            (session, clocks.queued_seconds, clocks.run_seconds, clocks.waiting_seconds, progressed_at)
        });
        let query = sqlx::query(
            "UPDATE sessions SET queued_seconds = max(queued_seconds, value ->> 1), run_seconds = max(run_seconds, value ->> 2),
                                 waiting_seconds = value ->> 3, last_progress_at = max(last_progress_at, value ->> 4)
             FROM json_each(?) WHERE sessions.id = value ->> 0 AND finished_at IS NULL",
        );
        query.bind(Json(rows.collect::<Vec<_>>())).execute(&self.writer).await.map(drop)
    }

    /// Records why the session ends, and withdraws a block that no agent has taken.
    pub(crate) async fn stop(&self, session: &StoredSession, stop: &Stop) -> sqlx::Result<()> {
        let stop = Stop { detail: session.mask(&stop.detail), ..*stop };
        let (mut transaction, id) = (self.begin().await?, session.id.to_string());
        if !session.is_current(&mut transaction).await? {
            return Ok(());
        }
        let query = sqlx::query(
            "UPDATE sessions SET stop = ? WHERE id = ?;
             UPDATE attempts SET state = 'withdrawn' WHERE session_id = ? AND state = 'queued'",
        );
        query.bind(Json(&stop)).bind(&id).bind(&id).execute(&mut *transaction).await?;
        record(&mut transaction, session.id, EventKind::Stopping, &format!("{}: {}", stop.reason, stop.detail)).await?;
        transaction.commit().await
    }

    pub(crate) async fn finish(
        &self,
        session: &StoredSession,
        summary: &Summary,
        recipe: Option<&Recipe>,
        report_json: &str,
    ) -> sqlx::Result<()> {
        let (mut transaction, id) = (self.begin().await?, session.id.to_string());
        let revision = record(&mut transaction, session.id, EventKind::Finished, &summary.verdict.to_string()).await?;
        let query = sqlx::query(
            "UPDATE sessions SET finished_at = ?, verdict = ?, summary = ?, queued_seconds = ?, run_seconds = ? WHERE id = ?",
        );
        let query = query.bind(now()).bind(summary.verdict.to_string()).bind(Json(summary));
        let Clocks { queued_seconds, run_seconds, .. } = session.history.clocks;
        query.bind(queued_seconds).bind(run_seconds).bind(&id).execute(&mut *transaction).await?;
        let query = sqlx::query("INSERT INTO reports VALUES (?, ?, ?)");
        query.bind(&id).bind(revision).bind(report_json).execute(&mut *transaction).await?;
        if let Some(recipe) = recipe {
            recipes::save(&mut transaction, recipe, true).await?;
        }
        deliveries::owe(&mut transaction, session.id, &self.webhooks).await?;
        transaction.commit().await
    }

    /// Ends a session for which no report can be made. Its attempts stay as they are.
    pub(crate) async fn give_up(&self, id: Uuid, stop: &Stop) -> sqlx::Result<()> {
        let mut transaction = self.begin().await?;
        let query = sqlx::query("UPDATE sessions SET stop = ?, finished_at = ? WHERE id = ? AND finished_at IS NULL");
        if query.bind(Json(stop)).bind(now()).bind(id.to_string()).execute(&mut *transaction).await?.rows_affected()
            == 1
        {
            record(&mut transaction, id, EventKind::Finished, &stop.detail).await?;
            deliveries::owe(&mut transaction, id, &self.webhooks).await?;
        }
        transaction.commit().await
    }
}
