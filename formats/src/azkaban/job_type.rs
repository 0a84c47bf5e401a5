//! Maps Azkaban's job types onto plugins.

use std::collections::HashSet;

use millrace_flow::model::RunAs;
use millrace_flow::properties::{JOB_ID, Lookup, RUN_AS, TYPE_KEY, Type, WORKING_DIR};
use millrace_flow::{Job, Object};
use serde_json::{Value, json};

use super::callbacks;
use super::source::{EMBEDDED, Node, Source};
use crate::{JobTypes, Report};

/// The property that holds a command job's first command line.
pub const COMMAND: &str = "command";

/// What these say is for the scheduler, so a plugin's schema need not allow them.
pub const SCHEDULING_KEYS: [&str; 11] = [
    "type",
    "dependencies",
    "condition",
    "root.node",
    "retries",
    "retry.backoff",
    "job.succeed.on.failure",
    "failure.emails",
    "success.emails",
    "notify.emails",
    "user.to.proxy",
];

#[derive(PartialEq)]
pub enum Kind {
    Embedded,
    Noop,
    /// One of Azkaban's own, which a bundled type runs.
    Known(Type),
    /// A site's own.
    Private,
}

impl Kind {
    pub fn of(node: &Node) -> Self {
        match node.job_type.value.as_str() {
            EMBEDDED => Self::Embedded,
            "noop" => Self::Noop,
            name => Type::named(name).map_or(Self::Private, Self::Known),
        }
    }
}

/// 0 for `command`, and N for `command.N`.
pub fn command_number(key: &str) -> Option<u32> {
    match key.strip_prefix(COMMAND)? {
        "" => Some(0),
        rest => rest.strip_prefix('.')?.parse().ok(),
    }
}

/// Sets the job's type and what its plugin is given.
pub fn apply(node: &Node, types: &dyn JobTypes, job: &mut Job) {
    job.job_type = node.job_type.value.clone();
    match Kind::of(node) {
        Kind::Embedded => return job.is_group = true,
        Kind::Noop => return,
        Kind::Known(known) => {
            let written = std::mem::replace(&mut job.job_type, known.bundled().into());
            job.written_type = Some(written).filter(|written| *written != job.job_type);
            job.with.insert(TYPE_KEY.into(), json!(known));
        }
        Kind::Private => {
            let schema = types.find(&job.job_type).map_or(&Value::Null, |found| &found.schema);
            job.with = private_settings(node, schema);
        }
    }
    job.env.insert("JOB_NAME".into(), format!("${{{JOB_ID}}}"));
    job.run_as = Some(RunAs { user: format!("${{{RUN_AS}}}"), only_where_mapped: true });
}

/// The job's own properties, and those that its type declares from wherever they come.
fn private_settings(node: &Node, schema: &Value) -> Object {
    let is_for_plugin = |key: &&String| {
        !SCHEDULING_KEYS.contains(&key.as_str()) && !key.starts_with(callbacks::PREFIX)
    };
    let own = node.own.keys().filter(is_for_plugin);
    let mut with: Object = own.map(|key| (key.clone(), Lookup::One(key.clone()).into())).collect();
    for (key, declared) in schema["properties"].as_object().into_iter().flatten() {
        let mut names = vec![key.clone(), key.replace('_', "."), key.replace('_', "-")];
        names.dedup();
        names.extend((key == "cwd").then(|| WORKING_DIR.to_owned()));
        let takes_all = key == "properties" && declared["type"] == "object";
        let lookup = if takes_all { Lookup::All {} } else { Lookup::FirstOf(names) };
        with.insert(key.clone(), lookup.into());
    }
    with
}

/// Once a type. As in Azkaban, a type that cannot run does not stop the project from loading.
pub fn warn(source: &Source, types: &dyn JobTypes, report: &mut Report) {
    let mut seen = HashSet::from([""]);
    for node in source.nodes.iter().filter(|node| seen.insert(&node.job_type.value)) {
        if let (Kind::Private, Err(message)) = (Kind::of(node), types.find(&node.job_type.value)) {
            node.job_type.place.warning(report, message);
        }
    }
}
