//! What a round measured, under the field names of `vllm bench serve`.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::launch::number;
use crate::node::Telemetry;
use crate::stats::{mean, percentile, standard_deviation};
use crate::text;

const LATENCIES: [&str; 4] = ["ttft", "tpot", "itl", "e2el"];
const PERCENTILES: [(&str, f64); 5] = [("median", 50.0), ("p50", 50.0), ("p90", 90.0), ("p95", 95.0), ("p99", 99.0)];
const THROUGHPUTS: [&str; 7] = [
    "output_throughput",
    "total_token_throughput",
    "request_throughput",
    "request_goodput",
    "output_throughput_per_gpu",
    "total_token_throughput_per_gpu",
    "request_throughput_per_gpu",
];
const PER_GPU: &str = "_per_gpu";
const REQUEST_LATENCIES: [&str; 3] = ["_ttft_ms", "_tpot_ms", "_e2el_ms"];
const FURTHEST_SLACK: f64 = 7.0;

/// One request that completed in full. Times are in seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timing {
    /// When it was sent, or in an open loop when it was due, from the start of the round.
    pub start: f64,
    pub input_tokens: u32,
    pub output_tokens: u32,
    pub cached_tokens: Option<u32>,
    /// To the first chunk with a token.
    pub ttft: f64,
    /// To the last chunk with a token.
    pub e2el: f64,
    /// Between chunks with tokens.
    pub gaps: Vec<f32>,
}

impl Timing {
    pub fn tpot(&self) -> Option<f64> {
        (self.output_tokens > 1).then(|| (self.e2el - self.ttft) / f64::from(self.output_tokens - 1))
    }
}

/// Figures by name. One that could not be measured is `null`, never 0.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Metrics(IndexMap<String, Option<f64>>);

impl Metrics {
    pub fn of_round(completed: &[&Timing], failed: usize, seconds: f64) -> Self {
        let total = |tokens: fn(&Timing) -> u32| completed.iter().map(|timing| f64::from(tokens(timing))).sum::<f64>();
        let (input, output) = (total(|timing| timing.input_tokens), total(|timing| timing.output_tokens));
        let cached = completed.iter().filter_map(|timing| timing.cached_tokens.map(f64::from)).reduce(|a, b| a + b);
        let mut metrics = Self::default();
        metrics.set("duration", seconds);
        metrics.set("completed", completed.len() as f64);
        metrics.set("failed", failed as f64);
        metrics.set("total_input_tokens", input);
        metrics.set("total_output_tokens", output);
        metrics.set("total_cached_tokens", cached);
        metrics.set("request_throughput", completed.len() as f64 / seconds);
        metrics.set("output_throughput", output / seconds);
        metrics.set("total_token_throughput", (input + output) / seconds);
        metrics.set("request_goodput", None);
        metrics.set("mean_tokens_per_chunk", output / total(|timing| timing.gaps.len() as u32 + 1));
        metrics.set_latency("ttft", completed.iter().map(|timing| timing.ttft));
        metrics.set_latency("tpot", completed.iter().filter_map(|timing| timing.tpot()));
        metrics.set_latency("itl", completed.iter().flat_map(|timing| timing.gaps.iter().copied()));
        metrics.set_latency("e2el", completed.iter().map(|timing| timing.e2el));
        metrics
    }

    /// Each figure's mean over rounds or boots.
    pub fn mean<'a>(all: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let all: Vec<&Self> = all.into_iter().collect();
        if let [only] = all[..] {
            return Some(only.clone());
        }
        let mean_of = |name: &String| mean(&all.iter().filter_map(|metrics| metrics.get(name)).collect::<Vec<_>>());
        Some(Self(all.first()?.0.keys().map(|name| (name.clone(), mean_of(name))).collect()))
    }

    pub fn add_per_gpu(&mut self, gpus: u32) {
        for (name, whole) in THROUGHPUTS.iter().filter_map(|name| Some((name, name.strip_suffix(PER_GPU)?))) {
            self.set(name, self.get(whole).map(|value| value / f64::from(gpus)));
        }
    }

    /// Energy is counted in output tokens, and for the GPUs alone.
    pub fn add_telemetry(&mut self, telemetry: &Telemetry) {
        let per_joule = self.get("output_throughput").zip(telemetry.mean_power_w).map(|(tokens, watts)| tokens / watts);
        self.set("peak_gpu_memory_mib", telemetry.peak_memory_mib as f64);
        self.set("mean_gpu_power_w", telemetry.mean_power_w);
        self.set("tokens_per_joule", per_joule);
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.0.get(name).copied().flatten()
    }

    pub fn set(&mut self, name: &str, value: impl Into<Option<f64>>) {
        self.0.insert(name.to_owned(), value.into().filter(|value| value.is_finite()));
    }

    /// Gaps stay 32-bit, since a large round has tens of millions.
    fn set_latency<T: Copy + Into<f64>>(&mut self, name: &str, seconds: impl Iterator<Item = T>) {
        let mut sorted: Vec<T> = seconds.collect();
        sorted.sort_unstable_by(|&a, &b| a.into().total_cmp(&b.into()));
        let millis = |seconds: Option<f64>| seconds.map(|seconds| seconds * 1000.0);
        self.set(&format!("mean_{name}_ms"), millis(mean(&sorted)));
        self.set(&format!("std_{name}_ms"), millis(standard_deviation(&sorted)));
        for (label, rank) in PERCENTILES {
            self.set(&format!("{label}_{name}_ms"), millis(percentile(&sorted, rank)));
        }
    }
}

