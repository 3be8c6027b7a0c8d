//! A trace's timestamps: numbers in some unit, or dates as logs and spreadsheets write them.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use serde_json::Value;

use crate::base::document::plain_text;
use crate::measure::workload::description::TimeUnit;

/// Beyond any date, even in nanoseconds.
const LATEST: f64 = 1e19;
/// From 2001 to 2049.
const SECONDS_SINCE_1970: std::ops::Range<f64> = 1e9..2.5e9;

/// A year of two digits would also pass for one of four, so those come first.
const DAYS: [&str; 10] = [
    "%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y-%m-%d", "%Y/%m/%d",
    "%d-%b-%Y",
];
const HOURS: [&str; 2] = ["%H:%M:%S%.f", "%I:%M:%S%.f %p"];

impl TimeUnit {
    pub(super) fn per_second(self) -> f64 {
        match self {
            Self::S => 1.0,
            Self::Ms => 1e3,
            Self::Us => 1e6,
            Self::Ns => 1e9,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Moment {
    Number(f64),
    Date(f64),
}

pub(super) struct Clock {
    pub unit: TimeUnit,
    /// As written, and whether its day and month could be swapped.
    first_day: Option<(String, bool)>,
}

impl Clock {
    pub fn new(unit: TimeUnit) -> Self {
        Self { unit, first_day: None }
    }

    /// In seconds.
    pub fn read(&mut self, value: &Value) -> Result<Moment, String> {
        let Some(number) = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()) else {
            return self.date(plain_text(value).trim()).map(Moment::Date);
        };
        ensure!((-LATEST..=LATEST).contains(&number), "this timestamp is out of range; correct it");
        let units = [TimeUnit::S, TimeUnit::Ms, TimeUnit::Us, TimeUnit::Ns];
        match units.into_iter().find(|unit| SECONDS_SINCE_1970.contains(&(number / unit.per_second()))) {
            // A long trace that counts from zero in a small unit passes through these numbers too.
            Some(unit) if unit != self.unit && self.first_day.is_none() => {
                bail!(
                    "the timestamp {number} is a date in {unit}, and is being read in {}; set time_unit to {unit}",
                    self.unit
                )
            }
            _ => self.first_day.get_or_insert_default(),
        };
        Ok(Moment::Number(number / self.unit.per_second()))
    }

    fn date(&mut self, text: &str) -> Result<f64, String> {
        let seconds = |time: NaiveDateTime| time.and_utc().timestamp_micros() as f64 / 1e6;
        let (day, hour) = text.split_once(['T', ' ']).unwrap_or((text, ""));
        let (day, hour) = (day.trim_end_matches(','), hour.trim().trim_end_matches(" UTC").replace(',', "."));
        if let Ok(zoned) = DateTime::parse_from_str(&format!("{day} {hour}"), "%Y-%m-%d %H:%M:%S%.f%#z") {
            return Ok(seconds(zoned.naive_utc()));
        }
        let read = |day: &str| DAYS.iter().find_map(|format| NaiveDate::parse_from_str(day, format).ok());
        let Some((date, time)) = read(day).zip(HOURS.iter().find_map(|it| NaiveTime::parse_from_str(&hour, it).ok()))
        else {
            bail!(
                "the timestamp `{text}` is neither a number nor a date and time with seconds; write it like \
                 2024-05-10 18:15:46.68"
            );
        };
        let parts = Vec::from_iter(day.split('/').take(2).map(|part| part.parse::<u32>().unwrap_or(u32::MAX)));
        let is_ambiguous = matches!(parts[..], [a @ ..=12, b @ ..=12] if a != b);
        // Only the time between entries matters, so within one day either reading will do.
        let (first, was_ambiguous) = self.first_day.get_or_insert_with(|| (day.to_owned(), is_ambiguous));
        ensure!(
            first == day || !(is_ambiguous || *was_ambiguous),
            "in {first} and {day}, the day and the month could be swapped; write dates like 2024-05-10"
        );
        Ok(seconds(date.and_time(time)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(texts: &[&str]) -> Result<Vec<f64>, String> {
        let mut clock = Clock::new(TimeUnit::Ms);
        texts.iter().map(|&text| clock.read(&text.into()).map(|(Moment::Number(at) | Moment::Date(at))| at)).collect()
    }

    #[test]
    fn a_date_reads_alike_however_it_is_spelled() {
        for text in [
            "2023-11-16 18:15:46.5000000",
            "2023-11-16T18:15:46.5Z",
            "2023-11-16 19:15:46.5+01:00",
            "2023/11/16 18:15:46.5",
            "11/16/2023 6:15:46.5 PM",
            "16/11/23 18:15:46.5",
            "16.11.2023 18:15:46,5",
            "1700158546500",
        ] {
            assert_eq!(seconds(&[text]), Ok(vec![1_700_158_546.5]), "{text}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        assert!(seconds(&["5/10/2024 1:00:00", "5/10/2024 1:00:02"]).is_ok());
        for (texts, cause) in [
            (&["5/10/2024 23:59:59", "6/10/2024 0:00:01"][..], "could be swapped"),
            (&["11/16/2023 18:15"], "date and time with seconds"),
            (&["15:46.7"], "date and time with seconds"),
            (&["1700158546.5"], "set time_unit to s"),
            (&["1e300"], "out of range"),
            (&["nan"], "out of range"),
        ] {
            assert!(seconds(texts).unwrap_err().contains(cause), "{texts:?}");
        }
    }
}
