//! The values that no output may show, and the means to mask them.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::command::Launch;
use super::deployment::Deployment;
use super::dialect::Dialect;
use super::file::File;
use super::inherited::Environment;
use super::spellings;
use crate::base::keys::{self, MASK, SHORTEST_UNMISTAKABLE, is_key};
use crate::base::shell::{is_variable_name, secret_placeholder};

/// The name of a key that is not the whole value of a variable.
pub const ENGINE_KEY: &str = "ENGINE_KEY";

/// A shorter text is searched again sooner than it is remembered.
const LONG_TEXT_BYTES: usize = 256;

/// Only these hold what users or engines wrote; a secret such as `none` must not change a verdict.
const FREE_TEXT: &str = "accept_with accepted cause change clues cost Err error errors grounds labels log_lines \
    log_tail miss name next protocol reason refused spec stop_detail summary tail warnings why";

#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// Every spelling of every secret.
    all: BTreeSet<String>,
    /// Those that may stand within a longer token, such as a JSON value or a shell line.
    embedded: BTreeSet<String>,
    names: KeyNames,
    /// The long texts that have been searched, each with its name. A spec's variants mostly share them.
    searched: BTreeSet<(String, String)>,
}

/// The variables that stand for keys in an export. Different keys never share one.
#[derive(Clone, Debug, Default)]
struct KeyNames(Vec<KeyName>);

#[derive(Clone, Debug)]
struct KeyName {
    wanted: String,
    key: String,
    given: String,
}

impl KeyNames {
    fn placeholder(&mut self, wanted: &str, key: &str) -> String {
        if let Some(known) = self.0.iter().find(|it| it.wanted == wanted && it.key == key) {
            return secret_placeholder(&known.given);
        }
        let name = |number| if number == 1 { wanted.to_owned() } else { format!("{wanted}_{number}") };
        let mut choices = (self.0.iter().filter(|it| it.wanted == wanted).count() + 1..=self.0.len() + 1).map(name);
        let given = choices.find(|name| self.0.iter().all(|it| it.given != *name)).unwrap_or_default();
        secret_placeholder(&self.0.push_mut(KeyName { wanted: wanted.to_owned(), key: key.to_owned(), given }).given)
    }
}

