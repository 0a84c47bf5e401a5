//! Invitations: an admin's to join a team, and the operator's to found one. Each works once.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use millrace_protocol::api::{
    Acceptance, Invitation, IssuedInvitation, NewInvitation, Page, Role, Session, User,
};
use millrace_protocol::random_hex;
use sha2::{Digest, Sha256};
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments, check_label};
use super::members::{expiry, user_lock};
use super::teams::check_team_name;
use super::{Routes, Shared};
use crate::app::App;
use crate::audit::{INSTALLATION, Origin, Whence};
use crate::auth::{AsAdmin, Operator, Scope, login, password};
use crate::error::{Error, Result};
use crate::records::UserRecord;
use crate::scheduler::Scheduler;
use crate::writer::now;

const LASTS: &str = "7d";

type Issued = (StatusCode, Json<IssuedInvitation>);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_invitations, create_invitation))
        .routes(routes!(revoke_invitation))
        .routes(routes!(list_founder_invitations, create_founder_invitation))
        .routes(routes!(revoke_founder_invitation))
        .routes(routes!(accept_invitation))
}

/// The database holds only this digest of a code.
fn id_of(code: &str) -> String {
    hex::encode(&Sha256::digest(code.trim())[..16])
}

fn lock(id: &str) -> String {
    format!("invitation {id}")
}

async fn list(app: &App, scope: &Scope, paging: Paging) -> Result<Json<Page<Invitation>>> {
    let invitations = app.store.invitations(scope, paging.window()?).await?;
    Ok(paging.page(invitations, |it| it.id.clone(), |it| it))
}

async fn create(app: &App, scope: Scope, role: Role, expires_in: Option<&str>) -> Result<Issued> {
    let (code, expires_at) = (random_hex(20), expiry(expires_in.unwrap_or(LASTS))?);
    let about = Invitation { id: id_of(&code), role, created_by: scope.actor().into(), expires_at };
    let (event, stored) =
        (scope.did("invitation.create", format!("{} as {role}", about.id)), about.clone());
    app.record(event, move |batch| batch.add_invitation(scope.team(), &stored)).await?;
    Ok((StatusCode::CREATED, Json(IssuedInvitation { about, code: code.into() })))
}

async fn revoke(app: Arc<App>, scope: Scope, id: String) -> Result<StatusCode> {
    let (lock, shared) = (lock(&id), app.clone());
    let remove = async move {
        let own = shared.store.invitation(&id).await?.filter(|(team, _)| team == scope.team());
        own.ok_or_else(|| Error::not_found("invitation", &id))?;
        let event = scope.did("invitation.revoke", &id);
        shared.record(event, move |batch| batch.remove_invitation(&id)).await
    };
    app.exclusively(lock, remove).await.map(|()| StatusCode::NO_CONTENT)
}

#[utoipa::path(get, path = "/api/v1/teams/{team}/invitations", params(Paging), responses((status = 200, body = Page<Invitation>)))]
async fn list_invitations(
    State(app): Shared,
    scope: AsAdmin,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Invitation>>> {
    list(&app, &scope, paging).await
}

/// Invites one person, who chooses their own name and password.
#[utoipa::path(post, path = "/api/v1/teams/{team}/invitations", request_body = NewInvitation, responses((status = 201, body = IssuedInvitation)))]
async fn create_invitation(
    State(app): Shared,
    scope: AsAdmin,
    Payload(new): Payload<NewInvitation>,
) -> Result<Issued> {
    create(&app, scope.clone(), new.role.unwrap_or(Role::Viewer), new.expires_in.as_deref()).await
}

#[utoipa::path(delete, path = "/api/v1/teams/{team}/invitations/{id}", responses((status = 204)))]
async fn revoke_invitation(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, id)): Segments<(String, String)>,
) -> Result<StatusCode> {
    revoke(app, scope.clone(), id).await
}

