//! Azkaban's AJAX API. It is a client of the REST API, and holds nothing between two requests.

pub mod copied;
mod execution;
mod executor;
mod graph;
mod logs;
mod manager;
mod options;
mod pages;
mod params;
mod permissions;
mod refusal;
mod schedules;
mod session;
mod sla;
mod upload;
mod wire;

use axum::extract::{DefaultBodyLimit, Request};
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router};
use millrace_protocol::client::Client;
use serde_json::json;

use self::params::Params;
use self::refusal::Result;
pub use self::schedules::NAME as SCHEDULE_NAME;
use self::session::Visit;

pub fn routes() -> Router {
    let paths = ["/", "/index", "/manager", "/executor", "/schedule"];
    // Answering HEAD as GET would let a link checker start a flow.
    let methods = get(serve).post(serve).head(async || ());
    let router =
        paths.into_iter().fold(Router::new(), |all, path| all.route(path, methods.clone()));
    // Forms and uploads each have a limit of their own.
    router.layer(DefaultBodyLimit::disable())
}

async fn serve(Extension(client): Extension<Client>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    if upload::is_multipart(&head) {
        return upload::serve(&client, head, body).await;
    }
    let answer = async { answer(&client, &head, Params::read(&head, body).await?).await };
    answer.await.unwrap_or_else(IntoResponse::into_response)
}

async fn answer(client: &Client, head: &Parts, params: Params) -> Result<Response> {
    let is_post = head.method == Method::POST;
    if is_post && Params::of_query(head)?.has("password") {
        return Ok("Login error. Must pass username and password in request body".into_response());
    } else if is_post && params.get("action") == Some("login") {
        return session::log_in(client, head, &params).await;
    } else if params.has("logout") {
        return session::log_out(client, head, &params).await;
    } else if !is_post && !params.has("ajax") && is_browsing(head, &params) {
        return Ok(Redirect::to("/ui").into_response());
    }
    let Some(visit) = Visit::begin(client, head, &params).await? else {
        return Ok(ask_for_login(head, &params));
    };
    let answer = dispatch(&visit, head, &params).await;
    visit.end().await;
    answer
}

async fn dispatch(visit: &Visit, head: &Parts, params: &Params) -> Result<Response> {
    let is_post = head.method == Method::POST;
    let action = params.get("action").filter(|_| is_post);
    let answer = match (head.uri.path(), params.get("ajax"), action) {
        ("/manager", Some(call), _) => return manager::ajax(visit, call, params).await,
        ("/manager", _, Some("create")) => manager::create(visit, params).await?,
        ("/manager", ..) if params.has("project") && params.flag("delete") => {
            return manager::delete(visit, params).await;
        }
        ("/manager", ..) if params.has("project") && params.flag("download") => {
            return manager::download(visit, params).await;
        }
        ("/executor", Some(call), _) => return executor::ajax(visit, call, params).await,
        ("/schedule", Some(call), _) => schedules::ajax(visit, call, params).await?,
        ("/schedule", _, Some("removeSched")) => schedules::remove(visit, params).await?,
        (_, Some(call), _) => manager::list(visit, call, params).await?,
        (.., Some(action)) => return Err(refusal::unknown_call(action)),
        // This is how clients test a session.
        _ if is_post => return Ok(().into_response()),
        _ => return pages::projects(visit, head).await,
    };
    Ok(wire::json(&answer))
}

/// Whether a person has opened one of Azkaban's pages. Java's own client also accepts `text/html`.
fn is_browsing(head: &Parts, params: &Params) -> bool {
    let is_browser = wire::header(head, "sec-fetch-mode") == Some("navigate")
        || wire::header(head, "accept").is_some_and(|it| it.contains("application/xhtml+xml"));
    is_browser
        && !["session.id", "delete", "download"].iter().any(|name| params.has(name))
        && session::cookie(head, session::COOKIE).is_none()
}

/// Each client knows one of these, and only with the status 200.
fn ask_for_login(head: &Parts, params: &Params) -> Response {
    if head.method == Method::GET && params.has("ajax") {
        wire::json(&json!({ "error": "session" }))
    } else if head.method == Method::POST
        && wire::header(head, "x-requested-with") == Some("XMLHttpRequest")
    {
        let message = "Invalid Session. Need to re-login";
        wire::json(&json!({ "status": "error", "message": message, "action": "login" }))
    } else {
        pages::login(head)
    }
}
