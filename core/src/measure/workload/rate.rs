//! `rate: auto`: the search, within one boot, for the highest request rate that meets the SLOs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::description::{Arrivals, Pace, Workload};
use crate::base::stats::percentile;
use crate::measure::metrics::{Measurements, Slo, Timing};

/// The search ends when the rates that pass and fail are this close.
const PRECISION: f64 = 1.03;
const MOST_DOUBLINGS: usize = 6;
const MOST_HALVINGS: usize = 5;

/// How many rounds a search takes, for a forecast.
pub const USUAL_STEPS: f64 = 8.0;

/// A smaller round has no percentiles worth the name.
const FEWEST_REQUESTS: u32 = 32;

/// A server that starts requests more slowly than this share of their arrival rate has a queue that only grows.
const LEAST_KEPT_PACE: f64 = 0.95;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RateStep {
    pub rate: f64,
    /// Why the rate is too high, if it is.
    pub miss: Option<String>,
    /// Whether that is only a queue that grew, with every SLO met.
    #[serde(default)]
    pub is_saturated: bool,
}

impl RateStep {
    pub fn in_brief(&self) -> String {
        format!("{:.2} {}", self.rate, if self.miss.is_some() { "was too fast" } else { "met the SLOs" })
    }
}

pub struct RateSearch {
    workload: Workload,
    slo: Slo,
    /// What the closed loop achieved. Each step lasts about as long as that round did.
    start: f64,
    pub steps: Vec<RateStep>,
}

impl RateSearch {
    pub fn new(workload: &Workload, slo: &Slo, closed_loop: &Measurements) -> Self {
        let start = closed_loop.throughput.requests.filter(|&rate| rate > 0.0).unwrap_or(1.0);
        Self { workload: workload.clone(), slo: slo.clone(), start, steps: Vec::new() }
    }

    fn rates(&self, passing: bool) -> impl Iterator<Item = f64> {
        self.steps.iter().filter(move |step| step.miss.is_none() == passing).map(|step| step.rate)
    }

    pub fn best(&self) -> Option<f64> {
        self.rates(true).reduce(f64::max)
    }

    fn next_rate(&self) -> Option<f64> {
        match (self.best(), self.rates(false).reduce(f64::min)) {
            (None, None) => Some(self.start),
            (Some(passed), None) => (self.steps.len() <= MOST_DOUBLINGS).then_some(passed * 2.0),
            (None, Some(failed)) => (self.steps.len() <= MOST_HALVINGS).then_some(failed / 2.0),
            (Some(passed), Some(failed)) => (failed / passed > PRECISION).then_some((passed * failed).sqrt()),
        }
    }

    /// The round to run next, or `None` when the search is over.
    pub fn next_round(&self) -> Option<Workload> {
        let Arrivals::Open { burstiness, most_in_flight, .. } = self.workload.arrivals else { return None };
        let rate = self.next_rate()?;
        let requests = ((f64::from(self.workload.requests) * rate / self.start).round() as u32)
            .max(self.workload.requests.min(FEWEST_REQUESTS));
        let arrivals = Arrivals::Open { pace: Pace::PerSecond(rate), burstiness, most_in_flight };
        Some(Workload { requests, arrivals, ..self.workload.clone() })
    }

    /// Records the round that [`Self::next_round`] gave. Returns whether it is the one to report so far:
    /// the fastest that passed, or while none has, the gentlest.
    pub fn record(&mut self, measured: &Measurements, completed: &[&Timing]) -> bool {
        let Some(rate) = self.next_rate() else { return false };
        let failed = measured.failed.filter(|&failed| failed > 0.0).map(|failed| format!("{failed} requests failed"));
        let broken = failed.or_else(|| self.slo.missed(measured));
        let behind = falls_behind(completed).filter(|_| broken.is_none());
        let (is_saturated, miss) = (behind.is_some(), broken.or(behind));
        let is_reported = miss.is_none() || self.best().is_none();
        self.steps.push(RateStep { rate, miss, is_saturated });
        is_reported
    }

