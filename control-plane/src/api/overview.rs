//! Many flows and runs in one answer. No query here reads more as history grows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use millrace_flow::graph::Graph;
use millrace_flow::time::{parse_instant, parse_last_instant};
use millrace_flow::{JobState, RunState};
use millrace_protocol::api::{
    Concern, FlowFilter, FlowSummary, Grid, GridRow, Overview, Page, TeamChanges,
};
use serde::Deserialize;
use tokio::time::timeout_at;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Options, Paging, Segments, Wait};
use super::{Routes, Shared, views};
use crate::auth::AsViewer;
use crate::error::{Error, Result};
use crate::records::FlowKey;
use crate::store::{FlowDates, RunFilter, Window};

const MOST_LISTED: usize = 50;
const GRID_RUNS: usize = 25;
const MATCHING_JOBS: usize = 5;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_team_changes))
        .routes(routes!(get_overview))
        .routes(routes!(list_flows))
        .routes(routes!(get_grid))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SinceRevision {
    /// An earlier answer's `revision`.
    since: Option<i64>,
}

/// The team's revision. With `wait`, the answer is held until that is past `since`.
#[utoipa::path(get, path = "/changes", params(SinceRevision, Wait), responses((status = 200, body = TeamChanges)))]
async fn get_team_changes(
    State(app): Shared,
    scope: AsViewer,
    Options(SinceRevision { since }): Options<SinceRevision>,
    Options(wait): Options<Wait>,
) -> Result<Json<TeamChanges>> {
    let (deadline, since) = (wait.deadline()?, since.unwrap_or(-1));
    let (mut revision, news) =
        app.writer.call(move |scheduler| Ok(scheduler.watch_team(&scope, since))).await?;
    if let Some((deadline, news)) = deadline.zip(news)
        && let Ok(news) = timeout_at(deadline, news).await
    {
        revision = news.map_err(|_| Error::unavailable("the server is restarting; ask again"))?;
    }
    Ok(Json(TeamChanges { revision }))
}

/// What has failed, is late, is lost or waits for approval; what runs now, and what fires next.
#[utoipa::path(get, path = "/overview", responses((status = 200, body = Overview)))]
async fn get_overview(State(app): Shared, scope: AsViewer) -> Result<Json<Overview>> {
    let asker = scope.clone();
    let glance =
        app.writer.call(move |scheduler| Ok(scheduler.glance(&asker, MOST_LISTED))).await?;
    let filter = RunFilter { state: Some(RunState::Failed), ..RunFilter::default() };
    let failed = app.store.runs(&scope, filter, Window { after: None, limit: MOST_LISTED }).await?;
    let failed = app.store.not_made_good(failed).await?;
    let concerns = glance.concerns.into_iter();
    let concerns = concerns.map(|(kind, run, job, why)| Concern {
        kind,
        run: views::run(&scope, run),
        job,
        why,
    });
    let next = glance.next.into_iter();
    let next = next
        .map(|(record, graph)| views::schedule(&scope, record, graph.as_deref().map(Graph::flow)));
    Ok(Json(Overview {
        revision: glance.revision,
        live_counts: glance.live_counts,
        live: glance.live.into_iter().map(|run| views::run(&scope, run)).collect(),
        concern_counts: glance.concern_counts,
        concerns: concerns.collect(),
        failed: failed.into_iter().map(|run| views::run(&scope, run)).collect(),
        next: next.collect(),
    }))
}

/// The instants of one logical date, in the flow's zone.
fn instants_of(date: &str, graph: &Graph) -> Result<Range<Timestamp>> {
    let (zone, mistake) = (graph.dating().zone(), |cause| Error::invalid(format!("date: {cause}")));
    let first = parse_instant(date, zone).map_err(mistake)?;
    let last = parse_last_instant(date, zone).map_err(mistake)?;
    Ok(first..last.checked_add(jiff::SignedDuration::from_millis(1)).unwrap_or(last))
}

/// The flow without its schedules and runs, if it holds `wanted`, which is in lower case.
fn summary(project: &str, graph: &Graph, wanted: &str) -> Option<FlowSummary> {
    let flow = graph.flow();
    let holds = |text: &String| text.to_lowercase().contains(wanted);
    let searched = if wanted.is_empty() { &[] } else { flow.jobs.as_slice() };
    let names = searched.iter().map(|job| &job.name).filter(|name| holds(name));
    let matching_jobs = Vec::from_iter(names.take(MATCHING_JOBS).cloned());
    let is_found = !matching_jobs.is_empty()
        || holds(&format!("{project}/{}", flow.name))
        || flow.owner.iter().chain(&flow.description).any(holds);
    is_found.then(|| FlowSummary {
        project: project.to_owned(),
        name: flow.name.clone(),
        description: flow.description.clone(),
        owner: flow.owner.clone(),
        jobs: flow.jobs.len(),
        matching_jobs,
        schedules: Vec::new(),
        runs: Vec::new(),
    })
}

