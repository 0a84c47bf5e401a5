//! Oozie's REST API. It is a client of Millrace's own, and stores nothing itself.
//!
//! A workflow job is a run, a coordinator is a schedule, and a bundle is a project.

mod actions;
mod bundle;
mod control;
mod coordinator;
mod id;
mod list;
mod log;
mod refusal;
mod rerun;
mod show;
mod snapshot;
mod submit;
mod visit;
mod wire;
mod workflow;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Json, Router};
use millrace_protocol::client::Client;
use serde_json::json;

use self::refusal::{Result, refuse};
use self::submit::Desk;
use self::visit::Visit;

pub fn routes() -> Router {
    let paths = ["/oozie", "/oozie/", "/oozie/{*rest}"];
    let router = paths.into_iter().fold(Router::new(), |all, path| all.route(path, any(serve)));
    router.with_state(Arc::<Desk>::default())
}

async fn serve(
    State(desk): State<Arc<Desk>>,
    Extension(client): Extension<Client>,
    request: Request,
) -> Response {
    answer(desk, client, request).await.unwrap_or_else(IntoResponse::into_response)
}

async fn answer(desk: Arc<Desk>, client: Client, request: Request) -> Result<Response> {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let path = Vec::from_iter(uri.path().split('/').filter(|name| !name.is_empty()).skip(1));
    let resource = match &path[..] {
        // Hadoop's client asks so before each call, and without the caller's headers.
        _ if method == Method::OPTIONS => return Ok(().into_response()),
        ["versions"] => return Ok(Json([0, 1, 2]).into_response()),
        ["v0" | "v1" | "v2", resource @ ..] => resource,
        // The path is not repeated, as it may hold a misplaced token.
        _ => {
            return Err(refuse("E0301", "the URL must end in /oozie or /oozie/t/TOKEN").status(404));
        }
    };
    let visit = Visit::begin(&client, request).await?;
    // A change takes several calls, which a caller who hangs up must not cut short.
    let value = match (method.as_str(), resource) {
        ("POST", ["jobs"]) => return tokio::spawn(submit::submit(desk, visit)).await?,
        ("PUT", ["job", id]) => return tokio::spawn(control::act(visit, id.parse()?)).await?,
        ("GET", ["job", id]) => return show::show(&visit, id.parse()?).await,
        ("GET", ["jobs"]) => list::list(&visit).await?,
        ("GET", ["admin", "status"]) => json!({ "systemMode": "NORMAL" }),
        ("GET", ["admin", "build-version"]) => {
            let version = concat!("millrace-", env!("CARGO_PKG_VERSION"));
            json!({ "buildVersion": version, "buildInfo": { "build.version": version } })
        }
        _ => {
            let call = millrace_flow::names::excerpt(&resource.join("/"));
            return Err(refuse("E0301", format!("{method} {call} is not supported")));
        }
    };
    Ok(Json(value).into_response())
}
