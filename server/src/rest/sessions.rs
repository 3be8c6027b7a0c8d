//! Submitting, reading and steering sessions.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, RawPathParams, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use uuid::Uuid;
use warmlap_core::api::{Page, Resumption, Session, Status};
use warmlap_core::document::{Document, MAX_BYTES, Problem};
use warmlap_core::engine::Catalog;
use warmlap_core::history::History;
use warmlap_core::planner::Assumed;
use warmlap_core::report::{Check, JobDetail, VariantStatus};
use warmlap_core::spec::{Source, Spec, VariantFile};

use super::Shared;
use super::error::ApiError;
use crate::store::StoredSession;
use crate::{App, Filter, Token};

const LONGEST_KEY: usize = 255;

/// The session that the path names.
pub struct Named(pub Uuid, pub Session);

impl FromRequestParts<Arc<App>> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        let parameters = RawPathParams::from_request_parts(parts, app).await.ok();
        let id =
            parameters.iter().flatten().next().and_then(|(_, id)| id.parse().ok()).ok_or_else(ApiError::no_session)?;
        Ok(Self(id, view(app, id).await?))
    }
}

/// A body of YAML or JSON, which may be empty.
pub struct Written(pub Document);

impl<S: Sync> FromRequest<S> for Written {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let too_large = |_| {
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "a body may have at most 1 MiB; send large files as blobs")
        };
        let bytes = axum::body::to_bytes(request.into_body(), MAX_BYTES).await.map_err(too_large)?;
        let read =
            tokio::task::spawn_blocking(move || Document::from_bytes(if bytes.is_empty() { b"{}" } else { &bytes }));
        Ok(Self(read.await.map_err(ApiError::internal)??))
    }
}

pub async fn view(app: &App, id: Uuid) -> Result<Session, ApiError> {
    let stored = app.store.view(id).await?.ok_or_else(ApiError::no_session)?;
    Ok(app.board().refresh(stored))
}

async fn wake_and_view(app: &Arc<App>, id: Uuid) -> Result<Json<Session>, ApiError> {
    app.wake(id);
    view(app, id).await.map(Json)
}

fn check_blobs(app: &App, spec: &Spec) -> Result<(), Problem> {
    let missing = spec.blobs().into_iter().find(|digest| !app.data.blob(digest).exists());
    missing.map_or(Ok(()), |digest| {
        Err(Problem::new(format!("no blob has the digest {digest}; POST it to /api/v1/blobs first")))
    })
}

pub async fn submit(
    State(app): Shared,
    Extension(token): Extension<Token>,
    headers: HeaderMap,
    Written(document): Written,
) -> Result<Response, ApiError> {
    ApiError::check_disk(&app)?;
    let key = headers.get("idempotency-key").map(|value| String::from_utf8_lossy(value.as_bytes()));
    if key.as_ref().is_some_and(|key| key.len() > LONGEST_KEY) {
        return Err(ApiError::new(
            StatusCode::BAD_REQUEST,
            format!("an Idempotency-Key may have at most {LONGEST_KEY} bytes"),
        ));
    }
    let read = tokio::task::spawn_blocking(move || Spec::from_document(&document, Catalog::built_in()));
    let spec = read.await.map_err(ApiError::internal)??;
    check_blobs(&app, &spec)?;
    if spec.advisor.is_some() && app.options.advisor.is_none() {
        return Err(Problem::at(
            "advisor",
            "no advisor is set up; give --advisor-url to `warmlap serve` or `tune`, or remove this key",
        )
        .into());
    }
    let (id, superseded) = app.store.submit(spec, &token, key.as_deref().filter(|key| !key.is_empty())).await?;
    superseded.into_iter().for_each(|older| app.wake(older));
    let location = [(header::LOCATION, format!("/api/v1/sessions/{id}"))];
    Ok((StatusCode::CREATED, location, wake_and_view(&app, id).await?).into_response())
}

pub async fn list(State(app): Shared, Query(filter): Query<Filter>) -> Result<Json<Page<Session>>, ApiError> {
    let page = app.store.list(&filter).await?;
    let mut board = app.board();
    Ok(Json(Page { items: page.items.into_iter().map(|session| board.refresh(session)).collect(), next: page.next }))
}

pub async fn read(Named(_, session): Named) -> Json<Session> {
    Json(session)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    /// The id of a `finished` event, for the report that a session had before it was resumed.
    event: Option<u32>,
}

