//! Reads `variants` and `space` into ideas, and checks each against the baseline.

use super::checks::{NAME_RULE, is_name};
use super::file::{SpecFile, TextOr, Tokens, VariantFile};
use super::resolve::{check_image, read_command, read_expectations, read_files};
use super::{BASELINE, Idea, Kind, Position, Source};
use crate::document::{Problem, Within};
use crate::engine::{Arity, Catalog, Facts, Repetition};
use crate::launch::{self, Dialect, Edit, Launch};
use crate::node::GpuNeed;
use crate::{shell, text};

const MOST_INSTANCES: u32 = 64;
const MOST_IDEAS: usize = 1000;
const MOST_KNOBS: usize = 64;

pub struct Reader<'a> {
    pub dialect: Dialect<'a>,
    pub catalog: &'a Catalog,
    pub facts: Facts<'a>,
    pub baseline: &'a Launch,
    pub file: &'a SpecFile,
}

#[derive(Default)]
pub struct Listed {
    pub ideas: Vec<Idea>,
    pub secrets: Vec<String>,
    pub warnings: Vec<String>,
}

impl Reader<'_> {
    pub fn read(&self) -> Result<Listed, Problem> {
        let file = self.file;
        let space = file.space.iter().map(|(key, values)| Ok((key, values.expand().within(key).within("space")?)));
        let space = space.collect::<Result<Vec<_>, Problem>>()?;
        if space.len() > MOST_KNOBS {
            return Err(Problem::at("space", format!("a space may have at most {MOST_KNOBS} knobs; list fewer")));
        }
        if file.variants.len() + space.iter().map(|(_, values)| values.len()).sum::<usize>() > MOST_IDEAS {
            return Err(Problem::new(format!("`variants` and `space` hold more than {MOST_IDEAS} ideas; list fewer")));
        }
        let mut listed = Listed::default();
        for (index, variant) in file.variants.iter().enumerate() {
            if variant.parent.is_some() {
                return Err(Problem::at(
                    &format!("variants.{index}.parent"),
                    "only a variant that is added to a running session has one",
                ));
            }
            let idea = self.variant(variant, &mut listed.secrets);
            idea.and_then(|idea| self.admit(idea, &mut listed)).within(index).within("variants")?;
        }
        for (key, values) in space {
            for (value, number) in values {
                let position = Some(Position { knob: key.clone(), number });
                let idea =
                    self.space_value(key, value.as_deref()).map(|idea| Idea { position, ..idea }).map_err(Problem::new);
                let admitted = idea.and_then(|idea| self.admit(idea, &mut listed));
                admitted.map_err(|problem| Problem::new(problem.message)).within(key).within("space")?;
            }
        }
        Ok(listed)
    }

    /// Adds one more to those that are `listed`, and returns its name.
    pub fn read_one(&self, variant: &VariantFile, listed: &mut Listed) -> Result<String, Problem> {
        if listed.ideas.len() >= MOST_IDEAS {
            return Err(Problem::new(format!("a session holds at most {MOST_IDEAS} ideas; submit another")));
        }
        let idea = self.variant(variant, &mut listed.secrets)?;
        let name = idea.name.clone();
        self.admit(idea, listed).map(|()| name)
    }

    fn variant(&self, variant: &VariantFile, secrets: &mut Vec<String>) -> Result<Idea, Problem> {
        let tokens = |tokens: &Option<Tokens>| match tokens {
            Some(TextOr::Text(line)) => shell::parse_words(line, &self.baseline.env),
            Some(TextOr::Structure(tokens)) => Ok(tokens.clone()),
            None => Ok(Vec::new()),
        };
        let command = variant
            .command
            .as_ref()
            .map(|command| read_command(command, self.file, self.catalog))
            .transpose()
            .within("command")?;
        if let Some(command) = &command {
            secrets.extend(command.secrets.iter().cloned());
            self.check_same_engine(&command.launch).within("command")?;
        }
        variant.image.iter().try_for_each(|image| check_image(image)).within("image")?;
        variant.mounts.iter().try_for_each(|mount| launch::check_mount(mount)).within("mounts")?;
        let edit = Edit {
            command: command.map(|command| command.launch),
            image: variant.image.clone(),
            instances: variant.instances.map(|count| count.0),
            remove: tokens(&variant.remove).within("remove")?,
            add: tokens(&variant.add).within("add")?,
            unset: tokens(&variant.unset).within("unset")?,
            env: variant.env.clone(),
            config: variant.config.clone(),
            files: read_files(&variant.files).within("files")?,
            mounts: variant.mounts.clone(),
            expect_log: read_expectations(variant.expect_log.as_ref()).within("expect_log")?,
        };
        if let Some(token) = edit.add.iter().chain(&edit.remove).find(|token| is_flag_and_value(token)) {
            return Err(Problem::new(format!(
                "`{token}` is one token here; in a list, give the flag and its value apart, and `remove` only the flag"
            )));
        }
        let name = match &variant.name {
            Some(name) if !is_name(name) => return Err(Problem::at("name", NAME_RULE)),
            Some(name) => name.clone(),
            None if edit.summary().is_empty() => {
                return Err(Problem::new("this variant is empty; give it `add`, `remove` or `env`"));
            }
            None => one_line(&edit.summary()),
        };
        Ok(Idea::new(name, Source::Variant, edit))
    }

    fn check_same_engine(&self, launch: &Launch) -> Result<(), String> {
        let engine = self.dialect.engine;
        match self.catalog.recognise(&launch.argv) {
            Some(other) if !engine.recognise.is_empty() && engine.recognises(&launch.argv).is_none() => Err(format!(
                "this is a {} command in a {} session; to compare engines, use `engine: custom` with {{port}} in both commands",
                other.name, engine.name
            )),
            _ => Ok(()),
        }
    }

    fn space_value(&self, key: &str, value: Option<&str>) -> Result<Idea, String> {
        let mut edit = Edit::default();
        match (value, key.strip_prefix("config.")) {
            (None, Some(path)) => edit.remove.push(path.to_owned()),
            (Some(value), Some(path)) => {
                drop(edit.config.insert(path.to_owned(), serde_json::from_str(value).unwrap_or(value.into())))
            }
            (None, None) if key.starts_with('-') => edit.remove.push(key.to_owned()),
            (Some(value), None) if key.starts_with('-') => edit = self.flag_value(key, value)?,
            (None, None) => edit.unset.push(key.to_owned()),
            (Some(value), None) => drop(edit.env.insert(key.to_owned(), value.to_owned())),
        }
        let name = one_line(&format!("{key}={}", value.unwrap_or("null")));
        Ok(Idea::new(name, Source::Space, edit))
    }

    fn flag_value(&self, key: &str, value: &str) -> Result<Edit, String> {
        let engine = self.dialect.engine;
        let resolved = engine.resolve(key).filter(|_| !key.contains('.'));
        let is_switch = resolved.map_or(!key.contains('.'), |(flag, _)| flag.is_switch());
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
                return Err(format!("this flag takes no value, so `{value}` means nothing; list true and false"));
            }
            (_, Some((flag, _)))
                if matches!(flag.arity, Arity::Many | Arity::Exactly(2..)) && !value.starts_with('{') =>
            {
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

    /// Checks an idea on the baseline, and adds it.
    fn admit(&self, idea: Idea, listed: &mut Listed) -> Result<(), Problem> {
        let dialect = self.dialect;
        let name = &idea.name;
        if name == BASELINE || listed.ideas.iter().any(|other| other.name == *name) {
            return Err(Problem::at(
                "name",
                format!("`{name}` is taken; give each variant its own name, and list each value once"),
            ));
        }
        let edited = dialect.apply(&idea.edit, self.baseline)?;
        check_gpus(dialect, &edited.launch, self.file.gpus)?;
        let accepted = dialect.speed_fakes(self.baseline);
        if let Some(fake) = dialect.speed_fakes(&edited.launch).into_iter().find(|fake| !accepted.contains(fake)) {
            return Err(Problem::new(format!(
                "`{fake}` fakes speed by skipping work, so it cannot be a variant; remove it"
            )));
        }
        let known = dialect.lint(self.baseline, self.facts)?;
        let mut warnings = dialect.lint(&edited.launch, self.facts)?;
        warnings.retain(|warning| !known.contains(warning));
        // A space naturally lists the baseline's own value, and `null` for a flag that is absent.
        if idea.source == Source::Variant {
            let is_idle = dialect.digest(&edited.launch) == dialect.digest(self.baseline);
            if is_idle && edited.warnings.is_empty() {
                let outcome =
                    if self.file.kind == Kind::Tune { "it will not be booted" } else { "any difference is noise" };
                warnings.push(format!("it means the same as the baseline, so {outcome}"));
            }
            warnings.extend(edited.warnings);
        }
        listed.warnings.extend(warnings.iter().map(|warning| format!("{name}: {warning}")));
        listed.ideas.push(idea);
        Ok(())
    }
}

/// Whether a launch's instances fit in the GPUs that the spec gives.
pub fn check_gpus(dialect: Dialect<'_>, launch: &Launch, given: Option<u32>) -> Result<(), String> {
    let Some(instances) = launch.instances else { return Ok(()) };
    let needed = if let GpuNeed::Count(count) = dialect.gpus(launch) { count.max(instances) } else { instances };
    match given {
        _ if instances > MOST_INSTANCES => Err(format!("give at most {MOST_INSTANCES} instances")),
        Some(gpus @ 1..) if gpus < needed => Err(format!(
            "{instances} instances need {needed} GPUs, and `gpus` is {gpus}; lower the parallel size of each"
        )),
        _ => Ok(()),
    }
}

fn is_flag_and_value(token: &str) -> bool {
    token.split_once(' ').is_some_and(|(flag, _)| {
        flag.starts_with('-') && flag.len() > 1 && flag.chars().all(|c| c.is_ascii_alphabetic() || "-_".contains(c))
    })
}

fn one_line(text: &str) -> String {
    text::shorten(&text.replace(char::is_control, " "), 200)
}
