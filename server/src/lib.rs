//! The warmlap server: REST for people and gRPC for agents on one port, over one SQLite file.

mod data_dir;
mod fleet;
mod grpc;
mod placement;
mod reconciler;
mod rest;
mod store;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::Notify;

pub use data_dir::{DataDir, InUse};
pub use store::{Store, Token};

pub struct Options {
    pub data_dir: PathBuf,
    pub listen: SocketAddr,
    /// How long an agent may be silent before its block is tried elsewhere.
    pub lease: Duration,
    /// Whether sessions left unfinished by an earlier run go on.
    pub resumes: bool,
}

/// What the handlers and the reconciler share.
struct App {
    store: Store,
    data: DataDir,
    fleet: fleet::Fleet,
    /// Wakes the reconciler.
    changed: Notify,
}

pub struct Server {
    app: Arc<App>,
    listener: TcpListener,
    reconciler: reconciler::Reconciler,
    _lock: std::fs::File,
}

impl Server {
    pub async fn bind(options: Options) -> anyhow::Result<Self> {
        let data = DataDir::create(&options.data_dir)?;
        let lock = data.lock()?;
        let store = Store::open(&data).await?;
        let listener = TcpListener::bind(options.listen)
            .await
            .with_context(|| format!("cannot listen on {}; choose another address with --listen", options.listen))?;
        let ignored = if options.resumes { Vec::new() } else { store.unfinished_sessions().await? };
        let app = Arc::new(App { store, data, fleet: fleet::Fleet::default(), changed: Notify::new() });
        let reconciler = reconciler::Reconciler::new(app.clone(), options.lease, ignored);
        Ok(Self { app, listener, reconciler, _lock: lock })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    pub fn store(&self) -> &Store {
        &self.app.store
    }

    /// Serves until dropped. All that was acknowledged is on disk, so there is nothing to drain.
    pub async fn run(self) -> anyhow::Result<()> {
        let router = rest::router(self.app.clone()).route_service("/warmlap.v1.Fleet/{call}", grpc::service(self.app));
        let listener = self.listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::select! {
            served = axum::serve(listener, router) => served.context("the listener failed"),
            never = self.reconciler.run() => match never {},
        }
    }
}
