//! Keeps passwords that are not stored as secrets from viewers.
//!
//! Oozie's and Azkaban's users write them as parameters and properties. Who may start a run needs
//! them to repeat one, and a viewer does not.

use millrace_flow::Object;
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::json::as_text;
use millrace_flow::options::RunOptions;
use millrace_flow::passwords::{HIDDEN, Passwords, holds_password};
use millrace_protocol::api::Role;
use serde_json::Value;

use crate::auth::Scope;
use crate::records::RunRecord;

fn may_read(scope: &Scope) -> bool {
    scope.has(Role::Operator)
}

pub fn hide(scope: &Scope, name: &str, value: &mut Value) {
    if !may_read(scope) && !Passwords::in_value(name, value).is_empty() {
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
    /// `None` if the caller may read them.
    passwords: Option<Passwords>,
    /// A rerun replaced the definition, and with it what is known of earlier attempts' passwords.
    is_revised: bool,
}

impl Screen {
    pub fn new(scope: &Scope, run: &RunRecord, graph: &Graph) -> Self {
        Self {
            passwords: (!may_read(scope))
                .then(|| Passwords::of_run(graph, &run.facts, &run.options)),
            is_revised: run.definition.is_some(),
        }
    }

    pub fn command(
        &self,
        graph: &Graph,
        job: JobIndex,
        item: Option<&Value>,
        command: String,
    ) -> String {
        if self.hides(graph, job, item, &command) { HIDDEN.into() } else { command }
    }

    pub fn item(&self, graph: &Graph, job: JobIndex, item: Value) -> Value {
        if self.hides(graph, job, Some(&item), &as_text(&item)) { HIDDEN.into() } else { item }
    }

    fn hides(&self, graph: &Graph, job: JobIndex, item: Option<&Value>, text: &str) -> bool {
        self.passwords.as_ref().is_some_and(|shared| {
            self.is_revised
                || holds_password("", text)
                || shared.are_in(text)
                || Passwords::of_job(graph, job, item).are_in(text)
        })
    }
}
