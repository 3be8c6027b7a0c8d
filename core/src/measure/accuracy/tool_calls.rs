//! The tool calls of a reply, and those that a question expects.

use std::fmt;

use serde_json::{Value, json};

use crate::base::document::plain_text;
use crate::base::text::composed;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolCall {
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
}

impl ToolCall {
    /// Joins the pieces that a stream brought under `delta.tool_calls`.
    pub fn assemble(deltas: &[Value]) -> Vec<Self> {
        let mut calls: Vec<(&Value, Self)> = Vec::new();
        for delta in deltas {
            let (name, arguments) = (delta["function"]["name"].as_str().unwrap_or(""), &delta["function"]["arguments"]);
            // Some servers give every call the same index or none, and tell them apart by id.
            let has_own_id =
                |opener: &Value| delta["id"].as_str().is_some_and(|id| !id.is_empty() && opener["id"] != id);
            let open = calls.iter().rposition(|(opener, _)| opener["index"] == delta["index"]);
            let at = open.filter(|&at| name.is_empty() || !has_own_id(calls[at].0)).unwrap_or_else(|| {
                calls.push((delta, Self::default()));
                calls.len() - 1
            });
            let call = &mut calls[at].1;
            if call.name != name {
                call.name.push_str(name);
            }
            call.arguments.extend((!arguments.is_null()).then(|| plain_text(arguments)));
        }
        calls.into_iter().map(|(_, call)| call).collect()
    }

    /// `None` if they are not JSON.
    pub fn parsed_arguments(&self) -> Option<Value> {
        if self.arguments.trim().is_empty() { Some(json!({})) } else { serde_json::from_str(&self.arguments).ok() }
    }
}

impl fmt::Display for ToolCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}({})", self.name, self.arguments)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ExpectedCall {
    pub name: String,
    /// Any will do if there are none.
    arguments: Option<Value>,
}

impl ExpectedCall {
    /// From a name, from `{name, arguments}`, or from a call as OpenAI's API returns it.
    pub fn read(written: &Value) -> Result<Self, String> {
        const SHAPE: &str = r#"write a call like {"name": "get_weather", "arguments": {"city": "Oslo"}}"#;
        let call = written.get("function").unwrap_or(written);
        let name = call.as_str().or(call["name"].as_str()).ok_or(format!("a call has no `name`; {SHAPE}"))?;
        let mut keys = call.as_object().into_iter().flat_map(|call| call.keys());
        // Arguments under another key would go unchecked.
        if let Some(key) = keys.find(|key| !["name", "arguments", "id", "type"].contains(&key.as_str())) {
            return Err(format!("a call has the unknown key `{key}`; {SHAPE}"));
        }
        let arguments = match &call["arguments"] {
            Value::Null => None,
            Value::String(text) => Some(serde_json::from_str(text).unwrap_or_default()),
            arguments => Some(arguments.clone()),
        };
        if arguments.as_ref().is_some_and(|arguments| !arguments.is_object()) {
            return Err(format!("the `arguments` of {name} are not a JSON object; {SHAPE}"));
        }
        Ok(Self { name: name.to_owned(), arguments })
    }

    /// Whether these are the calls that were made, in any order.
    pub fn are_made(expected: &[Self], made: &[ToolCall]) -> bool {
        let mut left: Vec<(&str, Option<Value>)> = made.iter().map(|it| (&*it.name, it.parsed_arguments())).collect();
        let mut expected: Vec<&Self> = expected.iter().collect();
        // One that takes any arguments must not use up the call that another needs.
        expected.sort_by_key(|call| call.arguments.is_none());
        let are_found = expected.iter().all(|call| {
            let fits = |given: &Value| call.arguments.as_ref().is_none_or(|wanted| is_same_json(wanted, given));
            let found = left.iter().position(|(name, given)| *name == call.name && given.as_ref().is_some_and(fits));
            found.map(|at| left.swap_remove(at)).is_some()
        });
        are_found && left.is_empty()
    }
}

/// The order of keys does not matter, and 2 is 2.0.
pub(super) fn is_same_json(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::String(a), Value::String(b)) => composed(a) == composed(b),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same_json(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same_json(a, b)))
        }
        _ => one == other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_joined_however_a_server_streams_them() {
        let delta = |index: Option<u32>, id: Option<&str>, name: Option<&str>, arguments: Value| json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
        let interleaved = vec![
            delta(Some(0), Some("x"), Some("add"), Value::Null),
            delta(Some(1), Some("y"), Some("now"), json!("")),
            delta(Some(0), None, None, json!("{\"a\"")),
            delta(Some(1), Some("y"), Some("now"), json!("{}")),
            delta(Some(0), Some("z"), None, json!(":1}")),
        ];
        let whole = |index| {
            vec![
                delta(index, Some("x"), Some("add"), json!({"a": 1})),
                delta(index, Some("y"), Some("now"), json!("{}")),
            ]
        };
        for deltas in [interleaved, whole(None), whole(Some(0))] {
            let calls = Vec::from_iter(ToolCall::assemble(&deltas).iter().map(ToolCall::to_string));
            assert_eq!(calls, [r#"add({"a":1})"#, "now({})"]);
        }
    }
}
