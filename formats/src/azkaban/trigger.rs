//! A Flow 2.0 `trigger`: a cron schedule, perhaps with data to wait for.

use std::collections::HashSet;

use millrace_flow::cron::Cron;
use millrace_flow::model::{Catchup, Schedule};

use super::fields::Fields;
use super::source::{Setting, values};
use crate::places::Place;
use crate::{Report, yaml};

/// How the warning about such a trigger starts.
pub const WAITS_FOR_DATA: &str = "`triggerDependencies` is not supported";

/// The schedule, if the trigger is sound and waits for nothing but the time. Its zone is left unset.
pub fn read(file: &Place, node: &yaml::Node, report: &mut Report) -> Option<Schedule> {
    let keys = ["maxWaitMins", "schedule", "triggerDependencies"];
    let trigger = Fields::new("a trigger", file, node, &keys, report)?;
    let dependencies = trigger.list("triggerDependencies", report);
    check_dependencies(file, dependencies, report);
    match trigger.text("maxWaitMins", report) {
        Some(wait) if wait.value.trim().parse::<i64>().is_ok_and(|minutes| minutes >= 1) => {}
        Some(wait) => {
            wait.place.error(report, "a trigger's `maxWaitMins` must be a whole number, at least 1")
        }
        None if dependencies.is_empty() => {}
        None => trigger.place.error(report, "a trigger with dependencies needs `maxWaitMins`"),
    }
    let cron = read_cron(file, trigger.require("schedule", report)?, report)?;
    if let Some(first) = dependencies.first() {
        let message = format!(
            "{WAITS_FOR_DATA}, so this trigger will not fire; start the flow by hand or through the API"
        );
        file.at(first.line).warning(report, message);
        return None;
    }
    Some(Schedule {
        name: "trigger".into(),
        cron: cron.value,
        catchup: Catchup::None,
        ..Schedule::default()
    })
}

fn read_cron(file: &Place, node: &yaml::Node, report: &mut Report) -> Option<Setting> {
    let schedule = Fields::new("a trigger's schedule", file, node, &["type", "value"], report)?;
    if let Some(kind) = schedule.required_text("type", report).filter(|kind| kind.value != "cron") {
        kind.place.error(report, "the `type` of a trigger's schedule must be `cron`");
    }
    let cron = schedule.required_text("value", report)?;
    let fields: Vec<&str> = cron.value.split_whitespace().collect();
    let problem = if !matches!(fields.len(), 6 | 7) {
        "it needs six or seven fields, such as `0 30 2 ? * *`".to_owned()
    } else if fields[0] != "0" {
        "its first field, the seconds, must be 0".to_owned()
    } else if let Err(problem) = Cron::parse(&cron.value, "UTC") {
        problem
    } else {
        return Some(cron);
    };
    cron.place.error(report, format!("the trigger's cron is not valid: {problem}"));
    None
}

fn check_dependencies(file: &Place, dependencies: &[yaml::Node], report: &mut Report) {
    let (mut names, mut definitions) = (HashSet::new(), HashSet::new());
    for node in dependencies {
        let keys = ["name", "type", "params"];
        let Some(fields) = Fields::new("a trigger dependency", file, node, &keys, report) else {
            continue;
        };
        let [name, kind] = ["name", "type"].map(|key| fields.required_text(key, report));
        let params = values(&fields.settings("params", report));
        if name.is_some_and(|name| !names.insert(name.value)) {
            fields.place.error(report, "an earlier trigger dependency has this name; rename one");
        }
        if kind.is_some_and(|kind| !definitions.insert((kind.value, params))) {
            fields.place.error(
                report,
                "an earlier trigger dependency has this type and these params; remove one",
            );
        }
    }
}
