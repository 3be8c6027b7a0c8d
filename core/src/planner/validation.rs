//! What fresh boots of the baseline and one candidate, in pairs, amount to. Nothing else decides a verdict.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Assessment, Trial};
use crate::accuracy::Strictness;
use crate::history::{Attempt, Purpose};
use crate::job::JobResult;
use crate::metrics::Metrics;
use crate::spec::{BASELINE, Spec};
use crate::stats::mean;
use crate::stats::sequential::{Conclusion, Design, Estimate, MOST_PAIRS};

/// The test of the gain errs in under 4% of validations. The test of the SLOs gets this much of that again.
const SHARE_FOR_SLOS: f64 = 0.125;

/// One failure of the baseline is bad luck; a second makes its numbers untrustworthy.
pub(super) const MOST_VOID_PAIRS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    ValidatedWin,
    ValidatedNoWin,
    Flagged,
    Unvalidated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VerdictReason {
    NoGain,
    Inconclusive,
    Regression,
    Accuracy,
    Slo,
    LaunchFailed,
    NotEngaged,
    UnusableData,
    NoCandidate,
    NoBudget,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WonOn {
    Gain,
    /// It meets the SLOs and the baseline does not. It may be slower.
    Slo,
}

type Ending = Result<WonOn, VerdictReason>;

crate::text::display_as_serialized!(Verdict, VerdictReason);

impl VerdictReason {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::NoGain | Self::Inconclusive => Verdict::ValidatedNoWin,
            Self::NoCandidate | Self::NoBudget | Self::Stopped => Verdict::Unvalidated,
            _ => Verdict::Flagged,
        }
    }
}

/// A pair in which both arms were measured.
pub struct Pair<'a> {
    pub attempt: &'a Attempt,
    pub baseline: Assessment,
    pub candidate: Assessment,
    pub log_gain: f64,
}

pub struct Validation<'a> {
    pub candidate: &'a str,
    pub design: Design,
    pub pairs: Vec<Pair<'a>>,
    /// The candidate's boot that failed a gate.
    pub rejection: Option<Assessment>,
    /// `None` while undecided; `Ok` is a win.
    pub ending: Option<Ending>,
    /// Why the baseline last failed in a pair.
    pub baseline_trouble: Option<String>,
    void_pairs: usize,
}

impl<'a> Validation<'a> {
    pub(super) fn all(spec: &Spec, counted: &[&'a Attempt], trials: &[Trial<'_>]) -> Vec<Self> {
        let Some(baseline) = trials.first().filter(|baseline| baseline.assessment.is_sound()) else {
            return Vec::new();
        };
        let mut all: Vec<Self> = Vec::new();
        for attempt in counted {
            let Purpose::Pair { candidate, design } = &attempt.block.purpose else { continue };
            if all.last().is_none_or(|validation| validation.candidate != candidate) {
                all.push(Self {
                    candidate,
                    design: *design,
                    pairs: Vec::new(),
                    rejection: None,
                    ending: None,
                    baseline_trouble: None,
                    void_pairs: 0,
                });
            }
            if let Some(validation) = all.last_mut().filter(|validation| validation.ending.is_none()) {
                validation.ending = validation.take(spec, attempt, &baseline.result);
            }
        }
        // The search may boot a winner again, and one that breaks then is no more fit than one that broke in a pair.
        for win in all.iter_mut().filter(|validation| matches!(validation.ending, Some(Ok(_)))) {
            let trial = trials.iter().find(|trial| trial.name() == win.candidate);
            win.ending = trial.and_then(|trial| win.reject(&trial.assessment)).or(win.ending);
        }
        all
    }

    /// Ends it if this boot of the candidate failed a gate.
    fn reject(&mut self, boot: &Assessment) -> Option<Ending> {
        let reason = boot.breakage()?;
        self.rejection = Some(boot.clone());
        Some(Err(reason))
    }

