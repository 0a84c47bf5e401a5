//! Schedules that are made over REST, and calls to webhooks.

use jiff::Timestamp;
use millrace_flow::model::Catchup;
use millrace_flow::options::RunOptions;
use millrace_flow::{Object, words};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Run;

words! {
    ScheduleSource {
        /// A flow's file. It can be paused, but only a deploy changes it.
        File = "file",
        Api = "api",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSchedule {
    pub project: String,
    pub flow: String,
    /// One of `cron`, `every` and `at` is required.
    #[serde(flatten)]
    pub settings: ScheduleChange,
}

/// What is left out stays as it is, or has its default.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleChange {
    /// Unique in the flow; `schedule-ID` by default.
    pub name: Option<String>,
    /// `cron`, `every` and `at` replace one another.
    pub cron: Option<String>,
    /// Fires at `start`, and at each such step from there: a count of s, m, h, d, w, mo or y.
    pub every: Option<String>,
    /// Fires once, at this time, which is written as `start` is and replaces it.
    pub at: Option<String>,
    /// The flow's by default.
    pub timezone: Option<String>,
    /// Replaces all of its parameters.
    #[schema(value_type = Option<Object>)]
    pub params: Option<Object>,
    /// A date or local time in the schedule's zone, or an RFC 3339 instant. `none` removes it.
    pub start: Option<String>,
    /// As `start`. Both are included.
    pub end: Option<String>,
    /// `latest`, `all` or `none`.
    #[schema(value_type = Option<String>)]
    pub catchup: Option<Catchup>,
    pub paused: Option<bool>,
    /// Replaces all the options of its runs.
    pub options: Option<RunOptions>,
}

/// What a call to a webhook started.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WebhookRuns {
    pub runs: Vec<Run>,
    /// Why each other flow that listens to it did not start.
    pub refused: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Schedule {
    pub id: i64,
    pub project: String,
    pub flow: String,
    pub name: String,
    /// Empty for one that fires at `start`, and with `every` at each step from there.
    pub cron: String,
    pub every: Option<String>,
    pub options: RunOptions,
    pub timezone: String,
    pub in_words: String,
    #[schema(value_type = Object)]
    pub params: Object,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub start: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub end: Option<Timestamp>,
    /// `latest`, `all` or `none`.
    #[schema(value_type = String)]
    pub catchup: millrace_flow::model::Catchup,
    pub source: ScheduleSource,
    /// Absent for one that comes from a file.
    pub created_by: Option<String>,
    pub paused: bool,
    /// It is paused until its project is deployed again, and cannot be resumed.
    #[serde(default)]
    pub stopped: bool,
    /// The first tick that has neither a run nor a record of why not. It may lie in the past.
    #[serde(default)]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub unsettled: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next: Option<Timestamp>,
    /// `next`, and the two after it.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub upcoming: Vec<Timestamp>,
}

/// A range of a schedule's ticks that made no run. Both ends are ticks, and included.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MissedTicks {
    #[schema(value_type = String, format = DateTime)]
    pub first: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub last: Timestamp,
    /// Absent if there are more than 1,000.
    pub count: Option<u32>,
    pub reason: String,
}
