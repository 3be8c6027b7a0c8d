//! Where a list of builds gets slower, going by noisy boots of some of them.

use nalgebra::{DMatrix, DVector};

use crate::normal::Normal;

const PRIOR_OF_NONE: f64 = 0.3;
const PRIOR_OF_A_SLIDE: f64 = 0.1;

/// A loss is half-normal, as likely on either of these scales.
const LOSS_SCALES: [f64; 2] = [0.06, 0.4];

/// The noise of a boot is log-normal.
const USUAL_NOISE: f64 = 0.018;
const SPREAD_OF_NOISE: f64 = 0.8;

/// The variance that a node's level gains with each boot, as a share of the noise's: hardly any, or a good deal.
const WANDERING: [f64; 2] = [0.01, 0.2];

/// Nothing is known of a node's level.
const VARIANCE_OF_A_LEVEL: f64 = 1e5;

/// One boot. They are given in the order in which they ran.
#[derive(Clone, Copy, Debug)]
pub struct BuildReading {
    pub build: usize,
    pub node: usize,
    pub log_score: f64,
}

/// The chances add up to 1.
#[derive(Clone, Debug)]
pub struct Slowdown {
    /// For each build, that it is the first slow one.
    pub steps: Vec<f64>,
    /// That every build is a little slower than the one before.
    pub slide: f64,
    pub none: f64,
}

/// The log of how much likelier the data are with a loss than without. The arguments are a least-squares fit's.
fn log_odds_of_a_loss(precision: f64, pull: f64) -> f64 {
    let each = LOSS_SCALES.map(|scale| {
        let whole = precision + scale.powi(-2);
        let is_a_loss = Normal::from_variance(pull / whole, 1.0 / whole).chance_above(0.0);
        pull * pull / whole / 2.0 - (whole * scale * scale).ln() / 2.0 + is_a_loss.max(1e-300).ln()
    });
    log_sum(&each)
}

fn log_sum(logs: &[f64]) -> f64 {
    let most = logs.iter().copied().fold(f64::MIN, f64::max);
    most + logs.iter().map(|log| (log - most).exp()).sum::<f64>().ln()
}

impl Slowdown {
    pub fn of(readings: &[BuildReading], builds: usize) -> Self {
        let count = readings.len();
        let column = |of: &dyn Fn(&BuildReading) -> f64| DVector::from_iterator(count, readings.iter().map(of));
        // Steps that no boot lies between explain the data alike, so each is fitted once.
        let mut booted = Vec::from_iter(readings.iter().map(|it| it.build).chain([builds - 1]));
        booted.sort_unstable();
        booted.dedup();
        let steps = booted.iter().map(|&first| column(&|it| -f64::from(u8::from(it.build >= first))));
        let others = [column(&|it| -(it.build as f64) / (builds - 1) as f64), DVector::zeros(count)];
        let shapes = Vec::from_iter(steps.chain(others));
        let scores = column(&|it| it.log_score - readings[0].log_score);
        let nodes = readings.iter().map(|it| it.node + 1).max().unwrap_or_default();

        let mut fits = vec![Vec::new(); shapes.len()];
        for wandering in WANDERING {
            let covariance = DMatrix::from_fn(count, count, |a, b| {
                let shared = VARIANCE_OF_A_LEVEL + wandering * a.min(b) as f64;
                f64::from(u8::from(a == b)) + if readings[a].node == readings[b].node { shared } else { 0.0 }
            });
            let root = covariance.cholesky().expect("it is positive definite").unpack();
            let whiten = |column: &DVector<f64>| root.solve_lower_triangular(column).expect("its diagonal is positive");
            let (scores, volume) = (whiten(&scores), root.diagonal().map(f64::ln).sum());
            for (shape, fits) in shapes.iter().map(whiten).zip(&mut fits) {
                fits.extend((-14..=12).map(|step| {
                    let away = f64::from(step) / 4.0;
                    let noise = USUAL_NOISE * away.exp();
                    let variance = noise * noise;
                    let without_loss = -scores.norm_squared() / variance / 2.0 - (count - nodes) as f64 * noise.ln();
                    let odds = log_odds_of_a_loss(shape.norm_squared() / variance, shape.dot(&scores) / variance);
                    without_loss + odds - volume - (away / SPREAD_OF_NOISE).powi(2) / 2.0
                }));
            }
        }
        let logs = Vec::from_iter(fits.iter().map(|fits| log_sum(fits)));
        let (most, of_a_step) = (log_sum(&logs), (1.0 - PRIOR_OF_NONE - PRIOR_OF_A_SLIDE) / (builds - 1) as f64);
        let weight = |shape: usize, prior: f64| prior * (logs[shape] - most).exp();
        let step = |build| weight(booted.partition_point(|&it| it < build), if build == 0 { 0.0 } else { of_a_step });
        let steps = Vec::from_iter((0..builds).map(step));
        let slide = weight(booted.len(), if builds > 2 { PRIOR_OF_A_SLIDE } else { 0.0 });
        let none = weight(booted.len() + 1, PRIOR_OF_NONE);
        let total = steps.iter().sum::<f64>() + slide + none;
        Self { steps: steps.iter().map(|step| step / total).collect(), slide: slide / total, none: none / total }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn believed(score: impl Fn(usize) -> f64) -> Slowdown {
        let builds = [0, 7, 7, 0, 3, 5, 4, 4, 5, 1, 6, 2];
        // The second node is a third slower throughout.
        let reading = |(at, build): (usize, usize)| {
            let node = usize::from(at >= 8);
            BuildReading { build, node, log_score: score(build) + 0.004 * (at % 3) as f64 - 0.3 * node as f64 }
        };
        Slowdown::of(&Vec::from_iter(builds.into_iter().enumerate().map(reading)), 8)
    }

    #[test]
    fn a_step_a_slide_and_no_loss_are_told_apart() {
        assert!(believed(|build| if build >= 5 { -0.08 } else { 0.0 }).steps[5] > 0.95);
        assert!(believed(|build| -0.02 * build as f64).slide > 0.95);
        assert!(believed(|_| 0.0).none > 0.8);
        assert!(believed(|build| if build >= 5 { 0.08 } else { 0.0 }).none > 0.5);
    }
}
