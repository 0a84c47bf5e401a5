//! Planning, following and steering backfills.

use serde_json::json;

use super::{ECHO, Visitor, at};
use crate::harness::{Server, until};

const JUNE: [(&str, &str); 4] = [
    ("flow", "shop/nightly"),
    ("start", "2024-06-01"),
    ("end", "2024-06-03"),
    ("downstream", "yes"),
];

#[test]
fn a_backfill_is_previewed_started_paused_and_retried() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    team.deploy(
        "pool: main\njobs: { work: { run: 'test {{ ds }} != 2024-06-02 -o -e \"$SITE/gate\"' } }",
    );
    let mut otto = Visitor::member(&server, &team, "operator");
    assert_has!(
        otto.get(&at("backfills/new?project=shop&flow=nightly")).ok(),
        "selected>shop/nightly"
    );
    let reversed = otto.act("backfills/new", "preview", &[JUNE[0], JUNE[1], ("end", "2024-05-01")]);
    assert_eq!(reversed.status, 422);
    assert_has!(reversed.html, r#"value="2024-05-01""#);
    let preview = otto.act("backfills/new", "preview", &JUNE).ok();
    assert_has!(preview, "This would make 3 runs");
    assert_has!(preview, "shop/nightly, 2024-06-03: 1 pending");
    assert_has!(otto.get(&at("backfills")).ok(), "No backfills yet");

    team.put("/pools/main/state", json!({ "state": "held" })).ok();
    assert_eq!(otto.act("backfills/new", "start", &JUNE).leads_to(), at("backfills/1"));
    assert_has!(otto.does("backfills/1", "pause", &[]), "Resume backfill 1");
    assert_has!(otto.does("backfills/1", "resume", &[]), "Pause backfill 1");
    team.put("/pools/main/state", json!({ "state": "open" })).ok();
    assert_eq!(team.get("/backfills/1?wait=100s").ok()["state"], "failed");
    let page = otto.get(&at("backfills/1")).ok();
    let run = &team.get("/backfills/1/cells").items()[1]["run"];
    for part in ["2024-06-02: 1 failed", "What failed", &at(&format!("runs/{run}"))] {
        assert_has!(page, part);
    }
    server.site.open_gate();
    otto.does("backfills/1", "retry", &[]);
    assert_eq!(team.get("/backfills/1?wait=100s").ok()["state"], "succeeded");
    assert_has!(otto.get(&at("backfills")).ok(), "3 of 3");
}

#[test]
fn a_long_hourly_backfill_is_shown_by_day_in_pages_and_is_cancelled() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("main");
    team.deploy(&format!("schedule: {{ cron: '0 * * * *' }}\n{ECHO}"));
    let mut otto = Visitor::member(&server, &team, "operator");
    let page = otto.does("backfills/new", "start", &[JUNE[0], JUNE[1], ("end", "2024-08-31")]);
    assert!(page.contains("2024-08-01: 24 pending") && !page.contains("2024-08-02: "), "{page}");
    assert_has!(page, "cursor=2024-08-02");
    let rest = otto.get(&at("backfills/1?cursor=2024-08-02&day=2024-08-31")).ok();
    assert!(rest.contains("2024-08-31 23:00") && !rest.contains("2024-08-01: "), "{rest}");
    let cells = team.get("/backfills/1/cells?start=2024-08-30&days=1").items();
    assert_eq!((cells.len(), &cells[0]["logical_date"]), (24, &json!("2024-08-30T00:00:00Z")));
    otto.does("backfills/1", "cancel", &[]);
    assert_eq!(team.get("/backfills/1?wait=100s").ok()["state"], "cancelled");
}

#[test]
fn a_team_declines_or_accepts_its_part_in_anothers_backfill() {
    let server = Server::on_sqlite();
    let (sales, _agent) = server.team_with_agent();
    let finance = server.team("finance");
    sales.put("/pools/main/grants/finance", json!(null)).ok();
    sales.deploy(&format!("visible_to: [finance]\n{ECHO}"));
    finance.deploy("pool: sales/main\nstart_on: [{ flow: sales/shop/nightly }]\njobs: { work: { type: echo } }");
    let mut otto = Visitor::member(&server, &sales, "operator");
    let mut asked = Visitor::with_token(&server, &finance.token);
    for (id, answer, runs) in [(1, "decline", 0), (2, "accept", 3)] {
        otto.does("backfills/new", "start", &JUNE);
        let (page, api) = (format!("/ui/teams/finance/backfills/{id}"), format!("/backfills/{id}"));
        until("the wait for an answer", || sales.get(&api).ok()["state"] == "waiting");
        let html = asked.get(&page).ok();
        assert!(html.contains("needs your answer") && !html.contains("Pause"), "{html}");
        asked.submit(&page, &[("do", answer)]).leads_to();
        assert_eq!(sales.get(&format!("{api}?wait=100s")).ok()["state"], "succeeded");
        assert_eq!(finance.get("/runs").items().len(), runs);
    }
}