/// The invitations to found a team. For the installation's operator.
#[utoipa::path(get, path = "/api/v1/invitations", params(Paging), responses((status = 200, body = Page<Invitation>)))]
async fn list_founder_invitations(
    State(app): Shared,
    operator: Operator,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Invitation>>> {
    list(&app, &operator.in_team(INSTALLATION), paging).await
}

/// Invites someone to found a team and be its admin. For the installation's operator.
#[utoipa::path(post, path = "/api/v1/invitations", request_body = NewInvitation, responses((status = 201, body = IssuedInvitation)))]
async fn create_founder_invitation(
    State(app): Shared,
    operator: Operator,
    Payload(new): Payload<NewInvitation>,
) -> Result<Issued> {
    if new.role.is_some_and(|role| role != Role::Admin) {
        return Err(Error::invalid("whoever founds a team is its admin; leave out `role`"));
    }
    create(&app, operator.in_team(INSTALLATION), Role::Admin, new.expires_in.as_deref()).await
}

/// For the installation's operator.
#[utoipa::path(delete, path = "/api/v1/invitations/{id}", responses((status = 204)))]
async fn revoke_founder_invitation(
    State(app): Shared,
    operator: Operator,
    Segments(id): Segments<String>,
) -> Result<StatusCode> {
    revoke(app, operator.in_team(INSTALLATION), id).await
}

async fn admit(app: Arc<App>, origin: Arc<Origin>, id: String, new: Acceptance) -> Result<Session> {
    let invitation = app.store.invitation(&id).await?.filter(|(_, it)| it.expires_at > now());
    let (inviter, invitation) = invitation.ok_or_else(|| {
        Error::unauthorized("the invitation has expired, was used or revoked, or never existed")
    })?;
    origin.presume(&inviter, &format!("invitation {id}"));
    check_label("user", &new.name)?;
    let founds_team = inviter == INSTALLATION;
    let team = match new.team {
        Some(team) if founds_team => check_team_name(&team).map(|()| team)?,
        None if founds_team => return Err(Error::invalid("give the new team's name as `team`")),
        Some(team) if team != inviter => {
            return Err(Error::invalid(format!("this invitation is to team `{inviter}`")));
        }
        _ => inviter,
    };
    let user = User { name: new.name.clone(), role: invitation.role, created_at: now() };
    let user = UserRecord { user, password_hash: password::hash(new.password).await? };
    let scope = Scope::of_invited(&team, &new.name, &invitation, origin);
    let (token, session) =
        login::session(&app.keys, (&team, &new.name, invitation.role), new.name.clone());
    let (lock, shared) = (user_lock(&team, &new.name), app.clone());
    let add = async move {
        if !founds_team && shared.store.user(&team, &new.name).await?.is_some() {
            return Err(Error::conflict(format!("the team already has a user `{}`", new.name)));
        }
        let command = move |scheduler: &mut Scheduler| {
            match founds_team {
                true => scheduler.create_team(&scope, &token)?,
                false => scheduler.batch().add_token(&token),
            }
            scheduler.batch().add_user(&team, &user);
            scheduler.batch().remove_invitation(&id);
            let target = format!("{id} from {} as {}", invitation.created_by, invitation.role);
            scheduler.audit(scope.did("invitation.accept", target));
            Ok(())
        };
        shared.writer.call(command).await
    };
    app.exclusively(lock, add).await.map(|()| session)
}

/// Uses up an invitation to become a member, and signs in.
#[utoipa::path(post, path = "/api/v1/signup", security(()), request_body = Acceptance, responses((status = 201, body = Session)))]
async fn accept_invitation(
    State(app): Shared,
    Whence(origin): Whence,
    Payload(acceptance): Payload<Acceptance>,
) -> Result<(StatusCode, Json<Session>)> {
    let id = id_of(acceptance.code.expose());
    let session = app.exclusively(lock(&id), admit(app.clone(), origin, id, acceptance)).await?;
    Ok((StatusCode::CREATED, Json(session)))
}
