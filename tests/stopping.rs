//! `cancelled` means that a job's processes are gone.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{AT_GATE, Server, Site, is_alive, until};

on_each_database!(
    cancel_ends_the_whole_process_tree,
    cancel_waits_for_an_absent_agent_unless_forced
);

/// A job with a child, and a grandchild in its own session that ignores TERM.
pub const STUBBORN_TREE: &str = r#"
pool: main
jobs:
  tree:
    run: |
      (setsid sh -c 'trap "" TERM; echo $$ > "$SITE/grandchild"; while :; do sleep 1; done' &)
      sleep 600 & echo $! > "$SITE/child"
      wait
  after: { needs: [tree], run: echo }
  tidy: { finally: true, run: echo tidied }
"#;

/// Waits for [`STUBBORN_TREE`] to be up.
pub fn tree_pids(site: &Site) -> [i32; 2] {
    let pids = ["child", "grandchild"].map(|name| site.read(name).trim().parse().unwrap());
    assert_eq!(pids.map(is_alive), [true, true]);
    pids
}

fn cancel_ends_the_whole_process_tree(server: Server) {
    let (team, _agent) = server.team_with_agent();
    let run = team.deploy_and_start(STUBBORN_TREE);
    let pids = tree_pids(&server.site);
    run.api.post("/rerun", Value::Null).refused(409);

    run.api.post("/cancel", Value::Null).ok();
    run.job_becomes("tree", "cancelled");
    assert_eq!(pids.map(is_alive), [false, false]);
    run.ends("cancelled");
    assert_eq!(run.job("after")["attempts"], 0);
    assert_eq!(run.log("tidy", ""), "tidied\n");
}

fn cancel_waits_for_an_absent_agent_unless_forced(mut server: Server) {
    server.stop(Signal::TERM).exits(0);
    server.start_again(&["--lost-after", "1s"]);
    let (team, mut agent) = server.team_with_agent();
    let run =
        team.deploy_and_start(&format!("pool: main\njobs:\n  a:\n    run: echo up; {AT_GATE}"));
    run.log_becomes("a", "up\n");
    agent.signal(Signal::KILL).finish();
    assert_has!(run.job_becomes("a", "lost")["why"], "sales-1");

    let id = run.id.to_string();
    assert_eq!(team.millrace(&["cancel", &id, "--json"]).exits(0).json()["state"], "cancelling");
    assert_eq!(
        team.millrace(&["cancel", &id, "--force", "--wait", "--json"]).exits(0).json()["state"],
        "cancelled"
    );
}

/// Work on a cluster, whose kill hangs until the gate opens.
const HARD_TO_KILL: &str = r#"
version: 1.0.0
run: echo submitted >> "$SITE/cluster"
status: { run: 'if [ -e "$SITE/killed" ]; then exit 1; fi; exit 75', poll: 100ms, exit_codes: { 75: wait, 1: fail } }
cancel: { run: 'echo $$ >> "$SITE/kills"; [ -e "$SITE/gate" ] || sleep 600; touch "$SITE/killed"', timeout: 1s }
"#;

