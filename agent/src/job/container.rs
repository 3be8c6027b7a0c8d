//! Runs a launch under Docker, Podman or Apptainer. Nothing is ever pulled.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use warmlap_core::digest::Hasher;
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::launch::{Container, Entrypoint, Launch};
use warmlap_core::node::{Gpu, Vendor};

use crate::Agent;
use crate::process::{Exec, Process};

type Env = BTreeMap<String, String>;

const AGENT_LABEL: &str = "warmlap.agent";
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct ContainerOptions {
    /// If absent, whichever has the image.
    pub runtime: Option<Runtime>,
    /// `SOURCE:TARGET[:OPTIONS]`, for every container.
    pub mounts: Vec<String>,
    /// Further options of the runtime's `run` or `exec`.
    pub arguments: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    Docker,
    Podman,
    Apptainer,
}

impl Runtime {
    const ALL: [Self; 3] = [Self::Docker, Self::Podman, Self::Apptainer];

    fn program(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
            Self::Apptainer => "apptainer",
        }
    }

    /// The output of one short command, or its last line of complaint.
    async fn call(self, agent: &Agent, arguments: &[&str]) -> Result<String, String> {
        let mut command = tokio::process::Command::new(self.program());
        command
            .args(arguments)
            .env_clear()
            .envs(agent.tool_env())
            .stdin(Stdio::null())
            .process_group(0)
            .kill_on_drop(true);
        let output = tokio::time::timeout(CALL_TIMEOUT, command.output()).await.map_err(|_| "it does not answer")?;
        let output = output.map_err(|error| {
            if error.kind() == std::io::ErrorKind::NotFound {
                "it is not installed".to_owned()
            } else {
                error.to_string()
            }
        })?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(text(&output.stderr).lines().last().unwrap_or("it failed").to_owned())
        }
    }

    /// The digest of the image that the runtime holds under this name.
    async fn digest(self, agent: &Agent, image: &str) -> Result<String, String> {
        if self != Self::Apptainer {
            let id = self.call(agent, &["image", "inspect", "--format", "{{.Id}}", image]).await?;
            return Ok(format!("sha256:{}", id.trim_start_matches("sha256:")));
        }
        self.call(agent, &["--version"]).await?;
        let (image, memo) = (PathBuf::from(image), agent.dir.join("images"));
        let digest =
            tokio::task::spawn_blocking(move || file_digest(&image, &memo)).await.map_err(|error| error.to_string())?;
        digest.map_err(|error| format!("it needs the path of a .sif file ({error})"))
    }

    fn removal(self, containers: &[&str]) -> Vec<String> {
        let command: &[&str] = match self {
            Self::Docker => &["docker", "rm", "--force"],
            Self::Podman => &["podman", "rm", "--force", "--ignore", "--time", "0"],
            Self::Apptainer => return Vec::new(),
        };
        strings(&[command, containers].concat())
    }

    /// A file that says that this agent has started containers with the runtime.
    fn use_marker(self, agent: &Agent) -> PathBuf {
        agent.dir.join(format!("uses-{}", self.program()))
    }
}

impl std::str::FromStr for Runtime {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|runtime| runtime.program() == text).ok_or("choose from docker, podman, apptainer")
    }
}

/// Hashing tens of gigabytes takes a minute, so it is done again only when the file has changed.
fn file_digest(path: &Path, memos: &Path) -> std::io::Result<String> {
    let meta = std::fs::metadata(path)?;
    let memo =
        memos.join(format!("{}-{}-{}-{}.{}", meta.dev(), meta.ino(), meta.len(), meta.ctime(), meta.ctime_nsec()));
    std::fs::read_to_string(&memo).or_else(|_| {
        let mut hasher = Hasher::default();
        std::io::copy(&mut std::fs::File::open(path)?, &mut hasher)?;
        let digest = hasher.finish().to_string();
        std::fs::create_dir_all(memos).and_then(|()| std::fs::write(&memo, &digest)).map(|()| digest)
    })
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

fn each(option: &str, values: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    values.into_iter().flat_map(move |value| [option.to_owned(), value])
}

/// Removes the containers that an earlier run of this agent left, found by their label.
pub async fn reap_labelled(agent: &Agent) {
    for runtime in [Runtime::Docker, Runtime::Podman].into_iter().filter(|runtime| runtime.use_marker(agent).exists()) {
        let filter = format!("label={AGENT_LABEL}={}", agent.id);
        let left = runtime.call(agent, &["ps", "--all", "--quiet", "--filter", &filter]).await.unwrap_or_default();
        let removal = runtime.removal(&left.lines().collect::<Vec<_>>());
        if !left.is_empty()
            && let Err(error) =
                runtime.call(agent, &removal.iter().skip(1).map(String::as_str).collect::<Vec<_>>()).await
        {
            tracing::warn!("cannot remove the containers of an earlier run: {error}");
        }
    }
}

/// An image that a runtime on this node holds, and the name for one container of it.
pub struct Placed {
    runtime: Runtime,
    pub digest: String,
    name: String,
}

/// What goes into a container besides its launch.
struct Contents<'a> {
    container: &'a Container,
    argv: &'a [String],
    env: Env,
    secrets: Env,
    mounts: Vec<String>,
    gpus: &'a [Gpu],
    /// The variables that would pick `gpus` on the host.
    mask: Env,
    device_files: Vec<PathBuf>,
    arguments: &'a [String],
}

