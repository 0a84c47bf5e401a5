//! With no cluster: shell actions, and files under `file://`.

use serde_json::json;

use super::{COORDINATOR, action, shell, write_workflow};
use crate::harness::{AT_GATE, Finished, Server, Site};

fn run(site: &Site, options: &[&str]) -> Finished {
    site.millrace(&[&["run", "app", "--json"], options].concat())
}

#[track_caller]
fn states(run: &Finished, jobs: &str) -> String {
    Vec::from_iter(jobs.split(' ').map(|job| run.job(job)["state"].as_str().unwrap().to_owned()))
        .join(" ")
}

fn decision(name: &str, test: &str, then: &str, otherwise: &str) -> String {
    format!(
        "<decision name='{name}'><switch><case to='{then}'>{test}</case><default to='{otherwise}'/>\
         </switch></decision>"
    )
}

#[test]
fn a_decision_follows_what_a_script_printed() {
    let site = Site::new();
    site.write(
        "app/bin/count.sh",
        "echo \"# $NOTE\"; echo \"rows : $1\"; printf 'note=%s\\\\n!' \"$NOTE\"",
    );
    site.write("app/job.properties", "rows=1\nnote=it's ${rows}");
    let count = "<shell><exec>count.sh</exec><argument>${rows}</argument><env-var>NOTE=${note}</env-var>\
                 <file>bin/count.sh#count.sh</file><capture-output/></shell>";
    write_workflow(
        &site,
        "app",
        &[
            action("a", count, "any", "fail"),
            decision("any", "${wf:actionData('a')['rows'] gt 9}", "many", "few"),
            shell("many", "true", "last", "fail"),
            shell("few", "true", "last", "fail"),
            shell("last", "true", "end", "fail"),
        ],
    );
    assert_eq!(states(&run(&site, &[]).exits(0), "many few last"), "skipped succeeded succeeded");
    let many = run(&site, &["--param", "rows=10"]).exits(0);
    assert_eq!(states(&many, "many few last fail"), "succeeded skipped succeeded skipped");
    assert_eq!(many.job("a")["outputs"], json!({ "rows": "10", "note": "it's 10\n!" }));
    assert_eq!(states(&run(&site, &["--job", "many"]).exits(0), "many last"), "succeeded skipped");
}

#[test]
fn a_script_in_lib_needs_no_exec_bit_and_the_user_no_variable() {
    let site = Site::new();
    site.write("app/lib/say.sh", "echo user=$1");
    let say =
        "<shell><exec>say.sh</exec><argument>${wf:user()}</argument><capture-output/></shell>";
    write_workflow(&site, "app", &[action("a", say, "end", "fail")]);
    let mut command = site.command(&["run", "app", "--json"]);
    let run = site.spawn(command.env_remove("USER").env_remove("LOGNAME"), "").finish().exits(0);
    assert_eq!(run.job("a")["outputs"]["user"], millrace_agent::own_name());
}

#[test]
fn the_result_comes_from_the_node_that_a_handler_leads_to() {
    let site = Site::new();
    for (last, status) in [("end", 0), ("fail", 1)] {
        write_workflow(
            &site,
            "app",
            &[
                shell("a", "exit 3", "b", "handler"),
                shell("b", "true", "end", "other"),
                shell("handler", "echo code=${wf:errorCode('a')}", last, "fail"),
                shell("other", "true", "fail", "fail"),
            ],
        );
        let run = run(&site, &[]).exits(status);
        assert_eq!(states(&run, "a b handler other"), "failed skipped succeeded skipped");
        assert_eq!(run.job("handler")["outputs"]["code"], "3");
        assert_eq!(run.stdout.contains("a: exited with status 3"), last == "fail");
    }
}

#[test]
fn what_tells_of_an_error_is_null_while_there_is_none() {
    let site = Site::new();
    let decision = "<decision name='d'><switch>\
        <case to='fail'>${wf:lastErrorNode() != null}</case>\
        <case to='fail'>${wf:errorCode('a') ne null or wf:errorMessage('a') ne null}</case>\
        <default to='b'/></switch></decision>";
    let tell = "echo last=${firstNotNull(wf:lastErrorNode(), 'none')}${wf:errorCode('a')}";
    let nodes =
        [shell("a", "exit ${code}", "d", "d"), decision.into(), shell("b", tell, "end", "fail")];
    write_workflow(&site, "app", &nodes);
    assert_eq!(run(&site, &["--param", "code=0"]).exits(0).job("b")["outputs"]["last"], "none");
    run(&site, &["--param", "code=3"]).exits(1);
}

