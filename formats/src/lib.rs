//! Reads a project's files into the flow model, and says what is wrong with them.

pub mod airflow;
pub mod azkaban;
pub mod bundle;
mod bytes;
mod catalog;
pub mod crontab;
pub mod declaration;
mod files;
pub mod graph;
pub mod import;
mod links;
mod native;
pub mod oozie;
mod outlook;
mod places;
pub mod plugin;
mod report;
pub mod yaml;

use std::collections::HashSet;

use millrace_flow::Flow;
use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_flow::job_type::Manifest;

pub use bundle::Bundle;
pub use bytes::parse_bytes;
use catalog::Catalog;
pub use native::schema;
pub use outlook::outlook;
pub use places::Places;
pub use report::Report;

/// The most jobs that all the flows of a project may hold together.
pub const MAX_PROJECT_JOBS: usize = 500_000;

/// The job types that a project may use besides its own.
pub trait JobTypes {
    /// Finds `name`, `name@version` or `owner/name`. The error says why not, with a suggestion.
    fn find(&self, job_type: &str) -> Result<&Manifest, String>;

    /// Whether a type that `find` does not know is an error rather than a warning.
    fn is_complete(&self) -> bool;

    /// Whether a project's own plugin may not take this name. A host that also finds published
    /// plugins overrides this, so that a project can try a new version of one.
    fn is_bundled(&self, name: &str) -> bool {
        self.find(name).is_ok()
    }

    /// The component that runs `.type.yaml` files.
    fn interpreter(&self) -> &[u8];
}

/// What a bundle holds. With errors, its flows are incomplete and must not be run.
#[derive(Debug, Default)]
pub struct Project {
    pub flows: Vec<Flow>,
    /// The plugin files in the project, which come before the host's job types.
    pub plugins: Vec<plugin::Packaged>,
    pub diagnostics: Vec<Diagnostic>,
    pub places: Places,
    /// The flow that the others only serve, if the format says.
    pub main_flow: Option<String>,
}

impl Project {
    /// The file and line of a job, or with no job those of the flow's `start_on`, else its first
    /// line. A flow of another format has the project's root.
    pub fn place_of(&self, flow: &str, job: Option<&str>) -> (&str, u32) {
        let Some(places) = self.places.flows.get(flow) else { return (".", 1) };
        match (job, places.start_on.first()) {
            (None, Some(place)) => (&place.file, place.line),
            _ => (&places.file, job.and_then(|job| places.jobs.get(job).copied()).unwrap_or(1)),
        }
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}

/// Reads every flow of a bundle, whatever its format, and finds every mistake.
pub fn load(bundle: &mut Bundle, types: &dyn JobTypes) -> Project {
    if oozie::recognises(bundle) {
        return oozie::load(bundle, &oozie::Submission::default());
    }
    let mut report = Report::default();
    let mut catalog = Catalog::new(bundle, types, &mut report);
    let mut places = Places::default();
    let native = native::load(bundle, &mut catalog, &mut places, &mut report);
    let mut flows = Vec::new();
    if azkaban::recognises(bundle) {
        flows = azkaban::load(bundle, &catalog, &mut report);
    }
    flows.extend(airflow::load(bundle, &mut places, &mut report));
    let imported: HashSet<String> = flows.iter().map(|flow| flow.name.clone()).collect();
    let mut jobs: usize = flows.iter().map(|flow| flow.jobs.len()).sum();
    for (flow, file) in native {
        if imported.contains(&flow.name) {
            let message =
                format!("`{}` is also the name of an Azkaban flow or a DAG; rename one", flow.name);
            report.error(&file, 1, message);
        }
        let was_within_limit = jobs <= MAX_PROJECT_JOBS;
        jobs += flow.jobs.len();
        if was_within_limit && jobs > MAX_PROJECT_JOBS {
            report.error(&file, 1, format!("a project may hold {MAX_PROJECT_JOBS} jobs; split it"));
        }
        flows.push(flow);
    }
    let is_alone = flows.is_empty() && report.error_count() == 0;
    flows.extend(crontab::load(bundle, is_alone, &mut report));
    // As in Azkaban, its projects may have no flow; that loader says so in a warning.
    if flows.is_empty() && report.error_count() == 0 && !azkaban::recognises(bundle) {
        match airflow::explain_bare_dags(bundle) {
            Some(advice) => report.push(advice),
            None => native::explain_no_flow(bundle, &mut report),
        }
    }
    if !report.is_full() {
        links::check(&flows, &places, &mut report);
    }
    Project {
        flows,
        plugins: catalog.plugins,
        diagnostics: report.finish(),
        places,
        main_flow: None,
    }
}
