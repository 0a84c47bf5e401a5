//! The lists of flows and runs, and search.

use askama::Template;
use axum::Router;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use millrace_flow::RunState;
use millrace_protocol::api::{FlowFilter, FlowSummary, Page, Run, RunFilter};

use super::parts::{self, given};
use crate::failure::{Failure, Result, render};
use crate::show;
use crate::visit::{Frame, Visit};

const PAGE: usize = 50;

pub fn routes() -> Router {
    Router::new()
        .route("/flows", get(flows))
        .route("/search", get(search))
        .route("/runs", get(runs))
}

#[derive(Template)]
#[template(path = "flows.html")]
struct Flows {
    frame: Frame,
    revision: i64,
    flows: Page<FlowSummary>,
}

async fn flows(Visit { team, frame, .. }: Visit) -> Result {
    let (project, q) = (given(frame.asked("project")), given(frame.asked("q")));
    let revision = team.revision().await?;
    let filter = FlowFilter { project, q, ..FlowFilter::default() };
    let flows = team.flows(filter, PAGE, frame.asked("cursor")).await?;
    render(Flows { frame, revision, flows })
}

/// A run's number leads to it, a date to its runs, and other text to the flows that hold it.
async fn search(visit: Visit) -> Result {
    let (wanted, to) = (visit.frame.asked("q"), &visit.frame.to);
    let href = match wanted.trim_start_matches('#').parse() {
        Ok(run) if visit.team.run(run, None).await.is_ok() => to.run(run),
        _ if wanted.len() == 10 && wanted.parse::<jiff::civil::Date>().is_ok() => {
            crate::links::with(&to.at("runs"), &[("start", wanted), ("end", wanted)])
        }
        _ => crate::links::with(&to.at("flows"), &[("q", wanted)]),
    };
    Ok(Redirect::to(&href).into_response())
}

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs {
    frame: Frame,
    revision: i64,
    runs: Vec<Run>,
    next: Option<String>,
}

async fn runs(Visit { team, frame, .. }: Visit) -> Result {
    let asked = |name| given(frame.asked(name));
    let filter = RunFilter {
        project: asked("project"),
        flow: asked("flow"),
        state: asked("state").map(|it| it.parse()).transpose().map_err(Failure::invalid)?,
        start: asked("start"),
        end: asked("end"),
        stale: None,
    };
    let revision = team.revision().await?;
    let Page { items: runs, next } = team.page_of_runs(filter, PAGE, frame.asked("cursor")).await?;
    render(Runs { frame, revision, runs, next })
}
