//! A backfill's cells, by flow and day.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use jiff::civil::Date;
use millrace_protocol::api::{Backfill, BackfillCell, CellFilter, CellState};
use millrace_protocol::client::TeamClient;

use super::parts;
use crate::failure::Result;
use crate::show::{self, Markup};
use crate::visit::Frame;

const DAYS_SHOWN: usize = 62;
const CELLS_LISTED: usize = 100;
/// A day with several cells shows the first of these that one has.
const BY_URGENCY: [CellState; 8] = [
    CellState::Failed,
    CellState::Running,
    CellState::UpstreamFailed,
    CellState::Pending,
    CellState::Cancelled,
    CellState::Declined,
    CellState::Succeeded,
    CellState::Skipped,
];

struct Square {
    shape: &'static str,
    label: String,
    count: usize,
    href: Option<String>,
}

#[derive(Template)]
#[template(path = "admin/grid.html")]
struct Grid<'a> {
    frame: &'a Frame,
    backfill: &'a Backfill,
    /// Each with how many of `days` it has.
    months: Vec<(String, usize)>,
    days: &'a [Date],
    rows: Vec<(&'a str, Vec<Option<Square>>)>,
    /// The first day that is left for the next page.
    next: Option<String>,
    listed: &'a [BackfillCell],
    unlisted: usize,
}

fn shape(state: &CellState) -> &'static str {
    if *state == CellState::Declined { "cancelled" } else { state.as_str() }
}

fn badge(state: &CellState) -> Markup {
    show::badge_as(shape(state), show::words(state))
}

fn day_of(cell: &BackfillCell) -> &str {
    cell.logical_date.get(..10).unwrap_or_default()
}

fn square(frame: &Frame, is_stored: bool, cells: &[&BackfillCell]) -> Option<Square> {
    let count = |state| cells.iter().filter(|cell| cell.state == state).count();
    let counts = BY_URGENCY.map(|state| (state, count(state)));
    let counts = Vec::from_iter(counts.into_iter().filter(|(_, count)| *count > 0));
    let (first, (state, _)) = (cells.first()?, counts.first()?);
    let words = counts.iter().map(|(state, count)| format!("{count} {}", show::words(state)));
    let href = match (cells.len(), first.run) {
        (1, Some(run)) => Some(frame.to.run(run)),
        _ if is_stored => {
            let query = [("cursor", frame.asked("cursor")), ("day", day_of(first))];
            Some(crate::links::with(&frame.path, &query) + "#cells")
        }
        _ => None,
    };
    let label = format!("{}, {}: {}", first.flow, day_of(first), Vec::from_iter(words).join(", "));
    Some(Square { shape: shape(state), label, count: cells.len(), href })
}

pub fn of_plan(frame: &Frame, plan: &Backfill) -> Result<Markup> {
    draw(frame, plan, &plan.cells, (&[], 0))
}

/// With a list below it: of the day that is asked for, or else of the cells that failed.
pub async fn of_stored(
    team: &TeamClient,
    frame: &Frame,
    id: i64,
    backfill: &Backfill,
) -> Result<Markup> {
    let days = |start: &str, days: usize| {
        let (start, days) = (start.parse().ok(), Some(days as u32));
        team.some_backfill_cells(id, CellFilter { start, days, state: None }, usize::MAX)
    };
    let cells = days(frame.asked("cursor"), DAYS_SHOWN + 1).await?;
    let (listed, count) = match frame.asked("day") {
        "" => {
            let filter = CellFilter { state: Some(CellState::Failed), ..CellFilter::default() };
            let counts = backfill.flows.iter().filter_map(|it| it.counts.get(&CellState::Failed));
            let count = counts.sum::<u32>() as usize;
            (team.some_backfill_cells(id, filter, count.min(CELLS_LISTED)).await?, count)
        }
        day => {
            let mut listed = days(day, 1).await?;
            listed.retain(|cell| day_of(cell) == day);
            let count = listed.len();
            listed.truncate(CELLS_LISTED);
            (listed, count)
        }
    };
    draw(frame, backfill, &cells, (&listed, count.saturating_sub(listed.len())))
}

fn draw(
    frame: &Frame,
    backfill: &Backfill,
    cells: &[BackfillCell],
    (listed, unlisted): (&[BackfillCell], usize),
) -> Result<Markup> {
    let mut placed = BTreeMap::<_, Vec<_>>::new();
    cells.iter().for_each(|it| placed.entry((it.flow.as_str(), day_of(it))).or_default().push(it));
    let days = BTreeSet::from_iter(placed.keys().map(|(_, day)| *day));
    let mut days = Vec::from_iter(days.into_iter().filter_map(|day| day.parse::<Date>().ok()));
    let next = days.get(DAYS_SHOWN).map(Date::to_string);
    days.truncate(DAYS_SHOWN);
    let months = days.chunk_by(|one, other| one.first_of_month() == other.first_of_month());
    let months = months.map(|days| (days[0].strftime("%b %Y").to_string(), days.len())).collect();
    let names = Vec::from_iter(days.iter().map(Date::to_string));
    let mut rows = Vec::new();
    for flow in backfill.flows.iter().map(|flow| flow.flow.as_str()) {
        let mut squares = Vec::new();
        for day in &names {
            let cells = placed.get(&(flow, day.as_str()));
            squares.push(cells.and_then(|cells| square(frame, backfill.id.is_some(), cells)));
        }
        rows.push((flow, squares));
    }
    let grid = Grid { frame, backfill, months, days: &days, rows, next, listed, unlisted };
    Ok(Markup(grid.render()?))
}
