//! The properties that every job has without setting them.

use std::path::{Path, PathBuf};

use jiff::ZonedDateTime;

use super::{JOB_FOLDER, USER_TO_PROXY, WORKING_DIR, dates};
use crate::RunKind;
use crate::context::{Context, RunFacts};
use crate::model::Properties;
use crate::render::RenderError;

const FLOW: &str = "azkaban.flow.";

type Fact = fn(&RunFacts) -> String;

const FACTS: [(&str, Fact); 11] = [
    ("flowid", |run| run.flow.clone()),
    ("execid", |run| run.id.to_string()),
    ("projectname", |run| run.project.clone()),
    ("projectversion", |run| run.version.to_string()),
    ("projectid", |run| run.deployed.project_id.to_string()),
    ("projectlastchangedby", |run| run.deployed.by.clone()),
    ("projectlastchangeddate", |run| run.deployed.at.as_millisecond().to_string()),
    ("submituser", |run| run.user().into()),
    ("uuid", |run| run.uuid.clone()),
    ("executionsource", |run| {
        match run.kind {
            RunKind::Schedule => "schedule",
            RunKind::Event => "event",
            RunKind::Manual | RunKind::Backfill => "adhoc",
        }
        .into()
    }),
    ("start.timezone", |run| run.zone_name().into()),
];

const START_FORMATS: [(&str, &str); 8] = [
    ("start.timestamp", dates::ISO),
    ("start.year", "yyyy"),
    ("start.month", "MM"),
    ("start.day", "dd"),
    ("start.hour", "HH"),
    ("start.minute", "mm"),
    ("start.second", "ss"),
    ("start.milliseconds", "SSS"),
];

/// Whether `name` is one of the `azkaban.flow.*` properties that every run defines.
pub fn is_built_in(name: &str) -> bool {
    name.strip_prefix(FLOW).is_some_and(|name| {
        FACTS.iter().any(|(known, _)| *known == name)
            || START_FORMATS.iter().any(|(known, _)| *known == name)
    })
}

/// The names for which [`is_built_in`] holds.
pub fn built_in_names() -> impl Iterator<Item = String> {
    let names = FACTS.map(|(name, _)| name).into_iter().chain(START_FORMATS.map(|(name, _)| name));
    names.map(|name| format!("{FLOW}{name}"))
}

/// Azkaban has no logical date and jobs go by the clock, so a run for another date is shown that.
pub(super) fn start(context: &Context) -> Result<ZonedDateTime, RenderError> {
    let RunFacts { logical_date, due_at, .. } = *context.run;
    let zone = crate::time::zone(context.run.zone_name()).map_err(RenderError)?;
    let start = if logical_date == due_at { context.run_started_at } else { logical_date };
    Ok(start.to_zoned_datetime(zone))
}

/// Absolute once there is a workspace; a preview has none.
pub(super) fn job_folder(context: &Context) -> PathBuf {
    let workspace = Path::new(context.workspace.as_deref().unwrap_or("."));
    context
        .properties
        .get(JOB_FOLDER)
        .map_or_else(|| workspace.to_owned(), |folder| workspace.join(folder))
}

pub(super) fn values(context: &Context) -> Result<Properties, RenderError> {
    let start = start(context)?;
    let mut values: Properties =
        FACTS.iter().map(|(name, fact)| (format!("{FLOW}{name}"), fact(&context.run))).collect();
    for (name, pattern) in START_FORMATS {
        let text = dates::format(&start, pattern, dates::Library::Java).map_err(RenderError)?;
        values.insert(format!("{FLOW}{name}"), text);
    }
    let workspace = context.workspace.as_deref().unwrap_or(".");
    for (name, ending) in [("metadata", "meta"), ("attachment", "attach")] {
        let file = format!("{workspace}/_job.{}.{}.{ending}", context.run.id, context.job);
        values.insert(format!("azkaban.job.{name}.file"), file);
    }
    // A log is no file that a job could open, but what is appended to this goes into it.
    values.insert("azkaban.job.log.file".into(), "/dev/stdout".into());
    values.insert(USER_TO_PROXY.into(), context.run.user().into());
    values.insert(WORKING_DIR.into(), job_folder(context).display().to_string());
    Ok(values)
}
