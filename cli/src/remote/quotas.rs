//! What a team may use, and what it has used.

use std::num::NonZeroU32;

use clap::{Args, Subcommand, ValueEnum};
use indicatif::HumanBytes;
use jiff::civil::Date;
use millrace_protocol::api::{DayUsage, QuotaStatus, Quotas, StorageUsage, Usage, UsagePeriod};
use millrace_protocol::client::TeamClient;

use super::Session;
use crate::failure::Outcome;
use crate::output::{Entry, Output, Table};

#[derive(Subcommand)]
pub enum Command {
    /// Show the quotas, and what counts against them now
    Show,
    /// Set some quotas, and leave the others as they are
    Set(SetArgs),
    /// Make some quotas unlimited again
    Unset {
        #[arg(required = true)]
        quotas: Vec<Quota>,
    },
}

#[derive(Args)]
#[group(required = true)]
pub struct SetArgs {
    /// Jobs that hold a slot, in all pools together; further ones wait
    #[arg(long, value_name = "N")]
    running_jobs: Option<u32>,
    /// Runs of which no job has begun; further ones are refused
    #[arg(long, value_name = "N")]
    queued_runs: Option<u32>,
    /// Projects, plugins, artifacts and logs together, such as 50GiB
    #[arg(long, value_name = "SIZE", value_parser = millrace_formats::parse_bytes)]
    storage: Option<u64>,
    /// Calls by the team's members and tokens
    #[arg(long, value_name = "N")]
    requests_per_minute: Option<NonZeroU32>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Quota {
    RunningJobs,
    QueuedRuns,
    Storage,
    RequestsPerMinute,
}

#[derive(Args)]
pub struct UsageArgs {
    /// The first day, in UTC [default: 30 days up to the end]
    #[arg(long, value_name = "DATE")]
    start: Option<Date>,
    /// The last day [default: today]
    #[arg(long, value_name = "DATE")]
    end: Option<Date>,
}

pub async fn quotas(command: Command, team: &TeamClient, out: &Output) -> Outcome {
    let mut status = team.quotas().await?;
    let (before, quotas) = (status.quotas, &mut status.quotas);
    match command {
        Command::Show => {}
        Command::Set(args) => {
            *quotas = Quotas {
                running_jobs: args.running_jobs.or(before.running_jobs),
                queued_runs: args.queued_runs.or(before.queued_runs),
                storage_bytes: args.storage.or(before.storage_bytes),
                requests_per_minute: args.requests_per_minute.or(before.requests_per_minute),
            }
        }
        Command::Unset { quotas: names } => names.iter().for_each(|name| match name {
            Quota::RunningJobs => quotas.running_jobs = None,
            Quota::QueuedRuns => quotas.queued_runs = None,
            Quota::Storage => quotas.storage_bytes = None,
            Quota::RequestsPerMinute => quotas.requests_per_minute = None,
        }),
    }
    if *quotas != before {
        team.set_quotas(quotas).await?;
    }
    Ok(out.answer(&status, || show_quotas(&status)))
}

fn show_quotas(status: &QuotaStatus) -> String {
    fn row<T: ToString>(name: &str, most: Option<T>, used: Option<T>) -> [Entry; 3] {
        [Entry::of(name), most.map_or(Entry::of("unlimited"), Entry::of), Entry::maybe(used)]
    }
    let Quotas { running_jobs, queued_runs, storage_bytes, requests_per_minute } = status.quotas;
    let rows = [
        row("running-jobs", running_jobs, Some(status.running_jobs)),
        row("queued-runs", queued_runs, Some(status.queued_runs)),
        row("storage", storage_bytes.map(HumanBytes), Some(HumanBytes(status.storage_bytes))),
        row("requests-per-minute", requests_per_minute, None),
    ];
    Table::new(["QUOTA", "MOST", "IN USE"], rows).to_string()
}

pub async fn usage(UsageArgs { start, end }: UsageArgs, session: Session, out: &Output) -> Outcome {
    let period = UsagePeriod { start, end };
    let Some(team) = session.chosen_team().await? else {
        let headings = ["TEAM", "STORAGE", "SLOT SECONDS", "RUNS", "JOBS"];
        return Ok(out.list(&session.client.usage(period).await?, "teams", headings, |usage| {
            totals(&usage.team, HumanBytes(usage.storage.total()), &usage.days)
        }));
    };
    let usage = team.usage(period).await?;
    Ok(out.answer(&usage, || show_usage(&usage)))
}

fn totals(first: impl ToString, second: impl ToString, days: &[DayUsage]) -> [Entry; 5] {
    let seconds = days.iter().fold(0.0, |sum, day| sum + day.slot_seconds);
    [
        Entry::of(first),
        Entry::of(second),
        Entry::of(format!("{seconds:.1}")),
        Entry::of(days.iter().map(|day| day.runs).sum::<u64>()),
        Entry::of(days.iter().map(|day| day.jobs).sum::<u64>()),
    ]
}

fn show_usage(Usage { start, end, days, storage, .. }: &Usage) -> String {
    let rows = days.iter().map(|day| {
        totals(day.day, day.pool.as_deref().unwrap_or_default(), std::slice::from_ref(day))
    });
    let rows = rows.chain([totals("total", "", days)]);
    let table = Table::new(["DAY", "POOL", "SLOT SECONDS", "RUNS", "JOBS"], rows);
    let StorageUsage { projects, plugins, artifacts, logs } = *storage;
    let [total, projects, plugins, artifacts, logs] =
        [storage.total(), projects, plugins, artifacts, logs].map(HumanBytes);
    format!(
        "From {start} to {end}, in UTC:\n{table}\nStorage now: {total} \
         (projects {projects}, plugins {plugins}, artifacts {artifacts}, logs {logs})"
    )
}