impl Placed {
    pub async fn find(agent: &Agent, image: &str, pinned: Option<&str>) -> Result<Self, Failure> {
        let mut answers = Vec::new();
        for runtime in
            Runtime::ALL.into_iter().filter(|&runtime| agent.containers.runtime.is_none_or(|chosen| chosen == runtime))
        {
            let wanted = pinned.filter(|_| runtime != Runtime::Apptainer).unwrap_or(image);
            match runtime.digest(agent, wanted).await {
                Ok(digest) if pinned.is_none_or(|pinned| pinned == digest) => {
                    return Ok(Self { runtime, digest, name: format!("warmlap-{}", uuid::Uuid::new_v4().simple()) });
                }
                Ok(_) => {
                    answers.push(format!("{}: the file has changed since the session first used it", runtime.program()))
                }
                Err(error) => answers.push(format!("{}: {error}", runtime.program())),
            }
        }
        let cause = format!(
            "the image {image} is not on {}; pull or load it there first ({})",
            agent.node.name,
            answers.join("; ")
        );
        Err(Failure::new(FailureClass::Program, cause))
    }

    /// Whether a daemon, and not the keeper, is the ancestor of the container's processes.
    pub fn has_daemon(&self) -> bool {
        self.runtime == Runtime::Docker
    }

    pub async fn first_process(&self, agent: &Agent) -> Option<Process> {
        if self.runtime == Runtime::Apptainer {
            return None;
        }
        Process::find(
            self.runtime
                .call(agent, &["inspect", "--format", "{{.State.Pid}}", &self.name])
                .await
                .ok()?
                .parse()
                .ok()?,
        )
    }

    pub fn wrap(
        &self,
        agent: &Agent,
        launch: &Launch,
        env: Env,
        secrets: Env,
        shared: Vec<String>,
        gpus: &[Gpu],
    ) -> std::io::Result<Exec> {
        std::fs::write(self.runtime.use_marker(agent), "")?;
        let container = launch.container.as_ref().ok_or_else(|| std::io::Error::other("the launch has no image"))?;
        let contents = Contents {
            container,
            argv: &launch.argv,
            env,
            secrets,
            mounts: mounts(agent, container).into_iter().chain(shared).collect(),
            gpus,
            mask: agent.gpus.mask(gpus),
            device_files: agent.gpus.device_files(gpus),
            arguments: &agent.containers.arguments,
        };
        let mut exec =
            if self.runtime == Runtime::Apptainer { apptainer(contents) } else { self.oci(contents, &agent.id) };
        exec.env = agent
            .tool_env()
            .into_iter()
            .filter(|(name, _)| !name.starts_with("APPTAINERENV_"))
            .chain(exec.env)
            .collect();
        Ok(exec)
    }

    fn oci(&self, mut contents: Contents<'_>, agent: &str) -> Exec {
        let label = format!("{AGENT_LABEL}={agent}");
        // The host's network keeps the engine on loopback, and its IPC gives collectives their shared memory.
        let mut argv =
            strings(&[self.runtime.program(), "run", "--rm", "--pull=never", "--network=host", "--ipc=host"]);
        argv.extend(strings(&["--name", &self.name, "--label", &label]));
        let uuids = contents.gpus.iter().map(|gpu| gpu.uuid.clone());
        match (contents.gpus.first().map(|gpu| gpu.vendor), self.runtime) {
            (Some(Vendor::Nvidia), Runtime::Docker) => {
                argv.extend(each("--gpus", [format!("\"device={}\"", uuids.collect::<Vec<_>>().join(","))]))
            }
            (Some(Vendor::Nvidia), _) => {
                argv.extend(each("--device", uuids.map(|uuid| format!("nvidia.com/gpu={uuid}"))))
            }
            (Some(Vendor::Amd), _) => {
                let groups: std::collections::BTreeSet<u32> =
                    contents.device_files.iter().filter_map(|file| Some(file.metadata().ok()?.gid())).collect();
                argv.extend(each("--device", contents.device_files.iter().map(|file| file.display().to_string())));
                argv.extend(each("--group-add", groups.iter().map(u32::to_string)));
            }
            // An image may ask NVIDIA's runtime for every GPU.
            (None, _) => drop(contents.env.insert("NVIDIA_VISIBLE_DEVICES".to_owned(), "void".to_owned())),
        }
        // The devices are the one mask layer, unless the container sees all of the host's.
        if contents
            .container
            .options
            .iter()
            .chain(contents.arguments)
            .any(|option| option == "--privileged" || option == "--privileged=true")
        {
            contents.env.extend(contents.mask);
        }
        argv.extend(each("--volume", contents.mounts));
        // A secret goes by name, so that its value is in no command line.
        argv.extend(each(
            "--env",
            contents.env.iter().map(|(name, value)| format!("{name}={value}")).chain(contents.secrets.keys().cloned()),
        ));
        argv.extend(contents.container.options.iter().chain(contents.arguments).cloned());
        argv.extend(contents.container.invocation(&self.digest, contents.argv));
        Exec { argv, env: contents.secrets, cleanup: self.runtime.removal(&[&self.name]) }
    }
}

