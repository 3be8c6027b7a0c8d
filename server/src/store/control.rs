//! What people do to sessions. Each is audited in the transaction that does it.

use sqlx::types::Json;
use sqlx::{Result, SqliteConnection};
use uuid::Uuid;
use warmlap_core::api::{Action, BudgetChange, EventKind, Summary};
use warmlap_core::base::document::Problem;
use warmlap_core::base::text::shorten;
use warmlap_core::history::{History, Phase};
use warmlap_core::plan::{new_budget, new_priority};
use warmlap_core::spec::{Additions, Amendment, Spec};

use super::audit::audit;
use super::database::{Store, record};
use super::loaded::StoredSession;
use super::refusal::{Refusable, Refusal};
use super::tokens::Token;

/// Does nothing to a session that is already stopping.
pub(super) async fn cancel(connection: &mut SqliteConnection, id: Uuid, by: &Token, why: &str) -> Result<()> {
    let query =
        sqlx::query("UPDATE sessions SET cancellation = ? WHERE id = ? AND stop IS NULL AND cancellation IS NULL");
    if query.bind(why).bind(id.to_string()).execute(&mut *connection).await?.rows_affected() == 1 {
        record(connection, id, EventKind::Cancelled, why).await?;
        audit(connection, Some(&by.id), "cancel", &id.to_string(), why).await?;
    }
    Ok(())
}

impl Store {
    pub(crate) async fn cancel(&self, id: Uuid, by: &Token, why: &str) -> Result<()> {
        let mut transaction = self.begin().await?;
        cancel(&mut transaction, id, by, why).await?;
        transaction.commit().await
    }

    /// The session, and whether the action would change it.
    async fn session_for(
        &self,
        action: Action,
        from: &mut SqliteConnection,
        id: Uuid,
    ) -> Refusable<(StoredSession, bool)> {
        let session = self.read_session(from, id).await?.ok_or(Refusal::NoSuchSession)?;
        let changes = Refusal::unless_possible(session.lifecycle().prospect(action, session.spec.kind))?;
        Ok((session, changes))
    }

    /// Without a token, it is done on the data folder itself.
    pub async fn set_priority(&self, id: Uuid, by: Option<&Token>, priority: i32) -> Refusable<()> {
        let amendment = new_priority(priority).map_err(Refusal::Invalid)?;
        let mut transaction = self.begin().await?;
        let (mut session, _) = self.session_for(Action::SetPriority, &mut transaction, id).await?;
        if session.spec.priority != priority {
            let change = format!("from {} to {priority}", session.spec.priority);
            self.amend(&mut transaction, &mut session, amendment).await?;
            let text = format!("{change}, by {}", by.map_or("the data folder's owner", Token::owner));
            record(&mut transaction, id, EventKind::PriorityChanged, &text).await?;
            audit(&mut transaction, by.map(|by| by.id.as_str()), "set_priority", &id.to_string(), &change).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub(crate) async fn pause(&self, id: Uuid, by: &Token) -> Refusable<()> {
        let mut transaction = self.begin().await?;
        if let (_, true) = self.session_for(Action::Pause, &mut transaction, id).await? {
            let query = sqlx::query("UPDATE sessions SET is_paused = 1 WHERE id = ?");
            query.bind(id.to_string()).execute(&mut *transaction).await?;
            let text = format!("by {}; running boots finish first", by.owner());
            record(&mut transaction, id, EventKind::Paused, &text).await?;
            audit(&mut transaction, Some(&by.id), "pause", &id.to_string(), "").await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Ends a pause, changes the budget, or reopens a finished session, whose earlier report is kept.
    pub(crate) async fn resume(&self, id: Uuid, by: &Token, change: &BudgetChange) -> Refusable<()> {
        let mut transaction = self.begin().await?;
        let (mut session, is_halted) = self.session_for(Action::Resume, &mut transaction, id).await?;
        if !is_halted && *change == BudgetChange::default() {
            return Ok(());
        }
        let stop = session.stop.as_ref().map(|stop| stop.reason);
        let budget = new_budget(&session.spec, &session.history, change, stop).map_err(Refusal::Invalid)?;
        if session.is_finished {
            session.history.reopenings.push(session.history.attempts.len());
        }
        // Its optimiser ended with it.
        if session.is_finished && session.spec.has_optimiser {
            self.amend(&mut transaction, &mut session, Amendment::Closed(None)).await?;
        }
        self.amend(&mut transaction, &mut session, Amendment::Budget(budget)).await?;
        let query = sqlx::query(
            "UPDATE sessions SET is_paused = 0, cancellation = NULL, stop = NULL, finished_at = NULL, verdict = NULL,
                                 waiting_seconds = 0, reopenings = ?, summary = ? WHERE id = ?",
        );
        let query = query.bind(Json(&session.history.reopenings)).bind(Json(Summary::of(
            &session.spec,
            &session.history,
            None,
        )));
        query.bind(id.to_string()).execute(&mut *transaction).await?;
        let budget = format!("with a budget of {}", session.spec.budget);
        record(&mut transaction, id, EventKind::Resumed, &format!("by {}, {budget}", by.owner())).await?;
        audit(&mut transaction, Some(&by.id), "resume", &id.to_string(), &budget).await?;
        Ok(transaction.commit().await?)
    }

    /// The session no longer waits for variants, and ends once it has judged those that it has.
    pub(crate) async fn close(&self, id: Uuid, by: &Token, warning: Option<String>) -> Refusable<()> {
        let mut transaction = self.begin().await?;
        let mut session = self.read_session(&mut transaction, id).await?.ok_or(Refusal::NoSuchSession)?;
        if session.spec.stay_open && session.stop.is_none() {
            let warning = warning.map(|warning| shorten(&warning, 1000));
            self.amend(&mut transaction, &mut session, Amendment::Closed(warning)).await?;
            record(
                &mut transaction,
                id,
                EventKind::Closed,
                &format!("no more variants will come, says {}", by.owner()),
            )
            .await?;
            audit(&mut transaction, Some(&by.id), "close", &id.to_string(), "").await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Returns the name of the variant that `read` finds.
    pub(crate) async fn add_variant(
        &self,
        id: Uuid,
        by: &Token,
        read: impl FnOnce(&Spec, &History) -> Result<Additions, Problem>,
    ) -> Refusable<String> {
        let mut transaction = self.begin().await?;
        let (mut session, _) = self.session_for(Action::AddVariant, &mut transaction, id).await?;
        let added = read(&session.spec, &session.history).map_err(Refusal::Invalid)?;
        let name: String = added.ideas.iter().map(|idea| idea.name.as_str()).collect();
        self.amend(&mut transaction, &mut session, Amendment::Variant(added)).await?;
        let (name, history) = (session.spec.secret_values().mask(&name), &mut session.history);
        // The search may have spent its whole error budget on what it took for its last validation.
        let last_phase = history.attempts.last().map(|last| last.block.purpose.phase());
        if last_phase.is_some_and(Phase::is_closing) {
            history.reopenings.push(history.attempts.len());
            let query = sqlx::query("UPDATE sessions SET reopenings = ? WHERE id = ?");
            query.bind(Json(&history.reopenings)).bind(id.to_string()).execute(&mut *transaction).await?;
        }
        record(&mut transaction, id, EventKind::VariantAdded, &format!("{name}, by {}", by.owner())).await?;
        audit(&mut transaction, Some(&by.id), "add_variant", &id.to_string(), &name).await?;
        transaction.commit().await?;
        Ok(name)
    }
}
