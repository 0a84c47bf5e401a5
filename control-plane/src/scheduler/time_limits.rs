//! The deadlines in a run's options. Each counts from an actual start, and alerts or cancels.

use jiff::Timestamp;
use millrace_flow::graph::JobIndex;
use millrace_flow::model::Occasion;
use millrace_flow::options::{STOPPED_LATE, TimeLimit};
use millrace_flow::time::show_duration;
use millrace_flow::{JobState, RunState};

use super::live_run::LiveRun;
use super::outbox::{Notice, listed};
use super::{Scheduler, Timer};

/// Kept only in memory: alerts are unique by their cause, and a second cancel changes nothing.
#[derive(Default)]
pub(super) struct TimeLimits {
    /// The position of each that was missed, with the counts of reruns and of its job's attempts.
    missed: std::collections::BTreeSet<(usize, u32, u32)>,
    timer: Option<Timestamp>,
}

enum Standing {
    /// Not started, or met.
    Quiet,
    DueAt(Timestamp),
    EndedBadly,
}

impl LiveRun {
    fn standing(&self, limit: &TimeLimit, job: Option<JobIndex>) -> Standing {
        let (started_at, has_ended, did_well) = match job.map(|job| self.run.job(job)) {
            // Its next attempt has the whole time again.
            Some(job) if job.ended_at.is_some() && !job.state.is_final() => return Standing::Quiet,
            Some(job) => {
                let did_well = matches!(job.state, JobState::Succeeded | JobState::Skipped);
                (job.started_at, job.state.is_final(), did_well)
            }
            None => {
                let run = self.run.progress();
                (run.started_at, run.state.is_final(), run.state == RunState::Succeeded)
            }
        };
        match started_at {
            Some(_) if has_ended && limit.must_succeed && !did_well => Standing::EndedBadly,
            Some(start) if !has_ended => {
                Standing::DueAt(start.checked_add(limit.within).unwrap_or(Timestamp::MAX))
            }
            _ => Standing::Quiet,
        }
    }
}

impl Scheduler {
    pub(super) fn check_time_limits(&mut self, id: i64) {
        let Some(live) = self.runs.get(&id).filter(|it| !it.record.options.deadlines.is_empty())
        else {
            return;
        };
        let (options, reruns) = (live.record.options.clone(), live.run.progress().reruns);
        let mut next: Option<Timestamp> = None;
        for (position, limit) in options.deadlines.iter().enumerate() {
            let live = &self.runs[&id];
            let job = match limit.job.as_ref().map(|name| live.run.graph().find(name)) {
                // A rerun took a version that lacks the job.
                Some(None) => continue,
                job => job.flatten(),
            };
            let is_under_way = match live.standing(limit, job) {
                Standing::Quiet => continue,
                Standing::DueAt(at) if at > self.now => {
                    next = Some(next.map_or(at, |next| next.min(at)));
                    continue;
                }
                Standing::DueAt(_) => true,
                Standing::EndedBadly => false,
            };
            let attempts = job.map_or(0, |job| live.run.job(job).attempts);
            if self.live_mut(id).time_limits.missed.insert((position, reruns, attempts)) {
                let cause = format!("limit {id} {reruns} {position} {attempts}");
                self.miss_time_limit(id, job, limit, cause, is_under_way);
            }
        }
        if std::mem::replace(&mut self.live_mut(id).time_limits.timer, next) != next {
            next.into_iter().for_each(|at| self.set_timer(at, Timer::TimeLimit(id)));
        }
    }

    fn miss_time_limit(
        &mut self,
        id: i64,
        job: Option<JobIndex>,
        limit: &TimeLimit,
        cause: String,
        is_under_way: bool,
    ) {
        let (live, cancels) = (&self.runs[&id], limit.cancel && is_under_way);
        let who = limit.job.as_ref().map(|name| format!("`{name}` ")).unwrap_or_default();
        let goal = if limit.must_succeed { "succeed" } else { "end" };
        let goal = format!("{goal} within {}", show_duration(limit.within));
        let action = cancels.then(|| "it is being stopped".to_owned());
        let body = listed(action.into_iter().chain(self.obstacles(live, job)));
        let notice =
            Notice { body, ..live.notice(Occasion::Late, cause, &format!("{who}did not {goal}")) };
        limit.notify.iter().for_each(|target| self.raise(&notice, Some(target)));
        if cancels {
            let reason = format!("{STOPPED_LATE} {goal}");
            self.change_run(id, |live, moment| match job {
                Some(job) => live.run.time_out(job, &reason, moment),
                None => live.run.cancel(&reason, false, moment),
            });
        }
    }
}
