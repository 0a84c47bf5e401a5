//! Teams.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use millrace_protocol::api::{self, CreatedTeam, NewTeam, Page, Role, Team, TeamChange};
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, check_name};
use super::{Routes, Shared};
use crate::auth::{AsAdmin, AsViewer, Caller, Operator};
use crate::error::{Error, Result};
use crate::records::TokenRecord;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(me))
        .routes(routes!(list_teams, create_team))
        .routes(routes!(get_team, change_team))
}

pub fn check_team_name(name: &str) -> Result<()> {
    check_name("team", name)?;
    if name.contains('.') {
        return Err(Error::invalid(
            "a team name may not hold a `.`, which separates a team from its user",
        ));
    }
    Ok(())
}

/// Who the token belongs to.
#[utoipa::path(get, path = "/api/v1/me", responses((status = 200, body = api::Caller)))]
async fn me(Caller(TokenRecord { token, team, .. }): Caller) -> Json<api::Caller> {
    Json(api::Caller { name: token.name, team, role: token.role, projects: token.projects })
}

/// Every team. For the installation's operator.
#[utoipa::path(get, path = "/api/v1/teams", params(Paging), responses((status = 200, body = Page<Team>)))]
async fn list_teams(
    State(app): Shared,
    operator: Operator,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Team>>> {
    let teams = app.store.teams(&operator, paging.window()?).await?;
    Ok(paging.page(teams, |team| team.name.clone(), |team| team))
}

/// Onboards a team. For the installation's operator.
#[utoipa::path(post, path = "/api/v1/teams", request_body = NewTeam, responses((status = 201, body = CreatedTeam)))]
async fn create_team(
    State(app): Shared,
    operator: Operator,
    Payload(NewTeam { name }): Payload<NewTeam>,
) -> Result<(StatusCode, Json<CreatedTeam>)> {
    check_team_name(&name)?;
    let record = TokenRecord::new(&app.keys, Some(&name), "admin", Role::Admin, None);
    let (token, scope) = (record.sign(&app.keys), operator.in_team(&name));
    app.writer.call(move |scheduler| scheduler.create_team(&scope, &record)).await?;
    Ok((StatusCode::CREATED, Json(CreatedTeam { name, token })))
}

#[utoipa::path(get, path = "/api/v1/teams/{team}", responses((status = 200, body = Team)))]
async fn get_team(State(app): Shared, scope: AsViewer) -> Result<Json<Team>> {
    app.store
        .team(scope.team())
        .await?
        .map(Json)
        .ok_or_else(|| Error::not_found("team", scope.team()))
}

/// Sets the team's default pool.
#[utoipa::path(patch, path = "/api/v1/teams/{team}", request_body = TeamChange, responses((status = 200, body = Team)))]
async fn change_team(
    State(app): Shared,
    scope: AsAdmin,
    Payload(change): Payload<TeamChange>,
) -> Result<Json<Team>> {
    app.writer
        .call(move |scheduler| scheduler.set_default_pool(&scope, change.default_pool.as_deref()))
        .await
        .map(Json)
}
