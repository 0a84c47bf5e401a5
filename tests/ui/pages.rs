//! What the pages of flows, runs and jobs show and do, with no script.

use reqwest::Method;
use serde_json::json;

use super::{Visitor, between};
use crate::harness::{AT_GATE, Server, Site, block_on, eventually};

on_each_database!(the_overview_and_the_grid_show_how_runs_went);

const HOME: &str = "/ui/teams/sales";
const FLOW: &str = "/ui/teams/sales/flows/shop/nightly";
const MARKUP: &str = "<img src=x onerror=alert(1)>";

fn the_overview_and_the_grid_show_how_runs_went(server: Server) {
    let (team, _agent) = server.team_with_agent();
    let before = team.get("/changes").ok()["revision"].as_i64().unwrap();
    team.deploy_and_start("pool: main\njobs: { old: { run: exit 1 }, kept: { type: echo } }")
        .ends("failed");
    let waiting = team.deploy_and_start(
        "pool: main\ndeadline: 1s\nschedule: { cron: '0 0 1 1 *' }\n\
         jobs: { kept: { type: echo }, sign: { type: approval, needs: [kept] } }",
    );
    waiting.job_becomes("sign", "waiting");
    assert!(
        team.get(&format!("/changes?since={before}&wait=1m")).ok()["revision"].as_i64()
            > Some(before)
    );

    let overview = eventually("the run to be late", || {
        Some(team.get("/overview").ok()).filter(|it| it["concern_counts"]["late"] == 1)
    });
    assert_eq!(overview["concern_counts"], json!({ "late": 1, "approval": 1 }));
    assert_eq!(overview["failed"].as_array().unwrap().len(), 1);
    assert_eq!(overview["next"][0]["upcoming"].as_array().unwrap().len(), 3);
    assert_eq!(
        team.get("/projects/shop/flows/nightly/grid").ok()["items"],
        json!([
            { "job": "kept", "states": ["succeeded", "succeeded"] },
            { "job": "sign", "states": ["waiting", null] },
        ])
    );
    assert_eq!(team.get("/flows?q=SIG").items()[0]["matching_jobs"], json!(["sign"]));
    assert!(team.get("/flows?q=absent").items().is_empty());
    assert_eq!(team.get("/flows?date=2001-01-01").items()[0]["runs"], json!([]));

    let limited = json!({ "name": "ci", "role": "viewer", "projects": ["other"] });
    let limited = team.with_token(&team.post("/tokens", limited).ok()["token"]);
    assert!(limited.get("/flows").items().is_empty());
    assert!(!limited.get("/overview").ok().to_string().contains("nightly"));

    let page = Visitor::member(&server, &team, "viewer").get(HOME).ok();
    for kind in ["failed", "late", "approval"] {
        assert_has!(between(&page, "Needs attention", "Latest runs"), format!("badge s-{kind}"));
    }
}

