//! Servers among their surroundings: each other, the network, the database and the disk.

mod failover;
mod joining;
mod outages;
mod transport;

use std::process::Command;

use serde_json::Value;

use crate::harness::{Api, Process, Site, until};

/// One of several servers in a site.
struct Replica {
    process: Process,
    url: String,
}

impl Replica {
    fn command(site: &Site, data: &str, database: &str) -> Command {
        site.command(&["server", "--data", data, "--listen", "127.0.0.1:0", "--database", database])
    }

    fn start(site: &Site, command: &mut Command) -> Self {
        let mut process = site.spawn(command, "");
        Self { url: process.line_after("Listening on "), process }
    }

    /// In the data folder of the site's first server.
    fn beside(site: &Site, database: &str) -> Self {
        Self::start(site, &mut Self::command(site, "server", database))
    }

    /// The same caller, calling this server.
    fn serving(&self, api: &Api) -> Api {
        let path = api.base.find("/api/").map_or("", |start| &api.base[start..]);
        Api { base: format!("{}{path}", self.url), token: api.token.clone() }
    }
}

/// What `/readyz` says, whatever its status.
fn readiness(url: &str) -> Value {
    let reply = Api { base: url.into(), token: String::new() }.get("/readyz");
    serde_json::from_slice(&reply.bytes).unwrap()
}

#[track_caller]
fn becomes(url: &str, role: &str) {
    until(&format!("{url} to be a ready {role}"), || {
        let said = readiness(url);
        said["role"] == role && said.get("detail").is_none()
    });
}

/// An agent of this pool, still to be told its servers.
fn agent(site: &Site, join_token: &str) -> Command {
    let mut command = site.command(&["agent", "--data", "agent", "--pass-env", "SITE"]);
    command.args(["--compile-cache", ".cache/millrace/compiled"]);
    command.env("MILLRACE_JOIN_TOKEN", join_token);
    command
}
