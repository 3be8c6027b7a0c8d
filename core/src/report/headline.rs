//! The verdict and its figures, which the report, a variant's status and the list of sessions share.

use crate::beliefs::Beliefs;
use crate::evidence::{Trial, Validation};
use crate::history::{Outcome, Stop, StopReason, Verdict, VerdictReason};
use crate::spec::Kind;

/// Pairs that could miss a doubling have an interval that would only alarm its reader.
pub const USELESS_DETECTABLE_PCT: f64 = 100.0;

#[derive(Clone, Copy)]
pub(super) struct Headline {
    /// Absent until a validation or the session has ended.
    pub verdict: Option<Verdict>,
    pub verdict_reason: Option<VerdictReason>,
    pub gain_pct: Option<f64>,
    pub gain_ci95_pct: Option<[f64; 2]>,
    pub detectable_pct: Option<f64>,
}

impl Headline {
    pub fn of(beliefs: &Beliefs<'_>, decisive: Option<&Validation<'_>>, stop: Option<&Stop>) -> Self {
        let (spec, verdict_reason) = (beliefs.evidence.spec, verdict_reason(beliefs, decisive, stop));
        let verdict = verdict_reason.map_or(Verdict::ValidatedWin, VerdictReason::verdict);
        let judged = decisive.filter(|it| {
            verdict != Verdict::Unvalidated && it.has_sized_gain() && verdict_reason != Some(VerdictReason::Unearned)
        });
        let (estimate, log_gain) = (judged.and_then(Validation::estimate), judged.and_then(Validation::log_gain));
        let one_pair = judged.filter(|_| spec.validation.replicas.0 == Some(1) && log_gain.is_some());
        let detectable = estimate.map(|it| spec.percent(it.detectable)).or(one_pair.map(Validation::one_pair_bar_pct));
        let is_decided = stop.is_some() || decisive.is_some_and(|validation| validation.ending.is_some());
        Self {
            verdict: is_decided.then_some(verdict),
            verdict_reason: verdict_reason
                .filter(|_| is_decided)
                .map(|reason| if is_slo_unmet(beliefs, reason) { VerdictReason::SloUnmet } else { reason }),
            gain_pct: log_gain.filter(|_| estimate.is_some() || one_pair.is_some()).map(|gain| spec.percent(gain)),
            gain_ci95_pct: estimate.map(|estimate| [estimate.low, estimate.high].map(|gain| spec.percent(gain))),
            detectable_pct: detectable.map(|percent| percent.max(spec.validation.min_gain_pct)),
        }
    }
}

/// Whether a session that found nothing must say that what it keeps misses the SLOs, as did all that it tried.
fn is_slo_unmet(Beliefs { evidence, .. }: &Beliefs<'_>, reason: VerdictReason) -> bool {
    use VerdictReason::{Inconclusive, NoCandidate, NoGain};
    let meets = |trial: &Trial<'_>| matches!(trial.assessment.outcome, Outcome::Measured | Outcome::HeldBack);
    matches!(reason, NoCandidate | NoGain | Inconclusive)
        && evidence.baseline_misses_slo()
        && !evidence.variants.iter().any(meets)
}

/// `None` is a win.
fn verdict_reason(
    beliefs: &Beliefs<'_>,
    decisive: Option<&Validation<'_>>,
    stop: Option<&Stop>,
) -> Option<VerdictReason> {
    use StopReason::{Completed, Converged, SpaceExhausted, TargetReached};
    let (evidence, reason) = (beliefs.evidence, stop.map(|stop| stop.reason));
    let has_nothing_left = matches!(reason, Some(SpaceExhausted | Converged | TargetReached | Completed));
    Some(match decisive {
        Some(Validation { ending: Some(ending), .. }) => ending.err()?,
        _ if !reason.is_some_and(StopReason::is_orderly) => VerdictReason::Stopped,
        None if evidence.spec.kind == Kind::Compare && has_nothing_left => VerdictReason::LaunchFailed,
        Some(cut) if cut.objection().is_some() => VerdictReason::NoBudget,
        Some(cut) if cut.estimate().is_some() && cut.design.fixed_pairs.is_none() => VerdictReason::Inconclusive,
        None if beliefs.candidate().is_none() && (has_nothing_left || !evidence.variants.is_empty()) => {
            VerdictReason::NoCandidate
        }
        _ => VerdictReason::NoBudget,
    })
}
