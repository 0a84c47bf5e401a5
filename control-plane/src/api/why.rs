//! Following a waiting run to what holds it up in the end.

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use millrace_flow::JobState;
use millrace_flow::graph::JobIndex;
use millrace_flow::links::FlowId;
use millrace_protocol::api::{Blocker, Step, Why};
use utoipa_axum::routes;

use super::extract::Segments;
use super::jobs::with_jobs;
use super::runs::find_run;
use super::selection::view_one;
use super::{Routes, Shared};
use crate::app::App;
use crate::auth::{AsViewer, Scope};
use crate::error::Result;
use crate::history::{self, Answer};
use crate::records::FlowKey;
use crate::scheduler::{Finding, Lead};

const MOST_LEADS: usize = 200;
const MOST_BLOCKERS: usize = 50;
const MOST_FAILED_JOBS: usize = 3;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(explain_run))
}

fn root(step: Step) -> Finding {
    Finding { step, leads: Vec::new() }
}

fn hidden() -> Vec<Finding> {
    let why = "a flow that is not deployed or does not list this team in `visible_to`";
    vec![root(Step { why: Some(why.into()), ..Step::default() })]
}

struct Search<'a> {
    app: &'a App,
    scope: &'a Scope,
    truncated: bool,
}

impl Search<'_> {
    async fn step_at(&self, flow: &FlowId, date: Timestamp) -> Result<Option<Step>> {
        let (scope, flow) = (self.scope.clone(), flow.clone());
        self.app.writer.call(move |scheduler| Ok(scheduler.step_at(&scope, &flow, date))).await
    }

    async fn follow(&mut self, lead: Lead) -> Result<Vec<Finding>> {
        let question = match lead {
            Lead::Run { flow, id, job } => return self.in_run(&flow, id, job).await,
            Lead::Question(question) => question,
        };
        let Answer::NotYet(blocker) = history::answer(self.app, &question).await? else {
            return Ok(Vec::new());
        };
        if let Some(id) = blocker.run {
            return self.in_run(&question.flow, id, question.job.clone()).await;
        }
        let step = self.step_at(&question.flow, blocker.date).await?;
        let why = Some("has no run yet".to_owned());
        Ok(step.map_or_else(hidden, |step| vec![root(Step { why, ..step })]))
    }

    async fn in_run(
        &mut self,
        flow: &FlowId,
        id: i64,
        job: Option<String>,
    ) -> Result<Vec<Finding>> {
        let (app, scope, asked) = (self.app, self.scope.clone(), job.clone());
        let live =
            app.writer.call(move |scheduler| Ok(scheduler.findings(&scope, id, asked.as_deref())));
        if let Some((findings, has_more)) = live.await? {
            self.truncated |= has_more;
            return Ok(findings);
        }
        let Some(run) = app.store.run_of_flow(flow, id).await? else { return Ok(Vec::new()) };
        let Some(place) = self.step_at(flow, run.record.facts.logical_date).await? else {
            return Ok(hidden());
        };
        let step = |job: Option<&str>, state: &str, why: &Option<String>| {
            root(Step {
                run: Some(id),
                job: job.map(str::to_owned),
                state: Some(state.to_owned()),
                why: why.clone().filter(|_| flow.team == self.scope.team()),
                ..place.clone()
            })
        };
        let graph = app.definitions.get(&app.store, &FlowKey::of(&run.record)).await?;
        let rows = app.store.jobs(&run, 0..JobIndex::MAX).await?;
        let jobs =
            || rows.iter().map(|(position, row)| (row.job.name(&graph, *position), &row.job));
        let named = jobs().find(|(name, it)| {
            job.as_deref() == Some(*name) && it.state != JobState::UpstreamFailed
        });
        let failed = jobs().filter(|(_, it)| named.is_none() && it.state == JobState::Failed);
        let causes = named.into_iter().chain(failed.take(MOST_FAILED_JOBS));
        let mut findings: Vec<_> =
            causes.map(|(name, it)| step(Some(name), it.state.as_str(), &it.reason)).collect();
        if findings.is_empty() {
            let progress = &run.status.progress;
            findings.push(step(None, progress.state.as_str(), &progress.reason));
        }
        Ok(findings)
    }

    /// Depth first, so that what fits in an answer is followed to its end.
    async fn blockers(&mut self, first: Lead) -> Result<Vec<Blocker>> {
        let findings = self.follow(first).await?.into_iter().rev();
        let mut open: Vec<(Vec<Step>, Finding)> = findings.map(|it| (Vec::new(), it)).collect();
        let (mut blockers, mut followed) = (Vec::new(), 0);
        while blockers.len() < MOST_BLOCKERS
            && let Some((mut through, Finding { mut step, mut leads })) = open.pop()
        {
            let is_same = |other: &Step| (other.run, &other.job) == (step.run, &step.job);
            if through.iter().any(is_same) {
                step.why = Some("these wait for each other; cancel or mark one of them".into());
                leads.clear();
            } else if followed + leads.len() > MOST_LEADS {
                self.truncated = true;
                leads.clear();
            }
            followed += leads.len();
            let mut next = Vec::new();
            for lead in leads {
                next.extend(self.follow(lead).await?);
            }
            if next.is_empty() {
                blockers.push(Blocker { through, root: step });
            } else {
                through.push(step);
                open.extend(next.into_iter().rev().map(|finding| (through.clone(), finding)));
            }
        }
        self.truncated |= !open.is_empty();
        Ok(blockers)
    }
}

/// Why a run's jobs are not running or did not succeed, and the root blockers of a live one.
#[utoipa::path(get, path = "/runs/{run}/why", responses((status = 200, body = Why)))]
async fn explain_run(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id)): Segments<(String, i64)>,
) -> Result<Json<Why>> {
    let (run, _, mut jobs) = with_jobs(&app, &scope, find_run(&app, &scope, id).await?).await?;
    jobs.retain(|job| job.why.is_some());
    let mut search = Search { app: &app, scope: &scope, truncated: false };
    let facts = &run.record.facts;
    let flow = FlowId::new(&facts.team, &facts.project, &facts.flow);
    let blockers = match run.has_ended() {
        true => Vec::new(),
        false => search.blockers(Lead::Run { flow, id, job: None }).await?,
    };
    Ok(Json(Why {
        run: view_one(&app, &scope, run).await?,
        jobs,
        blockers,
        truncated: search.truncated,
    }))
}
