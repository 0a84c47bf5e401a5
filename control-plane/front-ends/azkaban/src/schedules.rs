//! `/schedule`. Azkaban has one schedule for a flow.

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use millrace_flow::cron::Cron;
use millrace_flow::model::Catchup;
use millrace_flow::options::RunOptions;
use millrace_flow::steps::Step;
use millrace_flow::time::zone;
use millrace_protocol::api::{Flow, NewSchedule, Schedule, ScheduleChange, ScheduleSource};
use serde_json::{Value, json};

use crate::executor::denied;
use crate::params::Params;
use crate::refusal::{Refusal, Result, Wording, refuse, unknown_call};
use crate::session::Visit;
use crate::wire::millis;
use crate::{manager, options, sla};

/// That of the schedule which this API makes for a flow.
pub const NAME: &str = "azkaban";

/// The one made here, else the first that was made over REST, else the first in the flow's file.
fn chosen(all: Vec<Schedule>) -> Option<Schedule> {
    all.into_iter().min_by_key(|it| (it.source == ScheduleSource::File, it.name != NAME, it.id))
}

pub async fn of_flow(visit: &Visit, project: &str, flow: &str) -> Result<Option<Schedule>> {
    Ok(chosen(visit.team.schedules(Some(project), Some(flow)).await?))
}

async fn find(visit: &Visit, params: &Params) -> Result<Schedule> {
    let id = params.number("scheduleId")?;
    visit.team.schedule(id).await.worded(404, format!("Schedule with ID {id} does not exist"))
}

pub async fn ajax(visit: &Visit, call: &str, params: &Params) -> Result<Value> {
    match call {
        "scheduleCronFlow" => {
            let cron = Some(check_cron(params.text("cronExpression")?)?);
            let timing = |_: &Flow| {
                Ok(ScheduleChange { cron, start: Some("none".into()), ..ScheduleChange::default() })
            };
            put(visit, params, timing).await.or_else(Refusal::into_status)
        }
        "scheduleFlow" => {
            put(visit, params, |flow| periodic(params, flow)).await.or_else(Refusal::into_status)
        }
        "fetchSchedule" => fetch(visit, params).await,
        "fetchSchedules" | "loadFlow" => list(visit).await,
        "slaInfo" => {
            let Schedule { project, flow, options, .. } = find(visit, params).await?;
            Ok(sla::info(&visit.team.flow(&project, &flow).await?, &options.deadlines))
        }
        "setSla" => set_sla(visit, params).await,
        _ => Err(unknown_call(call)),
    }
}

fn check_cron(text: &str) -> Result<String> {
    match Vec::from_iter(text.split_whitespace())[..] {
        [_, _, _, day, _, weekday, ..]
            if (day == "?") != (weekday == "?") && Cron::parse(text, "UTC").is_ok() =>
        {
            Ok(text.trim().to_owned())
        }
        _ => Err(refuse(format!("This expression <{text}> can not be parsed to quartz cron."))),
    }
}

/// `h,mm,am or pm,zone`, and whether that zone is UTC.
fn clock_time(text: &str) -> Option<(Time, bool)> {
    let [hour, minute, half, ref zone @ ..] = Vec::from_iter(text.split(',').map(str::trim))[..]
    else {
        return None;
    };
    let hour = hour.parse::<i8>().ok().filter(|hour| (0..24).contains(hour))?;
    let hour = match &*half.to_ascii_lowercase() {
        "am" if hour <= 12 => hour % 12,
        "pm" => hour % 12 + 12,
        _ => return None,
    };
    Some((Time::new(hour, minute.parse().ok()?, 0, 0).ok()?, zone == ["UTC"]))
}

fn periodic(params: &Params, flow: &Flow) -> Result<ScheduleChange> {
    let (time, is_utc) = clock_time(params.text("scheduleTime")?)
        .ok_or_else(|| refuse("scheduleTime must be like 2,30,pm,UTC."))?;
    let timezone = if is_utc { "UTC" } else { &flow.timezone };
    let date = match params.get("scheduleDate") {
        Some(text) => Date::strptime("%m/%d/%Y", text.trim())
            .map_err(|_| refuse("scheduleDate must be like 01/31/2027."))?,
        None => zone(timezone).map_err(refuse)?.to_datetime(Timestamp::now()).date(),
    };
    let first = Some(date.to_datetime(time).to_string());
    let once = ScheduleChange { timezone: Some(timezone.into()), ..ScheduleChange::default() };
    Ok(match params.get("is_recurring") {
        Some("on") => {
            let every = Some(params.text("period")?.replace('M', "mo"));
            ScheduleChange { every, start: first, ..once }
        }
        _ => ScheduleChange { at: first, ..once },
    })
}

