//! When coordinators fire, what they wait for, and what they pass on.

use jiff::Timestamp;
use millrace_flow::Flow;
use serde_json::{Value, json};

use super::{nominal_times, one_action, rendered, sound};
use crate::support::project;

/// `timing` is the frequency, start, end and zone. `value` is passed to the workflow's one action.
fn files(timing: [&str; 4], inside: &str, value: &str) -> Vec<(&'static str, String)> {
    let [frequency, start, end, zone] = timing;
    let coordinator = format!(
        "<coordinator-app xmlns='uri:oozie:coordinator:0.4' name='c' frequency='{frequency}' \
         start='{start}' end='{end}' timezone='{zone}'>{inside}<action><workflow>\
         <app-path>hdfs://nn/apps/wf</app-path><configuration><property><name>v</name>\
         <value>{value}</value></property></configuration></workflow></action></coordinator-app>"
    );
    let workflow = one_action("<shell><exec>${v}</exec></shell>");
    vec![("coordinator.xml", coordinator), ("wf/workflow.xml", workflow)]
}

fn flow(timing: [&str; 4], inside: &str, value: &str) -> Flow {
    let mut project = sound(&files(timing, inside, value));
    assert_eq!(project.flows.len(), 1);
    project.flows.remove(0)
}

#[test]
fn each_form_of_frequency_counts_from_the_start_and_stops_before_the_end() {
    const LA: &str = "America/Los_Angeles";
    for (timing, expected) in [
        (["90", "2024-03-09T08:00Z", "2024-03-09T11:00Z", LA], "03-09T08:00 03-09T09:30"),
        (
            ["${coord:hours(24)}", "2024-03-10T08:00Z", "2024-03-12T00:00Z", LA],
            "03-10T08:00 03-11T08:00",
        ),
        (
            ["${coord:days(1)}", "2024-03-10T08:00Z", "2024-03-12T00:00Z", LA],
            "03-10T08:00 03-11T07:00",
        ),
        (
            [
                "${coord:months(1)}",
                "2024-01-31T08:00+0800",
                "2024-04-01T00:00+0800",
                "Asia/Shanghai",
            ],
            "01-31T00:00 02-29T00:00 03-31T00:00",
        ),
        (
            ["${coord:endOfDays(2)}", "2024-01-01T09:00Z", "2024-01-05T00:00Z", LA],
            "01-02T08:00 01-04T08:00",
        ),
        (
            ["${coord:endOfWeeks(1)}", "2024-01-01T09:00Z", "2024-01-09T00:00Z", "UTC"],
            "01-07T00:00",
        ),
        (
            ["${coord:endOfMonths(1)}", "2024-01-05T09:00Z", "2024-02-09T00:00Z", "GMT+08:00"],
            "01-31T16:00",
        ),
        (["${coord:endOfDays(1)}", "2024-1-5T9:00Z", "2024-01-06T00:00Z", "CTT"], "01-05T16:00"),
        (["0 2 * * *", "2024-01-01T02:00Z", "2024-01-02T02:00Z", LA], "01-01T02:00"),
        (
            ["0 2 * * *", "2024-01-02T00:00+0800", "2024-01-03T00:00+0800", "Asia/Shanghai"],
            "01-01T18:00",
        ),
    ] {
        let times = nominal_times(&flow(timing, "", ""), Timestamp::UNIX_EPOCH);
        assert_eq!(
            Vec::from_iter(times.iter().map(|it| &it[5..16])).join(" "),
            expected,
            "{timing:?}"
        );
    }
}

#[test]
fn cron_fires_as_oozies_own_does() {
    let table: Value =
        serde_json::from_str(include_str!("../../../../flow/tests/data/cron.json")).unwrap();
    let rows = Vec::from_iter(
        table["rows"].as_array().unwrap().iter().filter(|it| it["dialect"] == "oozie"),
    );
    assert_eq!(rows.len(), 14);
    for row in rows {
        let timing =
            [row["expression"].as_str().unwrap(), "2000-01-01T00:00Z", "2100-01-01T00:00Z", "UTC"];
        let project = project(&files(timing, "", ""));
        let Some(next) = row["next"].as_array() else {
            assert!(project.has_errors(), "{row}");
            continue;
        };
        let expected =
            Vec::from_iter(next.iter().map(|it| it.as_str().unwrap().replace(":00Z", "Z")));
        let after = row["start"].as_str().unwrap().parse().unwrap();
        assert_eq!(nominal_times(&project.flows[0], after), expected, "{row}");
    }
}

const HOURLY: [&str; 4] = ["60", "2024-01-01T00:00Z", "2025-01-01T00:00Z", "America/Los_Angeles"];

fn events(done_flag: &str, instances: &str) -> String {
    format!(
        "<datasets><dataset name='d' frequency='${{coord:minutes(20)}}' timezone='UTC' \
         initial-instance='2024-01-01T00:00Z'><uri-template>/d/${{'$'}}{{DAY + 0}}/${{HOUR}}${{MINUTE}}\
         </uri-template>{done_flag}</dataset></datasets><input-events><data-in name='in' dataset='d'>\
         {instances}</data-in></input-events>"
    )
}

