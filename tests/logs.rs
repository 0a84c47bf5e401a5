//! A job's output, while it runs and afterwards.

use serde_json::json;

use crate::harness::{AT_GATE, Server};

on_each_database!(
    a_log_is_readable_while_its_job_runs,
    each_attempt_has_its_own_log,
    a_big_log_arrives_byte_for_byte,
    secrets_are_masked_wherever_they_show,
);

fn a_log_is_readable_while_its_job_runs(server: Server) {
    let (team, _agent) = server.team_with_agent();
    let run = team.deploy_and_start(&format!(
        "pool: main\njobs:\n  a:\n    run: echo one; {AT_GATE}; echo two >&2"
    ));
    let mut follower = team.start_command(&["logs", &run.id.to_string(), "a", "--follow"], "");
    run.log_becomes("a", "one\n");
    follower.line_after("one");
    assert_eq!(run.job("a")["state"], "running");
    assert_eq!(run.log("a", "offset=2"), "e\n");

    server.site.open_gate();
    assert_eq!(follower.finish().exits(0).stdout, "one\ntwo\n");
    run.ends("succeeded");
    assert_eq!(
        [run.log("a", "offset=4"), run.log("a", "offset=8"), run.log("a", "tail=3")],
        ["two\n", "", "wo\n"]
    );
}

fn each_attempt_has_its_own_log(server: Server) {
    let (team, _agent) = server.team_with_agent();
    let run = team.deploy_and_start(&format!(
        "pool: main\njobs:\n  a:\n    retries: 1\n    retry_delay: 10ms\n    run: echo try {{{{ job.attempt }}}}; {AT_GATE}; exit 1"
    ));
    let id = run.id.to_string();
    let mut follower = team.start_command(&["logs", &id, "a", "--follow"], "");
    follower.line_after("try 1");
    server.site.open_gate();
    assert_eq!(follower.finish().exits(0).stdout, "try 1\ntry 2\n");

    run.ends("failed");
    assert_eq!([run.log("a", "attempt=1"), run.log("a", "")], ["try 1\n", "try 2\n"]);
    assert_eq!(team.millrace(&["logs", &id, "a", "--attempt", "1"]).exits(0).stdout, "try 1\n");
    assert_eq!(team.millrace(&["logs", &id]).exits(0).stdout, "a | try 2\n");
    assert_eq!(team.millrace(&["logs", &id, "a", "--json"]).exits(0).json()["text"], "try 2\n");
}

fn a_big_log_arrives_byte_for_byte(server: Server) {
    let (team, _agent) = server.team_with_agent();
    // Larger than one upload, with every byte value, and with a period that no buffer shares.
    let printed: Vec<u8> = (0..=255).chain([0]).collect::<Vec<u8>>().repeat(40_000);
    server.site.write("printed", &printed);
    let run = team.deploy_and_start("pool: main\njobs: { a: { run: cat $SITE/printed } }");
    run.ends("succeeded");
    assert!(run.api.get("/jobs/a/log").bytes == printed);
    assert!(run.api.get("/jobs/a/log?offset=9000001").bytes == printed[9_000_001..]);
}

fn secrets_are_masked_wherever_they_show(server: Server) {
    const SECRET: &str = "correct-horse-battery";
    let (team, _agent) = server.team_with_agent();
    team.start_command(&["secret", "set", "key"], &format!("{SECRET}\n")).finish().exits(0);
    team.deploy(
        r#"
pool: main
jobs:
  a:
    env: { KEY: "{{ secrets.key }}" }
    run: |
      echo "$KEY" > "$SITE/received"
      echo --password={{ secrets.key }}
      echo --password {{ secrets.key }} "--password '{{ secrets.key }}'" '"{{ secrets.key }}"'
      printf %s "${KEY%-*}"; sleep 0.1; echo "-${KEY##*-}"
      echo "leak=$KEY" >> "$MILLRACE_OUTPUT"
"#,
    );
    let run = team.start(json!({}));
    run.ends("succeeded");
    assert_eq!(server.site.read("received"), format!("{SECRET}\n"));
    assert_eq!(run.log("a", ""), "--password=***\n--password *** --password '***' \"***\"\n***\n");
    assert!(!run.job("a").to_string().contains(SECRET));

    for folder in ["server", "sales-1"] {
        for file in walkdir::WalkDir::new(server.site.path(folder)).into_iter().flatten() {
            let content =
                file.file_type().is_file().then(|| std::fs::read(file.path()).ok()).flatten();
            let holds_it =
                content.is_some_and(|bytes| String::from_utf8_lossy(&bytes).contains(SECRET));
            assert!(!holds_it, "{} holds the secret", file.path().display());
        }
    }
}

#[test]
fn a_password_in_a_url_is_masked_and_a_connection_does_not_give_it_back() {
    let server = Server::start(crate::harness::Database::sqlite());
    let (team, _agent) = server.team_with_agent();
    let url = "postgres://etl:hunter%322@db/dw";
    team.put("/connections/dw", serde_json::json!({ "with": { "url": url } })).ok();
    assert!(!team.get("/connections").text().contains("hunter"));
    let echo = "version: 1.0.0\nparams: { url: {} }\nrun: [echo, '{{ params.url }}', hunter22]";
    let flow = "pool: main\njobs:\n  own: { run: 'echo https://me:swordfish@host/' }\n  \
                given: { type: show, with: { connection: dw } }";
    team.upload(&[("nightly.flow.yaml", flow), ("show.type.yaml", echo)]).ok();
    let run = team.start(serde_json::json!({}));
    run.ends("succeeded");
    assert_eq!(run.log("own", ""), "https://me:***@host/\n");
    assert_eq!(run.log("given", ""), "*** ***\n");
    let jobs = run.api.get("/jobs").text();
    assert!(!jobs.contains("hunter") && !jobs.contains("swordfish"), "{jobs}");
}

#[test]
#[ignore = "needs 600 MiB of disk"]
fn a_job_that_prints_gigabytes_takes_little_memory_and_disturbs_no_other() {
    const PRINTED: u64 = 2 << 30;
    let server = Server::on_sqlite();
    let (team, agent) = server.team_with_agent();
    let loud = format!(
        "echo $PPID > $SITE/supervisor; echo head; (yes $(printf %0999d 0) || true) | head -c {PRINTED}; {AT_GATE}; echo tail"
    );
    let flow = |run: &str| json!({ "pool": "main", "jobs": { "a": { "run": run } } }).to_string();
    team.upload(&[("loud.flow.yaml", &flow(&loud)), ("quiet.flow.yaml", &flow("echo psst"))]).ok();
    let quiet = || team.start_flow("quiet", json!({})).ends("succeeded");
    let peak_kib = |pid: i32| -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    quiet();
    let before = peak_kib(agent.pid());

    let run = team.start_flow("loud", json!({}));
    let supervisor = server.site.read("supervisor").trim().parse().unwrap();
    crate::harness::until("the flood", || run.job("a")["log_bytes"].as_u64() > Some(1 << 20));
    quiet();
    server.site.open_gate();
    while run.api.get("?wait=10s").ok()["state"] == "running" {}
    run.ends("succeeded");
    assert!(peak_kib(agent.pid()) - before < 64 << 10 && peak_kib(supervisor) < 64 << 10);
    assert_eq!(run.job("a")["timeline"], json!(null), "it was never lost");
    let end = run.log("a", "tail=1100000");
    assert!(end.contains("are left out here because the log is capped") && end.ends_with("tail\n"));
    assert!(run.api.get("/jobs/a/log").bytes.starts_with(b"head\n0000"));
}
