//! Coordinator and bundle jobs over Oozie's API.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::api::{COORDINATOR, Oozie, Pairs, each};
use super::{shell, write_workflow};
use crate::harness::{AT_GATE, Server, Site, until};

on_each_database!(a_coordinator_runs_every_time_since_its_start_once_over_a_restart);

const FILE: &str = r#"<coordinator-app xmlns="uri:oozie:coordinator:0.4" name="每日 模型"
    frequency="${every}" start="${start}" end="${end}" timezone="Asia/Shanghai">
  <controls><execution>${order}</execution></controls>
  <action><workflow><app-path>${root}/etl</app-path><configuration><property>
    <name>day</name><value>${coord:formatTime(coord:nominalTime(), 'MMdd')}</value>
  </property></configuration></workflow></action>
</coordinator-app>"#;
const DEFAULTS: Pairs = &[
    ("every", "${coord:days(1)}"),
    ("start", "2024-02-28T02:00+0800"),
    ("end", "2024-03-02T02:00+0800"),
    ("order", "FIFO"),
];
const APP: (&str, &str) = (COORDINATOR, "${root}/daily");

fn write(site: &Site) {
    let script = format!("echo ${{day}} >>$SITE/ran; {AT_GATE}; test ! -e $SITE/broken-${{day}}");
    write_workflow(site, "apps/etl", &[shell("a", &script, "end", "fail")]);
    // This one is not the workflow that it names.
    write_workflow(site, "apps/daily", &[shell("a", "false", "end", "fail")]);
    site.write("apps/daily/coordinator.xml", FILE);
    site.write("apps/daily/coord-config-default.xml", super::api::configuration(DEFAULTS));
}

fn a_coordinator_runs_every_time_since_its_start_once_over_a_restart(mut server: Server) {
    let ((team, _agent), site) = (server.team_with_agent(), server.site.clone());
    let oozie = Oozie::of(&server, &team);
    write(&site);
    site.write("broken-0229", "");
    let id = oozie.submit_as("", None, &[APP]);
    oozie.actions_become(&id, &["RUNNING", "READY", "READY"]);
    site.read("ran");
    oozie.act(&id, "suspend", &[]);
    server.stop(Signal::KILL);
    server.start_again(&[]);
    assert_eq!(oozie.run(&[APP]), id);
    site.open_gate();
    oozie.actions_become(&id, &["SUCCEEDED", "SUSPENDED", "SUSPENDED"]);
    assert_eq!(
        (&oozie.info(&id)["status"], site.read("ran")),
        (&json!("SUSPENDED"), "0228\n".into())
    );

    oozie.act(&id, "resume", &[]);
    let info = oozie.becomes(&id, "DONEWITHERROR");
    let facts = ["coordJobName", "frequency", "timeUnit", "timeZone", "endTime", "user"];
    let expected =
        ["每日 模型", "1", "DAY", "Asia/Shanghai", "Fri, 01 Mar 2024 18:00:00 GMT", "ann"];
    assert_eq!(facts.map(|key| info[key].as_str().unwrap()), expected);
    assert_eq!(each(&info["actions"], "status"), ["SUCCEEDED", "KILLED", "SUCCEEDED"]);
    let second = oozie.info(&format!("{id}@2"));
    assert_eq!(second["nominalTime"], "Wed, 28 Feb 2024 18:00:00 GMT");
    assert_eq!(oozie.info(second["externalId"].as_str().unwrap())["parentId"], second["id"]);
    for (query, number) in
        [("offset=2&len=1", 2), ("order=desc&len=1", 3), ("filter=status%3DKILLED", 2)]
    {
        let page = oozie.api.get(&format!("/job/{id}?{query}")).ok();
        assert_eq!(each(&page["actions"], "id"), [format!("{id}@{number}")]);
    }

    std::fs::remove_file(site.path("broken-0229")).unwrap();
    let again =
        oozie.act(&id, "coord-rerun&type=date&scope=2024-02-28T18:00Z::2024-02-29T17:00Z", &[]);
    assert_eq!(each(&again["actions"], "id"), [format!("{id}@2")]);
    oozie.becomes(&id, "SUCCEEDED");
    assert_eq!(site.read("ran"), "0228\n0229\n0301\n0229\n");
    assert_ne!(oozie.run(&[APP]), id);
}

