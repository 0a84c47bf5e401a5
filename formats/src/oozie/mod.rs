//! Oozie applications: workflows, coordinators and bundles.
//!
//! They compile to flows in the native dialect. Job properties become parameters, `${...}` becomes
//! templates, and transitions become trigger rules and conditions.

mod action;
mod application;
mod coordinator;
mod datasets;
mod expression;
mod frequency;
mod nodes;
mod paths;
mod reader;
mod survey;
mod transitions;
mod translate;
mod workflow;
mod xml;

use std::path::Path;

use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_flow::el;
use millrace_flow::model::Properties;
use serde::{Deserialize, Serialize};

use self::application::Application;
pub use self::application::{Kind, flow_name};
use self::paths::join;
pub use self::survey::{Survey, configuration};
pub use self::translate::translate;
use crate::files::{folder_of, folders_from};
use crate::{Bundle, Project, azkaban, native};

pub const USER: &str = "user.name";
/// The properties that ask Oozie to call a URL.
pub const CALLBACKS: [&str; 3] = [
    "oozie.wf.workflow.notification.url",
    "oozie.wf.action.notification.url",
    "oozie.coord.action.notification.url",
];
const JOB_PROPERTIES: &str = "job.properties";
/// Carries a [`Submission`] inside a project, so that a version is all that its flows depend on.
const SUBMISSION_FILE: &str = ".oozie-submission.json";
/// Starts a warning of something that is no different here.
const AS_IN_OOZIE: &str = "as in Oozie";
const NO_SLA: &str = "<sla:info> raises no alerts; a native flow's `deadline` does";

/// What Oozie's client sends beside an application's files.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Submission {
    /// These come before those of job.properties.
    pub properties: Properties,
    /// `user.name`, unless a property sets it.
    pub user: Option<String>,
    /// `properties` are all that there are, as in a REST call: job.properties is not read, and
    /// only the definition that they name is. Each file stands at its whole path on HDFS.
    pub is_whole: bool,
}

impl Submission {
    /// Writes the application as a zip that any server reads with this submission.
    pub fn write_zip(&self, bundle: &mut Bundle, zip: &Path) -> Result<(), Diagnostic> {
        let whole = self.over(Self::carried_by(bundle)?);
        let json = serde_json::to_vec(&whole).unwrap_or_default();
        bundle.write_zip_with(zip, Some((SUBMISSION_FILE, &json)))
    }

    fn carried_by(bundle: &mut Bundle) -> Result<Self, Diagnostic> {
        if bundle.size(SUBMISSION_FILE).is_none() {
            return Ok(Self::default());
        }
        serde_json::from_slice(&bundle.read(SUBMISSION_FILE)?).map_err(|cause| {
            crate::report::error(SUBMISSION_FILE, 1, format!("this file is damaged: {cause}"))
        })
    }

    fn over(&self, mut earlier: Self) -> Self {
        earlier.properties.extend(self.properties.clone());
        earlier.user = earlier.user.or(self.user.clone());
        earlier.is_whole |= self.is_whole;
        earlier
    }
}

/// Whether the bundle is an Oozie application. Beside flows of another format, XML is only data.
pub fn recognises(bundle: &mut Bundle) -> bool {
    Submission::carried_by(bundle).is_ok_and(|it| it.is_whole)
        || (!azkaban::recognises(bundle)
            && bundle.files().all(|file| native::flow_name(file).is_none())
            && !application::definitions(bundle, false).is_empty())
}

/// Reads the definition that the job properties name, and then each that it does not use.
pub fn load(bundle: &mut Bundle, submission: &Submission) -> Project {
    let (app, main) = read(bundle, submission);
    project_of(app, main)
}

fn project_of(app: Application, mut main: Vec<String>) -> Project {
    let mut project = Project { diagnostics: app.report.finish(), ..Project::default() };
    project.main_flow = main.pop().filter(|_| main.is_empty());
    for loaded in app.flows {
        project.places.flows.insert(loaded.flow.name.clone(), loaded.places);
        project.flows.push(loaded.flow);
    }
    project
}

