//! Reads a spec from a file or the command line, with the files and engine descriptions that it names.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use warmlap_core::document::{Document, MAX_BYTES, Problem};
use warmlap_core::engine::Catalog;
use warmlap_core::spec::{Spec, SpecFile, TextOr, Uploaded};
use warmlap_core::text;

use crate::bundle::Bundle;
use crate::exit::bad_input;
use crate::options::user_dir;

#[derive(clap::Args)]
pub struct SpecSource {
    /// A YAML or JSON spec, or - for standard input
    #[arg(required_unless_present = "command")]
    spec: Option<PathBuf>,
    /// The command that starts your server
    #[arg(last = true)]
    command: Vec<String>,
    /// Override a key of the spec, like --set budget.boots=40
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Flags to try on the command, like --variant "--kv-cache-dtype fp8"; repeatable
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    variant: Vec<String>,
    /// The time budget, like 45m or 16h [default: 2h]
    #[arg(long, visible_alias = "time", value_name = "TIME")]
    budget: Option<String>,
    /// An engine's name, or the path of its description [default: recognised from the command]
    #[arg(long)]
    engine: Option<String>,
    /// Input tokens per request [default: 1024]
    #[arg(long, value_name = "N")]
    isl: Option<String>,
    /// Output tokens per request [default: 256]
    #[arg(long, value_name = "N")]
    osl: Option<String>,
    /// Requests in flight [default: 32]
    #[arg(long, value_name = "N")]
    concurrency: Option<String>,
    /// Requests per round [default: 2 to 10 per stream, by length]
    #[arg(long, value_name = "N")]
    requests: Option<String>,
}

/// A spec that has been checked, and is ready to send.
pub struct Submission {
    pub spec: Spec,
    /// As written, with digests in place of paths and the user's own engine description inline.
    pub file: SpecFile,
    pub bundles: Vec<Bundle>,
}

impl SpecSource {
    pub fn load(&self) -> anyhow::Result<Submission> {
        let located = |problem: Problem| match &self.spec {
            Some(path) => bad_input(format!("{}: {problem}", path.display())),
            None => bad_input(problem),
        };
        let mut document = self.spec.as_deref().map_or_else(|| Ok(json!({}).into()), read_document)?;
        self.apply_overrides(&mut document).map_err(|problem| bad_input(format!("--set: {problem}")))?;
        let folder = self.spec.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        Submission::new(&document, folder, user_catalog()?).map_err(|problem| located(document.locate(problem)))
    }

    fn apply_overrides(&self, document: &mut Document) -> Result<(), Problem> {
        match self.command.as_slice() {
            [] => {}
            // One argument with spaces is a whole line in quotes.
            [line] if line.contains(char::is_whitespace) && !Path::new(line).exists() => {
                document.set(&["command"], json!(line).into())?
            }
            tokens => document.set(&["command"], json!(tokens).into())?,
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
        self.variant.iter().try_for_each(|flags| document.push("variants", json!({"add": flags}).into()))?;
        self.set.iter().try_for_each(|assignment| document.set_from(assignment))
    }
}

impl Submission {
    /// Paths in the document are relative to `folder`.
    pub fn new(document: &Document, folder: &Path, mut catalog: Catalog) -> Result<Self, Problem> {
        let mut file: SpecFile = document.read()?;
        if let Some(path) = file.engine.as_ref().and_then(Value::as_str).filter(|engine| is_path(engine)) {
            let added = add_description(&mut catalog, &in_folder(folder, path))
                .map_err(|error| Problem::at("engine", error.to_string()))?;
            file.engine = Some(added.into());
        }
        let mut bundles = Vec::new();
        for (key, entry) in file.files_mut() {
            if let TextOr::Text(written) = entry {
                let path = in_folder(folder, written);
                let bundle = Bundle::pack(&path)
                    .map_err(|error| Problem::at(&key, format!("cannot read {}: {error}", path.display())))?;
                // The printed command must work from any folder.
                let path: PathBuf = std::path::absolute(&path).unwrap_or(path).components().collect();
                *entry = TextOr::Structure(Uploaded {
                    digest: bundle.digest.clone(),
                    path: path.to_string_lossy().into_owned(),
                });
                bundles.push(bundle);
            }
        }
        let spec = file.resolve(&catalog)?;
        if Catalog::built_in().named(&spec.engine.name).ok() != Some(&spec.engine) {
            file.engine = Some(json!(spec.engine));
        }
        Ok(Self { spec, file, bundles })
    }
}

fn is_path(engine: &str) -> bool {
    engine.contains('/') || [".yaml", ".yml", ".json"].iter().any(|ending| engine.ends_with(ending))
}

fn in_folder(folder: &Path, path: &str) -> PathBuf {
    match path.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => folder.join(path),
    }
}

fn read_document(path: &Path) -> anyhow::Result<Document> {
    let mut bytes = Vec::new();
    let limit = MAX_BYTES as u64 + 1;
    let read = match path.to_str() {
        Some("-") => std::io::stdin().take(limit).read_to_end(&mut bytes),
        _ => std::fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    read.map_err(|error| bad_input(format!("cannot read {}: {error}", path.display())))?;
    Document::from_bytes(&bytes).map_err(|problem| bad_input(format!("{}: {problem}", path.display())))
}

/// Returns the engine's name.
fn add_description(catalog: &mut Catalog, path: &Path) -> anyhow::Result<String> {
    let added = catalog.add(&read_document(path)?).map(|engine| engine.name.clone());
    added.map_err(|problem| bad_input(format!("{}: {problem}", path.display())))
}

/// The built-in engines, with the user's own ahead of them.
fn user_catalog() -> anyhow::Result<Catalog> {
    let chosen = std::env::var_os("WARMLAP_ENGINES").map(PathBuf::from);
    let dir = chosen.clone().unwrap_or_else(|| user_dir("XDG_CONFIG_HOME", ".config").join("engines"));
    let mut paths: Vec<PathBuf> = match std::fs::read_dir(&dir) {
        Err(error) if chosen.is_some() => {
            return Err(bad_input(format!("cannot read WARMLAP_ENGINES, {}: {error}", dir.display())));
        }
        entries => entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect(),
    };
    paths.retain(|path| is_path(text::base_name(&path.to_string_lossy())));
    paths.sort();
    let mut catalog = Catalog::built_in().clone();
    paths.iter().try_for_each(|path| add_description(&mut catalog, path).map(drop))?;
    Ok(catalog)
}
