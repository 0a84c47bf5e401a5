//! Which files of a bundle define a native project, and which look as if they were meant to.

use std::collections::HashSet;

use crate::files::split_path;
use crate::{Bundle, Report, yaml};

const SETTINGS_FILES: [&str; 2] = ["project.yaml", "project.yml"];
const MAX_NEAR_MISS_BYTES: u64 = 1 << 20;
const NEAR_MISSES_TRIED: usize = 100;

/// The flow that a file defines. Hidden files, such as editors' locks, define none.
pub(crate) fn flow_name(path: &str) -> Option<&str> {
    defined_name(path, "flow")
}

fn defined_name<'a>(path: &'a str, kind: &str) -> Option<&'a str> {
    let (_, file) = split_path(path);
    let stem = file.strip_suffix(".yaml").or_else(|| file.strip_suffix(".yml"))?;
    stem.strip_suffix(kind)?.strip_suffix('.').filter(|_| !file.starts_with('.'))
}

/// Each `NAME.KIND.yaml`, as its name and its path.
pub(super) fn named_files(bundle: &Bundle, kind: &str) -> Vec<(String, String)> {
    bundle
        .files()
        .filter_map(|file| Some((defined_name(file, kind)?.to_owned(), file.to_owned())))
        .collect()
}

pub(super) fn settings_file(bundle: &Bundle, report: &mut Report) -> Option<&'static str> {
    let flow_folders: HashSet<&str> = bundle
        .files()
        .filter(|file| flow_name(file).is_some())
        .map(|file| split_path(file).0)
        .collect();
    for file in bundle.files() {
        let (folder, name) = split_path(file);
        if !folder.is_empty() && SETTINGS_FILES.contains(&name) && flow_folders.contains(folder) {
            report.warning(file, 1, format!("{name} is read only at the project's root; move it"));
        }
    }
    let mut present = SETTINGS_FILES.into_iter().filter(|file| bundle.size(file).is_some());
    let first = present.next()?;
    if let Some(second) = present.next() {
        report.error(second, 1, format!("the project also has {first}; keep one of them"));
    }
    Some(first)
}

pub(crate) fn explain_no_flow(bundle: &mut Bundle, report: &mut Report) {
    const RECOGNISED: &str = "the project has no flow: a flow is a file named NAME.flow.yaml, an \
        Azkaban NAME.job, an Azkaban NAME.flow in a project with a .project file, or a crontab";
    let candidates: Vec<String> = bundle
        .files()
        .filter(|file| [".yaml", ".yml", ".flow"].iter().any(|s| file.to_lowercase().contains(s)))
        .filter(|file| bundle.size(file) <= Some(MAX_NEAR_MISS_BYTES))
        .filter(|file| !file.starts_with(".github/"))
        .take(NEAR_MISSES_TRIED)
        .map(str::to_owned)
        .collect();
    let errors_before = report.error_count();
    for file in candidates {
        let root = bundle.read(&file).and_then(|bytes| yaml::parse(&file, &bytes));
        if let Some(jobs) = root.as_ref().ok().and_then(|root| root.get("jobs")) {
            let stem =
                split_path(&file).1.split('.').find(|part| !part.is_empty()).unwrap_or("NAME");
            let hint = format!("this file has `jobs`, so rename it to {stem}.flow.yaml");
            report.error(&file, jobs.line, format!("{RECOGNISED}; {hint}"));
        }
    }
    if report.error_count() == errors_before {
        match bundle.files().find(|file| file.ends_with(".zip")) {
            Some(zip) => report.error(zip, 1, format!("{RECOGNISED}; an inner zip is not opened")),
            None => report.error(".", 1, RECOGNISED),
        }
    }
}
