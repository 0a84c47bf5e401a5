//! Which servers may share a database.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;

use super::{Replica, becomes, readiness};
use crate::harness::{Database, Server, Site};

#[test]
fn a_second_server_on_sqlite_is_refused() {
    let server = Server::on_sqlite();
    let second = server.site.millrace(&["server", "--data", "server", "--listen", "127.0.0.1:0"]);
    assert_has!(second.exits(1).stderr, "several servers need PostgreSQL");
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn a_lone_server_leads_as_soon_as_it_is_restarted() {
    let mut server = Server::start(Database::postgres());
    server.stop(Signal::KILL);
    server.start_again(&[]);
    assert_eq!(readiness(&server.url)["role"], "leader");
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn a_replica_needs_the_same_keys_and_the_same_storage() {
    let server = Server::start(Database::postgres());
    let (site, database) = (&*server.site, server.database.url().unwrap());
    let command = || Replica::command(site, "other", &database);
    let refusal = || site.spawn(&mut command(), "").finish().exits(1).stderr;
    assert_has!(refusal(), "keys.json");

    fs::copy(site.path("server/keys.json"), site.path("other/keys.json")).unwrap();
    assert_has!(refusal(), "give every server the same --storage");

    for mark in fs::read_dir(site.path("server/objects/installations")).unwrap() {
        site.write(
            &format!("other/objects/installations/{}", mark.unwrap().file_name().display()),
            "",
        );
    }
    assert_has!(refusal(), "and not a copy of it");

    let replica = Replica::start(site, command().args(["--storage", "server/objects"]));
    becomes(&replica.url, "standby");
    replica.serving(&server.operator()).get("/api/v1/teams").ok();
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn of_servers_that_start_on_an_empty_database_at_once_one_makes_the_keys() {
    let start_both = |folders: [&str; 2]| {
        let (site, database) = (Site::new(), Database::postgres());
        let url = database.url().unwrap();
        let mut both = folders.map(|data| site.spawn(&mut Replica::command(&site, data, &url), ""));
        let mut outcomes =
            both.each_mut().map(|server| match server.try_line_after("Listening on ") {
                Some(url) => readiness(&url)["role"].as_str().unwrap().to_owned(),
                None => format!("refused: {}", server.finish().stderr),
            });
        outcomes.sort();
        outcomes
    };
    assert_eq!(start_both(["shared", "shared"]), ["leader", "standby"]);
    let [founder, other] = start_both(["one", "two"]);
    assert_eq!(founder, "leader");
    assert_has!(other, "keys.json");
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn a_token_of_a_new_key_is_never_refused_during_a_takeover() {
    let mut server = Server::start(Database::postgres());
    let standby = Replica::beside(&server.site, &server.database.url().unwrap());
    becomes(&standby.url, "standby");
    let key = server.site.millrace(&["key", "add", "--data", "server"]).exits(0).stdout;
    server.operator().post(&format!("/api/v1/keys/{}/use", key.trim()), ().into()).ok();
    let (team, is_over) = (standby.serving(&server.team("sales")), AtomicBool::new(false));
    let url = standby.url.clone();
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    assert_ne!(team.get("/runs").status, 401);
                }
            });
        }
        server.process.signal(Signal::TERM);
        let waited = std::panic::catch_unwind(|| becomes(&url, "leader"));
        is_over.store(true, Ordering::Relaxed);
        waited.unwrap();
    });
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn a_standby_that_missed_a_new_key_says_so_and_leads_once_it_has_it() {
    let mut server = Server::start(Database::postgres());
    let (site, database) = (server.site.clone(), server.database.url().unwrap());
    let copy_keys =
        || site.write("other/keys.json", fs::read(site.path("server/keys.json")).unwrap());
    copy_keys();
    let mut command = Replica::command(&site, "other", &database);
    let standby = Replica::start(&site, command.args(["--storage", "server/objects"]));
    super::becomes(&standby.url, "standby");
    let key = site.millrace(&["key", "add", "--data", "server"]).exits(0).stdout;
    server.operator().post(&format!("/api/v1/keys/{}/use", key.trim()), ().into()).ok();
    let team = standby.serving(&server.team("sales"));

    server.stop(Signal::TERM);
    crate::harness::until("the standby to name the key", || {
        readiness(&standby.url).to_string().contains(&format!("need key {}", key.trim()))
    });
    copy_keys();
    super::becomes(&standby.url, "leader");
    team.get("/runs").ok();
}
