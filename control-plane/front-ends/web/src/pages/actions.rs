//! Stepping into a run. What reaches far has a page that first says how far.

use std::collections::{BTreeSet, HashMap};

use askama::Template;
use axum::extract::{Path, Query};
use axum::routing::{get, post};
use axum::{Form, Router};
use millrace_flow::JobState;
use millrace_protocol::api::{Approval, Cancel, Job, Mark, Rerun, RerunVersion, Run, RunChanges};
use serde::Deserialize;

use super::job_graph::{Outline, urgency};
use super::parts::{given, read_pairs};
use crate::failure::{Result, render};
use crate::show;
use crate::visit::{Frame, Visit};

const MOST_LISTED: usize = 50;

type RunPath = Path<(String, i64)>;
type JobPath = Path<(String, i64, String)>;

pub fn routes() -> Router {
    Router::new()
        .route(
            "/runs/{run}/pause",
            post(async |visit: Visit, Path((_, id)): RunPath| pause(visit, id, true).await),
        )
        .route(
            "/runs/{run}/resume",
            post(async |visit: Visit, Path((_, id)): RunPath| pause(visit, id, false).await),
        )
        .route("/runs/{run}/cancel", get(preview_cancel).post(cancel))
        .route("/runs/{run}/rerun", get(preview_rerun).post(rerun))
        .route("/runs/{run}/jobs/{job}/mark", get(preview_mark).post(mark))
        .route("/runs/{run}/jobs/{job}/approve", post(approve))
}

async fn pause(visit: Visit, id: i64, paused: bool) -> Result {
    visit.team.set_run_paused(id, paused).await?;
    let done = if paused { "Paused. Jobs that are under way go on." } else { "Resumed." };
    visit.done(&visit.frame.to.run(id), done)
}

/// The jobs that have not succeeded and need `name`, however indirectly.
async fn following(visit: &Visit, id: i64, name: &str, jobs: Vec<Job>) -> Result<Vec<Job>> {
    let flow = visit.team.flow_of_run(id).await?;
    let (outline, mut after) = (Outline::of(&flow), HashMap::<usize, Vec<usize>>::new());
    for job in 0..flow.jobs.len() {
        outline.needs(job).into_iter().for_each(|need| after.entry(need).or_default().push(job));
        after.entry(job).or_default().extend(outline.group(job));
    }
    let origin = jobs.iter().find(|job| job.name == name).map_or(name, Job::origin);
    let (mut open, mut found) =
        (Vec::from_iter(outline.positions.get(origin).copied()), BTreeSet::new());
    while let Some(job) = open.pop() {
        open.extend(
            after[&job].iter().filter(|&&next| found.insert(flow.jobs[next].name.as_str())),
        );
    }
    let follows = |job: &Job| job.state != JobState::Succeeded && found.contains(job.name.as_str());
    Ok(jobs.into_iter().filter(follows).collect())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CancelFields {
    job: String,
    force: bool,
}

#[derive(Template)]
#[template(path = "cancel.html")]
struct CancelPage {
    frame: Frame,
    run: Run,
    job: String,
    affected: Vec<Job>,
}

async fn preview_cancel(
    visit: Visit,
    Path((_, id)): RunPath,
    Query(fields): Query<CancelFields>,
) -> Result {
    let RunChanges { run, jobs } = visit.team.changes(id, 0, None).await?;
    let mut affected = match fields.job.as_str() {
        "" => jobs,
        name => [vec![visit.team.job(id, name).await?], following(&visit, id, name, jobs).await?]
            .concat(),
    };
    affected.retain(|job| !job.state.is_final());
    affected.sort_by_key(|job| urgency(job.state));
    render(CancelPage { frame: visit.frame, run, job: fields.job, affected })
}

async fn cancel(visit: Visit, Path((_, id)): RunPath, Form(fields): Form<CancelFields>) -> Result {
    visit.team.cancel(id, &Cancel { force: fields.force, job: given(&fields.job) }).await?;
    visit.done(&visit.frame.to.run(id), "Asked to stop.")
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RerunFields {
    from: String,
    from_start: bool,
    fresh_workspace: bool,
    latest: bool,
    set: String,
}

impl RerunFields {
    fn request(&self, dry_run: bool) -> Result<Rerun> {
        Ok(Rerun {
            from_start: self.from_start,
            fresh_workspace: self.fresh_workspace,
            from: Vec::from_iter(given(&self.from).filter(|_| !self.from_start)),
            set: read_pairs(&self.set)?,
            version: if self.latest { RerunVersion::Latest } else { RerunVersion::Same },
            dry_run,
        })
    }
}

#[derive(Template)]
#[template(path = "rerun.html")]
struct RerunPage {
    frame: Frame,
    run: Run,
    fields: RerunFields,
    /// The deployed version, if the run has another.
    newer: Option<i64>,
    affected: Vec<Job>,
    error: Option<String>,
}

async fn preview_rerun(
    visit: Visit,
    Path((_, id)): RunPath,
    Query(fields): Query<RerunFields>,
) -> Result {
    let RunChanges { run, jobs } = visit.team.changes(id, 0, None).await?;
    let (redo, error) = match visit.team.rerun(id, &fields.request(true)?).await {
        Err(error) if matches!(error.status(), Some(409 | 422)) => {
            (Vec::new(), Some(error.to_string()))
        }
        answer => (answer?.redo, None),
    };
    let redo = BTreeSet::from_iter(redo);
    let affected = jobs.into_iter().filter(|job| redo.contains(&job.name)).collect();
    let deployed = visit.team.project(&run.project).await.ok().map(|project| project.version);
    let newer = deployed.filter(|version| *version > run.version);
    render(RerunPage { frame: visit.frame, run, fields, newer, affected, error })
}

async fn rerun(visit: Visit, Path((_, id)): RunPath, Form(fields): Form<RerunFields>) -> Result {
    let redo = visit.team.rerun(id, &fields.request(false)?).await?.redo;
    visit.done(&visit.frame.to.run(id), format!("Rerunning {}.", show::count(redo.len(), "job")))
}

#[derive(Template)]
#[template(path = "mark.html")]
struct MarkPage {
    frame: Frame,
    run: Run,
    job: Job,
    affected: Vec<Job>,
}

async fn preview_mark(visit: Visit, Path((_, id, name)): JobPath) -> Result {
    let RunChanges { run, jobs } = visit.team.changes(id, 0, None).await?;
    let (job, affected) =
        (visit.team.job(id, &name).await?, following(&visit, id, &name, jobs).await?);
    render(MarkPage { frame: visit.frame, run, job, affected })
}

#[derive(Deserialize)]
struct MarkFields {
    state: JobState,
    #[serde(default)]
    reason: String,
}

async fn mark(
    visit: Visit,
    Path((_, id, name)): JobPath,
    Form(fields): Form<MarkFields>,
) -> Result {
    visit
        .team
        .mark(id, &name, &Mark { state: fields.state, reason: given(&fields.reason) })
        .await?;
    visit.done(&visit.frame.to.run(id), format!("Marked `{name}` as {}.", fields.state))
}

#[derive(Deserialize)]
struct Answer {
    approved: bool,
    #[serde(default)]
    comment: String,
}

async fn approve(visit: Visit, Path((_, id, name)): JobPath, Form(answer): Form<Answer>) -> Result {
    let Answer { approved, comment } = answer;
    visit.team.approve(id, &name, &Approval { approved, comment: given(&comment) }).await?;
    let verb = if approved { "Approved" } else { "Refused" };
    visit.done(&visit.frame.to.run(id), format!("{verb} `{name}`."))
}
