//! The traffic that a launch is measured under.

mod words;

use serde::{Deserialize, Serialize};

pub use words::{WORDS, random_words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    pub api: Api,
    /// Input tokens per request.
    pub isl: u32,
    /// Output tokens per request.
    pub osl: u32,
    pub concurrency: u32,
    /// Requests per round.
    pub requests: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    #[default]
    Completions,
    Chat,
}

crate::text::display_as_serialized!(Api);

impl std::fmt::Display for Workload {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { api, isl, osl, concurrency, requests } = self;
        write!(formatter, "{requests} {api} requests of {isl} tokens in and {osl} out, {concurrency} at a time")
    }
}

impl Workload {
    /// The usual request count of public benchmarks: fewer per stream as requests get longer.
    pub fn usual_requests(isl: u32, osl: u32, concurrency: u32) -> u32 {
        let per_stream = match isl.saturating_add(osl) {
            ..=1024 => 10,
            1025..=4096 => 5,
            4097..=16_384 => 3,
            _ => 2,
        };
        concurrency.saturating_mul(per_stream)
    }

    /// The same traffic at another concurrency, with as many requests per stream.
    pub fn at_concurrency(&self, concurrency: u32) -> Self {
        Self {
            concurrency,
            requests: self.requests.div_ceil(self.concurrency).saturating_mul(concurrency),
            ..self.clone()
        }
    }
}
