//! Schedules, and the ticks that they missed.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use millrace_protocol::api::{MissedTicks, NewSchedule, Page, Schedule, ScheduleChange};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments};
use super::{Routes, Shared, views};
use crate::app::App;
use crate::auth::{AsOperator, AsViewer, Scope};
use crate::error::{Error, Result};
use crate::records::ScheduleRecord;

type Id = Segments<(String, i64)>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_schedules, create_schedule))
        .routes(routes!(get_schedule, change_schedule, delete_schedule))
        .routes(routes!(pause_schedule))
        .routes(routes!(resume_schedule))
        .routes(routes!(stop_schedule))
        .routes(routes!(list_missed_ticks))
}

/// Shows a schedule's record, whose next tick depends on its flow's calendar.
async fn viewer(app: &App, scope: &Scope) -> Result<impl Fn(ScheduleRecord) -> Schedule + use<>> {
    let (scope, asker) = (scope.clone(), scope.clone());
    let projects = app.writer.call(move |scheduler| Ok(scheduler.projects(&asker))).await?;
    Ok(move |record: ScheduleRecord| {
        let project =
            projects.binary_search_by_key(&&record.project, |it| &it.record.project.name).ok();
        let graph = project.and_then(|project| projects[project].flows.get(&record.flow));
        views::schedule(&scope, record, graph.map(|graph| graph.flow()))
    })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ScheduleFilter {
    project: Option<String>,
    flow: Option<String>,
}

#[utoipa::path(get, path = "/schedules", params(ScheduleFilter, Paging), responses((status = 200, body = Page<Schedule>)))]
async fn list_schedules(
    State(app): Shared,
    scope: AsViewer,
    Options(filter): Options<ScheduleFilter>,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Schedule>>> {
    let schedules = app
        .store
        .schedules(&scope, filter.project.as_deref(), filter.flow.as_deref(), paging.window()?)
        .await?;
    let view = viewer(&app, &scope).await?;
    Ok(paging.page(schedules, |schedule| schedule.id, view))
}

/// Adds a schedule to a deployed flow. It lasts, over deploys, until it or its flow is deleted.
#[utoipa::path(post, path = "/schedules", request_body = NewSchedule, responses((status = 201, body = Schedule)))]
async fn create_schedule(
    State(app): Shared,
    scope: AsOperator,
    Payload(new): Payload<NewSchedule>,
) -> Result<(StatusCode, Json<Schedule>)> {
    let view = viewer(&app, &scope).await?;
    let record = app.writer.call(move |scheduler| scheduler.create_schedule(&scope, &new)).await?;
    Ok((StatusCode::CREATED, Json(view(record))))
}

#[utoipa::path(get, path = "/schedules/{schedule}", responses((status = 200, body = Schedule)))]
async fn get_schedule(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id)): Id,
) -> Result<Json<Schedule>> {
    let view = viewer(&app, &scope).await?;
    let record = app.writer.call(move |scheduler| scheduler.own_schedule(&scope, id).cloned());
    Ok(Json(view(record.await?)))
}

/// Changes a schedule. Of one that comes from a file, only `paused` can be changed.
#[utoipa::path(patch, path = "/schedules/{schedule}", request_body = ScheduleChange, responses((status = 200, body = Schedule)))]
async fn change_schedule(
    State(app): Shared,
    scope: AsOperator,
    Segments((_, id)): Id,
    Payload(change): Payload<ScheduleChange>,
) -> Result<Json<Schedule>> {
    let view = viewer(&app, &scope).await?;
    let record = app.writer.call(move |scheduler| scheduler.change_schedule(&scope, id, &change));
    Ok(Json(view(record.await?)))
}

/// Deletes a schedule that was made over REST. The runs that it started go on.
#[utoipa::path(delete, path = "/schedules/{schedule}", responses((status = 204)))]
async fn delete_schedule(
    State(app): Shared,
    scope: AsOperator,
    Segments((_, id)): Id,
) -> Result<StatusCode> {
    app.writer.call(move |scheduler| scheduler.delete_schedule(&scope, id)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Pauses a schedule until it is resumed, whatever is deployed meanwhile.
#[utoipa::path(post, path = "/schedules/{schedule}/pause", responses((status = 200, body = Schedule)))]
async fn pause_schedule(
    State(app): Shared,
    scope: AsOperator,
    Segments((_, id)): Id,
) -> Result<Json<Schedule>> {
    let view = viewer(&app, &scope).await?;
    app.writer
        .call(move |scheduler| scheduler.pause_schedule(&scope, id, true))
        .await
        .map(view)
        .map(Json)
}

/// Stops a file's schedule until its project is deployed again, and cancels its live runs.
#[utoipa::path(post, path = "/schedules/{schedule}/stop", responses((status = 200, body = Schedule)))]
async fn stop_schedule(
    State(app): Shared,
    scope: AsOperator,
    Segments((_, id)): Id,
) -> Result<Json<Schedule>> {
    let view = viewer(&app, &scope).await?;
    app.writer.call(move |scheduler| scheduler.stop_schedule(&scope, id)).await.map(view).map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ResumeOptions {
    /// Treats the pause as an outage: the schedule's `catchup` says which ticks get a run.
    catch_up: Option<bool>,
}

/// Resumes a schedule. The ticks that passed meanwhile are recorded as missed, unless it catches up.
#[utoipa::path(post, path = "/schedules/{schedule}/resume", params(ResumeOptions), responses((status = 200, body = Schedule)))]
async fn resume_schedule(
    State(app): Shared,
    scope: AsOperator,
    Segments((_, id)): Id,
    Options(ResumeOptions { catch_up }): Options<ResumeOptions>,
) -> Result<Json<Schedule>> {
    let view = viewer(&app, &scope).await?;
    app.writer
        .call(move |scheduler| match catch_up {
            Some(true) => scheduler.resume_and_catch_up(&scope, id),
            _ => scheduler.pause_schedule(&scope, id, false),
        })
        .await
        .map(view)
        .map(Json)
}

/// The ticks that made no run and why, newest first.
#[utoipa::path(get, path = "/schedules/{schedule}/missed", params(Paging), responses((status = 200, body = Page<MissedTicks>)))]
async fn list_missed_ticks(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id)): Id,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<MissedTicks>>> {
    let missed = app.store.missed_ticks(&scope, id, paging.window()?).await?;
    let missed = missed.ok_or_else(|| Error::not_found("schedule", id))?;
    Ok(paging.page(missed, |range| range.first.as_millisecond(), |range| range))
}
