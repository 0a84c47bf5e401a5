//! What surrounds an Azkaban flow's jobs: failures, limits, zones, mail and callbacks.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::site_with;
use crate::harness::{Database, Server, Site, Web, eventually, until};

const PROJECT: (&str, &str) = ("shop.project", "azkaban-flow-version: 2.0\n");

fn flow_2(flow: &str) -> Site {
    site_with(&[PROJECT, ("f.flow", flow)])
}

#[test]
fn failure_action_says_what_becomes_of_other_jobs() {
    let states = |action: &str, slow: &str| {
        let flow = format!(
            "config: {{ failure.action: {action} }}
nodes:
- {{ name: slow, type: command, config: {{ command: {slow} }} }}
- {{ name: bad, type: command, config: {{ command: 'false' }} }}
- {{ name: later, type: noop, dependsOn: [slow] }}"
        );
        let run = flow_2(&flow).millrace(&["run", "shop", "--json"]).exits(1);
        assert_eq!(run.json()["state"], "failed");
        json!(["slow", "later"].map(|job| run.job(job)["state"].clone()))
    };
    assert_eq!(states("cancel_all", "sleep 600"), json!(["cancelled", "cancelled"]));
    assert_eq!(states("finish_all_possible", "sleep 0.2"), json!(["succeeded", "succeeded"]));
}

#[test]
fn a_false_condition_on_an_end_job_cancels_the_run() {
    let site = flow_2(
        "nodes: [{ name: a, type: noop }, { name: b, type: noop, dependsOn: [a], condition: all_failed }]",
    );
    assert_eq!(site.millrace(&["run", "shop", "--json"]).exits(1).json()["state"], "cancelled");
}

#[test]
fn a_parameter_limits_the_jobs_that_run_at_once() {
    // `mkdir` fails while another job holds the folder.
    let job = "type=command\ncommand=mkdir held\ncommand.1=sleep 0.1\ncommand.2=rmdir held";
    let end = ("end.job", "type=noop\ndependencies=a,b,c");
    let site = site_with(&[("a.job", job), ("b.job", job), ("c.job", job), end]);
    let run = |most| site.millrace(&["run", "shop", "--slots", "4", "--param", most]);
    run("flow.num.job.threads=1").exits(0);
    assert_has!(run("flow.num.job.threads=0").stderr, "must be a whole number above 0");
}

#[test]
fn dates_are_in_the_hosts_zone_unless_the_project_names_one() {
    let job =
        "type=command\ncommand=echo ${azkaban.flow.start.timezone} ${azkaban.flow.start.timestamp}";
    let site = site_with(&[("a.job", job)]);
    let said = || {
        let mut command = site.command(&["run", "shop"]);
        site.spawn(command.env("TZ", "Asia/Shanghai"), "").finish().exits(0).stdout
    };
    assert_has!(said(), "a | Asia/Shanghai 2");
    site.write("shop/zone.properties", "millrace.timezone=Asia/Kolkata");
    assert_has!(said(), "+05:30\n");
}

#[test]
fn properties_are_dumped_on_request_without_those_that_are_masked() {
    let job = "type=command\ncommand=true\njob.dump.properties=true\nday=1\nkey_X=hunter2";
    let stdout = site_with(&[("a.job", job)]).millrace(&["run", "shop"]).exits(0).stdout;
    assert!(stdout.contains("day=1\n") && stdout.contains("key_X=***"), "{stdout}");
}

fn server_that_may_call_loopback() -> Server {
    let mut server = Server::start(Database::sqlite());
    server.stop(Signal::KILL);
    server.start_again(&["--allow-loopback"]);
    server
}

const POOL: (&str, &str) = ("useExecutor.properties", "useExecutor=main");

