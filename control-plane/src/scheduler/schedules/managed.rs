//! Schedules that are made over REST. They belong to a flow, and to none of its versions.

use std::sync::Arc;

use jiff::tz::TimeZone;
use millrace_flow::model::Schedule;
use millrace_flow::ticks::Ticks;
use millrace_flow::time::{parse_instant, parse_last_instant, show_instant, zone};
use millrace_flow::{Flow, names};
use millrace_protocol::api::{NewSchedule, Role, ScheduleChange};

use super::Scheduler;
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{PausedBy, ScheduleRecord};
use crate::scheduler::starting::pool_in;
use crate::store::Event;

const MOST_OF_A_FLOW: usize = 1000;

fn changed(spec: &Schedule, change: &ScheduleChange) -> Result<Schedule> {
    let ScheduleChange { name, cron, every, at, timezone, params, start, end, catchup, .. } =
        change.clone();
    let (cron, every, start) = match (cron, every, at) {
        (None, None, None) => (spec.cron.clone(), spec.every.clone(), start),
        (Some(cron), None, None) if !cron.is_empty() => (cron, None, start),
        (None, Some(every), None) => (String::new(), Some(every), start),
        (None, None, Some(at)) if start.is_none() => (String::new(), None, Some(at)),
        _ => return Err(Error::invalid("give one of `cron`, `every` with `start`, and `at`")),
    };
    let timezone = timezone.unwrap_or_else(|| spec.timezone.clone());
    let zone = zone(&timezone).map_err(Error::invalid)?;
    let bound = |key, given: Option<String>, before, parse: fn(&str, &TimeZone) -> _| {
        let bound: Result<_, String> = match given.as_deref() {
            None => return Ok(before),
            Some("none" | "") => return Ok(None),
            Some(text) => parse(text, &zone),
        };
        bound.map(Some).map_err(|cause| Error::invalid(format!("{key}: {cause}")))
    };
    Ok(Schedule {
        name: name.unwrap_or_else(|| spec.name.clone()),
        cron,
        every,
        timezone,
        params: params.unwrap_or_else(|| spec.params.clone()),
        start: bound("start", start, spec.start, parse_instant)?,
        end: bound("end", end, spec.end, parse_last_instant)?,
        catchup: catchup.unwrap_or(spec.catchup),
    })
}

/// The record as `change` would leave it, pausing apart.
fn wanted(
    scope: &Scope,
    before: ScheduleRecord,
    change: &ScheduleChange,
) -> Result<ScheduleRecord> {
    let options = change.options.clone().map_or_else(|| before.options.clone(), Arc::new);
    // Whoever can change what a job is given can run any program.
    if !options.properties.is_empty() && options.properties != before.options.properties {
        scope.require(Role::Developer)?;
    }
    Ok(ScheduleRecord { spec: changed(&before.spec, change)?, options, ..before })
}

/// When it fires, as it was asked for.
fn timing(spec: &Schedule) -> String {
    match &spec.every {
        Some(step) => format!("every {step}"),
        None if spec.cron.is_empty() => "once".into(),
        None => spec.cron.clone(),
    }
}

impl Scheduler {
    fn siblings(&self, record: &ScheduleRecord) -> impl Iterator<Item = &ScheduleRecord> {
        let of_project = self.teams[&record.team].schedules.get(&record.project);
        let ids = of_project.and_then(|flows| flows.get(&record.flow)).into_iter().flatten();
        ids.filter(|id| **id != record.id).map(|id| &self.schedules[id].record)
    }

    fn check_schedule(&self, scope: &Scope, record: &ScheduleRecord, flow: &Flow) -> Result<()> {
        let spec = &record.spec;
        // A pool that someone with the right to has chosen may stay.
        let before = self.schedules.get(&record.id).map(|it| &it.record.spec.params);
        let before = before.and_then(|params| pool_in(flow, params));
        let chosen = pool_in(flow, &spec.params).filter(|pool| Some(*pool) != before);
        self.check_pool_choice(scope, self.project(scope, &record.project)?, flow, chosen)?;
        names::check("schedule", &spec.name).map_err(Error::invalid)?;
        self.request_of(record)?.with_options(record.options.clone())?;
        let ticks = Ticks::new(spec, flow.calendar.as_ref()).map_err(Error::invalid)?;
        let Some(next) = ticks.next_after(self.now) else {
            let zone = zone(&spec.timezone).map_err(Error::invalid)?;
            let from = show_instant(spec.start.map_or(self.now, |at| at.max(self.now)), &zone);
            let until = spec.end.map(|end| format!(" until {}", show_instant(end, &zone)));
            return Err(Error::invalid(format!(
                "the schedule would never fire: `{}` has no tick from {from}{}",
                timing(spec),
                until.unwrap_or_default()
            )));
        };
        let never = |cause| Error::invalid(format!("the schedule would never fire: {cause}"));
        ticks.check_calendar(next).map_err(never)?;
        match self.siblings(record).find(|other| other.spec.name == spec.name) {
            Some(ScheduleRecord { id, .. }) => Err(Error::conflict(format!(
                "the flow already has a schedule called `{}`, with the id {id}",
                spec.name
            ))),
            None => Ok(()),
        }
    }

