//! Applies edits to a launch. Whatever an edit does not name stays byte for byte.

use std::collections::BTreeSet;

use serde_json::Value;

use super::args::{self, Arg};
use super::command::Launch;
use super::container::Container;
use super::dialect::Dialect;
use super::edit::Edit;
use super::engine::Repetition;
use super::json;
use super::meaning::{effective_value, split_keyed};
use super::warning::{Doubt, Warning};
use crate::base::document::{Problem, Within};
use crate::base::shell;

pub struct Edited {
    pub launch: Launch,
    pub warnings: Vec<Warning>,
}

/// An edit in progress.
struct Editor<'a> {
    dialect: Dialect<'a>,
    launch: Launch,
    args: Vec<Arg<'a>>,
    config: Value,
    warnings: Vec<Warning>,
}

impl<'a> Dialect<'a> {
    pub fn apply(&self, edit: &Edit, original: &Launch) -> Result<Edited, Problem> {
        let mut launch = original.clone();
        if let Some(command) = &edit.command {
            launch.argv.clone_from(&command.argv);
            launch.env.clone_from(&command.env);
            launch.folder = command.folder.clone().or(launch.folder);
            launch.files.extend(command.files.clone());
            launch.container = command.container.clone().or(launch.container.map(Container::for_another_command));
        }
        launch.set_container(edit.image.as_deref(), &edit.mounts)?;
        launch.files.extend(edit.files.clone());
        if !edit.patches.is_empty() {
            launch.build.get_or_insert_default().add_patches(&edit.patches).within("patch")?;
        }
        launch.expect_log.extend(edit.expect_log.iter().cloned());
        let (inherited, before) = (self.settings_around(&launch), launch);
        let mut launch = before.with_inherited(inherited);

        // The config file comes first, since the rest of the edit applies to whichever file is named.
        let is_config = |arg: &Arg<'_>| self.engine.config_flag().as_ref() == Some(&arg.name);
        let (files, added): (Vec<_>, Vec<_>) = args::parse(self.engine, &edit.add).into_iter().partition(is_config);
        let mut all = self.args(&launch);
        files.into_iter().for_each(|arg| args::replace(&mut all, arg));
        launch.argv = args::render(self.engine.head(&launch.argv), all);

        let config = self.config(&launch).cloned().unwrap_or(serde_json::json!({}));
        let args = self.args(&launch);
        let mut editor = Editor { dialect: *self, args, config: config.clone(), launch, warnings: Vec::new() };
        edit.remove.iter().try_for_each(|target| editor.remove(target)).within("remove")?;
        editor.add(added).within("add")?;
        edit.config.iter().try_for_each(|(path, value)| editor.set_config(path, value)).within("config")?;
        for name in edit.unset.iter().filter(|name| editor.launch.env.remove(*name).is_none()) {
            editor
                .warnings
                .push(format!("{name} is not set, so unsetting it does nothing unless it is inherited").into());
        }
        editor.launch.env.extend(edit.env.clone());

        let Editor { mut launch, args, config: edited, mut warnings, .. } = editor;
        launch.argv = args::render(self.engine.head(&launch.argv), args);
        if edited != config {
            if let Some(path) = self.unread_config(&launch) {
                let text = format!("{path} is on the node, so its other keys are merged in when the session starts");
                warnings.push(Warning { text, doubt: Some(Doubt::UnreadConfig(path)) });
            }
            self.set_config(&mut launch, edited);
        }
        self.drop_unused_config(&mut launch);
        Ok(Edited { launch: launch.without_inherited(inherited, &before, &edit.env), warnings })
    }
}

impl<'a> Editor<'a> {
    fn remove(&mut self, target: &str) -> Result<(), String> {
        let was_present = match self.parse_one(&[target.to_owned()]) {
            arg if arg.is_positional() && self.dialect.engine.config.flag.is_none() => {
                bail!("`{target}` is not a flag; list flags without their values, and variables under `unset`")
            }
            arg if arg.is_positional() => match self.dialect.flag_for_key(target) {
                Some(name) => self.remove_flag(&self.parse_one(&[name])),
                None => json::take(&mut self.config, target).is_some(),
            },
            arg if arg.key.is_some() => self.remove_key(&arg)?,
            arg => self.remove_flag(&arg),
        };
        if !was_present {
            let unread = self.dialect.unread_config(&self.launch);
            let unless = unread.as_ref().map(|path| format!(" (unless {path} sets it)")).unwrap_or_default();
            let text = format!("{target} is not in the command{unless}, so removing it does nothing");
            self.warnings.push(Warning { text, doubt: unread.map(Doubt::UnreadConfig) });
        }
        Ok(())
    }

