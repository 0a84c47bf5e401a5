//! What retention removes, and what it leaves.

use reqwest::Method;
use serde_json::{Value, json};

use super::{AT_ONCE, files_in, hold_litter, on, rows_in, sql, sweep, upload, url_of};
use crate::harness::{AT_GATE, Api, Run, Server, until};

on_each_database!(
    old_runs_go_whole_and_say_so,
    logs_and_artifacts_go_before_their_run_and_a_rerun_makes_new_ones,
    waits_and_backfills_still_know_the_results_of_removed_runs,
    a_version_stays_while_a_run_needs_it_and_its_bundle_while_a_version_does,
    the_tables_that_only_grow_are_thinned,
);

const WORK: &str = "
pool: main
period: day
params: { status: { type: integer, default: 0 } }
jobs:
  short: { run: echo short }
  long: { run: 'seq 3000 | tee out; exit {{ params.status }}', artifacts: [out] }";

fn keep(team: &Api, periods: Value) {
    team.put("/retention", periods).ok();
}

fn ended(run: Run, state: &str) -> Run {
    run.ends(state);
    run
}

fn stored(server: &Server, kind: &str) -> usize {
    let folder = server.site.path(&format!("server/objects/teams/sales/{kind}"));
    std::fs::read_dir(folder).map_or(0, Iterator::count)
}

fn old_runs_go_whole_and_say_so(server: Server) {
    let ((team, _agent), url) = (server.team_with_agent(), url_of(&server));
    team.deploy(WORK);
    let old = ended(team.start(on("2026-03-01")), "succeeded");
    let failing = |date| json!({ "date": date, "params": { "status": 1 } });
    let failed = ended(team.start(failing("2026-03-02")), "failed");
    let last_success = ended(team.start(on("2026-03-03")), "succeeded");
    let latest = ended(team.start(failing("2026-03-04")), "failed");
    assert_eq!(sweep(&team, json!({}))["removed"], json!({}), "nothing goes unasked");

    let tried = team.millrace(&["retention", "set", "runs=1ms", "--dry-run"]).exits(0).stdout;
    assert_has!(tried, "would remove runs: 1 (run 1)");
    assert_has!(tried, "kept as still open to a rerun: 2 (from run 2 to run 4)");
    assert_has!(tried, "kept as a flow's last success: 1 (run 3)");
    assert_eq!(team.get("/retention").ok()["in_force"]["runs"], "forever");
    assert_eq!(team.get("/runs").items().len(), 4);

    team.millrace(&["retention", "set", "runs=1ms"]).exits(0);
    let logs_before = team.get("/usage").ok()["storage"]["logs"].as_u64();
    assert_has!(team.millrace(&["retention", "sweep"]).exits(0).stdout, "removed runs: 1 (run 1)");
    assert!(team.get("/usage").ok()["storage"]["logs"].as_u64() < logs_before);
    for path in ["", "/jobs", "/jobs/long/log"] {
        assert_has!(old.api.get(path).refused(410), "retention removed run 1 of shop/nightly");
    }
    old.api.post("/rerun", Value::Null).refused(410);
    assert_has!(team.millrace(&["logs", "1"]).exits(1).stderr, "retention removed run 1");
    server.team("finance").get("/runs/1").refused(404);
    assert_has!(json!(team.get("/audit?action=retention.sweep").items()), "runs 1");

    keep(&team, json!({ "runs": AT_ONCE, "reruns": AT_ONCE }));
    sweep(&team, json!({}));
    failed.api.get("").refused(410);
    assert_eq!(last_success.log("short", "") + &latest.log("short", ""), "short\nshort\n");

    team.delete("/projects/shop").ok();
    sweep(&team, json!({}));
    for table in ["runs", "run_progress", "jobs", "attempts", "litter"] {
        assert_eq!(rows_in(&url, table), 0, "{table}");
    }
    assert_eq!([stored(&server, "logs"), stored(&server, "parcels")], [0, 0]);
    let mut server = server;
    server.stop(rustix::process::Signal::KILL);
    server.start_again(&[]);
    assert_eq!(team.deploy_and_start(WORK).id, latest.id + 1, "no id is used twice");
}

