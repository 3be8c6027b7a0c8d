//! Reads a spec from a file or the command line, with the files and engine descriptions that it names.

use std::path::{Path, PathBuf};

use serde_json::json;
use warmlap_agent::load::{Counter, FileShelf};
use warmlap_core::api::{Resumption, Session};
use warmlap_core::base::document::{Document, Problem, Within};
use warmlap_core::base::text;
use warmlap_core::launch::engine::Catalog;
use warmlap_core::measure::accuracy::harm::MOST_FURTHER_QUESTIONS;
use warmlap_core::measure::accuracy::{AccuracyTask, TaskName, gsm8k};
use warmlap_core::measure::workload::Uploaded;
use warmlap_core::measure::workload::traffic::{self, Dataset, ReadingPlan};
use warmlap_core::spec::{Spec, SpecFile, TextOr};

use crate::bundle::Bundle;
use crate::client::Client;
use crate::exit::{bad_input, refuse};
use crate::files::{fault_in, read_document};
use crate::optimiser::Optimiser;
use crate::options::user_dir;
use crate::uploads::{self, in_folder, uploaded};
use crate::{data_files, help, launch_file};

#[derive(clap::Args)]
pub struct SpecSource {
    /// A YAML or JSON file that describes the session, or - for standard input
    spec: Option<PathBuf>,
    /// The baseline: the command that starts your engine. With --from SCRIPT, the script's arguments
    #[arg(last = true)]
    command: Vec<String>,
    /// Read the command from a Compose file, Kubernetes manifest, systemd unit or shell script
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// The service to use, if the --from file has several. Repeat it if your deployment is made of several
    #[arg(long, value_name = "NAME")]
    service: Vec<String>,
    /// Set any key of the spec, like --set budget.boots=40; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// A variant to try: flags to add to the command, like --variant "--kv-cache-dtype fp8"; repeatable
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    variant: Vec<String>,
    /// The tag, version or commit that replaces {build} in the spec
    #[arg(long, value_name = "ID")]
    pub build: Option<String>,
    /// How long the session may run, like 45m or 16h [default: 2h]
    #[arg(long, visible_alias = "time", value_name = "TIME")]
    budget: Option<String>,
    /// The engine's name, like vllm, or the path of an engine description file [default: recognised from the command]
    #[arg(long)]
    engine: Option<String>,
    /// Input tokens per request, like 1k, or a range like 512-2048 [default: 1024]
    #[arg(long, value_name = "N", help_heading = help::WORKLOAD)]
    isl: Option<String>,
    /// Output tokens per request, or a range [default: 256]
    #[arg(long, value_name = "N", help_heading = help::WORKLOAD)]
    osl: Option<String>,
    /// Requests in flight at once [default: 32]
    #[arg(long, value_name = "N", help_heading = help::WORKLOAD)]
    concurrency: Option<String>,
    /// Requests in one round of the workload [default: 2 to 10 times the concurrency; fewer when requests are long]
    #[arg(long, value_name = "N", help_heading = help::WORKLOAD)]
    requests: Option<String>,
}

/// A spec that has been checked, and is ready to send.
pub struct Submission {
    pub spec: Spec,
    /// As written, with digests in place of paths and the user's own engine description inline.
    pub file: SpecFile,
    pub bundles: Vec<Bundle>,
    pub optimiser: Option<Optimiser>,
    /// Makes it safe to send again.
    pub key: uuid::Uuid,
}

impl SpecSource {
    /// The spec's path with its overrides.
    pub fn shown(&self) -> Option<String> {
        let path = self.spec.as_ref().or(self.from.as_ref())?.display().to_string();
        Some([&[path][..], &self.service, &self.set].concat().join(" "))
    }

    /// What it gives for a session that exists already, where only the budget can change.
    pub fn resumption(&self) -> anyhow::Result<Resumption> {
        if self.spec.is_some() {
            refuse!("a resumed session keeps its spec; give only --budget or --set budget.KEY=VALUE");
        }
        let mut document = json!({}).into();
        self.apply_overrides(&mut document).map_err(bad_input)?;
        read_resumption(&document)
    }

    pub fn load(&self) -> anyhow::Result<Submission> {
        self.load_with(|_, _| Ok(()))
    }