/// Bounds on metrics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Slo(pub BTreeMap<Metric, f64>);

impl Slo {
    /// The first bound that is missed, in words.
    pub fn missed(&self, metrics: &Metrics) -> Option<String> {
        self.0.iter().find_map(|(metric, &bound)| match metrics.get(metric.name()) {
            Some(value) if metric.meets(value, bound) => None,
            Some(value) => Some(format!("{} is {}, against an SLO of {bound}", metric.name(), metric.show(value))),
            None => Some(format!("{} could not be measured", metric.name())),
        })
    }

    /// The log-ratio by which the tightest bound is met, which is negative if it is missed. `None` without bounds.
    pub fn slack(&self, metrics: &Metrics) -> Option<f64> {
        // A figure that is zero or missing is far from its bound, and no further than the model can use.
        let slack = |(metric, &bound): (&Metric, &f64)| {
            metrics.get(metric.name()).map_or(-FURTHEST_SLACK, |value| metric.log_gain(bound, value))
        };
        self.0.iter().map(slack).reduce(f64::min).map(|slack| slack.clamp(-FURTHEST_SLACK, FURTHEST_SLACK))
    }

    /// The loosest bound on any statistic of TTFT, TPOT and E2EL, in seconds. A median's would fail half of a good round.
    fn per_request(&self) -> [Option<f64>; 3] {
        REQUEST_LATENCIES.map(|ending| {
            self.0
                .iter()
                .filter(|(metric, _)| metric.name().ends_with(ending))
                .map(|(_, bound)| bound / 1000.0)
                .reduce(f64::max)
        })
    }

    pub fn bounds_requests(&self) -> bool {
        self.per_request().iter().any(Option::is_some)
    }

    /// Requests a second that meet every bound, if there are any.
    pub fn goodput(&self, completed: &[&Timing], seconds: f64) -> Option<f64> {
        let bounds = self.per_request();
        let is_good = |timing: &&&Timing| {
            let own = [timing.ttft, timing.tpot().unwrap_or_default(), timing.e2el];
            own.iter().zip(bounds).all(|(&value, bound)| bound.is_none_or(|bound| value <= bound))
        };
        self.bounds_requests().then(|| completed.iter().filter(is_good).count() as f64 / seconds)
    }
}

impl JsonSchema for Metrics {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Metrics".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        <BTreeMap<String, Option<f64>>>::json_schema(generator)
    }
}

impl Serialize for Metrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value.map(number))))
    }
}

/// The name of a figure that can be optimised or bounded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Metric(String);

impl Metric {
    pub fn name(&self) -> &str {
        &self.0
    }

    pub fn is_latency(&self) -> bool {
        self.0.ends_with("_ms")
    }

    pub fn is_goodput(&self) -> bool {
        self.0 == "request_goodput"
    }

    pub fn is_per_gpu(&self) -> bool {
        self.0.ends_with(PER_GPU)
    }

    /// Whether a bound on it can be applied to a single request.
    pub fn bounds_requests(&self) -> bool {
        REQUEST_LATENCIES.iter().any(|ending| self.0.ends_with(ending))
    }

    /// Whether `value` is as good as `bound`.
    pub fn meets(&self, value: f64, bound: f64) -> bool {
        if self.is_latency() { value <= bound } else { value >= bound }
    }

