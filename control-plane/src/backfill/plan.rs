//! From a request to a plan: its cells, less those that history makes needless, and their cost.

use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use millrace_flow::RunState;
use millrace_protocol::api::{BackfillOnly, BackfillState, CellState, Consent, NewBackfill};

use super::layout::Layout;
use super::{BackfillRecord, Cell, Plan, PlannedFlow, Source};
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::history::{Asker, Need, Question, Wanted};
use crate::store::{Store, StoredRun};

const MOST_ACTIVE: u32 = 1000;
/// How many of a flow's runs are read to learn which dates it has.
const MOST_RUNS: usize = 200_000;
/// How many of its latest runs its cost is judged by.
const RUNS_FOR_COST: usize = 30;

pub async fn plan(
    store: &Store,
    scope: &Scope,
    sources: Vec<Source>,
    request: NewBackfill,
    now: Timestamp,
) -> Result<Plan> {
    if let Some(most) = request.max_active_runs.filter(|most| !(1..=MOST_ACTIVE).contains(most)) {
        return Err(Error::invalid(format!(
            "max_active_runs is {most}, and must be from 1 to {MOST_ACTIVE}"
        )));
    }
    let asked = request.clone();
    let layout = tokio::task::spawn_blocking(move || Layout::new(&sources, &asked, now)).await?;
    let Layout { mut flows, mut cells, .. } = layout.map_err(Error::invalid)?;
    let mut is_left_undone = vec![false; cells.len()];
    for flow in &mut flows {
        if request.only != BackfillOnly::All {
            leave_out(store, flow, request.only, &mut cells, &mut is_left_undone).await?;
        }
        for cell in &cells[flow.cells.clone()] {
            *flow.counts.entry(cell.state).or_default() += 1;
        }
        let latest =
            store.runs_by_date(&flow.id, &(Timestamp::MIN..Timestamp::MAX), RUNS_FOR_COST).await?;
        flow.typical = median_length(&latest);
    }
    let asks = |flow: &&PlannedFlow| {
        flow.id.team != scope.team() && flow.counts.contains_key(&CellState::Pending)
    };
    let record = BackfillRecord {
        id: 0,
        team: scope.team().to_owned(),
        request,
        requested_by: scope.actor().to_owned(),
        created_at: now,
        ended_at: None,
        state: BackfillState::Planned,
        teams: flows
            .iter()
            .filter(asks)
            .map(|flow| (flow.id.team.clone(), Consent::Asked))
            .collect(),
        flows,
    };
    Ok(Plan { record, cells })
}

/// Skips the cells that `only` does not want, and those that need a skipped one with no success.
async fn leave_out(
    store: &Store,
    flow: &PlannedFlow,
    only: BackfillOnly,
    cells: &mut [Cell],
    is_left_undone: &mut [bool],
) -> Result<()> {
    let own = &cells[flow.cells.clone()];
    let marks: Vec<_> =
        flow.variants.iter().map(|variant| Arc::new(variant.marks.clone())).collect();
    let need = |cell: &Cell| Need {
        date: cell.date,
        slot: cell.slot.clone(),
        params: marks[cell.variant].clone(),
    };
    let question = Question {
        asker: Asker::default(),
        flow: flow.id.clone(),
        zone: TimeZone::UTC,
        job: None,
        dates: own[0].slot.start..own[own.len() - 1].slot.end,
        wanted: Wanted::Dates(own.iter().map(need).collect()),
    };
    let runs = store.results_by_date(&flow.id, &question.dates, MOST_RUNS + 1).await?;
    if runs.len() > MOST_RUNS {
        return Err(Error::invalid(format!(
            "a flow has more than {MOST_RUNS} runs in this range, too many for `only`; choose a shorter one"
        )));
    }
    for (position, (_, latest)) in flow.cells.clone().zip(question.deciding(&runs)) {
        let (cell, state) = (&mut cells[position], latest.map(|run| run.status.progress.state));
        let is_redone = |state| {
            only == BackfillOnly::Failed && matches!(state, RunState::Failed | RunState::Cancelled)
        };
        cell.reason = match state.filter(|state| !is_redone(*state)) {
            Some(state) => Some(format!("it has a run, whose state is {state}")),
            None if cell.needs.iter().any(|&need| is_left_undone[need]) => {
                Some("it needs a skipped cell that has not succeeded".into())
            }
            None => continue,
        };
        (cell.state, cell.run) = (CellState::Skipped, latest.map(StoredRun::id));
        is_left_undone[position] = state != Some(RunState::Succeeded);
    }
    Ok(())
}

fn median_length(runs: &[StoredRun]) -> Option<SignedDuration> {
    let succeeded =
        runs.iter().map(|run| &run.status.progress).filter(|it| it.state == RunState::Succeeded);
    let mut lengths: Vec<_> =
        succeeded.filter_map(|it| Some(it.ended_at?.duration_since(it.started_at?))).collect();
    lengths.sort_unstable();
    lengths.get(lengths.len() / 2).copied()
}
