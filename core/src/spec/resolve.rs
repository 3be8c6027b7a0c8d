//! Turns a spec as written into one that a session can run, or says what is wrong with it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::file::{SpecFile, TextOr, Tokens};
use super::workload::MOST_STREAMS;
use super::{Kind, Mode, Spec, Sweep, ideas};
use crate::accuracy::TaskName;
use crate::advisor;
use crate::document::{Document, Problem, Within};
use crate::engine::{Catalog, Engine, Facts};
use crate::launch::{self, Container, Dialect, File, Launch, PORT, Unwrapped};
use crate::node::GpuNeed;
use crate::shell::{self, Command};
use crate::text;
use crate::workload::{Uploaded, Workload};

const MOST_SWEEP_LEVELS: usize = 32;
pub(crate) const NOTHING_TO_TRY: &str = "the spec has nothing to try; add `variants` or a `space`";

impl SpecFile {
    pub fn resolve(&self, catalog: &Catalog) -> Result<Spec, Problem> {
        self.check_ranges()?;
        self.check_kind()?;
        let Unwrapped { launch: baseline, mut secrets } = self.baseline(catalog)?;
        let engine = self.choose_engine(&baseline, catalog)?;
        let workload = self.workload.resolve().within("workload")?;
        let accuracy = self.accuracy.resolve(workload.api).within("accuracy")?;
        let dialect = Dialect::new(&engine);
        let facts = Facts { workload: Some(&workload), ..Facts::default() };

        let mut warnings = dialect.lint(&baseline, facts).within("command")?;
        ideas::check_gpus(dialect, &baseline, self.gpus).within("instances")?;
        warnings.extend(self.check_load(&workload)?);
        let fakes = dialect.speed_fakes(&baseline);
        warnings.extend(fakes.iter().map(|fake| {
            format!("the command has `{fake}`, which fakes speed; these numbers will not hold in service")
        }));
        let listed = ideas::Reader { dialect, catalog, facts, baseline: &baseline, file: self }.read()?;
        warnings.extend(listed.warnings);
        secrets.extend(listed.secrets.into_iter().chain(self.secrets.iter().cloned()));
        secrets.sort();
        secrets.dedup();
        check_secrets(&secrets).within("secrets")?;

        warnings.extend(self.check_constraints(dialect, facts, &baseline, &listed.ideas).within("constraints")?);
        if self.objective.metric.is_per_gpu()
            && self.gpus.map_or(dialect.gpus(&baseline) == GpuNeed::Count(0), |gpus| gpus == 0)
        {
            return Err(Problem::at("objective.metric", "the command uses no GPU that warmlap knows of; set `gpus`"));
        }
        let is_search = self.kind == Kind::Tune;
        let playbook = is_search && self.playbook.unwrap_or(self.variants.is_empty() && self.space.is_empty());
        if is_search
            && !self.stay_open
            && self.advisor.is_none()
            && listed.ideas.is_empty()
            && (!playbook || engine.playbook.is_empty())
        {
            warnings.push(NOTHING_TO_TRY.to_owned());
        }
        if self.validation.replicas.0 == Some(1) {
            warnings.push(format!(
                "one pair of boots has no spread, so there is no interval; a win needs more than {}%, twice validation.noise_band_pct",
                2.0 * self.validation.noise_band_pct
            ));
        }
        let boots_per_trial =
            if self.measurement.mode == Mode::IsolatedServer { self.measurement.repeats as usize } else { 1 };
        let fewest_boots = 2 * (self.validation.replicas.fewest() + if is_search { boots_per_trial } else { 0 });
        if self.kind.has_verdict() && self.budget.boots.is_some_and(|boots| (boots as usize) < fewest_boots) {
            warnings.push(format!(
                "nothing can be validated with so few boots; raise budget.boots to at least {fewest_boots}"
            ));
        }
        if accuracy.name == TaskName::None {
            warnings.push("accuracy was not checked, because accuracy.task is none".to_owned());
        }
        let profile = self.profile || self.kind == Kind::Profile;
        if profile && engine.profiler.is_none() {
            return Err(Problem::at(
                "engine",
                format!("warmlap knows no profiler of {}; vLLM, SGLang and ATOM have one", engine.name),
            ));
        }
        let model = dialect.meaning(&baseline).model();
        Ok(Spec {
            kind: self.kind,
            as_written: json!({"engine": self.engine.clone().unwrap_or(json!(engine.name)), "workload": self.workload, "accuracy": self.accuracy}),
            constraints: self.constraints.clone(),
            name: self
                .name
                .clone()
                .unwrap_or_else(|| text::base_name(model.as_ref().unwrap_or(&baseline.argv[0])).to_owned()),
            sweep: self.sweep(&workload).within("sweep")?,
            gpus: self.gpus,
            awaits_recipes: is_search && self.recipes.unwrap_or(true),
            recipes: Vec::new(),
            advisor: self.advisor().within("advisor")?,
            stay_open: self.stay_open,
            profile,
            placement: self.placement.clone(),
            priority: self.priority,
            supersede: self.supersede.clone(),
            objective: self.objective.clone(),
            budget: self.budget.clone(),
            timeouts: self.timeouts,
            ideas: listed.ideas,
            probe: self.probe.unwrap_or(true),
            measurement: self.measurement.clone(),
            validation: self.validation.clone(),
            labels: self.labels.clone(),
            seed: self.seed.unwrap_or(1),
            accuracy,
            engine,
            baseline,
            secrets,
            workload,
            playbook,
            warnings,
        })
    }