    /// What to tell the user when the search found no edge.
    pub fn caveat(&self) -> Option<&'static str> {
        match (self.best(), self.rates(false).next()) {
            (None, _) => Some("no rate that was tried meets the SLOs; the figures are those of the lowest"),
            (_, None) => Some(
                "every rate that was tried meets the SLOs, so the result is only a lower bound; raise the concurrency that the search starts from",
            ),
            _ => None,
        }
    }
}

/// The seconds between the first and the last tenth of these times.
fn middle_span(completed: &[&Timing], time: fn(&Timing) -> f64) -> Option<f64> {
    let mut times: Vec<f64> = completed.iter().map(|timing| time(timing)).collect();
    times.sort_unstable_by(f64::total_cmp);
    Some(percentile(&times, 90.0)? - percentile(&times, 10.0)?).filter(|&seconds| seconds > 0.0)
}

/// The pace at which the server starts requests, as a share of that at which they arrive.
fn kept_pace(completed: &[&Timing]) -> Option<f64> {
    Some(middle_span(completed, |timing| timing.start)? / middle_span(completed, |timing| timing.start + timing.ttft)?)
}

/// A short round can meet a latency SLO at a rate that could not be kept up.
fn falls_behind(completed: &[&Timing]) -> Option<String> {
    let kept = kept_pace(completed).filter(|&kept| kept < LEAST_KEPT_PACE)?;
    Some(format!("the engine starts requests at only {:.0}% of the rate at which they arrive", kept * 100.0))
}

/// How much of the offered rate a round has shown the server to bear.
pub fn sustained(offered: f64, completed: &[&Timing]) -> Option<f64> {
    // Later turns wait for earlier ones, so a round that is short beside its conversations never reaches its rate.
    let reached = match completed.iter().any(|timing| timing.turn > 1) {
        true => offered.min(0.8 * completed.len() as f64 / middle_span(completed, |timing| timing.start)?),
        false => offered,
    };
    Some(reached * kept_pace(completed)?.min(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::workload;

    /// Searches a server that starts `capacity` requests a second, each after 10 ms if there is no queue.
    fn search(capacity: f64, closed_loop_rate: f64, slo: &str) -> (Option<f64>, Option<&'static str>) {
        let (workload, slo) =
            (workload("rate: auto, concurrency: 8, requests: 200"), serde_json::from_str::<Slo>(slo).unwrap());
        let mut closed_loop = Measurements::default();
        closed_loop.throughput.requests = Some(closed_loop_rate);
        let mut search = RateSearch::new(&workload, &slo, &closed_loop);
        while let Some(round) = search.next_round() {
            let Some(Pace::PerSecond(rate)) = round.pace() else { unreachable!() };
            let timing = |index| {
                let (start, served) = (f64::from(index) / rate, f64::from(index) / capacity);
                let ttft = (served - start).max(0.0) + 0.01;
                Timing { start, ttft, e2el: ttft + 0.1, output_tokens: 11, ..Timing::default() }
            };
            let timings: Vec<Timing> = (0..round.requests).map(timing).collect();
            let timings: Vec<&Timing> = timings.iter().collect();
            search.record(&Measurements::of_round(&timings, 0, 1.0), &timings);
            assert!(search.steps.len() <= 12);
        }
        (search.best(), search.caveat())
    }

    #[test]
    fn finds_the_capacity_from_above_and_below() {
        for start in [7.0, 95.0, 900.0] {
            let (best, caveat) = search(100.0, start, r#"{"p99_ttft_ms": 20}"#);
            assert!(
                (100.0 / PRECISION..100.0 / LEAST_KEPT_PACE).contains(&best.unwrap()) && caveat.is_none(),
                "{best:?} from {start}"
            );
        }
    }

    #[test]
    fn an_slo_that_ignores_the_queue_does_not_make_overload_pass() {
        assert!((97.0..106.0).contains(&search(100.0, 40.0, r#"{"p99_tpot_ms": 20}"#).0.unwrap()));
    }

    #[test]
    fn says_when_there_is_no_edge() {
        assert!(search(100.0, 50.0, r#"{"p99_ttft_ms": 1}"#).1.unwrap().starts_with("no rate"));
        assert!(search(1e9, 50.0, r#"{"p99_ttft_ms": 20}"#).1.unwrap().contains("lower bound"));
    }
}
