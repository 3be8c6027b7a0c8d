//! The timed rounds, with what the GPUs did during them.

use std::sync::Arc;

use warmlap_core::base::node::Telemetry;
use warmlap_core::job::{Procedure, Round, Stage};
use warmlap_core::measure::metrics::Measurements;
use warmlap_core::measure::workload::rate::RateStep;
use warmlap_core::measure::workload::{Pace, Workload};

use super::load::{Driver, OnProgress, RequestError, Timed};
use super::scrape;
use crate::deployment::Servers;
use crate::node::gpu::{Processes, Sampler};
use crate::recorder::Recorder;

/// Enters the stage of a round, and returns the means to say how far it is.
pub fn progress(recorder: &mut Recorder, stage: Stage, workload: &Workload) -> OnProgress {
    progress_after(None, recorder, stage, workload)
}

fn progress_after(step: Option<&RateStep>, recorder: &mut Recorder, stage: Stage, workload: &Workload) -> OnProgress {
    let before = step.map(|step| format!(", after {}", step.in_brief())).unwrap_or_default();
    let say = recorder.enter(stage);
    let load = match workload.pace() {
        Some(Pace::PerSecond(rate)) => format!("at {rate:.2} a second"),
        Some(_) => "of the trace".to_owned(),
        None => format!("at concurrency {}", workload.concurrency),
    };
    Arc::new(move |done, all| say(format!("{done}/{all} requests {load}{before}")))
}

pub struct Timer<'a> {
    pub driver: &'a mut Driver,
    pub deployment: &'a Servers<'a>,
    pub processes: Arc<dyn Processes>,
    pub recorder: &'a mut Recorder,
}

impl Timer<'_> {
    pub async fn timed_round(
        &mut self,
        workload: &Workload,
        closed_loop: &Measurements,
        Procedure { gpus_used, gpu_hour_cost, .. }: &Procedure,
    ) -> Result<Timed, RequestError> {
        let (mut timed, telemetry) = if workload.seeks_its_rate() {
            let (mut search, mut stranger) = (self.driver.rate_search(workload, closed_loop), None);
            while let Some(step) = search.next_round() {
                let (timed, telemetry) = self.sampled_round(&step, search.last_step()).await;
                // A step that a stranger made fail lowers the rate, and is not the one reported.
                stranger = stranger.or(telemetry.as_ref().and_then(|it| it.stranger.clone()));
                search.record(timed, telemetry);
            }
            let (timed, telemetry) = search.finish().expect("a search has a first step");
            (timed, telemetry.map(|telemetry| Telemetry { stranger, ..telemetry }))
        } else {
            self.sampled_round(workload, None).await
        };
        let Timed { outcome, measurements, rate_steps, warnings, course, .. } = &mut timed;
        self.recorder.keep_records("timed", outcome.json_records(workload, false));
        warnings.iter().for_each(|&warning| self.recorder.warn(warning));
        measurements.add_per_gpu(gpus_used.unwrap_or(self.deployment.gpus_in_use), *gpu_hour_cost);
        telemetry.iter().for_each(|telemetry| measurements.add_telemetry(telemetry));
        let error = outcome.first_error().cloned();
        let measurements = error.as_ref().map_or(Ok(measurements.clone()), |error| Err(error.to_string()));
        let (strain, rate_steps) = (outcome.strain().map(str::to_owned), rate_steps.clone());
        self.recorder.result.rounds.push(Round {
            concurrency: workload.concurrency,
            measurements,
            telemetry,
            strain,
            rate_steps,
            course: std::mem::take(course),
        });
        error.map_or(Ok(timed), Err)
    }

    async fn sampled_round(&mut self, workload: &Workload, before: Option<&RateStep>) -> (Timed, Option<Telemetry>) {
        let Servers { site, spans_nodes, .. } = self.deployment;
        let sampler = Sampler::start(site.host().gpus.clone(), site.reserved.clone(), self.processes.clone());
        let round = self.driver.round(workload, progress_after(before, self.recorder, Stage::Timed, workload));
        let (mut timed, signals, course) = scrape::watch(self.deployment, round).await;
        (timed.measurements.engine, timed.course) = (signals, course);
        // One node's power would flatter the energy of all.
        let whole = |it: Telemetry| Telemetry { mean_power_w: it.mean_power_w.filter(|_| !spans_nodes), ..it };
        (timed, sampler.finish().await.map(whole))
    }
}
