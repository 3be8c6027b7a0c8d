//! Keeps an untrusted edit to tuning: plain values for flags and variables that load, open and expose nothing.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::launch::{Dialect, Edit, Launch};
use crate::planner::Situation;
use crate::spec::Spec;

/// In a name, these speak of code, files, other models, the network or access.
const OUT_OF_BOUNDS: &[&str] = &[
    "adapter",
    "adapters",
    "agent",
    "allow",
    "allowed",
    "auth",
    "class",
    "cls",
    "code",
    "connector",
    "cors",
    "default",
    "dir",
    "directory",
    "docker",
    "download",
    "dump",
    "endpoint",
    "exec",
    "extension",
    "file",
    "files",
    "fim",
    "folder",
    "hf",
    "home",
    "image",
    "lib",
    "library",
    "load",
    "loader",
    "log",
    "lora",
    "mcp",
    "middleware",
    "mmproj",
    "model",
    "models",
    "module",
    "override",
    "overrides",
    "path",
    "paths",
    "plugin",
    "plugins",
    "preload",
    "proxy",
    "remote",
    "repo",
    "revision",
    "template",
    "tokenizer",
    "tools",
];

/// These are out of bounds even with a number for a value.
const NEVER: &[&str] = &[
    "addr", "address", "api_key", "devices", "host", "ip", "password", "port", "rpc", "secret", "ssl", "trust", "uri",
    "url", "insecure", "dev",
];

pub struct Guard<'a> {
    spec: &'a Spec,
    /// What the installed engine's help lists, if only those flags will do.
    listed: Option<BTreeSet<String>>,
    variables: BTreeSet<String>,
    prefixes: &'a [String],
}

fn is_number(text: &str) -> bool {
    text.split(',').all(|part| crate::spec::number_of(part).is_some())
}

fn check_name(name: &str, has_only_numbers: bool) -> Result<(), String> {
    let words = format!("_{}_", name.to_lowercase().replace(['-', '.'], "_"));
    let mut barred = NEVER.iter().chain(OUT_OF_BOUNDS.iter().filter(|_| !has_only_numbers));
    match barred.any(|word| words.contains(&format!("_{word}_"))) || words.ends_with("_token_") {
        true => Err(format!("{name} is no tuning setting")),
        false => Ok(()),
    }
}

/// A word, a number or a list of them. With a slash it could be a path, and with a dot a file, a module or a host.
fn check_text(name: &str, text: &str) -> Result<(), String> {
    let is_word = text.len() <= 200 && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+,".contains(c));
    check_name(name, is_number(text))?;
    if is_word || is_number(text) { Ok(()) } else { Err(format!("the value of {name} is no plain word or number")) }
}

fn check_json(name: &str, value: &Value) -> Result<(), String> {
    match value {
        Value::Object(entries) => {
            check_name(name, false).and(entries.iter().try_for_each(|(key, item)| check_json(key, item)))
        }
        Value::Array(items) => items.iter().try_for_each(|item| check_json(name, item)),
        scalar => check_text(name, &crate::document::plain_text(scalar)),
    }
}

impl<'a> Guard<'a> {
    /// Any flag that the engine's description knows, and any variable of the engine's own.
    pub fn for_recipes(spec: &'a Spec) -> Self {
        let playbook = spec.engine.playbook.values().flatten().flat_map(|idea| idea.env.keys());
        let own = spec.ideas.iter().filter(|idea| idea.position.is_some()).flat_map(|idea| idea.edit.env.keys());
        Self {
            spec,
            listed: None,
            variables: playbook.chain(own).cloned().collect(),
            prefixes: &spec.engine.env_prefixes,
        }
    }

