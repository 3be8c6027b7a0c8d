//! What a launch means to its engine, whatever the spelling and the order.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use super::args::Arg;
use super::command::Launch;
use super::container::Container;
use super::dialect::Dialect;
use super::engine::{Arity, Engine, Flag, Repetition, ValueKind};
use super::json;
use crate::base::digest::Digest;
use crate::base::document::plain_text;

#[derive(Serialize)]
pub struct Meaning<'a> {
    #[serde(skip)]
    pub(super) engine: &'a Engine,
    #[serde(skip)]
    whole_env: BTreeMap<String, String>,
    #[serde(skip)]
    whole_config: Value,
    /// The flags whose config keys are set on the command line, as by `--set KEY=VALUE`.
    #[serde(skip)]
    keyed_flags: BTreeMap<String, Value>,
    head: Vec<String>,
    positionals: Vec<String>,
    /// Effective values by flag name, whether from the command, a variable or the config file.
    flags: BTreeMap<String, Value>,
    /// The variables and config keys that stand for no flag.
    env: BTreeMap<String, String>,
    config: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    folder: Option<String>,
    container: Option<Value>,
    bundles: Vec<Digest>,
    instances: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    build: Option<Digest>,
}

impl Meaning<'_> {
    /// Each flag, variable and key of the config file, with its value.
    pub(super) fn settings(&self) -> Vec<String> {
        let values = self.flags.iter().chain(self.config.as_object().into_iter().flatten());
        let variables = self.env.iter().map(|(name, value)| format!("{name}={value}"));
        values.map(|(name, value)| format!("{name}={value}")).chain(variables).collect()
    }
}

impl<'a> Dialect<'a> {
    pub fn meaning(&self, launch: &Launch) -> Meaning<'a> {
        let engine = self.engine;
        let mut pinned = launch.map_texts(|text| launch.pin_files(text));
        pinned.env.extend(launch.takes_from(self.settings_around(launch)));
        let args = self.args(&pinned);
        let (positionals, named): (Vec<_>, Vec<_>) = args.iter().partition(|arg| arg.is_positional());
        let occurrences = named.into_iter().into_group_map_by(|arg| arg.name.clone()).into_iter();
        let mut flags = BTreeMap::from_iter(occurrences.map(|(name, all)| (name, effective_value(engine, &all))));
        let mut positionals = positionals.iter().map(|arg| arg.tokens.concat()).collect_vec();
        if let Some(flag) = engine.grammar.positional.as_ref().filter(|_| !positionals.is_empty()) {
            flags.insert(engine.flag_name(flag), positionals.remove(0).into());
        }

        let whole_config = self.config(launch).cloned();
        if let Some(flag) = engine.config.flag.as_ref().filter(|_| whole_config.is_some()) {
            flags.remove(&engine.flag_name(flag));
        }
        let mut whole_config = whole_config.unwrap_or_else(|| Value::Object(Default::default()));
        let (mut env, mut config) = (pinned.env.clone(), whole_config.clone());
        for flag in engine.flags.iter() {
            let from_env = flag.variable.as_ref().and_then(|name| env.remove(name)).map(Value::from);
            if let Some(value) = from_env.or(self.take_config_flag(&mut config, flag.name())) {
                flags.entry(flag.name().to_owned()).or_insert_with(|| setting_value(engine, flag, value));
            }
        }

        let mut keyed_flags = BTreeMap::new();
        for (key, text) in args.iter().filter(|arg| arg.repetition() == Some(Repetition::Keyed)).map(split_keyed) {
            json::set_dotted(&mut whole_config, &key, &text);
            keyed_flags.extend(self.flag_for_key(&key).zip(json::get(&whole_config, &key).cloned()));
        }

        Meaning {
            engine,
            head: engine.head(&pinned.argv).to_vec(),
            container: pinned.container.as_ref().map(Container::meaning),
            folder: pinned.folder,
            whole_env: pinned.env,
            whole_config,
            keyed_flags,
            positionals,
            flags,
            env,
            config,
            bundles: launch.bundles().cloned().sorted().collect(),
            instances: None,
            build: launch.build.as_ref().map(|build| build.digest()),
        }
    }

    /// Equal for launches that mean the same. Recipes keep it, so what goes into it never changes.
    pub(super) fn digest(&self, launch: &Launch, instances: Option<u32>) -> Digest {
        let mut meaning = Meaning { instances, ..self.meaning(launch) };
        for flag in self.engine.roles.set_by_job() {
            meaning.flags.remove(&self.engine.flag_name(flag));
        }
        // What it would inherit anyway is left out, so that saying it again changes nothing.
        if !self.settings_around(launch).is_empty() {
            let given = self.meaning(&Launch { container: launch.container.clone(), ..Launch::default() });
            meaning.env.retain(|name, value| given.env.get(name) != Some(value));
            meaning.flags.retain(|name, value| given.flags.get(name) != Some(value));
        }
        Digest::of(&meaning)
    }
}

