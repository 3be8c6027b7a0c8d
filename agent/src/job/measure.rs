//! One boot: start, readiness, the untimed round, the eval, the timed rounds, teardown.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use warmlap_core::digest::derive_seed;
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::job::{self, Measurement, Stage};
use warmlap_core::metrics::Metrics;
use warmlap_core::shell;
use warmlap_core::text::shorten;
use warmlap_core::workload::Workload;

use super::container::Placed;
use super::{Run, cancelled, node_fault};
use crate::eval::Parity;
use crate::gpu::Sampler;
use crate::load::{Calibration, Origin, RequestError, Round, Target};
use crate::process::{Exit, Log, LogSummary, Process, port};

/// SGLang's health check generates a token, which can take seconds.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A dying engine drops its streams a moment before it exits or writes why.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// What the simulated engine says owns its model.
const SIMULATED_OWNER: &str = "warmlap-sim";

/// The engine while it runs.
struct Booted<'a> {
    port: u16,
    origin: Origin,
    log: &'a Log,
    keeper: Option<Process>,
    container: Option<&'a Placed>,
}

enum Ending {
    Work(Result<(), Failure>),
    Exit(Exit),
}

impl Run<'_> {
    pub(super) async fn measure(&mut self, measurement: &Measurement) -> Result<(), Failure> {
        drop(self.stages.enter(Stage::Boot));
        let roles = &self.dialect.engine.roles;
        let port = port::pick(&roles.port_offsets, &[]).map_err(node_fault("pick a port"))?;
        let internal: Result<Vec<u16>, _> = roles.internal_ports.iter().map(|_| port::pick(&[], &[port])).collect();
        let launch = self.dialect.bind(&self.job.launch, port, &internal.map_err(node_fault("pick a port"))?);
        let log = self.open_log(&launch.expect_log)?;
        let prepared = self.prepare(&launch).await?;
        log.note(&shell::command_line(&prepared.launch.env, &prepared.launch.argv));
        let origin = self.origin(&prepared.launch, port)?;

        let mut process = self.spawn(&prepared, log.clone()).await?;
        self.result.booted = true;
        let booted =
            Booted { port, origin, log: &log, keeper: process.keeper(), container: prepared.container.as_ref() };
        let cancel = self.block.cancel;
        let mut ending = tokio::select! {
            worked = self.work(&booted, measurement) => Ending::Work(worked),
            exit = process.exited() => Ending::Exit(exit),
            () = cancel.cancelled() => Ending::Work(Err(cancelled())),
        };
        if matches!(&ending, Ending::Work(Err(failure)) if [FailureClass::Request, FailureClass::Eval].contains(&failure.class))
        {
            ending = tokio::time::timeout(LAST_WORDS, process.exited()).await.map_or(ending, Ending::Exit);
        }
        let during = self.stages.current().unwrap_or(Stage::Boot);
        let before_teardown = log.summary();

        drop(self.stages.enter(Stage::Teardown));
        let survivors = process.stop().await;
        if !survivors.is_empty() {
            self.warn(format!(
                "processes {survivors:?} on {} outlive SIGKILL; the node may need a reset",
                self.block.agent.node.name
            ));
        }
        self.result.model = self.model_facts(&prepared.launch);
        match ending {
            // This holds even where the owner of a socket cannot be looked up.
            Ending::Work(Ok(())) if survivors.is_empty() && !port::listeners(port).is_empty() => Err(stranger(port)),
            Ending::Work(worked) => worked.map_err(|failure| explained(failure, before_teardown)),
            // The pipe is drained now, so an engine's last lines are in the summary.
            Ending::Exit(exit) => Err(explain_exit(exit, during, log.summary())),
        }
    }

    fn origin(&self, launch: &warmlap_core::launch::Launch, port: u16) -> Result<Origin, Failure> {
        let mut launch = launch.clone();
        launch.env.extend(self.secret_variables());
        let (meaning, roles) = (self.dialect.meaning(&launch), &self.dialect.engine.roles);
        let value = |flag: &Option<String>| meaning.text(flag.as_ref()?);
        // llama.cpp takes several keys, separated by commas.
        let key = value(&roles.api_key).map(|keys| keys.split(',').next().unwrap_or_default().to_owned());
        let url = format!("http://127.0.0.1:{port}{}", value(&roles.path_prefix).unwrap_or_default());
        Origin::new(&url, key.as_deref()).map_err(|error| Failure::new(FailureClass::Argument, error.to_string()))
    }

    async fn work(&mut self, booted: &Booted<'_>, measurement: &Measurement) -> Result<(), Failure> {
        let timeout = self.block.assignment.timeouts.boot;
        let too_slow = |_| {
            let cause = format!(
                "the engine was not ready on port {} after {timeout}; if it was still loading, raise timeouts.boot",
                booted.port
            );
            Failure::new(FailureClass::Hang, cause)
        };
        let (target, calibration) = tokio::time::timeout(timeout.0, self.await_ready(booted, &measurement.warmup))
            .await
            .map_err(too_slow)??;
        booted.log.forget_clues();

        let seed = |round| derive_seed(measurement.seed, "round", round);
        let warmup = self.round(Stage::Warmup, &target, calibration, &measurement.warmup, seed(0)).await;
        if measurement.parity_passes > 0 && !matches!(warmup, Err(RequestError::Stalled(_))) {
            // Also after a failed round: garbage can break a stream, and then the answers are the better explanation.
            let say = self.stages.enter(Stage::Eval);
            let on_progress = Arc::new(move |done, all| say(format!("{done}/{all} probes")));
            self.result.parity = Some(
                Parity { target: &target, workload: &measurement.warmup, calibration, on_progress }
                    .run(measurement.parity_passes)
                    .await,
            );
        }
        warmup.map_err(|error| request_failure("the untimed round", &error))?;
        if let Some(error) = self.result.parity.as_ref().and_then(|run| run.first_error()) {
            return Err(Failure::new(FailureClass::Eval, format!("a request of the accuracy check failed: {error}")));
        }
        check_engaged(booted.log).await?;

        for (index, workload) in (1..).zip(&measurement.rounds) {
            let sampler = Sampler::start(self.block.agent.gpus.clone(), self.result.gpus.clone());
            let mut metrics = self.round(Stage::Timed, &target, calibration, workload, seed(index)).await;
            let telemetry = sampler.finish().await;
            if let (Ok(metrics), Some(telemetry)) = (&mut metrics, &telemetry) {
                metrics.add_telemetry(telemetry);
            }
            let error = metrics.as_ref().err().cloned();
            self.result.rounds.push(job::Round {
                concurrency: workload.concurrency,
                metrics: metrics.map_err(|e| e.to_string()),
                telemetry,
            });
            if let Some(error) =
                error.filter(|error| !measurement.is_sweep || matches!(error, RequestError::Stalled(_)))
            {
                return Err(request_failure("the timed round", &error));
            }
        }
        self.check_owner(booted).await
    }

    async fn round(
        &mut self,
        stage: Stage,
        target: &Target,
        calibration: Calibration,
        workload: &Workload,
        seed: u64,
    ) -> Result<Metrics, RequestError> {
        let say = self.stages.enter(stage);
        let concurrency = workload.concurrency;
        let on_progress = Arc::new(move |done, all| say(format!("{done}/{all} requests at concurrency {concurrency}")));
        on_progress(0, workload.requests as usize);
        Round {
            target: target.clone(),
            requests: calibration.requests(target, workload, seed),
            concurrency,
            on_progress,
        }
        .run()
        .await
        .metrics()
    }

    /// Ready means a real completion from our own process; some health checks are constants.
    async fn await_ready(
        &mut self,
        booted: &Booted<'_>,
        workload: &Workload,
    ) -> Result<(Target, Calibration), Failure> {
        let say = self.stages.enter(Stage::Boot);
        let api = &self.dialect.engine.api;
        let get = async |path: &str| booted.origin.call(path, None, CALL_TIMEOUT).await.ok();
        let started = Instant::now();
        loop {
            say(shorten(&booted.log.last_line().unwrap_or_default(), 100));
            tokio::time::sleep((started.elapsed() / 50).clamp(Duration::from_millis(5), Duration::from_millis(250)))
                .await;
            let models = match get(&api.ready_path).await {
                Some((200 | 401 | 403 | 404, _)) => get("/v1/models").await,
                _ => continue,
            };
            let model = match models {
                Some((200, list)) => list["data"][0].clone(),
                Some((status @ (401 | 403), _)) => {
                    let cause = format!(
                        "the engine wants an API key that warmlap cannot find in its command (HTTP {status}); start it without one"
                    );
                    return Err(Failure::new(FailureClass::Request, cause));
                }
                Some((404, _)) => {
                    return Err(Failure::new(
                        FailureClass::Request,
                        "the server has no /v1/models, so it is not OpenAI-compatible",
                    ));
                }
                _ => continue,
            };
            let Some(name) = model["id"].as_str() else { continue };
            self.check_owner(booted).await?;
            let target = Target {
                origin: booted.origin.clone(),
                model: name.to_owned(),
                failed_finish_reasons: api.failed_finish_reasons.clone(),
                stall: self.block.assignment.timeouts.stall.0,
            };
            // A first request may compile kernels, so only the boot's timeout applies to it.
            let patient = Target { stall: self.block.assignment.timeouts.boot.0, ..target.clone() };
            let calibration = match Calibration::measure(&patient, workload).await {
                Err(RequestError::Refused(503, _)) => continue,
                measured => measured.map_err(|error| request_failure("the first completion", &error))?,
            };
            self.result.simulated = model["owned_by"] == SIMULATED_OWNER;
            if let Some(endpoint) = &api.version {
                let answer = get(&endpoint.path).await.map_or(Value::Null, |(_, answer)| answer);
                self.result.engine_version = answer[&endpoint.field].as_str().map(|version| shorten(version, 100));
            }
            return Ok((target, calibration));
        }
    }

    async fn check_owner(&self, booted: &Booted<'_>) -> Result<(), Failure> {
        let contained = match booted.container {
            Some(container) => container.first_process(self.block.agent).await,
            None => None,
        };
        let ours: Vec<Process> =
            booted.keeper.into_iter().chain(contained).flat_map(Process::with_descendants).collect();
        // Under a daemon in another PID namespace, the container's processes cannot be seen at all.
        let can_see_all = booted.container.is_none_or(|container| contained.is_some() || !container.has_daemon());
        match port::has_stranger(booted.port, &ours) {
            Some(true) if can_see_all => Err(stranger(booted.port)),
            _ => Ok(()),
        }
    }
}

