//! A session's winner, as `warmlap export` writes it.

use std::io::{BufWriter, Seek};

use axum::body::Body;
use axum::extract::Query;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;
use tokio_util::io::ReaderStream;
use warmlap_core::api::Role;
use warmlap_core::launch::USUAL_PORT;
use warmlap_render::{ExportFormat, Package};

use super::error::{ApiError, Reply};
use super::extract::{Bearer, InSession};
use super::report::{download, parsed};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportQuery {
    /// The default is `sh`.
    format: Option<ExportFormat>,
    /// Run it in this image, and not in the session's.
    image: Option<String>,
    /// For a command that has `{port}`. The default is 8000.
    port: Option<u16>,
    /// For a deployment that spans nodes: the address of each, with commas between.
    hosts: Option<String>,
}

pub async fn read(within: InSession, token: Bearer, Query(query): Query<ExportQuery>) -> Reply {
    let report = parsed(&within, None).await?;
    let work = move || {
        let hosts = &Vec::from_iter(query.hosts.iter().flat_map(|hosts| hosts.split(',')).map(str::to_owned));
        let (format, port) = (query.format.unwrap_or_default(), query.port.unwrap_or(USUAL_PORT));
        let package = Package { report: &report, format, port, image: query.image.as_deref(), hosts };
        let text = package.text().map_err(|cause| ApiError::new(StatusCode::CONFLICT, cause))?;
        if !package.needs_files() {
            return Ok(download(package.file_name(), "text/plain; charset=utf-8", text));
        } else if !package.uploads().is_empty() && !token.role.allows(Role::Submit) {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "this export includes files that were uploaded with the session; ask with a `submit` token",
            ));
        }
        let open = |digest| std::fs::File::open(within.app.data.blob(&digest)).map(|file| (digest, file));
        let uploads = package.uploads().into_iter().map(open).collect::<std::io::Result<_>>()?;
        let mut archive = tempfile::tempfile_in(within.app.data.path())?;
        package.archive(&uploads, BufWriter::new(&archive)).and_then(|()| archive.rewind())?;
        let body = Body::from_stream(ReaderStream::new(tokio::fs::File::from_std(archive)));
        Ok(download(&format!("export-{}.tar", within.id), "application/x-tar", body))
    };
    spawn_blocking(work).await?
}
