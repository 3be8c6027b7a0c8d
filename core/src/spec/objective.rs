//! What a session makes better, and what must not suffer for it.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::workload::MOST_STREAMS;
use crate::base::document::{Problem, Within};
use crate::base::stats::mean;
use crate::base::units::Count;
use crate::measure::metrics::{Measurements, Metric, Slo};
use crate::measure::workload::{Pace, Workload};

/// Unless told otherwise, each of these may double, or grow by [`SLIGHT_MS`].
const GUARDED: [&str; 2] = ["p99_ttft_ms", "p99_e2el_ms"];
const SLIGHT_MS: f64 = 50.0;

const MOST_LEVELS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ObjectiveFile {
    /// `output_throughput`, or at a fixed rate `median_e2el_ms`.
    pub metric: Option<Metric>,
    pub target: Option<f64>,
    pub slo: Slo,
    pub no_worse: BTreeMap<Metric, Leeway>,
    /// Concurrencies at each of which every boot is measured. A winner may lose at none.
    pub levels: Vec<Count>,
}

/// By how many percent a metric may be worse than the baseline's: `10%`, or `any`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Leeway(Option<f64>);

impl TryFrom<String> for Leeway {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
        match percent.filter(|percent| (0.0..=1e6).contains(percent)) {
            None if !text.eq_ignore_ascii_case("any") => {
                Err(format!("`{text}` is not a percentage; write it like 10%, or write `any`"))
            }
            percent => Ok(Self(percent)),
        }
    }
}

impl From<Leeway> for String {
    fn from(leeway: Leeway) -> Self {
        leeway.0.map_or("any".to_owned(), |percent| format!("{percent}%"))
    }
}

/// A bound on a metric that follows the baseline's value.
pub struct RelativeBound {
    pub metric: Metric,
    pub percent: f64,
    /// A change of this much is allowed whatever the percentage.
    slight: f64,
}

impl RelativeBound {
    /// One hiccup makes the tail of one boot, so a short rise is left for validation to judge.
    pub fn for_one_boot(self) -> Self {
        Self { slight: 3.0 * self.slight, ..self }
    }

    pub fn at(&self, baseline: f64) -> f64 {
        let allowed = (baseline * self.percent / 100.0).max(self.slight);
        if self.metric.is_lower_better() { baseline + allowed } else { (baseline - allowed).max(f64::MIN_POSITIVE) }
    }
}

impl ObjectiveFile {
    pub(super) fn resolve(&self, workload: &Workload, slo: Slo, has_verdict: bool) -> Result<Objective, Problem> {
        let is_paced = has_verdict && matches!(workload.pace(), Some(Pace::PerSecond(_) | Pace::Trace(_)));
        let metric = self
            .metric
            .clone()
            .unwrap_or_else(|| if is_paced { Metric::named("median_e2el_ms") } else { Metric::default() });
        // Fewer GPUs for the same traffic is a real gain.
        if is_paced && !metric.is_latency() && !metric.is_goodput() && !metric.is_per_gpu() {
            let fix = "choose a latency, request_goodput or a metric per GPU, or set `rate: auto`";
            return Err(Problem::at(
                "metric",
                format!("at a fixed rate every launch that keeps up has the same throughput; {fix}"),
            ));
        }
        if is_paced && self.metric.is_none() && self.target.is_some() {
            return Err(Problem::at(
                "target",
                "at a fixed rate the objective is a latency; set `metric` to the latency that this target is for",
            ));
        }
        chain!([&metric], slo.0.keys(), self.no_worse.keys()).try_for_each(|metric| metric.check_class(workload))?;
        let levels = self.levels(workload).within("levels")?.into_iter().filter(|_| has_verdict).collect();
        Ok(Objective { metric, target: self.target, slo, no_worse: self.no_worse.clone(), levels })
    }

