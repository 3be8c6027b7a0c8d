//! Submitting, reading and steering sessions.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use tokio::task::spawn_blocking;
use uuid::Uuid;
use warmlap_core::api::{Closing, Deleted, Page, PriorityChange, Resumption, Session};
use warmlap_core::base::digest::Digest;
use warmlap_core::base::document::{Document, Problem};
use warmlap_core::history::History;
use warmlap_core::launch::engine::Catalog;
use warmlap_core::measure::workload::traffic;
use warmlap_core::plan::{Assumed, new_variant};
use warmlap_core::report::{JobDetail, Preview, VariantStatus};
use warmlap_core::spec::series::{Benchmark, Carried, WatchedBuild};
use warmlap_core::spec::{Amendment, Source, Spec, SpecFile, StoredSpec, VariantFile};

use super::error::{Answer, ApiError, Reply};
use super::extract::{Bearer, DocumentBody, InSession, Shared, view};
use crate::app::App;
use crate::store::{Filter, Origin, StoredSession, Token};
use crate::{driver, retention};

const LONGEST_KEY: usize = 255;

async fn wake_and_view(app: &Arc<App>, id: Uuid) -> Answer<Session> {
    driver::wake(app, id);
    view(app, id).await.map(Json)
}

fn check_blobs(app: &App, spec: &Spec) -> Result<(), Problem> {
    let Some(missing) = spec.blobs().into_iter().find(|digest| !app.data.blob(digest).exists()) else { return Ok(()) };
    Err(Problem::new(no_such_blob(&missing)))
}

fn no_such_blob(digest: &Digest) -> String {
    format!("no blob has the digest {digest}; POST it to /api/v1/blobs first")
}

async fn read_spec(app: &Arc<App>, document: Document) -> Result<StoredSpec, ApiError> {
    let (file, document) = spawn_blocking(move || (document.read::<SpecFile>(), document)).await?;
    let (file, app) = (file?, app.clone());
    let past = match file.series() {
        Some(series) => app.store.series(&series.name).await?.builds,
        None => Vec::new(),
    };
    Ok(spawn_blocking(move || resolve(&app, file, past).map_err(|problem| document.locate(problem))).await??)
}

/// Datasets that have been uploaded fill in the workload, just as the files do for the CLI.
fn resolve(app: &App, mut file: SpecFile, mut past: Vec<WatchedBuild>) -> Result<StoredSpec, Problem> {
    // A build whose source has been pruned can be compared with nothing.
    let is_gone = |it: &mut Benchmark| it.source.as_ref().is_some_and(|source| !app.data.blob(&source.digest).exists());
    for Carried { benchmark, own, .. } in past.iter_mut().map(|build| &mut build.carried) {
        drop([benchmark.take_if(is_gone), own.take_if(is_gone)]);
    }
    let surveys = file.read_datasets(|dataset, reading| {
        let digest = dataset.uploaded()?.digest;
        let blob = std::fs::File::open(app.data.blob(&digest)).map_err(|_| no_such_blob(&digest))?;
        traffic::read(blob, reading, Box::new(std::io::sink()))
            .map(|it| Some(it.survey))
            .map_err(|problem| problem.to_string())
    });
    file.resolve_after(&past, Catalog::built_in(), &surveys?)
}

pub async fn submit(State(app): Shared, token: Bearer, headers: HeaderMap, body: DocumentBody) -> Reply {
    let spec = read_spec(&app, body.0).await?;
    admit(&app, spec, &token, &headers, None).await
}

pub async fn rerun(InSession { app, id, .. }: InSession, token: Bearer, headers: HeaderMap) -> Reply {
    let spec = app.store.spec_to_repeat(id, &token).await?;
    admit(&app, spec, &token, &headers, Some(id)).await
}

async fn admit(app: &Arc<App>, spec: StoredSpec, by: &Token, headers: &HeaderMap, repeats: Option<Uuid>) -> Reply {
    ApiError::check_disk(app)?;
    let key = headers.get("idempotency-key").map(|value| String::from_utf8_lossy(value.as_bytes()));
    if key.as_ref().is_some_and(|key| key.len() > LONGEST_KEY) {
        let detail = format!("an Idempotency-Key may have at most {LONGEST_KEY} bytes");
        return Err(ApiError::new(StatusCode::BAD_REQUEST, detail));
    }
    check_blobs(app, &spec.clone().into())?;
    if spec.terms.advisor.is_some() && app.options.advisor.is_none() {
        let fix = "no advisor is set up; give --advisor-url to `warmlap serve` or `tune`, or remove this key";
        return Err(Problem::at("advisor", fix).into());
    }
    let key = key.as_deref().filter(|key| !key.is_empty());
    let (id, superseded) = app.store.submit(spec, Origin { by, key, repeats }).await?;
    superseded.into_iter().for_each(|older| driver::wake(app, older));
    let location = [(header::LOCATION, format!("/api/v1/sessions/{id}"))];
    Ok((StatusCode::CREATED, location, wake_and_view(app, id).await?).into_response())
}

