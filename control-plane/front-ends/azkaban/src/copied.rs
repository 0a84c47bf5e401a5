//! Reads back what an Azkaban server shows of a schedule, to make the same one here.

use millrace_flow::json::as_text;
use millrace_flow::model::Catchup;
use millrace_protocol::api::{Flow, ScheduleChange};
use serde_json::Value;

use crate::options::{self, ROOT};
use crate::params::Params;

/// Each field of `executionOptions`, and the parameter that sets it.
const OPTIONS: [(&str, &str); 7] = [
    ("failureAction", "failureAction"),
    ("concurrentOption", "concurrentOption"),
    ("pipelineLevel", "pipelineLevel"),
    ("disabledJobs", "disabled"),
    ("failureEmailsOverridden", "failureEmailsOverride"),
    ("successEmailsOverridden", "successEmailsOverride"),
    ("notifyOnFirstFailure", "notifyFailureFirst"),
];
const UNITS: [(&str, &str); 7] = [
    ("year", "y"),
    ("month", "mo"),
    ("week", "w"),
    ("day", "d"),
    ("hour", "h"),
    ("minute", "m"),
    ("second", "s"),
];

/// `shown` is what `fetchSchedule` gives under `schedule`, and `sla` the answer of `slaInfo`.
/// Times are by the server's clock, whose zone is left for the caller to set.
pub fn schedule(shown: &Value, sla: &Value, flow: &Flow) -> Result<ScheduleChange, String> {
    let mut request = Params::default();
    for (name, value) in as_request(&shown["executionOptions"], sla)? {
        request.add(name, value).map_err(|refusal| refusal.text)?;
    }
    let (params, options) = options::read(&request, flow).map_err(|refusal| refusal.text)?;
    let untimed = ScheduleChange {
        params: Some(params),
        options: Some(options),
        catchup: Some(if shown["backExecuteOnce"] == true {
            Catchup::Latest
        } else {
            Catchup::None
        }),
        ..ScheduleChange::default()
    };
    let given =
        |key: &str| shown[key].as_str().map(str::trim).filter(|it| !["", "null"].contains(it));
    let first =
        || given("firstSchedTime").map(|it| it.replace(' ', "T")).ok_or("it has no first time");
    Ok(match (given("cronExpression"), given("period")) {
        (Some(cron), _) => {
            ScheduleChange { cron: Some(cron.into()), start: Some("none".into()), ..untimed }
        }
        (None, None) => ScheduleChange { at: Some(first()?), ..untimed },
        (None, Some(period)) => {
            let every =
                step(period).ok_or_else(|| format!("its period `{period}` cannot be read"))?;
            ScheduleChange { every: Some(every), start: Some(first()?), ..untimed }
        }
    })
}

/// `2 month(s)` as `2mo`.
fn step(period: &str) -> Option<String> {
    let (count, unit) = period.split_once(' ')?;
    let (_, short) = UNITS.iter().find(|(name, _)| unit.starts_with(name))?;
    Some(format!("{count}{short}"))
}

fn joined(list: &Value) -> String {
    Vec::from_iter(list.as_array().into_iter().flatten().map(as_text)).join(",")
}

/// The parameters of the request that made the schedule.
fn as_request(options: &Value, sla: &Value) -> Result<Vec<(String, String)>, String> {
    let set = OPTIONS.iter().filter(|(field, _)| !options[field].is_null());
    let mut request =
        Vec::from_iter(set.map(|(field, name)| (name.to_string(), as_text(&options[field]))));
    // The first of a name counts, so this is for a schedule that shows none.
    request.push(("concurrentOption".into(), "ignore".into()));
    for (name, from) in [("failureEmails", options), ("successEmails", options), ("slaEmails", sla)]
    {
        request.push((name.into(), joined(&from[name])));
    }
    let of_jobs = options["runtimeProperties"].as_object().into_iter().flatten();
    let of_jobs = of_jobs.map(|(job, properties)| (job.as_str(), properties));
    for (job, properties) in of_jobs.chain([(ROOT, &options["flowParameters"])]) {
        for (key, value) in properties.as_object().into_iter().flatten() {
            request.push((format!("runtimeProperty[{job}][{key}]"), as_text(value)));
        }
    }
    for (position, limit) in sla["settings"].as_array().into_iter().flatten().enumerate() {
        let minutes = as_text(&limit["duration"]).trim_end_matches('m').parse::<u32>();
        let minutes = minutes.map_err(|_| "the duration of an SLA cannot be read")?;
        let actions = joined(&limit["actions"]);
        let setting = format!(
            "{},{},{}:{},{},{}",
            limit["id"].as_str().unwrap_or_default(),
            as_text(&limit["rule"]),
            minutes / 60,
            minutes % 60,
            actions.contains("EMAIL"),
            actions.contains("KILL"),
        );
        request.push((format!("slaSettings[{position}]"), setting));
    }
    Ok(request)
}
