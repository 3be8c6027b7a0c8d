//! One variant as whoever added it follows it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Entry, Report};
use crate::history::History;
use crate::planner::{self, Outcome, Situation, Step, Stop, Verdict, VerdictReason};
use crate::spec::Spec;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VariantStatus {
    #[serde(flatten)]
    pub entry: Entry,
    /// Whether the session has nothing more in hand for it.
    pub settled: bool,
    /// Against the session's baseline. `no_candidate` means that the search saw no reason to validate it.
    pub verdict: Verdict,
    /// Absent for a win, and until it is settled.
    pub verdict_reason: Option<VerdictReason>,
    pub gain_pct: Option<f64>,
    pub gain_ci95_pct: Option<[f64; 2]>,
    /// Whether it is the session's best launch, or a part of it.
    pub in_best: bool,
}

impl VariantStatus {
    pub fn of(spec: &Spec, history: &History, stop: Option<&Stop>, name: &str) -> Option<Self> {
        let entry = Report::build("", spec, history, stop).variants.into_iter().find(|entry| entry.name == name)?;
        let situation = Situation::new(spec, history);
        let validation = situation.validations.iter().find(|validation| validation.candidate == name);
        let ending = validation.and_then(|validation| validation.ending);
        let is_idle = || {
            history.open().next().is_none()
                && !history.is_paused
                && situation.advice_due().is_none()
                && planner::plan(spec, history, None) == Step::Wait
        };
        let is_out = !matches!(entry.outcome, Outcome::Measured | Outcome::Skipped);
        let settled = ending.is_some() || is_out || stop.is_some() || is_idle();
        let verdict_reason = ending.map_or_else(
            || {
                Some(match entry.outcome {
                    Outcome::AccuracyRejected => VerdictReason::Accuracy,
                    Outcome::SloRejected => VerdictReason::Slo,
                    Outcome::Failed if entry.failure_class == Some(crate::failure::FailureClass::NotEngaged) => {
                        VerdictReason::NotEngaged
                    }
                    Outcome::Failed => VerdictReason::LaunchFailed,
                    _ if stop.is_some_and(|stop| !stop.reason.is_orderly()) => VerdictReason::Stopped,
                    _ if stop.is_some() && (validation.is_some() || entry.job.is_none()) => VerdictReason::NoBudget,
                    _ => VerdictReason::NoCandidate,
                })
            },
            Result::err,
        );
        let (judged, percent) = (validation.filter(|_| ending.is_some()), |gain| spec.objective.metric.percent(gain));
        let best = situation.standing_win().and_then(|win| situation.trial(win.candidate));
        Some(Self {
            settled,
            verdict: verdict_reason.map_or(Verdict::ValidatedWin, VerdictReason::verdict),
            verdict_reason: verdict_reason.filter(|_| settled),
            gain_pct: judged.and_then(|validation| validation.log_gain()).map(percent),
            gain_ci95_pct: judged
                .and_then(|validation| validation.estimate())
                .map(|estimate| [estimate.low, estimate.high].map(percent)),
            in_best: best.is_some_and(|best| best.ideas.iter().any(|idea| idea == name)),
            entry,
        })
    }
}
