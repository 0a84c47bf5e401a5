//! Reading a live run: its jobs with the reason why each is not running, and waiting for change.

use std::collections::HashMap;
use std::ops::Range;

use millrace_flow::graph::JobIndex;
use millrace_flow::{JobState, RunState};
use millrace_protocol::api::Intake;
use tokio::sync::oneshot;

use super::Scheduler;
use super::lanes::{LaneClass, Limit};
use super::live_run::LiveRun;
use crate::auth::Scope;
use crate::records::{Awaited, JobRow};
use crate::store::StoredRun;

#[derive(Debug, Clone)]
pub struct JobStatus {
    pub job: JobIndex,
    pub row: JobRow,
    pub why: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub enum Watch {
    End,
    /// For a revision after this one.
    Change(i64),
    /// For any change to the job or its log.
    Job(JobIndex),
}

impl Scheduler {
    /// The run if it is live, and unless what is watched for has happened, word of when it does.
    pub fn watch(
        &mut self,
        scope: &Scope,
        id: i64,
        watch: Watch,
    ) -> Option<(StoredRun, Option<oneshot::Receiver<StoredRun>>)> {
        self.live_run(scope, id)?;
        let live = self.runs.get_mut(&id)?;
        let stored = live.stored();
        let watchers = match watch {
            _ if stored.has_ended() => return Some((stored, None)),
            Watch::Change(since) if live.revision > since => return Some((stored, None)),
            Watch::Change(_) => &mut live.watchers.of_run,
            Watch::End => &mut live.watchers.of_end,
            Watch::Job(job) => live.watchers.of_jobs.entry(job).or_default(),
        };
        let (sender, receiver) = oneshot::channel();
        watchers.retain(|watcher| !watcher.is_closed());
        watchers.push(sender);
        Some((stored, Some(receiver)))
    }

    /// A live run, and its jobs in `range` that changed after revision `since` (all if that is 0).
    pub fn jobs(
        &self,
        scope: &Scope,
        id: i64,
        range: Range<JobIndex>,
        since: i64,
    ) -> Option<(StoredRun, Vec<JobStatus>)> {
        let live = self.live_run(scope, id)?;
        let changed = (range.start..range.end.min(live.run.size()))
            .filter(|&job| since == 0 || live.job_revisions[job] > since);
        Some((live.stored(), self.statuses(live, changed)))
    }

    pub(super) fn statuses(
        &self,
        live: &LiveRun,
        jobs: impl Iterator<Item = JobIndex>,
    ) -> Vec<JobStatus> {
        let mut queue_reasons = HashMap::new();
        let rival = self.rival_of(live).filter(|_| live.run.progress().state == RunState::Queued);
        let jobs = jobs.map(|job| {
            let why = match live.run.job(job).state {
                JobState::Queued => {
                    let reason = queue_reasons.entry(self.class_of(live, job));
                    Some(reason.or_insert_with_key(|class| self.why_queued(live, class)).clone())
                }
                JobState::Pending if let Some(rival) = rival => Some(format!(
                    "the run is queued behind run {rival}, which is at work on the same date"
                )),
                JobState::Cancelling => self.why_cancelling(live, job),
                JobState::Running => {
                    live.placements.get(&job).and_then(|placement| placement.note.clone())
                }
                _ => live.run.why(job),
            };
            JobStatus { job, row: live.row(job), why }
        });
        jobs.collect()
    }

    fn why_limited(&self, limit: &Limit) -> String {
        match (limit, self.size_of(limit)) {
            (Limit::Named { name, .. }, None) => format!(
                "the team has no limit `{name}`; it runs once `millrace limit set {name} N` makes one"
            ),
            (Limit::Named { name, .. }, Some(size)) => {
                let holders =
                    self.usage.get(limit).into_iter().flat_map(|usage| usage.holders.keys());
                let holders: Vec<_> = holders.take(5).map(|run| format!(", run {run}")).collect();
                format!(
                    "waits for the limit `{name}`, which allows {size} at once{}",
                    holders.concat().replacen(',', "; in use by", 1)
                )
            }
            (Limit::Run { most, .. }, _) => {
                format!("waits because the flow's max_parallel is {most}")
            }
            (Limit::Items { most, .. }, _) => {
                format!("waits because the job's max_parallel is {most}")
            }
        }
    }