fn logs_and_artifacts_go_before_their_run_and_a_rerun_makes_new_ones(server: Server) {
    let ((team, _agent), url) = (server.team_with_agent(), url_of(&server));
    let [rerun, left] = [(); 2].map(|()| ended(team.deploy_and_start(WORK), "succeeded"));
    keep(&team, json!({ "logs": AT_ONCE, "artifacts": AT_ONCE }));
    hold_litter(&url);
    let swept = sweep(&team, json!({}));
    assert_eq!(
        (&swept["removed"]["logs"]["count"], &swept["waits_for_backup"]),
        (&json!(2), &json!(true))
    );
    assert_eq!([stored(&server, "logs"), stored(&server, "parcels")], [2, 2]);
    assert_has!(
        left.api.get("/jobs/short/log").refused(410),
        "retention removed the logs of run 2"
    );
    assert_has!(left.api.get("/jobs/long/artifacts").refused(410), "the artifacts of run 2");
    assert_eq!(left.job("long")["state"], "succeeded");
    assert_eq!(sweep(&team, json!({}))["removed"], json!({}));

    keep(&team, json!({}));
    rerun.api.post("/rerun", json!({ "from_start": true })).ok();
    rerun.ends("succeeded");
    sql(&url, "DELETE FROM backups");
    sweep(&team, json!({}));
    assert_eq!([stored(&server, "logs"), stored(&server, "parcels")], [1, 1]);
    assert_eq!(rows_in(&url, "attempts WHERE run_id = 2 AND length(log_tail) > 0"), 0);
    assert!(rerun.log("long", "").ends_with("2999\n3000\n"));
    assert_eq!(rerun.api.get("/jobs/long/artifacts").items().len(), 1);
    rerun.api.get("/jobs/long/log?attempt=1").refused(410);

    left.api.post("/rerun", json!({ "from": ["short"], "fresh_workspace": true })).ok();
    left.ends("succeeded");
    let printed = team.millrace(&["logs", "2"]).exits(0);
    assert_has!(printed.stdout, "short");
    assert_has!(printed.stderr, "long: retention removed the logs of run 2");
}

fn waits_and_backfills_still_know_the_results_of_removed_runs(server: Server) {
    let (team, _agent) = server.team_with_agent();
    let chained = WORK.replace("artifacts: [out]", "depends_on_past: true");
    let report = "period: day\njobs:
  whole: { type: wait_flow, with: { flow: nightly } }
  part: { type: wait_flow, with: { flow: nightly, job: short } }";
    team.upload(&[("nightly.flow.yaml", &chained), ("report.flow.yaml", report)]).ok();
    team.start(on("2026-03-01")).ends("succeeded");
    team.start(on("2026-03-09")).ends("succeeded");
    team.start(json!({ "date": "2026-03-02", "params": { "status": 1 } })).ends("failed");
    team.start(on("2026-03-10")).ends("succeeded");
    keep(&team, json!({ "runs": AT_ONCE, "reruns": AT_ONCE, "results": AT_ONCE }));
    assert_eq!(sweep(&team, json!({}))["removed"]["runs"]["count"], 3);

    team.start_flow("report", on("2026-03-01")).ends("succeeded");
    let waiting = team.start_flow("report", on("2026-03-02"));
    waiting.job_becomes("part", "succeeded");
    let waits = |run: &Run, job, why| until(why, || run.job(job)["why"].to_string().contains(why));
    waits(&waiting, "whole", "has run 3 in the state failed");
    waits(&team.start(on("2026-03-03")), "long", "is failed in run 3");
    let range = json!({
        "project": "shop", "flow": "nightly", "start": "2026-03-08", "end": "2026-03-09",
        "only": "missing", "dry_run": true,
    });
    let cells = team.post("/backfills", range).ok()["cells"].clone();
    assert_eq!([&cells[0]["state"], &cells[1]["state"]], ["pending", "skipped"]);
}

