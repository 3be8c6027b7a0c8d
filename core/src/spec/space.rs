//! The values of one knob of `space`: a list, an ordered list of words, or a range.

use std::fmt;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::base::units::Count;
use crate::launch::parse_size;

const MOST_VALUES: usize = 256;

/// A range without a step gets the roundest one that gives at most this many intervals.
const MOST_DEFAULT_STEPS: f64 = 32.0;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Values {
    List(Vec<Option<String>>),
    Section(Section),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    ordered: Option<Vec<String>>,
    min: Option<String>,
    max: Option<String>,
    step: Option<String>,
    /// Two values to each doubling, in place of even steps.
    log: bool,
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ListOrRange;

        impl<'de> Visitor<'de> for ListOrRange {
            type Value = Values;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a list like [64, 128], or a range like {min: 16, max: 512}")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, access: A) -> Result<Values, A::Error> {
                Deserialize::deserialize(SeqAccessDeserializer::new(access)).map(Values::List)
            }

            fn visit_map<A: MapAccess<'de>>(self, access: A) -> Result<Values, A::Error> {
                Deserialize::deserialize(MapAccessDeserializer::new(access)).map(Values::Section)
            }
        }

        deserializer.deserialize_any(ListOrRange)
    }
}

/// A value as a number, such as `0.9` or `8k`.
pub fn number_of(text: &str) -> Option<f64> {
    parse_size(text)?.as_f64()
}

/// A value's text, which is absent for `null`, and the number that orders it.
type Choice = (Option<String>, Option<f64>);

impl Values {
    pub fn expand(&self) -> Result<Vec<Choice>, String> {
        let values: Vec<_> = match self {
            Self::List(texts) => texts.iter().map(|text| (text.clone(), text.as_deref().and_then(number_of))).collect(),
            // Words have an order and no ratios, which is what the search makes of negative numbers.
            Self::Section(Section { ordered: Some(words), min: None, max: None, step: None, log: false }) => {
                (-1000..).zip(words).map(|(rank, word)| (Some(word.clone()), Some(f64::from(rank)))).collect()
            }
            Self::Section(range) => range.numbers()?.into_iter().map(|n| (Some(n.to_string()), Some(n))).collect(),
        };
        match values.len() {
            0 => Err("list the values to try".to_owned()),
            1..=MOST_VALUES => Ok(values),
            _ => Err(format!("a setting may have at most {MOST_VALUES} values; list fewer, or give a larger `step`")),
        }
    }
}

impl Section {
    fn numbers(&self) -> Result<Vec<f64>, String> {
        let (Some(low), Some(high), None) = (&self.min, &self.max, &self.ordered) else {
            bail!("give `min` and `max`, or else only `ordered`");
        };
        let read = |text: &String| {
            let number = text.parse().ok().or_else(|| Some(f64::from(text.parse::<Count>().ok()?.0)));
            number.filter(|n: &f64| n.abs() <= 1e15).ok_or_else(|| format!("`{text}` is not a number"))
        };
        let (min, max, step) = (read(low)?, read(high)?, self.step.as_ref().map(read).transpose()?);
        let is_whole = !low.contains('.') && !high.contains('.') && min.fract() == 0.0 && max.fract() == 0.0;
        let is_usable = |number: &f64| !is_whole || number.fract() == 0.0;
        let scaled = |base: f64, factors: &'static [f64]| {
            (-40..60).flat_map(move |power| factors.iter().map(move |factor| factor * base.powi(power)))
        };
        let inner: Vec<f64> = match step {
            _ if min >= max => bail!("`min` must be less than `max`"),
            _ if self.log && (min <= 0.0 || step.is_some()) => {
                bail!("with `log`, give a `min` above zero and no `step`")
            }
            Some(..=0.0) => bail!("`step` must be above zero"),
            Some(step) => {
                let all = (0..=MOST_VALUES).map(|count| tidy(min + step * count as f64));
                return Ok(all.take_while(|&number| number <= max).collect());
            }
            None if self.log && is_whole => scaled(2.0, &[1.0, 1.5]).filter(is_usable).collect(),
            None if self.log => scaled(10.0, &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0]).collect(),
            None => {
                let mut steps = if is_whole { scaled(2.0, &[1.0]) } else { scaled(10.0, &[1.0, 2.0, 5.0]) };
                let step =
                    steps.find(|step| is_usable(step) && (max - min) / step <= MOST_DEFAULT_STEPS).unwrap_or(max - min);
                (0..=MOST_DEFAULT_STEPS as u32).map(|count| ((min / step).ceil() + f64::from(count)) * step).collect()
            }
        };
        let inner = inner.into_iter().map(tidy).filter(|&number| min < number && number < max);
        Ok([min].into_iter().chain(inner).chain([max]).collect())
    }
}

/// Without the dust of binary fractions, so that 0.8 + 0.05 is written 0.85.
fn tidy(number: f64) -> f64 {
    if number.fract() == 0.0 { number + 0.0 } else { (number * 1e9).round() / 1e9 + 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::document::Document;

    fn expand(text: &str) -> Result<String, String> {
        let mut knobs: std::collections::BTreeMap<String, Values> =
            Document::parse(&format!("knob: {text}")).unwrap().read().map_err(|problem| problem.to_string())?;
        let values = knobs.pop_first().unwrap().1.expand()?;
        Ok(values.into_iter().map(|(text, _)| text.unwrap_or_default()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn ranges_become_round_values_with_both_ends() {
        for (range, values) in [
            ("{min: 1, max: 5}", "1 2 3 4 5"),
            ("{min: 16, max: 70, step: 16}", "16 32 48 64"),
            ("{min: 0.8, max: 0.95, step: 0.05}", "0.8 0.85 0.9 0.95"),
            ("{min: 1, max: 20, log: true}", "1 2 3 4 6 8 12 16 20"),
            ("{min: 2k, max: 8k, log: true}", "2048 3072 4096 6144 8192"),
            ("{min: 0.1, max: 1.0, log: true}", "0.1 0.15 0.2 0.3 0.5 0.7 1"),
            ("{ordered: [low, high]}", "low high"),
        ] {
            assert_eq!(expand(range).unwrap(), values, "{range}");
        }
        assert!(expand("{min: 1, max: 1000}").unwrap().starts_with("1 32 64 96"));
        assert!(expand("{min: 0.8, max: 0.95}").unwrap().starts_with("0.8 0.805 0.81"));
    }

    #[test]
    fn a_range_that_makes_no_sense_says_why() {
        for (range, cause) in [
            ("{min: 5, max: 1}", "less than"),
            ("{min: 0, max: 8, log: true}", "above zero"),
            ("{min: 0, max: 8, step: 0}", "above zero"),
            ("{min: 0, max: 1e9, step: 1}", "at most 256"),
            ("{min: a, max: 8}", "not a number"),
            ("{max: 8}", "`min` and `max`"),
            ("64", "a list like"),
        ] {
            assert!(expand(range).unwrap_err().contains(cause), "{range}: {:?}", expand(range));
        }
    }
}
