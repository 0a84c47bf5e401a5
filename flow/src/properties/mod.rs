//! The properties dialect: `${name}` over layers of properties, then `$(expression)`.
//!
//! The scheduler merges the layers and the agent substitutes. Built-in properties lie under every
//! layer, so the agent adds them and they are never stored or sent.

mod built_in;
mod callback;
pub(crate) mod dates;
mod expression;
mod job_types;
mod loose;
mod operand;
mod substitute;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::built_in::{built_in_names, is_built_in};
pub use self::expression::check;
pub use self::job_types::{TYPE_KEY, Type, words};
pub(crate) use self::loose::add_filters;
use self::substitute::Resolver;
pub use self::substitute::references;
use crate::context::Context;
use crate::json::as_text;
use crate::model::{Properties, RetryPolicy};
use crate::render::{RenderError, Rendered};
use crate::{Flow, Job, Object};

/// The job's name without those of the groups around it.
pub const JOB_ID: &str = "azkaban.job.id";
/// The jobs that need this one. A loader stores it, since finding them means reading the whole flow.
pub const OUT_NODES: &str = "azkaban.job.outnodes";
/// Where in the workspace the job starts, unless [`WORKING_DIR`] is set.
pub const JOB_FOLDER: &str = "millrace.job.folder";
pub const WORKING_DIR: &str = "working.dir";
/// `user.to.proxy` if something sets it, and else blank: the submitter is seldom a Unix user.
pub const RUN_AS: &str = "millrace.job.user";
const USER_TO_PROXY: &str = "user.to.proxy";
/// A team variable whose name starts so is a property of all its jobs, under every layer.
const TEAM_DEFAULT: &str = "property.";

/// Whether a loader, and not a user, put this among a job's properties.
pub fn is_bookkeeping(key: &str) -> bool {
    key == OUT_NODES || key.starts_with("millrace.job.")
}

/// A job or one of the groups around it, with the outputs of the jobs that it directly needs.
pub struct Level<'a> {
    pub job: &'a Job,
    pub inputs: Vec<&'a Object>,
}

/// A value of `with` that is read from the properties when an attempt starts, so that a run's
/// parameters and a parent's outputs can add to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lookup {
    /// One property, whose name may be one that `${}` cannot spell.
    #[serde(rename = "$property")]
    One(String),
    /// The first of these that is set. With none, the key is left out of `with`.
    #[serde(rename = "$first")]
    FirstOf(Vec<String>),
    /// The request that the properties under `name` describe, for a job that has this status.
    #[serde(rename = "$callback")]
    Callback { name: String, status: String },
    /// The map of all properties. One that cannot be substituted stays as it was written, since
    /// nothing says that the job reads it.
    #[serde(rename = "$all")]
    All {},
}

impl From<Lookup> for Value {
    fn from(lookup: Lookup) -> Self {
        serde_json::json!(lookup)
    }
}