    /// Removes a flag from every place that can set it. `--flag=value` names some occurrences of a repeatable flag.
    fn remove_flag(&mut self, target: &Arg<'a>) -> bool {
        let repetition = target.repetition().filter(|_| target.is_joined);
        let count = self.args.len();
        let last = self.args.iter().rfind(|arg| arg.name == target.name);
        if let Some(opposite) = last.filter(|arg| arg.is_negated != target.is_negated) {
            let (own, other) = (&target.spelling, &opposite.spelling);
            self.warn(format!("removing {own} takes out its opposite, {other}, and leaves the engine's default"));
        }
        self.args.retain(|arg| match repetition {
            _ if arg.name != target.name => true,
            Some(Repetition::Keyed) => split_keyed(arg).0 != split_keyed(target).0,
            Some(Repetition::Accumulates) => arg.values != target.values,
            _ => false,
        });
        let variable = target.flag.and_then(|flag| self.launch.env.remove(flag.variable.as_ref()?));
        let key = self.take_config_flag(&target.name);
        self.args.len() < count || variable.is_some() || key.is_some()
    }

    /// Takes a flag's key out of the config file, and out of any `--set KEY=VALUE`.
    fn take_config_flag(&mut self, name: &str) -> Option<Value> {
        let dialect = self.dialect;
        let sets_it = |arg: &Arg<'_>| dialect.flag_for_key(&split_keyed(arg).0).as_deref() == Some(name);
        self.args.retain(|arg| arg.repetition() != Some(Repetition::Keyed) || !sets_it(arg));
        dialect.take_config_flag(&mut self.config, name)
    }

    fn remove_key(&mut self, target: &Arg<'a>) -> Result<bool, String> {
        let key = target.key.as_deref().unwrap_or_default();
        let Some(mut value) = self.json_value(&target.name)? else { return Ok(false) };
        if json::take(&mut value, key).is_none() {
            return Ok(false);
        }
        let is_within = |path: &str| path.trim_end_matches('+') == key || path.starts_with(&format!("{key}."));
        let sets_it = |arg: &Arg<'_>| arg.name == target.name && arg.key.as_deref().is_some_and(is_within);
        if self.has_only_dotted(target) && self.args.iter().any(sets_it) {
            self.args.retain(|arg| !sets_it(arg));
        } else {
            self.set_json(target, &value);
        }
        Ok(true)
    }

    fn add(&mut self, added: Vec<Arg<'a>>) -> Result<(), String> {
        // An unknown flag that one edit gives twice is meant to be there twice.
        let mut seen = BTreeSet::new();
        for arg in added {
            let name = arg.name.clone();
            let is_first = seen.insert(name.clone());
            let is_repeat = self.args.iter().any(|old| old.name == name && old.values == arg.values);
            match arg.repetition() {
                _ if arg.is_positional() => {
                    let token = arg.tokens.concat();
                    let is_assignment = token.split_once('=').is_some_and(|(name, _)| shell::is_variable_name(name));
                    ensure!(!is_assignment, "`{token}` belongs to no flag; set variables under `env`");
                    bail!("`{token}` belongs to no flag; start with a flag, and quote a value with spaces");
                }
                _ if arg.key.is_some() => self.add_key(arg)?,
                Some(Repetition::Accumulates) if is_repeat => {}
                Some(Repetition::Accumulates) => {
                    let key = split_keyed(&arg).0;
                    if self.args.iter().any(|old| old.name == name && split_keyed(old).0 == key) {
                        let fix = "`remove` the flag to replace it";
                        self.warn(format!("{} already has an entry for {key}, which may win; {fix}", arg.spelling));
                    }
                    args::splice(&mut self.args, |_| false, arg);
                }
                None if !is_first => args::splice(&mut self.args, |_| false, arg),
                Some(Repetition::Keyed) => {
                    let key = split_keyed(&arg).0;
                    args::splice(&mut self.args, |old| old.name == name && split_keyed(old).0 == key, arg);
                }
                _ => self.replace(arg),
            }
        }
        Ok(())
    }

    fn replace(&mut self, arg: Arg<'a>) {
        let engine = self.dialect.engine;
        // Versions disagree on whether the flag or the file wins, so nothing is left in both.
        self.take_config_flag(&arg.name);
        let is_positional_too = engine.grammar.positional.iter().any(|flag| engine.flag_name(flag) == arg.name);
        match self.args.iter_mut().find(|old| old.is_positional()) {
            Some(positional) if is_positional_too => positional.tokens = arg.values,
            _ if arg.flag.is_none() && engine.roles.port.is_none() => {
                // Where nothing is known, the usual `--no-` convention is the best guess.
                let bare = |name: &str| name.strip_prefix("--no-").map_or(name.to_owned(), |rest| format!("--{rest}"));
                let name = bare(&arg.name);
                args::splice(&mut self.args, |old| bare(&old.name) == name, arg);
            }
            _ => args::replace(&mut self.args, arg),
        }
    }

