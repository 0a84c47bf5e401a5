//! One's own account: taking up an invitation, and changing the password.

use askama::Template;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Form, Router};
use millrace_flow::context::Secret;
use millrace_protocol::api::{Acceptance, PasswordChange};
use serde::Deserialize;

use crate::failure::{Failure, Result, render, render_refused};
use crate::pages::sign_in::Stranger;
use crate::show;
use crate::visit::{Frame, Visit};

pub fn routes() -> Router {
    let blank = async |visit: Visit| render(Password { frame: visit.frame, error: None });
    Router::new().route("/password", get(blank).post(change_password))
}

pub fn invitation_routes() -> Router {
    let blank = async || render(SignUp::default());
    Router::new().route("/ui/login/invitation", get(blank).post(sign_up))
}

#[derive(Template)]
#[template(path = "admin/password.html")]
struct Password {
    frame: Frame,
    error: Option<String>,
}

#[derive(Default, Template)]
#[template(path = "admin/sign_up.html")]
struct SignUp {
    name: String,
    team: String,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    code: Secret,
    name: String,
    team: String,
    password: Secret,
    new_password: Secret,
}

async fn change_password(visit: Visit, stranger: Stranger, Form(fields): Form<Fields>) -> Result {
    let (name, Fields { password, new_password, .. }) = (visit.frame.caller.name.clone(), fields);
    match visit.team.change_password(&PasswordChange { name, password, new_password }).await {
        // The change has ended every login, this one too.
        Ok(session) => {
            stranger.enter(session, &format!("{}?changed=yes", visit.frame.to.at("password")))
        }
        Err(error) => {
            let page = Password { frame: visit.frame, error: Some(Failure::from(error).detail) };
            render_refused(StatusCode::UNPROCESSABLE_ENTITY, page)
        }
    }
}

async fn sign_up(stranger: Stranger, Form(fields): Form<Fields>) -> Result {
    let (name, team) = (fields.name.trim().to_owned(), fields.team.trim().to_owned());
    let acceptance = Acceptance {
        code: fields.code.expose().trim().to_owned().into(),
        name: name.clone(),
        password: fields.password,
        team: Some(team.clone()).filter(|team| !team.is_empty()),
    };
    match stranger.api.sign_up(&acceptance).await.map_err(Failure::from) {
        Ok(session) => stranger.enter(session, ""),
        Err(Failure { status, detail, .. }) => {
            render_refused(status, SignUp { name, team, error: Some(detail) })
        }
    }
}