#[test]
fn a_run_waits_for_the_flags_of_its_instances_and_is_given_their_paths() {
    let range = |start: &str| {
        format!(
            "<start-instance>{start}</start-instance><end-instance>${{coord:current(0)}}</end-instance>"
        )
    };
    let (recent, offset) = (range("${coord:current(-2)}"), range("${coord:offset(-30, 'MINUTE')}"));
    let two = "<instance>${coord:current(1)}</instance><instance>${coord:current(-9)}</instance>";
    for (flag, instances, date, paths, first_flag) in [
        ("", &*recent, "01:00", "/d/1/0100,/d/1/0040,/d/1/0020", "/d/1/0100/_SUCCESS"),
        ("<done-flag/>", &recent, "00:20", "/d/1/0020,/d/1/0000", "/d/1/0020"),
        ("<done-flag>ok</done-flag>", &offset, "01:00", "/d/1/0100,/d/1/0040", "/d/1/0100/ok"),
        ("", two, "01:10", "/d/1/0120", "/d/1/0120/_SUCCESS"),
    ] {
        let flow = flow(HOURLY, &events(flag, instances), "${coord:dataIn('in')}");
        let date = format!("2024-01-01T{date}:00Z");
        assert_eq!(rendered(&flow, "a", &date).unwrap()["run"], json!([paths]));
        let waited = rendered(&flow, "in.input", &date).unwrap();
        assert_eq!(waited["url"][0], format!("hdfs://{first_flag}"));
        assert_eq!(flow.jobs[1].needs, ["in.input"]);
    }
}

#[test]
fn times_are_worked_out_in_the_zone_that_the_start_is_written_in() {
    let value = "${coord:nominalTime()} \
        ${coord:formatTime(coord:dateOffset(coord:nominalTime(), -1, 'MONTH'), 'yyyyMMdd-H')} \
        ${coord:hoursInDay(0)} ${coord:daysInMonth(-1)} ${coord:dateTzOffset(coord:nominalTime(), 'UTC')}";
    let at = |timing| rendered(&flow(timing, "", value), "a", "2024-03-10T17:00:00Z").unwrap();
    assert_eq!(at(HOURLY)["run"][0], "2024-03-10T17:00Z 20240210-17 23 29 2024-03-10T17:00Z");
    assert_eq!(
        at(["60", "2024-01-01T00:00+0800", "2025-01-01T00:00+0800", "Asia/Shanghai"])["run"][0],
        "2024-03-11T01:00+0800 20240211-1 24 29 2024-03-10T17:00+0800"
    );
}

#[test]
fn a_bundle_makes_a_flow_of_each_enabled_coordinator_with_its_own_properties() {
    let coordinator = |name: &str, enabled: &str| {
        format!(
            "<coordinator name='{name}' enabled='{enabled}'><app-path>/apps/all/coordinator.xml\
             </app-path><configuration><property><name>region</name><value>{name}-${{region}}</value>\
             </property></configuration></coordinator>"
        )
    };
    let all = [("eu", "true"), ("us", "true"), ("cn", "false")].map(|it| coordinator(it.0, it.1));
    let mut files = files(HOURLY, "<controls><concurrency>3</concurrency></controls>", "${region}");
    files.push(("bundle.xml", format!("<bundle-app name='b'>{}</bundle-app>", all.concat())));
    files.push(("job.properties", "region=x\noozie.bundle.application.path=/apps/all".into()));
    let found = Vec::from_iter(sound(&files).flows.iter().map(|flow| {
        json!([
            flow.name,
            flow.max_active_runs,
            rendered(flow, "a", "2024-01-01T00:00:00Z").unwrap()["run"]
        ])
    }));
    assert_eq!(found, [json!(["eu", 3, ["eu-x"]]), json!(["us", 3, ["us-x"]])]);
}

#[test]
fn what_is_missing_is_reported_and_hides_neither_the_graph_nor_the_times() {
    let inside = "\n<datasets><include>/shared/sets.xml</include></datasets><input-events>\
        <data-in name='in' dataset='d'><instance>${coord:current(0)}</instance></data-in></input-events>\n";
    let mut files = files(HOURLY, inside, "${coord:dataIn('in')}${region}");
    files[1].1 =
        one_action("<sub-workflow><app-path>/apps/gone/workflow.xml</app-path></sub-workflow>");
    let project = crate::support::check(
        &files,
        &[
            ("coordinator.xml:2: error", "/shared/sets.xml is not in the project"),
            ("coordinator.xml:2: warning", "counts against <concurrency>"),
            ("coordinator.xml:3: error", "`region` is not set"),
            ("wf/workflow.xml:2: error", "/apps/gone/workflow.xml is not in the project"),
        ],
    );
    assert_eq!(project.flows[0].jobs.len(), 3);
    assert_eq!(nominal_times(&project.flows[0], Timestamp::UNIX_EPOCH).len(), 5);
}
