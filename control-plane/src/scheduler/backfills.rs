//! Carrying out backfills. A cell gets its run only when that can begin at once, so no backfill
//! ever stands in line ahead of a schedule.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use millrace_flow::links::FlowId;
use millrace_flow::{RunKind, RunState};
use millrace_protocol::api::{BackfillAction, BackfillState, CellState, NewBackfill};
use tokio::sync::oneshot;

use super::admission::gate_of;
use super::runs::NEXT_TURN;
use super::starting::Cause;
use super::{RunRequest, Scheduler, Timer};
use crate::auth::Scope;
use crate::backfill::{BackfillRecord, Cell, Plan, Progress, Source};
use crate::error::{Error, Result};
use crate::records::IdempotencyKey;

/// So that cells which end at once cannot keep commands waiting.
const STARTS_A_TURN: usize = 200;

#[derive(Default)]
pub(super) struct Backfills {
    live: HashMap<i64, Progress>,
    last: i64,
    /// For each flow, the live backfills that have cells of it.
    of_flow: HashMap<FlowId, BTreeSet<i64>>,
    /// For each live run of a cell, its backfill and position.
    cell_of_run: HashMap<i64, (i64, usize)>,
    watchers: HashMap<i64, Vec<oneshot::Sender<()>>>,
    /// Those that may have a cell to start.
    stirred: BTreeSet<i64>,
    unsaved: BTreeSet<i64>,
    starts_this_turn: usize,
}

impl Backfills {
    fn keep(&mut self, backfill: Progress) {
        let id = backfill.record.id;
        for flow in &backfill.record.flows {
            self.of_flow.entry(flow.id.clone()).or_default().insert(id);
        }
        let running =
            backfill.cells.iter().enumerate().filter(|(_, cell)| cell.state == CellState::Running);
        self.cell_of_run
            .extend(running.filter_map(|(position, cell)| Some((cell.run?, (id, position)))));
        self.live.insert(id, backfill);
        self.stirred.insert(id);
    }

    /// The way to change a live backfill: it is then stored, and looked at for cells to start.
    fn change(&mut self, id: i64) -> &mut Progress {
        self.stirred.insert(id);
        self.unsaved.insert(id);
        self.live.get_mut(&id).expect("the backfill is live")
    }
}

impl Scheduler {
    pub(super) fn restore_backfills(&mut self, plans: Vec<Plan>, last: i64) {
        self.backfills.last = last;
        for plan in plans {
            self.backfills.keep(Progress::new(plan));
            self.set_timer(self.now, Timer::Turn);
        }
    }

    /// The flow that a request names, then if it asks, each dependant after what it depends on.
    pub fn backfill_sources(&self, scope: &Scope, request: &NewBackfill) -> Result<Vec<Source>> {
        let project = self.project(scope, &request.project)?;
        let graph = project.flow(&request.flow)?;
        let chosen = super::starting::pool_in(graph.flow(), &request.params);
        self.check_pool_choice(scope, project, graph.flow(), chosen)?;
        if graph.flow().pool_param.is_none() {
            self.pin(project, graph, None)?;
        }
        // A flow is listed once all its dependants are, which leaves out the link that closes a loop.
        let mut stack = vec![(FlowId::new(scope.team(), &request.project, &request.flow), false)];
        let (mut seen, mut last_first) = (HashSet::new(), Vec::new());
        while let Some((flow, is_explored)) = stack.pop() {
            if is_explored {
                last_first.push(flow);
            } else if seen.insert(flow.clone()) {
                stack.push((flow.clone(), true));
                let dependants =
                    self.dependants.get(&flow).filter(|_| request.downstream).into_iter().flatten();
                let allowed = dependants.filter(|it| self.visible_flow(&flow, &it.team).is_some());
                let allowed = allowed.filter(|dependant| scope.reaches_flow(dependant));
                stack.extend(allowed.map(|dependant| (dependant.clone(), false)));
            }
        }
        let mut vars = HashMap::new();
        let sources = last_first.into_iter().rev().filter_map(|id| {
            let graph = self.deployed_flow(&id)?.1.clone();
            let vars = vars
                .entry(id.team.clone())
                .or_insert_with(|| Arc::new(self.teams[&id.team].vars.clone()));
            Some(Source { graph, schedules: self.schedules_of(&id), vars: vars.clone(), id })
        });
        Ok(sources.collect())
    }

