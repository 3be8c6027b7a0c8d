//! One route with its description, and the OpenAPI document that a list of them makes.

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::StatusCode;
use axum::routing::MethodRouter;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};
use warmlap_core::api::ProblemDetails;
use warmlap_core::spec::schema_of;

use super::auth::Access;
use crate::App;

type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

pub struct Operation {
    pub path: &'static str,
    pub access: Access,
    pub handler: MethodRouter<Arc<App>>,
    method: &'static str,
    names: [&'static str; 2],
    /// Schemas are made only when the document is asked for.
    parameters: Vec<Box<dyn Fn() -> Vec<Value>>>,
    body: Option<Box<dyn Fn() -> Value>>,
    answer: (StatusCode, &'static str, SchemaOf),
}

pub fn get<T: 'static>(path: &'static str, access: impl Into<Access>, handler: impl Handler<T, Arc<App>>) -> Operation {
    Operation::new("get", path, access.into(), axum::routing::get(handler))
}

pub fn post<T: 'static>(
    path: &'static str,
    access: impl Into<Access>,
    handler: impl Handler<T, Arc<App>>,
) -> Operation {
    Operation::new("post", path, access.into(), axum::routing::post(handler))
}

fn document_body<T: JsonSchema>(is_required: bool) -> Value {
    let mut schema = schema_of::<T>();
    schema.remove("$schema");
    json!({"required": is_required, "description": "JSON or YAML", "content": {"application/json": {"schema": schema}}})
}

impl Operation {
    fn new(method: &'static str, path: &'static str, access: Access, handler: MethodRouter<Arc<App>>) -> Self {
        let answer = (StatusCode::OK, "text/plain", String::json_schema as SchemaOf);
        Self { path, access, handler, method, names: [""; 2], parameters: Vec::new(), body: None, answer }
    }

    pub fn named(self, id: &'static str, summary: &'static str) -> Self {
        Self { names: [id, summary], ..self }
    }

    pub fn header(mut self, name: &'static str, about: &'static str) -> Self {
        self.parameters.push(Box::new(move || {
            vec![json!({"in": "header", "name": name, "description": about, "schema": {"type": "string"}})]
        }));
        self
    }

    pub fn query<T: JsonSchema>(mut self) -> Self {
        self.parameters.push(Box::new(|| {
            let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
            let all = settings.into_generator().into_root_schema_for::<T>();
            let fields = all.get("properties").and_then(Value::as_object).into_iter().flatten();
            fields
                .map(|(name, schema)| json!({"in": "query", "name": name, "schema": without_null(schema.clone())}))
                .collect()
        }));
        self
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(Box::new(|| document_body::<T>(true))), ..self }
    }

    pub fn may_take<T: JsonSchema>(self) -> Self {
        Self { body: Some(Box::new(|| document_body::<T>(false))), ..self }
    }

    pub fn takes_bytes(self) -> Self {
        let body =
            || json!({"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}});
        Self { body: Some(Box::new(body)), ..self }
    }

    pub fn gives<T: JsonSchema>(self, status: StatusCode) -> Self {
        Self { answer: (status, "application/json", SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn gives_text(self, media_type: &'static str) -> Self {
        Self { answer: (StatusCode::OK, media_type, String::json_schema), ..self }
    }

    fn describe(&self, schemas: &mut SchemaGenerator) -> Value {
        let ([id, summary], (status, media_type, schema)) = (self.names, self.answer);
        let in_path = self.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(|name| {
            let schema = match name {
                "id" => json!({"type": "string", "format": "uuid"}),
                "job" | "number" => json!({"type": "integer", "minimum": 0}),
                _ => json!({"type": "string"}),
            };
            json!({"in": "path", "name": name, "required": true, "schema": schema})
        });
        let problem = json!({"application/problem+json": {"schema": schemas.subschema_for::<ProblemDetails>()}});
        let content = if media_type == "text/event-stream" { json!({}) } else { json!({"schema": schema(schemas)}) };
        let mut described = json!({
            "operationId": id,
            "summary": summary,
            "description": match self.access {
                Access::Open => "It needs no token.".to_owned(),
                Access::AnyToken => "It needs a token of any role.".to_owned(),
                Access::Role(role) => format!("It needs the role `{role}`."),
            },
            "security": if self.access == Access::Open { json!([]) } else { json!([{"token": []}]) },
            "parameters": in_path.chain(self.parameters.iter().flat_map(|more| more())).collect::<Vec<_>>(),
            "responses": {
                status.as_str(): {"description": status.canonical_reason(), "content": {media_type: content}},
                "4XX": {"description": "`detail` names the cause and the fix", "content": problem},
                "507": {"description": "The server's disk is full", "content": problem},
            },
        });
        if let Some(body) = &self.body {
            described["requestBody"] = body();
        }
        described
    }
}

/// A query leaves out what it does not give, and has no way to write a null.
fn without_null(mut schema: Value) -> Value {
    for key in ["type", "enum", "anyOf"] {
        if let Some(choices) = schema.get_mut(key).and_then(Value::as_array_mut) {
            choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
        }
    }
    schema.as_object_mut().map(|schema| schema.remove("default"));
    schema
}

pub fn describe(operations: Vec<Operation>) -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut schemas =
        settings.with(|settings| settings.definitions_path = "/components/schemas".into()).into_generator();
    let mut paths = Map::new();
    for operation in &operations {
        paths.entry(operation.path).or_insert(json!({}))[operation.method] = operation.describe(&mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "warmlap",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Later versions add fields and values of enumerations, so a client must accept those that it does not know.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}
