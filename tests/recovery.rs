//! Killing the server or an agent under a running job costs neither the job nor a byte of its log.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{AT_GATE, Link, Relay, Run, Server, Site, is_alive, until};

on_each_database!(
    a_job_outlives_a_killed_server,
    a_job_outlives_a_killed_agent,
    a_job_that_ends_while_its_agent_is_stopped_keeps_its_result,
    waiting_on_a_run_survives_a_restart,
    a_job_whose_offer_was_lost_is_offered_again_and_says_why,
);

fn long_job() -> String {
    format!(
        r#"
pool: main
jobs:
  long:
    run: |
      echo started >> "$SITE/starts"
      echo before
      {AT_GATE}
      echo after
      echo n=1 >> "$MILLRACE_OUTPUT"
      echo > "$SITE/ended"
  next: {{ needs: [long], run: 'echo {{{{ jobs.long.outputs.n }}}}' }}
"#
    )
}

#[track_caller]
fn assert_ran_once_and_whole(run: &Run, site: &Site) {
    run.ends("succeeded");
    assert_eq!(site.read("starts"), "started\n");
    assert_eq!(run.job("long")["attempts"], 1);
    assert_eq!([run.log("long", ""), run.log("next", "")], ["before\nafter\n", "1\n"]);
}

fn a_job_outlives_a_killed_server(mut server: Server) {
    let (team, _agent) = server.team_with_agent();
    let run = team.deploy_and_start(&long_job());
    run.log_becomes("long", "before\n");
    server.stop(Signal::KILL);
    server.site.open_gate();
    server.site.read("ended");
    server.start_again(&[]);
    assert_ran_once_and_whole(&run, &server.site);
}

fn a_job_outlives_a_killed_agent(server: Server) {
    let (team, mut agent) = server.team_with_agent();
    let run = team.deploy_and_start(&long_job());
    run.log_becomes("long", "before\n");
    agent.signal(Signal::KILL).finish();
    let _agent = team.agent("sales-1", None);
    // Once another run has passed through it, the new agent has picked up what it found.
    team.deploy_and_start("pool: main\njobs: { a: { type: echo } }").ends("succeeded");
    assert_eq!(run.job("long")["state"], "running");
    server.site.open_gate();
    assert_ran_once_and_whole(&run, &server.site);
}

fn a_job_that_ends_while_its_agent_is_stopped_keeps_its_result(server: Server) {
    let (team, mut agent) = server.team_with_agent();
    let run = team.deploy_and_start(&long_job());
    run.log_becomes("long", "before\n");
    agent.signal(Signal::TERM).finish().exits(0);
    server.site.open_gate();
    server.site.read("ended");
    let _agent = team.agent("sales-1", None);
    assert_ran_once_and_whole(&run, &server.site);
}

fn a_job_whose_offer_was_lost_is_offered_again_and_says_why(server: Server) {
    let relay = Relay::to(Some(server.url.replace("http://", "")));
    let team = server.team("sales").through(relay.url());
    let mut agent = team.agent("sales-1", Some(&team.pool("main")));
    team.deploy_and_start("pool: main\njobs: { a: { type: echo } }").ends("succeeded");
    team.deploy(&long_job());
    server.site.open_gate();

    for cause in ["its offer never reached agent `sales-1`", "restarted before it had begun"] {
        let offers = || relay.lost().matches("\"start\"").count();
        // The reply that is lost may be an earlier one, and then no call waits for the offer.
        let run = loop {
            let before = offers();
            relay.set(Link::Deaf);
            let run = team.start(json!({}));
            if run.job("long")["state"] == "running" {
                until("the offer to be lost", || offers() > before);
                break run;
            }
            run.api.post("/cancel", json!({})).ok();
            relay.set(Link::Sound);
        };
        if cause.contains("restarted") {
            agent.signal(Signal::KILL).finish();
            relay.set(Link::Sound);
            agent = team.agent("sales-1", None);
        } else {
            relay.set(Link::Sound);
        }
        assert_ran_once_and_whole(&run, &server.site);
        assert_has!(run.api.get("/jobs/long/attempts").items()[0]["timeline"], cause);
        std::fs::remove_file(server.site.path("starts")).unwrap();
    }
}

