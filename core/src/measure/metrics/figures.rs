//! The names under which users see measurements, which are those of `vllm bench serve`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::measurements::{Measurements, Turn};
use super::signals::Signals;
use crate::base::stats::mean;
use crate::base::text;
use crate::base::units::money;
use crate::launch::number;
use crate::measure::workload::Workload;

pub(super) const REQUEST_LATENCIES: [&str; 3] = ["_ttft_ms", "_tpot_ms", "_e2el_ms"];

/// Whether a figure can be an objective or have an SLO, and which way is better.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Goal {
    None,
    /// With its unit.
    Higher(&'static str),
    /// Milliseconds.
    Lower,
    Cost,
}

#[derive(Debug)]
struct Figure {
    name: &'static str,
    goal: Goal,
    read: fn(&Measurements) -> Option<f64>,
    place: fn(&mut Measurements) -> &mut Option<f64>,
}

macro_rules! figure {
    ($name:expr, $goal:expr, $($field:ident).+) => {
        Figure { name: $name, goal: $goal, read: |all| all.$($field).+, place: |all| &mut all.$($field).+ }
    };
}

macro_rules! latency {
    ($latency:ident) => {
        latency!($latency: mean Lower mean, std None std, median Lower p50, p50 Lower p50, p90 Lower p90, p95 Lower p95, p99 Lower p99)
    };
    ($latency:ident: $($label:ident $goal:ident $field:ident),+) => {
        [$(figure!(concat!(stringify!($label), "_", stringify!($latency), "_ms"), Goal::$goal, $latency.$field)),+]
    };
}

/// In the order of a report and of a spreadsheet's columns, so a new one goes last.
static FIGURES: LazyLock<Vec<Figure>> = LazyLock::new(|| {
    let mut figures = vec![
        figure!("duration", Goal::None, duration),
        figure!("completed", Goal::None, completed),
        figure!("failed", Goal::None, failed),
        figure!("total_input_tokens", Goal::None, total_input_tokens),
        figure!("total_output_tokens", Goal::None, total_output_tokens),
        figure!("total_cached_tokens", Goal::None, total_cached_tokens),
        figure!("request_throughput", Goal::Higher("req/s"), throughput.requests),
        figure!("output_throughput", Goal::Higher("tok/s"), throughput.output_tokens),
        figure!("total_token_throughput", Goal::Higher("tok/s"), throughput.total_tokens),
        figure!("request_goodput", Goal::Higher("req/s"), request_goodput),
        figure!("mean_tokens_per_chunk", Goal::None, mean_tokens_per_chunk),
    ];
    figures.extend([latency!(ttft), latency!(tpot), latency!(itl), latency!(e2el)].into_iter().flatten());
    figures.extend([
        figure!("max_concurrent_requests", Goal::None, max_concurrent_requests),
        figure!("client_cpu_share", Goal::None, client_cpu_share),
        figure!("request_rate", Goal::None, request_rate),
        figure!("output_throughput_per_gpu", Goal::Higher("tok/s/GPU"), per_gpu.output_tokens),
        figure!("total_token_throughput_per_gpu", Goal::Higher("tok/s/GPU"), per_gpu.total_tokens),
        figure!("request_throughput_per_gpu", Goal::Higher("req/s/GPU"), per_gpu.requests),
        figure!("peak_gpu_memory_mib", Goal::None, peak_gpu_memory_mib),
        figure!("mean_gpu_power_w", Goal::None, mean_gpu_power_w),
        figure!("tokens_per_joule", Goal::None, tokens_per_joule),
        figure!("mean_first_text_ms", Goal::None, mean_first_text_ms),
        figure!("burst_share", Goal::None, burst_share),
        figure!("cached_share", Goal::None, cached_share),
        figure!("unforced_share", Goal::None, unforced_share),
        figure!("tool_call_share", Goal::None, tool_call_share),
        figure!("p99_output_tokens", Goal::None, p99_output_tokens),
        figure!("sustained_rate", Goal::None, sustained_rate),
        figure!("cost_per_million_tokens", Goal::Cost, cost_per_million_tokens),
        figure!("request_goodput_per_gpu", Goal::Higher("req/s/GPU"), goodput_per_gpu),
    ]);
    figures
});

