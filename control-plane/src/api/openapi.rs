//! What holds for every route, added to the OpenAPI document once instead of at each of them.

use millrace_protocol::api::Problem;
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa::openapi::{ComponentsBuilder, OpenApi};

pub fn complete(mut routes: OpenApi) -> Vec<u8> {
    let mut schemas = Vec::new();
    Problem::schemas(&mut schemas);
    let components = ComponentsBuilder::from(routes.components.take().unwrap_or_default());
    routes.components =
        Some(components.schema_from::<Problem>().schemas_from_iter(schemas).build());

    let mut document = json!(routes);
    document["info"] = json!({
        "title": "Millrace",
        "version": env!("CARGO_PKG_VERSION"),
        "license": { "name": env!("CARGO_PKG_LICENSE") },
    });
    document["security"] = json!([{ "token": [] }]);
    document["components"]["securitySchemes"] =
        json!({ "token": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" } });
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            operation["responses"]["default"] = json!({
                "description": "The request was refused or failed.",
                "content": { "application/problem+json": { "schema": { "$ref": "#/components/schemas/Problem" } } },
            });
        }
        item["parameters"] = path_parameters(path);
    }
    open_up_flattened(&mut document);
    document.to_string().into_bytes()
}

/// A flattened struct is one part of an `allOf`, so it must allow the other parts' fields.
fn open_up_flattened(document: &mut Value) {
    let mut parts = Vec::new();
    for (name, schema) in document["components"]["schemas"].as_object().into_iter().flatten() {
        for (index, part) in schema["allOf"].as_array().into_iter().flatten().enumerate() {
            let inline = || format!("/components/schemas/{name}/allOf/{index}");
            parts.push(part["$ref"].as_str().map_or_else(inline, |target| target.replace('#', "")));
        }
    }
    for pointer in parts {
        if let Some(Value::Object(part)) = document.pointer_mut(&pointer) {
            part.shift_remove("additionalProperties");
        }
    }
}

fn path_parameters(path: &str) -> Value {
    let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let describe = |name| {
        let kind = if matches!(name, "run" | "schedule")
            || (name == "version" && path.contains("/projects/"))
        {
            "integer"
        } else {
            "string"
        };
        json!({ "name": name, "in": "path", "required": true, "schema": { "type": kind } })
    };
    names.map(describe).collect()
}
