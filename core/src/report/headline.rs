//! The verdict and its figures, which the report and the list of sessions share.

use super::Spent;
use crate::api::Summary;
use crate::history::History;
use crate::planner::{Situation, Stop, StopReason, Validation, Verdict, VerdictReason};
use crate::spec::{Kind, Spec};

pub(super) struct Headline<'a> {
    /// The standing win, or else the last validation.
    pub decisive: Option<&'a Validation<'a>>,
    pub verdict: Verdict,
    pub verdict_reason: Option<VerdictReason>,
    pub gain_pct: Option<f64>,
    pub gain_ci95_pct: Option<[f64; 2]>,
    pub detectable_pct: Option<f64>,
    pub simulated: bool,
}

impl<'a> Headline<'a> {
    pub fn of(situation: &'a Situation<'a>, stop: Option<&Stop>) -> Self {
        Self::by(situation, situation.standing_win().or(situation.validations.last()), stop)
    }

    pub fn by(situation: &'a Situation<'a>, decisive: Option<&'a Validation<'a>>, stop: Option<&Stop>) -> Self {
        let spec = situation.spec;
        let verdict_reason = verdict_reason(situation, decisive, stop);
        let verdict = verdict_reason.map_or(Verdict::ValidatedWin, VerdictReason::verdict);
        let judged = decisive.filter(|_| verdict != Verdict::Unvalidated);
        let (estimate, log_gain) = (judged.and_then(Validation::estimate), judged.and_then(Validation::log_gain));
        let percent = |log_gain| spec.objective.metric.percent(log_gain);

        let is_one_pair = spec.validation.replicas.0 == Some(1);
        let detectable = estimate.map(|estimate| percent(estimate.detectable));
        let one_pair = judged.filter(|_| is_one_pair && log_gain.is_some());
        let detectable = detectable.or(one_pair.map(|validation| validation.one_pair_bar_pct(spec)));
        Self {
            decisive,
            verdict,
            verdict_reason,
            gain_pct: log_gain.filter(|_| estimate.is_some() || is_one_pair).map(percent),
            gain_ci95_pct: estimate.map(|estimate| [estimate.low, estimate.high].map(percent)),
            detectable_pct: detectable.map(|percent| percent.max(spec.validation.min_gain_pct)),
            simulated: situation.is_simulated(),
        }
    }
}

impl Summary {
    /// Much cheaper than a report while the session runs, since it consults no model.
    pub fn of(spec: &Spec, history: &History, stop: Option<&Stop>) -> Self {
        let situation = Situation::new(spec, history);
        let headline = Headline::of(&situation, stop);
        situation.secrets().mask_all(Self {
            name: spec.name.clone(),
            kind: spec.kind,
            engine: spec.engine.name.clone(),
            model: situation.dialect().meaning(&spec.baseline).model(),
            simulated: headline.simulated,
            priority: spec.priority,
            phase: history.attempts.last().filter(|_| stop.is_none()).map(|attempt| attempt.block.purpose.phase()),
            verdict: headline.verdict,
            verdict_reason: headline.verdict_reason,
            gain_pct: headline.gain_pct,
            gain_ci95_pct: headline.gain_ci95_pct,
            budget: spec.budget.clone(),
            spent: Spent::of(history),
            labels: spec.labels.clone(),
            warnings: situation.spec_warnings().cloned().collect(),
        })
    }
}

/// `None` is a win.
fn verdict_reason(
    situation: &Situation<'_>,
    decisive: Option<&Validation<'_>>,
    stop: Option<&Stop>,
) -> Option<VerdictReason> {
    let has_run_its_course = stop.is_some_and(|stop| stop.reason.is_orderly());
    let has_nothing_left = stop.is_some_and(|stop| {
        matches!(
            stop.reason,
            StopReason::SpaceExhausted | StopReason::Converged | StopReason::TargetReached | StopReason::Completed
        )
    });
    Some(match decisive {
        Some(Validation { ending: Some(ending), .. }) => ending.err()?,
        _ if !has_run_its_course => VerdictReason::Stopped,
        None if situation.spec.kind == Kind::Compare && has_nothing_left => VerdictReason::LaunchFailed,
        Some(validation) if validation.estimate().is_some() && validation.design.fixed_pairs.is_none() => {
            VerdictReason::Inconclusive
        }
        None if situation.candidate().is_none() && (situation.trials.len() > 1 || has_nothing_left) => {
            VerdictReason::NoCandidate
        }
        _ => VerdictReason::NoBudget,
    })
}
