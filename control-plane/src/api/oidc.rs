//! Signing in through an OpenID Connect provider, and which of its groups have a role in a team.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use millrace_protocol::api::{
    Group, GroupRole, OidcBegin, OidcBegun, OidcFinish, OidcStatus, Page, Session,
};
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments, check_name};
use super::{Routes, Shared};
use crate::app::App;
use crate::audit::{Event, INSTALLATION, Origin, Whence};
use crate::auth::oidc::{Oidc, Person};
use crate::auth::{AsAdmin, Scope, login};
use crate::error::{Error, Result};
use crate::store::Batch;

/// Held by sign-ins as well, so that none outlives a change to its group.
const LOCK: &str = "groups";
const LONGEST_NAME: usize = 512;
const MOST_GROUPS: usize = 200;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_oidc))
        .routes(routes!(begin_oidc))
        .routes(routes!(finish_oidc))
        .routes(routes!(list_groups))
        .routes(routes!(put_group, delete_group))
}

/// What a group's logins belong to. No user's name holds a `/`.
fn logins_of(group: &str) -> String {
    format!("group/{group}")
}

fn provider(app: &App) -> Result<&Oidc> {
    let detail = "this server has no identity provider; it is started with --oidc-issuer";
    app.oidc.as_ref().ok_or_else(|| Error::new(StatusCode::NOT_FOUND, detail))
}

/// Whether people can sign in through an identity provider.
#[utoipa::path(get, path = "/api/v1/oidc", security(()), responses((status = 200, body = OidcStatus)))]
async fn get_oidc(State(app): Shared) -> Json<OidcStatus> {
    Json(OidcStatus { enabled: app.oidc.is_some() })
}

/// Begins a sign-in. Send the person to `url`, and keep `ticket` where only their browser has it.
#[utoipa::path(post, path = "/api/v1/oidc/begin", security(()), request_body = OidcBegin, responses((status = 200, body = OidcBegun)))]
async fn begin_oidc(
    State(app): Shared,
    Payload(request): Payload<OidcBegin>,
) -> Result<Json<OidcBegun>> {
    request.team.iter().try_for_each(|team| check_name("team", team))?;
    provider(&app)?.begin(&app.keys, request).await.map(Json)
}

/// The team, and the person's group with the highest role in it.
fn place_of(person: &Person, mapped: Vec<(String, Group)>) -> Result<(String, Group)> {
    let mut own = Vec::from_iter(mapped.into_iter().filter(|(team, group)| {
        person.groups.contains(&group.name) && person.team.as_ref().is_none_or(|it| it == team)
    }));
    own.sort_by_key(|(_, group)| group.role);
    let mut teams = BTreeMap::from_iter(own);
    if teams.len() > 1 {
        let (name, teams) = (&person.name, Vec::from_iter(teams.into_keys()).join(", "));
        return Err(Error::conflict(format!(
            "{name} has a role in several teams; sign in again and name one of: {teams}"
        )));
    }
    teams.pop_first().ok_or_else(|| {
        let team = person.team.as_ref().map_or("any team".into(), |team| format!("team `{team}`"));
        let detail = format!(
            "none of the {} groups of {} has a role in {team}; an admin gives one with \
             `millrace group set`",
            person.groups.len(),
            person.name
        );
        Error::new(StatusCode::FORBIDDEN, detail)
    })
}

async fn sign_in(app: Arc<App>, origin: Arc<Origin>, person: Person) -> Result<Json<Session>> {
    let asked_for = app.store.team(person.team.as_deref().unwrap_or_default()).await?;
    origin.presume(asked_for.as_ref().map_or(INSTALLATION, |team| &team.name), &person.name);
    let (team, group) = place_of(&person, app.store.all_groups().await?)?;
    let (token, session) =
        login::session(&app.keys, (&team, &person.name, group.role), logins_of(&group.name));
    let target = format!("{team} as {}, through the group {}", group.role, group.name);
    let event = Event::new(&team, &person.name, "login", target).caused_by(&origin);
    app.record(event, move |batch| batch.add_token(&token)).await?;
    Ok(Json(session))
}

/// Exchanges what the provider sent to `redirect_uri` for a token that lasts 12 hours.
#[utoipa::path(post, path = "/api/v1/oidc/finish", security(()), request_body = OidcFinish, responses((status = 200, body = Session)))]
async fn finish_oidc(
    State(app): Shared,
    Whence(origin): Whence,
    Payload(answer): Payload<OidcFinish>,
) -> Result<Json<Session>> {
    let person = provider(&app)?.finish(&app.keys, answer).await?;
    app.exclusively(LOCK.into(), sign_in(app.clone(), origin, person)).await
}

/// The provider's groups that have a role in the team.
#[utoipa::path(get, path = "/api/v1/teams/{team}/groups", params(Paging), responses((status = 200, body = Page<Group>)))]
async fn list_groups(
    State(app): Shared,
    scope: AsAdmin,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Group>>> {
    let mut groups = app.store.groups(&scope).await?;
    groups.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(paging.page_of_all(groups, |group| &group.name))
}

async fn map(app: Arc<App>, scope: Scope, group: Group) -> Result<()> {
    let groups = app.store.groups(&scope).await?;
    match groups.iter().find(|other| other.name == group.name) {
        Some(before) if before.role == group.role => return Ok(()),
        None if groups.len() >= MOST_GROUPS => {
            return Err(Error::invalid(format!("a team may have at most {MOST_GROUPS} groups")));
        }
        _ => {}
    }
    let event = scope.did("group.set", format!("{} as {}", group.name, group.role));
    let write = move |batch: &mut Batch| {
        batch.put_group(scope.team(), &group);
        batch.end_logins(scope.team(), &logins_of(&group.name));
    };
    app.record(event, write).await
}

/// Gives a group's members a role. Changing it ends the logins that came through the group.
#[utoipa::path(put, path = "/api/v1/teams/{team}/groups/{group}", request_body = GroupRole, responses((status = 204)))]
async fn put_group(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, name)): Segments<(String, String)>,
    Payload(GroupRole { role }): Payload<GroupRole>,
) -> Result<StatusCode> {
    if name.len() > LONGEST_NAME || name.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "a group's name may have {LONGEST_NAME} bytes, and no control character"
        )));
    }
    app.exclusively(LOCK.into(), map(app.clone(), scope.clone(), Group { name, role })).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Takes a group's role away, and ends the logins that came through it.
#[utoipa::path(delete, path = "/api/v1/teams/{team}/groups/{group}", responses((status = 204)))]
async fn delete_group(
    State(app): Shared,
    scope: AsAdmin,
    Segments((team, name)): Segments<(String, String)>,
) -> Result<StatusCode> {
    let shared = app.clone();
    let remove = async move {
        if !shared.store.groups(&scope).await?.iter().any(|group| group.name == name) {
            return Err(Error::not_found("group", name));
        }
        let event = scope.did("group.delete", &name);
        let write = move |batch: &mut Batch| {
            batch.remove_group(&team, &name);
            batch.end_logins(&team, &logins_of(&name));
        };
        shared.record(event, write).await
    };
    app.exclusively(LOCK.into(), remove).await.map(|()| StatusCode::NO_CONTENT)
}
