//! Many flows and runs at a glance: `overview`, `flows` and `grid`.

use std::collections::BTreeMap;

use clap::Args;
use console::{Alignment, measure_text_width, pad_str, style};
use jiff::{SignedDuration, Timestamp};
use millrace_protocol::api::{FlowFilter, Grid, Overview, Run};
use millrace_protocol::client::TeamClient;

use super::schedules::next_tick;
use super::scope::{Scope, scope};
use crate::args;
use crate::failure::Outcome;
use crate::output::{Entry, Output, Table, inert, runs};

const LARGEST_PAGE: usize = 1000;

#[derive(Args)]
pub struct OverviewArgs {
    /// How far back failed runs are listed
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = args::duration)]
    since: std::time::Duration,
}

#[derive(Args)]
pub struct FlowsArgs {
    /// Only this project's
    project: Option<String>,
    /// Only those with this text in their name, owner, description or the name of a job
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Give the runs for this logical date, instead of the latest
    #[arg(long)]
    date: Option<String>,
}

#[derive(Args)]
pub struct GridArgs {
    #[arg(value_name = "PROJECT[/FLOW]", value_parser = scope)]
    flow: Scope,
    /// How many jobs to list
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

fn flow_of(run: &Run) -> Entry {
    Entry::of(format!("{}/{}", run.project, run.flow))
}

pub async fn overview(args: OverviewArgs, team: &TeamClient, out: &Output) -> Outcome {
    let mut overview = team.overview().await?;
    let span = SignedDuration::try_from(args.since).unwrap_or(SignedDuration::MAX);
    let since = Timestamp::now().checked_sub(span).ok();
    overview.failed.retain(|run| run.ended_at >= since);
    Ok(out.answer(&overview, || describe(&overview)))
}

fn describe(overview: &Overview) -> String {
    let Overview { live_counts, live, concerns, failed, next, .. } = overview;
    let heading = |text: &str| format!("{}\n", style(text).bold());
    let concerns = concerns.iter().map(|it| (&it.run, it.kind.as_str(), it.job.as_ref(), &*it.why));
    let failed = failed.iter().map(|run| (run, "failed", None, run.why.as_deref().unwrap_or("")));
    let troubles = Vec::from_iter(concerns.chain(failed).map(|(run, kind, job, why)| {
        let date = Entry::of(&run.logical_date);
        [
            Entry::of(run.id),
            flow_of(run),
            date,
            runs::state(kind),
            Entry::maybe(job),
            Entry::of(why),
        ]
    }));
    let mut parts = vec![match troubles.is_empty() {
        true => "Nothing needs attention.\n".to_owned(),
        false => {
            let headings = ["RUN", "FLOW", "LOGICAL DATE", "WHAT", "JOB", "WHY"];
            heading("Needs attention") + &Table::new(headings, troubles).to_string()
        }
    }];
    if !live.is_empty() {
        let counts = live_counts.iter().map(|(state, runs)| format!("{runs} {state}"));
        let rows = live.iter().map(|run| {
            let took = Entry::maybe(runs::took(run.started_at, None));
            let state = runs::state(run.state.as_str());
            [Entry::of(run.id), flow_of(run), state, took, Entry::of(runs::tally(run))]
        });
        let table = Table::new(["RUN", "FLOW", "STATE", "TIME", "JOBS"], rows);
        let title = format!("Live runs: {}", Vec::from_iter(counts).join(", "));
        parts.push(format!("{}{table}", heading(&title)));
    }
    if !next.is_empty() {
        let rows = next
            .iter()
            .map(|it| [next_tick(it), format!("{}/{}", it.project, it.flow)].map(Entry::of));
        parts.push(format!("{}{}", heading("Next"), Table::new(["AT", "FLOW"], rows)));
    }
    parts.join("\n")
}

/// A run's or a job's state in one character.
fn sign(state: &str) -> char {
    match state {
        "succeeded" => '#',
        "failed" => 'X',
        "upstream_failed" => '!',
        "lost" => '?',
        "running" => '>',
        "skipped" => '-',
        "cancelling" | "cancelled" => 'c',
        _ => 'o',
    }
}

fn legend<'a>(states: impl Iterator<Item = &'a str>) -> String {
    let mut meanings = BTreeMap::<char, Vec<&str>>::new();
    for state in states {
        let known = meanings.entry(sign(state)).or_default();
        if !known.contains(&state) {
            known.push(state);
        }
    }
    let parts = meanings.iter().map(|(sign, states)| format!("{sign} {}", states.join(" or ")));
    style(Vec::from_iter(parts).join("   ")).dim().to_string()
}

