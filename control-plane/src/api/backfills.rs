//! Starting, reading and steering backfills.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use millrace_protocol::api::{
    Backfill, BackfillAction, BackfillCell, CellFilter, NewBackfill, Page,
};
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments, Wait};
use super::runs::idempotency_key;
use super::{Routes, Shared, passwords};
use crate::app::App;
use crate::auth::{AsOperator, AsViewer, Scope};
use crate::backfill::{self, BackfillRecord, Plan};
use crate::error::{Error, Result};
use crate::records::IdempotencyKey;
use crate::scheduler::Scheduler;

type Id = Segments<(String, i64)>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(start_backfill, list_backfills))
        .routes(routes!(get_backfill))
        .routes(routes!(list_cells))
        .routes(routes!(accept_backfill))
        .routes(routes!(decline_backfill))
        .routes(routes!(pause_backfill))
        .routes(routes!(resume_backfill))
        .routes(routes!(retry_backfill))
        .routes(routes!(cancel_backfill))
}

async fn find(app: &App, scope: &Scope, id: i64) -> Result<BackfillRecord> {
    app.store.backfill(scope, id).await?.ok_or_else(|| Error::not_found("backfill", id))
}

async fn plan(app: &App, scope: &Scope, request: NewBackfill) -> Result<Plan> {
    let (asker, asked) = (scope.clone(), request.clone());
    let sources =
        app.writer.call(move |scheduler| scheduler.backfill_sources(&asker, &asked)).await?;
    backfill::plan(&app.store, scope, sources, request, crate::writer::now()).await
}

async fn start_once(
    app: Arc<App>,
    scope: Scope,
    request: NewBackfill,
    key: Option<IdempotencyKey>,
) -> Result<BackfillRecord> {
    if let Some(key) = &key
        && let Some((fingerprint, id)) = app.store.backfill_key(&scope, &key.name).await?
    {
        return match fingerprint == key.fingerprint {
            true => find(&app, &scope, id).await,
            false => Err(Error::invalid(format!(
                "this Idempotency-Key was used for a different request, on backfill {id}"
            ))),
        };
    }
    let plan = plan(&app, &scope, request).await?;
    app.writer
        .call(move |scheduler| Ok(scheduler.start_backfill(&scope, &plan, key.as_ref())))
        .await
}

/// Starts a backfill. With an `Idempotency-Key` header, a repeat of the request returns the same one.
#[utoipa::path(post, path = "/backfills", request_body = NewBackfill, responses((status = 201, body = Backfill), (status = 200, description = "A dry run", body = Backfill)))]
async fn start_backfill(
    State(app): Shared,
    scope: AsOperator,
    headers: HeaderMap,
    Payload(request): Payload<NewBackfill>,
) -> Result<(StatusCode, Json<Backfill>)> {
    let team = scope.team();
    if request.dry_run {
        let Plan { record, cells } = plan(&app, &scope, request).await?;
        let visible = cells.iter().filter(|cell| record.flows[cell.flow].is_visible_to(team));
        let cells = visible.map(|cell| record.cell_seen_by(cell, team)).collect();
        return Ok((StatusCode::OK, Json(Backfill { cells, ..record.seen_by(team) })));
    }
    let key = idempotency_key(&headers, &request)?;
    let start = start_once(app.clone(), scope.clone(), request, key);
    let record = app.exclusively(format!("backfills of {team}"), start).await?;
    Ok((StatusCode::CREATED, Json(record.seen_by(team))))
}

/// The team's backfills and those that it was asked to join, newest first.
#[utoipa::path(get, path = "/backfills", params(Paging), responses((status = 200, body = Page<Backfill>)))]
async fn list_backfills(
    State(app): Shared,
    scope: AsViewer,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Backfill>>> {
    let records = app.store.backfills(&scope, paging.window()?).await?;
    Ok(paging.page(records, |record| record.id, |record| record.seen_by(scope.team())))
}

/// A backfill. With `wait`, the answer is held until it ends.
#[utoipa::path(get, path = "/backfills/{backfill}", params(Wait), responses((status = 200, body = Backfill)))]
async fn get_backfill(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id)): Id,
    Options(wait): Options<Wait>,
) -> Result<Json<Backfill>> {
    if let Some(deadline) = wait.deadline()? {
        let watcher = scope.clone();
        if let Some(end) =
            app.writer.call(move |scheduler| Ok(scheduler.watch_backfill(&watcher, id))).await?
            && let Ok(Err(_)) = tokio::time::timeout_at(deadline, end).await
        {
            return Err(Error::unavailable("the server is restarting; ask again"));
        }
    }
    Ok(Json(find(&app, &scope, id).await?.seen_by(scope.team())))
}

/// The cells of the flows that the team may see, by flow and then by date.
#[utoipa::path(get, path = "/backfills/{backfill}/cells", params(CellFilter, Paging), responses((status = 200, body = Page<BackfillCell>)))]
async fn list_cells(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id)): Id,
    Options(filter): Options<CellFilter>,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<BackfillCell>>> {
    let record = find(&app, &scope, id).await?;
    let cells = app.store.cells(&record, scope.team(), &filter, paging.window()?).await?;
    Ok(paging.page(
        cells,
        |(position, _)| *position,
        |(_, cell)| {
            let cell = record.cell_seen_by(&cell, scope.team());
            BackfillCell { params: passwords::params(&scope, cell.params), ..cell }
        },
    ))
}

/// One at a time for a backfill, so that one read as ended is still as it was read.
async fn steer(
    app: Arc<App>,
    scope: Scope,
    id: i64,
    action: BackfillAction,
) -> Result<Json<Backfill>> {
    let shared = app.clone();
    let work = async move {
        loop {
            let record = find(&shared, &scope, id).await?;
            let ended = match record.state.is_final() {
                true => Some(shared.store.with_cells(record).await?),
                false => None,
            };
            let asker = scope.clone();
            let command = move |scheduler: &mut Scheduler| {
                scheduler.steer_backfill(&asker, id, action, ended.as_ref())
            };
            if let Some(record) = shared.writer.call(command).await? {
                return Ok(Json(record.seen_by(scope.team())));
            }
        }
    };
    app.exclusively(format!("backfill {id}"), work).await
}

macro_rules! action_routes {
    ($($(#[$doc:meta])* $name:ident: $action:ident at $path:literal;)+) => {$(
        $(#[$doc])*
        #[utoipa::path(post, path = $path, responses((status = 200, body = Backfill)))]
        async fn $name(State(app): Shared, scope: AsOperator, Segments((_, id)): Id) -> Result<Json<Backfill>> {
            steer(app, scope.clone(), id, BackfillAction::$action).await
        }
    )+};
}

action_routes! {
    /// Lets another team's backfill run this team's cells.
    accept_backfill: Accept at "/backfills/{backfill}/accept";
    /// Leaves this team's unstarted cells, and all that needs them, out of another team's backfill.
    decline_backfill: Decline at "/backfills/{backfill}/decline";
    /// Starts no further cell. Runs that have begun go on.
    pause_backfill: Pause at "/backfills/{backfill}/pause";
    /// Lets a paused backfill start cells again.
    resume_backfill: Resume at "/backfills/{backfill}/resume";
    /// Gives each failed cell a new run, and frees what it held.
    retry_backfill: Retry at "/backfills/{backfill}/retry";
    /// Cancels the unstarted cells and this team's runs.
    cancel_backfill: Cancel at "/backfills/{backfill}/cancel";
}
