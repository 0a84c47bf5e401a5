//! The server's half of the agent's `sync` call. Any call may be a repeat or arrive late.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::SignedDuration;
use millrace_flow::JobState;
use millrace_flow::graph::JobIndex;
use millrace_flow::run::Outcome;
use millrace_protocol::agent::{
    AssignmentId, Ending, Progress, Release, Report, Resume, Session, SyncReply, SyncRequest,
};
use tokio::sync::oneshot;

use super::Scheduler;
use super::agents::{Agent, Call};
use crate::error::{Error, Result};
use crate::records::{AgentId, RunRecord};

impl Scheduler {
    fn known_agent(&mut self, id: &AgentId) -> Result<&Agent> {
        self.agents.get(id).ok_or_else(|| {
            // The agent exits on this answer, and a deposed leader has not seen later joins.
            self.turn.outcome.batch.confirm_lead();
            Error::unauthorized(
                "this agent was removed from its pool; join again with a new data folder",
            )
        })
    }

    pub fn check_agent(&mut self, id: &AgentId) -> Result<()> {
        self.known_agent(id).map(drop)
    }

    /// Takes in what the agent says. The reply is sent when there is something to say.
    pub fn sync(
        &mut self,
        id: &AgentId,
        request: &SyncRequest,
    ) -> Result<oneshot::Receiver<SyncReply>> {
        self.known_agent(id)?;
        self.check_session(&self.agents[id], request)?;
        self.answer(id, SyncReply::default());
        let now = self.now;
        let agent = self.agent_mut(id);
        (agent.sequence, agent.slots, agent.heard_at) =
            (request.sequence, request.slots, Some(now));
        (agent.load, agent.pressure) = (request.load, request.pressure.clone());
        let new_offer = request.offer.as_ref().filter(|offer| **offer != agent.record.offer);
        new_offer.into_iter().for_each(|offer| agent.record.offer = offer.clone());
        let is_new_session = agent.record.session.as_ref() != Some(&request.session);
        if agent.record.restored {
            self.settle_restored_agent(id, request);
        } else if !agent.record.strays.is_empty() {
            self.forget_ended_strays(id, request);
        }
        if is_new_session {
            self.begin_session(id, request);
            self.agent_mut(id).record.stop_kits.retain(|kit| request.recovered.contains(&kit.id));
        }
        let kept = self.agents[id].record.abandoned.len();
        request.results.iter().for_each(|report| self.accept_result(id, report));
        let forgot_some = self.agents[id].record.abandoned.len() < kept;
        request.progress.iter().for_each(|progress| self.accept_progress(id, progress));

        let held: HashSet<_> = request.held.iter().collect();
        let mut start = Vec::new();
        for assignment in self.agents[id].assigned.clone() {
            let (live, job) = (&self.runs[&assignment.run], assignment.job as JobIndex);
            if live.placements[&job].stranded_in.is_some() {
                continue;
            }
            if live.run.job(job).state == JobState::Lost {
                self.change_run(assignment.run, |live, _| live.run.find_again(job));
                let name = &self.agents[id].record.name;
                self.note_incident(assignment, format!("agent `{name}` is back"));
            }
            if !held.contains(&assignment) {
                self.note_second_offer(id, assignment, request, is_new_session);
                start.push(assignment);
            }
        }
        // A deposed leader would offer what has since run, and disown what its successor assigned.
        if !(start.is_empty() && request.results.is_empty() && request.recovered.is_empty()) {
            self.batch().confirm_lead();
        }
        let gone: Vec<_> = (request.workspaces.iter())
            .filter(|workspace| {
                self.runs.get(&workspace.run).is_none_or(|live| live.workspace_id() != **workspace)
            })
            .map(|&workspace| Release { workspace, keep: true })
            .collect();

        let agent = self.agent_mut(id);
        agent.released.extend(gone);
        let stopping: HashSet<_> = request.stopping.iter().copied().collect();
        let is_abandoned = |assignment: &&AssignmentId| agent.record.abandoned.contains(assignment);
        let unwanted = request.held.iter().chain(&request.recovered).filter(is_abandoned);
        let unwanted = unwanted.copied().collect();
        // Giving up frees the slot, even if the kill is never confirmed.
        let takes_a_slot = |it: &&AssignmentId| !(is_abandoned(it) && stopping.contains(it));
        let not_assigned = |assignment: &&AssignmentId| !agent.assigned.contains(assignment);
        agent.other_work =
            request.held.iter().filter(not_assigned).filter(takes_a_slot).count() as u32;
        let (answer, reply) = oneshot::channel();
        agent.call = Some(Call {
            answer,
            at_once: is_new_session || !request.results.is_empty(),
            start,
            stopping,
            unwanted,
            unknown: request.recovered.iter().filter(not_assigned).copied().collect(),
        });
        if is_new_session || forgot_some || new_offer.is_some() {
            self.save_agent(id);
        }
        self.watch_for_silence(id);
        self.turn.agents.insert(id.clone());
        self.absorb();
        Ok(reply)
    }