#[test]
fn the_runs_of_a_live_parent_or_backfill_stay_until_that_ends() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let parent = "jobs:
  call: { type: flow, with: { flow: child } }
  ask: { type: approval, needs: [call] }";
    let dated = format!(
        "pool: main\nperiod: day\njobs:\n  a:\n    run: test {{{{ ds }}}} != 2026-03-03 || {AT_GATE}"
    );
    let child = "pool: main\njobs: { a: { type: echo } }";
    team.upload(&[
        ("nightly.flow.yaml", parent),
        ("child.flow.yaml", child),
        ("dated.flow.yaml", &dated),
    ])
    .ok();
    let parent = team.start(json!({}));
    parent.job_becomes("ask", "waiting");
    team.start_flow("child", json!({})).ends("succeeded");
    let range =
        json!({ "project": "shop", "flow": "dated", "start": "2026-03-01", "end": "2026-03-03" });
    team.post("/backfills", range.clone()).ok();
    until("two dates", || team.get("/runs?flow=dated&state=succeeded").items().len() == 2);
    keep(&team, json!({ "runs": AT_ONCE }));
    let swept = sweep(&team, json!({}));
    assert_eq!(swept["removed"], json!({}));
    assert_eq!(swept["spared"]["the child of a run that stays"]["count"], 1);
    assert_eq!(swept["spared"]["part of a live backfill"]["count"], 2);

    server.site.open_gate();
    assert_eq!(team.get("/backfills/1?wait=100s").ok()["state"], "succeeded");
    team.post("/backfills", range).ok();
    team.get("/backfills/2?wait=100s").ok();
    assert_eq!(sweep(&team, json!({}))["removed"]["backfills"]["count"], 1);
    team.get("/backfills/1").refused(404);
    assert_eq!(rows_in(&url_of(&server), "backfill_cells"), 3);
}

fn a_version_stays_while_a_run_needs_it_and_its_bundle_while_a_version_does(server: Server) {
    let ((team, _agent), url) = (server.team_with_agent(), url_of(&server));
    let deploy = |word: &str| {
        let flow =
            "pool: main\njobs: { ask: { type: approval }, say: { needs: [ask], type: say } }";
        let own = format!("version: 1.0.0\nrun: [echo, {word}]");
        team.upload(&[("nightly.flow.yaml", flow), ("say.type.yaml", &own)]).ok();
    };
    let versions = || {
        let versions = team.get("/projects/shop/versions").items();
        Vec::from_iter(versions.iter().map(|it| it["version"].as_i64().unwrap()))
    };
    deploy("one");
    let oldest = team.start(json!({}));
    ["two", "three", "one", "five"].into_iter().for_each(deploy);
    keep(&team, json!({ "versions": AT_ONCE }));
    hold_litter(&url);
    assert_eq!(sweep(&team, json!({}))["removed"]["versions"]["count"], 3);
    assert_eq!(versions(), [5, 1]);

    keep(&team, json!({}));
    deploy("two");
    sql(&url, "DELETE FROM backups");
    sweep(&team, json!({}));
    assert_eq!([stored(&server, "bundles"), stored(&server, "plugins")], [3, 3]);
    for (run, word) in [(oldest, "one\n"), (team.start(json!({})), "two\n")] {
        run.job_becomes("ask", "waiting");
        run.api.post("/jobs/ask/approve", Value::Null).ok();
        run.ends("succeeded");
        assert_eq!(run.log("say", ""), word);
    }
    keep(&team, json!({ "versions": AT_ONCE, "runs": AT_ONCE }));
    let planned = sweep(&team, json!({ "dry_run": true }));
    assert_eq!(sweep(&team, json!({}))["removed"], planned["removed"]);
    assert_eq!((versions(), stored(&server, "bundles"), rows_in(&url, "flows")), (vec![6], 1, 1));
}

