//! What fresh boots of the baseline and one candidate, in pairs, amount to. Nothing else decides a verdict.

use std::sync::Arc;

use super::bounds::surely_misses_an_slo;
use super::pair::Pair;
use super::review::{Reference, review};
use crate::base::stats::mean;
use crate::base::stats::sequential::{Conclusion, Design, Estimate};
use crate::history::{
    Assessment, Attempt, AttemptId, Check, CheckResult, Ending, Judgement, Objection, Review, Verdict, VerdictReason,
    WonOn,
};
use crate::job::TrialId;
use crate::launch::failure::Owner;
use crate::measure::abilities::Ability;
use crate::measure::metrics::Measurements;
use crate::spec::Spec;

/// The test of the gain errs in under 4% of validations. The test of the SLOs gets this much of that again.
const SHARE_FOR_SLOS: f64 = 0.125;

/// One failure of the baseline is bad luck; a second makes its numbers untrustworthy.
const MOST_VOID_PAIRS: usize = 2;

/// A stranger or a busy client may pass, so they get one more chance.
const MOST_DISTURBED_PAIRS: usize = 3;

/// Before a watched build is said to miss an SLO that the earlier one meets.
const PAIRS_FOR_A_LOST_SLO: usize = 3;

pub struct Validation<'a> {
    spec: &'a Spec,
    pub candidate: &'a TrialId,
    /// The candidate's.
    pub name: &'a str,
    pub design: Design,
    pub pairs: Vec<Pair<'a>>,
    /// The candidate's boot that failed a check.
    pub rejection: Option<Arc<Assessment>>,
    /// `None` while undecided.
    pub ending: Option<Ending>,
    pub review: Review,
    /// Why pairs counted for nothing: the baseline failed, or a round was disturbed.
    pub void_pairs: Vec<String>,
    pub disturbed_pairs: Vec<String>,
    /// Over a month of builds, one boot will fail by bad luck. So a watched build must fail twice.
    has_second_chance: bool,
}

/// In words that name whose fault it was.
fn why_void(attempt: &Attempt, judgement: &Judgement) -> String {
    let Some((trial, arm)) = judgement.arms.iter().find(|(_, arm)| !arm.is_sound()) else {
        return "a boot gave no value for the objective".to_owned();
    };
    let (name, reason) =
        (if trial.is_baseline() { "the baseline" } else { "the candidate" }, arm.reason.as_deref().unwrap_or_default());
    match arm.failure.as_ref().map(|failure| failure.owner) {
        Some(Owner::Node) => format!("{} could not run {name}: {reason}", attempt.node_name()),
        Some(Owner::Budget) => format!("the budget cut {name} short: {reason}"),
        _ => format!("{name} failed: {reason}"),
    }
}

impl<'a> Validation<'a> {
    pub(super) fn new(spec: &'a Spec, first: &'a Attempt, candidate: &'a TrialId, design: Design) -> Self {
        let name = first.block.jobs.iter().find(|job| job.boots(candidate)).map_or("", |job| &job.name);
        let (pairs, rejection, ending, review, void_pairs, disturbed_pairs) = Default::default();
        let has_second_chance = design.bar.is_some();
        Self {
            spec,
            candidate,
            name,
            design,
            pairs,
            rejection,
            ending,
            review,
            void_pairs,
            disturbed_pairs,
            has_second_chance,
        }
    }

    /// Ends it if this boot of the candidate failed a check.
    pub(super) fn reject(&mut self, boot: &Arc<Assessment>) {
        if let Some(reason) = boot.breakage() {
            (self.rejection, self.ending) = (Some(boot.clone()), Some(Err(reason)));
        }
    }

    /// For what a sweep shows of a winner.
    pub(super) fn take_load(&mut self, assessment: &Assessment) {
        self.review.drop_in.insert(Ability::Load, assessment.result_of(Check::DropIn));
        if let Some(objection) = &assessment.objection {
            self.review.checks.insert(Check::DropIn, CheckResult::Failed);
            (self.review.objection, self.ending) = (Some(objection.clone()), Some(Err(VerdictReason::DropIn)));
        }
    }