pub async fn report(
    State(app): Shared,
    Named(id, session): Named,
    Query(which): Query<Which>,
) -> Result<Response, ApiError> {
    let json = match app.store.final_report(id, which.event).await? {
        Some(json) => json,
        None if which.event.is_some() => {
            return Err(ApiError::new(StatusCode::NOT_FOUND, "the session did not finish at that event"));
        }
        None if session.status == Status::Finished => {
            let why = session.stop_detail.unwrap_or_default();
            return Err(ApiError::new(StatusCode::CONFLICT, format!("the session has no report: {why}")));
        }
        None => {
            consult(&app, id, |session| serde_json::to_string(&session.report())).await?.map_err(ApiError::internal)?
        }
    };
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from(json)).into_response())
}

/// Reads a whole session and works on it off the async threads. Readers take turns, apart from the drivers.
pub async fn consult<T: Send + 'static>(
    app: &App,
    id: Uuid,
    work: impl FnOnce(StoredSession) -> T + Send + 'static,
) -> Result<T, ApiError> {
    let _turn = app.readings.acquire().await;
    let session = app.load(id).await?.ok_or_else(ApiError::no_session)?;
    tokio::task::spawn_blocking(move || work(session)).await.map_err(ApiError::internal)
}

pub async fn job(
    State(app): Shared,
    Named(id, _): Named,
    Path((_, number)): Path<(String, u32)>,
) -> Result<Json<JobDetail>, ApiError> {
    let detail = consult(&app, id, move |session| JobDetail::of(&session.spec, &session.history, number)).await?;
    detail.map(Json).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, format!("the session has no job {number}")))
}

pub async fn check(Written(document): Written) -> Result<Json<Check>, ApiError> {
    let checked = tokio::task::spawn_blocking(move || {
        Spec::from_document(&document, Catalog::built_in())
            .map(|spec| Check::build(&spec, &History::default(), Assumed::default()))
    });
    Ok(Json(checked.await.map_err(ApiError::internal)??))
}

pub async fn cancel(
    State(app): Shared,
    Extension(token): Extension<Token>,
    Named(id, _): Named,
) -> Result<Json<Session>, ApiError> {
    app.store.cancel(id, &token).await?;
    wake_and_view(&app, id).await
}

pub async fn pause(
    State(app): Shared,
    Extension(token): Extension<Token>,
    Named(id, _): Named,
) -> Result<Json<Session>, ApiError> {
    app.store.pause(id, &token).await?;
    wake_and_view(&app, id).await
}

pub async fn resume(
    State(app): Shared,
    Extension(token): Extension<Token>,
    Named(id, _): Named,
    Written(document): Written,
) -> Result<Json<Session>, ApiError> {
    ApiError::check_disk(&app)?;
    app.store.resume(id, &token, &document.read::<Resumption>()?.budget).await?;
    wake_and_view(&app, id).await
}

pub async fn add_variant(
    State(app): Shared,
    Extension(token): Extension<Token>,
    Named(id, _): Named,
    Written(document): Written,
) -> Result<(StatusCode, Json<VariantStatus>), ApiError> {
    ApiError::check_disk(&app)?;
    let variant: VariantFile = document.read()?;
    let add = |spec: &mut Spec, history: &History| {
        let name = spec
            .add_variant(&variant, Source::Outside, history, Catalog::built_in())
            .map_err(|problem| document.locate(problem))?;
        check_blobs(&app, spec).map(|()| name)
    };
    let name = app.store.add_variant(id, &token, add).await?;
    app.wake(id);
    Ok((StatusCode::CREATED, status_of(&app, id, name).await?))
}

pub async fn variant(
    State(app): Shared,
    Named(id, _): Named,
    Path((_, name)): Path<(String, String)>,
) -> Result<Json<VariantStatus>, ApiError> {
    status_of(&app, id, name).await
}

async fn status_of(app: &App, id: Uuid, name: String) -> Result<Json<VariantStatus>, ApiError> {
    let status = consult(app, id, move |session| {
        VariantStatus::of(&session.spec, &session.history, session.stop.as_ref(), &name)
    });
    let missing =
        || ApiError::new(StatusCode::NOT_FOUND, "the session has no variant of that name; its report lists them");
    status.await?.map(Json).ok_or_else(missing)
}
