//! Looking after an installation: retention, backups, restores, and the data of other releases.

mod after_restore;
mod backup;
mod fixture;
mod fixture_making;
mod newer;
mod retention;
mod wrong_database;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::rc::Rc;

use reqwest::Method;
use serde_json::{Value, json};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};

use crate::harness::{Api, Database, Finished, Server, Site, block_on};

/// A period that everything which has ended is past.
const AT_ONCE: &str = "1ms";

fn url_of(server: &Server) -> String {
    let file = server.site.path("server/millrace.db");
    server.database.url().unwrap_or_else(|| format!("sqlite://{}", file.display()))
}

fn sql(url: &str, text: &str) -> Vec<AnyRow> {
    sqlx::any::install_default_drivers();
    block_on(async {
        let mut connection = AnyConnection::connect(url).await.unwrap();
        let rows = sqlx::raw_sql(AssertSqlSafe(text)).fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        rows
    })
}

fn rows_in(url: &str, table: &str) -> i64 {
    sql(url, &format!("SELECT count(*) FROM {table}"))[0].get(0)
}

/// By path within `folder`.
fn files_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let files =
        walkdir::WalkDir::new(folder).into_iter().flatten().filter(|it| it.path().is_file());
    let name = |path: &Path| path.strip_prefix(folder).unwrap().display().to_string();
    files.map(|file| (name(file.path()), fs::read(file.path()).unwrap())).collect()
}

fn upload(team: &Api, path: &str, body: &str) -> Value {
    team.send(Method::PUT, path, |request| request.body(body.to_owned())).ok()
}

fn sweep(team: &Api, how: Value) -> Value {
    std::thread::sleep(std::time::Duration::from_millis(3));
    team.post("/retention/sweep", how).items().remove(0)
}

/// As a backup that is under way does.
fn hold_litter(url: &str) {
    sql(url, &format!("INSERT INTO backups VALUES ('slow', {})", i64::MAX));
}

/// Runs a command on the installation of the site's server, with that server's environment.
fn on_host(site: &Site, database: &Database, args: &[&str]) -> Finished {
    let mut command = site.command(args);
    command.args(["--data", "server"]).envs(site.server_env.borrow().clone());
    command.args(database.url().iter().flat_map(|url| ["--database", url]));
    site.spawn(&mut command, "").finish()
}

/// Returns the backup's path.
fn back_up(server: &Server, options: &[&str]) -> String {
    let folder = server.site.path("backup").display().to_string();
    on_host(&server.site, &server.database, &[&["backup", &folder], options].concat()).exits(0);
    folder
}

/// A server in a site of its own.
fn restored(backup: &str, database: Database, options: &[&str]) -> Server {
    let site = Site::new();
    on_host(&site, &database, &[&["restore", backup], options].concat()).exits(0);
    Server::start_in(Rc::new(site), database, &[])
}

/// The team `sales` of another server, with the same token.
fn sales_on(server: &Server, token: &str) -> Api {
    Api { base: format!("{}/api/v1/teams/sales", server.url), token: token.into() }
}

fn on(date: &str) -> Value {
    json!({ "date": date })
}