#[test]
fn killing_a_coordinator_ends_its_schedule_and_its_runs_for_good() {
    let server = Server::on_sqlite();
    let ((team, _agent), site) = (server.team_with_agent(), &server.site);
    let oozie = Oozie::of(&server, &team);
    write(site);
    let yearly = [APP, ("every", "${coord:months(12)}"), ("end", "2999-01-01T00:00+0800")];
    let id = oozie.submit_as("", Some("key"), &yearly);
    site.read("ran");
    until("a queued run", || oozie.info(&id)["total"].as_i64() > Some(1));
    let operator = team.post("/tokens", json!({ "name": "on call", "role": "operator" })).ok();
    oozie.with_token(operator["token"].as_str().unwrap()).act(&id, "kill", &[]);
    assert_eq!(oozie.info(&id)["status"], "KILLED");
    until("its runs to end", || {
        each(&oozie.info(&id)["actions"], "status").iter().all(|it| *it == "KILLED")
    });
    assert_eq!(site.read("ran"), "0228\n");
    assert_has!(oozie.refused(Method::PUT, &format!("/job/{id}?action=resume"), &[]), "is KILLED");
    assert_has!(team.millrace(&["schedule", "resume", "1"]).exits(1).stderr, "was stopped");
    assert_eq!(team.get("/schedules/1").ok()["next"], json!(null));
    assert_eq!(oozie.submit_as("", Some("key"), &yearly), id);

    let first = format!("{id}@1");
    oozie.act(&id, "coord-rerun&type=action&scope=1", &yearly);
    until("the rerun", || oozie.info(&first)["status"] == "RUNNING");
    oozie.act(&id, "kill", &[]);
    until("the rerun to end", || oozie.info(&first)["status"] == "KILLED");

    let future = oozie.run(&[APP, ("start", "2998-01-01T00:00Z"), ("end", "2999-01-01T00:00Z")]);
    let list = |filter| {
        oozie.api.get(&format!("/jobs?jobtype=coord&filter={filter}")).ok()["coordinatorjobs"]
            .take()
    };
    assert_eq!(each(&list(""), "status"), ["PREP", "KILLED"]);
    assert_eq!(each(&list("status%3DPREP%3Buser%3Dann"), "coordJobId"), [future]);
}

#[test]
fn a_rerun_is_refused_if_it_asks_for_new_properties_or_for_outputs_to_be_deleted() {
    let server = Server::on_sqlite();
    let ((team, _agent), site) = (server.team_with_agent(), &server.site);
    let oozie = Oozie::of(&server, &team);
    write(site);
    let output = "</controls><datasets><dataset name='d' frequency='60' timezone='UTC' \
        initial-instance='2020-01-01T00:00Z'><uri-template>/out/${DAY}</uri-template></dataset>\
        </datasets><output-events><data-out name='d' dataset='d'>\
        <instance>${coord:current(0)}</instance></data-out></output-events>";
    site.write("apps/daily/coordinator.xml", FILE.replace("</controls>", output));
    site.open_gate();
    let id = oozie.run(&[APP, ("end", "2024-02-29T00:00+0800")]);
    oozie.becomes(&id, "SUCCEEDED");

    let rerun = |nocleanup| format!("coord-rerun&type=action&scope=1&nocleanup={nocleanup}");
    let refusal = |nocleanup, pairs: Pairs| {
        oozie.refused(Method::PUT, &format!("/job/{id}?action={}", rerun(nocleanup)), pairs)
    };
    assert_has!(refusal(false, &[]), "cannot delete the <data-out>");
    assert_has!(refusal(true, &[("day", "0101")]), "cannot change the property `day`");
    oozie.act(&id, &rerun(true), &[APP]);
    oozie.becomes(&id, "SUCCEEDED");
    assert_eq!(site.read("ran"), "0228\n0228\n");
}

#[test]
fn a_coordinator_that_could_not_run_its_past_is_refused_and_leaves_nothing() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("main");
    let oozie = Oozie::of(&server, &team);
    write(&server.site);
    let minutes = [APP, ("every", "1"), ("start", "2000-01-01T00:00Z")];
    assert_has!(oozie.refused(Method::POST, "/jobs", &minutes), "more than 100000 runs");
    assert_has!(oozie.refused(Method::POST, "/jobs", &[APP, ("millrace.pool", "none")]), "`none`");
    assert_eq!(team.get("/projects").items().len(), 0);

    let last_only = oozie.run(&[&minutes[..], &[("order", "LAST_ONLY")]].concat());
    let actions = oozie.actions_become(&last_only, &["RUNNING"]);
    assert_eq!(actions[0]["nominalTime"], "Fri, 01 Mar 2024 17:59:00 GMT");
    assert_has!(oozie.show(&last_only, "log"), "<execution> differs here");
}

