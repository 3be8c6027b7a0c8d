//! Runs a launch under Docker, Podman or Apptainer. Nothing is ever pulled.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use warmlap_core::base::node::{Gpu, Vendor};
use warmlap_core::launch::failure::{Failure, FailureClass};
use warmlap_core::launch::{Container, Entrypoint, Launch};

use crate::node::env::Env;
use crate::node::{Host, Image, Runtime};
use crate::process::{Exec, Process};

const AGENT_LABEL: &str = "warmlap.agent";

/// It runs whatever command follows, and TensorRT-LLM finds its libraries only behind it.
const NVIDIA_ENTRYPOINT: &str = "/opt/nvidia/nvidia_entrypoint.sh";

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

fn each(option: &str, values: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    values.into_iter().flat_map(move |value| [option.to_owned(), value])
}

/// A file that says that this agent has started containers with the runtime.
fn use_marker(host: &Host, runtime: Runtime) -> PathBuf {
    host.dir.join(format!("uses-{}", runtime.program()))
}

/// Removes the containers that an earlier run of this agent left, found by their label.
pub async fn reap_containers(host: &Host) {
    let (env, filter) = (host.tool_env(), format!("label={AGENT_LABEL}={}", host.id));
    for runtime in [Runtime::Docker, Runtime::Podman].into_iter().filter(|&it| use_marker(host, it).exists()) {
        let left = runtime.call(&env, &["ps", "--all", "--quiet", "--filter", &filter]).await.unwrap_or_default();
        if !left.is_empty()
            && let Err(error) = runtime.call(&env, &[runtime.removal(), &Vec::from_iter(left.lines())].concat()).await
        {
            tracing::warn!("cannot remove the containers of an earlier run: {error}");
        }
    }
}

/// An image that a runtime on this node holds, and the name for one container of it.
pub struct LocalContainer {
    pub(super) runtime: Runtime,
    pub image: Image,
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
    is_rootless: bool,
}

impl LocalContainer {
    pub async fn find(host: &Host, image: &str, pinned: Option<&str>) -> Result<Self, Failure> {
        if host.user.is_some() {
            return Err(Failure::new(
                FailureClass::Node,
                "an agent with --run-as starts no containers; use an agent without it, or a command with no image",
            ));
        }
        let (env, mut answers) = (host.tool_env(), Vec::new());
        for runtime in host.options.containers.runtime.map_or(Runtime::ALL.to_vec(), |chosen| vec![chosen]) {
            let answer = match runtime.inspect(&env, image, pinned, host.dir.join("images")).await {
                Ok(image) if pinned.is_none_or(|pinned| pinned == image.digest) => {
                    return Ok(Self { runtime, image, name: format!("warmlap-{}", uuid::Uuid::new_v4().simple()) });
                }
                Ok(_) => "the file has changed since the session first used it".to_owned(),
                Err(error) => error,
            };
            answers.push(format!("{}: {answer}", runtime.program()));
        }
        let (node, answers) = (&host.node.name, answers.join("; "));
        let cause = format!("the image {image} is not on {node}; pull or load it there first ({answers})");
        Err(Failure::new(FailureClass::Program, cause))
    }

    /// Whether a daemon, and not the keeper, is the ancestor of the container's processes.
    pub fn has_daemon(&self) -> bool {
        self.runtime == Runtime::Docker
    }

    /// Whether the image's entrypoint prepares the environment for the command that follows it.
    pub fn has_preparing_entrypoint(&self) -> bool {
        self.image.entrypoint == [NVIDIA_ENTRYPOINT]
    }

    /// What one short command prints, as the root of a container without a network.
    pub(super) async fn run_briefly(&self, host: &Host, mounts: &[String], argv: &[&str]) -> Result<String, String> {
        let mut arguments = vec!["run", "--rm", "--pull=never", "--network=none", "--user=0"];
        arguments.extend(mounts.iter().flat_map(|mount| ["--volume", mount.as_str()]));
        arguments.extend(["--entrypoint", argv[0], &self.image.digest]);
        self.runtime.call(&host.tool_env(), &[&arguments, &argv[1..]].concat()).await
    }

    pub async fn first_process(&self, host: &Host) -> Option<Process> {
        if self.runtime == Runtime::Apptainer {
            return None;
        }
        let pid = self.runtime.call(&host.tool_env(), &["inspect", "--format", "{{.State.Pid}}", &self.name]).await;
        Process::find(pid.ok()?.parse().ok()?)
    }

