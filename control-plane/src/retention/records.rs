//! What retention stores.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use millrace_flow::context::RunFacts;
use millrace_flow::links::FlowId;
use millrace_flow::{JobState, Object, RunState};
use millrace_protocol::api::{Retained, Retention};
use serde::{Deserialize, Serialize};

use crate::records::{Pins, ProgressRecord, RunRecord};
use crate::store::StoredRun;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RetentionRecord {
    pub periods: Retention,
    pub changed_at: Timestamp,
}

/// Enough of a run that no wait, `depends_on_past` or backfill notices its removal.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RemovedRun {
    pub id: i64,
    pub flow: FlowId,
    pub logical_date: Timestamp,
    pub params: Object,
    pub partial: bool,
    pub state: RunState,
    pub jobs: BTreeMap<JobState, Vec<String>>,
    pub ended_at: Timestamp,
    pub removed_at: Timestamp,
}

impl RemovedRun {
    pub fn state_of(&self, job: &str) -> Option<JobState> {
        let mut states = self.jobs.iter();
        states.find(|(_, names)| names.iter().any(|name| name == job)).map(|(state, _)| *state)
    }

    /// Only its id, date, parameters and state are true.
    pub fn into_outline(self) -> StoredRun {
        let Self { id, flow: FlowId { team, project, flow }, logical_date, params, .. } = self;
        let facts =
            RunFacts { id, team, project, flow, logical_date, params, ..Default::default() };
        let record = RunRecord {
            facts: Arc::new(facts),
            created_at: self.ended_at,
            schedule: None,
            scheduled_by: None,
            options: Arc::default(),
            follows: None,
            parent: None,
            background: false,
            partial: self.partial,
            depth: 0,
            definition: None,
            restored: false,
            pins: Pins::default(),
        };
        let mut status = ProgressRecord::default();
        status.progress.state = self.state;
        StoredRun { record: Arc::new(record), status }
    }
}

/// What can be removed of a run that stays.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Logs,
    Artifacts,
}

impl Part {
    pub const ALL: [Self; 2] = [Self::Logs, Self::Artifacts];

    pub fn period(self) -> Retained {
        match self {
            Self::Logs => Retained::Logs,
            Self::Artifacts => Retained::Artifacts,
        }
    }

    pub fn as_str(self) -> &'static str {
        self.period().as_str()
    }

    /// Its folder in storage.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Logs => "logs",
            Self::Artifacts => "parcels",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Litter {
    /// Its jobs, attempts, logs and artifacts.
    Run { id: i64, uuid: String },
    /// It stays if the run has been repaired since that revision.
    Part { id: i64, uuid: String, part: Part, revision: i64 },
    /// Those of a backfill.
    Cells(i64),
    /// It stays if it has come into use again.
    Content(Content, String),
}

/// What is stored once for a digest, however many things refer to it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Bundle,
    Plugin,
    Artifact,
}

impl Litter {
    pub fn name(&self) -> String {
        match self {
            Self::Run { id, .. } => format!("run {id}"),
            Self::Part { id, part, .. } => format!("{} {id}", part.as_str()),
            Self::Cells(id) => format!("cells {id}"),
            Self::Content(kind, digest) => format!("{kind:?} {digest}"),
        }
    }
}
