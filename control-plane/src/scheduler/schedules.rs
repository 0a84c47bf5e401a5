//! Schedules. Each tick makes exactly one run or is covered by a record of why it did not, in the
//! same commit that moves the schedule past it.

mod managed;
mod owing;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::RunKind;
use millrace_flow::graph::Graph;
use millrace_flow::links::FlowId;
use millrace_flow::model::{self, Catchup};
use millrace_flow::ticks::Ticks;
use millrace_protocol::api;

use super::admission::gate_of;
use super::starting::Cause;
use super::{RunRequest, Scheduler, Timer};
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{PausedBy, ScheduleRecord};
use crate::telemetry;

/// With this many of its runs queued, a schedule's further ticks stay owed instead of filling memory.
const MOST_QUEUED: usize = 1000;
/// Counting missed ticks visits each, and the writer must not be long about it.
const MOST_COUNTED: usize = 1000;
const LOOK_AGAIN: SignedDuration = SignedDuration::from_secs(10);

pub(super) struct Schedule {
    pub record: ScheduleRecord,
    /// `None` if its zone or expression, once valid, is no longer understood.
    ticks: Option<Ticks>,
    /// When its timer is set for.
    pub due: Option<Timestamp>,
}

impl Schedule {
    fn next_tick(&self) -> Option<Timestamp> {
        self.ticks.as_ref()?.next_after(self.record.settled_until)
    }

    fn missed(&self, first: Timestamp, last: Timestamp, reason: &str) -> api::MissedTicks {
        let ticks =
            std::iter::successors(Some(first), |tick| self.ticks.as_ref()?.next_after(*tick));
        let count = ticks.take_while(|tick| *tick <= last).take(MOST_COUNTED + 1).count();
        let count = (count <= MOST_COUNTED).then_some(count as u32);
        api::MissedTicks { first, last, count, reason: reason.into() }
    }

    /// The first and last of the unsettled ticks up to `until`.
    fn owed(&self, until: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let first = self.next_tick().filter(|first| *first <= until)?;
        Some((first, self.ticks.as_ref()?.last_until(until)?))
    }
}

impl Scheduler {
    pub(super) fn keep_schedule(&mut self, record: ScheduleRecord) {
        let id = record.id;
        let calendar = self
            .deployed_flow(&record.flow_id())
            .and_then(|(_, graph)| graph.flow().calendar.as_ref());
        let ticks = Ticks::new(&record.spec, calendar)
            .inspect_err(|error| tracing::error!("schedule {id} cannot fire: {error}"));
        self.team_mut(&record.team)
            .schedules
            .entry(record.project.clone())
            .or_default()
            .entry(record.flow.clone())
            .or_default()
            .push(id);
        self.expect_runs(&record.flow_id());
        self.schedules.insert(id, Schedule { record, ticks: ticks.ok(), due: None });
        self.arm_schedule(id, None);
    }

    /// A flow's schedules, paused or not.
    pub(super) fn schedules_of(&self, flow: &FlowId) -> Vec<model::Schedule> {
        let ids = self
            .teams
            .get(&flow.team)
            .and_then(|team| team.schedules.get(&flow.project)?.get(&flow.flow));
        ids.into_iter().flatten().map(|id| self.schedules[id].record.spec.clone()).collect()
    }

    pub(super) fn schedule_maker(&self, id: i64) -> Option<String> {
        self.schedules.get(&id)?.record.created_by.clone()
    }

    /// The run that a tick would ask for, of the flow as it is deployed now.
    fn request_of(&self, schedule: &ScheduleRecord) -> Result<RunRequest> {
        let project = self.teams[&schedule.team].projects[&schedule.project].clone();
        let request = RunRequest::new(project, &schedule.flow, &schedule.spec.params)?;
        // A deploy may have removed a job that the options name, which must not cost a tick.
        let request = RunRequest { options: schedule.options.clone(), ..request };
        match request.approver() {
            Some(_) => {
                Err(Error::invalid("a schedule cannot skip an approval, or a job after one"))
            }
            None => Ok(request),
        }
    }

    fn start_scheduled(&mut self, schedule: &ScheduleRecord, tick: Timestamp) -> Result<i64> {
        let request = self.request_of(schedule)?;
        let cause = Cause {
            kind: RunKind::Schedule,
            by: format!("schedule {}", schedule.id),
            tick: Some((schedule.id, tick)),
            is_owed: schedule.spec.catchup == Catchup::All && tick <= self.awake_since,
            ..Cause::default()
        };
        self.create_run(&request, cause)
    }

    fn queued_for(&self, schedule: &ScheduleRecord) -> usize {
        let flow = Arc::new(schedule.flow_id());
        let own_gate = schedule.options.overlap.is_none().then_some(schedule.id);
        let key = self.deployed_flow(&flow).map(|(_, graph)| gate_of(&flow, graph, own_gate).0);
        key.and_then(|key| self.gates.get(&key)).map_or(0, |gate| gate.waiting.len())
    }