    /// How much better `candidate` is, as a log-ratio, so that gains add and losses mirror them.
    pub fn log_gain(&self, baseline: f64, candidate: f64) -> f64 {
        if self.is_latency() { (baseline / candidate).ln() } else { (candidate / baseline).ln() }
    }

    /// A log-gain as the percentage by which throughput rose or latency fell.
    pub fn percent(&self, log_gain: f64) -> f64 {
        // An interval from two noisy pairs can be astronomically wide, and JSON has no infinity.
        let log_gain = log_gain.clamp(-20.0, 20.0);
        100.0 * if self.is_latency() { -(-log_gain).exp_m1() } else { log_gain.exp_m1() }
    }

    pub fn show(&self, value: f64) -> String {
        let unit = match self.name() {
            _ if self.is_latency() => "ms",
            name if name.starts_with("request_") => "req/s",
            _ => "tok/s",
        };
        let decimals = [1000.0, 10.0].iter().filter(|&&limit| value < limit).count();
        format!("{value:.decimals$} {unit}{}", if self.is_per_gpu() { "/GPU" } else { "" })
    }
}

impl Default for Metric {
    fn default() -> Self {
        Self(THROUGHPUTS[0].to_owned())
    }
}

impl TryFrom<String> for Metric {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let statistics = || PERCENTILES.iter().map(|(label, _)| *label).chain(["mean"]);
        let latencies =
            LATENCIES.iter().flat_map(|latency| statistics().map(move |label| format!("{label}_{latency}_ms")));
        let known: Vec<String> = THROUGHPUTS.map(str::to_owned).into_iter().chain(latencies).collect();
        if known.contains(&name) {
            return Ok(Self(name));
        }
        Err(match text::closest(&name, known.iter().map(String::as_str)) {
            Some(near) => format!("unknown metric `{name}`; did you mean `{near}`?"),
            None => {
                format!("unknown metric `{name}`; use {}, or a latency such as p99_tpot_ms", THROUGHPUTS.join(", "))
            }
        })
    }
}

impl From<Metric> for String {
    fn from(metric: Metric) -> Self {
        metric.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timing(ttft: f64, e2el: f64, output_tokens: u32) -> Timing {
        Timing { input_tokens: 10, output_tokens, ttft, e2el, ..Timing::default() }
    }

    #[test]
    fn follows_the_definitions_of_vllm_bench_serve() {
        let metrics =
            Metrics::of_round(&[&timing(0.25, 1.25, 5), &timing(0.75, 1.25, 3), &timing(0.5, 0.5, 1)], 1, 2.0);
        for (name, expected) in [
            ("completed", 3.0),
            ("failed", 1.0),
            ("output_throughput", 4.5),
            ("total_token_throughput", 19.5),
            ("median_ttft_ms", 500.0),
            ("p99_ttft_ms", 745.0),
            ("mean_tpot_ms", 250.0),
        ] {
            assert!((metrics.get(name).unwrap() - expected).abs() < 1e-9, "{name}");
        }
    }

    #[test]
    fn one_sample_has_no_spread_and_counts_stay_whole() {
        let json = serde_json::to_value(Metrics::of_round(&[&timing(0.1, 0.2, 2)], 0, 1.0)).unwrap();
        assert!(
            json["std_ttft_ms"].is_null() && json["median_itl_ms"].is_null() && json["total_cached_tokens"].is_null()
        );
        assert_eq!(json["completed"].as_u64(), Some(1));
    }

    #[test]
    fn goodput_counts_requests_that_meet_every_bound() {
        let timings = [&timing(0.1, 0.5, 5), &timing(0.3, 0.7, 5), &timing(0.1, 0.9, 5), &timing(0.1, 0.1, 1)];
        let goodput = |slo| serde_json::from_str::<Slo>(slo).unwrap().goodput(&timings, 2.0);
        assert_eq!(
            [r#"{"p99_ttft_ms": 200, "p99_tpot_ms": 150}"#, r#"{"p99_itl_ms": 1}"#].map(goodput),
            [Some(1.0), None]
        );
    }

    #[test]
    fn a_gain_is_positive_in_both_directions() {
        let latency = Metric::try_from("p99_tpot_ms".to_owned()).unwrap();
        assert!((latency.percent(latency.log_gain(100.0, 80.0)) - 20.0).abs() < 1e-9);
        assert!((Metric::default().percent(Metric::default().log_gain(100.0, 125.0)) - 25.0).abs() < 1e-9);
    }
}
