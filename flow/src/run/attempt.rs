//! The life of a job's attempts: started, asleep, lost, ended, retried.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::propagate::Candidates;
use super::{Effect, JobRecord, Moment, Run};
use crate::graph::JobIndex;
use crate::model::{Dialect, ExitMeaning, FailureEffect, OnLost};
use crate::properties;
use crate::time::{moved, show_duration};
use crate::{JobState, Object, RunState};

/// How an attempt, or one leg of it, came to an end.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Succeeded,
    Skipped {
        reason: String,
    },
    Failed {
        reason: String,
        retryable: bool,
        exit_code: Option<i32>,
    },
    TimedOut,
    Cancelled {
        reason: String,
    },
    /// The attempt stays open, with no work alive and no slot.
    Asleep {
        duration: SignedDuration,
        reason: String,
    },
}

impl Run {
    /// A queued job has been given to an agent: a new attempt, or the next leg of a sleeping one.
    pub fn begin(&mut self, job: JobIndex, now: Timestamp) {
        debug_assert_eq!(self.jobs[job].state, JobState::Queued);
        let record = self.set_state(job, JobState::Running);
        (record.reason, record.wake_at, record.overdue) = (None, None, false);
        if record.leg == 0 {
            record.attempts += 1;
            (record.started_at, record.ended_at, record.exit_code) = (Some(now), None, None);
            if !record.outputs.is_empty() {
                record.outputs = Arc::default();
            }
        }
    }

    /// A job that has just begun waits, with no agent, until it is finished or runs out of time.
    pub fn await_event(&mut self, job: JobIndex, reason: String) {
        let (deadline, reason) = (self.deadline(job), self.without_passwords(job, reason));
        let record = self.set_state(job, JobState::Waiting);
        (record.leg, record.wake_at, record.reason) = (1, deadline, Some(reason));
        self.effects.extend(deadline.map(|at| Effect::WakeAt(job, at)));
    }

    /// Says anew what a waiting job waits for.
    pub fn set_reason(&mut self, job: JobIndex, reason: String) {
        let reason = self.without_passwords(job, reason);
        if self.jobs[job].reason.as_ref() != Some(&reason) {
            self.jobs[job].reason = Some(reason);
            self.changed.push(job);
        }
    }

    /// When the open attempt runs out of time.
    pub fn deadline(&self, job: JobIndex) -> Option<Timestamp> {
        Some(moved(self.jobs[job].started_at?, self.spec(job).timeout?))
    }

    /// Replaces the outputs of the open attempt.
    pub fn set_outputs(&mut self, job: JobIndex, outputs: Object) {
        if *self.jobs[job].outputs != outputs {
            self.jobs[job].outputs = Arc::new(outputs);
            self.changed.push(job);
        }
    }

    /// Ends the attempt of a job that an agent holds.
    pub fn finish(&mut self, job: JobIndex, mut outcome: Outcome, moment: Moment<'_>) {
        if let Outcome::Skipped { reason }
        | Outcome::Failed { reason, .. }
        | Outcome::Asleep { reason, .. } = &mut outcome
        {
            *reason = self.without_passwords(job, std::mem::take(reason));
        }
        let mut candidates = Candidates::new();
        self.end_attempt(job, outcome, moment, &mut candidates);
        self.propagate(candidates, moment);
    }

    /// Fails a queued job that no agent could ever run.
    pub fn refuse(&mut self, job: JobIndex, reason: String, moment: Moment<'_>) {
        if self.jobs[job].state == JobState::Queued {
            let (mut candidates, reason) = (Candidates::new(), self.without_passwords(job, reason));
            self.drop_unassigned(job, (JobState::Failed, reason), moment, &mut candidates);
            self.propagate(candidates, moment);
        }
    }

    /// Acts on [`Effect::WakeAt`]. A call that is early or out of date does nothing.
    pub fn wake(&mut self, job: JobIndex, moment: Moment<'_>) {
        let record = &self.jobs[job];
        if record.wake_at.is_none_or(|at| at > moment.now) {
            return;
        }
        let is_overdue = self.deadline(job).is_some_and(|deadline| deadline <= moment.now);
        match record.state {
            JobState::Waiting if record.leg > 0 && is_overdue => {
                self.finish(job, Outcome::TimedOut, moment)
            }
            JobState::Waiting => self.queue(job, moment.now),
            JobState::Queued if self.progress.state != RunState::Paused => {
                let limit = show_duration(self.spec(job).queue_timeout.unwrap_or_default());
                self.refuse(
                    job,
                    format!("it was queued for longer than its queue_timeout of {limit}"),
                    moment,
                );
            }
            _ => {}
        }
    }

    /// The job's agent has gone silent. Returns whether the attempt was given up, as `on_lost`
    /// may ask, although it could still be alive.
    pub fn lose(&mut self, job: JobIndex, reason: String, moment: Moment<'_>) -> bool {
        if self.jobs[job].state != JobState::Running {
            return false;
        }
        let on_lost = self.spec(job).on_lost;
        match on_lost {
            OnLost::Wait => self.set_state(job, JobState::Lost).reason = Some(reason),
            OnLost::Retry => {
                self.close_attempt(job, JobState::Lost, Some(reason), moment.now);
                self.queue(job, moment.now);
            }
            OnLost::Fail => {
                let failed = Outcome::Failed { reason, retryable: false, exit_code: None };
                self.finish(job, failed, moment);
            }
        }
        on_lost != OnLost::Wait
    }

    /// The agent of a lost job is back, and still has it.
    pub fn find_again(&mut self, job: JobIndex) {
        if self.jobs[job].state == JobState::Lost {
            self.set_state(job, JobState::Running).reason = None;
        }
    }

