//! Waits until a deployment serves. Ready means a real completion from each replica, and then from the front: some
//! health checks are constants, and a router's passes with one worker or with none.

use std::time::Duration;

use serde_json::{Value, json};
use warmlap_core::base::text::shorten;
use warmlap_core::job::Stage;
use warmlap_core::launch::failure::{Failure, FailureClass};
use warmlap_core::launch::{Part, Readiness};

use super::servers::{Replica, Servers};
use crate::http::Origin;
use crate::process::port;
use crate::recorder::Recorder;

/// SGLang's health check generates a token, which can take seconds.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// What the simulated engine says owns its model.
pub const SIMULATED_OWNER: &str = "warmlap-sim";

/// Waits for those of these parts that are behind the front.
pub async fn await_wave(servers: &Servers<'_>, parts: &[&Part], recorder: &mut Recorder) -> Result<(), Failure> {
    let say = recorder.enter(Stage::Boot);
    for replica in servers.replicas.iter().filter(|it| !it.is_front() && parts.contains(&it.launcher.part)) {
        let look = async || match replica.launcher.part.ready {
            Readiness::Started => Ok(Some(())),
            Readiness::Port => Ok(port::is_open(&replica.post.reached_at, replica.post.ports.main).then_some(())),
            Readiness::Completion => match served_model(replica).await? {
                Some(model) => complete_directly(servers, replica, &model["id"]).await,
                None => Ok(None),
            },
        };
        until_ready(servers, replica, &say, look).await?;
    }
    Ok(())
}

/// `complete` asks a server for a completion from a model, and gives `None` if that is still loading. What it gives for
/// the front's first replica is returned.
pub async fn await_front<T, F: Future<Output = Result<Option<T>, Failure>>>(
    servers: &Servers<'_>,
    recorder: &mut Recorder,
    complete: impl Fn(Origin, String) -> F,
) -> Result<T, Failure> {
    let (say, teller, mut ready) = (recorder.enter(Stage::Boot), servers.teller(), Vec::new());
    for replica in servers.fronts() {
        let look = async || {
            let model = match teller.is_front() {
                true => served_model(replica).await?,
                // A router may list no model, or one called `unknown`.
                false if is_healthy(replica).await => served_model(teller).await?,
                false => None,
            };
            let Some((name, model)) = model.and_then(|it| Some((it["id"].as_str()?.to_owned(), it))) else {
                return Ok(None);
            };
            check_owner(servers, replica).await?;
            Ok(complete(replica.origin.clone(), name).await?.map(|completed| (completed, model)))
        };
        let (completed, model) = until_ready(servers, replica, &say, look).await?;
        ready.push(completed);
        recorder.result.simulated = model["owned_by"] == SIMULATED_OWNER;
        // The `id` may be an alias, and vLLM and SGLang give the weights behind it as `root`.
        recorder.result.served_model = model["root"].as_str().or(model["id"].as_str()).map(|name| shorten(name, 300));
    }
    if let Some(endpoint) = &teller.launcher.dialect.engine.api.version
        && let Some((_, answer)) = get(teller, &endpoint.path).await
    {
        recorder.result.engine_version = answer[&endpoint.field].as_str().map(|version| shorten(version, 100));
    }
    Ok(ready.swap_remove(0))
}

/// All replicas share one `timeouts.boot`.
async fn until_ready<T, F: Future<Output = Result<Option<T>, Failure>>>(
    servers: &Servers<'_>,
    replica: &Replica<'_>,
    say: &impl Fn(String),
    look: impl Fn() -> F,
) -> Result<T, Failure> {
    let (deployment, timeout) = (&replica.launcher.job.deployment, replica.launcher.assignment.timeouts.boot);
    let who = if servers.replicas.len() > 1 { format!("{}: ", deployment.label(&replica.id)) } else { String::new() };
    let look_until_ready = async {
        loop {
            if let Some(found) = look().await? {
                return Ok(found);
            }
            let last_line = servers.site.find(&replica.id).map(|local| local.log.last_line().unwrap_or_default());
            say(shorten(
                &format!("{who}{}", last_line.unwrap_or_else(|| format!("starting on {}", replica.node))),
                100,
            ));
            tokio::time::sleep((servers.began_at.elapsed() / 50).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    };
    let looked = tokio::time::timeout(timeout.0.saturating_sub(servers.began_at.elapsed()), look_until_ready).await;
    let looked = looked.unwrap_or_else(|_| {
        let cause = format!("the engine was not ready on port {} after {timeout}", replica.post.ports.main);
        Err(Failure::new(FailureClass::Hang, format!("{cause}; if it was still loading, raise timeouts.boot")))
    });
    looked.map_err(|failure| replica.blame(failure))
}

/// Another node looks at its own ports.
async fn check_owner(servers: &Servers<'_>, replica: &Replica<'_>) -> Result<(), Failure> {
    match servers.site.find(&replica.id) {
        Some(local) => local.check_owner().await,
        None => Ok(()),
    }
}

/// One token, without the router.
async fn complete_directly(servers: &Servers<'_>, replica: &Replica<'_>, model: &Value) -> Result<Option<()>, Failure> {
    check_owner(servers, replica).await?;
    let (timeout, mut refusal) = (replica.launcher.assignment.timeouts.boot.0, String::new());
    let messages = json!([{"role": "user", "content": "Hello"}]);
    for (path, key, input) in
        [("/v1/completions", "prompt", json!("Hello")), ("/v1/chat/completions", "messages", messages)]
    {
        let mut request = json!({"model": model, key: input, "max_tokens": 1, "temperature": 0});
        request.as_object_mut().into_iter().for_each(|request| request.extend(replica.direct_fields.clone()));
        match replica.origin.call(path, Some(&request), timeout).await {
            Ok((200, answer)) if answer["choices"][0].is_object() => return Ok(Some(())),
            Ok((408 | 429 | 502..=504, _)) | Err(_) => return Ok(None),
            Ok((status, answer)) => refusal = format!("{status}: {}", shorten(&answer.to_string(), 300)),
        }
    }
    Err(Failure::new(FailureClass::Request, format!("the first completion was answered with {refusal}")))
}

async fn get(replica: &Replica<'_>, path: &str) -> Option<(u16, Value)> {
    replica.origin.call(path, None, CALL_TIMEOUT).await.ok()
}

async fn is_healthy(replica: &Replica<'_>) -> bool {
    matches!(get(replica, &replica.launcher.dialect.engine.api.ready_path).await, Some((200 | 401 | 403 | 404, _)))
}

/// `None` while the replica is still loading.
async fn served_model(replica: &Replica<'_>) -> Result<Option<Value>, Failure> {
    if !is_healthy(replica).await {
        return Ok(None);
    }
    let cause = match get(replica, "/v1/models").await {
        Some((200, list)) => return Ok(Some(list["data"][0].clone()).filter(|model| model["id"].is_string())),
        Some((401 | 403, _)) => {
            "the engine wants an API key that warmlap cannot find in its command; start it without one"
        }
        Some((404, _)) if !replica.is_front() => {
            "it has no /v1/models; if it takes no OpenAI requests itself, give it `ready: port` or `ready: started`"
        }
        Some((404, _)) => "the engine has no /v1/models, so it is not OpenAI-compatible",
        _ => return Ok(None),
    };
    Err(Failure::new(FailureClass::Request, cause))
}