#[test]
fn a_path_among_the_variables_is_only_the_programs() {
    let site = Site::new();
    site.write("app/tell.sh", "#!/bin/sh\necho path=$PATH\n");
    for (given, start) in [("/opt/x", "/opt/x"), ("/opt/x:$PATH", "/opt/x:/")] {
        let body = format!(
            "<shell><exec>tell.sh</exec><env-var>PATH={given}</env-var><file>tell.sh</file>\
             <capture-output/></shell>"
        );
        write_workflow(&site, "app", &[super::action("a", &body, "end", "fail")]);
        let run = run(&site, &[]).exits(0);
        let path = run.job("a")["outputs"]["path"].as_str().unwrap().to_owned();
        assert!(path.starts_with(start) && path.contains(':') == given.contains(':'), "{path}");
    }
}

#[test]
fn a_missing_property_fails_the_run_without_the_error_transition() {
    let site = Site::new();
    write_workflow(&site, "app", &[shell("a", "echo ${day}", "end", "end")]);
    let failed = run(&site, &[]).exits(1);
    assert_has!(failed.job("a.properties")["why"], "no `day`");
    assert_eq!(failed.job("a")["attempts"], 0);
    run(&site, &["--param", "day=1"]).exits(0);
}

#[test]
fn a_kill_inside_a_fork_stops_the_other_paths() {
    let site = Site::new();
    write_workflow(
        &site,
        "app",
        &[
            "<fork name='a'><path start='slow'/><path start='bad'/></fork><join name='j' to='b'/>"
                .into(),
            shell("slow", "touch $SITE/gate; sleep 1000", "j", "fail"),
            shell("bad", &format!("{AT_GATE}; exit 1"), "j", "tell"),
            shell("tell", "true", "fail", "fail"),
            shell("b", "true", "end", "fail"),
        ],
    );
    let run = run(&site, &[]).exits(1);
    assert_eq!(states(&run, "slow bad tell fail"), "cancelled failed succeeded failed");
    assert_eq!(run.job("b")["attempts"], 0);
}

#[test]
fn a_sub_workflow_gets_its_own_properties_and_may_call_itself() {
    let site = Site::new();
    let call = |path: &str, count: &str, propagate: &str| {
        format!(
            "<sub-workflow><app-path>{path}</app-path>{propagate}<configuration><property><name>n</name>\
             <value>{count}</value></property></configuration></sub-workflow>"
        )
    };
    site.write("app/job.properties", "n=9\nword=hi");
    let first = call("${wf:appPath()}/count", "2", "<propagate-configuration/>");
    write_workflow(&site, "app", &[action("a", &first, "end", "fail")]);
    write_workflow(
        &site,
        "app/count",
        &[
            shell("a", "echo ${n}${wf:conf('word')} >> $SITE/said", "more", "fail"),
            decision("more", "${n gt 0}", "again", "end"),
            action("again", &call("${wf:appPath()}", "${n - 1}", ""), "end", "fail"),
        ],
    );
    run(&site, &[]).exits(0);
    assert_eq!(site.read("said"), "2hi\n1\n0\n");
}

