//! The webhooks that are owed. They are written with the session's end, so a crash loses none.

use std::time::Duration;

use serde_json::{Value, json};
use sqlx::SqliteConnection;
use sqlx::types::Json;
use uuid::Uuid;
use warmlap_core::spec::series::WatchedBuild;

use super::database::{Store, now};
use super::lists;

#[derive(sqlx::FromRow)]
pub struct Delivery {
    /// The same for every try.
    pub id: String,
    pub payload: String,
    pub tries: u32,
}

pub(super) async fn owe(connection: &mut SqliteConnection, session: Uuid, webhooks: &[String]) -> sqlx::Result<()> {
    let Some(view) = lists::view_in(connection, session).await? else { return Ok(()) };
    let payload = json!({"type": "session.finished", "timestamp": view.finished_at, "data": view});
    insert(connection, &format!("{session}-{}", view.revision), &view.id, payload, webhooks).await
}

/// Only for the first build that has a step or a breakage.
pub(super) async fn owe_news(
    connection: &mut SqliteConnection,
    build: &WatchedBuild,
    webhooks: &[String],
) -> sqlx::Result<()> {
    let payload = json!({"type": format!("series.{}", build.result), "timestamp": build.finished_at, "data": build});
    let (id, webhooks) = (format!("{}-series", build.session), if build.is_news { webhooks } else { &[] });
    insert(connection, &id, &build.session, payload, webhooks).await
}

async fn insert(
    connection: &mut SqliteConnection,
    id: &str,
    session: &str,
    payload: Value,
    webhooks: &[String],
) -> sqlx::Result<()> {
    let query = sqlx::query(
        "INSERT OR IGNORE INTO deliveries (webhook, id, session_id, payload, due_at) SELECT value, ?, ?, ?, 0 FROM json_each(?)",
    );
    query.bind(id).bind(session).bind(Json(payload)).bind(Json(webhooks)).execute(connection).await.map(drop)
}

impl Store {
    pub(crate) async fn due_deliveries(&self, webhook: &str) -> sqlx::Result<Vec<Delivery>> {
        let query = sqlx::query_as(
            "SELECT id, payload, tries FROM deliveries WHERE webhook = ? AND due_at <= ? ORDER BY due_at, id LIMIT 100",
        );
        query.bind(webhook).bind(now()).fetch_all(&self.readers).await
    }

    /// Whether each of its webhooks has been offered all that it is owed at least once.
    pub async fn has_tried_deliveries(&self) -> sqlx::Result<bool> {
        let query = sqlx::query_scalar(
            "SELECT NOT EXISTS (SELECT 1 FROM deliveries WHERE due_at <= ? AND webhook IN (SELECT value FROM json_each(?)))",
        );
        query.bind(now()).bind(Json(&self.webhooks[..])).fetch_one(&self.readers).await
    }

    /// Without a wait, it is not tried again.
    pub(crate) async fn settle_delivery(&self, webhook: &str, id: &str, wait: Option<Duration>) -> sqlx::Result<()> {
        let postpone = sqlx::query("UPDATE deliveries SET tries = tries + 1, due_at = ? WHERE webhook = ? AND id = ?");
        let query = match wait {
            Some(wait) => postpone.bind(now() + wait.as_millis() as i64),
            None => sqlx::query("DELETE FROM deliveries WHERE webhook = ? AND id = ?"),
        };
        query.bind(webhook).bind(id).execute(&self.writer).await.map(drop)
    }
}
