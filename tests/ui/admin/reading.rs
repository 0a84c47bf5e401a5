//! The pages that change nothing: the map, alerts, the audit trail and the API reference.

use serde_json::json;

use super::{ECHO, Visitor, at, between};
use crate::harness::{Server, eventually};

#[test]
fn the_map_has_every_kind_of_link_and_only_visible_flows_of_other_teams() {
    let server = Server::on_sqlite();
    let (sales, finance) = (server.team("sales"), server.team("finance"));
    sales.pool("main");
    finance.pool("main");
    let mut viewer = Visitor::member(&server, &sales, "viewer");
    assert_has!(viewer.get(&at("map")).ok(), "No links between flows");
    let job = |kind, flow| {
        format!("pool: main\njobs: {{ a: {{ type: {kind}, with: {{ flow: {flow} }} }} }}")
    };
    let after =
        |flow, visible| format!("visible_to: [{visible}]\nstart_on: [{{ flow: {flow} }}]\n{ECHO}");
    let own = [
        ("orders.flow.yaml", &*format!("visible_to: [finance]\n{ECHO}")),
        ("report.flow.yaml", &job("wait_flow", "orders")),
        ("parent.flow.yaml", &job("flow", "report")),
        ("guess.flow.yaml", &job("wait_flow", "finance/shop/private")),
    ];
    sales.upload(&own).ok();
    let theirs = [
        ("books.flow.yaml", &*after("sales/shop/orders", "sales")),
        ("private.flow.yaml", &after("sales/shop/orders", "")),
    ];
    finance.upload(&theirs).ok();

    let link = |flow, kind, other, missing| json!({ "flow": flow, "kind": kind, "other": other, "missing": missing });
    let links = [
        link("finance/shop/books", "starts_on", "shop/orders", false),
        link("shop/guess", "waits_for", "finance/shop/private", true),
        link("shop/parent", "calls", "shop/report", false),
        link("shop/report", "waits_for", "shop/orders", false),
    ];
    assert_eq!(sales.get("/flow-links").items(), links);
    assert_has!(sales.millrace(&["links"]).exits(0).stdout, "finance/shop/books");
    finance.with_token(&json!(sales.token)).get("/flow-links").refused(404);

    let drawn =
        |html: String| between(&html, r#"class="graph""#, "</svg>").matches("<title>").count();
    assert_eq!(drawn(viewer.get(&at("map")).ok()), 6);
    assert_eq!(drawn(viewer.get(&at("map?flow=shop/report")).ok()), 3);
}

#[test]
fn an_alert_that_cannot_be_delivered_says_why() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let mut viewer = Visitor::member(&server, &team, "viewer");
    assert_has!(viewer.get(&at("alerts")).ok(), "No alerts yet");
    let run = team.deploy_and_start(&format!("notify: {{ succeeded: [pager] }}\n{ECHO}"));
    let page = eventually("the alert to fail", || {
        Some(viewer.get(&at("alerts")).ok()).filter(|page| page.contains("not delivered"))
    });
    assert_has!(page, "<code>pager</code>");
    assert_has!(page, at(&format!("runs/{}", run.id)));
}

#[test]
fn the_audit_trail_is_filtered_paged_and_exported() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let mut admin = Visitor::member(&server, &team, "admin");
    for number in 0..51 {
        team.put(&format!("/vars/v{number}x"), json!({ "value": "1" })).ok();
    }
    let first = admin.get(&at("audit?action=variable")).ok();
    assert!(first.contains("v50x") && !first.contains("v0x"), "{first}");
    let next = between(between(&first, r#"class="paging""#, "Next page"), r#"href=""#, "\"");
    let second = admin.get(&next.replace("&#38;", "&")).ok();
    assert!(second.contains("v0x") && !second.contains("user.create"), "{second}");

    assert_has!(second, at("audit/csv?action=variable\""));
    assert_eq!(admin.get(&at("audit/csv?action=variable")).ok().lines().count(), 52);
    assert_eq!(admin.get(&at("audit/jsonl?target=v7x")).ok().lines().count(), 1);
    assert_has!(admin.get(&at("audit?actor=nobody")).ok(), "No entries match");
}

#[test]
fn the_reference_has_every_route_and_a_page_for_each_type_that_it_names() {
    let server = Server::on_sqlite();
    let mut viewer = Visitor::member(&server, &server.team("sales"), "viewer");
    let (document, page) =
        (server.operator().get("/api/v1/openapi.json").ok(), viewer.get(&at("api")).ok());
    for path in document["paths"].as_object().unwrap().keys() {
        assert_has!(page, format!(">{}</code>", path.replace("/api/v1/teams/{team}", "T")));
    }
    let prefix = at("api/");
    let types = page.split(&prefix).skip(1).map(|rest| rest.split('"').next().unwrap());
    for name in std::collections::BTreeSet::from_iter(types) {
        viewer.get(&format!("{prefix}{name}")).ok();
    }
    let deployed = viewer.get(&at("api/Deployed")).ok();
    assert!(deployed.contains("deployed_by") && deployed.contains("api/Diagnostic"), "{deployed}");
    assert!(!viewer.get(&at("api?q=rerun")).ok().contains("T/pools"));
}
