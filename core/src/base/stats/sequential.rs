//! A paired t-test that looks again after every pair.
//!
//! It uses the spread of its own pairs only: a noise estimate borrowed from the search gives 15 to 30% false
//! wins when that estimate is off.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{interval, mean, standard_deviation};

pub const FEWEST_PAIRS: usize = 2;
pub const MOST_PAIRS: usize = 6;

/// One-sided. Five looks at this level add up to under 5% false wins, at any noise.
const LEVEL_PER_LOOK: f64 = 0.012;

/// A test that also follows up losses errs both ways. These levels for a loss, at the first look and the later ones, keep
/// the two together under 7%.
const LEVELS_FOR_A_LOSS: [f64; 2] = [0.003, 0.008];

/// Looks at a lower level overlap less, so a share of the budget buys a little less than that share of the level.
const SHARE_EXPONENT: f64 = 1.15;

/// The first looks cost more than the later ones, which mostly repeat their errors.
const LOOKS_EXPONENT: f64 = 0.7;

/// One-sided, so that a single look gives the ordinary 95% interval.
const LEVEL_OF_ONE_LOOK: f64 = 0.025;

/// With a bar, on either side. A month of unchanged builds then has a false regression less than one time in twenty.
const LEVEL_OF_AN_ALARM: f64 = 0.0004;
const MOST_PAIRS_FOR_AN_ALARM: usize = 12;

/// With a larger standard error, a mean near zero may be luck, and hide a loss that anyone would want to know of.
const LARGEST_ERROR_OF_NO_CHANGE: f64 = 0.05;

/// Fixed before the first pair, and stored with every pair.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// Exactly this many pairs and one look, in place of a look after each pair.
    pub fixed_pairs: Option<usize>,
    /// The part of the session's 5% error budget that this validation may spend.
    pub error_share: f64,
    /// Whether a loss is as much worth proving as a gain.
    pub is_two_sided: bool,
    /// For a test that is repeated with every build: it ends once the pairs agree on a mean nearer to zero than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bar: Option<f64>,
}

/// A mean log-gain and its interval, which is widened to allow for the repeated looks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub gain: f64,
    pub low: f64,
    pub high: f64,
    /// The smallest true effect that as many pairs with this spread would find four times in five.
    pub detectable: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Win,
    Regression,
    /// The interval rules out any gain worth having.
    NoGain,
    Inconclusive,
}

impl Design {
    /// One-sided, with the whole error budget.
    pub const USUAL: Self = Self { fixed_pairs: None, error_share: 1.0, is_two_sided: false, bar: None };

    pub fn most_pairs(&self) -> usize {
        self.fixed_pairs.unwrap_or(if self.bar.is_some() { MOST_PAIRS_FOR_AN_ALARM } else { MOST_PAIRS })
    }

    /// The bar only ever ends a test early, so one that is off costs boots or power, and raises no false alarm.
    fn raise_alarm(&self, bar: f64, log_gains: &[f64], worthwhile: impl Fn(f64) -> bool) -> Option<Conclusion> {
        let error = standard_deviation(log_gains).map(|spread| spread / (log_gains.len() as f64).sqrt());
        match (mean(log_gains)?, interval(log_gains, LEVEL_OF_AN_ALARM)) {
            (gain, _) if gain.abs() < bar || !worthwhile(gain.abs()) => {
                let is_noisy = error > Some(LARGEST_ERROR_OF_NO_CHANGE);
                (!is_noisy || log_gains.len() >= self.most_pairs()).then_some(Conclusion::Inconclusive)
            }
            (_, Some([low, _])) if low > 0.0 => Some(Conclusion::Win),
            (_, Some([_, high])) if high < 0.0 => Some(Conclusion::Regression),
            _ => (log_gains.len() >= self.most_pairs()).then_some(Conclusion::Inconclusive),
        }
    }

    pub fn estimate(&self, log_gains: &[f64]) -> Option<Estimate> {
        let (gain, spread) = (mean(log_gains)?, standard_deviation(log_gains)?);
        let pairs = log_gains.len() as f64;
        let level = match self.fixed_pairs {
            Some(_) => LEVEL_OF_ONE_LOOK * self.error_share,
            None if self.is_two_sided && gain < 0.0 => LEVELS_FOR_A_LOSS[usize::from(log_gains.len() > FEWEST_PAIRS)],
            None => LEVEL_PER_LOOK * self.error_share.powf(SHARE_EXPONENT),
        };
        let (t, error) = (StudentsT::new(0.0, 1.0, pairs - 1.0).ok()?, spread / pairs.sqrt());
        let margin = t.inverse_cdf(1.0 - level) * error;
        let detectable = margin + t.inverse_cdf(0.8) * error;
        Some(Estimate { gain, low: gain - margin, high: gain + margin, detectable })
    }

