//! A workload: how many requests there are, how long they are, and when they arrive.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::digest::Digest;
use crate::base::text;
use crate::launch::{Facts, Load};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    pub api: Api,
    /// With a `mix`, only its lengths count, and they are what is typical of the whole.
    #[serde(flatten)]
    pub traffic: Traffic,
    /// Requests, or conversations, under way in a closed loop. Evals always use it.
    pub concurrency: u32,
    /// Requests per round. Each turn of a conversation is one.
    pub requests: u32,
    pub arrivals: Arrivals,
    /// The model's `tokenizer.json`.
    pub tokenizer: Option<Uploaded>,
    #[serde(default)]
    pub text: Text,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mix: Vec<Class>,
}

impl std::ops::Deref for Workload {
    type Target = Traffic;

    fn deref(&self) -> &Traffic {
        &self.traffic
    }
}

/// One kind of request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Traffic {
    /// Input and output tokens per request. With a dataset they are what is typical of it.
    pub isl: Lengths,
    pub osl: Lengths,
    pub prefix: Option<Prefix>,
    pub dataset: Option<Uploaded>,
    /// Whether replies are forced to their length.
    #[serde(default = "is_forced")]
    pub ignore_eos: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turns: Option<Turns>,
    /// The new tokens of each later turn of a synthetic conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth: Option<Lengths>,
    /// Between turns, in place of a dataset's own delays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub think_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extra_body: Map<String, Value>,
    /// Whether the user gave `osl`, which then outranks the length of a logged reply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_osl_given: bool,
    /// A dataset's entries with longer prompts are left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_isl: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_unit: Option<TimeUnit>,
    /// The tokens that each of a trace's `hash_ids` stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_size: Option<u32>,
}

fn is_forced() -> bool {
    true
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Class {
    pub name: String,
    /// Its share of the requests, against the other classes' weights.
    pub weight: f64,
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Turns {
    All,
    /// Of a dataset's conversations, at most so many.
    #[serde(untagged)]
    Some(Lengths),
}

/// What synthetic prompts are made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Text {
    Natural,
    /// That of a stored workload which names none.
    #[default]
    Words,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimeUnit {
    S,
    Ms,
    Us,
    Ns,
}

/// A path that a client has replaced by what it uploaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Uploaded {
    pub digest: Digest,
    pub path: String,
}

/// An upload is the same wherever it came from.
pub fn without_paths(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let is_upload = fields.contains_key("digest");
            let kept = fields.into_iter().filter(|(key, _)| !is_upload || key != "path");
            kept.map(|(key, field)| (key, without_paths(field))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_paths).collect(),
        other => other,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    #[default]
    Completions,
    Chat,
}

text::display_as_serialized!(Api, TimeUnit);

/// Drawn uniformly, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Lengths {
    pub min: u32,
    pub max: u32,
}

impl Lengths {
    pub fn of(length: u32) -> Self {
        Self { min: length, max: length }
    }

    pub fn mean(self) -> u32 {
        self.min.midpoint(self.max)
    }
}

