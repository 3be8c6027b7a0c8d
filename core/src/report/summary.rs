//! Where a session stands, for lists.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bisection::Bisection;
use super::headline::Headline;
use super::warnings;
use super::watched::judge;
use crate::beliefs::Beliefs;
use crate::evidence::Evidence;
use crate::history::{AttemptState, Clocks, History, Phase, Stop, Verdict, VerdictReason};
use crate::spec::{Budget, Kind, Spec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Paused,
    Finished,
}

impl Status {
    pub fn of(history: &History, is_finished: bool) -> Self {
        let mut states = history.attempts.iter().map(|attempt| &attempt.state);
        match () {
            () if is_finished => Self::Finished,
            () if history.is_paused => Self::Paused,
            () if states.all(|it| matches!(it, AttemptState::Queued | AttemptState::Withdrawn)) => Self::Queued,
            () => Self::Running,
        }
    }
}

crate::base::text::display_as_serialized!(Status);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spent {
    pub boots: u32,
    pub gpu_seconds: f64,
    pub queued_seconds: f64,
    pub run_seconds: f64,
}

impl Spent {
    pub fn of(history: &History) -> Self {
        let ((boots, gpu_seconds), Clocks { queued_seconds, run_seconds, .. }) = (history.spent(), history.clocks);
        Self { boots, gpu_seconds, queued_seconds, run_seconds }
    }
}

/// What the baseline's command names, or else what its server said that it serves.
pub(super) fn model_of(evidence: &Evidence<'_>) -> Option<String> {
    let first_boot = evidence.baseline.as_ref().map(|trial| &*trial.result).or(evidence.profiled);
    let served = || Some(evidence.secrets().mask(first_boot?.served_model.as_ref()?));
    evidence.dialect().meaning(evidence.spec.baseline.launch()).model().or_else(served)
}

/// The part of a session that follows from its spec and history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub name: String,
    pub kind: Kind,
    pub engine: String,
    pub model: Option<String>,
    pub simulated: bool,
    pub priority: i32,
    pub phase: Option<Phase>,
    /// As in the report: absent until a validation or the session has ended.
    pub verdict: Option<Verdict>,
    pub verdict_reason: Option<VerdictReason>,
    pub gain_pct: Option<f64>,
    pub gain_ci95_pct: Option<[f64; 2]>,
    /// What a finished `watch` or `bisect` found, in a few words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<String>,
    /// The series that it adds a build to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
    pub budget: Budget,
    pub spent: Spent,
    pub labels: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl Summary {
    /// Much cheaper than a report while the session runs, since it consults no model.
    pub fn of(spec: &Spec, history: &History, stop: Option<&Stop>) -> Self {
        let evidence = Evidence::of(spec, history);
        let beliefs = Beliefs::of(&evidence);
        let headline @ Headline { verdict, verdict_reason, gain_pct, gain_ci95_pct, .. } =
            Headline::of(&beliefs, evidence.decisive(), stop);
        let finding = stop.and_then(|stop| match spec.kind {
            Kind::Bisect => Bisection::of(&beliefs, Some(stop))?.in_brief(),
            _ => Some(judge(&evidence, spec.watching.as_ref()?, &headline, stop, "")?.0.to_string()),
        });
        evidence.secrets().mask_all(Self {
            name: spec.name.clone(),
            kind: spec.kind,
            engine: spec.engine.name.clone(),
            model: model_of(&evidence),
            simulated: evidence.is_simulated(),
            priority: spec.priority,
            phase: history.attempts.last().filter(|_| stop.is_none()).map(|attempt| attempt.block.purpose.phase()),
            verdict,
            verdict_reason,
            gain_pct,
            gain_ci95_pct,
            finding,
            series: spec.watching.as_ref().map(|watching| watching.series.clone()),
            budget: spec.budget.clone(),
            spent: Spent::of(history),
            labels: spec.labels.clone(),
            warnings: warnings::of_spec(&beliefs).cloned().collect(),
        })
    }
}
