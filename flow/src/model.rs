//! The one model that every file format compiles to.
//!
//! It is stored as JSON, so a new field needs a default that keeps the meaning of stored flows.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::calendar::Calendar;
use crate::dating::{Deadline, Period};
use crate::links::FlowName;
use crate::params::Param;
use crate::trigger::Trigger;
use crate::{Object, RunState};

/// The most jobs that one flow may hold, members of groups included.
pub const MAX_JOBS: usize = 100_000;

/// The most items of one `for_each`.
pub const MAX_ITEMS: usize = 10_000;

/// Keys and unsubstituted values, as in a Java properties file.
pub type Properties = BTreeMap<String, String>;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flow {
    pub name: String,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub runbook: Option<String>,
    /// The flow's own pool, else its project's.
    pub pool: Option<String>,
    /// A run parameter that names the pool, as the request's `pool` would.
    pub pool_param: Option<String>,
    /// An IANA zone. `None` is UTC.
    pub timezone: Option<String>,
    pub params: IndexMap<String, Param>,
    /// Whether a run may pass parameters that `params` does not declare. They are text.
    pub open_params: bool,
    pub schedules: Vec<Schedule>,
    /// Over all runs of the flow. Unset, each schedule has one active run and others are unlimited.
    pub max_active_runs: Option<u32>,
    pub overlap: Overlap,
    pub priority: i32,
    /// How many jobs of one run may have a slot at once.
    pub max_parallel: Option<u32>,
    /// A run parameter that takes the place of `max_parallel`.
    pub max_parallel_param: Option<String>,
    /// Schedules fire only on its days, and `bd` in templates counts them.
    pub calendar: Option<Arc<Calendar>>,
    /// Logical dates are rounded down to it.
    pub period: Option<Period>,
    /// Moves a logical date that was not given, as the `add` filter would: `-1d` is yesterday.
    pub date_offset: Option<String>,
    pub start_on: Vec<StartOn>,
    /// Each attempt has a copy of the project to itself, on any agent of its pool.
    pub isolated: bool,
    /// The other teams whose flows may depend on this one.
    pub visible_to: Vec<String>,
    pub deadline: Option<Deadline>,
    pub notify: Notify,
    /// Its `failed` targets are also told as soon as a job has doomed the run.
    pub notify_early: bool,
    pub dialect: Dialect,
    pub after_failure: AfterFailure,
    pub result: RunResult,
    /// Properties that many jobs inherit, stored once. See [`Job::inherits`].
    pub scopes: Vec<Scope>,
    /// A job's properties were replaced after the deploy, so it is not what its files say.
    #[serde(skip_serializing_if = "is_default")]
    pub is_edited: bool,
    pub jobs: Vec<Job>,
}

impl Flow {
    /// As `max_active_runs`, it lets a schedule's runs overlap too.
    pub const UNLIMITED: u32 = u32::MAX;
}

/// What happens to a run that finds its flow's active runs at their limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Queue,
    Skip,
    /// The oldest is cancelled to make room.
    Replace,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartOn {
    /// A run of another flow has ended in `state`. The new run takes its date.
    Flow { flow: FlowName, state: RunState, params: Object },
    /// A call signed with the team secret `secret`. `params` are templates that see `event`.
    Webhook { name: String, secret: String, params: Object },
}

crate::words! {
    /// What people can ask to be told.
    Occasion {
        Started = "started",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
        Late = "late",
        Lost = "lost",
        Missed = "missed",
        Approval = "approval",
    }
}

/// Who is told on each occasion: connections, and mail addresses. See [`crate::names::check_target`].
pub type Notify = BTreeMap<Occasion, Vec<String>>;

crate::words! {
    /// A job type that the control plane carries out itself, with no agent, pool or plugin.
    Control {
        Approval = "approval",
        Email = "email",
        Flow = "flow",
        WaitFlow = "wait_flow",
    }
}

/// The language of the text in a job's `with` and `env`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    /// `{{ }}` templates.
    #[default]
    Native,
    /// `${name}` over layered properties.
    Properties,
}