    fn arm_schedule(&mut self, id: i64, not_before: Option<Timestamp>) {
        let Some(schedule) = self.schedules.get_mut(&id) else { return };
        let next = schedule.next_tick().filter(|_| schedule.record.paused_by.is_none());
        schedule.due = next.map(|next| not_before.map_or(next, |earliest| next.max(earliest)));
        if let Some(due) = schedule.due {
            self.set_timer(due, Timer::Schedule(id));
        }
    }

    pub(super) fn fire(&mut self, id: i64) {
        let Some(schedule) = self.schedules.get(&id) else { return };
        if schedule.due.is_none_or(|due| due > self.now) {
            return;
        }
        let during_outage = schedule.owed(self.missed_until.min(self.now));
        let reason = "the server or its database was not running";
        match (during_outage, schedule.record.spec.catchup) {
            (Some((_, last)), Catchup::None) => self.miss_and_tell(id, last, reason),
            (Some((first, last)), Catchup::Latest) if first < last => {
                self.miss_and_tell(id, last - SignedDuration::from_millis(1), reason);
            }
            _ if self.queued_for(&schedule.record) >= MOST_QUEUED => {
                return self.arm_schedule(id, Some(self.now + LOOK_AGAIN));
            }
            _ => {
                let (Some(tick), record) = (schedule.next_tick(), schedule.record.clone()) else {
                    return;
                };
                let on_calendar =
                    schedule.ticks.iter().try_for_each(|ticks| ticks.check_calendar(tick));
                match on_calendar
                    .map_err(Error::invalid)
                    .and_then(|()| self.start_scheduled(&record, tick))
                {
                    Ok(_) => {
                        let delay = self.now.duration_since(tick);
                        self.tell(move || telemetry::tick_fired(delay));
                        self.settle_until(id, tick);
                    }
                    Err(refusal) => self.miss_and_tell(id, tick, &refusal.detail),
                }
            }
        }
        self.arm_schedule(id, None);
    }

    /// Gives up every tick that has come, also of a paused schedule, whose resume could catch up.
    pub(super) fn write_off_ticks(&mut self, reason: &str) {
        for id in Vec::from_iter(self.schedules.keys().copied()) {
            match self.schedules[&id].record.paused_by {
                Some(_) => self.miss_until(id, self.now, reason),
                None => self.miss_and_tell(id, self.now, reason),
            }
            self.arm_schedule(id, None);
        }
    }

    fn miss_and_tell(&mut self, id: i64, until: Timestamp, reason: &str) {
        let schedule = &self.schedules[&id];
        if let Some((first, last)) = schedule.owed(until) {
            let missed = self.schedules[&id].missed(first, last, reason);
            self.note_missed(&schedule.record.clone(), &missed);
            self.tell(move || telemetry::ticks_missed(missed.count.unwrap_or(MOST_COUNTED as u32)));
        }
        self.miss_until(id, until, reason);
    }