#[test]
fn every_attempt_is_prepared_and_files_can_be_moved_and_looked_at() {
    let site = Site::new();
    site.write("app/job.properties", format!("out=file://{}", site.path("out").display()));
    let write = "<shell><prepare><delete path='${out}'/><mkdir path='${out}'/></prepare><exec>bash</exec>\
        <argument>-c</argument><argument>echo x >> $SITE/out/part; ! mkdir $SITE/tried</argument></shell>";
    let tidy = "<fs><move source='${out}/part' target='${out}/all'/><touchz path='${out}/_SUCCESS'/>\
        <chmod path='${out}' permissions='-rwxr-x---'/></fs>";
    write_workflow(
        &site,
        "app",
        &[
            action("a", write, "tidy", "fail").replacen(
                '>',
                " retry-max='1' retry-interval='0'>",
                1,
            ),
            action("tidy", tidy, "look", "fail"),
            decision(
                "look",
                "${fs:dirSize(out) eq 2 and not fs:exists(concat(out, '/part'))}",
                "gone",
                "fail",
            ),
            action(
                "gone",
                "<fs><move source='${out}/part' target='${out}/b'/></fs>",
                "fail",
                "end",
            ),
        ],
    );
    let run = run(&site, &[]).exits(0);
    assert_eq!((&run.job("a")["attempts"], &*site.read("out/all")), (&json!(2), "x\n"));
    assert_has!(run.job("gone")["why"], "/out/b` failed");
}

#[test]
fn a_deployed_coordinator_waits_for_its_input() {
    let server = Server::on_sqlite();
    let ((team, _agent), site) = (server.team_with_agent(), &server.site);
    site.write("app/coordinator.xml", COORDINATOR);
    site.write(
        "app/job.properties",
        format!("millrace.pool=main\ndata=file://{}", site.path("").display()),
    );
    write_workflow(site, "app", &[shell("a", "echo input=${input}", "end", "fail")]);
    assert_has!(team.millrace(&["deploy", "app"]).exits(2).stderr, "`start` is not set");
    team.millrace(&["deploy", "app", "--param", "start=2998-01-01T00:00+0800"]).exits(0);
    assert_has!(team.millrace(&["schedule", "list"]).exits(0).stdout, "Every day from 2998-01-01");

    site.write("in/20270130/_SUCCESS", "");
    let start =
        |date| team.run(&team.post("/projects/app/flows/daily/runs", json!({ "date": date })).ok());
    let (ready, early) = (start("2027-01-31"), start("2027-02-01"));
    ready.ends("succeeded");
    assert_has!(ready.job("a")["outputs"]["input"], "/in/20270130");
    crate::harness::until("the run to wait", || early.api.get("").ok()["counts"]["waiting"] == 1);
    assert_eq!(early.job("a")["state"], "pending");
}

#[test]
fn check_shows_the_flow_and_its_times_beside_what_is_missing() {
    let site = Site::new();
    site.write("app/coordinator.xml", COORDINATOR);
    write_workflow(&site, "app", &[shell("a", "true", "end", "fail")]);
    let start = "start=2020-01-01T02:00+0800";
    let checked =
        site.millrace(&["check", "app", "--param", start, "--after", "2027-01-01"]).exits(2);
    assert_has!(checked.stdout, "Next: 2027-01-01T02:00:00+08:00");
    assert_has!(checked.stderr, "the property `data` is not set");
    assert_has!(checked.stderr, "millrace backfill");
}

#[test]
fn an_imported_application_runs_as_it_did() {
    let site = Site::new();
    site.write("app/coordinator.xml", COORDINATOR);
    let data = site.path("").display().to_string();
    site.write("app/job.properties", format!("start=2020-01-01T00:00+0800\ndata=file://{data}"));
    site.write("in/20270130/_SUCCESS", "");
    write_workflow(
        &site,
        "app",
        &[
            "<fork name='a'><path start='b'/><path start='c'/></fork><join name='j' to='d'/>"
                .into(),
            shell("b", "echo input=${input}", "j", "fail"),
            shell("c", "false", "j", "tell"),
            shell("tell", "echo node=${wf:lastErrorNode()}", "j", "fail"),
            decision("d", "${empty wf:actionData('b')['input']}", "fail", "end"),
        ],
    );
    site.millrace(&["import", "oozie", "app", "--out", "native"]).exits(0);
    let outcomes = ["app", "native"].map(|folder| {
        let run = site.millrace(&["run", folder, "--date", "2027-01-31", "--json"]).exits(0);
        ["b", "c", "tell", "d", "end"]
            .map(|job| json!([run.job(job)["state"], run.job(job)["outputs"]]))
    });
    assert_eq!(outcomes[0], outcomes[1]);
    assert_eq!(outcomes[1][2], json!(["succeeded", { "node": "c" }]));
    assert!(!site.path("native/workflow.xml").exists());
}
