//! `millrace import`: another scheduler's files as a native project, or its server's as ours.

mod azkaban_server;
mod copy;
mod copy_schedule;

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use millrace_flow::diagnostic::Diagnostic;
use millrace_formats::import::{self, Source};
use millrace_formats::{Bundle, airflow, azkaban, crontab, oozie};
use serde_json::json;

use crate::failure::{Failure, Outcome, Status};
use crate::output::{Output, inert_lines};
use crate::project::{self, BundledTypes};
use crate::runtime;

#[derive(Subcommand)]
pub enum Command {
    /// Convert a DAG folder that `millrace export airflow` has prepared to YAML
    #[command(mut_arg("path", |path| path.required(true)))]
    Airflow(Files),
    /// Convert an Azkaban project to YAML, or copy a live server's projects and schedules
    #[command(mut_arg("path", |path| path.required(false).required_unless_present("from")))]
    Azkaban {
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        server: copy::CopyArgs,
    },
    /// Convert a crontab to YAML, with a flow for each line
    #[command(mut_arg("path", |path| path.required(true)))]
    Crontab(Files),
    /// Convert an Oozie application to YAML
    #[command(mut_arg("path", |path| path.required(true)))]
    Oozie(Files),
}

#[derive(Args)]
pub struct Files {
    /// What to convert. It is not changed
    path: Option<PathBuf>,
    /// A new or empty folder for the result [default: NAME-native, here]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn dispatch(command: Command, team: Option<String>, out: &Output) -> Outcome {
    match command {
        Command::Azkaban { files: Files { path: None, .. }, server } => {
            runtime::client(copy::copy(server, team, out))
        }
        Command::Azkaban { files, .. } => convert(azkaban::translate, Bundle::open, files, out),
        Command::Airflow(files) => convert(airflow::translate, Bundle::open, files, out),
        Command::Oozie(files) => convert(oozie::translate, Bundle::open, files, out),
        Command::Crontab(files) => convert(crontab::translate, open_any_file, files, out),
    }
}

/// The crontabs in a spool folder are named after their users.
fn open_any_file(path: &Path) -> Result<Bundle, Diagnostic> {
    let is_zip = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("zip"));
    if path.is_dir() || is_zip { Bundle::open(path) } else { Bundle::from_file(path) }
}

fn convert(
    source: Source,
    open: fn(&Path) -> Result<Bundle, Diagnostic>,
    files: Files,
    out: &Output,
) -> Outcome {
    let path = files.path.unwrap_or_default();
    let folder =
        files.out.unwrap_or_else(|| format!("{}-native", project::local_name(&path)).into());
    let report = import::import(source, open(&path)?, &BundledTypes::read()?, &folder)
        .map_err(|mistakes| Failure::mistakes(mistakes).in_project(&path))?;
    let mut answer = json!(report);
    answer["out"] = folder.to_string_lossy().into();
    out.answer(&answer, || {
        let (folder, file) = (folder.display(), import::REPORT_FILE);
        inert_lines(&format!("{report}The project is in {folder}, with this report as {file}."))
    });
    Ok(if report.mistakes.is_empty() { Status::Success } else { Status::Failed })
}
