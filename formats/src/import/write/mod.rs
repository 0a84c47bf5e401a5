//! A flow in the native dialect as the YAML that a person would have written.
//!
//! The model is taken apart with no `..`, so a new field does not compile until it is either
//! written or reported as a [`Loss`].

mod defaults;
mod job;
mod yaml;

use std::fmt;

use jiff::Timestamp;
use millrace_flow::dating::Deadline;
use millrace_flow::model::{Dialect, Notify, Schedule, StartOn, is_default};
use millrace_flow::params::Param;
use millrace_flow::{Flow, Object, RunState, time};
use serde::Serialize;
use serde_json::{Value, json};

use crate::JobTypes;

#[derive(Debug)]
pub struct Written {
    pub text: String,
    pub losses: Vec<Loss>,
}

/// Something of the model that the text does not say.
#[derive(Debug, PartialEq, Eq)]
pub struct Loss {
    pub job: Option<String>,
    pub message: String,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.job {
            Some(job) => write!(f, "job `{job}`: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// Names each of these things that is there.
fn lost(job: Option<&str>, things: &[(bool, &str)]) -> Vec<Loss> {
    let loss = |(_, what): &(bool, &str)| Loss {
        job: job.map(str::to_owned),
        message: format!("a flow file cannot express {what}, so that is left out"),
    };
    things.iter().filter(|(is_there, _)| *is_there).map(loss).collect()
}

/// A map of our own keys.
#[derive(Default)]
struct Keys(Object);

impl Keys {
    /// The default is left out.
    fn put<T: Serialize + Default + PartialEq>(&mut self, key: &str, value: &T) {
        if !is_default(value) {
            self.0.insert(key.to_owned(), json!(value));
        }
    }

    fn put_if(&mut self, holds: bool, key: &str, value: impl Serialize) {
        self.put(key, &holds.then(|| json!(value)));
    }

    fn put_alerts(&mut self, deadline: Option<Deadline>, notify: &Notify) {
        let deadline = deadline.map(|deadline| match deadline {
            Deadline::At(time) if time.second() == 0 => time.strftime("%H:%M").to_string(),
            Deadline::At(time) => time.to_string(),
            Deadline::After(delay) => duration(delay),
        });
        self.put("deadline", &deadline);
        self.put("notify", notify);
    }
}

fn duration(duration: jiff::SignedDuration) -> String {
    time::show_duration(duration).replace(' ', "")
}

/// `types` tells which jobs wait, since those have other defaults.
pub fn write(flow: &Flow, types: &dyn JobTypes) -> Written {
    let Flow {
        name: _,
        description,
        owner,
        runbook,
        pool,
        pool_param,
        timezone,
        params,
        open_params,
        schedules,
        max_active_runs,
        overlap,
        priority,
        max_parallel,
        max_parallel_param,
        calendar,
        period,
        date_offset,
        start_on,
        visible_to,
        deadline,
        notify,
        notify_early,
        dialect,
        after_failure,
        result,
        scopes,
        is_edited: _,
        isolated,
        jobs,
    } = flow;
    let mut losses = lost(
        None,
        &[
            (*dialect != Dialect::Native, "text in another dialect than `{{ }}`"),
            (!scopes.is_empty(), "inherited properties"),
            (pool_param.is_some(), "a parameter that names the pool"),
            (max_parallel_param.is_some(), "a parameter that replaces `max_parallel`"),
        ],
    );
    losses.extend(calendar.iter().map(|calendar| Loss {
        job: None,
        message: format!("the days of its calendar need a file {}.calendar.yaml", calendar.name),
    }));

    let mut keys = Keys::default();
    keys.put("description", description);
    keys.put("owner", owner);
    keys.put("runbook", runbook);
    keys.put("pool", pool);
    // Without the key, a flow with schedules has the first one's zone.
    let zone = timezone.as_deref().unwrap_or("UTC");
    let is_all_utc = zone == "UTC" && schedules.iter().all(|it| it.timezone == "UTC");
    keys.put_if(!is_all_utc || timezone.is_some() && schedules.is_empty(), "timezone", zone);
    let is_alone = schedules.len() == 1;
    let schedules = Vec::from_iter(schedules.iter().map(|it| schedule(it, zone, is_alone)));
    match &schedules[..] {
        [only] => keys.put("schedule", only),
        _ => keys.put("schedule", &schedules),
    }
    keys.put("calendar", &calendar.as_ref().map(|calendar| &calendar.name));
    keys.put("period", period);
    keys.put("date_offset", date_offset);
    keys.put("start_on", &Vec::from_iter(start_on.iter().map(cause)));
    keys.put("max_active_runs", max_active_runs);
    keys.put_if(*max_active_runs == Some(Flow::UNLIMITED), "max_active_runs", "unlimited");
    keys.put("overlap", overlap);
    keys.put("max_parallel", max_parallel);
    keys.put("priority", priority);
    keys.put("after_failure", after_failure);
    keys.put("result", result);
    keys.put_if(*isolated, "workspace", "isolated");
    keys.put("visible_to", visible_to);
    keys.put_alerts(*deadline, notify);
    keys.put("notify_early", notify_early);
    keys.put(
        "params",
        &Object::from_iter(params.iter().map(|(name, it)| (name.clone(), param(it)))),
    );
    keys.put("open_params", open_params);

    let mut drafts = Vec::from_iter(jobs.iter().map(|it| job::draft(it, types, &mut losses)));
    keys.put("defaults", &defaults::take_policy(&mut drafts));
    keys.put("env", &defaults::take_env(&mut drafts));
    keys.put("jobs", &job::nest(drafts));
    Written { text: yaml::document(&keys.0), losses }
}

fn schedule(schedule: &Schedule, flow_zone: &str, is_alone: bool) -> Value {
    let Schedule { name, cron, every, timezone, params, start, end, catchup } = schedule;
    let shown = |instant: &Option<Timestamp>| {
        let zone = time::zone(timezone).unwrap_or(jiff::tz::TimeZone::UTC);
        instant.map(|instant| time::show_instant(instant, &zone))
    };
    let mut keys = Keys::default();
    keys.put_if(!is_alone || name != "default", "name", name);
    keys.put("cron", cron);
    keys.put("every", every);
    keys.put(if cron.is_empty() && every.is_none() { "at" } else { "start" }, &shown(start));
    keys.put("end", &shown(end));
    keys.put_if(timezone != flow_zone, "timezone", timezone);
    keys.put("catchup", catchup);
    keys.put("params", params);
    if keys.0.len() == 1 && !cron.is_empty() { json!(cron) } else { keys.0.into() }
}

fn cause(cause: &StartOn) -> Object {
    let mut keys = Keys::default();
    let params = match cause {
        StartOn::Flow { flow, state, params } => {
            keys.put("flow", &flow.to_string());
            keys.put_if(*state != RunState::Succeeded, "state", state);
            params
        }
        StartOn::Webhook { name, secret, params } => {
            keys.put("webhook", name);
            keys.put("secret", secret);
            params
        }
    };
    keys.put("params", params);
    keys.0
}

fn param(Param { kind, default, description, pattern, choices }: &Param) -> Value {
    let mut keys = Keys::default();
    keys.put("type", kind);
    keys.put("default", default);
    keys.put("pattern", pattern);
    keys.put("enum", choices);
    keys.put("description", description);
    keys.put_if(keys.0.is_empty(), "type", kind);
    keys.0.into()
}