impl Meaning<'_> {
    /// The effective value of a flag in any spelling, or of one dotted key in it.
    pub fn flag(&self, spelling: &str) -> Option<&Value> {
        let (spelling, key) = spelling.split_once('.').map_or((spelling, None), |(flag, key)| (flag, Some(key)));
        let name = self.engine.flag_name(spelling);
        let value = self.keyed_flags.get(&name).or_else(|| self.flags.get(&name))?;
        match (key, value, self.engine.resolve(spelling)) {
            (Some(key), _, _) => json::get(value, key),
            (None, Value::Bool(true), Some((_, true))) => Some(&Value::Bool(false)),
            (None, Value::Bool(false), Some((_, true))) => Some(&Value::Bool(true)),
            _ => Some(value),
        }
    }

    /// A flag's value as text; of several values, the first.
    pub fn text(&self, spelling: &str) -> Option<String> {
        let mut value = self.flag(spelling)?;
        while let Value::Array(items) = value {
            value = items.first()?;
        }
        Some(plain_text(value))
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.whole_env.get(name).map(String::as_str)
    }

    pub fn config_key(&self, path: &str) -> Option<&Value> {
        json::get(&self.whole_config, path)
    }

    pub fn model(&self) -> Option<String> {
        self.engine.roles.model.iter().find_map(|flag| self.text(flag))
    }
}

