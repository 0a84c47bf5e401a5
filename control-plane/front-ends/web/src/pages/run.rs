//! One run: what is wrong with it first, then its graph or timeline, and its jobs.

use std::collections::HashSet;

use askama::Template;
use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use millrace_flow::model::FailureEffect;
use millrace_flow::{JobState, RunState};
use millrace_protocol::api::{Flow, Job, Run, RunChanges, Step};
use millrace_protocol::client::TeamClient;

use super::job_graph::{self, JobGraph, urgency};
use super::parts;
use super::timeline::{Timeline, timeline};
use crate::failure::{Result, render};
use crate::log::Source;
use crate::show::{self, Markup};
use crate::visit::{Frame, Visit};

const PAGE: usize = 100;
const MOST_TROUBLES: usize = 3;
const LAST_LINES: usize = 8;

pub fn routes() -> Router {
    Router::new().route("/runs/{run}", get(run))
}

/// A job that has failed, is lost or waits for approval.
struct Trouble {
    job: Job,
    last_lines: Markup,
}

enum View {
    Graph(JobGraph),
    Timeline(Timeline),
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    frame: Frame,
    run: Run,
    flow: Flow,
    troubles: Vec<Trouble>,
    /// What it waits for in other runs.
    blockers: Vec<Step>,
    view: View,
    jobs: Vec<Job>,
    next: Option<String>,
}

pub fn awaits_approval(job: &Job) -> bool {
    job.job_type == "approval" && job.state == JobState::Waiting
}

/// The run that a `flow` job has started.
pub fn child_run(job: &Job) -> Option<i64> {
    job.outputs.get("run").filter(|_| job.job_type == "flow")?.as_i64()
}

/// What a job of a `for_each` works on, if its name has only a position.
fn unnamed_item(job: &Job) -> Option<String> {
    let item = show::value(job.item.as_ref()?);
    (!job.name.ends_with(&format!("[{item}]"))).then(|| format!("{item:.80}"))
}

/// Another team's flow is named `team/project/flow`, and its runs have no page in this team.
fn is_own(step: &Step) -> bool {
    step.flow.as_deref().is_some_and(|flow| flow.matches('/').count() == 1)
}

async fn troubles(team: &TeamClient, run: i64, flow: &Flow, jobs: &[Job]) -> Vec<Trouble> {
    let groups = flow.jobs.iter().filter(|job| job.is_group).map(|job| job.name.as_str());
    let mut containers = HashSet::<&str>::from_iter(groups);
    containers.extend(jobs.iter().filter(|job| job.item.is_some()).map(Job::origin));
    let mut troubled = Vec::from_iter(jobs.iter().filter(|job| {
        let is_troubled = matches!(job.state, JobState::Failed | JobState::Lost);
        (is_troubled || awaits_approval(job)) && !containers.contains(job.name.as_str())
    }));
    let tolerated = flow.jobs.iter().filter(|job| job.failure != FailureEffect::FailsRun);
    let tolerated = HashSet::<&str>::from_iter(tolerated.map(|job| job.name.as_str()));
    troubled
        .sort_by_key(|job| (!awaits_approval(job), tolerated.contains(job.origin()), job.ended_at));
    let mut troubles = Vec::new();
    for job in troubled.into_iter().take(MOST_TROUBLES) {
        let source =
            Source { team: team.clone(), run, job: job.name.clone(), attempt: job.attempts };
        // The page is of use even while storage is away.
        let last_lines = match job.log_bytes {
            0 => Markup::default(),
            _ => source.last_lines(LAST_LINES).await.unwrap_or_else(|it| show::text(it.detail)),
        };
        troubles.push(Trouble { job: job.clone(), last_lines });
    }
    troubles
}

/// Those that the query asks for. If they fill more than a page, the urgent come first.
fn page_of(frame: &Frame, mut jobs: Vec<Job>) -> (Vec<Job>, Option<String>) {
    let (state, wanted) = (frame.asked("state"), frame.asked("q").to_lowercase());
    jobs.retain(|job| state.is_empty() || job.state.as_str() == state);
    jobs.retain(|job| wanted.is_empty() || job.name.to_lowercase().contains(&wanted));
    if jobs.len() > PAGE {
        jobs.sort_by_cached_key(|job| urgency(job.state));
    }
    let first = frame.asked("cursor").parse().unwrap_or(0_usize).min(jobs.len());
    let next = (first + PAGE < jobs.len()).then(|| (first + PAGE).to_string());
    (jobs.into_iter().skip(first).take(PAGE).collect(), next)
}

async fn run(Visit { team, frame, .. }: Visit, Path((_, id)): Path<(String, i64)>) -> Result {
    let RunChanges { mut run, jobs } = team.changes(id, 0, None).await?;
    let flow = team.flow_of_run(id).await?;
    let mut blockers = Vec::new();
    if run.state.is_final() {
        run.stale_why = team.run(id, None).await?.stale_why;
    } else if run.state == RunState::Queued || run.counts.contains_key(&JobState::Waiting) {
        let roots = team.why(id).await?.blockers.into_iter().map(|blocker| blocker.root);
        blockers.extend(roots.filter(|root| root.run != Some(id)).take(MOST_TROUBLES));
    }
    let troubles = match run.state {
        RunState::Succeeded => Vec::new(),
        _ => troubles(&team, id, &flow, &jobs).await,
    };
    let view = match frame.asked("view") {
        "timeline" => View::Timeline(timeline(&flow, &jobs)),
        _ => View::Graph(job_graph::draw(&frame, &flow, Some((id, jobs.as_slice())))?),
    };
    let (jobs, next) = page_of(&frame, jobs);
    render(RunPage { frame, run, flow, troubles, blockers, view, jobs, next })
}
