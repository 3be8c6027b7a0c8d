//! The series of builds that `watch` adds to.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Deserialize;
use warmlap_core::api::Page;
use warmlap_core::spec::series::WatchedBuild;
use warmlap_render::SeriesFormat;

use super::error::{Answer, ApiError, Reply};
use super::extract::Shared;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SeriesFilter {
    /// The previous page's `next`, to get the page after it.
    after: Option<String>,
    /// The page size. The default is 100, which is also the most.
    limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SeriesQuery {
    /// The default is `json`.
    format: Option<SeriesFormat>,
}

pub async fn list(State(app): Shared, Query(filter): Query<SeriesFilter>) -> Answer<Page<WatchedBuild>> {
    Ok(Json(app.store.latest_builds(filter.after.as_deref(), filter.limit.unwrap_or(100).clamp(1, 100)).await?))
}

pub async fn read(State(app): Shared, Path(name): Path<String>, Query(query): Query<SeriesQuery>) -> Reply {
    let series = app.store.series(&name).await?;
    if series.builds.is_empty() {
        return Err(ApiError::not_found("no build has been judged in a series of that name; `warmlap watch` adds one"));
    }
    Ok(match query.format {
        Some(format) => ([(header::CONTENT_TYPE, format.media_type())], format.write(&series)).into_response(),
        None => Json(series).into_response(),
    })
}
