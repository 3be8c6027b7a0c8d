//! Who the caller is, and the cookie that signs a browser in.

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::{Extension, Json};
use warmlap_core::api::Caller;

use super::auth;
use super::extract::{Bearer, Shared};
use crate::app::App;

const COOKIE_SECONDS: u64 = 30 * 24 * 3600;

pub async fn me(State(app): Shared, Extension(token): Bearer) -> Json<Caller> {
    let (name, embedded) = (token.owner().to_owned(), app.options.is_embedded);
    Json(Caller { name, role: token.role, expires_at: token.expires_at, embedded })
}

type Cookie = [(header::HeaderName, String); 1];

fn set_cookie(app: &App, headers: &HeaderMap, secret: &str, seconds: u64) -> Cookie {
    let is_tls = app.options.tls.is_some() || headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let (name, secure) = (auth::cookie_name(app), if is_tls { "; Secure" } else { "" });
    [(header::SET_COOKIE, format!("{name}={secret}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}"))]
}

pub async fn sign_in(app: Shared, token: Bearer, headers: HeaderMap) -> (Cookie, Json<Caller>) {
    let seconds = token.time_left.map_or(COOKIE_SECONDS, |left| COOKIE_SECONDS.min(left.as_secs() + 1));
    (set_cookie(&app, &headers, auth::secret(&app, &headers).unwrap_or_default(), seconds), me(app, token).await)
}

pub async fn sign_out(app: Shared, token: Bearer, headers: HeaderMap) -> (Cookie, Json<Caller>) {
    (set_cookie(&app, &headers, "", 0), me(app, token).await)
}
