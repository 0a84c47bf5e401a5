//! Oozie's REST API, under `/oozie`. It is a client of the REST API.

pub fn routes() -> axum::Router {
    axum::Router::new()
}
