//! The warmlap server: REST for people and gRPC for agents on one port, over one SQLite file.
//!
//! The [`Store`] is the truth. Each unfinished session has a driver that moves it on, and the board holds what the
//! drivers share: the agents, the queue and the clocks.

mod advisor;
mod board;
mod data_dir;
mod driver;
mod grpc;
mod listener;
pub mod maintenance;
mod metrics;
mod rest;
mod store;
mod ticker;
mod webhooks;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

pub use advisor::Advisor;
use board::Board;
pub use data_dir::{DataDir, InUse};
pub use listener::Tls;
pub use rest::openapi;
pub use store::{Filter, Store, Token};
pub use webhooks::Webhook;

/// A session is in memory only during a pass of its driver, so this bounds the server's size.
const PASSES_AT_ONCE: usize = 8;

pub struct Options {
    pub data_dir: PathBuf,
    pub listen: SocketAddr,
    pub tls: Option<Tls>,
    /// How long an agent may be silent before its blocks are tried elsewhere.
    pub lease: Duration,
    /// With less disk than this, no new work is taken.
    pub min_free_bytes: u64,
    /// Serves one `tune`: earlier sessions go on only when asked, and its one agent is never quarantined.
    pub is_embedded: bool,
    pub advisor: Option<Advisor>,
    pub webhooks: Vec<Webhook>,
    /// What `/metrics` shows.
    pub registry: prometheus::Registry,
}

/// What the handlers and the drivers share.
struct App {
    store: Store,
    data: DataDir,
    options: Options,
    board: Mutex<Board>,
    passes: Semaphore,
    readings: Semaphore,
    port: u16,
    was_watched: Arc<AtomicBool>,
    metrics: metrics::Metrics,
    shutdown: CancellationToken,
}

impl App {
    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has a session's driver look at it again, starting one if it has none.
    fn wake(self: &Arc<Self>, id: Uuid) {
        if let Some(signal) = self.board().wake(id) {
            tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(driver::drive(self.clone(), id, signal)));
        }
    }

    /// A session as it is stored, with the clocks as they are now.
    async fn load(&self, id: Uuid) -> sqlx::Result<Option<store::StoredSession>> {
        let mut session = self.store.session(id).await?;
        if let Some((session, clocks)) =
            session.as_mut().zip(self.board().sessions.get_mut(&id).and_then(|l| l.clocks()))
        {
            session.history.clocks = clocks;
        }
        Ok(session)
    }
}

pub struct Server {
    app: Arc<App>,
    listener: TcpListener,
    _lock: std::fs::File,
}

impl Server {
    pub async fn bind(options: Options) -> anyhow::Result<Self> {
        let data = DataDir::create(&options.data_dir)?;
        let lock = data.lock()?;
        let store = Store::open(&data).await?.with_webhooks(options.webhooks.iter().map(Webhook::id).collect());
        let listener = listener::bind(options.listen)
            .with_context(|| format!("cannot listen on {}; choose another address with --listen", options.listen))?;
        let mut board = Board::new(options.lease, !options.is_embedded, store.drained_nodes().await?);
        board.disk_trouble = data.shortage(options.min_free_bytes);
        let app = Arc::new(App {
            store,
            data,
            was_watched: Arc::default(),
            options,
            board: Mutex::new(board),
            passes: Semaphore::new(PASSES_AT_ONCE),
            readings: Semaphore::new(PASSES_AT_ONCE / 2),
            port: listener.local_addr()?.port(),
            metrics: metrics::Metrics::new(),
            shutdown: CancellationToken::new(),
        });
        Ok(Self { app, listener, _lock: lock })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    pub fn store(&self) -> &Store {
        &self.app.store
    }

    /// Becomes true once anyone follows a session's events.
    pub fn was_watched(&self) -> Arc<AtomicBool> {
        self.app.was_watched.clone()
    }

    /// Serves until dropped. All that was acknowledged is on disk, so there is nothing to drain.
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { app, listener, _lock } = self;
        let _stop_drivers = app.shutdown.clone().drop_guard();
        if !app.options.is_embedded {
            app.store.unfinished_sessions().await?.into_iter().for_each(|id| app.wake(id));
        }
        let router = rest::router(app.clone()).merge(grpc::router(app.clone()));
        tokio::select! {
            never = listener::serve(listener, app.options.tls.clone(), router) => match never {},
            never = webhooks::run(&app) => match never {},
            never = ticker::run(&app) => match never {},
        }
    }
}
