//! `/manager` and `/index`: projects and their flows.

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use millrace_flow::RunState;
use millrace_protocol::api::{Flow, NewProject, ProjectChange, ProjectDetail, RunFilter};
use serde_json::{Value, json};

use crate::execution::{self, submit_user};
use crate::graph::{self, Shape};
use crate::params::Params;
use crate::refusal::{Refusal, Result, Wording, refuse, unknown_call};
use crate::session::Visit;
use crate::wire::{self, merged, millis};
use crate::{pages, permissions};

const LARGEST_PAGE: usize = 1000;

fn denied(right: &str) -> String {
    format!("Permission denied. Need {right} access.")
}

/// Azkaban ignores the case of a project's name.
pub async fn find(visit: &Visit, name: &str) -> Result<ProjectDetail> {
    let missing = format!("Project {name} doesn't exist.");
    match visit.team.project(name).await.worded(404, &missing) {
        Err(refusal) if refusal.status == StatusCode::NOT_FOUND => {
            visit.team.project_like(name).await.worded(404, missing)?.ok_or(refusal)
        }
        found => found,
    }
}

pub async fn find_flow(visit: &Visit, project: &ProjectDetail, flow: &str) -> Result<Flow> {
    let missing = format!("Flow {flow} cannot be found in project {}", project.name);
    visit.team.flow(&project.name, flow).await.worded(404, missing)
}

/// The flow and the node, if `id` is such as a graph gives to a flow that is nested in another.
fn nesting<'a>(project: &ProjectDetail, id: &'a str) -> Option<(&'a str, &'a str)> {
    id.split_once(':').filter(|_| project.flows.iter().all(|flow| flow != id))
}

async fn find_maybe_nested(visit: &Visit, project: &ProjectDetail, id: &str) -> Result<Flow> {
    let nested = match nesting(project, id) {
        Some((outer, _)) => graph::embedded(find_flow(visit, project, outer).await?, id),
        None => None,
    };
    match nested {
        Some(flow) => Ok(flow),
        None => find_flow(visit, project, id).await,
    }
}

async fn try_create(visit: &Visit, params: &Params) -> Result<Value> {
    let name = params.get("name").ok_or_else(|| refuse("Project name cannot be empty."))?;
    let description = params.get("description").filter(|text| !text.trim().is_empty());
    let description = description.ok_or_else(|| refuse("Description cannot be empty."))?.into();
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    {
        return Err(refuse(
            "Project names must start with a letter, followed by any number of letters, digits, '-' or '_'.",
        ));
    }
    let exists = "Project already exists.";
    match find(visit, name).await {
        Ok(_) => return Err(refuse(exists)),
        Err(refusal) if refusal.status != StatusCode::NOT_FOUND => return Err(refusal),
        Err(_) => {}
    }
    let denied = format!("User {} doesn't have permission to create projects.", visit.user);
    let created = visit.team.create_project(&NewProject { name: name.into(), description }).await;
    created.worded(409, exists).worded(403, denied)?;
    let path = format!("manager?project={name}");
    Ok(json!({ "status": "success", "action": "redirect", "path": path }))
}

pub async fn create(visit: &Visit, params: &Params) -> Result<Value> {
    try_create(visit, params).await.or_else(Refusal::into_status)
}

/// For the calls that tell of a failure on the front page.
fn told_on_front_page(refusal: Refusal) -> Result<Response> {
    if refusal.is_passing() {
        return Err(refusal);
    }
    Ok(pages::redirect_with(pages::FAILURE, &refusal.text))
}

pub async fn delete(visit: &Visit, params: &Params) -> Result<Response> {
    let name = params.text("project")?;
    let deletion = async {
        let denied = format!("Cannot delete. User '{}' is not an ADMIN.", visit.user);
        visit.team.delete_project(&find(visit, name).await?.name).await.worded(403, denied)?;
        let done = "was successfully deleted and associated schedules are removed.";
        Ok(pages::redirect_with(pages::SUCCESS, &format!("Project '{name}' {done}")))
    };
    deletion.await.or_else(told_on_front_page)
}

pub async fn download(visit: &Visit, params: &Params) -> Result<Response> {
    let download = async {
        let project = find(visit, params.text("project")?).await?;
        let version = params.maybe_number("version")?.unwrap_or(project.version);
        let zip = visit.team.download(&project.name, version).await.worded(403, denied("WRITE"))?;
        let file = project.name.replace(|c: char| !c.is_ascii(), "_");
        let headers = [
            ("content-type", "application/zip".to_owned()),
            ("content-disposition", format!("attachment; filename=\"{file}.zip\"")),
            ("version", version.to_string()),
            ("projectid", project.id.to_string()),
        ];
        Ok((headers, Body::from_stream(zip)).into_response())
    };
    download.await.or_else(told_on_front_page)
}

/// Every member can read all of the team's projects, so a user's are those that they created.
pub async fn list(visit: &Visit, call: &str, params: &Params) -> Result<Value> {
    let creator = match call {
        "fetchallprojects" => None,
        "fetchuserprojects" => params.get("user"),
        _ => return Err(unknown_call(call)),
    };
    let mut projects = visit.team.projects().await?;
    projects.retain(|it| creator.is_none_or(|user| visit.means(user, &it.created_by)));
    let users = permissions::of_users(visit).await?;
    let entry = |project: &ProjectDetail| {
        json!({
            "projectId": project.id, "projectName": project.name, "createdBy": project.created_by,
            "createdTime": project.created_at.as_millisecond(),
            "userPermissions": users, "groupPermissions": permissions::of_groups(project),
        })
    };
    Ok(json!({ "projects": Vec::from_iter(projects.iter().map(entry)) }))
}

