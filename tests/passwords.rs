//! Passwords that are written as parameters or properties, and not stored as secrets.

use serde_json::json;

use crate::harness::Server;

#[test]
fn a_viewer_is_shown_no_password_among_the_parameters() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    team.deploy(
        "pool: main\nparams: { hivePassword: { default: hush-1 }, region: { default: eu },\
         cache: { default: 'redis://:hush-$1@cache' } }\n\
         schedule: { cron: '0 0 29 2 *', params: { hivePassword: hush-2 } }\n\
         jobs: { a: { type: echo } }",
    );
    team.start(json!({})).ends("succeeded");
    team.start(json!({ "params": { "hivePassword": "hush-3" } })).ends("succeeded");
    let range = json!({
        "project": "shop", "flow": "nightly", "start": "2024-02-29", "end": "2024-02-29",
        "params": { "hivePassword": "hush-4" },
    });
    team.post("/backfills", range).ok();
    let token = team.post("/tokens", json!({ "name": "eye", "role": "viewer" })).ok();
    let viewer = team.with_token(&token["token"]);
    let paths = "runs runs/1 runs/2/diff runs/2/changes schedules overview flows backfills/1/cells \
        projects/shop/flows/nightly projects/shop/flows/nightly/grid";
    for path in paths.split(' ').map(|it| format!("/{it}")) {
        assert_has!(team.get(&path).ok(), "hush-");
        let shown = viewer.get(&path).ok().to_string();
        assert!(shown.contains("***") && !shown.contains("hush-"), "{path}: {shown}");
    }
    assert_eq!(viewer.get("/runs/1").ok()["params"]["region"], "eu");
    assert_has!(viewer.get("/runs/2/diff").ok()["differences"], "params.hivePassword");
}

#[test]
fn a_viewer_is_shown_no_command_with_a_password_in_it() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    server.site.write("shop/all.properties", "db.password=it's-hushinherited");
    let jobs = [
        ("inherited", "command=true \"${db.password}\""),
        ("own", "ftp.pass=hushown\ncommand=true ${ftp.pass}"),
        ("given", "command=true ${api.token}"),
        ("laid_over", "command=true ${laid.secret}"),
        ("written", "command=true --password hushwritten"),
    ];
    for (name, text) in jobs {
        server.site.write(&format!("shop/{name}.job"), format!("type=command\n{text}"));
    }
    let needs = jobs.map(|(name, _)| name).join(",");
    let last = format!("type=command\ndependencies={needs}\ncommand=true plain");
    server.site.write("shop/nightly.job", last);
    team.millrace(&["deploy", "shop"]).exits(0);
    team.start(json!({
        "pool": "main",
        "params": { "api.token": "hushgiven" },
        "options": { "properties": { "laid_over": { "laid.secret": "hushlaid" } } },
    }))
    .ends("succeeded");

    let token = team.post("/tokens", json!({ "name": "eye", "role": "viewer" })).ok();
    let viewer = team.with_token(&token["token"]);
    let of_jobs =
        jobs.iter().flat_map(|(it, _)| [format!("/jobs/{it}"), format!("/jobs/{it}/attempts")]);
    for path in of_jobs.chain(["", "/jobs", "/changes"].map(String::from)) {
        let path = format!("/runs/1{path}");
        assert_has!(team.get(&path).ok(), "hush");
        let shown = viewer.get(&path).ok().to_string();
        assert!(shown.contains("***") && !shown.contains("hush"), "{path}: {shown}");
    }
    assert_eq!(viewer.get("/runs/1/jobs/nightly").ok()["command"], "true plain");
}

#[test]
fn a_viewer_is_shown_no_password_in_a_list_a_number_or_an_item() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    team.deploy(
        r#"
pool: main
params:
  args: { type: list, default: [--password, hushlisted] }
  pin_password: { type: integer, default: 918273645, enum: [918273645] }
  logins: { default: '["password=hushitem"]' }
  api_token: { type: list, default: [hushnamed] }
jobs:
  listed: { run: [test, "{{ params.args[1] }}"] }
  number: { run: [test, "{{ params.pin_password }}"] }
  each: { for_each: "{{ params.logins | from_json }}", run: [test, "{{ item }}"] }
  named: { for_each: "{{ params.api_token }}", run: [test, "{{ item }}"] }
  apart: { for_each: "{{ params.args }}", run: [test, "{{ item }}"] }
"#,
    );
    team.start(json!({})).ends("succeeded");
    let token = team.post("/tokens", json!({ "name": "eye", "role": "viewer" })).ok();
    let viewer = team.with_token(&token["token"]);
    for path in ["/runs/1", "/runs/1/jobs", "/projects/shop/flows/nightly"] {
        let (whole, shown) = (team.get(path).ok().to_string(), viewer.get(path).ok().to_string());
        for password in ["hushlisted", "918273645", "hushitem", "hushnamed"] {
            assert!(whole.contains(password), "{path}: {whole}");
            assert!(!shown.contains(password), "{path}: {shown}");
        }
    }
}

#[test]
fn a_password_in_an_item_hides_that_items_command_only() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    team.deploy(
        r#"
pool: main
jobs:
  lists: { for_each: [[--password, hushlist]], run: [test, "{{ item[1] }}"] }
  maps:
    for_each: [{ user: ann, password: hushmap }, { user: bob, password: "" }]
    run: [test, "{{ item.user }}/{{ item.password }}"]
"#,
    );
    team.start(json!({})).ends("succeeded");
    let token = team.post("/tokens", json!({ "name": "eye", "role": "viewer" })).ok();
    let viewer = team.with_token(&token["token"]);
    for path in ["jobs/lists[0]", "jobs/maps[0]", "jobs/maps[0]/attempts"] {
        let path = format!("/runs/1/{path}");
        assert_has!(team.get(&path).ok(), "hush");
        let shown = viewer.get(&path).ok().to_string();
        assert!(!shown.contains("hush"), "{path}: {shown}");
    }
    assert_eq!(viewer.get("/runs/1/jobs/maps[1]").ok()["command"], "test bob/");
}

#[test]
fn no_reason_quotes_a_password() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    team.deploy(
        r#"
pool: main
params: { db_password: { default: "hushed&1 x" } }
jobs:
  on_the_agent: { run: [test, "{{ params.db_password | int }}"] }
  in_the_engine: { when: "(params.db_password | int) > 1", run: "true" }
"#,
    );
    team.start(json!({})).ends("failed");
    for job in ["on_the_agent", "in_the_engine"] {
        let why = team.get(&format!("/runs/1/jobs/{job}")).ok()["why"].to_string();
        assert!(why.contains("***") && !why.contains("hush"), "{why}");
    }
}

#[test]
fn a_rerun_on_a_version_without_the_password_does_not_show_it() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let deploy = |text: &str| {
        server.site.write("shop/nightly.job", format!("type=command\n{text}"));
        team.millrace(&["deploy", "shop"]).exits(0);
    };
    deploy("db.password=hushold\ncommand=false ${db.password}");
    let run = team.start(json!({ "pool": "main" }));
    run.ends("failed");
    deploy("command=true");
    run.api.post("/rerun", json!({ "version": "latest" })).ok();
    run.ends("succeeded");

    let token = team.post("/tokens", json!({ "name": "eye", "role": "viewer" })).ok();
    let path = "/runs/1/jobs/nightly/attempts";
    assert_has!(team.get(path).ok(), "hushold");
    let shown = team.with_token(&token["token"]).get(path).ok().to_string();
    assert!(!shown.contains("hushold"), "{shown}");
}
