//! `millrace schedule`.

use std::collections::HashMap;

use clap::{Args, Subcommand};
use millrace_flow::model::Catchup;
use millrace_protocol::api::{MissedTicks, NewSchedule, Schedule, ScheduleChange};
use millrace_protocol::client::TeamClient;
use serde::Serialize;

use super::run_options::{self, OptionArgs};
use super::scope::{Scope, scope};
use crate::args::Params;
use crate::failure::{Failure, Outcome};
use crate::output::{Entry, Output, count, inert, instant};

#[derive(Subcommand)]
pub enum Schedules {
    /// List schedules, and when each fires next
    List {
        #[arg(value_name = "PROJECT[/FLOW]", value_parser = scope)]
        scope: Option<Scope>,
    },
    /// Stop a schedule from firing
    Pause(Chosen),
    /// Let a paused schedule fire again
    Resume {
        #[command(flatten)]
        chosen: Chosen,
        /// Also run the times that passed meanwhile, as after an outage
        #[arg(long)]
        catch_up: bool,
    },
    /// Stop a file's schedule until the next deploy, and cancel its live runs
    Stop(Chosen),
    /// List the fire times that made no run, and why
    Missed(Chosen),
    #[command(flatten)]
    Managed(Box<Managed>),
}

#[derive(Args)]
pub struct Chosen {
    /// A schedule's id, or PROJECT[/FLOW] for all of its schedules
    schedule: String,
}

#[derive(Subcommand)]
pub enum Managed {
    /// Show a schedule
    Show { id: i64 },
    /// Add a schedule to a deployed flow
    #[command(mut_arg("cron", |cron| cron.required_unless_present_any(["every", "at"])))]
    Create {
        #[arg(value_name = "PROJECT[/FLOW]", value_parser = scope)]
        flow: Scope,
        #[command(flatten)]
        settings: Settings,
        /// Make it paused
        #[arg(long, help_heading = None)]
        paused: bool,
    },
    /// Change a schedule that was made with `create`. Any --param replaces all of its parameters, and
    /// any run option all of its options
    Update {
        id: i64,
        #[command(flatten)]
        settings: Settings,
    },
    /// Delete a schedule that was made with `create`
    Delete { id: i64 },
}

#[derive(Args)]
pub struct Settings {
    /// A Unix or Quartz expression
    #[arg(long)]
    cron: Option<String>,
    /// Fire at --start and at each such step from there, such as 15m, 1d or 1mo
    #[arg(long, value_name = "STEP", conflicts_with_all = ["cron", "at"])]
    every: Option<String>,
    /// Fire once, at this time
    #[arg(long, value_name = "TIME", conflicts_with_all = ["cron", "start"])]
    at: Option<String>,
    /// Its name in the flow
    #[arg(long)]
    name: Option<String>,
    /// An IANA zone, instead of the flow's
    #[arg(long)]
    timezone: Option<String>,
    #[command(flatten)]
    params: Params,
    /// The first date or time at which it may fire, or `none`
    #[arg(long)]
    start: Option<String>,
    /// The last date or time at which it may fire, or `none`
    #[arg(long)]
    end: Option<String>,
    /// Which ticks get a run after an outage
    #[arg(long, value_name = "latest|all|none", value_parser = catchup)]
    catchup: Option<Catchup>,
    #[command(flatten)]
    options: OptionArgs,
}

fn catchup(text: &str) -> serde_json::Result<Catchup> {
    serde_json::from_value(text.into())
}

impl From<Settings> for ScheduleChange {
    fn from(settings: Settings) -> Self {
        let Settings { cron, every, at, name, timezone, params, start, end, catchup, options } =
            settings;
        let options = options.given();
        let params = Some(params.to_object()).filter(|params| !params.is_empty());
        Self { name, cron, every, at, timezone, params, start, end, catchup, options, paused: None }
    }
}

pub fn next_tick(schedule: &Schedule) -> String {
    match (schedule.stopped, schedule.paused) {
        (true, _) => "stopped".into(),
        (_, true) => "paused".into(),
        _ => schedule.next.map_or("never".into(), instant),
    }
}

/// What follows from a deploy, as lines to append: it is easy to miss that schedules are live.
pub fn outlook(project: &str, schedules: &[Schedule]) -> String {
    let (paused, live): (Vec<_>, Vec<_>) = schedules.iter().partition(|it| it.paused);
    let mut text = String::new();
    if let Some((at, flow)) = live.iter().filter_map(|it| Some((it.next?, &it.flow))).min() {
        let (live, at) = (count(live.len(), "live schedule"), instant(at));
        text += &format!("\nIt has {live}. The next run is of {}, at {at}.", inert(flow));
    }
    if !paused.is_empty() {
        let paused = count(paused.len(), "paused schedule");
        text += &format!("\nIt has {paused}: millrace schedule resume {}", inert(project));
    }
    text
}

/// Says which of the schedules that were there a deploy has paused or resumed.
pub fn switched(before: &[Schedule], after: &[Schedule]) -> String {
    let was_paused = HashMap::<_, _>::from_iter(before.iter().map(|it| (it.id, it.paused)));
    let line = |(paused, verb): (bool, &str)| {
        let is_switched =
            |it: &&Schedule| it.paused == paused && was_paused.get(&it.id) == Some(&!paused);
        let flows = Vec::from_iter(after.iter().filter(is_switched).map(|it| &*it.flow));
        let (schedules, flows) = (count(flows.len(), "schedule"), inert(&flows.join(", ")));
        (!flows.is_empty()).then(|| format!("\nThis deploy has {verb} {schedules}: {flows}"))
    };
    [(true, "paused"), (false, "resumed")].into_iter().filter_map(line).collect()
}

