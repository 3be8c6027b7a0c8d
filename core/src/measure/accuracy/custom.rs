//! One line of a user's own task: a request as they wrote it, and the answer that it expects.

use regex::Regex;
use serde_json::{Map, Value, json};

use super::grading::{Grader, Reading, Reply};
use super::numbers::Number;
use super::tool_calls::{ExpectedCall, ToolCall, is_same_json};
use crate::base::document::{Problem, plain_text};
use crate::base::text::composed;
use crate::measure::workload::traffic::JsonObject;
use crate::measure::workload::{Api, Body};

/// What a line may add to its request. Only chat has any but the first.
const OPTIONS: [&str; 4] = ["stop", "tools", "tool_choice", "response_format"];

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    input: Body,
    pub options: Map<String, Value>,
    /// As it was written.
    pub answer: Value,
    expected: Expected,
}

/// Any one of a list will do, but of calls all are needed.
#[derive(Clone, Debug, PartialEq)]
enum Expected {
    Exact(Vec<Value>),
    Number(Vec<Number>),
    /// Not compiled, since a file may have 100,000.
    Regex(Vec<String>),
    Calls(Vec<ExpectedCall>),
}

impl Case {
    /// `usual` is the file's metric.
    pub fn read(record: &JsonObject, usual: Option<Grader>) -> Result<Self, Problem> {
        let input = match (record.get(&["messages"]), record.get(&["prompt", "question"])) {
            (Some(Value::Array(messages)), _)
                if !messages.is_empty() && messages.iter().all(|message| message["role"].is_string()) =>
            {
                Body::Messages(messages.clone())
            }
            (Some(_), _) => {
                return Err(record.problem("`messages` must be a list of objects with `role` and `content`"));
            }
            (_, Some(Value::String(prompt))) if !prompt.trim().is_empty() => Body::Prompt(prompt.clone()),
            _ => return Err(record.lacks("`prompt` with text, and no `messages`")),
        };
        // A table that was saved as JSON has an empty cell where a line has no value.
        let given = |keys: &[&str]| record.get(keys).filter(|value| **value != "");
        let options: Map<String, Value> = OPTIONS
            .iter()
            .filter_map(|&key| Some((key.to_owned(), given(&[key]).filter(|value| **value != json!([]))?.clone())))
            .collect();
        let answer = given(&["answer", "expected"]).ok_or_else(|| record.lacks("`answer`"))?.clone();
        let own = given(&["metric"]).map(|name| Grader::named(&plain_text(name), &Grader::OF_CUSTOM)).transpose();
        let expected = own.and_then(|own| Expected::read(&answer, own.or(usual), &tool_names(&options)?));
        Ok(Self { expected: expected.map_err(|message| record.problem(message))?, input, options, answer })
    }

    /// A line that reads back as this case.
    pub fn to_json(&self) -> Value {
        let mut line = Value::from(self.options.clone());
        match &self.input {
            Body::Prompt(prompt) => line["prompt"] = json!(prompt),
            Body::Messages(messages) => line["messages"] = json!(messages),
        }
        (line["answer"], line["metric"]) = (self.answer.clone(), json!(self.metric()));
        line
    }

    pub fn metric(&self) -> Grader {
        match self.expected {
            Expected::Exact(_) => Grader::Exact,
            Expected::Number(_) => Grader::Number,
            Expected::Regex(_) => Grader::Regex,
            Expected::Calls(_) => Grader::ToolCall,
        }
    }

    /// `usual` is for a prompt that can go to either.
    pub fn api(&self, usual: Api) -> Api {
        let needs_chat = OPTIONS[1..].iter().any(|&key| self.options.contains_key(key));
        if needs_chat || matches!(self.input, Body::Messages(_)) { Api::Chat } else { usual }
    }

    pub fn body(&self, usual: Api) -> Body {
        match &self.input {
            Body::Prompt(prompt) => Body::of_text(self.api(usual), prompt.clone()),
            messages => messages.clone(),
        }
    }

    pub(super) fn score(&self, reply: &Reply, usual: Api) -> Reading {
        let (text, calls) = (&*composed(reply.without_reasoning().trim()), &reply.tool_calls);
        let said = Some(text).filter(|text| !text.is_empty());
        let found = match &self.expected {
            Expected::Exact(answers) => {
                said.map(|text| (text.to_owned(), answers.iter().any(|answer| is_exactly(text, answer))))
            }
            Expected::Number(answers) => Number::marked_in(text, self.api(usual))
                .or_else(|| Number::concluding(text).filter(|_| !reply.is_cut_off))
                .map(|number| (number.written.clone(), answers.contains(&number))),
            Expected::Regex(patterns) => said.map(|text| {
                let matched = patterns.iter().find_map(|pattern| Regex::new(pattern).ok()?.find(text));
                (matched.map_or(text, |matched| matched.as_str()).to_owned(), matched.is_some())
            }),
            Expected::Calls(expected) if calls.is_empty() => {
                said.filter(|_| expected.is_empty() && !reply.is_cut_off).map(|_| ("no call".to_owned(), true))
            }
            Expected::Calls(expected) => calls.iter().all(|call| call.parsed_arguments().is_some()).then(|| {
                let made: Vec<String> = calls.iter().map(ToolCall::to_string).collect();
                (made.join(", "), ExpectedCall::are_made(expected, calls))
            }),
        };
        // What was cut off might still have come right, unless it had marked a number as its answer.
        let is_open = reply.is_cut_off && self.metric() != Grader::Number;
        Reading::of(found.filter(|(_, is_right)| *is_right || !is_open), reply.is_cut_off)
    }
}

