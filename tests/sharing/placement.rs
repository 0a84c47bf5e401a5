//! Labels, pressure, drain and hold, a project's pools, and a pool for every team.

use serde_json::{Value, json};

use super::as_operator;
use crate::harness::{Api, Run, Server, until};

fn says(run: &Run, job: &str, reason: &str) {
    until(reason, || run.job(job)["why"].as_str().is_some_and(|why| why.contains(reason)));
}

fn actions(team: &Api) -> Vec<Value> {
    team.get("/audit").items().iter().map(|entry| entry["action"].clone()).collect()
}

#[test]
fn a_job_waits_for_an_agent_with_its_labels_but_runs_locally_without() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let token = team.pool("main");
    let _plain = team.agent("plain", Some(&token));
    let flow = "pool: main\nlabels: [gpu]\njobs: { a: { run: echo $AGENT }, b: { type: echo, labels: [] } }";
    let run = team.deploy_and_start(flow);
    run.job_becomes("b", "succeeded");
    says(&run, "a", "no agent connected that has the label `gpu`");
    let _gpu = team.agent_with("gpu-1", Some(&token), &["--label", "gpu,ssd"]);
    run.ends("succeeded");
    assert_eq!(run.log("a", ""), "gpu-1\n");
    assert_has!(team.millrace(&["pool", "show", "main"]).exits(0).stdout, "gpu, ssd");

    server.site.write("project/nightly.flow.yaml", flow.replace("$AGENT", "here"));
    server.site.millrace(&["run", "project"]).exits(0);
}

#[test]
fn an_agent_short_of_memory_takes_nothing_and_says_why() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let token = team.pool("main");
    let _short = team.agent_with("short", Some(&token), &["--memory-reserve", "900TiB"]);
    let run = team.deploy_and_start("pool: main\njobs: { a: { type: echo } }");
    says(&run, "a", "MiB of memory is free");
    assert_has!(
        team.millrace(&["pool", "show", "main"]).exits(0).stdout,
        "takes no work: less than"
    );
    assert!(team.get("/pools/main").ok()["agents"][0]["load"]["free_memory"].as_u64() > Some(0));
    let _roomy = team.agent("roomy", Some(&token));
    run.ends("succeeded");
    assert_eq!(run.job("a")["agent"], "roomy");
}

#[test]
fn hold_and_drain_are_audited_and_undone() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    team.deploy_and_start("pool: main\njobs: { a: { type: echo } }").ends("succeeded");
    team.millrace(&["pool", "hold", "main"]).exits(0);
    let run = team.start(json!({}));
    says(&run, "a", "pool `main` is held");
    let drained = team.millrace(&["pool", "drain", "main", "--agent", "sales-1"]).exits(0);
    assert_has!(drained.stdout, "drained");
    assert_has!(
        team.millrace(&["pool", "drain", "main", "--agent", "sales-2"]).exits(1).stderr,
        "sales-1"
    );
    team.millrace(&["pool", "resume", "main"]).exits(0);
    says(&run, "a", "is draining");
    team.millrace(&["pool", "resume", "main", "--agent", "sales-1"]).exits(0);
    run.ends("succeeded");
    for action in ["pool.hold", "agent.drain", "pool.resume", "agent.resume"] {
        assert!(actions(&team).contains(&json!(action)), "{action}");
    }
}

#[test]
fn a_project_keeps_to_its_pools_at_deploy_and_at_start() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("adhoc");
    team.post("/pools", json!({ "name": "prod", "aliases": ["7"] })).ok();
    team.millrace(&["pool", "restrict", "shop", "adhoc"]).exits(0);
    let flow = "pool: adhoc\njobs:\n  a: { type: echo }\n  b: { type: echo, pool: '7' }";
    let refusal = team.upload(&[("nightly.flow.yaml", flow)]).refused(422);
    assert_has!(
        refusal["detail"],
        "nightly.flow.yaml:4: error: project `shop` may not use pool `prod`"
    );

    team.deploy_and_start("pool: adhoc\njobs: { a: { type: echo } }");
    assert_has!(team.request_run(json!({ "pool": "prod" })).refused(422)["detail"], "[adhoc]");
    assert_has!(team.millrace(&["pool", "restrictions"]).exits(0).stdout, "shop     adhoc");
    team.millrace(&["pool", "unrestrict", "shop"]).exits(0);
    team.start(json!({ "pool": "prod" }));
}

#[test]
fn a_team_with_no_hosts_runs_sandboxed_jobs_on_the_operators_pool() {
    let server = Server::on_sqlite();
    let (owner, _agent) = server.team_with_agent();
    owner.put("/pools/main/everyone", Value::Null).refused(403);
    as_operator(&server, &["--team", "sales", "pool", "grant", "main", "--everyone"], &[]).exits(0);

    let guest = server.team("newcomer");
    guest.deploy("jobs: { sandboxed: { type: echo }, process: { run: id } }");
    guest.request_run(json!({})).refused(422);
    let run = guest.start(json!({ "pool": "sales/main" }));
    run.ends("failed");
    assert_eq!(run.job("sandboxed")["state"], "succeeded");
    assert_has!(run.job("process")["why"], "only fully sandboxed job types");
    assert_eq!(guest.get("/pools").items()[0]["agents"], json!([]));

    as_operator(&server, &["--team", "sales", "pool", "revoke", "main", "--everyone"], &[])
        .exits(0);
    guest.request_run(json!({ "pool": "sales/main" })).refused(422);
}

#[test]
fn asking_for_more_slots_than_the_pool_has_is_told_with_both_numbers() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let _agent = team.agent_with_slots("small", Some(&team.pool("main")), 2);
    until("the agent to join", || team.get("/pools/main").ok()["slots"] == 2);
    let flow = "pool: main\njobs: { a: { type: echo, for_each: [1, 2, 3, 4], max_parallel: 4 } }";
    assert_has!(
        team.deploy(flow)["diagnostics"][0]["message"],
        "is 4, but pool `main` has 2 slots"
    );
    team.start(json!({})).ends("succeeded");
}
