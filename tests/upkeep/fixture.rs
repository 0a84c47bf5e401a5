//! Opening a data folder of `tests/fixtures`, reading all of it and working with it.
//!
//! Beside each is `answers.json`: its credentials, and what its own release's API said of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{back_up, files_in, restored, rows_in, sweep, url_of};
use crate::harness::{Api, Database, Server, Site};

pub const PASSWORD: &str = "a long password";

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures")
}

fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path());
    let folders = Vec::from_iter(entries.filter(|path| path.is_dir()));
    let this = env!("CARGO_PKG_VERSION");
    assert!(folders.iter().any(|it| it.ends_with(this)), "make the fixture of {this}");
    folders
}

#[test]
fn the_data_folder_of_each_release_opens_whole() {
    for fixture in releases() {
        read_and_work_with(&fixture, &open(&fixture));
    }
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn the_data_folder_of_each_release_moves_whole_to_postgres() {
    for fixture in releases() {
        let mut server = open(&fixture);
        server.stop(Signal::TERM);
        let moved = restored(&back_up(&server, &[]), Database::postgres(), &["--moved"]);
        read_and_work_with(&fixture, &moved);
    }
}

/// A server on a copy of the fixture's data folder.
pub fn open(fixture: &Path) -> Server {
    let site = Site::new();
    for (name, content) in files_in(&fixture.join("data")) {
        site.write(&format!("server/{name}"), content);
    }
    Server::start_in(Rc::new(site), Database::sqlite(), &[])
}

/// JSON as it is, and anything else as text.
pub fn answer(api: &Api, path: &str) -> Value {
    let reply = api.get(path);
    let body = match reply.content_type.contains("json") {
        true => serde_json::from_slice(&reply.bytes).unwrap(),
        false => Value::from(reply.text()),
    };
    json!({ "status": reply.status, "body": body })
}

/// A later release may add members and items, and may change none.
fn is_within(then: &Value, now: &Value) -> bool {
    match (then, now) {
        (Value::Object(then), _) => then.iter().all(|(key, value)| is_within(value, &now[key])),
        (Value::Array(then), Value::Array(now)) => {
            then.iter().all(|item| now.iter().any(|other| is_within(item, other)))
        }
        _ => then == now,
    }
}

pub fn read_and_work_with(fixture: &Path, server: &Server) {
    let known: Value =
        serde_json::from_slice(&fs::read(fixture.join("answers.json")).unwrap()).unwrap();
    for (path, then) in known["answers"].as_object().unwrap() {
        let now = answer(&server.operator(), path);
        assert!(
            is_within(then, &now),
            "{}: {path} was {then:#}\nand is {now:#}",
            fixture.display()
        );
    }
    let sales = super::sales_on(server, known["token"].as_str().unwrap());
    let login = sales.post("/login", json!({ "name": "dana", "password": PASSWORD })).ok();
    let (dana, run) = (sales.with_token(&login["token"]), |name: &str| &known["runs"][name]);
    let old_agent = server.operator().with_token(&known["agent_renewal"]);
    old_agent.post("/agent/v1/renew", Value::Null).ok();
    let join_token = sales.post("/pools/main/join-token", Value::Null).ok()["join_token"].clone();
    let _agent = server.team("newcomer").agent("new-1", join_token.as_str());

    server.site.open_gate();
    let failed = dana.run(run("failed"));
    failed.api.post("/rerun", Value::Null).ok();
    failed.ends("succeeded");
    assert_eq!(server.site.read("loaded"), "3000 hunter2-secret eu jar bytes\n");
    assert_eq!(failed.log("greet", ""), "hello\n");

    let waiting = dana.run(run("waiting"));
    waiting.api.post("/jobs/ask/approve", Value::Null).ok();
    waiting.ends("succeeded");
    dana.post("/backfills/1/resume", Value::Null).ok();
    assert_eq!(dana.get("/backfills/1?wait=100s").ok()["state"], "succeeded");

    let repeat = start_once(&sales);
    assert_eq!(repeat["id"], run("succeeded")["id"]);
    let before = dana.get("/runs?flow=ticker").items().len();
    dana.post("/schedules/1/resume", Value::Null).ok();
    crate::harness::until("a tick", || dana.get("/runs?flow=ticker").items().len() > before);
    let next = dana.deploy_and_start("pool: main\njobs: { a: { type: echo } }");
    assert_eq!(next.ends("succeeded")["version"], 3);
    sweep(&sales, json!({}));
    assert_eq!(rows_in(&url_of(server), "litter"), 0);
}

pub fn start_once(team: &Api) -> Value {
    let fill = |request: reqwest::RequestBuilder| {
        request.header("idempotency-key", "once").json(&super::on("2026-03-03"))
    };
    team.send(Method::POST, "/projects/shop/flows/nightly/runs", fill).ok()
}
