//! Workflow jobs over Oozie's API.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::api::{Oozie, WORKFLOW, configuration, each};
use super::{action, shell, write_workflow};
use crate::harness::{AT_GATE, Api, Server};

on_each_database!(a_submitted_workflow_keeps_its_files_and_waits_for_its_start_over_a_restart);

const APP: (&str, &str) = (WORKFLOW, "${root}/etl");

fn a_submitted_workflow_keeps_its_files_and_waits_for_its_start_over_a_restart(mut server: Server) {
    let ((team, _agent), site) = (server.team_with_agent(), server.site.clone());
    let oozie = Oozie::of(&server, &team);
    let script = "<shell><exec>say.sh</exec><file>../common/say.sh</file><capture-output/></shell>";
    let child = "<sub-workflow><app-path>${root}/别处/child</app-path><propagate-configuration/></sub-workflow>";
    write_workflow(
        &site,
        "apps/etl",
        &[action("a", script, "b", "fail"), action("b", child, "end", "fail")],
    );
    write_workflow(
        &site,
        "apps/别处/child",
        &[shell("a", "echo ${word} by ${wf:user()} >&2", "end", "fail")],
    );
    site.write("apps/common/say.sh", "#!/bin/sh\necho said=first; echo ran >>\"$SITE/ran\"");
    site.write(
        "apps/etl/stray.flow.yaml",
        "schedule: { cron: '* * * * *' }\njobs: { a: { run: ls } }",
    );
    let properties = [APP, ("word", "hello"), ("oozie.wf.external.id", "order-7")];
    let id = oozie.submit_as("", Some("once"), &properties);
    assert_eq!(id, "1-millrace-W");
    assert_eq!(team.get("/schedules").items().len(), 0);

    site.write("apps/common/say.sh", "#!/bin/sh\necho said=second");
    server.stop(Signal::KILL);
    server.start_again(&[]);
    assert_eq!(oozie.submit_as("", Some("once"), &properties), id);
    let later = oozie.run(&[APP, ("word", "later")]);
    assert_eq!(oozie.becomes(&later, "SUCCEEDED")["actions"][0]["data"], "said=second\n");
    oozie.act(&id, "resume", &[]);
    assert_eq!((&oozie.info(&id)["status"], site.path("ran").exists()), (&json!("PREP"), false));

    oozie.act(&id, "start", &[]);
    let info = oozie.becomes(&id, "SUCCEEDED");
    let actions = &info["actions"];
    assert_eq!(each(actions, "type"), ["shell", "sub-workflow", ":END:"]);
    assert_eq!(each(actions, "transition"), ["b", "end", "null"]);
    assert_eq!((&actions[0]["data"], &info["user"]), (&json!("said=first\n"), &json!("ann")));
    assert_eq!(info["appPath"], format!("{}/etl", oozie.root));
    assert!(jiff::fmt::rfc2822::parse(info["endTime"].as_str().unwrap()).is_ok());
    let child = actions[1]["externalId"].as_str().unwrap();
    assert_eq!(oozie.info(child)["parentId"], id);
    assert_has!(oozie.show(child, "log"), "hello by ann\n");
    assert_has!(oozie.show(&id, "definition"), "name='etl'");
    assert_eq!(oozie.info(&format!("{id}%40b"))["status"], "OK");
    assert_eq!(oozie.api.get("/jobs?external-id=order-7").ok()["id"], id);
    let listed = oozie.api.get("/jobs?filter=name%3Detl%3Bstatus%3DSUCCEEDED&offset=2&len=5").ok();
    assert_eq!(
        (each(&listed["workflows"], "id"), &listed["total"]),
        (vec![id.as_str()], &json!(2))
    );
    assert_eq!(oozie.api.get("/jobs?filter=user%3Dbob").ok()["total"], 0);
}