    fn baseline(&self, catalog: &Catalog) -> Result<Unwrapped, Problem> {
        let command = self
            .command
            .as_ref()
            .ok_or_else(|| Problem::new("`command` is required; give the line that starts your server"))?;
        let mut unwrapped = read_command(command, self, catalog).within("command")?;
        let launch = &mut unwrapped.launch;
        if let Some(image) = &self.image {
            check_image(image).within("image")?;
            launch.container.get_or_insert_with(Container::default).set_image(image);
        }
        self.mounts.iter().try_for_each(|mount| launch::check_mount(mount)).within("mounts")?;
        match &mut launch.container {
            Some(container) => container.add_mounts(&self.mounts),
            None if self.mounts.is_empty() => {}
            None => return Err(Problem::at("mounts", "mounts need a container; set `image`")),
        }
        launch.instances = self.instances.map(|count| count.0).filter(|&count| count > 1);
        launch.files = read_files(&self.files).within("files")?;
        launch.expect_log = read_expectations(self.expect_log.as_ref()).within("expect_log")?;
        Ok(unwrapped)
    }

    fn choose_engine(&self, baseline: &Launch, catalog: &Catalog) -> Result<Engine, Problem> {
        let recognised = catalog.recognise(&baseline.argv);
        match &self.engine {
            Some(Value::String(name)) => {
                let engine = catalog.named(name).within("engine")?;
                match recognised {
                    Some(other) if !engine.recognise.is_empty() && engine.recognises(&baseline.argv).is_none() => {
                        let message = format!("this is a {} command, not {name}; correct `engine` or leave it out", other.name);
                        Err(Problem::at("engine", message))
                    }
                    _ => Ok(engine.clone()),
                }
            }
            Some(description) => catalog.describe(&Document::from(description.clone())).within("engine"),
            None if recognised.is_none() && baseline.texts().any(|text| text.contains(PORT)) => {
                catalog.named("custom").cloned().within("engine")
            }
            None => recognised.cloned().ok_or_else(|| {
                let known: Vec<&str> = catalog.iter().filter(|e| !e.simulated && !e.recognise.is_empty()).map(|e| e.name.as_str()).collect();
                let message = format!(
                    "`{}` is no engine that warmlap recognises. If it passes its flags on to one, set `engine` to one of {}; \
                     for any other OpenAI-compatible server, write {PORT} where it takes its port",
                    baseline.argv[0],
                    known.join(", ")
                );
                Problem::at("command", message)
            }),
        }
    }

    pub(super) fn advisor(&self) -> Result<Option<advisor::Settings>, Problem> {
        match &self.advisor {
            Some(TextOr::Structure(settings)) if settings.context.0.min(settings.tokens.0) < 2000 => {
                Err(Problem::new("give at least 2000 for `tokens` and `context`"))
            }
            Some(TextOr::Structure(settings)) => Ok(Some(settings.clone())),
            Some(TextOr::Text(text)) if text.eq_ignore_ascii_case("true") => Ok(Some(advisor::Settings::default())),
            Some(TextOr::Text(text)) if !text.eq_ignore_ascii_case("false") => {
                Err(Problem::new("expected true or {tokens: 100k}; the endpoint is given with --advisor-url"))
            }
            _ => Ok(None),
        }
    }

