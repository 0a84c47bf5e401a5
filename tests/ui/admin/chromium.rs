//! These pages in Chromium, for a team that has a little of everything.

use reqwest::Method;
use serde_json::json;

use super::{ECHO, publish};
use crate::harness::{Server, Team, zip};
use crate::ui::add_member;
use crate::ui::chromium::drive;

const EXPORT: &str = "description: Exports a table to the partners' bucket.
version: 1.2.0
params: { table: { type: string, description: The table to export. }, level: { type: integer, default: 6 } }
run: [exportctl, submit]";

fn deploy(team: &Team, finance: &Team) {
    let after = |flow| format!("start_on: [{{ flow: {flow} }}]\n{ECHO}");
    let orders = "pool: main\nvisible_to: [finance]\nnotify: { failed: [pager] }
jobs: { load: { run: 'test {{ ds }} != 2026-03-03' } }";
    let month_end = "pool: main\njobs:
  sales: { type: wait_flow, with: { flow: revenue } }
  rates: { type: wait_flow, with: { flow: treasury/fx/rates } }
  publish: { needs: [sales, rates], type: flow, with: { flow: publish } }";
    team.deploy(ECHO);
    team.upload(&[
        ("orders.flow.yaml", orders),
        ("revenue.flow.yaml", &after("orders")),
        ("retention.flow.yaml", &after("orders")),
        ("month_end.flow.yaml", month_end),
        ("publish.flow.yaml", ECHO),
    ])
    .ok();
    team.patch(
        "/projects/shop",
        json!({ "description": "Orders, and the marts that are built on them." }),
    )
    .ok();
    team.post("/projects", json!({ "name": "experiments" })).ok();
    team.put("/pools/main/grants/finance", json!(null)).ok();
    finance.deploy("pool: sales/main\nvisible_to: [sales]\nstart_on: [{ flow: sales/shop/orders }]\njobs: { a: { type: echo } }");
}

fn settle(team: &Team) {
    for (path, body) in [
        ("/secrets/api_token", json!({ "value": "not a real one" })),
        ("/secrets/partner_sftp_private_key", json!({ "value": "nor this one" })),
        ("/vars/tables", json!({ "value": r#"["orders", "customers", "refunds", "shipments"]"# })),
        ("/limits/mysql", json!({ "size": 4 })),
        ("/groups/data-engineers", json!({ "role": "developer" })),
        (
            "/connections/dw",
            json!({ "with": { "url": "jdbc:hive2://hs2.example.com:10000/dw", "user": "etl", "password": "not a real one" } }),
        ),
    ] {
        team.put(path, body).ok();
    }
    for (name, role) in [("ada", "admin"), ("dana", "developer"), ("on-call", "operator")] {
        add_member(team, name, role);
    }
    team.post("/invitations", json!({})).ok();
    team.post(
        "/tokens",
        json!({ "name": "ci", "role": "developer", "expires_in": "90d", "projects": ["shop"] }),
    )
    .ok();
    for size in [1_000_000, 1_200_000] {
        team.send(Method::PUT, "/artifacts/etl.jar", |it| it.body(vec![0; size])).ok();
    }
    publish(team, "export", EXPORT);
    team.pool("adhoc");
    team.patch("", json!({ "default_pool": "main" })).ok();
}

#[test]
#[ignore = "needs $MILLRACE_TEST_CHROMIUM and $MILLRACE_TEST_NODE_MODULES"]
fn every_page_for_setting_up_is_accessible_and_fits_a_phone() {
    let server = Server::on_sqlite();
    let (team, finance) = (server.team("sales"), server.team("finance"));
    let options = ["--slots", "8", "--label", "spark3,hive"];
    let _agent = team.agent_with("etl-01", Some(&team.pool("main")), &options);
    deploy(&team, &finance);
    settle(&team);
    let quotas = json!({ "running_jobs": 200, "storage_bytes": 10 << 20 });
    server.operator().put("/api/v1/teams/sales/quotas", quotas).ok();
    let (start, end) = ("2026-02-24", "2026-03-08");
    let plan = json!({ "project": "shop", "flow": "orders", "start": start, "end": end, "downstream": true });
    team.post("/backfills", plan).ok();
    let broken =
        "jobs:\n  load: { run: ./load.sh, needs: [extrct] }\n  extract: { run: x, retries: many }";
    server.site.write("broken.zip", zip(&[("flows/daily.flow.yaml", broken)]));
    drive(&server, "admin.mjs", json!({ "operator": server.operator().token }));
}
