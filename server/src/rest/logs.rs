//! A job's log, records and traces, which are files beside the database.

use std::io::SeekFrom;

use axum::body::Body;
use axum::extract::{Path, Query};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::io::AsyncSeekExt;
use tokio::task::spawn_blocking;
use tokio_util::io::ReaderStream;
use warmlap_core::api::Role;
use warmlap_core::measure::privacy;
use warmlap_proto::JobFile;

use super::error::{ApiError, Reply};
use super::extract::{Bearer, InSession};
use super::sessions::consult;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileQuery {
    /// Skip this many bytes, to read only what is new.
    offset: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogQuery {
    /// Skip this many bytes, to read only what is new.
    offset: Option<u64>,
    /// In a deployment of several parts, the part whose log to read. The default is the first engine.
    part: Option<String>,
    /// Which replica of that part, counted from 0.
    replica: Option<u32>,
    /// Which node of that replica, counted from 0.
    rank: Option<u32>,
}

const TEXT: &str = "text/plain; charset=utf-8";
const MISSING: &str = "that job has not written this file yet; the report lists the jobs under evidence.jobs";

type Job = Path<(String, u32)>;

/// Whether the caller may not read the session's prompts and answers. Whoever may download its uploads may.
async fn is_kept_out(InSession { app, id, .. }: &InSession, token: &Bearer) -> Result<bool, ApiError> {
    Ok(!token.role.allows(Role::Submit) && consult(app, *id, |session| session.spec.has_private_text()).await?)
}

pub async fn log(within: InSession, token: Bearer, Path((_, job)): Job, Query(query): Query<LogQuery>) -> Reply {
    if is_kept_out(&within, &token).await? {
        let detail = "the engine was sent private prompts, which its log may quote; read it with a `submit` token";
        return Err(ApiError::new(StatusCode::FORBIDDEN, detail));
    }
    let LogQuery { offset, part, replica, rank } = query;
    let found =
        within.app.store.process_number(within.id, job, part.as_deref(), replica.unwrap_or(0), rank.unwrap_or(0));
    let process = found.await?.ok_or_else(|| ApiError::not_found(MISSING))?;
    let process = process.map_err(|cause| ApiError::new(StatusCode::BAD_REQUEST, cause))?;
    send(&within.app.data.log(within.id, job, process), offset, TEXT).await
}

pub async fn records(within: InSession, token: Bearer, Path((_, job)): Job, query: Query<FileQuery>) -> Reply {
    let path = within.app.data.job_file(within.id, job, JobFile::Records);
    if !is_kept_out(&within, &token).await? {
        return send(&path, query.offset, TEXT).await;
    }
    let all = tokio::fs::read(path).await.map_err(|_| ApiError::not_found(MISSING))?;
    let mut shown = spawn_blocking(move || without_text(&all)).await?;
    shown.drain(..query.offset.unwrap_or_default().min(shown.len() as u64) as usize);
    Ok(([(header::CONTENT_TYPE, TEXT)], shown).into_response())
}

/// Each whole line with its marks and figures. An error from before an upgrade may quote a prompt too.
fn without_text(records: &[u8]) -> Vec<u8> {
    let lines = records.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let shown = lines.filter_map(|line| serde_json::from_slice(line).ok()).map(|mut record: Map<String, Value>| {
        record.retain(|key, _| !["reply", "extracted", "expected"].contains(&key.as_str()));
        if let Some(Value::String(error)) = record.get_mut("error") {
            *error = privacy::gist(error);
        }
        format!("{}\n", Value::from(record))
    });
    shown.collect::<String>().into_bytes()
}

pub async fn trace(InSession { app, id, .. }: InSession, Path((_, job, number)): Path<(String, u32, u32)>) -> Reply {
    let file = send(&app.data.job_file(id, job, JobFile::Trace(number)), None, "application/gzip").await?;
    let name = format!("attachment; filename=job-{job}-trace-{number}.json.gz");
    Ok(([(header::CONTENT_DISPOSITION, name)], file).into_response())
}

async fn send(path: &std::path::Path, offset: Option<u64>, media_type: &'static str) -> Reply {
    let mut file = tokio::fs::File::open(path).await.map_err(|_| ApiError::not_found(MISSING))?;
    file.seek(SeekFrom::Start(offset.unwrap_or_default().min(u32::MAX.into()))).await?;
    let body = Body::from_stream(ReaderStream::with_capacity(file, 64 << 10));
    Ok(([(header::CONTENT_TYPE, media_type)], body).into_response())
}
