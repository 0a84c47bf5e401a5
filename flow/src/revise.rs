//! The flow that a rerun uses when it is given other settings or a newer version.

use std::collections::HashMap;
use std::mem::discriminant;

use serde_json::Value;

use crate::graph::JobIndex;
use crate::json::as_text;
use crate::model::Properties;
use crate::names::suggestion;
use crate::{Flow, Job, Object, template};

const REMOVED: &str = "removed";

/// Whether it only keeps the place of a job that a newer version lacks.
pub(crate) fn is_removed(job: &Job) -> bool {
    job.is_group && job.job_type == REMOVED
}

/// `newer`, with its jobs where a run has the jobs and items called `names`, so that they keep
/// their records, attempts and logs. A name that `newer` lacks becomes a job that is skipped.
pub fn in_the_places_of(names: &[&str], newer: &Flow) -> Flow {
    let mut unplaced: HashMap<&str, &Job> =
        newer.jobs.iter().map(|job| (&*job.name, job)).collect();
    let stand_in = |name: &str| Job {
        name: name.to_owned(),
        job_type: REMOVED.into(),
        is_group: true,
        ..Job::default()
    };
    let mut jobs: Vec<Job> = names
        .iter()
        .map(|name| unplaced.remove(name).map_or_else(|| stand_in(name), Job::clone))
        .collect();
    jobs.extend(newer.jobs.iter().filter(|job| unplaced.contains_key(&*job.name)).cloned());
    Flow { jobs, ..newer.clone() }
}

/// Sets `JOB.with.KEY` or `JOB.env.NAME`. Further dots lead into maps that `with` already has.
pub fn set(flow: &mut Flow, path: &str, value: &Value) -> Result<(), String> {
    let malformed = || format!("`{path}` must be JOB.with.KEY or JOB.env.NAME");
    let split = |part| path.split_once(&format!(".{part}.")).map(|(job, key)| (job, part, key));
    let (name, part, key) = split("with").or_else(|| split("env")).ok_or_else(malformed)?;
    if key.is_empty() {
        return Err(malformed());
    }
    let Some(position) = flow.jobs.iter().position(|job| job.name == name && !is_removed(job))
    else {
        let hint = suggestion(name, flow.jobs.iter().map(|job| &*job.name));
        return Err(format!("the flow has no job `{name}`{hint}"));
    };
    let text = as_text(value);
    if value.is_string() {
        template::check(&text).map_err(|mistake| format!("`{path}`: {}", mistake.message))?;
    }
    let job = &mut flow.jobs[position];
    match part {
        _ if job.control.is_some() && key == "flow" => {
            return Err(format!("`{path}` can be changed only by a deploy"));
        }
        "env" => drop(job.env.insert(key.to_owned(), text)),
        _ => set_within(&mut job.with, key, value),
    }
    Ok(())
}

/// Replaces a job's own properties, apart from those in which its loader says where it stands.
pub fn replace_properties(
    flow: &mut Flow,
    job: JobIndex,
    mut given: Properties,
) -> Result<(), String> {
    if given.iter().any(|(key, value)| key.contains('\0') || value.contains('\0')) {
        return Err("a property may not hold a NUL character".into());
    }
    let job = &mut flow.jobs[job];
    let kept = job.properties.iter().filter(|(key, _)| crate::properties::is_bookkeeping(key));
    given.extend(kept.map(|(key, value)| (key.clone(), value.clone())));
    let before = std::mem::replace(&mut job.properties, given);
    job.replaced_properties.get_or_insert(before);
    flow.is_edited = true;
    Ok(())
}

fn set_within(map: &mut Object, key: &str, value: &Value) {
    match key.split_once('.') {
        Some((outer, inner)) if let Some(Value::Object(within)) = map.get_mut(outer) => {
            set_within(within, inner, value)
        }
        _ => drop(map.insert(key.to_owned(), as_meant(value, map.get(key)))),
    }
}

/// Text is read as JSON if that gives the kind of value that the key has now. For a new key, only a
/// list, a map or a boolean is plain enough: `1.10` may well be a version.
fn as_meant(given: &Value, present: Option<&Value>) -> Value {
    let is_meant = |read: &Value| match present {
        Some(Value::String(_)) => false,
        Some(present) if !present.is_null() => discriminant(present) == discriminant(read),
        _ => matches!(read, Value::Array(_) | Value::Object(_) | Value::Bool(_)),
    };
    let read = given.as_str().and_then(|text| serde_json::from_str(text).ok());
    read.filter(is_meant).unwrap_or_else(|| given.clone())
}
