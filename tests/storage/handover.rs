//! `workspace: isolated` and `artifacts`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{AT_GATE, Finished, Server, Site, until};

on_each_database!(an_isolated_run_spreads_and_hands_files_to_descendants_only);

fn isolated(jobs: Value) -> String {
    json!({ "pool": "main", "workspace": "isolated", "jobs": jobs }).to_string()
}

fn run_locally(site: &Site, jobs: Value) -> Finished {
    site.write("shop/nightly.flow.yaml", isolated(jobs));
    site.millrace(&["run", "shop", "--json"])
}

fn an_isolated_run_spreads_and_hands_files_to_descendants_only(server: Server) {
    let (team, site) = (server.team("sales"), &server.site);
    let token = team.pool("main");
    let _agents = ["one", "two"].map(|name| team.agent_with_slots(name, Some(&token), 1));
    let look = "find . -type f ! -name '*.yaml' | LC_ALL=C sort";
    let run = team.deploy_and_start(&isolated(json!({
        "build": {
            "run": "mkdir bin; echo 'echo $1' > bin/tool; chmod 750 bin/tool; touch litter",
            "artifacts": ["bin"],
        },
        "part": {
            "needs": ["build"],
            "for_each": ["a*", "订单"],
            "run": format!(r#"echo > "$SITE/$AGENT.busy"; {AT_GATE}; mkdir out; touch out/ab; bin/tool {{{{ item }}}} > out/{{{{ item }}}}"#),
            "artifacts": ["out/{{ item }}"],
        },
        "between": { "needs": ["part"], "type": "echo" },
        "join": { "needs": ["between"], "run": format!("{look}; stat -c %a bin/tool; cat out/订单") },
        "aside": { "needs": ["build"], "run": look },
        "last": { "finally": true, "run": look },
    })));
    site.read("one.busy");
    site.read("two.busy");
    site.open_gate();
    run.ends("succeeded");
    let all = "./bin/tool\n./out/a*\n./out/订单\n";
    assert_eq!(run.log("join", ""), format!("{all}750\n订单\n"));
    assert_eq!([run.log("aside", ""), run.log("last", "")], ["./bin/tool\n", all]);
    let folders = |agent: &str| {
        let entries = fs::read_dir(site.path(&format!("{agent}/workspaces"))).unwrap().flatten();
        entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')).count()
    };
    until("the workspaces to go", || folders("one") + folders("two") == 0);

    let listed = run.api.get("/jobs/build/artifacts").items();
    assert_eq!([&listed[0]["path"], &listed[0]["mode"]], [&json!("bin/tool"), &json!(0o750)]);
    assert!(run.api.get("/jobs/join/artifacts").items().is_empty());
    run.api.get("/jobs/build/artifacts/content?path=../litter").refused(404);
    server.team("ads").get(&format!("/runs/{}/jobs/build/artifacts", run.id)).refused(404);
    let id = run.id.to_string();
    assert_has!(team.millrace(&["artifact", "files", &id, "part"]).exits(0).stdout, "out/订单");
    team.millrace(&["artifact", "files", &id, "--to", "got"]).exits(0);
    assert_eq!(site.read("got/part[订单]/out/订单"), "订单\n");
    assert_eq!(
        site.path("got/build/bin/tool").metadata().unwrap().permissions().mode() & 0o777,
        0o750
    );
}

#[test]
fn retries_start_afresh_and_a_rerun_anywhere_gets_the_latest_files() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let token = team.pool("main");
    let mut agent = team.agent("one", Some(&token));
    let run = team.deploy_and_start(&isolated(json!({
        "make": {
            "run": "echo {{ job.attempt }} >> out; [ {{ job.attempt }} != 1 ]",
            "retries": 1,
            "retry_delay": "1ms",
            "artifacts": "out",
        },
        "use": { "needs": ["make"], "run": r#"cat out; [ -e "$SITE/gate" ]"# },
    })));
    run.ends("failed");
    assert_eq!(run.log("use", ""), "2\n");
    agent.signal(Signal::TERM).finish();
    let _other = team.agent("two", Some(&token));
    server.site.open_gate();
    for (how, log) in [(json!({}), "2\n"), (json!({ "from": ["make"] }), "3\n")] {
        run.api.post("/rerun", how).ok();
        run.ends("succeeded");
        assert_eq!(run.log("use", ""), log);
    }
}

#[test]
fn an_agent_that_restarts_under_a_job_leaves_its_files_alone() {
    let server = Server::on_sqlite();
    let (team, mut agent) = server.team_with_agent();
    let change = format!(r#"echo two >> out; echo > "$SITE/began"; {AT_GATE}"#);
    let run = team.deploy_and_start(&isolated(json!({
        "make": { "run": "echo one > out", "artifacts": "out" },
        "change": { "needs": ["make"], "run": change, "artifacts": "out" },
        "use": { "needs": ["change"], "run": "cat out" },
    })));
    server.site.read("began");
    agent.signal(Signal::KILL).finish();
    let _agent = team.agent("sales-1", None);
    server.site.open_gate();
    run.ends("succeeded");
    assert_eq!(run.log("use", ""), "one\ntwo\n");
}

#[test]
fn in_a_shared_workspace_artifacts_cross_to_another_pool() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let _far = team.agent("far", Some(&team.pool("far")));
    let jobs = json!({
        "make": { "run": "echo one > out", "artifacts": "out" },
        "change": { "needs": ["make"], "run": "echo two >> out" },
        "near": { "needs": ["change"], "run": "cat out" },
        "far": { "needs": ["change"], "run": "cat out", "pool": "far" },
    });
    let run = team.deploy_and_start(&json!({ "pool": "main", "jobs": jobs }).to_string());
    run.ends("succeeded");
    assert_eq!([run.log("near", ""), run.log("far", "")], ["one\ntwo\n", "one\n"]);
}

#[test]
fn files_that_cannot_be_carried_fail_their_job_by_name() {
    let site = Site::new();
    let leaves = |run: &str, pattern: &str| json!({ "run": run, "artifacts": [pattern] });
    let finished = run_locally(
        &site,
        json!({
            "none": leaves("true", "out/*.csv"),
            "link": leaves(r#"ln -s "$SITE" out"#, "out"),
            "pipe": leaves("mkfifo out", "out"),
            "huge": leaves("truncate -s 5G out", "out"),
            "climb": leaves("true", "{{ '..' }}/*"),
            "each": { "for_each": [1, 2], "run": "echo {{ item }} > out", "artifacts": "out" },
            "clash": { "needs": ["each"], "run": "true" },
        }),
    )
    .exits(1);
    for (job, why) in [
        ("none", "`out/*.csv` matches no file"),
        ("link", "`out` is a link"),
        ("pipe", "`out` is not a regular file"),
        ("huge", "over 4 GiB"),
        ("climb", "may not use `..`"),
        ("clash", "`each[1]` and `each[2]` both left `out`"),
    ] {
        assert_has!(finished.job(job)["why"], why);
    }

    let jobs = json!({
        "a": { "run": "true", "artifacts": ["/etc/hosts", "a/../..", "[a", "{{ nothing }}"] },
        "b": { "type": "echo", "artifacts": "out" },
    });
    site.write("shop/nightly.flow.yaml", isolated(jobs));
    let said = site.millrace(&["check", "shop"]).exits(2).stderr;
    for mistake in
        ["must be relative", "may not use `..`", "is not valid", "`nothing`", "makes no files"]
    {
        assert_has!(said, mistake);
    }
}
