//! The REST API. One table of operations gives both the router and the OpenAPI document, so neither can lack a route.

mod auth;
mod blobs;
mod dashboard;
mod error;
mod events;
mod export;
mod extract;
mod fleet;
mod logs;
mod operation;
mod recipes;
mod report;
mod series;
mod sessions;
mod sign_in;

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::Response;
use axum::{Json, Router};
use opentelemetry::KeyValue;
use serde_json::{Map, Value};
use warmlap_core::api::Role::{Admin, Submit, View};
use warmlap_core::api::{Blob, BuildSeries, Caller, Closing, PriorityChange, Resumption, Session};
use warmlap_core::report::{Report, VariantStatus};
use warmlap_core::spec::recipe::Cookbook;
use warmlap_core::spec::{SpecFile, VariantFile};

pub use auth::bearer;

use crate::app::App;
use auth::Access;
use error::ApiError;
use extract::Shared;
use operation::{DELETE, GET, Operation, POST, route};

fn operations() -> Vec<Operation> {
    vec![
        route(POST, "/api/v1/sessions", Submit, sessions::submit)
            .named("submit", "Submit a spec")
            .header(
                "Idempotency-Key",
                "Makes a retry safe: the same key returns the same session, or 409 if the spec differs",
            )
            .takes::<SpecFile>()
            .gives::<201, Session>(),
        route(GET, "/api/v1/sessions", View, sessions::list).named("listSessions", "List sessions, the newest first"),
        route(GET, "/api/v1/sessions/{id}", View, sessions::read).named("getSession", "Where a session stands"),
        route(DELETE, "/api/v1/sessions/{id}", Submit, sessions::delete)
            .named("deleteSession", "Delete a finished session, its logs, and the uploads that only it needed"),
        route(GET, "/api/v1/sessions/{id}/report", View, report::read)
            .named("getReport", "The report, also while the session runs")
            .gives::<200, Report>()
            .also_gives(&["text/plain", "text/html", "text/markdown", "application/xml", "text/csv"]),
        route(GET, "/api/v1/sessions/{id}/export", View, export::read)
            .named("getExport", "The winner as a patch, a script or a manifest. One that needs files is a tar archive")
            .gives_text("text/plain")
            .also_gives(&["application/x-tar"]),
        route(GET, "/api/v1/sessions/{id}/events", View, events::follow)
            .named("followSession", "Stream a session's events and state until it finishes")
            .header("Last-Event-ID", "Send only the events after the one with this id")
            .gives_events(),
        route(POST, "/api/v1/sessions/{id}/cancel", Submit, sessions::cancel)
            .named("cancel", "Stop a session. It finishes once its engines are down"),
        route(POST, "/api/v1/sessions/{id}/pause", Submit, sessions::pause)
            .named("pause", "Pause a session. Boots that are running finish first"),
        route(POST, "/api/v1/sessions/{id}/resume", Submit, sessions::resume)
            .named("resume", "End a pause, change the budget, or go on with a finished session")
            .may_take::<Resumption>(),
        route(POST, "/api/v1/sessions/{id}/priority", Submit, sessions::set_priority)
            .named("setPriority", "Change a session's place in the queue. Nothing that runs is stopped")
            .takes::<PriorityChange>(),
        route(POST, "/api/v1/sessions/{id}/rerun", Submit, sessions::rerun)
            .named("rerun", "Submit a session's spec again, with the budget that it has now")
            .header("Idempotency-Key", "Makes a retry safe: the same key returns the same new session")
            .gives::<201, Session>(),
        route(POST, "/api/v1/sessions/{id}/variants", Submit, sessions::add_variant)
            .named("addVariant", "Add a variant to a session that has not ended")
            .takes::<VariantFile>()
            .gives::<201, VariantStatus>(),
        route(POST, "/api/v1/sessions/{id}/close", Submit, sessions::close)
            .named("close", "Say that no more variants will come, so that a session with `stay_open` can end")
            .may_take::<Closing>(),
        route(GET, "/api/v1/sessions/{id}/variants/{name}", View, sessions::variant)
            .named("getVariant", "What has become of a variant, and its verdict"),
        route(GET, "/api/v1/sessions/{id}/jobs/{job}", View, sessions::job)
            .named("getJob", "One job's launch and result"),
        route(GET, "/api/v1/sessions/{id}/jobs/{job}/log", View, logs::log)
            .named("getLog", "The engine's output so far")
            .gives_text("text/plain"),
        route(GET, "/api/v1/sessions/{id}/jobs/{job}/records", View, logs::records)
            .named("getRecords", "A line of JSON for each request and each answer")
            .gives_text("text/plain"),
        route(GET, "/api/v1/sessions/{id}/jobs/{job}/traces/{number}", View, logs::trace)
            .named("getTrace", "One of a profile's traces, for Perfetto")
            .gives_text("application/gzip"),
        route(GET, "/api/v1/comparison", View, report::compare).named(
            "compare",
            "Whether two sessions measured the same thing, and if so, how their best launches differ",
        ),
        route(GET, "/api/v1/series", View, series::list).named("listSeries", "The latest build of each series"),
        route(GET, "/api/v1/series/{name}", View, series::read)
            .named("getSeries", "The builds of a series, the oldest first")
            .gives::<200, BuildSeries>()
            .also_gives(&["text/plain", "text/markdown"]),
        route(GET, "/api/v1/recipes", View, recipes::list)
            .named("listRecipes", "List recipes (what finished sessions learned), the newest first"),
        route(POST, "/api/v1/recipes", Submit, recipes::import)
            .named("importRecipes", "Add recipes")
            .takes::<Cookbook>(),
        route(POST, "/api/v1/checks", Submit, sessions::check)
            .named("check", "What a spec would boot, without submitting it")
            .takes::<SpecFile>(),
        route(POST, "/api/v1/blobs", Submit, blobs::upload)
            .named("upload", "Store a file, or a tar of files, under its digest")
            .takes_bytes()
            .gives::<201, Blob>(),
        route(GET, "/api/v1/blobs/{digest}", Submit, blobs::download)
            .named("download", "Download an uploaded file")
            .gives_text("application/octet-stream"),
        route(GET, "/api/v1/agents", View, fleet::agents).named("listAgents", "The agents, and what runs on them"),
        route(POST, "/api/v1/agents/{name}/drain", Admin, fleet::drain).named("drain", "Give a node no new work"),
        route(POST, "/api/v1/agents/{name}/resume", Admin, fleet::undrain)
            .named("undrain", "End a node's drain or quarantine"),
        route(GET, "/api/v1/audit", Admin, fleet::audit).named("listAudit", "Who did what, the newest first"),
        route(GET, "/api/v1/me", Access::AnyToken, sign_in::me).named("getCaller", "Whose token this is"),
        route(POST, "/api/v1/sign-in", View, sign_in::sign_in)
            .named(
                "signIn",
                "Put the token in a cookie. A POST or DELETE that relies on the cookie must send `X-Warmlap-Csrf`",
            )
            .gives::<200, Caller>(),
        route(POST, "/api/v1/sign-out", View, sign_in::sign_out)
            .named("signOut", "Clear the cookie")
            .gives::<200, Caller>(),
        route(GET, "/api/v1/openapi.json", View, async || Json(openapi())).named("getOpenApi", "This document"),
        route(GET, "/metrics", View, fleet::metrics)
            .named("getMetrics", "The server's metrics, in Prometheus format")
            .gives_text("text/plain"),
        route(GET, "/healthz", Access::Open, async || "ok\n")
            .named("getHealth", "Whether the server is up")
            .gives_text("text/plain"),
    ]
}