pub async fn list(State(app): Shared, Query(filter): Query<Filter>) -> Answer<Page<Session>> {
    let page = app.store.list(&filter).await?;
    let board = app.board();
    Ok(Json(Page { items: page.items.into_iter().map(|session| board.refresh(session)).collect(), next: page.next }))
}

pub async fn read(InSession { session, .. }: InSession) -> Json<Session> {
    Json(session)
}

/// Reads a whole session and works on it off the async threads. Readers take turns, apart from the drivers.
pub(super) async fn consult<T: Send + 'static>(
    app: &App,
    id: Uuid,
    work: impl FnOnce(StoredSession) -> T + Send + 'static,
) -> Result<T, ApiError> {
    let _turn = app.readings.acquire().await;
    let session = app.load(id).await?.ok_or_else(ApiError::no_session)?;
    Ok(spawn_blocking(move || work(session)).await?)
}

pub async fn job(InSession { app, id, .. }: InSession, Path((_, number)): Path<(String, u32)>) -> Answer<JobDetail> {
    let detail = consult(&app, id, move |session| JobDetail::of(&session.spec, &session.history, number)).await?;
    detail.map(Json).ok_or_else(|| {
        ApiError::not_found(format!("the session has no job {number}; its report lists the jobs under evidence.jobs"))
    })
}

pub async fn check(State(app): Shared, DocumentBody(document): DocumentBody) -> Answer<Preview> {
    let spec = read_spec(&app, document).await?;
    Ok(Json(spawn_blocking(move || Preview::build(&spec.into(), &History::default(), Assumed::default())).await?))
}

pub async fn cancel(InSession { app, id, .. }: InSession, token: Bearer) -> Answer<Session> {
    let who = if app.options.is_embedded { "the user who ran it" } else { token.owner() };
    app.store.cancel(id, &token, &format!("the session was cancelled by {who}")).await?;
    wake_and_view(&app, id).await
}

pub async fn pause(InSession { app, id, .. }: InSession, token: Bearer) -> Answer<Session> {
    app.store.pause(id, &token).await?;
    wake_and_view(&app, id).await
}

pub async fn resume(InSession { app, id, .. }: InSession, token: Bearer, body: DocumentBody) -> Answer<Session> {
    ApiError::check_disk(&app)?;
    app.store.resume(id, &token, &body.0.read::<Resumption>()?.budget).await?;
    wake_and_view(&app, id).await
}

pub async fn set_priority(InSession { app, id, .. }: InSession, token: Bearer, body: DocumentBody) -> Answer<Session> {
    app.store.set_priority(id, Some(&token), body.0.read::<PriorityChange>()?.priority).await?;
    wake_and_view(&app, id).await
}

pub async fn delete(InSession { app, id, .. }: InSession, token: Bearer) -> Answer<Deleted> {
    Ok(Json(retention::delete(&app.store, &app.data, id, Some(&token)).await?))
}

pub async fn add_variant(InSession { app, id, .. }: InSession, token: Bearer, body: DocumentBody) -> Reply {
    ApiError::check_disk(&app)?;
    let variant: VariantFile = body.0.read()?;
    let add = |spec: &Spec, history: &History| {
        let source = if spec.has_optimiser { Source::Optimiser } else { Source::Outside };
        let added = new_variant(spec, history, &variant, source).map_err(|problem| body.0.locate(problem))?;
        let mut amended = spec.clone();
        amended.amend(Amendment::Variant(added.clone()));
        check_blobs(&app, &amended).map(|()| added)
    };
    let name = app.store.add_variant(id, &token, add).await?;
    driver::wake(&app, id);
    Ok((StatusCode::CREATED, status_of(&app, id, name).await?).into_response())
}

pub async fn close(InSession { app, id, .. }: InSession, token: Bearer, body: DocumentBody) -> Answer<Session> {
    app.store.close(id, &token, body.0.read::<Closing>()?.warning).await?;
    wake_and_view(&app, id).await
}

pub async fn variant(within: InSession, Path((_, name)): Path<(String, String)>) -> Answer<VariantStatus> {
    status_of(&within.app, within.id, name).await
}

async fn status_of(app: &App, id: Uuid, name: String) -> Answer<VariantStatus> {
    let status = consult(app, id, move |it| VariantStatus::of(&it.spec, &it.history, it.stop.as_ref(), &name));
    let missing = || ApiError::not_found("the session has no variant of that name; its report lists them");
    status.await?.map(Json).ok_or_else(missing)
}