pub async fn flows(args: FlowsArgs, team: &TeamClient, out: &Output) -> Outcome {
    let filter = FlowFilter { project: args.project, q: args.search, date: args.date, runs: None };
    let (mut flows, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(at) = cursor {
        let page = team.flows(filter.clone(), LARGEST_PAGE, &at).await?;
        flows.extend(page.items);
        cursor = page.next;
    }
    Ok(out.answer(&flows, || {
        if flows.is_empty() {
            return "No flows.".into();
        }
        let rows = flows.iter().map(|flow| {
            let (latest, history) = (flow.runs.first(), flow.runs.iter().rev());
            let next =
                flow.schedules.iter().min_by_key(|it| (it.paused, it.next.is_none(), it.next));
            [
                Entry::of(format!("{}/{}", flow.project, flow.name)),
                Entry::of(String::from_iter(history.map(|run| sign(run.state.as_str())))),
                Entry::maybe(latest.map(|run| run.id)),
                runs::state(latest.map_or("", |run| run.state.as_str())),
                Entry::maybe(next.map(next_tick)),
                Entry::maybe(flow.owner.as_ref()),
            ]
        });
        let table = Table::new(["FLOW", "HISTORY", "LATEST", "STATE", "NEXT", "OWNER"], rows);
        let runs = flows.iter().flat_map(|flow| &flow.runs);
        format!("{table}{}", legend(runs.map(|run| run.state.as_str())))
    }))
}

pub async fn grid(args: GridArgs, team: &TeamClient, out: &Output) -> Outcome {
    let (project, flow) = args.flow.one_flow(team).await?;
    let limit = args.limit as usize;
    let mut grid = team.grid(&project, &flow, limit.min(LARGEST_PAGE), "").await?;
    while let Some(cursor) = grid.next.clone().filter(|_| grid.items.len() < limit) {
        let wanted = (limit - grid.items.len()).min(LARGEST_PAGE);
        let page = team.grid(&project, &flow, wanted, &cursor).await?;
        // A run may have begun since the first page, and moved the columns.
        let columns = grid.runs.iter().map(|run| page.runs.iter().position(|it| it.id == run.id));
        let columns = Vec::from_iter(columns);
        for mut row in page.items {
            row.states = columns.iter().map(|&column| row.states[column?]).collect();
            grid.items.push(row);
        }
        grid.next = page.next;
    }
    Ok(out.answer(&grid, || draw(&grid)))
}

fn draw(Grid { runs, items, next }: &Grid) -> String {
    if runs.is_empty() {
        return "No runs.".into();
    }
    let names = Vec::from_iter(items.iter().map(|row| inert(&row.job)));
    let width = names.iter().map(|name| measure_text_width(name)).fold("RUN".len(), usize::max);
    let ids = Vec::from_iter(runs.iter().rev().map(|run| run.id.to_string()));
    let mut text = format!("{}\n", style(format!("{:width$}  {}", "RUN", ids.join(" "))).dim());
    for (name, row) in names.iter().zip(items) {
        let mut line = format!("{} ", pad_str(name, width, Alignment::Left, None));
        for (id, state) in ids.iter().zip(row.states.iter().rev()) {
            line += &" ".repeat(id.len());
            line += &state.map_or(" ".into(), |state| {
                runs::colour(state.as_str()).apply_to(sign(state.as_str())).to_string()
            });
        }
        text += &format!("{}\n", line.trim_end());
    }
    if next.is_some() {
        text += "… and more jobs, which a higher --limit lists\n";
    }
    let states = items.iter().flat_map(|row| row.states.iter().flatten());
    text + &legend(states.map(|state| state.as_str()))
}
