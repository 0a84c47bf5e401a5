//! A server process, its teams and their agents.

use std::ops::Deref;
use std::rc::Rc;

use rustix::process::Signal;
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{Api, Finished, Process, Site, block_on, eventually};

/// A fresh database, dropped with this value.
pub struct Database {
    /// The PostgreSQL server's URL and the database's name. SQLite needs neither.
    postgres: Option<(url::Url, String)>,
}

impl Database {
    pub fn sqlite() -> Self {
        Self { postgres: None }
    }

    pub fn postgres() -> Self {
        let server =
            std::env::var("MILLRACE_TEST_POSTGRES").expect("set $MILLRACE_TEST_POSTGRES to a URL");
        let (server, name) =
            (server.parse().unwrap(), format!("e2e_{}", millrace_protocol::random_hex(8)));
        execute(&server, format!("CREATE DATABASE {name}")).unwrap();
        Self { postgres: Some((server, name)) }
    }

    /// Cuts PostgreSQL's connections to this database, and refuses new ones until `reopen`.
    pub fn shut_out(&self) {
        let (server, name) = self.postgres.as_ref().unwrap();
        execute(server, format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false")).unwrap();
        let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity";
        execute(server, format!("{cut} WHERE datname = '{name}'")).unwrap();
    }

    pub fn reopen(&self) {
        let (server, name) = self.postgres.as_ref().unwrap();
        execute(server, format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true")).unwrap();
    }

    pub fn url(&self) -> Option<String> {
        let (mut url, name) = self.postgres.clone()?;
        url.set_path(&name);
        Some(url.into())
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some((server, name)) = &self.postgres {
            let _ = execute(server, format!("DROP DATABASE {name} WITH (FORCE)"));
        }
    }
}

fn execute(server: &url::Url, statement: String) -> sqlx::Result<()> {
    block_on(async {
        let mut connection = PgConnection::connect(server.as_str()).await?;
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
        connection.close().await
    })
}

pub struct Server {
    pub process: Process,
    pub url: String,
    pub database: Database,
    pub site: Rc<Site>,
}

impl Server {
    pub fn start(database: Database) -> Self {
        Self::start_in(Rc::new(Site::new()), database, &[])
    }

    pub fn start_in(site: Rc<Site>, database: Database, options: &[&str]) -> Self {
        let mut process = spawn(&site, &database, "127.0.0.1:0", options);
        Self { url: process.line_after("Listening on "), process, database, site }
    }

    pub fn on_sqlite() -> Self {
        Self::start(Database::sqlite())
    }

    pub fn stop(&mut self, signal: Signal) -> Finished {
        self.process.signal(signal).finish()
    }

    /// On the same port, which another test's connection may hold for a moment.
    pub fn start_again(&mut self, options: &[&str]) {
        self.process = eventually("the server's port", || {
            let mut process =
                spawn(&self.site, &self.database, self.url.trim_start_matches("http://"), options);
            if process.try_line_after("Listening on ").is_some() {
                return Some(process);
            }
            let refused = process.finish();
            assert!(refused.stderr.contains("cannot listen"), "{refused:#?}");
            None
        });
    }

    pub fn operator(&self) -> Api {
        let token = std::fs::read_to_string(self.site.path("server/admin-token")).unwrap();
        Api { base: self.url.clone(), token: token.trim().into() }
    }

    pub fn team(&self, name: &str) -> Team {
        let created = self.operator().post("/api/v1/teams", json!({ "name": name })).ok();
        let token = created["token"].as_str().unwrap().into();
        let api = Api { base: format!("{}/api/v1/teams/{name}", self.url), token };
        Team { api, server: self.url.clone(), site: self.site.clone() }
    }

    /// The team `sales`, with one agent in its pool `main`.
    pub fn team_with_agent(&self) -> (Team, Process) {
        let team = self.team("sales");
        let agent = team.agent("sales-1", Some(&team.pool("main")));
        (team, agent)
    }
}

fn spawn(site: &Site, database: &Database, address: &str, options: &[&str]) -> Process {
    let mut command = site.command(&["server", "--data", "server", "--listen", address]);
    command.args(database.url().iter().flat_map(|url| ["--database", url])).args(options);
    site.spawn(&mut command, "")
}

/// A team's first admin.
pub struct Team {
    api: Api,
    server: String,
    site: Rc<Site>,
}

impl Deref for Team {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Team {
    /// The same admin, whose agents and commands reach the server at another URL.
    pub fn through(&self, url: String) -> Self {
        Self { api: self.api.clone(), server: url, site: self.site.clone() }
    }

    /// Creates a pool, and returns its join token.
    pub fn pool(&self, name: &str) -> String {
        self.post("/pools", json!({ "name": name })).ok()["join_token"].as_str().unwrap().into()
    }

    /// Starts an agent in a folder of its name, which its jobs see as `$AGENT`.
    pub fn agent(&self, name: &str, join_token: Option<&str>) -> Process {
        self.agent_with_slots(name, join_token, 4)
    }

    pub fn agent_with_slots(&self, name: &str, join_token: Option<&str>, slots: u32) -> Process {
        self.agent_with(name, join_token, &["--slots", &slots.to_string()])
    }

    pub fn agent_with(&self, name: &str, join_token: Option<&str>, options: &[&str]) -> Process {
        let mut command =
            self.site.command(&["agent", "--server", &self.server, "--data", name, "--name", name]);
        command.args(options);
        command.args(["--pass-env", "SITE,AGENT", "--kill-grace", "300ms"]);
        command.args(["--compile-cache", ".cache/millrace/compiled"]);
        command.env("AGENT", name).envs(join_token.map(|token| ("MILLRACE_JOIN_TOKEN", token)));
        self.site.spawn(&mut command, "")
    }

    /// Starts a client command with this admin's token.
    pub fn start_command(&self, args: &[&str], stdin: &str) -> Process {
        let mut command = self.site.command(args);
        self.site.spawn(
            command.env("MILLRACE_SERVER", &self.server).env("MILLRACE_TOKEN", &self.token),
            stdin,
        )
    }

    pub fn millrace(&self, args: &[&str]) -> Finished {
        self.start_command(args, "").finish()
    }
}
