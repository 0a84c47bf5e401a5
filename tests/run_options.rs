//! What a request or a schedule may ask of a run.

use serde_json::{Value, json};

use crate::harness::{AT_GATE, Server, eventually};

#[test]
fn a_request_skips_jobs_and_chooses_what_follows_a_failure() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let jobs = json!({
        "bad": { "run": "false" }, "slow": { "run": AT_GATE },
        "last": { "type": "echo", "needs": ["bad"] },
    });
    team.deploy(&json!({ "pool": "main", "jobs": jobs }).to_string());
    let run = team.start(json!({ "options": { "after_failure": "cancel_all" } }));
    run.ends("failed");
    assert_eq!(run.job("slow")["state"], "cancelled");

    let notify = json!({ "failed": ["ann@example.test"] });
    let run = team.start(json!({ "options": { "notify": notify, "notify_early": true } }));
    let alert = eventually("the early alert", || team.get("/alerts").items().pop());
    assert_eq!(alert["target"], "ann@example.test");
    server.site.open_gate();
    run.ends("failed");
    assert_eq!(team.get("/alerts").items().len(), 2);

    let done = team.millrace(&["start", "shop/nightly", "--skip", "bad", "--wait", "--json"]);
    assert_eq!(done.exits(0).job("last")["state"], "succeeded");
    let mistake = team.request_run(json!({ "options": { "skip": ["lats"] } })).refused(422);
    assert_has!(mistake["detail"], "did you mean `last`?");
}

#[test]
fn options_are_no_way_around_an_approval_or_a_role() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("main");
    let flow = "pool: main\njobs:\n  ask: { type: approval, with: { role: admin } }\n  pay: { type: echo, needs: [ask] }";
    team.upload(&[("nightly.flow.yaml", flow), ("old.job", "type=noop")]).ok();
    let operator = team.post("/tokens", json!({ "name": "op", "role": "operator" })).ok();
    let operator = team.with_token(&operator["token"]);
    let schedule = |flow, options: &Value| json!({ "project": "shop", "flow": flow, "cron": "0 0 1 1 *", "options": options });
    for job in ["ask", "pay"] {
        let options = json!({ "skip": [job] });
        operator.request_run(json!({ "options": options })).refused(403);
        team.post("/schedules", schedule("nightly", &options)).refused(422);
    }
    let options = json!({ "properties": { "old": { "command": "id" } } });
    operator.post("/projects/shop/flows/old/runs", json!({ "options": options })).refused(403);
    operator.post("/schedules", schedule("old", &options)).refused(403);
    team.post("/schedules", schedule("old", &options)).ok();
}

#[test]
fn a_schedule_fires_once_or_in_steps() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.deploy("pool: main\njobs: { a: { type: echo } }");
    let create =
        |more: &[&str]| team.millrace(&[&["schedule", "create", "shop/nightly"], more].concat());
    let stepped =
        create(&["--every", "3mo", "--start", "2100-01-31", "--overlap", "skip"]).exits(0);
    assert_has!(stepped.stdout, "Every 3 months from 2100-01-31T00:00:00Z");
    assert_has!(stepped.stdout, r#"{"overlap":"skip"}"#);
    assert_has!(create(&["--at", "2100-01-31T02:00"]).exits(0).stdout, "Once, at 2100-01-31T02:00");
    for (settings, cause) in [
        (json!({ "every": "1d" }), "needs a `start`"),
        (json!({ "every": "0d", "start": "2100-01-31" }), "is not a step"),
        (json!({ "at": "2001-01-01" }), "would never fire"),
        (json!({ "at": "2100-01-01", "cron": "* * * * *" }), "give one of"),
    ] {
        let mut new = settings;
        (new["project"], new["flow"]) = ("shop".into(), "nightly".into());
        assert_has!(team.post("/schedules", new).refused(422)["detail"], cause);
    }
}
