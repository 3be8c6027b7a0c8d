//! What a booted engine is put through: the untimed round, the eval, and the timed rounds.

use std::io::{BufReader, Write};
use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;
use warmlap_core::accuracy::gsm8k::{self, Question};
use warmlap_core::accuracy::scored::TaskRun;
use warmlap_core::accuracy::{Evaluation, Task};
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::job::{Measurement, Round, Stage};
use warmlap_core::metrics::Metrics;
use warmlap_core::spec::Mode;
use warmlap_core::workload::traffic::{self, Entry, Wanted};
use warmlap_core::workload::{Pace, Uploaded, Workload};
use warmlap_proto::{JobFile, MAX_LOG_BYTES};

use super::explain::request_failure;
use super::measure::{Instance, LAST_WORDS};
use super::{Run, node_fault};
use crate::eval::Evaluator;
use crate::gpu::Sampler;
use crate::load::{Counter, Driver, OnProgress, RequestError, Timed};
use crate::process::Log;

/// What a job's uploads hold.
pub(super) struct Data {
    entries: Arc<[Entry]>,
    questions: Vec<Question>,
    counter: Counter,
}

impl Run<'_> {
    pub(super) async fn load_data(&self, measurement: &Measurement) -> Result<Data, Failure> {
        let (agent, workload) = (self.block.agent, &measurement.warmup);
        let unusable =
            |file: &Uploaded, error: String| Failure::new(FailureClass::Request, format!("{}: {error}", file.path));
        let open = |file: &Uploaded| {
            std::fs::File::open(agent.blob(&file.digest)).map(BufReader::new).map_err(node_fault("read an upload"))
        };
        tokio::task::block_in_place(|| {
            let mut data = Data { entries: Arc::new([]), questions: Vec::new(), counter: Counter::None };
            if let Some(file) = &workload.dataset {
                let wanted = Wanted { requests: workload.requests as usize, if_timed: 0, estimates_outputs: true };
                data.entries =
                    traffic::read(open(file)?, wanted).map_err(|problem| unusable(file, problem.to_string()))?.into();
                traffic::check(&data.entries, workload).map_err(|error| unusable(file, error))?;
            }
            if let Some(Task::Gsm8k(settings)) = &measurement.task {
                let file = &settings.dataset;
                data.questions =
                    gsm8k::read(open(file)?, settings.limit).map_err(|problem| unusable(file, problem.to_string()))?;
            }
            data.counter = match (&workload.tokenizer, &self.dialect.engine.api.tokenize) {
                (Some(file), _) => {
                    Counter::from_file(&agent.blob(&file.digest)).map_err(|error| unusable(file, error.to_string()))?
                }
                (None, Some(endpoint)) => Counter::Endpoint(endpoint.clone()),
                (None, None) => Counter::None,
            };
            Ok(data)
        })
    }

    pub(super) async fn work(
        &mut self,
        instances: &[Instance],
        log: &Log,
        measurement: &Measurement,
        data: Data,
    ) -> Result<(), Failure> {
        let (target, vocabulary) = self.await_ready(instances, log, &data.counter, measurement.warmup.api).await?;
        log.forget_clues();
        let (slo, seed) = (measurement.slo.clone(), measurement.seed);
        let mut driver = Driver {
            target,
            vocabulary,
            entries: data.entries,
            slo,
            seed,
            rounds_run: 0,
            is_strict: true,
            interrupt: CancellationToken::new(),
        };

        let is_isolated = measurement.mode == Mode::IsolatedServer;
        let untimed = if is_isolated { measurement.warmup.briefly() } else { measurement.warmup.clone() };
        let warmup =
            driver.round_within(&untimed, measurement.par_seconds, self.progress(Stage::Warmup, &untimed)).await;
        self.keep_records("untimed", warmup.outcome.json_records(false));
        if warmup.outcome.pruned_at.is_some() {
            self.result.pruned_at = warmup.outcome.pruned_at;
            return Ok(());
        }
        if let Some(error) = warmup.outcome.first_error() {
            // Garbage can break a stream, and then the answers are the better explanation.
            if !matches!(error, RequestError::Stalled(_)) {
                drop(self.check_answers(&driver, &instances[0], measurement, None).await);
            }
            return Err(request_failure("the untimed round", error));
        }
        if let Some(workload) = &measurement.profiled {
            return self.profile(&mut driver, instances, workload).await;
        }
        // The eval would warm the server, so in isolation it comes last.
        if !is_isolated {
            self.check_answers(&driver, &instances[0], measurement, Some(&data.questions)).await?;
            check_engaged(log).await?;
        }
        for workload in &measurement.rounds {
            match self.timed_round(&mut driver, workload, &warmup.metrics, measurement.gpus_used).await {
                Err(error) if !measurement.is_sweep || matches!(error, RequestError::Stalled(_)) => {
                    return Err(request_failure("the timed round", &error));
                }
                _ => {}
            }
        }
        if is_isolated {
            check_engaged(log).await?;
            self.check_answers(&driver, &instances[0], measurement, Some(&data.questions)).await?;
        }
        for instance in instances {
            self.check_owner(instance).await?;
        }
        Ok(())
    }

    /// Without `questions`, parity runs alone.
    async fn check_answers(
        &mut self,
        driver: &Driver,
        instance: &Instance,
        measurement: &Measurement,
        questions: Option<&[Question]>,
    ) -> Result<(), Failure> {
        if measurement.parity_passes > 0 {
            self.evaluate(driver, instance, measurement, questions.unwrap_or_default(), questions.is_some()).await;
        }
        let run = self.result.evaluation.as_ref();
        let error =
            run.and_then(|run| run.parity.first_error().or(run.task.as_ref().and_then(|task| task.error.as_deref())));
        error.map_or(Ok(()), |error| {
            Err(Failure::new(FailureClass::Eval, format!("the accuracy check gave no complete score: {error}")))
        })
    }

    pub(super) fn progress(&mut self, stage: Stage, workload: &Workload) -> OnProgress {
        let say = self.stages.enter(stage);
        let load = match workload.pace() {
            Some(Pace::PerSecond(rate)) => format!("at {rate:.1} a second"),
            Some(_) => "of the trace".to_owned(),
            None => format!("at concurrency {}", workload.concurrency),
        };
        Arc::new(move |done, all| say(format!("{done}/{all} requests {load}")))
    }

    async fn timed_round(
        &mut self,
        driver: &mut Driver,
        workload: &Workload,
        closed_loop: &Metrics,
        gpus_used: Option<u32>,
    ) -> Result<(), RequestError> {
        let (timed, telemetry) = if workload.pace() == Some(Pace::Auto) {
            let mut search = driver.rate_search(workload, closed_loop);
            while let Some(step) = search.next_round() {
                let (timed, telemetry) = self.sampled_round(driver, &step).await;
                search.record(timed, telemetry);
            }
            search.finish().expect("a search has a first step")
        } else {
            self.sampled_round(driver, workload).await
        };
        let Timed { outcome, mut metrics, rate_steps, warnings } = timed;
        self.keep_records("timed", outcome.json_records(false));
        warnings.into_iter().for_each(|warning| self.warn(warning));
        metrics.add_per_gpu(gpus_used.unwrap_or(self.result.gpus.len() as u32));
        telemetry.iter().for_each(|telemetry| metrics.add_telemetry(telemetry));
        let error = outcome.first_error().cloned();
        let metrics = error.as_ref().map_or(Ok(metrics), |error| Err(error.to_string()));
        self.result.rounds.push(Round { concurrency: workload.concurrency, metrics, telemetry, rate_steps });
        error.map_or(Ok(()), Err)
    }

    async fn sampled_round(
        &mut self,
        driver: &mut Driver,
        workload: &Workload,
    ) -> (Timed, Option<warmlap_core::node::Telemetry>) {
        let sampler = Sampler::start(self.block.agent.gpus.clone(), self.result.gpus.clone());
        (driver.round(workload, self.progress(Stage::Timed, workload)).await, sampler.finish().await)
    }

    async fn evaluate(
        &mut self,
        driver: &Driver,
        instance: &Instance,
        measurement: &Measurement,
        questions: &[Question],
        runs_task: bool,
    ) {
        let (say, workload) = (self.stages.enter(Stage::Eval), &measurement.warmup);
        let on_progress = Arc::new(move |done, all| say(format!("{done}/{all} questions")));
        let evaluator = Evaluator { target: &driver.target, concurrency: workload.concurrency, on_progress };
        let context_words = driver.vocabulary.words_for(workload.isl.max) as u32;
        let parity = evaluator.parity(context_words, workload.api, measurement.parity_passes).await;
        // A broken model would run every question of the task to its token limit, and is rejected without it.
        let is_worth_asking = runs_task && parity.first_error().is_none() && parity.judge_baseline().1.passed;
        self.result.evaluation = Some(Evaluation { parity, task: None });
        let task = match measurement.task.as_ref().filter(|_| is_worth_asking) {
            Some(Task::Gsm8k(settings)) => {
                let graded = evaluator.gsm8k(questions, settings).await;
                self.keep_records("gsm8k", graded.iter().map(|graded| serde_json::json!(graded)));
                gsm8k::summarise(&graded, settings)
            }
            Some(Task::Command { program, metric }) => {
                let run =
                    self.run_harness(program, metric.as_deref(), instance, &driver.target.model, workload.concurrency);
                run.await.unwrap_or_else(|failure| TaskRun::failed(failure.cause))
            }
            None => return,
        };
        self.result.evaluation.get_or_insert_default().task = Some(task);
    }

    /// Appends to the job's records, which go to the server beside its log.
    fn keep_records(&mut self, stage: &str, records: impl Iterator<Item = Value>) {
        let path = self.block.logs.join(JobFile::Records.name(self.job.number));
        let kept = std::fs::File::options().create(true).append(true).open(path).and_then(|mut file| {
            let (mut lines, room) = (String::new(), MAX_LOG_BYTES.saturating_sub(file.metadata()?.len()) as usize);
            for mut record in records {
                record["stage"] = stage.into();
                let line = format!("{record}\n");
                if lines.len() + line.len() > room {
                    file.write_all(lines.as_bytes())?;
                    return Err(std::io::Error::other("they are over the limit of 16 MiB"));
                }
                lines += &line;
            }
            file.write_all(lines.as_bytes())
        });
        if let Err(error) = kept {
            self.warn(format!("some per-request records were not kept: {error}"));
        }
    }
}

async fn check_engaged(log: &Log) -> Result<(), Failure> {
    if !log.summary().missing.is_empty() {
        tokio::time::sleep(LAST_WORDS).await;
    }
    log.summary().missing.first().map_or(Ok(()), |expected| {
        Err(Failure::new(
            FailureClass::NotEngaged,
            format!("the log never showed {expected:?}, so the change did not take effect"),
        ))
    })
}
