//! A backfill as it is stored: a plan of cells, each one flow on one date. The plan is made here,
//! away from the writer, and carried out by the scheduler.

mod layout;
mod plan;
mod progress;
mod view;

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::Object;
use millrace_flow::links::FlowId;
use millrace_protocol::api::{BackfillState, CellState, Consent, NewBackfill};
use serde::{Deserialize, Serialize};

pub use layout::Source;
pub use plan::plan;
pub use progress::Progress;

#[derive(Debug, Clone)]
pub struct Plan {
    pub record: BackfillRecord,
    /// By flow and then by date, so each comes after all that it needs.
    pub cells: Vec<Cell>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BackfillRecord {
    /// 0 until it is stored.
    pub id: i64,
    pub team: String,
    pub request: NewBackfill,
    pub requested_by: String,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub state: BackfillState,
    /// The other teams that have cells in it.
    pub teams: BTreeMap<String, Consent>,
    /// The flow that was asked for is the first.
    pub flows: Vec<PlannedFlow>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedFlow {
    pub id: FlowId,
    pub timezone: String,
    pub visible_to: Vec<String>,
    pub variants: Vec<Variant>,
    /// The positions of its cells.
    pub cells: Range<usize>,
    pub counts: BTreeMap<CellState, u32>,
    pub typical: Option<SignedDuration>,
}

/// One way to run a flow, such as that of one of its schedules.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub params: Object,
    /// Those of them that tell its runs from another variant's.
    pub marks: Object,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cell {
    pub flow: usize,
    pub variant: usize,
    pub date: Timestamp,
    /// The logical dates that count as the same as `date`.
    pub slot: Range<Timestamp>,
    pub needs: Vec<usize>,
    pub state: CellState,
    pub run: Option<i64>,
    pub reason: Option<String>,
}

impl BackfillRecord {
    pub fn concerns(&self, team: &str) -> bool {
        self.team == team || self.teams.contains_key(team)
    }

    /// A token that is limited to projects sees a backfill only if it reaches every flow of it.
    pub fn is_within(&self, scope: &crate::auth::Scope) -> bool {
        self.flows.iter().all(|flow| scope.reaches_flow(&flow.id))
    }

    pub fn most_active(&self) -> u32 {
        self.request.max_active_runs.unwrap_or(4)
    }

    fn consent_for(&self, flow: usize) -> Consent {
        self.teams.get(&self.flows[flow].id.team).copied().unwrap_or(Consent::Accepted)
    }

    fn count(&self, state: CellState) -> u32 {
        self.flows.iter().filter_map(|flow| flow.counts.get(&state)).sum()
    }
}

impl PlannedFlow {
    pub fn is_visible_to(&self, team: &str) -> bool {
        self.id.team == team || self.visible_to.iter().any(|other| other == team)
    }
}
