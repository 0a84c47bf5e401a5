//! Finding the runs that a filter means, and showing which are stale.

use jiff::tz::{Offset, TimeZone};
use millrace_flow::time::{parse_instant, parse_last_instant, zone};
use millrace_protocol::api::{Run, RunFilter};

use super::views;
use crate::app::App;
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::store::{self, StoredRun, Window};

/// Rows read at a time where some may turn out to lie outside the dates.
const LEAST_READ: usize = 200;

/// A filter's first and last logical date, in milliseconds, when read in these zones.
fn bounds(filter: &RunFilter, zones: [&TimeZone; 2]) -> Result<[Option<i64>; 2]> {
    let start = filter.start.as_ref().map(|text| parse_instant(text, zones[0])).transpose();
    let end = filter.end.as_ref().map(|text| parse_last_instant(text, zones[1])).transpose();
    let mistake = |key| move |cause| Error::invalid(format!("{key}: {cause}"));
    let bounds = [start.map_err(mistake("start"))?, end.map_err(mistake("end"))?];
    Ok(bounds.map(|bound| bound.map(|at| at.as_millisecond())))
}

/// Newest first. A date means each run's own, so the database narrows by the widest zones and the
/// rest is decided here.
pub async fn select(
    app: &App,
    scope: &Scope,
    filter: &RunFilter,
    Window { mut after, limit }: Window<i64>,
) -> Result<Vec<StoredRun>> {
    let [east, west] = [14, -12].map(|hours| TimeZone::fixed(Offset::constant(hours)));
    let [start, end] = bounds(filter, [&east, &west])?;
    let (project, flow) = (filter.project.as_deref(), filter.flow.as_deref());
    let wide =
        store::RunFilter { project, flow, state: filter.state, start, end, stale: filter.stale };
    let read = if start.or(end).is_some() { limit.max(LEAST_READ) } else { limit };
    let mut selected = Vec::new();
    loop {
        let runs = app.store.runs(scope, wide, Window { after, limit: read }).await?;
        after = runs.last().filter(|_| runs.len() == read).map(StoredRun::id);
        for run in runs {
            let own = zone(&run.record.facts.timezone).unwrap_or(TimeZone::UTC);
            let [start, end] = bounds(filter, [&own, &own])?;
            let dates = start.unwrap_or(i64::MIN)..=end.unwrap_or(i64::MAX);
            if dates.contains(&run.record.facts.logical_date.as_millisecond()) {
                selected.push(run);
            }
        }
        if after.is_none() || selected.len() >= limit {
            selected.truncate(limit);
            return Ok(selected);
        }
    }
}

/// As [`views::run`], with `stale`.
pub async fn view_all(app: &App, scope: &Scope, runs: Vec<StoredRun>) -> Result<Vec<Run>> {
    let mut stale = app.store.stale(&runs).await?;
    let view = |run: StoredRun| {
        let stale_why = stale.remove(&run.id());
        Run { stale: Some(stale_why.is_some()), stale_why, ..views::run(scope, run) }
    };
    Ok(runs.into_iter().map(view).collect())
}

pub async fn view_one(app: &App, scope: &Scope, run: StoredRun) -> Result<Run> {
    Ok(view_all(app, scope, vec![run]).await?.remove(0))
}
