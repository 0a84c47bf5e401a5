//! The old server went on after its backup, so a restored one must double nothing by itself.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{back_up, on_host};
use crate::harness::{AT_GATE, Database, Server, eventually, until};

on_each_database!(nothing_that_ran_after_the_backup_runs_again_unasked);

/// Each job notes that it ran. `first` then waits for the gate that is named after its run.
const FLOW: &str = r#"
pool: main
max_active_runs: 2
jobs:
  first:
    run: echo {{ run.id }} first | tee -a "$SITE/ran"; until [ -e "$SITE/go-{{ run.id }}" ]; do sleep 0.05; done
  second:
    needs: [first]
    run: echo {{ run.id }} second | tee -a "$SITE/ran"
"#;
const TICKER: &str = "schedule: { cron: '* * * * * ?', catchup: all }
pool: main
jobs: { a: { type: echo } }";

/// Puts a restored installation where the stopped one was, for the same agents to reach.
fn replace_with(server: &mut Server, backup: &str, options: &[&str]) {
    fs::rename(server.site.path("server"), server.site.path("old")).unwrap();
    server.database = server.database.url().map_or_else(Database::sqlite, |_| Database::postgres());
    on_host(&server.site, &server.database, &[&["restore", backup], options].concat()).exits(0);
    server.start_again(&[]);
}

fn nothing_that_ran_after_the_backup_runs_again_unasked(mut server: Server) {
    let (team, _agent) = server.team_with_agent();
    team.deploy(FLOW);
    let [finishes, lasts, queued] = [(); 3].map(|()| team.start(json!({})));
    finishes.log_becomes("first", "1 first\n");
    lasts.log_becomes("first", "2 first\n");
    let range =
        json!({ "project": "shop", "flow": "nightly", "start": "2026-03-01", "end": "2026-03-01" });
    team.post("/backfills", range).ok();
    let backup = back_up(&server, &[]);
    ["go-1", "go-3"].iter().for_each(|gate| server.site.write(gate, ""));
    finishes.ends("succeeded");
    queued.ends("succeeded");
    let ran = || fs::read_to_string(server.site.path("ran")).unwrap();
    until("the backfill's run", || ran().contains("4 first"));
    let ran_before = ran();
    server.stop(Signal::KILL);
    replace_with(&mut server, &backup, &[]);

    assert_has!(finishes.job_becomes("first", "failed")["why"], "it has probably run");
    let unknown =
        eventually("a report", || team.get("/audit?action=agent.unknown_attempts").items().pop());
    assert_has!(unknown["target"], "millrace-4-");
    server.site.write("go-2", "");
    lasts.job_becomes("first", "succeeded");
    server.stop(Signal::KILL);
    server.start_again(&[]);
    for (run, job) in [(&lasts, "second"), (&queued, "first")] {
        assert_has!(run.job_becomes(job, "queued")["why"], "restored from a backup");
        assert_eq!(run.api.get("").ok()["state"], "paused");
    }
    assert_eq!(team.get("/backfills/1").ok()["state"], "paused");
    assert_eq!(server.site.read("ran"), ran_before);

    lasts.api.post("/resume", Value::Null).ok();
    lasts.ends("succeeded");
    queued.api.post("/cancel", Value::Null).ok();
    queued.ends("cancelled");
    assert_eq!(server.site.read("ran"), ran_before + "2 second\n");
    let new = team.start(json!({}));
    assert!(new.id > 4, "the id of a run that the backup lacks is not used again");
    new.job_becomes("first", "running");
}

