//! What people do to a run: pause it, cancel it or one job, mark a job, and rerun.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::propagate::Candidates;
use super::{Effect, Item, JobRecord, Moment, Outcome, Progress, Run};
use crate::graph::JobIndex;
use crate::{JobState, RunState, revise};

/// The jobs that are to be done again.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Redo {
    pub jobs: Vec<JobIndex>,
    /// Items of lists that will be made anew.
    dropped_items: Vec<JobIndex>,
    /// Groups and jobs with `for_each` that are under way, and of which only some members are redone.
    stay_open: BTreeSet<JobIndex>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Extent {
    Untouched,
    /// For a group or a job with `for_each`, this keeps the members that succeeded.
    Itself,
    WithMembers,
}

impl Run {
    /// Keeps queued jobs from starting. Those under way go on, and so do waits. A queued run
    /// keeps its place in line, and begins paused.
    pub fn pause(&mut self) -> Result<(), String> {
        match self.progress.state {
            RunState::Running | RunState::Paused => self.progress.state = RunState::Paused,
            RunState::Queued => self.progress.held = true,
            state => return Err(format!("a run that is {state} cannot be paused")),
        }
        Ok(())
    }

    pub fn resume(&mut self, moment: Moment<'_>) {
        self.progress.held = false;
        if self.progress.state == RunState::Paused {
            self.progress.state = RunState::Running;
            for job in 0..self.jobs.len() {
                if self.jobs[job].state == JobState::Queued {
                    self.queue(job, moment.now);
                }
            }
        }
    }

    /// Stops the run. It stays `cancelling` until every agent has confirmed that its job is gone.
    /// `finally` jobs still run, unless `even_finally` or there is nothing to clean up after.
    pub fn cancel(&mut self, reason: &str, even_finally: bool, moment: Moment<'_>) {
        if self.progress.state.is_final() {
            return;
        }
        self.resume(moment);
        let untouched = self.progress.state == RunState::Queued
            || (0..self.jobs.len())
                .all(|job| self.jobs[job].attempts == 0 || self.spec(job).only_waits());
        if self.progress.state != RunState::Cancelling {
            self.progress.state = RunState::Cancelling;
            self.progress.reason = Some(reason.to_owned());
        }
        let mut candidates = Candidates::new();
        for job in 0..self.jobs.len() {
            if even_finally || untouched || !self.spec(job).finally {
                self.stop(job, reason, moment, &mut candidates);
            }
        }
        self.propagate(candidates, moment);
    }

    /// Stops one job, with its members or items. Rules see it as one that a failure kept from running.
    pub fn cancel_job(
        &mut self,
        job: JobIndex,
        reason: &str,
        moment: Moment<'_>,
    ) -> Result<(), String> {
        self.must_have_begun()?;
        let (mut pending, mut candidates) = (vec![job], Candidates::new());
        while let Some(job) = pending.pop() {
            self.stop(job, reason, moment, &mut candidates);
            pending.extend(self.members(job));
        }
        self.propagate(candidates, moment);
        Ok(())
    }

    /// Fails the open attempt as its own `timeout` would. A group is cancelled instead.
    pub fn time_out(&mut self, job: JobIndex, reason: &str, moment: Moment<'_>) {
        match self.jobs[job].state {
            // Only a run that has not begun refuses, and this job has.
            _ if self.is_container(job) => drop(self.cancel_job(job, reason, moment)),
            JobState::Running | JobState::Lost => {
                self.stop(job, reason, moment, &mut Candidates::new());
                self.jobs[job].overdue = true;
            }
            JobState::Queued if self.jobs[job].leg > 0 => self.refuse(job, reason.into(), moment),
            JobState::Waiting if self.jobs[job].leg > 0 => {
                let failed =
                    Outcome::Failed { reason: reason.into(), retryable: true, exit_code: None };
                self.finish(job, failed, moment);
            }
            _ => {}
        }
    }

