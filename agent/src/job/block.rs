//! Runs one block: takes its GPUs, runs its jobs in order, and gives the GPUs back.

use std::path::Path;
use std::sync::atomic::Ordering;

use tokio_util::sync::CancellationToken;
use warmlap_core::job::{Assignment, Job, JobResult, Task};
use warmlap_core::launch::failure::{Failure, FailureClass};

use super::follow::follow;
use super::hold::Hold;
use super::lead::lead;
use crate::deployment::{Blueprint, CrewLink, Prober, cancelled};
use crate::node::Host;
use crate::recorder::{ProgressSink, Recorder};

pub struct BlockRunner<'a> {
    pub host: &'a Host,
    pub assignment: &'a Assignment,
    pub crew: &'a CrewLink,
    /// The folder for the jobs' logs.
    pub logs: &'a Path,
    pub report: ProgressSink,
    pub cancel: &'a CancellationToken,
    pub trace: opentelemetry::Context,
}

impl BlockRunner<'_> {
    pub async fn run(&self) -> Vec<JobResult> {
        let Self { host, assignment, crew, cancel, .. } = *self;
        host.blocks.fetch_add(1, Ordering::SeqCst);
        let (mut results, mut hold) = (Vec::new(), Hold::new(host, assignment, crew, cancel));
        let has_builds = assignment.jobs.iter().flat_map(|job| job.deployment.launches()).any(|it| it.made().is_some());
        let building = if has_builds { Some(host.building.lock().await) } else { None };
        for job in &assignment.jobs {
            // The leader may halt the block, and then the server ends it.
            if !crew.is_leader() && hold.unless_ended(crew.cue(|cue| cue.job >= job.number)).await.is_err() {
                break;
            }
            let result = self.run_job(job, &mut hold).await;
            let is_cut_short = result.failure.as_ref().is_some_and(|it| it.class == FailureClass::Cancelled);
            results.push(result);
            if crew.is_leader() && assignment.halt.applies(&results) || is_cut_short || cancel.is_cancelled() {
                break;
            }
        }
        drop((hold, building));
        host.blocks.fetch_sub(1, Ordering::SeqCst);
        if !crew.is_leader() {
            cancel.run_until_cancelled(crew.stand_by()).await;
        }
        // A block that was cut short between two jobs must not pass for a whole one.
        if results.is_empty() || crew.is_leader() && cancel.is_cancelled() && results.len() < assignment.jobs.len() {
            results.push(JobResult { failure: Some(cancelled()), ..JobResult::default() });
        }
        results
    }

    async fn run_job(&self, job: &Job, hold: &mut Hold<'_>) -> JobResult {
        let mut blueprint = Blueprint::new(self.host, self.assignment, job, self.crew.place());
        let name = blueprint.main().secrets.mask(&job.name);
        let mut recorder = Recorder::new(job.number, name, self.logs, &self.trace, self.report.clone());
        let ended = match &job.task {
            Task::Measure(procedure) if self.crew.is_leader() => {
                lead(hold, &mut blueprint, procedure, &mut recorder).await
            }
            Task::Measure(procedure) => follow(hold, &mut blueprint, procedure, &mut recorder).await,
            Task::Probe { .. } => self.probe(hold, &blueprint, &mut recorder).await,
        };
        blueprint.main().secrets.mask_all(recorder.finish(ended.err()))
    }

    async fn probe(&self, hold: &Hold<'_>, blueprint: &Blueprint<'_>, recorder: &mut Recorder) -> Result<(), Failure> {
        let launcher = blueprint.main();
        let Task::Probe { reads_help, keeps_help, flags, configs_of } = &launcher.job.task else { return Ok(()) };
        hold.build(launcher, recorder).await?;
        let gpus = &hold.candidates(&launcher.part.launch, recorder)?;
        Prober { launcher, gpus, cancel: self.cancel, recorder }.run(*reads_help, *keeps_help, flags, configs_of).await
    }
}