#[test]
fn what_follows_a_job_that_probably_ran_waits_for_a_person() {
    let mut server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let follower = |state: &str| {
        format!(
            "pool: main\nstart_on: [{{ flow: single, state: {state} }}]\n\
             jobs: {{ a: {{ run: 'echo {state} >> \"$SITE/followed\"' }} }}"
        )
    };
    let single = format!("pool: main\njobs:\n  first:\n    run: echo in; {AT_GATE}; touch made\n");
    let pair = format!("{single}  second: {{ needs: [first], run: ls }}");
    let (undo, report) = (follower("failed"), follower("succeeded"));
    team.upload(&[
        ("single.flow.yaml", single.as_str()),
        ("pair.flow.yaml", pair.as_str()),
        ("undo.flow.yaml", undo.as_str()),
        ("report.flow.yaml", report.as_str()),
    ])
    .ok();
    let runs = ["single", "pair", "pair"].map(|flow| team.start_flow(flow, json!({})));
    runs.iter().for_each(|run| run.log_becomes("first", "in\n"));
    let backup = back_up(&server, &[]);
    server.site.open_gate();
    runs.iter().for_each(|run| _ = run.ends("succeeded"));
    until("the follower", || team.get("/runs?flow=report&state=succeeded").items().len() == 1);
    let workspaces = server.site.path("sales-1/workspaces");
    until("the workspaces to go", || {
        fs::read_dir(&workspaces)
            .unwrap()
            .flatten()
            .all(|entry| !entry.path().join("made").exists())
    });
    server.stop(Signal::KILL);
    replace_with(&mut server, &backup, &[]);
    runs.iter().for_each(|run| _ = run.job_becomes("first", "failed"));
    let [single, marked, rerun] = &runs;

    let done = json!({ "state": "succeeded" });
    single.api.post("/jobs/first/mark", done.clone()).ok();
    for flow in ["undo", "report"] {
        let held = team.run(&team.get(&format!("/runs?flow={flow}")).items()[0]);
        assert_has!(held.job_becomes("a", "queued")["why"], "restored from a backup");
        assert_eq!(held.api.get("").ok()["state"], "paused");
    }
    assert_eq!(server.site.read("followed"), "succeeded\n");

    marked.api.post("/jobs/first/mark", done).ok();
    marked.api.post("/resume", Value::Null).ok();
    assert_has!(marked.job_becomes("second", "failed")["why"], "is gone");

    rerun.api.post("/rerun", Value::Null).ok();
    rerun.ends("succeeded");
}

#[test]
fn a_rerun_is_not_given_the_result_of_one_that_began_after_the_backup() {
    let mut server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let run = team.deploy_and_start(&format!(
        "pool: main\njobs:\n  a:\n    run: |\n      test -e \"$SITE/mended\"\n      \
         echo once | tee -a \"$SITE/ran\"\n      {AT_GATE}"
    ));
    run.ends("failed");
    let backup = back_up(&server, &[]);
    server.site.write("mended", "");
    run.api.post("/rerun", Value::Null).ok();
    run.log_becomes("a", "once\n");
    server.stop(Signal::KILL);
    replace_with(&mut server, &backup, &[]);

    let rerun = || {
        run.api.post("/rerun", json!({ "fresh_workspace": true })).ok();
        run.api.get("?wait=100s").ok()["state"].clone()
    };
    for _ in 0..2 {
        assert_eq!(rerun(), "failed");
        assert_has!(run.job_becomes("a", "failed")["why"], "still runs an attempt of it");
        server.stop(Signal::KILL);
        server.start_again(&[]);
    }
    assert_eq!(server.site.read("ran"), "once\n");
    server.site.open_gate();
    until("the old attempt to end", || rerun() == "succeeded");
    assert_eq!(server.site.read("ran"), "once\nonce\n");
}

#[test]
fn ticks_since_the_backup_are_recorded_and_not_caught_up() {
    let mut server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    team.deploy(TICKER);
    let backup = back_up(&server, &[]);
    let count = || team.get("/runs?limit=1000").items().len();
    let at_backup = count();
    until("two more ticks", || count() >= at_backup + 2);
    server.stop(Signal::KILL);
    let stopped_at = jiff::Timestamp::now();
    replace_with(&mut server, &backup, &[]);

    let is_new = |run: &Value| run["id"].as_i64().unwrap() > 1000;
    until("the schedule to go on", || team.get("/runs").items().iter().any(is_new));
    for run in team.get("/runs?limit=1000").items().into_iter().filter(is_new) {
        let tick: jiff::Timestamp = run["logical_date"].as_str().unwrap().parse().unwrap();
        assert!(tick > stopped_at, "{run:#}");
    }
    assert_has!(json!(team.get("/schedules/1/missed").items()), "restored from a backup");
}

#[test]
fn a_move_holds_nothing_back_and_a_running_job_carries_on() {
    let mut server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let flow = format!(
        "pool: main\njobs:\n  a:\n    run: echo in; {AT_GATE}; echo out\n  b: {{ needs: [a], type: echo }}"
    );
    let run = team.deploy_and_start(&flow);
    run.log_becomes("a", "in\n");
    server.stop(Signal::TERM);
    let backup = back_up(&server, &[]);
    server.site.open_gate();
    replace_with(&mut server, &backup, &["--moved"]);
    run.ends("succeeded");
    assert_eq!(run.log("a", ""), "in\nout\n");
    assert_eq!(team.start(json!({})).id, run.id + 1);
}
