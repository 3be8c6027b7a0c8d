//! New sessions. Retries and superseding go by the token's name, so that they outlast the token.

use sqlx::types::Json;
use sqlx::{Result, SqliteConnection};
use uuid::Uuid;
use warmlap_core::api::{EventKind, Role, Summary};
use warmlap_core::base::digest::Digest;
use warmlap_core::history::History;
use warmlap_core::spec::{Spec, StoredSpec};

use super::audit::audit;
use super::control::cancel;
use super::database::{Store, now, parse_id, record};
use super::loaded::StoredSession;
use super::refusal::{Refusable, Refusal};
use super::tokens::Token;

pub struct Origin<'a> {
    pub by: &'a Token,
    /// The request's `Idempotency-Key`.
    pub key: Option<&'a str>,
    /// The session that it runs again.
    pub repeats: Option<Uuid>,
}

impl Store {
    /// Returns the session, which an earlier request with this key may have made, and those that it supersedes.
    pub async fn submit(&self, stored: StoredSpec, origin: Origin<'_>) -> Refusable<(Uuid, Vec<Uuid>)> {
        let Origin { by, key, repeats } = origin;
        let spec = Spec::from(stored.clone());
        let (digest, summary) = (Digest::of(&stored).to_string(), Summary::of(&spec, &History::default(), None));
        let mut transaction = self.begin().await?;
        let query = sqlx::query_as(
            "SELECT id, spec_digest FROM sessions INDEXED BY sessions_by_key
             WHERE owner = ? AND idempotency_key = ? ORDER BY id DESC",
        );
        let known: Option<(String, String)> =
            query.bind(by.owner()).bind(key).fetch_optional(&mut *transaction).await?;
        if let Some((id, earlier)) = known {
            let conflict = Refusal::Conflict("this Idempotency-Key was used for another spec; send a new key".into());
            let is_retry =
                earlier == digest || earlier.is_empty() && self.is_like(&mut transaction, &id, &spec).await?;
            return if is_retry { Ok((parse_id(&id)?, vec![])) } else { Err(conflict) };
        }
        let id = Uuid::now_v7();
        let query = sqlx::query_scalar(
            "SELECT id FROM sessions INDEXED BY sessions_by_status
             WHERE status IN ('queued', 'running', 'paused') AND owner = ? AND supersede_key = ?",
        );
        let older: Vec<String> = query.bind(by.owner()).bind(&spec.supersede).fetch_all(&mut *transaction).await?;
        let older = older.iter().map(|id| parse_id(id)).collect::<Result<Vec<_>>>()?;
        for &earlier in &older {
            cancel(&mut transaction, earlier, by, &format!("it was superseded by {id}")).await?;
        }

        let query = sqlx::query(
            "INSERT INTO sessions (id, submitted_by, idempotency_key, spec_digest, supersede_key, has_secrets, name, summary,
                                   created_at, last_progress_at, owner)
             VALUES (?1, ?2, ?3, ?4, ?5, 0, ?6, ?7, ?8, ?8, ?9)",
        );
        let query = query.bind(id.to_string()).bind(&by.id).bind(key).bind(digest).bind(&spec.supersede);
        query.bind(&summary.name).bind(Json(&summary)).bind(now()).bind(by.owner()).execute(&mut *transaction).await?;
        let labels: Vec<String> = summary.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let query = sqlx::query("INSERT OR IGNORE INTO labels SELECT ?, value FROM json_each(?)");
        query.bind(id.to_string()).bind(Json(labels)).execute(&mut *transaction).await?;
        self.save(&mut transaction, "INSERT INTO specs VALUES (?, ?)", id, &stored, &spec).await?;
        let again = repeats.map(|earlier| format!(", to run {earlier} again")).unwrap_or_default();
        record(&mut transaction, id, EventKind::Submitted, &format!("by {}{again}", by.owner())).await?;
        audit(&mut transaction, Some(&by.id), "submit", &id.to_string(), &format!("{}{again}", summary.name)).await?;
        transaction.commit().await?;
        Ok((id, older))
    }

    /// For a session that has been migrated, and so has no digest that a retry could match.
    async fn is_like(&self, connection: &mut SqliteConnection, id: &str, new: &Spec) -> sqlx::Result<bool> {
        Ok(self.read_session(connection, parse_id(id)?).await?.is_some_and(|StoredSession { spec, .. }| {
            (spec.kind, &spec.name, &spec.baseline, &spec.workload, &spec.objective)
                == (new.kind, &new.name, &new.baseline, &new.workload, &new.objective)
                && spec.ideas.starts_with(&new.ideas)
        }))
    }

    /// What was submitted, with the budget that the session has now.
    pub(crate) async fn spec_to_repeat(&self, id: Uuid, by: &Token) -> Refusable<StoredSpec> {
        let mut transaction = self.readers.begin().await?;
        let session = self.read_session(&mut transaction, id).await?.ok_or(Refusal::NoSuchSession)?;
        let query = sqlx::query_scalar("SELECT spec FROM specs WHERE session_id = ?").bind(id.to_string());
        let stored: String = query.fetch_one(&mut *transaction).await?;
        let mut stored: StoredSpec = self.vault.read(&stored)?;
        let has_keys = !Spec::from(stored.clone()).secret_values().is_empty();
        if has_keys && session.owner != by.owner() && by.role != Role::Admin {
            let fix = "ask them or an admin to run it again, or submit the spec with a key of your own";
            return Err(Refusal::Forbidden(format!(
                "the session's spec holds a key that belongs to {}; {fix}",
                session.owner
            )));
        }
        if stored.terms.has_optimiser {
            let fix = "its optimiser ran on the submitter's machine; submit the spec again from there";
            return Err(Refusal::Conflict(format!("the session cannot be run again here, since {fix}")));
        }
        // Its series has moved on, so it becomes a plain comparison of the same two builds.
        stored.terms.watching = None;
        // Running an old commit's check again must not cancel that of the latest.
        (stored.terms.supersede, stored.budget) = (None, session.spec.budget.clone());
        Ok(stored)
    }
}
