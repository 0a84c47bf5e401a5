//! One job's keys, and the members of groups inside theirs.

use std::collections::HashMap;

use millrace_flow::model::{FailureEffect, RetryPolicy, RunAs};
use millrace_flow::{Job, Object, job_type};
use serde_json::{Value, json};

use super::{Keys, Loss, duration, lost};
use crate::JobTypes;
use crate::import::text::failing;
use crate::native::WAIT_TIMEOUT;

/// A job with all its keys, before those that it shares with others are taken out.
pub struct Draft<'a> {
    pub job: &'a Job,
    pub waits: bool,
    pub keys: Object,
}

pub fn draft<'a>(job: &'a Job, types: &dyn JobTypes, losses: &mut Vec<Loss>) -> Draft<'a> {
    let Job {
        name,
        job_type,
        // These three only tell people what the source said.
        written_type: _,
        embeds: _,
        written_condition: _,
        // It follows from the type.
        control: _,
        needs,
        is_group,
        member_of,
        with,
        for_each,
        max_parallel,
        limits,
        labels,
        priority,
        queue_timeout,
        depends_on_past,
        deadline,
        notify,
        callbacks,
        env,
        run_as,
        connection,
        pool,
        trigger,
        when,
        cancel_when_false,
        finally,
        failure,
        ends_run,
        retry: RetryPolicy { retries, delay, backoff, max_delay },
        timeout,
        skip_on_timeout,
        exit_codes,
        on_lost,
        unsupported,
        artifacts,
        properties,
        inherits,
        replaced_properties,
    } = job;
    let has_properties =
        !properties.is_empty() || inherits.is_some() || replaced_properties.is_some();
    let prefix = member_of.as_ref().map(|group| format!("{group}:")).unwrap_or_default();
    losses.extend(lost(
        Some(name),
        &[
            (!callbacks.is_empty(), "its callbacks"),
            (has_properties, "its properties"),
            (!name.starts_with(&prefix), "a member's name that does not start with its group's"),
        ],
    ));

    let (mut job_type, mut with) = (job_type.as_str(), with.clone());
    with.extend(connection.iter().map(|name| ("connection".to_owned(), json!(name))));
    if let Some(reason) = unsupported {
        let message = format!("an `assert` that fails stands in for it: {reason}");
        losses.push(Loss { job: Some(name.clone()), message });
        (job_type, with) = ("assert", failing(reason));
    }
    let manifest = job_type::control(job_type).map(|(_, it)| it).or(types.find(job_type).ok());
    let waits = !is_group && manifest.is_some_and(|manifest| manifest.waits);

    let mut keys = Keys::default();
    let needs = needs.iter().map(|need| need.strip_prefix(&prefix).unwrap_or(need));
    keys.put("needs", &Vec::from_iter(needs));
    keys.put("trigger", trigger);
    keys.put("when", when);
    keys.put_if(*cancel_when_false, "on_false", "cancel");
    keys.put("finally", finally);
    keys.put("for_each", for_each);
    keys.put("max_parallel", max_parallel);
    match (job_type == "command").then(|| with.shift_remove("run")).flatten() {
        Some(run) => keys.put("run", &run),
        None => keys.put_if(!is_group, "type", job_type),
    }
    keys.put("with", &with);
    keys.put("env", env);
    keys.put("artifacts", artifacts);
    keys.put("run_as", &run_as.as_ref().map(user));
    keys.put("pool", pool);
    keys.put("labels", labels);
    keys.put("limits", limits);
    keys.put("priority", priority);
    keys.put("retries", retries);
    keys.put_if(!delay.is_zero(), "retry_delay", duration(*delay));
    keys.put("retry_backoff", backoff);
    keys.put("max_retry_delay", &max_delay.map(duration));
    let usual = waits.then_some(WAIT_TIMEOUT);
    keys.put_if(*timeout != usual, "timeout", timeout.map_or("none".into(), duration));
    keys.put_if(*skip_on_timeout, "on_timeout", "skip");
    keys.put("queue_timeout", &queue_timeout.map(duration));
    keys.put("exit_codes", exit_codes);
    keys.put("on_lost", on_lost);
    keys.put_if(*failure == FailureEffect::Allowed, "allow_failure", true);
    keys.put_if(*failure == FailureEffect::Handled, "allow_failure", "handled");
    keys.put("ends_run", ends_run);
    keys.put("depends_on_past", depends_on_past);
    keys.put_alerts(*deadline, notify);
    Draft { job, waits, keys: keys.0 }
}

fn user(RunAs { user, only_where_mapped }: &RunAs) -> Value {
    if *only_where_mapped {
        json!({ "user": user, "only_where_mapped": true })
    } else {
        json!(user)
    }
}

pub fn nest(drafts: Vec<Draft<'_>>) -> Object {
    let mut members: HashMap<_, Vec<_>> = HashMap::new();
    for draft in drafts {
        members.entry(draft.job.member_of.as_deref()).or_default().push(draft);
    }
    members_of(None, &mut members)
}

fn members_of<'a>(
    group: Option<&'a str>,
    members: &mut HashMap<Option<&'a str>, Vec<Draft<'a>>>,
) -> Object {
    let prefix = group.map(|group| format!("{group}:")).unwrap_or_default();
    let mut jobs = Object::new();
    for Draft { job, mut keys, .. } in members.remove(&group).unwrap_or_default() {
        if job.is_group {
            keys.insert("jobs".into(), members_of(Some(&job.name), members).into());
        }
        jobs.insert(job.name.strip_prefix(&prefix).unwrap_or(&job.name).to_owned(), keys.into());
    }
    jobs
}