pub async fn ajax(visit: &Visit, call: &str, params: &Params) -> Result<Response> {
    let name = params.text("project")?;
    let project = match find(visit, name).await {
        Ok(project) => project,
        Err(refusal) => return Ok(refusal.beside(json!({ "project": name }))),
    };
    let about = json!({ "project": project.name, "projectId": project.id });
    Ok(match answer(visit, &project, call, params).await.worded(403, denied("WRITE")) {
        Ok(answer) => wire::json(&merged(about, answer)),
        // A client takes this status for "no such flow".
        Err(refusal) if call == "fetchflowjobs" && refusal.status == StatusCode::NOT_FOUND => {
            Refusal { status: StatusCode::INTERNAL_SERVER_ERROR, ..refusal }.beside(about)
        }
        Err(refusal) => refusal.beside(about),
    })
}

async fn answer(
    visit: &Visit,
    project: &ProjectDetail,
    call: &str,
    params: &Params,
) -> Result<Value> {
    let flow_key = if params.has("flowName") { "flowName" } else { "flow" };
    let flow = || async { find_maybe_nested(visit, project, params.text(flow_key)?).await };
    Ok(match call {
        "getProjectId" => json!({}),
        "fetchprojectflows" => {
            json!({ "flows": Vec::from_iter(project.flows.iter().map(|it| json!({ "flowId": it }))) })
        }
        "fetchflowgraph" => Shape::of(&flow().await?).graph(),
        "fetchflowjobs" => Shape::of(&flow().await?).levels(),
        "fetchflowdetails" => graph::details(&flow().await?),
        "fetchflownodedata" => graph::node_data(&flow().await?, params.text("node")?)?,
        "fetchJobInfo" => graph::job_info(&flow().await?, params.text("jobName")?)?,
        "setJobOverrideProperty" => {
            let (flow, job) = (flow().await?, params.text("jobName")?);
            let properties = graph::overridden(&flow, job, params)?;
            let (flow, job) = match nesting(project, &flow.name) {
                Some((outer, node)) => (outer, format!("{node}:{job}")),
                None => (&*flow.name, job.to_owned()),
            };
            visit.team.set_job_properties((&project.name, flow, &job), properties).await?;
            json!({})
        }
        "fetchFlowExecutions" => history(visit, project, params).await?,
        "fetchLastSuccessfulFlowExecution" => last_success(visit, project, params).await?,
        "changeDescription" => {
            let description = Some(params.text("description")?.to_owned());
            let change = ProjectChange { description, ..ProjectChange::default() };
            visit.team.change_project(&project.name, &change).await.map(|_| json!({}))?
        }
        "fetchProjectLogs" => events(visit, project, params).await?,
        "upload" => return Err(refuse("An upload must be a multipart/form-data POST.")),
        _ => permissions::ajax(visit, project, call, params).await?,
    })
}

async fn history(visit: &Visit, project: &ProjectDetail, params: &Params) -> Result<Value> {
    let flow = params.text("flow")?;
    let (from, length): (usize, usize) = (params.number("start")?, params.number("length")?);
    if length > 10 * LARGEST_PAGE && total_of(visit, project, flow).await? > 10 * LARGEST_PAGE {
        return Err(refuse(format!("Ask for at most {} executions at once.", 10 * LARGEST_PAGE)));
    }
    let mut executions = Vec::new();
    let total = loop {
        let (offset, wanted) = (from.saturating_add(executions.len()), length - executions.len());
        let page =
            visit.team.history(&project.name, flow, offset, wanted.min(LARGEST_PAGE)).await?;
        for run in page.items.iter().take(wanted) {
            executions.push(json!({
                "execId": run.id, "flowId": run.flow, "projectId": project.id,
                "status": execution::status_of(visit, run).await?,
                "submitTime": run.created_at.as_millisecond(), "submitUser": submit_user(run),
                "startTime": millis(run.started_at), "endTime": millis(run.ended_at),
            }));
        }
        if page.next.is_none() || executions.len() == length {
            break page.total;
        }
    };
    Ok(json!({
        "flow": flow, "total": total, "from": from, "length": length, "executions": executions,
    }))
}

async fn total_of(visit: &Visit, project: &ProjectDetail, flow: &str) -> Result<usize> {
    Ok(visit.team.history(&project.name, flow, 0, 1).await?.total as usize)
}

async fn last_success(visit: &Visit, project: &ProjectDetail, params: &Params) -> Result<Value> {
    let filter = RunFilter {
        project: Some(project.name.clone()),
        flow: Some(params.text("flow")?.to_owned()),
        state: Some(RunState::Succeeded),
        ..RunFilter::default()
    };
    Ok(match visit.team.runs(filter, 1).await?.first() {
        Some(run) => json!({ "success": "true", "message": "", "execId": run.id }),
        None => json!({ "success": "false", "message": "This flow has no successful run." }),
    })
}

/// Its uploads and its creation, newest first. All else is in the audit trail.
async fn events(visit: &Visit, project: &ProjectDetail, params: &Params) -> Result<Value> {
    let size: usize = params.maybe_number("size")?.unwrap_or(LARGEST_PAGE);
    let skip = params.maybe_number("skip")?.unwrap_or(0);
    let versions = visit.team.versions(&project.name, size.saturating_add(skip)).await?;
    let uploads = versions.iter().filter(|it| it.deployed_at >= project.created_at).map(|it| {
        let message = format!("Uploaded version {}", it.version);
        json!([it.deployed_by, it.deployed_at.as_millisecond(), "UPLOADED", message])
    });
    let created = json!([project.created_by, project.created_at.as_millisecond(), "CREATED", ""]);
    let rows = Vec::from_iter(uploads.chain([created]).skip(skip).take(size));
    Ok(json!({ "columns": ["user", "time", "type", "message"], "logData": rows }))
}
