//! Signing in with a password, changing it, and signing out.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use millrace_protocol::api::{Login, PasswordChange, Session};
use utoipa_axum::routes;

use super::extract::{Payload, Segments};
use super::members::user_lock;
use super::{Routes, Shared};
use crate::app::App;
use crate::audit::{Event, Origin, Whence};
use crate::auth::{Caller, login, password};
use crate::error::{Error, Result};
use crate::records::UserRecord;
use crate::store::Batch;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(login))
        .routes(routes!(login_anywhere))
        .routes(routes!(change_password))
        .routes(routes!(logout))
}

/// With `new_hash`, this also replaces the password and ends the member's other logins.
async fn sign_in(
    app: Arc<App>,
    origin: Arc<Origin>,
    (team, checked): (String, UserRecord),
    new_hash: Option<String>,
) -> Result<Json<Session>> {
    let (lock, shared) = (user_lock(&team, &checked.user.name), app.clone());
    // Read again under the user's lock, so that a login cannot outlive a change to the user.
    let issue = async move {
        let current = shared.store.user(&team, &checked.user.name).await?;
        let current = current.filter(|current| current.password_hash == checked.password_hash);
        let UserRecord { user, .. } = current.ok_or_else(login::wrong)?;
        let (token, session) =
            login::session(&shared.keys, (&team, &user.name, user.role), user.name.clone());
        let event = match new_hash {
            Some(_) => Event::new(&team, &user.name, "password.change", &user.name),
            None => Event::new(&team, &user.name, "login", &team),
        };
        let changed = new_hash.map(|password_hash| UserRecord { user, password_hash });
        let write = move |batch: &mut Batch| {
            changed.iter().for_each(|user| batch.replace_user(&team, user));
            batch.add_token(&token);
        };
        shared.record(event.caused_by(&origin), write).await?;
        Ok(Json(session))
    };
    app.exclusively(lock, issue).await
}

/// Exchanges a password for a token that lasts 12 hours. Repeated failures are answered with 429.
#[utoipa::path(post, path = "/api/v1/teams/{team}/login", security(()), request_body = Login, responses((status = 200, body = Session)))]
async fn login(
    State(app): Shared,
    Whence(origin): Whence,
    Segments(team): Segments<String>,
    Payload(Login { name, password }): Payload<Login>,
) -> Result<Json<Session>> {
    let member = login::authenticate(&app, &origin, (Some(&team), &name), password).await?;
    sign_in(app, origin, member, None).await
}

/// The same, with a `name` that is `team.user`, or a user's name that only one team has.
#[utoipa::path(post, path = "/api/v1/login", security(()), request_body = Login, responses((status = 200, body = Session)))]
async fn login_anywhere(
    State(app): Shared,
    Whence(origin): Whence,
    Payload(Login { name, password }): Payload<Login>,
) -> Result<Json<Session>> {
    let member = login::authenticate(&app, &origin, (None, &name), password).await?;
    sign_in(app, origin, member, None).await
}

/// Changes a member's own password, ends their logins, and begins a new one.
#[utoipa::path(post, path = "/api/v1/teams/{team}/password", security(()), request_body = PasswordChange, responses((status = 200, body = Session)))]
async fn change_password(
    State(app): Shared,
    Whence(origin): Whence,
    Segments(team): Segments<String>,
    Payload(PasswordChange { name, password, new_password }): Payload<PasswordChange>,
) -> Result<Json<Session>> {
    let member = login::authenticate(&app, &origin, (Some(&team), &name), password).await?;
    let new_hash = password::hash(new_password).await?;
    sign_in(app, origin, member, Some(new_hash)).await
}

/// Revokes the token that it is called with.
#[utoipa::path(post, path = "/api/v1/logout", responses((status = 204)))]
async fn logout(
    State(app): Shared,
    Whence(origin): Whence,
    Caller(record): Caller,
) -> Result<StatusCode> {
    let team = record.team.ok_or_else(|| {
        Error::conflict("the operator's token ends only when `millrace admin-token` replaces it")
    })?;
    let (name, id) = (record.token.name, record.token.id);
    let event = Event::new(&team, &name, "logout", format!("{name} ({id})")).caused_by(&origin);
    app.record(event, move |batch| batch.remove_token(&team, &id)).await?;
    Ok(StatusCode::NO_CONTENT)
}
