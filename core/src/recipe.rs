//! What a finished session leaves for later ones. A recipe guides their search, and is never evidence in a verdict.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::history::History;
use crate::launch::{Dialect, Edit};
use crate::planner::{Outcome, Situation, Trial};
use crate::profile::Share;
use crate::spec::Spec;
use crate::text::base_name;

/// More would slow the search's model down.
const MOST_FINDINGS: usize = 128;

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
    pub baseline: Digest,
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
    /// Validated for a win, and from single boots otherwise.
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

/// Whether a recipe's win held on this session's own boots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Replay {
    Reproduced,
    NotReproduced,
}

crate::text::display_as_serialized!(FindingKind, Replay);

/// A file of recipes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cookbook {
    pub recipes: Vec<Recipe>,
}

impl Key {
    /// As far as the spec tells it.
    pub(crate) fn of(spec: &Spec) -> Self {
        let argv = &spec.baseline.argv;
        // An engine that is not described has no known model flag, and the words before its flags stand in.
        let program = || {
            argv.iter()
                .take_while(|token| !token.starts_with('-'))
                .map(|token| base_name(token))
                .collect::<Vec<_>>()
                .join(" ")
        };
        let model = Dialect::new(&spec.engine).meaning(&spec.baseline).model();
        Self {
            model: model.map_or_else(program, |model| base_name(model.trim_end_matches('/')).to_owned()),
            architecture: None,
            engine: spec.engine.name.clone(),
            engine_version: None,
            hardware: None,
            gpus: None,
            workload: spec.workload.to_string(),
            metric: spec.objective.metric.name().to_owned(),
        }
    }

    /// The items whose keys have something to teach this one, the nearest first and otherwise in their order.
    pub fn nearest<'k, T>(&self, items: impl IntoIterator<Item = (&'k Self, T)>) -> Vec<T> {
        let is_kin = |other: &Self| {
            let is_alike =
                self.model == other.model || self.architecture.is_some() && self.architecture == other.architecture;
            is_alike && self.engine == other.engine && self.metric == other.metric
        };
        let mut kin: Vec<_> = items.into_iter().filter(|(other, _)| is_kin(other)).collect();
        kin.sort_by_key(|(other, _)| {
            [
                self.model != other.model,
                self.hardware != other.hardware,
                self.workload != other.workload,
                self.gpus != other.gpus,
            ]
        });
        kin.into_iter().map(|(_, item)| item).collect()
    }
}

impl Recipe {
    /// `None` if the session learned nothing.
    pub fn of(id: &str, created_at: String, spec: &Spec, history: &History) -> Option<Self> {
        let situation = Situation::new(spec, history);
        let is_comparable = situation.trials.first().is_some_and(|baseline| baseline.assessment.is_sound());
        let trials = situation.trials.iter().skip(1).filter(|_| is_comparable);
        let mut findings: Vec<Finding> = trials.filter_map(|trial| finding(&situation, trial)).collect();
        let gain = |finding: &Finding| finding.log_gain.unwrap_or(f64::MIN);
        findings.sort_by(|a, b| a.kind.cmp(&b.kind).then(gain(b).total_cmp(&gain(a))));
        findings.truncate(MOST_FINDINGS);
        let profile = situation.profile().map(|profile| profile.kinds.clone()).unwrap_or_default();
        let recipe = Self {
            id: id.to_owned(),
            session: Some(id.to_owned()),
            created_at,
            simulated: situation.is_simulated(),
            key: situation.key(),
            baseline: situation.dialect().digest(&spec.baseline),
            findings,
            profile,
        };
        (!recipe.findings.is_empty() || !recipe.profile.is_empty()).then(|| situation.secrets().mask_all(recipe))
    }

    /// For one that comes from a file.
    pub fn check(&self) -> Result<(), String> {
        let is_sane =
            |finding: &Finding| finding.log_gain.is_none_or(|gain| gain.abs() < 20.0) && finding.edits.len() <= 100;
        match self.id.len() <= 64 && self.findings.len() <= MOST_FINDINGS && self.findings.iter().all(is_sane) {
            true => Ok(()),
            false => Err("it has more or stranger findings than a session gives; export it again".to_owned()),
        }
    }
}

fn finding(situation: &Situation<'_>, trial: &Trial<'_>) -> Option<Finding> {
    let validation = situation.validations.iter().find(|validation| validation.candidate == trial.name());
    let assessment = validation.and_then(|validation| validation.rejection.as_ref()).unwrap_or(&trial.assessment);
    let won = validation.filter(|validation| matches!(validation.ending, Some(Ok(_))));
    // A launch with wrong answers may be fast for that very reason.
    let is_timed = assessment.is_sound() || assessment.outcome == Outcome::Pruned;
    let log_gain =
        won.and_then(|win| win.log_gain()).or(situation.pooled_gain(trial).map(|(gain, _)| gain)).filter(|_| is_timed);
    let kind = match (assessment.outcome, &assessment.failure) {
        _ if assessment.is_nodes_fault() => return None,
        (_, Some(_)) => FindingKind::CannotBoot,
        _ if won.is_some() => FindingKind::Win,
        (Outcome::Measured, _) if log_gain > Some(-2.0 * situation.noise()) => FindingKind::Trial,
        _ => FindingKind::DeadEnd,
    };
    let ideas = trial.ideas.iter().filter_map(|name| situation.idea(name));
    let edits: Vec<Edit> = ideas.flat_map(|idea| idea.edits().cloned()).collect();
    let json = serde_json::to_string(&edits).ok()?;
    let is_portable = edits.iter().all(Edit::is_portable) && !situation.secrets().occur_in(&json);
    Some(Finding {
        change: edits.iter().map(Edit::summary).collect::<Vec<_>>().join(", "),
        kind,
        gain_pct: log_gain.map(|gain| situation.spec.objective.metric.percent(gain)),
        log_gain,
        reason: assessment.reason.clone(),
        edits: if is_portable { edits } else { Vec::new() },
    })
}
