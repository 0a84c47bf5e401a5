//! Agents that freeze, die for good or are copied, while their jobs go on.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{AT_GATE, Process, Run, Server, Team, is_alive, until};

on_each_database!(
    a_frozen_agents_job_has_no_second_copy_and_its_true_result_counts,
    a_superseded_attempt_is_stopped_when_its_agent_thaws,
    a_superseded_attempt_is_stopped_when_its_agent_restarts,
    the_jobs_of_an_agent_that_is_gone_alert_once_follow_their_policy_and_can_be_forced,
    a_copy_of_an_agents_folder_never_runs_the_originals_job,
    a_restarted_agent_stops_the_cluster_work_of_an_attempt_that_was_given_up,
);

/// The agent `first` runs the jobs, and `second` has joined once they were all under way.
struct Scene {
    first: Process,
    _second: Process,
    run: Run,
    team: Team,
    server: Server,
}

impl Scene {
    /// Each job is named after its `on_lost`.
    fn new(mut server: Server, policies: &[&str]) -> Self {
        let team = server.team("sales");
        let token = team.pool("main");
        let first = team.agent("first", Some(&token));
        let run = format!("echo $AGENT $$ >> $SITE/$MILLRACE_JOB; echo on $AGENT; {AT_GATE}");
        let job = |&policy: &&str| {
            (policy.to_owned(), json!({ "run": run, "on_lost": policy, "retries": 2 }))
        };
        let jobs = Value::Object(policies.iter().map(job).collect());
        let flow = json!({ "pool": "main", "notify": { "lost": ["pager"] }, "jobs": jobs });
        let run = team.deploy_and_start(&flow.to_string());
        policies.iter().for_each(|job| run.log_becomes(job, "on first\n"));
        server.stop(Signal::TERM).exits(0);
        Self { first, _second: team.agent("second", Some(&token)), run, team, server }
    }

    /// Only now is the allowed silence short, so that a busy host loses no job too early.
    fn silence_first(&mut self, signal: Signal) {
        self.first.signal(signal);
        self.server.start_again(&["--lost-after", "3s"]);
    }

    fn restore_patience(&mut self) {
        self.server.stop(Signal::TERM).exits(0);
        self.server.start_again(&[]);
    }

    /// The process of each start of the job.
    fn starts(&self, job: &str) -> Vec<i32> {
        let lines = self.server.site.read(job);
        lines.lines().map(|line| line.split_once(' ').unwrap().1.parse().unwrap()).collect()
    }
}

fn a_frozen_agents_job_has_no_second_copy_and_its_true_result_counts(server: Server) {
    let mut scene = Scene::new(server, &["wait"]);
    scene.silence_first(Signal::STOP);
    scene.run.job_becomes("wait", "lost");
    scene.run.api.post("/rerun", Value::Null).refused(409);
    scene.team.deploy_and_start("pool: main\njobs: { a: { type: echo } }").ends("succeeded");

    scene.first.signal(Signal::CONT);
    let timeline = &scene.run.job_becomes("wait", "running")["timeline"];
    assert_has!(timeline[0]["what"], "agent `first` has gone silent");
    assert_has!(timeline[1]["what"], "agent `first` is back");
    scene.server.site.open_gate();
    scene.run.ends("succeeded");
    assert_eq!(scene.starts("wait").len(), 1);
}

fn superseded(server: Server, signal: Signal, bring_back: impl FnOnce(&mut Scene)) {
    let mut scene = Scene::new(server, &["retry"]);
    scene.silence_first(signal);
    scene.run.log_becomes("retry", "on second\n");
    scene.restore_patience();
    let old = scene.starts("retry")[0];
    assert!(is_alive(old));

    bring_back(&mut scene);
    until("the first copy to be stopped", || !is_alive(old));
    let records = scene.server.site.path("first/jobs");
    until("its result to be heard", || records.read_dir().unwrap().count() == 0);
    assert_eq!(scene.run.job("retry")["state"], "running");
    scene.server.site.open_gate();
    scene.run.ends("succeeded");
    assert_eq!(scene.run.api.get("/jobs/retry/attempts").items()[0]["state"], "lost");
}

