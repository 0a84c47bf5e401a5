//! The web UI, under `/ui`. It is a client of the REST API.
//!
//! Pages are rendered here and work without scripts. A handler takes a [`visit::Visit`], calls the
//! API as the visitor, and fills a template that extends `layout.html`.

pub mod assets;
pub mod failure;
pub mod graph;
mod guard;
pub mod links;
mod log;
mod nav;
mod pages;
mod session;
pub mod show;
mod transfer;
pub mod visit;

use axum::routing::{any, get};
use axum::{Router, middleware};

use failure::Failure;

pub fn routes() -> Router {
    Router::new()
        .merge(pages::routes())
        .route("/ui/assets/{digest}/{name}", get(assets::serve))
        .route("/ui/{*rest}", any(async || Failure::not_found("there is no such page")))
        .layer(middleware::from_fn(guard::protect))
}