impl Measurements {
    /// Each figure's mean over rounds or boots.
    pub fn mean<'a>(all: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let all: Vec<&Self> = all.into_iter().collect();
        let mut means = (*all.first()?).clone();
        if all.len() == 1 {
            return Some(means);
        }
        for figure in FIGURES.iter() {
            *(figure.place)(&mut means) = mean(&all.iter().copied().filter_map(figure.read).collect_vec());
        }
        for (name, class) in &mut means.classes {
            *class = Self::mean(all.iter().filter_map(|it| it.classes.get(name)).collect_vec())?;
        }
        for (concurrency, level) in &mut means.levels {
            *level = Self::mean(all.iter().filter_map(|it| it.levels.get(concurrency)).collect_vec())?;
        }
        means.engine = Signals::mean(&all.iter().map(|it| &it.engine).collect_vec());
        means.turns = Turn::means(all.iter().flat_map(|it| &it.turns));
        Some(means)
    }
}

/// Figures by name. One that could not be measured is `null`, never 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metrics {
    #[serde(flatten, serialize_with = "with_whole_counts")]
    #[schemars(with = "BTreeMap<String, Option<f64>>")]
    figures: IndexMap<String, Option<f64>>,
    /// What the engine said of itself. A class has none, and neither has `bench`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<Signals>,
    /// Those of each class of a mix.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub classes: IndexMap<String, Metrics>,
    /// For conversations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Turn>,
}

fn with_whole_counts<S: Serializer>(figures: &IndexMap<String, Option<f64>>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(figures.iter().map(|(name, value)| (name, value.map(number))))
}

impl From<&Measurements> for Metrics {
    fn from(measured: &Measurements) -> Self {
        Self {
            figures: FIGURES.iter().map(|figure| (figure.name.to_owned(), (figure.read)(measured))).collect(),
            engine: Some(measured.engine.clone()),
            classes: measured
                .classes
                .iter()
                .map(|(name, it)| (name.clone(), Self { engine: None, ..it.into() }))
                .collect(),
            turns: measured.turns.clone(),
        }
    }
}

impl Metrics {
    /// Those of a class are written like `chat:p99_ttft_ms`.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let of_classes =
            self.classes.iter().flat_map(|(class, own)| own.figures.keys().map(move |it| format!("{class}:{it}")));
        self.figures.keys().cloned().chain(of_classes)
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        match name.split_once(':') {
            Some((class, figure)) => self.classes.get(class)?.get(figure),
            None => self.figures.get(name).copied().flatten(),
        }
    }
}

/// A figure that can be optimised or bounded: of all requests, or like `chat:p99_ttft_ms` of one class.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Metric {
    name: String,
    /// In `FIGURES`.
    row: usize,
}

impl Metric {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// For a name in warmlap's own code.
    pub fn named(name: &str) -> Self {
        Self::try_from(name.to_owned()).expect("it is one of the figures")
    }