    pub fn wrap(
        &self,
        host: &Host,
        launch: &Launch,
        env: Env,
        secrets: Env,
        shared: Vec<String>,
        gpus: &[Gpu],
    ) -> std::io::Result<Exec> {
        std::fs::write(use_marker(host, self.runtime), "")?;
        let container = launch.container.as_ref().ok_or_else(|| std::io::Error::other("the launch has no image"))?;
        let contents = Contents {
            container,
            argv: &launch.argv,
            env,
            secrets,
            mounts: mounts(host, container).into_iter().chain(shared).collect(),
            gpus,
            mask: host.gpus.mask(gpus),
            device_files: host.gpus.device_files(gpus),
            arguments: &host.options.containers.arguments,
            is_rootless: !rustix::process::geteuid().is_root(),
        };
        let exec = if self.runtime == Runtime::Apptainer { apptainer(contents) } else { self.oci(contents, &host.id) };
        let client = host.tool_env().into_iter().filter(|(name, _)| !name.starts_with("APPTAINERENV_"));
        Ok(Exec { env: client.chain(exec.env).collect(), ..exec })
    }

    fn oci(&self, mut contents: Contents<'_>, agent: &str) -> Exec {
        let (program, label) = (self.runtime.program(), format!("{AGENT_LABEL}={agent}"));
        // The host's network keeps the engine on loopback, and its IPC gives collectives their shared memory.
        let mut argv = strings(&[program, "run", "--rm", "--pull=never", "--network=host", "--ipc=host"]);
        argv.extend(strings(&["--name", &self.name, "--label", &label]));
        // Podman's usual limit counts threads, of which an engine on eight GPUs has more.
        argv.extend((self.runtime == Runtime::Podman).then(|| "--pids-limit=-1".to_owned()));
        let mut options = [contents.container.options.as_slice(), contents.arguments].concat();
        let uuids = Vec::from_iter(contents.gpus.iter().map(|gpu| gpu.uuid.as_str()));
        let (listed, cdi_name) = (format!("\"device={}\"", uuids.join(",")), |uuid| format!("nvidia.com/gpu={uuid}"));
        match (contents.gpus.first().map(|gpu| gpu.vendor), self.runtime) {
            (Some(Vendor::Nvidia), Runtime::Docker) => argv.extend(each("--gpus", [listed])),
            (Some(Vendor::Nvidia), _) => argv.extend(each("--device", uuids.into_iter().map(cdi_name))),
            (Some(Vendor::Amd), _) => {
                let groups: BTreeSet<u32> =
                    contents.device_files.iter().filter_map(|file| Some(file.metadata().ok()?.gid())).collect();
                argv.extend(each("--device", contents.device_files.iter().map(|file| file.display().to_string())));
                // The host's group numbers mean nothing in a user's own namespace, and Podman takes none beside this.
                let is_asked = options.iter().any(|option| option.ends_with("keep-groups"));
                if self.runtime == Runtime::Podman && (contents.is_rootless || is_asked) {
                    options = without_groups(options);
                    argv.push("--group-add=keep-groups".to_owned());
                } else {
                    argv.extend(each("--group-add", groups.iter().map(u32::to_string)));
                }
            }
            // An image may ask NVIDIA's runtime for every GPU.
            (None, _) => drop(contents.env.insert("NVIDIA_VISIBLE_DEVICES".to_owned(), "void".to_owned())),
        }
        // The devices are the one mask layer, unless the container sees all of the host's.
        if options.iter().any(|option| option == "--privileged" || option == "--privileged=true") {
            contents.env.extend(contents.mask);
        }
        argv.extend(each("--volume", contents.mounts));
        argv.extend(each("--env", contents.env.iter().map(|(name, value)| format!("{name}={value}"))));
        // A secret goes by name, so that its value is in no command line.
        argv.extend(each("--env", contents.secrets.keys().cloned()));
        argv.extend(options.into_iter().chain(contents.container.invocation(&self.image.digest, contents.argv)));
        let cleanup = strings(&[&[program], self.runtime.removal(), &[&self.name]].concat());
        Exec { argv, env: contents.secrets, folder: None, cleanup }
    }
}

fn without_groups(options: Vec<String>) -> Vec<String> {
    let mut is_value = false;
    let is_kept = |option: &String| {
        !std::mem::replace(&mut is_value, option == "--group-add") && !option.starts_with("--group-add")
    };
    options.into_iter().filter(is_kept).collect()
}

/// The launch's own mounts, then the agent's for the targets that are left.
pub(super) fn mounts(host: &Host, container: &Container) -> Vec<String> {
    let mut targets = BTreeSet::new();
    let all = container.mounts.iter().rev().chain(&host.options.containers.mounts);
    all.filter(|mount| targets.insert(mount.split(':').nth(1).map(|to| to.trim_end_matches('/')))).cloned().collect()
}

