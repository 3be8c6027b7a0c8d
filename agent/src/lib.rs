//! The warmlap agent: it dials the server, boots engines on this node, measures them and cleans up.

pub mod eval;
mod gpu;
mod job;
mod link;
pub mod load;
mod node;
mod process;
mod spool;
mod user;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, anyhow};
use tokio_util::sync::CancellationToken;
use warmlap_core::digest::Digest;
use warmlap_core::job::{Assignment, JobResult};
use warmlap_core::node::{Capability, Node};

pub use gpu::{GpuOptions, Selection};
pub use job::{ContainerOptions, Runtime, SIMULATED_OWNER, unpack};
pub use link::{Server, Shift};
pub use process::keeper;

pub struct Options {
    pub data_dir: PathBuf,
    /// The host name, if absent.
    pub name: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// Variables that jobs inherit beyond the usual ones. A trailing `*` matches any ending.
    pub pass_env: Vec<String>,
    pub gpus: GpuOptions,
    pub containers: ContainerOptions,
    /// The user for jobs, if not the agent's own.
    pub run_as: Option<String>,
    /// With less disk than this, it takes no new block.
    pub min_free_bytes: u64,
}

pub struct Agent {
    /// Stays the same across restarts.
    id: String,
    node: Node,
    dir: PathBuf,
    /// The agent's own environment.
    env: BTreeMap<String, String>,
    pass_env: Vec<String>,
    gpus: Arc<gpu::Pool>,
    containers: ContainerOptions,
    user: Option<user::User>,
    min_free_bytes: u64,
    /// Running blocks share files and caches, which are therefore renewed only by a block that is alone.
    blocks: AtomicUsize,
    unpacking: tokio::sync::Mutex<()>,
    /// Cancelled once it has been told to stop, even if it drains first.
    stopping: CancellationToken,
    _lock: File,
}

impl Agent {
    /// Takes the data folder, ends whatever an earlier run left behind, and finds the GPUs.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let dir = std::path::absolute(options.data_dir.join("agent"))?;
        let user = options.run_as.as_deref().map(user::User::find).transpose()?;
        // Another user's jobs must reach their files and caches, and nothing else.
        let passage = if user.is_some() { 0o711 } else { 0o700 };
        for (part, mode) in [("", passage), ("blobs", 0o700), ("journal", 0o700), ("spool", 0o700)] {
            let created = std::fs::DirBuilder::new().recursive(true).mode(mode).create(dir.join(part));
            created
                .with_context(|| format!("cannot create {}; choose another folder with --data-dir", dir.display()))?;
        }
        std::fs::set_permissions(&dir, std::fs::Permissions::from_mode(passage))?;
        user::as_user(user.as_ref(), || dir.join("spool").metadata())?.with_context(|| {
            format!(
                "the user of --run-as cannot reach {}; choose a --data-dir such as /var/lib/warmlap-agent",
                dir.display()
            )
        })?;
        let lock = File::create(dir.join("lock"))?;
        lock.try_lock()
            .map_err(|_| anyhow!("another agent is using {}; give this one its own --data-dir", dir.display()))?;
        let id = std::fs::read_to_string(dir.join("id")).ok().and_then(|text| text.trim().parse().ok());
        let (is_new, id) = (id.is_none(), id.unwrap_or_else(uuid::Uuid::new_v4).to_string());
        if is_new {
            std::fs::write(dir.join("id"), &id)?;
            File::open(dir.join("id"))?.sync_all()?;
        }

        let mut env = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        user.iter().for_each(|user| user.adjust(&mut env));
        let gpus = Arc::new(gpu::Pool::discover(&options.gpus, &env)?);
        let mut node = node::describe(options.name, options.labels, &gpus);
        // Whoever may start a container may mount the host's root in it.
        node.capabilities.extend(user.is_none().then_some(Capability::Containers));
        let Options { pass_env, containers, min_free_bytes, .. } = options;
        let (blocks, unpacking, stopping) = Default::default();
        let agent = Self {
            id,
            node,
            dir,
            env,
            pass_env,
            gpus,
            containers,
            user,
            min_free_bytes,
            blocks,
            unpacking,
            stopping,
            _lock: lock,
        };
        process::reap_all(agent.journals(), agent.tool_env()).await;
        job::reap_labelled(&agent).await;
        Ok(agent)
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Why each GPU that is not free is not.
    pub fn busy_gpus(&self) -> Vec<String> {
        self.node.gpus.iter().filter_map(|gpu| self.gpus.idle_level(gpu).err()).collect()
    }

    /// Works for a server until its shift ends, then stops any engine. Fails only if the server refuses the agent.
    pub async fn serve(self, server: &Server, shift: Shift) -> anyhow::Result<()> {
        link::serve(Arc::new(self), server, shift).await
    }

    /// Runs a block without a server. Its blobs must already be at [`Self::blob`].
    pub async fn run_alone(
        &self,
        assignment: &Assignment,
        cancel: &CancellationToken,
    ) -> anyhow::Result<Vec<JobResult>> {
        let logs = tempfile::tempdir_in(&self.dir)?;
        Ok(job::Block {
            agent: self,
            assignment,
            logs: logs.path(),
            report: Arc::new(drop),
            cancel,
            trace: Default::default(),
        }
        .run()
        .await)
    }

    /// Where the agent caches an upload.
    pub fn blob(&self, digest: &Digest) -> PathBuf {
        self.dir.join("blobs").join(digest.hex())
    }

    fn is_running_one_block(&self) -> bool {
        self.blocks.load(Ordering::SeqCst) == 1
    }

    /// Reads files that a spec names or a job wrote, with no more rights than the job has.
    fn as_job<T: Send + Default>(&self, read: impl FnOnce() -> T + Send) -> T {
        user::as_user(self.user.as_ref(), read).unwrap_or_default()
    }

    /// A folder in which a job may write.
    fn create_job_folder(&self, path: &std::path::Path) -> std::io::Result<()> {
        std::fs::create_dir_all(path)?;
        self.user.iter().try_for_each(|user| user.give(path))
    }

    fn disk_trouble(&self) -> Option<String> {
        let disk = rustix::fs::statvfs(&self.dir).ok()?;
        let free = Some(disk.f_bavail.saturating_mul(disk.f_frsize)).filter(|&free| free < self.min_free_bytes)?;
        Some(format!(
            "has only {} MiB free in {}, and takes no work until there is more",
            free >> 20,
            self.dir.display()
        ))
    }

    fn journals(&self) -> PathBuf {
        self.dir.join("journal")
    }

    /// The environment of the container runtime's client, which needs more than a job does.
    fn tool_env(&self) -> BTreeMap<String, String> {
        self.env
            .iter()
            .filter(|(name, _)| !name.starts_with("WARMLAP_"))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }
}
