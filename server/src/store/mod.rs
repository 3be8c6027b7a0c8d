//! SQLite. Each transition is one method and one transaction, and is durable before it returns.

mod attempts;
mod sessions;
mod tokens;

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, bail};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{Sqlite, SqlitePool, Transaction};

pub use attempts::{Elapsed, Lease};
pub use sessions::{StoredSession, Submission};
pub use tokens::Token;

use crate::DataDir;

const READERS: u32 = 4;

#[derive(Clone)]
pub struct Store {
    /// One connection, so that writers queue here and never see SQLITE_BUSY from each other.
    writer: SqlitePool,
    readers: SqlitePool,
}

impl Store {
    pub async fn open(data: &DataDir) -> anyhow::Result<Self> {
        let path = data.database();
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .foreign_keys(true);
        let writer = SqlitePoolOptions::new()
            .max_connections(1)
            .connect_with(options.clone().create_if_missing(true))
            .await
            .with_context(|| format!("cannot open {}", path.display()))?;
        match warmlap_migrations::MIGRATOR.run(&writer).await {
            Err(sqlx::migrate::MigrateError::VersionMissing(_)) => {
                bail!("{} was written by a newer warmlap; upgrade this one", path.display())
            }
            migrated => migrated.with_context(|| format!("cannot migrate {}", path.display()))?,
        }
        let readers = SqlitePoolOptions::new().max_connections(READERS).connect_lazy_with(options.read_only(true));
        Ok(Self { writer, readers })
    }

    async fn begin(&self) -> sqlx::Result<Transaction<'static, Sqlite>> {
        self.writer.begin_with("BEGIN IMMEDIATE").await
    }
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

fn rfc3339(millis: i64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + std::time::Duration::from_millis(millis as u64)).to_string()
}

fn parse_id(text: &str) -> sqlx::Result<uuid::Uuid> {
    text.parse().map_err(|error| sqlx::Error::Decode(Box::new(error)))
}
