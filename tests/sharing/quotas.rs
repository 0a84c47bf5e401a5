//! Quotas and usage.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::as_operator;
use crate::harness::{Api, Server, block_on, until};

on_each_database!(usage_is_reported_to_the_team_and_the_operator);

fn set(server: &Server, options: &[&str]) {
    as_operator(server, &[&["--team", "sales", "quota", "set"], options].concat(), &[]).exits(0);
}

fn refusal_is_audited(server: &Server, text: &str) {
    until("the refusal in the audit trail", || {
        let entries = server.operator().get("/api/v1/teams/sales/audit").items();
        entries.iter().any(|entry| entry["refused"].to_string().contains(text))
    });
}

#[test]
fn only_the_operator_sets_quotas_and_a_run_over_one_is_refused() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("main");
    team.put("/quotas", json!({ "queued_runs": 9 })).refused(403);
    server.operator().put("/api/v1/teams/nobody/quotas", json!({})).refused(404);
    set(&server, &["--queued-runs", "1"]);
    set(&server, &["--running-jobs", "3"]);
    team.deploy_and_start("pool: main\njobs: { a: { type: echo } }");
    assert_has!(team.request_run(json!({})).refused(409)["detail"], "quota of 1 queued runs");
    refusal_is_audited(&server, "quota of 1 queued runs");
    assert_eq!(team.get("/quotas").ok()["queued_runs"], 1);

    as_operator(&server, &["--team", "sales", "quota", "unset", "queued-runs"], &[]).exits(0);
    team.start(json!({}));
    assert_eq!(team.get("/quotas").ok()["quotas"]["running_jobs"], 3);
}

#[test]
fn an_upload_past_the_storage_quota_is_refused_until_there_is_room() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    set(&server, &["--storage", "10kB"]);
    let upload = |name: &str, bytes| {
        team.send(Method::PUT, &format!("/artifacts/{name}"), |it| it.body(name.repeat(bytes)))
    };
    let project = [("nightly.flow.yaml", "jobs: { a: { type: echo } }")];
    upload("a", 10_000).ok();
    upload("a", 10_000).ok();
    assert_has!(upload("b", 1).refused(409)["detail"], "storage quota of 10000");
    team.upload(&project).refused(409);
    let plugin = |it: reqwest::RequestBuilder| it.body("version: 1.0.0\nrun: [ls]");
    team.send(Method::PUT, "/plugins/list", plugin).refused(409);
    refusal_is_audited(&server, "storage quota");
    team.delete("/artifacts/a").ok();
    team.upload(&project).ok();
}

#[test]
fn requests_past_the_rate_are_told_when_to_return_and_agents_go_on() {
    let mut server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let other = server.team("finance");
    team.deploy("pool: main\njobs: { a: { run: echo } }");
    set(&server, &["--requests-per-minute", "1"]);
    server.stop(Signal::TERM).exits(0);
    server.start_again(&[]);
    team.get("/runs").ok();
    let wait = block_on(async {
        let client = millrace_protocol::client::http_builder().build().unwrap();
        let request = client.get(format!("{}/runs", team.base)).bearer_auth(&team.token);
        let answer = request.send().await.unwrap();
        assert_eq!(answer.status(), 429);
        answer.headers()["retry-after"].to_str().unwrap().parse::<u32>().unwrap()
    });
    assert!((1..=61).contains(&wait));
    refusal_is_audited(&server, "1 requests a minute");
    other.get("/runs").ok();
    let operator: Api = team.with_token(&json!(server.operator().token));
    operator.start(json!({})).ends("succeeded");
    operator.put("/quotas", json!({})).ok();
    team.get("/runs").ok();
}

fn usage_is_reported_to_the_team_and_the_operator(server: Server) {
    let (team, _agent) = server.team_with_agent();
    server.team("finance");
    let flow = "pool: main\njobs: { a: { run: sleep 0.1; seq 5000 }, b: { type: echo } }";
    team.deploy_and_start(flow).ends("succeeded");
    let usage = team.get("/usage").ok();
    let sum = |key| {
        usage["days"].as_array().unwrap().iter().map(|it| it[key].as_f64().unwrap()).sum::<f64>()
    };
    assert_eq!((sum("runs"), sum("jobs"), &usage["days"][0]["pool"]), (1.0, 2.0, &json!("main")));
    assert!(sum("slot_seconds") >= 0.1, "{usage}");
    assert!(
        usage["storage"]["projects"].as_u64() > Some(0)
            && usage["storage"]["logs"].as_u64() > Some(0)
    );
    assert_eq!(team.get("/usage?end=2020-01-01").ok()["days"], json!([]));
    team.get("/usage?start=2020-01-02&end=2020-01-01").refused(422);
    assert_has!(team.millrace(&["usage"]).exits(0).stdout, "SLOT SECONDS");

    let all: Value =
        serde_json::from_str(&as_operator(&server, &["usage", "--json"], &[]).exits(0).stdout)
            .unwrap();
    assert_eq!((&all[0]["days"], &all[1]["days"]), (&json!([]), &usage["days"]));
    server.operator().with_token(&json!(team.token)).get("/api/v1/usage").refused(403);
}
