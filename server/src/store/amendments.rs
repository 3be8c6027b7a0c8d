//! Stores a spec, and each later amendment to it.

use sqlx::types::Json;
use sqlx::{Result, SqliteConnection};
use uuid::Uuid;
use warmlap_core::spec::{Amendment, Spec};

use super::database::Store;
use super::loaded::StoredSession;

impl Store {
    pub async fn amend(&self, to: &mut SqliteConnection, session: &mut StoredSession, change: Amendment) -> Result<()> {
        session.spec.amend(change.clone());
        session.amendments += 1;
        self.save(to, "INSERT INTO amendments VALUES (NULL, ?, ?)", session.id, &change, &session.spec).await
    }

    /// Inserts a document of a spec, and notes what follows from the spec as it is now.
    pub(super) async fn save(
        &self,
        connection: &mut SqliteConnection,
        insert: &'static str,
        id: Uuid,
        document: &impl serde::Serialize,
        spec: &Spec,
    ) -> Result<()> {
        let (id, has_secrets) = (id.to_string(), spec.may_hold_keys());
        sqlx::query(insert).bind(&id).bind(self.vault.write(document, has_secrets)?).execute(&mut *connection).await?;
        let query = sqlx::query(
            "INSERT OR IGNORE INTO session_blobs SELECT ?1, value FROM json_each(?2);
             UPDATE sessions SET has_secrets = has_secrets OR ?3,
                                 summary = json_set(summary, '$.budget', json(?4), '$.priority', ?5) WHERE id = ?1",
        );
        let query = query.bind(&id).bind(Json(spec.blobs())).bind(has_secrets).bind(Json(&spec.budget));
        query.bind(spec.priority).execute(connection).await.map(drop)
    }
}
