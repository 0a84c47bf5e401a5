//! Secrets, variables and limits.

use askama::Template;
use axum::Router;
use millrace_protocol::api::{Limit, SecretName, Variable};

use super::form::{Done, Form};
use super::parts;
use crate::failure::{Result, render};
use crate::show;
use crate::visit::{Frame, Visit};

pub fn routes() -> Router {
    Router::new()
        .route("/settings", with_forms!(secrets, change_secret))
        .route("/settings/variables", with_forms!(variables, change_variable))
        .route("/settings/limits", with_forms!(limits, change_limit))
}

#[derive(Template)]
#[template(path = "admin/secrets.html")]
struct Secrets {
    frame: Frame,
    form: Form,
    secrets: Vec<SecretName>,
    name: String,
}

#[derive(Template)]
#[template(path = "admin/variables.html")]
struct Variables {
    frame: Frame,
    form: Form,
    variables: Vec<Variable>,
    name: String,
    value: String,
}

#[derive(Template)]
#[template(path = "admin/limits.html")]
struct Limits {
    frame: Frame,
    form: Form,
    limits: Vec<Limit>,
    name: String,
    size: String,
}

/// The name that the page's form starts with: one that was refused, or one chosen for editing.
pub fn edited(frame: &Frame, form: &Form) -> String {
    match form.typed("set", "name") {
        "" => frame.asked("edit").to_owned(),
        typed => typed.to_owned(),
    }
}

pub fn changed(form: &Form) -> Result<Done> {
    let verb = if form.action() == "set" { "Saved" } else { "Deleted" };
    Ok(Done::Said(format!("{verb} `{}`.", form.get("name"))))
}

async fn secrets(Visit { team, frame, .. }: Visit, form: Form) -> Result {
    render(Secrets { secrets: team.secrets().await?, name: edited(&frame, &form), frame, form })
}

async fn change_secret(visit: &Visit, form: &Form) -> Result<Done> {
    match form.action() {
        "set" => visit.team.set_secret(form.get("name"), form.secret("value")).await?,
        "delete" => visit.team.delete_secret(form.get("name")).await?,
        _ => return form.unknown(),
    }
    changed(form)
}

async fn variables(Visit { team, frame, .. }: Visit, form: Form) -> Result {
    let (variables, name) = (team.vars().await?, edited(&frame, &form));
    let value = match variables.iter().find(|variable| variable.name == name) {
        Some(variable) if form.action() != "set" => variable.value.clone(),
        _ => form.lines("value"),
    };
    render(Variables { frame, form, variables, name, value })
}

async fn change_variable(visit: &Visit, form: &Form) -> Result<Done> {
    match form.action() {
        "set" => visit.team.set_var(form.get("name"), &form.lines("value")).await?,
        "delete" => visit.team.delete_var(form.get("name")).await?,
        _ => return form.unknown(),
    }
    changed(form)
}

async fn limits(Visit { team, frame, .. }: Visit, form: Form) -> Result {
    let (limits, name) = (team.limits().await?, edited(&frame, &form));
    let size = match limits.iter().find(|limit| limit.name == name) {
        Some(limit) if form.action() != "set" => limit.size.to_string(),
        _ => form.get("size").to_owned(),
    };
    render(Limits { frame, form, limits, name, size })
}

async fn change_limit(visit: &Visit, form: &Form) -> Result<Done> {
    match form.action() {
        "set" => visit.team.set_limit(form.get("name"), form.parse("size")?).await?,
        "delete" => visit.team.delete_limit(form.get("name")).await?,
        _ => return form.unknown(),
    }
    changed(form)
}