#[test]
fn a_bundle_is_its_coordinators_together() {
    let server = Server::on_sqlite();
    let ((team, _agent), site) = (server.team_with_agent(), &server.site);
    let oozie = Oozie::of(&server, &team);
    write(site);
    let one = |name, start| {
        let settings = super::api::configuration(&[("start", start), ("every", "0 18 * * *")]);
        format!(
            "<coordinator name='{name}'><app-path>${{root}}/daily</app-path>{settings}</coordinator>"
        )
    };
    site.write("apps/all/bundle.xml", format!(
        "<bundle-app xmlns='uri:oozie:bundle:0.2' name='all'>\
         <controls><kick-off-time>${{at}}</kick-off-time></controls>{}{}\
         <coordinator name='off' enabled='false'><app-path>/gone</app-path></coordinator></bundle-app>",
        one("early", "2024-02-28T00:00Z"),
        one("late", "2024-02-29T00:00Z"),
    ));
    let at = |time| [("oozie.bundle.application.path", "${root}/all"), ("at", time)];
    assert_has!(oozie.refused(Method::POST, "/jobs", &at("2999-01-01T00:00Z")), "<kick-off-time>");
    site.open_gate();
    let id = oozie.run(&at("2020-01-01T00:00Z"));
    let members = oozie.becomes(&id, "SUCCEEDED")["bundleCoordJobs"].take();
    assert_eq!(
        (each(&members, "coordJobName"), each(&members, "bundleId")),
        (vec!["early", "late"], vec![&*id; 2])
    );
    let early = members[0]["coordJobId"].as_str().unwrap();
    assert_eq!(each(&oozie.info(early)["actions"], "id"), [1, 2].map(|it| format!("{early}@{it}")));
    assert_has!(oozie.show(early, "definition"), "<coordinator-app");

    std::fs::remove_file(site.path("gate")).unwrap();
    oozie.act(&id, "bundle-rerun&coord-scope=early", &[]);
    oozie.actions_become(early, &["RUNNING", "READY"]);
    oozie.act(&id, "suspend", &[]);
    oozie.becomes(&id, "SUSPENDED");
    oozie.act(&id, "kill", &[]);
    oozie.actions_become(early, &["KILLED", "KILLED"]);
    assert_eq!(
        each(&oozie.api.get("/jobs?jobtype=bundle").ok()["bundlejobs"], "status"),
        ["KILLED"]
    );
}

#[test]
fn a_deploy_or_a_resume_catches_up_only_when_asked() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    team.pool("main");
    let flow = |schedule| {
        format!(
            "pool: main\nschedule: {{ {schedule}, catchup: all }}\njobs: {{ a: {{ run: ls }} }}"
        )
    };
    let runs = |project| team.get(&format!("/runs?project={project}")).items().len();
    server
        .site
        .write("shop/a.flow.yaml", flow("cron: '0 0 * * *', start: 2024-01-01, end: 2024-01-03"));
    team.millrace(&["deploy", "shop", "--project", "plain"]).exits(0);
    team.millrace(&["deploy", "shop", "--project", "plain", "--catch-up"]).exits(0);
    team.millrace(&["deploy", "shop", "--catch-up"]).exits(0);
    until("three runs", || runs("shop") == 3);
    assert_eq!(runs("plain"), 0);

    server.site.write("often/a.flow.yaml", flow("cron: '* * * * * ?'"));
    team.millrace(&["deploy", "often", "--paused"]).exits(0);
    let first = team.get("/schedules/3").ok()["unsettled"].take();
    let tick: jiff::Timestamp = first.as_str().unwrap().parse().unwrap();
    until("a tick to pass", || jiff::Timestamp::now() > tick);
    team.millrace(&["schedule", "resume", "often", "--catch-up"]).exits(0);
    until("its run", || {
        team.get("/runs?project=often").items().last().is_some_and(|it| it["due_at"] == first)
    });
    assert_has!(team.millrace(&["schedule", "stop", "often"]).exits(0).stdout, "stopped");
    assert!(team.get("/runs?project=often").items().iter().all(|it| it["state"] == "cancelled"));
}
