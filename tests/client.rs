//! The client commands, as a team's first day with them.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{Server, Site};

on_each_database!(
    from_an_empty_server_to_a_finished_run,
    a_member_signs_in_and_out,
    refusals_have_their_exit_status
);

fn from_an_empty_server_to_a_finished_run(server: Server) {
    let site = &server.site;
    let with_stdin =
        |args: &[&str], stdin: &str| site.spawn(&mut site.command(args), stdin).finish();
    with_stdin(&["login", "--server", &server.url], &server.operator().token).exits(0);
    let admin_token = site.millrace(&["team", "create", "sales"]).exits(0).stdout;
    assert_has!(site.millrace(&["pool", "list"]).exits(2).stderr, "--team");
    assert_eq!(
        site.millrace(&["pool", "list", "--team", "sales", "--json"]).exits(0).json(),
        json!([])
    );

    with_stdin(&["login", "--server", &server.url], &admin_token).exits(0);
    let join_token = site.millrace(&["pool", "create", "main"]).exits(0).stdout;
    let mut agent =
        site.command(&["agent", "--server", &server.url, "--data", "agent", "--name", "box"]);
    agent
        .args(["--compile-cache", ".cache/millrace/compiled"])
        .env("MILLRACE_JOIN_TOKEN", join_token);
    let _agent = site.spawn(&mut agent, "");
    site.millrace(&["team", "default-pool", "main"]).exits(0);
    site.millrace(&["var", "set", "greeting", "你好"]).exits(0);

    // A job's name travels in URLs.
    site.write(
        "商店/nightly.flow.yaml",
        "params: { to: {} }\njobs: { 问候: { run: 'echo {{ vars.greeting }} {{ params.to }}' } }",
    );
    assert_has!(site.millrace(&["deploy", "商店"]).exits(0).stdout, "version 1");
    assert_eq!(site.millrace(&["deploy", "商店", "--json"]).exits(0).json()["changed"], false);
    let ended =
        site.millrace(&["start", "商店/nightly", "--param", "to=a=b", "--wait", "--json"]).exits(0);
    assert_eq!(ended.job("问候")["state"], "succeeded");

    let id = ended.json()["id"].to_string();
    assert_eq!(site.millrace(&["logs", &id, "问候"]).exits(0).stdout, "你好 a=b\n");
    for (command, shows) in [
        (&["runs"][..], "商店/nightly"),
        (&["show", &id], "to=\"a=b\""),
        (&["project", "list"], "nightly"),
        (&["project", "show", "商店/nightly"], "问候"),
        (&["pool", "show", "main"], "box"),
        (&["var", "list"], "你好"),
        (&["audit"], "run.start"),
    ] {
        assert_has!(site.millrace(command).exits(0).stdout, shows);
        assert!(!site.millrace(&[command, &["--json"]].concat()).exits(0).json().is_null());
    }
}

fn a_member_signs_in_and_out(server: Server) {
    let (site, team) = (&server.site, server.team("sales"));
    team.start_command(&["user", "create", "reader", "--role", "viewer"], "a long password\n")
        .finish()
        .exits(0);
    let login = ["login", "--server", &server.url, "--team", "sales", "--user", "reader"];
    site.spawn(&mut site.command(&login), "a wrong password\n").finish().exits(1);
    site.spawn(&mut site.command(&login), "a long password\n").finish().exits(0);

    let saved = site.path(".config/millrace/login.json");
    assert_eq!(saved.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let token = serde_json::from_slice::<serde_json::Value>(&std::fs::read(saved).unwrap())
        .unwrap()["token"]
        .take();
    assert_eq!(site.millrace(&["whoami", "--json"]).exits(0).json()["role"], "viewer");
    assert_eq!(team.millrace(&["whoami", "--json"]).exits(0).json()["role"], "admin");
    site.millrace(&["pool", "create", "main"]).exits(1);

    let other_server = format!("{}/elsewhere", server.url);
    let elsewhere =
        site.spawn(site.command(&["whoami"]).env("MILLRACE_SERVER", other_server), "").finish();
    assert_has!(elsewhere.exits(2).stderr, "not signed in");

    site.millrace(&["logout"]).exits(0);
    site.millrace(&["whoami"]).exits(2);
    team.with_token(&token).get("/runs").refused(401);
}

fn refusals_have_their_exit_status(server: Server) {
    let (team, _agent) = server.team_with_agent();
    server.site.write("shop/nightly.flow.yaml", crate::deploy::FIVE_MISTAKES);
    let refused = team.millrace(&["deploy", "shop", "--json"]).exits(2);
    assert_eq!(refused.json()["diagnostics"].as_array().unwrap().len(), 5);
    assert_has!(refused.stderr, "    7 |     needs: [extrct]");

    team.deploy("pool: main\njobs: { a: { run: exit 3 } }");
    assert_eq!(
        team.millrace(&["start", "shop/nightly", "--wait", "--json"]).exits(1).json()["state"],
        "failed"
    );
    for (command, status) in [
        (&["start", "shop/nightly", "--param", "no=1"][..], 2),
        (&["start", "shop/"], 2),
        (&["start", "shop/absent"], 1),
        (&["show", "987654"], 1),
        (&["project", "delete", ".."], 2),
    ] {
        assert!(
            team.millrace(&[command, &["--json"]].concat()).exits(status).json()["error"]
                .is_string()
        );
    }
}

#[test]
fn a_usage_error_is_one_json_value_too() {
    let refused = Site::new().millrace(&["runs", "--no-such-option", "--json"]).exits(2);
    assert_has!(refused.json()["error"], "--no-such-option");
}
