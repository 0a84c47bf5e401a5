//! Who a caller is: logins, tokens, keys and agents' credentials.

mod agents;
mod invitations;
mod keys;
mod logins;
pub mod oidc;
mod projects;

use serde_json::{Value, json};

use crate::harness::{Api, Reply};

const PASSWORD: &str = "correct horse battery";

fn add_member(team: &Api, name: &str, role: &str) {
    team.post("/users", json!({ "name": name, "password": PASSWORD, "role": role })).ok();
}

fn log_in(team: &Api, name: &str, password: &str) -> Reply {
    team.with_token(&json!("")).post("/login", json!({ "name": name, "password": password }))
}

fn signed_in(team: &Api, name: &str) -> Api {
    team.with_token(&log_in(team, name, PASSWORD).ok()["token"])
}

/// The installation's routes, as the holder of `token`.
fn root(server: &crate::harness::Server, token: &Value) -> Api {
    Api { base: format!("{}/api/v1", server.url), token: String::new() }.with_token(token)
}
