//! One variant as whoever added it follows it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::headline::Headline;
use super::{Entry, Report};
use crate::failure::FailureClass;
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
        let mut entry = Report::build("", spec, history, stop).variants.into_iter().find(|entry| entry.name == name)?;
        let situation = Situation::new(spec, history);
        let validation = situation.validations.iter().find(|validation| validation.candidate == name);
        let is_idle = || {
            history.open().next().is_none()
                && !history.is_paused
                && situation.advice_due().is_none()
                && planner::plan(spec, history, None) == Step::Wait
        };
        let is_out = !matches!(entry.outcome, Outcome::Measured | Outcome::Skipped);
        let settled = validation.is_some_and(|v| v.ending.is_some()) || is_out || stop.is_some() || is_idle();
        let headline = validation.map(|validation| Headline::by(&situation, Some(validation), stop));
        let verdict_reason =
            headline.as_ref().map_or_else(|| Some(unvalidated(&entry, stop)), |headline| headline.verdict_reason);
        let best = situation.standing_win().and_then(|win| situation.trial(win.candidate));
        validation.iter().for_each(|validation| entry.take_validation(spec, validation));
        Some(Self {
            settled,
            verdict: verdict_reason.map_or(Verdict::ValidatedWin, VerdictReason::verdict),
            verdict_reason: verdict_reason.filter(|_| settled),
            gain_pct: headline.as_ref().and_then(|headline| headline.gain_pct),
            gain_ci95_pct: headline.and_then(|headline| headline.gain_ci95_pct),
            in_best: best.is_some_and(|best| situation.parts(best).contains(&entry.name)),
            entry,
        })
    }
}

/// Why a variant has had no pair.
fn unvalidated(entry: &Entry, stop: Option<&Stop>) -> VerdictReason {
    match (entry.outcome, stop) {
        (Outcome::AccuracyRejected, _) => VerdictReason::Accuracy,
        (Outcome::SloRejected, _) => VerdictReason::Slo,
        (Outcome::Failed, _) if entry.failure_class == Some(FailureClass::NotEngaged) => VerdictReason::NotEngaged,
        (Outcome::Failed, _) => VerdictReason::LaunchFailed,
        (_, Some(stop)) if !stop.reason.is_orderly() => VerdictReason::Stopped,
        (_, Some(_)) if entry.job.is_none() => VerdictReason::NoBudget,
        _ => VerdictReason::NoCandidate,
    }
}
