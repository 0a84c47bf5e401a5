//! Real applications, against the structure and times that are recorded for them.

use std::path::PathBuf;

use jiff::Timestamp;
use millrace_flow::Flow;
use millrace_flow::diagnostic::Severity;
use millrace_flow::graph::Graph;
use millrace_formats::{Bundle, oozie};
use serde_json::Value;

use super::nominal_times;

/// The corpus leaves out scripts, included files and other applications.
const EXPECTED_ERRORS: [&str; 7] = [
    "is not in the project",
    "is not set",
    "must be a file of the project",
    "<map-reduce> is not supported",
    "<git> is not supported",
    "<input-logic> is not supported",
    "hcat://",
];
const HCATALOG_INPUT: [&str; 3] = ["`coord:databaseIn`", "`coord:tableIn`", "`coord:dataInPart"];

/// Whether `target` waits for `source`, directly or through a job that stands for a transition.
fn follows(flow: &Flow, source: &str, target: &str) -> bool {
    let needs = |name: &str| flow.jobs.iter().find(|job| job.name == name).map(|job| &job.needs);
    let mut all = needs(target).into_iter().flatten();
    all.any(|need| need == source || need.contains('.') && follows(flow, source, need))
}

fn has_workflow(flow: &Flow, expected: &Value) -> bool {
    expected["actions"].as_array().unwrap().iter().all(|action| {
        let text = |key: &str| action[key].as_str().unwrap();
        let is_dead =
            expected["unreachable"].as_array().is_some_and(|it| it.contains(&action["name"]));
        flow.jobs.iter().any(|job| job.name == text("name") && job.shown_type() == text("type"))
            && (is_dead || ["ok", "error"].iter().all(|on| follows(flow, text("name"), text(on))))
    })
}

#[test]
#[ignore = "needs the corpus: set MILLRACE_CORPUS to the folder that holds oozie/"]
fn every_application_gives_its_actions_and_nominal_times() {
    let corpus =
        PathBuf::from(std::env::var_os("MILLRACE_CORPUS").expect("MILLRACE_CORPUS")).join("oozie");
    let table: Value =
        serde_json::from_slice(&std::fs::read(corpus.join("EXPECTED.json")).unwrap()).unwrap();
    let cases = table["cases"].as_array().unwrap();
    assert!(!cases.is_empty());
    let mut wrong = Vec::new();
    for case in cases {
        let (name, coordinator) = (case["case"].as_str().unwrap(), &case["coordinator"]);
        let supplied = serde_json::from_value(coordinator["supplied_properties"].clone());
        let properties = supplied.unwrap_or_default();
        let submission = oozie::Submission { properties, user: Some("u".into()), is_whole: false };
        let project = oozie::load(&mut Bundle::open(&corpus.join(name)).unwrap(), &submission);
        for (file, expected) in case["workflows"].as_object().into_iter().flatten() {
            if !project.flows.iter().any(|flow| has_workflow(flow, expected)) {
                wrong.push(format!("{name}: no flow has the actions of {file}"));
            }
        }
        let scheduled = project.flows.iter().find(|flow| !flow.schedules.is_empty());
        let times = Value::from(scheduled.map(|flow| nominal_times(flow, Timestamp::UNIX_EPOCH)));
        if times != coordinator["first_nominal_times"] {
            wrong.push(format!("{name}: fires at {times}"));
        }
        let known = || EXPECTED_ERRORS.iter().chain(&HCATALOG_INPUT);
        let errors = project.diagnostics.iter().filter(|it| it.severity == Severity::Error);
        let others = errors.filter(|it| !known().any(|part| it.message.contains(part)));
        wrong.extend(others.map(|error| format!("{name}: {error}")));
        wrong.extend(project.flows.into_iter().filter_map(|flow| Graph::new(flow).err()));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
