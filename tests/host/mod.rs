//! The host has the last word: an agent's config, its Unix users, and its doctor.

mod config;
mod doctor;
mod kerberos;
mod users;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Process, Run, Server, Team, until};

/// A server whose team `sales` owns the pool `main`, and the config file of that pool's agent.
struct Host {
    owner: Team,
    server: Server,
}

impl Host {
    fn new(settings: &str) -> Self {
        let server = Server::on_sqlite();
        let owner = server.team("sales");
        server.site.write("token", owner.pool("main"));
        let host = Self { owner, server };
        host.configure(settings);
        host
    }

    /// As [`Host::new`], where jobs of other users can write in `$SITE`.
    fn with_users(settings: &str) -> Self {
        assert!(rustix::process::geteuid().is_root(), "this test needs root");
        let host = Self::new(&with_names(settings));
        std::fs::set_permissions(host.server.site.path(""), Permissions::from_mode(0o777)).unwrap();
        host
    }

    fn configure(&self, settings: &str) {
        let usual = "data = 'agent'\njoin_token_file = 'token'\nkill_grace = '300ms'\n\
            compile_cache = '.cache/millrace/compiled'\npass_env = ['SITE', 'KRB5*', 'OWNERS_*']";
        let url = &self.server.url;
        self.server
            .site
            .write("agent.toml", format!("[agent]\nserver = '{url}'\n{usual}\n{settings}"));
    }

    fn command(&self, args: &[&str]) -> Command {
        self.server.site.command(&[&["agent", "--config", "agent.toml"], args].concat())
    }

    fn spawn(&self, args: &[&str]) -> Process {
        self.server.site.spawn(&mut self.command(args), "")
    }

    fn start(&self) -> Process {
        self.start_with(&mut self.command(&[]))
    }

    fn start_with(&self, command: &mut Command) -> Process {
        let agent = self.server.site.spawn(command, "");
        until("the agent to offer slots", || self.owner.get("/pools/main").ok()["slots"] != 0);
        agent
    }

    /// A team that may use the pool, as `sales/main`.
    fn guest(&self, name: &str) -> Team {
        let team = self.server.team(name);
        self.owner.put(&format!("/pools/main/grants/{name}"), Value::Null).ok();
        team
    }
}

/// Puts the names of real users in place of `ANN`, `BOB` and `CY`, and of their groups.
fn with_names(text: &str) -> String {
    let prefix = std::env::var("MILLRACE_TEST_USERS").expect("start .ci/services/users");
    ["ann", "bob", "cy", "staff", "etl"].iter().fold(text.into(), |text: String, name| {
        text.replace(&name.to_uppercase(), &format!("{prefix}-{name}"))
    })
}

/// The job has failed for a reason that holds `words`, and was not tried again.
#[track_caller]
fn assert_refused(run: &Run, job: &str, words: &str) {
    let job = run.job(job);
    assert_eq!(
        (job["state"].as_str(), job["attempts"].as_i64()),
        (Some("failed"), Some(1)),
        "{job}"
    );
    assert_has!(job["why"], words);
}
