//! Sessions, roles and teams.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::{IN_MAIN, PASSWORD, Pairs, Portal, add_member, each};
use crate::harness::{Server, until};

const FILES: Pairs<'_> = &[("a.job", "type=command\ncommand=echo hidden"), IN_MAIN];

#[test]
fn each_client_is_asked_to_log_in_in_the_way_that_it_knows() {
    let server = Server::on_sqlite();
    let (team, stranger) = (server.team("sales"), Portal::anonymous(&server));
    assert_has!(
        stranger.get("/executor", &[("ajax", "getRunning")]).text,
        r#""error" : "session""#
    );
    assert_eq!(stranger.upload(FILES).text, "Login error. Need username and password");
    assert_has!(stranger.post("/manager", &[]).text, "<!-- /.login -->");
    assert_has!(
        stranger.send(Method::GET, "/", |it| it.header("accept", "text/html")).text,
        "<!-- /.login -->"
    );
    let scripted = stranger
        .send(Method::POST, "/manager", |it| it.header("x-requested-with", "XMLHttpRequest"));
    assert_eq!(scripted.json(200)["action"], "login");
    let browser = stranger
        .send(Method::GET, "/", |it| it.header("accept", "text/html,application/xhtml+xml"));
    assert_eq!(browser.header("location"), "/ui");

    let portal = Portal::of(&server, &team, "ann", "developer");
    assert_has!(stranger.log_in("ann", "wrong").json(200)["error"], "Incorrect Login.");
    add_member(&server.team("finance"), "ann", "viewer");
    assert_has!(stranger.log_in("ann", PASSWORD).json(200)["error"], "Incorrect Login.");
    assert_eq!(stranger.log_in("sales.ann", PASSWORD).json(200)["status"], "success");
    let in_query = stranger.post("/?action=login&username=sales.ann&password=x", &[]);
    assert_eq!(in_query.text, "Login error. Must pass username and password in request body");
    let with_password = [("username", "sales.ann"), ("password", PASSWORD)];
    assert_eq!(
        stranger.ajax("/index", "fetchallprojects", &with_password),
        json!({ "projects": [] })
    );

    assert_eq!(portal.post("/manager", &[]).text, "");
    portal.get("/", &[("logout", "")]);
    assert_has!(portal.post("/manager", &[]).text, "<!-- /.login -->");
}

#[test]
fn the_cookie_does_nothing_for_another_site() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let portal = Portal::of(&server, &team, "ann", "developer");
    portal.create("shop", "Orders");
    let login = portal.log_in("ann", PASSWORD);
    let (cookie, attributes) = login.header("set-cookie").split_once(';').unwrap();
    assert_has!(attributes, "HttpOnly; SameSite=Strict");
    let delete = |method, name: &str, value: &str| {
        let path = "/manager?project=shop&delete=true";
        portal.send(method, path, |it| it.header("cookie", cookie).header(name, value));
        team.get("/projects/shop").status
    };
    for (name, value) in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("sec-fetch-site", "none"),
        ("origin", "null"),
        ("origin", "http://other.example"),
        ("referer", &format!("http://other.example/{}", server.url)),
    ] {
        assert_eq!(delete(Method::GET, name, value), 200, "{name}: {value}");
    }
    assert_eq!(delete(Method::HEAD, "origin", &server.url), 200);
    assert_eq!(delete(Method::GET, "origin", &server.url), 404);
}

#[test]
fn a_viewer_reads_and_changes_nothing_and_no_session_id_is_recorded() {
    let mut server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("main");
    let portal = Portal::of(&server, &team, "ann", "developer");
    portal.install(FILES);
    let id = portal.execute("a", &[]);
    portal.try_schedule("a", "0 0 2 1 1 ?", &[]);

    let viewer = Portal::of(&server, &team, "vic", "viewer");
    viewer.sees(&id, "RUNNING");
    let denied = "User 'vic' doesn't have EXECUTE permissions on shop";
    assert_eq!(viewer.try_execute("a", &[])["error"], denied);
    assert_eq!(viewer.execution(&id, "cancelFlow", &[])["error"], denied);
    assert_has!(viewer.try_schedule("a", "0 0 3 1 1 ?", &[])["message"], "SCHEDULE permissions");
    let removal = viewer.post("/schedule", &[("action", "removeSched"), ("scheduleId", "1")]);
    assert_eq!(removal.json(200)["status"], "error");
    assert_has!(viewer.create("mine", "x")["message"], "doesn't have permission");
    assert_has!(viewer.upload(FILES).json(400)["error"], "does not have write access");
    let job = [("flowName", "a"), ("jobName", "a"), ("description", "mine")];
    for call in ["fetchJobInfo", "setJobOverrideProperty", "changeDescription"] {
        assert_eq!(viewer.manage(call, &job)["error"], "Permission denied. Need WRITE access.");
    }
    for action in ["delete", "download"] {
        let answer = viewer.get("/manager", &[("project", "shop"), (action, "true")]);
        assert_has!(answer.header("set-cookie"), "azkaban.failure.message");
    }
    assert_eq!(team.get("/projects/shop").ok()["version"], 1);

    let audited = |actor: &str, refused: bool| {
        let entries = team.get("/audit").items();
        entries.iter().any(|it| {
            it["actor"] == actor
                && it["action"] == "run.start"
                && it["refused"].is_string() == refused
        })
    };
    until("both starts to be audited", || audited("ann", false) && audited("vic", true));
    let trail = team.get("/audit?limit=1000").text();
    let written = trail + &server.stop(Signal::TERM).stderr;
    assert!(!written.contains(&portal.session) && !written.contains(&viewer.session));
}

