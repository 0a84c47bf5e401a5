//! Schedules and their SLAs.

use serde_json::json;

use super::{IN_MAIN, Portal};
use crate::harness::{Server, eventually};

on_each_database!(a_flow_has_one_schedule_which_is_replaced_and_removed);

fn a_flow_has_one_schedule_which_is_replaced_and_removed(server: Server) {
    let team = server.team("sales");
    let portal = Portal::of(&server, &team, "ann", "developer");
    portal.install(&[("a.job", "type=noop"), ("b.job", "type=noop\ndependencies=a"), IN_MAIN]);
    let fetch =
        || portal.ajax("/schedule", "fetchSchedule", &[("projectId", "1"), ("flowId", "b")]);
    assert_eq!([fetch(), portal.ajax("/schedule", "loadFlow", &[])], [json!({}), json!({})]);
    for cron in ["0 2 * * *", "0 0 2 * * *", "0 0 2 ? * 0"] {
        let error = format!("This expression <{cron}> can not be parsed to quartz cron.");
        assert_eq!(portal.try_schedule("b", cron, &[]), json!({ "error": error }));
    }
    assert_eq!(portal.try_schedule("b", "0 0 2 1 1 ? 2001", &[])["status"], "error");

    let options = [
        ("flowOverride[day]", "0305"),
        ("disabled", r#"["a"]"#),
        ("failureAction", "finishPossible"),
    ];
    let scheduled = json!({ "status": "success", "scheduleId": 1, "message": "shop.b scheduled." });
    assert_eq!(portal.try_schedule("b", "0 30 2 1 1 ? 2098", &options), scheduled);
    let schedule = fetch()["schedule"].take();
    let facts = ["scheduleId", "submitUser", "nextExecTime", "period"].map(|key| &schedule[key]);
    assert_eq!(facts, ["1", "ann", "2098-01-01 02:30:00", "null"]);
    let shown = &schedule["executionOptions"];
    assert_eq!(
        [&shown["failureAction"], &shown["concurrentOption"]],
        ["FINISH_ALL_POSSIBLE", "skip"]
    );
    assert_eq!(
        [&shown["flowParameters"], &shown["disabledJobs"]],
        [&json!({ "day": "0305" }), &json!(["a"])]
    );

    let id = ("scheduleId", "1");
    assert_eq!(portal.ajax("/schedule", "slaInfo", &[id]), json!({ "allJobNames": ["a", "b"] }));
    let set = |setting| {
        portal.ajax(
            "/schedule",
            "setSla",
            &[id, ("slaEmails", "a@example.test"), ("settings[0]", setting)],
        )
    };
    assert_has!(set(",SUCCESS,1:30,false,false")["error"], "needs an action");
    assert_eq!(set(",SUCCESS,1:30,true,true"), json!({}));
    assert_eq!(
        portal.ajax("/schedule", "slaInfo", &[id])["settings"],
        json!([{ "id": "", "rule": "SUCCESS", "duration": "90m", "actions": ["EMAIL", "KILL"] }])
    );

    let periodic = [
        ("projectName", "shop"),
        ("flow", "b"),
        ("scheduleDate", "01/31/2098"),
        ("scheduleTime", "12,05,am,UTC"),
        ("is_recurring", "on"),
        ("period", "2M"),
    ];
    assert_eq!(portal.ajax("/schedule", "scheduleFlow", &periodic), scheduled);
    let schedule = fetch()["schedule"].take();
    assert_eq!(
        [&schedule["firstSchedTime"], &schedule["period"]],
        ["2098-01-31 00:05:00", "2 month(s)"]
    );
    assert_eq!(schedule["executionOptions"]["flowParameters"], json!({}));
    assert_eq!(portal.ajax("/schedule", "scheduleFlow", &periodic[..4]), scheduled);
    assert_eq!(portal.ajax("/schedule", "fetchSchedules", &[])["items"][0]["period"], 0);

    let remove = || portal.post("/schedule", &[("action", "removeSched"), id]).json(200);
    assert_eq!(
        remove(),
        json!({ "status": "success", "message": "flow b removed from Schedules." })
    );
    assert_eq!(
        remove(),
        json!({ "status": "error", "message": "Schedule with ID 1 does not exist" })
    );
}

#[test]
fn a_scheduled_execution_has_the_options_and_the_name_of_whoever_scheduled_it() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let portal = Portal::of(&server, &team, "ann", "developer");
    portal.create("first", "Takes the first id");
    let say = "type=command\ndependencies=a\ncommand=echo ${azkaban.flow.submituser} ${user.to.proxy} \
               ${azkaban.flow.projectid} ${azkaban.flow.projectlastchangedby} \
               $(${azkaban.flow.projectlastchangeddate} > 0)";
    portal.install(&[("a.job", "type=command\ncommand=false"), ("b.job", say)]);
    let options = [("flowOverride[useExecutor]", "main"), ("disabled", r#"["a"]"#)];
    Portal::of(&server, &team, "oscar", "operator").try_schedule("b", "* * * ? * *", &options);
    let run = eventually("a tick", || team.get("/runs").items().pop());
    let id = run["id"].to_string();
    assert_eq!(portal.sees(&id, "SUCCEEDED")["submitUser"], "oscar");
    let piece = [("jobId", "b"), ("offset", "0"), ("length", "99")];
    assert_eq!(
        portal.execution(&id, "fetchExecJobLogs", &piece)["data"],
        "oscar oscar 2 ann true\n"
    );
}
