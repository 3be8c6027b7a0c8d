//! Every route passes through here before any of its body is read.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use warmlap_core::api::Role;

use super::error::ApiError;
use crate::{App, Token};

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
    let cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok()).flat_map(|all| all.split(';'));
    let mut own =
        cookies.filter_map(|cookie| cookie.trim().split_once('=')).filter(|(name, _)| *name == cookie_name(app));
    bearer(headers).or_else(|| Some(own.next()?.1))
}

/// A browser attaches the cookie to any page's request, but lets only our own page add a header, since CORS is never granted.
fn is_forged(request: &Request) -> bool {
    let headers = request.headers();
    let is_foreign = headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin");
    bearer(headers).is_none() && !request.method().is_safe() && (is_foreign || !headers.contains_key("x-warmlap-csrf"))
}

pub async fn authorise(app: &App, headers: &HeaderMap, access: Access) -> Result<Token, ApiError> {
    let needed = if let Access::Role(role) = access { Some(role) } else { None };
    let fix = format!(
        "create one with `warmlap token create --role {}`",
        needed.map_or("ROLE".to_owned(), |role| role.to_string())
    );
    match app.store.authenticate(secret(app, headers)).await? {
        Some(token) if needed.is_none_or(|needed| token.role.allows(needed)) => Ok(token),
        Some(token) => Err(ApiError::new(StatusCode::FORBIDDEN, format!("this token's role is {}; {fix}", token.role))),
        None => Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            format!("the bearer token is missing, unknown or revoked; {fix}"),
        )),
    }
}

/// Leaves the caller's [`Token`] in the request.
pub async fn guard(
    State((app, access)): State<(Arc<App>, Access)>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if access != Access::Open {
        let token = authorise(&app, request.headers(), access).await?;
        if is_forged(&request) {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "a cookie serves only the dashboard's own requests; send a bearer token",
            ));
        }
        request.extensions_mut().insert(token);
    }
    // A task of its own, so that a client which hangs up cannot stop a handler between its commit and what must follow.
    tokio::spawn(next.run(request)).await.map_err(ApiError::internal)
}
