//! A series of builds: what each left in it, and what a session knows of those before it.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::digest::Digest;
use crate::measure::workload::Uploaded;

/// Of one pair of boots that each vary by 1.6%. It stands in for so many pairs until the series has its own.
const USUAL_NOISE: f64 = 0.0226;
const WEIGHT_OF_THE_USUAL: f64 = 6.0;
const RECENT_BUILDS: usize = 30;

/// In standard deviations. About one unchanged build in five gets a second pair.
const BAR: f64 = 1.25;
const BAR_LIMITS: [f64; 2] = [0.01, 0.05];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BuildResult {
    /// It starts a segment.
    First,
    Steady,
    Regression,
    Improvement,
    /// It does not build, does not boot, answers wrongly, or cannot do what the earlier build did.
    Broken,
}

crate::base::text::display_as_serialized!(BuildResult);

/// A build that later ones are compared with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Benchmark {
    pub build: String,
    /// Its `build.source`.
    pub source: Option<Uploaded>,
    /// Its log-gain over the first build of its segment.
    pub level: f64,
}

/// One build of a series. It is stored when its session ends, and outlives that session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WatchedBuild {
    pub series: String,
    pub build: String,
    pub result: BuildResult,
    /// The build that it was compared with.
    pub against: Option<String>,
    /// Positive is better. Only a `regression` or an `improvement` is proved.
    pub gain_pct: Option<f64>,
    /// Absent after one pair, and for a steady one whose few pairs rule nothing out.
    pub gain_ci95_pct: Option<[f64; 2]>,
    /// One sentence for a person.
    pub detail: String,
    /// Whether it is the first build to show this regression, improvement or breakage.
    pub is_news: bool,
    /// For a steady one: whether it showed a change that could be neither confirmed nor dismissed.
    pub is_in_doubt: bool,
    /// For a broken one: the first of the broken builds in a row.
    pub broken_since: Option<String>,
    pub metric: String,
    /// The objective's value, which moves with the node too.
    pub score: Option<f64>,
    /// Its gain over the first build of its segment. A slower node does not move it.
    pub level_pct: Option<f64>,
    /// Counts from 1. Another spec or other hardware starts the next.
    pub segment: u32,
    pub hardware: Option<String>,
    pub simulated: bool,
    pub session: String,
    pub finished_at: Option<String>,
    /// What the next session of the series starts from.
    pub carried: Carried,
}

impl WatchedBuild {
    /// Such as "steady, in doubt".
    pub fn result_in_words(&self) -> String {
        format!("{}{}", self.result, if self.is_in_doubt { ", in doubt" } else { "" })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Carried {
    /// Equal for specs that measure the same thing.
    pub spec: Digest,
    /// The reference build.
    pub benchmark: Option<Benchmark>,
    /// The build itself, unless it is broken.
    pub own: Option<Benchmark>,
    /// That of its first pair, which no rule has selected.
    pub first_log_gain: Option<f64>,
}

/// A session's place in its series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watching {
    pub series: String,
    pub build: String,
    pub spec: Digest,
    /// Without one, the build is compared with itself and starts a segment.
    pub against: Option<Benchmark>,
    /// The log-gain or loss that a pair must show to earn another.
    pub bar: f64,
    /// Whether any build of this spec's segment has worked.
    pub has_measured_builds: bool,
    /// The build before it, of any segment.
    pub last: Option<WatchedBuild>,
}

/// `segment` has the builds so far, the oldest first.
pub(super) fn bar_after(segment: &[&WatchedBuild]) -> f64 {
    let steady = segment.iter().rev().take(RECENT_BUILDS).filter(|it| it.result == BuildResult::Steady);
    let gains = steady.filter_map(|it| Some((&it.against, it.carried.first_log_gain?)));
    // Differences from one build to the next, so that a slow slide does not pass for noise.
    let alike = gains.tuple_windows().filter(|((a, _), (b, _))| a == b);
    let variances = alike.map(|((_, a), (_, b))| (a - b).powi(2) / 2.0).collect_vec();
    let sum = variances.iter().sum::<f64>() + WEIGHT_OF_THE_USUAL * USUAL_NOISE.powi(2);
    (BAR * (sum / (variances.len() as f64 + WEIGHT_OF_THE_USUAL)).sqrt()).clamp(BAR_LIMITS[0], BAR_LIMITS[1])
}
