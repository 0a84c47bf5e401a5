use std::time::{Duration, Instant};

use base64::Engine;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{AT_GATE, Api, Database, Reply, Server, Site, until};

const LIFETIME: [&str; 2] = ["--credential-lifetime", "1s"];

fn expiry(token: &str) -> i64 {
    let claims = base64::prelude::BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap());
    serde_json::from_slice::<Value>(&claims.unwrap()).unwrap()["exp"].as_i64().unwrap()
}

fn wait_for_expiry(token: &str) {
    until("a token to expire", || jiff::Timestamp::now().as_second() > expiry(token));
}

/// What the agent saved when it joined.
fn membership(server: &Server) -> Value {
    let saved = std::fs::read(server.site.path("sales-1/credential")).unwrap();
    serde_json::from_slice::<Value>(&saved).unwrap()["joined"].take()
}

fn as_agent(server: &Server, token: &Value) -> Api {
    Api { base: format!("{}/agent/v1", server.url), token: token.as_str().unwrap().into() }
}

fn renew(server: &Server, membership: &Value) -> Reply {
    as_agent(server, &membership["renewal"]).post("/renew", Value::Null)
}

#[test]
fn a_job_outlasts_twenty_credentials_and_an_outage_across_an_expiry() {
    let mut server = Server::on_sqlite();
    server.stop(Signal::TERM);
    server.start_again(&LIFETIME);
    let (team, mut agent) = server.team_with_agent();
    let count = r#"n=0; until [ -e "$SITE/gate" ]; do echo $((n += 1)); sleep 0.2; done; echo end"#;
    let run = team.deploy_and_start(&format!("pool: main\njobs: {{ a: {{ run: '{count}' }} }}"));
    run.job_becomes("a", "running");
    let began = Instant::now();

    let saved = membership(&server);
    let newest = renew(&server, &saved).ok()["credential"].clone();
    server.stop(Signal::KILL);
    wait_for_expiry(newest.as_str().unwrap());
    server.start_again(&LIFETIME);
    let stale = as_agent(&server, &newest).post("/sync", Value::Null).refused(401);
    assert_has!(stale["detail"], "expired");

    until("twenty lifetimes to pass", || began.elapsed() > Duration::from_secs(20));
    server.site.open_gate();
    run.ends("succeeded");
    assert_eq!(run.job("a")["attempts"], 1);
    let log = run.log("a", "");
    let numbers: String = (1..log.lines().count()).map(|n| format!("{n}\n")).collect();
    assert_eq!(log, numbers + "end\n");
    assert!(team.get("/audit?refused=true").items().is_empty());

    team.delete(&format!("/pools/main/agents/{}", saved["agent"].as_str().unwrap())).ok();
    renew(&server, &saved).refused(401);
    assert_has!(agent.finish().exits(1).stderr, "no longer knows this agent");
}

#[test]
fn a_job_that_was_queued_for_longer_than_a_credential_lives_starts_normally() {
    let server = Server::start_in(Site::new().into(), Database::sqlite(), &LIFETIME);
    let (team, _agent) = server.team_with_agent();
    team.deploy_and_start("pool: main\njobs: { a: { type: echo } }").ends("succeeded");
    team.millrace(&["pool", "hold", "main"]).exits(0);
    let run = team.deploy_and_start("pool: main\njobs: { a: { run: seq 9000 } }");

    // None that was issued before the job was queued outlives this one.
    let newest = renew(&server, &membership(&server)).ok();
    wait_for_expiry(newest["credential"].as_str().unwrap());
    assert_eq!(run.job("a")["state"], "queued");
    team.millrace(&["pool", "resume", "main"]).exits(0);
    run.ends("succeeded");
    assert_eq!(run.job("a")["attempts"], 1);
    assert_eq!(run.log("a", "").lines().count(), 9000);
}

#[test]
fn an_expired_or_replaced_join_token_admits_nobody_and_evicts_nobody() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let first = team.pool("main");
    let _joined = team.agent("early", Some(&first));
    let run = team.deploy_and_start(&format!("pool: main\njobs: {{ a: {{ run: '{AT_GATE}' }} }}"));
    run.job_becomes("a", "running");

    let brief =
        team.millrace(&["pool", "join-token", "main", "--expires-in", "1s"]).exits(0).stdout;
    assert_has!(team.agent("a", Some(&first)).finish().exits(1).stderr, "was replaced");
    wait_for_expiry(brief.trim());
    assert_has!(team.agent("b", Some(&brief)).finish().exits(1).stderr, "has expired");
    team.post("/pools/main/join-token", json!({ "expires_in": "soon" })).refused(422);
    server.site.open_gate();
    run.ends("succeeded");
    let joins = team.get("/audit?action=agent.join&source=127.0.0.1").items();
    assert_eq!(
        Vec::from_iter(joins.iter().map(|it| it["refused"].is_null())),
        [false, false, true]
    );
}
