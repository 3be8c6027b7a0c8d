//! Keeps an untrusted edit to tuning: plain values for flags and variables that load, open and expose nothing.

use std::collections::BTreeSet;

use serde_json::Value;

use super::gpus::check_total;
use super::resolved::Spec;
use super::setting_names::Name;
use super::space::number_of;
use crate::launch::engine::Flag;
use crate::launch::{Dialect, Edit, Launch};

pub struct Guard<'a> {
    spec: &'a Spec,
    /// What the installed engine's help lists, if only those flags will do.
    listed: Option<BTreeSet<String>>,
    /// The flags and variables that the playbook or the space sets, which are tuning whatever their names.
    tuned_flags: BTreeSet<String>,
    tuned_variables: BTreeSet<String>,
    prefixes: &'a [String],
    /// Why the baseline failed. A flag that this names may be removed.
    complaint: String,
}

fn is_number(text: &str) -> bool {
    text.split(',').all(|part| number_of(part).is_some())
}

fn no_tuning(name: &str) -> String {
    format!("{name} is not a performance setting")
}

/// A word, a number or a list of them. With a slash it could be a path, and with a dot a file, a module or a host.
fn check_text(name: &str, text: &str) -> Result<(), String> {
    let is_word = text.len() <= 200 && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+,".contains(c));
    if is_word || is_number(text) { Ok(()) } else { Err(format!("the value of {name} is not a plain word or number")) }
}

/// A key within a tuning setting.
fn check_key(key: &str, value: &Value) -> Result<(), String> {
    let is_number = match value {
        Value::Array(items) => return items.iter().try_for_each(|item| check_key(key, item)),
        Value::Object(entries) => entries.iter().try_for_each(|(key, item)| check_key(key, item)).map(|()| false)?,
        scalar => {
            let text = crate::base::document::plain_text(scalar);
            check_text(key, &text).map(|()| is_number(&text))?
        }
    };
    if Name::of([key]).is_harmless(is_number) { Ok(()) } else { Err(no_tuning(key)) }
}

impl<'a> Guard<'a> {
    /// Flags are looked up in the engine's description, and a variable may also be a tuning one with the engine's prefixes.
    pub fn for_recipes(spec: &'a Spec) -> Self {
        let playbook = || spec.engine.playbook.values().flatten();
        let space = || spec.ideas.iter().filter(|idea| idea.position.is_some()).map(|idea| &idea.edit);
        let of_playbook =
            playbook().flat_map(|idea| idea.add.iter().map(ToString::to_string).chain(idea.remove.clone()));
        let tokens = of_playbook.chain(space().flat_map(|edit| [&edit.add[..], &edit.remove].concat()));
        let flags = tokens.filter(|token| token.starts_with('-')).map(|flag| spec.engine.flag_name(&flag));
        let variables = playbook().flat_map(|idea| idea.env.keys().chain(&idea.unset));
        let tuned_variables = variables.chain(space().flat_map(|edit| edit.env.keys())).cloned().collect();
        let (tuned_flags, prefixes) = (flags.collect(), &spec.engine.env_prefixes);
        Self { spec, listed: None, tuned_flags, tuned_variables, prefixes, complaint: String::new() }
    }

    /// Only the flags in the installed engine's help, and the variables of the playbook and the space.
    pub fn for_advisor(spec: &'a Spec, listed: BTreeSet<String>, complaint: String) -> Self {
        Self { listed: Some(listed), prefixes: &[], complaint, ..Self::for_recipes(spec) }
    }

    pub fn variables(&self) -> impl Iterator<Item = &String> {
        self.tuned_variables.iter()
    }

    /// The listed flags that some value could make acceptable.
    pub fn flags(&self) -> impl Iterator<Item = &String> {
        self.listed.iter().flatten().filter(|flag| flag.starts_with("--") && self.check_flag(flag).is_ok())
    }

