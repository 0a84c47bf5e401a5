//! Secrets, variables, connections, limits and quotas.

use serde_json::json;

use super::{Visitor, at};
use crate::harness::Server;

#[test]
fn a_secret_reaches_a_job_as_it_was_typed_and_never_comes_back() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let mut dana = Visitor::member(&server, &team, "developer");
    let refused = dana.act("settings", "set", &[("name", "no good"), ("value", "hunter2")]);
    assert_eq!(refused.status, 422);
    assert!(refused.html.contains(r#"value="no good""#) && !refused.html.contains("hunter2"));

    dana.does("settings", "set", &[("name", "key"), ("value", " hunter2\r\nsecond line\r\n")]);
    assert!(!dana.get(&at("settings?edit=key")).ok().contains("hunter2"));
    let job =
        r#"{ env: { KEY: "{{ secrets.key }}" }, run: 'printf "[%s]\n" "$KEY" > "$SITE/key"' }"#;
    team.deploy_and_start(&format!("pool: main\njobs: {{ read: {job} }}")).ends("succeeded");
    assert_eq!(server.site.read("key"), "[ hunter2\nsecond line]\n");
    assert_has!(dana.does("settings", "delete", &[("name", "key")]), "No secrets yet");
}

#[test]
fn a_connection_keeps_its_credentials_out_of_every_page() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let mut dana = Visitor::member(&server, &team, "developer");
    let mut set = |with, credential| {
        let fields = [("name", "dw"), ("with", with), ("key", "token"), ("credential", credential)];
        dana.act("settings/connections", "set", &fields)
    };
    for (with, credential) in [("hunter2", "hunter2"), ("{hunter2", "x"), ("password=hunter2", "")]
    {
        let refused = set(with, credential);
        assert!(refused.status == 422 && !refused.html.contains("hunter2"), "{}", refused.html);
    }
    set(r#"{"port": 5432}"#, "hunter2").leads_to();
    assert_eq!(team.get("/connections").items()[0]["with"], json!({ "port": 5432 }));
    set("user = etl\r\n\r\npassword=hunter2", "hunter2").leads_to();
    let stored =
        json!({ "name": "dw", "with": { "user": "etl" }, "credentials": ["password", "token"] });
    assert_eq!(team.get("/connections").items(), [stored]);

    let editing = dana.get(&at("settings/connections?edit=dw")).ok();
    assert!(editing.contains(">user=etl</textarea>") && !editing.contains("hunter2"), "{editing}");
    assert_has!(dana.does("settings/connections", "delete", &[("name", "dw")]), "No connections");
}

#[test]
fn variables_and_limits_are_set_and_deleted() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let mut dana = Visitor::member(&server, &team, "developer");
    dana.does("settings/variables", "set", &[("name", "region"), ("value", "华北")]);
    assert_eq!(team.get("/vars").items(), [json!({ "name": "region", "value": "华北" })]);
    assert_has!(dana.get(&at("settings/variables?edit=region")).ok(), "华北</textarea>");
    assert_has!(dana.does("settings/variables", "delete", &[("name", "region")]), "No variables");

    assert_eq!(dana.act("settings/limits", "set", &[("name", "db"), ("size", "-1")]).status, 422);
    assert_has!(dana.does("settings/limits", "set", &[("name", "db"), ("size", "4")]), "0 of 4");
    assert_has!(dana.does("settings/limits", "delete", &[("name", "db")]), "No limits");
}

#[test]
fn only_the_operator_sets_quotas_and_members_see_what_counts_against_them() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let mut admin = Visitor::member(&server, &team, "admin");
    let mut operator = Visitor::with_token(&server, &server.operator().token);
    let quotas = [("running_jobs", "20"), ("queued_runs", ""), ("storage", "1.5")];
    assert_eq!(admin.act("usage", "set", &quotas).status, 403);
    assert_eq!(operator.act("usage", "set", &[("storage", "-1")]).status, 422);
    assert_has!(operator.does("usage", "set", &quotas), r#"name="storage" value="1.5""#);
    assert_eq!(team.get("/quotas").ok()["quotas"]["storage_bytes"], 3 << 29);

    team.deploy_and_start(super::ECHO).ends("succeeded");
    let page = admin.get(&at("usage")).ok();
    for part in ["0 of 20", "0, with no quota", "of 1.5 GiB", r#"<td class="name">main</td>"#] {
        assert_has!(page, part);
    }
    assert_eq!(admin.get(&at("usage?start=yesterday")).status, 422);
}

#[test]
fn retention_is_tried_out_before_it_is_saved() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    for job in ["a", "b"] {
        team.deploy(&format!("jobs: {{ {job}: {{ type: approval }} }}"));
    }
    let mut admin = Visitor::member(&server, &team, "admin");
    let (page, kept) = ("settings/retention", || team.get("/retention").ok()["own"].clone());
    let tried = admin.act(page, "set", &[("versions", "1ms"), ("then", "preview")]).ok();
    assert_has!(tried, "would remove versions: 1 (shop version 1)");
    let refused = admin.act(page, "set", &[("runs", "6m"), ("then", "save")]);
    assert!(refused.status == 422 && refused.html.contains(r#"value="6m""#));
    assert_eq!(kept(), json!({}));
    admin.does(page, "set", &[("runs", "90d"), ("then", "save")]);
    assert_eq!(kept(), json!({ "runs": "90d" }));
    let mut operator = Visitor::with_token(&server, &server.operator().token);
    let fields = [("do", "set"), ("logs", "30d"), ("then", "save")];
    operator.submit("/ui/installation/retention", &fields).leads_to();
    assert_eq!(team.get("/retention").ok()["in_force"]["logs"], "30d");
}