crate::words! {
    /// What happens to the rest of a run, `finally` jobs apart, once a job has failed it. With any
    /// but `continue` the run then fails, whatever its [`RunResult`].
    #[derive(Default)]
    AfterFailure {
        /// Every job whose trigger rule allows it still runs.
        #[default]
        Continue = "continue",
        /// Started jobs finish; no other starts.
        FinishRunning = "finish_running",
        /// Started jobs are stopped too.
        CancelAll = "cancel_all",
    }
}

crate::words! {
    /// What decides the result of a run that has reached no job with `ends_run`.
    #[derive(Default)]
    RunResult {
        /// Any failure that is neither allowed nor handled fails it.
        #[default]
        AnyFailure = "any_failure",
        /// Only the jobs that no other needs count. One whose failure is handled is passed over.
        Leaves = "leaves",
        /// It fails, since it should have reached one.
        EndJobs = "end_jobs",
    }
}

crate::words! {
    /// The result that a job gives its run.
    End {
        Succeeded = "succeeded",
        /// The job itself ends as failed, with its output `message` as the reason.
        Failed = "failed",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// An earlier entry of [`Flow::scopes`], which this one overrides.
    pub parent: Option<usize>,
    pub values: Properties,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// Unique in the flow. Members of a group are named `group:member`.
    pub name: String,
    /// A job type as `name` or `name@version`. For a group it is only a label.
    #[serde(rename = "type")]
    pub job_type: String,
    /// What its source calls the type, where that differs.
    #[serde(skip_serializing_if = "is_default")]
    pub written_type: Option<String>,
    /// Jobs of the same group, as the source declares them.
    #[serde(skip_serializing_if = "is_default")]
    pub needs: Vec<String>,
    /// A group runs nothing itself: it starts its members and ends when they all have.
    #[serde(skip_serializing_if = "is_default")]
    pub is_group: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub member_of: Option<String>,
    /// For people: the flow that a group was made from.
    #[serde(skip_serializing_if = "is_default")]
    pub embeds: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub control: Option<Control>,
    #[serde(skip_serializing_if = "is_default")]
    pub with: Object,
    /// Patterns of the files that it hands to its descendants.
    #[serde(skip_serializing_if = "is_default")]
    pub artifacts: Vec<String>,
    /// A list, or a template that gives one. The job is run once for each item.
    #[serde(skip_serializing_if = "is_default")]
    pub for_each: Option<Value>,
    /// How many of those may have a slot at once.
    #[serde(skip_serializing_if = "is_default")]
    pub max_parallel: Option<u32>,
    /// The team's named limits that it counts against while it has a slot.
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Vec<String>,
    /// It runs only on an agent that has them all.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Vec<String>,
    /// In place of the flow's.
    #[serde(skip_serializing_if = "is_default")]
    pub priority: Option<i32>,
    /// How long it may be queued before it fails.
    #[serde(skip_serializing_if = "is_default")]
    pub queue_timeout: Option<SignedDuration>,
    /// It waits until the same job has succeeded or been skipped for the previous date.
    #[serde(skip_serializing_if = "is_default")]
    pub depends_on_past: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub deadline: Option<Deadline>,
    #[serde(skip_serializing_if = "is_default")]
    pub notify: Notify,
    #[serde(skip_serializing_if = "is_default")]
    pub callbacks: Vec<Callback>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub run_as: Option<RunAs>,
    /// A team connection whose values fill the keys that `with` leaves out.
    #[serde(skip_serializing_if = "is_default")]
    pub connection: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub pool: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub trigger: Trigger,
    /// A native expression in every dialect, tested once the trigger rule lets the job run.
    #[serde(skip_serializing_if = "is_default")]
    pub when: Option<String>,
    /// For people: the text of another format that `trigger` and `when` were made from.
    #[serde(skip_serializing_if = "is_default")]
    pub written_condition: Option<String>,
    /// A false `when` leaves the job cancelled, which rules count as a failure, and not skipped.
    #[serde(skip_serializing_if = "is_default")]
    pub cancel_when_false: bool,
    /// Waits for every job that is not itself `finally`, and runs even in a cancelled run.
    #[serde(skip_serializing_if = "is_default")]
    pub finally: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: FailureEffect,
    /// Once it is to run, all else but `finally` jobs is cancelled. Not for a member of a group.
    #[serde(skip_serializing_if = "is_default")]
    pub ends_run: Option<End>,
    #[serde(skip_serializing_if = "is_default")]
    pub retry: RetryPolicy,
    /// For each attempt, from its start.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<SignedDuration>,
    #[serde(skip_serializing_if = "is_default")]
    pub skip_on_timeout: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_codes: BTreeMap<i32, ExitMeaning>,
    #[serde(skip_serializing_if = "is_default")]
    pub on_lost: OnLost,
    /// Why it cannot run, when its source uses something that has no counterpart here.
    #[serde(skip_serializing_if = "is_default")]
    pub unsupported: Option<String>,
    /// The job's own properties, which override run parameters.
    #[serde(skip_serializing_if = "is_default")]
    pub properties: Properties,
    /// The entry of [`Flow::scopes`] whose properties lie under the run's parameters.
    #[serde(skip_serializing_if = "is_default")]
    pub inherits: Option<usize>,
    /// What its file gave as `properties`, if those have been replaced since.
    #[serde(skip_serializing_if = "is_default")]
    pub replaced_properties: Option<Properties>,
}

/// An HTTP request that the server makes when a job has started or ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Callback {
    pub on: Occasion,
    /// In the flow's dialect. It gives `url`, `method`, `headers` as pairs, and perhaps `body`.
    pub request: Value,
}

