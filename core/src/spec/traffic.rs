//! One kind of request as it is written: a workload's own keys, or a class of its `mix`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text_or::TextOr;
use crate::base::document::{Problem, Within};
use crate::base::units::{Count, Span};
use crate::measure::workload::traffic::Survey;
use crate::measure::workload::{
    Fields, Lengths, Prefix, TimeUnit, Traffic, Turns, Uploaded, check_field, ends_by_itself,
};

pub(super) const MOST_TOKENS: u32 = 1 << 24;
const MOST_TURNS: u32 = 1000;

/// `1024`, `512-2048` or `[512, 2048]`.
pub(super) type Range = TextOr<Vec<Count>>;

/// Gives a section the keys of [`TrafficFile`] after its own. serde's `flatten` would lose the lines of errors.
macro_rules! with_traffic_keys {
    (@keys $(#[$meta:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($own)*
            pub isl: Option<Range>,
            pub osl: Option<Range>,
            pub prefix: Option<TextOr<PrefixFile>>,
            pub dataset: Option<TextOr<Uploaded>>,
            /// `all` of a dataset's conversations, or a number or range of turns.
            pub turns: Option<Range>,
            /// The new tokens of each later turn of a synthetic conversation.
            pub growth: Option<Range>,
            pub think_time: Option<String>,
            /// Whether replies are forced to their length. By default they are, unless they have tools, a grammar or a stop.
            pub ignore_eos: Option<bool>,
            /// Further fields of every request. A `null` keeps that field from being sent.
            pub extra_body: Fields,
            pub max_isl: Option<Count>,
            pub time_unit: Option<TimeUnit>,
            pub block_size: Option<Count>,
        }
    };
    ($(#[$meta:meta])* $name:ident { $($own:tt)* }) => {
        with_traffic_keys!(@keys $(#[$meta])* $name { $($own)* });

        impl $name {
            fn traffic(&self) -> TrafficFile {
                let Self {
                    isl, osl, prefix, dataset, turns, growth, think_time, ignore_eos, extra_body, max_isl, time_unit, block_size, ..
                } = self.clone();
                TrafficFile { isl, osl, prefix, dataset, turns, growth, think_time, ignore_eos, extra_body, max_isl, time_unit, block_size }
            }
        }
    };
}
pub(super) use with_traffic_keys;

with_traffic_keys!(@keys TrafficFile {});

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PrefixFile {
    tokens: Count,
    groups: Option<Count>,
}

impl TrafficFile {
    /// A class takes what it leaves unsaid from the workload, as far as that applies to it.
    pub fn within(self, whole: &Self) -> Self {
        let (is_synthetic, whole_turns) = (self.dataset.is_none(), whole.turns.clone());
        let turns = self.turns.or(whole_turns.filter(|turns| !(is_synthetic && is_all(turns))));
        let (if_synthetic, if_logged) = (is_synthetic.then_some(whole), (!is_synthetic).then_some(whole));
        Self {
            isl: self.isl.or(if_synthetic.and_then(|it| it.isl.clone())),
            osl: self.osl.or(whole.osl.clone()),
            prefix: self.prefix.or(if_synthetic.and_then(|it| it.prefix.clone())),
            growth: self.growth.or(turns.as_ref().and(if_synthetic).and_then(|it| it.growth.clone())),
            think_time: self.think_time.or(turns.as_ref().and(whole.think_time.clone())),
            ignore_eos: self.ignore_eos.or(whole.ignore_eos),
            extra_body: whole.extra_body.clone().into_iter().chain(self.extra_body).collect(),
            max_isl: self.max_isl.or(if_logged.and_then(|it| it.max_isl)),
            time_unit: self.time_unit.or(if_logged.and_then(|it| it.time_unit)),
            block_size: self.block_size.or(if_logged.and_then(|it| it.block_size)),
            dataset: self.dataset,
            turns,
        }
    }

    pub fn resolve(&self, survey: Option<&Survey>) -> Result<Traffic, Problem> {
        self.check_keys()?;
        let [typical_input, typical_output] = survey.map_or([None; 2], Survey::lengths);
        let given = |range: &Option<Range>, most| range.as_ref().map(|range| lengths(range, most)).transpose();
        let isl = given(&self.isl, MOST_TOKENS).within("isl")?.unwrap_or(Lengths::of(typical_input.unwrap_or(1024)));
        let osl = given(&self.osl, MOST_TOKENS).within("osl")?.unwrap_or(Lengths::of(typical_output.unwrap_or(256)));
        let prefix = self.prefix(isl).within("prefix")?;
        let turns = match &self.turns {
            Some(turns) if is_all(turns) => Some(Turns::All),
            turns => given(turns, MOST_TURNS).within("turns")?.map(Turns::Some),
        };
        let shared = prefix.map_or(0, |prefix| prefix.tokens);
        let growth = given(&self.growth, MOST_TOKENS).within("growth")?;
        let growth = growth.unwrap_or(Lengths { min: isl.min - shared, max: isl.max - shared });
        let ends_by_itself = ends_by_itself(&self.extra_body)
            || survey.is_some_and(|survey| survey.ends_by_itself || survey.has_bare_caps && self.osl.is_none());
        Ok(Traffic {
            isl,
            osl,
            prefix,
            turns,
            dataset: self.dataset.as_ref().map(TextOr::uploaded).transpose().within("dataset")?,
            ignore_eos: self.ignore_eos.unwrap_or(!ends_by_itself),
            growth: (turns.is_some() && self.dataset.is_none()).then_some(growth),
            think_seconds: self.think_time.as_deref().map(seconds).transpose().within("think_time")?,
            extra_body: self.extra_body.clone(),
            is_osl_given: self.osl.is_some() && self.dataset.is_some(),
            max_isl: self.max_isl.map(|count| count.0),
            time_unit: self.time_unit,
            block_size: self.block_size.map(|count| count.0),
        })
    }

    /// Refuses a key that would do nothing.
    fn check_keys(&self) -> Result<(), Problem> {
        let (has_dataset, has_turns) = (self.dataset.is_some(), self.turns.is_some());
        let of_datasets = "it applies only to a dataset; give one, or remove it";
        let idle = [
            (
                "turns",
                !has_dataset && self.turns.as_ref().is_some_and(is_all),
                "`all` replays a dataset's conversations; give a `dataset`, or a number of turns",
            ),
            (
                "think_time",
                self.think_time.is_some() && !has_turns,
                "it applies only to conversations; set `turns`, or remove it",
            ),
            (
                "growth",
                self.growth.is_some() && (has_dataset || !has_turns),
                "it applies only to synthetic conversations; set `turns` without a dataset, or remove it",
            ),
            ("prefix", self.prefix.is_some() && has_dataset, "a dataset has its own prefixes; remove one of the two"),
            ("max_isl", self.max_isl.is_some() && !has_dataset, of_datasets),
            ("time_unit", self.time_unit.is_some() && !has_dataset, of_datasets),
            ("block_size", self.block_size.is_some() && !has_dataset, of_datasets),
        ];
        if let Some((key, _, why)) = idle.into_iter().find(|(_, is_idle, _)| *is_idle) {
            return Err(Problem::at(key, why));
        }
        for (name, value) in &self.extra_body {
            if ["prompt", "messages", "stream", "stream_options"].contains(&name.as_str()) {
                bail_at!("extra_body", "warmlap sets `{name}` itself; remove it");
            }
            check_field(name, value).within("extra_body")?;
        }
        Ok(())
    }

    fn prefix(&self, isl: Lengths) -> Result<Option<Prefix>, String> {
        let (Count(tokens), groups) = match &self.prefix {
            None => return Ok(None),
            Some(TextOr::Text(tokens)) => (tokens.parse()?, None),
            Some(TextOr::Structure(prefix)) => (prefix.tokens, prefix.groups),
        };
        ensure!(tokens < isl.min, "the prefix is a part of isl, so give fewer than {} tokens", isl.min);
        Ok(Some(Prefix { tokens, groups: groups.map_or(1, |groups| groups.0) }))
    }
}

fn is_all(turns: &Range) -> bool {
    matches!(turns, TextOr::Text(text) if text.trim().eq_ignore_ascii_case("all"))
}

/// Unlike other durations, it may be zero.
fn seconds(text: &str) -> Result<f64, String> {
    let is_zero = text.trim().trim_end_matches(char::is_alphabetic).trim().parse() == Ok(0.0);
    if is_zero { Ok(0.0) } else { text.parse().map(Span::seconds) }
}

pub(super) fn at_most(value: u32, most: u32) -> Result<u32, String> {
    if value <= most { Ok(value) } else { Err(format!("{value} is over the limit; give at most {most}")) }
}

fn lengths(written: &Range, most: u32) -> Result<Lengths, String> {
    let counts = match written {
        TextOr::Text(text) if text.trim_start().starts_with('-') => vec![text.parse()?],
        TextOr::Text(text) => text.split('-').map(str::parse).collect::<Result<_, _>>()?,
        TextOr::Structure(counts) => counts.clone(),
    };
    match counts[..] {
        [Count(min @ max)] | [Count(min), Count(max)] if min <= max => Ok(Lengths { min, max: at_most(max, most)? }),
        _ => Err("give one length, or the shortest and the longest, like 512-2048".to_owned()),
    }
}
