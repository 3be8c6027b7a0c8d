//! What all of an agent's jobs share.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{DirBuilder, File, Permissions};
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Context;
use procfs::{CpuInfo, Current};
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;
use warmlap_core::base::digest::Digest;
use warmlap_core::base::node::{Capability, Node};
use warmlap_core::launch::failure::{Failure, FailureClass};

use super::env::{Env, EnvOptions};
use super::gpu::{GpuOptions, GpuPool};
use super::runtime::ContainerOptions;
use super::user::{User, as_user};

pub struct Options {
    pub data_dir: PathBuf,
    /// The host name, if absent.
    pub name: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// Where other nodes reach this one.
    pub address: Option<IpAddr>,
    pub env: EnvOptions,
    pub gpus: GpuOptions,
    pub containers: ContainerOptions,
    /// The user for jobs, if not the agent's own.
    pub run_as: Option<String>,
    /// With less disk than this, it takes no new block.
    pub min_free_bytes: u64,
    /// For compiled code, and as much again for uploads and for containers' models.
    pub most_cache_bytes: u64,
}

pub struct Host {
    /// Stays the same across restarts.
    pub id: String,
    pub node: Node,
    pub dir: PathBuf,
    /// The agent's own environment.
    pub env: Env,
    pub gpus: Arc<GpuPool>,
    pub user: Option<User>,
    pub options: Options,
    /// Running blocks share files, which are therefore renewed only by a block that is alone.
    pub blocks: AtomicUsize,
    pub(super) unpacking: tokio::sync::Mutex<()>,
    /// Held by a block that has a build, in case one that was given up is still ending.
    pub building: tokio::sync::Mutex<()>,
    /// Cancelled once the agent has been told to stop, even if it drains first.
    pub stopping: CancellationToken,
    _lock: File,
}

/// For what goes wrong on the agent's side, which is no verdict on the launch.
pub fn node_fault<E: std::fmt::Display>(doing: &str) -> impl Fn(E) -> Failure {
    move |error| Failure::new(FailureClass::Node, format!("the agent cannot {doing}: {error}"))
}

impl Host {
    pub fn open(options: Options) -> anyhow::Result<Self> {
        let dir = std::path::absolute(options.data_dir.join("agent"))?;
        let user = options.run_as.as_deref().map(User::find).transpose()?;
        let (_lock, id) = (take_data_folder(&dir, user.as_ref())?, identity(&dir.join("id"))?);
        let mut env = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        user.iter().for_each(|user| user.adjust(&mut env));
        let gpus = Arc::new(GpuPool::discover(&options.gpus, &env)?);
        let (node, (blocks, unpacking, building, stopping)) = (describe(&options, &gpus), Default::default());
        Ok(Self { id, node, dir, env, gpus, user, options, blocks, unpacking, building, stopping, _lock })
    }

    pub fn blob(&self, digest: &Digest) -> PathBuf {
        self.dir.join("blobs").join(digest.hex())
    }

    pub fn journals(&self) -> PathBuf {
        self.dir.join("journal")
    }

    pub(super) fn is_running_one_block(&self) -> bool {
        self.blocks.load(Ordering::SeqCst) == 1
    }

    /// Reads files that a spec names or a job wrote, with no more rights than the job has.
    pub fn as_job<T: Send + Default>(&self, read: impl FnOnce() -> T + Send) -> T {
        as_user(self.user.as_ref(), read).unwrap_or_default()
    }

    /// A folder in which a job may write.
    pub fn create_job_folder(&self, path: &Path) -> std::io::Result<()> {
        std::fs::create_dir_all(path)?;
        self.user.iter().try_for_each(|user| user.give(path))
    }

    /// The files that a job left at any depth of a folder, in order.
    pub fn job_files(&self, folder: &Path) -> Vec<PathBuf> {
        self.as_job(|| {
            let entries = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter().flatten();
            entries.map(walkdir::DirEntry::into_path).filter(|path| path.is_file()).collect()
        })
    }

    pub fn disk_trouble(&self) -> Option<String> {
        let disk = rustix::fs::statvfs(&self.dir).ok()?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        let (mib, dir) = (free >> 20, self.dir.display());
        (free < self.options.min_free_bytes)
            .then(|| format!("has only {mib} MiB free in {dir}, and takes no work until there is more"))
    }

