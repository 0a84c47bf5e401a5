//! JSON Schemas for editors, which can send no token. They tell nothing of any team.

use axum::Json;
use axum::extract::State;
use millrace_formats::schema;
use serde_json::Value;
use utoipa_axum::routes;

use super::{Routes, Shared};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_flow_schema)).routes(routes!(get_project_schema))
}

/// The JSON Schema of a flow's file, with the bundled job types.
#[utoipa::path(get, path = "/api/v1/schemas/flow.json", security(()), responses((status = 200, body = Object)))]
async fn get_flow_schema(State(app): Shared) -> Json<Value> {
    Json(schema::of_flow(&app.bundled_types))
}

/// The JSON Schema of `project.yaml`.
#[utoipa::path(get, path = "/api/v1/schemas/project.json", security(()), responses((status = 200, body = Object)))]
async fn get_project_schema() -> Json<Value> {
    Json(schema::of_project())
}
