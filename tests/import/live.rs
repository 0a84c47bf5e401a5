//! Copying from a live server. Another team's AJAX API stands in for Azkaban's.

use serde_json::{Value, json};

use crate::harness::{Finished, Server, Team};

const PASSWORD: &str = "a-long-password";
const NIGHTLY: &str = "nodes: [{ name: a, type: noop }, { name: b, type: noop, dependsOn: [a] }]";
const TIMED: &str = "trigger: { schedule: { type: cron, value: 0 0 3 1 1 ? 2098 } }\n\
                     nodes: [{ name: sub, type: flow, nodes: [{ name: a, type: noop }] }]";

fn upload(team: &Team, nightly: &str) {
    let version = ("a.project", "azkaban-flow-version: 2.0");
    team.upload(&[
        version,
        ("nightly.flow", nightly),
        ("monthly.flow", NIGHTLY),
        ("timed.flow", TIMED),
    ])
    .ok();
}

fn copy(server: &Server, to: &Team, password: &str, more: &[&str]) -> Finished {
    let args = [&["import", "azkaban", "--from", &server.url, "--user", "old.ann"], more].concat();
    let finished = to.start_command(&args, password).finish();
    assert!(!(finished.stdout.clone() + &finished.stderr).contains(password), "{finished:#?}");
    finished
}

fn schedule(team: &Team, flow: &str) -> Value {
    let mut found = team.get("/schedules").items();
    found.retain(|it| it["flow"] == flow);
    assert_eq!(found.len(), 1, "{found:#?}");
    found.remove(0)
}

#[test]
fn projects_and_schedules_are_copied_paused_and_a_repeat_changes_nothing() {
    let server = Server::on_sqlite();
    let (old, new) = (server.team("old"), server.team("new"));
    old.post("/users", json!({ "name": "ann", "password": PASSWORD, "role": "developer" })).ok();
    upload(&old, NIGHTLY);
    let project = old.get("/projects").items()[0]["name"].as_str().unwrap().to_owned();
    let options = json!({
        "skip": ["a"], "after_failure": "cancel_all", "overlap": "behind_job", "notify_early": true,
        "notify": { "succeeded": ["a@example.test"] }, "properties": { "b": { "x": "1" } },
        "deadlines": [{ "job": "b", "within": "1h 30m", "must_succeed": true, "notify": ["b@example.test"], "cancel": true }],
    });
    for mut settings in [
        json!({ "flow": "nightly", "cron": "0 30 2 1 1 ? 2098", "params": { "day": "0305" }, "options": options }),
        json!({ "flow": "monthly", "every": "2mo", "start": "2098-01-31T00:05", "catchup": "none" }),
    ] {
        (settings["project"], settings["timezone"]) = (json!(project), json!("Asia/Tokyo"));
        old.post("/schedules", settings).ok();
    }
    assert_has!(copy(&server, &new, "not-the-password", &[]).exits(1).stderr, "Incorrect Login");
    assert_has!(copy(&server, &new, PASSWORD, &[]).exits(0).stdout, "clock is in another zone");

    let tokyo = ["--timezone", "Asia/Tokyo"];
    let update = [&tokyo[..], &["--update"]].concat();
    assert_has!(copy(&server, &new, PASSWORD, &tokyo).exits(0).stdout, "pass --update");
    assert_has!(copy(&server, &new, PASSWORD, &update).exits(0).stdout, "3 exact, 0 changed");
    for flow in ["nightly", "monthly", "timed"] {
        let (original, copied) = (schedule(&old, flow), schedule(&new, flow));
        let kept = ["cron", "every", "start", "timezone", "params", "catchup"];
        assert_eq!(kept.map(|key| &copied[key]), kept.map(|key| &original[key]));
        assert_eq!(copied["paused"], true);
    }
    assert_eq!(schedule(&new, "nightly")["options"], options);

    new.millrace(&["schedule", "resume", &format!("{project}/nightly")]).exits(0);
    let state = || [new.get("/schedules").items(), new.get("/projects").items()];
    let before = state();
    assert_has!(copy(&server, &new, PASSWORD, &tokyo).exits(0).stdout, "3 exact, 0 changed");
    upload(&old, &format!("{NIGHTLY}\n# edited"));
    assert_has!(
        copy(&server, &new, PASSWORD, &tokyo).exits(1).stdout,
        "pass --update to replace it"
    );
    assert_eq!(state(), before);

    copy(&server, &new, PASSWORD, &update).exits(0);
    assert_eq!(new.get("/projects").items()[0]["version"], 2);
    let paused = ["nightly", "monthly", "timed"].map(|flow| schedule(&new, flow)["paused"].clone());
    assert_eq!(paused, [false, true, true]);

    for (flow, job) in [("nightly", "a"), ("timed", "sub:a")] {
        let path = format!("/projects/{project}/flows/{flow}/jobs/{job}/properties");
        old.put(&path, json!({ "properties": { "x": "2" } })).ok();
        let said = format!("`{job}` was edited on the server, and its zip lacks the change to `x`");
        assert_has!(copy(&server, &new, PASSWORD, &tokyo).exits(0).stdout, &said);
    }
}
