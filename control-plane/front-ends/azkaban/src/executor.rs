//! `/executor`: starting, following and steering executions.

use axum::http::StatusCode;
use axum::response::Response;
use millrace_flow::JobState;
use millrace_flow::model::{FailureEffect, Occasion};
use millrace_protocol::api::{Cancel, NewRun, Rerun, Run};
use serde_json::{Value, json};

use crate::execution::Execution;
use crate::options::{self, POOL};
use crate::params::Params;
use crate::refusal::{Result, Wording, refuse, unknown_call};
use crate::session::Visit;
use crate::wire::{self, merged};
use crate::{logs, manager, schedules};

pub fn denied(visit: &Visit, right: &str, project: &str) -> String {
    format!("User '{}' doesn't have {right} permissions on {project}", visit.user)
}

pub async fn ajax(visit: &Visit, call: &str, params: &Params) -> Result<Response> {
    let answer = match call {
        "executeFlow" => return execute(visit, params).await,
        "getRunning" => running(visit, params).await?,
        "flowInfo" if !params.has("execid") => flow_info(visit, params).await?,
        _ if !params.has("execid") && params.has("project") => return Err(unknown_call(call)),
        _ => {
            let id = params.number("execid")?;
            let missing = format!("Cannot find execution '{id}'");
            of_execution(visit, id, call, params).await.worded(404, missing)?
        }
    };
    Ok(wire::json(&answer))
}

async fn execute(visit: &Visit, params: &Params) -> Result<Response> {
    let project = manager::find(visit, params.text("project")?).await?;
    let flow = manager::find_flow(visit, &project, params.text("flow")?).await?;
    let (mut given, options) = options::read(params, &flow)?;
    let pool = flow.pool_param.is_none().then(|| given.shift_remove(POOL)).flatten();
    let pool = pool.and_then(|pool| pool.as_str().map(str::to_owned));
    let request = NewRun { params: given, pool, options, ..NewRun::default() };
    let (name, about) = (&flow.name, json!({ "project": project.name, "flow": flow.name }));
    let right = if request.options.properties.is_empty() { "EXECUTE" } else { "WRITE" };
    let started = visit.team.start(&project.name, name, &request).await;
    Ok(match started.worded(403, denied(visit, right, &project.name)) {
        Ok(Run { id, .. }) => {
            let message = format!("Execution queued successfully with exec id {id}");
            wire::json(&merged(about, json!({ "execid": id, "message": message })))
        }
        Err(mut refusal) => {
            if refusal.text.contains("`overlap: skip`") {
                refusal.text = format!("Flow {name} is already running. Skipping execution.");
            }
            if refusal.status != StatusCode::FORBIDDEN {
                refusal.text = format!("Error submitting flow {name}. {}", refusal.text);
            }
            refusal.beside(merged(about, json!({ "execid": -1 })))
        }
    })
}

async fn running(visit: &Visit, params: &Params) -> Result<Value> {
    let project = manager::find(visit, params.text("project")?).await?;
    let runs = visit.team.live_runs(&project.name, params.text("flow")?).await?;
    let ids = Vec::from_iter(runs.iter().rev().map(|run| run.id));
    Ok(if ids.is_empty() { json!({}) } else { json!({ "execIds": ids }) })
}

async fn flow_info(visit: &Visit, params: &Params) -> Result<Value> {
    let project = manager::find(visit, params.text("project")?).await?;
    let flow = manager::find_flow(visit, &project, params.text("flow")?).await?;
    let mut info = json!({
        "successEmails": options::addresses(flow.notify.get(&Occasion::Succeeded)),
        "failureEmails": options::addresses(flow.notify.get(&Occasion::Failed)),
    });
    if let Some(pool) = &flow.default_pool {
        info = merged(info, json!({ POOL: pool, "flowParam": { POOL: pool } }));
    }
    let schedule = schedules::of_flow(visit, &project.name, &flow.name).await?;
    if let Some(next) = schedule.and_then(|schedule| schedule.next) {
        info["scheduled"] = next.as_millisecond().into();
    }
    Ok(info)
}

async fn of_execution(visit: &Visit, id: i64, call: &str, params: &Params) -> Result<Value> {
    let execution = || async { Execution::read(visit, id).await?.with_attempts(visit).await };
    Ok(match call {
        "fetchexecflow" => {
            let execution = execution().await?;
            let project_id = match visit.team.project(&execution.run.project).await {
                // Runs outlive their project.
                Err(error) if error.status() == Some(404) => -1,
                project => project?.id,
            };
            execution.whole(project_id)
        }
        "fetchexecflowupdate" => execution().await?.update(params.number("lastUpdateTime")?),
        "fetchExecJobLogs" => logs::of_job(visit, id, params).await?,
        "fetchExecFlowLogs" => logs::of_flow(&execution().await?, params)?,
        "flowInfo" => options::of_execution(&Execution::read(visit, id).await?),
        "cancelFlow" | "pauseFlow" | "resumeFlow" | "retryFailedJobs" => {
            let run = visit.team.run(id, None).await?;
            steer(visit, &run, call).await.worded(403, denied(visit, "EXECUTE", &run.project))?
        }
        _ => return Err(unknown_call(call)),
    })
}

async fn steer(visit: &Visit, run: &Run, call: &str) -> Result<Value> {
    if run.state.is_final() {
        let text = format!("Execution {} of flow {} isn't running.", run.id, run.flow);
        return match call {
            "resumeFlow" => Ok(json!({ "resume": text })),
            "retryFailedJobs" => Err(refuse("Flow has already finished. Please re-execute.")),
            _ => Err(refuse(text)),
        };
    }
    match call {
        "cancelFlow" => drop(visit.team.cancel(run.id, &Cancel::default()).await?),
        "retryFailedJobs" => retry(visit, run.id).await?,
        _ => drop(visit.team.set_run_paused(run.id, call == "pauseFlow").await?),
    }
    Ok(json!({}))
}

/// Redoes the jobs that failed, and all that their failure kept from running.
async fn retry(visit: &Visit, id: i64) -> Result<()> {
    let execution = Execution::read(visit, id).await?;
    let undone = execution.jobs().filter(|(spec, job)| match job.state {
        _ if spec.is_group => false,
        JobState::Failed => spec.failure != FailureEffect::Allowed,
        state => matches!(state, JobState::UpstreamFailed | JobState::Cancelled),
    });
    let from = Vec::from_iter(undone.map(|(spec, _)| spec.name.clone()));
    if !from.is_empty() {
        visit.team.rerun(id, &Rerun { from, ..Rerun::default() }).await?;
    }
    Ok(())
}