/// The host's path for one that the engine sees; `None` if it exists only inside the image.
pub fn on_host(host: &Host, launch: &Launch, path: &Path) -> Option<PathBuf> {
    let Some(container) = launch.container.as_ref().filter(|_| !path.starts_with(&host.dir)) else {
        return Some(Path::new(launch.folder.as_deref().unwrap_or_default()).join(path));
    };
    let mounts = mounts(host, container);
    let through = mounts.iter().filter_map(|mount| {
        let mut parts = mount.split(':');
        Some((parts.next()?, path.strip_prefix(parts.next()?).ok()?))
    });
    let (source, rest) = through.min_by_key(|(_, rest)| rest.components().count())?;
    Some(Path::new(source).components().chain(rest.components()).collect())
}

/// Apptainer shares the host's network, devices and shared memory by itself, and its processes are our descendants.
fn apptainer(mut contents: Contents<'_>) -> Exec {
    let verb = if contents.container.entrypoint == Entrypoint::Supplies(0) { "run" } else { "exec" };
    let mut argv = strings(&["apptainer", verb, "--cleanenv", "--no-eval"]);
    argv.extend(contents.gpus.first().map(|gpu| if gpu.vendor == Vendor::Nvidia { "--nv" } else { "--rocm" }.into()));
    // It refuses HOME as a variable.
    argv.extend(each("--home", contents.env.remove("HOME")));
    argv.extend(each("--bind", contents.mounts));
    argv.extend(contents.arguments.iter().chain([&contents.container.image]).chain(contents.argv).cloned());
    // `--env` splits values at commas.
    let env = contents.env.into_iter().chain(contents.mask).chain(contents.secrets);
    Exec {
        argv,
        env: env.map(|(name, value)| (format!("APPTAINERENV_{name}"), value)).collect(),
        folder: None,
        cleanup: Vec::new(),
    }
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
            env: one("A", "1,2").into_iter().chain(one("HOME", "/h")).collect(),
            secrets: one("HF_TOKEN", "hf_x"),
            mounts: strings(&["/m:/m"]),
            gpus: &[gpu(4), gpu(5)],
            mask: one("MASK", "4,5"),
            device_files: vec!["/none/kfd".into(), "/none/renderD132".into()],
            arguments: &[],
            is_rootless: true,
        };
        let image = Image { digest: "sha256:ab".into(), ..Image::default() };
        let local = LocalContainer { runtime, image, name: "c".into() };
        if runtime == Runtime::Apptainer { apptainer(contents) } else { local.oci(contents, "me") }
    }

    #[test]
    fn each_runtime_is_given_the_gpus_in_its_own_way_and_by_one_layer() {
        for (runtime, vendor, devices) in [
            (Runtime::Docker, Vendor::Nvidia, r#"--gpus "device=GPU-4,GPU-5""#),
            (
                Runtime::Podman,
                Vendor::Nvidia,
                "--pids-limit=-1 --device nvidia.com/gpu=GPU-4 --device nvidia.com/gpu=GPU-5",
            ),
            (Runtime::Docker, Vendor::Amd, "--device /none/kfd --device /none/renderD132"),
        ] {
            let line = command(runtime, vendor, &[]).argv.join(" ");
            let rest = "--volume /m:/m --env A=1,2 --env HOME=/h --env HF_TOKEN --entrypoint serve sha256:ab M";
            assert!(line.ends_with(&format!("--label warmlap.agent=me {devices} {rest}")), "{line}");
        }
        assert!(command(Runtime::Docker, Vendor::Amd, &["--privileged"]).argv.contains(&"MASK=4,5".to_owned()));
    }

    #[test]
    fn apptainer_gets_its_environment_by_prefix() {
        let exec = command(Runtime::Apptainer, Vendor::Amd, &[]);
        assert_eq!(
            exec.argv.join(" "),
            "apptainer exec --cleanenv --no-eval --rocm --home /h --bind /m:/m engine.sif serve M"
        );
        assert_eq!(Vec::from_iter(exec.env.keys()), ["APPTAINERENV_A", "APPTAINERENV_HF_TOKEN", "APPTAINERENV_MASK"]);
    }

    #[test]
    fn rootless_podman_keeps_the_users_groups_and_is_given_no_others() {
        let pasted = ["--group-add", "video", "--init", "--group-add=render"];
        let line = command(Runtime::Podman, Vendor::Amd, &pasted).argv.join(" ");
        assert!(line.contains("--group-add=keep-groups") && line.contains("HF_TOKEN --init --entrypoint"), "{line}");
        assert!(command(Runtime::Docker, Vendor::Amd, &pasted).argv.join(" ").contains(&pasted.join(" ")));
    }
}
