//! The sections of a spec that read the same when written and when resolved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::metrics::{Metric, Metrics, Slo};
use crate::text;
use crate::units::Span;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Tune,
    /// Validation of the one variant, without a search.
    Compare,
    /// The sweep alone.
    Sweep,
    /// One untimed job under the engine's profiler.
    Profile,
}

impl Kind {
    pub fn has_verdict(self) -> bool {
        matches!(self, Self::Tune | Self::Compare)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Objective {
    pub metric: Metric,
    /// The search stops once a validated launch is this good.
    pub target: Option<f64>,
    pub slo: Slo,
}

impl Objective {
    /// The objective's value, where a ratio can be taken of it.
    pub fn score(&self, metrics: &Metrics) -> Option<f64> {
        match metrics.get(self.metric.name())? {
            // A round without one good request counts as half of one, so that it can be beaten.
            0.0 if self.metric.is_goodput() => Some(0.5 / metrics.get("duration")?),
            value => Some(value).filter(|&value| value > 0.0),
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
        named.find(|metric| ["_tpot_", "_itl_"].iter().any(|part| metric.name().contains(part)))
    }

    pub fn is_reached(&self, metrics: &Metrics) -> bool {
        self.target.zip(self.score(metrics)).is_some_and(|(target, score)| self.metric.meets(score, target))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub time: Span,
    pub boots: Option<u32>,
    /// Distinct launches, the baseline included.
    pub trials: Option<u32>,
    pub gpu_hours: Option<f64>,
    /// How long a block may wait for an agent.
    pub queue: Span,
}

impl Default for Budget {
    fn default() -> Self {
        Self { time: Span::minutes(120), boots: None, trials: None, gpu_hours: None, queue: Span::minutes(24 * 60) }
    }
}

impl std::fmt::Display for Budget {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counts = [(self.boots, "boot"), (self.trials, "trial")].map(|(most, noun)| Some(text::count(most?, noun)));
        let others = counts.into_iter().chain([self.gpu_hours.map(|hours| format!("{hours} GPU hours"))]).flatten();
        formatter.write_str(&[self.time.to_string()].into_iter().chain(others).collect::<Vec<_>>().join(", "))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// One boot runs an untimed round and then the timed ones.
    #[default]
    WarmServer,
    /// Every timed round has a boot of its own, and only a few requests before it.
    IsolatedServer,
}

crate::text::display_as_serialized!(Kind, Mode);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Measuring {
    pub mode: Mode,
    /// Timed rounds per trial.
    pub repeats: u32,
}

impl Default for Measuring {
    fn default() -> Self {
        Self { mode: Mode::default(), repeats: 1 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Validation {
    /// That of `measurement`, if absent.
    pub mode: Option<Mode>,
    pub replicas: Replicas,
    /// A smaller gain is no win, however certain.
    pub min_gain_pct: f64,
    /// How much two boots of one launch may differ. It matters only with one pair, which has no spread of its own.
    pub noise_band_pct: f64,
}

impl Default for Validation {
    fn default() -> Self {
        Self { mode: None, replicas: Replicas(None), min_gain_pct: 0.5, noise_band_pct: 3.0 }
    }
}

/// Pairs of boots: a fixed number, or `auto` for as many as the sequential test needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Replicas(pub Option<usize>);

impl Replicas {
    /// The fewest pairs that give a verdict.
    pub fn fewest(self) -> usize {
        self.0.unwrap_or(crate::stats::sequential::FEWEST_PAIRS)
    }
}

impl TryFrom<String> for Replicas {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse() {
            _ if text == "auto" => Ok(Self(None)),
            Ok(pairs @ 1..=100) => Ok(Self(Some(pairs))),
            _ => Err(format!("`{text}` is not a number of pairs; write auto, or 1 to 100")),
        }
    }
}

impl From<Replicas> for String {
    fn from(replicas: Replicas) -> Self {
        replicas.0.map_or("auto".to_owned(), |pairs| pairs.to_string())
    }
}
