//! Pausing, cancelling, approving, marking and rerunning.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::revise;
use millrace_protocol::api::{Approval, Cancel, Mark, Rerun, RerunVersion, Rerunning, Role, Run};
use utoipa_axum::routes;

use super::extract::{Options, Payload, Segments, Wait};
use super::runs::{find_run, idempotency_key, once, wait_for};
use super::{Routes, Shared, views};
use crate::app::App;
use crate::auth::{AsOperator, AsViewer, Scope};
use crate::error::{Error, Result};
use crate::records::{FlowKey, IdempotencyKey};
use crate::scheduler::{Loaded, Revision, Watch};
use crate::store::StoredRun;

/// A run can end between being read and being repaired, but not again and again.
const TRIES: usize = 3;
const LONGEST_COMMENT: usize = 4096;

type Id = Segments<(String, i64)>;
type JobPath = Segments<(String, i64, String)>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(pause_run))
        .routes(routes!(resume_run))
        .routes(routes!(cancel_run))
        .routes(routes!(rerun_run))
        .routes(routes!(mark_job))
        .routes(routes!(approve_job))
}

/// For what can be done only to a live run.
async fn must_be_live(
    app: &App,
    scope: &Scope,
    id: i64,
    changed: Option<StoredRun>,
) -> Result<StoredRun> {
    match changed {
        Some(run) => Ok(run),
        None => Err(Error::conflict(format!(
            "run {id} has ended: it is {}",
            find_run(app, scope, id).await?.status.progress.state
        ))),
    }
}

pub async fn pause(app: &App, scope: &Scope, id: i64, paused: bool) -> Result<StoredRun> {
    let asker = scope.clone();
    must_be_live(
        app,
        scope,
        id,
        app.writer.call(move |scheduler| scheduler.pause_run(&asker, id, paused)).await?,
    )
    .await
}

/// Keeps the run's queued jobs from starting. Those under way go on.
#[utoipa::path(post, path = "/runs/{run}/pause", responses((status = 200, body = Run)))]
async fn pause_run(
    State(app): Shared,
    scope: AsOperator,
    Segments((_, id)): Id,
) -> Result<Json<Run>> {
    pause(&app, &scope, id, true).await.map(|run| views::run(&scope, run)).map(Json)
}

#[utoipa::path(post, path = "/runs/{run}/resume", responses((status = 200, body = Run)))]
async fn resume_run(
    State(app): Shared,
    scope: AsOperator,
    Segments((_, id)): Id,
) -> Result<Json<Run>> {
    pause(&app, &scope, id, false).await.map(|run| views::run(&scope, run)).map(Json)
}

pub async fn cancel(app: &App, scope: &Scope, id: i64, how: Cancel) -> Result<StoredRun> {
    let asker = scope.clone();
    match app.writer.call(move |scheduler| scheduler.cancel_run(&asker, id, &how)).await? {
        Some(run) => Ok(run),
        None => find_run(app, scope, id).await,
    }
}

/// Cancels a run or one job. It is `cancelling` until its work is seen to be gone; an ended run stays as it is.
#[utoipa::path(post, path = "/runs/{run}/cancel", request_body = Option<Cancel>, responses((status = 200, body = Run)))]
async fn cancel_run(
    State(app): Shared,
    scope: AsOperator,
    Segments((_, id)): Id,
    Payload(how): Payload<Cancel>,
) -> Result<Json<Run>> {
    cancel(&app, &scope, id, how).await.map(|run| views::run(&scope, run)).map(Json)
}

/// Answers an `approval` job. It takes the role that the job asks for, `operator` by default.
#[utoipa::path(post, path = "/runs/{run}/jobs/{job}/approve", request_body = Option<Approval>, responses((status = 200, body = Run)))]
async fn approve_job(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id, job)): JobPath,
    Payload(answer): Payload<Approval>,
) -> Result<Json<Run>> {
    if answer.comment.as_ref().is_some_and(|comment| comment.len() > LONGEST_COMMENT) {
        return Err(Error::invalid(format!("a comment may have at most {LONGEST_COMMENT} bytes")));
    }
    let asker = scope.clone();
    let answered =
        app.writer.call(move |scheduler| scheduler.approve(&asker, id, &job, &answer)).await?;
    must_be_live(&app, &scope, id, answered).await.map(|run| views::run(&scope, run)).map(Json)
}

async fn load(app: &App, scope: &Scope, id: i64) -> Result<Loaded> {
    let stored = find_run(app, scope, id).await?;
    let graph = app.definitions.get(&app.store, &FlowKey::of(&stored.record)).await?;
    let rows = if stored.has_ended() {
        app.store.jobs(&stored, 0..JobIndex::MAX).await?
    } else {
        Vec::new()
    };
    Ok(Loaded { stored, graph, rows })
}

