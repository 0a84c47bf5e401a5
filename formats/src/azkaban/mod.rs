//! Azkaban projects, Flow 1.0 and 2.0.
//!
//! Either kind of file is read into a [`source::Source`], which is then measured and compiled.
//! Properties stay unsubstituted: that happens for each attempt, in `millrace_flow::properties`.

mod advice;
mod callbacks;
mod compile;
mod condition;
mod fields;
mod flow_files;
mod flow_settings;
mod import;
mod job_files;
mod job_type;
mod link;
mod pool;
pub(crate) mod properties_file;
mod size;
mod source;
mod trigger;

use millrace_flow::Flow;

pub use self::flow_settings::host_zone;
pub use self::import::translate;
use crate::files::split_path;
use crate::{Bundle, JobTypes, Report};

/// Whether the bundle holds any of Azkaban's definition files.
pub fn recognises(bundle: &Bundle) -> bool {
    bundle
        .files()
        .any(|path| [".job", ".flow", ".project"].iter().any(|suffix| stem(path, suffix).is_some()))
}

pub fn load(bundle: &mut Bundle, types: &dyn JobTypes, report: &mut Report) -> Vec<Flow> {
    read(bundle, types, report).map(|loaded| loaded.flows).unwrap_or_default()
}

/// The flows, with what they were compiled from.
struct Loaded {
    source: source::Source,
    /// The nodes of each plan.
    members: Vec<Vec<usize>>,
    flows: Vec<Flow>,
}

fn read(bundle: &mut Bundle, types: &dyn JobTypes, report: &mut Report) -> Option<Loaded> {
    let source = if let Some(project_file) = files_ending(bundle, ".project").first() {
        if let Some(file) = files_ending(bundle, ".job").first() {
            let message =
                format!("`.job` files are ignored, because {project_file} selects Flow 2.0");
            report.warning(file, 1, message);
        }
        if files_ending(bundle, ".flow").is_empty() {
            report.warning(project_file, 1, "this selects Flow 2.0, but there is no `.flow` file");
        }
        flow_files::read(bundle, report)
    } else {
        if let Some(file) = files_ending(bundle, ".flow").first() {
            let message = "`.flow` files are ignored without a `.project` file; \
                           add `flow20.project` with the line `azkaban-flow-version: 2.0`";
            report.warning(file, 1, message);
        }
        job_files::read(bundle, report)
    };
    let source = source?;
    let pools = pool::Pools::read(bundle, report);
    let members = size::members_of_plans(&source, report);
    let flows = members.as_ref().map(|it| compile::flows(&source, it, &pools, types, report));
    job_type::warn(&source, types, report);
    advice::warn(&source, report);
    Some(Loaded { source, members: members?, flows: flows? })
}

/// The file's name without `suffix`. Dot-files, such as those that macOS adds to a zip, have none.
fn stem<'a>(path: &'a str, suffix: &str) -> Option<&'a str> {
    let stem = split_path(path).1.strip_suffix(suffix)?.trim();
    (!stem.is_empty() && !stem.starts_with('.')).then_some(stem)
}

fn files_ending(bundle: &Bundle, suffix: &str) -> Vec<String> {
    bundle.files().filter(|path| stem(path, suffix).is_some()).map(str::to_owned).collect()
}

const NOT_UTF8: &str =
    "this text is not UTF-8 (it may be GBK, Latin-1 or UTF-16); save the file as UTF-8";
