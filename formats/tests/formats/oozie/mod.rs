//! Oozie applications.

mod actions;
mod coordinators;
mod corpus;
mod expressions;
mod mistakes;
mod tokens;

use std::sync::Arc;

use jiff::Timestamp;
use millrace_flow::context::RunFacts;
use millrace_flow::graph::Graph;
use millrace_flow::ticks::Ticks;
use millrace_flow::{Flow, Object, params, template};
use millrace_formats::Project;
use serde_json::Value;

use crate::support::project;

fn workflow(start: &str, nodes: &str) -> String {
    format!(
        "<workflow-app xmlns='uri:oozie:workflow:0.5' name='wf'><start to='{start}'/>\n{nodes}\n\
         <kill name='fail'><message>m</message></kill><end name='end'/></workflow-app>"
    )
}

/// A workflow whose one action is `a`, on its second line.
fn one_action(body: &str) -> String {
    workflow("a", &format!("<action name='a'>{body}<ok to='end'/><error to='fail'/></action>"))
}

#[track_caller]
fn sound<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Project {
    let project = project(files);
    assert!(!project.has_errors(), "{:#?}", project.diagnostics);
    project
}

/// A job's `with` in a run for `date`.
fn rendered(flow: &Flow, job: &str, date: &str) -> Result<Value, String> {
    let graph = Graph::new(flow.clone()).unwrap();
    let facts = RunFacts {
        params: params::resolve(flow, &Object::new()).unwrap(),
        logical_date: date.parse().unwrap(),
        timezone: flow.timezone.clone().unwrap_or_default(),
        ..RunFacts::default()
    };
    let job = graph.find(job).unwrap();
    let with = template::fill(&graph.job(job).with, &graph.preview_context(job, Arc::new(facts))).0;
    with.map(Value::from).map_err(|error| error.0)
}

/// Up to five, as Oozie writes them.
fn nominal_times(flow: &Flow, after: Timestamp) -> Vec<String> {
    let ticks = Ticks::new(&flow.schedules[0], None).unwrap();
    let all = std::iter::successors(ticks.next_after(after), |tick| ticks.next_after(*tick));
    all.take(5).map(|tick| tick.strftime("%Y-%m-%dT%H:%MZ").to_string()).collect()
}
