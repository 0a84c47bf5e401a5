//! Ticks that a schedule is asked to make up, and stopping it together with its runs.

use jiff::SignedDuration;
use millrace_flow::model::Catchup;

use super::Scheduler;
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{PausedBy, ScheduleRecord};
use crate::scheduler::Project;

const INSTANT: SignedDuration = SignedDuration::from_millis(1);

impl Scheduler {
    pub fn newest_schedule(&self) -> i64 {
        self.last_schedule
    }

    /// Ticks that are owed would be missed at once if their runs had no pool.
    pub fn check_can_fire(&self, project: &Project) -> Result<()> {
        let mut scheduled = project.flows.values().filter(|it| !it.flow().schedules.is_empty());
        scheduled.try_for_each(|graph| self.pin(project, graph, None).map(drop))
    }

    /// For the schedules made in this turn, which are those after `known`. An older one may have
    /// fired, and so is never set back.
    pub fn owe_since_start(&mut self, known: i64) {
        for id in known + 1..=self.last_schedule {
            let record = self.schedules.get_mut(&id).map(|schedule| &mut schedule.record);
            let Some((record, start)) = record.and_then(|it| it.spec.start.map(|at| (it, at)))
            else {
                continue;
            };
            let before_start = start.checked_sub(INSTANT).unwrap_or(start);
            record.settled_until = record.settled_until.min(before_start);
            self.catch_up(id);
        }
    }

    pub fn resume_and_catch_up(&mut self, scope: &Scope, id: i64) -> Result<ScheduleRecord> {
        self.unstopped_schedule(scope, id)?;
        self.note_resumed(id);
        if self.schedules.get_mut(&id).and_then(|it| it.record.paused_by.take()).is_some() {
            self.catch_up(id);
        }
        self.audit(scope.did("schedule.resume", format!("{id}, catching up")));
        Ok(self.schedules[&id].record.clone())
    }

    /// Of the ticks that are owed, keeps those that its `catchup` would after an outage.
    fn catch_up(&mut self, id: i64) {
        let (schedule, reason) = (&self.schedules[&id], "its `catchup` does not make them up");
        match (schedule.owed(self.now), schedule.record.spec.catchup) {
            (Some((_, last)), Catchup::None) => self.miss_until(id, last, reason),
            (Some((_, last)), Catchup::Latest) => self.miss_until(id, last - INSTANT, reason),
            _ => {}
        }
        self.turn.unsaved_schedules.insert(id);
        self.arm_schedule(id, None);
    }

    pub(super) fn unstopped_schedule(&self, scope: &Scope, id: i64) -> Result<()> {
        match self.own_schedule(scope, id)?.paused_by {
            Some(PausedBy::Stop) => Err(Error::conflict(format!(
                "schedule {id} was stopped; only a deploy of its project lets it fire again"
            ))),
            _ => Ok(()),
        }
    }

    /// In one commit, so that no queued run begins in the place of a cancelled one.
    pub fn stop_schedule(&mut self, scope: &Scope, id: i64) -> Result<ScheduleRecord> {
        let record = self.own_schedule(scope, id)?;
        if record.created_by.is_some() {
            return Err(Error::conflict(format!(
                "schedule {id} comes from no file; delete it, and cancel its runs"
            )));
        }
        let live = self.live_dates.get(&record.flow_id()).into_iter().flatten().map(|it| it.1);
        let own = Vec::from_iter(live.filter(|run| self.runs[run].record.schedule == Some(id)));
        self.set_paused(id, Some(PausedBy::Stop));
        let reason = format!("its schedule was stopped by {}", scope.actor());
        for &run in &own {
            self.change_run(run, |live, moment| live.run.cancel(&reason, false, moment));
        }
        self.absorb();
        self.audit(scope.did("schedule.stop", format!("{id}, with {} live runs", own.len())));
        Ok(self.schedules[&id].record.clone())
    }
}
