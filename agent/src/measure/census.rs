//! Shows that every replica behind a router served in a timed round. A router that skips one, or goes on without one
//! that has died, would have a smaller deployment measured under this one's name.

use std::time::Duration;

use futures_util::future::join_all;
use warmlap_core::base::document::plain_text;
use warmlap_core::launch::engine::{Engine, Series};
use warmlap_core::launch::failure::{Failure, FailureClass};
use warmlap_core::measure::workload::Workload;

use crate::deployment::{Replica, Servers};
use crate::recorder::Recorder;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Each worker behind the front with what its counters stood at, if it tells.
pub struct Census<'a>(Vec<(&'a Replica<'a>, Option<f64>)>);

async fn count(replica: &Replica<'_>) -> Result<Option<f64>, Failure> {
    let Engine { api, signals, .. } = replica.launcher.dialect.engine;
    let path = if signals.path.is_empty() { &api.ready_path } else { &signals.path };
    match replica.origin.call(path, None, CALL_TIMEOUT).await {
        Ok((_, text)) => Ok(signals.read(&plain_text(&text)).remove(&Series::Served)),
        Err(error) => Err(replica.blame(Failure::new(FailureClass::Request, format!("it no longer answers: {error}")))),
    }
}

impl<'a> Census<'a> {
    pub async fn take(servers: &'a Servers<'a>) -> Result<Self, Failure> {
        let behind = servers.workers().filter(|replica| !replica.is_front());
        let counts = join_all(behind.map(async |replica| Ok((replica, count(replica).await?)))).await;
        counts.into_iter().collect::<Result<_, _>>().map(Self)
    }

    /// After a round of this workload.
    pub async fn check(self, servers: &Servers<'_>, round: &Workload, recorder: &mut Recorder) -> Result<(), Failure> {
        for ((replica, before), (_, after)) in self.0.into_iter().zip(Census::take(servers).await?.0) {
            let part = replica.launcher.part;
            match before.zip(after) {
                // Too few requests at once can leave a replica idle, whatever the router does.
                _ if round.concurrency.min(round.requests) < part.replicas => {}
                Some((before, after)) if after > before => {}
                Some(_) => {
                    let cause = "it served nothing in the timed round; check that the router is given all replicas, \
                                 and that its policy spreads this workload";
                    return Err(replica.blame(Failure::new(FailureClass::Request, cause)));
                }
                None => recorder.warn(format!(
                    "{} has no counters that warmlap knows, so warmlap cannot confirm that each of its replicas \
                     got requests",
                    part.name
                )),
            }
        }
        Ok(())
    }
}
