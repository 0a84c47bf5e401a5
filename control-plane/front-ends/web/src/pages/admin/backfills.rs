//! Backfills: planning one, following it and steering it.

use askama::Template;
use axum::Router;
use axum::extract::{RawPathParams, Request};
use axum::routing::get;
use millrace_protocol::api::{
    Backfill, BackfillAction, BackfillState, CellState, Consent, NewBackfill, Page,
};

use super::form::{Done, Form};
use super::{grid, parts};
use crate::failure::{Failure, Result, render, render_refused};
use crate::pages::parts::read_pairs;
use crate::show::{self, Markup};
use crate::visit::{Frame, Visit};

const FIELDS: [&str; 7] =
    ["flow", "start", "end", "only", "downstream", "max_active_runs", "params"];

pub fn routes() -> Router {
    let blank = async |visit: Visit, path: RawPathParams| {
        let form = Form::blank(&visit.frame, &path);
        planner(visit, form, None).await
    };
    Router::new()
        .route("/backfills", get(list))
        .route("/backfills/new", get(blank).post(plan))
        .route("/backfills/{id}", with_forms!(one, steer))
}

#[derive(Template)]
#[template(path = "admin/backfills.html")]
struct List {
    frame: Frame,
    backfills: Page<Backfill>,
    revision: i64,
}

#[derive(Template)]
#[template(path = "admin/backfill_new.html")]
struct Planner {
    frame: Frame,
    form: Form,
    flows: Vec<String>,
    chosen: String,
    preview: Option<(Backfill, Markup)>,
}

#[derive(Template)]
#[template(path = "admin/backfill.html")]
struct One {
    frame: Frame,
    form: Form,
    backfill: Backfill,
    grid: Markup,
    revision: i64,
}

fn title(backfill: &Backfill) -> String {
    match (&backfill.project, &backfill.flow) {
        (Some(project), Some(flow)) => format!("{project}/{flow}"),
        _ => format!("A flow of {}", backfill.team),
    }
}

fn range(Backfill { start, end, .. }: &Backfill) -> String {
    format!("{} to {}", show::logical_date(start), show::logical_date(end))
}

fn count(backfill: &Backfill, states: &[CellState]) -> u32 {
    states.iter().filter_map(|state| backfill.counts.get(state)).sum()
}

fn to_run(backfill: &Backfill) -> u32 {
    count(backfill, CellState::ALL) - count(backfill, &[CellState::Skipped, CellState::Declined])
}

fn progress(backfill: &Backfill) -> Markup {
    parts::share("Succeeded", &count(backfill, &[CellState::Succeeded]), &to_run(backfill))
}

fn is_asked(frame: &Frame, backfill: &Backfill) -> bool {
    backfill.teams.get(&frame.team) == Some(&Consent::Asked) && !backfill.state.is_final()
}

fn state(frame: &Frame, backfill: &Backfill) -> Markup {
    match is_asked(frame, backfill) {
        true => show::badge_as("approval", "needs your answer"),
        false => show::badge(backfill.state),
    }
}

