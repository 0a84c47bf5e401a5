//! `wait_object`, on a server that the test starts and, ignored, on real MinIO and HDFS.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};
use url::Url;

use super::service;
use crate::harness::{Database, Process, Run, Server, Team, Web, until};

fn wait(mut with: Value) -> Value {
    with["poll"] = "300ms".into();
    json!({ "type": "wait_object", "with": with })
}

fn start(team: &Team, jobs: Value) -> Run {
    team.deploy_and_start(&json!({ "pool": "main", "jobs": jobs }).to_string())
}

/// It has one slot, may call loopback, and finds programs in the site's `bin`.
fn agent(server: &Server, team: &Team) -> Process {
    let site = &server.site;
    let mut command = site.command(&["agent", "--server", &server.url, "--data", "agent"]);
    command.args([
        "--slots",
        "1",
        "--allow-loopback",
        "--compile-cache",
        ".cache/millrace/compiled",
    ]);
    command
        .env("PATH", format!("{}:{}", site.path("bin").display(), std::env::var("PATH").unwrap()));
    site.spawn(command.env("MILLRACE_JOIN_TOKEN", team.pool("main")), "")
}

fn waits_for(run: &Run, job: &str, what: &str) {
    until(what, || {
        let job = run.job(job);
        assert_ne!(job["state"], "failed", "{job:#}");
        job["state"] == "waiting" && job["why"].as_str().is_some_and(|why| why.contains(what))
    });
}

#[test]
fn the_address_guard_applies() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let web = Web::start(|_| Some(("206 Partial Content".into(), "x".into())));
    let run = start(&team, json!({ "a": wait(json!({ "url": "s3://b/k", "endpoint": web.url })) }));
    run.ends("failed");
    assert_has!(run.job("a")["why"], "loopback");
}

#[test]
#[ignore = "needs .ci/services/minio"]
fn it_waits_on_s3_with_the_teams_keys_and_never_the_servers() {
    let rig = super::Rig::s3(Database::sqlite());
    let team = rig.server.team("sales");
    let _agent = agent(&rig.server, &team);
    let s3: Url = service("S3").parse().unwrap();
    let (endpoint, secret) = (s3.origin().ascii_serialization(), s3.password().unwrap());
    let connection = json!({
        "with": { "endpoint": endpoint, "access_key_id": s3.username() },
        "credentials": { "secret_access_key": secret },
    });
    team.put("/connections/lake", connection).ok();
    let folder = format!("{}/{}", s3.path(), millrace_protocol::random_hex(8));
    let put = |key: &str, content: &str| {
        let mut curl = Command::new("curl");
        curl.args([
            "--noproxy",
            "*",
            "-fsX",
            "PUT",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "-d",
            content,
        ]);
        curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-u"]);
        curl.arg(format!("{}:{secret}", s3.username())).arg(format!("{endpoint}{folder}/{key}"));
        assert!(curl.status().unwrap().success());
    };
    let urls = ["day=1/订 单+.csv", "_SUCCESS"].map(|key| format!("s3:/{folder}/{key}"));
    let run = start(
        &team,
        json!({
            "all": wait(json!({ "connection": "lake", "url": urls })),
            "any": wait(json!({ "connection": "lake", "url": format!("s3a:/{folder}/day=1/") })),
            "keyless": wait(json!({ "endpoint": endpoint, "url": format!("{}/probe", rig.location) })),
            "wrong": wait(json!({ "connection": "lake", "url": urls, "secret_access_key": "wrong" })),
        }),
    );
    waits_for(&run, "all", "订 单+.csv");
    waits_for(&run, "any", "day=1/");
    assert_has!(run.job_becomes("wrong", "failed")["why"], "check `secret_access_key`");
    put("day%3D1/%E8%AE%A2%20%E5%8D%95%2B.csv", "1,2");
    run.job_becomes("any", "succeeded");
    waits_for(&run, "all", "_SUCCESS");
    put("_SUCCESS", "");
    assert_eq!(run.job_becomes("all", "succeeded")["attempts"], 1);
    waits_for(&run, "keyless", "AccessDenied");
}

#[test]
#[ignore = "needs .ci/services/hdfs"]
fn it_waits_on_hdfs_through_the_hosts_client_or_webhdfs() {
    let server = Server::on_sqlite();
    let (team, site, dfs) = (server.team("sales"), &server.site, service("HDFS_DFS"));
    site.write("bin/hdfs", format!("#!/bin/sh\nshift\nexec '{dfs}' \"$@\"\n"));
    std::fs::set_permissions(site.path("bin/hdfs"), PermissionsExt::from_mode(0o755)).unwrap();
    let _agent = agent(&server, &team);
    let folder = format!("{}/{}/day=1", service("HDFS"), millrace_protocol::random_hex(8));
    let marker = format!("{folder}/_SUCCESS");
    let mut by_client = wait(json!({ "url": [&marker, &folder] }));
    by_client["with"]["poll"] = "3s".into();
    let by_web = wait(json!({ "url": marker, "webhdfs": service("WEBHDFS"), "user": "etl" }));
    let run = start(&team, json!({ "client": by_client, "web": by_web }));
    waits_for(&run, "client", &marker);
    waits_for(&run, "web", &marker);
    assert!(Command::new(dfs).args(["-mkdir", "-p", &marker]).status().unwrap().success());
    run.ends("succeeded");
    assert_eq!(run.job("web")["outputs"]["url"], marker);
}
