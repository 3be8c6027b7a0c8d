//! Looks at an installation without booting it: its help, its config files and its model.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use warmlap_core::engine::help::listed_flags;
use warmlap_core::failure::Failure;
use warmlap_core::job::{Probe, Stage};
use warmlap_core::launch::{Configs, Container, Entrypoint, File, Launch, PORT};
use warmlap_core::text;

use super::environment::cannot_run;
use super::{Run, cancelled, node_fault};
use crate::process::Log;

/// Importing a Python engine from a network disk can take minutes.
const LONGEST_CAPTURE: Duration = Duration::from_secs(180);

const LONGEST_HELP_CHARS: usize = 400_000;

struct Captured {
    is_success: bool,
    text: String,
    tail: Vec<String>,
}

impl Run<'_> {
    pub(super) async fn probe(
        &mut self,
        reads_help: bool,
        keeps_help: bool,
        flags: &BTreeSet<String>,
        configs_of: &[Launch],
    ) -> Result<(), Failure> {
        self.stages.enter(Stage::Probe)("reading the engine's help".to_owned());
        let engine = self.dialect.engine;
        let launch = self.job.launch.map_texts(|text| text.replace(PORT, "0"));
        let prepared = self.prepare(&launch, &self.visible.clone()).await?;
        if prepared.container.is_none() {
            self.check_program(&prepared.launch)?;
        }
        self.result.model = self.model_facts(&prepared.launch);
        self.warn_of_held_back_variables();

        let mut probe = Probe::default();
        let with =
            |arguments: &[String]| Launch { argv: [engine.head(&launch.argv), arguments].concat(), ..launch.clone() };
        if reads_help && !engine.probe.help.is_empty() {
            let help = self.capture(&with(&engine.probe.help)).await?;
            probe.flags = listed_flags(&help.text).filter(|_| help.is_success);
            probe.help = keeps_help.then(|| text::shorten(&help.text, LONGEST_HELP_CHARS));
            if probe.flags.is_none() {
                let last = help.tail.last().map_or("nothing", String::as_str);
                self.warn(format!(
                    "the engine's help could not be read, so flags are not checked before they boot; it printed {last}"
                ));
            }
        }
        let unlisted =
            flags.iter().filter(|flag| probe.flags.as_ref().is_some_and(|listed| engine.lacks(listed, flag).is_some()));
        for flag in unlisted.filter(|_| engine.probe.confirms).cloned().collect::<Vec<_>>() {
            // The flag goes just before the help flag. If it swallows that as its value, the second still prints the help.
            let (last, before) = engine.probe.help.split_last().expect("help was read");
            let answer = self.capture(&with(&[before, &[flag.clone(), last.clone(), last.clone()]].concat())).await?;
            if answer.is_success {
                probe.accepted.insert(flag);
            } else {
                probe.refusals.insert(flag, answer.tail);
            }
        }
        for launch in configs_of {
            if let Some((path, content)) = self.dialect.config_path(launch).zip(self.read_config(launch).await?) {
                probe.configs.insert(launch.pin_files(&path), content);
            }
        }
        self.result.probe = Some(probe);
        Ok(())
    }

    fn check_program(&self, launch: &Launch) -> Result<(), Failure> {
        let (agent, program) = (self.block.agent, &launch.argv[0]);
        let is_executable =
            |path: &Path| path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0);
        let path = launch.env.get("PATH").or(agent.env.get("PATH")).map_or("/usr/bin:/bin", String::as_str);
        let problem = match program.contains('/') {
            true if !is_executable(Path::new(program)) => "there is no such executable file",
            false if !path.split(':').any(|dir| is_executable(&Path::new(dir).join(program))) => {
                "it is not on the PATH"
            }
            _ => return Ok(()),
        };
        Err(cannot_run(program, &agent.node.name, problem))
    }

    /// Someone who exported a setting expects the engine to have it.
    fn warn_of_held_back_variables(&mut self) {
        let (passed, secrets) = (self.inherited(true), &self.block.assignment.secrets);
        let prefixes = &self.dialect.engine.env_prefixes;
        let held: Vec<&str> = (self.block.agent.env.keys())
            .filter(|name| {
                *name == "HF_TOKEN" && !prefixes.is_empty() || prefixes.iter().any(|prefix| name.starts_with(prefix))
            })
            .filter(|name| {
                !passed.contains_key(*name) && !secrets.contains(name) && !self.job.launch.env.contains_key(*name)
            })
            .map(String::as_str)
            .collect();
        if !held.is_empty() && self.job.launch.container.is_none() {
            let (names, node) = (held.join(", "), &self.block.agent.node.name);
            self.warn(format!("the engine does not get {names} from the environment on {node}; put settings in the command or under `env`, and keys under `secrets`"));
        }
    }

    /// The content of a launch's config file, if it exists and is YAML with keys.
    async fn read_config(&mut self, launch: &Launch) -> Result<Option<Value>, Failure> {
        let filled = self.fill(launch).await?;
        let Some(path) = self.dialect.config_path(&filled) else { return Ok(None) };
        let Some(container) = launch.container.clone().filter(|_| self.on_host(&filled, Path::new(&path)).is_none())
        else {
            return Ok(self.configs_on_host(&filled).into_values().next());
        };
        let container = Container { entrypoint: Entrypoint::Replaced, ..container };
        let read = self
            .capture(&Launch { argv: vec!["cat".to_owned(), path], container: Some(container), ..launch.clone() })
            .await?;
        Ok(File::read_yaml(&read.text).filter(|_| read.is_success))
    }

    /// The config file of a launch whose placeholders are filled in, if the host can see it.
    pub(super) fn configs_on_host(&self, launch: &Launch) -> Configs {
        let read = |path: String| {
            let on_host = self.on_host(launch, Path::new(&path))?;
            let bytes = self.block.agent.as_job(|| std::fs::read(on_host).ok())?;
            Some((path, File::read_yaml(&text::decode(&bytes).ok()?)?))
        };
        self.dialect.config_path(launch).and_then(read).into_iter().collect()
    }

    /// Runs a launch to its end, and returns what it printed.
    async fn capture(&mut self, launch: &Launch) -> Result<Captured, Failure> {
        let file = tempfile::NamedTempFile::new_in(&self.block.agent.dir).map_err(node_fault("create a log"))?;
        let log =
            Log::create(file.path(), self.dialect.engine, &self.secrets, &[]).map_err(node_fault("create a log"))?;
        let prepared = self.prepare(launch, &self.visible.clone()).await?;
        let mut process = self.spawn(&prepared.exec, log.clone()).await?;
        let timeout = LONGEST_CAPTURE.min(self.block.assignment.timeouts.boot.0);
        let exit = self.block.cancel.run_until_cancelled(tokio::time::timeout(timeout, process.exited())).await;
        process.stop().await;
        Ok(Captured {
            is_success: exit.ok_or_else(cancelled)?.is_ok_and(|exit| exit.is_success()),
            text: std::fs::read_to_string(file.path()).map_err(node_fault("read a log"))?,
            tail: log.summary().tail.into(),
        })
    }
}
