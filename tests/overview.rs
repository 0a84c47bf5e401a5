//! The commands that someone on call looks around with, and the hints on the way to a repair.

use serde_json::json;

use crate::harness::{Server, Site};

on_each_database!(a_failure_needs_attention_until_its_date_has_succeeded);

fn a_failure_needs_attention_until_its_date_has_succeeded(server: Server) {
    let (team, _agent) = server.team_with_agent();
    team.deploy(
        "pool: main\nparams: { part: { default: a } }\njobs: { a: { run: 'test -e $SITE/gate' } }",
    );
    let start = |date, part| team.start(json!({ "date": date, "params": { "part": part } }));
    let failures = || team.get("/overview").ok()["failed"].as_array().unwrap().len();
    start("2025-03-01", "a").ends("failed");
    server.site.open_gate();
    start("2025-03-02", "a").ends("succeeded");
    start("2025-03-01", "b").ends("succeeded");
    assert_eq!(failures(), 1);
    start("2025-03-01", "a").ends("succeeded");
    assert_eq!(failures(), 0);
}

#[test]
fn a_failure_shows_in_the_overview_the_flows_and_the_grid() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let says = |args: &[&str]| team.millrace(args).exits(0).stdout;
    assert_eq!(says(&["overview"]), "Nothing needs attention.\n");
    assert_eq!(says(&["flows"]), "No flows.\n");

    let flow = "pool: main\nowner: ann\nschedule: { at: '2999-01-01T00:00:00Z' }\n\
        params: { code: { default: '0' } }\n\
        jobs:\n  抽取: { run: 'exit {{ params.code }}' }\n  load: { needs: [抽取], type: noop }\n";
    server.site.write("shop/nightly.flow.yaml", flow);
    assert_has!(says(&["deploy", "shop", "--paused"]), "1 paused schedule");
    assert_has!(says(&["deploy", "shop"]), "The next run is of nightly, at 2999-01-01T00:00:00Z");
    says(&["start", "shop", "--wait"]);
    let failed = team.millrace(&["start", "shop", "--param", "code=3", "--wait"]).exits(1);
    assert_has!(failed.stderr, "millrace rerun 2");
    assert_has!(says(&["why", "2"]), "millrace rerun 2");
    assert_has!(team.millrace(&["logs", "2"]).exits(0).stderr, "millrace why 2");

    let overview = says(&["overview"]);
    assert_has!(overview, "`抽取` failed");
    assert_has!(overview, "2999-01-01T00:00:00Z  shop/nightly");
    assert_has!(says(&["flows", "shop"]), "shop/nightly  #X       2       failed  2999-01-01");
    assert_eq!(says(&["flows", "--search", "nobody"]), "No flows.\n");
    assert_has!(says(&["grid", "shop"]), "RUN   1 2\n抽取  # X\nload  # !\n");
    assert_has!(says(&["grid", "shop/nightly", "--limit", "1"]), "抽取  # X\n… and more jobs");

    assert_has!(says(&["project", "sources", "shop"]), "nightly.flow.yaml");
    assert_eq!(says(&["project", "sources", "shop", "nightly.flow.yaml"]), flow);
    let mistyped = team.millrace(&["project", "sources", "shop", "nightly.flow.yml"]).exits(1);
    assert_has!(mistyped.stderr, "did you mean `nightly.flow.yaml`");
    assert_has!(team.millrace(&["runs", "shop/nighty"]).exits(0).stderr, "did you mean `nightly`");
    assert_eq!(says(&["schedule", "missed", "shop"]), "No missed fire times.\n");

    let version = env!("CARGO_PKG_VERSION");
    assert_has!(says(&["pool", "show", "main"]), version);
    assert_eq!(server.operator().get("/readyz").ok()["version"], version);
}

#[test]
fn a_grid_of_several_pages_has_each_job_once() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let jobs = String::from_iter((0..1002).map(|n| format!("  j{n}: {{ type: noop }}\n")));
    team.pool("main");
    team.deploy_and_start(&format!("pool: main\njobs:\n{jobs}"));
    let grid = team.millrace(&["grid", "shop", "--limit", "1001", "--json"]).exits(0).json();
    assert_eq!(grid["items"][1000], json!({ "job": "j1000", "states": ["queued"] }));
    assert_eq!(grid["items"].as_array().unwrap().len(), 1001);
}

#[test]
fn a_project_stands_for_its_flow_only_if_it_has_just_one() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let flow = "jobs: { a: { type: noop } }";
    team.upload(&[("one.flow.yaml", flow), ("two.flow.yaml", flow)]).ok();
    assert_has!(team.millrace(&["start", "shop"]).exits(2).stderr, "shop/one\n  shop/two");
}

#[test]
fn a_deploy_warns_of_variables_and_secrets_that_a_job_cannot_do_without() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    server.site.write(
        "shop/nightly.flow.yaml",
        "jobs:\n  a: { run: 'echo {{ vars.lake }} {{ secrets.key }}' }\n  \
         b: { run: 'echo {{ vars.extra | default(1) }}' }",
    );
    let warned = team.millrace(&["deploy", "shop"]).exits(0).stderr;
    assert_has!(warned, "nightly.flow.yaml:2: warning: the team has no variable `lake`");
    assert_has!(warned, "no secret `key`");
    assert!(!warned.contains("`extra`"), "{warned}");

    team.millrace(&["var", "set", "lake=/a=b"]).exits(0);
    assert_eq!(team.get("/vars").items()[0]["value"], "/a=b");
    team.put("/secrets/key", json!({ "value": "hunter22" })).ok();
    assert_eq!(team.millrace(&["deploy", "shop"]).exits(0).stderr, "");
}

#[test]
fn a_warning_that_many_jobs_share_is_spelled_out_once() {
    let site = Site::new();
    for job in ["a", "b", "c", "d"] {
        site.write(&format!("etl/{job}.job"), "type=command\ncommand=echo ${day}\n");
    }
    let checked = site.millrace(&["check", "etl"]).exits(0);
    assert_eq!(checked.stderr.matches("warning:").count(), 1, "{}", checked.stderr);
    assert_has!(checked.stderr, "Likewise at b.job:2, c.job:2, d.job:2");
}

#[test]
fn a_paused_deploy_spares_a_schedule_that_has_been_moved() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let says = |args: &[&str]| team.millrace(args).exits(0).stdout;
    let flow = "pool: main\nschedule: { at: '2999-01-01T00:00:00Z' }\njobs: { a: { type: noop } }";
    ["moved", "left"]
        .iter()
        .for_each(|it| server.site.write(&format!("shop/{it}.flow.yaml"), flow));
    says(&["deploy", "shop", "--paused"]);
    says(&["schedule", "resume", "shop/moved"]);
    let again = says(&["deploy", "shop", "--paused"]);
    assert_has!(again, "It has 1 live schedule. The next run is of moved");
    assert!(!again.contains("This deploy"), "{again}");
    assert_has!(says(&["deploy", "shop"]), "This deploy has resumed 1 schedule: left\n");
    assert_has!(says(&["deploy", "shop", "--paused"]), "This deploy has paused 2 schedules");
}
