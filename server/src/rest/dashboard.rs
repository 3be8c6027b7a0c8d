//! The dashboard's files, which hold no data and need no token.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::error::{ApiError, Reply};
use crate::app::App;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn router() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(async |request: HeaderMap| file("index.html", &request)))
        .route("/assets/{*path}", get(async |Path(path): Path<String>, request: HeaderMap| file(&path, &request)))
}

fn file(path: &str, request: &HeaderMap) -> Reply {
    let asset = warmlap_web::asset(path).ok_or_else(|| ApiError::not_found("the dashboard has no such file"))?;
    let tag = format!("\"{}\"", hex::encode(&asset.digest[..8]));
    let headers = [
        (header::ETAG, tag.as_str()),
        (header::CONTENT_TYPE, asset.media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-cache"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    if request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    Ok((headers, asset.content).into_response())
}