    fn why_queued(&self, live: &LiveRun, class: &LaneClass) -> String {
        if live.record.restored {
            return super::restored::WHY_HELD.into();
        } else if live.run.progress().state == RunState::Paused {
            return "the run is paused".into();
        } else if let Some(limit) = self.full_limit(class) {
            return self.why_limited(limit);
        }
        let Some(key) = &class.pool else { return "it is about to begin".into() };
        let (pool, team) = (key.as_named_by(live.team()), &self.teams[live.team()]);
        let (intake, tied_to) = (self.pools[key].record.state, self.tied_to(live, class));
        if intake == Intake::Held || (intake == Intake::Draining && tied_to.is_none()) {
            return format!("pool `{pool}` is {intake}; the job waits until an admin resumes it");
        } else if let Some(most) = team.quotas.running_jobs.filter(|_| !team.may_run_more()) {
            return format!("waits because the team is at its quota of {most} running jobs");
        }
        if let Some(agent) = tied_to {
            let offer = &agent.record.offer;
            let state = match &agent.pressure {
                _ if !agent.is_connected(self.now) => "is not connected".into(),
                _ if !class.need.is_met_by(offer) => {
                    format!("is not one that {}", class.need.shortfall([offer].into_iter()))
                }
                Some(pressure) => format!("takes no new work: {pressure}"),
                None => "has no free slot".into(),
            };
            return format!(
                "waits for agent `{}` of pool `{pool}`, which has the run's workspace and {state}",
                agent.record.name
            );
        }
        let agents = self.pools[key].agents.iter().map(|id| &self.agents[id]);
        let connected: Vec<_> = agents.filter(|agent| agent.is_connected(self.now)).collect();
        let fitting = connected.iter().filter(|agent| class.need.is_met_by(&agent.record.offer));
        let open = fitting.clone().filter(|agent| !agent.record.draining);
        match (open.clone().next(), open.map(|agent| agent.slots).sum::<u32>()) {
            _ if connected.is_empty() => format!(
                "pool `{pool}` has no agent connected; the job waits for one and runs nowhere else"
            ),
            (None, _) if fitting.count() > 0 => {
                format!("every agent of pool `{pool}` that could take the job is draining")
            }
            (None, _) => format!(
                "pool `{pool}` has no agent connected that {}; the job waits for one",
                class.need.shortfall(connected.iter().map(|agent| &agent.record.offer))
            ),
            (Some(agent), 0) => format!(
                "the agents of pool `{pool}` take no new work at the moment{}",
                agent.pressure.as_ref().map(|it| format!(": {it}")).unwrap_or_default()
            ),
            (_, slots) => format!("waits for a free slot in pool `{pool}`, which has {slots}"),
        }
    }

    fn why_cancelling(&self, live: &LiveRun, job: JobIndex) -> Option<String> {
        if let Some(Awaited::Child(child)) = live.awaited(job) {
            return Some(format!("waits for run {child} to stop"));
        }
        let (agent, placement) = (&self.agents[live.holder(job)?], &live.placements[&job]);
        let waits =
            format!("waits for agent `{}` to confirm that the job is gone", agent.record.name);
        Some(match &placement.note {
            _ if !agent.is_connected(self.now) || placement.stranded_in.is_some() => {
                format!("{waits}, but it is out of reach; `millrace cancel --force` gives up on it")
            }
            Some(note) => format!("{waits}: {note}"),
            None => waits,
        })
    }
}