/// The start of each prompt, which is one of `groups` texts within a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Prefix {
    pub tokens: u32,
    pub groups: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Arrivals {
    /// A request starts when another ends.
    Closed,
    /// Requests are due at their own times, whatever the server does. One beyond `most_in_flight` waits, on its own clock.
    Open { pace: Pace, burstiness: f64, most_in_flight: Option<u32> },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Pace {
    PerSecond(f64),
    /// The dataset's own timestamps, this many times as fast.
    Trace(f64),
    /// The highest rate that meets the SLOs.
    Auto,
}

impl Workload {
    /// The usual request count of public benchmarks: fewer per stream as requests get longer.
    pub fn usual_requests(tokens: u32, concurrency: u32) -> u32 {
        let per_stream = match tokens {
            ..=1024 => 10,
            1025..=4096 => 5,
            4097..=16_384 => 3,
            _ => 2,
        };
        concurrency.saturating_mul(per_stream)
    }

    /// The same traffic in a closed loop at this concurrency, with as many requests per stream, up to ten.
    pub fn at_concurrency(&self, concurrency: u32) -> Self {
        let requests = self.requests.div_ceil(self.concurrency).min(10).saturating_mul(concurrency);
        Self { concurrency, requests, arrivals: Arrivals::Closed, ..self.clone() }
    }

    /// The same traffic in a search for the highest rate, whose rounds have about this many requests.
    pub fn seeking_its_rate(&self, requests: u32) -> Self {
        let burstiness = if let Arrivals::Open { burstiness, .. } = self.arrivals { burstiness } else { 1.0 };
        Self {
            requests,
            arrivals: Arrivals::Open { pace: Pace::Auto, burstiness, most_in_flight: None },
            ..self.clone()
        }
    }

    /// Each class of a mix, or else the one kind that there is.
    pub fn classes(&self) -> impl Iterator<Item = &Traffic> + Clone {
        self.mix.iter().map(|class| &class.traffic).chain(self.mix.is_empty().then_some(&self.traffic))
    }

    fn with_each(&self, change: impl Fn(&mut Traffic)) -> Self {
        let mut changed = self.clone();
        changed.mix.iter_mut().map(|class| &mut class.traffic).chain([&mut changed.traffic]).for_each(change);
        changed
    }

    /// With text and replies that do not make a model repeat itself.
    pub fn unforced(&self) -> Self {
        Self { text: Text::Natural, ..self.with_each(|traffic| traffic.ignore_eos = false) }
    }

    pub fn forces_every_reply(&self) -> bool {
        self.classes().all(|traffic| traffic.ignore_eos)
    }

    pub fn has_conversations(&self) -> bool {
        self.classes().any(|traffic| traffic.turns.is_some())
    }

    pub fn has_dataset(&self) -> bool {
        self.classes().any(|traffic| traffic.dataset.is_some())
    }

    pub fn pace(&self) -> Option<Pace> {
        if let Arrivals::Open { pace, .. } = self.arrivals { Some(pace) } else { None }
    }

    /// Whether it has `rate: auto`.
    pub fn seeks_its_rate(&self) -> bool {
        self.pace() == Some(Pace::Auto)
    }

    /// What an untimed round runs. A search for the rate starts from what a closed loop achieves.
    pub fn for_warmup(&self) -> Self {
        let arrivals = if self.seeks_its_rate() { Arrivals::Closed } else { self.arrivals };
        Self { arrivals, ..self.clone() }
    }

    /// The few requests that precede a timed round in `isolated_server`.
    pub fn briefly(&self) -> Self {
        let requests = self.requests.min(4);
        Self { requests, concurrency: self.concurrency.min(requests), arrivals: Arrivals::Closed, ..self.clone() }
    }

    /// One request for each stream, with answers cut short, since a trace grows by megabytes with every step.
    pub fn for_profile(&self) -> Self {
        let short = self.with_each(|it| it.osl = Lengths { min: it.osl.min.min(128), max: it.osl.max.min(128) });
        Self { requests: self.concurrency.min(self.requests), arrivals: Arrivals::Closed, ..short }
    }

    /// What an engine's conditions may ask about it.
    pub fn facts(&self) -> Facts<'static> {
        let (isl, osl, conversations) = (self.isl.mean(), self.osl.mean(), self.has_conversations());
        let load = Load { isl, osl, concurrency: self.concurrency, conversations };
        Facts { load: Some(load), ..Facts::default() }
    }

    pub fn uploads(&self) -> impl Iterator<Item = &Digest> {
        self.classes().flat_map(|traffic| &traffic.dataset).chain(&self.tokenizer).map(|file| &file.digest)
    }
}

impl fmt::Display for Lengths {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { min, max } = self;
        if min == max { write!(formatter, "{min}") } else { write!(formatter, "{min} to {max}") }
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shared = self.prefix.map(|prefix| format!(" ({} shared)", prefix.tokens)).unwrap_or_default();
        match &self.dataset {
            Some(dataset) => write!(formatter, "from {}", text::base_name(&dataset.path))?,
            None => write!(formatter, "of {} tokens in{shared} and {} out", self.isl, self.osl)?,
        }
        match self.turns {
            Some(Turns::All) => write!(formatter, " in whole conversations")?,
            Some(Turns::Some(turns)) => write!(formatter, " in conversations of {turns} turns")?,
            None => {}
        }
        if self.ignore_eos { Ok(()) } else { write!(formatter, " with replies that end by themselves") }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} requests ", self.requests, self.api)?;
        let total: f64 = self.mix.iter().map(|class| class.weight).sum();
        let class = |it: &Class| format!("{:.0}% {} {}", 100.0 * it.weight / total, it.name, it.traffic);
        match self.mix.is_empty() {
            true => write!(formatter, "{}", self.traffic)?,
            false => write!(formatter, "({})", Vec::from_iter(self.mix.iter().map(class)).join("; "))?,
        }
        match self.pace() {
            None => write!(formatter, ", {} at a time", self.concurrency),
            Some(Pace::PerSecond(rate)) => write!(formatter, ", {} a second", (rate * 1000.0).round() / 1000.0),
            Some(Pace::Trace(speed)) => write!(formatter, ", replayed at {speed}× speed"),
            Some(Pace::Auto) => write!(formatter, ", at the highest rate that meets the SLOs"),
        }
    }
}
