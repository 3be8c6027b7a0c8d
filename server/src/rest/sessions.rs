//! Submitting, reading and cancelling sessions.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use uuid::Uuid;
use warmlap_core::api::{Page, RunningJob, Session, Status};
use warmlap_core::document::{Document, MAX_BYTES, Problem};
use warmlap_core::engine::Catalog;
use warmlap_core::report::Spent;
use warmlap_core::spec::Spec;

use super::auth::{Submitter, Viewer};
use super::error::ApiError;
use crate::store::{StoredSession, Submission};
use crate::{App, placement};

const LARGEST_PAGE: u32 = 100;

pub async fn submit(
    Submitter(token): Submitter,
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let too_large =
        |_| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "a spec may have at most 1 MiB; send large files as blobs");
    let bytes = axum::body::to_bytes(body, MAX_BYTES).await.map_err(too_large)?;
    let read =
        tokio::task::spawn_blocking(move || Spec::from_document(&Document::from_bytes(&bytes)?, Catalog::built_in()));
    let spec = read.await.map_err(ApiError::internal)??;
    if let Some(missing) = spec.blobs().iter().find(|digest| !app.data.blob(digest).exists()) {
        return Err(Problem::new(format!("no blob has the digest {missing}; POST it to /api/v1/blobs first")).into());
    }
    let key = headers.get("idempotency-key").map(|value| String::from_utf8_lossy(value.as_bytes()));
    let id = match app.store.submit(&spec, &token, key.as_deref()).await? {
        Submission::Created(id) | Submission::Repeated(id) => id,
        Submission::Conflict => {
            return Err(ApiError::new(
                StatusCode::CONFLICT,
                "this Idempotency-Key was used for another spec; send a new key",
            ));
        }
    };
    app.changed.notify_one();
    let session = view(&app, find(&app, &id.to_string()).await?);
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("/api/v1/sessions/{id}"))], Json(session)).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    after: Option<Uuid>,
    limit: Option<u32>,
}

pub async fn list(
    _: Viewer,
    State(app): State<Arc<App>>,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Json<Page<Session>>, ApiError> {
    let Query(paging) = paging.map_err(|rejection| ApiError::new(StatusCode::BAD_REQUEST, rejection.body_text()))?;
    let limit = paging.limit.unwrap_or(20).clamp(1, LARGEST_PAGE);
    let ids = app.store.session_ids(paging.after, limit + 1).await?;
    let mut items = Vec::new();
    for id in ids.iter().take(limit as usize) {
        items.extend(app.store.session(*id).await?.map(|session| view(&app, session)));
    }
    let next = items.last().filter(|_| ids.len() > limit as usize).map(|last| last.id.clone());
    Ok(Json(Page { items, next }))
}

pub async fn read(_: Viewer, State(app): State<Arc<App>>, Path(id): Path<String>) -> Result<Json<Session>, ApiError> {
    Ok(Json(view(&app, find(&app, &id).await?)))
}

pub async fn report(_: Viewer, State(app): State<Arc<App>>, Path(id): Path<String>) -> Result<Response, ApiError> {
    let session = find(&app, &id).await?;
    let json = app.store.report_json(session.id).await.map_err(ApiError::internal)?.unwrap_or_default();
    Ok(([(header::CONTENT_TYPE, "application/json")], json).into_response())
}

/// Accepted at once; the session finishes when its engine is down.
pub async fn cancel(
    Submitter(token): Submitter,
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
) -> Result<Json<Session>, ApiError> {
    let session = find(&app, &id).await?;
    app.store.cancel(session.id, &token).await?;
    app.changed.notify_one();
    Ok(Json(view(&app, session)))
}

pub async fn log(
    _: Viewer,
    State(app): State<Arc<App>>,
    Path((id, job, file)): Path<(String, String, String)>,
) -> Result<Response, ApiError> {
    let session = find(&app, &id).await?;
    let no_log = || {
        ApiError::new(
            StatusCode::NOT_FOUND,
            format!(
                "job {job} has no {file}; there are `log` and `records`, and the report lists the jobs under evidence.jobs"
            ),
        )
    };
    let job = job.parse().ok().filter(|_| file == "log" || file == "records").ok_or_else(no_log)?;
    let file = tokio::fs::File::open(app.data.log(session.id, job, file == "records")).await.map_err(|_| no_log())?;
    let headers = [(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, Body::from_stream(tokio_util::io::ReaderStream::new(file))).into_response())
}

async fn find(app: &App, id: &str) -> Result<StoredSession, ApiError> {
    let found = match id.parse() {
        Ok(id) => app.store.session(id).await?,
        Err(_) => None,
    };
    found.ok_or_else(|| {
        ApiError::new(StatusCode::NOT_FOUND, format!("there is no session {id}; `warmlap status` lists them"))
    })
}

fn view(app: &App, session: StoredSession) -> Session {
    let (mut waiting_reason, mut job) = (None, None);
    if let Some((lease, attempt)) = session.open.iter().zip(session.history.open()).next() {
        let members = app.fleet.members();
        match lease.agent.as_ref().map(|agent| members.get(agent).filter(|member| member.is_connected())) {
            None => waiting_reason = placement::choose(&session, attempt.block.gpus, None, &members).err(),
            Some(None) => waiting_reason = Some("its agent is not connected, and may come back".to_owned()),
            Some(Some(member)) => {
                job = member.progress_of(&lease.attempt).and_then(|(progress, _)| {
                    let name = attempt.block.jobs.iter().find(|job| job.number == progress.job)?.name.clone();
                    let (node, detail) = (member.node.name.clone(), progress.detail.clone());
                    Some(RunningJob { number: progress.job, name, node, stage: progress.stage, detail })
                });
                let is_held_up = |job: &&RunningJob| job.stage == warmlap_core::job::Stage::WaitingForGpus;
                waiting_reason = job.as_ref().filter(is_held_up).map(|job| format!("{}: {}", job.node, job.detail));
            }
        }
    }
    let stop = session.stop.filter(|_| session.is_finished);
    let secrets = session.spec.secret_values();
    secrets.mask_all(Session {
        id: session.id.to_string(),
        name: session.spec.name,
        status: Status::of(&session.history, session.is_finished),
        phase: session
            .history
            .attempts
            .last()
            .filter(|_| !session.is_finished)
            .map(|attempt| attempt.block.purpose.phase()),
        waiting_reason,
        job,
        created_at: session.created_at,
        last_progress_at: session.last_progress_at,
        stop_reason: stop.as_ref().map(|stop| stop.reason),
        stop_detail: stop.map(|stop| stop.detail),
        budget: session.spec.budget,
        spent: Spent::of(&session.history),
        revision: session.revision,
        labels: session.spec.labels,
        warnings: session.spec.warnings,
    })
}
