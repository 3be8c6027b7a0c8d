//! Opens the database, and holds what every part of the store needs.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, Result, Sqlite, SqliteConnection, SqlitePool, Transaction};
use uuid::Uuid;
use warmlap_core::api::EventKind;

use super::vault::{Vault, undecodable};
use crate::data_dir::{DataDir, InUse};

const READERS: u32 = 4;

/// For another process's transaction, such as one of `prune`.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Store {
    /// One connection, so that writers queue here and never see SQLITE_BUSY from each other.
    pub(super) writer: SqlitePool,
    pub(super) readers: SqlitePool,
    pub(super) vault: Arc<Vault>,
    /// The ids of the tokens that have been used since their last use was saved.
    pub(super) used_tokens: Arc<Mutex<BTreeSet<String>>>,
    /// The ids of those that hear of each session's end.
    pub(crate) webhooks: Arc<[String]>,
}

impl Store {
    pub async fn open(data: &DataDir) -> anyhow::Result<Self> {
        Self::open_as(data, false).await
    }

    /// For a command to which a mistyped folder must not pass for an empty one.
    pub async fn open_existing(data: &DataDir) -> anyhow::Result<Self> {
        ensure!(data.database().exists(), "there is no {}; give the server's --data-dir", data.database().display());
        Self::open(data).await
    }

    /// A server has locked the folder.
    pub(crate) async fn open_as(data: &DataDir, is_server: bool) -> anyhow::Result<Self> {
        let (path, key) = (data.database(), data.key());
        // A server and a `token create` may both find the folder empty.
        let lock =
            std::fs::File::open(data.path()).with_context(|| format!("cannot open {}", data.path().display()))?;
        let _one_at_a_time = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await?;
        let is_outdated = path.exists() && check_version(&path).await?;
        let in_use = "an older warmlap is using this folder; stop it, or restart it as this version";
        let explain = |error: anyhow::Error| if error.is::<InUse>() { error.context(in_use) } else { error };
        let _no_server = (is_outdated && !is_server).then(|| data.lock().map_err(explain)).transpose()?;
        data.make_database_private().with_context(|| format!("cannot keep {} private", path.display()))?;
        // A write-ahead log needs memory that all who open the database share, which two machines do not.
        let is_on_network = warmlap_disk::is_on_network(data.path());
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .journal_mode(if is_on_network { SqliteJournalMode::Delete } else { SqliteJournalMode::Wal })
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(BUSY_TIMEOUT)
            .foreign_keys(true);
        let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
        let writer = pool(1).connect_with(options.clone()).await;
        let writer = writer.with_context(|| format!("cannot open {}", path.display()))?;
        let cannot_migrate = || format!("cannot migrate {}", path.display());
        warmlap_migrations::MIGRATOR.run(&writer).await.with_context(cannot_migrate)?;
        if !key.exists() {
            let sealed = sqlx::query("SELECT 1 FROM sessions WHERE has_secrets AND finished_at IS NULL");
            let is_needed = sealed.fetch_optional(&writer).await?.is_some();
            let fix = "restore it from a backup; or, to give those sessions up, write 32 random bytes there \
                       and run `warmlap serve --accept-new-key`";
            ensure!(!is_needed, "{} is missing, and unfinished sessions are encrypted with it; {fix}", key.display());
        }
        let vault = Vault::open(&key).with_context(|| format!("cannot use {}", key.display()))?;
        let readers = pool(READERS).connect_lazy_with(options.read_only(true));
        let store =
            Self { writer, readers, vault: Arc::new(vault), used_tokens: Arc::default(), webhooks: Arc::new([]) };
        store.upgrade_documents().await.with_context(cannot_migrate).map(|()| store)
    }

    pub(super) async fn begin(&self) -> Result<Transaction<'static, Sqlite>> {
        self.writer.begin_with("BEGIN IMMEDIATE").await
    }
}

/// Whether it needs migrating. Through a read-only connection, so that a database which is refused is not touched.
pub(super) async fn check_version(path: &Path) -> anyhow::Result<bool> {
    let unreadable = || format!("{} is not a readable warmlap database; restore a backup", path.display());
    // Without a write-ahead log, a transaction that a crash cut short must be undone before anything can be read.
    let options = SqliteConnectOptions::new().filename(path).read_only(!path.with_extension("db-journal").exists());
    let mut database = options.busy_timeout(BUSY_TIMEOUT).connect().await.with_context(unreadable)?;
    let has_tables =
        sqlx::query("SELECT 1 FROM sqlite_schema").fetch_optional(&mut database).await.with_context(unreadable)?;
    let known = warmlap_migrations::MIGRATOR.iter().map(|migration| migration.version).max();
    let stored = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations");
    let stored =
        if has_tables.is_some() { stored.fetch_one(&mut database).await.with_context(unreadable)? } else { known };
    ensure!(stored <= known, "{} was written by a newer warmlap; upgrade this one", path.display());
    Ok(database.close().await.map(|()| stored < known)?)
}

/// Appends an event to a session, and returns its new revision.
pub(super) async fn record(database: &mut SqliteConnection, id: Uuid, kind: EventKind, text: &str) -> Result<u32> {
    // One query, since each is a trip to the connection's thread while every other writer waits.
    let query = sqlx::query_scalar(
        "UPDATE sessions SET revision = revision + 1, last_progress_at = ?2 WHERE id = ?1 RETURNING revision;
         INSERT INTO events SELECT id, revision, ?2, ?3, ?4 FROM sessions WHERE id = ?1",
    );
    let query = query.bind(id.to_string()).bind(now()).bind(kind.to_string()).bind(text);
    query.fetch_all(database).await?.pop().ok_or(sqlx::Error::RowNotFound)
}

pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

pub fn rfc3339(millis: i64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(millis as u64)).to_string()
}

pub(super) fn parse_id(text: &str) -> Result<Uuid> {
    text.parse().map_err(undecodable)
}

/// One of core's vocabularies, from its stored word.
pub(super) fn parse_word<T: serde::de::DeserializeOwned>(word: &str) -> Result<T> {
    serde_json::from_value(word.into()).map_err(undecodable)
}

#[cfg(test)]
mod tests {
    use warmlap_core::api::Role;

    use super::*;

    #[tokio::test]
    async fn a_database_without_a_write_ahead_log_opens_after_a_crash_in_mid_transaction() {
        let folder = tempfile::tempdir().unwrap();
        let [first, live, crashed] = ["a", "b", "c"].map(|name| DataDir::create(&folder.path().join(name)).unwrap());
        let store = Store::open(&first).await.unwrap();
        store.create_token("kept", Role::View, None).await.unwrap();
        store.copy_to(&live.database()).await.unwrap();

        let options = SqliteConnectOptions::new().filename(live.database()).journal_mode(SqliteJournalMode::Delete);
        let mut writer = options.connect().await.unwrap();
        // More than the cache holds, so that it reaches the file before the commit.
        let unfinished = "PRAGMA cache_size = 1; BEGIN; UPDATE tokens SET name = hex(randomblob(500000))";
        sqlx::query(unfinished).execute(&mut writer).await.unwrap();
        for ending in ["db", "db-journal"] {
            std::fs::copy(live.database().with_extension(ending), crashed.database().with_extension(ending)).unwrap();
        }
        assert!(Store::open(&crashed).await.unwrap().tokens().await.unwrap()[0].name == "kept");
    }
}
