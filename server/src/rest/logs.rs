//! A job's log, records and traces, which are files beside the database.

use std::io::SeekFrom;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncSeekExt;
use tokio_util::io::ReaderStream;
use warmlap_proto::JobFile;

use super::Shared;
use super::error::ApiError;
use super::sessions::Named;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct From {
    /// The number of bytes that the client has already.
    offset: Option<u64>,
}

const TEXT: &str = "text/plain; charset=utf-8";

type Job = Path<(String, u32)>;

pub async fn log(
    State(app): Shared,
    Named(id, _): Named,
    Path((_, job)): Job,
    Query(from): Query<From>,
) -> Result<Response, ApiError> {
    send(&app.data.job_file(id, job, JobFile::Log), from, TEXT).await
}

pub async fn records(
    State(app): Shared,
    Named(id, _): Named,
    Path((_, job)): Job,
    Query(from): Query<From>,
) -> Result<Response, ApiError> {
    send(&app.data.job_file(id, job, JobFile::Records), from, TEXT).await
}

pub async fn trace(
    State(app): Shared,
    Named(id, _): Named,
    Path((_, job, number)): Path<(String, u32, u32)>,
) -> Result<Response, ApiError> {
    let file =
        send(&app.data.job_file(id, job, JobFile::Trace(number)), From { offset: None }, "application/gzip").await?;
    let name = format!("attachment; filename=job-{job}-trace-{number}.json.gz");
    Ok(([(header::CONTENT_DISPOSITION, name)], file).into_response())
}

async fn send(path: &std::path::Path, from: From, media_type: &'static str) -> Result<Response, ApiError> {
    let missing = "that job has written none yet; the report lists the jobs under evidence.jobs";
    let mut file = tokio::fs::File::open(path).await.map_err(|_| ApiError::new(StatusCode::NOT_FOUND, missing))?;
    file.seek(SeekFrom::Start(from.offset.unwrap_or_default().min(u32::MAX.into()))).await?;
    let body = Body::from_stream(ReaderStream::with_capacity(file, 64 << 10));
    Ok(([(header::CONTENT_TYPE, media_type)], body).into_response())
}
