//! For the operator: every team with what it uses, and making new ones.

use askama::Template;
use axum::Router;
use millrace_protocol::api::{Invitation, Usage, UsagePeriod};

use super::form::{Done, Form, Once};
use super::usage::Total;
use super::{members, parts, tokens};
use crate::failure::{Result, render};
use crate::links::Links;
use crate::show;
use crate::visit::{Frame, Visit};

pub fn routes() -> Router {
    Router::new().route("/ui/installation", with_forms!(teams, change))
}

#[derive(Template)]
#[template(path = "admin/installation.html")]
struct Teams {
    frame: Frame,
    form: Form,
    teams: Vec<(Usage, Total)>,
    invitations: Vec<Invitation>,
}

async fn teams(Visit { api, frame, .. }: Visit, form: Form) -> Result {
    let with_total = |usage: Usage| {
        let total = Total::of(&usage.days);
        (usage, total)
    };
    let teams = api.usage(UsagePeriod::default()).await?.into_iter().map(with_total).collect();
    render(Teams { frame, form, teams, invitations: api.invitations(None).list().await? })
}

async fn change(visit: &Visit, form: &Form) -> Result<Done> {
    if form.action() != "create" {
        return members::change_invitation(visit, form, None).await;
    }
    let team = visit.api.create_team(form.get("name")).await?;
    Ok(Done::Revealed(Once {
        title: format!("First admin token of {}", team.name),
        secret: team.token,
        expires_at: None,
        advice: tokens::ADVICE.into(),
        command: tokens::login_command(&visit.frame),
    }))
}
