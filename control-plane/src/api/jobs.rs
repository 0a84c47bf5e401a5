//! A run's jobs, their attempts and their logs.

use std::ops::Range;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use millrace_flow::JobState;
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::names::suggestion;
use millrace_protocol::api::{
    Attempt, Job, LOG_ATTEMPT_HEADER, LOG_COMPLETE_HEADER, LOG_INCOMPLETE_HEADER,
    LOG_LENGTH_HEADER, Page, RunChanges,
};
use serde::Deserialize;
use tokio::time::timeout_at;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Options, Paging, Segments, Wait};
use super::passwords::Screen;
use super::runs::{find_run, wait_for};
use super::{Routes, Shared, views};
use crate::app::App;
use crate::auth::{AsViewer, Scope};
use crate::error::{Error, Result};
use crate::logs::Reader;
use crate::records::{FlowKey, JobRow};
use crate::retention::{Part, check_kept};
use crate::scheduler::{JobStatus, Watch};
use crate::store::{StoredRun, Window};

type JobPath = Segments<(String, i64, String)>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_jobs))
        .routes(routes!(get_changes))
        .routes(routes!(get_job))
        .routes(routes!(list_attempts))
        .routes(routes!(get_log))
}

pub fn find_job(graph: &Graph, name: &str) -> Result<JobIndex> {
    let names = graph.flow().jobs.iter().map(|job| job.name.as_str());
    graph.find(name).ok_or_else(|| Error::not_found("job", name).with(suggestion(name, names)))
}

/// A run that the caller may see, with its flow.
struct Opened<'a> {
    app: &'a App,
    scope: &'a Scope,
    run: StoredRun,
    graph: Arc<Graph>,
    screen: Screen,
}

impl<'a> Opened<'a> {
    async fn new(app: &'a App, scope: &'a Scope, run: StoredRun) -> Result<Self> {
        let graph = app.definitions.get(&app.store, &FlowKey::of(&run.record)).await?;
        let screen = Screen::new(scope, &run.record, &graph);
        Ok(Self { app, scope, run, graph, screen })
    }

    async fn find(app: &'a App, scope: &'a Scope, id: i64) -> Result<Self> {
        Self::new(app, scope, find_run(app, scope, id).await?).await
    }

    /// The jobs in `range` that changed after revision `since`. Brings `self.run` up to date.
    async fn jobs(&mut self, range: Range<JobIndex>, since: i64) -> Result<Vec<JobStatus>> {
        let id = self.run.id();
        if !self.run.has_ended() {
            let (scope, range) = (self.scope.clone(), range.clone());
            // Only the scheduler knows why a job waits.
            match self
                .app
                .writer
                .call(move |scheduler| Ok(scheduler.jobs(&scope, id, range.clone(), since)))
                .await?
            {
                Some((run, jobs)) => {
                    self.run = run;
                    return Ok(jobs);
                }
                None => self.run = find_run(self.app, self.scope, id).await?,
            }
        }
        let rows = self.app.store.jobs(&self.run, range).await?.into_iter();
        let changed = rows.filter(|(_, row)| row.revision > since);
        Ok(changed.map(|(job, row)| JobStatus { job, why: row.job.reason.clone(), row }).collect())
    }

    async fn position(&self, name: &str) -> Result<JobIndex> {
        match find_job(&self.graph, name) {
            Err(unknown) if name.ends_with(']') => {
                self.app.store.find_item(&self.run, name).await?.ok_or(unknown)
            }
            found => found,
        }
    }

    async fn job(&mut self, job: JobIndex) -> Result<JobStatus> {
        self.jobs(job..job + 1, 0)
            .await?
            .pop()
            .ok_or_else(|| Error::internal("an ended run lacks a job's row"))
    }

