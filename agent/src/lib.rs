//! The warmlap agent: it dials the server, boots engines on this node, measures them and cleans up.

pub mod eval;
mod gpu;
mod job;
mod link;
pub mod load;
mod node;
mod process;
mod spool;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use tokio_util::sync::CancellationToken;
use warmlap_core::digest::Digest;
use warmlap_core::job::{Assignment, JobResult};
use warmlap_core::node::Node;

pub use gpu::{GpuOptions, Selection};
pub use job::{ContainerOptions, Runtime, SIMULATED_OWNER};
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
    _lock: File,
}

impl Agent {
    /// Takes the data folder, ends whatever an earlier run left behind, and finds the GPUs.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let dir = std::path::absolute(options.data_dir.join("agent"))?;
        for part in ["blobs", "journal", "spool"] {
            let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(dir.join(part));
            created
                .with_context(|| format!("cannot create {}; choose another folder with --data-dir", dir.display()))?;
        }
        let lock = File::create(dir.join("lock"))?;
        lock.try_lock()
            .map_err(|_| anyhow!("another agent is using {}; give this one its own --data-dir", dir.display()))?;
        let id = std::fs::read_to_string(dir.join("id")).ok().and_then(|text| text.trim().parse().ok());
        let id = id.unwrap_or_else(uuid::Uuid::new_v4).to_string();
        std::fs::write(dir.join("id"), &id)?;

        let env = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let gpus = Arc::new(gpu::Pool::discover(&options.gpus, &env)?);
        let node = node::describe(options.name, options.labels, &gpus);
        let agent =
            Self { id, node, dir, env, pass_env: options.pass_env, gpus, containers: options.containers, _lock: lock };
        process::reap_all(agent.journals(), agent.tool_env()).await;
        job::reap_labelled(&agent).await;
        Ok(agent)
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Works for a server until `shutdown`, then stops any engine. Fails only if the server refuses the agent.
    pub async fn serve(self, server: &str, token: &str, shutdown: CancellationToken) -> anyhow::Result<()> {
        link::serve(Arc::new(self), server, token, shutdown).await
    }

    /// Runs a block without a server. Its blobs must already be at [`Self::blob`].
    pub async fn run_alone(
        &self,
        assignment: &Assignment,
        cancel: &CancellationToken,
    ) -> anyhow::Result<Vec<JobResult>> {
        let logs = tempfile::tempdir_in(&self.dir)?;
        Ok(job::Block { agent: self, assignment, logs: logs.path(), report: Arc::new(drop), cancel }.run().await)
    }

    /// Where the agent caches an upload.
    pub fn blob(&self, digest: &Digest) -> PathBuf {
        self.dir.join("blobs").join(digest.hex())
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
