//! Turns another scheduler's project into a native one, with a report of what differs.
//!
//! A source gives a [`Translation`]: flows in the native dialect, and its findings. Writing them,
//! copying the other files and checking the result are the same for every source.

mod report;
pub mod text;
mod write;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_flow::{Flow, names};

pub use self::report::{Finding, FlowReport, ImportReport, Level, Verdict};
pub use self::write::{Loss, Written, write};
use crate::report::error;
use crate::{Bundle, JobTypes};

pub const REPORT_FILE: &str = "import-report.txt";

/// Reads one kind of project. It fails, with every mistake, only if there is nothing to translate.
pub type Source = fn(&mut Bundle, &dyn JobTypes) -> Result<Translation, Vec<Diagnostic>>;

#[derive(Debug, Default)]
pub struct Translation {
    pub flows: Vec<Translated>,
    /// Those that concern no one flow.
    pub findings: Vec<Finding>,
    /// The files that the flows take the place of, which are not copied.
    pub replaced: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Translated {
    /// In the native dialect. One with no jobs is reported and not written.
    pub flow: Flow,
    /// Where its source is.
    pub file: String,
    pub line: u32,
    pub findings: Vec<Finding>,
}

impl Translated {
    fn note(&mut self, level: Level, message: String) {
        self.findings.push(Finding::new(level, &self.file, self.line, message));
    }
}

/// Writes the native project into `out`, which must be new or empty.
pub fn import(
    source: Source,
    mut bundle: Bundle,
    types: &dyn JobTypes,
    out: &Path,
) -> Result<ImportReport, Vec<Diagnostic>> {
    let Translation { flows, findings, replaced } = source(&mut bundle, types)?;
    replaced.iter().for_each(|file| bundle.remove(file));
    let mut report = ImportReport { findings, ..ImportReport::default() };
    let mut files = Vec::new();
    let mut taken = HashSet::from_iter(flows.iter().map(|it| it.flow.name.clone()));
    for mut translated in flows {
        let mut file = None;
        if !translated.flow.jobs.is_empty() {
            give_valid_name(&mut translated, &mut taken);
            let Written { text, losses } = write(&translated.flow, types);
            losses
                .into_iter()
                .for_each(|loss| translated.note(Level::Unsupported, loss.to_string()));
            let name = format!("{}.flow.yaml", translated.flow.name);
            files.push((name.clone(), text));
            file = Some(name);
        }
        report.flows.push(FlowReport::new(translated.flow.name, file, translated.findings));
    }

    let mut own = files.iter().map(|(name, _)| name.as_str()).chain([REPORT_FILE]);
    if let Some(name) = own.find(|name| bundle.size(name).is_some()) {
        return Err(vec![error(name, 1, "the import writes a file of this name; rename this one")]);
    }
    let mut save = || {
        if fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_some()) {
            let message = "this folder is not empty, and an import replaces nothing; give a new \
                           one with --out";
            return Err(error(&out.to_string_lossy(), 1, message));
        }
        bundle.unpack(out)?;
        files.iter().try_for_each(|(name, text)| create(&out.join(name), text))?;
        report.mistakes = check(&mut Bundle::from_dir(out)?, &files, types);
        report.settle();
        create(&out.join(REPORT_FILE), &report.to_string())
    };
    save().map_err(|mistake| vec![mistake])?;
    Ok(report)
}

/// A native flow is named by its file, which allows less than most sources do.
fn give_valid_name(translated: &mut Translated, taken: &mut HashSet<String>) {
    if names::check("flow", &translated.flow.name).is_ok() {
        return;
    }
    let name = text::unique(&text::slug(&translated.flow.name, "flow"), taken);
    let old = std::mem::replace(&mut translated.flow.name, name);
    let message = format!("the flow has a new name, since a native one cannot be called {old:?}");
    translated.note(Level::Changed, message);
}

fn create(path: &Path, text: &str) -> Result<(), Diagnostic> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|cause| error(&path.to_string_lossy(), 1, format!("cannot write it: {cause}")))
}

/// The errors of the written project, and each flow that does not read back as it was meant.
fn check(
    written: &mut Bundle,
    files: &[(String, String)],
    types: &dyn JobTypes,
) -> Vec<Diagnostic> {
    let project = crate::load(written, types);
    let mut mistakes = project.diagnostics;
    mistakes.retain(|it| it.severity == Severity::Error);
    if !mistakes.is_empty() {
        return mistakes;
    }
    let read = project.flows.iter().map(|flow| (format!("{}.flow.yaml", flow.name), flow));
    let read = std::collections::HashMap::<_, _>::from_iter(read);
    let differing = files
        .iter()
        .filter(|(name, text)| read.get(name).is_none_or(|flow| write(flow, types).text != *text));
    let message = "this flow does not read back as it was written; see whether the project has a \
                   project.yaml, which it would inherit from";
    differing.map(|(name, _)| error(name, 1, message)).collect()
}
