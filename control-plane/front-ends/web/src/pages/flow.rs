//! One flow: how its latest runs went, its graph and its schedules.

use askama::Template;
use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use jiff::{SignedDuration, Timestamp};
use millrace_protocol::api::{Flow, Grid, Run, Schedule};

use super::job_graph::{self, JobGraph};
use super::parts;
use crate::failure::{Result, render};
use crate::visit::{Frame, Visit};
use crate::{links, show};

const GRID_JOBS: usize = 40;
/// The height of the tallest bar.
const TREND: f64 = 64.0;

pub type FlowPath = Path<(String, String, String)>;
type SchedulePath = Path<(String, i64)>;

pub fn routes() -> Router {
    Router::new()
        .route("/flows/{project}/{flow}", get(flow))
        .route("/schedules/{schedule}/pause", post(pause))
        .route("/schedules/{schedule}/resume", post(resume))
}

#[derive(Template)]
#[template(path = "flow.html")]
struct FlowPage {
    frame: Frame,
    revision: i64,
    flow: Flow,
    schedules: Vec<Schedule>,
    /// With the oldest run first.
    grid: Grid,
    longest: SignedDuration,
    usual: Option<String>,
    graph: JobGraph,
}

fn length(run: &Run) -> SignedDuration {
    let end = run.ended_at.unwrap_or_else(Timestamp::now);
    run.started_at.map(|start| end.duration_since(start)).unwrap_or_default()
}

impl FlowPage {
    fn bar(&self, run: &Run) -> f64 {
        (length(run).div_duration_f64(self.longest) * TREND).round().clamp(3.0, TREND)
    }
}

async fn flow(Visit { team, frame, .. }: Visit, Path((_, project, name)): FlowPath) -> Result {
    let (revision, flow) = (team.revision().await?, team.flow(&project, &name).await?);
    let schedules = team.schedules(Some(&project), Some(&name)).await?;
    let mut grid = team.grid(&project, &name, GRID_JOBS, frame.asked("cursor")).await?;
    grid.runs.reverse();
    grid.items.iter_mut().for_each(|row| row.states.reverse());
    let longest = grid.runs.iter().map(length).fold(SignedDuration::from_millis(1), Ord::max);
    let good = grid.runs.iter().filter(|run| run.state == millrace_flow::RunState::Succeeded);
    let mut lengths = Vec::from_iter(good.map(length));
    lengths.sort();
    let usual = lengths.get(lengths.len() / 2).copied().map(show::duration);
    let graph = job_graph::draw(&frame, &flow, None)?;
    render(FlowPage { frame, revision, flow, schedules, grid, longest, usual, graph })
}

fn back_to(visit: &Visit, schedule: Schedule, done: &str) -> Result {
    let flow = visit.frame.to.flow(&schedule.project, &schedule.flow);
    visit.done(&flow, format!("{done} the schedule `{}`.", schedule.name))
}

async fn pause(visit: Visit, Path((_, id)): SchedulePath) -> Result {
    back_to(&visit, visit.team.pause_schedule(id).await?, "Paused")
}

async fn resume(visit: Visit, Path((_, id)): SchedulePath) -> Result {
    back_to(&visit, visit.team.resume_schedule(id).await?, "Resumed")
}