#[test]
fn a_workflow_is_suspended_killed_and_rerun() {
    let server = Server::on_sqlite();
    let ((team, _agent), site) = (server.team_with_agent(), &server.site);
    let oozie = Oozie::of(&server, &team);
    write_workflow(
        site,
        "apps/etl",
        &[
            shell("a", &format!("echo a >>$SITE/ran; {AT_GATE}"), "b", "fail"),
            shell("b", "echo b >>$SITE/ran; test -e $SITE/mended", "end", "fail"),
        ],
    );
    let id = oozie.run(&[APP]);
    oozie.actions_become(&id, &["RUNNING"]);
    site.read("ran");
    let rerun = format!("/job/{id}?action=rerun");
    assert_has!(oozie.refused(Method::PUT, &rerun, &[]), "400 E0805");
    oozie.act(&id, "kill", &[]);
    assert_eq!(each(&oozie.becomes(&id, "KILLED")["actions"], "status"), ["KILLED"]);

    let failed_nodes = ("oozie.wf.rerun.failnodes", "true");
    oozie.act(&id, "rerun", &[APP, failed_nodes]);
    oozie.actions_become(&id, &["RUNNING"]);
    oozie.act(&id, "suspend", &[]);
    site.open_gate();
    oozie.actions_become(&id, &["OK", "PREP"]);
    oozie.becomes(&id, "SUSPENDED");
    oozie.act(&id, "resume", &[]);
    let actions = oozie.becomes(&id, "KILLED")["actions"].take();
    assert_eq!(each(&actions, "status"), ["OK", "ERROR", "OK"]);
    assert_eq!(
        (&actions[1]["errorCode"], &actions[1]["transition"]),
        (&json!("1"), &json!("fail"))
    );

    let skip = |nodes| ("oozie.wf.rerun.skip.nodes", nodes);
    for (pairs, refusal) in [
        (&[][..], "E0401"),
        (&[failed_nodes, skip("a")], "E0404"),
        (&[skip("b")], "E0806"),
        (&[failed_nodes, ("day", "2")], "cannot change the property `day`"),
    ] {
        assert_has!(oozie.refused(Method::PUT, &rerun, pairs), refusal);
    }
    site.write("mended", "");
    oozie.act(&id, "rerun", &[skip("a")]);
    assert_eq!(oozie.becomes(&id, "SUCCEEDED")["run"], 2);
    assert_has!(oozie.refused(Method::PUT, &rerun, &[skip("b")]), "`a` comes before");
    assert_eq!(site.read("ran"), "a\na\nb\nb\n");
}

#[test]
fn what_cannot_be_done_is_named_in_the_error_headers() {
    let server = Server::on_sqlite();
    let (team, site) = (server.team("sales"), &server.site);
    team.pool("main");
    let oozie = Oozie::of(&server, &team);
    write_workflow(site, "apps/etl", &[action("a", "<map-reduce/>", "end", "fail")]);
    write_workflow(site, "apps/good", &[shell("a", "true", "end", "fail")]);
    write_workflow(site, "private/good", &[shell("a", "true", "end", "fail")]);
    let outside = "<sub-workflow><app-path>${root}/../private/good</app-path></sub-workflow>";
    write_workflow(site, "apps/reaching", &[action("a", outside, "end", "fail")]);
    for (path, refusal) in [
        ("${root}/etl", "etl/workflow.xml:1: error: the action <map-reduce> is not supported"),
        ("${root}/没有", "400 E0504"),
        ("${root}/../private/good", "400 E0507"),
        ("${root}/reaching", "in none of the team's storage roots"),
        ("good", "not a whole path"),
    ] {
        assert_has!(oozie.refused(Method::POST, "/jobs", &[(WORKFLOW, path)]), refusal);
    }
    assert_has!(oozie.refused(Method::POST, "/jobs", &[]), "400 E0401");
    let callback = ("oozie.wf.workflow.notification.url", "http://portal.test/$status");
    assert_has!(oozie.refused(Method::POST, "/jobs", &[APP, callback]), callback.0);
    assert_eq!(oozie.submit_as("?action=dryrun", None, &[(WORKFLOW, "${root}/good")]), "OK");
    assert_eq!(team.get("/projects").items().len(), 0);

    let id = oozie.run(&[(WORKFLOW, "${root}/good/workflow.xml")]);
    for (method, path, refusal) in [
        (Method::GET, "/job/0000001-170101-oozie-W", "400 E0604"),
        (Method::GET, "/job/9-millrace-C", "400 E0604"),
        (Method::GET, "/jobs?filter=group%3Dx", "400 E0420"),
        (Method::GET, &format!("/job/{id}?show=graph"), "show=graph is not supported"),
        (Method::PUT, &format!("/job/{id}?action=change"), "action=change is not supported"),
        (Method::PUT, "/jobs?action=kill", "PUT jobs is not supported"),
    ] {
        assert_has!(oozie.refused(method, path, &[]), refusal);
    }
    let broken = oozie.api.send(Method::POST, "/jobs", |it| it.body("<configuration><property>"));
    assert_has!(broken.text(), "not well-formed");
}