pub fn openapi() -> Map<String, Value> {
    operation::describe(operations())
}

pub fn router(app: Arc<App>) -> Router {
    let routes = operations().into_iter().fold(Router::new(), |router, operation| {
        let guard = from_fn_with_state((app.clone(), operation.access), auth::guard);
        router.route(operation.path, operation.handler.route_layer(guard))
    });
    let wrong_method = async || {
        ApiError::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "this route does not take that HTTP method; the Allow header lists those that it takes",
        )
    };
    routes
        .route_layer(from_fn_with_state(app.clone(), measure))
        .merge(dashboard::router())
        .fallback(async || ApiError::not_found("there is no such route; the API is under /api/v1"))
        .method_not_allowed_fallback(wrong_method)
        .layer(map_response(async |response| {
            let mut response: Response = error::as_problem(response).await;
            response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            response
        }))
        .with_state(app)
}

async fn measure(State(app): Shared, route: MatchedPath, request: Request, next: Next) -> Response {
    let (started, response) = (Instant::now(), next.run(request).await);
    let route = KeyValue::new("http.route", route.as_str().to_owned());
    let status = KeyValue::new("http.response.status_code", i64::from(response.status().as_u16()));
    app.metrics.requests.record(started.elapsed().as_secs_f64(), &[route, status]);
    response
}
