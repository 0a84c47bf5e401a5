//! How long a team, or by default every team, keeps its history.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use millrace_protocol::api::{
    AppliedChange, Page, Retained, Retention, RetentionStatus, Sweep, Swept,
};
use utoipa_axum::routes;

use super::extract::Payload;
use super::{Routes, Shared};
use crate::app::App;
use crate::audit::INSTALLATION;
use crate::auth::{AsAdmin, AsViewer, Caller, Operator, Scope};
use crate::error::{Error, Result};
use crate::retention::{self, RetentionRecord};
use crate::writer::now;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_retention, set_retention)).routes(routes!(sweep_team))
}

pub fn operator_routes() -> Routes {
    Routes::new()
        .routes(routes!(get_common_retention, set_common_retention))
        .routes(routes!(sweep_installation))
}

async fn status(app: &App, team: &str) -> Result<RetentionStatus> {
    let own = app.store.retention(team).await?.periods;
    let set = app.store.retention(INSTALLATION).await?.periods.with(&own);
    let in_force = Retention(Retained::ALL.iter().map(|&what| (what, set.of(what))).collect());
    Ok(RetentionStatus { own, in_force })
}

/// Stores what `change` makes of the scope's own periods.
async fn change(
    app: &Arc<App>,
    scope: &Scope,
    change: impl FnOnce(&Retention) -> Result<Retention> + Send + 'static,
) -> Result<Json<RetentionStatus>> {
    let (shared, scope) = (app.clone(), scope.clone());
    let lock = format!("retention of {}", scope.team());
    let work = async move {
        let (team, before) = (scope.team().to_owned(), shared.store.retention(scope.team()).await?);
        let record = RetentionRecord { periods: change(&before.periods)?, changed_at: now() };
        if record.periods != before.periods {
            let event = scope.did("retention.set", &record.periods);
            shared.record(event, move |batch| batch.put_retention(&team, &record)).await?;
        }
        status(&shared, scope.team()).await.map(Json)
    };
    app.exclusively(lock, work).await
}

/// For a declaration, which leaves the periods that it does not name as they are.
pub async fn declare(
    app: &Arc<App>,
    scope: &Scope,
    wanted: Retention,
    dry_run: bool,
) -> Result<Option<AppliedChange>> {
    let before = app.store.retention(scope.team()).await?.periods;
    if before.with(&wanted) == before {
        return Ok(None);
    }
    let team = if scope.team() == INSTALLATION { "(installation)" } else { scope.team() };
    let made = AppliedChange { team: team.into(), change: format!("keep {wanted}") };
    if !dry_run {
        drop(change(app, scope, move |before| Ok(before.with(&wanted))).await?);
    }
    Ok(Some(made))
}

/// How long the team keeps its history.
#[utoipa::path(get, path = "/retention", responses((status = 200, body = RetentionStatus)))]
async fn get_retention(State(app): Shared, scope: AsViewer) -> Result<Json<RetentionStatus>> {
    status(&app, scope.team()).await.map(Json)
}

/// Replaces the team's own periods. Only the installation's operator can change that of `audit`.
#[utoipa::path(put, path = "/retention", request_body = Retention, responses((status = 200, body = RetentionStatus)))]
async fn set_retention(
    State(app): Shared,
    scope: AsAdmin,
    Caller(caller): Caller,
    Payload(periods): Payload<Retention>,
) -> Result<Json<RetentionStatus>> {
    change(&app, &scope, move |before| {
        if caller.team.is_some()
            && periods.0.get(&Retained::Audit) != before.0.get(&Retained::Audit)
        {
            let detail = "only the installation's operator can change how long `audit` is kept";
            return Err(Error::new(StatusCode::FORBIDDEN, detail));
        }
        Ok(periods)
    })
    .await
}

/// The periods of teams that set none. For the installation's operator.
#[utoipa::path(get, path = "/api/v1/retention", responses((status = 200, body = RetentionStatus)))]
async fn get_common_retention(State(app): Shared, _: Operator) -> Result<Json<RetentionStatus>> {
    status(&app, INSTALLATION).await.map(Json)
}

/// Replaces the periods of teams that set none. For the installation's operator.
#[utoipa::path(put, path = "/api/v1/retention", request_body = Retention, responses((status = 200, body = RetentionStatus)))]
async fn set_common_retention(
    State(app): Shared,
    operator: Operator,
    Payload(periods): Payload<Retention>,
) -> Result<Json<RetentionStatus>> {
    change(&app, &operator.in_team(INSTALLATION), move |_| Ok(periods)).await
}

/// `how.with` stands in for the periods of `asker`'s own level.
async fn sweep(app: &Arc<App>, asker: &str, scope: &Scope, how: &Sweep) -> Result<Swept> {
    if !how.dry_run && !how.with.0.is_empty() {
        return Err(Error::invalid("`with` is for a dry run; to remove things, set the periods"));
    }
    let mut periods = Retention::default();
    for level in [INSTALLATION, scope.team()] {
        periods = periods.with(&app.store.retention(level).await?.periods);
        if level == asker {
            periods = periods.with(&how.with);
        }
    }
    retention::sweep(app, scope.did(retention::SWEEP, ""), &periods, how.dry_run).await
}

/// Removes what is past its period now, or says what would go.
#[utoipa::path(post, path = "/retention/sweep", request_body = Option<Sweep>, responses((status = 200, body = Page<Swept>)))]
async fn sweep_team(
    State(app): Shared,
    scope: AsAdmin,
    Payload(how): Payload<Sweep>,
) -> Result<Json<Page<Swept>>> {
    let swept =
        tokio::spawn(async move { sweep(&app, scope.team(), &scope, &how).await }).await??;
    Ok(Json(Page { items: vec![swept], next: None }))
}

/// Sweeps every team. For the installation's operator.
#[utoipa::path(post, path = "/api/v1/retention/sweep", request_body = Option<Sweep>, responses((status = 200, body = Page<Swept>)))]
async fn sweep_installation(
    State(app): Shared,
    operator: Operator,
    Payload(how): Payload<Sweep>,
) -> Result<Json<Page<Swept>>> {
    let work = async move {
        let mut items = Vec::new();
        for team in retention::owners(&app).await? {
            items.push(sweep(&app, INSTALLATION, &operator.in_team(&team), &how).await?);
        }
        Ok(Json(Page { items, next: None }))
    };
    tokio::spawn(work).await?
}
