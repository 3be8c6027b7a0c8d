//! What a bisection's boots show: which builds work, and what its fresh pairs prove.

use std::sync::Arc;

use itertools::Itertools;

use crate::base::stats::sequential::{Conclusion, Design};
use crate::history::{Assessment, AttemptId, BisectBoots, Outcome};
use crate::spec::Spec;

pub struct BuildBoot<'a> {
    pub attempt: AttemptId,
    pub planned: BisectBoots,
    /// Its place in the list.
    pub build: usize,
    pub job: u32,
    pub node: &'a str,
    pub assessment: Arc<Assessment>,
    /// Absent unless it ran and answered right.
    pub log_score: Option<f64>,
}

impl BuildBoot<'_> {
    pub fn is_wrong(&self) -> bool {
        self.assessment.outcome == Outcome::AccuracyRejected
    }
}

/// One sequential test of whether the later of two builds is slower.
#[derive(Clone, Debug, Default)]
pub struct LossTest {
    /// One for each pair, as a log-ratio.
    pub losses: Vec<f64>,
    /// `None` while another pair is due.
    pub is_proved: Option<bool>,
}

impl LossTest {
    pub fn design(spec: &Spec) -> Design {
        Design { fixed_pairs: spec.validation.replicas.0.filter(|&pairs| pairs > 1), ..Design::USUAL }
    }

    /// The log-loss in each whole pair that was planned like this.
    pub fn losses(boots: &[BuildBoot<'_>], planned: BisectBoots) -> Vec<f64> {
        let pairs = boots.iter().filter(|boot| boot.planned == planned).tuple_windows();
        let pairs = pairs.filter(|(a, b)| a.attempt == b.attempt);
        pairs
            .filter_map(|(a, b)| Some((a.log_score? - b.log_score?) * if a.build < b.build { 1.0 } else { -1.0 }))
            .collect()
    }

    /// After a test that has failed, further pairs start another.
    pub fn all(spec: &Spec, boots: &[BuildBoot<'_>], planned: BisectBoots) -> Vec<Self> {
        let mut tests = Vec::<Self>::new();
        for loss in Self::losses(boots, planned) {
            let mut test = tests.pop_if(|last| last.is_proved != Some(false)).unwrap_or_default();
            test.losses.push(loss);
            let conclusion = || Self::design(spec).conclude(&test.losses, |loss| loss >= spec.least_gain());
            test.is_proved = test.is_proved.or_else(|| conclusion().map(|it| it == Conclusion::Win));
            tests.push(test);
        }
        tests
    }
}
