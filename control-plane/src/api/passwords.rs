//! Keeps passwords that are not stored as secrets from viewers.
//!
//! Oozie's and Azkaban's users write them as parameters and properties. Who may start a run needs
//! them to repeat one, and a viewer does not.

use millrace_flow::Object;
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::json::as_text;
use millrace_flow::options::RunOptions;
use millrace_flow::passwords::holds_password;
use millrace_protocol::api::Role;
use serde_json::Value;

use crate::auth::Scope;
use crate::records::RunRecord;

const HIDDEN: &str = "***";

fn may_read(scope: &Scope) -> bool {
    scope.has(Role::Operator)
}

pub fn hide(scope: &Scope, name: &str, value: &mut Value) {
    if !may_read(scope) && !telling_texts(name, value).is_empty() {
        *value = HIDDEN.into();
    }
}

pub fn params(scope: &Scope, mut params: Object) -> Object {
    params.iter_mut().for_each(|(name, value)| hide(scope, name, value));
    params
}

pub fn options(scope: &Scope, mut options: RunOptions) -> RunOptions {
    for (name, value) in options.properties.values_mut().flatten() {
        if !may_read(scope) && holds_password(name, value) {
            *value = HIDDEN.into();
        }
    }
    options
}

/// Decides which commands and items of one run a caller is shown.
pub struct Screen {
    /// Of the passwords that any job may use. `None` if the caller may read them.
    traces: Option<Vec<String>>,
    /// A rerun replaced the definition, and with it what is known of earlier attempts' passwords.
    is_revised: bool,
}

impl Screen {
    pub fn new(scope: &Scope, run: &RunRecord, graph: &Graph) -> Self {
        let traces = || {
            let params = run.facts.params.iter();
            let params = params.flat_map(|(name, value)| telling_texts(name, value));
            let inherited = graph.flow().scopes.iter().map(|scope| &scope.values);
            let properties = inherited.chain(run.options.properties.values()).flatten();
            let properties = properties.filter(|(name, value)| holds_password(name, value));
            let texts = params.chain(properties.map(|(_, value)| value.clone()));
            texts.map(|text| trace(&text).to_owned()).collect()
        };
        Self { traces: (!may_read(scope)).then(traces), is_revised: run.definition.is_some() }
    }

    pub fn command(&self, graph: &Graph, job: JobIndex, command: String) -> String {
        if self.hides(graph, job, &command) { HIDDEN.into() } else { command }
    }

    pub fn item(&self, graph: &Graph, job: JobIndex, item: Value) -> Value {
        if self.hides(graph, job, &as_text(&item)) { HIDDEN.into() } else { item }
    }

    fn hides(&self, graph: &Graph, job: JobIndex, text: &str) -> bool {
        let Some(shared) = &self.traces else { return false };
        let with_groups = std::iter::successors(Some(graph.job(job)), |job| {
            Some(graph.job(graph.find(job.member_of.as_ref()?)?))
        });
        let own = with_groups.flat_map(|job| &job.properties);
        let own = own.filter(|(name, value)| holds_password(name, value));
        let mut traces = shared.iter().map(String::as_str).chain(own.map(|(_, it)| trace(it)));
        self.is_revised || holds_password("", text) || traces.any(|it| text.contains(it))
    }
}

/// A parameter's texts if it holds a password, else none. In a list, an option and its value are apart.
fn telling_texts(name: &str, value: &Value) -> Vec<String> {
    let mut texts = match value {
        Value::Null | Value::Bool(_) => Vec::new(),
        Value::Array(values) => values.iter().map(as_text).collect(),
        value => vec![as_text(value)],
    };
    texts.retain(|text| !text.is_empty());
    if holds_password(name, &texts.join(" ")) { texts } else { Vec::new() }
}

/// The part of a password that is in a command however the rest was quoted or split.
fn trace(text: &str) -> &str {
    text.split(|it: char| !it.is_alphanumeric()).max_by_key(|word| word.len()).unwrap_or(text)
}
