//! Turns a launch into what is executed: its files in place, its environment and caches, and its container
//! around it.

use std::path::Path;
use std::sync::Arc;

use tempfile::{NamedTempFile, TempDir};
use warmlap_core::base::keys::may_be_key;
use warmlap_core::base::node::Gpu;
use warmlap_core::base::{inherited, text};
use warmlap_core::job::{Assignment, Job, JobResult};
use warmlap_core::launch::failure::{Failure, FailureClass};
use warmlap_core::launch::{Configs, Dialect, Entrypoint, File, Launch, Part, Secrets, file_placeholder};
use warmlap_core::measure::profile::TRACES;

use super::container::{LocalContainer, on_host};
use super::folders::Folders;
use super::keys;
use crate::node::builds::Bench;
use crate::node::caches::CacheSet;
use crate::node::env::{Env, variable_of_the_node};
use crate::node::gpu::MASK_VARIABLES;
use crate::node::{Host, files, node_fault};
use crate::process::{Exec, Exit, Log, Supervised};
use crate::recorder::Recorder;

/// Beside the masks that a job is given, these would also hide GPUs from it.
const OTHER_MASKS: [&str; 2] = ["NVIDIA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

/// An engine's own limit on its boot ends this much after warmlap's, which gives the better message.
const BOOT_LIMIT_MARGIN_SECONDS: u64 = 60;

/// The means to run the programs of one part of a job on this node.
pub struct Launcher<'a> {
    pub host: &'a Host,
    pub assignment: &'a Assignment,
    pub job: &'a Job,
    pub part: &'a Part,
    pub dialect: Dialect<'a>,
    pub secrets: Secrets,
    pub(super) configs: Configs,
    /// Where the engine's profiler writes.
    pub traces: Option<Arc<TempDir>>,
    /// What [`Self::capture`] runs, so that teardown can end it if the call is dropped.
    pub(super) captured: tokio::sync::Mutex<Option<Supervised>>,
    caches: tokio::sync::OnceCell<CacheSet>,
    downloads: tokio::sync::OnceCell<CacheSet>,
}

pub struct Prepared {
    /// With its placeholders filled in, and the settings that it inherits.
    pub launch: Launch,
    pub container: Option<LocalContainer>,
    pub exec: Exec,
    _keys: Option<NamedTempFile>,
}

/// What a program printed.
pub struct Output {
    /// Absent if it had to be stopped.
    pub exit: Option<Exit>,
    pub text: String,
    pub tail: Vec<String>,
}

impl Output {
    pub fn is_success(&self) -> bool {
        matches!(self.exit, Some(Exit(Some(status))) if status.success())
    }
}

impl<'a> Launcher<'a> {
    pub fn new(host: &'a Host, assignment: &'a Assignment, job: &'a Job, part: &'a Part) -> Self {
        let (dialect, mut secrets) = (assignment.dialect().of(part), Secrets::default());
        job.deployment.parts().for_each(|part| secrets.collect(assignment.dialect().of(part), &part.launch));
        assignment.secrets.iter().filter_map(|name| host.env.get(name)).for_each(|value| secrets.insert(value));
        let passed = host.inherited(false);
        passed.iter().filter(|(name, value)| may_be_key(name, value)).for_each(|(_, value)| secrets.insert(value));
        let (configs, captured, caches, downloads) = Default::default();
        Self { host, assignment, job, part, dialect, secrets, configs, traces: None, captured, caches, downloads }
    }

    /// A job's result tells of that part alone.
    fn is_main(&self) -> bool {
        self.part.name == self.job.deployment.main().name
    }

    /// Reads the part's config file, if it has one that the host can see.
    pub(super) async fn read_configs(&mut self) -> Result<(), Failure> {
        if let Some(path) = self.dialect.config_path(&self.part.launch) {
            let read = self.configs_on_host(&self.fill(&self.part.launch).await?).into_values();
            self.configs = read.map(|content| (self.part.launch.pin_files(&path), content)).collect();
        }
        Ok(())
    }

