//! Executing flows, and following and steering executions.

use serde_json::{Value, json};

use super::{AT_GATE, IN_MAIN, Portal, each};
use crate::harness::{Server, eventually};

on_each_database!(an_execution_is_polled_paused_cancelled_and_listed);

const SLOW: (&str, &str) = ("slow.job", "type=command\ncommand=sh wait.sh");

fn an_execution_is_polled_paused_cancelled_and_listed(server: Server) {
    let (team, _agent) = server.team_with_agent();
    let portal = Portal::of(&server, &team, "ann", "developer");
    portal.install(&[SLOW, ("end.job", "type=noop\ndependencies=slow"), AT_GATE, IN_MAIN]);
    let flow = [("project", "shop"), ("flow", "end")];
    assert_eq!(portal.post("/executor", &[("ajax", "getRunning"), flow[0], flow[1]]).text, "{}");

    let first = portal.try_execute("end", &[]);
    assert!(first["message"].as_str().unwrap().ends_with("successfully with exec id 1"));
    portal.sees_job("1", "slow", "RUNNING");
    let skipped = portal.try_execute("end", &[]);
    assert_eq!(skipped["execid"], -1);
    assert_eq!(
        skipped["error"],
        "Error submitting flow end. Flow end is already running. Skipping execution."
    );
    let behind = portal.execute("end", &[("concurrentOption", "pipeline"), ("pipelineLevel", "2")]);
    let info = portal.execution(&behind, "flowInfo", &[]);
    assert_eq!(
        (&info["pipelineExecution"], &info["nodeStatus"]["slow"]),
        (&json!(1), &json!("READY"))
    );
    assert_eq!(portal.ajax("/executor", "getRunning", &flow), json!({ "execIds": [1, 2] }));

    let running = portal.sees("1", "RUNNING");
    assert_eq!((&running["submitUser"], &running["projectId"]), (&json!("ann"), &json!(1)));
    assert_eq!(
        running["nodes"][0],
        json!({
            "id": "end", "nestedId": "end", "type": "noop", "in": ["slow"], "status": "READY",
            "startTime": -1, "endTime": -1, "updateTime": -1, "attempt": 0,
        })
    );
    let update = |since: &Value| {
        portal.execution("1", "fetchexecflowupdate", &[("lastUpdateTime", &since.to_string())])
    };
    assert_eq!(each(&update(&json!(0))["nodes"], "id"), json!(["slow"]));
    assert_eq!(update(&running["updateTime"]).get("nodes"), None);

    for (call, status) in
        [("pauseFlow", "PAUSED"), ("resumeFlow", "RUNNING"), ("cancelFlow", "KILLED")]
    {
        assert_eq!(portal.execution("1", call, &[]), json!({}));
        portal.sees("1", status);
    }
    assert_eq!(
        each(&portal.sees("1", "KILLED")["nodes"], "status"),
        json!(["CANCELLED", "KILLED"])
    );
    let over = "Execution 1 of flow end isn't running.";
    assert_eq!(portal.execution("1", "cancelFlow", &[]), json!({ "error": over }));
    assert_eq!(portal.execution("1", "resumeFlow", &[]), json!({ "resume": over }));
    assert_eq!(
        portal.execution("9", "fetchexecflow", &[]),
        json!({ "error": "Cannot find execution '9'" })
    );

    assert_eq!(portal.manage("fetchLastSuccessfulFlowExecution", &flow)["success"], "false");
    server.site.open_gate();
    portal.sees(&behind, "SUCCEEDED");
    assert_eq!(portal.manage("fetchLastSuccessfulFlowExecution", &flow)["execId"], 2);
    let page = |start, length| {
        portal.manage("fetchFlowExecutions", &[flow[1], ("start", start), ("length", length)])
    };
    assert_eq!(
        each(&page("0", "2147483647")["executions"], "status"),
        json!(["SUCCEEDED", "KILLED"])
    );
    assert_eq!(
        (each(&page("1", "1")["executions"], "execId"), page("1", "0")["total"].take()),
        (json!([1]), json!(2))
    );
}

