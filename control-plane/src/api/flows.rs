//! A flow's definition and its runs.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use millrace_flow::graph::Graph;
use millrace_flow::model::{Dialect, Properties};
use millrace_flow::revise;
use millrace_protocol::api::{self, Flow, FlowRuns, JobProperties, Page, Run};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments};
use super::jobs::find_job;
use super::runs::find_run;
use super::selection::view_all;
use super::{Routes, Shared, views};
use crate::app::App;
use crate::auth::{AsDeveloper, AsViewer, Scope};
use crate::error::{Error, Result};
use crate::records::FlowKey;
use crate::scheduler::{Deployment, Project};
use crate::store::StoredRun;

type FlowPath = Segments<(String, String, String)>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_flow))
        .routes(routes!(get_run_flow))
        .routes(routes!(list_flow_runs))
        .routes(routes!(list_live_runs))
        .routes(routes!(set_properties))
}

async fn view(app: &App, scope: &Scope, of: (&str, i64), graph: &Graph) -> Result<Json<Flow>> {
    let mut flow = views::flow(scope, of, graph.flow());
    if flow.default_pool.is_none() {
        flow.default_pool = app.store.team(scope.team()).await?.and_then(|team| team.default_pool);
    }
    Ok(Json(flow))
}

/// A deployed flow. Its jobs' `with` and `properties` are shown only to a `developer`.
#[utoipa::path(get, path = "/projects/{project}/flows/{flow}", responses((status = 200, body = Flow)))]
async fn get_flow(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, name, flow)): FlowPath,
) -> Result<Json<Flow>> {
    let asker = scope.clone();
    let project =
        app.writer.call(move |scheduler| scheduler.project(&asker, &name).cloned()).await?;
    let about = &project.record.project;
    view(&app, &scope, (&about.name, about.version), project.flow(&flow)?).await
}

/// The flow as this run has it, whatever has been deployed since.
#[utoipa::path(get, path = "/runs/{run}/flow", responses((status = 200, body = Flow)))]
async fn get_run_flow(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id)): Segments<(String, i64)>,
) -> Result<Json<Flow>> {
    let key = FlowKey::of(&find_run(&app, &scope, id).await?.record);
    let graph = app.definitions.get(&app.store, &key).await?;
    view(&app, &scope, (&key.project, key.version), &graph).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Offset {
    /// How many of the newest to pass over. Ignored beside a `cursor`.
    offset: Option<usize>,
}

/// A flow's runs, newest first, and how many it has.
#[utoipa::path(get, path = "/projects/{project}/flows/{flow}/runs", params(Offset, Paging), responses((status = 200, body = FlowRuns)))]
async fn list_flow_runs(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, project, flow)): FlowPath,
    Options(Offset { offset }): Options<Offset>,
    Options(paging): Options<Paging>,
) -> Result<Json<FlowRuns>> {
    let window = paging.window()?;
    let offset = offset.filter(|_| window.after.is_none()).unwrap_or(0);
    let (runs, total) = app.store.history(&scope, (&project, &flow), offset, window).await?;
    let Json(Page { items, next }) =
        paging.page(view_all(&app, &scope, runs).await?, |it| it.id, |it| it);
    Ok(Json(FlowRuns { items, next, total }))
}

/// A flow's runs that have not ended, newest first.
#[utoipa::path(get, path = "/projects/{project}/flows/{flow}/live-runs", params(Paging), responses((status = 200, body = Page<Run>)))]
async fn list_live_runs(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, project, flow)): FlowPath,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Run>>> {
    let before = paging.window()?.after.unwrap_or(i64::MAX);
    let asker = scope.clone();
    let mut runs =
        app.writer.call(move |scheduler| Ok(scheduler.live_runs(&asker, &project, &flow))).await?;
    runs.retain(|run| run.id() < before);
    Ok(paging.page(runs, StoredRun::id, |run| views::run(&scope, run)))
}

fn with_properties(
    project: &Project,
    (flow, job): (&str, &str),
    properties: Properties,
    about: api::Project,
) -> Result<Deployment> {
    let graph = project.flow(flow)?;
    if graph.flow().dialect != Dialect::Properties {
        return Err(Error::invalid("this flow's jobs have no properties; change its file"));
    }
    let mut edited = graph.flow().clone();
    revise::replace_properties(&mut edited, find_job(graph, job)?, properties)
        .map_err(Error::invalid)?;
    let (mut flows, mut record) = (project.flows.clone(), project.record.clone());
    flows.insert(flow.to_owned(), Arc::new(Graph::new(edited).map_err(Error::invalid)?));
    record.project = about;
    let definitions = flows.values().map(|graph| serde_json::to_string(graph.flow()));
    let definitions = definitions.collect::<Result<_, _>>().map_err(Error::internal)?;
    Ok(Deployment { project: Arc::new(Project { record, flows }), definitions })
}

/// Replaces a job's own properties until the next deploy. This makes a version with the same files.
#[utoipa::path(put, path = "/projects/{project}/flows/{flow}/jobs/{job}/properties", request_body = JobProperties, responses((status = 200, body = api::Project)))]
async fn set_properties(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((team, name, flow, job)): Segments<(String, String, String, String)>,
    Payload(JobProperties { properties }): Payload<JobProperties>,
) -> Result<Json<api::Project>> {
    let (lock, shared) = (crate::deploy::lock_name(&team, &name), app.clone());
    let edit = async move {
        let (asker, target) = (scope.clone(), format!("{job} of {name}/{flow}"));
        let project =
            app.writer.call(move |scheduler| scheduler.project(&asker, &name).cloned()).await?;
        let about = api::Project {
            version: app.store.last_version(&scope, &project.record.project.name).await? + 1,
            deployed_by: scope.actor().to_owned(),
            deployed_at: crate::writer::now(),
            ..project.record.project.clone()
        };
        let version = about.clone();
        let deployment = app
            .parse(move || with_properties(&project, (&flow, &job), properties, version))
            .await?;
        let event = scope.did("project.edit", format!("{target}, as version {}", about.version));
        let commit = move |scheduler: &mut crate::scheduler::Scheduler| {
            scheduler.add_version(&deployment);
            scheduler.audit(event.clone());
            Ok(())
        };
        app.writer.call(commit).await.map(|()| Json(about))
    };
    shared.exclusively(lock, edit).await
}
