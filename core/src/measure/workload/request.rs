//! One request of load, and what its fields mean for measuring it.

use serde_json::{Map, Value, json};

use super::description::Api;
use crate::base::document::plain_text;

/// Chat templates trim a leading space, after which a word may be two tokens. A fixed first word costs the same always.
const CHAT_OPENER: &str = "Note";

/// Under these a model must be free to stop: forced past its end, it writes what no parser or grammar accepts.
const ENDING_FIELDS: [&str; 7] =
    ["tools", "functions", "stop", "stop_token_ids", "structured_outputs", "json_schema", "grammar"];

/// Those of a request besides its prompt.
pub type Fields = Map<String, Value>;

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Prompt(String),
    Messages(Vec<Value>),
}

impl Body {
    pub fn of_text(api: Api, text: String) -> Self {
        match api {
            Api::Completions => Self::Prompt(text),
            Api::Chat => Self::Messages(vec![message("user", text)]),
        }
    }

    /// A chat's is without its template.
    pub fn text(&self) -> String {
        match self {
            Self::Prompt(text) => text.clone(),
            Self::Messages(all) => transcript(all),
        }
    }

    /// From words that each follow a space.
    pub fn synthetic(api: Api, words: String) -> Self {
        Self::of_text(api, if api == Api::Chat { opened(&words) } else { words })
    }
}

pub(super) fn opened(words: &str) -> String {
    format!("{CHAT_OPENER}{words}")
}

pub(super) fn message(role: &str, content: impl Into<Value>) -> Value {
    Map::from_iter([("role".to_owned(), json!(role)), ("content".to_owned(), content.into())]).into()
}

/// A conversation as plain text, for the completions API.
pub(super) fn transcript(messages: &[Value]) -> String {
    let text = |content: &Value| match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().to_owned(),
    };
    let line = |message: &Value| format!("{}: {}\n", plain_text(&message["role"]), text(&message["content"]));
    messages.iter().map(line).collect::<String>() + "assistant:"
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedRequest {
    pub body: Body,
    /// A `null` keeps warmlap's own value for that field from being sent.
    pub fields: Fields,
    pub output_tokens: u32,
    /// Whether it must have exactly that many, and not at most.
    pub is_forced: bool,
    /// From the end of the turn before it.
    pub pause_seconds: f64,
    /// A replayed turn also waits for its own time in the round.
    pub earliest_seconds: f64,
}

/// Refuses what could not be measured as one stream of new tokens.
pub fn check_field(name: &str, value: &Value) -> Result<(), String> {
    let why = match name {
        "n" | "best_of" if value.as_f64() > Some(1.0) => "asks for several replies, and a request is timed as one",
        "echo" | "use_beam_search" if *value == true => "makes a reply that is not a stream of new tokens",
        "input" | "audio" | "audios" | "video" | "videos" => "is not a field of a completions or chat request",
        "ignore_eos" if !value.is_boolean() => "must be true or false",
        _ => return Ok(()),
    };
    Err(format!("`{name}` {why}; correct or remove it"))
}

pub fn ends_by_itself(fields: &Fields) -> bool {
    let is_set = |value: &Value| !value.is_null() && *value != json!([]);
    fields.iter().filter(|(_, value)| is_set(value)).any(|(name, value)| match name.as_str() {
        "ignore_eos" => *value == false,
        "response_format" => value["type"] != "text",
        name => ENDING_FIELDS.contains(&name) || name.starts_with("guided_"),
    })
}

/// The first field that the completions API does not take.
pub fn needs_chat(fields: &Fields) -> Option<&'static str> {
    let is_set = |name: &&str| fields.get(*name).is_some_and(|value| !value.is_null());
    ["tools", "tool_choice", "functions", "chat_template_kwargs"].into_iter().find(is_set)
}

/// The most tokens that the fields allow a reply.
pub(super) fn cap_of(fields: &Fields) -> Option<u32> {
    let caps = ["max_tokens", "max_completion_tokens"].map(|name| fields.get(name)?.as_u64());
    caps.into_iter().flatten().filter(|&cap| cap > 0).min().map(|cap| cap.min(u32::MAX.into()) as u32)
}