    pub fn start_backfill(
        &mut self,
        scope: &Scope,
        plan: &Plan,
        key: Option<&IdempotencyKey>,
    ) -> BackfillRecord {
        self.backfills.last += 1;
        let (id, mut backfill) = (self.backfills.last, Progress::new(plan.clone()));
        (backfill.record.id, backfill.record.state) = (id, BackfillState::Running);
        backfill.unsaved.extend(0..backfill.cells.len());
        self.batch().add_backfill(&backfill.record, key);
        let NewBackfill { project, flow, start, end, .. } = &plan.record.request;
        self.audit(
            scope.did(
                "backfill.start",
                format!("backfill {id} of {project}/{flow}, {start} to {end}"),
            ),
        );
        for other in plan.record.teams.keys() {
            let (team, actor) = (other.clone(), format!("team {}", scope.team()));
            self.audit(crate::store::Event {
                team,
                actor,
                origin: None,
                ..scope.did("backfill.ask", format!("backfill {id}"))
            });
        }
        self.backfills.keep(backfill);
        self.acknowledge_backfill(id)
    }

    /// `ended` is the backfill as stored, if it is no longer live. `None` if it has ended since.
    pub fn steer_backfill(
        &mut self,
        scope: &Scope,
        id: i64,
        action: BackfillAction,
        ended: Option<&Plan>,
    ) -> Result<Option<BackfillRecord>> {
        let (team, name, target) =
            (scope.team(), format!("backfill.{action}"), format!("backfill {id}"));
        let steered = match (self.backfills.live.get_mut(&id), ended) {
            (Some(live), _) if live.record.concerns(team) => live.steer(team, action),
            (None, Some(ended)) if ended.record.concerns(team) => {
                let mut reopened = Progress::new(ended.clone());
                reopened.steer(team, action).map(|()| self.backfills.keep(reopened))
            }
            (None, None) => return Ok(None),
            _ => return Err(Error::not_found("backfill", id)),
        };
        steered.inspect_err(|refusal| self.audit(scope.was_refused(&name, &target, refusal)))?;
        if action == BackfillAction::Cancel {
            let reason = format!("backfill {id} was cancelled by {}", scope.actor());
            for run in self.backfills.live[&id].runs_of(team) {
                self.change_run(run, |live, moment| live.run.cancel(&reason, false, moment));
            }
        }
        self.audit(scope.did(&name, target));
        Ok(Some(self.acknowledge_backfill(id)))
    }

    pub(super) fn pause_all_backfills(&mut self) {
        for id in Vec::from_iter(self.backfills.live.keys().copied()) {
            let backfill = self.backfills.change(id);
            let team = backfill.record.team.clone();
            if backfill.steer(&team, BackfillAction::Pause).is_ok() {
                let target = format!("backfill {id}");
                self.audit(crate::store::Event::new(&team, "restore", "backfill.pause", target));
            }
        }
    }

    fn acknowledge_backfill(&mut self, id: i64) -> BackfillRecord {
        self.absorb();
        self.backfills.change(id).settle(self.now);
        self.backfills.live[&id].record.clone()
    }

    /// Word of when a backfill ends, if it is live.
    pub fn watch_backfill(&mut self, scope: &Scope, id: i64) -> Option<oneshot::Receiver<()>> {
        self.backfills
            .live
            .get(&id)
            .filter(|live| live.record.concerns(scope.team()) && live.record.is_within(scope))?;
        let (sender, receiver) = oneshot::channel();
        let watchers = self.backfills.watchers.entry(id).or_default();
        watchers.retain(|watcher| !watcher.is_closed());
        watchers.push(sender);
        Some(receiver)
    }

    /// An ended run may be a cell's, and may have been in the way of one.
    pub(super) fn report_to_backfills(&mut self, run: i64) {
        let (live, backfills) = (&self.runs[&run], &mut self.backfills);
        backfills.stirred.extend(backfills.of_flow.get(&live.flow).into_iter().flatten());
        let Some((id, position)) = backfills.cell_of_run.remove(&run) else { return };
        let progress = live.run.progress();
        match progress.state {
            RunState::Succeeded => backfills.change(id).succeed(position),
            state => {
                let reason = format!(
                    "run {run} {state}: {:.300}",
                    progress.reason.as_deref().unwrap_or_default()
                );
                backfills.change(id).fail(position, reason);
            }
        }
    }