    /// Ends a job that no agent holds, and its attempt if that is asleep.
    pub(super) fn drop_unassigned(
        &mut self,
        job: JobIndex,
        (state, reason): (JobState, String),
        moment: Moment<'_>,
        candidates: &mut Candidates,
    ) {
        if self.jobs[job].leg > 0 {
            self.close_attempt(job, state, Some(reason.clone()), moment.now);
        }
        self.settle(job, (state, Some(reason)), moment, candidates);
    }

    fn end_attempt(
        &mut self,
        job: JobIndex,
        outcome: Outcome,
        moment: Moment<'_>,
        candidates: &mut Candidates,
    ) {
        let graph = self.graph.clone();
        let spec = graph.job(self.jobs[job].origin(job));
        let stopping = self.jobs[job].state == JobState::Cancelling;
        let (state, reason, retryable) = match outcome {
            Outcome::Succeeded => (JobState::Succeeded, None, false),
            Outcome::Skipped { reason } => (JobState::Skipped, Some(reason), false),
            Outcome::Cancelled { reason } => (JobState::Cancelled, Some(reason), false),
            Outcome::Asleep { .. } if stopping => {
                (JobState::Cancelled, self.jobs[job].reason.clone(), false)
            }
            Outcome::Asleep { duration, reason } => {
                let wanted = moved(moment.now, duration);
                let at = self.deadline(job).map_or(wanted, |deadline| deadline.min(wanted));
                self.jobs[job].leg += 1;
                return self.wait_until(job, at, Some(reason));
            }
            Outcome::TimedOut => {
                let mut limit = show_duration(spec.timeout.unwrap_or_default());
                if let (JobState::Waiting, Some(waiting)) =
                    (self.jobs[job].state, &self.jobs[job].reason)
                {
                    limit = format!("{limit} ({waiting})");
                }
                let state = if spec.skip_on_timeout { JobState::Skipped } else { JobState::Failed };
                (state, Some(format!("timed out after {limit}")), !spec.skip_on_timeout)
            }
            Outcome::Failed { reason, retryable, exit_code } => {
                self.jobs[job].exit_code = exit_code;
                match exit_code.and_then(|code| spec.exit_codes.get(&code)) {
                    Some(ExitMeaning::Skip) => (JobState::Skipped, Some(reason), false),
                    Some(ExitMeaning::Fatal) => (JobState::Failed, Some(reason), false),
                    None => (JobState::Failed, Some(reason), retryable),
                }
            }
        };
        let is_overdue = std::mem::take(&mut self.jobs[job].overdue);
        let (state, reason, retryable) = match state {
            JobState::Cancelled | JobState::Failed if is_overdue => {
                (JobState::Failed, self.jobs[job].reason.clone(), true)
            }
            _ => (state, reason, retryable && !stopping),
        };
        self.close_attempt(job, state, reason.clone(), moment.now);
        self.jobs[job].failures += u32::from(state == JobState::Failed);
        match retryable.then(|| self.retry_delay(job, moment)).flatten() {
            Some(delay) if delay.is_zero() => {
                self.jobs[job].reason = reason;
                self.queue(job, moment.now);
            }
            Some(delay) => self.wait_until(job, moved(moment.now, delay), reason),
            None => self.settle(job, (state, reason), moment, candidates),
        }
    }

    /// `None` when no retry is left. Among properties, a parameter or an output may say how many.
    fn retry_delay(&self, job: JobIndex, moment: Moment<'_>) -> Option<SignedDuration> {
        let (spec, failures) = (self.spec(job), self.jobs[job].failures);
        if self.graph.flow().dialect == Dialect::Native || spec.failure == FailureEffect::Allowed {
            return spec.retry.delay_after(failures);
        }
        properties::retry_policy(&self.context(job, moment.vars).properties).delay_after(failures)
    }

    fn close_attempt(
        &mut self,
        job: JobIndex,
        state: JobState,
        reason: Option<String>,
        now: Timestamp,
    ) {
        let record = &mut self.jobs[job];
        (record.leg, record.ended_at) = (0, Some(now));
        let ended = JobRecord { state, reason, ..record.clone() };
        self.effects.push(Effect::AttemptEnded(job, Box::new(ended)));
    }

    fn wait_until(&mut self, job: JobIndex, at: Timestamp, reason: Option<String>) {
        let record = self.set_state(job, JobState::Waiting);
        (record.wake_at, record.reason) = (Some(at), reason);
        self.effects.push(Effect::WakeAt(job, at));
    }

    /// Gives a queued job its whole `queue_timeout` again.
    pub fn renew_queue_timeout(&mut self, job: JobIndex, now: Timestamp) {
        if let (JobState::Queued, Some(limit)) =
            (self.jobs[job].state, self.spec(job).queue_timeout)
        {
            self.jobs[job].wake_at = Some(moved(now, limit));
            self.changed.push(job);
            self.effects.push(Effect::WakeAt(job, moved(now, limit)));
        }
    }

    pub(super) fn queue(&mut self, job: JobIndex, now: Timestamp) {
        let gives_up_at = self.spec(job).queue_timeout.map(|limit| moved(now, limit));
        if self.jobs[job].leg == 0 && self.jobs[job].state != JobState::Queued {
            self.jobs[job].queued_at = Some(now);
        }
        self.set_state(job, JobState::Queued).wake_at = gives_up_at;
        self.effects.push(Effect::Ready(job));
        self.effects.extend(gives_up_at.map(|at| Effect::WakeAt(job, at)));
    }
}
