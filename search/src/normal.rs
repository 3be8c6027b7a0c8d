//! A belief about one number.

use std::f64::consts::{SQRT_2, TAU};

use statrs::function::erf::erfc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normal {
    pub mean: f64,
    pub sd: f64,
}

impl Normal {
    pub(crate) fn from_variance(mean: f64, variance: f64) -> Self {
        Self { mean, sd: variance.max(1e-12).sqrt() }
    }

    /// The normal with the moments of an even mixture.
    pub(crate) fn blend(parts: &[Self]) -> Self {
        let count = parts.len() as f64;
        let mean = parts.iter().map(|part| part.mean).sum::<f64>() / count;
        let variance = parts.iter().map(|part| part.sd.powi(2) + (part.mean - mean).powi(2)).sum::<f64>() / count;
        Self::from_variance(mean, variance)
    }

    pub fn chance_above(self, bound: f64) -> f64 {
        erfc((bound - self.mean) / self.sd / SQRT_2) / 2.0
    }

    /// The expected amount by which it exceeds `bound`, counting a shortfall as nothing.
    pub(crate) fn excess_over(self, bound: f64) -> f64 {
        let z = (self.mean - bound) / self.sd;
        (self.sd * (z * self.chance_above(bound) + (-z * z / 2.0).exp() / TAU.sqrt())).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_tables() {
        let normal = Normal { mean: 1.0, sd: 2.0 };
        assert!((normal.chance_above(3.0) - 0.158_655).abs() < 1e-6);
        assert!((normal.excess_over(3.0) - 2.0 * 0.083_315).abs() < 1e-5);
        assert_eq!(Normal::blend(&[Normal { mean: -4.0, sd: 3.0 }, Normal { mean: 4.0, sd: 3.0 }]).sd, 5.0);
    }
}