fn stranger(port: u16) -> Failure {
    Failure::new(
        FailureClass::Port,
        format!("a process that warmlap did not start listens on port {port}, so the answers may not be the engine's"),
    )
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

fn request_failure(what: &str, error: &RequestError) -> Failure {
    let class = if matches!(error, RequestError::Stalled(_)) { FailureClass::Hang } else { FailureClass::Request };
    Failure::new(class, format!("{what} failed: {error}"))
}

/// Adds the log, whose first clue is a better cause than a symptom is.
fn explained(mut failure: Failure, log: LogSummary) -> Failure {
    let is_symptom =
        [FailureClass::Request, FailureClass::Eval, FailureClass::Hang, FailureClass::Crash].contains(&failure.class);
    if let Some((class, line)) = log.clues.first().filter(|_| is_symptom) {
        (failure.class, failure.cause) = (*class, format!("{}: {}", failure.cause, line.trim()));
        failure.log_lines = log.clues.iter().map(|(_, line)| line.clone()).collect();
    }
    Failure { log_tail: log.tail.into(), ..failure }
}

/// Any exit is a failure, since some engines exit cleanly after a crash.
fn explain_exit(exit: Exit, during: Stage, log: LogSummary) -> Failure {
    let class = if exit.0.is_some() { FailureClass::Crash } else { FailureClass::Node };
    let mut failure = Failure::new(class, format!("the engine {exit} during {}", during.in_words()));
    if let Some(last) = log.tail.back().filter(|_| log.clues.is_empty()) {
        failure.cause += &format!("; its last line was: {}", last.trim());
        failure.log_lines.push(last.clone());
    }
    explained(failure, log)
}