/// Has `work` change a run, live or ended, with no other repair of it going on. `work` gives `None`
/// if the run has moved on since it was loaded.
async fn repair<T: Send + 'static, F: Future<Output = Result<Option<T>>> + Send>(
    app: &Arc<App>,
    scope: &Scope,
    id: i64,
    work: impl Fn(Arc<App>, Scope, Loaded) -> F + Send + 'static,
) -> Result<T> {
    let (shared, scope) = (app.clone(), scope.clone());
    let tries = async move {
        for _ in 0..TRIES {
            let loaded = load(&shared, &scope, id).await?;
            if let Some(done) = work(shared.clone(), scope.clone(), loaded).await? {
                return Ok(done);
            }
        }
        Err(Error::unavailable("the run is changing; try again"))
    };
    app.exclusively(crate::app::repair_lock(id), tries).await
}

/// Gives a job that is not under way a result, and lets what that result allows run.
#[utoipa::path(post, path = "/runs/{run}/jobs/{job}/mark", request_body = Mark, responses((status = 200, body = Run)))]
async fn mark_job(
    State(app): Shared,
    scope: AsOperator,
    Segments((_, id, job)): JobPath,
    Payload(mark): Payload<Mark>,
) -> Result<Json<Run>> {
    let work = move |app: Arc<App>, scope, loaded| {
        let (job, mark) = (job.clone(), mark.clone());
        async move {
            app.writer.call(move |scheduler| scheduler.mark(&scope, &loaded, &job, &mark)).await
        }
    };
    repair(&app, &scope, id, work).await.map(|run| views::run(&scope, run)).map(Json)
}

/// The flow that the rerun needs, unless the run's own will do.
async fn revise(
    app: &App,
    scope: &Scope,
    loaded: &Loaded,
    how: &Rerun,
) -> Result<Option<Revision>> {
    let facts = loaded.stored.record.facts.clone();
    let mut newer = None;
    if how.version == RerunVersion::Latest {
        let (scope, name) = (scope.clone(), facts.project.clone());
        let project =
            app.writer.call(move |scheduler| scheduler.project(&scope, &name).cloned()).await?;
        newer = Some(project).filter(|project| project.record.project.version != facts.version);
    }
    if newer.is_none() && how.set.is_empty() {
        return Ok(None);
    }
    let names: Vec<_> =
        loaded.rows.iter().map(|(job, row)| row.job.name(&loaded.graph, *job).to_owned()).collect();
    let (graph, settings, scope) = (loaded.graph.clone(), how.set.clone(), scope.clone());
    let build = move || {
        let mut flow = match &newer {
            Some(project) => revise::in_the_places_of(
                &Vec::from_iter(names.iter().map(String::as_str)),
                project.flow(&facts.flow)?.flow(),
            ),
            None => graph.flow().clone(),
        };
        settings
            .iter()
            .try_for_each(|(path, value)| revise::set(&mut flow, path, value))
            .map_err(Error::invalid)?;
        if !settings.is_empty() {
            scope.check_links(&facts.project, &flow)?;
        }
        let definition = serde_json::to_string(&flow).map_err(Error::internal)?;
        Ok(Some(Revision {
            graph: Arc::new(Graph::new(flow).map_err(Error::invalid)?),
            definition,
            newer,
        }))
    };
    app.parse(build).await
}

/// The run, and the names of the jobs that are redone.
pub async fn rerun(
    app: &Arc<App>,
    scope: &Scope,
    id: i64,
    how: Rerun,
    key: Option<IdempotencyKey>,
) -> Result<(StoredRun, Vec<String>)> {
    // Whoever can change what a job is given can run any program.
    if let Err(refusal) =
        scope.require(if how.set.is_empty() { Role::Operator } else { Role::Developer })
    {
        app.audit(scope.was_refused("run.rerun", format!("run {id}"), &refusal)).await?;
        return Err(refusal);
    }
    let work = move |app: Arc<App>, scope: Scope, loaded| {
        let (how, key) = (how.clone(), key.clone());
        async move {
            let revision = revise(&app, &scope, &loaded, &how).await?;
            app.writer
                .call(move |scheduler| {
                    scheduler.rerun(&scope, &loaded, (&how, revision.as_ref()), key.as_ref())
                })
                .await
        }
    };
    repair(app, scope, id, work).await
}

/// Redoes, under the same id, what failed or never ran, all that follows it, and `finally` jobs.
#[utoipa::path(post, path = "/runs/{run}/rerun", params(Wait), request_body = Option<Rerun>, responses((status = 200, body = Rerunning)))]
async fn rerun_run(
    State(app): Shared,
    scope: AsOperator,
    Segments((_, id)): Id,
    Options(wait): Options<Wait>,
    headers: HeaderMap,
    Payload(how): Payload<Rerun>,
) -> Result<Json<Rerunning>> {
    let (deadline, key) = (wait.deadline()?, idempotency_key(&headers, &(id, &how))?);
    let (shared, runner, own_key) = (app.clone(), scope.clone(), key.clone());
    let work = async move { rerun(&shared, &runner, id, how, own_key).await };
    let (mut run, redo) = once(&app, &scope, key, work).await?;
    if deadline.is_some() {
        run = wait_for(&app, &scope, id, Watch::End, deadline).await.unwrap_or(run);
    }
    Ok(Json(Rerunning { run: views::run(&scope, run), redo }))
}
