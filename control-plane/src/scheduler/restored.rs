//! What follows a restore. The old server may have gone on after the backup, so whatever was still
//! to do in it may have been done, and none of that is begun without a person's word.

use std::collections::HashSet;

use jiff::tz::TimeZone;
use millrace_flow::graph::JobIndex;
use millrace_flow::time::show_instant;
use millrace_flow::{JobState, RunState};
use millrace_protocol::agent::{AssignmentId, SyncRequest};

use super::Scheduler;
use super::control::fatal;
use super::live_run::LiveRun;
use crate::audit::{Event, INSTALLATION};
use crate::auth::Scope;
use crate::records::{AgentId, RestoreRecord, RunRecord};

pub(super) const WHY_HELD: &str = "the server was restored from a backup, and this job may have \
    run since that was made; check, then resume or cancel the run";
const WHY_UNKNOWN: &str = "the server was restored from a backup, and its agent no longer has the \
    result; it has probably run, so check, then mark or rerun it";
const WHY_MISSED: &str = "the server was restored from a backup; the old one may have run this";
const MOST_NAMED: usize = 20;

fn listed(request: &SyncRequest) -> HashSet<&AssignmentId> {
    let results = request.results.iter().map(|report| &report.id);
    request.held.iter().chain(&request.recovered).chain(results).collect()
}

impl LiveRun {
    pub(super) fn set_restored(&mut self, restored: bool) {
        self.replace_record(RunRecord { restored, ..RunRecord::clone(&self.record) });
    }

    /// A run that is being cancelled cannot be paused. There the mark alone holds the jobs back.
    pub(super) fn pause_if_restored(&mut self) {
        if self.record.restored {
            _ = self.run.pause();
        }
    }

    /// For a job that is marked as done. If it ran after the backup, the old server may have had its
    /// files deleted, and a fresh copy of the project must not pass for them.
    pub(super) fn rely_on_files_if_restored(&mut self, job: JobIndex) {
        let is_relied_on = self.record.restored
            && self.run.job(job).state == JobState::Succeeded
            && self.needs_workspace(job);
        let pool = self.pool(job).filter(|_| is_relied_on).cloned();
        let own = self.workspaces.bindings.iter_mut().filter(|it| pool.as_ref() == Some(&it.pool));
        own.for_each(|binding| binding.used = true);
    }
}

impl Scheduler {
    pub(super) fn settle_restore(&mut self, restore: RestoreRecord) {
        self.batch().settle_restore(&restore.id);
        let made_at = show_instant(restore.made_at, &TimeZone::UTC);
        let action = if restore.is_move { "installation.move" } else { "installation.restore" };
        self.audit(Event::new(INSTALLATION, "restore", action, format!("backup of {made_at}")));
        if restore.is_move {
            return;
        }
        for id in Vec::from_iter(self.agents.keys().cloned()) {
            self.agent_mut(&id).record.restored = true;
            self.save_agent(&id);
        }
        for id in Vec::from_iter(self.runs.keys().copied()) {
            self.change_run(id, |live, _| {
                live.set_restored(true);
                live.pause_if_restored();
            });
            let target = format!("run {id}, restored as it was at {made_at}");
            self.audit(Event::new(self.runs[&id].team(), "restore", "run.pause", target));
        }
        self.pause_all_backfills();
        self.write_off_ticks(WHY_MISSED);
    }

    /// At an agent's first call after a restore. That it does not list an assignment usually shows
    /// that the offer was lost, but here the result may have gone to the old server.
    pub(super) fn settle_restored_agent(&mut self, id: &AgentId, request: &SyncRequest) {
        let listed = listed(request);
        let assigned = self.agents[id].assigned.clone();
        for &assignment in assigned.iter().filter(|it| !listed.contains(it)) {
            let placement = &self.runs[&assignment.run].placements[&(assignment.job as JobIndex)];
            if placement.stranded_in.is_none() {
                self.end_assignment(id, assignment, fatal(WHY_UNKNOWN));
            }
        }
        let mut unknown = Vec::from_iter(listed.into_iter().filter(|it| !assigned.contains(it)));
        unknown.sort();
        let record = &mut self.agent_mut(id).record;
        record.restored = false;
        record.strays =
            unknown.iter().map(|&&it| it).filter(|it| !record.abandoned.contains(it)).collect();
        if !unknown.is_empty() {
            let tags =
                Vec::from_iter(unknown.iter().take(MOST_NAMED).map(|it| it.tag())).join(", ");
            let what = format!("{} begun after the backup, and left alone: {tags}", unknown.len());
            let actor = format!("agent {}", record.name);
            tracing::warn!("{actor} has attempts that this server does not know; {what}");
            let event = Event::new(&record.pool.team, actor, "agent.unknown_attempts", what);
            self.audit(event);
            self.agents_with_strays.insert(id.clone());
        }
        self.save_agent(id);
    }

    /// Not at its result, which the agent may send again.
    pub(super) fn forget_ended_strays(&mut self, id: &AgentId, request: &SyncRequest) {
        let (listed, strays) = (listed(request), &mut self.agent_mut(id).record.strays);
        let before = strays.len();
        strays.retain(|it| listed.contains(it));
        let left = strays.len();
        if left == 0 {
            self.agents_with_strays.remove(id);
        }
        if left < before {
            self.save_agent(id);
        }
    }

    /// A new attempt would run beside the stray one, or have its id and so be given its result.
    pub(super) fn check_for_strays(&self, run: i64, job: JobIndex) -> Result<(), String> {
        let agents = self.agents_with_strays.iter().filter_map(|id| self.agents.get(id));
        let is_of_job = |it: &AssignmentId| it.run == run && it.job as JobIndex == job;
        match agents.map(|agent| &agent.record).find(|it| it.strays.iter().any(is_of_job)) {
            Some(agent) => Err(format!(
                "agent `{}` still runs an attempt of it that began after the restored backup was \
                 made; once that has ended, check, then mark or rerun it",
                agent.name
            )),
            None => Ok(()),
        }
    }

    /// Someone has decided what is to become of the run.
    pub(super) fn release_restored(&mut self, scope: &Scope, id: i64) {
        if !self.live_run(scope, id).is_some_and(|live| live.record.restored) {
            return;
        }
        self.change_run(id, |live, _| live.set_restored(false));
        let run = &self.runs[&id].run;
        if run.progress().state == RunState::Cancelling {
            let queued = (0..run.size()).filter(|&job| run.job(job).state == JobState::Queued);
            Vec::from_iter(queued).into_iter().for_each(|job| self.enqueue(id, job));
        }
    }
}