    fn view(&self, status: JobStatus) -> Job {
        let origin = status.row.job.origin(status.job);
        let job = views::job(&self.run.record, &self.graph, status);
        Job {
            command: job
                .command
                .map(|it| self.screen.command(&self.graph, origin, job.item.as_ref(), it)),
            item: job.item.map(|it| self.screen.item(&self.graph, origin, it)),
            ..job
        }
    }

    /// The attempt's number and log, and whether the log is complete.
    async fn log(&mut self, job: JobIndex, attempt: Option<u32>) -> Result<(u32, Reader, bool)> {
        let row = self.job(job).await?.row;
        let number = attempt.unwrap_or(row.job.attempts);
        let log = self.app.logs.of(&self.run.record.facts, job, number);
        if attempt.is_some() && !(1..=row.job.attempts).contains(&number) {
            return Err(Error::not_found("attempt", number)
                .with(format!("; the job has had {}", row.job.attempts)));
        }
        let is_held = row.job.is_under_way();
        if number == 0 || (number == row.job.attempts && (is_held || row.job.leg > 0)) {
            let reader = log.open(row.placement.log_bytes, Vec::new()).await?;
            let reader = reader.cut_short(row.job.state == JobState::Lost);
            return Ok((number, reader, row.job.state.is_final()));
        }
        let ended = self
            .app
            .store
            .attempts(&self.run, job, Window { after: Some(number - 1), limit: 1 })
            .await?
            .pop();
        let (attempt, tail) =
            ended.ok_or_else(|| Error::internal("an ended attempt has no row"))?;
        if attempt.log_bytes > 0 {
            check_kept(self.app, (self.run.id(), Part::Logs), attempt.ended_at).await?;
        }
        Ok((
            number,
            log.open(attempt.log_bytes, tail).await?.cut_short(attempt.log_cut_short),
            true,
        ))
    }
}

/// A job or an item as it is now, with its run.
pub async fn row(app: &App, scope: &Scope, run: i64, name: &str) -> Result<(StoredRun, JobRow)> {
    let mut run = Opened::find(app, scope, run).await?;
    let row = run.job(run.position(name).await?).await?.row;
    Ok((run.run, row))
}

/// The run as it is now, its flow, and all of its jobs.
pub async fn with_jobs(
    app: &App,
    scope: &Scope,
    run: StoredRun,
) -> Result<(StoredRun, Arc<Graph>, Vec<Job>)> {
    let mut run = Opened::new(app, scope, run).await?;
    let jobs = run.jobs(0..JobIndex::MAX, 0).await?.into_iter().map(|job| run.view(job)).collect();
    Ok((run.run, run.graph, jobs))
}

/// A run's jobs, in the order of its flow.
#[utoipa::path(get, path = "/runs/{run}/jobs", params(Paging), responses((status = 200, body = Page<Job>)))]
async fn list_jobs(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id)): Segments<(String, i64)>,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Job>>> {
    let mut run = Opened::find(&app, &scope, id).await?;
    let Window { after, limit } = paging.window::<u32>()?;
    let first = after.map_or(0, |after| after as JobIndex + 1);
    let jobs = run.jobs(first..first + limit, 0).await?;
    Ok(paging.page(jobs, |status| status.job, |status| run.view(status)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Since {
    /// A `revision` of the run. Without it, every job is listed.
    since: Option<i64>,
}

/// The run, and its jobs that changed. With `wait`, the answer is held until there is a change.
#[utoipa::path(get, path = "/runs/{run}/changes", params(Since, Wait), responses((status = 200, body = RunChanges)))]
async fn get_changes(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id)): Segments<(String, i64)>,
    Options(Since { since }): Options<Since>,
    Options(wait): Options<Wait>,
) -> Result<Json<RunChanges>> {
    let since = since.unwrap_or(0);
    let run = wait_for(&app, &scope, id, Watch::Change(since), wait.deadline()?).await?;
    let mut run = Opened::new(&app, &scope, run).await?;
    let jobs =
        run.jobs(0..JobIndex::MAX, since).await?.into_iter().map(|job| run.view(job)).collect();
    Ok(Json(RunChanges { run: views::run(&scope, run.run), jobs }))
}

#[utoipa::path(get, path = "/runs/{run}/jobs/{job}", responses((status = 200, body = Job)))]
async fn get_job(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id, name)): JobPath,
) -> Result<Json<Job>> {
    let mut run = Opened::find(&app, &scope, id).await?;
    let job = run.job(run.position(&name).await?).await?;
    Ok(Json(run.view(job)))
}