    fn add_key(&mut self, arg: Arg<'a>) -> Result<(), String> {
        let key = arg.key.clone().unwrap_or_default();
        ensure!(!arg.values.is_empty(), "{} needs a value", arg.tokens.concat());
        let current = self.json_value(&arg.name)?;
        let is_related = |old: &Arg<'_>| {
            let root = |key: &str| key.split(['.', '+']).next().map(str::to_owned);
            old.name == arg.name && old.key.as_deref().is_some_and(|old| old != key && root(old) == root(&key))
        };
        // Beside a whole value, or under another spelling, the engine would drop one of the two.
        if current.is_none() || self.has_only_dotted(&arg) && !key.ends_with('+') && !self.args.iter().any(is_related) {
            let name = arg.name.clone();
            args::splice(&mut self.args, |old| old.name == name && old.key.as_ref() == Some(&key), arg);
        } else {
            let mut value = current.unwrap_or_default();
            json::set_dotted(&mut value, &key, &arg.values.concat());
            self.set_json(&arg, &value);
        }
        Ok(())
    }

    /// Whether the flag is given, and only as dotted keys in the spelling of `like`.
    fn has_only_dotted(&self, like: &Arg<'_>) -> bool {
        let mut occurrences = self.args.iter().filter(|arg| arg.name == like.name).peekable();
        occurrences.peek().is_some() && occurrences.all(|arg| arg.key.is_some() && arg.spelling == like.spelling)
    }

    fn json_value(&self, name: &str) -> Result<Option<Value>, String> {
        let occurrences: Vec<&Arg<'_>> = self.args.iter().filter(|arg| arg.name == name).collect();
        let value = match occurrences.as_slice() {
            [] => self.dialect.take_config_flag(&mut self.config.clone(), name),
            _ => Some(effective_value(self.dialect.engine, &occurrences)),
        };
        let parsed = value.map(|value| value.as_str().and_then(json::parse_with_sizes).unwrap_or(value));
        if parsed.as_ref().is_some_and(|value| !value.is_object()) {
            bail!("the value of {name} is not a JSON object, so no key can be merged into it; give the whole value");
        }
        Ok(parsed)
    }

    fn set_json(&mut self, like: &Arg<'_>, value: &Value) {
        let spelling = self.args.iter().rfind(|arg| arg.name == like.name).unwrap_or(like).spelling.clone();
        self.replace(self.parse_one(&[spelling, value.to_string()]));
    }

    fn set_config(&mut self, path: &str, value: &Value) -> Result<(), String> {
        let engine = self.dialect.engine;
        ensure!(engine.config.flag.is_some(), "{} has no config file; use `add` for its flags", engine.name);
        // A section is merged key by key, so that its other keys stay.
        if let Some(entries) = value.as_object().filter(|entries| !entries.is_empty()) {
            return entries.iter().try_for_each(|(key, value)| self.set_config(&format!("{path}.{key}"), value));
        }
        let is_given = |name: &String| self.args.iter().any(|arg| arg.name == *name);
        let root = path.split('.').next().unwrap_or(path);
        if let Some(name) = self.dialect.flag_for_key(path) {
            self.args.retain(|arg| arg.name != name);
            self.dialect.take_config_flag(&mut self.config, &name);
        } else if let Some(name) = self.dialect.flag_for_key(root).filter(is_given) {
            // The flag on the command line would hide the whole section, so the key goes into the flag.
            let mut whole = self.json_value(&name)?.unwrap_or_default();
            *json::entry(&mut whole, &path[root.len() + 1..]) = value.clone();
            self.set_json(&self.parse_one(&[name]), &whole);
            return Ok(());
        }
        self.args.retain(|arg| arg.repetition() != Some(Repetition::Keyed) || split_keyed(arg).0 != path);
        // A section may be written as a string of JSON.
        let section = self.config.get(root).and_then(Value::as_str).and_then(json::parse_with_sizes);
        if let Some(section) = section.filter(Value::is_object) {
            self.config[root] = section;
        }
        *json::entry(&mut self.config, path) = value.clone();
        Ok(())
    }

    fn warn(&mut self, text: String) {
        self.warnings.push(text.into());
    }

    fn parse_one(&self, tokens: &[String]) -> Arg<'a> {
        args::parse(self.dialect.engine, tokens).into_iter().next().unwrap_or_default()
    }
}