/// Also names the flows that are there for their own sake.
fn read<'b>(bundle: &'b mut Bundle, submission: &Submission) -> (Application<'b>, Vec<String>) {
    let carried = Submission::carried_by(bundle);
    let is_whole = submission.is_whole || carried.as_ref().is_ok_and(|it| it.is_whole);
    let mut app = Application::new(bundle, is_whole);
    let submission = submission.over(carried.map_err(|it| app.report.push(it)).unwrap_or_default());
    let root = app.root.clone();
    let given = job_properties(&mut app, &root, &submission);
    let named = named_definition(&mut app, &given);
    if is_whole && let Err(message) = submission.application() {
        app.report.error(".", 1, message);
    }
    let mut main = Vec::from_iter(named.iter().flat_map(|file| app.submit(file, &given)));

    let mut others = Vec::from_iter(app.definitions.clone());
    others.retain(|_| !submission.is_whole);
    others.sort_by_key(|(file, kind)| {
        (*kind as u8, file.matches('/').count(), !file.ends_with(kind.default_file()))
    });
    for (file, _) in others {
        if app.files.contains_key(&file) {
            continue;
        }
        let given = job_properties(&mut app, folder_of(&file), &submission);
        match &named {
            Some(named) => submit_if_sound(&mut app, &file, &given, named),
            None => main.extend(app.submit(&file, &given)),
        }
    }
    (app, main)
}

/// Those of the nearest job.properties at or above `folder`, under the submission's.
fn job_properties(app: &mut Application, folder: &str, submission: &Submission) -> Properties {
    let mut files = folders_from(folder).map(|folder| join(folder, JOB_PROPERTIES));
    let file = files.find(|file| !submission.is_whole && app.bundle.size(file).is_some());
    let mut all = Properties::from_iter(submission.user.clone().map(|user| (USER.into(), user)));
    let mut lines = std::collections::HashMap::new();
    if let Some(file) = &file {
        let size = app.bundle.size(file).unwrap_or(0) as usize;
        if app.spend(size).map_err(|message| app.report.error(file, 1, message)).is_ok() {
            for (name, setting) in azkaban::properties_file::read(app.bundle, file, &mut app.report)
            {
                lines.insert(name.clone(), setting.place.line);
                all.insert(name, setting.value);
            }
        }
    }
    all.extend(submission.properties.clone());
    all.values_mut().for_each(|value| *value = value.trim().into());
    let mut work = 0;
    for (name, value) in &all {
        let expanded = el::expand(value, |name| all.get(name).map(String::as_str), &mut work);
        if let Err(cause) = expanded.and(app.spend(std::mem::take(&mut work))) {
            let (file, line) =
                (file.as_deref().unwrap_or("--param"), *lines.get(name).unwrap_or(&1));
            app.report.error(file, line, format!("the property `{name}`: {cause}"));
            break;
        }
    }
    all
}

/// The file that `oozie.wf.application.path` or its like stands for.
fn named_definition(app: &mut Application, given: &Properties) -> Option<String> {
    let root = app.root.clone();
    let scope = expression::Scope { known: given.clone(), ..Default::default() };
    let mut named =
        Kind::ALL.into_iter().filter_map(|it| Some((it, scope.property(&it.property())?)));
    let (kind, uri) = named.next()?;
    let default = Some(join(&root, kind.default_file())).filter(|_| !app.is_whole);
    let default = default.filter(|file| app.definitions.get(file) == Some(&kind));
    let found = app.find(kind, &uri, &root).or(default);
    match &found {
        Some(file) => app.mount(&uri, file),
        None if app.is_whole => {
            let message = app.lack_definition(kind, &uri, &root);
            app.report.error(".", 1, message);
        }
        None => {}
    }
    found
}

/// Oozie would not read a definition that was not submitted, so its errors must stop nothing.
fn submit_if_sound(app: &mut Application, file: &str, given: &Properties, named: &str) {
    let (report, flows) = (std::mem::take(&mut app.report), app.flows.len());
    let (files, children) = (app.files.clone(), app.children.clone());
    app.submit(file, given);
    let own = std::mem::replace(&mut app.report, report).finish();
    match own.iter().find(|it| it.severity == Severity::Error) {
        Some(error) => {
            app.flows.truncate(flows);
            (app.files, app.children) = (files, children);
            let message = format!(
                "{file} is left out, since the job properties name {named} and it has errors, such \
                 as this: {}",
                error.message
            );
            app.report.warning(&error.file, error.line, message);
        }
        None => {
            if app.flows[flows..].iter().any(|it| !it.flow.schedules.is_empty()) {
                let message = format!("the job properties name {named}, but this is scheduled too");
                app.report.warning(file, 1, message + "; remove it if it should not fire");
            }
            own.into_iter().for_each(|warning| app.report.push(warning));
        }
    }
}
