//! Reads what a variant or a value of the space changes in one part.

use std::collections::BTreeMap;

use super::builds::read_patches;
use super::commands::{check_image, literal_values, read_command, read_expectations, read_files};
use super::file::{SpecFile, VariantFile};
use super::slips::{VariableNames, check_quotes, check_quotes_in_env};
use super::text_or::{TextOr, Tokens};
use crate::base::document::{Problem, Within};
use crate::base::{inherited, shell};
use crate::launch::engine::{Arity, Catalog, Engine, Repetition};
use crate::launch::{self, Deployment, Dialect, Edit, Launch, Part, split_part};

#[derive(Clone, Copy)]
pub(super) struct EditReader<'a> {
    pub dialect: Dialect<'a>,
    pub catalog: &'a Catalog,
    pub file: &'a SpecFile,
    pub deployment: &'a Deployment,
    /// The one whose engine and variables the edit is read with.
    pub part: &'a Part,
}

impl EditReader<'_> {
    /// For the part of this name, or else for the same.
    pub fn at(&self, name: Option<&str>) -> Result<Self, String> {
        Ok(Self { part: name.map_or(Ok(self.part), |name| self.deployment.part(name))?, ..*self })
    }

    fn engine(&self) -> &Engine {
        self.dialect.of(self.part).engine
    }

    pub fn of_variant(&self, variant: &VariantFile, secrets: &mut Vec<String>) -> Result<Edit, Problem> {
        if variant.instances.is_some() && variant.replicas.is_some() {
            bail_at!("replicas", "this is the same as `instances`; give one of them");
        }
        let tokens = |tokens: &Option<Tokens>| match tokens {
            Some(TextOr::Text(line)) => shell::parse_words(line, &self.part.launch.env),
            Some(TextOr::Structure(tokens)) => tokens
                .iter()
                .try_for_each(|it| check_quotes(it))
                .map(|()| tokens.iter().map(|it| inherited::literal(it)).collect()),
            None => Ok(Vec::new()),
        };
        let command = variant
            .command
            .as_ref()
            .map(|command| read_command(command, &self.file.env, &self.file.secrets, self.catalog));
        let command = command.transpose().within("command")?;
        if let Some(command) = &command {
            secrets.extend(command.secrets.iter().cloned());
            self.check_same_engine(&command.launch).within("command")?;
        }
        variant.image.iter().try_for_each(|image| check_image(image)).within("image")?;
        variant.mounts.iter().try_for_each(|mount| launch::check_mount(mount)).within("mounts")?;
        for (key, value) in &variant.config {
            value.as_str().map_or(Ok(()), check_quotes).within(key).within("config")?;
        }
        let edit = Edit {
            command: command.map(|command| command.launch),
            image: variant.image.clone(),
            instances: variant.instances.or(variant.replicas).map(|count| count.0),
            nodes: variant.nodes.map(|count| count.0),
            gpus: variant.gpus,
            remove: tokens(&variant.remove).within("remove")?,
            add: tokens(&variant.add).within("add")?,
            unset: tokens(&variant.unset).within("unset")?,
            env: self.environment(variant).within("env")?,
            config: variant.config.clone(),
            files: read_files(&variant.files).within("files")?,
            mounts: variant.mounts.clone(),
            expect_log: read_expectations(variant.expect_log.as_ref()).within("expect_log")?,
            patches: variant.patch.as_ref().map_or(Ok(Vec::new()), read_patches).within("patch")?,
            kernels: variant.kernels.clone(),
            ..Edit::default()
        };
        if let Some(token) = edit.add.iter().chain(&edit.remove).find(|token| is_flag_and_value(token)) {
            bail!(
                "`{token}` would be passed as one argument; in a list, give the flag and its value apart, and \
                 under `remove` give only the flag"
            );
        }
        Ok(edit)
    }

    fn environment(&self, variant: &VariantFile) -> Result<BTreeMap<String, String>, Problem> {
        let env = match &variant.env {
            Some(TextOr::Text(text)) => shell::parse_assignments(text, &self.part.launch.env)?,
            Some(TextOr::Structure(env)) => literal_values(env),
            None => BTreeMap::new(),
        };
        check_quotes_in_env(&env)?;
        // One with a `command` of its own may set whatever that reads.
        let mut names = env.keys().filter(|name| variant.command.is_none() && shell::is_variable_name(name));
        names.try_for_each(|name| self.variable_names().check(name).within(name)).map(|()| env.clone())
    }

    fn variable_names(&self) -> VariableNames<'_> {
        VariableNames { engine: self.engine(), catalog: self.catalog, baseline: &self.part.launch }
    }

    fn check_same_engine(&self, launch: &Launch) -> Result<(), String> {
        let engine = self.engine();
        let Some(other) = self.catalog.rival(engine, &launch.argv) else { return Ok(()) };
        let fix = "to compare engines, use `engine: custom` with {port} in both commands";
        bail!("this is a {} command in a {} session; {fix}", other.name, engine.name)
    }

    /// One value of a key of the space, such as `-tp` or `decode:replicas`.
    pub fn of_knob(&self, key: &str, value: Option<&str>) -> Result<Edit, String> {
        let (part, key) = split_part(key);
        let (reader, mut edit) = (self.at(part)?, Edit::default());
        let count = || {
            let count = value.and_then(|value| value.parse().ok()).filter(|&count| count > 0);
            count.map(Some).ok_or("list whole numbers from 1")
        };
        match key {
            _ if reader.part.launch.env.contains_key(key) => edit = reader.setting(key, value)?,
            "replicas" | "instances" => edit.instances = count()?,
            "nodes" => edit.nodes = count()?,
            "gpus" => edit.gpus = count()?,
            _ => edit = reader.setting(key, value)?,
        }
        Ok(Edit { part: part.map(str::to_owned), ..edit })
    }

    fn setting(&self, key: &str, value: Option<&str>) -> Result<Edit, String> {
        let as_json = |value: &str| serde_json::from_str(value).unwrap_or(value.into());
        [Some(key), value].into_iter().flatten().try_for_each(check_quotes)?;
        if !key.starts_with('-') && !key.starts_with("config.") {
            self.variable_names().check(key)?;
        }
        let mut edit = Edit::default();
        match (value, key.strip_prefix("config.")) {
            (None, Some(path)) => edit.remove.push(path.to_owned()),
            (Some(value), Some(path)) => drop(edit.config.insert(path.to_owned(), as_json(value))),
            (None, None) if key.starts_with('-') => edit.remove.push(key.to_owned()),
            (Some(value), None) if key.starts_with('-') => edit = self.flag_value(key, value)?,
            (None, None) => edit.unset.push(key.to_owned()),
            (Some(value), None) => drop(edit.env.insert(key.to_owned(), value.to_owned())),
        }
        Ok(edit)
    }

    fn flag_value(&self, key: &str, value: &str) -> Result<Edit, String> {
        let engine = self.engine();
        let resolved = engine.resolve(key).filter(|_| !key.contains('.'));
        let is_switch = resolved.map_or(!key.contains('.'), |(flag, _)| flag.is_switch());
        let takes_several = |arity| matches!(arity, Arity::Many | Arity::Exactly(2..));
        let tokens = |tokens: &[&str]| tokens.iter().map(|&token| token.to_owned()).collect();
        let mut edit = Edit::default();
        match (value.to_lowercase().as_str(), resolved) {
            ("true", _) if is_switch => edit.add = tokens(&[key]),
            ("true", Some((flag, _))) if flag.arity == Arity::Optional => edit.add = tokens(&[key]),
            // Absence is not enough where the engine's default is on.
            ("false", Some((flag, false))) if !flag.negations.is_empty() => edit.add = tokens(&[&flag.negations[0]]),
            ("false", Some((flag, true))) => edit.add = tokens(&[flag.name()]),
            ("false", Some((flag, _))) if flag.arity == Arity::Optional => edit.remove = tokens(&[key]),
            ("false", _) if is_switch => edit.remove = tokens(&[key]),
            (_, Some(_)) if is_switch => {
                bail!("this flag takes no value, so `{value}` means nothing; list true and false")
            }
            (_, Some((flag, _))) if takes_several(flag.arity) && !value.starts_with('{') => {
                edit.add = [key].into_iter().chain(value.split_whitespace()).map(str::to_owned).collect();
            }
            _ if value.starts_with('-') && engine.grammar.equals => edit.add = vec![format!("{key}={value}")],
            _ => edit.add = tokens(&[key, value]),
        }
        if resolved.is_some_and(|(flag, _)| flag.repetition == Repetition::Accumulates) {
            edit.remove = tokens(&[key]);
        }
        Ok(edit)
    }
}

fn is_flag_and_value(token: &str) -> bool {
    token.split_once(' ').is_some_and(|(flag, _)| {
        flag.starts_with('-') && flag.len() > 1 && flag.chars().all(|c| c.is_ascii_alphabetic() || "-_".contains(c))
    })
}
