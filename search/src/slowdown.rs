//! Where a list of builds gets slower, going by noisy boots of some of them.

use std::collections::BTreeSet;

use nalgebra::{DMatrix, DVector};

use crate::normal::Normal;

const PRIOR_OF_NONE: f64 = 0.3;
const PRIOR_OF_A_SLIDE: f64 = 0.1;

/// A loss is half-normal, as likely on either of these scales.
const LOSS_SCALES: [f64; 2] = [0.06, 0.4];

/// The noise of a boot is log-normal.
const USUAL_NOISE: f64 = 0.018;
const SPREAD_OF_NOISE: f64 = 0.8;

/// The variance that a node's level gains with each boot, as a share of the noise's: from hardly any to a good deal.
const WANDERING: [f64; 3] = [0.01, 0.12, 0.35];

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
    /// For each build, the variance of what the steps expect of its next boot. The largest tells the most.
    pub disagreements: Vec<f64>,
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

/// How well one shape of loss explains the boots, with one amount of wandering.
struct Fit {
    log_likelihood: f64,
    loss: f64,
    /// What it expects of the next boot, if that is of a good build.
    level: f64,
}

/// One for each shape. A shape is -1 for a boot that has the whole loss.
fn fit(readings: &[BuildReading], shapes: &[DVector<f64>], wandering: f64) -> Vec<Fit> {
    let (count, nodes) = (readings.len(), readings.iter().map(|it| it.node + 1).max().unwrap_or_default());
    // The next boot is taken to be on the node of the last.
    let node = |boot: usize| readings[boot.min(count - 1)].node;
    let shared =
        |a: usize, b: usize| if node(a) == node(b) { VARIANCE_OF_A_LEVEL + wandering * a.min(b) as f64 } else { 0.0 };
    let covariance = DMatrix::from_fn(count, count, shared) + DMatrix::identity(count, count);
    let root = covariance.cholesky().expect("it is positive definite").unpack();
    let whiten = |column: &DVector<f64>| root.solve_lower_triangular(column).expect("its diagonal is positive");
    let scores = whiten(&DVector::from_fn(count, |boot, _| readings[boot].log_score - readings[0].log_score));
    let (next, volume) =
        (whiten(&DVector::from_fn(count, |boot, _| shared(boot, count))), root.diagonal().map(f64::ln).sum());
    let each = shapes.iter().map(whiten).map(|shape| {
        let (precision, pull) = (shape.norm_squared(), shape.dot(&scores));
        let by_noise = (-14..=12).map(|step| {
            let away = f64::from(step) / 4.0;
            let noise = USUAL_NOISE * away.exp();
            let variance = noise * noise;
            let without_loss = -scores.norm_squared() / variance / 2.0 - (count - nodes) as f64 * noise.ln();
            without_loss + log_odds_of_a_loss(precision / variance, pull / variance)
                - (away / SPREAD_OF_NOISE).powi(2) / 2.0
        });
        let loss = (pull / precision.max(f64::EPSILON)).max(0.0);
        Fit {
            log_likelihood: log_sum(&Vec::from_iter(by_noise)) - volume,
            loss,
            level: next.dot(&(&scores - shape * loss)),
        }
    });
    each.collect()
}

impl Slowdown {
    /// There must be a reading, and two builds.
    pub fn of(readings: &[BuildReading], builds: usize) -> Self {
        let column =
            |of: &dyn Fn(&BuildReading) -> f64| DVector::from_iterator(readings.len(), readings.iter().map(of));
        // Steps that no boot lies between explain the data alike, so each is fitted once.
        let booted = Vec::from_iter(BTreeSet::from_iter(readings.iter().map(|it| it.build).chain([builds - 1])));
        let steps = booted.iter().map(|&first| column(&|it| -f64::from(u8::from(it.build >= first))));
        let others = [column(&|it| -(it.build as f64) / (builds - 1) as f64), column(&|_| 0.0)];
        let shapes = Vec::from_iter(steps.chain(others));
        let fits = WANDERING.map(|wandering| fit(readings, &shapes, wandering));

        let most = log_sum(&Vec::from_iter(fits.iter().flatten().map(|fit| fit.log_likelihood)));
        let weighed = |shape: usize, prior: f64| {
            fits.each_ref().map(|all| (prior * (all[shape].log_likelihood - most).exp(), &all[shape]))
        };
        let chance = |weighed: &[(f64, &Fit)]| weighed.iter().map(|(weight, _)| weight).sum::<f64>();
        let of_a_step = (1.0 - PRIOR_OF_NONE - PRIOR_OF_A_SLIDE) / (builds - 1) as f64;
        let step = |build| weighed(booted.partition_point(|&it| it < build), if build == 0 { 0.0 } else { of_a_step });
        let steps = Vec::from_iter((0..builds).map(step));
        let slide = chance(&weighed(booted.len(), if builds > 2 { PRIOR_OF_A_SLIDE } else { 0.0 }));
        let (none, any_step) = (chance(&weighed(booted.len() + 1, PRIOR_OF_NONE)), chance(steps.as_flattened()));

        let disagreement = |build: usize| {
            let expected = steps.iter().enumerate().flat_map(|(first, fits)| {
                fits.map(|(weight, fit)| {
                    (weight / any_step.max(f64::MIN_POSITIVE), fit.level - if build >= first { fit.loss } else { 0.0 })
                })
            });
            let (mean, square) = expected
                .fold((0.0, 0.0), |(mean, square), (weight, it)| (mean + weight * it, square + weight * it * it));
            square - mean * mean
        };
        let total = any_step + slide + none;
        Self {
            steps: steps.iter().map(|step| chance(step) / total).collect(),
            slide: slide / total,
            none: none / total,
            disagreements: (0..builds).map(disagreement).collect(),
        }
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