    /// Without its class.
    pub fn figure(&self) -> &'static str {
        FIGURES[self.row].name
    }

    pub fn class(&self) -> Option<&str> {
        self.name.split_once(':').map(|(class, _)| class)
    }

    pub fn of_class(&self, class: &str) -> Self {
        Self { name: format!("{class}:{}", self.figure()), row: self.row }
    }

    pub fn check_class(&self, workload: &Workload) -> Result<(), String> {
        let (Some(class), known) = (self.class(), workload.mix.iter().map(|it| it.name.as_str())) else {
            return Ok(());
        };
        ensure!(
            !workload.mix.is_empty(),
            "`{}` names a traffic class, but the workload has no `mix`; write {}",
            self.name,
            self.figure()
        );
        ensure!(known.clone().contains(class), "the mix has no class `{class}`; {}", text::suggest(class, known));
        ensure!(
            !self.is_cost(),
            "classes share their GPUs, so only the whole workload has a cost; write {}",
            self.figure()
        );
        Ok(())
    }

    /// The figures of its class, or all.
    pub fn part<'a>(&self, measured: &'a Measurements) -> Option<&'a Measurements> {
        self.class().map_or(Some(measured), |class| measured.classes.get(class))
    }

    /// `None` if it was not measured, or if bursts hide it.
    pub fn read(&self, measured: &Measurements) -> Option<f64> {
        let measured = self.part(measured)?;
        (FIGURES[self.row].read)(measured).filter(|_| !(self.is_between_tokens() && measured.is_in_bursts()))
    }

    /// Why [`Self::read`] gives nothing.
    pub fn unmeasured(&self, measured: &Measurements) -> String {
        match self.is_between_tokens() && self.part(measured).is_some_and(Measurements::is_in_bursts) {
            true => format!("{} cannot be measured, because replies are held back and sent in a burst", self.name),
            false => format!("{} cannot be measured on this workload", self.name),
        }
    }

    /// `ttft`, `tpot`, `itl` or `e2el`.
    pub fn latency(&self) -> Option<&str> {
        self.figure().split('_').nth(1).filter(|_| self.is_latency())
    }

    pub fn is_between_tokens(&self) -> bool {
        matches!(self.latency(), Some("tpot" | "itl"))
    }

    pub fn is_latency(&self) -> bool {
        FIGURES[self.row].goal == Goal::Lower
    }

    pub fn is_cost(&self) -> bool {
        FIGURES[self.row].goal == Goal::Cost
    }

    pub fn is_lower_better(&self) -> bool {
        self.is_latency() || self.is_cost()
    }

    pub fn is_goodput(&self) -> bool {
        self.figure().starts_with("request_goodput")
    }

    /// Whether fewer GPUs for the same work make it better.
    pub fn is_per_gpu(&self) -> bool {
        self.name.ends_with("_per_gpu") || self.is_cost()
    }

    /// For a throughput that more GPUs would raise by themselves.
    pub fn per_gpu(&self) -> Option<Self> {
        Self::try_from(format!("{}_per_gpu", self.name)).ok()
    }

    /// Whether a bound on it can be applied to a single request.
    pub fn bounds_requests(&self) -> bool {
        REQUEST_LATENCIES.iter().any(|ending| self.name().ends_with(ending))
    }

    /// Whether `value` is as good as `bound`.
    pub fn meets(&self, value: f64, bound: f64) -> bool {
        if self.is_lower_better() { value <= bound } else { value >= bound }
    }

    /// How much better `candidate` is, as a log-ratio, so that gains add and losses mirror them.
    pub fn log_gain(&self, baseline: f64, candidate: f64) -> f64 {
        if self.is_lower_better() { (baseline / candidate).ln() } else { (candidate / baseline).ln() }
    }

    /// A log-gain as the percentage by which throughput rose or latency fell.
    pub fn percent(&self, log_gain: f64) -> f64 {
        // An interval from two noisy pairs can be astronomically wide, and JSON has no infinity.
        let log_gain = log_gain.clamp(-20.0, 20.0);
        100.0 * if self.is_lower_better() { -(-log_gain).exp_m1() } else { log_gain.exp_m1() }
    }

    pub fn show(&self, value: f64) -> String {
        if self.is_cost() {
            return money(value);
        }
        let unit = if let Goal::Higher(unit) = FIGURES[self.row].goal { unit } else { "ms" };
        let decimals = [1000.0, 10.0].iter().filter(|&&limit| value < limit).count();
        format!("{value:.decimals$} {unit}")
    }
}

impl Default for Metric {
    fn default() -> Self {
        Self::named("output_throughput")
    }
}

impl TryFrom<String> for Metric {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let own = name.split_once(':').map_or(name.as_str(), |(_, figure)| figure);
        if let Some(row) = FIGURES.iter().position(|figure| figure.name == own && figure.goal != Goal::None) {
            return Ok(Self { name, row });
        }
        let goals = || FIGURES.iter().filter(|figure| figure.goal != Goal::None);
        let higher: Vec<&str> = goals().filter(|figure| figure.goal != Goal::Lower).map(|figure| figure.name).collect();
        Err(match text::closest(own, goals().map(|figure| figure.name)) {
            Some(near) => format!("unknown metric `{name}`; did you mean `{near}`?"),
            None => format!("unknown metric `{name}`; use {}, or a latency such as p99_tpot_ms", higher.join(", ")),
        })
    }
}

