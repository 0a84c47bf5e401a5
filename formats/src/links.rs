//! Checks what the flows of one project say about each other. A flow that is named with its
//! project may be anywhere, so the server checks those.

use std::collections::{BTreeMap, HashMap, HashSet};

use millrace_flow::links::{FlowName, LinkKind};
use millrace_flow::model::StartOn;
use millrace_flow::template::is_template;
use millrace_flow::{Flow, Job, Object};
use serde_json::Value;

use crate::Report;
use crate::graph::{self, Vertex};
use crate::native::check_given_params;
use crate::places::{Place, Places};

/// A flow's mention of another, in `start_on` or else by a job.
struct Link<'a> {
    name: FlowName,
    kind: LinkKind,
    job: Option<&'a Job>,
    place: Place,
}

/// A flow, with the names that others may use.
struct Target<'a> {
    flow: &'a Flow,
    jobs: HashSet<&'a str>,
}

pub(crate) fn check(flows: &[Flow], places: &Places, report: &mut Report) {
    let by_name: BTreeMap<&str, &Flow> = flows.iter().map(|flow| (&*flow.name, flow)).collect();
    let mut targets = HashMap::new();
    let mut vertices = Vec::new();
    for (&name, &flow) in &by_name {
        let file = places.flows.get(name).map_or("", |places| &places.file);
        let mut needs = BTreeMap::new();
        for link in links(flow, places) {
            let other = link.name.to_string();
            let Some((&other, &linked)) = by_name.get_key_value(&*other) else {
                if !other.contains('/') && !places.flows.contains_key(&other) {
                    let mut hint = report.suggestion(&other, by_name.keys().copied());
                    if hint.is_empty() {
                        hint = "; name another project's as PROJECT/FLOW".to_owned();
                    }
                    link.place.error(report, format!("this project has no flow `{other}`{hint}"));
                }
                continue;
            };
            if matches!(link.kind, LinkKind::StartsOn | LinkKind::Waits) {
                needs.entry(other).or_insert(if *link.place.file == *file {
                    link.place.line
                } else {
                    1
                });
            }
            if let Some(job) = link.job
                && places.flows.get(other).is_none_or(|places| places.is_sound)
            {
                let target = targets.entry(other).or_insert_with(|| Target {
                    flow: linked,
                    jobs: linked.jobs.iter().map(|job| &*job.name).collect(),
                });
                check_arguments(job, &link, target, report);
            }
        }
        vertices.push(Vertex { name, file, needs: needs.into_iter().collect() });
    }
    graph::check(&vertices, report);
}

fn links<'a>(flow: &'a Flow, places: &Places) -> Vec<Link<'a>> {
    let Some(places) = places.flows.get(&flow.name) else { return Vec::new() };
    let starts = flow.start_on.iter().zip(&places.start_on).filter_map(|(cause, place)| {
        let StartOn::Flow { flow, .. } = cause else { return None };
        Some(Link { name: flow.clone(), kind: LinkKind::StartsOn, job: None, place: place.clone() })
    });
    let jobs = flow.jobs.iter().filter_map(|job| {
        let (name, kind) = job.linked_flow()?;
        let place = Place { file: places.file.as_str().into(), line: *places.jobs.get(&job.name)? };
        Some(Link { name, kind, job: Some(job), place })
    });
    starts.chain(jobs).collect()
}

fn check_arguments(job: &Job, link: &Link<'_>, target: &Target<'_>, report: &mut Report) {
    let flow = target.flow;
    if link.kind == LinkKind::Calls {
        let none = Value::Object(Object::new());
        // A template may give the whole map.
        let Some(given) = job.with.get("params").unwrap_or(&none).as_object() else { return };
        for mistake in check_given_params(flow, given) {
            link.place
                .error(report, format!("`{}` runs flow `{}`: {mistake}", job.name, flow.name));
        }
    } else if let Some(name) = job.with.get("job").and_then(Value::as_str)
        && !is_template(name)
        && !target.jobs.contains(name)
    {
        let hint = report.suggestion(name, flow.jobs.iter().map(|job| &*job.name));
        link.place.error(report, format!("flow `{}` has no job `{name}`{hint}", flow.name));
    }
}
