//! Run options, as `executeFlow` and schedules take them and as they are shown again.

use std::collections::{BTreeMap, HashSet};

use millrace_flow::Object;
use millrace_flow::json::as_text;
use millrace_flow::model::{AfterFailure, Occasion};
use millrace_flow::options::{Concurrency, RunOptions};
use millrace_protocol::api::{Flow, FlowJob};
use serde_json::{Value, json};

use crate::execution::Execution;
use crate::graph::{READ_AT_UPLOAD, Shape, needs_upload, short};
use crate::params::Params;
use crate::refusal::{Result, refuse};
use crate::sla;
use crate::wire::merged;

pub const POOL: &str = "useExecutor";
const PRIORITY: &str = "flowPriority";
const USUAL_PRIORITY: i32 = 5;
/// Stands for the flow itself among the keys of `runtimeProperty`.
pub const ROOT: &str = "ROOT";
/// Each as a request names it, and as a schedule shows it.
const FAILURE_ACTIONS: [(AfterFailure, &str, &str); 3] = [
    (AfterFailure::FinishRunning, "finishCurrent", "FINISH_CURRENTLY_RUNNING"),
    (AfterFailure::Continue, "finishPossible", "FINISH_ALL_POSSIBLE"),
    (AfterFailure::CancelAll, "cancelImmediately", "CANCEL_ALL"),
];
const PIPELINE_LEVELS: [Concurrency; 3] =
    [Concurrency::BehindJob, Concurrency::BehindNextJobs, Concurrency::BehindRun];

/// The run's parameters and options.
pub fn read(params: &Params, flow: &Flow) -> Result<(Object, RunOptions)> {
    let mut options = RunOptions {
        skip: disabled(params, flow)?,
        after_failure: params.get("failureAction").and_then(failure_action),
        overlap: Some(overlap(params)?),
        notify_early: Some(!params.has("notifyFailureFirst") || params.flag("notifyFailureFirst")),
        deadlines: sla::read(params, "slaSettings")?,
        ..RunOptions::default()
    };
    let lists: [(_, &[_]); 2] = [
        ("failureEmails", &[Occasion::Failed, Occasion::Cancelled]),
        ("successEmails", &[Occasion::Succeeded]),
    ];
    for (list, occasions) in lists.iter().filter(|it| params.flag(&format!("{}Override", it.0))) {
        let targets = targets(params, list)?;
        options.notify.extend(occasions.iter().map(|occasion| (*occasion, targets.clone())));
    }
    let mut given = Object::new();
    given.extend(params.group("flowOverride").map(|(key, value)| (key.into(), value.into())));
    if !given.is_empty() && params.group("runtimeProperty").next().is_some() {
        return Err(refuse("Give flowOverride or runtimeProperty, not both."));
    }
    for (keys, value) in params.group("runtimeProperty") {
        match keys.split_once("][") {
            Some((ROOT, key)) => drop(given.insert(key.into(), value.into())),
            Some((_, key)) if READ_AT_UPLOAD.contains(&key) => return Err(needs_upload(key)),
            Some((job, key)) => {
                options.properties.entry(job.into()).or_default().insert(key.into(), value.into());
            }
            None => return Err(refuse("Write runtimeProperty[ROOT or a job][key].")),
        }
    }
    if let Some(text) = given.get(PRIORITY).and_then(Value::as_str).filter(|it| !it.is_empty()) {
        let priority = text.trim().parse::<i32>();
        let priority =
            priority.map_err(|_| refuse(format!("{PRIORITY} must be a whole number.")))?;
        options.priority = Some(priority.saturating_sub(USUAL_PRIORITY));
    }
    Ok((given, options))
}

/// As in Azkaban, any other name is the same as none.
fn failure_action(name: &str) -> Option<AfterFailure> {
    let found = FAILURE_ACTIONS.iter().find(|(_, asked, shown)| name == *asked || name == *shown);
    found.map(|(action, ..)| *action)
}

fn overlap(params: &Params) -> Result<Concurrency> {
    match params.get("concurrentOption") {
        None | Some("skip") => Ok(Concurrency::Skip),
        Some("pipeline") => {
            let level = params.number::<usize>("pipelineLevel")?.wrapping_sub(1);
            PIPELINE_LEVELS.get(level).copied().ok_or_else(|| refuse("pipelineLevel is 1, 2 or 3."))
        }
        Some(_) => Ok(Concurrency::Parallel),
    }
}

fn disabled(params: &Params, flow: &Flow) -> Result<Vec<String>> {
    fn names(list: &Value, prefix: &str) -> Vec<String> {
        let of_entry = |entry: &Value| {
            // A schedule of Azkaban 4 shows each entry as an object with a `name`.
            let name = [&entry["id"], &entry["name"], entry].into_iter().find_map(Value::as_str);
            let name = name.map_or_else(|| entry.to_string(), str::to_owned);
            match &entry["children"] {
                Value::Null => vec![format!("{prefix}{name}")],
                children => names(children, &format!("{prefix}{name}:")),
            }
        };
        list.as_array().into_iter().flatten().flat_map(of_entry).collect()
    }
    let list = serde_json::from_str(params.get("disabled").unwrap_or("[]")).ok();
    let list = list
        .filter(|it: &Value| it.is_array() || it.is_null())
        .ok_or_else(|| refuse("disabled must be a JSON list."))?;
    let named = HashSet::<String>::from_iter(names(&list, ""));
    Ok(flow
        .jobs
        .iter()
        .map(|job| &job.name)
        .filter(|name| named.contains(*name))
        .cloned()
        .collect())
}

