//! Without its database or its disk a server says so, stays quiet, and recovers by itself.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::{Replica, becomes, readiness};
use crate::harness::{AT_GATE, Api, Database, Server, Site, until};

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn while_the_database_is_away_jobs_go_on_and_the_log_stays_small() {
    let mut server = Server::start(Database::postgres());
    let (team, _agent) = server.team_with_agent();
    let run = team
        .deploy_and_start(&format!("pool: main\njobs: {{ a: {{ run: 'echo on; {AT_GATE}' }} }}"));
    run.log_becomes("a", "on\n");

    server.database.shut_out();
    server.site.open_gate();
    until("the server to give up the lead", || readiness(&server.url)["role"] == "standby");
    assert_has!(server.operator().get("/readyz").refused(503)["database"], "unavailable");
    for _ in 0..200 {
        team.request_run(json!({})).refused(503);
    }
    server.database.reopen();
    becomes(&server.url, "leader");
    run.ends("succeeded");
    assert_eq!(run.job("a")["attempts"], 1);
    let log = server.stop(Signal::TERM).exits(0).stderr;
    assert!(log.lines().count() < 15, "{log}");
}

/// A small file system, for as long as this lives.
struct Disk(PathBuf);

impl Disk {
    fn mount(path: PathBuf) -> Self {
        std::fs::create_dir(&path).unwrap();
        let mut mount = Command::new("mount");
        assert!(
            mount
                .args(["-t", "tmpfs", "-o", "size=48m", "tmpfs"])
                .arg(&path)
                .status()
                .unwrap()
                .success()
        );
        Self(path)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn on_a_full_disk_writes_are_refused_until_there_is_room_and_nothing_is_lost() {
    let site = Site::new();
    let _disk = Disk::mount(site.path("disk"));
    let mut command = site.command(&["server", "--data", "disk", "--listen", "127.0.0.1:0"]);
    let mut server = Replica::start(&site, &mut command);
    let operator =
        Api { base: server.url.clone(), token: site.read("disk/admin-token").trim().into() };
    let create = |name: &str| operator.post("/api/v1/teams", json!({ "name": name }));
    let team = operator.with_token(&create("before").ok()["token"]);
    let team = Api { base: format!("{}/api/v1/teams/before", server.url), ..team };

    let mut filler = std::fs::File::create(site.path("disk/filler")).unwrap();
    while filler.write_all(&[1; 4096]).is_ok() {}
    for _ in 0..50 {
        assert_has!(create("during").refused(503)["detail"], "disk is full");
        team.upload(&[("nightly.flow.yaml", "jobs: { a: { type: echo } }")]).refused(503);
    }
    assert_has!(operator.get("/readyz").refused(503)["disk"], "full");

    filler.set_len(0).unwrap();
    becomes(&server.url, "leader");
    create("later").ok();
    let teams = operator.get("/api/v1/teams").items();
    assert_eq!(Vec::from_iter(teams.iter().map(|team| &team["name"])), ["before", "later"]);
    let log = server.process.signal(Signal::TERM).finish().exits(0).stderr;
    assert!(log.lines().count() < 15, "{log}");
}
