//! Stores the advisor's answer, with the variants that it adds.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::Value;
use sqlx::Result;
use sqlx::types::Json;
use uuid::Uuid;
use warmlap_core::api::EventKind;
use warmlap_core::plan::advisor::AdvisorQuestion;

use super::database::{Store, record};

impl Store {
    /// Adds the advisor's proposals, and notes the consultation whatever came of it.
    pub(crate) async fn take_advice(
        &self,
        id: Uuid,
        question: &AdvisorQuestion,
        answer: Result<Value, String>,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        let session = self.read_session(&mut transaction, id).await?;
        let Some(mut session) = session.filter(|session| session.stop.is_none()) else { return Ok(()) };
        let take = |answer| question.take(answer, &session.spec, &session.history);
        // Without a stored consultation the session would wait for ever.
        let (consultation, amendments) = catch_unwind(AssertUnwindSafe(|| take(answer))).unwrap_or_else(|_| {
            take(Err("warmlap could not read its answer; the server's log has the details".to_owned()))
        });
        let (accepted, refused) = (&consultation.accepted, consultation.refused.len());
        let text = match &consultation.error {
            Some(error) => format!("the advisor failed: {error}"),
            None => format!("the advisor added {accepted:?}; {refused} more were refused"),
        };
        session.history.consultations.push(consultation);
        for amendment in amendments {
            self.amend(&mut transaction, &mut session, amendment).await?;
        }
        let query = sqlx::query("UPDATE sessions SET consultations = ? WHERE id = ?");
        query.bind(Json(&session.history.consultations)).bind(id.to_string()).execute(&mut *transaction).await?;
        record(&mut transaction, id, EventKind::Advised, &session.mask(&text)).await?;
        transaction.commit().await
    }
}