    /// `adjust` gets the spec with its overrides, and the folder that its paths start from.
    pub fn load_with(
        &self,
        adjust: impl FnOnce(&mut Document, &Path) -> anyhow::Result<()>,
    ) -> anyhow::Result<Submission> {
        if self.spec.is_none() && self.command.is_empty() && self.from.is_none() {
            refuse!("there is no command to run; give a SPEC, --from FILE, or your engine's command after `--`");
        }
        let located = |problem: Problem| match &self.spec {
            Some(path) => fault_in(path)(problem),
            None => bad_input(problem),
        };
        let mut document = self.spec.as_deref().map_or_else(|| Ok(json!({}).into()), read_document)?;
        self.apply_overrides(&mut document).map_err(|problem| bad_input(format!("--set: {problem}")))?;
        let folder = self.spec.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        adjust(&mut document, folder)?;
        Submission::new(&document, folder, user_catalog()?).map_err(|problem| match &self.from {
            Some(_) if problem.path == ["from"] => bad_input(problem.message),
            _ => located(document.locate(problem)),
        })
    }

    fn apply_overrides(&self, document: &mut Document) -> Result<(), Problem> {
        let command = match self.command.as_slice() {
            [] => None,
            arguments if self.from.is_some() => Some(json!(arguments)),
            // One argument with spaces is a whole line in quotes.
            [line] if line.contains(char::is_whitespace) && !Path::new(line).exists() => Some(json!(line)),
            tokens => Some(json!(tokens)),
        };
        let from =
            self.from.as_ref().map(|path| json!(std::path::absolute(path).as_ref().unwrap_or(path).to_string_lossy()));
        let services = (!self.service.is_empty()).then(|| json!(self.service));
        for (key, value) in
            [(if from.is_some() { "arguments" } else { "command" }, command), ("from", from), ("service", services)]
        {
            value.map_or(Ok(()), |value| document.set(&[key], value.into()))?;
        }
        // A path on the command line is relative to here, not to the spec.
        let engine = self.engine.as_ref().map(|engine| match std::path::absolute(engine) {
            Ok(path) if is_path(engine) => path.to_string_lossy().into_owned(),
            _ => engine.clone(),
        });
        for (path, value) in [
            ("engine", &engine),
            ("budget.time", &self.budget),
            ("workload.isl", &self.isl),
            ("workload.osl", &self.osl),
            ("workload.concurrency", &self.concurrency),
            ("workload.requests", &self.requests),
        ] {
            value.iter().try_for_each(|value| document.set_from(&format!("{path}={value}")))?;
        }
        self.build.iter().try_for_each(|name| document.set(&["build", "name"], json!(name).into()))?;
        self.variant.iter().try_for_each(|flags| document.push("variants", json!({"add": flags}).into()))?;
        self.set.iter().try_for_each(|assignment| document.set_from(assignment))
    }
}

pub fn read_resumption(document: &Document) -> anyhow::Result<Resumption> {
    document.read().map_err(|problem| bad_input(format!("only the budget of a session can change: {problem}")))
}

impl Submission {
    /// Paths in the document are relative to `folder`.
    pub fn new(document: &Document, folder: &Path, mut catalog: Catalog) -> Result<Self, Problem> {
        let mut file: SpecFile = document.read()?;
        for (key, engine) in file.engines_mut() {
            if let Some(path) = engine.as_str().filter(|engine| is_path(engine)) {
                let added = add_description(&mut catalog, &in_folder(folder, path));
                *engine = added.map_err(|error| Problem::at(&key, error.to_string()))?.into();
            }
        }
        if let Some(TextOr::Text(path)) = file.from.clone() {
            launch_file::attach(&mut file, &in_folder(folder, &path), &catalog)?;
        }
        let optimiser = Optimiser::take(&mut file, folder).within("optimiser")?;
        let mut bundles = uploads::attach(&mut file, folder)?;
        let surveys = file.read_datasets(|given, reading| {
            // One that is named by its digest is on the server, which then reads it.
            if let TextOr::Structure(_) = given {
                return Ok(None);
            }
            let (dataset, bundle) = take_traffic(given, folder, reading)?;
            bundles.push(bundle);
            Ok(Some(dataset.survey))
        })?;
        take_data(&mut file, folder, &mut bundles)?;
        let spec = Spec::from(file.resolve(&catalog, &surveys)?);
        file.engines = spec.own_descriptions().into_iter().map(|engine| json!(engine)).collect();
        Ok(Self { spec, file, bundles, optimiser, key: uuid::Uuid::new_v4() })
    }

    pub async fn send(&self, client: &Client) -> anyhow::Result<Session> {
        client.upload(&self.bundles).await?;
        client.submit(&self.file, &self.key.to_string()).await
    }