fn tool_names(options: &Map<String, Value>) -> Result<Vec<&str>, String> {
    let Some(tools) = options.get("tools") else { return Ok(Vec::new()) };
    let names = tools.as_array().and_then(|tools| tools.iter().map(|tool| tool["function"]["name"].as_str()).collect());
    names.ok_or_else(|| {
        r#"`tools` must be a list of objects like {"type": "function", "function": {"name": …, "parameters": …}}"#
            .into()
    })
}

impl Expected {
    fn read(answer: &Value, metric: Option<Grader>, tools: &[&str]) -> Result<Self, String> {
        let answers = answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
        let metric = metric.unwrap_or_else(|| likely_metric(answers, tools));
        let is_blank = |answer: &Value| answer.is_null() || plain_text(answer).trim().is_empty();
        if answers.iter().any(is_blank) || answers.is_empty() && metric != Grader::ToolCall {
            return Err("`answer` is empty; give what the reply must say".to_owned());
        }
        let number = |answer: &Value| {
            let hint =
                || format!("the answer {answer} is not a number; correct it, or give this entry another `metric`");
            Number::parse(&plain_text(answer)).ok_or_else(hint)
        };
        let call = |answer: &Value| match ExpectedCall::read(answer)? {
            call if tools.contains(&call.name.as_str()) => Ok(call),
            call => Err(format!("the answer calls `{}`, which is not among this entry's `tools`; add it", call.name)),
        };
        Ok(match metric {
            Grader::Number => Self::Number(answers.iter().map(number).collect::<Result<_, _>>()?),
            Grader::Regex => Self::Regex(answers.iter().map(checked_pattern).collect::<Result<_, _>>()?),
            Grader::ToolCall => Self::Calls(answers.iter().map(call).collect::<Result<_, _>>()?),
            _ => Self::Exact(answers.to_vec()),
        })
    }
}

fn likely_metric(answers: &[Value], tools: &[&str]) -> Grader {
    let is_call = |answer: &Value| answer.is_object() || answer.as_str().is_some_and(|name| tools.contains(&name));
    // With a zero in front it is a code.
    let is_code = |text: &str| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let is_number = |text: String| Number::parse(&text).is_some() && !is_code(&text);
    match () {
        () if !tools.is_empty() && answers.iter().all(is_call) => Grader::ToolCall,
        () if answers.iter().map(plain_text).all(is_number) => Grader::Number,
        () => Grader::Exact,
    }
}

fn checked_pattern(answer: &Value) -> Result<String, String> {
    let pattern = composed(&plain_text(answer)).into_owned();
    if answer.is_object() || answer.is_array() {
        return Err(format!("the answer {answer} is not a pattern; give text, or give this entry another `metric`"));
    }
    // JSON reads `\b` as a backspace, which no reply has.
    if pattern.contains('\u{8}') {
        return Err(format!(r"the pattern {answer} has a backspace; in JSON, write a word's edge as \\b"));
    }
    match Regex::new(&pattern) {
        Ok(regex) if regex.is_match("") => Err(format!("the pattern {answer} matches even an empty reply; narrow it")),
        Ok(_) => Ok(pattern),
        Err(error) => {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Err(format!("the pattern {answer} is not valid: {cause}"))
        }
    }
}