/// A parameter's addresses, as targets of one message each.
pub fn targets(params: &Params, name: &str) -> Result<Vec<String>> {
    let list = params.get(name).unwrap_or_default();
    let all = list.split(|c: char| c == ',' || c == ';' || c.is_whitespace());
    let all = Vec::from_iter(all.filter(|address| !address.is_empty()));
    match all.iter().find(|address| !address.contains('@')) {
        Some(other) => Err(refuse(format!("{name}: '{other}' is not a mail address."))),
        None => Ok(all.chunks(10).map(|some| some.join(",")).collect()),
    }
}

pub fn addresses(targets: Option<&Vec<String>>) -> Vec<&str> {
    let all = targets.into_iter().flatten().flat_map(|target| target.split(','));
    all.map(str::trim).filter(|target| target.contains('@')).collect()
}

fn nested<'a>(shape: &Shape<'a>, group: Option<&'a str>, skip: &HashSet<&String>) -> Vec<Value> {
    let entry = |&job: &&'a FlowJob| {
        let id = short(job, &job.name);
        match nested(shape, Some(&job.name), skip) {
            _ if skip.contains(&job.name) => Some(json!(id)),
            children if children.is_empty() => None,
            children => Some(json!({ "id": id, "children": children })),
        }
    };
    shape.members(group).iter().filter_map(entry).collect()
}

/// What an execution and a schedule both show, under names that differ.
struct Shown {
    params: BTreeMap<String, String>,
    action: (AfterFailure, &'static str, &'static str),
    overlap: &'static str,
    disabled: Vec<Value>,
    /// Whether the lists for failure and for success are the request's own.
    overrides: [bool; 2],
    /// The fields whose names are the same.
    common: Value,
}

impl Shown {
    fn of(flow: &Flow, params: &Object, options: &RunOptions) -> Self {
        let params = BTreeMap::from_iter(params.iter().map(|(key, it)| (key.clone(), as_text(it))));
        let action = options.after_failure.unwrap_or(flow.after_failure);
        let level = PIPELINE_LEVELS.iter().position(|level| Some(*level) == options.overlap);
        let mail =
            |occasion| addresses(options.notify.get(&occasion).or(flow.notify.get(&occasion)));
        let of_root = Some((ROOT, &params)).filter(|_| !params.is_empty());
        let properties = options.properties.iter().map(|(job, own)| (&**job, own)).chain(of_root);
        Self {
            action: *FAILURE_ACTIONS
                .iter()
                .find(|it| it.0 == action)
                .unwrap_or(&FAILURE_ACTIONS[0]),
            overlap: match options.overlap {
                Some(Concurrency::Skip) => "skip",
                _ if level.is_some() => "pipeline",
                _ => "ignore",
            },
            disabled: nested(&Shape::of(flow), None, &options.skip.iter().collect()),
            overrides: [Occasion::Failed, Occasion::Succeeded]
                .map(|it| options.notify.contains_key(&it)),
            common: json!({
                "runtimeProperties": BTreeMap::from_iter(properties),
                "pipelineLevel": level.map(|level| level + 1), "queueLevel": 0,
                "failureEmails": mail(Occasion::Failed), "successEmails": mail(Occasion::Succeeded),
            }),
            params,
        }
    }
}

pub fn of_execution(execution: &Execution) -> Value {
    let Execution { run, flow, .. } = execution;
    let Shown { mut params, action, overlap, disabled, overrides, common } =
        Shown::of(flow, &run.params, &run.options);
    if let Some(pool) =
        flow.pool.as_ref().filter(|_| flow.pool_param.is_some()).or(run.pool.as_ref())
    {
        params.entry(POOL.into()).or_insert_with(|| pool.clone());
    }
    let own = json!({
        "flowParam": params, "failureAction": action.1, "concurrentOptions": overlap,
        "pipelineExecution": run.follows, "disabled": disabled, "nodeStatus": execution.statuses(),
        "failureEmailsOverride": overrides[0], "successEmailsOverride": overrides[1],
        "notifyFailureFirst": run.options.notify_early.unwrap_or(flow.notify_early),
        "notifyFailureLast": true,
    });
    merged(own, common)
}

pub fn of_schedule(flow: &Flow, params: &Object, options: &RunOptions) -> Value {
    let Shown { params, action, overlap, disabled, overrides, common } =
        Shown::of(flow, params, options);
    let own = json!({
        "flowParameters": params, "failureAction": action.2, "concurrentOption": overlap,
        "pipelineExecutionId": null, "disabledJobs": disabled,
        "failureEmailsOverridden": overrides[0], "successEmailsOverridden": overrides[1],
        "failureActionOverridden": options.after_failure.is_some(),
        "notifyOnFirstFailure": options.notify_early.unwrap_or(flow.notify_early),
        "notifyOnLastFailure": true,
        "mailCreator": "default", "memoryCheck": true,
        "slaOptions": sla::as_options(&flow.name, &options.deadlines),
    });
    merged(own, common)
}
