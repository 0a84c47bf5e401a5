use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Api, Reply, Server, Team, zip};

on_each_database!(
    a_limited_token_finds_nothing_of_other_projects,
    a_limited_token_cannot_reach_out_through_flows
);

const FLOW: &str = "pool: main\nschedule: { cron: '0 0 1 1 *' }\njobs: { a: { type: echo } }";

fn deploy(caller: &Api, project: &str, flow: &str) -> Reply {
    let files = zip(&[("nightly.flow.yaml", flow)]);
    caller.send(Method::PUT, &format!("/projects/{project}"), |request| request.body(files))
}

fn limited_to_shop(team: &Team) -> Api {
    let create = ["token", "create", "ci", "--role", "admin", "--project", "shop"];
    team.with_token(&json!(team.millrace(&create).exits(0).stdout.trim()))
}

fn backfill(project: &str) -> Value {
    json!({ "project": project, "flow": "nightly", "start": "2025-01-01", "end": "2025-01-01" })
}

fn a_limited_token_finds_nothing_of_other_projects(server: Server) {
    let team = server.team("sales");
    team.pool("main");
    let ci = limited_to_shop(&team);
    deploy(&ci, "shop", FLOW).ok();
    let own = ci.start(json!({}));
    ci.post("/backfills", backfill("shop")).ok();
    deploy(&team, "shops", FLOW).ok();
    let run = team.post("/projects/shops/flows/nightly/runs", json!({})).ok()["id"].clone();
    let schedule = team.get("/schedules?project=shops").items()[0]["id"].clone();
    let filled = [(); 3].map(|()| team.post("/backfills", backfill("shops")).ok()["id"].clone());

    for list in ["/projects", "/runs", "/schedules", "/backfills?limit=1"] {
        let items = ci.get(list).items();
        assert!(!items.is_empty() && !Value::from(items).to_string().contains("shops"), "{list}");
    }
    let hidden = [
        (
            "runs",
            run.to_string(),
            "GET,GET /jobs,GET /jobs/a/log,GET /why,POST /cancel,POST /rerun",
        ),
        ("schedules", schedule.to_string(), "GET,GET /missed,POST /pause,DELETE"),
        ("backfills", filled[0].to_string(), "GET,GET /cells,POST /cancel"),
        ("projects", "shops".into(), "GET,PUT,DELETE,POST /flows/nightly/runs"),
    ];
    for (kind, id, calls) in hidden {
        for (method, rest) in calls.split(',').map(|it| it.split_once(' ').unwrap_or((it, ""))) {
            let [theirs, unknown] = [&id, "987654"].map(|id| {
                let path = format!("/{kind}/{id}{rest}");
                let problem = ci.send(method.parse().unwrap(), &path, |it| it).refused(404);
                problem["detail"].to_string().replace(id, "ID")
            });
            assert_eq!(theirs, unknown);
        }
    }
    ci.post("/backfills", backfill("shops")).refused(404);
    let schedule = json!({ "project": "shops", "flow": "nightly", "cron": "0 0 2 2 *" });
    ci.post("/schedules", schedule).refused(404);
    for team_wide in ["/vars", "/secrets", "/pools", "/users", "/tokens", "/audit", "/alerts"] {
        ci.get(team_wide).refused(404);
    }
    ci.put("/secrets/key", json!({ "value": "a secret value" })).refused(404);
    ci.post("/tokens", json!({ "name": "wider", "role": "admin" })).refused(404);
    team.post("/tokens", json!({ "name": "ci", "role": "admin", "projects": [] })).refused(422);

    ci.post("/runs/bulk", json!({ "action": "cancel" })).ok();
    own.ends("cancelled");
    assert_eq!(team.get(&format!("/runs/{run}")).ok()["ended_at"], Value::Null);
}

fn a_limited_token_cannot_reach_out_through_flows(server: Server) {
    let team = server.team("sales");
    team.pool("main");
    let ci = limited_to_shop(&team);
    let caller = "pool: main\njobs: { a: { type: flow, with: { flow: payroll/nightly } } }";
    deploy(&team, "payroll", FLOW).ok();
    assert_has!(deploy(&ci, "shop", caller).refused(422)["detail"], "outside the projects");

    deploy(&team, "shop", caller).ok();
    let parent = ci.start(json!({}));
    let child =
        crate::harness::eventually("the child", || team.get("/runs?project=payroll").items().pop());
    ci.get(&format!("/runs/{}", child["id"])).refused(404);
    assert!(!parent.api.get("/why").ok()["blockers"].to_string().contains("payroll"));

    deploy(&ci, "shop", FLOW).ok();
    let follower = "pool: main\nstart_on: [{ flow: shop/nightly }]\njobs: { a: { type: echo } }";
    deploy(&team, "payroll", follower).ok();
    let mut request = backfill("shop");
    (request["downstream"], request["dry_run"]) = (true.into(), true.into());
    let flows = |caller: &Api| caller.post("/backfills", request.clone()).ok()["flows"].to_string();
    assert!(flows(&team).contains("payroll") && !flows(&ci).contains("payroll"));
}
