//! Acting on what live runs ask for, and letting them go when they end.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::SignedDuration;
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::run::{Effect, JobRecord, Moment};
use millrace_flow::{JobState, RunState};
use millrace_protocol::agent::Release;
use millrace_protocol::api;

use super::live_run::LiveRun;
use super::{Scheduler, Timer};
use crate::records::{FlowKey, JobRow};
use crate::store::StoredRun;

/// Soon, but in a later turn.
pub(super) const NEXT_TURN: SignedDuration = SignedDuration::from_millis(1);

impl Scheduler {
    pub(super) fn restore_runs(
        &mut self,
        runs: Vec<(StoredRun, Vec<(JobIndex, JobRow)>)>,
        graphs: &HashMap<FlowKey, Arc<Graph>>,
    ) {
        let ids: Vec<i64> = runs.iter().map(|(stored, _)| stored.id()).collect();
        for (stored, rows) in runs {
            let id = stored.id();
            self.keep_run(LiveRun::restore(
                &stored,
                graphs[&FlowKey::of(&stored.record)].clone(),
                &rows,
            ));
            for (job, row) in rows {
                let live = &self.runs[&id];
                let (holder, team) = (live.holder(job).cloned(), live.team.clone());
                if row.job.is_under_way() && !live.run.is_container(job) {
                    self.take_limits(id, job, live.lane_class(job).limits);
                }
                match holder {
                    Some(agent) => self.hold(&agent, self.runs[&id].assignment_id(job), &team),
                    None => self.resume_control(id, job),
                }
            }
        }
        // Only now, as limits must first count what is already under way.
        for id in ids {
            self.live_mut(id)
                .run
                .take_effects()
                .into_iter()
                .for_each(|effect| self.act_on(id, effect));
            self.check_time_limits(id);
        }
    }

    /// For bookkeeping that is not stored. The run must be live.
    pub(super) fn live_mut(&mut self, id: i64) -> &mut LiveRun {
        self.runs.get_mut(&id).expect("the run is live")
    }

    /// The way to change a live run: it is then stored, and its effects are acted on.
    pub(super) fn change_run<T>(
        &mut self,
        id: i64,
        change: impl FnOnce(&mut LiveRun, Moment<'_>) -> T,
    ) -> Option<T> {
        let live = self.runs.get_mut(&id)?;
        self.turn.stirred.insert(id);
        Some(change(live, Moment { now: self.now, vars: &self.teams[live.team()].vars }))
    }

    /// Acts on every changed run, and on those that this changes in turn.
    pub(super) fn absorb(&mut self) {
        while let Some(id) = self.turn.stirred.pop_first() {
            let Some(live) = self.runs.get_mut(&id) else { continue };
            let changed = live.run.take_changed();
            changed.iter().for_each(|&job| live.mark_changed(job));
            live.revision += 1;
            self.turn.unsaved_runs.insert(id);
            let (state, effects) = (live.run.progress().state, live.run.take_effects());
            let has_moved = live.absorbed_state.replace(state) != Some(state);
            self.count_if_queued(id);
            self.note_changes(id, &changed, has_moved);
            self.note_occasions(id, &changed, has_moved);
            if has_moved {
                self.relist_lanes(id);
            }
            effects.into_iter().for_each(|effect| self.act_on(id, effect));
            if has_moved {
                self.tell_of_run(id);
            }
            self.tell_followers(id, &changed);
            self.check_time_limits(id);
            if state.is_final() && self.leave(id) {
                self.retire(id);
            }
        }
    }

    fn note_changes(&mut self, id: i64, changed: &[JobIndex], has_moved: bool) {
        for &job in changed {
            let live = &self.runs[&id];
            let record = live.run.job(job);
            let (is_under_way, is_waiting) =
                (record.is_under_way(), record.state == JobState::Waiting);
            if !is_waiting && live.waits.contains_key(&job) {
                self.stop_waiting(id, job);
            }
            if !is_under_way {
                self.give_back_limits(id, job);
            }
        }
        self.tell_waiters(id, changed, has_moved);
    }

    fn act_on(&mut self, id: i64, effect: Effect) {
        match effect {
            Effect::Ready(job) => self.enqueue(id, job),
            Effect::WakeAt(job, at) => self.set_timer(at, Timer::Job(id, job)),
            Effect::Stop(job) => match self.runs[&id].holder(job) {
                Some(agent) => drop(self.turn.agents.insert(agent.clone())),
                None => self.stop_control(id, job),
            },
            Effect::AwaitPast(job) => self.await_earlier_runs(id, job),
            Effect::CarryOn => self.set_timer(self.now + NEXT_TURN, Timer::CarryOn(id)),
            Effect::AttemptEnded(job, ended) => {
                self.withdraw_mail(id, job);
                self.tell_of_attempt(id, job, &ended);
                self.store_attempt(id, job, *ended);
            }
        }
    }

    fn store_attempt(&mut self, id: i64, job: JobIndex, ended: JobRecord) {
        let Some(live) = self.runs.get_mut(&id) else { return };
        let placement = live.placements.entry(job).or_default();
        let log_tail = live.log_tails.remove(&job);
        let slept =
            placement.resume.as_ref().is_some_and(|it| it.log_offset == placement.log_bytes);
        let log_cut_short = placement.agent.is_some() && log_tail.is_none() && !slept;
        (placement.resume, placement.note, placement.stranded_in) = (None, None, None);
        let attempt = api::Attempt {
            number: ended.attempts,
            state: ended.state,
            why: ended.reason,
            agent: placement.agent_name.clone(),
            command: placement.command.clone(),
            exit_code: ended.exit_code,
            log_bytes: placement.log_bytes,
            log_cut_short,
            started_at: ended.started_at,
            ended_at: self.now,
            timeline: placement.timeline.clone(),
        };
        self.batch().add_attempt(id, job, &attempt, log_tail.unwrap_or_default());
    }

    /// Does all that follows from a run's end. It stays in memory until it has been saved.
    fn retire(&mut self, id: i64) {
        let Some(live) = self.runs.get_mut(&id) else { return };
        let progress = live.run.progress();
        let keep = progress.state != RunState::Succeeded
            || progress.counts.contains_key(&JobState::Failed);
        live.workspaces.deleted = !keep;
        for binding in &live.workspaces.bindings {
            if let Some(agent) = self.agents.get_mut(&binding.agent) {
                agent.released.push(Release { workspace: live.workspace_id(), keep });
                self.turn.agents.insert(binding.agent.clone());
            }
        }
        self.mark_dependants_stale(id);
        self.report_to_parent(id);
        self.report_to_backfills(id);
        if !self.options.single_run {
            self.start_followers(id);
        }
    }

    pub(super) fn save_runs(&mut self) {
        for id in &self.turn.unsaved_runs {
            let Some(live) = self.runs.get_mut(id) else { continue };
            live.save(&mut self.turn.outcome);
            if let Some(team) = self.teams.get_mut(live.team()) {
                team.news.stir(self.now, &mut self.turn.outcome);
            }
            if live.run.progress().state.is_final() {
                self.runs.remove(id);
            }
        }
    }
}
