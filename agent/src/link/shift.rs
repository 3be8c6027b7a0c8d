//! When an agent stops.

use std::future::pending;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::workers::Workers;

/// For the server to hear that the agent is draining, and for a block that was already on its way.
const NOTICE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Shift {
    /// Asks the agent to stop.
    pub stop: CancellationToken,
    /// How long its blocks may then take to finish.
    pub drain_timeout: Option<Duration>,
    /// When it stops, finished or not.
    pub ends_at: Option<Instant>,
    /// It stops once it has had nothing to do for this long.
    pub idle_timeout: Option<Duration>,
}

async fn if_given<T, F: Future<Output = ()>>(setting: Option<T>, wait: impl FnOnce(T) -> F) {
    match setting {
        Some(setting) => wait(setting).await,
        None => pending().await,
    }
}

impl Shift {
    pub(super) async fn await_end(&self, workers: &Workers) {
        let when_asked = async {
            self.stop.cancelled().await;
            workers.host.stopping.cancel();
            if let Some(timeout) = self.drain_timeout {
                tracing::info!("draining: running boots have {} to finish", humantime::format_duration(timeout));
                drop(tokio::time::timeout(timeout, drain(workers)).await);
            }
        };
        let when_idle = if_given(self.idle_timeout, async |timeout| {
            let mut held = workers.held.subscribe();
            loop {
                drop(held.wait_for(|held| held.is_empty()).await);
                if tokio::time::timeout(timeout, held.changed()).await.is_err() {
                    tracing::info!("exiting, after {} without work", humantime::format_duration(timeout));
                    return drain(workers).await;
                }
            }
        });
        tokio::select! {
            () = when_asked => {}
            () = when_idle => {}
            () = if_given(self.ends_at, |end| tokio::time::sleep_until(end.into())) => tracing::info!("exiting, since its time is up"),
        }
    }
}

async fn drain(workers: &Workers) {
    workers.heartbeat.send_modify(|heartbeat| heartbeat.is_draining = true);
    tokio::time::sleep(NOTICE).await;
    drop(workers.held.subscribe().wait_for(|held| held.is_empty()).await);
}