    fn must_have_begun(&self) -> Result<(), String> {
        match self.progress.state {
            RunState::Queued => {
                Err("the run is still queued; wait for it to begin, or cancel it".into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn stop(
        &mut self,
        job: JobIndex,
        reason: &str,
        moment: Moment<'_>,
        candidates: &mut Candidates,
    ) {
        match self.jobs[job].state {
            JobState::Running | JobState::Lost if !self.is_container(job) => {
                self.set_state(job, JobState::Cancelling).reason = Some(reason.to_owned());
                self.effects.push(Effect::Stop(job));
            }
            JobState::Cancelling if self.jobs[job].overdue => {
                let record = self.set_state(job, JobState::Cancelling);
                (record.overdue, record.reason) = (false, Some(reason.to_owned()));
            }
            JobState::Pending | JobState::Queued | JobState::Waiting => {
                self.drop_unassigned(
                    job,
                    (JobState::Cancelled, reason.to_owned()),
                    moment,
                    candidates,
                );
            }
            _ => {}
        }
    }

    /// Gives a job a result without running it. What its old result kept from running is decided
    /// again, which may bring an ended run back to `queued`.
    pub fn mark(
        &mut self,
        job: JobIndex,
        state: JobState,
        reason: String,
        moment: Moment<'_>,
    ) -> Result<(), String> {
        self.must_have_begun()?;
        let (record, name) = (&self.jobs[job], self.name(job));
        if !matches!(state, JobState::Succeeded | JobState::Failed | JobState::Skipped) {
            return Err(format!("a job can be marked succeeded, failed or skipped, not {state}"));
        } else if record.is_under_way() {
            return Err(format!("`{name}` is {}; cancel it first", record.state));
        } else if !record.state.is_final() {
            let mut candidates = Candidates::new();
            self.drop_unassigned(job, (state, reason), moment, &mut candidates);
            self.propagate(candidates, moment);
            return Ok(());
        }
        let was_skipped = record.state == JobState::Skipped && state != JobState::Skipped;
        let was_held_back = |other: JobIndex| {
            let contains_it = std::iter::successors(self.container(job), |&it| self.container(it))
                .any(|it| it == other);
            contains_it
                || match self.jobs[other].state {
                    JobState::UpstreamFailed | JobState::Cancelled => true,
                    JobState::Skipped => was_skipped && self.jobs[other].started_at.is_none(),
                    _ => false,
                }
        };
        let mut redo = self.spread([(job, Extent::Itself)], was_held_back);
        redo.jobs.retain(|&other| other != job);
        if redo.jobs.iter().any(|&other| !self.is_container(other)) {
            let finally = (0..self.jobs.len()).filter(|&it| it != job && self.spec(it).finally);
            let finally = self.spread(finally.map(|it| (it, Extent::WithMembers)), |it| it != job);
            redo.jobs.extend(finally.jobs);
            redo.dropped_items.extend(finally.dropped_items);
        }
        self.check(&redo)?;
        let record = self.set_state(job, state);
        (record.reason, record.left_out) = (Some(reason), false);
        let Progress { state, started_at, ended_at, .. } = self.progress;
        self.reopen(&redo, moment);
        if !state.is_final() {
            self.propagate(self.needed_by(&self.graph, job).iter().copied().collect(), moment);
        } else if redo.jobs.is_empty() {
            // With nothing to run, it needs no turn among its flow's runs.
            self.start(moment);
            (self.progress.started_at, self.progress.ended_at) = (started_at, ended_at);
        }
        Ok(())
    }

    /// What a rerun does again: the jobs `from`, or if there are none those that failed or were
    /// kept from running; all that follows them; and `finally` jobs. A skip stands unless it
    /// follows one of those.
    pub fn to_redo(&self, from: &[JobIndex]) -> Redo {
        let has_ended = self.progress.state.is_final();
        let unfinished = (0..self.jobs.len()).filter(|&job| match self.jobs[job].state {
            JobState::Succeeded | JobState::Skipped => false,
            // In an ended run, these are jobs that a newer version has added.
            JobState::Pending => has_ended,
            _ => from.is_empty() || revise::is_removed(self.spec(job)),
        });
        let finally = (0..self.jobs.len())
            .filter(|&job| self.spec(job).finally && self.jobs[job].item.is_none());
        let whole = from.iter().copied().chain(finally).map(|job| (job, Extent::WithMembers));
        self.spread(unfinished.map(|job| (job, Extent::Itself)).chain(whole), |_| true)
    }

    /// `first`, and of what follows them, contains them or is in them, whatever `is_affected`.
    fn spread(
        &self,
        first: impl IntoIterator<Item = (JobIndex, Extent)>,
        is_affected: impl Fn(JobIndex) -> bool,
    ) -> Redo {
        let mut extents = vec![Extent::Untouched; self.jobs.len()];
        let mut pending: Vec<_> = first.into_iter().collect();
        while let Some((job, extent)) = pending.pop() {
            let mut reached = Vec::new();
            if extents[job] == Extent::Untouched {
                reached.extend(
                    self.needed_by(&self.graph, job)
                        .iter()
                        .map(|&next| (next, Extent::WithMembers)),
                );
                reached.extend(self.container(job).map(|container| (container, Extent::Itself)));
            }
            if extents[job] < extent {
                extents[job] = extent;
                let members = self.members(job).iter().filter(|_| extent == Extent::WithMembers);
                reached.extend(members.map(|&member| (member, extent)));
            }
            pending.extend(reached.into_iter().filter(|&(other, _)| is_affected(other)));
        }
        let loses_its_list = |&job: &JobIndex| {
            let is_stale =
                |item: &Arc<Item>| item.place.is_none() || extents[item.job] == Extent::WithMembers;
            self.jobs[job]
                .item
                .as_ref()
                .is_some_and(|item| is_stale(item) || self.spec(job).for_each.is_none())
        };
        let touched = (0..self.jobs.len()).filter(|&job| extents[job] != Extent::Untouched);
        let (dropped_items, jobs): (Vec<_>, Vec<_>) = touched.partition(loses_its_list);
        let is_open = |&job: &JobIndex| {
            extents[job] == Extent::Itself && self.jobs[job].state == JobState::Running
        };
        Redo { stay_open: jobs.iter().copied().filter(is_open).collect(), jobs, dropped_items }
    }

    /// Whether `redo` can be carried out now.
    pub fn check(&self, redo: &Redo) -> Result<(), String> {
        self.must_have_begun()?;
        if self.progress.state == RunState::Cancelling {
            return Err("the run is being cancelled; wait for it to end".into());
        }
        let is_busy = |&&job: &&JobIndex| {
            let state = self.jobs[job].state;
            !(state.is_final()
                || state == JobState::Pending
                || (state == JobState::Running && self.is_container(job)))
        };
        match redo.jobs.iter().chain(&redo.dropped_items).find(is_busy) {
            Some(&job) => Err(format!(
                "`{}` would have to run again, but is {}; wait for it or cancel it first",
                self.name(job),
                self.jobs[job].state
            )),
            None => Ok(()),
        }
    }

    /// Carries out a checked `redo`. Attempt numbers keep rising, and retries are granted anew. An
    /// ended run becomes `queued`.
    pub fn rerun(&mut self, redo: &Redo, moment: Moment<'_>) {
        self.progress.reruns += 1;
        self.reopen(redo, moment);
    }

    fn reopen(&mut self, redo: &Redo, moment: Moment<'_>) {
        for &job in redo.jobs.iter().filter(|job| !redo.stay_open.contains(job)) {
            let JobRecord { attempts, left_out, item, .. } = self.jobs[job].clone();
            self.jobs[job] = JobRecord { attempts, left_out, item, ..JobRecord::default() };
        }
        for &job in &redo.dropped_items {
            let JobRecord { attempts, item, .. } = self.jobs[job].clone();
            let item = item.map(|item| Arc::new(Item { place: None, ..Item::clone(&item) }));
            let reason = Some("it is not in the list that the rerun made".into());
            self.jobs[job] = JobRecord {
                state: JobState::Skipped,
                attempts,
                item,
                reason,
                ..JobRecord::default()
            };
        }
        self.changed.extend(redo.jobs.iter().chain(&redo.dropped_items));
        let had_ended = self.progress.state.is_final();
        if had_ended {
            self.progress = Progress { reruns: self.progress.reruns, ..Progress::default() };
        }
        self.recount();
        if !had_ended {
            self.propagate(redo.jobs.iter().copied().collect(), moment);
        }
    }
}