#[test]
fn callbacks_are_made_when_a_job_starts_and_ends() {
    let (server, web) = (server_that_may_call_loopback(), Web::answering("200 OK", ""));
    let (team, _agent) = server.team_with_agent();
    let shared = format!(
        "base={}\njob.notification.completed.1.url=${{base}}/end?job=?{{job}}&is=?{{status}}&t=t0ken",
        web.url
    );
    let last = r"type=command
command=false
dependencies=订 单
job.notification.started.1.url=${base}/start
job.notification.success.1.url=${base}/never
job.notification.failure.1.url=${base}/failed
job.notification.failure.1.method=POST
job.notification.failure.1.body=?{flow} ?{status}
job.notification.failure.1.headers=X-A:1\r\nX-B:2
job.notification.failure.2.url=${nowhere}";
    team.upload(&[
        POOL,
        ("all.properties", &shared),
        ("订 单.job", "type=noop"),
        ("nightly.job", last),
    ])
    .ok();
    team.start(json!({})).ends("failed");
    until("four calls", || web.requests().len() == 4);
    let requests = web.requests();
    let lines = Vec::from_iter(requests.iter().map(|it| it.split(" HTTP/").next().unwrap()));
    let first = "GET /end?job=%E8%AE%A2%20%E5%8D%95&is=succeeded&t=t0ken";
    assert_eq!(
        lines,
        [first, "GET /start", "POST /failed", "GET /end?job=nightly&is=failed&t=t0ken"]
    );
    assert_has!(requests[2], "x-a: 1\r\nx-b: 2\r\n");
    assert!(requests[2].ends_with("\r\n\r\nnightly failed"), "{requests:?}");
    let alerts = team.get("/alerts").text();
    assert!(alerts.contains("${nowhere}") && !alerts.contains("t0ken"), "{alerts}");
}

#[test]
fn a_callback_to_loopback_needs_the_servers_consent() {
    let (server, web) = (Server::start(Database::sqlite()), Web::answering("200 OK", ""));
    let (team, _agent) = server.team_with_agent();
    let job = format!("type=noop\njob.notification.success.1.url={}", web.url);
    team.upload(&[POOL, ("nightly.job", &job)]).ok();
    team.start(json!({})).ends("succeeded");
    until("a refusal", || team.get("/alerts").text().contains("is a loopback address"));
    assert!(web.requests().is_empty());
}

#[test]
fn the_last_jobs_lists_are_told_and_a_missing_mail_server_is_named() {
    let server = Server::start(Database::sqlite());
    let (team, _agent) = server.team_with_agent();
    let job = "type=command\ncommand=false\nfailure.emails=A@example.test\n\
               notify.emails=b@example.test\nsuccess.emails=c@example.test";
    assert_has!(
        team.upload(&[POOL, ("nightly.job", job)]).ok().to_string(),
        "no mail is sent until"
    );
    team.start(json!({})).ends("failed");
    let is_refused = |alert: &Value| alert["state"] == "failed";
    let alert =
        eventually("the alert", || team.get("/alerts").items().into_iter().find(is_refused));
    assert_eq!(alert["target"], "a@example.test,b@example.test");
    assert_has!(alert["last_error"], "millrace connection set mail");
}

#[test]
fn the_failure_list_hears_of_the_first_failure_and_of_the_end() {
    let server = Server::start(Database::sqlite());
    let (team, _agent) = server.team_with_agent();
    team.upload(&[
        POOL,
        ("wait.sh", crate::harness::AT_GATE),
        ("busy.job", "type=command\ncommand=sh wait.sh"),
        ("fail.job", "type=command\ncommand=false"),
        ("nightly.job", "type=noop\ndependencies=busy,fail\nfailure.emails=a@example.test\nfailure.action=finish_all_possible"),
    ])
    .ok();
    let run = team.start(json!({}));
    assert_has!(
        eventually("the first", || team.get("/alerts").items().pop()).to_string(),
        "is failing"
    );
    server.site.open_gate();
    run.ends("failed");
    assert_eq!(team.get("/alerts").items().len(), 2);
}
