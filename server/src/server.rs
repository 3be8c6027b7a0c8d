//! Opens the data folder and the port, and runs the parts.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, ensure};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use warmlap_core::fleet::{Board, Rules};

use crate::app::{App, Options};
use crate::board::Switchboard;
use crate::data_dir::DataDir;
use crate::rate_limit::RateLimit;
use crate::report_cache::ReportCache;
use crate::store::Store;
use crate::webhooks::Webhook;
use crate::{driver, grpc, listener, metrics, rest, ticker, webhooks};

/// A session is in memory only during a pass of its driver or on the shelf, so these bound the server's size.
const PASSES_AT_ONCE: usize = 8;
const SHELF_ROOM: usize = 4096;

pub struct Server {
    app: Arc<App>,
    listener: TcpListener,
    _lock: std::fs::File,
}

impl Server {
    pub async fn bind(options: Options) -> anyhow::Result<Self> {
        let data = DataDir::create(&options.data_dir)?;
        let lock = data.lock()?;
        let mut store = Store::open_as(&data, true).await?;
        // `tune` takes up no earlier session by itself, so a wrong key ends none.
        ensure!(
            options.is_embedded || store.adopt_key(options.accepts_new_key).await?,
            "{} is not the key that the stored sessions are encrypted with; restore the right one from a backup, or \
             give up the sessions that hold a secret with --accept-new-key",
            data.key().display()
        );
        store.webhooks = options.webhooks.iter().map(Webhook::id).collect();
        let listener = listener::bind(options.listen)
            .with_context(|| format!("cannot listen on {}; choose another address with --listen", options.listen))?;
        let rules =
            Rules { lease: options.lease, longest_step: ticker::LONGEST_STEP, quarantines: !options.is_embedded };
        let drained = store.drained_nodes().await?.into_iter().map(|drained| drained.node.name);
        let mut board = Board::new(rules, drained.collect());
        board.recall_strikes(store.strikes().await?);
        board.disk_trouble = data.shortage(options.min_free_bytes);
        let app = Arc::new(App {
            store,
            data,
            was_watched: Arc::default(),
            rate_limit: RateLimit::per_second(options.rate_limit),
            reports: ReportCache::default(),
            options,
            board: Switchboard::new(board),
            passes: Semaphore::new(PASSES_AT_ONCE),
            shelf: Semaphore::new(SHELF_ROOM),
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
            let unfinished = app.store.unfinished_sessions().await?;
            app.board().unread.extend(&unfinished);
            unfinished.into_iter().for_each(|id| driver::wake(&app, id));
        }
        let router = rest::router(app.clone()).merge(grpc::router(app.clone()));
        tokio::select! {
            never = listener::serve(listener, app.options.tls.clone(), router) => match never {},
            never = webhooks::run(&app.options.webhooks, &app.store) => match never {},
            never = ticker::run(&app) => match never {},
        }
    }
}
