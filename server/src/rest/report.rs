//! A session's report, which many may be reading while it runs, and two of them side by side.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;
use warmlap_core::api::{Comparison, Status};
use warmlap_core::report::Report;
use warmlap_render::ReportFormat;

use super::error::{Answer, ApiError, Reply};
use super::extract::{InSession, Shared};
use super::sessions::consult;
use crate::app::App;
use crate::report_cache::CachedReport;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReportQuery {
    /// The id of a `finished` event, for the report that a session had before it was resumed.
    event: Option<u32>,
    /// The default is `json`.
    format: Option<ReportFormat>,
}

pub async fn read(within: InSession, Query(ReportQuery { event, format }): Query<ReportQuery>) -> Reply {
    let Some(format) = format.filter(|format| *format != ReportFormat::Json) else {
        return Ok(([(header::CONTENT_TYPE, "application/json")], json_of(&within, event).await?).into_response());
    };
    let (report, (ending, media_type)) = (parsed(&within, event).await?, format.file_type());
    let text = spawn_blocking(move || format.write(&report)).await?.map_err(ApiError::internal)?;
    Ok(download(&format!("report-{}.{ending}", within.id), &format!("{media_type}; charset=utf-8"), text))
}

/// It is saved and never shown, so that no page of a report runs with the dashboard's cookie.
pub(super) fn download(name: &str, media_type: &str, body: impl IntoResponse) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type.to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename={name}")),
        (header::CONTENT_SECURITY_POLICY, "sandbox".to_owned()),
    ];
    (headers, body).into_response()
}

pub(super) async fn parsed(within: &InSession, event: Option<u32>) -> Result<Report, ApiError> {
    let json = Box::pin(json_of(within, event)).await?;
    let report = spawn_blocking(move || serde_json::from_str(&json)).await?.map_err(ApiError::internal)?;
    Ok(within.session.complete(report))
}

async fn json_of(InSession { app, id, session }: &InSession, event: Option<u32>) -> Result<String, ApiError> {
    match app.store.final_report(*id, event).await? {
        Some(json) => Ok(json),
        None if event.is_some() => Err(ApiError::not_found(
            "the session did not finish at that event; give the id of a `finished` event, or leave out `event`",
        )),
        None if session.status == Status::Finished => {
            let why = session.stop_detail.as_deref().unwrap_or_default();
            Err(ApiError::new(StatusCode::CONFLICT, format!("the session has no report: {why}")))
        }
        None => {
            let build = async {
                let built = consult(app, *id, |it| serde_json::to_value(it.report()).and_then(CachedReport::of));
                built.await?.map_err(ApiError::internal)
            };
            Ok(app.reports.get_or_build(*id, session.revision, build).await?.json(session.summary.spent))
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ComparisonQuery {
    /// The session to compare with: its id, or its first characters.
    a: String,
    /// The session whose gain or loss over `a` is given.
    b: String,
}

pub async fn compare(State(app): Shared, Query(ids): Query<ComparisonQuery>) -> Answer<Comparison> {
    let (a, b) = (report_named(&app, &ids.a).await?, report_named(&app, &ids.b).await?);
    Ok(Json(Comparison::of(&a, &b)))
}

async fn report_named(app: &Arc<App>, id: &str) -> Result<Report, ApiError> {
    parsed(&InSession::named(app, id).await?, None).await
}
