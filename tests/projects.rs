//! Projects apart from deploying them, and a flow's definition and history.

use serde_json::{Value, json};

use crate::harness::{Server, zip};

on_each_database!(a_project_is_made_empty_and_keeps_its_versions, history_is_paged_with_a_total);

const FLOW: &str = "pool: main\njobs: { a: { type: echo, with: { key: hidden } } }";

fn a_project_is_made_empty_and_keeps_its_versions(server: Server) {
    let team = server.team("sales");
    team.millrace(&["project", "create", "shop", "--description", "订单"]).exits(0);
    team.post("/projects", json!({ "name": "shop" })).refused(409);
    let empty = team.get("/projects/shop").ok();
    assert_eq!((&empty["version"], &empty["flows"]), (&json!(0), &json!([])));
    let other = server.team("finance").post("/projects", json!({ "name": "shop" })).ok();
    assert_ne!(other["id"], empty["id"]);

    team.deploy(FLOW);
    team.deploy(&FLOW.replace("hidden", "newer"));
    team.patch("/projects/shop", json!({ "labels": { "a": "1", "b": "2" } })).ok();
    let project = team.patch("/projects/shop", json!({ "labels": { "a": null } })).ok();
    assert_eq!(project["labels"], json!({ "b": "2" }));
    assert_eq!((&project["description"], &project["version"]), (&json!("订单"), &json!(2)));
    assert_eq!(team.get("/projects/shop/versions").items()[1]["version"], 1);
    let download = ["project", "download", "shop", "old.zip", "--version", "1"];
    team.millrace(&download).exits(0);
    let saved = std::fs::read(server.site.path("old.zip")).unwrap();
    assert_eq!(saved.len(), zip(&[("nightly.flow.yaml", FLOW)]).len());
    assert_has!(team.millrace(&download).exits(1).stderr, "cannot write old.zip");
    team.get("/projects/shop/versions/3/content").refused(404);

    let viewer = team.post("/tokens", json!({ "name": "eye", "role": "viewer" })).ok();
    let viewer = team.with_token(&viewer["token"]);
    viewer.get("/projects/shop/versions/1/content").refused(403);
    assert_eq!(viewer.get("/projects/shop/flows/nightly").ok()["jobs"][0]["settings"], Value::Null);
    assert_has!(team.get("/projects/shop/flows/nightly").ok()["jobs"][0]["settings"], "newer");

    team.delete("/projects/shop").ok();
    team.delete("/projects/shop").refused(404);
    team.get("/projects/shop/versions/1/content").refused(404);
    team.deploy(FLOW);
    let again = team.get("/projects/shop").ok();
    assert_eq!((&again["id"], &again["description"]), (&empty["id"], &json!("")));
}

fn history_is_paged_with_a_total(server: Server) {
    let team = server.team("sales");
    team.pool("main");
    team.deploy(FLOW);
    let runs = Vec::from_iter((0..5).map(|_| team.start(json!({}))));
    runs[3].api.post("/cancel", Value::Null).ok();
    let ids = |path: &str| {
        let items = team.get(&format!("/projects/shop/flows/nightly/{path}")).items();
        Vec::from_iter(items.iter().map(|run| run["id"].as_i64().unwrap()))
    };
    assert_eq!(ids("runs?offset=1&limit=2"), [runs[3].id, runs[2].id]);
    assert_eq!(ids("live-runs?limit=2"), [runs[4].id, runs[2].id]);
    let past_the_end = team.get("/projects/shop/flows/nightly/runs?offset=9").ok();
    assert_eq!(past_the_end, json!({ "items": [], "next": null, "total": 5 }));

    team.deploy(&FLOW.replace("{ a:", "{ b:"));
    assert_eq!(runs[0].api.get("/flow").ok()["jobs"][0]["name"], "a");
}
