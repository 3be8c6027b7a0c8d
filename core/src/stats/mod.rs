//! The statistics behind verdicts.

pub mod sequential;

use statrs::distribution::{Binomial, DiscreteCDF};

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The sample standard deviation. One value has none.
pub fn standard_deviation(values: &[f64]) -> Option<f64> {
    let centre = mean(values).filter(|_| values.len() > 1)?;
    Some((values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt())
}

/// Interpolates linearly at rank `percent` / 100 × (n − 1).
pub fn percentile(sorted: &[f64], percent: f64) -> Option<f64> {
    let rank = percent / 100.0 * sorted.len().checked_sub(1)? as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    Some(below + (above - below) * rank.fract())
}

/// McNemar's exact test: the chance of losing at least `lost` of the changed answers, if changes go either way alike.
pub fn chance_of_losing(lost: usize, gained: usize) -> f64 {
    match (lost as u64).checked_sub(1) {
        Some(fewer) => Binomial::new(0.5, (lost + gained) as u64).expect("a half is a probability").sf(fewer),
        None => 1.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exact_test_matches_counting() {
        for (lost, gained, expected) in [(0, 3, 1.0), (7, 0, 1.0 / 128.0), (4, 1, 6.0 / 32.0)] {
            assert!((chance_of_losing(lost, gained) - expected).abs() < 1e-12);
        }
    }
}