    /// A stored judgement says whether the pair ended the validation. A new one is told.
    pub(super) fn take(
        &mut self,
        id: AttemptId,
        attempt: &'a Attempt,
        reference: Reference<'_>,
        judgement: &mut Judgement,
    ) {
        if self.ending.is_some() {
            return;
        }
        for boot in judgement.arm(self.candidate).into_iter().filter(|boot| boot.breakage().is_some()) {
            if !std::mem::take(&mut self.has_second_chance) {
                self.reject(boot);
            }
        }
        let pair = self.pair(id, attempt, judgement);
        let disturbance = pair.iter().flat_map(|pair| pair.results).find_map(|result| result.disturbance()).cloned();
        let disturbance = disturbance.or_else(|| pair.as_ref()?.other_baseline(reference.first_boot));
        let counts = pair.is_some() && disturbance.is_none();
        match (pair, disturbance) {
            (_, Some(why)) => self.disturbed_pairs.push(why),
            (Some(pair), _) => self.pairs.push(pair),
            _ => self.void_pairs.push(why_void(attempt, judgement)),
        }
        if attempt.judgement.is_none() {
            judgement.ending = self.ending.or(self.unusable().map(|_| Err(VerdictReason::UnusableData)));
            if counts {
                let (review, ending) = review(self.spec, &self.pairs, reference, self.judge_speed(), self.is_last());
                let is_alarm = |it: &Ending| self.design.bar.is_some() && *it != Err(VerdictReason::Inconclusive);
                let ending = ending.filter(|ending| self.pairs.len() > 1 || !is_alarm(ending));
                (judgement.review, judgement.ending) = (Some(review), ending);
            }
        }
        self.ending = judgement.ending;
        self.review = judgement.review.clone().unwrap_or_else(|| std::mem::take(&mut self.review));
    }

