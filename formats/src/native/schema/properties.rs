//! What each key holds, and what it means.

use std::fmt::Display;

use millrace_flow::dating::Period;
use millrace_flow::model::{AfterFailure, End, Occasion, RunResult};
use millrace_flow::trigger::Trigger;
use serde_json::{Value, json};

use super::map_of;
use crate::native::keys::{self, Keys};
use crate::native::{artifacts, flow, job, params, policy, schedule, start_on};

/// A key with no line here accepts anything, and fails a test.
pub(super) fn of(owner: &Keys, key: &str) -> Value {
    let is = |keys: &Keys| owner.owner == keys.owner;
    let of_flow = is(&keys::FLOW) || is(&keys::PROJECT);
    let jobs = || each(json!({ "$ref": "#/definitions/job" }));
    #[rustfmt::skip]
    let (mut schema, meaning) = match key {
        "jobs" if of_flow => (jobs(), "The jobs, by name."),
        "jobs" => (jobs(), "Makes this a group of these jobs."),
        "description" => (text(), "A note for people."),
        "owner" => (text(), "Who answers for the flow. Alerts name them."),
        "runbook" => (text(), "What to do when it fails. Alerts carry it."),
        "pool" => (text(), "Where jobs run: a pool, or owner/pool for another team's."),
        "labels" => (some(text()), "What the agent must have, such as gpu."),
        "timezone" => (text(), "An IANA zone, such as Asia/Shanghai."),
        "schedule" => (some(text_or(&keys::SCHEDULE)), "A cron expression, a map, or a list of them."),
        "params" if of_flow => (each(map_of(&keys::PARAM)), "The parameters, by name."),
        "params" => (each(some(text())), "Values for the flow's parameters."),
        "open_params" => (flag(&[]), "A run may pass parameters that are not declared."),
        "max_active_runs" => (whole(&["unlimited"]), "How many runs may be active at once."),
        "priority" => (whole(&[]), "Higher goes first."),
        "defaults" => (map_of(&keys::DEFAULTS), "Keys for every job."),
        "env" => (each(text()), "Environment variables."),
        "calendar" => (text(), "Fires only on the days of NAME.calendar.yaml."),
        "period" => (words(Period::ALL), "Rounds the logical date down."),
        "date_offset" => (text(), "Shifts the logical date: -1d makes ds yesterday."),
        "overlap" => (choice(flow::OVERLAPS), "What a new run does when the active ones are at their limit."),
        "after_failure" => (words(AfterFailure::ALL), "What other jobs do once one has failed the run."),
        "notify_early" => (flag(&[]), "Also alert as soon as a job has failed the run."),
        "result" => (words(RunResult::ALL), "What decides a run's result."),
        "start_on" => (some(cause()), "Other flows' results, and webhooks, that start a run."),
        "visible_to" => (some(text()), "The other teams that may depend on this flow."),
        "workspace" => (choice(artifacts::WORKSPACES), "Whether a run's jobs share one copy of the project."),
        "deadline" => (text(), "A time of day such as \"07:00\", or a duration after the run is due."),
        "notify" => (targets(), "Connections or mail addresses to alert, by occasion."),
        "max_parallel" => (whole(&[]), "How many of its jobs or items may have a slot at once."),

        "needs" => (some(text()), "The jobs that come before it."),
        "run" => (some(text()), "Text for the shell, or a list of a program and its arguments."),
        "type" if is(&keys::PARAM) => (choice(params::TYPES), "What kind of value it takes."),
        "type" => (text(), "A job type: name, name@version or owner/name."),
        "with" => (each(json!({})), "The arguments of the job's type."),
        "when" => (text(), "An expression. False skips the job."),
        "on_false" => (choice(job::ON_FALSE), "What a false `when` does."),
        "finally" => (flag(&[]), "Runs after all else, even in a cancelled run."),
        "on_timeout" => (choice(job::ON_TIMEOUT), "What a timeout does."),
        "for_each" => (json!({ "type": ["array", "string"] }), "A list, or a template that gives one. It runs once for each item."),
        "ends_run" => (words(End::ALL), "Reaching this job ends the run so."),
        "artifacts" => (some(text()), "Patterns of the files that its descendants receive."),
        "run_as" => (text_or(&keys::RUN_AS), "The Unix user of its processes."),
        "user" => (text(), "The Unix user."),
        "only_where_mapped" => (flag(&[]), "Ignore the user on a host that maps none to the team."),
        "trigger" => (words(Trigger::ALL), "The rule over the states of `needs`."),
        "allow_failure" => (flag(&["handled"]), "Its failure does not fail the run."),
        "retries" => (whole(&[]), "Attempts beyond the first."),
        "retry_delay" => (text(), "The wait before a retry, such as 30s."),
        "retry_backoff" => (text(), "Multiplies the delay after each retry."),
        "max_retry_delay" => (text(), "Caps the delay."),
        "timeout" => (text(), "For each attempt, such as 2h, or none."),
        "queue_timeout" => (text(), "How long it may be queued before it fails."),
        "exit_codes" => (each(choice(policy::EXIT_MEANINGS)), "What exit codes mean, as in { 99: skip, 2: fatal }."),
        "on_lost" => (choice(policy::ON_LOST), "What happens when its agent goes silent."),
        "limits" => (some(text()), "The team's named limits that it counts against."),
        "depends_on_past" => (flag(&[]), "Waits for the same job of the previous date."),

        "default" => (some(text()), "Without one, every run must give a value."),
        "pattern" => (text(), "A regular expression that the whole value must match."),
        "enum" => (json!({ "type": "array" }), "The allowed values."),

        "name" => (text(), "Identifies the schedule across deploys."),
        "cron" => (text(), "Five fields as in Unix, or six or seven as in Quartz."),
        "every" => (text(), "A step such as 15m, counted from `start`."),
        "at" => (text(), "One time to fire at."),
        "start" => (text(), "The first date or instant on which it may fire."),
        "end" => (text(), "The last date or instant on which it may fire."),
        "catchup" => (choice(schedule::CATCHUPS), "Which ticks of an outage are made up for."),

        "flow" => (text(), "Another flow: [[team/]project/]name."),
        "state" => (choice(start_on::STATES), "The result that starts a run."),
        "webhook" => (text(), "The webhook's name."),
        "secret" => (text(), "The team secret that signs its calls."),
        _ => return json!({}),
    };
    schema["description"] = meaning.into();
    schema
}

