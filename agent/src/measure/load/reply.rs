//! Reads one streamed completion: its server-sent events, and when each token came.

use std::ops::ControlFlow;

use serde_json::Value;
use warmlap_core::base::text;
use warmlap_core::measure::accuracy::tool_calls::ToolCall;
use warmlap_core::measure::metrics::{ONE_MOMENT, Timing};

use super::chunk::{ChunkReader, Output, Usage};
use super::error::{RequestError, error_message};
use super::target::Length;

const LONGEST_LINE: usize = 16 << 20;
/// Thousands of streams may each be sent their prompt back.
const LONGEST_REFUSAL: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Completed {
    pub timing: Timing,
    /// Kept for evals and audits only.
    pub said: Option<Box<Said>>,
}

impl Completed {
    pub fn text(&self) -> &str {
        self.said.as_ref().map_or("", |said| &said.text)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Said {
    /// Reasoning is left out.
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    pub has_reasoning: bool,
    /// The server said that it ran out of room.
    pub is_cut_off: bool,
}

#[derive(Default)]
pub struct Reply<'a> {
    max_tokens: u32,
    /// Load needs its counts, and an eval needs the text.
    is_load: bool,
    failed_finish_reasons: &'a [String],
    is_private: bool,
    status: u16,
    /// The start of a line that has not ended, or of an answer that is no stream.
    pending: Vec<u8>,
    /// The first line that was no event, in case there is nothing else.
    stray: Option<String>,
    is_error_event: bool,
    chunks: ChunkReader,
    timing: Timing,
    gaps: Vec<f32>,
    drops_gaps: bool,
    first_text: Option<f64>,
    token_chunks: u32,
    /// Those before the first with any output. Only the count of tokens tells whether they held one.
    silent_openers: u32,
    /// When an empty chunk brought the finish reason. Only the count of tokens tells whether it held one.
    closed_at: Option<f64>,
    /// When the count of tokens last grew.
    counted_at: f64,
    keeps_text: bool,
    text: Vec<u8>,
    tool_deltas: Vec<Value>,
    usage: Option<Usage>,
    has_finish_reason: bool,
    has_reasoning: bool,
    is_cut_off: bool,
    is_done: bool,
    error: Option<String>,
}

impl<'a> Reply<'a> {
    pub fn new(length: Length, failed_finish_reasons: &'a [String]) -> Self {
        let (max_tokens, is_load) = (length.tokens(), !matches!(length, Length::AtMost(_)));
        let timing = Timing { is_unforced: !matches!(length, Length::Exactly(_)), ..Timing::default() };
        Self { max_tokens, is_load, timing, keeps_text: !is_load, failed_finish_reasons, ..Self::default() }
    }

    pub fn keeping(self, text: bool, gaps: bool) -> Self {
        Self { keeps_text: self.keeps_text || text, drops_gaps: !gaps, ..self }
    }

    pub fn private(self, is_private: bool) -> Self {
        Self { is_private, ..self }
    }

    pub fn token_chunks(&self) -> u32 {
        self.token_chunks
    }

    /// Whether it lacks nothing but the end of its stream.
    pub fn is_whole(&self) -> bool {
        self.has_finish_reason && self.usage.is_some() && !self.is_done
    }