    /// Adds GSM8K if the spec relies on it, which `check` has no need of.
    pub async fn with_downloads(mut self) -> anyhow::Result<Self> {
        if self
            .spec
            .accuracy
            .task
            .iter()
            .flat_map(AccuracyTask::uploads)
            .any(|digest| *digest == gsm8k::official().digest)
        {
            self.bundles.push(Bundle::of_bytes(&std::fs::read(data_files::official_questions().await?)?)?);
        }
        Ok(self)
    }
}

/// Reads the part of a traffic file that the workload will use, and puts that part's upload in place of its path.
pub fn take_traffic(
    given: &mut TextOr<Uploaded>,
    folder: &Path,
    reading: ReadingPlan,
) -> Result<(Dataset, Bundle), String> {
    let TextOr::Text(path) = given else { return Err("give the path of a file".to_owned()) };
    let (path, cannot_keep) = (in_folder(folder, path), |error| format!("cannot write a temporary file: {error}"));
    let (shelf, kept) = tempfile::NamedTempFile::new().map_err(cannot_keep)?.into_parts();
    let dataset = data_files::read(&path, |file| traffic::read(file, reading, FileShelf::on(shelf)))?;
    let bundle = Bundle::of_file(kept).map_err(cannot_keep)?;
    *given = uploaded(&path, bundle.digest.clone());
    Ok((dataset, bundle))
}

/// Checks each other data file, and replaces its path by the upload of what is needed of it.
fn take_data(file: &mut SpecFile, folder: &Path, bundles: &mut Vec<Bundle>) -> Result<(), Problem> {
    let path_of = |entry: &Option<TextOr<Uploaded>>| {
        if let Some(TextOr::Text(path)) = entry { Some(in_folder(folder, path)) } else { None }
    };
    let mut keep = |path: &Path, content: &[u8]| {
        let bundle = Bundle::of_bytes(content).map_err(|error| format!("cannot write a temporary file: {error}"))?;
        Ok::<_, String>(Some(uploaded(path, bundles.push_mut(bundle).digest.clone())))
    };
    if let Some(path) = path_of(&file.workload.tokenizer).map(|path| data_files::tokenizer_path(&path)) {
        let content = Counter::from_file(&path).and_then(|_| Ok(std::fs::read(&path)?));
        let content =
            content.map_err(|error| Problem::at("workload.tokenizer", format!("{}: {error}", path.display())))?;
        file.workload.tokenizer = keep(&path, &content)?;
    }
    if let Some(path) = path_of(&file.accuracy.dataset).filter(|_| file.accuracy.task != Some(TaskName::None)) {
        let (style, metric) = file.accuracy.reading().within("accuracy")?;
        // A validation may ask further ones, but a fault among those is no reason to refuse the ones that were asked for.
        let read = |further| data_files::questions(&path, style, metric, file.accuracy.limit() + further);
        let questions = read(MOST_FURTHER_QUESTIONS)
            .or_else(|_| read(0))
            .map_err(|error| Problem::at("accuracy.dataset", error))?;
        let lines: String = questions.iter().map(|question| format!("{}\n", question.to_json())).collect();
        file.accuracy.dataset = keep(&path, lines.as_bytes())?;
    }
    Ok(())
}

fn is_path(engine: &str) -> bool {
    engine.contains('/') || [".yaml", ".yml", ".json"].iter().any(|ending| engine.ends_with(ending))
}

/// Returns the engine's name.
fn add_description(catalog: &mut Catalog, path: &Path) -> anyhow::Result<String> {
    catalog.add(&read_document(path)?).map(|engine| engine.name.clone()).map_err(fault_in(path))
}

/// The built-in engines, with the user's own ahead of them.
fn user_catalog() -> anyhow::Result<Catalog> {
    let chosen = std::env::var_os("WARMLAP_ENGINES").map(PathBuf::from);
    let dir = chosen.clone().unwrap_or_else(|| user_dir("XDG_CONFIG_HOME", ".config").join("engines"));
    let mut paths: Vec<PathBuf> = match std::fs::read_dir(&dir) {
        Err(error) if chosen.is_some() => refuse!("cannot read WARMLAP_ENGINES, {}: {error}", dir.display()),
        entries => entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect(),
    };
    paths.retain(|path| is_path(text::base_name(&path.to_string_lossy())));
    paths.sort();
    let mut catalog = Catalog::built_in().clone();
    paths.iter().try_for_each(|path| add_description(&mut catalog, path).map(drop))?;
    Ok(catalog)
}
