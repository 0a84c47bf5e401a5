use std::net::IpAddr;

use reqwest::Method;
use serde_json::{Value, json};

use super::{PASSWORD, add_member, log_in, root, signed_in};
use crate::harness::{Server, block_on};

on_each_database!(
    a_login_needs_no_team_if_the_name_says_which,
    a_new_role_or_password_ends_a_members_logins
);

fn a_login_needs_no_team_if_the_name_says_which(server: Server) {
    let (sales, finance) = (server.team("sales"), server.team("finance"));
    for (team, name) in [(&sales, "ann"), (&finance, "ann"), (&finance, "bo.li@example.test")] {
        add_member(team, name, "viewer");
    }
    let stranger = root(&server, &json!(""));
    for (name, team) in [("sales.ann", "sales"), ("bo.li@example.test", "finance")] {
        assert_eq!(log_in(&stranger, name, PASSWORD).ok()["team"], team);
    }
    let wrong = log_in(&stranger, "sales.ann", "not the password").refused(401);
    for name in ["ann", "nobody", "sales.nobody", "nowhere.ann", "", "a\0b"] {
        assert_eq!(log_in(&stranger, name, PASSWORD).refused(401), wrong);
    }

    let ann = root(&server, &log_in(&stranger, "finance.ann", PASSWORD).ok()["token"]);
    ann.post("/logout", Value::Null).ok();
    ann.get("/me").refused(401);
    server.operator().post("/api/v1/logout", Value::Null).refused(409);
}

fn a_new_role_or_password_ends_a_members_logins(server: Server) {
    let team = server.team("sales");
    add_member(&team, "ann", "admin");
    let change = |body| team.send(Method::PATCH, "/users/ann", |it| it.json(&body)).ok();
    let before = signed_in(&team, "ann");
    change(json!({ "role": "admin" }));
    before.get("/users").ok();
    change(json!({ "role": "viewer" }));
    before.get("/users").refused(401);
    let demoted = signed_in(&team, "ann");
    demoted.get("/users").refused(403);

    let reset = ["user", "change", "ann", "--password"];
    team.start_command(&reset, "set by an admin\n").finish().exits(0);
    demoted.get("/runs").refused(401);
    log_in(&team, "ann", PASSWORD).refused(401);

    let elsewhere = team.with_token(&log_in(&team, "ann", "set by an admin").ok()["token"]);
    let run = |args: &[&str], stdin| server.site.spawn(&mut server.site.command(args), stdin);
    let login = ["login", "--server", &server.url, "--user", "sales.ann"];
    run(&login, "set by an admin").finish().exits(0);
    run(&["password"], "set by an admin\nchosen by ann\n").finish().exits(0);
    run(&["runs"], "").finish().exits(0);
    elsewhere.get("/runs").refused(401);
    log_in(&team, "ann", "chosen by ann").ok();
}

/// The status and the `Retry-After` of a login that comes from this loopback address.
fn log_in_from(server: &Server, host: u8, name: &str, password: &str) -> (u16, Option<u64>) {
    block_on(async {
        let client = millrace_protocol::client::http_builder();
        let client = client.local_address(IpAddr::from([127, 0, 0, host])).build().unwrap();
        let request = client.post(format!("{}/api/v1/teams/sales/login", server.url));
        let answer = request.json(&json!({ "name": name, "password": password })).send().await;
        let answer = answer.unwrap();
        let wait = answer.headers().get("retry-after");
        (answer.status().as_u16(), wait.map(|it| it.to_str().unwrap().parse().unwrap()))
    })
}

#[test]
fn failed_logins_are_throttled_where_they_come_from_and_good_ones_are_not() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    add_member(&team, "ann", "viewer");
    for _ in 0..12 {
        assert_eq!(log_in_from(&server, 2, "ann", PASSWORD), (200, None));
    }
    for name in ["ann", "nobody"] {
        let statuses = (0..14).map(|_| log_in_from(&server, 3, name, "not the password").0);
        let statuses: Vec<_> = statuses.collect();
        assert_eq!((&statuses[..10], statuses[13]), (&[401; 10][..], 429));
    }
    assert!(matches!(log_in_from(&server, 3, "ann", PASSWORD), (429, Some(1..=61))));
    assert_eq!(log_in_from(&server, 4, "ann", PASSWORD), (200, None));
    let refused = team.get("/audit?action=login&actor=ann&refused=true").items();
    assert_eq!(refused.len(), 15);
    assert!(refused.iter().all(|entry| entry["source"] == "127.0.0.3"));
}
