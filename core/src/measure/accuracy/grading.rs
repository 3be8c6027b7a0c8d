//! What every kind of question shares: a reply, and the ways to score it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scored::Mark;
use super::tool_calls::ToolCall;

/// The room for a reply, and then for one that was cut off while it reasoned.
pub const TOKEN_LADDER: [u32; 3] = [1024, 4096, 16_384];

/// A stored session names its metric and goes on with it, so what a released one accepts must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Grader {
    /// The answer's value, however it is written.
    Number,
    /// The first number after `#### `, as text.
    StrictMatch,
    /// The last number, as text.
    FlexibleExtract,
    /// The whole reply.
    Exact,
    /// A pattern, anywhere in the reply.
    Regex,
    /// The tools that are called, and their arguments.
    ToolCall,
}

crate::base::text::display_as_serialized!(Grader);

impl Grader {
    pub const OF_GSM8K: [Self; 3] = [Self::Number, Self::StrictMatch, Self::FlexibleExtract];
    pub const OF_CUSTOM: [Self; 4] = [Self::Exact, Self::Number, Self::Regex, Self::ToolCall];

    pub fn named(name: &str, among: &[Self]) -> Result<Self, String> {
        let spelled = name.trim().to_lowercase().replace(['_', ' '], "-").replace("exact-match", "exact");
        among.iter().copied().find(|metric| metric.to_string() == spelled).ok_or_else(|| {
            let names: Vec<String> = among.iter().map(Self::to_string).collect();
            format!("`{name}` is not a metric of this task; use one of {}", names.join(", "))
        })
    }
}

/// What came back for one question.
#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    /// Judged by the count of tokens, since one engine says `stop` even then.
    pub is_cut_off: bool,
}

impl Reply {
    pub(super) fn without_reasoning(&self) -> &str {
        let answer = self.text.rsplit("</think>").next().unwrap_or(&self.text);
        answer.split("<think>").next().unwrap_or(answer)
    }
}

/// What one metric makes of a reply.
#[derive(Clone)]
pub(super) struct Reading {
    pub mark: Mark,
    pub extracted: Option<String>,
}

impl Reading {
    /// `found` is the reply's answer, and whether that is right.
    pub fn of(found: Option<(impl Into<String>, bool)>, is_unfinished: bool) -> Self {
        let mark = match found {
            Some((_, true)) => Mark::Right,
            Some((_, false)) => Mark::Wrong,
            None if is_unfinished => Mark::Truncated,
            None => Mark::Unparsed,
        };
        Self { mark, extracted: found.map(|(answer, _)| answer.into()) }
    }
}
