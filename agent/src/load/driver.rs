//! Runs a workload's rounds against one target.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use warmlap_core::metrics::{Metrics, Slo};
use warmlap_core::workload::rate::{RateSearch, RateStep};
use warmlap_core::workload::traffic::Entry;
use warmlap_core::workload::{Arrivals, Pace, Shaper, Vocabulary, Workload};

use super::{Length, OnProgress, Outcome, Round, Target};

/// Beyond this, one address has no more ports to connect from.
const MOST_OPEN_STREAMS: u32 = 25_000;

pub struct Driver {
    pub target: Target,
    pub vocabulary: Vocabulary,
    /// Empty for synthetic traffic.
    pub entries: Arc<[Entry]>,
    pub slo: Slo,
    pub seed: u64,
    /// Each round gets prompts that no earlier one had.
    pub rounds_run: u64,
    /// Whether one failed request ends a round, which then counts for nothing.
    pub is_strict: bool,
    pub interrupt: CancellationToken,
}

/// A round that is reported.
pub struct Timed {
    pub outcome: Outcome,
    pub metrics: Metrics,
    pub rate_steps: Vec<RateStep>,
    pub warnings: Vec<&'static str>,
}

impl Driver {
    pub async fn round(&mut self, workload: &Workload, on_progress: OnProgress) -> Timed {
        self.round_within(workload, None, on_progress).await
    }

    /// A round that is abandoned if it is hopelessly slower than one of `par_seconds`.
    pub async fn round_within(
        &mut self,
        workload: &Workload,
        par_seconds: Option<f64>,
        on_progress: OnProgress,
    ) -> Timed {
        let (own, vocabulary, entries) = (workload.clone(), self.vocabulary.clone(), self.entries.clone());
        let (seed, round) = (self.seed, self.rounds_run);
        self.rounds_run += 1;
        let schedule = Shaper { workload, vocabulary: &vocabulary, entries: &entries, seed, round }.schedule();
        let most_in_flight = match workload.arrivals {
            Arrivals::Closed => workload.concurrency,
            Arrivals::Open { most_in_flight, .. } => most_in_flight.unwrap_or(MOST_OPEN_STREAMS),
        };
        let plain = Round::new(&self.target, workload.requests as usize, most_in_flight, move |target, index| {
            let planned = Shaper { workload: &own, vocabulary: &vocabulary, entries: &entries, seed, round }
                .request(index as u32);
            target.request(planned.body, Length::Exactly(planned.output_tokens), &[])
        });
        on_progress(0, plain.total);
        let is_fatal = if self.is_strict { |_: &_| true } else { |_: &_| false };
        let outcome =
            Round { schedule, is_fatal, par_seconds, on_progress, interrupt: self.interrupt.clone(), ..plain }
                .run()
                .await;
        let mut metrics = outcome.metrics(&self.slo);
        metrics.set("request_rate", if let Some(Pace::PerSecond(rate)) = workload.pace() { Some(rate) } else { None });
        Timed { warnings: outcome.strain().into_iter().collect(), outcome, metrics, rate_steps: Vec::new() }
    }

    /// Starts the search for the highest rate that meets the SLOs.
    pub fn rate_search<T>(&self, workload: &Workload, closed_loop: &Metrics) -> Search<T> {
        Search { rates: RateSearch::new(workload, &self.slo, closed_loop), best: None }
    }
}

/// A search for the rate that keeps its best round, with whatever else was observed during it.
pub struct Search<T> {
    rates: RateSearch,
    best: Option<(Timed, T)>,
}

impl<T> Search<T> {
    pub fn next_round(&self) -> Option<Workload> {
        self.rates.next_round()
    }

    pub fn record(&mut self, timed: Timed, observed: T) {
        if self.rates.record(&timed.metrics, &timed.outcome.completed()) {
            self.best = Some((timed, observed));
        }
    }

    /// `None` if no round was recorded.
    pub fn finish(self) -> Option<(Timed, T)> {
        let (mut timed, observed) = self.best?;
        timed.warnings.extend(self.rates.caveat());
        Some((Timed { rate_steps: self.rates.steps, ..timed }, observed))
    }
}
