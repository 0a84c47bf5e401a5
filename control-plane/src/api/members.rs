//! A team's users and tokens.

use axum::Json;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::StatusCode;
use jiff::Timestamp;
use millrace_flow::time::parse_duration;
use millrace_protocol::api::{IssuedToken, NewToken, NewUser, Page, Token, User, UserChange};
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments, check_label, check_name};
use super::{Routes, Shared};
use crate::auth::{AsAdmin, AsViewer, Caller, password};
use crate::error::{Error, Result};
use crate::records::{TokenRecord, UserRecord};
use crate::writer::now;

const MOST_PROJECTS: usize = 100;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_users, create_user))
        .routes(routes!(change_user, delete_user))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
}

/// When something that is given `expires_in` now does.
pub fn expiry(expires_in: &str) -> Result<Timestamp> {
    let lifetime = parse_duration(expires_in);
    Ok(now() + lifetime.map_err(|error| Error::invalid(format!("expires_in: {error}")))?)
}

pub fn user_lock(team: &str, name: &str) -> String {
    format!("user {team}/{name}")
}

#[utoipa::path(get, path = "/users", params(Paging), responses((status = 200, body = Page<User>)))]
async fn list_users(
    State(app): Shared,
    scope: AsAdmin,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<User>>> {
    let users = app.store.users(&scope, paging.window()?).await?;
    Ok(paging.page(users, |record| record.user.name.clone(), |record| record.user))
}

#[utoipa::path(post, path = "/users", request_body = NewUser, responses((status = 201, body = User)))]
async fn create_user(
    State(app): Shared,
    scope: AsAdmin,
    Payload(new): Payload<NewUser>,
) -> Result<(StatusCode, Json<User>)> {
    check_label("user", &new.name)?;
    let user = User { name: new.name, role: new.role, created_at: now() };
    let record =
        UserRecord { user: user.clone(), password_hash: password::hash(new.password).await? };
    let (lock, shared) = (user_lock(scope.team(), &user.name), app.clone());
    let add = async move {
        if shared.store.user(scope.team(), &user.name).await?.is_some() {
            return Err(Error::conflict(format!("the team already has a user `{}`", user.name)));
        }
        let event = scope.did("user.create", format!("{} as {}", user.name, user.role));
        shared.record(event, move |batch| batch.add_user(scope.team(), &record)).await?;
        Ok((StatusCode::CREATED, Json(user)))
    };
    app.exclusively(lock, add).await
}

/// Removes a user, whose logins end at once.
#[utoipa::path(delete, path = "/users/{user}", responses((status = 204)))]
async fn delete_user(
    State(app): Shared,
    scope: AsAdmin,
    Segments((team, name)): Segments<(String, String)>,
) -> Result<StatusCode> {
    let (lock, shared) = (user_lock(&team, &name), app.clone());
    let remove = async move {
        shared
            .store
            .user(scope.team(), &name)
            .await?
            .ok_or_else(|| Error::not_found("user", &name))?;
        shared
            .record(scope.did("user.delete", &name), move |batch| {
                batch.remove_user(scope.team(), &name)
            })
            .await
    };
    app.exclusively(lock, remove).await.map(|()| StatusCode::NO_CONTENT)
}

/// Changes a user's role or password. Their logins end at once.
#[utoipa::path(patch, path = "/users/{user}", request_body = UserChange, responses((status = 200, body = User)))]
async fn change_user(
    State(app): Shared,
    scope: AsAdmin,
    Segments((team, name)): Segments<(String, String)>,
    Payload(UserChange { role, password }): Payload<UserChange>,
) -> Result<Json<User>> {
    let (lock, shared) = (user_lock(&team, &name), app.clone());
    let change = async move {
        let record = shared.store.user(&team, &name).await?;
        let mut record = record.ok_or_else(|| Error::not_found("user", &name))?;
        let mut changes = Vec::new();
        if let Some(role) = role.filter(|role| *role != record.user.role) {
            changes.push(format!("from {} to {role}", record.user.role));
            record.user.role = role;
        }
        if let Some(password) = password {
            changes.push("a new password".into());
            record.password_hash = password::hash(password).await?;
        }
        let user = record.user.clone();
        if !changes.is_empty() {
            let event = scope.did("user.change", format!("{name}: {}", changes.join(", ")));
            shared.record(event, move |batch| batch.replace_user(&team, &record)).await?;
        }
        Ok(Json(user))
    };
    app.exclusively(lock, change).await
}

#[utoipa::path(get, path = "/tokens", params(Paging), responses((status = 200, body = Page<Token>)))]
async fn list_tokens(
    State(app): Shared,
    scope: AsAdmin,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Token>>> {
    let tokens = app.store.tokens(&scope, paging.window()?).await?;
    Ok(paging.page(tokens, |record| record.token.id.clone(), |record| record.token))
}

#[utoipa::path(post, path = "/tokens", request_body = NewToken, responses((status = 201, body = IssuedToken)))]
async fn create_token(
    State(app): Shared,
    scope: AsAdmin,
    Payload(new): Payload<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>)> {
    check_label("token", &new.name)?;
    let expires_at = new.expires_in.as_deref().map(expiry).transpose()?;
    let mut record =
        TokenRecord::new(&app.keys, Some(scope.team()), &new.name, new.role, expires_at);
    let mut target = format!("{} ({}) as {}", new.name, record.token.id, new.role);
    if let Some(projects) = &new.projects {
        if !(1..=MOST_PROJECTS).contains(&projects.len()) {
            return Err(Error::invalid(format!(
                "`projects` takes 1 to {MOST_PROJECTS} names; leave it out for the whole team"
            )));
        }
        projects.iter().try_for_each(|name| check_name("project", name))?;
        target += &format!(" in {}", projects.join(", "));
    }
    (record.token.projects, record.token.created_by) = (new.projects, Some(scope.actor().into()));
    let issued = record.issue(&app.keys);
    app.record(scope.did("token.create", target), move |batch| batch.add_token(&record)).await?;
    Ok((StatusCode::CREATED, Json(issued)))
}

/// Revokes a token at once. An admin may revoke any, and everyone the one that they call with.
#[utoipa::path(delete, path = "/tokens/{id}", responses((status = 204)))]
async fn revoke_token(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id)): Segments<(String, String)>,
    request: Request,
) -> Result<StatusCode> {
    let (mut request, _) = request.into_parts();
    if Caller::from_request_parts(&mut request, &app).await?.0.token.id != id {
        AsAdmin::from_request_parts(&mut request, &app).await?;
    }
    let record =
        app.store.token(&id).await?.filter(|record| record.team.as_deref() == Some(scope.team()));
    let name = record.ok_or_else(|| Error::not_found("token", &id))?.token.name;
    let event = scope.did("token.revoke", format!("{name} ({id})"));
    app.record(event, move |batch| batch.remove_token(scope.team(), &id)).await?;
    Ok(StatusCode::NO_CONTENT)
}
