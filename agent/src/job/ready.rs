//! Waits until a launch serves. Ready means a real completion from our own process; some health checks are constants.

use std::time::{Duration, Instant};

use serde_json::Value;
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::job::Stage;
use warmlap_core::text::shorten;
use warmlap_core::workload::{Api, Vocabulary};

use super::Run;
use super::explain::{request_failure, stranger};
use super::measure::Instance;
use crate::load::{Counter, RequestError, Target};
use crate::process::{Log, Process, port};

/// SGLang's health check generates a token, which can take seconds.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// What the simulated engine says owns its model.
pub const SIMULATED_OWNER: &str = "warmlap-sim";

async fn get(instance: &Instance, path: &str) -> Option<(u16, Value)> {
    instance.origin.call(path, None, CALL_TIMEOUT).await.ok()
}

impl Run<'_> {
    pub(super) async fn await_ready(
        &mut self,
        instances: &[Instance],
        log: &Log,
        counter: &Counter,
        api: Api,
    ) -> Result<(Target, Vocabulary), Failure> {
        let (say, timeouts) = (self.stages.enter(Stage::Boot), self.block.assignment.timeouts);
        let started = Instant::now();
        let mut ready: Vec<(Target, Vocabulary)> = Vec::new();
        while let Some(instance) = instances.get(ready.len()) {
            let too_slow = || {
                let (port, timeout) = (instance.port, timeouts.boot);
                Failure::new(
                    FailureClass::Hang,
                    format!(
                        "the engine was not ready on port {port} after {timeout}; if it was still loading, raise timeouts.boot"
                    ),
                )
            };
            let left = timeouts.boot.0.checked_sub(started.elapsed()).ok_or_else(too_slow)?;
            match tokio::time::timeout(left, self.look(instance, counter, api)).await.map_err(|_| too_slow())?? {
                Some(found) => ready.push(found),
                None => {
                    say(shorten(&log.last_line().unwrap_or_default(), 100));
                    tokio::time::sleep(
                        (started.elapsed() / 50).clamp(Duration::from_millis(5), Duration::from_millis(250)),
                    )
                    .await;
                }
            }
        }
        let (first, vocabulary) = ready.swap_remove(0);
        let origins = instances.iter().map(|instance| instance.origin.clone()).collect();
        Ok((Target { origins, stall: timeouts.stall.0, ..first }, vocabulary))
    }

    /// `None` while the instance is still loading.
    async fn look(
        &mut self,
        instance: &Instance,
        counter: &Counter,
        api: Api,
    ) -> Result<Option<(Target, Vocabulary)>, Failure> {
        let description = &self.dialect.engine.api;
        let refusal = |cause: &str| Err(Failure::new(FailureClass::Request, cause));
        let Some((200 | 401 | 403 | 404, _)) = get(instance, &description.ready_path).await else { return Ok(None) };
        let model = match get(instance, "/v1/models").await {
            Some((200, list)) => list["data"][0].clone(),
            Some((401 | 403, _)) => {
                return refusal(
                    "the engine wants an API key that warmlap cannot find in its command; start it without one",
                );
            }
            Some((404, _)) => return refusal("the server has no /v1/models, so it is not OpenAI-compatible"),
            _ => return Ok(None),
        };
        let Some(name) = model["id"].as_str() else { return Ok(None) };
        self.check_owner(instance).await?;
        let target = Target {
            origins: vec![instance.origin.clone()],
            model: name.to_owned(),
            failed_finish_reasons: description.failed_finish_reasons.clone(),
            // A first request may compile kernels, so only the boot's timeout applies to it.
            stall: self.block.assignment.timeouts.boot.0,
        };
        let (vocabulary, is_exact) = match counter.calibrate(&target, api).await {
            Err(RequestError::Refused(503, _)) => return Ok(None),
            calibrated => calibrated.map_err(|error| request_failure("the first completion", &error))?,
        };
        if !is_exact && matches!(counter, Counter::Tokenizer(_)) {
            self.warn(
                "the server does not count tokens as workload.tokenizer does, so prompt lengths are only calibrated",
            );
        }
        self.result.simulated = model["owned_by"] == SIMULATED_OWNER;
        if let Some(endpoint) = &description.version {
            let answer = get(instance, &endpoint.path).await.map_or(Value::Null, |(_, answer)| answer);
            self.result.engine_version = answer[&endpoint.field].as_str().map(|version| shorten(version, 100));
        }
        Ok(Some((target, vocabulary)))
    }

    pub(super) async fn check_owner(&self, instance: &Instance) -> Result<(), Failure> {
        let container = instance.prepared.container.as_ref();
        let contained = match container {
            Some(container) => container.first_process(self.block.agent).await,
            None => None,
        };
        let ours: Vec<Process> =
            instance.keeper.into_iter().chain(contained).flat_map(Process::with_descendants).collect();
        // Under a daemon in another PID namespace, the container's processes cannot be seen at all.
        let can_see_all = container.is_none_or(|container| contained.is_some() || !container.has_daemon());
        match port::has_stranger(instance.port, &ours) {
            Some(true) if can_see_all => Err(stranger(instance.port)),
            _ => Ok(()),
        }
    }
}
