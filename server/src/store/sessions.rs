//! A session's clocks, its end and its reports.

use sqlx::Result;
use sqlx::types::Json;
use uuid::Uuid;
use warmlap_core::api::{EventKind, Summary};
use warmlap_core::history::{Clocks, Stop, Verdict};
use warmlap_core::spec::Spec;
use warmlap_core::spec::recipe::Recipe;
use warmlap_core::spec::series::WatchedBuild;

use super::database::{Store, now, parse_id, record};
use super::loaded::StoredSession;
use super::{deliveries, recipes, series};

/// A session's clocks at one moment, and when it last moved on.
pub type Reading = (Uuid, Clocks, i64);

/// What is kept of a finished session beside its report.
pub struct Findings {
    pub summary: Summary,
    pub recipe: Option<Recipe>,
    pub watched: Option<WatchedBuild>,
}

impl Store {
    pub async fn spec(&self, id: Uuid) -> Result<Option<Spec>> {
        Ok(self.session(id).await?.map(|session| session.spec))
    }

    /// The number of one of a job's processes. `None` if there is no such job.
    pub async fn process_number(
        &self,
        id: Uuid,
        job: u32,
        part: Option<&str>,
        replica: u32,
        rank: u32,
    ) -> Result<Option<Result<usize, String>>> {
        if (part, replica, rank) == (None, 0, 0) {
            return Ok(Some(Ok(0)));
        }
        let session = self.read_session(&mut *self.readers.acquire().await?, id).await?;
        let mut jobs =
            session.iter().flat_map(|session| &session.history.attempts).flat_map(|attempt| &attempt.block.jobs);
        Ok(jobs.find(|it| it.number == job).map(|job| job.deployment.number_of(part, replica, rank)))
    }

    /// The numbers and names of the jobs in blocks that have not ended. Some may not have begun.
    pub async fn open_jobs(&self, id: Uuid) -> Result<Vec<(u32, String)>> {
        let session = self.session(id).await?;
        let jobs = session.iter().flat_map(|session| session.history.open()).flat_map(|attempt| &attempt.block.jobs);
        Ok(jobs.map(|job| (job.number, job.name.clone())).collect())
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
    pub(crate) async fn final_report(&self, id: Uuid, event: Option<u32>) -> Result<Option<String>> {
        let query = sqlx::query_scalar(
            "SELECT report FROM reports JOIN sessions ON id = session_id
             WHERE id = ? AND reports.revision = coalesce(?, sessions.revision)",
        );
        query.bind(id.to_string()).bind(event).fetch_optional(&self.readers).await
    }

    /// The oldest first.
    pub async fn unfinished_sessions(&self) -> Result<Vec<Uuid>> {
        let query = sqlx::query_scalar("SELECT id FROM sessions WHERE status IN ('queued', 'running', 'paused')");
        let mut ids: Vec<String> = query.fetch_all(&self.readers).await?;
        ids.sort_unstable();
        ids.iter().map(|id| parse_id(id)).collect()
    }

    /// Clocks advance by durations that the server has lived through, so its downtime costs no budget.
    pub(crate) async fn save_clocks(&self, readings: &[Reading]) -> Result<()> {
        if readings.is_empty() {
            return Ok(());
        }
        let rows = readings.iter().map(|(session, clocks, progressed_at)| {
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
    pub(crate) async fn stop(&self, session: &StoredSession, stop: &Stop) -> Result<()> {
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
        finished_at: i64,
        Findings { summary, recipe, watched }: &Findings,
        json: &str,
    ) -> Result<()> {
        let (mut transaction, id) = (self.begin().await?, session.id.to_string());
        let verdict = summary.verdict.unwrap_or(Verdict::Unvalidated).to_string();
        let revision = record(&mut transaction, session.id, EventKind::Finished, &verdict).await?;
        let query = sqlx::query(
            "UPDATE sessions SET finished_at = ?, verdict = ?, summary = ?, queued_seconds = ?, run_seconds = ? WHERE id = ?",
        );
        let query = query.bind(finished_at).bind(verdict).bind(Json(summary));
        let Clocks { queued_seconds, run_seconds, .. } = session.history.clocks;
        query.bind(queued_seconds).bind(run_seconds).bind(&id).execute(&mut *transaction).await?;
        let query = sqlx::query("INSERT INTO reports VALUES (?, ?, ?)");
        query.bind(&id).bind(revision).bind(json).execute(&mut *transaction).await?;
        if let Some(recipe) = recipe {
            recipes::save(&mut transaction, recipe, true).await?;
        }
        deliveries::owe(&mut transaction, session.id, &self.webhooks).await?;
        if let Some(build) = watched {
            series::add(&mut transaction, build).await?;
            deliveries::owe_news(&mut transaction, build, &self.webhooks).await?;
        }
        transaction.commit().await
    }

    /// Ends a session for which no report can be made. Its attempts stay as they are.
    pub(crate) async fn give_up(&self, id: Uuid, stop: &Stop) -> Result<()> {
        let mut transaction = self.begin().await?;
        let query = sqlx::query(
            "UPDATE sessions SET stop = ?, finished_at = ?, verdict = 'unvalidated',
                                 summary = json_set(summary, '$.verdict', 'unvalidated', '$.verdict_reason', 'stopped')
             WHERE id = ? AND finished_at IS NULL",
        );
        let query = query.bind(Json(stop)).bind(now()).bind(id.to_string());
        if query.execute(&mut *transaction).await?.rows_affected() == 1 {
            record(&mut transaction, id, EventKind::Finished, &stop.detail).await?;
            deliveries::owe(&mut transaction, id, &self.webhooks).await?;
        }
        transaction.commit().await
    }
}
