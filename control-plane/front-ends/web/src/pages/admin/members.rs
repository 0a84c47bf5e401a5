//! Who is in a team: members, invitations, and the groups of an identity provider.

use askama::Template;
use axum::Router;
use millrace_protocol::api::{Group, Invitation, NewInvitation, NewUser, User, UserChange};

use super::form::{Done, Form, Once};
use super::parts;
use crate::failure::{Result, render};
use crate::show;
use crate::visit::{Frame, Visit};

pub fn routes() -> Router {
    Router::new()
        .route("/access", with_forms!(members, change_member))
        .route("/access/groups", with_forms!(groups, change_group))
}

#[derive(Template)]
#[template(path = "admin/members.html")]
struct Members {
    frame: Frame,
    form: Form,
    users: Vec<User>,
    invitations: Vec<Invitation>,
}

#[derive(Template)]
#[template(path = "admin/groups.html")]
struct Groups {
    frame: Frame,
    form: Form,
    groups: Vec<Group>,
    has_oidc: bool,
}

async fn members(Visit { api, team, frame, .. }: Visit, form: Form) -> Result {
    let users = team.users().await?;
    let invitations = api.invitations(Some(team.name())).list().await?;
    render(Members { frame, form, users, invitations })
}

/// Invites to join `team`, or without one to found a team, or revokes such an invitation.
pub async fn change_invitation(visit: &Visit, form: &Form, team: Option<&str>) -> Result<Done> {
    let (invitations, server) = (visit.api.invitations(team), &visit.frame.server);
    match form.action() {
        "invite" => {
            let (role, expires_in) = (form.parse_given("role")?, form.optional("expires_in"));
            let issued = invitations.create(&NewInvitation { role, expires_in }).await?;
            Ok(Done::Revealed(Once {
                title: "Invitation code".into(),
                secret: issued.code,
                expires_at: Some(issued.about.expires_at),
                advice: "It works once. Send it with the address at which to enter it:".into(),
                command: format!("{server}/ui/login/invitation"),
            }))
        }
        "revoke" => {
            invitations.revoke(form.get("name")).await?;
            Ok(Done::Said("Revoked the invitation.".into()))
        }
        _ => form.unknown(),
    }
}

async fn change_member(visit: &Visit, form: &Form) -> Result<Done> {
    let (team, name) = (&visit.team, form.get("name"));
    let verb = match form.action() {
        "add" => {
            let (password, role) = (form.secret("password"), form.parse("role")?);
            team.create_user(&NewUser { name: name.into(), password, role }).await?;
            "Added"
        }
        "change" => {
            let password = Some(form.secret("password")).filter(|it| !it.expose().is_empty());
            team.change_user(name, &UserChange { role: form.parse_given("role")?, password })
                .await?;
            "Changed"
        }
        "remove" => team.delete_user(name).await.map(|()| "Removed")?,
        _ => return change_invitation(visit, form, Some(team.name())).await,
    };
    Ok(Done::Said(format!("{verb} `{name}`.")))
}

async fn groups(Visit { api, team, frame, .. }: Visit, form: Form) -> Result {
    render(Groups {
        groups: team.groups().await?,
        has_oidc: api.oidc().await?.enabled,
        frame,
        form,
    })
}

async fn change_group(visit: &Visit, form: &Form) -> Result<Done> {
    match form.action() {
        "set" => visit.team.set_group(form.get("name"), form.parse("role")?).await?,
        "delete" => visit.team.delete_group(form.get("name")).await?,
        _ => return form.unknown(),
    }
    super::settings::changed(form)
}
