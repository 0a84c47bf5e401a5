//! Backups of a server at work, and what a restore refuses.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use serde_json::json;

use super::{AT_ONCE, back_up, files_in, on_host, restored, sales_on, sweep, upload};
use crate::harness::{Api, Database, Server, Site, until};

on_each_database!(a_backup_is_whole_while_jobs_run_logs_merge_and_retention_deletes);

fn counting_to(last: usize) -> String {
    format!("pool: main\njobs: {{ count: {{ run: seq {last} | tee out, artifacts: [out] }} }}")
}

fn lines_to(last: usize) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

/// Every version, log and artifact that the database lists must be there, and right.
fn assert_whole(team: &Api) {
    for version in team.get("/projects/shop/versions").items() {
        let path = format!("/projects/shop/versions/{}/content", version["version"]);
        assert_eq!(team.get(&path).status, 200, "{path}");
    }
    let runs = team.get("/runs?project=shop&state=succeeded").items();
    assert!(!runs.is_empty());
    for run in runs {
        let (expected, run) =
            (lines_to(3000 + run["version"].as_u64().unwrap() as usize), team.run(&run));
        assert!(run.log("count", "") == expected, "the log of run {}", run.id);
        assert!(run.api.get("/jobs/count/artifacts/content?path=out").text() == expected);
    }
}

fn a_backup_is_whole_while_jobs_run_logs_merge_and_retention_deletes(server: Server) {
    let (team, _agent) = server.team_with_agent();
    team.put("/retention", json!({ "runs": AT_ONCE, "versions": AT_ONCE })).ok();
    let chatter = r#"i=0; until [ -e "$SITE/gate" ]; do i=$((i+1)); echo $i; sleep 0.01; done"#;
    let flow = format!("pool: main\njobs:\n  talk:\n    run: {chatter}");
    let zip = crate::harness::zip(&[("talk.flow.yaml", &flow)]);
    team.send(reqwest::Method::PUT, "/projects/chat", |request| request.body(zip)).ok();
    let talker = team.run(&team.post("/projects/chat/flows/talk/runs", json!({})).ok());
    until("some output", || talker.log("talk", "").len() > 20);
    team.deploy_and_start(&counting_to(3001)).ends("succeeded");

    let (is_done, busy) = (AtomicBool::new(false), Api::clone(&team));
    let said_before = talker.log("talk", "");
    let backups = std::thread::scope(|scope| {
        scope.spawn(|| {
            for version in (2..200).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                busy.deploy_and_start(&counting_to(3000 + version)).ends("succeeded");
                sweep(&busy, json!({}));
            }
        });
        let backups = ["first", "second"].map(|name| {
            let folder = server.site.path(name).display().to_string();
            let made = on_host(&server.site, &server.database, &["backup", &folder]);
            server.site.open_gate();
            (folder, made)
        });
        is_done.store(true, Ordering::Relaxed);
        backups
    });
    for (folder, made) in backups {
        made.exits(0);
        let copy = restored(&folder, Database::sqlite(), &[]);
        let team = sales_on(&copy, &team.token);
        assert_whole(&team);
        let said = team.run(&json!({ "id": talker.id })).log("talk", "");
        assert!(said.starts_with(&said_before) && talker.log("talk", "").starts_with(&said));
    }
}

#[test]
fn a_damaged_backup_is_refused_by_the_name_of_the_file_and_nothing_is_made() {
    let server = Server::on_sqlite();
    upload(&server.team("sales"), "/artifacts/etl.jar", "some bytes");
    let backup = back_up(&server, &[]);
    for entry in walkdir::WalkDir::new(&backup).into_iter().flatten() {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }
    assert_has!(server.site.millrace(&["restore", &backup, "--check"]).exits(0).stdout, "is whole");
    let (site, files) = (Site::new(), files_in(backup.as_ref()));
    let artifact = files.keys().find(|name| name.contains("/artifacts/")).unwrap();
    for name in ["keys.json", "tables/teams.jsonl", artifact, "manifest.json", "SHA256SUMS"] {
        let (path, good) = (format!("{backup}/{name}"), &files[name]);
        let first_line = good.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let flipped = [&good[..5], &[good[5] ^ 1], &good[6..]].concat();
        let damages = [
            Some(&flipped[..]),
            Some(&good[..good.len() / 2]),
            Some(&good[first_line.max(1)..]),
            None,
        ];
        for damaged in damages {
            damaged
                .map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))
                .unwrap();
            assert_has!(
                on_host(&site, &Database::sqlite(), &["restore", &backup]).exits(1).stderr,
                name
            );
            assert!(!site.path("server").exists());
        }
        fs::write(&path, good).unwrap();
    }
}