/// Such a key can be the name of a program, a part of a path or another flag's value as well.
fn is_a_plain_word(key: &str) -> bool {
    key.len() < SHORTEST_UNMISTAKABLE && (key.chars().all(char::is_alphabetic) || key.chars().all(char::is_numeric))
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn occur_in(&self, json: &str) -> bool {
        self.all.iter().any(|spelling| spellings::places(json, spelling).next().is_some())
    }

    pub fn insert(&mut self, value: &str) {
        self.add(value, value.len() >= SHORTEST_UNMISTAKABLE);
    }

    fn add(&mut self, value: &str, is_embedded: bool) {
        let known = if is_embedded { &self.embedded } else { &self.all };
        if !value.is_empty() && !known.contains(value) {
            let spellings = spellings::of(value);
            self.embedded.extend(spellings.iter().filter(|_| is_embedded).cloned());
            self.all.extend(spellings);
        }
    }

    /// For readers outside the team. A key can have any name, so they see only tuning variables and plain settings.
    pub fn withhold<'a>(
        &mut self,
        variables: impl IntoIterator<Item = (&'a String, &'a String)>,
        is_tuning: impl Fn(&str) -> bool,
    ) {
        for (name, value) in variables {
            let is_small_number = value.len() < 8 && value.parse::<f64>().is_ok();
            if !is_small_number && !["true", "false", MASK].contains(&value.as_str()) && !is_tuning(name) {
                self.insert(value);
            }
        }
    }

    pub fn collect(&mut self, dialect: Dialect<'_>, launch: &Launch) {
        let flags = dialect.args(launch);
        let flags =
            flags.iter().flat_map(|arg| arg.values.iter().map(|value| (arg.key.as_ref().unwrap_or(&arg.name), value)));
        for (name, value) in launch.env.iter().chain(flags) {
            if self.is_new(&format!("{name}="), value) && is_key(name, value) {
                self.insert(value);
            }
        }
        for file in launch.files.values() {
            match file {
                File::Config(content) => self.collect_config(content),
                File::Text { text, .. } => self.collect_within(text),
                File::Bundle { .. } => {}
            }
        }
        for tokens in launch.runtime_tokens() {
            self.collect_config(&tokens.into());
        }
        launch.texts().for_each(|text| self.collect_within(text));
        launch.build.iter().for_each(|build| self.collect_config(&serde_json::json!([build.argv, build.env])));
    }

    fn is_new(&mut self, name: &str, text: &str) -> bool {
        text.len() < LONG_TEXT_BYTES || self.searched.insert((name.to_owned(), text.to_owned()))
    }

    fn collect_within(&mut self, text: &str) {
        // The value of `--flag=key` is a whole one.
        let joined = text.split_once('=').filter(|(flag, value)| flag.starts_with('-') && self.all.contains(*value));
        if joined.is_some() || self.all.contains(text) || !self.is_new("", text) {
            return;
        }
        keys::within(text).for_each(|key| self.add(key, true));
        if let Some(json) = text.find('{').and_then(|start| serde_json::from_str(&text[start..]).ok()) {
            self.collect_json(&json, true);
        }
    }

    /// A config file, or any other document.
    pub fn collect_config(&mut self, config: &Value) {
        self.collect_json(config, false);
    }

    fn collect_json(&mut self, json: &Value, is_embedded: bool) {
        let mut take = |name: &str, value: &str| match is_key(name, value) {
            true if is_embedded => self.add(value, true),
            true => self.insert(value),
            false => {}
        };
        match json {
            Value::String(text) => self.collect_within(text),
            // It may be the tokens of a command.
            Value::Array(items) => {
                let tokens = || items.iter().filter_map(Value::as_str);
                let flags =
                    tokens().tuple_windows().filter(|(flag, it)| flag.starts_with('-') && !it.starts_with("--"));
                let assigned = tokens().filter_map(|it| it.split_once('=')).filter(|(name, _)| is_variable_name(name));
                flags.chain(assigned).for_each(|(name, value)| take(name, value));
                items.iter().for_each(|item| self.collect_json(item, is_embedded));
            }
            Value::Object(entries) => {
                for (name, value) in entries {
                    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                    items.iter().filter_map(Value::as_str).for_each(|text| take(name, text));
                }
                entries.values().for_each(|value| self.collect_json(value, is_embedded));
            }
            _ => {}
        }
    }

    /// Gives the baseline's keys the plain names, so that another key has another name in every launch.
    /// `taken` are the names of the spec's own `secrets`.
    pub fn name_keys(&mut self, baseline: &Deployment, taken: &[String]) {
        let mut names = KeyNames::default();
        taken.iter().filter(|name| name.starts_with(ENGINE_KEY)).for_each(|name| drop(names.placeholder(name, "")));
        baseline.launches().for_each(|launch| drop(self.replace_keys(launch, &mut names)));
        self.names = names;
    }

    /// With `{secrets.NAME}` for each key, which [`Launch::print`] shows as `***` or reads from a variable.
    pub fn mask_launch(&self, launch: &Launch) -> Launch {
        if self.is_empty() { launch.clone() } else { self.replace_keys(launch, &mut self.names.clone()) }
    }

    /// Each part as by [`Self::mask_launch`]. A key has the same name in all.
    pub fn mask_deployment(&self, deployment: &Deployment) -> Deployment {
        let (mut masked, mut names) = (deployment.clone(), self.names.clone());
        masked.parts_mut().for_each(|part| part.launch = self.replace_keys(&part.launch, &mut names));
        masked
    }

    /// Whole values where it can, so that a key which is also a word in a path leaves the path alone.
    fn replace_keys(&self, launch: &Launch, names: &mut KeyNames) -> Launch {
        let mut launch = launch.clone();
        let (mut keys, others): (Environment, _) =
            std::mem::take(&mut launch.env).into_iter().partition(|(name, it)| self.holds(name, it));
        keys.iter_mut().for_each(|(name, key)| *key = names.placeholder(name, key));
        let (argv, mut flag) = (std::mem::take(&mut launch.argv), "");
        let mut placeholder = |key: &str| names.placeholder(ENGINE_KEY, key);
        let argv = Vec::from_iter(argv.iter().map(|token| {
            let masked = self.replace_in(flag, token, &mut placeholder);
            flag = if token.starts_with('-') { token } else { flag };
            masked
        }));
        let env = others.into_iter().map(|(name, it)| (name.clone(), self.replace_in(&name, &it, &mut placeholder)));
        let env = env.chain(keys).collect();
        // Elsewhere a text comes without its name, so any that equals a key is taken for one.
        Launch { argv, env, ..launch.map_every_text(|text| self.replace_in("api_key", text, &mut placeholder)) }
    }

    /// Whether this is a key. One such as `dummy` or `vllm` is only where its name says so.
    fn holds(&self, name: &str, value: &str) -> bool {
        self.all.contains(value) && (!is_a_plain_word(value) || is_key(name, value))
    }

    /// `name` is the flag or variable that `text` is the value of.
    fn replace_in(&self, name: &str, text: &str, mut placeholder: impl FnMut(&str) -> String) -> String {
        match text.split_once('=') {
            _ if self.holds(name, text) => placeholder(text),
            Some((name, value)) if self.holds(name, value) => format!("{name}={}", placeholder(value)),
            _ => {
                let is_meant = |key: &&String| !is_a_plain_word(key) || keys::within(text).any(|own| own == *key);
                let places = self.embedded.iter().filter(is_meant).flat_map(|key| spellings::places(text, key));
                spellings::replace(text, places, &mut placeholder)
            }
        }
    }

    /// It may be a whole text or one line of it.
    pub fn mask(&self, text: &str) -> String {
        let whole = self.all.iter().flat_map(|spelling| spellings::places(text, spelling));
        let is_shortened = text.contains('…');
        let cut = self.all.iter().filter(|_| is_shortened).flat_map(|spelling| spellings::remnants(text, spelling));
        spellings::replace(text, whole.chain(cut), |_| MASK.to_owned())
    }

    /// How much of a line's start can be masked without the rest, which is yet to come. No secret crosses that cut.
    pub fn safe_cut(&self, line: &[u8]) -> usize {
        let cut = line.len().saturating_sub(self.all.iter().map(String::len).max().unwrap_or(1));
        // A character is kept whole too.
        let cut =
            (cut.saturating_sub(3)..=cut).rfind(|&at| line.get(at).is_none_or(|it| it & 0xC0 != 0x80)).unwrap_or(cut);
        let ends = self.all.iter().flat_map(|spelling| {
            let starts = (cut + 1).saturating_sub(spelling.len())..cut;
            starts.filter(|&at| line[at..].starts_with(spelling.as_bytes())).map(|at| at + spelling.len())
        });
        ends.max().unwrap_or(cut)
    }

    /// `value` with the secrets masked in every text that it holds.
    pub fn mask_all<T: Serialize + DeserializeOwned>(&self, value: T) -> T {
        if self.all.is_empty() {
            return value;
        }
        let mut json = serde_json::to_value(&value).expect("warmlap's own types serialise");
        self.mask_json(&mut json, false);
        serde_json::from_value(json).expect("masking changes only free text")
    }

    fn mask_json(&self, value: &mut Value, is_free_text: bool) {
        match value {
            Value::String(text) if is_free_text => *text = self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item, is_free_text)),
            Value::Object(entries) => {
                for (key, item) in entries {
                    self.mask_json(item, is_free_text || FREE_TEXT.split_whitespace().any(|free| free == key));
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{dialect, launch};

    #[test]
    fn finds_keys_within_json_shell_lines_and_nested_configs() {
        let mut launch = launch(
            r#"TOKEN=bare-key HTTPS_PROXY=http://me:url-key@proxy:3128/a@b vllm serve M --hf-overrides='{"a": {"api_key": "json-key", "eos_token": "</s>"}}' --x 'HF_TOKEN=line-key run'"#,
        );
        launch
            .files
            .insert("config".to_owned(), File::Config(serde_json::json!({"auth": [{"password": "nested-key"}]})));
        let mut secrets = Secrets::default();
        secrets.collect(dialect("vllm"), &launch);
        let command = secrets.mask_launch(&launch).starred().script();
        assert!(
            !command.contains("-key") && command.contains("</s>") && command.contains("me:***@proxy:3128/a@b"),
            "{command}"
        );
    }

    #[test]
    fn masks_keys_and_leaves_token_counts_alone() {
        let launch = launch(
            "HF_TOKEN=hf_abcdef X_PER_TOKEN=1 my_secret=pw vllm serve abc1 --api-key=abc --max-num-batched-tokens 8192",
        );
        let mut secrets = Secrets::default();
        secrets.collect(dialect("vllm"), &launch);
        let printed = secrets.mask_launch(&launch).print();
        assert_eq!(
            printed.command.replace(":?", ""),
            r#"HF_TOKEN="${HF_TOKEN}" X_PER_TOKEN=1 my_secret="${my_secret}" vllm serve abc1 --api-key="${ENGINE_KEY}" --max-num-batched-tokens 8192"#
        );
        assert_eq!(printed.argv[3], "--api-key=***");
        assert_eq!([&printed.env["HF_TOKEN"], &printed.env["my_secret"]], ["***", "***"]);
    }

    #[test]
    fn a_secret_is_masked_line_by_line_escaped_and_cut_short() {
        let mut secrets = Secrets::default();
        secrets.insert("first-é\"line\nsecond'line\n");
        secrets.insert("line-and-more");
        for (text, masked) in [
            ("key: first-é\"line", "key: ***"),
            ("second'line, then", "***, then"),
            (r#"{"key": "first-\u00e9\"line\nsecond'line\n"}"#, r#"{"key": "***"}"#),
            (r#"key='first-é"line\nsecond\'line\n'"#, "key='***'"),
            (r#""{\"key\": \"first-é\\\"line\"}""#, r#""{\"key\": \"***\"}""#),
            ("?key=second%27line", "?key=***"),
            ("second'line-and-more", "***"),
            ("it said secon…", "it said ***…"),
            ("a second line…", "a second ***…"),
            ("a second, then…", "a second, then…"),
        ] {
            assert_eq!(secrets.mask(text), masked);
        }
    }

    #[test]
    fn different_keys_get_different_names() {
        let [baseline, other] = ["one", "two"]
            .map(|key| launch(&format!("ENGINE_KEY={key}-of-env vllm serve a***b --api-key {key} shared {key}")));
        let mut secrets = Secrets::default();
        [&other, &baseline].iter().for_each(|launch| secrets.collect(dialect("vllm"), launch));
        secrets.name_keys(&Deployment::plain(baseline.clone(), 1), &[]);
        let shown = |launch| {
            let masked = secrets.mask_launch(launch);
            masked.env.values().chain(&masked.argv[2..]).join(" ").replace("secrets.ENGINE_", "")
        };
        assert_eq!(shown(&baseline), "{KEY} a***b --api-key {KEY_2} {KEY_3} {KEY_2}");
        assert_eq!(shown(&other), "{KEY_4} a***b --api-key {KEY_5} {KEY_3} {KEY_5}");
    }

    #[test]
    fn a_key_that_is_a_plain_word_is_masked_only_where_it_is_given() {
        let own =
            launch("A=dummy vllm serve /m/secret-7b --api-key vllm dummy --load-format dummy --x a=b,api_key=secret");
        let mut secrets = Secrets::default();
        secrets.collect(dialect("vllm"), &own);
        assert_eq!(
            secrets.mask_launch(&own).starred().script(),
            "A=dummy vllm serve /m/secret-7b --api-key '***' '***' --load-format dummy --x 'a=b,api_key=***'"
        );
    }
}