#[test]
fn failure_actions_and_disabled_jobs_give_azkabans_statuses() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let portal = Portal::of(&server, &team, "ann", "developer");
    let bad = "type=command\ncommand=sh -c 'test -e $SITE/mended'\nretries=1";
    portal.install(&[
        ("bad.job", bad),
        SLOW,
        ("later.job", "type=noop\ndependencies=slow"),
        ("sub.job", "type=flow\nflow.name=inner\ndependencies=bad,later"),
        ("inner.job", "type=noop"),
        AT_GATE,
        IN_MAIN,
    ]);
    let start =
        |key, value| portal.execute("sub", &[(key, value), ("concurrentOption", "concurrent")]);
    let statuses = |id: &str| portal.execution(id, "flowInfo", &[])["nodeStatus"].take();
    portal.sees(&start("failureAction", "cancelImmediately"), "KILLED");
    let [current, possible, retried] =
        ["finishCurrent", "finishPossible", "finishCurrent"].map(|action| {
            let id = start("failureAction", action);
            let past = portal.sees(&id, "FAILED_FINISHING")["nodes"][0]["pastAttempts"].take();
            assert_eq!(
                (each(&past, "attempt"), each(&past, "status")),
                (json!([0]), json!(["FAILED"]))
            );
            id
        });
    server.site.write("mended", "");
    assert_eq!(portal.execution(&retried, "retryFailedJobs", &[]), json!({}));
    server.site.open_gate();
    portal.sees(&retried, "SUCCEEDED");
    for (id, later) in [(&current, "CANCELLED"), (&possible, "SUCCEEDED")] {
        portal.sees(id, "FAILED");
        assert_eq!([&statuses(id)["later"], &statuses(id)["sub"]], [later, "CANCELLED"]);
    }
    assert_has!(portal.execution(&current, "retryFailedJobs", &[])["error"], "already finished");

    let id = start("disabled", r#"["bad", "unknown", {"id": "sub", "children": ["inner"]}]"#);
    assert_eq!(portal.sees(&id, "SUCCEEDED")["nodes"][3]["nodes"][0]["nestedId"], "sub:inner");
    assert_eq!([&statuses(&id)["bad"], &statuses(&id)["sub:inner"]], ["SKIPPED"; 2]);
    let disabled = portal.execution(&id, "flowInfo", &[])["disabled"].take();
    assert_eq!(disabled, json!(["bad", { "id": "sub", "children": ["inner"] }]));
}

#[test]
fn logs_are_escaped_and_read_by_byte_offset() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let portal = Portal::of(&server, &team, "ann", "developer");
    let say = ("say.job", "type=command\ncommand=cat text\ncommand.1=sh wait.sh");
    portal.install(&[say, ("text", "<a>&\"中文\n"), AT_GATE, IN_MAIN]);
    let id = portal.execute("say", &[]);
    let read = |call, job, offset: usize, length: usize| {
        let (offset, length) = (offset.to_string(), length.to_string());
        portal.execution(&id, call, &[("jobId", job), ("offset", &offset), ("length", &length)])
    };
    let piece = |offset, length| read("fetchExecJobLogs", "say", offset, length);
    let whole = eventually("the output", || Some(piece(0, 99)).filter(|it| it["length"] == 12));
    assert_eq!(whole["data"], "&lt;a&gt;&amp;&quot;&#20013;&#25991;\n");
    assert_eq!(piece(4, 6), json!({ "data": "&quot;&#20013;", "offset": 4, "length": 4 }));
    assert_eq!(piece(6, 99), json!({ "data": "&#25991;\n", "offset": 8, "length": 4 }));
    assert_eq!(piece(50, 9), json!({ "data": "", "offset": 50, "length": 0 }));
    assert_eq!(
        read("fetchExecJobLogs", "no", 0, 9)["error"],
        format!("Job no doesn't exist in {id}")
    );

    let early = read("fetchExecFlowLogs", "", 0, 9999);
    server.site.open_gate();
    portal.sees(&id, "SUCCEEDED");
    let rest = read("fetchExecFlowLogs", "", early["length"].as_u64().unwrap() as usize, 9999);
    let [early, rest] = [early, rest].map(|piece| piece["data"].as_str().unwrap().to_owned());
    assert_has!(rest, "Job 'say' finished with status SUCCEEDED");
    assert_eq!(read("fetchExecFlowLogs", "", 0, 9999)["data"], early + &rest);
}

#[test]
fn use_executor_chooses_the_pool_and_a_run_with_none_is_told_how() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("main");
    team.post("/pools", json!({ "name": "big", "aliases": ["7"] })).ok();
    let portal = Portal::of(&server, &team, "ann", "developer");
    portal.install(&[SLOW]);
    assert_has!(portal.try_execute("slow", &[])["error"], "useExecutor.properties");
    assert_has!(portal.try_schedule("slow", "0 0 2 ? * *", &[])["warn"], "useExecutor");
    portal.upload(&[SLOW, IN_MAIN]).json(200);
    let info = portal.ajax("/executor", "flowInfo", &[("project", "shop"), ("flow", "slow")]);
    assert_eq!(info["flowParam"], json!({ "useExecutor": "main" }));
    for (asked, pool, shown) in [("", "main", ""), ("7", "big", "7")] {
        let options = [("flowOverride[useExecutor]", asked), ("concurrentOption", "ignore")];
        let id = portal.execute("slow", &options);
        assert_eq!(team.get(&format!("/runs/{id}")).ok()["pool"], pool);
        assert_eq!(portal.execution(&id, "flowInfo", &[])["flowParam"]["useExecutor"], shown);
    }
    let unknown = [("flowOverride[useExecutor]", "8"), ("concurrentOption", "ignore")];
    assert_has!(portal.try_execute("slow", &unknown)["error"], "has no pool `8`");
}

