//! The REST API. `docs/api.md` describes it.

mod auth;
mod blobs;
mod error;
mod sessions;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use warmlap_core::api::{Agent, Page};

use crate::App;
use auth::Viewer;
use error::ApiError;

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/api/v1/sessions", post(sessions::submit).get(sessions::list))
        .route("/api/v1/sessions/{id}", get(sessions::read))
        .route("/api/v1/sessions/{id}/report", get(sessions::report))
        .route("/api/v1/sessions/{id}/cancel", post(sessions::cancel))
        .route("/api/v1/sessions/{id}/jobs/{job}/{file}", get(sessions::log))
        .route("/api/v1/blobs", post(blobs::upload))
        .route("/api/v1/agents", get(agents))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route; the API is under /api/v1"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .with_state(app)
}

async fn agents(_: Viewer, State(app): State<Arc<App>>) -> Json<Page<Agent>> {
    let members = app.fleet.members();
    let items = members.values().filter(|member| member.is_connected()).map(|member| Agent {
        node: member.node.clone(),
        busy: !member.held.is_empty(),
        quarantined: member.quarantined.clone(),
    });
    Json(Page { items: items.collect(), next: None })
}