#[test]
fn only_the_token_says_who_calls_and_one_in_the_url_is_never_recorded() {
    let site = std::rc::Rc::new(crate::harness::Site::new());
    let logging = [("MILLRACE_LOG", "trace".into()), ("MILLRACE_LOG_FORMAT", "json".into())];
    site.server_env.borrow_mut().extend(logging);
    let mut server = Server::start_in(site.clone(), crate::harness::Database::sqlite(), &[]);
    let (team, finance) = (server.team("sales"), server.team("finance"));
    team.pool("main");
    let oozie = Oozie::of(&server, &team);
    write_workflow(&site, "apps/etl", &[shell("a", "true", "end", "fail")]);
    let issue =
        |role| team.post("/tokens", json!({ "name": role, "role": role })).ok()["token"].take();
    let [viewer, developer] =
        ["viewer", "developer"].map(|it| issue(it).as_str().unwrap().to_owned());
    let in_url =
        |token| Api { base: format!("{}/oozie/t/{token}", server.url), token: String::new() };
    let body = configuration(&[(WORKFLOW, &format!("{}/etl", oozie.root)), ("user.name", "admin")]);
    let submit = |token| in_url(token).send(Method::POST, "/v2/jobs", |it| it.body(body.clone()));

    assert_eq!(in_url(&viewer).get("/versions").ok(), json!([0, 1, 2]));
    assert_eq!(submit(&viewer).status, 403);
    let id = submit(&developer).ok()["id"].as_str().unwrap().to_owned();
    let started = &team.get("/audit?action=run.start").items()[0];
    assert_eq!(
        (&started["actor"], &started["on_behalf_of"]),
        (&json!("developer"), &json!("admin"))
    );
    let job = format!("/job/{id}?action=kill&user.name=admin");
    assert_has!(oozie.with_token(&viewer).refused(Method::PUT, &job, &[]), "403 E0500");
    assert_has!(oozie.with_token("wrong").refused(Method::GET, &job, &[]), "401 E0500");
    let stranger = oozie.with_token(&finance.token);
    assert_has!(stranger.refused(Method::PUT, &job, &[]), "400 E0604");
    assert_has!(stranger.refused(Method::POST, "/jobs", &[APP]), "400 E0507");
    assert_eq!(stranger.api.get("/jobs").ok()["total"], 0);

    let mistyped = format!("{developer}x");
    let mut said = String::new();
    for (token, path) in [(&developer, "/v9/x"), (&developer, "/v2/job/1"), (&mistyped, "/v2/jobs")]
    {
        said += &in_url(token).get(path).text();
    }
    let stray = Api { base: server.url.clone(), token: String::new() };
    for start in ["/oozie", "/oozie/v2/t", "/proxy/oozie/t"] {
        // Only the records count here: an answer may repeat the path to its sender.
        assert!(stray.get(&format!("{start}/{developer}/v2/jobs")).status >= 400);
    }
    said += &team.get("/audit?limit=1000").text();
    said += &server.operator().get("/api/v1/audit?limit=1000").text();
    said += &server.operator().get("/metrics").text();
    let finished = server.stop(Signal::TERM);
    said += &(finished.stdout + &finished.stderr);
    for token in [&viewer, &developer] {
        assert!(!said.contains(token.rsplit('.').next().unwrap()), "{said}");
    }
}