/// The deployed flows, by project and name, each with its schedules and latest runs.
#[utoipa::path(get, path = "/flows", params(FlowFilter, Paging), responses((status = 200, body = Page<FlowSummary>)))]
async fn list_flows(
    State(app): Shared,
    scope: AsViewer,
    Options(filter): Options<FlowFilter>,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<FlowSummary>>> {
    let (asker, Window { after, limit }) = (scope.clone(), paging.window::<String>()?);
    let after = after.as_deref().and_then(|after| after.split_once('/')).unwrap_or_default();
    let wanted = filter.q.unwrap_or_default().trim().to_lowercase();
    let projects = app.writer.call(move |scheduler| Ok(scheduler.projects(&asker))).await?;
    let mut found: Vec<(FlowSummary, &Arc<Graph>)> = Vec::new();
    for project in &projects {
        let name = project.record.project.name.as_str();
        if filter.project.as_deref().is_none_or(|wanted| wanted == name) {
            let flows = project.flows.iter().filter(|(flow, _)| (name, flow.as_str()) > after);
            let flows =
                flows.filter_map(|(_, graph)| Some((summary(name, graph, &wanted)?, graph)));
            found.extend(flows.take(limit - found.len()));
        }
    }
    let names = Vec::from_iter(found.iter().map(|(it, _)| (it.project.clone(), it.name.clone())));
    let asker = scope.clone();
    let schedules = app.writer.call(move |scheduler| {
        let of =
            |(project, flow): &(String, String)| scheduler.schedules_of_flow(&asker, project, flow);
        Ok(Vec::from_iter(names.iter().map(of)))
    });
    let most = filter.runs.unwrap_or(10).min(MOST_LISTED);
    let mut wanted: Vec<FlowDates<'_>> = Vec::new();
    for (flow, graph) in &found {
        let dates = filter.date.as_deref().map(|date| instants_of(date, graph)).transpose()?;
        wanted.push((&flow.project, &flow.name, dates));
    }
    let runs = app.store.runs_of_flows(&scope, &wanted, most).await?;
    for (((flow, graph), runs), schedules) in found.iter_mut().zip(runs).zip(schedules.await?) {
        flow.runs = runs.into_iter().map(|run| views::run(&scope, run)).collect();
        flow.schedules = schedules
            .into_iter()
            .map(|it| views::schedule(&scope, it, Some(graph.flow())))
            .collect();
    }
    Ok(paging.page(found, |(it, _)| format!("{}/{}", it.project, it.name), |(flow, _)| flow))
}

/// The state of each of a page of the flow's jobs, in each of its latest 25 runs.
#[utoipa::path(get, path = "/projects/{project}/flows/{flow}/grid", params(Paging), responses((status = 200, body = Grid)))]
async fn get_grid(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, project, flow)): Segments<(String, String, String)>,
    Options(paging): Options<Paging>,
) -> Result<Json<Grid>> {
    let (asker, name, Window { after, limit }) =
        (scope.clone(), project.clone(), paging.window::<u32>()?);
    let deployed =
        app.writer.call(move |scheduler| scheduler.project(&asker, &name).cloned()).await?;
    let graph = deployed.flow(&flow)?;
    let jobs = graph.flow().jobs.iter().enumerate().skip(after.map_or(0, |it| it as usize + 1));
    let Json(Page { mut items, next }) = paging.page(
        Vec::from_iter(jobs.take(limit)),
        |(position, _)| *position,
        |(_, job)| GridRow { job: job.name.clone(), states: Vec::new() },
    );
    let filter = RunFilter { project: Some(&project), flow: Some(&flow), ..RunFilter::default() };
    let runs = app.store.runs(&scope, filter, Window { after: None, limit: GRID_RUNS }).await?;
    for run in &runs {
        // A job's position may differ in the version that the run has.
        let own = app.definitions.get(&app.store, &FlowKey::of(&run.record)).await?;
        let positions = Vec::from_iter(items.iter().map(|row| own.find(&row.job)));
        let known = || positions.iter().flatten().copied();
        let range = known().min().unwrap_or(0)..known().max().map_or(0, |last| last + 1);
        let rows = app.store.jobs(run, range).await?.into_iter();
        let states: HashMap<_, JobState> = rows.map(|(job, row)| (job, row.job.state)).collect();
        for (row, position) in items.iter_mut().zip(positions) {
            row.states.push(position.map(|job| states.get(&job).copied().unwrap_or_default()));
        }
    }
    Ok(Json(Grid {
        runs: runs.into_iter().map(|run| views::run(&scope, run)).collect(),
        items,
        next,
    }))
}
