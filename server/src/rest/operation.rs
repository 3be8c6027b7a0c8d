//! One route with its description, and the OpenAPI document that a list of them makes.
//!
//! aide reads a route's query and its JSON answer from the handler's signature. The rest is said here.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::ApiMethodDocs;
use aide::generate::in_context;
use aide::openapi::{self, OpenApi, StatusCode};
use aide::operation::OperationHandler;
use aide::transform::TransformOperation;
use aide::{OperationInput, OperationOutput};
use axum::Json;
use axum::handler::Handler;
use axum::routing::{MethodFilter, MethodRouter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use warmlap_core::api::{Event, ProblemDetails, Session};
use warmlap_core::spec::schema_of;
use warmlap_core::spec::series::{BuildResult, WatchedBuild};

use super::auth::Access;
use super::error::MEDIA_TYPE;
use crate::app::App;

type Edit = Box<dyn Fn(&mut openapi::Operation)>;
type Method = (&'static str, MethodFilter);

pub const GET: Method = ("get", MethodFilter::GET);
pub const POST: Method = ("post", MethodFilter::POST);
pub const DELETE: Method = ("delete", MethodFilter::DELETE);

pub struct Operation {
    pub path: &'static str,
    pub access: Access,
    pub handler: MethodRouter<Arc<App>>,
    method: &'static str,
    /// Schemas are made only when the document is asked for.
    edits: Vec<Edit>,
}

pub fn route<T: 'static, I: OperationInput + 'static, O: OperationOutput + 'static>(
    (method, filter): Method,
    path: &'static str,
    access: impl Into<Access>,
    handler: impl Handler<T, Arc<App>> + OperationHandler<I, O>,
) -> Operation {
    let route = Operation { path, access: access.into(), handler: on(filter, handler), method, edits: Vec::new() };
    route.with(|operation| {
        // aide has one generator, but a query is described as it is read and an answer as it is written.
        let for_queries = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        let for_answers = in_context(|context| std::mem::replace(&mut context.schema, for_queries.into_generator()));
        let operation = TransformOperation::new(operation).input::<I>();
        in_context(|context| context.schema = for_answers);
        let _ = operation.response::<200, O>();
    })
}

fn typed<T: DeserializeOwned>(json: Value) -> T {
    T::deserialize(&json).expect("it is valid OpenAPI")
}

impl Operation {
    fn with(mut self, edit: impl Fn(&mut openapi::Operation) + 'static) -> Self {
        self.edits.push(Box::new(edit));
        self
    }

    pub fn named(self, id: &'static str, summary: &'static str) -> Self {
        self.with(move |operation| drop(TransformOperation::new(operation).id(id).summary(summary)))
    }

    pub fn header(self, name: &'static str, about: &'static str) -> Self {
        let header = json!({"in": "header", "name": name, "description": about, "schema": {"type": "string"}});
        self.with(move |operation| operation.parameters.push(typed(header.clone())))
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        self.with(|operation| operation.request_body = typed(document_body::<T>(true)))
    }

    pub fn may_take<T: JsonSchema>(self) -> Self {
        self.with(|operation| operation.request_body = typed(document_body::<T>(false)))
    }

    pub fn takes_bytes(self) -> Self {
        let content = json!({"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}});
        self.with(move |operation| operation.request_body = typed(json!({"content": content})))
    }

    /// For a handler whose signature does not show it.
    pub fn gives<const STATUS: u16, T: JsonSchema>(self) -> Self {
        self.with(|operation| drop(TransformOperation::new(operation).response::<STATUS, Json<T>>()))
    }

    pub fn gives_text(self, media_type: &'static str) -> Self {
        let responses = json!({"200": {"description": "OK", "content": {media_type: {"schema": {"type": "string"}}}}});
        self.with(move |operation| operation.responses = typed(responses.clone()))
    }

    /// Further types of the answer that has been described.
    pub fn also_gives(self, media_types: &'static [&'static str]) -> Self {
        self.with(move |operation| {
            let mut responses = json!(operation.responses);
            for media_type in media_types {
                responses["200"]["content"][media_type] = json!({"schema": {"type": "string"}});
            }
            operation.responses = typed(responses);
        })
    }

    /// The schema is that of one server-sent event, whose `data` is JSON.
    pub fn gives_events(self) -> Self {
        self.with(|operation| {
            let message = |name: &str, about: &str, content: Schema| {
                let data = json!({"type": "string", "contentMediaType": "application/json", "contentSchema": content});
                let properties = json!({"event": {"const": name}, "id": {"type": "string"}, "data": data});
                json!({"type": "object", "description": about, "required": ["event", "data"], "properties": properties})
            };
            let messages = [
                message("event", "Something that happened. `id` is for `Last-Event-ID`", reference::<Event>()),
                message(
                    "session",
                    "Where the session stands, at the start and after each change",
                    reference::<Session>(),
                ),
            ];
            let content = json!({"text/event-stream": {"schema": {"oneOf": messages}}});
            operation.responses = typed(json!({"200": {"description": "Server-sent events", "content": content}}));
        })
    }

    fn describe(&self) -> ApiMethodDocs {
        let in_path = self.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(|name| {
            let schema = match name {
                "id" => json!({"type": "string", "description": "A session's id, or its first characters"}),
                "job" | "number" => json!({"type": "integer", "minimum": 0}),
                _ => json!({"type": "string"}),
            };
            json!({"in": "path", "name": name, "required": true, "schema": schema})
        });
        let mut operation: openapi::Operation = typed(json!({
            "description": match self.access {
                Access::Open => "It needs no token.".to_owned(),
                Access::AnyToken => "It needs a token of any role.".to_owned(),
                Access::Role(role) => format!("It needs the role `{role}`."),
            },
            "security": if self.access == Access::Open { json!([]) } else { json!([{"token": []}]) },
            "parameters": in_path.collect::<Vec<_>>(),
        }));
        self.edits.iter().for_each(|edit| edit(&mut operation));
        let problem = reference::<ProblemDetails>();
        let error = |about| json!({"description": about, "content": {MEDIA_TYPE: {"schema": problem}}});
        let responses = &mut operation.responses.get_or_insert_default().responses;
        responses.insert(StatusCode::Range(4), typed(error("`detail` names the cause and the fix")));
        if self.access != Access::Open {
            let mut refusal = error("The token is over its rate limit, and nothing was done");
            let wait = json!({"description": "Seconds to wait", "required": true, "schema": {"type": "integer"}});
            refusal["headers"] = json!({"Retry-After": wait});
            responses.insert(StatusCode::Code(429), typed(refusal));
        }
        responses.insert(StatusCode::Code(507), typed(error("The server's disk is full")));
        ApiMethodDocs::new(self.method, operation)
    }
}

fn reference<T: JsonSchema>() -> Schema {
    in_context(|context| context.schema.subschema_for::<T>())
}

fn webhooks() -> Value {
    let webhook = |kind: &str, when: &str, data: Schema| {
        let properties = json!({"type": {"const": kind}, "timestamp": {"type": "string"}, "data": data});
        let schema = json!({"type": "object", "required": ["type", "timestamp", "data"], "properties": properties});
        let post = json!({
            "summary": format!("Sent to each `--webhook` when {when}, signed as Standard Webhooks says"),
            "requestBody": {"required": true, "content": {"application/json": {"schema": schema}}},
            "responses": {"2XX": {"description": "The webhook was received. After any other answer, it is sent again \
                                                  for up to a day"}},
        });
        (kind.to_owned(), json!({"post": post}))
    };
    let of_series = [BuildResult::Regression, BuildResult::Improvement, BuildResult::Broken].map(|result| {
        webhook(
            &format!("series.{result}"),
            "`watch` finds a build slower, faster or broken",
            reference::<WatchedBuild>(),
        )
    });
    [webhook("session.finished", "a session ends", reference::<Session>())].into_iter().chain(of_series).collect()
}

fn document_body<T: JsonSchema>(is_required: bool) -> Value {
    let mut schema = schema_of::<T>();
    schema.remove("$schema");
    json!({"required": is_required, "description": "JSON or YAML", "content": {"application/json": {"schema": schema}}})
}

pub fn describe(operations: Vec<Operation>) -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let schemas = settings.with(|settings| settings.definitions_path = "/components/schemas".into()).into_generator();
    in_context(|context| context.schema = schemas);
    let mut document: OpenApi = typed(json!({
        "openapi": "3.1.0",
        "info": {
            "title": "warmlap",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Later versions add fields and values of enumerations, so a client must accept those that \
                            it does not know.",
        },
        "webhooks": webhooks(),
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }));
    let add = |routes: ApiRouter, operation: &Operation| routes.api_route_docs(operation.path, operation.describe());
    drop(operations.iter().fold(ApiRouter::new(), add).finish_api(&mut document));
    typed(json!(document))
}
