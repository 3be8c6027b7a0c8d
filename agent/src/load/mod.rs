//! The load generator: streaming requests to an OpenAI-compatible server, timed as they arrive.
//! Jobs and `warmlap bench` both run it through a [`Driver`].

mod driver;
mod feed;
mod http;
mod outcome;
mod pool;
mod reply;
mod response;
mod round;
mod thread;
mod vocabulary;

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use warmlap_core::workload::Body;

pub use driver::{Driver, Timed};
pub use http::{Origin, tls_provider};
pub use outcome::Outcome;
pub use reply::{Completed, RequestError};
pub use round::Round;
pub use vocabulary::Counter;

/// Told how many requests have ended, of how many.
pub type OnProgress = Arc<dyn Fn(usize, usize) + Send + Sync>;

/// Servers that are ready, and how to talk to them.
#[derive(Clone)]
pub struct Target {
    /// Instances of one launch. Each request goes to the one with the fewest in flight.
    pub origins: Vec<Origin>,
    pub model: String,
    pub failed_finish_reasons: Vec<String>,
    /// The longest that it may go without a token on any stream.
    pub stall: Duration,
}

/// What a request is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    /// Load: exactly this many tokens, whatever they say.
    Exactly(u32),
    /// An eval: the text, up to this many tokens.
    AtMost(u32),
}

pub struct Request {
    path: &'static str,
    json: String,
    length: Length,
}

impl Target {
    /// Greedy and streamed. It sends no field that any of the engines rejects.
    pub fn request(&self, body: Body, length: Length, stops: &[&str]) -> Request {
        let (Length::Exactly(max_tokens) | Length::AtMost(max_tokens)) = length;
        let mut json = json!({
            "model": self.model, "max_tokens": max_tokens, "temperature": 0,
            "stream": true, "stream_options": {"include_usage": true},
        });
        let (path, key, input) = match body {
            Body::Prompt(prompt) => ("/v1/completions", "prompt", prompt.into()),
            Body::Messages(messages) => ("/v1/chat/completions", "messages", messages.into()),
        };
        json[key] = input;
        if matches!(length, Length::Exactly(_)) {
            json["ignore_eos"] = true.into();
        }
        if !stops.is_empty() {
            json["stop"] = stops.into();
        }
        Request { path, json: serde_json::to_string(&json).expect("a JSON value serialises"), length }
    }
}
