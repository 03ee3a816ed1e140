//! The config file's JSON Schema, from the types that read the file.

use serde_json::{Value, json};
use utoipa::OpenApi;

use super::file::File;

#[derive(OpenApi)]
#[openapi(components(schemas(File)))]
struct Types;

pub(crate) fn json_schema() -> Value {
    let types =
        json!(Types::openapi())["components"]["schemas"].to_string().replace("#/components/schemas/", "#/$defs/");
    let mut types: Value = serde_json::from_str(&types).unwrap_or_default();
    // The settings' types describe the API, which has neither `default` nor secret sources, so both are added here.
    types["Settings"]["properties"]["default"] = json!({"type": "boolean"});
    types["Given"] = json!({"anyOf": [{"type": "string"}, {"$ref": "#/$defs/SecretSource"}]});
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "moatgate's config",
        "$ref": "#/$defs/File",
        "$defs": types,
    })
}
