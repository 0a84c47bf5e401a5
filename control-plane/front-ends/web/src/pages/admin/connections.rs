//! Connections: defaults for a job's `with:`, some of them secret.

use askama::Template;
use axum::Router;
use millrace_flow::Object;
use millrace_protocol::api::{Connection, NewConnection};
use serde_json::Value;

use super::form::{Done, Form};
use super::parts;
use super::settings::{changed, edited};
use crate::failure::{Failure, Result, render};
use crate::pages::parts::read_pairs;
use crate::show;
use crate::visit::{Frame, Visit};

const SPARE_CREDENTIALS: usize = 2;

pub fn routes() -> Router {
    Router::new().route("/settings/connections", with_forms!(list, change))
}

#[derive(Template)]
#[template(path = "admin/connections.html")]
struct List {
    frame: Frame,
    form: Form,
    connections: Vec<Connection>,
    name: String,
    /// As stored. What was typed never comes back, as it may hold a password.
    with: String,
    credentials: Vec<String>,
}

/// As lines, unless those would be read back as something else.
fn write_pairs(pairs: &Object) -> String {
    let lines = pairs.iter().map(|(key, value)| format!("{key}={}", show::value(value)));
    let lines = Vec::from_iter(lines).join("\n");
    match read_pairs(&lines).is_ok_and(|read| read == *pairs) {
        true => lines,
        false => format!("{:#}", Value::from(pairs.clone())),
    }
}

async fn list(Visit { team, frame, .. }: Visit, form: Form) -> Result {
    let (connections, name) = (team.connections().await?, edited(&frame, &form));
    let stored = connections.iter().find(|connection| connection.name == name);
    let (with, mut credentials) =
        stored.map(|it| (write_pairs(&it.with), it.credentials.clone())).unwrap_or_default();
    credentials.resize(credentials.len() + SPARE_CREDENTIALS, String::new());
    render(List { frame, form, connections, name, with, credentials })
}

fn connection(form: &Form) -> Result<NewConnection> {
    let mut new = NewConnection { with: read_pairs(&form.lines("with"))?, ..Default::default() };
    for (key, value) in form.all("key").map(str::trim).zip(form.all("credential")) {
        match (key, value) {
            ("", "") => {}
            ("", _) | (_, "") => {
                return Err(Failure::invalid("each credential needs both a key and a value"));
            }
            _ => drop(new.credentials.insert(key.to_owned(), value.to_owned().into())),
        }
    }
    Ok(new)
}

async fn change(visit: &Visit, form: &Form) -> Result<Done> {
    match form.action() {
        "set" => visit.team.set_connection(form.get("name"), &connection(form)?).await?,
        "delete" => visit.team.delete_connection(form.get("name")).await?,
        _ => return form.unknown(),
    }
    changed(form)
}