impl Planner {
    /// What was previewed, so that no later edit of the form is started unseen.
    fn previewed(&self) -> [(&'static str, &str); 7] {
        FIELDS.map(|name| (name, self.form.get(name)))
    }
}

impl One {
    fn buttons(&self) -> Vec<parts::Button> {
        use BackfillState::{Cancelled, Cancelling, Paused, Running, Waiting};
        let (state, consent) = (self.backfill.state, self.backfill.teams.get(&self.frame.team));
        if !self.frame.can_operate() || matches!(state, Cancelling | Cancelled) {
            return Vec::new();
        }
        let (is_own, is_live) = (consent.is_none(), !state.is_final());
        let about = format!("backfill {}", self.form.subject);
        let button = |action: &str, label: &str, class| {
            self.form.button(action, &self.form.subject, label).about(&about).class(class)
        };
        let decline = "Decline {}? This is final: the team's unstarted dates are left out.";
        let cancel = "Cancel {}? Its runs are stopped, and it cannot be resumed.";
        let offers = [
            (is_asked(&self.frame, &self.backfill), button("accept", "Accept", "primary")),
            (
                count(&self.backfill, &[CellState::Failed]) > 0,
                button("retry", "Retry failed", "primary"),
            ),
            (is_own && matches!(state, Running | Waiting), button("pause", "Pause", "")),
            (is_own && state == Paused, button("resume", "Resume", "primary")),
            (is_own && is_live, button("cancel", "Cancel", "").asking(cancel)),
            (
                is_live && consent.is_some_and(|it| *it != Consent::Declined),
                button("decline", "Decline", "").asking(decline),
            ),
        ];
        offers.into_iter().filter_map(|(is_offered, button)| is_offered.then_some(button)).collect()
    }
}

async fn list(visit: Visit) -> Result {
    let revision = visit.team.revision().await?;
    let backfills = visit.team.page_of_backfills(visit.frame.asked("cursor"), 50).await?;
    render(List { frame: visit.frame, backfills, revision })
}

async fn planner(Visit { team, frame, .. }: Visit, form: Form, plan: Option<Backfill>) -> Result {
    let mut flows = Vec::new();
    for project in team.projects().await? {
        flows.extend(project.flows.iter().map(|flow| format!("{}/{flow}", project.name)));
    }
    let asked = || format!("{}/{}", frame.asked("project"), frame.asked("flow"));
    let chosen = form.optional("flow").unwrap_or_else(asked);
    let grid = plan.as_ref().map(|plan| grid::of_plan(&frame, plan)).transpose()?;
    render_refused(form.status(), Planner { frame, form, flows, chosen, preview: plan.zip(grid) })
}

async fn send(visit: &Visit, form: &Form) -> Result<Backfill> {
    let flow = form.get("flow").split_once('/');
    let (project, flow) = flow.ok_or_else(|| Failure::invalid("choose a flow"))?;
    let request = NewBackfill {
        project: project.into(),
        flow: flow.into(),
        start: form.get("start").into(),
        end: form.get("end").into(),
        downstream: form.optional("downstream").is_some(),
        only: form.parse_given("only")?.unwrap_or_default(),
        max_active_runs: form.parse_given("max_active_runs")?,
        params: read_pairs(form.get("params"))?,
        dry_run: form.action() != "start",
    };
    Ok(visit.team.start_backfill(&request).await?)
}

async fn plan(visit: Visit, path: RawPathParams, request: Request) -> Result {
    let mut form = Form::read(&visit.frame, &path, request).await?;
    let plan = match send(&visit, &form).await {
        Ok(Backfill { id: Some(id), .. }) => {
            return visit.done(&visit.frame.to.item("backfills", id), "Started the backfill.");
        }
        Ok(plan) => Some(plan),
        Err(failure) => form.refuse(failure).map(|()| None)?,
    };
    planner(visit, form, plan).await
}

fn id(form: &Form) -> Result<i64> {
    form.subject.parse().map_err(|_| Failure::not_found("a backfill is named by its number"))
}

async fn one(Visit { team, frame, .. }: Visit, form: Form) -> Result {
    let revision = team.revision().await?;
    let backfill = team.backfill(id(&form)?, None).await?;
    let grid = grid::of_stored(&team, &frame, id(&form)?, &backfill).await?;
    render(One { frame, form, backfill, grid, revision })
}

async fn steer(visit: &Visit, form: &Form) -> Result<Done> {
    let action = form.parse("do")?;
    visit.team.steer_backfill(id(form)?, action).await?;
    let message = match action {
        BackfillAction::Accept => "Accepted. The team's flows will run.",
        BackfillAction::Decline => "Declined.",
        BackfillAction::Pause => "Paused. Runs that have begun go on.",
        BackfillAction::Resume => "Resumed.",
        BackfillAction::Retry => "The failed dates will run again.",
        BackfillAction::Cancel => "Cancelled.",
    };
    Ok(Done::Said(message.into()))
}