fn the_tables_that_only_grow_are_thinned(server: Server) {
    let (team, url) = (server.team("sales"), url_of(&server));
    team.deploy("jobs: { ask: { type: approval } }");
    let start = || {
        let path = "/projects/shop/flows/nightly/runs";
        team.send(Method::POST, path, |it| it.header("idempotency-key", "once"))
    };
    team.run(&start().ok()).api.post("/cancel", Value::Null).ok();
    let every_second =
        json!({ "project": "shop", "flow": "nightly", "cron": "* * * * * ?", "paused": true });
    let schedule = format!("/schedules/{}", team.post("/schedules", every_second).ok()["id"]);
    team.post("/invitations", json!({})).ok();
    let member = json!({ "name": "dana", "password": "a long password", "role": "viewer" });
    team.post("/users", member).ok();
    team.post("/login", json!({ "name": "dana", "password": "a long password" })).ok();
    std::thread::sleep(std::time::Duration::from_millis(1100));
    team.post(&format!("{schedule}/resume"), Value::Null).ok();
    team.delete("/projects/shop").ok();
    assert!(rows_in(&url, "missed_ticks") > 0);
    sql(&url, "INSERT INTO owed_logs VALUES ('1-0-0-1-0', 'gone', 1, 10)");
    sql(&url, "INSERT INTO team_usage VALUES ('sales', '2020-01-01', '', 1, 1, 1)");
    sql(&url, "UPDATE tokens SET expires_at = 1 WHERE login_of IS NOT NULL");

    let installation = Api { base: format!("{}/api/v1", server.url), ..server.operator() };
    keep(&installation, json!({ "runs": AT_ONCE, "reruns": AT_ONCE, "audit": AT_ONCE }));
    sweep(&installation, json!({}));
    assert_eq!(team.get("/audit").items().len(), 2, "the newest entry, and that of the sweep");
    assert_has!(start().refused(410), "retention removed run 1");
    keep(&team, json!({ "results": AT_ONCE }));
    (0..2).for_each(|_| drop(sweep(&installation, json!({}))));
    for gone in [
        "removed_runs",
        "missed_ticks",
        "idempotency_keys",
        "owed_logs",
        "team_usage WHERE day = '2020-01-01'",
        "tokens WHERE login_of IS NOT NULL",
    ] {
        assert_eq!(rows_in(&url, gone), 0, "{gone}");
    }
    assert_eq!(team.get("/invitations").items().len(), 1);
}

#[test]
fn a_deleted_artifact_outlasts_a_backup_that_is_under_way() {
    let server = Server::on_sqlite();
    let (team, url) = (server.team("sales"), url_of(&server));
    upload(&team, "/artifacts/etl.jar", "jar");
    hold_litter(&url);
    team.delete("/artifacts/etl.jar").ok();
    let objects = || files_in(&server.site.path("server/objects/teams")).len();
    assert_eq!(objects(), 1);
    sql(&url, "UPDATE backups SET held_until = 1");
    sweep(&team, json!({}));
    assert_eq!(objects(), 0);
}

#[test]
fn periods_come_from_the_team_then_the_installation_and_slips_are_refused() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let apply = |text: &str| {
        server.site.write("teams.yaml", text);
        let mut command = server.site.command(&["apply", "teams.yaml"]);
        command.env("MILLRACE_SERVER", &server.url).env("MILLRACE_TOKEN", server.operator().token);
        server.site.spawn(&mut command, "").finish()
    };
    let file = "retention: { runs: 400d, logs: 30d }
teams:
  sales:
    retention: { logs: forever, audit: 700d }";
    assert_has!(apply(file).exits(0).stdout, "keep logs forever, audit 700d");
    assert_eq!(apply(file).exits(0).stdout, "Nothing to change.\n");
    let in_force = team.get("/retention").ok()["in_force"].clone();
    assert_eq!([&in_force["runs"], &in_force["logs"]], ["400d", "forever"]);
    let refused = apply(&file.replace("700d", "6m")).exits(2).stderr;
    assert!(refused.contains("teams.yaml:4") && refused.contains("write days"), "{refused}");

    for slip in [json!({ "runs": "0" }), json!({ "runs": 90 }), json!({ "rnus": "90d" })] {
        team.put("/retention", slip).refused(422);
    }
    team.post("/retention/sweep", json!({ "with": { "runs": "1d" } })).refused(422);
    assert_has!(team.millrace(&["retention", "set", "audit=1d"]).exits(1).stderr, "operator");
    let shown = team.millrace(&["retention", "unset", "logs", "--json"]).exits(0).json();
    assert_eq!(
        (&shown["own"], &shown["in_force"]["logs"]),
        (&json!({ "audit": "700d" }), &json!("30d"))
    );
}