    /// A flow's schedules that can fire, paused or not.
    pub(super) fn ticks_of<'a>(
        &'a self,
        flow: &FlowId,
    ) -> impl Iterator<Item = (&'a ScheduleRecord, &'a Ticks)> + use<'a> {
        let team = self.teams.get(&flow.team);
        let ids = team.and_then(|team| team.schedules.get(&flow.project)?.get(&flow.flow));
        let schedules = ids.into_iter().flatten().filter_map(|id| self.schedules.get(id));
        schedules.filter_map(|schedule| Some((&schedule.record, schedule.ticks.as_ref()?)))
    }

    fn miss_until(&mut self, id: i64, until: Timestamp, reason: &str) {
        if let Some((first, last)) = self.schedules[&id].owed(until) {
            let missed = self.schedules[&id].missed(first, last, reason);
            self.batch().add_missed_ticks(id, &missed);
        }
        self.settle_until(id, until);
    }

    fn settle_until(&mut self, id: i64, until: Timestamp) {
        if let Some(Schedule { record, .. }) = self.schedules.get_mut(&id) {
            // Never backwards, so that a clock set back repeats no tick.
            record.settled_until = record.settled_until.max(until);
            self.turn.unsaved_schedules.insert(id);
        }
    }

    fn set_paused(&mut self, id: i64, paused_by: Option<PausedBy>) {
        let Some(schedule) = self.schedules.get_mut(&id) else { return };
        let before = std::mem::replace(&mut schedule.record.paused_by, paused_by);
        if before != paused_by {
            // Resuming never catches up: during a migration, those ticks ran in the old scheduler.
            if paused_by.is_none() {
                self.miss_until(id, self.now, "the schedule was paused");
            }
            self.turn.unsaved_schedules.insert(id);
            self.arm_schedule(id, None);
        }
    }

    /// A migration moves a project's schedules one by one, with paused deploys in between.
    fn note_resumed(&mut self, id: i64) {
        if let Some(schedule) = self.schedules.get_mut(&id) {
            schedule.record.resumed |= schedule.record.paused_by.is_some();
        }
    }

    pub fn own_schedule(&self, scope: &Scope, id: i64) -> Result<&ScheduleRecord> {
        let record = self.schedules.get(&id).map(|schedule| &schedule.record);
        record
            .filter(|it| it.team == scope.team() && scope.reaches(&it.project))
            .ok_or_else(|| Error::not_found("schedule", id))
    }

    pub fn pause_schedule(
        &mut self,
        scope: &Scope,
        id: i64,
        paused: bool,
    ) -> Result<ScheduleRecord> {
        self.unstopped_schedule(scope, id)?;
        if !paused {
            self.note_resumed(id);
        }
        self.set_paused(id, paused.then_some(PausedBy::Request));
        self.audit(scope.did(if paused { "schedule.pause" } else { "schedule.resume" }, id));
        Ok(self.schedules[&id].record.clone())
    }

    /// Gives a project the schedules in `flows`. One that keeps its flow and name keeps its id.
    pub(super) fn replace_schedules(
        &mut self,
        team: &str,
        project: &str,
        flows: &BTreeMap<String, Arc<Graph>>,
        paused: bool,
    ) {
        let paused_by = paused.then_some(PausedBy::Deploy);
        let before = self.team_mut(team).schedules.remove(project).unwrap_or_default();
        let (managed, before): (Vec<_>, Vec<_>) = (before.into_values().flatten())
            .partition(|id| self.schedules[id].record.created_by.is_some());
        let mut before: HashMap<_, _> = (before.into_iter())
            .map(|id| (&self.schedules[&id].record, id))
            .map(|(record, id)| ((record.flow.clone(), record.spec.name.clone()), id))
            .collect();
        for (flow, graph) in flows {
            for spec in &graph.flow().schedules {
                let record = match before.remove(&(flow.clone(), spec.name.clone())) {
                    Some(id) => self.take_changed_schedule(id, spec),
                    None => {
                        self.last_schedule += 1;
                        ScheduleRecord {
                            id: self.last_schedule,
                            team: team.to_owned(),
                            project: project.to_owned(),
                            flow: flow.clone(),
                            spec: spec.clone(),
                            options: Arc::default(),
                            created_by: None,
                            paused_by,
                            resumed: false,
                            settled_until: self.now,
                        }
                    }
                };
                self.keep_deployed_schedule(record, paused_by);
            }
        }
        for id in before.into_values() {
            self.remove_schedule(id);
        }
        managed.into_iter().for_each(|id| self.carry_over(id, paused_by));
    }

    fn keep_deployed_schedule(&mut self, mut record: ScheduleRecord, paused_by: Option<PausedBy>) {
        record.resumed &= paused_by.is_some() && record.paused_by.is_none();
        let (id, by_request) =
            (record.id, record.resumed || record.paused_by == Some(PausedBy::Request));
        self.keep_schedule(record);
        self.turn.unsaved_schedules.insert(id);
        if !by_request {
            self.set_paused(id, paused_by);
        }
    }

    fn remove_schedule(&mut self, id: i64) -> ScheduleRecord {
        let record = self.take_schedule(id, Some("the schedule was removed"));
        self.batch().put_schedule(&record, true);
        record
    }

    fn take_changed_schedule(&mut self, id: i64, spec: &model::Schedule) -> ScheduleRecord {
        let times = |spec: &model::Schedule| {
            (spec.cron.clone(), spec.every.clone(), spec.timezone.clone(), spec.start, spec.end)
        };
        let moved = times(&self.schedules[&id].record.spec) != times(spec);
        let record = self.take_schedule(
            id,
            moved.then_some("the schedule was paused or behind when it changed"),
        );
        ScheduleRecord { spec: spec.clone(), ..record }
    }

    /// Removes a schedule from memory, first writing off the ticks it owes if given a reason to.
    fn take_schedule(&mut self, id: i64, write_off: Option<&str>) -> ScheduleRecord {
        if let Some(reason) = write_off {
            self.miss_until(id, self.now, reason);
        }
        self.schedules.remove(&id).expect("a project lists only schedules that exist").record
    }

    pub(super) fn save_schedules(&mut self) {
        for schedule in self.turn.unsaved_schedules.iter().filter_map(|id| self.schedules.get(id)) {
            self.turn.outcome.batch.put_schedule(&schedule.record, false);
            if let Some(team) = self.teams.get_mut(&schedule.record.team) {
                team.news.stir(self.now, &mut self.turn.outcome);
            }
        }
    }
}
