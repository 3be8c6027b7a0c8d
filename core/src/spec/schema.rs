//! JSON Schemas for what people write.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// One self-contained schema, for editors and for the API's description.
pub fn schema_of<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(RecursiveTransform(take_any_scalar_as_text)).into_generator().into_root_schema_for::<T>()
}

/// A document keeps the text of its scalars, so `8192` and `true` serve wherever text is asked for.
fn take_any_scalar_as_text(schema: &mut Schema) {
    let is_a_choice = schema.get("enum").or(schema.get("const")).is_some();
    let Some(kinds) = schema.get_mut("type").filter(|_| !is_a_choice) else { return };
    let mut all: Vec<Value> = kinds.as_array().cloned().unwrap_or_else(|| vec![kinds.clone()]);
    if all.contains(&json!("string")) {
        all.extend([json!("number"), json!("boolean")]);
        *kinds = all.into();
    }
}