/// Text may differ in case, spacing and a final full stop, and JSON in its layout and a fence around it.
fn is_exactly(reply: &str, answer: &Value) -> bool {
    let words = |text: &str| {
        let text = composed(text.trim()).to_lowercase();
        Vec::from_iter(text.strip_suffix('.').unwrap_or(&text).split_whitespace().map(str::to_owned))
    };
    if answer.is_object() || answer.is_array() || answer.is_number() {
        let unfenced = reply.trim_matches('`').trim_start_matches("json").trim_end_matches('.');
        serde_json::from_str(unfenced).is_ok_and(|given| is_same_json(answer, &given))
    } else {
        words(reply) == words(&plain_text(answer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::accuracy::scored::Mark::{self, Right, Truncated, Unparsed, Wrong};
    use crate::measure::workload::traffic::JsonObjects;

    fn read(line: &Value, usual: Option<Grader>) -> Result<Case, Problem> {
        Case::read(&JsonObjects::new(line.to_string().as_bytes()).next().unwrap()?, usual)
    }

    fn tools() -> Value {
        json!(["add", "now"].map(|name| json!({"type": "function", "function": {"name": name}})))
    }

    fn mark(line: Value, reply: &Reply) -> Mark {
        let case = read(&line, None).unwrap();
        assert_eq!(read(&case.to_json(), Some(Grader::Regex)).unwrap(), case);
        case.score(reply, Api::Chat).mark
    }

    #[test]
    fn text_is_scored_by_its_metric_and_never_by_its_reasoning() {
        for (metric, answer, text, whole, cut_off) in [
            (None, json!("New York"), " new  york.\n", Right, Right),
            (None, json!("York"), "New York", Wrong, Truncated),
            (None, json!(["yes", "y"]), "<think>no</think>Y", Right, Right),
            (None, json!("yes"), "<think>yes", Unparsed, Truncated),
            (None, json!("cre\u{300}me"), "crème", Right, Right),
            (None, json!({"a": "cre\u{300}me"}), r#"{"a": "crème"}"#, Right, Right),
            (Some("regex"), json!("^crème"), "cre\u{300}me", Right, Right),
            (None, json!(true), "True", Right, Right),
            (None, json!("0042"), "42", Wrong, Truncated),
            (None, json!({"a": [1], "b": 2}), "```json\n{\"b\": 2.0, \"a\": [1]}\n```", Right, Right),
            (None, json!({"a": "x"}), r#"{"a": "X"}"#, Wrong, Truncated),
            (None, json!(1200), "It is 1 200 euros.", Right, Truncated),
            (None, json!("1,200"), r"\boxed{7}", Wrong, Wrong),
            (None, json!(3), "three", Unparsed, Truncated),
            (Some("exact_match"), json!(18.0), "18", Right, Right),
            (Some("exact"), json!("3.10"), "3.1", Wrong, Truncated),
            (Some("regex"), json!(r"\bOslo\b"), "In Oslo, I think", Right, Right),
            (Some("regex"), json!("^Oslo$"), "<think>Oslo</think>oslo", Wrong, Truncated),
        ] {
            let line = json!({"prompt": "?", "answer": answer, "metric": metric});
            let marks = [false, true]
                .map(|is_cut_off| mark(line.clone(), &Reply { text: text.to_owned(), is_cut_off, ..Reply::default() }));
            assert_eq!(marks, [whole, cut_off], "{text}");
        }
    }

    #[test]
    fn a_call_must_have_the_name_and_the_arguments() {
        let add = json!({"name": "add", "arguments": {"a": 1, "b": 2}});
        let as_returned = json!({"id": "x", "function": {"name": "add", "arguments": "{\"a\": 1, \"b\": 2}"}});
        let right = ("add", r#"{"b": 2.0, "a": 1}"#);
        for (answer, calls, expected) in [
            (add.clone(), vec![right], Right),
            (as_returned, vec![right], Right),
            (add.clone(), vec![("add", r#"{"a": "1", "b": 2}"#)], Wrong),
            (add.clone(), vec![("add", r#"{"a": 1, "b": 2, "c": 3}"#)], Wrong),
            (add.clone(), vec![("now", right.1)], Wrong),
            (add.clone(), vec![right, right], Wrong),
            (add.clone(), vec![("add", r#"{"a": 1, "b""#)], Unparsed),
            (add.clone(), vec![], Unparsed),
            (json!("now"), vec![("now", "")], Right),
            (json!(["add", add]), vec![right, ("add", "{}")], Right),
            (json!([]), vec![], Right),
            (json!([]), vec![right], Wrong),
        ] {
            let call = |&(name, arguments): &(&str, &str)| ToolCall { name: name.into(), arguments: arguments.into() };
            let reply = Reply { text: "Well.".into(), tool_calls: calls.iter().map(call).collect(), is_cut_off: false };
            assert_eq!(mark(json!({"prompt": "?", "tools": tools(), "answer": answer}), &reply), expected, "{calls:?}");
        }
    }

    #[test]
    fn an_entry_that_could_not_be_scored_is_refused() {
        for (keys, cause) in [
            (json!({"prompt": " "}), "no `prompt`"),
            (json!({"messages": "hello"}), "`messages` must be a list"),
            (json!({"answer": null}), "no `answer`"),
            (json!({"answer": []}), "`answer` is empty"),
            (json!({"metric": "strict-match"}), "use one of exact, number, regex, tool-call"),
            (json!({"metric": "number"}), r#""a" is not a number"#),
            (json!({"metric": "regex", "answer": "(a"}), "not valid: unclosed group"),
            (json!({"metric": "regex", "answer": "a|"}), "even an empty reply"),
            (json!({"metric": "regex", "answer": "\u{8}a"}), "backspace"),
            (json!({"metric": "tool_call"}), "not among this entry's `tools`"),
            (json!({"tools": [{"name": "add"}]}), "`tools` must be a list"),
            (json!({"tools": tools(), "answer": {"name": "add", "args": {}}}), "unknown key `args`"),
            (json!({"tools": tools(), "answer": {"name": "add", "arguments": "{"}}), "not a JSON object"),
        ] {
            let mut line = json!({"prompt": "?", "answer": "a"});
            line.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
            let problem = read(&line, None).unwrap_err();
            assert!(problem.line == Some(1) && problem.message.contains(cause), "{problem}");
        }
    }
}
