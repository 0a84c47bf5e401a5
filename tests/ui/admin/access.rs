//! Members, invitations, tokens and teams.

use serde_json::json;

use super::{Visitor, at, revealed};
use crate::harness::Server;
use crate::ui::PASSWORD;

#[test]
fn an_invited_person_joins_changes_password_and_is_promoted_and_removed() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let mut admin = Visitor::with_token(&server, &team.token);
    let code = revealed(admin.act("access", "invite", &[("role", "operator")]));
    let mut ann = Visitor::new(&server);
    let mut join = |password| {
        ann.post(
            "/ui/login/invitation",
            &[("code", &code), ("name", "ann"), ("password", password)],
        )
    };
    let refused = join("short");
    assert!(refused.status == 422 && !refused.html.contains(&code), "{}", refused.html);
    assert_eq!(join(PASSWORD).leads_to(), "/ui/teams/sales");

    let mut change =
        |old| ann.submit(&at("password"), &[("password", old), ("new_password", "another one")]);
    assert_eq!(change("not the password").status, 422);
    let next = change(PASSWORD).leads_to();
    assert_has!(ann.get(&next).ok(), "Your password is changed");

    admin.does("access", "change", &[("name", "ann"), ("role", "developer"), ("password", "")]);
    assert_eq!(team.get("/users").items()[0]["role"], "developer");
    ann.post("/ui/login", &[("name", "ann"), ("password", "another one")]).leads_to();
    assert_has!(admin.does("access", "remove", &[("name", "ann")]), "No members yet");
    assert_has!(ann.get(&at("projects")).leads_to(), "/ui/login");
}

#[test]
fn members_groups_and_invitations_are_added_and_taken_away() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let mut admin = Visitor::with_token(&server, &team.token);
    let bob = [("name", "bob"), ("password", PASSWORD), ("role", "viewer")];
    admin.does("access", "add", &bob);
    let again = admin.act("access", "add", &bob);
    assert!(again.status == 409 && !again.html.contains(PASSWORD), "{}", again.html);

    admin.act("access", "invite", &[]).ok();
    let id = team.get("/invitations").items()[0]["id"].as_str().unwrap().to_owned();
    assert!(!admin.does("access", "revoke", &[("name", &id)]).contains("Open invitations"));
    admin.does("access/groups", "set", &[("name", "data eng"), ("role", "developer")]);
    assert_eq!(team.get("/groups").items(), [json!({ "name": "data eng", "role": "developer" })]);
    assert_has!(admin.does("access/groups", "delete", &[("name", "data eng")]), "No group");
}

#[test]
fn a_token_is_shown_once_and_works_until_it_is_revoked() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let mut admin = Visitor::member(&server, &team, "admin");
    let fields =
        [("name", "ci"), ("role", "developer"), ("expires_in", "90d"), ("projects", "a, b")];
    let made = admin.act("access/tokens", "create", &fields);
    assert_eq!((made.header("cache-control"), made.header("set-cookie")), ("no-store", ""));
    let token = revealed(made);
    let ci = server.operator().with_token(&json!(token));
    assert_eq!(ci.get("/api/v1/me").ok()["projects"], json!(["a", "b"]));
    assert!(!admin.get(&at("access/tokens")).ok().contains(&token));

    let listed = team.get("/tokens").items().into_iter().find(|it| it["name"] == "ci").unwrap();
    admin.does("access/tokens", "revoke", &[("name", listed["id"].as_str().unwrap())]);
    ci.get("/api/v1/me").refused(401);
}

#[test]
fn the_operator_makes_a_team_or_invites_its_founder() {
    let server = Server::on_sqlite();
    let sales = server.team("sales");
    let mut operator = Visitor::with_token(&server, &server.operator().token);
    let made = operator.submit("/ui/installation", &[("do", "create"), ("name", "finance")]);
    assert_eq!(sales.with_token(&json!(revealed(made))).get("/pools").status, 404);
    let code = revealed(operator.submit("/ui/installation", &[("do", "invite")]));
    let fields = [("code", &*code), ("name", "ann"), ("password", PASSWORD), ("team", "labs")];
    let joined = Visitor::new(&server).post("/ui/login/invitation", &fields);
    assert_eq!(joined.leads_to(), "/ui/teams/labs");
    let page = operator.get("/ui/installation").ok();
    assert!(page.contains("Quotas of finance") && page.contains("Quotas of labs"), "{page}");
    assert_has!(operator.get("/ui/installation/audit").ok(), "<code>invitation.");
    assert_has!(operator.get("/ui/installation/audit/csv").ok(), "invitation.");
}
