//! What a round produced.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde_json::{Value, json};
use warmlap_core::measure::metrics::{Measurements, Slo, Timing};
use warmlap_core::measure::workload::{Pace, Workload, rate};

use super::error::RequestError;
use super::reply::Completed;

/// A thread that is busier than this makes streams wait for their timestamps.
const MOST_BUSY_SHARE: f64 = 0.8;
const MOST_LAG: Duration = Duration::from_millis(10);

/// Any client is busy all through a round that is shorter than this.
const SHORTEST_JUDGED_SECONDS: f64 = 0.1;

/// A round may have a million, so it is kept small.
pub struct RequestResult {
    pub index: u32,
    pub class: u8,
    pub instance: u16,
    pub reply: Result<Completed, RequestError>,
}

#[derive(Default)]
pub struct RoundResults {
    /// In the order of the requests. An interrupted round has only those that ended.
    pub records: Vec<RequestResult>,
    pub seconds: f64,
    pub most_in_flight: usize,
    /// Whether prompts were too large to build ahead, and then came too slowly to fill nine streams in ten.
    pub has_unfilled_streams: bool,
    /// Of the thread that read the streams.
    pub cpu_seconds: f64,
    /// For how long that thread had streams to read and no core.
    pub starved_seconds: f64,
    /// How many of an open loop's requests were let go, and how many of those late.
    pub releases: (usize, usize),
    /// Set if the round was abandoned for its slowness: its pace as a share of par.
    pub pruned_at: Option<f64>,
}

impl RoundResults {
    pub(super) fn count_release(&mut self, lag: Duration) {
        self.releases = (self.releases.0 + 1, self.releases.1 + usize::from(lag > MOST_LAG));
    }

    /// Fails every request that has not ended.
    pub(super) fn abandon(&mut self, total: usize, cause: &RequestError) {
        let ended: HashSet<u32> = self.records.iter().map(|record| record.index).collect();
        let reply = || Err(RequestError::Abandoned(cause.to_string()));
        let open = (0..total as u32).filter(|index| !ended.contains(index));
        self.records.extend(open.map(|index| RequestResult { index, class: u8::MAX, instance: 0, reply: reply() }));
    }

    pub fn completed(&self) -> Vec<&Timing> {
        self.records.iter().filter_map(|record| Some(&record.reply.as_ref().ok()?.timing)).collect()
    }

    fn failures(&self) -> impl Iterator<Item = &RequestError> {
        self.records.iter().filter_map(|record| record.reply.as_ref().err())
    }

    /// The error of a request that failed by itself, and not because the round was given up.
    pub fn first_error(&self) -> Option<&RequestError> {
        self.failures().find(|error| !matches!(error, RequestError::Abandoned(_)))
    }

    /// How many requests failed with each message.
    pub fn errors(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        self.failures().for_each(|error| *counts.entry(error.to_string()).or_default() += 1);
        counts
    }

    /// Over the requests that completed, and the whole wall time.
    pub fn measurements(&self, workload: &Workload, slo: &Slo) -> Measurements {
        let (completed, classes) = (self.completed(), Vec::from_iter(workload.mix.iter().map(|it| it.name.as_str())));
        let failed = Vec::from_iter(self.records.iter().filter(|it| it.reply.is_err()).map(|it| it.class));
        let request_rate = if let Some(Pace::PerSecond(rate)) = workload.pace() { Some(rate) } else { None };
        Measurements {
            request_rate,
            sustained_rate: request_rate.and_then(|offered| rate::sustained(offered, &completed)),
            max_concurrent_requests: Some(self.most_in_flight as f64),
            client_cpu_share: Some(self.cpu_seconds / self.seconds).filter(|share| share.is_finite()),
            ..slo.measure(&classes, &completed, &failed, self.seconds)
        }
    }

    /// Says so if this client, and not the server, may have set the pace.
    pub fn strain(&self) -> Option<&'static str> {
        if self.seconds >= SHORTEST_JUDGED_SECONDS
            && self.cpu_seconds + self.starved_seconds > MOST_BUSY_SHARE * self.seconds
        {
            Some(
                "the client was the bottleneck: its thread was busy or waiting for a core over 80% of the time, so \
                 the engine may be faster than these figures; give warmlap a free CPU core",
            )
        } else if self.releases.1 * 10 > self.releases.0 {
            Some(
                "the client was the bottleneck: it sent over a tenth of its requests more than 10 ms late, which \
                 counts in their latency",
            )
        } else if self.has_unfilled_streams {
            Some(
                "the client was the bottleneck: it could not hold or send such large prompts fast enough to have all \
                 streams open at once",
            )
        } else {
            None
        }
    }

    /// One JSON object per request. The gaps between chunks are by far the largest part.
    pub fn json_records(&self, workload: &Workload, with_gaps: bool) -> impl Iterator<Item = Value> {
        let millis = |seconds: f64| (seconds * 1e6).round() / 1e3;
        self.records.iter().map(move |RequestResult { index, class, instance, reply }| match reply {
            Err(error) => json!({"index": index, "error": error.to_string()}),
            Ok(Completed { timing, .. }) => json!({
                "index": index, "class": workload.mix.get(usize::from(*class)).map(|it| &it.name), "turn": (timing.turn > 0).then_some(timing.turn),
                "instance": instance, "start_ms": millis(timing.start),
                "input_tokens": timing.input_tokens, "output_tokens": timing.output_tokens, "cached_tokens": timing.cached_tokens,
                "ttft_ms": millis(timing.ttft), "tpot_ms": timing.tpot().map(millis), "e2el_ms": millis(timing.e2el),
                "itls_ms": (with_gaps && timing.unkept_gaps == 0).then(|| timing.gaps.iter().map(|&gap| millis(gap.into())).collect::<Vec<_>>()),
            }),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notices_a_busy_thread_and_late_sends() {
        let strain = |cpu_seconds, late: usize| {
            RoundResults { seconds: 1.0, cpu_seconds, releases: (100, late), ..RoundResults::default() }.strain()
        };
        assert_eq!(strain(0.5, 2), None);
        assert!(
            RoundResults { seconds: 1.0, cpu_seconds: 0.2, starved_seconds: 0.7, ..RoundResults::default() }
                .strain()
                .is_some()
        );
        assert!(strain(0.9, 0).unwrap().contains("busy") && strain(0.1, 20).unwrap().contains("late"));
    }
}
