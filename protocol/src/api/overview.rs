//! Many flows and runs in one answer, for dashboards.

use std::collections::BTreeMap;

use millrace_flow::{JobState, RunState, words};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Run, Schedule};

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct TeamChanges {
    /// Rises with every change to the team's runs, schedules, projects and alerts. Those of
    /// different teams can be compared.
    pub revision: i64,
}

words! {
    ConcernKind {
        /// A job has failed, in a run that goes on.
        Failed = "failed",
        Lost = "lost",
        Late = "late",
        Approval = "approval",
    }
}

/// Something in a live run that wants a person.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Concern {
    pub kind: ConcernKind,
    pub run: Run,
    /// The first job of the run that it is true of.
    pub job: Option<String>,
    pub why: String,
}

/// Each list holds at most 50. The counts are whole.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    pub revision: i64,
    /// How many runs are in each state that is not final.
    pub live_counts: BTreeMap<RunState, u32>,
    /// Those that have begun, then those that are queued.
    pub live: Vec<Run>,
    /// How many runs have each.
    pub concern_counts: BTreeMap<ConcernKind, u32>,
    pub concerns: Vec<Concern>,
    /// Those of the newest 50 whose date has not had a successful run since, with the same parameters.
    pub failed: Vec<Run>,
    /// The ten that fire next.
    pub next: Vec<Schedule>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FlowFilter {
    pub project: Option<String>,
    /// Text in `project/flow`, its owner, its description or the name of one of its jobs.
    pub q: Option<String>,
    /// Gives the runs for this logical date, in each flow's own zone, instead of the latest.
    pub date: Option<String>,
    /// How many runs of each flow to give: 10 by default, and 50 at most.
    pub runs: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FlowSummary {
    pub project: String,
    pub name: String,
    pub description: Option<String>,
    pub owner: Option<String>,
    /// How many it has.
    pub jobs: usize,
    /// The first five whose names hold `q`.
    pub matching_jobs: Vec<String>,
    pub schedules: Vec<Schedule>,
    /// Newest first.
    pub runs: Vec<Run>,
}

/// A page of a flow's jobs, with the state of each in its latest runs.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Grid {
    /// Newest first.
    pub runs: Vec<Run>,
    pub items: Vec<GridRow>,
    /// The `cursor` of the following page.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct GridRow {
    pub job: String,
    /// One for each of `runs`; null where that run has no such job.
    pub states: Vec<Option<JobState>>,
}

/// The files of one version of a project, by path.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Sources {
    pub files: Vec<SourceFile>,
    /// How many more it has than one answer holds.
    pub more: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SourceFile {
    pub path: String,
    pub bytes: u64,
    /// Absent if it is not text, or too large.
    pub text: Option<String>,
}
