//! How a run's options bear on its jobs.

use std::sync::Arc;

use super::Run;
use crate::JobState;
use crate::graph::JobIndex;
use crate::options::RunOptions;

impl Run {
    /// For a new run and a restored one alike. With `follows`, each job asks before it starts
    /// whether an earlier run still holds it back, as one with `depends_on_past` does.
    pub fn set_options(&mut self, options: Arc<RunOptions>, follows: bool) {
        (self.options, self.follows) = (options, follows);
    }

    /// For a run that has not begun.
    pub fn leave_out(&mut self, jobs: &[JobIndex]) {
        for &job in jobs {
            self.jobs[job].left_out = true;
            self.changed.push(job);
        }
    }

    pub(super) fn awaits_earlier_run(&self, job: JobIndex) -> bool {
        let spec = self.graph.job(job);
        (spec.depends_on_past || (self.follows && !spec.is_group)) && !self.jobs[job].past_cleared
    }

    /// The job of this name if it has not ended, or else with `or_next` such a job that needs it.
    pub fn unfinished_at(&self, name: &str, or_next: bool) -> Option<JobIndex> {
        let job = self.graph.find(name)?;
        let next = self.graph.node(job).needed_by.iter().copied().filter(|_| or_next);
        [job].into_iter().chain(next).find(|&job| !self.jobs[job].state.is_final())
    }

    /// Whether this job has failed in a way that fails the run.
    pub fn is_doomed_by(&self, job: JobIndex) -> bool {
        self.jobs[job].state == JobState::Failed && self.fails_run(job)
    }
}