fn a_superseded_attempt_is_stopped_when_its_agent_thaws(server: Server) {
    superseded(server, Signal::STOP, |scene| _ = scene.first.signal(Signal::CONT));
}

fn a_superseded_attempt_is_stopped_when_its_agent_restarts(server: Server) {
    superseded(server, Signal::KILL, |scene| scene.first = scene.team.agent("first", None));
}

fn the_jobs_of_an_agent_that_is_gone_alert_once_follow_their_policy_and_can_be_forced(
    server: Server,
) {
    let mut scene = Scene::new(server, &["wait", "fail", "retry"]);
    scene.silence_first(Signal::KILL);
    let Scene { run, team, .. } = &scene;
    run.job_becomes("wait", "lost");
    assert_eq!(run.job("fail")["state"], "failed");
    // The run's files are on the agent that is gone.
    assert_has!(run.job_becomes("retry", "queued")["why"], "agent `first`");
    let [alert] = &team.get("/alerts").items()[..] else { panic!("not one alert") };
    ["`wait`", "`fail`", "`retry`"].iter().for_each(|job| assert_has!(alert["body"], job));

    run.api.post("/cancel", Value::Null).ok();
    assert_has!(run.job("wait")["why"], "waits for agent `first` to confirm");
    run.api.post("/cancel", json!({ "force": true })).ok();
    run.ends("cancelled");
    assert_has!(team.get("/audit").text(), "run.force_cancel");
    scene.server.site.open_gate();
    run.api.post("/rerun", json!({ "from_start": true })).ok();
    run.ends("succeeded");
}

fn a_copy_of_an_agents_folder_never_runs_the_originals_job(server: Server) {
    let mut scene = Scene::new(server, &["wait"]);
    let site = scene.server.site.clone();
    for file in ["credential", "session"] {
        site.write(&format!("copy/{file}"), std::fs::read(site.path("first").join(file)).unwrap());
    }
    scene.silence_first(Signal::STOP);
    let copy = scene.team.agent("copy", None);
    until("the copy to be let in", || {
        scene.run.job("wait")["timeline"].to_string().contains("a copy of its folder")
    });
    assert_eq!(scene.run.job("wait")["state"], "lost");

    drop(copy);
    scene.first.signal(Signal::CONT);
    site.open_gate();
    scene.run.ends("succeeded");
    assert_eq!(scene.starts("wait").len(), 1);
}

/// Work on a cluster, whose kill needs a secret.
const REMOTE: &str = r#"
version: 1.0.0
run: 'true'
status: { run: 'echo >> "$SITE/polls"; if [ -e "$SITE/killed" ]; then exit 1; fi; exit 75', poll: 100ms, exit_codes: { 75: wait, 1: fail } }
cancel: { run: 'echo "$KEY" > "$SITE/killed"' }
"#;

fn a_restarted_agent_stops_the_cluster_work_of_an_attempt_that_was_given_up(mut server: Server) {
    let (team, mut agent) = server.team_with_agent();
    team.put("/secrets/key", json!({ "value": "hunter2" })).ok();
    let job = json!({ "type": "remote", "on_lost": "fail", "env": { "KEY": "{{ secrets.key }}" } });
    let flow = json!({ "pool": "main", "jobs": { "a": job } }).to_string();
    team.upload(&[("nightly.flow.yaml", &flow), ("remote.type.yaml", REMOTE)]).ok();
    let run = team.start(json!({}));
    server.site.read("polls");
    agent.signal(Signal::KILL).finish();
    server.stop(Signal::TERM).exits(0);
    server.start_again(&["--lost-after", "1s"]);
    run.ends("failed");
    server.stop(Signal::TERM).exits(0);
    server.start_again(&[]);

    let _agent = team.agent("sales-1", None);
    assert_eq!(server.site.read("killed"), "hunter2\n");
    let records = server.site.path("sales-1/jobs");
    until("its result to be heard", || records.read_dir().unwrap().count() == 0);
    assert_eq!(run.job("a")["state"], "failed");
}
