//! A crontab as a project: each entry is a scheduled flow of one job.

mod entries;
mod naming;
mod syntax;
mod times;

use std::collections::HashSet;
use std::path::Path;

use millrace_flow::diagnostic::Diagnostic;
use millrace_flow::{Flow, time};

use crate::azkaban::{self, host_zone};
use crate::import::{Finding, Level, Translation};
use crate::report::error;
use crate::{Bundle, JobTypes, Report, native};

const RECOGNISED: &str = "a file named crontab, *.crontab or *.cron, or one in a folder cron.d";
/// Carries the zone of the host that deploys a crontab, which a server's may differ from.
const ZONE_FILE: &str = ".crontab-zone";

/// `path` has `/` between folders.
pub(crate) fn is_crontab(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    // cron passes over the files of cron.d that have other names, such as editors' copies.
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let is_named = name == "crontab" || name.ends_with(".crontab") || name.ends_with(".cron");
    is_named && !name.starts_with('.') || is_plain && is_system_path(path)
}

/// Whether cron would expect a user on each line of this file.
pub(crate) fn is_system_path(path: &str) -> bool {
    let mut parts = path.rsplit('/');
    matches!((parts.next(), parts.next()), (Some("crontab"), Some("etc")) | (_, Some("cron.d")))
}

fn files(bundle: &Bundle) -> Vec<String> {
    bundle.files().filter(|path| is_crontab(path)).map(str::to_owned).collect()
}

/// Whether the bundle's flows are those of its crontabs.
pub fn recognises(bundle: &Bundle) -> bool {
    bundle.files().any(is_crontab)
        && !azkaban::recognises(bundle)
        && bundle.files().all(|file| native::flow_name(file).is_none())
}

/// Writes a zip in which any server finds the times that this host does.
pub fn write_zip(bundle: &mut Bundle, zip: &Path) -> Result<(), Diagnostic> {
    let zone = usual_zone(bundle)?;
    bundle.write_zip_with(zip, Some((ZONE_FILE, zone.as_bytes())))
}

fn usual_zone(bundle: &mut Bundle) -> Result<String, Diagnostic> {
    if bundle.size(ZONE_FILE).is_none() {
        return Ok(host_zone());
    }
    let zone = String::from_utf8_lossy(&bundle.read(ZONE_FILE)?).trim().to_owned();
    time::zone(&zone).map_err(|cause| error(ZONE_FILE, 1, cause))?;
    Ok(zone)
}

fn read(bundle: &mut Bundle, mut files: Vec<String>) -> Result<Translation, Diagnostic> {
    let (mut translation, mut names) = (Translation::default(), HashSet::new());
    let zone = usual_zone(bundle)?;
    for file in &files {
        entries::read((file, &bundle.read(file)?), &zone, &mut names, &mut translation);
    }
    files.push(ZONE_FILE.into());
    Ok(Translation { replaced: files, ..translation })
}

fn problems(translation: &Translation) -> impl Iterator<Item = &Finding> {
    let all = translation.flows.iter().flat_map(|it| &it.findings).chain(&translation.findings);
    all.filter(|finding| finding.level != Level::Note)
}

/// Beside other flows a crontab is more likely a leftover, and reading it would run its jobs twice.
pub(crate) fn load(bundle: &mut Bundle, is_alone: bool, report: &mut Report) -> Vec<Flow> {
    let files = files(bundle);
    let Some(first) = files.first().cloned() else { return Vec::new() };
    if !is_alone {
        let message = "this crontab is not read, since the project has other flows; deploy it as a \
                       project of its own, or convert it with `millrace import crontab`";
        report.warning(&first, 1, message);
        return Vec::new();
    }
    let Ok(translation) = read(bundle, files).map_err(|mistake| report.push(mistake)) else {
        return Vec::new();
    };
    for Finding { level, file, line, message } in problems(&translation) {
        match level {
            Level::Unsupported => report.error(file, *line, message),
            _ => report.warning(file, *line, message),
        }
    }
    if translation.flows.is_empty() && report.error_count() == 0 {
        report.error(&first, 1, NO_ENTRY);
    }
    translation.flows.into_iter().map(|it| it.flow).filter(|it| !it.jobs.is_empty()).collect()
}

const NO_ENTRY: &str = "the crontab has no entry; add a line such as `30 2 * * * ./backup.sh`";

/// A lone file is taken for a crontab whatever its name.
pub fn translate(bundle: &mut Bundle, _: &dyn JobTypes) -> Result<Translation, Vec<Diagnostic>> {
    let files = match bundle.files().count() {
        1 => bundle.files().map(str::to_owned).collect(),
        _ => files(bundle),
    };
    let Some(first) = files.first().cloned() else {
        return Err(vec![error(".", 1, format!("there is no crontab here: {RECOGNISED}"))]);
    };
    let translation = read(bundle, files).map_err(|mistake| vec![mistake])?;
    if translation.flows.iter().any(|it| !it.flow.jobs.is_empty()) {
        return Ok(translation);
    }
    let mistakes = problems(&translation).map(|it| error(&it.file, it.line, &it.message));
    let mistakes = Vec::from_iter(mistakes);
    Err(if mistakes.is_empty() { vec![error(&first, 1, NO_ENTRY)] } else { mistakes })
}
