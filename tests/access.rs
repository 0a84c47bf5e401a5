//! Who may do what, and the record of it.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::{Api, Database, Server, Site, until};

on_each_database!(
    only_health_and_the_api_description_are_open,
    each_role_can_do_what_the_one_below_cannot,
    a_revoked_token_and_a_removed_member_are_refused_at_once,
    a_name_with_a_nul_finds_nothing,
);

const FLOW: &str = "pool: main\njobs: { a: { type: echo } }";

fn only_health_and_the_api_description_are_open(server: Server) {
    let token_file = server.site.path("server/admin-token").metadata().unwrap();
    assert_eq!(token_file.permissions().mode() & 0o777, 0o600);
    let team = server.team("sales");
    let stranger = server.operator().with_token(&json!(""));
    assert_eq!([stranger.get("/healthz").status, stranger.get("/readyz").status], [200, 200]);
    assert!(
        stranger.get("/api/v1/openapi.json").ok()["paths"]["/api/v1/teams/{team}/runs"].is_object()
    );
    let schemas = &stranger.get("/api/v1/openapi.json").ok()["components"]["schemas"];
    assert_eq!(schemas["Role"]["enum"], json!(["viewer", "operator", "developer", "admin"]));
    assert_eq!(schemas["ScheduleChange"].get("additionalProperties"), None);
    stranger.get("/api/v1/teams/sales/runs").refused(401);
    stranger.post("/api/v1/teams", json!({ "name": "mine" })).refused(401);
    team.with_token(&json!("not.a.token")).get("/runs").refused(401);
    stranger
        .with_token(&json!(team.token))
        .post("/api/v1/teams", json!({ "name": "mine" }))
        .refused(403);
}

#[test]
fn in_a_folder_that_all_can_enter_the_servers_files_are_its_own() {
    let site = Site::new();
    site.write("server/earlier", "");
    let server = Server::start_in(site.into(), Database::sqlite(), &[]);
    server.team("sales").deploy("jobs: { a: { type: echo } }");
    let made = walkdir::WalkDir::new(server.site.path("server")).min_depth(1).into_iter().flatten();
    let modes = made.filter(|file| file.file_name() != "earlier").filter_map(|file| {
        Some((file.metadata().ok()?.permissions().mode() & 0o077, file.into_path()))
    });
    let (private, open): (Vec<_>, Vec<_>) = modes.partition(|(mode, _)| *mode == 0);
    assert!(open.is_empty() && private.len() > 5, "{open:?}");
}

fn member(team: &Api, name: &str, role: &str) -> Api {
    let password = format!("the password of {name}");
    team.post("/users", json!({ "name": name, "password": password, "role": role })).ok();
    let anonymous = team.with_token(&json!(""));
    anonymous.post("/login", json!({ "name": name, "password": "not the password" })).refused(401);
    team.with_token(
        &anonymous.post("/login", json!({ "name": name, "password": password })).ok()["token"],
    )
}

fn each_role_can_do_what_the_one_below_cannot(server: Server) {
    let team = server.team("sales");
    team.pool("main");
    team.deploy(FLOW);
    let [viewer, operator, developer, admin] = ["viewer", "operator", "developer", "admin"]
        .map(|role| member(&team, &format!("the-{role}"), role));

    viewer.request_run(json!({})).refused(403);
    let run = operator.start(json!({}));
    assert_eq!(viewer.get("/runs").items()[0]["id"], run.id);
    viewer.post(&format!("/runs/{}/cancel", run.id), Value::Null).refused(403);

    operator.upload(&[("nightly.flow.yaml", FLOW)]).refused(403);
    operator.put("/secrets/key", json!({ "value": "a secret value" })).refused(403);
    developer.deploy(FLOW);
    developer.put("/secrets/key", json!({ "value": "a secret value" })).ok();

    developer.post("/pools", json!({ "name": "more" })).refused(403);
    developer.post("/tokens", json!({ "name": "ci", "role": "admin" })).refused(403);
    admin.post("/pools", json!({ "name": "more" })).ok();

    let is_audited = |actor: &str, refused: bool| {
        let entries = admin.get("/audit?limit=1000").items();
        entries.iter().any(|entry| {
            let is_actor = entry["actor"].as_str().unwrap().contains(actor);
            is_actor
                && entry["target"].to_string().contains("nightly")
                && entry["refused"].is_string() == refused
        })
    };
    until("both starts to be audited", || {
        is_audited("the-viewer", true) && is_audited("the-operator", false)
    });
    for path in ["/audit", "/secrets"] {
        assert!(!admin.get(path).ok().to_string().contains("a secret value"));
    }
}

fn a_revoked_token_and_a_removed_member_are_refused_at_once(server: Server) {
    let team = server.team("sales");
    let issued = team.post("/tokens", json!({ "name": "ci", "role": "viewer" })).ok();
    let callers = [team.with_token(&issued["token"]), member(&team, "leaver", "viewer")];
    callers.iter().for_each(|caller| drop(caller.get("/runs").ok()));

    team.delete(&format!("/tokens/{}", issued["id"].as_str().unwrap())).ok();
    team.delete("/users/leaver").ok();
    callers.iter().for_each(|caller| drop(caller.get("/runs").refused(401)));
}

fn a_name_with_a_nul_finds_nothing(server: Server) {
    let team = server.team("sales");
    team.pool("main");
    team.deploy_and_start(FLOW);
    let found = team.post("/runs/bulk", json!({ "action": "cancel", "project": "shop\0" })).ok();
    assert_eq!(found["runs"], json!([]));
    team.get("/runs?project=shop%00").refused(400);
}
