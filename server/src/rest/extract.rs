//! What handlers take from a request.

use std::sync::Arc;

use aide::OperationInput;
use axum::Extension;
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use tokio::task::spawn_blocking;
use uuid::Uuid;
use warmlap_core::api::{Session, only_candidate};
use warmlap_core::base::document::{Document, MAX_BYTES};

use super::error::ApiError;
use crate::app::App;
use crate::store::{Refusal, Token};

pub type Shared = State<Arc<App>>;

/// The caller's token, which the guard has checked.
pub type Bearer = Extension<Token>;

/// The session that a route names, with the server that has it.
pub struct InSession {
    pub app: Arc<App>,
    pub id: Uuid,
    pub session: Session,
}

impl OperationInput for InSession {}

impl FromRequestParts<Arc<App>> for InSession {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        let parameters = RawPathParams::from_request_parts(parts, app).await.ok();
        let (_, id) = parameters.iter().flatten().next().ok_or_else(ApiError::no_session)?;
        Self::named(app, id).await
    }
}

impl InSession {
    /// By its id, or by a start of it that no other has.
    pub async fn named(app: &Arc<App>, id: &str) -> Result<Self, ApiError> {
        let found = only_candidate(app.store.candidates(id).await?, Session::id_and_name);
        let stored = found.map_err(Refusal::Conflict)?.ok_or_else(ApiError::no_session)?;
        let id = stored.id.parse().map_err(ApiError::internal)?;
        Ok(Self { app: app.clone(), id, session: app.board().refresh(stored) })
    }
}

/// YAML or JSON, which may be empty.
pub struct DocumentBody(pub Document);

impl OperationInput for DocumentBody {}

impl<S: Sync> FromRequest<S> for DocumentBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let detail = "a body may have at most 1 MiB; POST large files to /api/v1/blobs, and name them by their digest";
        let too_large = |_| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, detail);
        let bytes = axum::body::to_bytes(request.into_body(), MAX_BYTES).await.map_err(too_large)?;
        Ok(Self(spawn_blocking(move || Document::from_bytes(if bytes.is_empty() { b"{}" } else { &bytes })).await??))
    }
}

pub async fn view(app: &App, id: Uuid) -> Result<Session, ApiError> {
    let stored = app.store.view(id).await?.ok_or_else(ApiError::no_session)?;
    Ok(app.board().refresh(stored))
}