    /// With the workload's own, the lowest first. One level is the same as none.
    fn levels(&self, workload: &Workload) -> Result<Vec<u32>, String> {
        let levels =
            self.levels.iter().map(|level| level.0).chain([workload.concurrency]).sorted().dedup().collect_vec();
        ensure!(
            self.levels.is_empty() || workload.pace().is_none(),
            "levels are concurrencies, which cannot be combined with a request rate; remove them, or remove \
             workload.rate"
        );
        let is_in_range = levels.len() <= MOST_LEVELS && levels.last() <= Some(&MOST_STREAMS);
        ensure!(is_in_range, "give at most {MOST_LEVELS} concurrency levels, each at most {MOST_STREAMS}");
        Ok(if levels.len() > 1 { levels } else { Vec::new() })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Objective {
    pub metric: Metric,
    /// The search stops once a validated launch is this good.
    pub target: Option<f64>,
    pub slo: Slo,
    pub no_worse: BTreeMap<Metric, Leeway>,
    /// None, or several with the lowest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<u32>,
}

impl Objective {
    /// Such as "raise output_throughput, with p99_ttft_ms ≤ 600".
    pub fn in_words(&self) -> String {
        let bound = |(metric, bound): (&Metric, &f64)| {
            format!("{} {} {bound}", metric.name(), if metric.is_lower_better() { '≤' } else { '≥' })
        };
        let verb = if self.metric.is_lower_better() { "lower" } else { "raise" };
        let slos = Some(self.slo.0.iter().map(bound).join(" and ")).filter(|slos| !slos.is_empty());
        chain([format!("{verb} {}", self.metric.name())], slos).join(", with ")
    }

    /// The rounds that give one score.
    pub fn rounds(&self, workload: &Workload) -> Vec<Workload> {
        let at = |&level: &u32| {
            if level == workload.concurrency { workload.clone() } else { workload.at_concurrency(level) }
        };
        if self.levels.is_empty() { vec![workload.clone()] } else { self.levels.iter().map(at).collect() }
    }

    /// The second's gain over the first, of which only so much counts as their replies' lengths cannot explain.
    pub fn log_gain(&self, [theirs, ours]: [&Measurements; 2]) -> Option<f64> {
        let gain = |both: [&Measurements; 2]| {
            Some(self.metric.like_for_like(self.metric.log_gain(self.score(both[0])?, self.score(both[1])?), both))
        };
        let levels = theirs.levels.values().zip(ours.levels.values());
        mean(&levels.map(|both| gain(both.into())).collect::<Option<Vec<_>>>()?).or_else(|| gain([theirs, ours]))
    }

    /// Whether the spec itself says how long a request may wait.
    pub fn bounds_the_wait(&self) -> bool {
        self.slo.0.keys().chain(self.no_worse.keys()).any(|metric| matches!(metric.latency(), Some("ttft" | "e2el")))
    }

    /// Those of `no_worse`, and the defaults for tails that have no SLO.
    pub fn relative_bounds(&self, workload: &Workload) -> Vec<RelativeBound> {
        let is_free = |tail: &Metric| {
            let covers = |it: &Metric| {
                it.latency() == tail.latency() && it.class().is_none_or(|class| Some(class) == tail.class())
            };
            !self.no_worse.keys().any(|it| covers(it) && it.figure() == tail.figure()) && !self.slo.0.keys().any(covers)
        };
        // With `rate: auto` a higher rate has longer queues, which is fine if the spec says how long they may be.
        let is_guarded = !(workload.seeks_its_rate() && self.bounds_the_wait());
        // Each class is guarded by itself, or a small one could starve unseen.
        let of_each = |tail: Metric| match workload.mix.is_empty() {
            true => vec![tail],
            false => workload.mix.iter().map(|class| tail.of_class(&class.name)).collect(),
        };
        let tails = GUARDED.map(Metric::named).into_iter().flat_map(of_each).filter(|tail| is_free(tail) && is_guarded);
        let own = self
            .no_worse
            .iter()
            .filter_map(|(metric, it)| Some(RelativeBound { metric: metric.clone(), percent: it.0?, slight: 0.0 }));
        own.chain(tails.map(|metric| RelativeBound { metric, percent: 100.0, slight: SLIGHT_MS })).collect()
    }

    /// Whether [`Self::score`] is a stand-in, which ranks launches and must never be shown.
    pub fn has_no_good_request(&self, measured: &Measurements) -> bool {
        self.metric.is_goodput() && self.metric.read(measured) == Some(0.0)
    }

    /// The objective's value, where a ratio can be taken of it. Over several levels it is their geometric mean.
    pub fn score(&self, measured: &Measurements) -> Option<f64> {
        if !measured.levels.is_empty() {
            let logs: Option<Vec<f64>> = measured.levels.values().map(|level| Some(self.score(level)?.ln())).collect();
            return mean(&logs?).map(f64::exp);
        }
        match self.metric.read(measured)? {
            // A round without one good request counts as half of one, so that it can be beaten.
            0.0 if self.metric.is_goodput() => Some(0.5 / measured.duration? * self.share_of_a_gpu(measured)?),
            value => Some(value).filter(|&value| value > 0.0),
        }
    }

    fn share_of_a_gpu(&self, measured: &Measurements) -> Option<f64> {
        if self.metric.is_per_gpu() {
            Some(measured.per_gpu.requests? / measured.throughput.requests?)
        } else {
            Some(1.0)
        }
    }

    /// The SLOs that a launch must meet. Those that define a good request are in goodput already.
    pub fn limits(&self) -> Slo {
        let is_counted = |metric: &Metric| self.metric.is_goodput() && metric.bounds_requests();
        Slo(self.slo.0.clone().into_iter().filter(|(metric, _)| !is_counted(metric)).collect())
    }

    /// The objective or SLO on time between tokens, which a launch can improve by starting later.
    pub fn decode_metric(&self) -> Option<&Metric> {
        let mut named = [&self.metric].into_iter().chain(self.slo.0.keys());
        named.find(|metric| metric.is_between_tokens())
    }

    pub fn is_reached(&self, measured: &Measurements) -> bool {
        self.target.zip(self.metric.read(measured)).is_some_and(|(target, score)| self.metric.meets(score, target))
    }
}
