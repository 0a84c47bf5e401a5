//! Everything that an attempt's templates and a job's `when` can see.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calendar::Calendar;
use crate::model::Properties;
use crate::{JobState, Object, RunKind};

/// What is fixed about a run from the moment it is requested, through retries and reruns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunFacts {
    pub id: i64,
    /// Random, so that runs stay distinct even if a restored database hands out an id again.
    pub uuid: String,
    pub team: String,
    pub project: String,
    pub version: i64,
    pub flow: String,
    pub kind: RunKind,
    pub requested_by: String,
    /// The member behind a run that no member requested: who made its schedule or its backfill,
    /// else who deployed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answerable: Option<String>,
    #[serde(default)]
    pub deployed: Deployed,
    /// `ts`. Its date in `timezone` is `ds`.
    pub logical_date: Timestamp,
    /// The schedule's tick, or else when the run was requested.
    pub due_at: Timestamp,
    /// An IANA zone.
    pub timezone: String,
    pub params: Object,
    /// The names of those that were asked for, even if with their default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub given_params: Vec<String>,
}

impl RunFacts {
    pub(crate) fn zone_name(&self) -> &str {
        if self.timezone.is_empty() { "UTC" } else { &self.timezone }
    }

    /// Always a member's name, where `requested_by` may be such as `schedule 7`.
    pub fn user(&self) -> &str {
        self.answerable.as_ref().unwrap_or(&self.requested_by)
    }
}

/// Of the run's version of its project.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Deployed {
    pub project_id: i64,
    pub by: String,
    pub at: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    pub run: Arc<RunFacts>,
    pub run_started_at: Timestamp,
    pub job: String,
    /// From 1.
    pub attempt: u32,
    /// When the attempt began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// In a job with `for_each`.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub item: Option<Value>,
    /// The body of the webhook call, for the `params` of its `start_on`.
    #[serde(skip)]
    pub event: Option<Value>,
    /// The flow's, if the job's text counts its days.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calendar: Option<Arc<Calendar>>,
    /// Only the jobs, variables and secrets that the job's text refers to are present.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<String, Upstream>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub vars: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, Secret>,
    /// In the properties dialect: every property that the job sees, merged but not substituted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: Properties,
    /// The workspace's absolute path. The agent fills it in before rendering.
    #[serde(skip)]
    pub workspace: Option<String>,
    /// The path of each artifact that the job's text refers to. The agent fills these in too.
    #[serde(skip)]
    pub artifacts: BTreeMap<String, String>,
}

fn even_if_null<'de, D: serde::Deserializer<'de>>(present: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(present).map(Some)
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Upstream {
    pub state: JobState,
    pub outputs: Arc<Object>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failure>>,
}

/// Of a job that has failed for good.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub at: Option<Timestamp>,
}

/// Text that debug output never shows.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(***)")
    }
}