    /// Only the flags in the installed engine's help, and the variables of the playbook and the space.
    pub fn for_advisor(situation: &Situation<'a>) -> Self {
        let probe = situation.probe_of(&situation.spec.baseline).and_then(|result| result.probe.as_ref());
        Self {
            listed: Some(probe.and_then(|probe| probe.flags.clone()).unwrap_or_default()),
            prefixes: &[],
            ..Self::for_recipes(situation.spec)
        }
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = &String> {
        self.variables.iter()
    }

    /// The listed flags that some value could make acceptable.
    pub(super) fn flags(&self) -> impl Iterator<Item = &String> {
        let takes_numbers = |flag: &str| self.spec.engine.resolve(flag).is_some_and(|(known, _)| known.takes_numbers());
        self.listed.iter().flatten().filter(move |flag| {
            flag.starts_with("--") && *flag != "--help" && self.check_flag(flag, takes_numbers(flag)).is_ok()
        })
    }

    fn check_flag(&self, spelling: &str, has_only_numbers: bool) -> Result<(), String> {
        let (engine, roles) = (&self.spec.engine, &self.spec.engine.roles);
        let mut reserved = roles
            .set_by_job()
            .chain(&roles.model)
            .chain(&roles.api_key)
            .chain(&roles.path_prefix)
            .chain(&engine.config.flag);
        if reserved.any(|flag| engine.flag_name(flag) == engine.flag_name(spelling)) {
            return Err(format!("{spelling} is no tuning setting"));
        }
        // A short alias or an abbreviation hides what a flag is for.
        let known = engine.resolve(spelling).map(|(flag, _)| flag);
        known
            .iter()
            .flat_map(|flag| &flag.spellings)
            .map(String::as_str)
            .chain([spelling])
            .try_for_each(|name| check_name(name, has_only_numbers))
    }

    pub fn check(&self, edit: &Edit) -> Result<(), String> {
        let engine = &self.spec.engine;
        if !edit.is_portable() {
            return Err("it needs a command, an image or a file".to_owned());
        }
        let head = engine.head(&self.spec.baseline.argv);
        for arg in Dialect::new(engine).args(&Launch { argv: [head, &edit.add].concat(), ..Launch::default() }) {
            let is_known = match &self.listed {
                Some(listed) => {
                    listed.contains(&engine.normalise(&arg.spelling))
                        && (arg.flag.is_some() || arg.spelling.starts_with("--"))
                }
                None => arg.flag.is_some() || engine.flags.iter().next().is_none() && arg.spelling.starts_with("--"),
            };
            if arg.is_positional() || !is_known {
                return Err(format!(
                    "the engine lists no flag {}",
                    arg.values.first().filter(|_| arg.is_positional()).unwrap_or(&arg.spelling)
                ));
            }
            self.check_flag(
                &arg.spelling,
                arg.key.is_none() && !arg.values.is_empty() && arg.values.iter().all(|value| is_number(value)),
            )?;
            let name = arg.key.as_ref().unwrap_or(&arg.spelling);
            for value in &arg.values {
                let json = serde_json::from_str(value).ok().filter(|json: &Value| json.is_object() || json.is_array());
                json.map_or_else(|| check_text(name, value), |json| check_json(name, &json))?;
            }
        }
        let is_tuning = |name: &String| {
            self.variables.contains(name) || self.prefixes.iter().any(|prefix| name.starts_with(prefix))
        };
        if let Some(name) = edit.env.keys().chain(&edit.unset).find(|name| !is_tuning(name)) {
            return Err(format!("{name} is no tuning variable that warmlap knows"));
        }
        edit.env.iter().try_for_each(|(name, value)| {
            check_text(name, value).and(check_name(name, self.variables.contains(name)))
        })?;
        edit.config.iter().try_for_each(|(key, value)| check_json(key, value))?;
        edit.remove.iter().try_for_each(|flag| self.check_flag(flag, true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::Document;
    use crate::engine::Catalog;

    fn passes(command: &str, edit: &str) -> bool {
        let spec = Spec::from_document(&serde_json::json!({"command": command}).into(), Catalog::built_in()).unwrap();
        Guard::for_recipes(&spec).check(&Document::parse(edit).unwrap().read().unwrap()).is_ok()
    }

    #[test]
    fn tuning_passes_and_loading_opening_or_exposing_does_not() {
        for edit in [
            "add: [--max-model-len, '8192', --gpu-memory-utilization, '0.95', --kv-cache-dtype, fp8]",
            r#"add: [--speculative-config, '{"method": "mtp", "num_speculative_tokens": 2}']"#,
            "{remove: [--enforce-eager], env: {NCCL_PROTO: LL}}",
        ] {
            assert!(passes("vllm serve M", edit), "{edit}");
        }
        for edit in [
            "add: [other-model]",
            "add: [--model, other]",
            "add: [--trust-remote-code]",
            "add: [--trust-rem]",
            "add: [--worker-cls, evil.Worker]",
            "add: [--host, '0']",
            "add: [--load-format, dummy]",
            "add: [--speculative-config.model, other]",
            r#"add: [--speculative-config, '{"model": "other"}']"#,
            "add: [--attention-backend, evil.Backend]",
            "add: [--kv-cache-dtype, '{files.x}']",
            "remove: [--api-key]",
            "env: {LD_PRELOAD: x}",
            "env: {VLLM_PLUGINS: x}",
            "env: {VLLM_ALLOW_RUNTIME_LORA_UPDATING: '1'}",
            "image: other",
        ] {
            assert!(!passes("vllm serve M", edit), "{edit}");
        }
        assert!(passes("llama-server -m M", "add: [-fa, 'on']") && !passes("llama-server -m M", "add: [-md, other]"));
    }
}
