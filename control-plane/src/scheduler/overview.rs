//! A whole team at a glance, and word of when that changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::model::FailureEffect;
use millrace_flow::{JobState, RunState};
use millrace_protocol::api::ConcernKind;
use tokio::sync::oneshot;

use super::live_run::LiveRun;
use super::{Outcome, Scheduler};
use crate::auth::Scope;
use crate::records::{Awaited, ScheduleRecord};
use crate::store::StoredRun;

const MOST_FIRES: usize = 10;

#[derive(Default)]
pub(super) struct News {
    revision: i64,
    watchers: Vec<oneshot::Sender<i64>>,
}

impl News {
    /// The revision follows the clock, so that it rises across restarts without being stored.
    pub fn stir(&mut self, now: Timestamp, outcome: &mut Outcome) {
        self.revision = now.as_microsecond().max(self.revision + 1);
        self.watchers.drain(..).for_each(|watcher| outcome.send(watcher, self.revision));
    }
}

#[derive(Default)]
pub struct Glance {
    pub revision: i64,
    pub live_counts: BTreeMap<RunState, u32>,
    pub live: Vec<StoredRun>,
    pub concern_counts: BTreeMap<ConcernKind, u32>,
    /// Each with its job and why.
    pub concerns: Vec<(ConcernKind, StoredRun, Option<String>, String)>,
    pub next: Vec<(ScheduleRecord, Option<Arc<Graph>>)>,
}

impl LiveRun {
    /// The first job that is of this concern. Only a run that has a job in its state is searched.
    fn first_with(&self, kind: ConcernKind) -> Option<JobIndex> {
        let state = match kind {
            ConcernKind::Failed => JobState::Failed,
            ConcernKind::Lost => JobState::Lost,
            ConcernKind::Approval => JobState::Waiting,
            ConcernKind::Late => return None,
        };
        self.run.progress().counts.get(&state)?;
        let mut jobs = (0..self.run.size()).filter(|&job| self.run.job(job).state == state);
        jobs.find(|&job| match kind {
            _ if self.run.is_container(job) => false,
            ConcernKind::Approval => matches!(self.awaited(job), Some(Awaited::Approval(_))),
            ConcernKind::Failed => self.run.spec(job).failure == FailureEffect::FailsRun,
            _ => true,
        })
    }
}

impl Scheduler {
    pub(super) fn stir_news(&mut self, team: &str) {
        if let Some(team) = self.teams.get_mut(team) {
            team.news.stir(self.now, &mut self.turn.outcome);
        }
    }

    /// The team's revision, and unless it is past `since`, word of the next.
    pub fn watch_team(
        &mut self,
        scope: &Scope,
        since: i64,
    ) -> (i64, Option<oneshot::Receiver<i64>>) {
        let news = &mut self.team_mut(scope.team()).news;
        if news.revision > since {
            return (news.revision, None);
        }
        let (sender, receiver) = oneshot::channel();
        news.watchers.retain(|watcher| !watcher.is_closed());
        news.watchers.push(sender);
        (news.revision, Some(receiver))
    }

    pub fn schedules_of_flow(
        &self,
        scope: &Scope,
        project: &str,
        flow: &str,
    ) -> Vec<ScheduleRecord> {
        let ids = self.teams[scope.team()].schedules.get(project).and_then(|flows| flows.get(flow));
        let schedules = ids.into_iter().flatten().filter_map(|id| self.schedules.get(id));
        schedules.map(|schedule| schedule.record.clone()).collect()
    }

    fn next_fires(&self, scope: &Scope) -> Vec<(ScheduleRecord, Option<Arc<Graph>>)> {
        let team = &self.teams[scope.team()];
        let projects = team.schedules.iter().filter(|(project, _)| scope.reaches(project));
        let ids = projects.flat_map(|(_, flows)| flows.values().flatten());
        let mut due = Vec::from_iter(ids.filter_map(|id| Some((self.schedules.get(id)?.due?, id))));
        due.sort_unstable();
        let fires = due.into_iter().take(MOST_FIRES).map(|(_, id)| {
            let record = &self.schedules[id].record;
            let project = team.projects.get(&record.project);
            (record.clone(), project.and_then(|it| it.flows.get(&record.flow).cloned()))
        });
        fires.collect()
    }

    /// With at most `most` runs and concerns.
    pub fn glance(&self, scope: &Scope, most: usize) -> Glance {
        let revision = self.teams[scope.team()].news.revision;
        let mut glance = Glance { revision, next: self.next_fires(scope), ..Glance::default() };
        let mut runs = Vec::from_iter(self.runs.values().filter(|live| {
            let is_own = live.team() == scope.team() && scope.reaches_flow(&live.flow);
            is_own && !live.run.progress().state.is_final()
        }));
        runs.sort_unstable_by_key(|it| (it.run.progress().state == RunState::Queued, -it.id()));
        for live in &runs {
            *glance.live_counts.entry(live.run.progress().state).or_default() += 1;
            let late = live.overdue(self.now).map(|goal| (ConcernKind::Late, goal.job, Some(goal)));
            let of_jobs = ConcernKind::ALL.iter();
            let of_jobs =
                of_jobs.filter_map(|&kind| Some((kind, Some(live.first_with(kind)?), None)));
            for (kind, job, goal) in of_jobs.chain(late) {
                *glance.concern_counts.entry(kind).or_default() += 1;
                if glance.concerns.len() < most {
                    let why = goal.map(|goal| goal.in_words(live.run.graph(), "has missed"));
                    let why = why.or_else(|| live.run.why(job?)).unwrap_or_default();
                    let name = job.map(|job| live.run.name(job).to_owned());
                    glance.concerns.push((kind, live.stored(), name, why));
                }
            }
        }
        glance.live = runs.into_iter().take(most).map(LiveRun::stored).collect();
        glance
    }
}
