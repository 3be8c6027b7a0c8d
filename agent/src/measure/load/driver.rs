//! Runs a workload's rounds against one target.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use warmlap_core::measure::audit;
use warmlap_core::measure::metrics::{Glimpse, Measurements, Slo};
use warmlap_core::measure::workload::rate::{RateSearch, RateStep};
use warmlap_core::measure::workload::traffic::Dataset;
use warmlap_core::measure::workload::{Arrivals, Shaper, Slot, Vocabulary, Workload};

use super::conversation::Conversation;
use super::error::RequestError;
use super::feed::Source;
use super::results::RoundResults;
use super::round::{OnProgress, Round};
use super::target::{Length, Request, Target};

/// Beyond this, one address has no more ports to connect from.
const MOST_OPEN_STREAMS: u32 = 25_000;

/// In a round with more, only evenly spread requests keep the gaps between their tokens.
const MOST_KEPT_GAPS: u64 = 2_000_000;
const MOST_REQUESTS_WITH_GAPS: u64 = 100_000;

const UNKNOWN_MODEL: &str =
    "the dataset names a `model` that the engine may not have; to use the served one, set `extra_body: {model: null}`";
const NO_CACHED_COUNT: &str = "the engine does not say how many tokens were cached; vLLM needs \
                               --enable-prompt-tokens-details for that, and SGLang --enable-cache-report";

pub struct Driver {
    pub target: Target,
    pub vocabulary: Vocabulary,
    /// By class.
    pub datasets: Arc<[Option<Dataset>]>,
    pub slo: Slo,
    pub seed: u64,
    /// Each round gets prompts that no earlier one had.
    pub rounds_run: u64,
    /// Whether one failed request ends a round, which then counts for nothing.
    pub is_strict: bool,
    pub interrupt: CancellationToken,
}

#[derive(Clone, Copy, Default)]
pub struct RoundKind {
    /// It is abandoned if it is hopelessly slower than a round of this many seconds.
    pub par_seconds: Option<f64>,
    /// Every other request may end by itself, as real ones do.
    pub is_mixed: bool,
}

/// A round that is reported.
pub struct Timed {
    /// Which round of its boot it is.
    pub number: u64,
    pub outcome: RoundResults,
    pub measurements: Measurements,
    pub rate_steps: Vec<RateStep>,
    pub warnings: Vec<&'static str>,
    /// The engine's signals, where a job has watched them.
    pub course: Vec<Glimpse>,
}

impl Driver {
    pub async fn round(&mut self, workload: &Workload, on_progress: OnProgress) -> Timed {
        self.round_of(workload, RoundKind::default(), on_progress).await
    }

    /// What writes the requests of any round of any seed.
    pub fn shaper(&self, workload: Workload, seed: u64, round: u64) -> Shaper {
        Shaper { workload, vocabulary: self.vocabulary.clone(), datasets: self.datasets.clone(), seed, round }
    }

    pub async fn round_of(
        &mut self,
        workload: &Workload,
        RoundKind { par_seconds, is_mixed }: RoundKind,
        on_progress: OnProgress,
    ) -> Timed {
        let (number, target) = (self.rounds_run, self.target.clone());
        self.rounds_run += 1;
        let shaper = self.shaper(workload.clone(), self.seed, number);
        let schedule = shaper.schedule();
        let most_in_flight = match workload.arrivals {
            Arrivals::Closed => workload.concurrency,
            Arrivals::Open { most_in_flight, .. } => most_in_flight.unwrap_or(MOST_OPEN_STREAMS),
        };
        let source: Source =
            Box::new(move |take| shaper.slots().try_for_each(|slot| take(write(&shaper, &target, slot, is_mixed))));
        let plain = Round::of_conversations(&self.target, workload.requests as usize, most_in_flight, source);
        on_progress(0, plain.total);
        let is_fatal = if self.is_strict { |_: &_| true } else { |_: &_| false };
        let outcome =
            Round { schedule, is_fatal, par_seconds, on_progress, interrupt: self.interrupt.clone(), ..plain }
                .run()
                .await;
        let measurements = outcome.measurements(workload, &self.slo);
        let names_a_model = self.datasets.iter().flatten().any(|dataset| dataset.survey.names_a_model);
        let hints = [
            (
                names_a_model && matches!(outcome.first_error(), Some(RequestError::Refused(400 | 404, _))),
                UNKNOWN_MODEL,
            ),
            (measurements.turns.len() > 1 && measurements.cached_share.is_none(), NO_CACHED_COUNT),
        ];
        let hints = hints.into_iter().filter_map(|(applies, hint)| applies.then_some(hint));
        Timed {
            course: Vec::new(),
            number,
            warnings: outcome.strain().into_iter().chain(hints).collect(),
            outcome,
            measurements,
            rate_steps: Vec::new(),
        }
    }

    /// Starts the search for the highest rate that meets the SLOs.
    pub fn rate_search<T>(&self, workload: &Workload, closed_loop: &Measurements) -> Search<T> {
        Search { rates: RateSearch::new(workload, &self.slo, closed_loop), best: None }
    }
}

fn write(shaper: &Shaper, target: &Target, slot: Slot, is_mixed: bool) -> Conversation {
    let (workload, mut index) = (&shaper.workload, slot.first);
    let requests = u64::from(workload.requests);
    let stride = (requests * u64::from(workload.osl.mean()))
        .div_ceil(MOST_KEPT_GAPS)
        .max(requests.div_ceil(MOST_REQUESTS_WITH_GAPS));
    let has_turns = workload.classes().nth(slot.class).is_some_and(|traffic| traffic.turns.is_some());
    let mut conversation = Conversation::new(slot.first, slot.class as u8, has_turns);
    shaper.turns(slot, |planned| {
        let length = match is_mixed && !audit::looks_like_load(index as usize) {
            true => Length::AtMost(planned.output_tokens),
            false => Length::of_load(planned.output_tokens, planned.is_forced),
        };
        let request = Request {
            keeps_text: index.is_multiple_of(workload.requests.div_ceil(audit::REPLAYS as u32)),
            keeps_gaps: u64::from(slot.number).is_multiple_of(stride),
            ..target.request_with(planned.body, length, planned.fields)
        };
        index += 1;
        let [pause, earliest] = [planned.pause_seconds, planned.earliest_seconds].map(Duration::from_secs_f64);
        conversation.push(request, pause, earliest, index < slot.first + slot.turns);
    });
    conversation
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

    pub fn last_step(&self) -> Option<&RateStep> {
        self.rates.steps.last()
    }

    pub fn record(&mut self, timed: Timed, observed: T) {
        if self.rates.record(&timed.measurements, &timed.outcome.completed()) {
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
