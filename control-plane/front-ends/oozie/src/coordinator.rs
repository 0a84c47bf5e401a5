//! A schedule as a coordinator job.

use jiff::SignedDuration;
use millrace_flow::model::Catchup;
use millrace_flow::{Object, RunState};
use millrace_formats::oozie::{Kind, USER};
use millrace_protocol::api::{Flow, ProjectDetail, Run, RunFilter, Schedule, ScheduleSource};
use millrace_protocol::client::TeamClient;
use serde_json::{Value, json};

use crate::id::Id;
use crate::refusal::Result;
use crate::submit::BUNDLE_NAME;
use crate::wire::{self, date};
use crate::workflow::Status;

/// How many of the newest failures tell KILLED from FAILED.
const FAILURES_SEEN: usize = 100;

pub struct Coordinator<'a> {
    pub team: &'a TeamClient,
    pub schedule: Schedule,
    pub flow: Flow,
}

pub fn is_coordinator(schedule: &Schedule) -> bool {
    schedule.source == ScheduleSource::File
        && schedule.name == Kind::Coordinator.word()
        && schedule.start.is_some()
}

impl<'a> Coordinator<'a> {
    pub async fn of(team: &'a TeamClient, schedule: Schedule) -> Result<Self> {
        Ok(Self { flow: team.flow(&schedule.project, &schedule.flow).await?, team, schedule })
    }

    pub async fn find(team: &'a TeamClient, id: i64) -> Result<Option<Self>> {
        match team.schedule(id).await {
            Ok(schedule) if is_coordinator(&schedule) => Self::of(team, schedule).await.map(Some),
            Err(error) if error.status() != Some(404) => Err(error.into()),
            _ => Ok(None),
        }
    }

    pub async fn get(team: &'a TeamClient, id: i64) -> Result<Self> {
        Self::find(team, id).await?.ok_or_else(|| Id::Coordinator(id).unknown())
    }

    pub fn id(&self) -> String {
        Id::Coordinator(self.schedule.id).to_string()
    }

    pub fn name(&self) -> &str {
        self.flow.description.as_ref().unwrap_or(&self.flow.name)
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.flow.params[name]["default"].as_str()
    }

    pub fn owns(&self, run: &Run) -> bool {
        run.schedule == Some(self.schedule.id)
    }

    /// Newest first.
    pub async fn runs(&self, filter: RunFilter, most: usize) -> Result<Vec<Run>> {
        let (project, flow) = (Some(self.flow.project.clone()), Some(self.flow.name.clone()));
        let mut runs = self.team.runs(RunFilter { project, flow, ..filter }, most).await?;
        runs.retain(|run| self.owns(run));
        Ok(runs)
    }

    /// Newest first.
    pub async fn live_runs(&self) -> Result<Vec<Run>> {
        let mut runs = self.team.live_runs(&self.flow.project, &self.flow.name).await?;
        runs.retain(|run| self.owns(run));
        Ok(runs)
    }

    /// The schedule was read before its runs are, so one with no tick left has made them all.
    pub async fn status(&self) -> Result<Status> {
        let Schedule { stopped, paused, unsettled, start, .. } = self.schedule;
        if stopped {
            return Ok(Status::Killed);
        } else if unsettled.is_some() || !self.live_runs().await?.is_empty() {
            let is_early = start.is_some_and(|start| start > jiff::Timestamp::now());
            return Ok(match (paused, is_early) {
                (true, _) => Status::Suspended,
                (_, true) => Status::Prep,
                _ => Status::Running,
            });
        }
        let mut ends = Vec::new();
        for state in [RunState::Succeeded, RunState::Cancelled, RunState::Failed] {
            let most = if state == RunState::Failed { FAILURES_SEEN } else { 1 };
            let filter = RunFilter { state: Some(state), ..RunFilter::default() };
            ends.extend(self.runs(filter, most).await?.iter().map(Status::of));
        }
        let has_missed = self.schedule.catchup == Catchup::All
            && !self.team.missed_ticks(self.schedule.id).await?.is_empty();
        ends.extend(has_missed.then_some(Status::DoneWithError));
        Ok(Status::of_ended(&ends))
    }

    fn frequency(&self) -> (String, &'static str) {
        let Some(step) = &self.schedule.every else { return (self.schedule.cron.clone(), "CRON") };
        let (count, unit) = step.split_at(step.find(char::is_alphabetic).unwrap_or(step.len()));
        let count = count.parse::<u64>().unwrap_or_default();
        match unit {
            "m" => (count.to_string(), "MINUTE"),
            "h" => ((count * 60).to_string(), "MINUTE"),
            "d" => (count.to_string(), "DAY"),
            "w" => (count.to_string(), "WEEK"),
            "mo" => (count.to_string(), "MONTH"),
            _ => (step.clone(), "NONE"),
        }
    }

    pub fn configuration(&self) -> String {
        let names = self.flow.params.as_object().into_iter().flat_map(Object::keys);
        let pairs = names.filter_map(|name| Some((name.clone(), json!(self.property(name)?))));
        wire::configuration(&pairs.collect())
    }

    /// As it stands in a list.
    pub fn row(&self, status: Status, project: &ProjectDetail) -> Value {
        let (id, schedule, (frequency, unit)) = (self.id(), &self.schedule, self.frequency());
        let policy = match schedule.catchup {
            Catchup::All => "FIFO",
            Catchup::Latest => "LAST_ONLY",
            Catchup::None => "NONE",
        };
        // Oozie's end is exclusive.
        let end = schedule.end.and_then(|it| it.checked_add(SignedDuration::from_secs(1)).ok());
        let bundle = project.labels.get(BUNDLE_NAME).map(|_| Id::Bundle(project.id).to_string());
        let concurrency = i32::try_from(self.flow.max_active_runs.unwrap_or(1)).unwrap_or(-1);
        json!({
            "coordJobId": id, "coordJobName": self.name(), "status": status, "bundleId": bundle,
            "coordJobPath": self.property(&Kind::Coordinator.property()),
            "user": self.property(USER), "executionPolicy": policy, "concurrency": concurrency,
            "frequency": frequency, "timeUnit": unit, "timeZone": self.flow.timezone,
            "createdTime": date(project.created_at), "startTime": date(schedule.start),
            "endTime": date(end),
            "nextMaterializedTime": date(schedule.unsettled.filter(|_| !schedule.stopped)),
            "coordExternalId": null, "timeOut": null, "pauseTime": null, "lastAction": null,
            "group": null, "acl": null, "conf": null, "consoleUrl": null, "actions": [], "total": 0,
            "toString": format!("Coordinator application id[{id}] status[{status}]"),
        })
    }
}