    /// The share of the error budget that the looks at this many pairs have used.
    pub fn error_spent_after(&self, pairs: usize) -> f64 {
        let looks = |pairs: usize| (pairs + 1).saturating_sub(FEWEST_PAIRS) as f64;
        let if_sequential = (looks(pairs) / looks(MOST_PAIRS)).powf(LOOKS_EXPONENT);
        self.error_share * self.fixed_pairs.map_or(if_sequential, |fixed| f64::from(pairs >= fixed))
    }

    /// The conclusion after these pairs, or `None` if another pair is due.
    ///
    /// A win or a regression must be significant, and its size must be `worthwhile`.
    pub fn conclude(&self, log_gains: &[f64], worthwhile: impl Fn(f64) -> bool) -> Option<Conclusion> {
        let pairs = log_gains.len();
        if let Some(bar) = self.bar {
            return self.raise_alarm(bar, log_gains, worthwhile);
        } else if self.fixed_pairs.is_some_and(|fixed| pairs < fixed) {
            return None;
        }
        let Estimate { gain, low, high, .. } = self.estimate(log_gains)?;
        // After three pairs that average a loss, a win is too unlikely to be worth more boots.
        let is_last =
            self.fixed_pairs.is_some() || pairs >= MOST_PAIRS || pairs >= 3 && gain <= 0.0 && !self.is_two_sided;
        match () {
            () if low > 0.0 && worthwhile(gain) => Some(Conclusion::Win),
            () if high < 0.0 && worthwhile(-gain) => Some(Conclusion::Regression),
            () if !worthwhile(high) && (is_last || !self.is_two_sided || !worthwhile(-low)) => Some(Conclusion::NoGain),
            () => is_last.then_some(Conclusion::Inconclusive),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use statrs::distribution::Normal;

    use super::*;

    /// The shares of validations that win, and whose interval covers the truth.
    fn simulate(true_gain: f64, boot_noise: f64) -> (f64, f64) {
        const RUNS: u32 = 3000;
        let pair = Normal::new(true_gain, boot_noise * 2_f64.sqrt()).unwrap();
        let mut rng = ChaCha8Rng::seed_from_u64(7);
        let (mut wins, mut covered) = (0, 0);
        for _ in 0..RUNS {
            let mut gains = Vec::new();
            let conclusion = loop {
                gains.push(pair.inverse_cdf(rng.random_range(1e-9..1.0)));
                if let Some(conclusion) = Design::USUAL.conclude(&gains, |gain| gain >= 0.005) {
                    break conclusion;
                }
            };
            let estimate = Design::USUAL.estimate(&gains).unwrap();
            wins += u32::from(conclusion == Conclusion::Win);
            covered += u32::from((estimate.low..=estimate.high).contains(&true_gain));
        }
        (f64::from(wins) / f64::from(RUNS), f64::from(covered) / f64::from(RUNS))
    }

    #[test]
    fn a_change_that_does_nothing_rarely_wins_at_any_noise() {
        for noise in [0.005, 0.016, 0.1] {
            let (wins, covered) = simulate(0.0, noise);
            assert!(wins < 0.05 && covered > 0.93, "noise {noise}: {wins} wins, {covered} covered");
        }
    }

    #[test]
    fn a_real_gain_is_found() {
        let (wins, covered) = simulate(0.055_f64.ln_1p(), 0.016);
        assert!(wins > 0.95 && covered > 0.93, "{wins} wins, {covered} covered");
    }

    #[test]
    fn one_look_gives_the_textbook_interval() {
        let design = Design { fixed_pairs: Some(3), ..Design::USUAL };
        assert_eq!(design.conclude(&[0.5, 0.5001], |_| true), None);
        let estimate = design.estimate(&[0.1, 0.2, 0.3]).unwrap();
        assert!((estimate.high - 0.2 - 4.3027 * 0.1 / 3_f64.sqrt()).abs() < 1e-4);
    }
}