/// The launch's own mounts, then the agent's for the targets that are left.
pub fn mounts(agent: &Agent, container: &Container) -> Vec<String> {
    let mut targets = std::collections::BTreeSet::new();
    let all = container.mounts.iter().rev().chain(&agent.containers.mounts);
    all.filter(|mount| targets.insert(mount.split(':').nth(1).map(|target| target.trim_end_matches('/'))))
        .cloned()
        .collect()
}

/// Apptainer shares the host's network, devices and shared memory by itself, and its processes are our descendants.
fn apptainer(contents: Contents<'_>) -> Exec {
    let verb = if contents.container.entrypoint == Entrypoint::Supplies(0) { "run" } else { "exec" };
    let mut argv = strings(&["apptainer", verb, "--cleanenv", "--no-eval"]);
    argv.extend(
        contents.gpus.first().map(|gpu| if gpu.vendor == Vendor::Nvidia { "--nv" } else { "--rocm" }.to_owned()),
    );
    argv.extend(each("--bind", contents.mounts));
    argv.extend(contents.arguments.iter().chain([&contents.container.image]).chain(contents.argv).cloned());
    // `--env` splits values at commas.
    let env = contents.env.into_iter().chain(contents.mask).chain(contents.secrets);
    Exec { argv, env: env.map(|(name, value)| (format!("APPTAINERENV_{name}"), value)).collect(), cleanup: Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(runtime: Runtime, vendor: Vendor, options: &[&str]) -> Exec {
        let gpu = |index| Gpu {
            index,
            vendor,
            model: String::new(),
            arch: String::new(),
            uuid: format!("GPU-{index}"),
            pci: String::new(),
            memory_mib: 0,
        };
        let one = |name: &str, value: &str| Env::from([(name.to_owned(), value.to_owned())]);
        let contents = Contents {
            container: &Container { image: "engine.sif".into(), options: strings(options), ..Container::default() },
            argv: &strings(&["serve", "M"]),
            env: one("A", "1,2"),
            secrets: one("HF_TOKEN", "hf_x"),
            mounts: strings(&["/m:/m"]),
            gpus: &[gpu(4), gpu(5)],
            mask: one("MASK", "4,5"),
            device_files: vec!["/none/kfd".into(), "/none/renderD132".into()],
            arguments: &[],
        };
        let placed = Placed { runtime, digest: "sha256:ab".into(), name: "c".into() };
        if runtime == Runtime::Apptainer { apptainer(contents) } else { placed.oci(contents, "me") }
    }

    #[test]
    fn each_runtime_is_given_the_gpus_in_its_own_way_and_by_one_layer() {
        for (runtime, vendor, devices) in [
            (Runtime::Docker, Vendor::Nvidia, r#"--gpus "device=GPU-4,GPU-5""#),
            (Runtime::Podman, Vendor::Nvidia, "--device nvidia.com/gpu=GPU-4 --device nvidia.com/gpu=GPU-5"),
            (Runtime::Docker, Vendor::Amd, "--device /none/kfd --device /none/renderD132"),
        ] {
            let line = command(runtime, vendor, &[]).argv.join(" ");
            let rest = "--volume /m:/m --env A=1,2 --env HF_TOKEN --entrypoint serve sha256:ab M";
            assert!(line.ends_with(&format!("--label warmlap.agent=me {devices} {rest}")), "{line}");
        }
        assert!(command(Runtime::Docker, Vendor::Amd, &["--privileged"]).argv.contains(&"MASK=4,5".to_owned()));
    }

    #[test]
    fn apptainer_gets_its_environment_by_prefix() {
        let exec = command(Runtime::Apptainer, Vendor::Amd, &[]);
        assert_eq!(exec.argv.join(" "), "apptainer exec --cleanenv --no-eval --rocm --bind /m:/m engine.sif serve M");
        assert_eq!(Vec::from_iter(exec.env.keys()), ["APPTAINERENV_A", "APPTAINERENV_HF_TOKEN", "APPTAINERENV_MASK"]);
    }
}
