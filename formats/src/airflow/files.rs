//! Whether an export is still that of the files beside it.

use std::sync::LazyLock;

use millrace_flow::diagnostic::Diagnostic;
use regex::bytes::Regex;
use sha2::{Digest, Sha256};

use super::export::Export;
use super::{EXPORT_AGAIN, EXPORT_FILE, PYTHON, RUNNER_FOLDER, needs_runner};
use crate::Bundle;
use crate::import::Translated;
use crate::report::error;

const MOST_SEARCHED: usize = 2_000;
const LARGEST_SEARCHED: u64 = 4 << 20;

/// As the exporter takes it, so that line ends and a BOM make no difference.
fn digest(bytes: &[u8]) -> String {
    let mut hash = Sha256::new();
    for line in
        bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).split_inclusive(|it| *it == b'\n')
    {
        match line.strip_suffix(b"\r\n") {
            Some(text) => hash.update([text, b"\n"].concat()),
            None => hash.update(line),
        }
    }
    hex::encode(hash.finalize())
}

/// The first of the wanted files that imports Airflow, and the line where it does.
fn first_of_airflow(bundle: &mut Bundle, wanted: impl Fn(&str) -> bool) -> Option<(String, u32)> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^\u{feff}?[ \t]*(from|import) airflow\b").expect("the pattern is sound")
    });
    let is_visible = |file: &str| !file.split('/').any(|part| part.starts_with('.'));
    let files = (bundle.files())
        .filter(|file| file.ends_with(".py") && is_visible(file) && wanted(file))
        .filter(|file| bundle.size(file) <= Some(LARGEST_SEARCHED));
    Vec::from_iter(files.take(MOST_SEARCHED).map(str::to_owned)).into_iter().find_map(|file| {
        let bytes = bundle.read(&file).ok()?;
        let before = &bytes[..IMPORT.find(&bytes)?.start()];
        Some((file, before.split(|it| *it == b'\n').count() as u32))
    })
}

pub fn explain_bare_dags(bundle: &mut Bundle) -> Option<Diagnostic> {
    let inner = bundle.files().find(|file| file.ends_with(&format!("/{EXPORT_FILE}")));
    if let Some(file) = inner {
        return Some(error(
            file,
            1,
            "an export is read only at the project's root; give its folder",
        ));
    }
    let (file, line) = first_of_airflow(bundle, |_| true)?;
    let message = "only Airflow can read DAG files; where it is installed, run `millrace export \
                   airflow FOLDER`, after which this folder is a project";
    Some(error(&file, line, message))
}

pub fn check(bundle: &mut Bundle, export: &Export, flows: &[Translated]) -> Vec<Diagnostic> {
    let mut mistakes = Vec::new();
    let mut stale = |file: &str, line, what: &str| {
        mistakes.push(error(file, line, format!("this file {what}; {EXPORT_AGAIN}")));
    };
    for (file, known) in &export.files {
        match bundle.size(file).map(|_| bundle.read(file)) {
            None => stale(file, 1, "was there at the export and is now missing"),
            Some(Ok(bytes)) if digest(&bytes) != *known => {
                stale(file, 1, "has changed since the export");
            }
            Some(_) => {}
        }
    }
    if let Some((file, line)) = first_of_airflow(bundle, |it| !export.files.contains_key(it)) {
        stale(&file, line, "is newer than the export");
    }
    if flows.iter().flat_map(|it| &it.flow.jobs).any(needs_runner) {
        let mut runner = PYTHON.iter().map(|(name, _)| format!("{RUNNER_FOLDER}/{name}"));
        if let Some(file) = runner.find(|file| bundle.size(file).is_none()) {
            stale(&file, 1, "is missing, and Python tasks need it");
        }
    }
    mistakes
}
