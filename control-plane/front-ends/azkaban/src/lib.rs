//! Azkaban's AJAX API. It is a client of the REST API.

pub fn routes() -> axum::Router {
    axum::Router::new()
}
