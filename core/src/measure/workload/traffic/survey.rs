//! What reading a traffic file has shown of it. A workload takes from this whatever its spec leaves unsaid.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use super::entry::{DatasetEntry, Input, Omission};
use crate::base::text::shorten;
use crate::measure::workload::request::{cap_of, ends_by_itself, needs_chat};

/// A file may have other keys on every line.
const MOST_KINDS_OF_OMISSION: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    /// A single request counts as one.
    pub conversations: usize,
    pub requests: usize,
    input_tokens: f64,
    /// Of the replies whose length is known, and how many those are.
    output_tokens: (f64, usize),
    /// Whether its timestamps are followed.
    pub is_replay: bool,
    /// From the first timestamp to the last.
    pub seconds: f64,
    pub has_messages: bool,
    /// Whether some entry says that it is for the completions API.
    pub asks_for_completions: bool,
    /// Whether some prompts are given only as a length.
    pub has_blocks: bool,
    pub names_a_model: bool,
    /// Something in it that the completions API cannot carry.
    pub needs_chat: Option<&'static str>,
    /// Whether some request has tools, a grammar or a stop.
    pub ends_by_itself: bool,
    /// Whether some reply's length is given only as a cap.
    pub has_bare_caps: bool,
    /// Whether the file goes on after the entries that were read.
    pub has_more: bool,
    omissions: BTreeMap<Omission, usize>,
    pub(super) remarks: Vec<String>,
}

impl Survey {
    pub(super) fn take(&mut self, entry: &DatasetEntry) {
        let cap = cap_of(&entry.fields);
        self.requests += entry.cuts.len();
        self.input_tokens += entry.input_tokens().map(f64::from).sum::<f64>();
        for cut in &entry.cuts {
            let known = cut.stated_tokens.or(cut.estimated_tokens);
            self.has_bare_caps |= known.is_none() && cap.is_some();
            if let Some(tokens) = known.into_iter().chain(cap).min() {
                self.output_tokens = (self.output_tokens.0 + f64::from(tokens), self.output_tokens.1 + 1);
            }
        }
        self.has_blocks |= matches!(entry.input, Input::Blocks { .. });
        self.names_a_model |= entry.fields.contains_key("model");
        self.ends_by_itself |= ends_by_itself(&entry.fields);
        self.needs_chat = self.needs_chat.or(needs_chat(&entry.fields));
        if let Input::Messages(messages) = &entry.input {
            self.has_messages = true;
            self.needs_chat = self.needs_chat.or_else(|| messages.iter().find_map(beyond_text));
        }
    }

    pub(super) fn omit(&mut self, omission: Omission) {
        let is_key = matches!(omission, Omission::Key(_));
        if !is_key || self.omissions.len() < MOST_KINDS_OF_OMISSION {
            *self.omissions.entry(omission).or_default() += 1;
        }
    }

    /// In a conversation, on average.
    pub fn turns(&self) -> f64 {
        self.requests as f64 / self.conversations as f64
    }

    /// The typical input and output tokens of a request.
    pub fn lengths(&self) -> [Option<u32>; 2] {
        [(self.input_tokens, self.requests), self.output_tokens]
            .map(|(total, count)| (count > 0).then(|| (total / count as f64).ceil() as u32))
    }

    /// All that is not sent as it stands in the file.
    pub fn notes(&self) -> Vec<String> {
        let counted = self.omissions.iter().filter_map(|(omission, count)| {
            let what = match omission {
                Omission::Failed => "entries with 0 tokens are left out, as failed requests",
                Omission::NoQuestion => "entries with an empty prompt or no question are left out",
                Omission::TooLong => "entries with a prompt over max_isl are left out",
                Omission::OpeningReply => "replies that come before any question are left out",
                Omission::OtherTurns => {
                    "entries are sent as one request each, and `turns: all` would replay their conversations"
                }
                Omission::Unstreamed => "entries with `stream: false` are streamed, so that their tokens can be timed",
                Omission::ReplyLength => "entries that give no reply's length get `osl`, or the mean of the others",
                Omission::Key(_) => return None,
            };
            Some(format!("{what} ({count} of them)"))
        });
        let keys = self.omissions.keys().filter_map(|it| if let Omission::Key(key) = it { Some(key) } else { None });
        let keys = Some(keys.map(|key| format!("`{}`", shorten(key, 40))).join(", ")).filter(|keys| !keys.is_empty());
        let keys = keys.map(|keys| {
            format!("these keys are treated as labels and not sent: {keys}; put a request's fields under `extra_body`")
        });
        let fix = if self.is_replay { "raise `requests` to replay more" } else { "shuffle it if it is sorted" };
        let rest = self.has_more.then(|| format!("only its first {} requests are used; {fix}", self.requests));
        counted.chain(keys).chain(rest).chain(self.remarks.iter().cloned()).collect()
    }
}

fn beyond_text(message: &Value) -> Option<&'static str> {
    let has_media = message["content"].as_array().into_iter().flatten().any(|part| part["text"].is_null());
    has_media.then_some("image_url").or(message["tool_calls"].is_array().then_some("tool_calls"))
}
