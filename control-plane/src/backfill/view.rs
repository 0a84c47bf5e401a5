//! What a team sees of a backfill: its own flows in full, the states of flows that are visible to
//! it, and nothing of the rest but, if it started the backfill, their teams and a count.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use millrace_flow::time::{show_instant, zone};
use millrace_protocol::api::{self, BackfillState, CellState, Consent};

use super::{BackfillRecord, Cell, PlannedFlow};

impl BackfillRecord {
    pub fn seen_by(&self, team: &str) -> api::Backfill {
        let (request, is_own) = (&self.request, self.team == team);
        let knows_flow = self.flows[0].is_visible_to(team);
        let mut counts = BTreeMap::new();
        for flow in self.flows.iter().filter(|flow| is_own || flow.id.team == team) {
            flow.counts
                .iter()
                .for_each(|(state, count)| *counts.entry(*state).or_default() += count);
        }
        let visible = self.flows.iter().filter(|flow| flow.is_visible_to(team));
        api::Backfill {
            id: Some(self.id).filter(|_| self.state != BackfillState::Planned),
            state: self.state,
            team: self.team.clone(),
            project: knows_flow.then(|| request.project.clone()),
            flow: knows_flow.then(|| request.flow.clone()),
            start: request.start.clone(),
            end: request.end.clone(),
            downstream: request.downstream,
            only: request.only,
            max_active_runs: self.most_active(),
            requested_by: is_own.then(|| self.requested_by.clone()),
            created_at: self.created_at,
            ended_at: self.ended_at,
            counts,
            teams: self
                .teams
                .clone()
                .into_iter()
                .filter(|(other, _)| is_own || other == team)
                .collect(),
            flows: visible.map(|flow| flow.seen_by(team)).collect(),
            cells: Vec::new(),
        }
    }

    /// The cell's logical date, in its flow's zone.
    pub fn day_of(&self, cell: &Cell) -> jiff::civil::Date {
        self.flows[cell.flow].zone().to_datetime(cell.date).date()
    }

    /// The cell's flow must be visible to `team`.
    pub fn cell_seen_by(&self, cell: &Cell, team: &str) -> api::BackfillCell {
        let flow = &self.flows[cell.flow];
        let is_own = flow.id.team == team;
        let why = match cell.state {
            CellState::Pending if self.consent_for(cell.flow) == Consent::Asked => {
                Some("waits for this team to accept the backfill".to_owned())
            }
            CellState::UpstreamFailed => Some("it needs a cell that failed".to_owned()),
            _ => cell.reason.clone(),
        };
        api::BackfillCell {
            flow: flow.id.as_named_by(team),
            logical_date: show_instant(cell.date, &flow.zone()),
            state: cell.state,
            params: if is_own {
                flow.variants[cell.variant].params.clone()
            } else {
                Default::default()
            },
            run: cell.run.filter(|_| is_own),
            why: why.filter(|_| is_own),
        }
    }
}

impl PlannedFlow {
    fn zone(&self) -> TimeZone {
        zone(&self.timezone).unwrap_or(TimeZone::UTC)
    }

    fn seen_by(&self, team: &str) -> api::BackfillFlow {
        let typical_seconds = self.typical.map(|typical| typical.as_secs_f64());
        let is_run = |state: &CellState| !matches!(state, CellState::Skipped | CellState::Declined);
        let runs: u32 =
            self.counts.iter().filter(|(state, _)| is_run(state)).map(|(_, count)| count).sum();
        api::BackfillFlow {
            flow: self.id.as_named_by(team),
            counts: self.counts.clone(),
            typical_seconds,
            estimated_seconds: typical_seconds.map(|seconds| seconds * f64::from(runs)),
        }
    }
}
