//! What earlier tunings of the same thing reached. A gain over a baseline that has slipped can still be a loss.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::beliefs::{best_score, key_of};
use crate::evidence::Evidence;
use crate::spec::Spec;
use crate::spec::recipe::Key;

/// More than boots and days differ by.
const NOTABLE_LOSS_PCT: f64 = 5.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EarlierTuning {
    /// The id of its session and of its recipe.
    pub id: String,
    pub created_at: String,
    pub engine_version: Option<String>,
    /// The objective's value for its best launch.
    pub score: f64,
    /// Of this session's best launch over that. The boots were not paired.
    pub gain_pct: f64,
}

impl EarlierTuning {
    /// The newest first.
    pub(super) fn all(evidence: &Evidence<'_>) -> Vec<Self> {
        let (spec, Some(own)) = (evidence.spec, best_score(evidence)) else { return Vec::new() };
        let recipes = spec.recipes.iter().flatten().filter(|recipe| recipe.simulated == evidence.is_simulated());
        let recipes = recipes.filter(|recipe| recipe.layout == spec.baseline.layout());
        let alike =
            recipes.filter(|it| it.key == Key { engine_version: it.key.engine_version.clone(), ..key_of(evidence) });
        let each = alike.filter_map(|recipe| {
            let (score, engine_version) = (recipe.best_score?, recipe.key.engine_version.clone());
            let gain_pct =
                Some(spec.percent(spec.objective.metric.log_gain(score, own))).filter(|it| it.is_finite())?;
            Some(Self { id: recipe.id.clone(), created_at: recipe.created_at.clone(), engine_version, score, gain_pct })
        });
        each.sorted_by(|a, b| b.created_at.cmp(&a.created_at)).collect()
    }

    /// Such as "on 2026-03-02 with version 0.11".
    pub fn occasion(&self) -> String {
        let version =
            self.engine_version.as_ref().map(|version| format!(" with version {version}")).unwrap_or_default();
        format!("on {}{version}", self.created_at.split('T').next().unwrap_or_default())
    }

    pub(super) fn warning(all: &[Self], spec: &Spec) -> Option<String> {
        let best =
            all.iter().min_by(|a, b| a.gain_pct.total_cmp(&b.gain_pct)).filter(|it| it.gain_pct < -NOTABLE_LOSS_PCT)?;
        Some(format!(
            "the best launch here is {:.0}% worse than that of session {}, which reached {} {}; compare their commands with `warmlap diff`, and if only the engine has changed, `warmlap bisect` can find the build",
            -best.gain_pct,
            best.id,
            spec.objective.metric.show(best.score),
            best.occasion()
        ))
    }
}
