//! A run as a workflow job, and its jobs as actions.

use millrace_flow::json::as_text;
use millrace_flow::run::ENDED_AT;
use millrace_flow::{JobState, RunState, words};
use millrace_formats::oozie::{Kind, USER};
use millrace_protocol::api::{Job, Run};
use millrace_protocol::client::TeamClient;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::coordinator::Coordinator;
use crate::id::Id;
use crate::refusal::Result;
use crate::wire::{self, date};

pub const EXTERNAL_ID: &str = "oozie.wf.external.id";

words! {
    /// Of a workflow, coordinator or bundle.
    Status {
        Prep = "PREP",
        Running = "RUNNING",
        Suspended = "SUSPENDED",
        Succeeded = "SUCCEEDED",
        Killed = "KILLED",
        Failed = "FAILED",
        DoneWithError = "DONEWITHERROR",
    }
}

impl Status {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Prep | Self::Running | Self::Suspended)
    }

    /// A run is RUNNING until its work is seen to be gone.
    pub fn of(run: &Run) -> Self {
        let reached_kill = run.why.as_ref().is_some_and(|why| why.starts_with(ENDED_AT));
        match run.state {
            _ if run.held && run.schedule.is_some() => Self::Suspended,
            RunState::Queued => Self::Prep,
            RunState::Paused if run.held => Self::Prep,
            RunState::Paused => Self::Suspended,
            RunState::Running | RunState::Cancelling => Self::Running,
            RunState::Succeeded => Self::Succeeded,
            RunState::Failed if !reached_kill => Self::Failed,
            RunState::Failed | RunState::Cancelled => Self::Killed,
        }
    }

    /// Of something whose parts have all ended, each in one of these ways.
    pub fn of_ended(parts: &[Self]) -> Self {
        let first = parts.first().copied().unwrap_or(Self::Succeeded);
        if parts.iter().all(|it| *it == first) { first } else { Self::DoneWithError }
    }
}

pub fn user(run: &Run) -> String {
    run.params.get(USER).map_or(run.requested_by.clone(), as_text)
}

/// A child's properties may be its parent's.
pub fn path(run: &Run) -> Option<&str> {
    run.params.get(&Kind::Workflow.property()).filter(|_| run.parent.is_none())?.as_str()
}

/// As it stands in a list.
pub fn row(run: &Run) -> Value {
    let (id, status) = (Id::Workflow(run.id).to_string(), Status::of(run));
    let started_at = run.started_at.filter(|_| status != Status::Prep);
    json!({
        "id": id, "appName": run.flow, "appPath": path(run), "status": status, "user": user(run),
        "externalId": run.params.get(EXTERNAL_ID).filter(|_| run.parent.is_none()),
        "parentId": run.parent.map(|parent| Id::Workflow(parent).to_string()),
        "run": run.reruns, "createdTime": date(run.created_at), "startTime": date(started_at),
        "endTime": date(run.ended_at),
        "lastModTime": date(run.ended_at.or(started_at).unwrap_or(run.created_at)),
        "group": null, "acl": null, "conf": null, "consoleUrl": null, "actions": [],
        "toString": format!("Workflow id[{id}] status[{status}]"),
    })
}

/// With the actions that have been reached, in the order of their start.
pub async fn info(team: &TeamClient, run: &Run) -> Result<(Value, Vec<Value>)> {
    let (flow, mut jobs) = (team.flow_of_run(run.id).await?, team.jobs(run.id).await?);
    let mut info = row(run);
    info["appName"] = flow.description.as_ref().unwrap_or(&run.flow).as_str().into();
    info["conf"] = wire::configuration(&run.params).into();
    if let Some(schedule) = run.schedule
        && let Some(coordinator) = Coordinator::find(team, schedule).await?
    {
        let number = coordinator.numbering().await?.number_of(run.due_at);
        info["parentId"] = Id::Action(schedule, number).to_string().into();
    }
    jobs.retain(|job| !run.held && was_reached(job));
    jobs.sort_by_key(|job| job.started_at.or(job.queued_at).or(job.ended_at));
    // The jobs that were added to the workflow's own have a dot in their names.
    let nodes = jobs.iter().filter(|job| !job.name.contains('.')).map(|job| {
        let written = flow.jobs.iter().find(|it| it.name == job.name);
        action(run, job, written.map_or(&job.job_type, |it| &it.job_type), &jobs)
    });
    Ok((info, nodes.collect()))
}

pub fn was_reached(job: &Job) -> bool {
    match job.state {
        JobState::Pending | JobState::Skipped | JobState::UpstreamFailed => false,
        JobState::Cancelled => job.started_at.is_some(),
        _ => true,
    }
}

/// The node that came next: `B`, or the one that `A.to.B` or `B.look` stands for.
fn transition<'a>(job: &Job, reached: &'a [Job]) -> Option<&'a str> {
    let next = &reached.iter().find(|other| other.needs.contains(&job.name))?.name;
    next.split_once(".to.").map_or(next.as_str(), |it| it.1).split('.').next()
}

fn action(run: &Run, job: &Job, written_type: &str, reached: &[Job]) -> Value {
    let status = match job.state {
        JobState::Queued | JobState::Waiting if job.ended_at.is_some() => "USER_RETRY",
        JobState::Queued => "PREP",
        JobState::Succeeded => "OK",
        JobState::Failed if written_type == "kill" => "OK",
        JobState::Failed => "ERROR",
        JobState::Cancelled => "KILLED",
        _ => "RUNNING",
    };
    let (kind, next) = match written_type {
        "fork" => (":FORK:".to_owned(), Some("*")),
        "join" | "end" | "kill" => {
            (format!(":{}:", written_type.to_uppercase()), transition(job, reached))
        }
        "decision" => ("switch".into(), transition(job, reached)),
        other => (other.into(), transition(job, reached)),
    };
    let child = job.outputs.get("run").filter(|_| job.job_type == "flow").and_then(Value::as_i64);
    let application = ["application_id", "driver_id"].iter().find_map(|key| job.outputs.get(*key));
    let has_failed = job.state == JobState::Failed;
    let code = job.exit_code.map_or("ERROR".into(), |code| code.to_string());
    json!({
        "id": Id::Node(run.id, job.name.clone()).to_string(), "name": job.name, "type": kind,
        "status": status, "transition": next.filter(|_| job.state.is_final()),
        "startTime": date(job.started_at), "endTime": date(job.ended_at),
        "retries": 0, "userRetryCount": job.attempts.saturating_sub(1),
        "data": (!job.outputs.is_empty()).then(|| wire::properties(&job.outputs)),
        "externalId": child.map(|it| Id::Workflow(it).to_string()).or(application.map(as_text)),
        "externalStatus": job.state.as_str().to_uppercase(),
        "errorCode": has_failed.then_some(code), "errorMessage": job.why.as_ref().filter(|_| has_failed),
        "consoleUrl": job.outputs.get("tracking_url"),
        "conf": null, "stats": null, "externalChildIDs": null, "trackerUri": null, "cred": null,
        "toString": format!("Action name[{}] status[{status}]", job.name),
    })
}