impl Job {
    pub fn shown_type(&self) -> &str {
        self.written_type.as_ref().unwrap_or(&self.job_type)
    }

    pub fn needs_agent(&self) -> bool {
        !self.is_group && self.control.is_none()
    }

    /// Whether the control plane only waits on its behalf.
    pub fn only_waits(&self) -> bool {
        matches!(self.control, Some(Control::Approval | Control::WaitFlow))
    }
}

/// The Unix user that a job's processes are to have.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunAs {
    /// Text in the flow's dialect. If it gives nothing, the host chooses.
    pub user: String,
    /// A host that maps no users to the job's team ignores it, where it would refuse the job.
    pub only_where_mapped: bool,
}

/// What a job's failure, once its retries are spent, means to the others.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureEffect {
    #[default]
    FailsRun,
    /// Rules see the failure, but the run can still succeed.
    Handled,
    /// Rules see a success.
    Allowed,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RetryPolicy {
    /// Attempts beyond the first.
    pub retries: u32,
    pub delay: SignedDuration,
    /// Multiplies the delay after each retry.
    pub backoff: Option<f64>,
    pub max_delay: Option<SignedDuration>,
}

impl RetryPolicy {
    const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_hours(24);

    /// How long to wait after `failures` failed attempts, or `None` when no retry is left.
    pub fn delay_after(&self, failures: u32) -> Option<SignedDuration> {
        if failures > self.retries {
            return None;
        }
        let longest = self.max_delay.unwrap_or(Self::LONGEST_BACKOFF.max(self.delay));
        let factor = self.backoff.unwrap_or(1.0).powf(f64::from(failures.saturating_sub(1)));
        let seconds = self.delay.as_secs_f64() * factor.min(f64::MAX);
        Some(SignedDuration::try_from_secs_f64(seconds).map_or(longest, |delay| delay.min(longest)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitMeaning {
    Skip,
    /// Fails with no retry.
    Fatal,
}

/// What to do with an attempt whose agent has gone silent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnLost {
    /// Hold dependants until the agent returns or the attempt is known dead.
    #[default]
    Wait,
    /// Start another attempt although the first may still be alive.
    Retry,
    Fail,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schedule {
    /// Unique in the flow; it identifies the schedule across deploys.
    pub name: String,
    /// Empty for one that fires at `start`, and with `every` at each step from there.
    pub cron: String,
    /// A [`crate::steps::Step`].
    pub every: Option<String>,
    /// An IANA zone.
    pub timezone: String,
    pub params: Object,
    /// Both bounds are inclusive.
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub catchup: Catchup,
}

/// Which of the ticks that passed while the server was away get a run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Catchup {
    All,
    #[default]
    Latest,
    None,
}
