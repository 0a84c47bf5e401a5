//! The servers' and agents' own logs.

use std::rc::Rc;

use serde_json::{Value, json};

use crate::harness::{Database, Process, Server, Site, block_on, eventually};

/// Every whole line, each of which must be JSON.
pub fn lines(process: &Process) -> Vec<Value> {
    let text = process.stream("err");
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[track_caller]
pub fn line_with(process: &Process, fields: Value) -> Value {
    let fits = |line: &Value| fields.as_object().unwrap().iter().all(|(key, it)| line[key] == *it);
    eventually(&fields.to_string(), || lines(process).into_iter().find(fits))
}

/// The `X-Request-Id` of the answer to a GET.
pub fn id_of_answer(url: &str, token: &str, sent: &str) -> String {
    let client = millrace_protocol::client::http_builder().build().unwrap();
    let request = client.get(url).bearer_auth(token).header("x-request-id", sent);
    block_on(async {
        request.send().await.unwrap().headers()["x-request-id"].to_str().unwrap().into()
    })
}

#[test]
fn json_lines_carry_request_and_run_ids_and_no_credential() {
    let site = Rc::new(Site::new());
    let server = Server::start_in(site, Database::sqlite(), &["--log-format", "json"]);
    let team = server.team("sales");
    let join_token = team.pool("main");
    let agent = team.agent_with("one", Some(&join_token), &["--log-format", "json"]);
    let run = team.deploy_and_start("pool: main\njobs: { load: { run: exit 3 } }");
    run.ends("failed");

    line_with(&server.process, json!({ "run": run.id, "method": "POST", "status": 201 }));
    line_with(&server.process, json!({ "run": run.id, "job": "load", "state": "failed" }));
    line_with(&server.process, json!({ "run": run.id, "flow": "nightly", "state": "failed" }));
    line_with(&agent, json!({ "run": run.id, "job": "load", "attempt": 1 }));
    assert_eq!(id_of_answer(&run.api.base, &team.token, "from-proxy"), "from-proxy");
    let line = line_with(&server.process, json!({ "request_id": "from-proxy" }));
    assert_eq!(line["route"], "/api/v1/teams/{team}/runs/{run}");
    assert_eq!((&line["run"], &line["team"]), (&json!(run.id), &json!("sales")));

    let token = &team.token;
    for path in ["/oozie/t/T/v2/jobs", "/ui/login?token=T", "/?session.id=T", "/api/v1/teams/T"] {
        let url = format!("{}{}", server.url, path.replace('T', token));
        line_with(&server.process, json!({ "request_id": id_of_answer(&url, token, token) }));
    }
    let log = server.process.stream("err") + &agent.stream("err");
    for unwanted in [token, &join_token, &server.operator().token, "/sync"] {
        assert!(!log.contains(unwanted), "{unwanted} is in:\n{log}");
    }
}

#[test]
fn the_usual_log_does_not_grow_with_ordinary_work() {
    let server = Server::on_sqlite();
    let (team, agent) = server.team_with_agent();
    team.deploy_and_start("pool: main\njobs: { a: { run: 'true' } }").ends("succeeded");
    let before = [&server.process, &agent].map(|process| process.stream("err"));
    team.start(json!({})).ends("succeeded");
    assert_eq!(before, [&server.process, &agent].map(|process| process.stream("err")));
}

#[test]
fn the_error_that_ends_a_server_is_a_line_of_json_too() {
    let options = ["--listen", "127.0.0.1:0", "--database", "other://", "--log-format", "json"];
    let site = crate::harness::Site::new();
    let ended = site.millrace(&[&["server", "--data", "server"][..], &options].concat()).exits(1);
    let line: Value = serde_json::from_str(ended.stderr.lines().last().unwrap()).unwrap();
    assert_eq!(line["level"], "ERROR");
    assert_has!(line["message"], "must start with postgres://");
}
