//! The options that give a spec: a file, a launch file or a command, and overrides.

use std::path::{Path, PathBuf};

use serde_json::json;
use warmlap_core::api::Resumption;
use warmlap_core::base::document::{Document, Problem};

use crate::engine_files::{is_path, user_catalog};
use crate::exit::{bad_input, refuse};
use crate::files::{fault_in, read_document};
use crate::help;
use crate::submission::Submission;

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