    fn managed_schedule(&self, scope: &Scope, id: i64) -> Result<&ScheduleRecord> {
        let record = self.own_schedule(scope, id)?;
        record.created_by.as_ref().map(|_| record).ok_or_else(|| {
            Error::conflict(format!(
                "schedule {id} comes from the flow's file; pause it, or change the file and deploy"
            ))
        })
    }

    fn take_out_of_flow(&mut self, record: &ScheduleRecord) {
        let of_project = self.team_mut(&record.team).schedules.get_mut(&record.project);
        if let Some(ids) = of_project.and_then(|flows| flows.get_mut(&record.flow)) {
            ids.retain(|id| *id != record.id);
        }
        self.ask_again_about(&record.flow_id());
    }

    fn put_into_flow(&mut self, record: ScheduleRecord) {
        self.ask_again_about(&record.flow_id());
        self.turn.unsaved_schedules.insert(record.id);
        self.keep_schedule(record);
    }

    pub fn create_schedule(&mut self, scope: &Scope, new: &NewSchedule) -> Result<ScheduleRecord> {
        let flow = self.project(scope, &new.project)?.flow(&new.flow)?.flow();
        let ScheduleChange { cron, every, at, .. } = &new.settings;
        (cron.as_ref().or(every.as_ref()).or(at.as_ref()))
            .ok_or_else(|| Error::invalid("a schedule needs `cron`, `every` or `at`"))?;
        let id = self.last_schedule + 1;
        let defaults = Schedule {
            name: format!("schedule-{id}"),
            timezone: flow.timezone.clone().unwrap_or_else(|| "UTC".into()),
            ..Schedule::default()
        };
        let record = ScheduleRecord {
            id,
            team: scope.team().to_owned(),
            project: new.project.clone(),
            flow: new.flow.clone(),
            spec: defaults,
            options: Arc::default(),
            created_by: Some(scope.actor().to_owned()),
            paused_by: (new.settings.paused == Some(true)).then_some(PausedBy::Request),
            resumed: false,
            settled_until: self.now,
        };
        let record = wanted(scope, record, &new.settings)?;
        self.check_schedule(scope, &record, flow)?;
        if self.siblings(&record).count() >= MOST_OF_A_FLOW {
            return Err(Error::conflict(format!(
                "a flow may have {MOST_OF_A_FLOW} schedules; delete one first"
            )));
        }
        self.last_schedule = id;
        self.put_into_flow(record.clone());
        self.audit(scope.did("schedule.create", describe(&record)));
        Ok(record)
    }

    pub fn change_schedule(
        &mut self,
        scope: &Scope,
        id: i64,
        change: &ScheduleChange,
    ) -> Result<ScheduleRecord> {
        let before = self.own_schedule(scope, id)?;
        let wanted = wanted(scope, before.clone(), change)?;
        if (&wanted.spec, &wanted.options) != (&before.spec, &before.options) {
            self.managed_schedule(scope, id)?;
            let graph = self.project(scope, &wanted.project)?.flow(&wanted.flow)?;
            self.check_schedule(scope, &wanted, graph.flow())?;
            let record = self.take_changed_schedule(id, &wanted.spec);
            let record = ScheduleRecord { options: wanted.options, ..record };
            self.take_out_of_flow(&record);
            self.audit(scope.did("schedule.change", describe(&record)));
            self.put_into_flow(record);
        }
        match change.paused {
            Some(paused) => self.pause_schedule(scope, id, paused),
            None => self.own_schedule(scope, id).cloned(),
        }
    }

    /// Runs that it has started go on.
    pub fn delete_schedule(&mut self, scope: &Scope, id: i64) -> Result<()> {
        self.managed_schedule(scope, id)?;
        let record = self.remove_schedule(id);
        self.take_out_of_flow(&record);
        self.audit(scope.did("schedule.delete", describe(&record)));
        Ok(())
    }

    /// Carries a schedule over a deploy, which may have changed its flow's calendar or removed it.
    pub(super) fn carry_over(&mut self, id: i64, paused_by: Option<PausedBy>) {
        if self.deployed_flow(&self.schedules[&id].record.flow_id()).is_some() {
            let record = self.take_schedule(id, None);
            return self.keep_deployed_schedule(record, paused_by);
        }
        let record = self.remove_schedule(id);
        let actor = "the removal of its flow";
        self.audit(Event::new(&record.team, actor, "schedule.delete", describe(&record)));
    }

    pub(in crate::scheduler) fn managed_schedules(
        &self,
        scope: &Scope,
        project: &str,
    ) -> Vec<ScheduleRecord> {
        let flows = self.teams[scope.team()].schedules.get(project).into_iter().flatten();
        let records = flows.flat_map(|(_, ids)| ids).map(|id| &self.schedules[id].record);
        records.filter(|record| record.created_by.is_some()).cloned().collect()
    }
}

fn describe(ScheduleRecord { id, project, flow, spec, .. }: &ScheduleRecord) -> String {
    format!("{id} of {project}/{flow}: {}, `{}` in {}", spec.name, timing(spec), spec.timezone)
}
