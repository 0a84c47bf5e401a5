//! Keeps passwords that are not stored as secrets from viewers.
//!
//! Oozie's and Azkaban's users write them as parameters and properties. Who may start a run needs
//! them to repeat one, and a viewer does not.

use millrace_flow::Object;
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::options::RunOptions;
use millrace_formats::import::text::holds_password;
use millrace_protocol::api::Role;
use serde_json::Value;

use crate::auth::Scope;
use crate::records::RunRecord;

const HIDDEN: &str = "***";

fn may_read(scope: &Scope) -> bool {
    scope.has(Role::Operator)
}

pub fn hide(scope: &Scope, name: &str, value: &mut Value) {
    if !may_read(scope) && value.as_str().is_some_and(|it| holds_password(name, it)) {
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

/// Decides which commands of one run a caller is shown.
pub struct Commands {
    /// Of the passwords that any job may use. `None` if the caller may read them.
    traces: Option<Vec<String>>,
}

impl Commands {
    pub fn new(scope: &Scope, run: &RunRecord, graph: &Graph) -> Self {
        let traces = || {
            let params = run.facts.params.iter();
            let params = params.filter_map(|(name, value)| trace(name, value.as_str()?));
            let inherited = graph.flow().scopes.iter().map(|scope| &scope.values);
            let properties = inherited.chain(run.options.properties.values()).flatten();
            let properties = properties.filter_map(|(name, value)| trace(name, value));
            params.chain(properties).map(str::to_owned).collect()
        };
        Self { traces: (!may_read(scope)).then(traces) }
    }

    pub fn shown(&self, graph: &Graph, job: JobIndex, command: String) -> String {
        let Some(shared) = &self.traces else { return command };
        let with_groups = std::iter::successors(Some(graph.job(job)), |job| {
            Some(graph.job(graph.find(job.member_of.as_ref()?)?))
        });
        let own = with_groups.flat_map(|job| &job.properties);
        let own = own.filter_map(|(name, value)| trace(name, value));
        let mut traces = shared.iter().map(String::as_str).chain(own);
        let shows_one = holds_password("", &command) || traces.any(|it| command.contains(it));
        if shows_one { HIDDEN.into() } else { command }
    }
}

/// The part of a password that is in a command however the rest was quoted or split.
fn trace<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let words = holds_password(name, value).then(|| value.split(|it: char| !it.is_alphanumeric()));
    words?.max_by_key(|word| word.len())
}