#[test]
fn another_team_sees_nothing() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("main");
    let portal = Portal::of(&server, &team, "ann", "developer");
    portal.install(FILES);
    let id = portal.execute("a", &[]);
    portal.try_schedule("a", "0 0 2 1 1 ?", &[]);

    let other = Portal::of(&server, &server.team("finance"), "fay", "admin");
    let piece = [("jobId", "a"), ("offset", "0"), ("length", "9"), ("lastUpdateTime", "0")];
    for call in "fetchexecflow fetchexecflowupdate fetchExecJobLogs fetchExecFlowLogs flowInfo cancelFlow pauseFlow".split(' ') {
        assert_eq!(other.execution(&id, call, &piece), json!({ "error": "Cannot find execution '1'" }));
    }
    assert_eq!(other.manage("fetchprojectflows", &[])["error"], "Project shop doesn't exist.");
    other.upload(FILES).json(410);
    assert_eq!(other.ajax("/index", "fetchallprojects", &[]), json!({ "projects": [] }));
    assert!(!other.get("/index", &[]).text.contains("shop"));
    let ids = [("projectId", "1"), ("flowId", "a"), ("scheduleId", "1")];
    for call in ["fetchSchedule", "fetchSchedules"] {
        assert_eq!(other.ajax("/schedule", call, &ids), json!({}));
    }
    for call in ["slaInfo", "setSla"] {
        assert_eq!(
            other.ajax("/schedule", call, &ids)["error"],
            "Schedule with ID 1 does not exist"
        );
    }
    assert_eq!(other.create("shop", "Ours")["status"], "success");
}

#[test]
fn a_permission_call_succeeds_only_where_it_is_true() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let portal = Portal::of(&server, &team, "ann", "admin");
    add_member(&team, "oscar", "operator");
    portal.create("shop", "Orders");
    let listed = portal.manage("getPermissions", &[])["permissions"].take();
    assert_eq!(
        listed[1],
        json!({ "username": "oscar", "permission": ["READ", "EXECUTE", "SCHEDULE"] })
    );
    let ask = |call, name, group, right: &str| {
        let right = format!("permissions[{right}]");
        portal.manage(call, &[("name", name), ("group", group), (&right, "True")])
    };
    assert_eq!(ask("addPermission", "oscar", "false", "execute").get("error"), None);
    for refused in [
        ask("addPermission", "oscar", "false", "write"),
        ask("changePermission", "oscar", "false", "read"),
        ask("addPermission", "nobody", "false", "read"),
        ask("changePermission", "sales", "true", "none"),
        portal.manage("removeProxyUser", &[("name", "hdfs")]),
    ] {
        assert_has!(refused["error"], "Nothing was changed.");
    }
    assert_has!(
        ask("addPermission", "analysts", "true", "read")["warn"],
        "no one's access has changed"
    );
    let groups = || each(&portal.manage("getGroupPermissions", &[])["permissions"], "username");
    assert_eq!(groups(), json!(["analysts"]));
    ask("changePermission", "analysts", "true", "none");
    assert_eq!(groups(), json!([]));
    for (call, listed) in [("addProxyUser", json!(["etl"])), ("removeProxyUser", json!([]))] {
        assert_has!(portal.manage(call, &[("name", "etl")])["warn"], "allows and forbids nothing");
        assert_eq!(portal.manage("getProxyUsers", &[])["proxyUsers"], listed);
    }
}

#[test]
fn a_portal_names_whom_it_acts_for_and_is_held_to_the_teams_rate() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("main");
    let portal = Portal::of(&server, &team, "ann", "developer");
    portal.install(FILES);
    let start = [
        ("ajax", "executeFlow"),
        ("project", "shop"),
        ("flow", "a"),
        ("concurrentOption", "ignore"),
    ];
    let form = [&start[..], &[("session.id", &*portal.session)]].concat();
    portal
        .send(Method::POST, "/executor", |it| it.header("millrace-on-behalf-of", "zoe").form(&form))
        .json(200);
    let entries = team.get("/audit").items();
    let entry = entries.iter().find(|it| it["action"] == "run.start").unwrap();
    assert_eq!([&entry["actor"], &entry["on_behalf_of"]], ["ann", "zoe"]);

    let operator = team.with_token(&json!(server.operator().token));
    operator.put("/quotas", json!({ "requests_per_minute": 1 })).ok();
    assert_has!(portal.post("/executor", &start).json(429)["error"], "1 requests a minute");
    assert_eq!(operator.get("/runs").items().len(), 1);
}