async fn missed(schedules: &[Schedule], team: &TeamClient, out: &Output) -> Outcome {
    #[derive(Serialize)]
    struct Missed<'a> {
        schedule: i64,
        flow: &'a str,
        #[serde(flatten)]
        ticks: MissedTicks,
    }
    let mut missed = Vec::new();
    for Schedule { id, flow, .. } in schedules {
        let ticks = team.missed_ticks(*id).await?.into_iter();
        missed.extend(ticks.map(|ticks| Missed { schedule: *id, flow, ticks }));
    }
    let headings = ["ID", "FLOW", "FIRST", "LAST", "TICKS", "WHY"];
    Ok(out.list(&missed, "missed fire times", headings, |Missed { schedule, flow, ticks }| {
        [
            Entry::of(schedule),
            Entry::of(flow),
            Entry::of(instant(ticks.first)),
            Entry::of(instant(ticks.last)),
            ticks.count.map_or_else(|| Entry::of("over 1,000"), Entry::of),
            Entry::of(&ticks.reason),
        ]
    }))
}

fn describe(schedule: &Schedule) -> String {
    let Schedule { id, project, flow, name, cron, in_words, created_by, .. } = schedule;
    let params = schedule.params.iter().map(|(name, value)| format!("{name}={value}"));
    let facts = [
        ("When", if cron.is_empty() { in_words.clone() } else { format!("{in_words}: {cron}") }),
        ("Next", next_tick(schedule)),
        ("Start", schedule.start.map(instant).unwrap_or_default()),
        ("End", schedule.end.map(instant).unwrap_or_default()),
        ("Parameters", params.collect::<Vec<_>>().join(" ")),
        ("Options", run_options::show(&schedule.options)),
        ("Catch-up", format!("{:?}", schedule.catchup).to_lowercase()),
        ("Made by", created_by.clone().unwrap_or_else(|| "the flow's file".into())),
    ];
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    let facts: String =
        known.map(|(label, value)| format!("\n  {label:<12}{}", inert(value))).collect();
    inert(&format!("Schedule {id} of {project}/{flow}, {name}")) + &facts
}

async fn manage(command: Managed, team: &TeamClient, out: &Output) -> Outcome {
    let schedule = match command {
        Managed::Show { id } => team.schedule(id).await?,
        Managed::Create { flow, settings, paused } => {
            let (project, flow) = flow.one_flow(team).await?;
            let settings = ScheduleChange { paused: Some(paused), ..settings.into() };
            team.create_schedule(&NewSchedule { project, flow, settings }).await?
        }
        Managed::Update { id, settings } => team.change_schedule(id, &settings.into()).await?,
        Managed::Delete { id } => {
            team.delete_schedule(id).await?;
            return Ok(out.done(&format!("Deleted schedule {id}.")));
        }
    };
    Ok(out.answer(&schedule, || describe(&schedule)))
}

pub async fn schedules(command: Schedules, team: &TeamClient, out: &Output) -> Outcome {
    let schedules = match command {
        Schedules::List { scope: None } => team.schedules(None, None).await?,
        Schedules::List { scope: Some(scope) } => scope.schedules(team).await?,
        Schedules::Pause(chosen) => {
            chosen.change(team, async |id| team.pause_schedule(id).await).await?
        }
        Schedules::Stop(chosen) => {
            chosen.change(team, async |id| team.stop_schedule(id).await).await?
        }
        Schedules::Resume { chosen, catch_up: true } => {
            chosen.change(team, async |id| team.resume_catching_up(id).await).await?
        }
        Schedules::Resume { chosen, .. } => {
            chosen.change(team, async |id| team.resume_schedule(id).await).await?
        }
        Schedules::Managed(command) => return manage(*command, team, out).await,
        Schedules::Missed(chosen) => {
            let schedules = chosen.change(team, async |id| team.schedule(id).await).await?;
            return missed(&schedules, team, out).await;
        }
    };
    Ok(out.list(&schedules, "schedules", ["ID", "FLOW", "NAME", "NEXT", "WHEN"], |schedule| {
        let Schedule { id, project, flow, name, in_words, .. } = schedule;
        let next = next_tick(schedule);
        [&id.to_string(), &format!("{project}/{flow}"), name, &next, in_words].map(Entry::of)
    }))
}

impl Chosen {
    async fn change(
        &self,
        team: &TeamClient,
        change: impl AsyncFn(i64) -> millrace_protocol::client::Result<Schedule>,
    ) -> Outcome<Vec<Schedule>> {
        if let Ok(id) = self.schedule.parse() {
            return Ok(vec![change(id).await?]);
        }
        let mut schedules =
            scope(&self.schedule).map_err(Failure::invalid)?.schedules(team).await?;
        if schedules.is_empty() {
            return Err(Failure::failed(format!("{} has no schedule", self.schedule)));
        }
        for schedule in &mut schedules {
            *schedule = change(schedule.id).await?;
        }
        Ok(schedules)
    }
}
