//! Every route passes through here before any of its body is read.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use futures_util::StreamExt;
use warmlap_core::api::{MAX_BLOB_BYTES, Role};

use super::error::{ApiError, Reply};
use crate::app::App;
use crate::store::Token;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Open,
    AnyToken,
    Role(Role),
}

impl From<Role> for Access {
    fn from(role: Role) -> Self {
        Self::Role(role)
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

/// Cookies ignore ports, and one machine may run several servers.
pub fn cookie_name(app: &App) -> String {
    format!("warmlap_{}", app.port)
}

/// From the `Authorization` header, or else from the dashboard's cookie.
pub fn secret<'a>(app: &App, headers: &'a HeaderMap) -> Option<&'a str> {
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    let mut cookies = cookies.flat_map(|all| all.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    bearer(headers).or_else(|| Some(cookies.find(|(name, _)| *name == cookie_name(app))?.1))
}

/// A browser attaches the cookie to any page's request, but lets only our own page add a header, since CORS is never granted.
fn is_forged(request: &Request) -> bool {
    let headers = request.headers();
    let is_foreign = headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin");
    bearer(headers).is_none() && !request.method().is_safe() && (is_foreign || !headers.contains_key("x-warmlap-csrf"))
}

pub async fn authorise(app: &App, headers: &HeaderMap, access: Access) -> Result<Token, ApiError> {
    let needed = if let Access::Role(role) = access { Some(role) } else { None };
    let (status, cause) = match app.store.authenticate(secret(app, headers)).await? {
        Some(token) if needed.is_none_or(|needed| token.role.allows(needed)) => return Ok(token),
        Some(token) => (StatusCode::FORBIDDEN, format!("this token's role is {}, which may not do this", token.role)),
        None => (StatusCode::UNAUTHORIZED, "the bearer token is missing, unknown, expired or revoked".to_owned()),
    };
    let role = needed.map_or("ROLE".to_owned(), |role| role.to_string());
    Err(ApiError::new(status, format!("{cause}; create one with `warmlap token create --role {role}`")))
}

/// A client that is still uploading would see a broken connection, and not the answer that tells it when to come back.
async fn discard(body: Body) {
    let (mut chunks, mut bytes) = (body.into_data_stream(), 0);
    while bytes <= MAX_BLOB_BYTES
        && let Some(Ok(chunk)) = chunks.next().await
    {
        bytes += chunk.len() as u64;
    }
}

/// Leaves the caller's [`Token`] in the request.
pub async fn guard(State((app, access)): State<(Arc<App>, Access)>, mut request: Request, next: Next) -> Reply {
    if access != Access::Open {
        let token = authorise(&app, request.headers(), access).await?;
        if is_forged(&request) {
            let detail = "the sign-in cookie works only for the dashboard's own requests; send a bearer token";
            return Err(ApiError::new(StatusCode::FORBIDDEN, detail));
        }
        if let Err(wait) = app.rate_limit.admit(&token.id, Instant::now()) {
            discard(request.into_body()).await;
            return Err(ApiError::too_many_requests(app.options.rate_limit, wait));
        }
        request.extensions_mut().insert(token);
    }
    // A task of its own, so that a client which hangs up cannot stop a handler between its commit and what must follow.
    Ok(tokio::spawn(next.run(request)).await?)
}
