//! Runs one block: takes its GPUs, runs its jobs in order, and gives the GPUs back.

mod container;
mod environment;
mod explain;
mod files;
mod harness;
mod measure;
mod model;
mod probe;
mod profile;
mod ready;
mod stages;
mod work;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio_util::sync::CancellationToken;
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::job::{Assignment, Job, JobResult, Progress, Stage, Task};
use warmlap_core::launch::{Dialect, Secrets};
use warmlap_core::node::Gpu;

pub use container::{ContainerOptions, Runtime, reap_labelled};
pub use files::unpack;
pub use ready::SIMULATED_OWNER;

use crate::Agent;
use crate::gpu::{Claim, MASK_VARIABLES};
use crate::process::{Log, Supervised};
use stages::Stages;

pub struct Block<'a> {
    pub agent: &'a Agent,
    pub assignment: &'a Assignment,
    /// The folder for the jobs' logs.
    pub logs: &'a Path,
    pub report: Arc<dyn Fn(Progress) + Send + Sync>,
    pub cancel: &'a CancellationToken,
    pub trace: opentelemetry::Context,
}

/// One job while it runs.
struct Run<'a> {
    block: &'a Block<'a>,
    job: &'a Job,
    dialect: Dialect<'a>,
    /// The GPUs that its engine may see.
    visible: Vec<Gpu>,
    secrets: Secrets,
    stages: Stages,
    /// The accuracy command, while it runs.
    helper: Option<Supervised>,
    /// Where the engine's profiler writes.
    traces: Option<tempfile::TempDir>,
    result: JobResult,
}

fn cancelled() -> Failure {
    Failure::new(FailureClass::Cancelled, "the job was stopped")
}

/// For what goes wrong on the agent's side, which is no verdict on the launch.
fn node_fault<E: std::fmt::Display>(doing: &str) -> impl Fn(E) -> Failure {
    move |error| Failure::new(FailureClass::Node, format!("the agent cannot {doing}: {error}"))
}

impl Block<'_> {
    pub async fn run(&self) -> Vec<JobResult> {
        let mut results: Vec<JobResult> = Vec::new();
        self.agent.blocks.fetch_add(1, Ordering::SeqCst);
        // Once the first job has them, the others must run on the same GPUs.
        let mut held: Option<Vec<Gpu>> = None;
        for job in &self.assignment.jobs {
            let mut run = Run::new(self, job);
            let ended = run.run(&mut held).await;
            results.push(run.finish(ended.err()));
            if self.assignment.halt.applies(&results) || self.cancel.is_cancelled() {
                break;
            }
        }
        self.agent.gpus.give_back(&held.unwrap_or_default());
        self.agent.blocks.fetch_sub(1, Ordering::SeqCst);
        // A block that was cut short between two jobs must not pass for a whole one.
        if self.cancel.is_cancelled() && results.len() < self.assignment.jobs.len() {
            results.push(JobResult { failure: Some(cancelled()), ..JobResult::default() });
        }
        results
    }
}

impl<'a> Run<'a> {
    fn new(block: &'a Block<'a>, job: &'a Job) -> Self {
        let dialect = Dialect::new(&block.assignment.engine);
        let mut secrets = Secrets::default();
        secrets.collect(dialect, &job.launch);
        block
            .assignment
            .secrets
            .iter()
            .filter_map(|name| block.agent.env.get(name))
            .for_each(|value| secrets.insert(value));
        let stages = Stages::new(job.number, secrets.mask(&job.name), &block.trace, block.report.clone());
        Self {
            block,
            job,
            dialect,
            visible: Vec::new(),
            secrets,
            stages,
            helper: None,
            traces: None,
            result: JobResult::default(),
        }
    }

    async fn run(&mut self, held: &mut Option<Vec<Gpu>>) -> Result<(), Failure> {
        let agent = self.block.agent;
        let count = self.block.assignment.gpus.on(&agent.node) as usize;
        let named = self.named_gpus(count);
        if agent.node.gpus.len() < count {
            return Err(Failure::new(
                FailureClass::Device,
                format!("it needs {count} GPUs, and {} has {}", agent.node.name, agent.node.gpus.len()),
            ));
        }
        self.visible = named.clone().unwrap_or_else(|| agent.gpus.all());
        let measurement = match &self.job.task {
            Task::Probe { reads_help, keeps_help, flags, configs_of } => {
                return self.probe(*reads_help, *keeps_help, flags, configs_of).await;
            }
            Task::Measure(measurement) => measurement,
        };
        let claim = self.claim(held.clone().unwrap_or_else(|| self.visible.clone()), count, held.is_some()).await?;
        *held = Some(claim.gpus.clone());
        if count > 0 {
            self.visible.clone_from(&claim.gpus);
        } else if !self.visible.is_empty() && self.block.assignment.engine.gpus.is_empty() {
            self.warn(
                "no GPU is reserved or watched, because the engine's flags do not say how many it uses; set `gpus`",
            );
        } else {
            self.visible.clear();
        }
        self.result.gpus.clone_from(&claim.gpus);
        if measurement.profiled.is_some() {
            let folder = tempfile::tempdir_in(&agent.dir)
                .and_then(|folder| agent.create_job_folder(folder.path()).map(|()| folder));
            self.traces = Some(folder.map_err(node_fault("create a folder for traces"))?);
        }
        let measured = self.measure(measurement).await;
        if let Some(warning) = agent.gpus.await_release(&claim).await {
            tracing::warn!("{warning}");
            self.warn(format!("on {}, {warning}", agent.node.name));
        }
        if measured.is_ok() && self.traces.is_some() { self.sum_up_traces().await } else { measured }
    }

    /// The GPUs that the command's own mask asks for, where that can be honoured.
    fn named_gpus(&mut self, count: usize) -> Option<Vec<Gpu>> {
        let (pool, env) = (&self.block.agent.gpus, &self.job.launch.env);
        let named = pool.named_by(env).filter(|named| named.len() >= count);
        if let Some(name) =
            MASK_VARIABLES.iter().find(|name| env.contains_key(**name) && named.is_none() && pool.vendor().is_some())
        {
            self.warn(format!(
                "{name} in the command does not name enough of the agent's GPUs, so the agent chose them"
            ));
        }
        named
    }

    async fn claim(&mut self, candidates: Vec<Gpu>, count: usize, is_fixed: bool) -> Result<Claim, Failure> {
        let pool = &self.block.agent.gpus;
        let quarantined = pool.quarantined();
        // Waiting could take for ever, while another attempt can use other GPUs.
        if let Some(gpu) = candidates.iter().find(|gpu| is_fixed && quarantined.contains_key(&gpu.index)) {
            return Err(Failure::new(
                FailureClass::GpuBusy,
                format!("GPU {} is quarantined: {}", gpu.index, quarantined[&gpu.index]),
            ));
        }
        let say = self.stages.enter_quietly(Stage::WaitingForGpus);
        self.block.cancel.run_until_cancelled(pool.claim(&candidates, count, is_fixed, say)).await.ok_or_else(cancelled)
    }

    fn warn(&mut self, warning: impl Into<String>) {
        self.result.warnings.push(warning.into());
    }

    fn open_log(&self, expected: &[String]) -> Result<Log, Failure> {
        let path = self.block.logs.join(warmlap_proto::JobFile::Log.name(self.job.number));
        Log::create(&path, self.dialect.engine, &self.secrets, expected).map_err(node_fault("create a log"))
    }

    fn finish(self, failure: Option<Failure>) -> JobResult {
        self.secrets.mask_all(JobResult { seconds: self.stages.finish(failure.as_ref()), failure, ..self.result })
    }
}
