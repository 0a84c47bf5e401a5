//! Runs whose options say what to do about the unfinished runs of their flow.

use std::collections::HashMap;

use millrace_flow::RunState;
use millrace_flow::graph::JobIndex;
use millrace_flow::links::FlowId;
use millrace_flow::options::Concurrency;
use millrace_flow::run::Progress;

use super::live_run::LiveRun;
use super::{RunRequest, Scheduler};
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::store::StoredRun;

/// A schedule whose runs never end must not fill the server's memory.
const MOST_SCHEDULED_AT_ONCE: usize = 1000;

/// The jobs of later runs that wait for the end of one of a run's jobs, or with `None` of the run.
pub(super) type Followers = HashMap<Option<JobIndex>, Vec<(i64, JobIndex)>>;

impl Scheduler {
    fn unfinished<'a>(&'a self, flow: &FlowId) -> impl Iterator<Item = &'a LiveRun> + use<'a> {
        self.live_dates.get(flow).into_iter().flatten().map(|(_, id)| &self.runs[id])
    }

    /// A flow's unfinished runs, newest first.
    pub fn live_runs(&self, scope: &Scope, project: &str, flow: &str) -> Vec<StoredRun> {
        let flow = FlowId::new(scope.team(), project, flow);
        let mut runs = Vec::from_iter(self.unfinished(&flow).map(LiveRun::stored));
        runs.sort_by_key(|run| std::cmp::Reverse(run.id()));
        runs
    }

    /// Refuses the run, or gives the one that it must stay behind. Backfills are not counted.
    pub(super) fn run_to_follow(
        &self,
        request: &RunRequest,
        is_scheduled: bool,
    ) -> Result<Option<i64>> {
        let Some(overlap) = request.options.overlap else { return Ok(None) };
        let flow = request.flow_id();
        if is_scheduled
            && self.live_dates.get(&flow).is_some_and(|all| all.len() >= MOST_SCHEDULED_AT_ONCE)
        {
            return Err(Error::conflict(format!(
                "the flow already has {MOST_SCHEDULED_AT_ONCE} unfinished runs"
            )));
        }
        let mut others =
            self.unfinished(&flow).filter(|live| !live.record.background).map(LiveRun::id);
        match overlap {
            Concurrency::Parallel => Ok(None),
            Concurrency::Skip => others.next().map_or(Ok(None), |other| {
                Err(Error::conflict(format!(
                    "run {other} is still active, and this one has `overlap: skip`"
                )))
            }),
            _ => Ok(others.max()),
        }
    }

    /// The run that holds this job back, and the job there unless it is the whole run.
    pub(super) fn ahead_of(
        &self,
        live: &LiveRun,
        job: JobIndex,
    ) -> Option<(&LiveRun, Option<JobIndex>)> {
        let ahead = self.runs.get(&live.record.follows?)?;
        let Progress { state, reruns, .. } = *ahead.run.progress();
        // A rerun of that run may be queued behind this one.
        if state.is_final() || (reruns > 0 && state == RunState::Queued) {
            return None;
        }
        let or_next = match live.record.options.overlap? {
            Concurrency::BehindRun => return Some((ahead, None)),
            overlap => overlap == Concurrency::BehindNextJobs,
        };
        Some((ahead, Some(ahead.run.unfinished_at(live.run.name(job), or_next)?)))
    }

    /// Lets a job that waits for earlier runs go on, or has it wait for what is still in its way.
    pub(super) fn await_earlier_runs(&mut self, id: i64, job: JobIndex) {
        let Some(live) = self.runs.get(&id).filter(|live| live.run.job(job).waits_for_past())
        else {
            return;
        };
        match self.ahead_of(live, job) {
            Some((ahead, awaited)) => {
                let what = awaited.map(|it| format!("`{}` of ", ahead.run.name(it)));
                let (ahead, what) = (ahead.id(), what.unwrap_or_default());
                self.live_mut(ahead).followers.entry(awaited).or_default().push((id, job));
                let reason = format!("waits for {what}run {ahead} to end");
                self.change_run(id, |live, _| live.run.set_reason(job, reason));
            }
            None if live.run.spec(job).depends_on_past => self.ask_about(id, job),
            None => drop(self.change_run(id, |live, moment| live.run.clear_past(job, moment))),
        }
    }

    pub(super) fn tell_followers(&mut self, id: i64, changed: &[JobIndex]) {
        let live = self.live_mut(id);
        if live.followers.is_empty() {
            return;
        }
        let ended = changed.iter().filter(|&&job| live.run.job(job).state.is_final());
        let whole = live.run.progress().state.is_final().then_some(None);
        let ended = Vec::from_iter(ended.map(|&job| Some(job)).chain(whole));
        let freed =
            Vec::from_iter(ended.iter().filter_map(|it| live.followers.remove(it)).flatten());
        freed.into_iter().for_each(|(run, job)| self.await_earlier_runs(run, job));
    }
}
