use serde_json::{Value, json};

use super::{PASSWORD, root, signed_in};
use crate::harness::{Api, Server};

on_each_database!(an_invitation_admits_one_person_once, the_operator_invites_a_founder);

fn sign_up(server: &Server, code: &Value, name: &str, team: Option<&str>) -> crate::harness::Reply {
    let body = json!({ "code": code, "name": name, "password": PASSWORD, "team": team });
    root(server, &json!("")).post("/signup", body)
}

fn an_invitation_admits_one_person_once(server: Server) {
    let (team, other) = (server.team("sales"), server.team("finance"));
    let code = team.millrace(&["invitation", "create", "--role", "operator"]).exits(0).stdout;
    sign_up(&server, &json!(code), "ann", Some("finance")).refused(422);
    let mut signup = server.site.command(&["signup", "--server", &server.url, "--user", "ann"]);
    let done = server.site.spawn(&mut signup, &format!("{code}{PASSWORD}\n")).finish().exits(0);
    assert_has!(done.stdout, "ann, operator in team sales");
    signed_in(&team, "ann").post("/invitations", json!({})).refused(403);
    sign_up(&server, &json!(code), "bob", None).refused(401);

    let open = team.post("/invitations", json!({ "role": "admin" })).ok();
    sign_up(&server, &open["code"], "ann", None).refused(409);
    assert!(!team.get("/invitations").text().contains(open["code"].as_str().unwrap()));
    let path = format!("/invitations/{}", open["id"].as_str().unwrap());
    other.delete(&path).refused(404);
    team.delete(&path).ok();
    let expired = team.post("/invitations", json!({ "expires_in": "0" })).ok();
    for code in [&open["code"], &open["id"], &expired["code"]] {
        sign_up(&server, code, "bob", None).refused(401);
    }
}

fn the_operator_invites_a_founder(server: Server) {
    server.team("sales");
    let code = &server.operator().post("/api/v1/invitations", Value::Null).ok()["code"];
    sign_up(&server, code, "ann", None).refused(422);
    sign_up(&server, code, "ann", Some("sales")).refused(409);
    let session = sign_up(&server, code, "ann", Some("research")).ok();
    sign_up(&server, code, "ann", Some("another")).refused(401);
    let team = Api { base: format!("{}/api/v1/teams/research", server.url), token: String::new() };
    team.with_token(&session["token"]).post("/pools", json!({ "name": "main" })).ok();
    assert_eq!(signed_in(&team, "ann").get("/users").items()[0]["role"], "admin");
}
