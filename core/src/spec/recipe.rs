//! What a finished session leaves for later ones. A recipe guides their search, and is never evidence in a verdict.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::launch::{DeploymentId, Edit};
use crate::measure::profile::Share;

/// More would slow the search's model down.
pub const MOST_FINDINGS: usize = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recipe {
    /// That of the session which it came from.
    pub id: String,
    /// Absent if that session is not on this server.
    #[serde(default)]
    pub session: Option<String>,
    pub created_at: String,
    pub simulated: bool,
    pub key: Key,
    /// The digest of the launch that the gains are against.
    pub baseline: DeploymentId,
    /// That launch's parts, such as "2 × worker, router". Absent for one engine on one node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<String>,
    /// The objective's value for the best launch. Only for people: no session is judged against it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_score: Option<f64>,
    /// Wins first, then the best trials.
    pub findings: Vec<Finding>,
    /// Where the baseline's GPU time went, if it was profiled.
    #[serde(default)]
    pub profile: Vec<Share>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Key {
    pub model: String,
    pub architecture: Option<String>,
    pub engine: String,
    pub engine_version: Option<String>,
    pub hardware: Option<String>,
    pub gpus: Option<u32>,
    pub workload: String,
    pub metric: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub change: String,
    pub kind: FindingKind,
    /// For a win. One on the SLOs may be slower, and its gain is then what it costs.
    pub won_on: Option<WonOn>,
    /// Validated for a win, and the search's estimate otherwise.
    pub gain_pct: Option<f64>,
    pub log_gain: Option<f64>,
    pub reason: Option<String>,
    /// Empty if it needs a command, an image, a file or a secret of its own session.
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub edits: Vec<Edit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Win,
    /// It looked no worse than the baseline, and was not validated.
    Trial,
    /// Slower, wrong, or over an SLO.
    DeadEnd,
    CannotBoot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WonOn {
    Gain,
    /// It meets the SLOs and the baseline does not. It may be slower.
    Slo,
}

/// Whether a recipe's win held on this session's own boots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Replay {
    Reproduced,
    NotReproduced,
}

crate::base::text::display_as_serialized!(FindingKind, Replay);

/// A file of recipes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cookbook {
    pub recipes: Vec<Recipe>,
}

impl Key {
    /// The items whose keys have something to teach this one, the nearest first and otherwise in their order.
    pub fn nearest<'k, T>(&self, items: impl IntoIterator<Item = (&'k Self, T)>) -> Vec<T> {
        let is_kin = |other: &Self| {
            let is_alike =
                self.model == other.model || self.architecture.is_some() && self.architecture == other.architecture;
            is_alike && self.engine == other.engine && self.metric == other.metric
        };
        let mut kin: Vec<_> = items.into_iter().filter(|(other, _)| is_kin(other)).collect();
        kin.sort_by_key(|(other, _)| {
            let Self { model, hardware, workload, gpus, .. } = other;
            [self.model != *model, self.hardware != *hardware, self.workload != *workload, self.gpus != *gpus]
        });
        kin.into_iter().map(|(_, item)| item).collect()
    }
}

impl Recipe {
    /// The first release did not say what a win was on. One without a gain can only have been on the SLOs.
    pub fn with_grounds_of_wins(mut self) -> Self {
        let wins = self.findings.iter_mut().filter(|finding| finding.kind == FindingKind::Win);
        wins.filter(|win| win.gain_pct <= Some(0.0)).for_each(|win| win.won_on = Some(WonOn::Slo));
        self
    }

    /// What a search looks through, in lower case.
    pub fn words(&self) -> String {
        let Key { model, architecture, engine, engine_version, hardware, .. } = &self.key;
        let key = [Some(model), architecture.as_ref(), Some(engine), engine_version.as_ref(), hardware.as_ref()];
        key.into_iter().flatten().chain(self.findings.iter().map(|finding| &finding.change)).join(" ").to_lowercase()
    }

    /// For one that comes from a file.
    pub fn check(&self) -> Result<(), String> {
        let is_sane =
            |finding: &Finding| finding.log_gain.is_none_or(|gain| gain.abs() < 20.0) && finding.edits.len() <= 100;
        let is_usual = self.id.len() <= 64 && self.findings.len() <= MOST_FINDINGS && self.findings.iter().all(is_sane);
        ensure!(is_usual, "it has too many findings, or values that no session could produce; export it again");
        Ok(())
    }
}
