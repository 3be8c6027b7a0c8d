//! Where an engine tells what it is doing, and what can hold it back.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

static LABEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(\w+)="(?:[^"\\]|\\.)*""#).expect("the pattern is valid"));

/// What keeps a launch from being faster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    KvCache,
    BatchLimit,
    Prefill,
    Decode,
    /// The server has room for more than it is sent.
    Load,
    /// warmlap's own load generator.
    Client,
    #[default]
    Unknown,
}

crate::base::text::display_as_serialized!(Limit);

/// One thing that an engine's metrics may tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Series {
    /// The share that is in use.
    KvCache,
    Waiting,
    Running,
    Preemptions,
    PrefixHits,
    PrefixQueries,
    DraftAccepted,
    DraftProposed,
    /// A share, for an engine that counts no drafts.
    DraftAcceptance,
    /// Anything that grows when it serves.
    Served,
}

impl Series {
    /// That of two ranks or replicas together. The fullest cache is the one that matters.
    pub fn join(self, one: f64, other: f64) -> f64 {
        if matches!(self, Self::KvCache | Self::DraftAcceptance) { one.max(other) } else { one + other }
    }
}

/// What a boot log has told, of one data-parallel rank.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Announced {
    pub kv_cache_tokens: Option<f64>,
    pub batch_limit: Option<f64>,
}

/// What a server's metrics stood at. What it did not tell is absent.
pub type Readout = BTreeMap<Series, f64>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SignalSources {
    /// It answers in Prometheus's text format.
    pub path: String,
    /// The samples that make up each.
    pub series: BTreeMap<Series, Vec<String>>,
    /// Labels under which one value is told several times.
    pub repeated_by: Vec<String>,
    /// Lines of the boot log, the product of whose groups is the KV cache's size in tokens.
    pub kv_cache_tokens: Vec<Pattern>,
    /// The same for the requests that one rank may run.
    pub batch_limit: Vec<Pattern>,
}

impl SignalSources {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn read(&self, text: &str) -> Readout {
        let mut samples = BTreeMap::<_, f64>::new();
        for (name, rest) in text.lines().filter_map(|line| Some(line.split_at(line.find(['{', ' '])?))) {
            for (&series, _) in self.series.iter().filter(|(_, names)| names.iter().any(|own| own == name)) {
                let (labels, value) = rest.rsplit_once('}').unwrap_or(("", rest));
                let value = value.split_whitespace().next().and_then(|value| value.parse::<f64>().ok());
                let Some(value) = value.filter(|value| value.is_finite()) else { continue };
                let labels = LABEL.captures_iter(labels).filter(|it| self.repeated_by.iter().all(|own| *own != it[1]));
                let known = samples.entry((series, name, labels.map(|it| it[0].to_owned()).join(","))).or_default();
                *known = known.max(value);
            }
        }
        let values = samples.into_iter().map(|((series, ..), value)| (series, value));
        values.into_grouping_map().reduce(|one, series, other| series.join(one, other)).into_iter().collect()
    }

    /// A later line counts, since some engines first try a smaller cache.
    pub fn hear(&self, line: &str, earlier: Announced) -> Announced {
        let number = |patterns: &[Pattern]| {
            let found = patterns.iter().find_map(|pattern| pattern.0.captures(line))?;
            let groups = found.iter().skip(1).map(|group| group?.as_str().replace(',', "").parse::<f64>().ok());
            groups.product::<Option<f64>>().filter(|number| number.is_finite())
        };
        Announced {
            kv_cache_tokens: number(&self.kv_cache_tokens).or(earlier.kv_cache_tokens),
            batch_limit: number(&self.batch_limit).or(earlier.batch_limit),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Pattern(Regex);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let pattern = Regex::new(&text).map_err(|error| error.to_string())?;
        ensure!(
            pattern.captures_len() > 1,
            "`{text}` has no capture group; put the number in parentheses, like (\\d+)"
        );
        Ok(Self(pattern))
    }
}

written_as!(Pattern, |pattern| pattern.0.as_str());

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::dialect;

    #[test]
    fn ranks_that_repeat_a_value_count_once_and_those_that_share_the_work_add_up() {
        let text = "# TYPE sglang:num_running_reqs gauge
sglang:num_running_reqs{model_name=\"a, b} c\",dp_rank=\"0\",tp_rank=\"0\",priority=\"\"} 5.0
sglang:num_running_reqs{model_name=\"a, b} c\",dp_rank=\"0\",tp_rank=\"1\",priority=\"7\"} 2.0
sglang:num_running_reqs{model_name=\"a, b} c\",dp_rank=\"1\",tp_rank=\"2\",priority=\"\"} 4.0 1700000000
sglang:num_running_reqs_offline_batch 9
sglang:token_usage{dp_rank=\"0\"} 0.25
sglang:token_usage{dp_rank=\"1\"} 7.5e-01
sglang:num_queue_reqs NaN";
        assert_eq!(
            dialect("sglang").engine.signals.read(text),
            [(Series::KvCache, 0.75), (Series::Running, 9.0)].into()
        );
    }

    #[test]
    fn each_engines_log_tells_the_size_of_its_cache() {
        for (engine, line, tokens) in [
            ("vllm", "INFO CPU KV cache size: 46,592 tokens, Maximum concurrency for 512 tokens", 46_592.0),
            ("sglang", "max_total_num_tokens=2086558, chunked_prefill_size=8192", 2_086_558.0),
            ("llama-cpp", "slot   load_model: id  0 | task -1 | new slot, n_ctx = 8192", 8192.0),
            ("trtllm", "Allocated 78.30 GiB for max tokens in paged KV cache (3731744).", 3_731_744.0),
            ("atom", "(max_model_len=8192, block_size=16, max_slots=512, pool_blocks=1000):", 16_000.0),
        ] {
            assert_eq!(
                dialect(engine).engine.signals.hear(line, Announced::default()).kv_cache_tokens,
                Some(tokens),
                "{engine}"
            );
        }
    }
}
