//! Quotas and usage.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use jiff::ToSpan;
use jiff::tz::Offset;
use millrace_protocol::api::{Page, QuotaStatus, Quotas, Usage, UsagePeriod};
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments};
use super::{Routes, Shared};
use crate::app::App;
use crate::auth::{AsViewer, Operator, Scope};
use crate::error::{Error, Result};
use crate::scheduler::Scheduler;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_quotas, set_quotas)).routes(routes!(get_usage))
}

pub fn operator_routes() -> Routes {
    Routes::new().routes(routes!(list_usage))
}

/// The team's quotas, and what counts against them now.
#[utoipa::path(get, path = "/quotas", responses((status = 200, body = QuotaStatus)))]
async fn get_quotas(State(app): Shared, scope: AsViewer) -> Result<Json<QuotaStatus>> {
    let bytes = app.storage_usage(&scope).await?.total();
    app.writer.call(move |scheduler| Ok(Json(scheduler.quota_status(&scope, bytes)))).await
}

/// Replaces all the team's quotas. For the installation's operator.
#[utoipa::path(put, path = "/quotas", request_body = Quotas, responses((status = 204)))]
async fn set_quotas(
    State(app): Shared,
    operator: Operator,
    Segments(team): Segments<String>,
    Payload(quotas): Payload<Quotas>,
) -> Result<StatusCode> {
    let scope = operator.in_team(&team);
    app.writer.call(move |scheduler| scheduler.set_quotas(&scope, quotas)).await?;
    app.rates.set(&team, quotas.requests_per_minute);
    Ok(StatusCode::NO_CONTENT)
}

async fn usage(app: &App, scope: &Scope, period: UsagePeriod) -> Result<Usage> {
    let end = period.end.unwrap_or(Offset::UTC.to_datetime(crate::writer::now()).date());
    let start = period.start.unwrap_or(end.saturating_sub(29.days()));
    if start > end {
        return Err(Error::invalid(format!("the start, {start}, is after the end, {end}")));
    }
    let days = app.store.usage(scope, start, end).await?;
    let storage = app.storage_usage(scope).await?;
    Ok(Usage { team: scope.team().to_owned(), start, end, days, storage })
}

fn bring_up_to_date(scheduler: &mut Scheduler) -> Result<()> {
    scheduler.save_usage();
    Ok(())
}

/// Slot time, runs and jobs by day and pool, and what the team keeps in storage.
#[utoipa::path(get, path = "/usage", params(UsagePeriod), responses((status = 200, body = Usage)))]
async fn get_usage(
    State(app): Shared,
    scope: AsViewer,
    Options(period): Options<UsagePeriod>,
) -> Result<Json<Usage>> {
    app.writer.call(bring_up_to_date).await?;
    usage(&app, &scope, period).await.map(Json)
}

/// The usage of every team. For the installation's operator.
#[utoipa::path(get, path = "/api/v1/usage", params(UsagePeriod, Paging), responses((status = 200, body = Page<Usage>)))]
async fn list_usage(
    State(app): Shared,
    operator: Operator,
    Options(period): Options<UsagePeriod>,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Usage>>> {
    app.writer.call(bring_up_to_date).await?;
    let teams = app.store.teams(&operator, paging.window()?).await?;
    let Json(teams) = paging.page(teams, |team| team.name.clone(), |team| team.name);
    let mut items = Vec::new();
    for team in teams.items {
        items.push(usage(&app, &operator.in_team(&team), period).await?);
    }
    Ok(Json(Page { items, next: teams.next }))
}
