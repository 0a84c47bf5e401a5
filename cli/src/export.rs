//! `millrace export`: has a user's own Airflow say what its DAGs are.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Context;
use clap::{Args, Subcommand};
use millrace_flow::Flow;
use millrace_formats::{Bundle, airflow};
use serde_json::{Value, json};

use crate::failure::{Failure, Outcome, Status};
use crate::output::{Output, count, inert};
use crate::project::{self, BundledTypes};

#[derive(Subcommand)]
pub enum Command {
    /// Load a DAG folder with its own Airflow, and make it a project
    Airflow(AirflowArgs),
}

#[derive(Args)]
pub struct AirflowArgs {
    /// The DAG folder. It gains airflow-export.json and .millrace-airflow/
    path: PathBuf,
    /// The Python that has Airflow 2 or 3, and all that the DAGs import
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    python: PathBuf,
    /// Leave the DAG folder as it is, and export a copy of it in this new folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Leave out each DAG that has an error, so that the others can be deployed
    #[arg(long)]
    skip_refused: bool,
    /// A variable that Python tasks read without spelling its name out
    #[arg(long = "variable", value_name = "NAME")]
    variables: Vec<String>,
    /// A connection that Python tasks use without spelling its name out
    #[arg(long = "connection", value_name = "NAME")]
    connections: Vec<String>,
}

pub fn dispatch(Command::Airflow(args): Command, out: &Output) -> Outcome {
    if !args.path.is_dir() {
        let path = args.path.display();
        return Err(Failure::invalid(format!("{path} is not a folder; give the DAG folder")));
    }
    let folder = args.out.as_ref().unwrap_or(&args.path);
    if let Some(copy) = &args.out {
        if fs::read_dir(copy).is_ok_and(|mut entries| entries.next().is_some()) {
            let copy = copy.display();
            return Err(Failure::invalid(format!("{copy} is not empty; give --out a new folder")));
        }
        Bundle::from_dir(&args.path)?.unpack(copy)?;
    }
    let mut export = run_exporter(&args, folder)?;
    write_runner(&folder.join(airflow::RUNNER_FOLDER))?;
    save(&export, folder)?;
    if args.skip_refused {
        export["left_out"] = json!(airflow::refused(&mut Bundle::from_dir(folder)?));
        save(&export, folder)?;
    }

    let project = millrace_formats::load(&mut Bundle::from_dir(folder)?, &BundledTypes::read()?);
    if !out.is_json() {
        out.diagnostics(&project.diagnostics, Some(folder));
    }
    let flows = Vec::from_iter(project.flows.iter().map(|flow| &flow.name));
    let jobs = || project.flows.iter().flat_map(|flow| &flow.jobs);
    let in_python = jobs().filter(|job| airflow::needs_runner(job)).count();
    let needs = needs(&export, &project.flows);
    let answer = json!({
        "out": folder.to_string_lossy(),
        "airflow": export["airflow"],
        "flows": flows,
        "left_out": export["left_out"],
        "python_jobs": in_python,
        "needs": Value::from_iter(needs.iter().map(|(what, _, names)| (*what, json!(names)))),
        "diagnostics": project.diagnostics,
    });
    out.answer(&answer, || {
        let next = match project.has_errors() {
            true => "Fix the errors, or leave those DAGs out with --skip-refused.".to_owned(),
            false => format!("Try one with `millrace run {} --flow DAG`.", folder.display()),
        };
        let (dags, all) = (count(flows.len(), "DAG"), count(jobs().count(), "job"));
        let mut text =
            format!("Exported {dags} with {all}, of which {in_python} need Airflow's Python.\n");
        for (_, heading, names) in needs.iter().filter(|(.., names)| !names.is_empty()) {
            let names = Vec::from_iter(names.iter().map(String::as_str)).join(", ");
            text += &format!("{heading}: {}\n", inert(&names));
        }
        text + &inert(&next)
    });
    Ok(if project.has_errors() { Status::Invalid } else { Status::Success })
}

/// What Airflow held and the team must be given: a key for JSON, a heading, and the names.
fn needs(export: &Value, flows: &[Flow]) -> [(&'static str, &'static str, BTreeSet<String>); 5] {
    let jobs = || flows.iter().flat_map(|flow| &flow.jobs);
    let named = |key: &str, wanted: fn(&Flow) -> bool| {
        let kept = BTreeSet::from_iter(flows.iter().filter(|it| wanted(it)).map(|it| &*it.name));
        let dags = export["dags"].as_array().into_iter().flatten();
        let dags = dags.filter(|dag| dag["id"].as_str().is_some_and(|id| kept.contains(id)));
        let names = dags.filter_map(|dag| dag[key].as_array()).flatten();
        BTreeSet::from_iter(names.filter_map(Value::as_str).map(str::to_owned))
    };
    let secrets = named("secret_variables", |_| true);
    let in_python = named("connections", |flow| flow.jobs.iter().any(airflow::needs_runner));
    [
        ("variables", "Variables to set", &named("variables", |_| true) - &secrets),
        ("secrets", "Secrets to set", secrets),
        ("limits", "Limits to set", jobs().flat_map(|job| job.limits.clone()).collect()),
        (
            "connections",
            "Connections to set",
            jobs().flat_map(|it| it.connection.clone()).collect(),
        ),
        (
            "python_connections",
            "Secrets for those connections that Python tasks use",
            in_python.iter().map(|name| format!("airflow_conn_{name}")).collect(),
        ),
    ]
}

fn run_exporter(args: &AirflowArgs, folder: &Path) -> Outcome<Value> {
    let scratch = project::scratch()?;
    let (exporter, result) = (scratch.path().join("exporter"), scratch.path().join("export.json"));
    write_runner(&exporter)?;
    let mut command = std::process::Command::new(&args.python);
    command.arg(&exporter).arg("export");
    command.args(args.variables.iter().map(|name| format!("--variable={name}")));
    command.args(args.connections.iter().map(|name| format!("--connection={name}")));
    // What Airflow and the DAGs print is not this command's answer.
    command.arg("--").arg(folder).arg(&result).stdin(Stdio::null()).stdout(std::io::stderr());
    let python = args.python.display();
    let advice = "give --python the Python of your Airflow environment";
    let status = (command.status())
        .map_err(|cause| Failure::invalid(format!("cannot run {python}: {cause}; {advice}")))?;
    match fs::read(&result) {
        Ok(json) if status.success() => {
            Ok(serde_json::from_slice(&json).context("the exporter wrote no JSON")?)
        }
        _ => Err(Failure::failed(format!("{python} could not export the DAGs; {advice}"))),
    }
}

fn write_runner(folder: &Path) -> anyhow::Result<()> {
    airflow::PYTHON.iter().try_for_each(|(name, text)| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {}; export a copy with --out", path.display()))
    })
}

fn save(export: &Value, folder: &Path) -> anyhow::Result<()> {
    let path = folder.join(airflow::EXPORT_FILE);
    fs::write(&path, format!("{export:#}\n"))
        .with_context(|| format!("cannot write {}", path.display()))
}