#[test]
fn neither_command_overwrites_anything_or_copies_the_wrong_storage() {
    let mut server =
        Server::start_in(Rc::new(Site::new()), Database::sqlite(), &["--storage", "mount"]);
    server.team("sales");
    let refusal =
        |site: &Site, args: &[&str]| on_host(site, &Database::sqlite(), args).exits(1).stderr;
    assert_has!(refusal(&server.site, &["backup", "backup"]), "give its --storage");
    assert_has!(refusal(&server.site, &["backup", "backup", "--storage", "tmp"]), "does not hold");
    assert_has!(refusal(&server.site, &["backup", "mount/in", "--storage", "mount"]), "in storage");
    let backup = back_up(&server, &["--storage", "mount"]);
    assert_has!(refusal(&server.site, &["backup", &backup, "--storage", "mount"]), "not empty");
    server.stop(Signal::TERM);

    let installation = || ["server", "mount"].map(|it| files_in(&server.site.path(it)));
    let (before, site) = (installation(), Site::new());
    let storage = server.site.path("mount").display().to_string();
    assert_has!(refusal(&server.site, &["restore", &backup]), "give a new --data");
    assert_has!(refusal(&site, &["restore", &backup, "--storage", &storage]), "the storage holds");
    let database = super::url_of(&server);
    assert_has!(
        refusal(&site, &["restore", &backup, "--database", &database]),
        "the database holds"
    );
    assert_has!(refusal(&site, &["restore", &backup, "--moved"]), "a server was running");
    assert!(installation() == before && !site.path("server").exists());
}

#[test]
fn a_restore_that_failed_halfway_keeps_servers_out_and_can_be_repeated() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    upload(&team, "/artifacts/etl.jar", "some bytes");
    let (backup, site, database) = (back_up(&server, &[]), Site::new(), Database::sqlite());
    site.write("server/objects/plugins", "a file where a folder must go");
    assert_has!(on_host(&site, &database, &["restore", &backup]).exits(1).stderr, "cannot store");
    assert_has!(
        on_host(&site, &database, &["server", "--listen", "127.0.0.1:0"]).exits(1).stderr,
        "has not finished"
    );
    fs::remove_file(site.path("server/objects/plugins")).unwrap();
    on_host(&site, &database, &["restore", &backup]).exits(0);
    let copy = Server::start_in(Rc::new(site), database, &[]);
    assert_eq!(sales_on(&copy, &team.token).get("/artifacts/etl.jar/content").text(), "some bytes");
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES, $MILLRACE_TEST_S3 and $MILLRACE_TEST_HDFS"]
fn an_installation_moves_through_every_kind_of_database_and_storage() {
    let service = |name| std::env::var(format!("MILLRACE_TEST_{name}")).unwrap();
    let (s3, prefix) =
        (service("S3").parse::<url::Url>().unwrap(), millrace_protocol::random_hex(8));
    let mut server = Server::on_sqlite();
    let (team, agent) = server.team_with_agent();
    for version in 1..=4 {
        team.deploy_and_start(&counting_to(3000 + version)).ends("succeeded");
    }
    drop(agent);
    let mut storage = server.site.path("server/objects").display().to_string();
    for (runs, database, next) in [
        (4, Database::postgres(), format!("s3:/{}/{prefix}", s3.path())),
        (3, Database::postgres(), format!("{}/{prefix}", service("HDFS"))),
        (2, Database::sqlite(), "mount".into()),
    ] {
        server.stop(Signal::TERM);
        let (backup, site) = (back_up(&server, &["--storage", &storage]), Site::new());
        site.server_env.replace(vec![
            ("AWS_ENDPOINT_URL", s3.origin().ascii_serialization()),
            ("AWS_ACCESS_KEY_ID", s3.username().into()),
            ("AWS_SECRET_ACCESS_KEY", s3.password().unwrap().into()),
        ]);
        storage = next;
        on_host(&site, &database, &["restore", &backup, "--moved", "--storage", &storage]).exits(0);
        server = Server::start_in(Rc::new(site), database, &["--storage", &storage]);
        let team = sales_on(&server, &team.token);
        assert_eq!(team.get("/runs").items().len(), runs);
        assert_whole(&team);

        // The oldest run is made to look older than the rest.
        let stored = || team.get("/usage").ok()["storage"]["logs"].as_u64().unwrap();
        let (before, oldest) = (stored(), team.get("/runs").items().pop().unwrap());
        let year = &oldest["ended_at"].as_str().unwrap()[..4];
        let older =
            format!("replace(record, '\"{year}-', '\"2000-') WHERE run_id = {}", oldest["id"]);
        super::sql(&super::url_of(&server), &format!("UPDATE run_progress SET record = {older}"));
        team.put("/retention", json!({ "runs": "1000d" })).ok();
        assert_eq!(sweep(&team, json!({}))["removed"]["runs"]["count"], 1);
        assert!(stored() < before);
    }
}