    fn check_session(&self, agent: &Agent, request: &SyncRequest) -> Result<()> {
        let (Some(current), new) = (&agent.record.session, &request.session) else { return Ok(()) };
        let same_folder = current.folder == new.folder;
        // Taken for news, a late call from before a reboot would pass for another reboot.
        if same_folder && (new.number, request.sequence) < (current.number, agent.sequence) {
            return Err(Error::conflict("a later call from this agent has overtaken this one"));
        }
        // In one boot, the folder's lock shows that a later session's predecessor has exited.
        if !(same_folder && current.boot == new.boot) && self.now < self.lease_end(agent) {
            let left = self.lease_end(agent).duration_since(self.now).as_secs() + 1;
            return Err(Error::conflict(format!(
                "this credential is in use from another data folder, or was before a reboot; \
                 it is free once that has been silent for {left} s more"
            )));
        }
        Ok(())
    }

    /// Settles what the new session cannot vouch for. In the same folder and boot it can vouch for
    /// everything: an assignment with no record there never started, and is offered again.
    fn begin_session(&mut self, id: &AgentId, request: &SyncRequest) {
        let new = &request.session;
        let agent = self.agent_mut(id);
        let Some(previous) = agent.record.session.replace(new.clone()) else { return };
        let name = agent.record.name.clone();
        for assignment in agent.assigned.clone() {
            let job = assignment.job as JobIndex;
            let stranded_in = self.runs[&assignment.run].placements[&job].stranded_in.clone();
            let origin: &Session = stranded_in.as_deref().unwrap_or(&previous);
            let strand = |scheduler: &mut Self, session: Option<Box<Session>>| {
                if session != stranded_in {
                    scheduler.change_run(assignment.run, |live, _| {
                        live.place(job).stranded_in = session
                    });
                }
            };
            let has_record = request.recovered.contains(&assignment)
                || request.results.iter().any(|report| report.id == assignment);
            if origin.folder != new.folder {
                strand(self, Some(Box::new(origin.clone())));
                let reason = format!(
                    "agent `{name}` now runs from a copy of its folder, and cannot tell how the job ended"
                );
                self.lose(id, assignment, &reason);
            } else if origin.boot == new.boot || has_record {
                strand(self, None);
            } else {
                let reason = format!("it was lost when the host of agent `{name}` restarted");
                if !self.lose(id, assignment, &reason) {
                    self.end_assignment(
                        id,
                        assignment,
                        Outcome::Failed { reason, retryable: true, exit_code: None },
                    );
                }
            }
        }
    }

