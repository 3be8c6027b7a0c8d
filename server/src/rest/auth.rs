//! A handler states the role that it needs by taking one of these.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use warmlap_core::api::Role;

use super::error::ApiError;
use crate::{App, Token};

pub struct Viewer;

pub struct Submitter(pub Token);

async fn authorise(parts: &Parts, app: &App, needed: Role) -> Result<Token, ApiError> {
    let header = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let fix = format!("create one with `warmlap token create --role {needed}`");
    match app.store.authenticate(header).await? {
        Some(token) if token.role.allows(needed) => Ok(token),
        Some(token) => Err(ApiError::new(StatusCode::FORBIDDEN, format!("this token's role is {}; {fix}", token.role))),
        None => Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            format!("the bearer token is missing, unknown or revoked; {fix}"),
        )),
    }
}

impl FromRequestParts<Arc<App>> for Viewer {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        authorise(parts, app, Role::View).await.map(|_| Self)
    }
}

impl FromRequestParts<Arc<App>> for Submitter {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        authorise(parts, app, Role::Submit).await.map(Self)
    }
}
