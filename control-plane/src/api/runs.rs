//! Starting and reading runs.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use millrace_flow::time::parse_instant;
use millrace_protocol::api::{NewRun, Page, Run, RunFilter};
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout_at};
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments, Wait};
use super::jobs::find_job;
use super::selection::{select, view_all, view_one};
use super::{Routes, Shared, views};
use crate::app::App;
use crate::auth::{AsOperator, AsViewer, Scope};
use crate::error::{Error, Result};
use crate::records::IdempotencyKey;
use crate::scheduler::{Project, RunRequest, Scheduler, Watch};
use crate::store::StoredRun;
use crate::telemetry::AboutRun;

const LONGEST_KEY: usize = 255;

type Id = Segments<(String, i64)>;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(start_run)).routes(routes!(list_runs)).routes(routes!(get_run))
}

pub async fn find_run(app: &App, scope: &Scope, id: i64) -> Result<StoredRun> {
    match app.store.run(scope, id).await? {
        Some(run) => Ok(run),
        None => Err(crate::retention::missing_run(app, scope, id).await),
    }
}

/// The run, once what is watched for has happened, it has ended, or `deadline` has passed.
pub async fn wait_for(
    app: &App,
    scope: &Scope,
    id: i64,
    watch: Watch,
    deadline: Option<Instant>,
) -> Result<StoredRun> {
    if let Some(deadline) = deadline {
        let scope = scope.clone();
        match app.writer.call(move |scheduler| Ok(scheduler.watch(&scope, id, watch))).await? {
            Some((run, None)) => return Ok(run),
            Some((_, Some(news))) => match timeout_at(deadline, news).await {
                Ok(news) => {
                    return news
                        .map_err(|_| Error::unavailable("the server is restarting; ask again"));
                }
                Err(_elapsed) => {}
            },
            None => {}
        }
    }
    find_run(app, scope, id).await
}

pub fn idempotency_key(
    headers: &HeaderMap,
    request: &impl Serialize,
) -> Result<Option<IdempotencyKey>> {
    let Some(value) = headers.get("idempotency-key") else { return Ok(None) };
    let name = value.to_str().ok().filter(|name| (1..=LONGEST_KEY).contains(&name.len()));
    let name = name.ok_or_else(|| {
        Error::bad_request(format!("an Idempotency-Key needs 1 to {LONGEST_KEY} ASCII characters"))
    })?;
    let mut request = serde_json::json!(request);
    request.sort_all_objects();
    Ok(Some(IdempotencyKey {
        name: name.to_owned(),
        fingerprint: hex::encode(Sha256::digest(request.to_string())),
    }))
}

/// Does `work` unless a request with the same key has, in which case it returns that one's run.
pub async fn once<T: Default + Send + 'static>(
    app: &Arc<App>,
    scope: &Scope,
    key: Option<IdempotencyKey>,
    work: impl Future<Output = Result<(StoredRun, T)>> + Send + 'static,
) -> Result<(StoredRun, T)> {
    let Some(key) = key else { return work.await };
    let (lock, shared, scope) =
        (format!("key {}/{}", scope.team(), key.name), app.clone(), scope.clone());
    let work = async move {
        match shared.store.idempotency_key(&scope, &key.name).await? {
            None => work.await,
            Some((fingerprint, run)) if fingerprint == key.fingerprint => {
                Ok((find_run(&shared, &scope, run).await?, T::default()))
            }
            Some((_, run)) => Err(Error::invalid(format!(
                "this Idempotency-Key was used for a different request, on run {run}"
            ))),
        }
    };
    app.exclusively(lock, work).await
}

fn check_request(project: Arc<Project>, flow: &str, new: NewRun) -> Result<RunRequest> {
    let request = RunRequest::new(project, flow, &new.params)?.with_options(new.options.into())?;
    let logical_date =
        new.date.map(|date| parse_instant(&date, request.graph.dating().zone())).transpose();
    let logical_date = logical_date.map_err(|error| Error::invalid(format!("date: {error}")))?;
    let only = new
        .jobs
        .iter()
        .map(|name| find_job(&request.graph, name).map_err(|error| Error::invalid(error.detail)));
    let only = only.collect::<Result<_>>()?;
    Ok(RunRequest { only, logical_date, pool: new.pool, paused: new.paused, ..request })
}

/// Starts a run. With an `Idempotency-Key` header, a repeat of the request returns the same run.
#[utoipa::path(post, path = "/projects/{project}/flows/{flow}/runs", params(Wait), request_body = Option<NewRun>, responses((status = 201, body = Run)))]
async fn start_run(
    State(app): Shared,
    scope: AsOperator,
    Segments((_, project, flow)): Segments<(String, String, String)>,
    Options(wait): Options<Wait>,
    headers: HeaderMap,
    Payload(new): Payload<NewRun>,
) -> Result<(StatusCode, Extension<AboutRun>, Json<Run>)> {
    let (deadline, key) = (wait.deadline()?, idempotency_key(&headers, &(&project, &flow, &new))?);
    let (writer, asker, starter, own_key) =
        (app.writer.clone(), scope.clone(), scope.clone(), key.clone());
    let start = async move {
        let project =
            writer.call(move |scheduler| scheduler.project(&asker, &project).cloned()).await?;
        let request = check_request(project, &flow, new)?;
        let start = move |scheduler: &mut Scheduler| {
            let run = scheduler.start_run(&starter, &request, own_key.as_ref())?;
            let end = deadline.and_then(|_| scheduler.watch(&starter, run.id(), Watch::End)?.1);
            Ok((run, end))
        };
        writer.call(start).await
    };
    let (mut run, end) = once(&app, &scope, key, start).await?;
    // The run exists by now, so an error here must not tempt the caller to start another.
    if let Some((deadline, end)) = deadline.zip(end) {
        run = match timeout_at(deadline, end).await {
            Ok(ended) => ended.unwrap_or(run),
            Err(_elapsed) => find_run(&app, &scope, run.id()).await.unwrap_or(run),
        };
    } else if deadline.is_some() && !run.has_ended() {
        run = wait_for(&app, &scope, run.id(), Watch::End, deadline).await.unwrap_or(run);
    }
    Ok((StatusCode::CREATED, Extension(AboutRun(run.id())), Json(views::run(&scope, run))))
}

/// Runs, newest first.
#[utoipa::path(get, path = "/runs", params(RunFilter, Paging), responses((status = 200, body = Page<Run>)))]
async fn list_runs(
    State(app): Shared,
    scope: AsViewer,
    Options(filter): Options<RunFilter>,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Run>>> {
    let runs = select(&app, &scope, &filter, paging.window()?).await?;
    Ok(paging.page(view_all(&app, &scope, runs).await?, |run| run.id, |run| run))
}

/// A run. With `wait`, the answer is held until it ends.
#[utoipa::path(get, path = "/runs/{run}", params(Wait), responses((status = 200, body = Run)))]
async fn get_run(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id)): Id,
    Options(wait): Options<Wait>,
) -> Result<Json<Run>> {
    let run = wait_for(&app, &scope, id, Watch::End, wait.deadline()?).await?;
    view_one(&app, &scope, run).await.map(Json)
}
