//! An application for `millrace import`. Its flows are native already, so only findings are added.

use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_flow::passwords::holds_password;

use super::application::Loaded;
use super::{AS_IN_OOZIE, SUBMISSION_FILE, Submission, read, recognises};
use crate::import::text::password_advice;
use crate::import::{Finding, Level, Translated, Translation};
use crate::report::error;
use crate::{Bundle, JobTypes};

pub fn translate(bundle: &mut Bundle, _: &dyn JobTypes) -> Result<Translation, Vec<Diagnostic>> {
    if !recognises(bundle) {
        let message = "this is not an Oozie application: it has no workflow.xml, coordinator.xml \
                       or bundle.xml, or it has flows of another format";
        return Err(vec![error(".", 1, message)]);
    }
    let (app, _) = read(bundle, &Submission::default());
    let diagnostics = app.report.finish();
    if app.flows.is_empty() {
        return Err(diagnostics);
    }
    let is_of_a_flow = |it: &&Diagnostic| app.flows.iter().any(|flow| flow.is_from(&it.file));
    let replaced = app.files.into_keys().filter(|it| app.definitions.contains_key(it));
    let carried = app.bundle.size(SUBMISSION_FILE).map(|_| SUBMISSION_FILE.to_owned());
    Ok(Translation {
        findings: diagnostics.iter().filter(|it| !is_of_a_flow(it)).map(finding).collect(),
        replaced: replaced.chain(carried).collect(),
        flows: app.flows.into_iter().map(|loaded| translated(loaded, &diagnostics)).collect(),
    })
}

fn finding(diagnostic: &Diagnostic) -> Finding {
    let Diagnostic { severity, file, line, message } = diagnostic;
    let level = match severity {
        Severity::Error => Level::Unsupported,
        Severity::Warning if message.starts_with(AS_IN_OOZIE) => Level::Note,
        Severity::Warning => Level::Changed,
    };
    Finding::new(level, file, *line, message)
}

fn translated(loaded: Loaded, diagnostics: &[Diagnostic]) -> Translated {
    let own = diagnostics.iter().filter(|it| loaded.is_from(&it.file));
    let mut findings = Vec::from_iter(own.map(finding));
    let (mut flow, file) = (loaded.flow, loaded.places.file);
    if !flow.schedules.is_empty() && findings.iter().any(|it| it.level == Level::Unsupported) {
        flow.schedules.clear();
        let message = "the schedule is left out, so that the flow does not fire while incomplete";
        findings.push(Finding::new(Level::Unsupported, &file, 1, message));
    }
    for (name, param) in &flow.params {
        if param
            .default
            .as_ref()
            .and_then(|it| it.as_str())
            .is_some_and(|it| holds_password(name, it))
        {
            findings.push(Finding::new(Level::Note, &file, 1, password_advice(name)));
        }
    }
    Translated { flow, file, line: 1, findings }
}