#[test]
fn a_missed_sla_mails_and_kills_and_the_failure_list_hears_of_it() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let portal = Portal::of(&server, &team, "ann", "developer");
    portal.install(&[SLOW, AT_GATE, IN_MAIN]);
    let options = [
        ("slaSettings[0]", "slow,SUCCESS,0:00,true,true"),
        ("slaEmails", "a@example.test; b@example.test"),
        ("failureEmails", "c@example.test"),
        ("failureEmailsOverride", "true"),
        ("successEmails", "ignored@example.test"),
    ];
    let id = portal.execute("slow", &options);
    assert_eq!(portal.sees(&id, "FAILED")["nodes"][0]["status"], "KILLED");
    let alerts = Value::from(team.get("/alerts").items());
    assert_eq!(each(&alerts, "target"), json!(["c@example.test", "a@example.test,b@example.test"]));
    let info = portal.execution(&id, "flowInfo", &[]);
    assert_eq!(
        (&info["failureEmails"], &info["successEmails"]),
        (&json!(["c@example.test"]), &json!([]))
    );
}

#[test]
fn a_job_that_its_sla_kills_is_retried_and_then_fails_the_flow() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let portal = Portal::of(&server, &team, "ann", "developer");
    let slow = ("slow.job", "type=command\ncommand=sh wait.sh\nretries=1");
    portal.install(&[slow, ("tail.job", "type=noop\ndependencies=slow"), AT_GATE, IN_MAIN]);
    let id = portal.execute("tail", &[("slaSettings[0]", "slow,FINISH,0:00,false,true")]);
    let nodes = portal.sees(&id, "FAILED")["nodes"].take();
    assert_eq!(each(&nodes, "status"), json!(["KILLED", "CANCELLED"]));
    assert_eq!(each(&nodes[0]["pastAttempts"], "status"), json!(["KILLED"]));
}

#[test]
fn retries_come_from_the_layers_that_any_property_comes_from() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let portal = Portal::of(&server, &team, "ann", "developer");
    portal.install(&[
        ("all.properties", "type=command\ncommand=false\nretries=1"),
        ("plain.job", ""),
        ("own.job", "retries=0"),
        IN_MAIN,
    ]);
    let retries = |flow, options: &[(&str, &str)]| {
        portal.sees(&portal.execute(flow, options), "FAILED")["nodes"][0]["attempt"].take()
    };
    let two = [("flowOverride[retries]", "2")];
    assert_eq!([retries("plain", &[]), retries("plain", &two), retries("own", &two)], [1, 2, 0]);
    assert_eq!(retries("own", &[("runtimeProperty[own][retries]", "3")]), 3);
    let stored = [("flowName", "own"), ("jobName", "own"), ("jobOverride[retries]", "2")];
    assert_eq!(portal.manage("setJobOverrideProperty", &stored).get("error"), None);
    assert_eq!(retries("own", &[]), 2);
}

#[test]
fn options_are_read_as_loosely_as_azkaban_reads_and_shows_them() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let portal = Portal::of(&server, &team, "ann", "developer");
    let flow = "nodes: [{ name: a, type: noop }, { name: sub, type: flow, nodes: [{ name: x, type: noop }] }]";
    portal.install(&[("p.project", "azkaban-flow-version: 2.0"), ("f.flow", flow), IN_MAIN]);
    let loose = [("disabled", "null"), ("failureAction", "0"), ("flowOverride[flowPriority]", "")];
    portal.sees(&portal.execute("f", &loose), "SUCCEEDED");

    let job = |name| json!({ "name": name, "children": null, "embeddedFlow": false });
    let shown = json!([job("a"), { "name": "sub", "children": [job("x")], "embeddedFlow": true }]);
    let id = portal.execute("f", &[("disabled", &shown.to_string())]);
    portal.sees(&id, "SUCCEEDED");
    let disabled = json!(["a", { "id": "sub", "children": ["x"] }]);
    assert_eq!(portal.execution(&id, "flowInfo", &[])["disabled"], disabled);
}
