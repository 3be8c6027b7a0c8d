//! The simulated engine's HTTP API.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_stream::wrappers::ReceiverStream;
use warmlap_core::document::plain_text;

use super::faults::{self, Fault};
use super::model::Model;

/// The tokens that the chat template adds before a conversation.
const CHAT_TEMPLATE: &str = "<start> <user> <says>";

pub fn router(model: Arc<Model>) -> Router {
    let models =
        json!({"object": "list", "data": [{"id": model.flags.model, "object": "model", "owned_by": "warmlap-sim"}]});
    Router::new()
        .route("/health", get(async || ()))
        .route("/version", get(async || Json(json!({"version": env!("CARGO_PKG_VERSION")}))))
        .route("/v1/models", get(async || Json(models)))
        .route("/v1/completions", post(complete))
        .route("/v1/chat/completions", post(complete))
        .route("/tokenize", post(tokenize))
        .route("/start_profile", post(async || ()))
        .route("/stop_profile", post(stop_profile))
        .layer(middleware::from_fn_with_state(model.clone(), guard))
        .layer(DefaultBodyLimit::max(256 << 20))
        .with_state(model)
}

async fn stop_profile(State(model): State<Arc<Model>>) -> Response {
    match model.flags.trace_dir.as_deref().map(super::profiler::write_trace) {
        Some(Ok(())) => StatusCode::OK.into_response(),
        _ => refuse(StatusCode::INTERNAL_SERVER_ERROR, "no trace can be written to --trace-dir"),
    }
}

fn refuse(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({"error": {"message": message}}))).into_response()
}

async fn guard(State(model): State<Arc<Model>>, request: Request, next: Next) -> Response {
    let given =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    match &model.flags.api_key {
        _ if !model.is_ready() => refuse(StatusCode::SERVICE_UNAVAILABLE, "Loading model"),
        Some(key) if given != Some(key) => refuse(StatusCode::UNAUTHORIZED, "Invalid API key"),
        _ => next.run(request).await,
    }
}

#[derive(Deserialize)]
struct Completion {
    #[serde(default)]
    prompt: Value,
    messages: Option<Vec<Value>>,
    max_tokens: Option<usize>,
    #[serde(default)]
    ignore_eos: bool,
    #[serde(default)]
    stream: bool,
}

impl Completion {
    fn text(&self) -> String {
        let joined = |parts: Vec<&Value>| parts.into_iter().map(plain_text).collect::<Vec<_>>().join(" ");
        match (&self.messages, &self.prompt) {
            (Some(messages), _) => {
                format!("{CHAT_TEMPLATE} {}", joined(messages.iter().map(|message| &message["content"]).collect()))
            }
            (None, Value::Array(token_ids)) => joined(token_ids.iter().collect()),
            (None, prompt) => plain_text(prompt),
        }
    }
}

async fn tokenize(Json(request): Json<Completion>) -> Json<Value> {
    let tokens: Vec<usize> = request.text().split_whitespace().map(str::len).collect();
    Json(json!({"count": tokens.len(), "tokens": tokens}))
}

async fn complete(State(model): State<Arc<Model>>, Json(request): Json<Completion>) -> Response {
    let (text, wanted) = (request.text(), request.max_tokens.unwrap_or(16));
    if text.split_whitespace().count().saturating_add(wanted) > model.flags.max_context {
        return refuse(StatusCode::BAD_REQUEST, "the request exceeds the context size");
    }
    if !request.stream {
        return refuse(StatusCode::BAD_REQUEST, "the simulated engine only streams");
    }
    let fault = (request.ignore_eos && wanted > 1).then(|| model.next_fault()).flatten();
    let (events, stream) = mpsc::channel(64);
    tokio::spawn(generate(model, text, wanted, request.messages.is_some(), fault, events));
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(ReceiverStream::new(stream))).into_response()
}

/// Returns `None` when the stream ends early, by a fault or because the client left.
async fn generate(
    model: Arc<Model>,
    text: String,
    wanted: usize,
    is_chat: bool,
    fault: Option<Fault>,
    events: mpsc::Sender<std::io::Result<String>>,
) -> Option<()> {
    let send = async |event: Value| events.send(Ok(format!("data: {}\n\n", plain_text(&event)))).await.ok();
    let chunk = |text: &str, finish_reason: Option<&str>| {
        let (key, content) = if is_chat { ("delta", json!({"content": text})) } else { ("text", json!(text)) };
        json!({"model": model.flags.model, "choices": [{"index": 0, key: content, "finish_reason": finish_reason}]})
    };
    if is_chat {
        send(json!({"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]})).await?;
    }
    let _slot = model.slots.acquire().await.ok()?;
    let started = Instant::now();
    let prompt: Vec<&str> = text.split_whitespace().collect();
    let (cached, prefill) = model.prefill(&prompt);
    let tokens = model.reply(&prompt, if fault == Some(Fault::ShortOutput) { wanted / 2 } else { wanted });

    for (index, token) in tokens.iter().enumerate() {
        // Each token is due at a time of its own, so a late one does not delay the rest.
        let due = started + prefill + model.token_time() * (index as u32 + 1);
        if due > Instant::now() {
            tokio::time::sleep_until(due).await;
        }
        match fault.filter(|_| index == wanted / 2) {
            Some(Fault::Crash) => faults::die("CUDA error: an illegal memory access was encountered", 134),
            Some(Fault::Stall) => {
                events.closed().await;
                return None;
            }
            Some(Fault::CutStream) => return None,
            Some(Fault::ErrorInStream) => {
                send(json!({"error": {"message": "the scheduler dropped this request"}})).await?;
                return send("[DONE]".into()).await;
            }
            _ => {
                send(chunk(
                    token,
                    (index + 1 == tokens.len()).then_some(if tokens.len() < wanted { "stop" } else { "length" }),
                ))
                .await?
            }
        }
    }
    if !model.flags.has(Fault::NoUsage) {
        let usage = json!({
            "prompt_tokens": prompt.len(), "completion_tokens": tokens.len(), "total_tokens": prompt.len() + tokens.len(),
            "prompt_tokens_details": {"cached_tokens": cached},
        });
        send(json!({"choices": [], "usage": usage})).await?;
    }
    send("[DONE]".into()).await
}