/// Every property that a job sees. `levels` runs from its outermost group to the job itself.
/// The result goes into [`Context::properties`]; the rest of `context` is already filled.
pub fn merge(flow: &Flow, levels: &[Level<'_>], context: &Context) -> Properties {
    let Some(Level { job, .. }) = levels.last() else { return Properties::new() };
    let mut merged = Properties::new();
    let mut next = job.inherits;
    while let Some(scope) = next.and_then(|index| flow.scopes.get(index)) {
        for (name, value) in &scope.values {
            merged.entry(name.clone()).or_insert_with(|| value.clone());
        }
        next = scope.parent.filter(|parent| Some(*parent) < next);
    }
    merged.extend(as_properties(&context.run.params));
    for level in levels {
        merged.extend(level.inputs.iter().flat_map(|outputs| as_properties(outputs)));
        merged
            .extend(level.job.properties.iter().map(|(name, value)| (name.clone(), value.clone())));
    }

    let prefix = job.member_of.as_ref().map(|group| format!("{group}:")).unwrap_or_default();
    let short = |name: &str| name.strip_prefix(&prefix).unwrap_or(name).to_owned();
    let in_nodes: Vec<String> = job.needs.iter().map(|name| short(name)).collect();
    merged.insert(JOB_ID.into(), short(&job.name));
    merged.insert("azkaban.job.attempt".into(), context.attempt.saturating_sub(1).to_string());
    merged.insert("azkaban.job.innodes".into(), in_nodes.join(","));
    merged.insert(OUT_NODES.into(), job.properties.get(OUT_NODES).cloned().unwrap_or_default());
    if job.member_of.is_some() {
        merged.insert("azkaban.flow.nested.path".into(), job.name.clone());
    }
    merged
}

/// Lays the team's default properties under the others.
pub fn add_defaults(properties: &mut Properties, vars: &BTreeMap<String, String>) {
    let defaults = vars.range(TEAM_DEFAULT.to_owned()..);
    for (name, value) in
        defaults.map_while(|(name, it)| Some((name.strip_prefix(TEAM_DEFAULT)?, it)))
    {
        if !is_built_in(name) {
            properties.entry(name.to_owned()).or_insert_with(|| value.clone());
        }
    }
}

/// Read before substitution. What is no whole number counts as 0.
pub(crate) fn retry_policy(properties: &Properties) -> RetryPolicy {
    let number = |key: &str| properties.get(key).and_then(|it| it.trim().parse().ok()).unwrap_or(0);
    let [retries, millis]: [u32; 2] = ["retries", "retry.backoff"].map(number);
    let delay = SignedDuration::from_millis(millis.into());
    RetryPolicy { retries, delay, ..RetryPolicy::default() }
}

fn as_properties(object: &Object) -> impl Iterator<Item = (String, String)> {
    object.iter().map(|(name, value)| (name.clone(), as_text(value)))
}

/// A job with an `env` also gets each `env.NAME` property in it. One without starts no process.
pub(crate) fn render(
    with: &Object,
    env: &BTreeMap<String, String>,
    context: &Context,
) -> Result<Rendered, RenderError> {
    render_with_trace(with, env, context, None).map(|(rendered, _)| rendered)
}

/// Renders as an attempt does, and names the properties that the job's type reads one by one.
pub fn render_and_trace(
    with: &Object,
    env: &BTreeMap<String, String>,
    context: &Context,
) -> Result<(Rendered, BTreeSet<String>), RenderError> {
    render_with_trace(with, env, context, Some(BTreeSet::new()))
}

fn render_with_trace(
    with: &Object,
    env: &BTreeMap<String, String>,
    context: &Context,
    trace: Option<BTreeSet<String>>,
) -> Result<(Rendered, BTreeSet<String>), RenderError> {
    let built_in = built_in::values(context)?;
    let folder = built_in::job_folder(context);
    let mut resolver =
        Resolver::new(&context.properties, &built_in, &folder, built_in::start(context)?);
    resolver.trace = trace;
    let mut rendered = Rendered::default();
    if !env.is_empty() {
        for property in context.properties.keys() {
            if let Some(name) = property.strip_prefix("env.") {
                rendered.env.insert(name.to_owned(), resolver.property(property)?);
            }
        }
    }
    for (name, text) in env {
        rendered.env.insert(name.clone(), resolver.text(text)?);
    }
    for (key, value) in with {
        match Type::deserialize(value) {
            Ok(known) if key == TYPE_KEY => known.fill(&mut resolver, &mut rendered)?,
            _ => drop(rendered.with.insert(key.clone(), render_value(value, &mut resolver)?)),
        }
    }
    rendered.with.retain(|_, value| !value.is_null());
    Ok((rendered, resolver.trace.unwrap_or_default()))
}

fn render_value(value: &Value, resolver: &mut Resolver<'_>) -> Result<Value, RenderError> {
    Ok(match value {
        Value::String(text) => resolver.text(text)?.into(),
        Value::Array(items) => {
            items.iter().map(|item| render_value(item, resolver)).collect::<Result<_, _>>()?
        }
        Value::Object(entries) => match Lookup::deserialize(value) {
            Ok(Lookup::One(name)) => resolver.property(&name)?.into(),
            Ok(Lookup::FirstOf(names)) => {
                let mut values =
                    names.iter().filter_map(|name| resolver.optional(name).transpose());
                values.next().transpose()?.into()
            }
            Ok(Lookup::Callback { name, status }) => callback::request(&name, &status, resolver)?,
            Ok(Lookup::All {}) => resolver.all()?.into_iter().collect(),
            Err(_) => entries
                .iter()
                .map(|(key, entry)| Ok((key.clone(), render_value(entry, resolver)?)))
                .collect::<Result<_, RenderError>>()?,
        },
        other => other.clone(),
    })
}
