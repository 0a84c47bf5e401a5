//! The HTTP routes. Each public one is declared once, for the router and for OpenAPI.

mod agents;
mod alerts;
mod artifacts;
mod audit;
mod backfills;
mod bulk;
mod declaration;
mod diff;
mod extract;
mod flows;
mod invitations;
mod jobs;
mod keys;
mod links;
mod login;
mod members;
mod metrics;
mod oidc;
mod openapi;
mod overview;
mod parcels;
mod passwords;
mod plugins;
mod pool_use;
mod pools;
mod projects;
mod quotas;
mod repair;
mod retention;
mod roots;
mod runs;
mod schedules;
mod schemas;
mod selection;
mod settings;
mod sources;
mod teams;
pub mod views;
mod webhooks;
mod why;

use std::sync::{Arc, LazyLock};

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, middleware};
use millrace_protocol::api::Readiness;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::audit::{Actions, record_refusals};
use crate::error::{Error, Result};

type Routes = OpenApiRouter<Arc<App>>;
type Shared = State<Arc<App>>;

fn public_routes() -> Routes {
    let in_team = [
        members::routes(),
        pools::routes(),
        pool_use::routes(),
        quotas::routes(),
        retention::routes(),
        settings::routes(),
        roots::routes(),
        artifacts::routes(),
        plugins::routes(),
        projects::routes(),
        flows::routes(),
        schedules::routes(),
        links::routes(),
        runs::routes(),
        repair::routes(),
        bulk::routes(),
        overview::routes(),
        sources::routes(),
        why::routes(),
        diff::routes(),
        webhooks::routes(),
        jobs::routes(),
        parcels::routes(),
        alerts::routes(),
        backfills::routes(),
    ];
    Routes::new()
        .routes(routes!(healthz))
        .routes(routes!(readyz))
        .merge(metrics::routes())
        .merge(schemas::routes())
        .merge(teams::routes())
        .merge(login::routes())
        .merge(audit::routes())
        .merge(oidc::routes())
        .merge(invitations::routes())
        .merge(keys::routes())
        .merge(quotas::operator_routes())
        .merge(retention::operator_routes())
        .merge(declaration::routes())
        .nest("/api/v1/teams/{team}", in_team.into_iter().fold(Routes::new(), Routes::merge))
}

/// Made when it is first asked for, as that takes a good part of a start.
static DESCRIPTION: LazyLock<Vec<u8>> =
    LazyLock::new(|| openapi::complete(public_routes().into_openapi()));

pub fn router(app: Arc<App>) -> Router {
    let (router, description) = public_routes().split_for_parts();
    let auditing = (app.clone(), Arc::new(Actions::of(&description)));
    router
        .route(
            "/api/v1/openapi.json",
            get(async || ([(header::CONTENT_TYPE, "application/json")], DESCRIPTION.as_slice())),
        )
        .nest(millrace_protocol::agent::PREFIX, agents::routes())
        .fallback(async || {
            Error::new(StatusCode::NOT_FOUND, "there is no such route; see /api/v1/openapi.json")
        })
        .method_not_allowed_fallback(async || {
            Error::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(middleware::from_fn_with_state(auditing, record_refusals))
        .layer(middleware::map_request_with_state(app.clone(), admit))
        .layer(middleware::from_fn(crate::telemetry::note_route))
        .with_state(app)
}

async fn admit(State(app): Shared, request: Request) -> Result<Request> {
    if request.uri().path_and_query().is_some_and(|target| target.as_str().contains("%00")) {
        return Err(Error::bad_request("the URL holds a NUL character"));
    }
    if !crate::health::is_about_this_server(request.uri().path()) {
        app.await_takeover().await?;
    }
    Ok(request)
}

/// Whether the process is up.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether this server can carry requests out. If not, the problem document has the same members.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, body = Readiness)))]
async fn readyz(State(app): Shared) -> Response {
    let readiness = crate::health::readiness(&app).await;
    match readiness.faults().join("; ") {
        faults if faults.is_empty() => axum::Json(readiness).into_response(),
        faults => Error::unavailable(faults).respond_with(readiness),
    }
}
