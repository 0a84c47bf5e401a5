//! A team's tokens and logins.

use askama::Template;
use axum::Router;
use millrace_protocol::api::{NewToken, Token};

use super::form::{Done, Form, Once};
use super::parts;
use crate::failure::{Result, render};
use crate::show;
use crate::visit::{Frame, Visit};

pub fn routes() -> Router {
    Router::new().route("/access/tokens", with_forms!(list, change))
}

#[derive(Template)]
#[template(path = "admin/tokens.html")]
struct List {
    frame: Frame,
    form: Form,
    tokens: Vec<Token>,
    logins: Vec<Token>,
}

async fn list(visit: Visit, form: Form) -> Result {
    let mut all = visit.team.tokens().await?;
    all.sort_by(|one, other| one.name.cmp(&other.name));
    let is_login = |token: &Token| token.created_by.is_none() && token.expires_at.is_some();
    let (logins, tokens) = all.into_iter().partition(is_login);
    render(List { frame: visit.frame, form, tokens, logins })
}

pub const ADVICE: &str =
    "Scripts take it in `$MILLRACE_TOKEN`. On your own machine, paste it into:";

pub fn login_command(frame: &Frame) -> String {
    format!("millrace login --server {}", frame.server)
}

async fn change(visit: &Visit, form: &Form) -> Result<Done> {
    match form.action() {
        "create" => {
            let new = NewToken {
                name: form.get("name").into(),
                role: form.parse("role")?,
                expires_in: form.optional("expires_in"),
                projects: form.optional("projects").map(|_| form.list("projects")),
            };
            let issued = visit.team.create_token(&new).await?;
            Ok(Done::Revealed(Once {
                title: format!("Token {}", new.name),
                secret: issued.token,
                expires_at: issued.about.expires_at,
                advice: ADVICE.into(),
                command: login_command(&visit.frame),
            }))
        }
        "revoke" => {
            visit.team.revoke_token(form.get("name")).await?;
            Ok(Done::Said("Revoked it.".into()))
        }
        _ => form.unknown(),
    }
}
