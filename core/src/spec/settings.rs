//! The sections of a spec that read the same when written and when resolved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::document::Problem;
use crate::base::text;
use crate::base::units::{Count, Span};
use crate::job::Mode;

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
    /// The search for the first bad one of `builds`.
    Bisect,
}

impl Kind {
    pub fn has_verdict(self) -> bool {
        matches!(self, Self::Tune | Self::Compare)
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetChange {
    pub time: Option<Span>,
    pub boots: Option<u32>,
    pub trials: Option<u32>,
    pub gpu_hours: Option<f64>,
    pub queue: Option<Span>,
}

impl Budget {
    pub(crate) fn check(&self) -> Result<(), Problem> {
        let [boots, trials] = [self.boots, self.trials].map(|count| count.map(f64::from));
        let amounts = [("boots", boots), ("trials", trials), ("gpu_hours", self.gpu_hours)];
        let wrong = amounts.iter().find(|(_, amount)| !amount.is_none_or(|amount| amount > 0.0 && amount <= 1e12));
        wrong
            .map_or(Ok(()), |(key, _)| Err(Problem::at(key, "out of range; give a number above zero and at most 1e12")))
    }
}

impl std::fmt::Display for Budget {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counts = [(self.boots, "boot"), (self.trials, "trial")].map(|(most, noun)| Some(text::count(most?, noun)));
        let others = counts.into_iter().chain([self.gpu_hours.map(|hours| format!("{hours} GPU hours"))]).flatten();
        formatter.write_str(&[self.time.to_string()].into_iter().chain(others).collect::<Vec<_>>().join(", "))
    }
}

crate::base::text::display_as_serialized!(Kind);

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
pub struct Validating {
    /// That of `measurement`, if absent.
    pub mode: Option<Mode>,
    pub replicas: Replicas,
    /// A smaller gain is no win, however certain.
    pub min_gain_pct: f64,
    /// How much two boots of one launch may differ. It matters only with one pair, which has no spread of its own.
    pub noise_band_pct: f64,
    /// Judge a launch that speculates on the workload as it is, even if that makes the model repeat itself.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trust_speculation: bool,
}

impl Default for Validating {
    fn default() -> Self {
        Self { mode: None, replicas: Replicas(None), min_gain_pct: 0.5, noise_band_pct: 3.0, trust_speculation: false }
    }
}

/// Pairs of boots: a fixed number, or `auto` for as many as the sequential test needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Replicas(pub Option<usize>);

impl Replicas {
    /// The fewest pairs that give a verdict.
    pub fn fewest(self) -> usize {
        self.0.unwrap_or(crate::base::stats::sequential::FEWEST_PAIRS)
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

written_as!(Replicas, |replicas| replicas.0.map_or("auto".to_owned(), |pairs| pairs.to_string()));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepLevels {
    pub concurrency: Vec<u32>,
    /// A sweep that the user asked for runs on the baseline alone when nothing wins.
    pub is_requested: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AdvisorSettings {
    /// For the whole session, questions and answers together.
    #[serde(serialize_with = "as_text")]
    pub tokens: Count,
    /// The most for one question with its answer.
    #[serde(serialize_with = "as_text")]
    pub context: Count,
}

/// A count is read from text, and the stored spec is read without a document's leniency.
fn as_text<S: serde::Serializer>(count: &Count, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&count.0)
}

impl Default for AdvisorSettings {
    fn default() -> Self {
        Self { tokens: Count(100_000), context: Count(24_000) }
    }
}
