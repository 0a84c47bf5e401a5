//! One action on all the runs that a filter finds.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use millrace_flow::RunState;
use millrace_protocol::api::{Bulk, BulkAction, BulkResult, BulkResults, Cancel, Rerun, RunFilter};
use utoipa_axum::routes;

use super::extract::Payload;
use super::selection::{select, view_all};
use super::{Routes, Shared, repair};
use crate::app::App;
use crate::auth::{AsOperator, Scope};
use crate::error::{Error, Result};
use crate::store::{StoredRun, Window};

const MOST_RUNS: usize = 1000;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(act_on_runs))
}

/// Oldest first: the runs that the filter finds, and that are in a state for the action.
async fn chosen(app: &App, scope: &Scope, bulk: &Bulk) -> Result<Vec<StoredRun>> {
    use RunState::{Cancelled, Failed, Paused, Queued, Running, Succeeded};
    let states: &[RunState] = match (bulk.action, bulk.from_start) {
        (BulkAction::Rerun, true) => &[Succeeded, Failed, Cancelled],
        (_, true) => return Err(Error::invalid("`from_start` goes only with `rerun`")),
        (BulkAction::Rerun, _) => &[Failed, Cancelled],
        (BulkAction::Cancel, _) => &[Queued, Running, Paused],
        (BulkAction::Pause, _) => &[Running],
        (BulkAction::Resume, _) => &[Paused],
    };
    let mut runs = Vec::new();
    for &state in states.iter().filter(|state| bulk.filter.state.is_none_or(|it| it == **state)) {
        let filter = RunFilter { state: Some(state), ..bulk.filter.clone() };
        runs.extend(
            select(app, scope, &filter, Window { after: None, limit: MOST_RUNS + 1 }).await?,
        );
    }
    // One that moved on between two of those reads is in both.
    runs.sort_by_key(StoredRun::id);
    runs.dedup_by_key(|run| run.id());
    if runs.len() > MOST_RUNS {
        return Err(Error::invalid(format!(
            "more than {MOST_RUNS} runs match, and nothing was done; narrow the filter, as by dates"
        )));
    }
    Ok(runs)
}

async fn act(app: &Arc<App>, scope: &Scope, bulk: &Bulk, run: &StoredRun) -> Result<StoredRun> {
    let (id, from_start, dry_run) = (run.id(), bulk.from_start, bulk.dry_run);
    match bulk.action {
        BulkAction::Rerun => {
            let how = Rerun { from_start, dry_run, ..Rerun::default() };
            Ok(repair::rerun(app, scope, id, how, None).await?.0)
        }
        _ if dry_run => Ok(run.clone()),
        BulkAction::Cancel => repair::cancel(app, scope, id, Cancel::default()).await,
        BulkAction::Pause => repair::pause(app, scope, id, true).await,
        BulkAction::Resume => repair::pause(app, scope, id, false).await,
    }
}

async fn act_on_all(app: Arc<App>, scope: Scope, bulk: Bulk) -> Result<BulkResults> {
    let mut runs = chosen(&app, &scope, &bulk).await?;
    if !bulk.dry_run {
        let target = format!("{} of {} runs", bulk.action, runs.len());
        app.audit(scope.did("run.bulk", target)).await?;
    }
    let mut order: Vec<usize> = (0..runs.len()).collect();
    if bulk.action == BulkAction::Cancel {
        // Queued runs go first, or each would start in the place of the one cancelled before it.
        order.sort_by_key(|&it| runs[it].status.progress.state != RunState::Queued);
    }
    let mut refusals = vec![None; runs.len()];
    for place in order {
        match act(&app, &scope, &bulk, &runs[place]).await {
            Ok(run) => runs[place] = run,
            Err(refusal) => refusals[place] = Some(refusal.detail),
        }
    }
    let results = view_all(&app, &scope, runs).await?.into_iter().zip(refusals);
    let runs = results.map(|(run, refused)| BulkResult { run, refused }).collect();
    Ok(BulkResults { dry_run: bulk.dry_run, runs })
}

/// Cancels, reruns, pauses or resumes the runs that match and are in a state for it, at most 1,000.
#[utoipa::path(post, path = "/runs/bulk", request_body = Bulk, responses((status = 200, body = BulkResults)))]
async fn act_on_runs(
    State(app): Shared,
    scope: AsOperator,
    Payload(bulk): Payload<Bulk>,
) -> Result<Json<BulkResults>> {
    let work = act_on_all(app.clone(), scope.clone(), bulk);
    app.exclusively(format!("bulk {}", scope.team()), work).await.map(Json)
}
