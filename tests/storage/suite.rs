//! What holds on every kind of storage.

use std::fs;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::{Rig, Way};
use crate::harness::{AT_GATE, Database, Link, Run, Server, until};

macro_rules! on_each_storage {
    ($($test:ident),+ $(,)?) => {
        mod folder {
            $(#[test]
            fn $test() {
                super::$test(super::Rig::folder(super::Database::sqlite()));
            })+
        }
        mod minio {
            $(#[test]
            #[ignore = "needs .ci/services/minio"]
            fn $test() {
                super::$test(super::Rig::s3(super::Database::sqlite()));
            })+
        }
        mod hdfs {
            $(#[test]
            #[ignore = "needs .ci/services/hdfs"]
            fn $test() {
                super::$test(super::Rig::hdfs(super::Database::sqlite()));
            })+
        }
    };
}

on_each_storage!(
    projects_plugins_artifacts_and_logs_come_back_as_they_went,
    an_outage_holds_up_no_result_and_loses_no_log,
    a_job_that_needs_storage_waits_for_it_and_says_so,
);

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

fn says(run: &Run, job: &str, why: &str) {
    until(why, || run.job(job)["why"].as_str().is_some_and(|said| said.contains(why)));
}

fn projects_plugins_artifacts_and_logs_come_back_as_they_went(mut rig: Rig) {
    let site = rig.server.site.clone();
    let team = rig.server.team("数据");
    let _agent = team.agent("one", Some(&team.pool("main")));
    // Three parts, with a period that no part shares.
    let large = (0..=255).chain([0]).collect::<Vec<u8>>().repeat(70_000);
    site.write("模型.jar", &large);
    team.millrace(&["artifact", "upload", "模型.jar"]).exits(0);
    let count = "version: 1.0.0\nrun: [seq, '400000']";
    let as_yaml = |it: reqwest::RequestBuilder| it.header("content-type", "application/yaml");
    team.send(Method::PUT, "/plugins/count", |request| as_yaml(request).body(count)).ok();
    let jobs = json!({
        "count": { "type": "count" },
        "drip": { "run": "for n in 1 2 3 4; do seq 2000; sleep 0.15; done" },
        "copy": { "run": "cp {{ artifacts['模型.jar'] }} z.bin; touch empty", "artifacts": ["z.bin", "empty", "note"] },
        "check": { "needs": ["copy"], "run": r#"cmp z.bin "$SITE/模型.jar""# },
    });
    let flow = json!({ "pool": "main", "workspace": "isolated", "jobs": jobs }).to_string();
    team.upload(&[("nightly.flow.yaml", &flow), ("note", "hello")]).ok();
    let run = team.start(json!({}));
    run.ends("succeeded");

    assert!(!site.path("server/objects").exists());
    rig.restart();
    assert!(run.log("count", "") == numbers(400_000));
    assert!(run.log("count", "offset=2000000") == numbers(400_000)[2_000_000..]);
    assert!(run.log("drip", "") == numbers(2000).repeat(4));
    let file = |path| run.api.get(&format!("/jobs/copy/artifacts/content?path={path}")).bytes;
    assert!(file("z.bin") == large && file("note") == b"hello" && file("empty").is_empty());
    team.millrace(&["artifact", "download", "模型.jar", "--to", "back.jar"]).exits(0);
    assert!(fs::read(site.path("back.jar")).unwrap() == large);
    team.delete("/artifacts/模型.jar").ok();
    let log = rig.restart();
    assert!(!log.contains("WARN"), "{log}");
}

fn outage_flow() -> String {
    let jobs = json!({
        "first": { "run": format!("echo before; {AT_GATE}; seq 300000") },
        "second": { "needs": ["first"], "run": "seq 5000" },
        "third": { "needs": ["second"], "run": "echo small" },
    });
    json!({ "pool": "main", "jobs": jobs }).to_string()
}

fn logs_become_whole(run: &Run) {
    for (job, log) in
        [("first", format!("before\n{}", numbers(300_000))), ("second", numbers(5000))]
    {
        until("the whole log", || run.api.get(&format!("/jobs/{job}/log")).text() == log);
    }
}

fn an_outage_holds_up_no_result_and_loses_no_log(mut rig: Rig) {
    let (team, mut agent) = rig.server.team_with_agent();
    let run = team.deploy_and_start(&outage_flow());
    run.log_becomes("first", "before\n");
    rig.take_away();
    rig.server.site.open_gate();
    run.ends("succeeded");
    assert_eq!(run.log("third", ""), "small\n");
    assert_has!(run.api.get("/jobs/first/log").refused(503), "storage is unavailable");
    team.upload(&[("nightly.flow.yaml", "jobs: { a: { run: ls } }")]).refused(503);

    assert_eq!(rig.server.operator().get("/readyz").ok()["storage"], "storage is unavailable");

    // Neither keeps in memory what is owed.
    agent.signal(Signal::KILL).finish();
    let log = rig.restart();
    assert_eq!(log.matches("WARN").count(), 1, "{log}");
    rig.bring_back();
    let partial = team.millrace(&["logs", &run.id.to_string(), "first"]).exits(0);
    assert_eq!(partial.stdout, "before\n");
    assert_has!(partial.stderr, "incomplete: storage lacks the rest");
    let _agent = team.agent("sales-1", None);
    logs_become_whole(&run);
    let kept = rig.server.site.path("sales-1/logs");
    until("the agent to drop its copies", || fs::read_dir(&kept).unwrap().count() == 0);
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn an_outage_loses_no_log_on_postgres() {
    an_outage_holds_up_no_result_and_loses_no_log(Rig::folder(Database::postgres()));
}

#[test]
fn an_idle_agent_stays_until_storage_has_its_logs() {
    let rig = Rig::folder(Database::sqlite());
    let team = rig.server.team("sales");
    let token = team.pool("main");
    let agent = |name| team.agent_with(name, Some(&token), &["--exit-when-idle", "1s"]);
    let run = team.deploy_and_start(&outage_flow());
    let mut owing = agent("owing");
    run.log_becomes("first", "before\n");
    rig.take_away();
    rig.server.site.open_gate();
    run.ends("succeeded");

    agent("idle-for-less-long").finish().exits(0);
    assert!(!owing.has_exited());
    rig.bring_back();
    owing.finish().exits(0);
    logs_become_whole(&run);
}

#[test]
#[ignore = "needs .ci/services/minio and .ci/services/hdfs"]
fn storage_that_hangs_is_given_up_on() {
    let hang = |rig: Rig| {
        let Way::Relay(relay) = &rig.way else { unreachable!() };
        let (team, _agent) = rig.server.team_with_agent();
        let run = team.deploy_and_start(&outage_flow());
        run.log_becomes("first", "before\n");
        relay.set(Link::Stalled);
        rig.server.site.open_gate();
        run.ends("succeeded");
        relay.set(Link::Sound);
        logs_become_whole(&run);
    };
    std::thread::scope(|scope| {
        for rig in [Rig::s3, Rig::hdfs] {
            scope.spawn(move || hang(rig(Database::sqlite())));
        }
    });
}

fn a_job_that_needs_storage_waits_for_it_and_says_so(mut rig: Rig) {
    let (team, _agent) = rig.server.team_with_agent();
    let jobs = json!({
        "make": { "run": format!(r#"echo > "$SITE/began"; {AT_GATE}; echo made > out"#), "artifacts": "out" },
        "beside": { "run": "true" },
        "use": { "needs": ["make", "beside"], "run": "cat out" },
        "sandboxed": { "type": "echo" },
    });
    team.deploy(&json!({ "pool": "main", "workspace": "isolated", "jobs": jobs }).to_string());
    rig.take_away();
    rig.restart();
    let run = team.start(json!({}));
    run.job_becomes("sandboxed", "succeeded");
    for job in ["make", "beside"] {
        says(&run, job, "waiting to download its files: storage is unavailable");
    }
    rig.bring_back();
    rig.server.site.read("began");
    rig.take_away();
    rig.server.site.open_gate();
    says(&run, "make", "waiting to store its artifacts: storage is unavailable");
    rig.bring_back();
    run.ends("succeeded");
    assert_eq!(run.log("use", ""), "made\n");
}

#[test]
fn waiting_for_storage_does_not_count_against_a_timeout() {
    let rig = Rig::folder(Database::sqlite());
    let (team, _agent) = rig.server.team_with_agent();
    let jobs = json!({
        "timed": { "run": "true", "timeout": "3s" },
        "clock": { "type": "approval", "timeout": "4s", "on_timeout": "skip" },
    });
    team.deploy(&json!({ "pool": "main", "jobs": jobs }).to_string());
    rig.take_away();
    let run = team.start(json!({}));
    run.job_becomes("clock", "skipped");
    says(&run, "timed", "storage is unavailable");
    team.millrace(&["cancel", &run.id.to_string()]).exits(0);
    run.ends("cancelled");
}

#[test]
fn the_log_of_a_job_whose_agent_and_disk_are_gone_is_readable_and_marked() {
    let mut server = Server::on_sqlite();
    server.stop(Signal::TERM);
    server.start_again(&["--lost-after", "3s"]);
    let (team, mut agent) = server.team_with_agent();
    let print = "n=0; while sleep 0.02; do echo $((n += 1)); done";
    let run = team.deploy_and_start(
        &json!({ "pool": "main", "jobs": { "a": { "run": print } } }).to_string(),
    );
    until("some output", || run.log("a", "").starts_with(&numbers(30)));
    agent.signal(Signal::KILL).finish();
    fs::rename(server.site.path("sales-1"), server.site.path("discarded")).unwrap();
    run.job_becomes("a", "lost");
    let id = run.id.to_string();
    let is_marked = || {
        let shown = team.millrace(&["logs", &id, "a"]).exits(0);
        assert!(shown.stdout.starts_with(&numbers(30)));
        assert_has!(shown.stderr, "The log of a is incomplete: its agent was lost");
    };
    is_marked();
    until("the agent to count as out of reach", || {
        run.api.post("/cancel", json!({ "force": true })).ok()["state"] == "cancelled"
    });
    is_marked();
    assert_eq!(run.api.get("/jobs/a/attempts").items()[0]["log_cut_short"], true);
}