#[test]
fn a_job_keeps_its_process_log_and_status_while_both_binaries_are_replaced() {
    let mut server = Server::on_sqlite();
    server.site.install();
    server.stop(Signal::TERM).exits(0);
    server.start_again(&[]);
    let (team, mut agent) = server.team_with_agent();
    let run = team.deploy_and_start(
        r#"
pool: main
jobs:
  long:
    run: |
      echo $$ >> "$SITE/starts"
      n=0
      until [ -e "$SITE/gate" ]; do n=$((n + 1)); echo $n; echo $n >> "$SITE/written"; sleep 0.02; done
      exit 7
"#,
    );
    let pid = server.site.read("starts");
    server.site.install();
    // The old agent goes on working although its file is gone.
    team.deploy_and_start("pool: main\njobs: { a: { run: 'true' } }").ends("succeeded");
    agent.signal(Signal::TERM).finish().exits(0);
    server.stop(Signal::TERM).exits(0);
    server.start_again(&[]);
    let _agent = team.agent("sales-1", None);
    until("the new agent to pick it up", || {
        run.job("long")["timeline"].to_string().contains("picks it up")
    });
    assert!(is_alive(pid.trim().parse().unwrap()));

    server.site.open_gate();
    run.ends("failed");
    assert_eq!(run.job("long")["exit_code"], 7);
    assert_eq!(server.site.read("starts"), pid);
    assert_eq!(run.log("long", ""), server.site.read("written"));
}

#[test]
fn an_attempt_that_cannot_be_picked_up_is_not_retried_beside_its_cluster_work() {
    let server = Server::on_sqlite();
    let ((team, mut agent), site) = (server.team_with_agent(), &server.site);
    let flow = "pool: main\njobs: { a: { type: remote, retries: 2, retry_delay: 10ms } }";
    let remote = crate::stopping::SLOW_TO_GO;
    team.upload(&[("nightly.flow.yaml", flow), ("remote.type.yaml", remote)]).ok();
    let run = team.start(json!({}));
    site.read("polls");
    agent.signal(Signal::KILL).finish();
    // With a file in its place, the workspace cannot be made. Before a start, that earns a retry.
    let workspace = site.read("workspace");
    std::fs::remove_dir_all(workspace.trim()).unwrap();
    std::fs::write(workspace.trim(), "").unwrap();

    let _agent = team.agent("sales-1", None);
    run.ends("failed");
    assert_has!(run.job("a")["why"], "may still be running: the workspace could not be made");
    assert_eq!(run.job("a")["attempts"], 1);
}

fn waiting_on_a_run_survives_a_restart(mut server: Server) {
    let (team, _agent) = server.team_with_agent();
    team.deploy(&long_job());
    let mut waiting = team.start_command(&["start", "shop/nightly", "--wait"], "");
    waiting.line_after("long | before");
    server.stop(Signal::KILL);
    server.start_again(&[]);
    server.site.open_gate();

    let stdout = waiting.finish().exits(0).stdout;
    let printed: Vec<_> = stdout.lines().filter(|line| line.contains(" | ")).collect();
    assert_eq!(printed, ["long | before", "long | after", "next | 1"]);
    let runs = team.get("/runs").items();
    assert_eq!(json!([runs.len(), runs[0]["state"]]), json!([1, "succeeded"]));
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn a_schedule_that_may_not_overlap_fires_again_after_the_database_was_away() {
    let server = Server::start(crate::harness::Database::postgres());
    let (team, _agent) = server.team_with_agent();
    let jobs = format!("jobs: {{ a: {{ run: '{AT_GATE}' }} }}");
    team.deploy(&format!("pool: main\nschedule: '* * * * * ?'\noverlap: skip\n{jobs}"));
    let runs_that = |state| team.get(&format!("/runs?state={state}")).items().len();
    crate::harness::until("the first run", || runs_that("running") == 1);

    server.database.shut_out();
    server.site.open_gate();
    server.operator().get("/readyz").refused(503);
    server.database.reopen();
    crate::harness::until("the server to recover", || {
        server.operator().get("/readyz").status == 200
    });
    crate::harness::until("later runs", || runs_that("succeeded") >= 2);
}
