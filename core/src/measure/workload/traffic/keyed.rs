//! Reads one record of a traffic file, in any of its formats.

use serde_json::{Map, Value, json};

use super::chat::{self, estimate_tokens};
use super::entry::{Cut, DatasetEntry, Input, Omission};
use super::keys::{KeyRole, LABELS, field_name, squeezed};
use crate::base::document::plain_text;
use crate::measure::workload::request::{Fields, check_field, message};

const MOST_TOKENS: f64 = (1 << 24) as f64;
const LONGEST_DELAY_MS: f64 = 24.0 * 3600.0 * 1000.0;

/// Which of the requests in a record to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wanted {
    One,
    Every,
    /// It goes on from an earlier line of its session, which had the turns before its own.
    New,
}

impl Wanted {
    pub fn of(has_all_turns: bool, opens: bool) -> Self {
        match (has_all_turns, opens) {
            (false, _) => Self::One,
            (true, true) => Self::Every,
            (true, false) => Self::New,
        }
    }
}

/// A record's keys that have a value, each with what it stands for.
pub(super) struct Keyed<'a>(Vec<(KeyRole, &'a str, &'a Value)>);

impl<'a> Keyed<'a> {
    pub fn of(record: &'a Map<String, Value>) -> Self {
        let given = record.iter().filter(|(_, value)| !value.is_null());
        let mut all = Vec::new();
        for (key, value) in given {
            match (KeyRole::of(key), value) {
                (_, Value::Object(columns)) if key == LABELS => {
                    all.extend(columns.iter().map(|(name, cell)| (KeyRole::Stray, name.as_str(), cell)))
                }
                (KeyRole::Field, _) => all.push((KeyRole::Field, field_name(key).unwrap_or(key), value)),
                (part, _) => all.push((part, key.trim(), value)),
            }
        }
        if let Some(request) =
            all.iter().find_map(|(part, _, value)| value.as_object().filter(|_| *part == KeyRole::Wrapper))
        {
            all.retain(|(part, ..)| *part != KeyRole::Wrapper);
            all.iter_mut().filter(|(part, ..)| *part == KeyRole::Unknown).for_each(|it| it.0 = KeyRole::Stray);
            all.splice(..0, Self::of(request).0);
        }
        Self(all)
    }

    fn named(&self, wanted: KeyRole) -> Option<(&'a str, &'a Value)> {
        self.0.iter().find(|(part, ..)| *part == wanted).map(|&(_, key, value)| (key, value))
    }