    fn sweep(&self, workload: &Workload) -> Result<Option<Sweep>, Problem> {
        let doubling = (0..).map(|power| 1 << power).take_while(|&level| level < workload.concurrency);
        let mut concurrency: Vec<u32> = match &self.sweep {
            Some(TextOr::Structure(sweep)) => sweep.concurrency.iter().map(|level| level.0).collect(),
            Some(TextOr::Text(text)) if text.eq_ignore_ascii_case("false") && self.kind != Kind::Sweep => {
                return Ok(None);
            }
            Some(TextOr::Text(text)) if text.eq_ignore_ascii_case("false") => {
                return Err(Problem::new("there is nothing to sweep; give {concurrency: [1, 8, 64]}, or leave it out"));
            }
            None if matches!(self.kind, Kind::Compare | Kind::Profile) => return Ok(None),
            Some(TextOr::Text(text)) if !text.eq_ignore_ascii_case("true") => {
                return Err(Problem::new(format!("expected false or {{concurrency: [1, 8, 64]}}, but found `{text}`")));
            }
            _ => doubling.chain([workload.concurrency]).collect(),
        };
        concurrency.sort_unstable();
        concurrency.dedup();
        if !(1..=MOST_SWEEP_LEVELS).contains(&concurrency.len())
            || concurrency.iter().any(|&level| level > MOST_STREAMS)
        {
            let message =
                format!("give 1 to {MOST_SWEEP_LEVELS} levels of at most {MOST_STREAMS}, or write `sweep: false`");
            return Err(Problem::at("concurrency", message));
        }
        Ok(Some(Sweep { concurrency, is_requested: self.sweep.is_some() }))
    }
}

/// The spec's `env` reaches the engine, inside a container too, unless the command sets the same variable.
pub(super) fn read_command(tokens: &Tokens, file: &SpecFile, catalog: &Catalog) -> Result<Unwrapped, String> {
    let env = &file.env;
    let secrets = file.secrets.iter().map(|name| (name.clone(), shell::secret_placeholder(name)));
    let command = match tokens {
        TextOr::Text(line) => shell::parse_command(line, &secrets.chain(env.clone()).collect())?,
        TextOr::Structure(tokens) => Command::from_tokens(tokens.clone(), env.clone())?,
    };
    let mut unwrapped = launch::unwrap_container(command, catalog)?;
    unwrapped.launch.env.retain(|name, value| *value != shell::secret_placeholder(name));
    if let Some(name) = file
        .secrets
        .iter()
        .find(|name| unwrapped.launch.texts().any(|text| text.contains(&shell::secret_placeholder(name))))
    {
        return Err(format!(
            "the secret {name} can reach the engine only as a variable of that name; use the engine's own variable, or write the value here"
        ));
    }
    if let Some(container) = &unwrapped.launch.container {
        check_image(&container.image)?;
        for (name, value) in env {
            unwrapped.launch.env.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    Ok(unwrapped)
}

pub(super) fn check_image(image: &str) -> Result<(), String> {
    if image.is_empty() || image.starts_with('-') || image.contains(char::is_control) {
        return Err(format!("`{image}` is not an image; write one like vllm/vllm-openai:latest"));
    }
    Ok(())
}

pub(super) fn read_files(files: &BTreeMap<String, TextOr<Uploaded>>) -> Result<BTreeMap<String, File>, Problem> {
    let read = |name: &String, file: &TextOr<Uploaded>| match file {
        _ if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) => {
            Err("a file's name may have only letters, digits, `-` and `_`".to_owned())
        }
        _ => file.uploaded().map(|Uploaded { digest, path }| File::Bundle { digest, path }),
    };
    files.iter().map(|(name, file)| Ok((name.clone(), read(name, file).within(name)?))).collect()
}

pub(super) fn read_expectations(expected: Option<&Tokens>) -> Result<Vec<String>, String> {
    let texts = match expected {
        Some(TextOr::Text(text)) => vec![text.trim_end_matches('\n').to_owned()],
        Some(TextOr::Structure(texts)) => texts.clone(),
        None => Vec::new(),
    };
    if texts.iter().any(|text| text.trim().is_empty() || text.contains('\n')) {
        return Err("give a part of one log line, or a list of them".to_owned());
    }
    Ok(texts)
}

pub(super) fn check_secrets(names: &[String]) -> Result<(), String> {
    match names.iter().find(|name| !shell::is_variable_name(name) || name.starts_with("WARMLAP_")) {
        Some(name) if shell::is_variable_name(name) => {
            Err(format!("{name} is the agent's own and is never given to a job; remove it"))
        }
        Some(_) => Err("list only the names of variables, like [HF_TOKEN]; the agent supplies the values".to_owned()),
        None => Ok(()),
    }
}
