//! The warmlap agent: it dials the server, boots engines on this node, measures them and cleans up.
//!
//! Each module imports only from those before it: `http`, `node`, `process`, `recorder`, `deployment`, `measure`,
//! `job`, `link`.

mod deployment;
mod http;
mod job;
mod link;
mod measure;
mod node;
mod process;
mod recorder;

use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use warmlap_core::base::digest::Digest;
use warmlap_core::base::node::Node;
use warmlap_core::job::{Assignment, JobResult};

pub use deployment::SIMULATED_OWNER;
pub use deployment::model_on_this_machine;
pub use link::{Server, Shift};
pub use measure::{eval, load};
pub use node::builds::source_files;
pub use node::gpu::{GpuOptions, Selection};
pub use node::source::{apply_patch, unpack_source};
pub use node::{ContainerOptions, EnvOptions, Options, Runtime, unpack};
pub use process::keeper;

pub struct Agent(node::Host);

impl Agent {
    /// Takes the data folder, finds the GPUs, and ends whatever an earlier run left behind.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let host = node::Host::open(options)?;
        process::reap_all(host.journals(), host.tool_env()).await;
        deployment::reap_containers(&host).await;
        node::caches::prune_uploads(&host, &[]);
        Ok(Self(host))
    }

    pub fn node(&self) -> &Node {
        &self.0.node
    }

    /// Why each GPU that is not free is not.
    pub fn busy_gpus(&self) -> Vec<String> {
        self.node().gpus.iter().filter_map(|gpu| self.0.gpus.idle_level(gpu).err()).collect()
    }

    /// Works for a server until its shift ends, then stops any engine. Fails only if the server refuses the agent.
    pub async fn serve(self, server: &Server, shift: Shift) -> anyhow::Result<()> {
        link::serve(Arc::new(self.0), server, shift).await
    }

    /// Runs a block without a server. Its blobs must already be at [`Self::blob`].
    pub async fn run_alone(&self, block: &Assignment, cancel: &CancellationToken) -> anyhow::Result<Vec<JobResult>> {
        let (logs, report, trace) = (tempfile::tempdir_in(&self.0.dir)?, Arc::new(drop), Default::default());
        let crew = &deployment::CrewLink::new(None);
        Ok(job::BlockRunner { host: &self.0, assignment: block, crew, logs: logs.path(), report, cancel, trace }
            .run()
            .await)
    }

    /// Where the agent caches an upload.
    pub fn blob(&self, digest: &Digest) -> PathBuf {
        self.0.blob(digest)
    }
}
