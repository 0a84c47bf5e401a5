//! Schedules that come from no file.

use clap::{Args, Subcommand};
use millrace_flow::model::Catchup;
use millrace_protocol::api::{NewSchedule, Schedule, ScheduleChange};
use millrace_protocol::client::TeamClient;

use super::run_options::{self, OptionArgs};
use super::runs::flow;
use crate::args::Params;
use crate::failure::Outcome;
use crate::output::{Output, inert, instant};

#[derive(Subcommand)]
pub enum Command {
    /// Show a schedule
    Show { id: i64 },
    /// Add a schedule to a deployed flow
    #[command(mut_arg("cron", |cron| cron.required_unless_present_any(["every", "at"])))]
    Create {
        #[arg(value_name = "PROJECT/FLOW", value_parser = flow)]
        flow: (String, String),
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

pub async fn manage(command: Command, team: &TeamClient, out: &Output) -> Outcome {
    let schedule = match command {
        Command::Show { id } => team.schedule(id).await?,
        Command::Create { flow: (project, flow), settings, paused } => {
            let settings = ScheduleChange { paused: Some(paused), ..settings.into() };
            team.create_schedule(&NewSchedule { project, flow, settings }).await?
        }
        Command::Update { id, settings } => team.change_schedule(id, &settings.into()).await?,
        Command::Delete { id } => {
            team.delete_schedule(id).await?;
            return Ok(out.done(&format!("Deleted schedule {id}.")));
        }
    };
    Ok(out.answer(&schedule, || describe(&schedule)))
}