/// The job's attempts that have ended, oldest first.
#[utoipa::path(get, path = "/runs/{run}/jobs/{job}/attempts", params(Paging), responses((status = 200, body = Page<Attempt>)))]
async fn list_attempts(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id, name)): JobPath,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Attempt>>> {
    let mut run = Opened::find(&app, &scope, id).await?;
    let job = run.position(&name).await?;
    let record = run.job(job).await?.row.job;
    let (origin, item) = (record.origin(job), record.item.as_ref().map(|item| &item.value));
    let attempts = app.store.attempts(&run.run, job, paging.window()?).await?;
    let view = |(attempt, _): (Attempt, _)| Attempt {
        command: attempt.command.map(|it| run.screen.command(&run.graph, origin, item, it)),
        ..attempt
    };
    Ok(paging.page(attempts, |(attempt, _)| attempt.number, view))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogPart {
    /// From 1; the latest by default.
    attempt: Option<u32>,
    /// The first byte to send.
    offset: Option<u64>,
    /// Sends only this many bytes from the end.
    tail: Option<u64>,
}

/// An attempt's own output, byte for byte but for masked secrets. With `wait`, the answer is held
/// until there are bytes past `offset` or the log is complete. The headers `Millrace-Attempt`,
/// `Millrace-Log-Length` and `Millrace-Log-Complete` say where it stands, and
/// `Millrace-Log-Incomplete`, if present, why it may lack some of what was printed.
#[utoipa::path(get, path = "/runs/{run}/jobs/{job}/log", params(LogPart, Wait), responses((status = 200, body = String)))]
async fn get_log(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id, name)): JobPath,
    Options(part): Options<LogPart>,
    Options(wait): Options<Wait>,
) -> Result<Response> {
    let deadline = wait.deadline()?;
    let mut run = Opened::find(&app, &scope, id).await?;
    let (job, offset) = (run.position(&name).await?, part.offset.unwrap_or(0));
    let mut attempt = part.attempt;
    let (number, reader, is_complete) = loop {
        // Watching begins before reading, so that nothing falls between the two.
        let mut news = None;
        if let Some(deadline) = deadline.filter(|_| !run.run.has_ended()) {
            let scope = scope.clone();
            let watched = app
                .writer
                .call(move |scheduler| Ok(scheduler.watch(&scope, id, Watch::Job(job))))
                .await?;
            news = watched.and_then(|(_, news)| Some(timeout_at(deadline, news?)));
        }
        let (number, reader, is_complete) = run.log(job, attempt).await?;
        attempt = Some(number).filter(|number| *number > 0);
        let has_news = match news.filter(|_| !is_complete && reader.length <= offset) {
            Some(news) => news.await.is_ok(),
            None => false,
        };
        if !has_news {
            break (number, reader, is_complete);
        }
    };
    let from = part.tail.map_or(offset, |tail| reader.length.saturating_sub(tail).max(offset));
    let about = [
        (LOG_ATTEMPT_HEADER, number.to_string()),
        (LOG_COMPLETE_HEADER, is_complete.to_string()),
        (LOG_LENGTH_HEADER, reader.length.to_string()),
        ("content-length", reader.length.saturating_sub(from).to_string()),
    ];
    let as_text = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let incomplete = reader.incomplete.map(|why| [(LOG_INCOMPLETE_HEADER, why)]);
    Ok((about, incomplete, as_text, Body::from_stream(reader.stream(from))).into_response())
}
