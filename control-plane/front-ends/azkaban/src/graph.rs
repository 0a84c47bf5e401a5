//! A flow as Azkaban draws it: nested nodes, each known to its siblings by a short id.

use std::collections::{BTreeSet, HashMap};

use axum::http::StatusCode;
use millrace_flow::model::Properties;
use millrace_protocol::api::{Flow, FlowJob, JobSettings};
use serde_json::{Value, json};

use crate::params::Params;
use crate::refusal::{Refusal, Result, refuse};
use crate::wire::merged;

/// These shape the flow when its files are read, so a later change would have no effect.
pub const READ_AT_UPLOAD: [&str; 5] =
    ["type", "dependencies", "condition", "flow.name", "job.succeed.on.failure"];

pub fn needs_upload(key: &str) -> Refusal {
    refuse(format!("'{key}' can be changed only by an upload."))
}

pub struct Shape<'a> {
    pub flow: &'a Flow,
    /// Of each group, and with `None` of the flow, in the order of their names.
    members: HashMap<Option<&'a str>, Vec<&'a FlowJob>>,
}

/// `name`, as `job` and its siblings know it.
pub fn short<'a>(job: &FlowJob, name: &'a str) -> &'a str {
    let within = |group: &String| name.strip_prefix(group.as_str())?.strip_prefix(':');
    job.member_of.as_ref().and_then(within).unwrap_or(name)
}

impl<'a> Shape<'a> {
    pub fn of(flow: &'a Flow) -> Self {
        let mut members = HashMap::<_, Vec<&FlowJob>>::new();
        for job in &flow.jobs {
            members.entry(job.member_of.as_deref()).or_default().push(job);
        }
        members.values_mut().for_each(|jobs| jobs.sort_by_key(|job| &job.name));
        Self { flow, members }
    }

    pub fn members(&self, group: Option<&'a str>) -> &[&'a FlowJob] {
        self.members.get(&group).map_or(&[], Vec::as_slice)
    }

    /// A group's nodes, each with the fields that `more` gives it.
    pub fn nodes(&self, group: Option<&'a str>, more: &impl Fn(&FlowJob) -> Value) -> Vec<Value> {
        let node = |&job: &&'a FlowJob| {
            let mut node = json!({ "id": short(job, &job.name), "type": job.job_type });
            if !job.needs.is_empty() {
                node["in"] = job.needs.iter().map(|need| short(job, need)).collect();
            }
            if let Some(condition) = &job.condition {
                node["condition"] = json!(condition);
            }
            if job.is_group {
                let (flow, nodes) = (job.embeds.as_ref().unwrap_or(&job.name), Some(&*job.name));
                let inner =
                    json!({ "flowId": flow, "flow": flow, "nodes": self.nodes(nodes, more) });
                node = merged(node, inner);
            }
            merged(node, more(job))
        };
        self.members(group).iter().map(node).collect()
    }

    pub fn graph(&self) -> Value {
        json!({ "flow": self.flow.name, "nodes": self.nodes(None, &|_| json!({})) })
    }

    /// The top-level jobs, by how many jobs lead to each.
    pub fn levels(&self) -> Value {
        let mut dependents = HashMap::<&str, Vec<&str>>::new();
        let mut unplaced = HashMap::new();
        for &job in self.members(None) {
            job.needs.iter().for_each(|need| dependents.entry(need).or_default().push(&job.name));
            unplaced.insert(&*job.name, (job, job.needs.len()));
        }
        let roots = self.members(None).iter().filter(|job| job.needs.is_empty());
        let (mut placed, mut nodes) = (Vec::from_iter(roots.map(|&job| (job, 0))), Vec::new());
        while let Some(&(job, level)) = placed.get(nodes.len()) {
            let next = dependents.remove(&*job.name).unwrap_or_default();
            for name in &next {
                if let Some((next, needs)) = unplaced.get_mut(name) {
                    *needs -= 1;
                    placed.extend((*needs == 0).then_some((*next, level + 1)));
                }
            }
            nodes.push(json!({
                "id": job.name, "dependencies": job.needs, "dependents": next, "level": level,
            }));
        }
        json!({ "flowId": self.flow.name, "isLocked": false, "nodes": nodes })
    }
}

/// The part of `outer` that Flow 2.0 treats as a flow with the id `FLOW:node`.
pub fn embedded(outer: Flow, id: &str) -> Option<Flow> {
    let group = outer.jobs.iter().find(|job| job.embeds.as_deref() == Some(id))?;
    let prefix = format!("{}:", group.name);
    let inner = |name: &String| name.strip_prefix(&prefix).map(str::to_owned);
    let member = |job: FlowJob| {
        Some(FlowJob {
            name: inner(&job.name)?,
            member_of: job.member_of.as_ref().and_then(inner),
            needs: job.needs.iter().filter_map(inner).collect(),
            ..job
        })
    };
    Some(Flow {
        name: id.into(),
        jobs: outer.jobs.into_iter().filter_map(member).collect(),
        ..outer
    })
}

pub fn details(flow: &Flow) -> Value {
    json!({ "jobTypes": BTreeSet::from_iter(flow.jobs.iter().map(|job| &job.job_type)) })
}

fn find<'a>(flow: &'a Flow, name: &str) -> Result<&'a FlowJob> {
    let found = flow.jobs.iter().find(|job| job.name == name);
    found.ok_or_else(|| refuse(format!("Job {name} not found in flow {}", flow.name)))
}

fn settings(job: &FlowJob) -> Result<&JobSettings> {
    let denied = || Refusal { status: StatusCode::FORBIDDEN, ..refuse("Permission denied.") };
    job.settings.as_ref().ok_or_else(denied)
}

pub fn node_data(flow: &Flow, name: &str) -> Result<Value> {
    let job = find(flow, name)?;
    let props = &settings(job)?.properties;
    Ok(json!({ "id": job.name, "flow": flow.name, "type": job.job_type, "props": props }))
}

pub fn job_info(flow: &Flow, name: &str) -> Result<Value> {
    let job = find(flow, name)?;
    let JobSettings { properties, replaced_properties, .. } = settings(job)?;
    Ok(json!({
        "jobName": job.name, "jobType": job.job_type,
        "generalParams": replaced_properties.as_ref().unwrap_or(properties),
        "overrideParams": properties,
    }))
}

/// The properties that `setJobOverrideProperty` asks the job to have.
pub fn overridden(flow: &Flow, name: &str, params: &Params) -> Result<Properties> {
    let job = find(flow, name)?;
    let given = params.group("jobOverride").map(|(key, value)| (key.to_owned(), value.to_owned()));
    let mut given = Properties::from_iter(given);
    // Whoever may not see them is refused by the REST API, which records that.
    let Some(JobSettings { properties, .. }) = &job.settings else { return Ok(given) };
    for key in READ_AT_UPLOAD {
        let present = properties.get(key).or((key == "type").then_some(&job.job_type));
        if given.get(key).is_some_and(|new| Some(new.trim()) != present.map(|it| it.trim())) {
            return Err(needs_upload(key));
        }
        given.extend(properties.get(key).map(|value| (key.to_owned(), value.clone())));
    }
    Ok(given)
}
