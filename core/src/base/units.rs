//! Durations, counts and prices as people write them.

use std::str::FromStr;
use std::time::Duration;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A length of time such as `16h`, `16 h`, `1.5h` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl Span {
    const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

    pub const fn minutes(minutes: u64) -> Self {
        Self(Duration::from_secs(minutes * 60))
    }

    pub fn seconds(self) -> f64 {
        self.0.as_secs_f64()
    }
}

/// A unit is read in any case, except that `M` means minutes to some people and months to others.
fn read_duration(text: &str, longest: Duration, in_words: &str) -> Result<Duration, String> {
    let runs = text.trim().chars().chunk_by(|c| c.is_alphabetic());
    let mut plain = String::new();
    for run in runs.into_iter().map(|(_, run)| String::from_iter(run)) {
        ensure!(run != "M", "`{text}` is ambiguous; write m for minutes, or mo for months");
        let run = run.to_lowercase();
        plain += if ["mo", "mos", "mon", "mth"].contains(&run.as_str()) { "months" } else { &run };
    }
    let duration = humantime::parse_duration(&plain)
        .map_err(|_| format!("`{text}` is not a duration; write it with a unit, like 90s, 45m, 16h, 30d or 3mo"))?;
    let is_in_range = !duration.is_zero() && duration <= longest;
    ensure!(is_in_range, "`{text}` is out of range; give more than zero and at most {in_words}");
    Ok(duration)
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        read_duration(text, Self::LONGEST, "a year").map(Self)
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

written_as!(Span, |span| humantime::format_duration(span.0));

/// How long something is kept, such as `90d`, `3mo` or `2y`. A month is 30.44 days, and a year 365.25.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Age(pub Duration);

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        read_duration(text, Span::LONGEST * 50, "50 years").map(Self)
    }
}

/// A rounded duration for people: `4.2s`, `38s`, `12m 05s`, `3h 20m`.
pub fn clock(seconds: f64) -> String {
    // An empty sum is -0.0, whose sign `max` may keep.
    let whole = seconds.max(0.0).round() as u64;
    match whole {
        0..10 => format!("{:.1}s", seconds.max(0.0).abs()),
        10..60 => format!("{whole}s"),
        60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        _ => format!("{}h {:02}m", whole / 3600, whole % 3600 / 60),
    }
}

/// With at least two digits that count.
pub fn money(dollars: f64) -> String {
    let decimals = if dollars > 0.0 { (1.0 - dollars.log10().floor()).clamp(2.0, 8.0) as usize } else { 2 };
    format!("${dollars:.decimals$}")
}

/// A positive count such as `8192` or `8k`. As in benchmark names ("8k/1k"), `k` is 1,024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Count(pub u32);

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase().replace('_', "");
        let (digits, scale) = lower.strip_suffix('k').map_or((lower.as_str(), 1.0), |it| (it.trim_end(), 1024.0));
        // `8.000` is eight to some people and eight thousand to others.
        let is_ambiguous = digits.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 3);
        let is_count = |n: f64| !is_ambiguous && n.fract() == 0.0 && (1.0..=f64::from(u32::MAX)).contains(&n);
        let number = digits.parse().map_or(0.0, |number: f64| number * scale);
        ensure!(is_count(number), "`{text}` is not a whole number above zero; write it like 8192 or 8k");
        Ok(Self(number as u32))
    }
}

impl TryFrom<String> for Count {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_alike_however_they_are_spaced() {
        for text in ["16h", "16 h", "16H", "16 hours", "960m", "960MIN", "15h 60m", " 16h "] {
            assert_eq!(text.parse(), Ok(Span::minutes(960)), "{text}");
        }
        assert_eq!("1.5h".parse(), Ok(Span::minutes(90)));
        for text in ["16", "0s", "-1h", "soon", "1,5h"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn months_and_years_are_read_and_a_capital_m_is_neither_months_nor_minutes() {
        for (text, days) in [("3mo", 91.32), ("3 Months", 91.32), ("1y", 365.25), ("2 years", 730.5), ("1y6mo", 547.89)]
        {
            assert_eq!(text.parse::<Age>().unwrap().0.as_secs_f64() / 86_400.0, days, "{text}");
        }
        for text in ["3M", "3 M", "1H30M"] {
            let refusals = [text.parse::<Age>().unwrap_err(), text.parse::<Span>().unwrap_err()];
            assert!(refusals.iter().all(|refusal| refusal.contains("m for minutes, or mo for months")), "{text}");
        }
        let long: Span = "100d".parse().unwrap();
        assert_eq!(long.to_string().parse(), Ok(long));
    }

    #[test]
    fn counts_take_a_k_and_refuse_what_is_ambiguous() {
        for text in ["8192", "8k", "8K", "8 k", "8_192", "8192.0"] {
            assert_eq!(text.parse(), Ok(Count(8192)), "{text}");
        }
        for text in ["0", "-1", "1.5", "8,192", "8.000", "many", "nan", "1e30"] {
            assert!(text.parse::<Count>().is_err(), "{text}");
        }
    }

    #[test]
    fn clock_rounds_to_two_units() {
        let shown = [4.24, 38.4, 725.0, 12_010.0].map(clock);
        assert_eq!(shown, ["4.2s", "38s", "12m 05s", "3h 20m"]);
    }
}
