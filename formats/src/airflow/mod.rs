//! Airflow DAGs, as the exporter in `python/` has described them.
//!
//! A task becomes a native job where all that it was given can be honoured. Otherwise the runner,
//! which is beside the exporter, executes it from its source; and where that could not work
//! either, its DAG is refused.

mod dag;
mod export;
mod files;
mod jinja;
mod operators;
mod policy;
mod rules;
mod runner;
mod timing;

use std::collections::BTreeSet;

use millrace_flow::Flow;
use millrace_flow::diagnostic::Diagnostic;

pub use self::export::EXPORT_FILE;
use self::export::Export;
pub(crate) use self::files::explain_bare_dags;
pub use self::runner::{PYTHON, RUNNER_FOLDER, needs_runner};
use crate::import::{Finding, Level, Translated, Translation};
use crate::places::{FlowPlaces, Place, Places};
use crate::report::error;
use crate::{Bundle, JobTypes, Report};

/// Starts a note that `check` shows too.
const AS_IN_AIRFLOW: &str = "as in Airflow";
const SPLICES: &str = "as in Airflow, a parameter, variable or XCom in its template is read as \
                       code, so whoever sets one chooses what runs";
const EXPORT_AGAIN: &str = "run `millrace export airflow` on the folder again";

/// Collects what is said about one DAG.
#[derive(Default)]
struct Notes<'a> {
    file: &'a str,
    line: u32,
    /// Such as "task `load`".
    subject: String,
    findings: Vec<Finding>,
    said_once: BTreeSet<String>,
}

impl Notes<'_> {
    fn add(&mut self, level: Level, message: impl AsRef<str>) {
        let message = format!("{}: {}", self.subject, message.as_ref());
        self.findings.push(Finding::new(level, self.file, self.line.max(1), message));
    }

    fn changed(&mut self, message: impl AsRef<str>) {
        self.add(Level::Changed, message);
    }

    /// For what `default_args` tend to give every task.
    fn changed_once(&mut self, message: impl AsRef<str>) {
        if self.said_once.insert(message.as_ref().into()) {
            self.changed(format!("{} (said once for its DAG)", message.as_ref()));
        }
    }

    fn refuse(&mut self, message: impl AsRef<str>) {
        self.add(Level::Unsupported, message);
    }
}

fn is_refused(translated: &Translated) -> bool {
    translated.findings.iter().any(|it| it.level == Level::Unsupported)
}

/// Every DAG that is not left out, and the findings of none.
fn translate_all(export: &Export) -> Translation {
    let mut translation = Translation::default();
    let mut say = |name: &String, file: &str, line, level, message: String| {
        let level = if export.left_out.contains(name) { Level::Changed } else { level };
        translation.findings.push(Finding::new(level, file, line, message));
    };
    for it in &export.broken {
        let message = format!("Airflow cannot load this file: {}", it.message);
        say(&it.file, &it.file, it.line.max(1), Level::Unsupported, message);
    }
    let shared = dag::Shared::new(export);
    for dag in &export.dags {
        let translated = dag::translate(dag, &shared);
        if export.left_out.contains(&dag.id) {
            let cause = translated.findings.iter().find(|it| it.level == Level::Unsupported);
            let cause = cause.map(|it| format!(" ({})", it.message)).unwrap_or_default();
            let message = format!("DAG `{}` is left out{cause}", dag.id);
            say(&dag.id, &dag.file, translated.line, Level::Changed, message);
        } else {
            translation.flows.push(translated);
        }
    }
    translation
}

/// The DAGs and files that have errors, or would once those were left out.
pub fn refused(bundle: &mut Bundle) -> BTreeSet<String> {
    let Ok(mut export) = export::read(bundle) else { return BTreeSet::new() };
    export.left_out.extend(export.broken.iter().map(|it| it.file.clone()));
    loop {
        let more = translate_all(&export).flows.into_iter().filter(is_refused);
        let more = Vec::from_iter(more.map(|it| it.flow.name));
        if more.is_empty() {
            return export.left_out;
        }
        export.left_out.extend(more);
    }
}

/// The export's flows, if the bundle has one.
pub(crate) fn load(bundle: &mut Bundle, places: &mut Places, report: &mut Report) -> Vec<Flow> {
    if bundle.size(EXPORT_FILE).is_none() {
        return Vec::new();
    }
    let Ok(export) = export::read(bundle).map_err(|mistake| report.push(mistake)) else {
        return Vec::new();
    };
    let Translation { flows, findings, .. } = translate_all(&export);
    files::check(bundle, &export, &flows).into_iter().for_each(|mistake| report.push(mistake));
    for Finding { level, file, line, message } in
        flows.iter().flat_map(|it| &it.findings).chain(&findings)
    {
        match level {
            Level::Unsupported => report.error(file, *line, message),
            Level::Note if !message.contains(AS_IN_AIRFLOW) => {}
            _ => report.warning(file, *line, message),
        }
    }
    if flows.is_empty() && report.error_count() == 0 {
        report.error(EXPORT_FILE, 1, "the export has no DAG that can run");
    }
    let dags = export.dags.iter().filter(|dag| !export.left_out.contains(&dag.id));
    for (dag, translated) in dags.zip(&flows) {
        let place = Place { file: dag.file.as_str().into(), line: translated.line };
        let own = FlowPlaces {
            file: dag.file.clone(),
            is_sound: !is_refused(translated),
            owes_the_past: dag.catchup,
            schedules: vec![place; translated.flow.schedules.len()],
            start_on: Vec::new(),
            jobs: dag.tasks.iter().map(|task| (task.id.clone(), task.line.max(1))).collect(),
        };
        places.flows.insert(dag.id.clone(), own);
    }
    flows.into_iter().map(|it| it.flow).collect()
}

pub fn translate(bundle: &mut Bundle, _: &dyn JobTypes) -> Result<Translation, Vec<Diagnostic>> {
    if bundle.size(EXPORT_FILE).is_none() {
        let message = format!("there is no {EXPORT_FILE}; `millrace export airflow` writes it");
        return Err(vec![explain_bare_dags(bundle).unwrap_or_else(|| error(".", 1, message))]);
    }
    let export = export::read(bundle).map_err(|mistake| vec![mistake])?;
    let mut translation = translate_all(&export);
    let mistakes = files::check(bundle, &export, &translation.flows);
    if !mistakes.is_empty() {
        return Err(mistakes);
    }
    for it in &mut translation.flows {
        if is_refused(it) && !std::mem::take(&mut it.flow.schedules).is_empty() {
            let message =
                "the schedule is left out, so that the flow does not fire while incomplete";
            it.findings.push(Finding::new(Level::Unsupported, &it.file, it.line, message));
        }
    }
    translation.replaced.push(EXPORT_FILE.into());
    Ok(translation)
}
