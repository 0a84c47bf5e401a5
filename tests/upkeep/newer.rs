//! What a newer release has written is refused, and left exactly as it is.

use std::fs;

use rustix::process::Signal;

use super::{back_up, files_in, on_host, rows_in, sql, url_of};
use crate::harness::{Database, Server, Site};

on_each_database!(a_newer_database_is_refused_with_its_folder_untouched);

const UPGRADE: &str = "INSERT INTO _sqlx_migrations \
    (version, description, success, checksum, execution_time) \
    SELECT 9999, 'later', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";

fn assert_refused_untouched(server: &Server) {
    let before = files_in(&server.site.path("server"));
    for command in
        [&["server", "--listen", "127.0.0.1:0"][..], &["backup", "backup"], &["admin-token"]]
    {
        let refusal = on_host(&server.site, &server.database, command).exits(1).stderr;
        assert_has!(refusal, "written by a newer Millrace");
        assert!(files_in(&server.site.path("server")) == before, "{command:?} changed a file");
    }
    assert!(!server.site.path("backup").exists());
}

fn a_newer_database_is_refused_with_its_folder_untouched(mut server: Server) {
    let url = url_of(&server);
    server.team("sales");
    sql(&url, UPGRADE);
    // After a kill, SQLite has the newer schema only in its write-ahead log.
    server.stop(Signal::KILL);
    server.site.write("server/scratch/upload", "half of it");
    assert_refused_untouched(&server);
    assert_eq!(rows_in(&url, "lease WHERE epoch = 1"), 1);
    assert!(!server.site.path("server/millrace.db-wal").exists());
    assert_refused_untouched(&server);
}

#[test]
fn a_newer_backup_is_refused_whatever_it_holds() {
    let server = Server::on_sqlite();
    let (backup, site) = (back_up(&server, &[]), Site::new());
    fs::write(format!("{backup}/manifest.json"), r#"{"schema": 9999}"#).unwrap();
    let refusal = on_host(&site, &Database::sqlite(), &["restore", &backup]).exits(1).stderr;
    assert_has!(refusal, "written by a newer Millrace");
    assert!(!site.path("server").exists());
}

#[test]
fn an_agent_leaves_a_newer_agents_folder_alone() {
    let server = Server::on_sqlite();
    let (team, mut agent) = server.team_with_agent();
    team.deploy_and_start("pool: main\njobs: { a: { type: echo } }").ends("succeeded");
    agent.signal(Signal::TERM).finish();
    assert_eq!(server.site.read("sales-1/format"), "1\n");
    server.site.write("sales-1/format", "9999\n");
    let before = files_in(&server.site.path("sales-1"));
    assert_has!(
        team.agent("sales-1", None).finish().exits(1).stderr,
        "written by a newer Millrace"
    );
    assert!(files_in(&server.site.path("sales-1")) == before);
}
