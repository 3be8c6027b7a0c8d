//! SQLite. Each transition is one method and one transaction with its event, and is durable before it returns.

mod attempts;
mod audit;
mod control;
mod deliveries;
mod lists;
mod recipes;
mod sessions;
mod tokens;
mod upkeep;
mod vault;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, Sqlite, SqliteConnection, SqlitePool, Transaction};
use uuid::Uuid;
use warmlap_core::api::EventKind;

pub use control::Refusal;
pub use deliveries::Delivery;
pub use lists::Filter;
pub use sessions::{Reading, StoredSession};
pub use tokens::Token;

use crate::DataDir;
use vault::Vault;

const READERS: u32 = 4;

/// For another process's transaction, such as one of `prune`.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Store {
    /// One connection, so that writers queue here and never see SQLITE_BUSY from each other.
    writer: SqlitePool,
    readers: SqlitePool,
    vault: Arc<Vault>,
    /// The ids of those that hear of each session's end.
    webhooks: Arc<[String]>,
}

impl Store {
    pub async fn open(data: &DataDir) -> anyhow::Result<Self> {
        let path = data.database();
        // A server and a `token create` may both find the folder empty.
        let lock =
            std::fs::File::open(data.path()).with_context(|| format!("cannot open {}", data.path().display()))?;
        let _one_at_a_time = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await?;
        if path.exists() {
            check_version(&path).await?;
        }
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(BUSY_TIMEOUT)
            .foreign_keys(true);
        let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
        let writer = pool(1).connect_with(options.clone().create_if_missing(true)).await;
        let writer = writer.with_context(|| format!("cannot open {}", path.display()))?;
        let migrated = warmlap_migrations::MIGRATOR.run(&writer).await;
        migrated.with_context(|| format!("cannot migrate {}", path.display()))?;
        if !data.key().exists() {
            let sealed =
                sqlx::query("SELECT 1 FROM sessions WHERE has_secrets AND finished_at IS NULL").fetch_optional(&writer);
            let fix = "restore it from a backup, or give those sessions up by writing 32 random bytes there";
            ensure!(
                sealed.await?.is_none(),
                "{} is missing, and unfinished sessions are sealed with it; {fix}",
                data.key().display()
            );
        }
        let vault = Vault::open(&data.key()).with_context(|| format!("cannot use {}", data.key().display()))?;
        Ok(Self {
            writer,
            readers: pool(READERS).connect_lazy_with(options.read_only(true)),
            vault: Arc::new(vault),
            webhooks: Arc::new([]),
        })
    }

    pub(crate) fn with_webhooks(self, webhooks: Arc<[String]>) -> Self {
        Self { webhooks, ..self }
    }

    async fn begin(&self) -> sqlx::Result<Transaction<'static, Sqlite>> {
        self.writer.begin_with("BEGIN IMMEDIATE").await
    }
}

/// Through a read-only connection, so that a database which is refused is not touched.
async fn check_version(path: &Path) -> anyhow::Result<()> {
    let unreadable = || format!("{} is not a readable warmlap database; restore a backup", path.display());
    let mut database =
        SqliteConnectOptions::new().filename(path).read_only(true).connect().await.with_context(unreadable)?;
    let tables = sqlx::query_scalar("SELECT name FROM sqlite_schema WHERE type = 'table'").fetch_all(&mut database);
    let tables: Vec<String> = tables.await.with_context(unreadable)?;
    if !tables.is_empty() {
        let stored = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations").fetch_one(&mut database);
        let stored: Option<i64> = stored.await.with_context(unreadable)?;
        let known = warmlap_migrations::MIGRATOR.iter().map(|migration| migration.version).max();
        ensure!(stored <= known, "{} was written by a newer warmlap; upgrade this one", path.display());
    }
    Ok(database.close().await?)
}

/// Appends an event to a session, and returns its new revision.
async fn record(connection: &mut SqliteConnection, session: Uuid, kind: EventKind, text: &str) -> sqlx::Result<u32> {
    // One query, since each is a trip to the connection's thread while every other writer waits.
    let query = sqlx::query_scalar(
        "UPDATE sessions SET revision = revision + 1, last_progress_at = ?2 WHERE id = ?1 RETURNING revision;
         INSERT INTO events SELECT id, revision, ?2, ?3, ?4 FROM sessions WHERE id = ?1",
    );
    let query = query.bind(session.to_string()).bind(now()).bind(kind.to_string()).bind(text);
    query.fetch_all(connection).await?.pop().ok_or(sqlx::Error::RowNotFound)
}

pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

pub fn rfc3339(millis: i64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(millis as u64)).to_string()
}

fn undecodable(error: impl Into<sqlx::error::BoxDynError>) -> sqlx::Error {
    sqlx::Error::Decode(error.into())
}

fn parse_id(text: &str) -> sqlx::Result<Uuid> {
    text.parse().map_err(undecodable)
}

/// One of core's vocabularies, from its stored word.
fn parse_word<T: serde::de::DeserializeOwned>(word: &str) -> sqlx::Result<T> {
    serde_json::from_value(word.into()).map_err(undecodable)
}
