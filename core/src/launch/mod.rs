//! A launch is everything that starts one server. It is parsed once and stays tokens until `exec`.

mod args;
mod config;
mod container;
mod edit;
mod json;
mod lint;
mod meaning;
mod print;
mod secrets;
mod wrappers;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use args::Arg;
pub use container::{Container, Entrypoint, check_mount};
pub use edit::{Edit, Edited, Touched};
pub use json::{number, parse_size};
pub use meaning::Meaning;
pub use print::Printed;
pub use secrets::Secrets;
pub use wrappers::{Unwrapped, unwrap_container};

use crate::digest::Digest;
use crate::engine::Engine;
use crate::node::GpuNeed;

/// Stands for the port that a job picks.
pub const PORT: &str = "{port}";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Launch {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
    /// How many servers share the GPUs and the load, if more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instances: Option<u32>,
    /// What `{files.NAME}` stands for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, File>,
    /// Text that the log must contain, as proof that a change took effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expect_log: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum File {
    /// An uploaded archive of one file or folder, and where the user keeps it.
    Bundle { digest: Digest, path: String },
    /// An engine's config file, as an edit left it.
    Config(Value),
}

impl File {
    pub fn digest(&self) -> Digest {
        match self {
            Self::Bundle { digest, .. } => digest.clone(),
            Self::Config(content) => Digest::of(content),
        }
    }

    /// What to call it in a command that the user will run.
    pub fn shown_path(&self) -> String {
        match self {
            Self::Bundle { path, .. } => path.clone(),
            Self::Config(_) => format!("warmlap-{}.yaml", self.digest().short()),
        }
    }
}

pub fn file_placeholder(name: &str) -> String {
    format!("{{files.{name}}}")
}

impl Launch {
    /// Every text in which a placeholder may stand.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let mounts = self.container.iter().flat_map(|container| &container.mounts);
        self.argv.iter().chain(self.env.values()).chain(mounts)
    }

    pub fn map_texts(&self, mut change: impl FnMut(&str) -> String) -> Self {
        let mut launch = self.clone();
        let mounts = launch.container.iter_mut().flat_map(|container| &mut container.mounts);
        for text in launch.argv.iter_mut().chain(launch.env.values_mut()).chain(mounts) {
            *text = change(text);
        }
        launch
    }

    /// `text` with each `{files.NAME}` replaced.
    pub fn fill_files(&self, text: &str, path_of: impl Fn(&File) -> String) -> String {
        self.files
            .iter()
            .fold(text.to_owned(), |text, (name, file)| text.replace(&file_placeholder(name), &path_of(file)))
    }

    /// `text` with each file named by its content, so that equal texts mean equal things.
    pub fn pin_files(&self, text: &str) -> String {
        self.fill_files(text, |file| file.digest().to_string())
    }

    pub fn bundles(&self) -> impl Iterator<Item = &Digest> {
        self.files.values().filter_map(|file| match file {
            File::Bundle { digest, .. } => Some(digest),
            File::Config(_) => None,
        })
    }

    pub fn image(&self) -> Option<&str> {
        self.container.as_ref().map(|container| container.image.as_str())
    }
}

/// The content of config files on the node, by [pinned](Launch::pin_files) path.
pub type Configs = BTreeMap<String, Value>;

/// An engine's rules, and the config files known so far: all that is needed to read and edit launches.
#[derive(Clone, Copy)]
pub struct Dialect<'a> {
    pub engine: &'a Engine,
    pub configs: &'a Configs,
}

impl<'a> Dialect<'a> {
    /// For when no config file has been read.
    pub fn new(engine: &'a Engine) -> Self {
        static NONE: Configs = Configs::new();
        Self { engine, configs: &NONE }
    }

    /// Equal for launches that run the same build of the engine, and so have the same flags.
    pub fn installation(&self, launch: &Launch) -> Digest {
        const LOADER_PATHS: [&str; 4] = ["PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD"];
        let pinned = launch.map_texts(|text| launch.pin_files(text));
        let container = pinned.container.as_ref().map(|container| (&container.image, &container.mounts));
        Digest::of(&(self.engine.head(&pinned.argv), container, LOADER_PATHS.map(|name| pinned.env.get(name))))
    }

    /// The launch as a job runs it: on loopback, with the job's ports in place of the user's.
    pub fn bind(&self, launch: &Launch, port: u16, internal_ports: &[u16]) -> Launch {
        let roles = &self.engine.roles;
        let mut bound = launch.map_texts(|text| text.replace(PORT, &port.to_string()));
        let host = roles.host.iter().map(|flag| (flag, "127.0.0.1".to_owned()));
        let ports = roles.port.iter().zip([&port]).chain(roles.internal_ports.iter().zip(internal_ports));
        let mut args = self.args(&bound);
        for (flag, value) in host.chain(ports.map(|(flag, port)| (flag, port.to_string()))) {
            for arg in args::parse(self.engine, &[flag.clone(), value]) {
                args::replace(&mut args, arg);
            }
        }
        bound.argv = args::render(self.engine.head(&bound.argv), args);
        bound
    }

    /// The GPUs that the launch's flags ask for, over all its instances.
    pub fn gpus(&self, launch: &Launch) -> GpuNeed {
        match self.meaning(launch).gpus() {
            GpuNeed::Count(each) => GpuNeed::Count(each.saturating_mul(launch.instances.unwrap_or(1))),
            GpuNeed::All => GpuNeed::All,
        }
    }

    /// The launch's arguments after its head.
    pub fn args(&self, launch: &Launch) -> Vec<Arg<'a>> {
        args::parse(self.engine, &launch.argv[self.engine.head(&launch.argv).len()..])
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{dialect, launch};

    fn bound(engine: &str, line: &str) -> String {
        dialect(engine).bind(&launch(line), 20_000, &[20_001]).argv.join(" ")
    }

    #[test]
    fn a_job_replaces_the_users_host_and_port() {
        assert_eq!(
            bound("vllm", "vllm serve M --port=8000 --host 0.0.0.0"),
            "vllm serve M --port 20000 --host 127.0.0.1"
        );
        assert_eq!(bound("custom", "serve --listen :{port} --port 1"), "serve --listen :20000 --port 1");
    }

    #[test]
    fn atom_gets_its_http_port_through_server_port() {
        assert_eq!(
            bound("atom", "python -m atom.entrypoints.openai_server --model M"),
            "python -m atom.entrypoints.openai_server --model M --host 127.0.0.1 --server-port 20000 --port 20001"
        );
    }

    #[test]
    fn flags_do_not_change_the_installation_but_loader_paths_do() {
        let installation = |line| dialect("vllm").installation(&launch(line));
        assert_eq!(installation("vllm serve A"), installation("X=1 vllm serve B -tp 2"));
        assert_ne!(installation("vllm serve A"), installation("PYTHONPATH=/overlay vllm serve A"));
        assert_ne!(installation("vllm serve A"), installation("/other/vllm serve A"));
    }
}