    pub fn get(&self, part: KeyRole) -> Option<&'a Value> {
        self.named(part).map(|(_, value)| value)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(_, name, _)| squeezed(name) == key)
    }

    /// Its own, or else that of its first turn.
    pub fn timestamp(&self) -> Option<&'a Value> {
        self.get(KeyRole::Timestamp)
            .or_else(|| Keyed::of(self.get(KeyRole::Turns)?[0].as_object()?).get(KeyRole::Timestamp))
    }

    fn tokens(&self, part: KeyRole, least: f64) -> Result<Option<u32>, String> {
        self.named(part).map(|(key, value)| tokens(key, value, least)).transpose()
    }

    /// None, if the record is left out.
    pub fn entries(&self, wanted: Wanted, omit: &mut impl FnMut(Omission)) -> Result<Vec<DatasetEntry>, String> {
        let Some(turns) = self.get(KeyRole::Turns) else { return Ok(Vec::from_iter(self.entry(wanted, omit)?)) };
        let turns = turns.as_array().filter(|turns| !turns.is_empty()).ok_or("`turns` must be a list of turns")?;
        let (spoken, all_turns) = (|turn: &Value| turn.as_object().map(Keyed::of)?.speech(), wanted != Wanted::One);
        // With its replies or its system prompt among them, it is a logged conversation.
        if turns.iter().filter_map(spoken).any(|message| !chat::is_question(&message)) {
            let cause = "where `turns` has a system prompt or a reply, each of them needs a `role` and a `text`";
            let messages = Value::Array(turns.iter().map(spoken).collect::<Option<_>>().ok_or(cause)?);
            let shared = self.0.iter().copied().filter(|(part, ..)| *part != KeyRole::Turns);
            return Keyed(shared.chain([(KeyRole::Messages, "turns", &messages)]).collect()).entries(wanted, omit);
        }
        if !all_turns && turns.len() > 1 {
            omit(Omission::OtherTurns);
        }
        let mut entries = Vec::new();
        for (place, turn) in turns.iter().enumerate().take(if all_turns { usize::MAX } else { 1 }) {
            let turn = if turn.is_object() { turn } else { &json!({"prompt": turn}) };
            let shared =
                self.0.iter().filter(|(part, ..)| *part != KeyRole::Turns && (place == 0 || *part != KeyRole::System));
            let own = turn.as_object().map(Keyed::of).into_iter().flat_map(|keyed| keyed.0);
            entries.extend(Keyed(own.chain(shared.copied()).collect()).entry(Wanted::One, omit)?);
        }
        Ok(entries.into_iter().map(|entry| DatasetEntry { is_delta: true, ..entry }).collect())
    }

    /// As a message, if it has a role and a text.
    fn speech(&self) -> Option<Value> {
        let text = self.get(KeyRole::Prompt).or_else(|| self.0.iter().find(|it| it.1 == "content").map(|it| it.2))?;
        Some(message(&self.get(KeyRole::Role)?.as_str()?.to_lowercase(), text.clone()))
    }

    /// What the server is logged to have answered. A batch's output has it under `body`.
    fn reply(&self) -> Option<&'a Value> {
        self.get(KeyRole::Reply).map(|reply| reply.get("body").unwrap_or(reply))
    }

    fn logged_tokens(&self) -> Option<u32> {
        let (reply, choice) = (self.get(KeyRole::Reply)?, &self.reply()?["choices"][0]);
        let bytes = reply.as_str().or(choice["text"].as_str()).map(str::len);
        bytes.or_else(|| choice.get("message").map(chat::bytes_of)).map(estimate_tokens)
    }

    fn has_empty_question(&self) -> bool {
        let has_other =
            self.0.iter().any(|(part, ..)| matches!(part, KeyRole::Messages | KeyRole::ShareGpt | KeyRole::Images));
        !has_other && self.get(KeyRole::Prompt).and_then(Value::as_str).is_some_and(|text| text.trim().is_empty())
    }

    fn entry(&self, wanted: Wanted, omit: &mut impl FnMut(Omission)) -> Result<Option<DatasetEntry>, String> {
        if self.has_empty_question() {
            omit(Omission::NoQuestion);
            return Ok(None);
        }
        let (input, is_share_gpt) = (self.input(omit)?, self.get(KeyRole::ShareGpt).is_some());
        let is_trace = matches!(input, Input::Blocks { .. });
        let fields = self.fields(is_trace || is_share_gpt, omit)?;
        let usage = self.get(KeyRole::Usage).or_else(|| self.reply()?.get("usage"));
        let used =
            usage.and_then(|usage| usage.get("completion_tokens")).map(|it| tokens("completion_tokens", it, 0.0));
        let stated_tokens = self.tokens(KeyRole::OutputTokens, 0.0)?.or(used.transpose()?);
        if stated_tokens == Some(0) || matches!(input, Input::Blocks { tokens: 0, .. }) {
            omit(Omission::Failed);
            return Ok(None);
        }
        let logged = self.logged_tokens();
        if is_trace && stated_tokens.or(logged).is_none() {
            omit(Omission::ReplyLength);
        }
        let mut cuts = vec![Cut { messages: 1, stated_tokens, estimated_tokens: logged }];
        if let Input::Messages(messages) = &input {
            let is_prefill = fields.get("continue_final_message") == Some(&json!(true));
            let ends = if is_prefill { vec![messages.len()] } else { chat::request_ends(messages) };
            let cut = |&end: &usize| {
                let is_last = Some(&end) == ends.last();
                let estimated_tokens = chat::reply_after(messages, end).or(logged.filter(|_| is_last));
                Cut { messages: end, stated_tokens: stated_tokens.filter(|_| is_last), estimated_tokens }
            };
            cuts = match (wanted, is_share_gpt) {
                (Wanted::Every, _) => ends.iter().map(cut).collect(),
                (Wanted::One, true) => Vec::from_iter(ends.first().map(cut)),
                _ => Vec::from_iter(ends.last().map(cut)),
            };
            if is_share_gpt && cuts.len() < ends.len() {
                omit(Omission::OtherTurns);
            }
        }
        if cuts.is_empty() {
            omit(Omission::NoQuestion);
            return Ok(None);
        }
        let is_delta =
            self.get(KeyRole::MessageMode).map_or(self.get(KeyRole::Messages).is_none(), |mode| mode == "delta");
        // A bare question needs no chat template.
        let input = match input {
            Input::Messages(all)
                if is_share_gpt && wanted == Wanted::One && cuts[0].messages == 1 && all[0]["role"] == "user" =>
            {
                Input::Prompt(plain_text(&all[0]["content"]))
            }
            input => input,
        };
        Ok(Some(DatasetEntry { input, fields, cuts, delay_ms: self.delay()?, at_seconds: None, is_delta }))
    }

    fn input(&self, omit: &mut impl FnMut(Omission)) -> Result<Input, String> {
        if let Some(url) = self.get(KeyRole::Url).and_then(Value::as_str).filter(|url| url.starts_with("/v1/")) {
            ensure!(
                url.ends_with("/completions"),
                "this is a request to {url}; give only completions and chat requests"
            );
        }
        let is_chat = |turns: &[Value]| !turns.is_empty() && turns.iter().all(|turn| turn["role"].is_string());
        let (system, images, role) = (self.get(KeyRole::System), self.get(KeyRole::Images), self.get(KeyRole::Role));
        ensure!(
            images.is_none() || self.get(KeyRole::Prompt).is_some(),
            "`image` needs a `text`; or put it in a message's `content`"
        );
        let messages = match (self.get(KeyRole::ShareGpt), self.get(KeyRole::Messages), self.named(KeyRole::Prompt)) {
            (Some(turns), ..) => {
                let mut messages = chat::from_share_gpt(turns)?;
                if chat::drop_opening_replies(&mut messages) && !messages.is_empty() {
                    omit(Omission::OpeningReply);
                }
                messages
            }
            (_, Some(Value::Array(messages)), _) if is_chat(messages) => messages.clone(),
            (_, Some(_), _) => bail!("`messages` must be a list of objects with `role` and `content`"),
            (.., Some((key, prompt))) => {
                let lone = prompt.as_array().filter(|all| all.len() == 1).map_or(prompt, |all| &all[0]);
                let text = lone.as_str().ok_or_else(|| format!("`{key}` must be text"))?;
                if [system, images, role] == [None; 3] {
                    return Ok(Input::Prompt(text.to_owned()));
                }
                let content = images.map_or(Ok(text.into()), |images| chat::with_images(text, images))?;
                vec![message(role.and_then(Value::as_str).unwrap_or("user"), content)]
            }
            _ => return self.blocks(),
        };
        let system = system.filter(|text| *text != "").map(|text| message("system", text.clone()));
        Ok(Input::Messages(system.into_iter().chain(messages).collect()))
    }

    fn blocks(&self) -> Result<Input, String> {
        let Some(tokens) = self.tokens(KeyRole::InputTokens, 0.0)? else {
            let keys = Vec::from_iter(self.0.iter().map(|(_, key, _)| key).take(8));
            bail!("this entry has no `prompt`, `messages`, `conversations` or `input_length`; its keys are {keys:?}");
        };
        // Some hashes are signed.
        let id = |id: &Value| id.as_u64().or(id.as_i64().map(i64::cast_unsigned));
        let ids = self.get(KeyRole::HashIds).map_or(Some(Vec::new()), |ids| ids.as_array()?.iter().map(id).collect());
        Ok(Input::Blocks { tokens, ids: ids.ok_or("`hash_ids` must be a list of whole numbers")? })
    }

    /// Beside a request, a key that is not known is one of the engine's own. In a corpus or a trace it is a label.
    fn fields(&self, is_corpus: bool, omit: &mut impl FnMut(Omission)) -> Result<Fields, String> {
        let mut fields = Fields::new();
        for &(part, key, value) in self.0.iter().rev() {
            match part {
                KeyRole::Stray => omit(Omission::Key(key.to_owned())),
                KeyRole::Unknown if is_corpus => omit(Omission::Key(key.to_owned())),
                // In a corpus of chats this is the model that was talked to.
                KeyRole::Field if key == "model" && self.get(KeyRole::ShareGpt).is_some() => {
                    omit(Omission::Key(key.to_owned()))
                }
                KeyRole::Streaming if *value == false => omit(Omission::Unstreamed),
                KeyRole::Cap => {
                    let name =
                        if squeezed(key) == "maxcompletiontokens" { "max_completion_tokens" } else { "max_tokens" };
                    fields.insert(name.to_owned(), tokens(key, value, 1.0)?.into());
                }
                // Corpora keep them as text, since their shapes differ from row to row.
                KeyRole::Field if key == "tools" && value.is_string() => fields.extend(tools(&plain_text(value))?),
                KeyRole::Field | KeyRole::Unknown | KeyRole::Wrapper => {
                    drop(fields.insert(key.to_owned(), value.clone()))
                }
                KeyRole::Extra => fields.extend(value.as_object().ok_or(format!("`{key}` must be an object"))?.clone()),
                _ => {}
            }
        }
        fields.iter().try_for_each(|(name, value)| check_field(name, value))?;
        Ok(fields)
    }

    fn delay(&self) -> Result<Option<f64>, String> {
        let read =
            |value: &Value| plain_text(value).trim().parse().ok().filter(|it| (0.0..=LONGEST_DELAY_MS).contains(it));
        let delay = self
            .get(KeyRole::Delay)
            .map(|it| read(it).ok_or(format!("`delay` is {it}; give up to a day in milliseconds")));
        delay.transpose()
    }
}

fn tools(text: &str) -> Result<Option<(String, Value)>, String> {
    let listed: Vec<Value> = match text.trim() {
        "" => Vec::new(),
        text => serde_json::from_str(text).map_err(|_| "`tools` must be a list of tools")?,
    };
    let wrapped =
        |tool: Value| if tool.get("function").is_some() { tool } else { json!({"type": "function", "function": tool}) };
    Ok((!listed.is_empty()).then(|| ("tools".to_owned(), listed.into_iter().map(wrapped).collect())))
}

fn tokens(key: &str, value: &Value, least: f64) -> Result<u32, String> {
    let ungrouped = |text: &str| {
        let groups = Vec::from_iter(text.trim().split([',', ' ', '\u{A0}', '\u{202F}']));
        groups[1..].iter().all(|group| group.len() == 3).then(|| groups.concat().parse().ok())?
    };
    match value.as_f64().or_else(|| ungrouped(value.as_str()?)) {
        Some(count) if count.fract() == 0.0 && (least..=MOST_TOKENS).contains(&count) => Ok(count as u32),
        _ => Err(format!("`{key}` is {value}; give a whole number of tokens above zero, without separators")),
    }
}
