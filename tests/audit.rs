//! The record of what was done and refused.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Api, Server, block_on};

on_each_database!(
    the_trail_says_who_did_what_from_where_and_for_whom,
    refusals_of_every_kind_are_recorded_and_outlast_a_restart
);

fn viewer(team: &Api, name: &str) -> (Api, Value) {
    let issued = team.post("/tokens", json!({ "name": name, "role": "viewer" })).ok();
    (team.with_token(&issued["token"]), issued["id"].clone())
}

fn the_trail_says_who_did_what_from_where_and_for_whom(server: Server) {
    let team = server.team("sales");
    let portal =
        millrace_protocol::client::Client::new(&server.url, Some(team.token.clone().into()));
    let portal = portal.unwrap().team("sales").on_behalf_of("=张三, \"Z\"");
    block_on(portal.set_var("region", "eu")).unwrap();
    team.put("/vars/other", json!({ "value": "x" })).ok();
    team.send(Method::GET, "/runs", |it| it.header("millrace-on-behalf-of", "a%0Ab")).refused(400);

    let found = team.get("/audit?action=variable&target=reg&since=2020-01-01").items();
    let fields = ["actor", "action", "source", "on_behalf_of"].map(|field| &found[0][field]);
    assert_eq!(fields, ["admin", "variable.set", "127.0.0.1", "=张三, \"Z\""]);
    assert_eq!(found.len(), 1);
    for nothing in ["action=var", "until=2020-01-01", "refused=true", "source=::1", "actor=ann"] {
        assert!(team.get(&format!("/audit?{nothing}")).items().is_empty(), "{nothing}");
    }
    team.get("/audit?since=yesterday").refused(422);
    let first = team.get("/audit?action=variable&limit=1").ok();
    let cursor = first["next"].as_str().unwrap();
    let rest = team.get(&format!("/audit?action=variable&cursor={cursor}")).ok();
    assert_eq!(rest, json!({ "items": found, "next": null }));

    let export = |format| team.millrace(&["audit", "--target", "region", "--export", format]);
    let (id, at) = (&found[0]["id"], found[0]["at"].as_str().unwrap());
    assert_eq!(
        export("csv").exits(0).stdout,
        format!(
            "id,at,actor,on_behalf_of,source,action,target,refused\n\
             {id},{at},admin,\"'=张三, \"\"Z\"\"\",127.0.0.1,variable.set,region,\n"
        )
    );
    assert_eq!(export("jsonl").exits(0).stdout, format!("{}\n", found[0]));
}

fn refusals_of_every_kind_are_recorded_and_outlast_a_restart(mut server: Server) {
    let team = server.team("sales");
    let (reader, id) = viewer(&team, "reader");
    reader.request_run(json!({})).refused(403);
    reader.get("/runs/7").refused(404);
    team.post("/pools", json!({ "name": "no/good" })).refused(422);
    team.upload(&[("nightly.flow.yaml", "jobs: 7")]).refused(422);
    team.delete(&format!("/tokens/{}", id.as_str().unwrap())).ok();
    reader.get("/runs").refused(401);
    team.with_token(&json!("not.a.token")).get("/runs").refused(401);
    server.stop(rustix::process::Signal::KILL);
    server.start_again(&[]);
    team.with_token(&json!("")).put("/secrets/key", Value::Null).refused(401);

    let lines = |entries: Vec<Value>| -> Vec<String> {
        let words = |it: &Value| ["actor", "action", "target"].map(|key| it[key].to_string());
        entries.iter().rev().map(|entry| words(entry).join(" ").replace('"', "")).collect()
    };
    let expected = [
        "reader run.start projects/shop/flows/nightly/runs",
        "admin pool.create pools",
        "admin project.deploy shop",
        "reader run.list runs",
    ];
    assert_eq!(lines(team.get("/audit?refused=true").items()), expected);
    assert_eq!(
        lines(server.operator().get("/api/v1/audit?refused=true").items()),
        ["unknown run.list teams/sales/runs", "unknown secret.set teams/sales/secrets/key"]
    );
}

#[test]
fn a_flood_of_refusals_is_counted_and_hides_nobody_elses() {
    const FLOOD: usize = 300;
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let [(noisy, _), (quiet, _)] = ["noisy", "quiet"].map(|name| viewer(&team, name));
    (0..FLOOD).for_each(|_| drop(noisy.get("/users").refused(403)));
    quiet.get("/users").refused(403);

    let listed = team.get("/audit?actor=noisy&action=user.list&limit=1000").items().len();
    let count = |summary: &Value| -> usize {
        summary["target"].as_str().unwrap().split(' ').next().unwrap().parse().unwrap()
    };
    let counted: usize = team.get("/audit?action=audit.overflow").items().iter().map(count).sum();
    assert!(counted > 0);
    assert_eq!(listed + counted, FLOOD);
    assert_eq!(team.get("/audit?actor=quiet").items().len(), 1);
}
