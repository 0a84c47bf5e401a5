//! Backfills: stored plans that run flows for past dates.

use std::collections::BTreeMap;

use jiff::Timestamp;
use millrace_flow::{Object, words};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

words! {
    /// Which dates a backfill runs.
    #[derive(Default)]
    BackfillOnly {
        #[default]
        All = "all",
        /// Those with no run.
        Missing = "missing",
        /// Those with no run, or whose latest failed or was cancelled.
        Failed = "failed",
    }
}

words! {
    BackfillState {
        /// A dry run.
        Planned = "planned",
        Running = "running",
        /// All that is left waits for another team to accept.
        Waiting = "waiting",
        Paused = "paused",
        Cancelling = "cancelling",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl BackfillState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

words! {
    CellState {
        Pending = "pending",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        /// It needs a cell that failed.
        UpstreamFailed = "upstream_failed",
        /// Left out by `only`.
        Skipped = "skipped",
        /// Its team declined, or that of a cell which it needs.
        Declined = "declined",
        Cancelled = "cancelled",
    }
}

words! {
    /// Whether a team lets a backfill run its flows.
    Consent {
        Asked = "asked",
        Accepted = "accepted",
        Declined = "declined",
    }
}

words! {
    BackfillAction {
        Accept = "accept",
        Decline = "decline",
        Pause = "pause",
        Resume = "resume",
        Retry = "retry",
        Cancel = "cancel",
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBackfill {
    pub project: String,
    pub flow: String,
    /// The first logical date: a date or local time in the flow's zone, or an RFC 3339 instant.
    pub start: String,
    /// The last, which is included.
    pub end: String,
    /// Also runs the flows that start on this one or wait for it, and theirs in turn.
    #[serde(default)]
    pub downstream: bool,
    #[serde(default)]
    pub only: BackfillOnly,
    /// Over all its flows; 4 by default.
    pub max_active_runs: Option<u32>,
    /// For the flow that is named, over those of its schedules.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub params: Object,
    /// Answers with the plan and its cells, and stores nothing.
    #[serde(default)]
    pub dry_run: bool,
}

/// A backfill as one team may see it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Backfill {
    /// Absent in a dry run.
    pub id: Option<i64>,
    pub state: BackfillState,
    /// The team that started it.
    pub team: String,
    /// Like `flow`, absent for a team that the flow is not visible to.
    pub project: Option<String>,
    pub flow: Option<String>,
    pub start: String,
    pub end: String,
    pub downstream: bool,
    pub only: BackfillOnly,
    pub max_active_runs: u32,
    /// Absent for other teams.
    pub requested_by: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// Cells by state: all of them for the team that started it, and its own for another.
    pub counts: BTreeMap<CellState, u32>,
    /// The other teams' answers. One that was asked sees only its own.
    pub teams: BTreeMap<String, Consent>,
    /// The team's own flows and those visible to it, each after those that it needs.
    pub flows: Vec<BackfillFlow>,
    /// Only in a dry run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<BackfillCell>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BackfillFlow {
    /// `project/flow`, after its team if that is another.
    pub flow: String,
    pub counts: BTreeMap<CellState, u32>,
    /// The median length of its latest successful runs, if it has any.
    pub typical_seconds: Option<f64>,
    /// That, for each of its cells that the plan runs.
    pub estimated_seconds: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CellFilter {
    #[param(inline)]
    pub state: Option<CellState>,
    /// Only cells of this day or a later one, in each flow's own zone.
    #[param(value_type = Option<String>, format = Date)]
    pub start: Option<jiff::civil::Date>,
    /// Only cells of the first so many days that have any.
    pub days: Option<u32>,
}

/// One flow on one date.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BackfillCell {
    pub flow: String,
    /// With the offset of the flow's zone.
    pub logical_date: String,
    pub state: CellState,
    /// Like `run` and `why`, empty for another team's cell.
    #[schema(value_type = Object)]
    pub params: Object,
    pub run: Option<i64>,
    pub why: Option<String>,
}
