//! Starting, suspending, resuming and killing. Each is safe to repeat.

use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use millrace_flow::RunState;
use millrace_protocol::api::{Cancel, Run};
use millrace_protocol::client::TeamClient;
use serde_json::json;

use crate::bundle::Bundle;
use crate::coordinator::Coordinator;
use crate::id::Id;
use crate::refusal::{Result, refuse, unsupported};
use crate::rerun;
use crate::visit::Visit;
use crate::workflow::Status;

/// Clients expect KILLED at once, and it is said only of work that is gone.
const KILL_WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Start,
    Suspend,
    Resume,
    Kill,
}

pub async fn act(visit: Visit, id: Id) -> Result<Response> {
    let (team, action) = (&visit.team, visit.require("action")?);
    let change = match (action, &id) {
        ("rerun", &Id::Workflow(run)) => {
            return rerun::workflow(&visit, run).await.map(IntoResponse::into_response);
        }
        ("bundle-rerun", &Id::Bundle(id)) => {
            return rerun::bundle(&visit, id).await.map(IntoResponse::into_response);
        }
        ("coord-rerun", &Id::Coordinator(id)) => return act_on_actions(&visit, id, false).await,
        ("kill", &Id::Coordinator(id)) if visit.get("type").or(visit.get("scope")).is_some() => {
            return act_on_actions(&visit, id, true).await;
        }
        ("start", _) => Change::Start,
        ("suspend", _) => Change::Suspend,
        ("resume", _) => Change::Resume,
        ("kill", _) => Change::Kill,
        _ => return Err(unsupported("action", action)),
    };
    match id {
        Id::Workflow(run) => change_workflow(team, &team.run(run, None).await?, change).await?,
        Id::Coordinator(id) => {
            let coordinator = Coordinator::get(team, id).await?;
            change_coordinator(&coordinator, coordinator.status().await?, change).await?;
        }
        Id::Bundle(id) => {
            for (coordinator, status) in Bundle::get(team, id).await?.coordinators {
                if status.is_live() || change == Change::Kill {
                    change_coordinator(&coordinator, status, change).await?;
                }
            }
        }
        _ => return Err(refuse("E0302", format!("{id} is an action; give the id of its job"))),
    }
    Ok(().into_response())
}

async fn change_workflow(team: &TeamClient, run: &Run, change: Change) -> Result<()> {
    match (change, Status::of(run)) {
        (Change::Kill, _) => drop(kill(team, std::slice::from_ref(run)).await?),
        (Change::Start, Status::Running | Status::Suspended) | (Change::Resume, Status::Prep) => {}
        _ => drop(team.set_run_paused(run.id, change == Change::Suspend).await?),
    }
    Ok(())
}

/// `runs` are oldest first. The newest go first, or each would begin in the place of the one before.
async fn kill(team: &TeamClient, runs: &[Run]) -> Result<Vec<Run>> {
    for run in runs.iter().rev() {
        team.cancel(run.id, &Cancel::default()).await?;
    }
    let (deadline, mut killed) = (tokio::time::Instant::now() + KILL_WAIT, Vec::new());
    for run in runs {
        killed.push(team.run(run.id, Some(deadline - tokio::time::Instant::now())).await?);
    }
    Ok(killed)
}

async fn change_coordinator(it: &Coordinator<'_>, status: Status, change: Change) -> Result<()> {
    let (team, id) = (it.team, it.schedule.id);
    match change {
        // One that was killed before may have had actions rerun since.
        Change::Kill if status.is_live() || it.schedule.stopped => {
            team.stop_schedule(id).await?;
        }
        Change::Kill => {}
        _ if !status.is_live() => return Err(refuse("E1100", format!("{} is {status}", it.id()))),
        // It began when it was submitted.
        Change::Start => {}
        Change::Suspend => {
            team.pause_schedule(id).await?;
            set_runs_paused(it, true).await?;
        }
        Change::Resume => {
            set_runs_paused(it, false).await?;
            team.resume_catching_up(id).await?;
        }
    }
    Ok(())
}

/// Queued runs come first, so that none begins unpaused meanwhile.
async fn set_runs_paused(coordinator: &Coordinator<'_>, paused: bool) -> Result<()> {
    for run in coordinator.live_runs().await? {
        if (run.held || run.state == RunState::Paused) != paused {
            match coordinator.team.set_run_paused(run.id, paused).await {
                // It has ended, or is about to.
                Err(error) if error.status() == Some(409) => {}
                other => drop(other?),
            }
        }
    }
    Ok(())
}

async fn act_on_actions(visit: &Visit, id: i64, is_kill: bool) -> Result<Response> {
    let coordinator = Coordinator::get(&visit.team, id).await?;
    let runs = coordinator.chosen(visit.require("type")?, visit.require("scope")?).await?;
    let runs = if is_kill {
        kill(&visit.team, &runs).await?
    } else {
        rerun::actions(visit, &runs).await?
    };
    Ok(Json(json!({ "actions": coordinator.actions(&runs).await? })).into_response())
}
