//! The load generator: streaming requests to an OpenAI-compatible server, timed as they arrive.

mod http;
mod prompts;
mod reply;
mod response;
mod round;

use std::time::Duration;

use serde_json::{Value, json};
use warmlap_core::workload::Api;

pub use http::{Origin, tls_provider};
pub use prompts::Calibration;
pub use reply::RequestError;
pub use round::{Request, Round};

/// A server that is ready, and how to talk to it.
#[derive(Clone)]
pub struct Target {
    pub origin: Origin,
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

impl Target {
    /// Greedy and streamed. It sends no field that any of the engines rejects.
    pub fn request(&self, api: Api, prompt: &str, length: Length) -> Request {
        let (Length::Exactly(max_tokens) | Length::AtMost(max_tokens)) = length;
        let mut body = json!({
            "model": self.model, "max_tokens": max_tokens, "temperature": 0,
            "stream": true, "stream_options": {"include_usage": true},
        });
        let (path, key, input) = match api {
            Api::Completions => ("/v1/completions", "prompt", Value::from(prompt)),
            Api::Chat => ("/v1/chat/completions", "messages", json!([{"role": "user", "content": prompt}])),
        };
        body[key] = input;
        if matches!(length, Length::Exactly(_)) {
            body["ignore_eos"] = true.into();
        }
        Request { bytes: self.origin.encode(path, Some(&body)), length }
    }
}
