//! Metrics for Prometheus.

use axum::extract::{FromRequestParts, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use sha2::{Digest, Sha256};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::auth::{Operator, bearer};
use crate::error::Result;
use crate::telemetry::{self, MetricsAccess};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_metrics))
}

/// This server's metrics, in the OpenMetrics format. For the installation's operator, and for the
/// holder of the metrics token.
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
async fn get_metrics(State(app): Shared, mut request: Parts) -> Result<impl IntoResponse> {
    let MetricsAccess { token, is_public } = &app.metrics_access;
    // Digests are compared, so that the time taken says nothing of the token.
    let has_token = (token.as_ref().zip(bearer(&request).ok()))
        .is_some_and(|(token, sent)| Sha256::digest(token.expose()) == Sha256::digest(sent));
    if !is_public && !has_token {
        Operator::from_request_parts(&mut request, &app).await?;
    }
    Ok(([(header::CONTENT_TYPE, telemetry::CONTENT_TYPE)], telemetry::scrape(&app).await))
}