    fn take(&mut self, spec: &Spec, attempt: &'a Attempt, reference: &JobResult) -> Option<Ending> {
        let result = |name: &str| attempt.results().find(|(job, _)| job.name == name).map(|(_, result)| result);
        let arm = |name: &str| {
            Some(Assessment::of_variant(spec, result(name)?, reference, result(BASELINE), Strictness::VALIDATION))
        };
        let candidate = arm(self.candidate).filter(|arm| !arm.is_nodes_fault());
        if let Some(ending) = candidate.as_ref().and_then(|boot| self.reject(boot)) {
            return Some(ending);
        }
        let baseline = arm(BASELINE).filter(Assessment::is_sound);
        let Some((baseline, candidate)) = baseline.zip(candidate) else {
            self.void_pairs += 1;
            self.baseline_trouble = arm(BASELINE).and_then(|arm| arm.reason).or(self.baseline_trouble.take());
            return (self.void_pairs >= MOST_VOID_PAIRS).then_some(Err(VerdictReason::UnusableData));
        };
        let log_gain = spec.objective.metric.log_gain(baseline.score?, candidate.score?);
        self.pairs.push(Pair { attempt, baseline, candidate, log_gain });

        let ending = self.judge_gain(spec);
        match (self.missed_slo(spec).is_some(), self.baseline_missed_slo(spec).is_some()) {
            (true, is_shared) => ending.map(|ending| match ending {
                Err(VerdictReason::Regression) => ending,
                Err(_) if is_shared => ending,
                _ => Err(VerdictReason::Slo),
            }),
            (false, false) => ending,
            (false, true) if ending == Some(Ok(WonOn::Gain)) => ending,
            (false, true) if self.is_surely_nearer_the_slos(spec) => Some(Ok(WonOn::Slo)),
            // Being slower is no answer while it may yet win on the SLOs.
            (false, true) => ending.filter(|_| self.pairs.len() >= self.design.fixed_pairs.unwrap_or(MOST_PAIRS)),
        }
    }

    /// Twice the noise band. With under half of the error budget it rises, so that a normal tail shrinks with the share
    /// and trying again and again cannot buy a win.
    pub fn one_pair_bar_pct(&self, spec: &Spec) -> f64 {
        spec.validation.noise_band_pct * (4.0 + 2.0 * (0.5 / self.design.error_share).ln().max(0.0)).sqrt()
    }

    fn conclude(&self, spec: &Spec, design: Design, log_gains: &[f64]) -> Option<Conclusion> {
        let (percent, settings) = (|gain| spec.objective.metric.percent(gain), &spec.validation);
        let (Some(1), &[gain]) = (design.fixed_pairs, log_gains) else {
            return design.conclude(log_gains, |gain| percent(gain) >= settings.min_gain_pct);
        };
        Some(match percent(gain) {
            gain if gain.abs() <= self.one_pair_bar_pct(spec) || gain.abs() < settings.min_gain_pct => {
                Conclusion::Inconclusive
            }
            0.0.. => Conclusion::Win,
            _ => Conclusion::Regression,
        })
    }

    fn judge_gain(&self, spec: &Spec) -> Option<Ending> {
        Some(match self.conclude(spec, self.design, &self.log_gains())? {
            Conclusion::Win => Ok(WonOn::Gain),
            Conclusion::Regression => Err(VerdictReason::Regression),
            Conclusion::NoGain => Err(VerdictReason::NoGain),
            Conclusion::Inconclusive => Err(VerdictReason::Inconclusive),
        })
    }

    /// Two launches that are alike can fall on either side of a bound by luck.
    fn is_surely_nearer_the_slos(&self, spec: &Spec) -> bool {
        let limits = spec.objective.limits();
        let slack = |arm: &Assessment| limits.slack(arm.metrics.as_ref()?);
        let gains: Vec<f64> =
            self.pairs.iter().filter_map(|pair| Some(slack(&pair.candidate)? - slack(&pair.baseline)?)).collect();
        let design = Design { error_share: self.design.error_share * SHARE_FOR_SLOS, ..self.design };
        self.conclude(spec, design, &gains) == Some(Conclusion::Win)
    }

    /// Its part of the session's error budget.
    ///
    /// A candidate that broke has used only the looks before that. One whose gain was proved, and that lost on an SLO,
    /// passes its share on, as in any fallback procedure.
    pub(super) fn error_spent(&self, spec: &Spec) -> f64 {
        match self.ending {
            _ if self.rejection.is_some() => self.design.error_spent_after(self.pairs.len()),
            Some(Err(VerdictReason::Slo)) if self.judge_gain(spec) == Some(Ok(WonOn::Gain)) => 0.0,
            _ => self.design.error_share,
        }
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

    /// One arm's mean over the pairs.
    pub fn metrics(&self, arm: impl for<'b> Fn(&'b Pair<'a>) -> &'b Assessment) -> Option<Metrics> {
        Metrics::mean(self.pairs.iter().filter_map(|pair| arm(pair).metrics.as_ref()))
    }

    pub fn missed_slo(&self, spec: &Spec) -> Option<String> {
        spec.objective.limits().missed(&self.metrics(|pair| &pair.candidate)?)
    }

    pub fn baseline_missed_slo(&self, spec: &Spec) -> Option<String> {
        spec.objective.limits().missed(&self.metrics(|pair| &pair.baseline)?)
    }

    pub fn is_flagged(&self) -> bool {
        matches!(self.ending, Some(Err(reason)) if reason.verdict() == Verdict::Flagged)
    }
}