#[test]
fn an_operator_steers_a_run_and_a_viewer_cannot() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    team.deploy(
        "pool: main\nschedule: { cron: '0 0 1 1 *' }\nparams: { rows: { type: integer, default: 1 } }\n\
         jobs: { sign: { type: approval }, check: { needs: [sign], run: exit 1 }, load: { needs: [check], type: echo } }",
    );
    let [mut viewer, mut operator] =
        ["viewer", "operator"].map(|it| Visitor::member(&server, &team, it));
    let start = format!("{FLOW}/start");
    let refused = operator.submit(&start, &[("param.rows", "many")]);
    assert_eq!(refused.status, 422);
    assert_has!(refused.html, r#"value="many""#);
    let page = operator.submit(&start, &[("param.rows", "7")]).leads_to();
    let run = team.run(&team.get("/runs").items()[0]);
    assert_eq!(run.api.get("").ok()["params"], json!({ "rows": 7 }));
    run.job_becomes("sign", "waiting");

    let schedule = format!("{HOME}/schedules/{}/pause", team.get("/schedules").items()[0]["id"]);
    let actions = ["pause", "cancel", "rerun", "jobs/sign/approve", "jobs/check/mark"];
    for action in
        actions.map(|it| format!("{page}/{it}")).into_iter().chain([start, schedule.clone()])
    {
        let refused = viewer.submit(&action, &[("approved", "true"), ("state", "skipped")]);
        assert_eq!(refused.status, 403, "{action}");
        assert_has!(refused.html, "needs the role operator");
    }
    assert!(!viewer.get(&page).ok().contains("/cancel"));
    assert!(!viewer.get(&format!("{page}/jobs/sign")).ok().contains("/approve"));
    assert_eq!(viewer.get(&format!("{FLOW}/source")).status, 403);
    assert_has!(viewer.get("/ui/teams/other").leads_to(), "/ui/login");

    operator.submit(&schedule, &[]).leads_to();
    assert_eq!(team.get("/schedules").items()[0]["paused"], true);
    for (action, state) in [("pause", "paused"), ("resume", "running")] {
        operator.submit(&format!("{page}/{action}"), &[]).leads_to();
        assert_eq!(run.api.get("").ok()["state"], state);
    }
    let preview = operator.get(&format!("{page}/cancel")).ok();
    assert_has!(preview, "It reaches 3 jobs");
    assert_has!(preview, format!(r#"action="{page}/cancel""#));
    operator.submit(&format!("{page}/jobs/sign/approve"), &[("approved", "true")]).leads_to();
    run.ends("failed");
    assert_has!(operator.get(&format!("{page}/rerun?from=check")).ok(), "Rerun 2 jobs");
    let mark = format!("{page}/jobs/check/mark");
    assert_has!(between(&operator.get(&mark).ok(), "What follows", "</ul>"), "load");
    assert_eq!(run.api.get("").ok()["reruns"], 0);
    operator.submit(&mark, &[("state", "succeeded")]).leads_to();
    run.ends("succeeded");
}

#[test]
fn a_failure_that_was_allowed_does_not_hide_the_one_that_failed_the_run() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let run = team.deploy_and_start(
        "pool: main\njobs: { extra: { run: exit 1, allow_failure: true }, \
         load: { needs: [extra], for_each: [{ table: 订单 }], run: exit 1 } }",
    );
    run.ends("failed");
    let (mut viewer, page) =
        (Visitor::member(&server, &team, "viewer"), format!("{HOME}/runs/{}", run.id));
    let html = viewer.get(&page).ok();
    assert_has!(between(&html, "card trouble", "</h2>"), "订单");
    assert_has!(viewer.get(&format!("{page}/jobs/load")).ok(), format!("{page}?q=load#jobs"));
}

#[test]
fn a_run_leads_to_the_runs_that_failed_it_or_hold_it_up() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    for (flow, job) in [
        ("load", "run: exit 1"),
        ("calls", "type: flow, with: { flow: load }"),
        ("waits", "type: wait_flow, with: { flow: load }"),
    ] {
        server.site.write(
            &format!("shop/{flow}.flow.yaml"),
            format!("pool: main\njobs: {{ a: {{ {job} }} }}"),
        );
    }
    team.millrace(&["deploy", server.site.path("shop").to_str().unwrap()]).exits(0);
    let start = |flow: &str| {
        let request = json!({ "date": "2026-03-10" });
        team.run(&team.post(&format!("/projects/shop/flows/{flow}/runs"), request).ok())
    };
    let calls = start("calls");
    calls.ends("failed");
    let child = calls.api.get("/jobs/a").ok()["outputs"]["run"].as_i64().unwrap();
    let waits = start("waits");
    waits.job_becomes("a", "waiting");

    let mut viewer = Visitor::member(&server, &team, "viewer");
    let link = format!(r#"href="{HOME}/runs/{child}""#);
    for path in [calls.id.to_string(), format!("{}/jobs/a", calls.id), waits.id.to_string()] {
        eventually("a link to the run that failed", || {
            viewer.get(&format!("{HOME}/runs/{path}")).ok().contains(&link).then_some(())
        });
    }
}

#[test]
fn markup_in_what_users_write_stays_text_on_every_page() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let flow = format!(
        "pool: main\ndescription: {MARKUP}\nowner: {MARKUP}\nrunbook: 'javascript:alert(1)'\n\
         params: {{ p: {{ type: string, default: '{MARKUP}' }} }}\n\
         jobs: {{ a: {{ for_each: ['{MARKUP}'], run: 'echo {{{{ params.p }}}}; exit 1' }} }}"
    );
    team.deploy("pool: main\njobs: { a: { type: echo } }");
    let run = team.deploy_and_start(&flow);
    run.ends("failed");
    let mut admin = Visitor::member(&server, &team, "admin");
    let page = format!("{HOME}/runs/{}", run.id);
    let job = format!("{page}/jobs/{}", between(&admin.get(&page).ok(), "/jobs/", "\""));
    for path in [
        format!("{HOME}/flows"),
        format!("{HOME}/flows/shop/%3Cimg%20src=x%3E"),
        FLOW.to_owned(),
        format!("{FLOW}/start"),
        format!("{FLOW}/source?since=1"),
        format!("{page}?view=timeline"),
        format!("{job}?find=onerror"),
        job,
        page,
    ] {
        let html = admin.get(&path).html;
        assert!(html.contains("&#60;img src=x"), "{path} lacks the text");
        assert!(!html.contains("<img") && !html.contains("href=\"javascript"), "{path}");
    }
}