impl From<Metric> for String {
    fn from(metric: Metric) -> Self {
        metric.name
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::metrics::{Slo, Timing};

    fn timing(ttft: f64, e2el: f64, output_tokens: u32) -> Timing {
        Timing { input_tokens: 10, output_tokens, ttft, e2el, ..Timing::default() }
    }

    #[test]
    fn follows_the_definitions_of_vllm_bench_serve() {
        let metrics = Metrics::from(&Measurements::of_round(
            &[&timing(0.25, 1.25, 5), &timing(0.75, 1.25, 3), &timing(0.5, 0.5, 1)],
            1,
            2.0,
        ));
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
        let json =
            serde_json::to_value(Metrics::from(&Measurements::of_round(&[&timing(0.1, 0.2, 2)], 0, 1.0))).unwrap();
        assert!(
            json["std_ttft_ms"].is_null() && json["median_itl_ms"].is_null() && json["total_cached_tokens"].is_null()
        );
        assert_eq!(json["completed"].as_u64(), Some(1));
    }

    #[test]
    fn goodput_counts_requests_that_meet_every_bound() {
        let timings = [&timing(0.1, 0.5, 5), &timing(0.3, 0.7, 5), &timing(0.1, 0.9, 5), &timing(0.1, 0.1, 1)];
        let goodput = |slo| serde_json::from_str::<Slo>(slo).unwrap().measure(&[], &timings, &[], 2.0).request_goodput;
        assert_eq!(
            [r#"{"p99_ttft_ms": 200, "p99_tpot_ms": 150}"#, r#"{"p99_itl_ms": 1}"#].map(goodput),
            [Some(1.0), None]
        );
    }

    #[test]
    fn each_class_has_its_own_figures_and_bounds() {
        let slo: Slo = serde_json::from_str(r#"{"chat:p99_ttft_ms": 200, "p99_ttft_ms": 900}"#).unwrap();
        let timings = [(0, 0.1), (0, 0.3), (1, 0.8)].map(|(class, ttft)| Timing { class, ..timing(ttft, 1.0, 5) });
        let measured = slo.measure(&["chat", "rag"], &Vec::from_iter(&timings), &[1], 1.0);
        let metrics = Metrics::from(&Measurements::mean([&measured, &measured]).unwrap());
        let names = ["request_goodput", "chat:request_goodput", "rag:median_ttft_ms", "rag:failed", "chat:failed"];
        assert_eq!(names.map(|name| metrics.get(name).unwrap()), [2.0, 1.0, 800.0, 1.0, 0.0]);
        assert!(slo.missed(&measured).unwrap().starts_with("chat:p99_ttft_ms is 298"));
        assert_eq!(serde_json::from_value::<Metrics>(serde_json::json!(metrics)).unwrap(), metrics);
    }

    #[test]
    fn a_burst_hides_the_time_between_tokens_and_makes_no_good_request() {
        let slo: Slo = serde_json::from_str(r#"{"p99_tpot_ms": 5}"#).unwrap();
        let partly = |opening_bytes| Timing { text_bytes: 128, opening_bytes, ..timing(0.3, 0.36, 32) };
        for (request, is_met) in [(timing(0.32, 0.3201, 32), false), (partly(100), false), (partly(6), true)] {
            let missed = slo.missed(&Measurements::of_round(&[&request], 0, 1.0));
            assert_eq!(
                (missed.is_none(), slo.measure(&[], &[&request], &[], 1.0).request_goodput),
                (is_met, Some(f64::from(is_met))),
                "{missed:?}"
            );
        }
    }

    #[test]
    fn a_gain_is_positive_in_both_directions() {
        let latency = Metric::try_from("p99_tpot_ms".to_owned()).unwrap();
        assert!((latency.percent(latency.log_gain(100.0, 80.0)) - 20.0).abs() < 1e-9);
        assert!((Metric::default().percent(Metric::default().log_gain(100.0, 125.0)) - 25.0).abs() < 1e-9);
    }

    #[test]
    fn every_measurement_has_a_name_and_so_survives_a_mean() {
        fn leaves(value: &serde_json::Value) -> Vec<Option<f64>> {
            value.as_object().map_or_else(|| vec![value.as_f64()], |fields| fields.values().flat_map(leaves).collect())
        }
        let [one, three] = [1.0, 3.0].map(|value| {
            let mut measured = Measurements::default();
            FIGURES.iter().for_each(|figure| *(figure.place)(&mut measured) = Some(value));
            measured
        });
        let mean = serde_json::to_value(Measurements::mean([&one, &three])).unwrap();
        assert!(leaves(&mean).iter().all(|&leaf| leaf == Some(2.0)), "give each field a row in FIGURES: {mean}");
    }
}
