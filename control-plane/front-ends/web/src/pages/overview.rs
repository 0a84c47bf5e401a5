//! Last night at a glance: for one team, and for the operator across teams.

use std::collections::BTreeMap;

use askama::Template;
use axum::Router;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use millrace_flow::RunState;
use millrace_flow::model::Occasion;
use millrace_protocol::api::{Alert, ConcernKind, FlowFilter, FlowSummary, Overview, Run};
use millrace_protocol::client::{RunFilter, TeamClient};

use super::parts;
use crate::failure::{Failure, Result, render};
use crate::links::Links;
use crate::show;
use crate::visit::{Frame, Person, Visit};

/// How far back failures count, in hours.
const SPANS: [(i64, &str); 3] = [(24, "24 hours"), (72, "3 days"), (168, "7 days")];
const LATEST_RUNS: usize = 10;
/// As many as the API lists.
const MOST_FAILED: usize = 50;
const MOST_FLOWS: usize = 1000;

pub fn routes() -> Router {
    Router::new().route("/", get(of_team))
}

/// Something that wants a person.
struct Item {
    kind: ConcernKind,
    flow: String,
    /// The job, or the date.
    part: String,
    why: String,
    href: String,
    at: Option<Timestamp>,
}

struct Tile {
    state: &'static str,
    label: &'static str,
    count: String,
    href: String,
}

/// A team's overview, with what went wrong since some time.
struct Standing {
    overview: Overview,
    items: Vec<Item>,
    tiles: Vec<Tile>,
}

/// Alerts tell of dates that have no run to be late. Each target got its own.
fn missing_runs(to: &Links, alerts: Vec<Alert>, since: Timestamp) -> Vec<Item> {
    let alerts = alerts.into_iter().filter(|alert| {
        let is_absent = matches!(alert.occasion, Some(Occasion::Late | Occasion::Missed));
        is_absent && alert.run.is_none() && alert.created_at >= since
    });
    let mut items = Vec::from_iter(alerts.map(|alert| Item {
        kind: ConcernKind::Late,
        flow: format!("{}/{}", alert.project, alert.flow),
        part: String::new(),
        why: alert.subject,
        href: to.flow(&alert.project, &alert.flow),
        at: Some(alert.created_at),
    }));
    items.dedup_by(|a, b| a.why == b.why);
    items
}

async fn standing(team: &TeamClient, hours: i64) -> Result<Standing> {
    let (overview, to) = (team.overview().await?, Links::of(team.name()));
    let since = Timestamp::now() - SignedDuration::from_hours(hours);
    let item = |kind, run: &Run, job: Option<&String>, why: &str| Item {
        kind,
        flow: format!("{}/{}", run.project, run.flow),
        part: job.cloned().unwrap_or_else(|| show::logical_date(&run.logical_date)),
        why: why.to_owned(),
        href: to.run(run.id),
        at: run.ended_at.or(run.started_at),
    };
    let failed = overview.failed.iter().filter(|run| run.ended_at >= Some(since));
    let failed =
        failed.map(|it| item(ConcernKind::Failed, it, None, it.why.as_deref().unwrap_or("")));
    let mut items = Vec::from_iter(failed);
    let has_more = items.len() == MOST_FAILED;
    match team.alerts(100).await {
        // A token that is limited to projects sees no alerts.
        Err(error) if error.status() == Some(404) => {}
        alerts => items.extend(missing_runs(&to, alerts?, since)),
    }
    let tile = |kind: ConcernKind, label, href| {
        let count = items.iter().filter(|item| item.kind == kind).count() as u32
            + overview.concern_counts.get(&kind).unwrap_or(&0);
        let more = if has_more && kind == ConcernKind::Failed { "+" } else { "" };
        Tile { state: kind.as_str(), label, count: format!("{count}{more}"), href }
    };
    let live = |state: RunState, label| Tile {
        state: state.as_str(),
        label,
        count: overview.live_counts.get(&state).unwrap_or(&0).to_string(),
        href: to.at(format_args!("runs?state={state}")),
    };
    let attention = format!("{}#attention", to.home());
    let tiles = vec![
        tile(ConcernKind::Failed, "Failed", to.at("runs?state=failed")),
        tile(ConcernKind::Late, "Late", attention.clone()),
        tile(ConcernKind::Lost, "Lost", attention.clone()),
        tile(ConcernKind::Approval, "To approve", attention),
        live(RunState::Running, "Running"),
        live(RunState::Queued, "Queued"),
    ];
    let concerns = overview.concerns.iter();
    items.extend(concerns.map(|it| item(it.kind, &it.run, it.job.as_ref(), &it.why)));
    items.sort_by_key(|item| (item.kind, std::cmp::Reverse(item.at)));
    Ok(Standing { overview, items, tiles })
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OfTeam {
    frame: Frame,
    hours: i64,
    standing: Standing,
    runs: Vec<Run>,
    is_new: bool,
}

async fn of_team(Visit { team, frame, .. }: Visit) -> Result {
    let hours = frame.asked("hours").parse().unwrap_or(SPANS[0].0).clamp(1, 24 * 365);
    let standing = standing(&team, hours).await?;
    let runs = team.runs(RunFilter::default(), LATEST_RUNS).await?;
    let is_new =
        runs.is_empty() && team.flows(FlowFilter::default(), 1, "").await?.items.is_empty();
    render(OfTeam { frame, hours, standing, runs, is_new })
}

struct TeamDay {
    name: String,
    to: Links,
    tiles: Vec<Tile>,
    /// Flows by the state of their latest run for the date.
    counts: BTreeMap<RunState, u32>,
    /// Those whose latest run for the date has not succeeded.
    open: Vec<Run>,
    without_run: usize,
    has_more: bool,
}

#[derive(Template)]
#[template(path = "teams.html")]
struct AcrossTeams {
    frame: Frame,
    date: Date,
    around: [Date; 2],
    teams: Vec<TeamDay>,
    revision: i64,
}

pub async fn across_teams(Person { api, frame, .. }: Person) -> Result {
    if !frame.is_operator() {
        return Ok(Redirect::to("/ui").into_response());
    }
    let date = match frame.asked("date") {
        "" => TimeZone::UTC.to_datetime(Timestamp::now()).date(),
        date => date.parse().map_err(|_| Failure::invalid("write the date as `2027-01-31`"))?,
    };
    let (mut teams, mut revision) = (Vec::new(), 0);
    for name in &frame.teams {
        let team = api.team(name);
        let Standing { overview, tiles, .. } = standing(&team, SPANS[0].0).await?;
        revision = revision.max(overview.revision);
        let filter =
            FlowFilter { date: Some(date.to_string()), runs: Some(1), ..FlowFilter::default() };
        let flows = team.flows(filter, MOST_FLOWS, "").await?;
        let (total, has_more) = (flows.items.len(), flows.next.is_some());
        let latest = flows.items.into_iter().flat_map(|flow: FlowSummary| flow.runs);
        let (mut open, mut counts) = (Vec::from_iter(latest), BTreeMap::<_, u32>::new());
        open.iter().for_each(|run| *counts.entry(run.state).or_default() += 1);
        let without_run = total - open.len();
        open.retain(|run| run.state != RunState::Succeeded);
        open.sort_by_key(|run| run.state != RunState::Failed);
        let (name, to) = (name.clone(), Links::of(name));
        teams.push(TeamDay { name, to, tiles, counts, open, without_run, has_more });
    }
    let around = [date.saturating_sub(1.day()), date.saturating_add(1.day())];
    render(AcrossTeams { frame, date, around, teams, revision })
}