#[test]
fn a_long_log_is_paged_without_gaps_searched_and_downloaded() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let prints = "seq 40000; head -c 3000000 /dev/zero | tr -c x x; echo Needle; seq 20000";
    let run = team.deploy_and_start(&format!("pool: main\njobs: {{ a: {{ run: '{prints}' }} }}"));
    run.ends("succeeded");
    let (mut viewer, log) = (Visitor::member(&server, &team, "viewer"), run.log("a", ""));
    let job = format!("{HOME}/runs/{}/jobs/a", run.id);

    for (first, link) in [(job.clone(), "Earlier"), (format!("{job}?from=0"), "Later")] {
        let (mut next, mut parts) = (Some(first), Vec::new());
        while let Some(path) = next {
            let html = viewer.get(&path).ok();
            assert!(html.len() < 200_000);
            parts.push(between(&html, "<pre>\n", "</pre>").to_owned());
            let before = html.split_once(&format!("\">{link}</a>")).map(|(before, _)| before);
            next = before.map(|before| before.rsplit('"').next().unwrap().to_owned());
        }
        if link == "Earlier" {
            parts.reverse();
        }
        assert!(parts.concat() == log, "paging by {link} changed the log");
    }
    let found = viewer.get(&format!("{job}?find=needle")).ok();
    assert_eq!(found.matches("<mark>Needle</mark>").count(), 1);
    let download = viewer.get(&format!("{job}/log"));
    assert_has!(download.header("content-disposition"), "attachment");
    assert!(download.ok() == log);
}

#[test]
fn a_run_of_five_thousand_jobs_is_a_small_page_that_leads_to_its_failure() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let run = team.deploy_and_start(&super::sample::five_thousand_jobs());
    run.ends("failed");
    let page =
        Visitor::member(&server, &team, "viewer").get(&format!("{HOME}/runs/{}", run.id)).ok();
    assert!(page.len() < 200_000, "{} bytes", page.len());
    assert_eq!(between(&page, "/jobs/", "\""), "connect");
    assert_has!(between(&page, "<pre>", "</pre>"), "no route to the database");
}

#[test]
fn a_change_is_pushed_to_those_who_look() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let run = team
        .deploy_and_start(&format!("pool: main\njobs:\n  a:\n    run: {AT_GATE}; echo '<done>'"));
    run.job_becomes("a", "running");
    let mut viewer = Visitor::member(&server, &team, "viewer");
    let job = format!("{HOME}/runs/{}/jobs/a", run.id);
    let [of_team, of_run] =
        [HOME, &job].map(|it| between(&viewer.get(it).ok(), "data-live=\"", "\"").to_owned());
    let of_log = format!("{job}/log/events?attempt=1&offset=0");
    block_on(async {
        let mut streams = Vec::new();
        for (path, news) in [(of_team, "data:"), (of_run, "data:"), (of_log, "&#60;done&#62;")] {
            streams.push((viewer.request(Method::GET, &path).send().await.unwrap(), news));
        }
        server.site.open_gate();
        for (mut stream, news) in streams {
            let mut heard = String::new();
            while !heard.contains(news) {
                heard += &String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap());
            }
        }
    });
}

#[test]
fn dev_prints_a_link_that_signs_in() {
    let site = Site::new();
    let mut dev = site.start(&["dev"]);
    let server = dev.line_after("export MILLRACE_SERVER=");
    let link = format!("/ui/login{}", dev.line_after(&format!("{server}/ui/login")));
    let mut visitor = Visitor { server, cookies: Default::default() };
    let home = visitor.get(&link).leads_to();
    assert_has!(visitor.get(&home).ok(), "No flows yet");
}

#[test]
fn every_link_that_a_token_limited_to_projects_is_offered_leads_to_a_page() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    team.deploy_and_start("pool: main\njobs: { load: { run: exit 1 } }").ends("failed");
    let limited = json!({ "name": "ci", "role": "developer", "projects": ["shop"] });
    let token = team.post("/tokens", limited).ok()["token"].as_str().unwrap().to_owned();
    let mut visitor = Visitor::new(&server);
    visitor.get(&format!("/ui/login?token={token}")).leads_to();

    let link = regex::Regex::new(r#"href="(/ui/teams/[^"?#]+)""#).unwrap();
    let (mut found, mut visited) = (vec![HOME.to_owned()], 0);
    while let Some(path) = found.get(visited).cloned() {
        let page = visitor.get(&path);
        assert!(page.status < 400, "{path} answers {}", page.status);
        for other in link.captures_iter(&page.html).map(|it| it[1].to_owned()) {
            if !found.contains(&other) && !other.contains("/api/") {
                found.push(other);
            }
        }
        visited += 1;
    }
    assert!(found.iter().any(|path| path.ends_with("/jobs/load")), "{found:?}");
}