    fn pair(&self, id: AttemptId, attempt: &'a Attempt, judgement: &Judgement) -> Option<Pair<'a>> {
        let arms = [TrialId::BASELINE, self.candidate];
        let [baseline, candidate] = arms.map(|arm| judgement.arm(arm).filter(|boot| boot.is_sound()).cloned());
        let [theirs, ours] =
            arms.map(|arm| attempt.results().find(|(job, _)| job.boots(arm)).map(|(_, result)| result));
        let (baseline, candidate) = (baseline?, candidate?);
        let [has_none, we_have_none] =
            [&baseline, &candidate].map(|it| it.result_of(Check::GoodRequests) == CheckResult::Failed);
        let log_gain = if has_none && we_have_none {
            0.0
        } else {
            self.spec.objective.log_gain([baseline.measurements.as_ref()?, candidate.measurements.as_ref()?])?
        };
        Some(Pair {
            id,
            attempt,
            baseline,
            candidate,
            results: [theirs?, ours?],
            log_gain,
            is_unbounded: has_none || we_have_none,
        })
    }

    /// Why no candidate could be judged here.
    pub fn unusable(&self) -> Option<String> {
        let void = self
            .void_pairs
            .get(MOST_VOID_PAIRS - 1)
            .map(|why| format!("{MOST_VOID_PAIRS} validation pairs could not be used; in the last, {why}"));
        let disturbed = self.disturbed_pairs.get(MOST_DISTURBED_PAIRS - 1);
        void.or(disturbed.map(|why| format!("{MOST_DISTURBED_PAIRS} validation pairs were disturbed: {why}")))
    }

    /// What kept the candidate from a win that its speed had earned, or made a loss worse.
    pub fn objection(&self) -> Option<&Objection> {
        self.review.objection.as_ref().filter(|_| self.rejection.is_none())
    }

    /// Whether its gain has a size that may be shown.
    pub fn has_sized_gain(&self) -> bool {
        self.pairs.iter().all(|pair| !pair.is_unbounded)
    }

    fn judge_speed(&self) -> Option<Ending> {
        let ending = self.judge_gain();
        match (self.missed_slo().is_some(), self.baseline_missed_slo().is_some()) {
            (misses, is_shared) if self.design.bar.is_some() => match ending {
                Some(Err(VerdictReason::Regression)) => ending,
                _ if !misses || is_shared => ending,
                _ if self.pairs.len() < PAIRS_FOR_A_LOST_SLO => None,
                _ if surely_misses_an_slo(self.spec, &self.pairs) => Some(Err(VerdictReason::Slo)),
                _ => ending.map(|_| Err(VerdictReason::Inconclusive)),
            },
            // A narrow miss may be noise.
            (true, _)
                if matches!(ending, Some(Ok(_)))
                    && !self.is_last()
                    && !surely_misses_an_slo(self.spec, &self.pairs) =>
            {
                None
            }
            (true, is_shared) => ending.map(|ending| match ending {
                Err(VerdictReason::Regression) => ending,
                Err(_) if is_shared => ending,
                _ => Err(VerdictReason::Slo),
            }),
            (false, false) => ending,
            (false, true) if ending == Some(Ok(WonOn::Gain)) => ending,
            (false, true) if self.is_surely_nearer_the_slos() => Some(Ok(WonOn::Slo)),
            // Being slower is no answer while it may yet win on the SLOs.
            (false, true) => ending.filter(|_| self.is_last()),
        }
    }

    /// Whether it can have no further pair.
    fn is_last(&self) -> bool {
        self.pairs.len() >= self.design.most_pairs()
    }

    /// Twice the noise band. With under half of the error budget it rises, so that a normal tail shrinks with the share
    /// and trying again and again cannot buy a win.
    pub fn one_pair_bar_pct(&self) -> f64 {
        self.spec.validation.noise_band_pct * (4.0 + 2.0 * (0.5 / self.design.error_share).ln().max(0.0)).sqrt()
    }

    fn conclude(&self, design: Design, log_gains: &[f64]) -> Option<Conclusion> {
        let (percent, settings) = (|gain| self.spec.percent(gain), &self.spec.validation);
        let (Some(1), &[gain]) = (design.fixed_pairs, log_gains) else {
            return design.conclude(log_gains, |gain| percent(gain) >= settings.min_gain_pct);
        };
        Some(match percent(gain) {
            gain if gain.abs() <= self.one_pair_bar_pct() || gain.abs() < settings.min_gain_pct => {
                Conclusion::Inconclusive
            }
            0.0.. => Conclusion::Win,
            _ => Conclusion::Regression,
        })
    }

    fn judge_gain(&self) -> Option<Ending> {
        Some(match self.conclude(self.design, &self.log_gains())? {
            Conclusion::Win if self.pairs.iter().all(|pair| pair.is_unbounded) => Ok(WonOn::Slo),
            Conclusion::Win => Ok(WonOn::Gain),
            Conclusion::Regression => Err(VerdictReason::Regression),
            Conclusion::NoGain => Err(VerdictReason::NoGain),
            Conclusion::Inconclusive => Err(VerdictReason::Inconclusive),
        })
    }

    /// Two launches that are alike can fall on either side of a bound by luck.
    fn is_surely_nearer_the_slos(&self) -> bool {
        let limits = self.spec.objective.limits();
        let slack = |arm: &Assessment| limits.slack(arm.measurements.as_ref()?);
        let gains: Vec<f64> =
            self.pairs.iter().filter_map(|pair| Some(slack(&pair.candidate)? - slack(&pair.baseline)?)).collect();
        let design = Design { error_share: self.design.error_share * SHARE_FOR_SLOS, ..self.design };
        self.conclude(design, &gains) == Some(Conclusion::Win)
    }

    /// Its part of the session's error budget.
    ///
    /// A candidate that broke has used only the looks before that. One whose gain was proved, and that lost on a check,
    /// passes its share on, as in any fallback procedure. Not so right at an SLO, which one launch after another would meet by luck.
    pub fn error_spent(&self) -> f64 {
        match self.ending {
            _ if self.rejection.is_some() => self.design.error_spent_after(self.pairs.len()),
            Some(Err(_)) if self.is_faster() && !self.is_at_an_slo() => 0.0,
            _ => self.design.error_share,
        }
    }

    fn is_at_an_slo(&self) -> bool {
        self.review.checks.get(&Check::SloMargin) == Some(&CheckResult::NotShown)
            && !surely_misses_an_slo(self.spec, &self.pairs)
    }

    pub fn log_gain(&self) -> Option<f64> {
        mean(&self.log_gains())
    }

    fn log_gains(&self) -> Vec<f64> {
        self.pairs.iter().map(|pair| pair.log_gain).collect()
    }

    pub fn estimate(&self) -> Option<Estimate> {
        self.design.estimate(&self.log_gains())
    }

    pub fn baseline_mean(&self) -> Option<Measurements> {
        Measurements::mean(self.pairs.iter().filter_map(|pair| pair.baseline.measurements.as_ref()))
    }

    pub fn candidate_mean(&self) -> Option<Measurements> {
        Measurements::mean(self.pairs.iter().filter_map(|pair| pair.candidate.measurements.as_ref()))
    }

    pub fn missed_slo(&self) -> Option<String> {
        self.spec.objective.limits().missed(&self.candidate_mean()?)
    }

    pub fn baseline_missed_slo(&self) -> Option<String> {
        self.spec.objective.limits().missed(&self.baseline_mean()?)
    }

    /// Whether its gain was proved, whatever else came of it.
    pub fn is_faster(&self) -> bool {
        self.judge_gain() == Some(Ok(WonOn::Gain))
    }

    /// The review's, or else the candidate's worst over the pairs, but for the SLOs, which its mean must meet.
    pub fn result_of(&self, check: Check) -> CheckResult {
        if let Some(&result) = self.review.checks.get(&check) {
            return result;
        }
        match self.pairs.iter().map(|pair| pair.candidate.result_of(check)).min().unwrap_or(CheckResult::NotShown) {
            CheckResult::Failed if check == Check::Slo && self.missed_slo().is_none() => CheckResult::Held,
            worst => worst,
        }
    }

    pub fn is_win(&self) -> bool {
        matches!(self.ending, Some(Ok(_)))
    }

    pub fn is_flagged(&self) -> bool {
        matches!(self.ending, Some(Err(reason)) if reason.verdict() == Verdict::Flagged)
    }
}