/// What the engine makes of all occurrences of one flag.
pub(super) fn effective_value(engine: &Engine, occurrences: &[&Arg<'_>]) -> Value {
    // Dotted keys merge per spelling, and the last such group replaces everything else.
    let mut dotted: IndexMap<String, Value> = IndexMap::new();
    for (arg, key) in occurrences.iter().filter_map(|arg| Some((arg, arg.key.as_ref()?))) {
        json::set_dotted(dotted.entry(engine.normalise(&arg.spelling)).or_default(), key, &arg.values.concat());
    }
    if let Some((_, merged)) = dotted.pop() {
        return merged;
    }
    let mut values = occurrences.iter().map(|arg| occurrence_value(engine, arg));
    match occurrences.first().and_then(|arg| arg.flag).map(|flag| flag.repetition) {
        Some(Repetition::LastWins) => values.next_back().unwrap_or_default(),
        Some(Repetition::Keyed) => occurrences.iter().map(|arg| split_keyed(arg)).collect(),
        // Nothing says that an unknown flag does not accumulate.
        None if occurrences.len() == 1 => values.next().unwrap_or_default(),
        Some(Repetition::Accumulates) | None => values.map(|value| Value::from([value])).collect(),
    }
}

pub(super) fn split_keyed(arg: &Arg<'_>) -> (String, String) {
    let text = arg.values.concat();
    let (key, value) = text.split_once('=').unwrap_or((&text, ""));
    (key.to_owned(), value.to_owned())
}

fn occurrence_value(engine: &Engine, arg: &Arg<'_>) -> Value {
    let kind = arg.flag.map_or(ValueKind::Text, |flag| flag.kind);
    match arg.values.as_slice() {
        [] => Value::Bool(!arg.is_negated),
        [value] if arg.flag.is_none_or(|flag| flag.arity != Arity::Many) => typed_value(engine, kind, value),
        values => values.iter().map(|value| typed_value(engine, kind, value)).collect(),
    }
}

/// The value of a flag that a variable or a config key sets.
fn setting_value(engine: &Engine, flag: &Flag, value: Value) -> Value {
    let typed = |value: &Value| typed_value(engine, flag.kind, &plain_text(value));
    match value {
        Value::String(text) if flag.is_switch() => ["1", "true", "on", "enabled"].contains(&text.as_str()).into(),
        Value::Array(items) if flag.arity == Arity::Many => items.iter().map(typed).collect(),
        Value::String(_) | Value::Number(_) if flag.arity == Arity::Many => [typed(&value)].into(),
        Value::String(_) | Value::Number(_) => typed(&value),
        other => other,
    }
}

pub(super) fn parse_json(engine: &Engine, text: &str) -> Option<Value> {
    if engine.grammar.dotted_keys { json::parse_with_sizes(text) } else { serde_json::from_str(text).ok() }
}

fn typed_value(engine: &Engine, kind: ValueKind, text: &str) -> Value {
    let typed = match kind {
        ValueKind::Text => None,
        ValueKind::Number => json::parse_number(text),
        ValueKind::Size => json::parse_size(text),
        ValueKind::Json => parse_json(engine, text),
    };
    typed.unwrap_or_else(|| text.into())
}

#[cfg(test)]
mod tests {
    use crate::base::node::GpuNeed;
    use crate::testing::{dialect, launch, recognised};

    fn is_same(a: &str, b: &str) -> bool {
        recognised(a).digest(&launch(a), None) == recognised(a).digest(&launch(b), None)
    }

    #[test]
    fn spelling_and_order_do_not_change_the_digest() {
        for (a, b) in [
            ("vllm serve M -tp 2 --seed 1", "vllm serve --seed=1 --tensor_parallel_size=2 --model M --port 1"),
            ("vllm serve M -tp 4", "vllm serve M -tp 2 --tensor-parallel-size 4"),
            ("vllm serve M --max-model-len 8K -O3", "vllm serve M --max-model-len 8192 --optimization-level 3"),
            ("vllm serve M --gpu-memory-utilization 0.90", "vllm serve M --gpu-memory-utilization .9"),
            (r#"vllm serve M -cc '{"a": 1, "b": {"c": "x"}}'"#, "vllm serve M -cc.b.c=x -cc.a 1"),
            (r#"vllm serve M -cc '{"lost": 1}' -cc.a 1"#, "vllm serve M -cc.a 1"),
            ("vllm serve M --enforce-eager --no-enforce-eager", "vllm serve M --no-enforce-eager"),
            ("sglang serve M --tp 8", "sglang serve --model-path M --tensor-parallel-size 8"),
            ("LLAMA_ARG_CTX_SIZE=64 llama-server", "LLAMA_ARG_CTX_SIZE=1 llama-server --ctx_size 64"),
            ("trtllm-serve M --set a=1 --set b=2", "trtllm-serve --set b=2 --set a=0 --set a=1 M"),
        ] {
            assert!(is_same(a, b), "{a} | {b}");
        }
    }

    #[test]
    fn any_change_of_meaning_changes_the_digest() {
        for (a, b) in [
            ("vllm serve M -tp 1 -pp 2", "vllm serve M -tp 2 -pp 1"),
            ("vllm serve M --max-model-len 8k", "vllm serve M --max-model-len 8K"),
            ("vllm serve M --served-model-name 1.0", "vllm serve M --served-model-name 1"),
            ("vllm serve M --served-model-name a b", "vllm serve M --served-model-name b a"),
            ("vllm serve M --middleware a --middleware b", "vllm serve M --middleware b"),
            ("vllm serve M --unknown a --unknown b", "vllm serve M --unknown a b"),
            ("vllm serve M", "A= vllm serve M"),
            ("llama-server -ot a=CPU -ot b=CUDA0", "llama-server -ot b=CUDA0 -ot a=CPU"),
        ] {
            assert!(!is_same(a, b), "{a} | {b}");
        }
    }

    #[test]
    fn counts_gpus_by_each_engines_rule() {
        for (line, count) in [
            ("vllm serve M", 1),
            ("vllm serve M -tp 2 -dp 4", 8),
            ("sglang serve M --tp 2 --dp 4", 8),
            ("sglang serve M --tp 8 --dp 8 --enable-dp-attention", 8),
            ("python -m atom.entrypoints.openai_server -tp 4", 4),
            ("trtllm-serve M --tp_size 4 --pp_size 2 --ep_size 4", 8),
            ("llama-server -ngl 0", 0),
            ("trtllm-serve M --set tensor_parallel_size=4 --pp_size 2", 8),
            ("sglang serve M --tp 8 --attn-dp-size 8", 8),
            ("llama-server -ts 3,1", 2),
            ("llama serve -ts 3/1", 2),
            ("llama-server -dev CUDA0", 1),
            ("llama-server -dev CUDA1", 2),
            ("llama-server -dev ROCm0,ROCm1 -devd ROCm3", 4),
        ] {
            assert_eq!(recognised(line).meaning(&launch(line)).gpus(), GpuNeed::Count(count), "{line}");
        }
        assert_eq!(dialect("llama-cpp").meaning(&launch("llama-server")).gpus(), GpuNeed::All);
        assert_eq!(dialect("custom").meaning(&launch("serve -tp 8")).gpus(), GpuNeed::Count(0));
    }
}
