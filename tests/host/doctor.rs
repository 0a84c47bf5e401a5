//! `millrace agent doctor`.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::Value;

use super::Host;
use crate::harness::Web;

/// With no Java, Spark or Hive but those that `variables` name.
fn examine(host: &Host, args: &[&str], variables: &[(&str, &str)], status: i32) -> Value {
    let mut command = host.command(&[&["doctor", "--json"], args].concat());
    command.env("PATH", host.server.site.path("tmp")).envs(variables.iter().copied());
    host.server.site.spawn(&mut command, "").finish().exits(status).json()
}

#[track_caller]
pub fn check(report: &Value, name: &str, status: &str) -> Value {
    let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    assert_eq!(check.map(|check| &check["status"]), Some(&status.into()), "{name} in {report:#}");
    check.unwrap().clone()
}

#[test]
fn it_works_beside_a_running_agent_and_leaves_it_be() {
    let mut host = Host::new("");
    let _agent = host.start();
    let report = examine(&host, &[], &[], 0);
    for name in ["connection", "clock", "disk", "users"] {
        check(&report, name, "ok");
    }
    assert_has!(check(&report, "credential", "ok")["detail"], "sales/main");
    assert_has!(check(&report, "spark", "skipped")["advice"], "SPARK_HOME");
    host.owner.deploy_and_start("pool: main\njobs: { a: { type: echo } }").ends("succeeded");

    let agent = host.owner.get("/pools/main").ok()["agents"][0]["id"].clone();
    host.owner.delete(&format!("/pools/main/agents/{}", agent.as_str().unwrap())).ok();
    let report = examine(&host, &[], &[], 1);
    assert_has!(check(&report, "credential", "failed")["advice"], "MILLRACE_JOIN_TOKEN");
    host.server.stop(Signal::KILL);
    check(&examine(&host, &[], &[], 1), "connection", "failed");
}

#[test]
fn each_fault_comes_with_what_to_try() {
    let host = Host::new("disk_reserve = '9000TiB'\nteam.web.users = ['no-such-user']");
    let site = &host.server.site;
    site.write("spark/bin/spark-submit", "#!/bin/sh\necho JAVA_HOME is not set >&2; exit 1");
    std::fs::set_permissions(site.path("spark/bin/spark-submit"), Permissions::from_mode(0o755))
        .unwrap();
    let slow = Web::answering("200 OK\r\ndate: Sat, 01 Jan 2000 00:00:00 GMT", "");
    let homes = [("SPARK_HOME", "spark"), ("JAVA_HOME", "nowhere")];
    let report = examine(&host, &["--server", &slow.url], &homes, 1);
    for (name, detail, advice) in [
        ("clock", "ahead of the server's", "NTP"),
        ("disk", "takes no work", "disk_reserve"),
        ("users", "agent.toml:9", "useradd"),
        ("java", "nowhere", "JAVA_HOME"),
        ("spark", "JAVA_HOME is not set", "pass_env"),
    ] {
        let check = check(&report, name, "failed");
        assert_has!(check["detail"], detail);
        assert_has!(check["advice"], advice);
    }
    assert!(!site.path("agent").exists());

    let other = Web::answering("404 Not Found", "");
    let report = examine(&host, &["--server", &other.url], &[], 1);
    assert_has!(check(&report, "connection", "failed")["detail"], "not as a Millrace server");
}