/// Makes the flow's schedule, or replaces all of it but its id and whether it is paused.
async fn put(
    visit: &Visit,
    params: &Params,
    timing: impl FnOnce(&Flow) -> Result<ScheduleChange>,
) -> Result<Value> {
    let project = manager::find(visit, params.text("projectName")?).await?;
    let flow = manager::find_flow(visit, &project, params.text("flow")?).await?;
    let (given, options) = options::read(params, &flow)?;
    let end = params.maybe_number("endSchedTime")?.map(Timestamp::from_millisecond).transpose();
    let end = end.map_err(|_| refuse("endSchedTime is out of range."))?;
    let has_pool = flow.default_pool.is_some() || given.contains_key(options::POOL);
    let mut settings = ScheduleChange {
        params: Some(given),
        options: Some(options),
        end: Some(end.map_or_else(|| "none".into(), |end| end.to_string())),
        catchup: Some(if params.flag("backExecuteOnce") { Catchup::Latest } else { Catchup::None }),
        ..timing(&flow)?
    };
    settings.timezone.get_or_insert_with(|| flow.timezone.clone());
    let (project, flow) = (project.name, flow.name);
    let denied = denied(visit, "SCHEDULE", &project);
    let stored = match of_flow(visit, &project, &flow).await? {
        Some(Schedule { source: ScheduleSource::File, .. }) => {
            return Err(refuse(format!(
                "Error: Flow {flow} in project {project} is already scheduled by its own file."
            )));
        }
        Some(Schedule { id, .. }) => visit.team.change_schedule(id, &settings).await,
        None => {
            settings.name = Some(NAME.into());
            visit.team.create_schedule(&NewSchedule { project, flow, settings }).await
        }
    };
    let Schedule { id, project, flow, timezone, paused, .. } = stored.worded(403, denied)?;
    let message = format!("{project}.{flow} scheduled.");
    let mut answer = json!({ "status": "success", "scheduleId": id, "message": message });
    let warnings = [
        (!has_pool).then(|| "It names no pool: pass flowOverride[useExecutor].".to_owned()),
        paused.then(|| format!("It is paused: `millrace schedule resume {id}` lets it fire.")),
        (params.get("timezone").filter(|asked| *asked != timezone))
            .map(|_| format!("As in Azkaban, 'timezone' is ignored: it fires in {timezone}.")),
    ];
    if warnings.iter().any(Option::is_some) {
        answer["warn"] = Vec::from_iter(warnings.into_iter().flatten()).join(" ").into();
    }
    Ok(answer)
}

fn step(schedule: &Schedule) -> Option<Step> {
    schedule.every.as_ref()?.parse().ok()
}

fn cron(schedule: &Schedule) -> Option<&String> {
    Some(&schedule.cron).filter(|cron| !cron.is_empty())
}

/// Azkaban forgets a schedule once it has fired for the last time.
fn is_spent(schedule: &Schedule) -> bool {
    schedule.next.is_none() && !schedule.paused
}

async fn fetch(visit: &Visit, params: &Params) -> Result<Value> {
    let (id, flow): (i64, _) = (params.number("projectId")?, params.text("flowId")?);
    let Some(project) = visit.team.project_with_id(id).await? else {
        return Ok(json!({}));
    };
    let Some(schedule) = of_flow(visit, &project.name, flow).await?.filter(|it| !is_spent(it))
    else {
        return Ok(json!({}));
    };
    let flow = visit.team.flow(&project.name, flow).await?;
    let zone = zone(&schedule.timezone).unwrap_or(TimeZone::UTC);
    let local = |at: Option<Timestamp>| {
        at.map(|at| zone.to_datetime(at).strftime("%Y-%m-%d %H:%M:%S").to_string())
    };
    let period = step(&schedule).map(|Step { count, unit, .. }| format!("{count} {unit}(s)"));
    Ok(json!({ "schedule": {
        "scheduleId": schedule.id.to_string(),
        "submitUser": schedule.created_by.as_ref().unwrap_or(&project.changed_by),
        "firstSchedTime": local(schedule.start.or(schedule.next)),
        "nextExecTime": local(schedule.next),
        "period": period.as_deref().unwrap_or("null"), "cronExpression": cron(&schedule),
        "backExecuteOnce": schedule.catchup != Catchup::None,
        "executionOptions": options::of_schedule(&flow, &schedule.params, &schedule.options),
    }}))
}

async fn list(visit: &Visit) -> Result<Value> {
    let all = visit.team.schedules(None, None).await?;
    let items = Vec::from_iter(all.iter().filter(|it| !is_spent(it)).map(|it| {
        json!({
            "scheduleId": it.id, "projectname": it.project, "flowname": it.flow,
            "time": millis(it.start.or(it.next)), "cron": cron(it),
            "period": step(it).map_or(0, |step| step.average_seconds().saturating_mul(1000)),
            "history": false,
        })
    }));
    Ok(if items.is_empty() { json!({}) } else { json!({ "items": items }) })
}

async fn set_sla(visit: &Visit, params: &Params) -> Result<Value> {
    let Schedule { id, project, flow, options, .. } = find(visit, params).await?;
    let mut options = RunOptions { deadlines: sla::read(params, "settings")?, ..options };
    // An upload may have removed jobs that the other options name.
    let jobs = visit.team.flow(&project, &flow).await?.jobs;
    let exists = |name: &String| jobs.iter().any(|job| job.name == *name);
    options.skip.retain(exists);
    options.properties.retain(|job, _| exists(job));
    let change = ScheduleChange { options: Some(options), ..ScheduleChange::default() };
    visit
        .team
        .change_schedule(id, &change)
        .await
        .worded(403, denied(visit, "SCHEDULE", &project))?;
    Ok(json!({}))
}

pub async fn remove(visit: &Visit, params: &Params) -> Result<Value> {
    let removal = async {
        let Schedule { id, project, flow, .. } = find(visit, params).await?;
        visit.team.delete_schedule(id).await.worded(403, denied(visit, "SCHEDULE", &project))?;
        let message = format!("flow {flow} removed from Schedules.");
        Ok(json!({ "status": "success", "message": message }))
    };
    removal.await.or_else(Refusal::into_status)
}
