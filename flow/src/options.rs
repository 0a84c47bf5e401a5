//! What a request or a schedule may ask of one run, beyond its parameters.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::graph::{Graph, JobIndex};
use crate::model::{AfterFailure, Dialect, Notify, Properties, is_default};
use crate::names::{check_target, excerpt, suggestion};

/// Each is looked at whenever its run changes.
const MOST_DEADLINES: usize = 200;
const MOST_TARGETS: usize = 100;
const MOST_PROPERTY_BYTES: usize = 256 * 1024;

/// Starts the reason of a job or a run that a [`TimeLimit`] has stopped.
pub const STOPPED_LATE: &str = "stopped, as it did not";

/// What is left out is as the flow says.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunOptions {
    /// Each waits for what it needs, is then skipped whatever their result, and counts as a success.
    #[serde(skip_serializing_if = "is_default")]
    pub skip: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub after_failure: Option<AfterFailure>,
    #[serde(skip_serializing_if = "is_default")]
    pub overlap: Option<Concurrency>,
    /// For each occasion named, in place of the flow's list.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, Vec<String>>)]
    pub notify: Notify,
    /// Whether the `failed` targets are also told as soon as a job has doomed the run.
    #[serde(skip_serializing_if = "is_default")]
    pub notify_early: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub deadlines: Vec<TimeLimit>,
    /// In place of the flow's.
    #[serde(skip_serializing_if = "is_default")]
    pub priority: Option<i32>,
    /// By job, laid over its own. Only for a flow that has properties. Needs `developer`.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, BTreeMap<String, String>>)]
    pub properties: BTreeMap<String, Properties>,
}

crate::words! {
    /// What a run does about the unfinished runs of its flow.
    Concurrency {
        /// It is refused.
        Skip = "skip",
        Parallel = "parallel",
        /// Each job waits until the same job has ended in the newest of them.
        BehindJob = "behind_job",
        /// And until the jobs that need that one have.
        BehindNextJobs = "behind_next_jobs",
        /// Its jobs wait until the newest of them has ended.
        BehindRun = "behind_run",
    }
}

impl Concurrency {
    pub fn follows(self) -> bool {
        !matches!(self, Self::Skip | Self::Parallel)
    }
}

/// How long the run, or one job, may take from its actual start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TimeLimit {
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Option<String>,
    /// Such as `1h30m`.
    #[serde(with = "written")]
    #[schema(value_type = String)]
    pub within: SignedDuration,
    /// Any other end misses it, at once.
    #[serde(default)]
    pub must_succeed: bool,
    #[serde(default)]
    pub notify: Vec<String>,
    /// Cancels the run that has missed it. A job's attempt is stopped, and counts as failed.
    #[serde(default)]
    pub cancel: bool,
}

mod written {
    use jiff::SignedDuration;
    use serde::{Deserialize, Deserializer, Serializer, de};

    use crate::time::{parse_duration, show_duration};

    pub fn serialize<S: Serializer>(duration: &SignedDuration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&show_duration(*duration))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SignedDuration, D::Error> {
        parse_duration(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}

impl RunOptions {
    /// Whether they fit this flow.
    pub fn check(&self, graph: &Graph) -> Result<(), String> {
        let limited = self.deadlines.iter().filter_map(|limit| limit.job.as_ref());
        let mut named = self.skip.iter().chain(self.properties.keys()).chain(limited);
        if let Some(name) = named.find(|name| graph.find(name).is_none()) {
            let hint = suggestion(name, graph.flow().jobs.iter().map(|job| &*job.name));
            return Err(format!("the flow has no job `{}`{hint}", excerpt(name)));
        }
        if self.deadlines.len() > MOST_DEADLINES {
            return Err(format!("a run may have {MOST_DEADLINES} deadlines"));
        }
        if self.deadlines.iter().any(|limit| limit.notify.is_empty() && !limit.cancel) {
            return Err("a deadline needs someone to `notify`, or `cancel: true`".into());
        }
        for targets in self.notify.values().chain(self.deadlines.iter().map(|it| &it.notify)) {
            if targets.len() > MOST_TARGETS {
                return Err(format!("a `notify` list may have {MOST_TARGETS} entries"));
            }
            targets.iter().try_for_each(|target| check_target(target))?;
        }
        self.check_properties(graph)
    }

    fn check_properties(&self, graph: &Graph) -> Result<(), String> {
        let texts = || self.properties.values().flatten().flat_map(|(key, value)| [key, value]);
        if !self.properties.is_empty() && graph.flow().dialect != Dialect::Properties {
            Err("this flow's jobs have no properties; pass a parameter instead".into())
        } else if texts().map(String::len).sum::<usize>() > MOST_PROPERTY_BYTES {
            Err(format!("`properties` may take {} KiB", MOST_PROPERTY_BYTES / 1024))
        } else if texts().any(|text| text.contains('\0')) {
            Err("a property may not hold a NUL character".into())
        } else {
            Ok(())
        }
    }

    pub fn skipped(&self, graph: &Graph) -> Vec<JobIndex> {
        self.skip.iter().filter_map(|name| graph.find(name)).collect()
    }

    /// Those given for a job and for the groups around it. A group's yield to its members' own.
    pub(crate) fn properties_of(&self, graph: &Graph, job: JobIndex) -> Properties {
        let mut laid_over = Properties::new();
        if !self.properties.is_empty() {
            for level in Vec::from_iter(graph.with_groups(job)).into_iter().rev() {
                let level = graph.job(level);
                laid_over.retain(|key, _| !level.properties.contains_key(key));
                laid_over.extend(self.properties.get(&level.name).cloned().unwrap_or_default());
            }
        }
        laid_over
    }
}