    fn accept_result(&mut self, id: &AgentId, report: &Report) {
        if !self.agents[id].assigned.contains(&report.id) {
            self.agent_mut(id).record.forget_abandoned(report.id);
            return;
        }
        let job = report.id.job as JobIndex;
        if report.owes_log {
            self.batch().add_owed_log(id, report.id, report.log_bytes);
        }
        let release = self.runs[&report.id.run].release_after(report);
        self.agent_mut(id).released.extend(release);
        let outcome = self.change_run(report.id.run, |live, _| {
            live.run.set_outputs(job, report.outputs.clone());
            let placement = live.place(job);
            placement.log_bytes = report.log_bytes;
            placement.command = report.command.clone().or(placement.command.take());
            placement.directory = report.directory.clone();
            placement.parcel = report.parcel.clone().map(Box::new);
            if let Ending::Asleep { state, .. } = &report.ending {
                placement.resume =
                    Some(Resume { state: state.clone(), log_offset: report.log_bytes });
            } else {
                live.log_tails.insert(job, report.log_tail.clone());
            }
            if report.ending == Ending::Succeeded && live.needs_workspace(job) {
                let own =
                    live.workspaces.bindings.iter_mut().filter(|binding| binding.agent == *id);
                own.for_each(|binding| binding.used = true);
            }
            match report.ending.clone() {
                Ending::Succeeded => Outcome::Succeeded,
                Ending::Skipped { reason } => Outcome::Skipped { reason },
                Ending::Failed { reason, retryable, exit_code } => {
                    Outcome::Failed { reason, retryable, exit_code }
                }
                Ending::TimedOut => Outcome::TimedOut,
                Ending::Cancelled => Outcome::Cancelled {
                    reason: live.run.job(job).reason.clone().unwrap_or_default(),
                },
                Ending::Asleep { for_ms, reason, .. } => Outcome::Asleep {
                    duration: SignedDuration::from_millis(for_ms.try_into().unwrap_or(i64::MAX)),
                    reason,
                },
            }
        });
        if let Some(outcome) = outcome {
            self.end_assignment(id, report.id, outcome);
        }
    }

    fn accept_progress(&mut self, id: &AgentId, progress: &Progress) {
        if self.agents[id].assigned.contains(&progress.id) {
            let job = progress.id.job as JobIndex;
            self.change_run(progress.id.run, |live, _| {
                live.run.set_outputs(job, progress.outputs.clone());
                let placement = live.place(job);
                placement.command = progress.command.clone().or(placement.command.take());
                placement.note = progress.note.clone();
            });
            self.note_unconfirmed_kill(progress);
        }
    }

    /// The run of an assignment that the agent holds, and the job's type.
    pub fn assignment(
        &mut self,
        id: &AgentId,
        assignment: AssignmentId,
    ) -> Result<(Arc<RunRecord>, String)> {
        if !self.known_agent(id)?.assigned.contains(&assignment) {
            // The agent takes this as final, and gives up a download or a log.
            self.batch().confirm_lead();
            return Err(Error::not_found("assignment", assignment));
        }
        let live = &self.runs[&assignment.run];
        Ok((live.record.clone(), live.run.spec(assignment.job as JobIndex).job_type.clone()))
    }

    /// The log has grown to `length`. Only its first bytes cost a commit; readers are always woken.
    pub fn note_log(&mut self, id: &AgentId, assignment: AssignmentId, length: u64) -> Result<()> {
        self.assignment(id, assignment)?;
        let job = assignment.job as JobIndex;
        if self.runs[&assignment.run].placements[&job].log_bytes == 0 {
            self.change_run(assignment.run, |live, _| live.mark_changed(job));
        }
        if let Some(live) = self.runs.get_mut(&assignment.run) {
            live.placements
                .entry(job)
                .and_modify(|placement| placement.log_bytes = placement.log_bytes.max(length));
            for watcher in live.watchers.of_jobs.remove(&job).into_iter().flatten() {
                self.turn.outcome.send(watcher, live.stored());
            }
        }
        self.absorb();
        Ok(())
    }

    /// Answers a sync that has been held long enough, unless that has happened already.
    pub fn end_hold(&mut self, id: &AgentId, sequence: u64) -> Result<()> {
        if self.known_agent(id)?.sequence == sequence {
            self.answer(id, SyncReply::default());
        }
        Ok(())
    }

    /// Ends the agent's waiting call, if it has one.
    pub(super) fn answer(&mut self, id: &AgentId, reply: SyncReply) {
        let now = self.now;
        let agent = self.agent_mut(id);
        if let Some(call) = agent.call.take() {
            agent.answered_at = Some(now).filter(|_| !call.answer.is_closed());
            self.turn.outcome.send(call.answer, reply);
            self.relist(id);
        }
    }
}