    /// Starts every cell that can start.
    pub(super) fn advance_backfills(&mut self) {
        while let Some(id) = self.backfills.stirred.pop_first() {
            let Some(position) = self.backfills.live.get(&id).and_then(|live| self.next_cell(live))
            else {
                continue;
            };
            if self.backfills.starts_this_turn == STARTS_A_TURN {
                self.backfills.stirred.insert(id);
                return self.set_timer(self.now + NEXT_TURN, Timer::Turn);
            }
            self.backfills.starts_this_turn += 1;
            match self.start_cell(id, position) {
                Ok(run) => {
                    self.backfills.cell_of_run.insert(run, (id, position));
                    self.backfills.change(id).begin(position, run);
                }
                Err(refusal) => self.backfills.change(id).fail(position, refusal.detail),
            }
        }
    }

    /// The earliest date first, so that whole dates are finished early. But the flow that was asked
    /// for keeps one place, as its dependants may wait for long on dates outside the plan.
    fn next_cell(&self, backfill: &Progress) -> Option<usize> {
        let Progress { record, cells, .. } = Some(backfill).filter(|it| it.has_room())?;
        let with_room =
            backfill.ready().filter(|(flow, _)| self.gate_has_room(&record.flows[*flow].id));
        let firsts = with_room.filter_map(|(_, ready)| {
            ready.iter().find(|&&it| !self.is_at_work_on(record, &cells[it]))
        });
        let is_idle = !record.flows[0].counts.contains_key(&CellState::Running);
        let rank = |cell: &Cell| (!(is_idle && cell.flow == 0), cell.date);
        firsts.min_by_key(|&&position| rank(&cells[position])).copied()
    }

    /// Also true of a flow that is gone, so that its cells fail and say so.
    fn gate_has_room(&self, flow: &FlowId) -> bool {
        self.deployed_flow(flow).is_none_or(|(_, graph)| {
            let (key, most) = gate_of(&Arc::new(flow.clone()), graph, None);
            self.gates.get(&key).is_none_or(|gate| gate.active.len() + gate.waiting.len() < most)
        })
    }

    fn is_at_work_on(&self, record: &BackfillRecord, cell: &Cell) -> bool {
        let flow = &record.flows[cell.flow];
        let Some(dates) = self.live_dates.get(&flow.id) else { return false };
        dates.range((cell.slot.start, 0)..(cell.slot.end, 0)).any(|(_, run)| {
            let params = &self.runs[run].record.facts.params;
            flow.variants[cell.variant]
                .marks
                .iter()
                .all(|(name, value)| params.get(name) == Some(value))
        })
    }

    fn start_cell(&mut self, id: i64, position: usize) -> Result<i64> {
        let Progress { record, cells, .. } = &self.backfills.live[&id];
        let (cell, flow) = (&cells[position], &record.flows[cells[position].flow]);
        let (project, _) = self
            .deployed_flow(&flow.id)
            .ok_or_else(|| Error::invalid("its flow is no longer deployed"))?;
        let request =
            RunRequest::new(project.clone(), &flow.id.flow, &flow.variants[cell.variant].params)?;
        let cause = Cause {
            kind: RunKind::Backfill,
            by: format!("backfill {id}"),
            member: Some(record.requested_by.clone()),
            background: true,
            ..Cause::default()
        };
        self.create_run(&RunRequest { logical_date: Some(cell.date), ..request }, cause)
    }

    /// Writes what changed, and lets ended backfills go.
    pub(super) fn save_backfills(&mut self) {
        let (backfills, outcome) = (&mut self.backfills, &mut self.turn.outcome);
        backfills.starts_this_turn = 0;
        for id in std::mem::take(&mut backfills.unsaved) {
            let Some(live) = backfills.live.get_mut(&id) else { continue };
            live.settle(self.now);
            let cells = std::mem::take(&mut live.unsaved)
                .into_iter()
                .map(|position| (position, &live.cells[position]));
            outcome.batch.put_backfill(&live.record, cells);
            if live.record.state.is_final() {
                for flow in &live.record.flows {
                    backfills.of_flow.get_mut(&flow.id).map(|ids| ids.remove(&id));
                }
                backfills.live.remove(&id);
                backfills
                    .watchers
                    .remove(&id)
                    .into_iter()
                    .flatten()
                    .for_each(|watcher| outcome.send(watcher, ()));
            }
        }
    }
}
