//! `/metrics`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::rc::Rc;

use regex::Regex;
use serde_json::json;

use super::logs::{id_of_answer, line_with};
use crate::harness::{AT_GATE, Api, Database, Server, Site, until};

on_each_database!(a_pool_can_scale_from_and_to_zero_by_its_queue_depth);

const TOKEN: &str = "0123456789abcdef";
const MAIN: &str = r#"{team="sales",pool="main"}"#;

fn scrape(api: &Api) -> String {
    let reply = api.get("/metrics");
    assert_eq!(reply.status, 200, "{}", reply.text());
    reply.text()
}

fn value(api: &Api, series: &str) -> Option<f64> {
    let prefix = format!("millrace_{series} ");
    scrape(api).lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
}

fn with_metrics_token(database: Database) -> (Server, Api) {
    let site = Rc::new(Site::new());
    site.write("token", format!("\u{feff}{TOKEN}\r\n"));
    site.server_env.borrow_mut().push(("MILLRACE_METRICS_TOKEN_FILE", "token".into()));
    let server = Server::start_in(site, database, &["--log-format", "json"]);
    let scraper = server.operator().with_token(&json!(TOKEN));
    (server, scraper)
}

fn a_pool_can_scale_from_and_to_zero_by_its_queue_depth(server: Server) {
    let (operator, team) = (server.operator(), server.team("sales"));
    let join_token = team.pool("main");
    let of_pool = |name: &str| value(&operator, &format!("pool_{name}{MAIN}")).unwrap();
    assert_eq!([of_pool("queue_depth"), of_pool("agents_online")], [0.0; 2]);

    let run = team.deploy_and_start(&format!(
        "pool: main
jobs:
  each:
    for_each: [1, 2, 3, 4, 5]
    max_parallel: 3
    run: {AT_GATE}
  later: {{ needs: [each], run: exit 1 }}"
    ));
    until("as many as may run at once", || of_pool("queue_depth") == 3.0);
    team.put("/pools/main/state", json!({ "state": "held" })).ok();
    assert_eq!(of_pool("queue_depth"), 0.0);
    team.put("/pools/main/state", json!({ "state": "open" })).ok();

    let options = ["--slots", "2", "--exit-when-idle", "1s"];
    let mut agent = team.agent_with("one", Some(&join_token), &options);
    let pool = || ["queue_depth", "slots", "slots_busy", "agents_online"].map(of_pool);
    until("the agent to fill", || pool() == [1.0, 2.0, 2.0, 1.0]);
    assert_eq!(value(&operator, r#"runs{team="sales",state="running"}"#), Some(1.0));
    server.site.open_gate();
    run.ends("failed");
    agent.finish().exits(0);
    until("the pool to be empty", || pool() == [0.0; 4]);
    assert_eq!(value(&operator, r#"runs_ended_total{state="failed"}"#), Some(1.0));
    assert_eq!(value(&operator, r#"attempts_ended_total{state="succeeded"}"#), Some(5.0));
    assert!(value(&operator, "commit_duration_seconds_count") > Some(5.0));
}

#[test]
fn lost_jobs_late_runs_ticks_and_unsent_alerts_are_counted() {
    let options = ["--lost-after", "1s", "--allow-loopback"];
    let server = Server::start_in(Rc::new(Site::new()), Database::sqlite(), &options);
    let (operator, (team, agent)) = (server.operator(), server.team_with_agent());
    let pager = crate::harness::Web::answering("503 Service Unavailable", "");
    team.put("/connections/pager", json!({ "with": { "webhook": "json", "url": pager.url } })).ok();
    let run = team.deploy_and_start(&format!(
        "pool: main\ndeadline: 1s\nnotify: {{ lost: pager }}\njobs:\n  a:\n    run: {AT_GATE}"
    ));
    run.job_becomes("a", "running");
    drop(agent);
    let ticking = "schedule: '* * * * * ?'\npool: main\njobs: { a: { type: approval } }";
    team.upload(&[("ticking.flow.yaml", ticking)]).ok();
    for series in [
        r#"jobs{team="sales",state="lost"}"#,
        r#"runs_late{team="sales"}"#,
        r#"outbox_pending{team="sales"}"#,
        "tick_delay_seconds_count",
    ] {
        until(series, || value(&operator, series) >= Some(1.0));
    }
}

#[test]
fn metrics_need_a_token_that_opens_nothing_else_and_no_caller_can_add_a_label() {
    let (server, scraper) = with_metrics_token(Database::sqlite());
    scraper.with_token(&json!("0123456789abcdeF")).get("/metrics").refused(401);
    scraper.get("/api/v1/teams").refused(401);
    scraper.get("/api/v1/teams/made-up/runs/1").refused(401);
    scraper.send("MADE-UP".parse().unwrap(), "/made-up", |request| request);
    let text = scrape(&scraper);
    assert_has!(text, r#"method="GET",route="/api/v1/teams/{team}/runs/{run}",status="4xx""#);
    assert!(!text.to_lowercase().contains("made-up"), "{text}");

    server.site.write("token", "short");
    let other = ["server", "--data", "other", "--listen", "127.0.0.1:0"];
    assert_has!(server.site.millrace(&other).exits(2).stderr, "at least 16");
    let public = Server::start_in(Rc::new(Site::new()), Database::sqlite(), &["--public-metrics"]);
    assert_eq!(value(&public.operator().with_token(&json!("")), "leader"), Some(1.0));
}

#[test]
fn every_metric_that_infra_or_the_manual_names_exists_and_the_manual_lists_all() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("main");
    let (text, name) = (scrape(&server.operator()), Regex::new(r"\bmillrace_[a-z_]+").unwrap());
    let served = BTreeSet::from_iter(name.find_iter(&text).map(|it| it.as_str()));
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let manual = root.join("docs/operations/monitoring.md");
    let infra = walkdir::WalkDir::new(root.join("infra")).into_iter().map(Result::unwrap);
    for file in infra.map(|it| it.into_path()).filter(|it| it.is_file()).chain([manual.clone()]) {
        for named in name.find_iter(&fs::read_to_string(&file).unwrap()) {
            assert!(served.contains(named.as_str()), "{}: {}", file.display(), named.as_str());
        }
    }
    let manual = fs::read_to_string(manual).unwrap();
    for described in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
    {
        assert_has!(manual, described);
    }
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn a_standby_speaks_for_itself_with_or_without_its_database() {
    let (mut server, of_leader) = with_metrics_token(Database::postgres());
    let team = server.team("sales");
    team.pool("main");
    let (database, site) = (server.database.url().unwrap(), server.site.clone());
    let mut standby = site.command(&["server", "--data", "server", "--listen", "127.0.0.1:0"]);
    let mut standby =
        site.spawn(standby.args(["--database", &database, "--log-format", "json"]), "");
    let of_standby = Api { base: standby.line_after("Listening on "), token: TOKEN.into() };
    let said = |api| ["leader".into(), format!("pool_slots{MAIN}")].map(|it| value(api, &it));
    assert_eq!((said(&of_leader), said(&of_standby)), ([Some(1.0), Some(0.0)], [Some(0.0), None]));

    let id = id_of_answer(&format!("{}/api/v1/me", of_standby.base), &team.token, "");
    line_with(&standby, json!({ "request_id": id }));
    line_with(&server.process, json!({ "request_id": id, "route": "/api/v1/me" }));

    server.stop(rustix::process::Signal::TERM);
    until("the standby to lead", || said(&of_standby) == [Some(1.0), Some(0.0)]);
    server.database.shut_out();
    until("it to say so", || value(&of_standby, r#"ready{check="database"}"#) == Some(0.0));
}
