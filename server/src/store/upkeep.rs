//! The database's part in backups and retention.

use std::collections::HashSet;
use std::path::Path;

use anyhow::ensure;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Row};
use uuid::Uuid;
use warmlap_core::api::{Action, Session};

use super::audit::audit;
use super::database::{Store, check_version};
use super::lists::{lifecycle, view};
use super::refusal::{Refusable, Refusal};
use super::tokens::Token;

/// What a deleted session leaves on the disk, apart from its own folder.
pub(crate) struct Remains {
    pub finished_at: i64,
    /// The digests of the uploads that only it needed.
    pub blobs: Vec<String>,
}

impl Store {
    /// A consistent copy, taken while others read and write.
    pub(crate) async fn copy_to(&self, path: &Path) -> sqlx::Result<()> {
        sqlx::query("VACUUM INTO ?").bind(path.to_string_lossy().into_owned()).execute(&self.readers).await.map(drop)
    }

    pub(crate) async fn check_copy(path: &Path) -> anyhow::Result<()> {
        check_version(path).await?;
        let mut database = SqliteConnectOptions::new().filename(path).read_only(true).connect().await?;
        let finding: String = sqlx::query_scalar("PRAGMA quick_check(1)").fetch_one(&mut database).await?;
        ensure!(finding == "ok", "{} is damaged: {finding}", path.display());
        Ok(())
    }

    /// The latest first.
    pub(crate) async fn finished_before(&self, millis: i64) -> sqlx::Result<Vec<Session>> {
        let query = sqlx::query("SELECT * FROM sessions WHERE finished_at < ? ORDER BY finished_at DESC").bind(millis);
        query.fetch_all(&self.readers).await?.iter().map(view).collect()
    }

    /// Deletes a session's rows, if it finished before the `cutoff`. `action` is what the audit trail calls it.
    pub(crate) async fn delete(&self, id: Uuid, cutoff: i64, by: Option<&Token>, action: &str) -> Refusable<Remains> {
        let mut transaction = self.begin().await?;
        let query = sqlx::query("SELECT * FROM sessions WHERE id = ?").bind(id.to_string());
        let row = query.fetch_optional(&mut *transaction).await?.ok_or(Refusal::NoSuchSession)?;
        let session = view(&row)?;
        Refusal::unless_possible(lifecycle(&row)?.prospect(Action::Delete, session.summary.kind))?;
        let finished_at: i64 = row.try_get("finished_at")?;
        if finished_at >= cutoff {
            return Err(Refusal::Conflict("the session was resumed in the meantime, so it is kept".to_owned()));
        }
        let query = sqlx::query_scalar(
            "SELECT digest FROM session_blobs AS own WHERE session_id = ?1
             AND NOT EXISTS (SELECT 1 FROM session_blobs WHERE digest = own.digest AND session_id != ?1)",
        );
        let blobs = query.bind(&session.id).fetch_all(&mut *transaction).await?;
        sqlx::query("DELETE FROM sessions WHERE id = ?").bind(&session.id).execute(&mut *transaction).await?;
        audit(&mut transaction, by.map(|by| by.id.as_str()), action, &session.id, &session.summary.name).await?;
        transaction.commit().await?;
        Ok(Remains { finished_at, blobs })
    }

    /// The digests that sessions need, apart from these sessions.
    pub(crate) async fn blobs_in_use(&self, ignored: &[&str]) -> sqlx::Result<HashSet<String>> {
        let query = sqlx::query_scalar(
            "SELECT digest FROM session_blobs WHERE session_id NOT IN (SELECT value FROM json_each(?))",
        );
        Ok(query.bind(sqlx::types::Json(ignored)).fetch_all(&self.readers).await?.into_iter().collect())
    }
}
