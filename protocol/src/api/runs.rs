//! Runs, their jobs and logs, and what can be done to them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use millrace_flow::options::RunOptions;
use millrace_flow::{JobState, Object, RunKind, RunState, words};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// On a log: the attempt that it belongs to, or 0 if none has started.
pub const LOG_ATTEMPT_HEADER: &str = "millrace-attempt";
/// On a log: `true` once the attempt can add nothing more.
pub const LOG_COMPLETE_HEADER: &str = "millrace-log-complete";
/// On a log: its whole length so far, whatever part was asked for.
pub const LOG_LENGTH_HEADER: &str = "millrace-log-length";
/// Present if the attempt printed more than the log has, or may have. It says why.
pub const LOG_INCOMPLETE_HEADER: &str = "millrace-log-incomplete";

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRun {
    /// Text is converted to each parameter's declared type.
    #[schema(value_type = Object)]
    pub params: Object,
    /// The logical date: a date or local time in the flow's zone, or an RFC 3339 instant.
    pub date: Option<String>,
    pub pool: Option<String>,
    /// Runs only these jobs, whatever they need, and skips the rest.
    pub jobs: Vec<String>,
    pub options: RunOptions,
    /// No job starts until the run is resumed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cancel {
    /// Also ends the jobs whose agent is away or whose kill is unconfirmed, although they may live.
    pub force: bool,
    /// Cancels only this job, group or item. What needs it is then cancelled too.
    pub job: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Mark {
    /// `succeeded`, `failed` or `skipped`.
    pub state: JobState,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    /// True by default. A refusal fails the job.
    pub approved: bool,
    pub comment: Option<String>,
}

impl Default for Approval {
    fn default() -> Self {
        Self { approved: true, comment: None }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rerun {
    /// Redoes every job, in a fresh workspace.
    pub from_start: bool,
    /// Keeps what succeeded, but not the files that it left.
    pub fresh_workspace: bool,
    /// Redoes these jobs and what follows them, instead of what failed. The run may still be live.
    pub from: Vec<String>,
    /// New values by `JOB.with.KEY` or `JOB.env.NAME`, which stay for later reruns. Needs `developer`.
    /// Text is read as JSON if the key now holds that kind of value, or is new and is given a list,
    /// a map or a boolean.
    #[schema(value_type = Object)]
    pub set: Object,
    pub version: RerunVersion,
    /// Only says what would be redone.
    pub dry_run: bool,
}

words! {
    #[derive(Default)]
    RerunVersion {
        /// The one that the run has.
        #[default]
        Same = "same",
        /// The one that is deployed now.
        Latest = "latest",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Rerunning {
    #[serde(flatten)]
    pub run: Run,
    /// The jobs that are done again. Empty in the answer to a repeated request.
    pub redo: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: i64,
    pub project: String,
    pub flow: String,
    pub version: i64,
    pub state: RunState,
    /// It was paused before it began, and has not been resumed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    pub kind: RunKind,
    /// With the offset of the flow's time zone, so that it starts with `ds`.
    #[schema(format = DateTime)]
    pub logical_date: String,
    #[schema(value_type = Object)]
    pub params: Object,
    /// The pool of the jobs that name none.
    pub pool: Option<String>,
    /// How many jobs are in each state. States with none are left out.
    pub counts: BTreeMap<JobState, u32>,
    /// How often it has been rerun.
    pub reruns: u32,
    /// The run whose job started it.
    pub parent: Option<i64>,
    /// The schedule's tick, or else when it was requested.
    #[schema(value_type = String, format = DateTime)]
    pub due_at: Timestamp,
    pub requested_by: String,
    /// The schedule that started it, and who made that if it comes from no file.
    pub schedule: Option<i64>,
    pub scheduled_by: Option<String>,
    #[serde(default, skip_serializing_if = "millrace_flow::model::is_default")]
    pub options: RunOptions,
    /// The run that its `overlap` keeps it behind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<i64>,
    pub why: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// Whether a date of another flow that it was built on has been redone since. Left out of the
    /// answers that start, change or follow a single run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale_why: Option<String>,
    /// Rises with every change to the run or its jobs.
    pub revision: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub name: String,
    #[serde(rename = "type")]
    pub job_type: String,
    pub needs: Vec<String>,
    /// Present if it is one item of a job with `for_each`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<serde_json::Value>,
    pub state: JobState,
    /// How many attempts have started.
    pub attempts: u32,
    #[schema(value_type = Object)]
    pub outputs: Object,
    /// Present unless the job runs undisturbed or has succeeded.
    pub why: Option<String>,
    pub pool: Option<String>,
    /// The rest describes the latest attempt.
    pub agent: Option<String>,
    pub command: Option<String>,
    /// The workspace's path on the agent's host.
    pub directory: Option<String>,
    /// How many files it left with `artifacts:`.
    #[serde(default)]
    pub artifacts: u32,
    pub exit_code: Option<i32>,
    pub log_bytes: u64,
    /// When it was ready to run. While a retry is queued, this is later than `started_at`.
    #[serde(default)]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub queued_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Incident>,
}

/// Something out of the ordinary that befell an attempt, such as a restart of its agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub what: String,
}

impl Job {
    /// The name of the job in the flow: its own, or for an item that of the job with `for_each`.
    pub fn origin(&self) -> &str {
        let split = self.name.split_once('[').filter(|_| self.item.is_some());
        split.map_or(&self.name, |(job, _)| job)
    }
}

/// A page of a flow's runs.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FlowRuns {
    pub items: Vec<Run>,
    /// The `cursor` of the following page.
    pub next: Option<String>,
    pub total: i64,
}

/// An attempt that has ended.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub number: u32,
    pub state: JobState,
    pub why: Option<String>,
    pub agent: Option<String>,
    pub command: Option<String>,
    pub exit_code: Option<i32>,
    pub log_bytes: u64,
    /// Its agent never said how it ended, so it may have printed more than its log has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub log_cut_short: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub ended_at: Timestamp,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Incident>,
}

/// A run, and those of its jobs that changed after some revision.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RunChanges {
    pub run: Run,
    pub jobs: Vec<Job>,
}
