//! What work pools and agents take, and which pools a project may use.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use millrace_protocol::api::{IntakeChange, NewProjectPools, Page, Pool, ProjectPools};
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments, check_name};
use super::{Routes, Shared};
use crate::app::App;
use crate::auth::{AsAdmin, AsViewer, Operator, Scope};
use crate::error::Result;
use crate::records::SettingKind;

type Name = Segments<(String, String)>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(set_pool_state))
        .routes(routes!(set_agent_state))
        .routes(routes!(share_pool, unshare_pool))
        .routes(routes!(list_project_pools))
        .routes(routes!(set_project_pools, delete_project_pools))
}

/// Drains, holds or opens a pool. Jobs that are running go on.
#[utoipa::path(put, path = "/pools/{pool}/state", request_body = IntakeChange, responses((status = 200, body = Pool)))]
async fn set_pool_state(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, pool)): Name,
    Payload(IntakeChange { state }): Payload<IntakeChange>,
) -> Result<Json<Pool>> {
    app.writer
        .call(move |scheduler| scheduler.set_pool_intake(&scope, &pool, state))
        .await
        .map(Json)
}

/// Drains or opens one agent, given by its id or name.
#[utoipa::path(put, path = "/pools/{pool}/agents/{id}/state", request_body = IntakeChange, responses((status = 200, body = Pool)))]
async fn set_agent_state(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, pool, agent)): Segments<(String, String, String)>,
    Payload(IntakeChange { state }): Payload<IntakeChange>,
) -> Result<Json<Pool>> {
    let changed = app
        .writer
        .call(move |scheduler| scheduler.set_agent_intake(&scope, (&pool, &agent), state));
    changed.await.map(Json)
}

async fn set_shared(app: &App, scope: Scope, pool: String, shared: bool) -> Result<StatusCode> {
    app.writer
        .call(move |scheduler| scheduler.share_pool_with_everyone(&scope, &pool, shared))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Grants the pool to every team, present and future. For the installation's operator.
#[utoipa::path(put, path = "/pools/{pool}/everyone", responses((status = 204)))]
async fn share_pool(
    State(app): Shared,
    operator: Operator,
    Segments((team, pool)): Name,
) -> Result<StatusCode> {
    set_shared(&app, operator.in_team(&team), pool, true).await
}

/// Leaves only the grants to single teams. For the installation's operator.
#[utoipa::path(delete, path = "/pools/{pool}/everyone", responses((status = 204)))]
async fn unshare_pool(
    State(app): Shared,
    operator: Operator,
    Segments((team, pool)): Name,
) -> Result<StatusCode> {
    set_shared(&app, operator.in_team(&team), pool, false).await
}

/// The projects that are limited to some pools.
#[utoipa::path(get, path = "/project-pools", params(Paging), responses((status = 200, body = Page<ProjectPools>)))]
async fn list_project_pools(
    State(app): Shared,
    scope: AsViewer,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<ProjectPools>>> {
    let lists = app.writer.call(move |scheduler| Ok(scheduler.project_pools(&scope))).await?;
    Ok(paging.page_of_all(lists, |list| &list.project))
}

/// Limits a project, deployed or not, to these pools. Its jobs that are queued for others fail.
#[utoipa::path(put, path = "/project-pools/{name}", request_body = NewProjectPools, responses((status = 204)))]
async fn set_project_pools(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, project)): Name,
    Payload(NewProjectPools { pools }): Payload<NewProjectPools>,
) -> Result<StatusCode> {
    check_name("project", &project)?;
    app.writer.call(move |scheduler| scheduler.set_project_pools(&scope, &project, &pools)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Lets a project use every pool that its team may.
#[utoipa::path(delete, path = "/project-pools/{name}", responses((status = 204)))]
async fn delete_project_pools(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, project)): Name,
) -> Result<StatusCode> {
    let kind = SettingKind::ProjectPools;
    app.writer.call(move |scheduler| scheduler.remove_setting(&scope, kind, &project)).await?;
    Ok(StatusCode::NO_CONTENT)
}
