//! Letting queued runs begin: within their flow's limit, and one at a time for a date of a flow
//! that has a `period`.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use millrace_flow::graph::Graph;
use millrace_flow::links::FlowId;
use millrace_flow::{Object, RunState};

use super::Scheduler;
use super::live_run::LiveRun;

/// The runs that share a limit on how many are active.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum GateKey {
    Flow(Arc<FlowId>),
    Schedule(i64),
}

#[derive(Debug, Default)]
pub(super) struct Gate {
    pub active: BTreeSet<i64>,
    /// Backfills wait behind all others.
    pub waiting: BTreeSet<(bool, i64)>,
}

/// A run's gate, and how many may be active there.
pub(super) fn gate_of(
    flow: &Arc<FlowId>,
    graph: &Graph,
    schedule: Option<i64>,
) -> (GateKey, usize) {
    match (graph.flow().max_active_runs, schedule) {
        (None, Some(schedule)) => (GateKey::Schedule(schedule), 1),
        (most, _) => (GateKey::Flow(flow.clone()), most.map_or(usize::MAX, |most| most as usize)),
    }
}

impl LiveRun {
    fn place_in_line(&self) -> (bool, i64) {
        (self.record.background, self.id())
    }
}

impl Scheduler {
    /// The flow's live runs for a date, with these parameters.
    pub(super) fn live_runs_for<'a>(
        &'a self,
        flow: &FlowId,
        date: Timestamp,
        params: &'a Object,
    ) -> impl Iterator<Item = &'a LiveRun> {
        let of_date = self
            .live_dates
            .get(flow)
            .into_iter()
            .flat_map(move |runs| runs.range((date, 0)..=(date, i64::MAX)));
        of_date
            .map(|(_, id)| &self.runs[id])
            .filter(move |live| live.record.facts.params == *params)
    }

    /// The run that keeps this queued one from beginning, as it is at work on the same date.
    pub(super) fn rival_of(&self, live: &LiveRun) -> Option<i64> {
        let facts = &live.record.facts;
        live.run.graph().flow().period?;
        let mut same_date = self.live_runs_for(&live.flow, facts.logical_date, &facts.params);
        same_date.find(|other| other.run.progress().state != RunState::Queued).map(LiveRun::id)
    }

    /// Takes a run into memory, as it stands.
    pub(super) fn keep_run(&mut self, live: LiveRun) {
        let gate = self.gates.entry(live.gate.0.clone()).or_default();
        match live.run.progress().state {
            RunState::Queued => gate.waiting.insert(live.place_in_line()),
            _ => gate.active.insert(live.id()),
        };
        self.live_dates
            .entry(live.flow.clone())
            .or_default()
            .insert((live.record.facts.logical_date, live.id()));
        let id = live.id();
        self.runs.insert(id, live);
        self.count_if_queued(id);
        self.watch_deadlines(id);
    }

    /// Takes in a queued run, and starts it if it may begin.
    pub(super) fn enter(&mut self, live: LiveRun) {
        let (id, gate) = (live.id(), live.gate.0.clone());
        self.keep_run(live);
        self.turn.stirred.insert(id);
        self.admit(&gate);
    }

    /// A newly deployed `max_active_runs` also holds for the runs that are queued already.
    fn most_active(&self, live: &LiveRun) -> usize {
        let deployed = match &live.gate.0 {
            GateKey::Flow(flow) => self.deployed_flow(flow),
            GateKey::Schedule(_) => None,
        };
        let most = deployed.and_then(|(_, graph)| graph.flow().max_active_runs);
        most.map_or(live.gate.1, |most| most as usize)
    }

    /// For when a flow's definition has changed.
    pub(super) fn admit_queued(&mut self, flow: FlowId) {
        self.admit(&GateKey::Flow(Arc::new(flow)));
    }

    fn admit(&mut self, key: &GateKey) {
        while let Some(gate) = self.gates.get(key) {
            let mut unrivalled = gate
                .waiting
                .iter()
                .map(|(_, id)| &self.runs[id])
                .filter(|live| self.rival_of(live).is_none());
            match unrivalled.next() {
                Some(live) if gate.active.len() < self.most_active(live) => {
                    self.begin_run(live.id())
                }
                None if gate.active.is_empty() && gate.waiting.is_empty() => {
                    drop(self.gates.remove(key))
                }
                _ => break,
            }
        }
    }

    fn begin_run(&mut self, id: i64) {
        let live = &self.runs[&id];
        let gate = self.gates.entry(live.gate.0.clone()).or_default();
        gate.waiting.remove(&live.place_in_line());
        gate.active.insert(id);
        self.change_run(id, |live, moment| {
            live.run.start(moment);
            live.pause_if_restored();
        });
    }

    /// A run that waits for an earlier date of its own flow gives its place to the earliest one that
    /// is queued. Otherwise a rerun of that date, and the run, would wait for each other for ever.
    pub(super) fn make_way_for_earlier_date(&mut self, waiter: i64) {
        let waiter = &self.runs[&waiter];
        let Some(gate) = self.gates.get(&waiter.gate.0) else { return };
        let date = |live: &LiveRun| live.record.facts.logical_date;
        let queued = gate.waiting.iter().map(|(_, id)| &self.runs[id]);
        let earlier =
            queued.filter(|live| date(live) < date(waiter) && self.rival_of(live).is_none());
        let Some(earliest) = earlier.min_by_key(|live| date(live)) else { return };
        let is_held_up = |live: &LiveRun| {
            date(live) > date(earliest) && live.waits.values().any(|flow| *flow == live.flow)
        };
        if gate.active.iter().filter(|id| !is_held_up(&self.runs[id])).count()
            < self.most_active(earliest)
        {
            self.begin_run(earliest.id());
        }
    }

    /// Lets others take an ended run's place. False if that has been done already.
    pub(super) fn leave(&mut self, id: i64) -> bool {
        let live = &self.runs[&id];
        let (flow, date, own) =
            (live.flow.clone(), live.record.facts.logical_date, live.gate.0.clone());
        let Some(dates) = self.live_dates.get_mut(&flow) else { return false };
        if !dates.remove(&(date, id)) {
            return false;
        }
        if dates.is_empty() {
            self.live_dates.remove(&flow);
        }
        let gate = self.gates.entry(own.clone()).or_default();
        gate.active.remove(&id);
        gate.waiting.remove(&live.place_in_line());
        let has_period = live.run.graph().flow().period.is_some();
        let rivals = has_period.then(|| self.live_runs_for(&flow, date, &live.record.facts.params));
        let mut gates: Vec<_> =
            rivals.into_iter().flatten().map(|other| other.gate.0.clone()).chain([own]).collect();
        gates.dedup();
        gates.iter().for_each(|gate| self.admit(gate));
        true
    }
}
