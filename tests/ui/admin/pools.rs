//! Pools and their agents.

use serde_json::json;

use super::{ECHO, Visitor, at, revealed};
use crate::harness::Server;

#[test]
fn an_agent_joins_with_the_token_that_was_shown_and_is_drained_and_removed() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let mut admin = Visitor::member(&server, &team, "admin");
    let first = revealed(admin.act("pools", "create", &[("name", "main"), ("aliases", "7, old")]));
    let replaced = admin.act("pools/main", "join-token", &[("expires_in", "1h")]);
    assert_has!(replaced.html, format!("millrace agent --server {}", server.url));
    let token = revealed(replaced);
    assert_ne!(token, first);
    let _agent = team.agent_with("etl-01", Some(&token), &["--label", "spark3", "--slots", "3"]);
    team.deploy_and_start(ECHO).ends("succeeded");
    let page = admin.get(&at("pools/main")).ok();
    assert!(!page.contains(&token));
    for part in ["etl-01", "spark3", "0 of 3", "Memory", "also called 7, old"] {
        assert_has!(page, part);
    }

    let pool = || team.get("/pools/main").ok();
    for state in ["held", "draining", "open"] {
        admin.does("pools/main", state, &[]);
        assert_eq!(pool()["state"], state);
    }
    let id = pool()["agents"][0]["id"].as_str().unwrap().to_owned();
    assert_has!(admin.does("pools/main", "drain-agent", &[("name", &id)]), "drained");
    admin.does("pools/main", "resume-agent", &[("name", &id)]);
    assert_eq!(pool()["agents"][0]["draining"], json!(null));
    assert_has!(admin.does("pools/main", "remove-agent", &[("name", &id)]), "No agent has joined");
    assert_has!(admin.does("pools/main", "delete", &[]), "No pools yet");
}

#[test]
fn a_granted_pool_can_be_made_the_default_but_not_changed() {
    let server = Server::on_sqlite();
    let (team, finance) = (server.team("sales"), server.team("finance"));
    team.pool("main");
    let mut admin = Visitor::member(&server, &team, "admin");
    let mut guest = Visitor::with_token(&server, &finance.token);
    let granted = "/ui/teams/finance/pools/sales%2Fmain";
    admin.does("pools/main", "grant", &[("name", "finance")]);
    assert_has!(guest.get("/ui/teams/finance/pools").ok(), granted);
    assert!(!guest.get(granted).ok().contains("Hold"));
    assert_eq!(guest.submit(granted, &[("do", "default")]).leads_to(), granted);
    assert_eq!(finance.get("").ok()["default_pool"], "sales/main");
    admin.does("pools/main", "revoke", &[("name", "finance")]);
    assert_eq!(guest.get(granted).status, 404);

    let mut operator = Visitor::with_token(&server, &server.operator().token);
    for (action, status) in [("share", 200), ("unshare", 404)] {
        operator.does("pools/main", action, &[]);
        assert_eq!(guest.get(granted).status, status);
    }
}