/// The reader takes any scalar as it is spelt. Null unsets what is inherited.
fn text() -> Value {
    json!({ "type": ["string", "number", "boolean", "null"] })
}

fn text_or(keys: &Keys) -> Value {
    json!({ "if": { "type": "object" }, "then": map_of(keys), "else": text() })
}

/// One, or a list.
fn some(item: Value) -> Value {
    json!({ "if": { "type": "array" }, "then": { "items": item }, "else": item })
}

/// A map whose keys are the user's.
fn each(value: Value) -> Value {
    json!({ "type": ["object", "null"], "additionalProperties": value })
}

fn words(all: impl IntoIterator<Item = impl Display>) -> Value {
    let words = all.into_iter().map(|word| Value::from(word.to_string()));
    json!({ "enum": Value::from_iter(words.chain([Value::Null])) })
}

fn choice<T>(choices: &[(&str, T)]) -> Value {
    words(choices.iter().map(|(word, _)| word))
}

fn flag(others: &[&str]) -> Value {
    let spelt = "^([Tt](rue|RUE)|[Ff](alse|ALSE)|[Yy](es|ES)|[Nn][Oo])$";
    json!({ "anyOf": [{ "type": "boolean" }, { "type": "string", "pattern": spelt }, words(others)] })
}

fn whole(others: &[&str]) -> Value {
    let spelt = json!({ "type": "string", "pattern": "^[-+]?[0-9]+$" });
    json!({ "anyOf": [{ "type": "integer" }, spelt, words(others)] })
}

fn cause() -> Value {
    let (webhook, flow) = (map_of(&keys::ON_WEBHOOK), map_of(&keys::ON_FLOW));
    json!({ "if": { "required": ["webhook"] }, "then": webhook, "else": flow })
}

fn targets() -> Value {
    let occasions = Occasion::ALL.iter().map(|occasion| (occasion.as_str(), some(text())));
    let occasions = Value::from_iter(occasions);
    json!({ "type": ["object", "null"], "properties": occasions, "additionalProperties": false })
}
