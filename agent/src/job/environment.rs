//! Turns a launch into what is executed: its files in place, its environment built from an allow-list,
//! and its container around it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use warmlap_core::digest::Digest;
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::launch::Launch;
use warmlap_core::node::Gpu;
use warmlap_core::profile::TRACES;
use warmlap_core::shell::HOME;

use super::container::Placed;
use super::{Run, files, node_fault};
use crate::gpu::MASK_VARIABLES;
use crate::process::{Exec, Log, SpawnError, Supervised};

type Env = BTreeMap<String, String>;

/// What a program needs to find its libraries, models and the network. None of it tunes an engine or is a key.
const INHERITED: [&str; 39] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_*",
    "TZ",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "CC",
    "CXX",
    "PYTHONPATH",
    "PYTHONHOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_*",
    "CUDA_HOME",
    "CUDA_PATH",
    "ROCM_PATH",
    "ROCM_HOME",
    "HIP_PATH",
    "HF_HOME",
    "HF_HUB_*",
    "HF_ENDPOINT",
    "LLAMA_CACHE",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
];

pub struct Prepared {
    /// With its placeholders filled in.
    pub launch: Launch,
    pub container: Option<Placed>,
    pub exec: Exec,
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}

impl Run<'_> {
    pub(super) async fn prepare(&mut self, launch: &Launch, gpus: &[Gpu]) -> Result<Prepared, Failure> {
        let agent = self.block.agent;
        if let Some(missing) = self.block.assignment.secrets.iter().find(|name| !agent.env.contains_key(*name)) {
            let cause =
                format!("the secret {missing} is not set on {}; export it where the agent starts", agent.node.name);
            return Err(Failure::new(FailureClass::Program, cause));
        }
        let container = match launch.image() {
            Some(_) if agent.user.is_some() => {
                return Err(Failure::new(FailureClass::Node, "an agent with --run-as starts no containers"));
            }
            Some(image) => Some(Placed::find(agent, image, self.job.pinned_image.as_deref()).await?),
            None => None,
        };
        self.result.image_digest = container.as_ref().map(|container| container.digest.clone());
        let caches = self.caches(launch).map_err(node_fault("create JIT cache folders"))?;
        let filled = self.fill(launch).await?;

        // Python buffers a pipe, which would hold the cause of a hang back.
        let mut env = Env::from([("PYTHONUNBUFFERED".to_owned(), "1".to_owned())]);
        env.extend(self.inherited(container.is_none()));
        env.extend(filled.env.clone());
        if let Some(name) = caches.keys().find(|name| launch.env.contains_key(*name)) {
            self.warn(format!(
                "{name} is replaced in launches with files or an image, so that they share no compiled kernels"
            ));
        }
        if let Some(home) = env.get("HOME").cloned().filter(|_| caches.contains_key("HOME")) {
            env.entry("HF_HOME".to_owned()).or_insert(format!("{home}/.cache/huggingface"));
            env.entry("PYTHONUSERBASE".to_owned()).or_insert(format!("{home}/.local"));
        }
        env.extend(caches.iter().map(|(name, path)| (name.clone(), path.to_string_lossy().into_owned())));
        if agent.gpus.vendor().is_some() {
            env.retain(|name, _| !MASK_VARIABLES.contains(&name.as_str()) && name != "NVIDIA_VISIBLE_DEVICES");
        }
        let secrets = self.secret_variables();
        let exec = match &container {
            Some(container) => {
                let files = launch.files.values().map(|file| (files::folder(agent, file), ":ro"));
                let shared = files.chain(
                    caches
                        .into_values()
                        .chain(self.traces.as_ref().map(|folder| folder.path().to_owned()))
                        .map(|path| (path, "")),
                );
                let mounts = shared.map(|(path, mode)| format!("{0}:{0}{mode}", path.display())).collect();
                container.wrap(agent, &filled, env, secrets, mounts, gpus).map_err(node_fault("prepare a container"))?
            }
            None => {
                env.extend(agent.gpus.mask(gpus).into_iter().chain(secrets));
                Exec { argv: filled.argv.clone(), env, cleanup: Vec::new() }
            }
        };
        Ok(Prepared { launch: filled, container, exec })
    }

    /// The launch with this node's paths in place of `{files.NAME}` and `{home}`.
    pub(super) async fn fill(&self, launch: &Launch) -> Result<Launch, Failure> {
        let agent = self.block.agent;
        let paths = files::lay_out(agent, launch).await?;
        let home = agent.env.get("HOME").map_or("/", String::as_str);
        let traces = self.traces.as_ref().map_or(TRACES.into(), |folder| folder.path().to_string_lossy());
        Ok(launch.map_texts(|text| {
            launch.fill_files(text, |file| paths[&file.digest()].clone()).replace(HOME, home).replace(TRACES, &traces)
        }))
    }

    pub(super) async fn spawn(&self, exec: &Exec, log: Log) -> Result<Supervised, Failure> {
        let agent = self.block.agent;
        Supervised::spawn(exec, agent.user.as_ref(), &agent.journals(), log).await.map_err(|error| match error {
            SpawnError::Program(error) => cannot_run(&exec.argv[0], &agent.node.name, &error),
            SpawnError::Agent(error) => node_fault("start a process")(error),
        })
    }

    /// The named secrets that the launch does not set itself.
    pub(super) fn secret_variables(&self) -> Env {
        let names = self.block.assignment.secrets.iter().filter(|name| !self.job.launch.env.contains_key(*name));
        names.filter_map(|name| Some((name.clone(), self.block.agent.env.get(name)?.clone()))).collect()
    }

    /// A container has its own paths, so it gets only what the operator named.
    pub(super) fn inherited(&self, is_on_host: bool) -> Env {
        let agent = self.block.agent;
        let patterns = || INHERITED.into_iter().filter(|_| is_on_host).chain(agent.pass_env.iter().map(String::as_str));
        let mut env = agent.tool_env();
        env.retain(|name, _| patterns().any(|pattern| matches(pattern, name)));
        env
    }

    /// JIT cache folders that are shared only by launches with the same files and image.
    ///
    /// A launch keeps a folder that it names if it is plain or brings that folder along. Otherwise it would find there
    /// what was compiled without its change.
    fn caches(&self, launch: &Launch) -> std::io::Result<BTreeMap<String, PathBuf>> {
        let bundles: std::collections::BTreeSet<&Digest> = launch.bundles().collect();
        let image = &self.result.image_digest;
        let is_plain = bundles.is_empty() && image.is_none();
        let root = self.block.agent.dir.join("caches").join(Digest::of(&(bundles, image)).short());
        let engine = self.dialect.engine;
        // A container starts with its image's own copy of these.
        let costly = engine.bundle_caches.iter().filter(|_| !is_plain && image.is_none());
        let is_kept = |name: &str| launch.env.get(name).is_some_and(|value| is_plain || value.contains("{files."));
        let mut caches = BTreeMap::new();
        for name in engine
            .caches
            .iter()
            .chain(costly)
            .filter(|name| warmlap_core::shell::is_variable_name(name) && !is_kept(name))
        {
            self.block.agent.create_job_folder(&root.join(name))?;
            caches.insert(name.clone(), root.join(name));
        }
        if self.block.agent.is_running_one_block() {
            self.block.agent.as_job(|| remove_locks(&root, 4));
        }
        Ok(caches)
    }
}

pub fn cannot_run(program: &str, node: &str, error: &str) -> Failure {
    Failure::new(
        FailureClass::Program,
        format!("cannot run `{program}` on {node}: {error}; install it there, or give its full path"),
    )
}

/// A compiler that was killed leaves its lock, and the next boot would wait for it for ever.
fn remove_locks(dir: &Path, depth: u32) {
    for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            depth.checked_sub(1).into_iter().for_each(|depth| remove_locks(&entry.path(), depth));
        } else if name == "lock" || name.to_string_lossy().ends_with(".lock") {
            drop(std::fs::remove_file(entry.path()));
        }
    }
}