#[test]
fn a_remote_kill_that_hangs_is_bounded_retried_shown_and_told_until_it_is_settled_or_forced() {
    let server = Server::on_sqlite();
    let (team, site) = (server.team("sales"), &server.site);
    let _agent = team.agent_with_slots("sales-1", Some(&team.pool("main")), 1);
    let flow =
        "pool: main\nnotify: { failed: [pager] }\njobs: { a: { type: remote, timeout: 2s } }";
    team.upload(&[("nightly.flow.yaml", flow), ("remote.type.yaml", HARD_TO_KILL)]).ok();
    let stuck = || loop {
        let run = team.start(json!({}));
        let is_unconfirmed = || run.job("a")["why"].to_string().contains("kill unconfirmed");
        until("the timeout", || is_unconfirmed() || run.job("a")["state"] == "failed");
        // On a busy host the time may run out before there is anything to kill.
        if run.job("a")["state"] != "failed" {
            return run;
        }
    };

    let forced = stuck();
    until("a second try", || site.read("kills").lines().count() > 1);
    assert!(!is_alive(site.read("kills").lines().next().unwrap().parse().unwrap()));
    forced.api.post("/rerun", Value::Null).refused(409);
    let mut alerts = team.get("/alerts").items();
    alerts.retain(|alert| alert["run"] == forced.id);
    assert_eq!(alerts.len(), 1, "{alerts:#?}");
    assert_has!(alerts[0]["subject"], "the kill of `a` is unconfirmed");
    assert_has!(
        team.millrace(&["why", &forced.id.to_string()]).exits(0).stdout,
        "kill unconfirmed"
    );
    forced.api.post("/cancel", json!({ "force": true })).ok();
    forced.ends("cancelled");
    assert_has!(forced.job("a")["why"], "while its kill was unconfirmed");

    // It has the one slot, so forcing has freed that.
    let settled = stuck();
    site.open_gate();
    settled.ends("failed");
    assert_has!(settled.job("a")["why"], "timed out");
}

/// Work on a cluster, which takes its kill and yet goes on until the gate opens.
pub const SLOW_TO_GO: &str = r#"
version: 1.0.0
run: pwd > "$SITE/workspace"
status: { run: 'echo >> "$SITE/polls"; if [ -e "$SITE/gate" ]; then exit 1; fi; exit 75', poll: 500ms, exit_codes: { 75: wait, 1: fail } }
cancel: { run: 'true' }
"#;

#[test]
#[ignore = "needs over a minute"]
fn work_that_is_still_there_a_minute_after_its_kill_says_so_and_can_be_forced() {
    let server = Server::on_sqlite();
    let ((team, _agent), site) = (server.team_with_agent(), &server.site);
    let local = r#"echo $PPID > "$SITE/supervisor"; exec sleep 600"#;
    let jobs = json!({ "remote": { "type": "remote" }, "local": { "run": ["sh", "-c", local] } });
    let flow = json!({ "pool": "main", "notify": { "lost": ["pager"] }, "jobs": jobs });
    team.upload(&[("nightly.flow.yaml", &flow.to_string()), ("remote.type.yaml", SLOW_TO_GO)]).ok();
    let run = team.start(json!({}));
    site.read("polls");
    // To the agent, a frozen supervisor looks like one whose KILL has no effect.
    let supervisor = Pid::from_raw(site.read("supervisor").trim().parse().unwrap()).unwrap();
    kill_process(supervisor, Signal::STOP).unwrap();

    run.api.post("/cancel", Value::Null).ok();
    for job in ["remote", "local"] {
        until("the label", || run.job(job)["why"].to_string().contains("kill unconfirmed"));
        assert_eq!(run.job(job)["state"], "cancelling");
    }
    assert_eq!(team.get("/alerts").items().len(), 2);
    site.open_gate();
    run.job_becomes("remote", "cancelled");
    run.api.post("/cancel", json!({ "force": true })).ok();
    run.ends("cancelled");
    assert_has!(run.job("local")["why"], "while its kill was unconfirmed");
}

#[test]
fn a_script_that_takes_for_ever_to_parse_holds_up_neither_other_jobs_nor_its_cancel() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    // The space in the word hides the nesting from the check before parsing.
    let script = ["case 'a b' in a) ".repeat(40), "echo {{ ds }}".into(), "\nesac".repeat(40)];
    let jobs = json!({
        "endless": { "run": script.concat() },
        "first": { "run": "true" },
        "second": { "run": "true", "needs": ["first"] },
    });
    let run = team.deploy_and_start(&json!({ "pool": "main", "jobs": jobs }).to_string());
    run.job_becomes("second", "succeeded");
    run.api.post("/cancel", Value::Null);
    // On a busy host the limit on parsing may come first.
    until("its end", || {
        let job = run.job("endless");
        job["state"] == "cancelled" || job["why"].to_string().contains("to parse")
    });
}
