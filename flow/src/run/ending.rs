//! What cuts a run short, and the result that a run or a group is given.

use super::propagate::Candidates;
use super::{Moment, Run};
use crate::JobState;
use crate::graph::JobIndex;
use crate::model::{AfterFailure, End, FailureEffect, RunResult};

/// Starts the reason of a run that a job with `ends_run` has failed.
pub const ENDED_AT: &str = "it ended at";

type Verdict = (JobState, Option<String>);

impl Run {
    fn after_failure(&self) -> AfterFailure {
        self.options.after_failure.unwrap_or(self.graph.flow().after_failure)
    }

    /// An item only shares the definition of its job.
    fn end_of(&self, job: JobIndex) -> Option<End> {
        self.spec(job).ends_run.filter(|_| self.jobs[job].item.is_none())
    }

    /// A job that is there to fail the run does so even when its own work goes well.
    pub(super) fn fate(&self, job: JobIndex, fate: Verdict) -> Verdict {
        if (fate.0, self.end_of(job)) != (JobState::Succeeded, Some(End::Failed)) {
            return fate;
        }
        let message = self.jobs[job].outputs.get("message").and_then(|it| it.as_str());
        (JobState::Failed, Some(message.unwrap_or("reaching it fails the run").to_owned()))
    }

    /// The job is about to run.
    pub(super) fn note_reached(
        &mut self,
        job: JobIndex,
        moment: Moment<'_>,
        next: &mut Candidates,
    ) {
        if self.end_of(job).is_some() {
            self.halt(AfterFailure::CancelAll, (job, "ends the run"), moment, next);
        }
    }

    pub(super) fn fails_run(&self, job: JobIndex) -> bool {
        let mut levels = self.graph.with_groups(self.jobs[job].origin(job));
        levels.all(|it| self.graph.job(it).failure == FailureEffect::FailsRun)
    }

    /// The job has failed for good.
    pub(super) fn note_failed(&mut self, job: JobIndex, moment: Moment<'_>, next: &mut Candidates) {
        if self.end_of(job).is_some() {
            self.halt(AfterFailure::CancelAll, (job, "failed"), moment, next);
        } else if self.fails_run(job) {
            self.halt(self.after_failure(), (job, "failed"), moment, next);
        }
    }

    /// Cancels what `action` says, after all that is already decided has been given its own fate.
    fn halt(
        &mut self,
        action: AfterFailure,
        (cause, what): (JobIndex, &str),
        moment: Moment<'_>,
        candidates: &mut Candidates,
    ) {
        if action == AfterFailure::Continue || std::mem::replace(&mut self.halted, true) {
            return;
        }
        self.decide_all(candidates, moment);
        let because = format!("because `{}` {what}", self.name(cause));
        for job in 0..self.jobs.len() {
            let record = &self.jobs[job];
            let is_cause = std::iter::successors(Some(job), |&it| self.container(it))
                .any(|level| level == cause);
            let unstarted = record.waits_for_past()
                || (matches!(record.state, JobState::Pending | JobState::Queued)
                    && (record.failures, record.leg) == (0, 0));
            if self.spec(job).finally || is_cause {
                continue;
            } else if unstarted {
                self.stop(job, &format!("not started, {because}"), moment, candidates);
            } else if action == AfterFailure::CancelAll {
                self.stop(job, &format!("stopped, {because}"), moment, candidates);
            }
        }
    }

    /// The result of a run whose jobs have all ended.
    pub(super) fn run_verdict(&self) -> Verdict {
        let (graph, jobs) = (&self.graph, self.graph.top_level());
        let is_end = |job| self.end_of(job).is_some();
        let fails = |job| graph.job(job).failure == FailureEffect::FailsRun;
        if let Some(job) = self.first(jobs, JobState::Failed, is_end) {
            let reason = self.jobs[job].reason.as_deref().unwrap_or("it failed");
            return (JobState::Failed, Some(format!("{ENDED_AT} `{}`: {reason}", self.name(job))));
        } else if self.first(jobs, JobState::Succeeded, is_end).is_some() {
            return (JobState::Succeeded, None);
        }
        let was_cut_short = self.after_failure() != AfterFailure::Continue
            && self.first(jobs, JobState::Failed, fails).is_some();
        match graph.flow().result {
            _ if was_cut_short => self.verdict(jobs),
            RunResult::AnyFailure => self.verdict(jobs),
            RunResult::Leaves => {
                let counts = |job| graph.job(job).failure != FailureEffect::Handled;
                let hides = |&next: &JobIndex| {
                    counts(next) && !graph.job(next).finally && !self.jobs[next].left_out
                };
                let is_leaf = |job| counts(job) && !graph.node(job).needed_by.iter().any(hides);
                let failed = (self.first(jobs, JobState::Failed, |job| is_leaf(job) && fails(job)))
                    .or_else(|| self.first(jobs, JobState::UpstreamFailed, is_leaf));
                self.blaming(failed, self.first(jobs, JobState::Cancelled, is_leaf))
            }
            // It was asked for some jobs only, and they are all that can count.
            RunResult::EndJobs if jobs.iter().any(|&it| is_end(it) && self.jobs[it].left_out) => {
                let first = |state| self.first(jobs, state, |_| true);
                self.blaming(first(JobState::Failed), first(JobState::Cancelled))
            }
            RunResult::EndJobs => match self.first(jobs, JobState::Cancelled, |_| true) {
                None => (JobState::Failed, Some("no job with `ends_run` was reached".into())),
                cancelled => self.blaming(None, cancelled),
            },
        }
    }

    /// The result of a group, or of a run in which any failure counts.
    pub(super) fn verdict(&self, jobs: &[JobIndex]) -> Verdict {
        let fails = |job| self.graph.job(job).failure == FailureEffect::FailsRun;
        let is_last = |job| self.graph.node(job).needed_by.is_empty();
        self.blaming(
            self.first(jobs, JobState::Failed, fails),
            self.first(jobs, JobState::Cancelled, is_last),
        )
    }

    fn blaming(&self, failed: Option<JobIndex>, cancelled: Option<JobIndex>) -> Verdict {
        let Some(job) = failed.or(cancelled) else { return (JobState::Succeeded, None) };
        let state = if failed.is_some() { JobState::Failed } else { JobState::Cancelled };
        (state, Some(format!("`{}` {}", self.name(job), self.fate_in_words(job))))
    }

    fn first(
        &self,
        jobs: &[JobIndex],
        state: JobState,
        counts: impl Fn(JobIndex) -> bool,
    ) -> Option<JobIndex> {
        let is_in_state =
            |job: JobIndex| self.jobs[job].state == state && self.jobs[job].item.is_none();
        jobs.iter().copied().find(|&job| is_in_state(job) && counts(job))
    }
}