    /// One that knows the part's config file, so that an edit of it keeps its other keys.
    pub(super) fn informed_dialect(&self) -> Dialect<'_> {
        Dialect { configs: &self.configs, ..self.dialect }
    }

    pub async fn prepare(&self, launch: &Launch, gpus: &[Gpu], recorder: &mut Recorder) -> Result<Prepared, Failure> {
        let (host, node) = (self.host, &self.host.node.name);
        if let Some(missing) = self.assignment.secrets.iter().find(|name| !host.env.contains_key(*name)) {
            let cause = format!("the secret {missing} is not set on {node}; export it where the agent starts");
            return Err(Failure::new(FailureClass::Program, cause));
        }
        let container = match launch.image() {
            Some(image) => Some(LocalContainer::find(host, image, self.job.pin_of(image).map(String::as_str)).await?),
            None => None,
        };
        let (inherited, engine) = (host.inherited(container.is_none()), self.dialect.engine);
        let folders = Folders { host, engine, container: container.as_ref(), inherited: &inherited };
        let fault = node_fault::<std::io::Error>("prepare the engine's caches");
        let set = self.caches.get_or_try_init(|| folders.take_set(launch)).await.map_err(&fault)?;
        let mut caches = folders.variables(set, launch).map_err(&fault)?;
        if let Some(name) = caches.keys().find(|name| launch.env.contains_key(*name)) {
            let why = "so that no boot reuses another's kernel autotuning";
            recorder.warn(format!("warmlap points {name} at a folder of its own during the session, {why}"));
        }
        caches.extend(folders.module_folders(set, launch).await.map_err(&fault)?);
        let usual_path = container.as_ref().map_or(&inherited, |container| &container.image.env).get("PYTHONPATH");
        let filled = self.fill(&launch.clone().with_overlay(usual_path.map(|path| inherited::literal(path)))).await?;
        let configs = self.configs_on_host(&filled);
        let dialect = Dialect { configs: &configs, ..self.dialect };
        let mut filled = dialect.with_keys_in_variables(&filled);
        let tunings = folders.tuning_files(set, &filled, recorder).map_err(&fault)?;
        if caches.contains_key("HOME") {
            folders.point_at_old_home(&mut filled);
        }
        if folders.passing_container().is_some() {
            let downloads = self.downloads.get_or_try_init(|| folders.share_downloads(&self.part.launch));
            folders.mount_home_caches(set, downloads.await.map_err(&fault)?, &mut filled).await.map_err(&fault)?;
        }
        let mut settings = self.settings_among(&inherited);
        settings.retain(|name, _| !caches.contains_key(name));
        filled.env.extend(filled.takes_from(&settings));
        if self.is_main() {
            recorder.result.inherited = settings;
        }

        let mut env = self.usual_variables();
        let own = Env::from_iter(caches.clone().into_iter().chain(tunings.clone()));
        env.extend(inherited.clone().into_iter().chain(filled.env.clone()).chain(own.clone()));
        if !host.gpus.present.is_empty() {
            env.retain(|name, _| !MASK_VARIABLES.contains(&name.as_str()) && !OTHER_MASKS.contains(&name.as_str()));
        }
        container.iter().for_each(|container| self.take_image(container, &mut filled, recorder));
        let (mut started, mut secrets) = (filled.clone(), self.secret_variables());
        secrets.retain(|name, _| !filled.env.contains_key(name));
        started.admit(&own);
        let _keys = keys::move_to_file(host, dialect, &mut started).map_err(node_fault("write the engine's keys"))?;
        let exec = match &container {
            Some(container) => {
                secrets.extend(env.extract_if(.., |name, value| self.holds_key(name, value)));
                let read = launch.files.values().map(|file| (files::folder(host, file), ":ro"));
                let traces = self.traces.as_ref().map(|folder| folder.path().to_owned());
                let tunings = tunings.keys().map(|name| set.root.join(name));
                let written = caches.into_values().map(Into::into).chain(tunings).chain(traces);
                let written =
                    written.chain(launch.build.as_ref().map(|_| Bench::of(host, launch).root).filter(|it| it.exists()));
                let shared = read.chain(written.map(|path| (path, "")));
                let mounts = shared.map(|(path, mode)| format!("{0}:{0}{mode}", path.display())).collect();
                container.wrap(host, &started, env, secrets, mounts, gpus).map_err(node_fault("prepare a container"))?
            }
            None => {
                env.extend(host.gpus.mask(gpus).into_iter().chain(secrets));
                Exec { argv: started.argv, env, folder: started.folder, cleanup: Vec::new() }
            }
        };
        Ok(Prepared { launch: filled, container, exec, _keys })
    }

    /// Records the image, and puts the engine behind its entrypoint if it needs that.
    fn take_image(&self, local: &LocalContainer, launch: &mut Launch, recorder: &mut Recorder) {
        let result = if self.is_main() { &mut recorder.result } else { &mut JobResult::default() };
        (result.image_digest, result.image_reference) =
            (Some(local.image.digest.clone()), local.image.reference.clone());
        // The entrypoint's banner would spoil what other programs are run for.
        let is_engine = launch.argv.first() == self.part.launch.argv.first();
        let replaced = launch.container.as_mut().filter(|it| it.entrypoint == Entrypoint::Replaced);
        if let Some(container) = replaced.filter(|_| is_engine && local.has_preparing_entrypoint()) {
            (container.entrypoint, result.kept_entrypoint) = (Entrypoint::Supplies(0), true);
        }
    }

    /// What a job gets unless its launch or the agent's environment says otherwise.
    fn usual_variables(&self) -> Env {
        let seconds = self.assignment.timeouts.boot.0.as_secs().saturating_add(BOOT_LIMIT_MARGIN_SECONDS).to_string();
        let mut env = self.dialect.engine.job_env.clone();
        env.values_mut().for_each(|value| *value = value.replace("{boot_seconds}", &seconds));
        // Python buffers a pipe, which would hold the cause of a hang back.
        env.insert("PYTHONUNBUFFERED".to_owned(), "1".to_owned());
        env
    }

    fn holds_key(&self, name: &str, value: &str) -> bool {
        may_be_key(name, value) || self.secrets.mask(value) != value
    }

    /// Those that tune the engine and are safe to show.
    pub(super) fn settings_among(&self, variables: &Env) -> Env {
        let mut settings = variables.clone();
        settings.retain(|name, value| self.dialect.engine.is_setting(name) && !self.holds_key(name, value));
        settings
    }

    /// The launch with this node's paths in place of `{files.NAME}`, `{build.dir}`, `~` and `$PATH`.
    pub async fn fill(&self, launch: &Launch) -> Result<Launch, Failure> {
        let paths = files::lay_out(self.host, launch).await?;
        let bench = launch.build.as_ref().map(|_| Bench::of(self.host, launch));
        let traces = self.traces.as_ref().map_or(TRACES.into(), |folder| folder.path().to_string_lossy());
        Ok(launch.map_texts(|text| {
            let text = self.fill_variables(&launch.fill_files(text, |file| paths[&file.digest()].clone()));
            bench.iter().fold(text.replace(TRACES, &traces), |text, bench| bench.fill(&text))
        }))
    }

    pub(super) fn fill_variables(&self, text: &str) -> String {
        inherited::fill(text, |name| variable_of_the_node(name, &self.host.env))
    }

    /// The same for a program that runs while the engine does. Files that the engine has open are not laid out afresh.
    pub async fn fill_beside_engine(&self, program: &Launch) -> Result<Launch, Failure> {
        let mut program = program.clone();
        for (name, file) in program.files.clone() {
            let is_engines = self.job.deployment.launches().flat_map(Launch::bundles).any(|it| *it == file.digest());
            if let Some(path) = files::laid_out(self.host, &file).filter(|_| is_engines) {
                program = program.map_texts(|text| text.replace(&file_placeholder(&name), &path.to_string_lossy()));
                program.files.remove(&name);
            }
        }
        self.fill(&program).await
    }

    /// The named secrets that the launch does not set itself.
    pub fn secret_variables(&self) -> Env {
        let names = self.assignment.secrets.iter().filter(|name| !self.part.launch.env.contains_key(*name));
        names.filter_map(|name| Some((name.clone(), self.host.env.get(name)?.clone()))).collect()
    }

    /// The config file of a launch whose placeholders are filled in, if the host can see it.
    pub fn configs_on_host(&self, launch: &Launch) -> Configs {
        let read = |path: String| {
            let file = on_host(self.host, launch, Path::new(&path))?;
            let bytes = self.host.as_job(|| std::fs::read(file).ok())?;
            Some((path, File::read_yaml(&text::decode(&bytes).ok()?)?))
        };
        self.dialect.config_path(launch).and_then(read).into_iter().collect()
    }

    pub fn create_log(&self, path: &Path, expected: &[String]) -> Result<Log, Failure> {
        Log::create(path, self.dialect.engine, &self.secrets, expected).map_err(node_fault("create a log"))
    }

    /// Runs a program until it exits, or until `give_up` comes.
    pub async fn capture(&self, exec: &Exec, give_up: impl Future) -> Result<Output, Failure> {
        let file = NamedTempFile::new_in(&self.host.dir).map_err(node_fault("create a log"))?;
        let (log, mut slot) = (self.create_log(file.path(), &[])?, self.captured.lock().await);
        let process = slot.insert(Supervised::spawn(self.host, exec, log.clone()).await?);
        let exit = tokio::select! {
            exit = process.exited() => Some(exit),
            _ = give_up => None,
        };
        if let Some(process) = slot.take() {
            process.stop().await;
        }
        let text = std::fs::read_to_string(&file).map_err(node_fault("read a log"))?;
        Ok(Output { exit, text, tail: log.summary().tail.into() })
    }
}
