//! `millrace apply`.

use serde_json::{Value, json};

use super::as_operator;
use crate::harness::{Api, Finished, Server};

on_each_database!(a_file_onboards_teams_and_a_repeat_changes_nothing);

const EXAMPLE: &str = include_str!("../../examples/platform/teams.yaml");
const PAGER: &str = "https://hooks.example.invalid/services/hush";

fn apply(server: &Server, text: &str, options: &[&str]) -> Finished {
    server.site.write("teams.yaml", text);
    let variables = [("DW_PAGER_URL", PAGER), ("SHORT", "hush")];
    as_operator(server, &[&["apply", "teams.yaml"], options].concat(), &variables)
}

fn applied(server: &Server, text: &str, options: &[&str]) -> Value {
    let finished = apply(server, text, &[options, &["--json"]].concat()).exits(0);
    serde_json::from_str(&finished.stdout).unwrap()
}

fn a_file_onboards_teams_and_a_repeat_changes_nothing(server: Server) {
    let planned = applied(&server, EXAMPLE, &["--dry-run"]);
    assert_eq!(planned["credentials"], json!([]));
    assert!(server.operator().get("/api/v1/teams").items().is_empty());
    let made = applied(&server, EXAMPLE, &[]);
    assert_eq!(made["changes"], planned["changes"]);
    let credential = |team: &str, name: &str| {
        let mut all = made["credentials"].as_array().unwrap().iter();
        all.find(|it| it["team"] == team && it["name"] == name).unwrap()["value"].clone()
    };
    let team = |name: &str| Api {
        base: format!("{}/api/v1/teams/{name}", server.url),
        token: credential(name, "admin").as_str().unwrap().into(),
    };
    let (dw, reports) = (team("dw"), team("reports"));
    let _agent = server.team("hosts").agent("shared-1", credential("platform", "shared").as_str());
    reports.deploy_and_start("jobs: { a: { type: echo } }").ends("succeeded");
    assert_eq!(dw.get("/quotas").ok()["quotas"]["storage_bytes"], 500_u64 << 30);
    assert_eq!(dw.get("/limits").items()[0]["size"], 8);
    assert_eq!(dw.get("/connections").items()[1]["credentials"], json!(["url"]));
    let login = json!({ "name": "dw-oncall", "password": credential("dw", "dw-oncall") });
    let on_call = dw.with_token(&dw.post("/login", login.clone()).ok()["token"]);

    let trail = dw.get("/audit").items();
    let as_saved_on_windows = format!("\u{feff}{}", EXAMPLE.replace('\n', "  \r\n"));
    assert_eq!(apply(&server, &as_saved_on_windows, &[]).exits(0).stdout, "Nothing to change.\n");
    assert_eq!(dw.get("/audit").items(), trail);
    assert!(!json!([trail, made]).to_string().contains(PAGER));

    let edited =
        EXAMPLE.replace(", grants: [reports]", "").replace("oncall: operator", "oncall: viewer");
    let changes = json!([
        { "team": "dw", "change": "change pool warehouse: revoke from reports" },
        { "team": "dw", "change": "change member dw-oncall from operator to viewer" },
    ]);
    assert_eq!(applied(&server, &edited, &[]), json!({ "changes": changes, "credentials": [] }));
    assert_eq!(reports.get("/pools").items().len(), 1);
    on_call.get("/runs").refused(401);
    assert_eq!(dw.post("/login", login).ok()["role"], "viewer");
}

#[test]
fn one_call_onboards_a_team_and_is_for_the_operator_only() {
    let server = Server::on_sqlite();
    let body = json!({ "pools": { "主池": {} }, "default_pool": "主池" });
    let put = || server.operator().put("/api/v1/teams/web/declaration", body.clone()).ok();
    let first = put();
    assert_eq!(first["credentials"][0]["kind"], "admin_token");
    assert_eq!(put(), json!({ "changes": [], "credentials": [] }));
    let admin = server.operator().with_token(&first["credentials"][0]["value"]);
    assert_eq!(admin.get("/api/v1/teams/web").ok()["default_pool"], "主池");
    admin.put("/api/v1/teams/web/declaration", body).refused(403);
}

#[test]
fn a_mistake_has_its_line_shows_no_secret_and_changes_nothing() {
    let server = Server::on_sqlite();
    for (lines, expected) in [
        ("quota: {}", "5: error: unknown key `quota` in a team; did you mean `quotas`?"),
        ("quotas: { storage: lots }", "5: error: `storage`: \"lots\" is not a size"),
        ("members: { a: boss }", "5: error: `a` is `boss`, which is not one of viewer"),
        (
            "members: { a: { role: admin, password: hush-hush } }",
            "5: error: `password` is a secret",
        ),
        ("members: { a: { role: admin, password: { env: NONE } } }", "variable NONE is not set"),
        ("members: { a: { role: admin, password: { env: SHORT } } }", "5: error: a password needs"),
        ("alerts: { a: { webhook: slack, url: 'https://a.invalid/hush' } }", "`url` is a secret"),
        ("alerts: { a: { to: a@example.com } }", "5: error: an alert route needs"),
        (
            "pools:\n      a:\n        grants: [frist]",
            "7: error: there is no other team `frist`; did",
        ),
        ("pools:\n      a:\n      b: { aliases: [a] }", "7: error: `a` also names pool `a`"),
        ("default_pool: first/own", "5: error: team `second` neither owns nor is granted"),
    ] {
        let text = format!("teams:\n  first:\n    pools: {{ own: }}\n  second:\n    {lines}\n");
        let refused = apply(&server, &text, &[]).exits(2);
        assert_has!(refused.stderr, "teams.yaml:");
        assert_has!(refused.stderr, expected);
        assert!(!refused.stderr.contains("hush"), "{}", refused.stderr);
    }
    assert!(server.operator().get("/api/v1/teams").items().is_empty());
}
