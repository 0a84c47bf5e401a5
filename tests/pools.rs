//! A job runs in the pool that it names, and nowhere else.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Server, until, zip};

on_each_database!(
    two_teams_run_only_on_their_own_agents,
    a_run_with_no_pool_is_refused,
    a_pool_with_no_agent_waits_and_says_so,
    a_job_names_its_own_pool_over_the_request_and_the_flow,
    another_teams_pool_is_refused_until_granted,
    use_executor_holds_across_a_restart,
);

const WHERE: &str = "jobs: { where: { run: echo $AGENT } }";

fn two_teams_run_only_on_their_own_agents(server: Server) {
    let teams = ["sales", "finance"].map(|name| {
        let team = server.team(name);
        let agent = team.agent(name, Some(&team.pool("main")));
        team.deploy(&format!("pool: main\n{WHERE}"));
        (name, team, agent)
    });
    let runs: Vec<_> = teams
        .iter()
        .cycle()
        .take(12)
        .map(|(name, team, _)| (name, team.start(json!({}))))
        .collect();
    for (name, run) in runs {
        run.ends("succeeded");
        assert_eq!(run.log("where", ""), format!("{name}\n"));
    }
}

fn a_run_with_no_pool_is_refused(server: Server) {
    let (team, _agent) = server.team_with_agent();
    team.deploy(WHERE);
    assert_has!(team.request_run(json!({})).refused(422)["detail"], "pool");
    assert_has!(team.request_run(json!({ "pool": "mian" })).refused(422)["detail"], "mian");
    assert!(team.get("/runs").items().is_empty());

    team.send(Method::PATCH, "", |request| request.json(&json!({ "default_pool": "main" }))).ok();
    team.start(json!({})).ends("succeeded");
}

fn a_pool_with_no_agent_waits_and_says_so(server: Server) {
    let (team, _agent) = server.team_with_agent();
    let join_token = team.pool("empty");
    let waiting = team.deploy_and_start(&format!("pool: empty\n{WHERE}"));
    // A later run comes and goes on the other pool, whose agent is therefore free and listening.
    team.start(json!({ "pool": "main" })).ends("succeeded");
    let job = waiting.job("where");
    assert_eq!((&job["state"], &job["attempts"]), (&json!("queued"), &json!(0)));
    assert_has!(job["why"], "empty");
    assert_has!(job["why"], "agent");
    assert_has!(
        team.millrace(&["why", &waiting.id.to_string()]).exits(0).stdout,
        job["why"].as_str().unwrap()
    );

    let _late = team.agent("late", Some(&join_token));
    waiting.ends("succeeded");
    assert_eq!(waiting.log("where", ""), "late\n");
}

fn a_job_names_its_own_pool_over_the_request_and_the_flow(server: Server) {
    let (team, _agent) = server.team_with_agent();
    let _other = team.agent("gpu-1", Some(&team.pool("gpu")));
    team.pool("unused");
    team.deploy("pool: unused\njobs: { plain: { run: echo $AGENT }, pinned: { pool: gpu, run: echo $AGENT } }");
    let run = team.start(json!({ "pool": "main" }));
    run.ends("succeeded");
    assert_eq!([run.log("plain", ""), run.log("pinned", "")], ["sales-1\n", "gpu-1\n"]);
}

fn another_teams_pool_is_refused_until_granted(server: Server) {
    let (owner, _agent) = server.team_with_agent();
    let guest = server.team("finance");
    guest.deploy("jobs: { sandboxed: { type: echo, with: { n: 1 } } }");
    let request = json!({ "pool": "sales/main" });
    guest.request_run(request.clone()).refused(422);
    guest.request_run(json!({ "pool": "main" })).refused(422);
    for flow in [
        "pool: sales/main\njobs: { a: { type: echo } }",
        "jobs: { a: { type: echo, pool: sales/main } }",
    ] {
        let other = zip(&[("nightly.flow.yaml", flow)]);
        let mut reply = guest.send(Method::PUT, "/projects/other", |it| it.body(other));
        if reply.status == 200 {
            reply = guest.post("/projects/other/flows/nightly/runs", Value::Null);
        }
        assert_has!(reply.refused(422), "has not been granted");
    }
    assert!(guest.get("/runs").items().is_empty());

    owner.put("/pools/main/grants/finance", Value::Null).ok();
    let run = guest.start(request.clone());
    run.ends("succeeded");
    assert_eq!(run.job("sandboxed")["agent"], "sales-1");

    owner.delete("/pools/main/grants/finance").ok();
    guest.request_run(request).refused(422);
}

#[test]
fn an_operator_cannot_send_the_teams_secrets_to_a_pool_that_nobody_chose() {
    let server = Server::on_sqlite();
    let (team, stranger) = (server.team("sales"), server.team("finance"));
    team.pool("main");
    stranger.pool("trap");
    stranger.put("/pools/trap/grants/sales", Value::Null).ok();
    team.upload(&[("nightly.job", "type=noop"), ("useExecutor.properties", "useExecutor=main")])
        .ok();
    let issued = team.post("/tokens", json!({ "name": "night", "role": "operator" })).ok();
    let operator = team.with_token(&issued["token"]);
    let ways = |pool: &str| {
        let (params, day) = (json!({ "useExecutor": pool }), "2025-01-01");
        let of_flow = |mut body: Value| {
            (body["project"], body["flow"]) = ("shop".into(), "nightly".into());
            body
        };
        let backfill = json!({ "start": day, "end": day, "params": params });
        let replies = [
            operator.request_run(json!({ "pool": pool })),
            operator.request_run(json!({ "params": params })),
            operator.post("/schedules", of_flow(json!({ "cron": "0 0 1 1 *", "params": params }))),
            operator.post("/backfills", of_flow(backfill)),
        ];
        replies.map(|reply| reply.status)
    };
    assert_eq!([ways("main"), ways("finance/trap")], [[201; 4], [403; 4]]);
    let schedule = format!("/schedules/{}", team.get("/schedules").items()[0]["id"]);
    let change = json!({ "params": { "useExecutor": "finance/trap" } });
    operator.send(Method::PATCH, &schedule, |request| request.json(&change)).refused(403);
    team.put("/project-pools/shop", json!({ "pools": ["main", "finance/trap"] })).ok();
    assert_eq!(ways("finance/trap"), [201; 4]);
}

fn use_executor_holds_across_a_restart(mut server: Server) {
    let (team, _agent) = server.team_with_agent();
    let pool = team.post("/pools", json!({ "name": "etl", "aliases": ["7"] })).ok();
    let _pinned = team.agent("etl-1", pool["join_token"].as_str());
    let job = "type=command\ncommand=sh -c 'echo $AGENT'\n";
    team.upload(&[("nightly.job", job), ("useExecutor.properties", "useExecutor=7\n")]).ok();
    until("the agent to join", || team.get("/pools/etl").ok()["slots"] == 4);
    let ran_on = |request| {
        let run = team.start(request);
        run.ends("succeeded");
        run.log("nightly", "")
    };
    assert_eq!(ran_on(json!({})), "etl-1\n");

    server.stop(Signal::TERM).exits(0);
    server.start_again(&[]);
    assert_eq!(ran_on(json!({})), "etl-1\n");
    assert_eq!(ran_on(json!({ "params": { "useExecutor": "main" } })), "sales-1\n");
    assert_eq!(ran_on(json!({})), "etl-1\n");
}