    /// The environment of the container runtime's client, which needs more than a job does.
    pub fn tool_env(&self) -> Env {
        self.env.clone().into_iter().filter(|(name, _)| !name.starts_with("WARMLAP_")).collect()
    }

    /// The variables that a job gets from the agent.
    pub fn inherited(&self, is_on_host: bool) -> Env {
        self.tool_env().into_iter().filter(|(name, value)| self.options.env.admits(name, value, is_on_host)).collect()
    }
}

/// The folder is this agent's for as long as the file that is returned stays open.
fn take_data_folder(dir: &Path, user: Option<&User>) -> anyhow::Result<File> {
    // Another user's jobs must reach their files and caches, and nothing else.
    let (passage, shown) = (if user.is_some() { 0o711 } else { 0o700 }, dir.display());
    let cannot_create = || format!("cannot create {shown}; choose another folder with --data-dir");
    DirBuilder::new().recursive(true).mode(passage).create(dir).with_context(cannot_create)?;
    for part in ["blobs", "journal", "spool"] {
        warmlap_disk::create_private_folder(&dir.join(part)).with_context(cannot_create)?;
    }
    std::fs::set_permissions(dir, Permissions::from_mode(passage))?;
    as_user(user, || dir.join("spool").metadata())?.with_context(|| {
        format!("the user of --run-as cannot reach {shown}; choose a --data-dir such as /var/lib/warmlap-agent")
    })?;
    let lock = warmlap_disk::try_lock(&dir.join("lock"));
    let lock = lock.with_context(|| format!("cannot lock {shown}; choose a --data-dir on a local disk"))?;
    lock.with_context(|| format!("another agent is using {shown}; give this one its own --data-dir"))
}

fn identity(path: &Path) -> std::io::Result<String> {
    if let Some(id) = std::fs::read_to_string(path).ok().and_then(|text| text.trim().parse::<uuid::Uuid>().ok()) {
        return Ok(id.to_string());
    }
    let id = uuid::Uuid::new_v4().to_string();
    warmlap_disk::write(path, &id, warmlap_disk::Survives::PowerCut).map(|()| id)
}

fn describe(options: &Options, gpus: &GpuPool) -> Node {
    let (cpus, system) = (CpuInfo::current().ok(), rustix::system::uname());
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    let model = cpus.as_ref().and_then(|cpus| cpus.model_name(0));
    Node {
        name: options.name.clone().unwrap_or_else(|| system.nodename().to_string_lossy().into_owned()),
        cpu: model.map_or_else(|| system.machine().to_string_lossy().into_owned(), str::to_owned),
        cores: cpus.as_ref().and_then(physical_cores).map_or(allowed, |cores| cores.min(allowed)) as u32,
        gpus: gpus.usable.clone(),
        driver: gpus.driver_version(),
        labels: options.labels.clone(),
        address: options.address.map(|address| address.to_string()),
        // Whoever may start a container may mount the host's root in it.
        capabilities: options.run_as.is_none().then_some(Capability::Containers).into_iter().collect(),
        agent_version: env!("CARGO_PKG_VERSION").to_owned(),
    }
}

fn physical_cores(cpus: &CpuInfo) -> Option<usize> {
    let core = |cpu| cpus.physical_id(cpu).zip(cpus.get_field(cpu, "core id"));
    Some((0..cpus.num_cores()).filter_map(core).collect::<BTreeSet<_>>().len()).filter(|&count| count > 0)
}

#[cfg(test)]
mod tests {
    use procfs::FromBufRead;

    use super::*;

    #[test]
    fn hyperthreads_count_once() {
        let cpu = |socket, core| format!("processor\t: 0\nphysical id\t: {socket}\ncore id\t\t: {core}\n\n");
        let cores = |text: &str| physical_cores(&CpuInfo::from_buf_read(text.as_bytes()).unwrap());
        assert_eq!(cores(&[cpu(0, 0), cpu(0, 0), cpu(1, 0), cpu(1, 0)].concat()), Some(2));
        assert_eq!([cores("processor : 0\n"), cores("")], [None, None]);
    }
}
