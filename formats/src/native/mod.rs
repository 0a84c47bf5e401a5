//! Native projects: `NAME.flow.yaml` files and the `project.yaml` that they inherit from.

mod alerts;
mod arguments;
mod artifacts;
mod calendar;
mod control;
mod discovery;
pub(crate) mod field;
mod flow;
mod group;
mod job;
pub(crate) mod keys;
pub(crate) mod params;
pub(crate) mod policy;
mod references;
mod schedule;
pub mod schema;
mod start_on;

use std::collections::HashMap;

use millrace_flow::{Flow, names};

use crate::catalog::Catalog;
use crate::places::{FlowPlaces, Places};
use crate::yaml::{self, Node};
use crate::{Bundle, MAX_PROJECT_JOBS, Report};
use calendar::Calendars;
pub(crate) use control::FOR_AGENTS;
pub(crate) use discovery::{explain_no_flow, flow_name};
use field::{Field, Fields};
pub(crate) use group::GROUP;
pub(crate) use job::WAIT_TIMEOUT;
pub(crate) use params::check_given as check_given_params;
pub(crate) use policy::is_variable_name;

/// Aliases and inheritance multiply a file's text, so the size of files alone bounds nothing.
const MAX_EXPANDED_BYTES: usize = 512 << 20;

/// What a project's definitions have grown to so far.
#[derive(Default)]
struct Budget {
    bytes: usize,
    jobs: usize,
}

impl Budget {
    fn is_spent(&self) -> bool {
        self.bytes > MAX_EXPANDED_BYTES || self.jobs > MAX_PROJECT_JOBS
    }
}

/// What the flows of a project have in common.
struct Shared<'a> {
    inherited: Fields<'a>,
    calendars: Calendars,
}

/// Each flow with the file that defines it.
pub(crate) fn load(
    bundle: &mut Bundle,
    catalog: &mut Catalog<'_>,
    places: &mut Places,
    report: &mut Report,
) -> Vec<(Flow, String)> {
    let files = discovery::named_files(bundle, "flow");
    if files.is_empty() {
        return Vec::new();
    }
    let settings = discovery::settings_file(bundle, report)
        .and_then(|file| Some((file, read(bundle, file, report)?)));
    let inherited = settings.as_ref().map(|(file, root)| Field::root(file, root));
    let inherited = inherited.map(|root| root.fields(&keys::PROJECT, report)).unwrap_or_default();
    let inherited_bytes = settings.as_ref().map_or(0, |(_, root)| root.weight());
    let shared = Shared { inherited, calendars: Calendars::read(bundle, places, report) };

    let mut budget = Budget::default();
    let mut first_files = HashMap::new();
    let mut flows = Vec::new();
    for (name, file) in &files {
        if let Err(message) = names::check("flow", name) {
            report.error(file, 1, format!("{message}; rename the file"));
        }
        if let Some(first) = first_files.insert(name, file) {
            report.error(file, 1, format!("flow `{name}` is also defined by {first}; rename one"));
        }
        let errors_before = report.error_count();
        let mut own_places = FlowPlaces { file: file.clone(), ..FlowPlaces::default() };
        if let Some(root) = read(bundle, file, report) {
            budget.bytes += root.weight() + inherited_bytes;
            let root = Field::root(file, &root);
            let flow =
                flow::read(name, root, &shared, catalog, &mut budget, &mut own_places, report);
            flows.push((flow, file.clone()));
        }
        own_places.is_sound = report.error_count() == errors_before;
        places.flows.insert(name.clone(), own_places);
        if budget.is_spent() {
            let message = format!(
                "the project is too large: its flows may hold {MAX_PROJECT_JOBS} jobs, and {} MiB \
                 once aliases and inherited keys are expanded; split it",
                MAX_EXPANDED_BYTES >> 20
            );
            report.error(file, 1, message);
        }
        if budget.is_spent() || report.is_full() {
            break;
        }
    }
    flows
}

fn read(bundle: &mut Bundle, file: &str, report: &mut Report) -> Option<Node> {
    let parsed = bundle.read(file).and_then(|bytes| yaml::parse(file, &bytes));
    parsed.map_err(|diagnostic| report.push(diagnostic)).ok()
}
