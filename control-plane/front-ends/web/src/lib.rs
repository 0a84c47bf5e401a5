//! The web UI, under `/ui`. It is a client of the REST API.

pub fn routes() -> axum::Router {
    axum::Router::new()
}