    /// Takes a piece of the body that arrived `at` seconds after the request began.
    pub fn feed(&mut self, status: u16, mut data: &[u8], at: f64) -> ControlFlow<()> {
        self.status = status;
        while let Some(end) = memchr::memchr2(b'\n', b'\r', data).filter(|_| status == 200) {
            if self.pending.is_empty() {
                self.line(&data[..end], at);
            } else {
                let line = [&std::mem::take(&mut self.pending), &data[..end]].concat();
                self.line(&line, at);
            }
            data = &data[end + 1..];
            if self.is_done || self.error.is_some() {
                return ControlFlow::Break(());
            }
        }
        self.pending.extend_from_slice(data);
        let longest = if status == 200 { LONGEST_LINE } else { LONGEST_REFUSAL };
        if self.pending.len() > longest { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn line(&mut self, line: &[u8], at: f64) {
        let Some(colon) = memchr::memchr(b':', line) else { return };
        let value = line[colon + 1..].trim_ascii();
        match &line[..colon] {
            b"data" if value == b"[DONE]" => self.is_done = true,
            b"data" if !self.is_error_event => self.event(value, at),
            b"data" | b"error" => {
                self.error = Some(format!("the stream reported an error: {}", error_message(value, self.is_private)))
            }
            b"event" => self.is_error_event = value == b"error",
            // A line that starts with a colon is a ping, and no sign of progress.
            b"" | b"id" | b"retry" => {}
            _ => drop(self.stray.get_or_insert_with(|| error_message(line, self.is_private))),
        }
    }

    fn event(&mut self, json: &[u8], at: f64) {
        let chunk = match self.chunks.read(json) {
            Ok(chunk) => chunk,
            Err(_) if json.is_empty() => return,
            Err(error) => {
                let [error, json] = [error.to_string().as_bytes(), json].map(|it| error_message(it, self.is_private));
                return self.error = Some(format!("a chunk is not a completion ({error}): {json}"));
            }
        };
        if chunk.is_error {
            return self.error =
                Some(format!("the stream reported an error: {}", error_message(json, self.is_private)));
        }
        let counted_before = self.usage.and_then(|usage| usage.completion_tokens);
        self.usage = chunk.usage.or(self.usage);
        if chunk.usage.is_some_and(|usage| usage.completion_tokens > counted_before) {
            self.counted_at = at;
        }
        let Some(Output { has_role, content, reasoning, tool_calls, finish_reason: reason }) = chunk.output else {
            return;
        };

        let (texts, has_calls) = ([&content, &reasoning[0], &reasoning[1]], !tool_calls.is_empty());
        let has_output = has_calls || texts.iter().any(|text| !text.is_empty());
        self.has_reasoning |= reasoning.iter().any(|text| !text.is_empty());
        // A real token can have no text. An opener with the role and a closer with the usage have none either.
        let has_counted_one = |usage: Usage| counted_before.is_some() && usage.completion_tokens > counted_before;
        let is_silent_token = !has_role && !self.has_finish_reason && chunk.usage.is_none_or(has_counted_one);
        let limit = self.max_tokens;
        if self.token_chunks > limit.saturating_mul(10).saturating_add(1000) {
            self.error = Some(format!("the stream does not end; the engine must honour max_tokens of {limit}"));
        } else if has_output || is_silent_token && reason.is_empty() && self.token_chunks < limit {
            self.silent_openers += u32::from(!has_output && self.silent_openers == self.token_chunks);
            self.token_chunk(at);
            let shown = texts.iter().filter(|text| !text.trim_ascii().is_empty());
            let called = tool_calls.iter().map(bytes_of_call);
            self.timing.has_tool_call |= has_calls;
            self.count_text(shown.map(|text| text.len()).chain(called).sum(), at);
        } else if !reason.is_empty() {
            self.closed_at.get_or_insert(at);
        }
        if self.keeps_text {
            self.text.extend_from_slice(&content);
        }
        if !self.is_load {
            self.tool_deltas.extend(tool_calls);
        }
        if !reason.is_empty() {
            self.has_finish_reason = true;
            self.is_cut_off |= *reason == *b"length" || *reason == *b"max_tokens";
            if self.failed_finish_reasons.iter().any(|failed| reason.starts_with(failed.as_bytes())) {
                self.error =
                    Some(format!("the engine gave up on the request: {}", error_message(&reason, self.is_private)));
            }
        }
    }

    fn count_text(&mut self, bytes: usize, at: f64) {
        if bytes > 0 {
            let is_opening = at - *self.first_text.get_or_insert(at) <= ONE_MOMENT * f64::from(self.token_chunks - 1);
            self.timing.text_bytes = self.timing.text_bytes.saturating_add(bytes as u32);
            if is_opening {
                self.timing.opening_bytes = self.timing.text_bytes;
            }
        }
    }

    fn token_chunk(&mut self, at: f64) {
        match self.token_chunks {
            0 => self.timing.ttft = at,
            _ => self.gaps.push((at - self.timing.e2el) as f32),
        }
        self.timing.e2el = at;
        self.token_chunks += 1;
    }

    /// The verdict on the request, given how its connection ended.
    pub fn finish(mut self, ended: std::io::Result<()>, at: f64) -> Result<Completed, RequestError> {
        let last_line = std::mem::take(&mut self.pending);
        if ![0, 200].contains(&self.status) {
            return Err(RequestError::Refused(self.status, error_message(&last_line, self.is_private)));
        }
        if ended.is_ok() {
            self.line(&last_line, at);
        }
        let broken = |message: String| Err(RequestError::Broken(message));
        let cut = |chunks| format!("the stream was cut after {}", text::count(chunks, "chunk"));
        match (self.error.take(), ended, self.stray.take()) {
            (Some(error), _, _) => return broken(error),
            (_, Err(error), _) => return broken(format!("{}: {error}", cut(self.token_chunks))),
            (_, _, Some(stray)) if self.token_chunks == 0 && !self.is_done => {
                return broken(format!("the answer is not a stream: {stray}"));
            }
            _ if !self.is_done && !self.has_finish_reason => return broken(cut(self.token_chunks)),
            _ => {}
        }
        let counts = self.usage.and_then(|usage| usage.prompt_tokens.zip(usage.completion_tokens));
        let (input_tokens, output_tokens) = counts.unwrap_or_default();
        if let Some(closed_at) =
            self.closed_at.filter(|_| self.token_chunks == 0 || self.token_chunks + 1 == output_tokens)
        {
            self.token_chunk(closed_at);
        }
        // Tokens that are counted and that no chunk brought took their time all the same.
        if self.token_chunks < output_tokens {
            self.timing.e2el = self.timing.e2el.max(self.counted_at);
        }
        let surplus = self.token_chunks.saturating_sub(output_tokens.max(1)).min(self.silent_openers);
        self.timing.ttft += self.gaps.drain(..surplus as usize).map(f64::from).sum::<f64>();
        if self.is_load && counts.is_none() {
            return broken(
                "the stream has no `usage`, so its tokens cannot be counted; the engine must honour \
                 stream_options.include_usage"
                    .to_owned(),
            );
        } else if !self.timing.is_unforced && output_tokens < self.max_tokens {
            let fix = "the engine must honour ignore_eos and have room for the whole request, or set workload.ignore_eos to false";
            return broken(format!("it ended after {output_tokens} of {} tokens; {fix}", self.max_tokens));
        } else if self.is_load && self.token_chunks == 0 {
            return broken("the stream had no chunk with a token".to_owned());
        }
        let cached_tokens = self.usage.and_then(|usage| usage.prompt_tokens_details?.cached_tokens);
        let (gaps, unkept_gaps) =
            if self.drops_gaps { (Box::default(), self.gaps.len() as u32) } else { (self.gaps.into(), 0) };
        let first_text = self.first_text.map(|at| at as f32);
        let timing =
            Timing { input_tokens, output_tokens, cached_tokens, gaps, unkept_gaps, first_text, ..self.timing };
        let said = self.keeps_text.then(|| Said {
            text: String::from_utf8_lossy(&self.text).into_owned(),
            tool_calls: ToolCall::assemble(&self.tool_deltas),
            has_reasoning: self.has_reasoning,
            is_cut_off: self.is_cut_off,
        });
        Ok(Completed { timing, said: said.map(Box::new) })
    }
}

/// A piece with only an id has been written too.
fn bytes_of_call(delta: &Value) -> usize {
    ["name", "arguments"].iter().filter_map(|key| delta["function"][key].as_str()).map(str::len).sum::<usize>().max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const USAGE: &str =
        r#""usage":{"prompt_tokens":5,"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":2}}"#;

    /// Event `n` arrives at `n + 1` seconds, in reads of `read_size` bytes.
    fn read(events: &[&str], length: Length, read_size: usize) -> Result<Completed, RequestError> {
        let failed = ["abort".to_owned()];
        let mut reply = Reply::new(length, &failed);
        let wire = |event: &&str| {
            if event.starts_with(['{', '[']) { format!("data: {event}\r\n\r\n") } else { format!("{event}\n") }
        };
        let _ = (1..).zip(events.iter().map(wire)).try_for_each(|(second, event)| {
            event
                .replace("USAGE", USAGE)
                .as_bytes()
                .chunks(read_size)
                .try_for_each(|data| reply.feed(200, data, f64::from(second)))
        });
        reply.finish(Ok(()), 99.0)
    }

    fn times(events: &[&str]) -> (f64, f64, usize) {
        let whole = read(events, Length::Exactly(3), usize::MAX).unwrap();
        for read_size in 1..40 {
            assert_eq!(read(events, Length::Exactly(3), read_size).unwrap(), whole);
        }
        assert_eq!(
            (whole.timing.input_tokens, whole.timing.output_tokens, whole.timing.cached_tokens),
            (5, 3, Some(2))
        );
        (whole.timing.ttft, whole.timing.e2el, whole.timing.gaps.len())
    }

    const TOKEN: &str = r#"{"choices":[{"text":"通","finish_reason":null}]}"#;

    #[test]
    fn usage_is_found_wherever_the_engine_puts_it_and_adds_no_time() {
        let last = r#"{"choices":[{"text":"c","finish_reason":"length"}]}"#;
        for closing in [
            r#"{"choices":[],USAGE}"#,
            r#"{"choices":[{"text":""}],USAGE}"#,
            r#"{"choices":[{"text":"","finish_reason":"stop"}],USAGE}"#,
        ] {
            assert_eq!(times(&[TOKEN, TOKEN, last, closing, "[DONE]"]), (1.0, 3.0, 2), "{closing}");
        }
    }

    #[test]
    fn a_role_and_a_ping_are_no_tokens_and_reasoning_is() {
        let events = [
            r#"{"choices":[{"delta":{"role":"assistant","content":""}}]}"#,
            ": ping",
            r#"{"choices":[{"delta":{"reasoning_content":"hm"}}]}"#,
            r#"{"choices":[{"delta":{"reasoning":"so"}}]}"#,
            r#"{"choices":[{"delta":{"content":"é\u00e9"}}]}"#,
            r#"{"choices":[{"delta":{},"finish_reason":"length"}]}"#,
            r#"{"choices":[],USAGE}"#,
            "[DONE]",
        ];
        assert_eq!(times(&events), (3.0, 5.0, 2));
        assert_eq!(read(&events, Length::AtMost(3), 1).unwrap().text(), "éé");
    }

    #[test]
    fn tokens_without_text_are_timed_and_merged_chunks_are_not_counted_as_tokens() {
        let (silent, closing) =
            (r#"{"choices":[{"text":""}]}"#, r#"{"choices":[{"text":"","finish_reason":"length"}],USAGE}"#);
        assert_eq!(times(&[silent, TOKEN, closing, "[DONE]"]), (1.0, 3.0, 2));
        assert_eq!(times(&[silent, TOKEN, TOKEN, TOKEN, silent, closing, "[DONE]"]), (2.0, 4.0, 2));
        assert_eq!(times(&[TOKEN, closing, "[DONE]"]), (1.0, 2.0, 0));
    }

    #[test]
    fn tokens_that_no_text_shows_still_took_time() {
        let (empty, usage) = (r#"{"choices":[{"delta":{}}]}"#, r#"{"choices":[],USAGE}"#);
        assert_eq!(times(&[TOKEN, empty, empty, usage, "[DONE]"]), (1.0, 3.0, 2));
        let early_end = r#"{"choices":[{"text":"a","finish_reason":"length"}]}"#;
        assert_eq!(times(&[early_end, ": ping", ": ping", usage, "[DONE]"]), (1.0, 4.0, 0));
    }

    #[test]
    fn a_tool_call_is_tokens_and_may_end_before_its_cap() {
        let call =
            |piece: &str| format!(r#"{{"choices":[{{"delta":{{"tool_calls":[{{"index":0,"function":{piece}}}]}}}}]}}"#);
        let pieces = [r#"{"name":"f"}"#, r#"{"arguments":"{"}"#, r#"{"arguments":"}"}"#].map(call);
        let end = r#"{"choices":[{"delta":{},"finish_reason":"tool_calls"}],USAGE}"#;
        let timing = read(&[&pieces[0], &pieces[1], &pieces[2], end], Length::UpTo(99), 7).unwrap().timing;
        assert_eq!((timing.ttft, timing.e2el, timing.text_bytes, timing.has_tool_call), (1.0, 3.0, 3, true));
    }

    #[test]
    fn a_200_can_still_be_a_failure() {
        for (events, cause) in [
            (vec![TOKEN, r#"{"error":{"message":"engine died"}}"#, "[DONE]"], "reported an error: engine died"),
            (vec![TOKEN, r#"{"object":"error","message":"oom"}"#], "reported an error: oom"),
            (vec![TOKEN, r#"error: {"message":"old style"}"#], "old style"),
            (vec![TOKEN, "event: error", r#"{"message":"named"}"#], "named"),
            (vec![r#"{"choices":[{"text":"","finish_reason":"abort"}],USAGE}"#, "[DONE]"], "gave up"),
            (vec![TOKEN, TOKEN], "cut after 2 chunks"),
            (vec![TOKEN, "[DONE]"], "no `usage`"),
            (
                vec![TOKEN, r#"{"choices":[],"usage":{"prompt_tokens":5,"completion_tokens":1}}"#, "[DONE]"],
                "1 of 3 tokens",
            ),
            (vec![r#" {"choices":[{"text":"all at once"}]}"#], "not a stream"),
        ] {
            let error = read(&events, Length::Exactly(3), 5).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn no_error_of_a_private_request_quotes_it() {
        for (status, body) in [
            (400, r#"{"detail": [{"msg": "invalid type", "input": "Ada Lovelace"}]}"#),
            (200, r#"data: {"error": {"message": "invalid output: Ada Lovelace"}}"#),
            (200, r#"data: {"choices": "Ada Lovelace"}"#),
            (200, r#"{"text": "Ada Lovelace"}"#),
        ] {
            let [open, private] = [false, true].map(|is_private| {
                let mut reply = Reply::new(Length::AtMost(3), &[]).private(is_private);
                let _ = reply.feed(status, body.as_bytes(), 1.0);
                reply.finish(Ok(()), 2.0).unwrap_err().to_string()
            });
            assert!(open.contains("Ada") && !private.contains("Ada"), "{private}");
        }
    }
}
