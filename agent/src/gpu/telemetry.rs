//! Samples memory, power and throttling during a round.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tokio::task::JoinHandle;
use warmlap_core::node::{Gpu, Telemetry};
use warmlap_core::stats::mean;

use super::{Pool, Reading};

const INTERVAL: Duration = Duration::from_millis(200);

pub struct Sampler {
    /// Dropping it ends the sampling.
    running: mpsc::Sender<()>,
    samples: JoinHandle<Vec<Vec<Reading>>>,
}

impl Sampler {
    /// On a thread of its own, since a driver call can block for milliseconds.
    pub fn start(pool: Arc<Pool>, gpus: Vec<Gpu>) -> Self {
        let (running, stop) = mpsc::channel();
        let samples = tokio::task::spawn_blocking(move || {
            let look = || gpus.iter().map(|gpu| pool.read(gpu)).collect::<Option<Vec<_>>>();
            let mut samples = Vec::new();
            while !gpus.is_empty() && stop.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                samples.extend(look());
            }
            if samples.is_empty() {
                samples.extend(look());
            }
            samples
        });
        Self { running, samples }
    }

    pub async fn finish(self) -> Option<Telemetry> {
        drop(self.running);
        summarise(&self.samples.await.ok()?)
    }
}

fn summarise(samples: &[Vec<Reading>]) -> Option<Telemetry> {
    // A total that left out one GPU's power would flatter the energy figure.
    let powers: Vec<f64> = samples.iter().filter_map(|gpus| gpus.iter().map(|gpu| gpu.power_w).sum()).collect();
    let is_any_throttled = |gpus: &Vec<Reading>| gpus.iter().filter_map(|gpu| gpu.is_throttled).reduce(|a, b| a || b);
    let throttled: Vec<f64> = samples.iter().filter_map(is_any_throttled).map(f64::from).collect();
    Some(Telemetry {
        samples: samples.len() as u32,
        peak_memory_mib: samples.iter().flatten().map(|gpu| gpu.used_mib).max()?,
        mean_power_w: mean(&powers),
        throttled_share: mean(&throttled),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn power_adds_over_gpus_and_a_partial_sample_is_left_out() {
        let reading = |used_mib, power_w, is_throttled| Reading { used_mib, power_w, is_throttled, processes: None };
        let telemetry = summarise(&[
            vec![reading(10, Some(100.0), Some(false)), reading(30, Some(200.0), Some(true))],
            vec![reading(20, Some(100.0), Some(false)), reading(20, None, None)],
        ]);
        assert_eq!(
            telemetry,
            Some(Telemetry { samples: 2, peak_memory_mib: 30, mean_power_w: Some(300.0), throttled_share: Some(0.5) })
        );
        assert_eq!(summarise(&[vec![]]), None);
    }
}
