//! The exporter's JSON. It leaves out what is empty or false, and durations are seconds.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use jiff::Timestamp;
use millrace_flow::Object;
use millrace_flow::diagnostic::Diagnostic;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::EXPORT_AGAIN;
use crate::Bundle;
use crate::report::error;

pub const EXPORT_FILE: &str = "airflow-export.json";
const VERSION: u64 = 1;
/// Stands for the DAG folder in a value.
pub const FOLDER: &str = "<<dag folder>>";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Export {
    #[serde(rename = "version")]
    _version: u64,
    pub airflow: String,
    /// What a printed instant has between its date and its time.
    pub separator: char,
    /// DAGs, and files that cannot be loaded.
    pub left_out: BTreeSet<String>,
    pub broken: Vec<Broken>,
    pub dags: Vec<Dag>,
    /// The SHA-256 of each file that DAGs may have been made from.
    pub files: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Broken {
    pub file: String,
    pub line: u32,
    pub message: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dag {
    pub id: String,
    pub file: String,
    pub line: u32,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub is_subdag: bool,
    pub timetable: Timetable,
    pub timezone: String,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub catchup: bool,
    pub max_active_runs: Option<u32>,
    pub max_active_tasks: Option<u32>,
    pub fail_fast: bool,
    pub params: IndexMap<String, Param>,
    pub has_own_jinja: bool,
    /// The names of its own macros and filters.
    pub macros: BTreeSet<String>,
    pub variables: BTreeSet<String>,
    /// Those whose values Airflow hides.
    pub secret_variables: BTreeSet<String>,
    /// The variables that its file reads as it loads.
    pub read_on_load: Vec<String>,
    /// Those of them that Airflow had no value for.
    pub defaulted: Vec<String>,
    /// The environment variables that it reads as it loads, and whether each was set.
    pub environment: BTreeMap<String, bool>,
    /// Ends the sentence "its file ...", if each load of it bears on the task that follows.
    pub effect_of_load: Option<String>,
    pub connections: BTreeSet<String>,
    /// Settings that have no key here.
    pub features: Vec<String>,
    pub tasks: Vec<Task>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timetable {
    pub class: String,
    pub kind: Kind,
    pub crons: Vec<String>,
    pub timezone: String,
    pub seconds: Option<u32>,
    pub months: Option<u32>,
    /// How long before a trigger its data interval starts.
    pub interval: u32,
    pub dates: Vec<Timestamp>,
    /// An event of any of them starts a run.
    pub assets: Vec<String>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    None,
    Once,
    Events,
    /// A run is dated by the start of a period, and begins at its end.
    Interval,
    /// A run is dated by the time at which it begins.
    Trigger,
    #[default]
    Unknown,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Param {
    #[serde(deserialize_with = "even_if_null")]
    pub default: Option<Value>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(rename = "enum")]
    pub choices: Option<Vec<Value>>,
    pub description: Option<String>,
    /// Its schema has limits that only Airflow checks.
    pub has_rules: bool,
    /// Its default is not JSON, or is a secret.
    pub opaque: bool,
}

fn even_if_null<'de, D: Deserializer<'de>>(present: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(present).map(Some)
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Task {
    pub id: String,
    pub line: u32,
    pub class: String,
    /// Airflow's own operators among the class's ancestors.
    pub bases: Vec<String>,
    pub upstream: Vec<String>,
    pub trigger_rule: String,
    pub groups: Vec<String>,
    pub retries: u32,
    pub retry_delay: Option<f64>,
    pub retry_backoff: Option<f64>,
    pub max_retry_delay: Option<f64>,
    pub timeout: Option<f64>,
    pub sla: Option<f64>,
    pub pool: Option<String>,
    /// With the weights that its rule adds.
    pub priority: i64,
    pub max_active: Option<u32>,
    pub max_active_in_run: Option<u32>,
    pub depends_on_past: bool,
    pub run_as_user: Option<String>,
    /// Who is told of its failure.
    pub mail: Vec<String>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub is_setup: bool,
    pub is_teardown: bool,
    pub teardown_fails_run: bool,
    /// Setups that must succeed first, beyond `upstream`.
    pub setups: Vec<String>,
    pub skips: Option<Skips>,
    pub mapped: Option<Mapped>,
    pub pushes: bool,
    /// The tasks whose results are its arguments.
    pub pulls: Vec<String>,
    /// Its code may ask for any earlier task's XCom.
    pub may_pull: bool,
    pub outlets: Vec<String>,
    /// What its code asks of Airflow's database or API server.
    pub needs_airflow: Vec<String>,
    pub features: Vec<String>,
    /// Those that differ from its DAG's.
    pub params: IndexMap<String, Param>,
    /// Its operator is exactly one of Airflow's own, and the next three say all that it was given.
    pub is_readable: bool,
    pub args: Object,
    pub opaque: Vec<String>,
    pub templated: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skips {
    Children,
    Descendants,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapped {
    /// Unless it depends on other tasks' results.
    pub count: Option<usize>,
}

impl Export {
    pub fn is_2(&self) -> bool {
        self.airflow.starts_with("2.")
    }
}

impl Task {
    pub fn is_a(&self, class: &str) -> bool {
        self.class == class || self.bases.iter().any(|base| base == class)
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|it| it == feature)
    }
}

pub fn read(bundle: &mut Bundle) -> Result<Export, Diagnostic> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }

    let bytes = bundle.read(EXPORT_FILE)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let damaged = |line: usize, cause: &dyn std::fmt::Display| {
        let message = format!("this export is damaged: {cause}; {EXPORT_AGAIN}");
        error(EXPORT_FILE, line.max(1) as u32, message)
    };
    if let Some(at) = text.find('\u{fffd}').filter(|_| matches!(text, std::borrow::Cow::Owned(_))) {
        return Err(damaged(text[..at].lines().count(), &"it is not UTF-8"));
    }
    let Versioned { version } =
        serde_json::from_str(&text).map_err(|it| damaged(it.line(), &it))?;
    if version != VERSION {
        let message =
            format!("this export has version {version}, and not {VERSION}; {EXPORT_AGAIN}");
        return Err(error(EXPORT_FILE, 1, message));
    }
    let export: Export = serde_json::from_str(&text).map_err(|it| damaged(it.line(), &it))?;
    let mut ids = BTreeSet::new();
    let tasks: usize = export.dags.iter().map(|dag| dag.tasks.len()).sum();
    match export.dags.iter().find(|dag| !ids.insert(&dag.id)) {
        Some(dag) => Err(damaged(1, &format!("it has two DAGs called `{}`", dag.id))),
        None if tasks > MOST_TASKS => {
            let message = format!("an export may hold {MOST_TASKS} tasks; split the DAG folder");
            Err(error(EXPORT_FILE, 1, message))
        }
        None => Ok(export),
    }
}

/// A task may become several jobs.
const MOST_TASKS: usize = crate::MAX_PROJECT_JOBS / 5;
