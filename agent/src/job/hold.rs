//! A block's hold on this node's GPUs. Once its first job has some, the others must run on the same.

use tokio_util::sync::CancellationToken;
use warmlap_core::base::node::Gpu;
use warmlap_core::job::{Assignment, Stage};
use warmlap_core::launch::failure::{Culprit, Failure, FailureClass, Owner};
use warmlap_core::launch::{Deployment, Launch};

use crate::deployment::{CrewLink, Gpus, Launcher, LoadWatch, build, cancelled};
use crate::node::Host;
use crate::node::gpu::{Claim, MASK_VARIABLES};
use crate::recorder::Recorder;

pub struct Hold<'a> {
    pub host: &'a Host,
    assignment: &'a Assignment,
    pub crew: &'a CrewLink,
    pub cancel: &'a CancellationToken,
    held: Option<Vec<Gpu>>,
    /// That of the job which is running.
    claim: Option<Claim>,
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.host.gpus.give_back(self.held.as_deref().unwrap_or_default());
    }
}

impl<'a> Hold<'a> {
    pub fn new(host: &'a Host, assignment: &'a Assignment, crew: &'a CrewLink, cancel: &'a CancellationToken) -> Self {
        Self { host, assignment, crew, cancel, held: None, claim: None }
    }

    /// Gives `work` up if the block is stopped, or loses any of its nodes.
    pub async fn unless_ended<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(cancelled()),
            failure = self.crew.lost() => Err(failure),
            done = work => Ok(done),
        }
    }

    /// Among several nodes, a fault of this one must say which it is.
    pub fn own(&self, failure: Failure) -> Failure {
        let is_own = !self.crew.is_alone() && failure.culprit.is_none() && failure.owner == Owner::Node;
        let here = is_own.then(|| Culprit { process: None, node: self.host.node.name.clone() }.into());
        Failure { culprit: failure.culprit.or(here), ..failure }
    }

    fn gpu_count(&self) -> usize {
        self.assignment.gpus.on(&self.host.node) as usize
    }

    /// The GPUs that the command's own mask asks for, where that can be honoured, and otherwise all.
    pub fn candidates(&self, launch: &Launch, recorder: &mut Recorder) -> Result<Vec<Gpu>, Failure> {
        let (Host { gpus, node, .. }, count) = (self.host, self.gpu_count());
        let named = gpus.named_by(&launch.env).filter(|named| named.len() >= count);
        let mask = MASK_VARIABLES.iter().find(|name| launch.env.contains_key(**name));
        if let Some(mask) = mask.filter(|_| named.is_none() && !gpus.present.is_empty()) {
            let problem = "does not name enough of the agent's GPUs, so warmlap chose the GPUs itself; use --gpus to \
                           limit its choice";
            recorder.warn(format!("{mask} in the command {problem}"));
        }
        if node.gpus.len() < count {
            let cause = format!("it needs {count} GPUs, and {} has {}", node.name, node.gpus.len());
            return Err(Failure::new(FailureClass::Device, cause));
        }
        Ok(named.unwrap_or_else(|| node.gpus.clone()))
    }

    /// Puts the job's builds in place. The block is alone on its node, so a compiler may look at any GPU.
    pub async fn build(&self, main: &Launcher<'_>, recorder: &mut Recorder) -> Result<Option<LoadWatch>, Failure> {
        build(main, &self.host.node.gpus, self.cancel, recorder).await
    }

    pub async fn take_gpus(&mut self, deployment: &Deployment, recorder: &mut Recorder) -> Result<Gpus, Failure> {
        let candidates = self.candidates(deployment.launch(), recorder)?;
        let (pool, busy) = (&self.host.gpus, |why| Failure::new(FailureClass::GpuBusy, why));
        // Its memory has been waited for already, and another attempt can use other GPUs.
        let quarantine = |gpu: &Gpu| Some(format!("GPU {} {}", gpu.index, pool.quarantine_of(gpu)?));
        if let Some(why) = self.held.iter().flatten().find_map(quarantine) {
            return Err(busy(why));
        }
        let (say, held) = (recorder.enter_quietly(Stage::WaitingForGpus), self.held.as_deref());
        let claim = pool.claim(held.unwrap_or(&candidates), self.gpu_count(), held.is_some(), say);
        let claim = self.unless_ended(claim).await?.map_err(busy)?;
        let reserved = claim.gpus.clone();
        (self.held, self.claim, recorder.result.gpus) = (Some(reserved.clone()), Some(claim), reserved.clone());
        let is_uncounted =
            reserved.is_empty() && !candidates.is_empty() && !self.assignment.dialect().knows_gpus(deployment);
        if is_uncounted {
            let why = "because the engine's flags do not say how many it uses; set `gpus`";
            recorder.warn(format!("no GPU is reserved or monitored, {why}"));
        }
        Ok(Gpus { reserved, unreserved: if is_uncounted { candidates } else { Vec::new() } })
    }

    /// Until the job's memory is free again.
    pub async fn await_release(&mut self, recorder: &mut Recorder) {
        let Some(claim) = self.claim.take() else { return };
        if let Some(warning) = self.cancel.run_until_cancelled(self.host.gpus.await_release(&claim)).await.flatten() {
            tracing::warn!("{warning}");
            recorder.warn(format!("on {}, {warning}", self.host.node.name));
        }
    }
}