    pub fn may_remove(&self, spelling: &str) -> bool {
        let is_blamed =
            self.complaint.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).any(|word| word == spelling);
        let is_unknown = self.spec.engine.resolve(spelling).is_none();
        self.check_flag(spelling).is_ok() || is_blamed && (is_unknown || self.name(spelling).is_harmless(true))
    }

    fn known(&self, spelling: &str) -> Option<&Flag> {
        self.spec.engine.resolve(spelling).map(|(flag, _)| flag)
    }

    fn name(&self, spelling: &str) -> Name {
        Name::of(self.known(spelling).iter().flat_map(|flag| &flag.spellings).map(String::as_str).chain([spelling]))
    }

    fn check_flag(&self, spelling: &str) -> Result<(), String> {
        let (engine, roles) = (&self.spec.engine, &self.spec.engine.roles);
        let (own, name) = (engine.flag_name(spelling), self.name(spelling));
        let reserved = [&roles.api_key, &roles.path_prefix, &engine.config.flag].into_iter().flatten();
        let mut reserved = reserved.chain(roles.set_by_job()).chain(&roles.model);
        // What the proposal gives for a value says nothing: a file can be called `1`.
        let is_number = self.known(spelling).is_some_and(Flag::takes_numbers);
        let is_tuning = is_number || name.speaks_of_tuning() || self.tuned_flags.contains(&own);
        let is_switch = self.known(spelling).is_some_and(Flag::is_switch);
        let is_harmless = name.is_harmless(is_number || is_switch && self.tuned_flags.contains(&own));
        let is_free = reserved.all(|flag| engine.flag_name(flag) != own);
        if is_tuning && is_harmless && is_free { Ok(()) } else { Err(no_tuning(spelling)) }
    }

    pub fn check_variable(&self, variable: &str) -> Result<(), String> {
        let (name, is_tuned) = (Name::of([variable]), self.tuned_variables.contains(variable));
        let is_engines = self.prefixes.iter().any(|prefix| variable.starts_with(prefix));
        let is_tuning = is_tuned || is_engines && name.speaks_of_tuning();
        ensure!(is_tuning && name.is_harmless(is_tuned), "{variable} is not a performance variable that warmlap knows");
        Ok(())
    }

    fn check_added(&self, tokens: &[String]) -> Result<(), String> {
        let engine = &self.spec.engine;
        let head = engine.head(&self.spec.baseline.launch().argv);
        for arg in Dialect::new(engine).args(&Launch { argv: [head, tokens].concat(), ..Launch::default() }) {
            let is_long = arg.spelling.starts_with("--");
            let is_known = match &self.listed {
                Some(listed) => listed.contains(&engine.normalise(&arg.spelling)) && (arg.flag.is_some() || is_long),
                None => arg.flag.is_some() || engine.flags.iter().next().is_none() && is_long,
            };
            let shown = arg.values.first().filter(|_| arg.is_positional()).unwrap_or(&arg.spelling);
            ensure!(is_known && !arg.is_positional(), "the engine lists no flag {shown}");
            self.check_flag(&arg.spelling)?;
            for value in &arg.values {
                let json = serde_json::from_str(value).ok().filter(|json: &Value| json.is_object() || json.is_array());
                match (&arg.key, json) {
                    (Some(key), json) => check_key(key, &json.unwrap_or_else(|| value.as_str().into()))?,
                    (None, Some(json)) => check_key(&arg.spelling, &json)?,
                    (None, None) if self.name(&arg.spelling).is_of_a_config() && !is_number(value) => {
                        bail!("the value of {} is not JSON", arg.spelling)
                    }
                    (None, None) => check_text(&arg.spelling, value)?,
                }
            }
        }
        Ok(())
    }

    pub fn check(&self, edit: &Edit) -> Result<(), String> {
        ensure!(edit.is_portable(), "it needs a command, an image or a file");
        self.check_added(&edit.add)?;
        edit.remove.iter().find(|flag| !self.may_remove(flag)).map_or(Ok(()), |flag| Err(no_tuning(flag)))?;
        edit.env.keys().chain(&edit.unset).try_for_each(|name| self.check_variable(name))?;
        edit.env.iter().try_for_each(|(name, value)| check_text(name, value))?;
        for (key, value) in &edit.config {
            let is_tuned = self.spec.engine.playbook.values().flatten().any(|idea| idea.config.contains_key(key));
            ensure!(is_tuned || Name::of([key.as_str()]).speaks_of_tuning(), "{}", no_tuning(key));
            check_key(key, value)?;
        }
        let dialect = self.spec.dialect();
        // An edit that cannot be applied is refused later, with a better reason.
        let edited = dialect.edited([edit], &self.spec.baseline).ok();
        edited.map_or(Ok(()), |edited| edited.check_size().and_then(|()| check_total(dialect, &edited, self.spec.gpus)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::document::Document;
    use crate::launch::engine::Catalog;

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
            "add: [--tool-server, demo]",
            "add: [--uds, socket]",
            "add: [--logits-processors, evil]",
            "add: [--chat-template, '1']",
            r#"add: [--kv-transfer-config, '{"kv_role": "kv_both"}']"#,
            "add: [--compilation-config, file]",
            "remove: [--middleware]",
            "remove: [--revision]",
            "unset: [VLLM_API_KEY]",
            "env: {VLLM_CACHE_ROOT: here}",
            "env: {VLLM_SERVER_DEV_MODE: '1'}",
            "instances: 100000",
        ] {
            assert!(!passes("vllm serve M", edit), "{edit}");
        }
        assert!(passes("llama-server -m M", "add: [-fa, 'on']"));
        for edit in ["add: [-md, other]", "add: [-lcd, written]", "add: [--control-vector, x]"] {
            assert!(!passes("llama-server -m M", edit), "{edit}");
        }
        for edit in
            ["add: [--enable-custom-logit-processor]", "add: [--delete-ckpt-after-loading]", "add: [--sidecar, x]"]
        {
            assert!(!passes("sglang serve --model-path M", edit), "{edit}");
        }
    }
}
