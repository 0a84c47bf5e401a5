//! One step of `why`: what holds a live run up, and where to look next. Of another team's flow it
//! tells only what `visible_to` implies: dates, the names and states of jobs, and the owner.

use std::collections::HashSet;

use jiff::Timestamp;
use millrace_flow::graph::JobIndex;
use millrace_flow::links::FlowId;
use millrace_flow::time::show_instant;
use millrace_flow::{JobState, RunState};
use millrace_protocol::api::Step;

use super::Scheduler;
use super::lanes::Limit;
use super::live_run::LiveRun;
use crate::auth::Scope;
use crate::history::Question;
use crate::records::Awaited;

/// Of the jobs that hold up one run.
const MOST_JOBS: usize = 10;
/// Of those that have the places of one limit, pool or flow.
const MOST_HOLDERS: usize = 3;

pub enum Lead {
    /// A run, or one job of it.
    Run {
        flow: FlowId,
        id: i64,
        job: Option<String>,
    },
    Question(Box<Question>),
}

pub struct Finding {
    pub step: Step,
    /// None for a root blocker.
    pub leads: Vec<Lead>,
}

impl LiveRun {
    fn lead(&self, job: Option<JobIndex>) -> Lead {
        let job = job.map(|job| self.run.name(job).to_owned());
        Lead::Run { flow: FlowId::clone(&self.flow), id: self.id(), job }
    }
}

impl Scheduler {
    /// A date of a flow, with whom to ask about it today. `None` if the team may not see the flow.
    pub fn step_at(&self, scope: &Scope, id: &FlowId, date: Timestamp) -> Option<Step> {
        let (graph, is_own) = (self.visible_flow(id, scope.team())?.1, id.team == scope.team());
        scope.reaches_flow(id).then(|| Step {
            flow: Some(id.as_named_by(scope.team())),
            logical_date: Some(show_instant(date, graph.dating().zone())),
            owner: graph.flow().owner.clone(),
            runbook: graph.flow().runbook.clone().filter(|_| is_own),
            ..Step::default()
        })
    }

    /// What holds up a live run or one job of it, and whether there is more than that. `None` if
    /// the run is not live, or the team may not see it.
    pub fn findings(
        &self,
        scope: &Scope,
        id: i64,
        job: Option<&str>,
    ) -> Option<(Vec<Finding>, bool)> {
        let live = self.runs.get(&id).filter(|live| scope.reaches_flow(&live.flow))?;
        let (state, date) = (live.run.progress().state, live.record.facts.logical_date);
        let is_own = live.team() == scope.team();
        let undeployed =
            || Step { flow: Some(live.flow.as_named_by(scope.team())), ..Step::default() };
        let place = self.step_at(scope, &live.flow, date).or_else(|| is_own.then(undeployed))?;
        let place = Step { run: Some(id), ..place };
        let mut jobs = live.run.holding_up(job.and_then(|name| live.run.find(name)));
        if matches!(state, RunState::Queued | RunState::Paused) || jobs.is_empty() {
            let ahead = self.gates.get(&live.gate.0).into_iter().flat_map(|gate| &gate.active);
            let ahead = self
                .rival_of(live)
                .map_or_else(|| ahead.copied().take(MOST_HOLDERS).collect(), |rival| vec![rival]);
            let ahead = ahead.iter().filter(|_| state == RunState::Queued);
            let leads = ahead.map(|other| self.runs[other].lead(None)).collect();
            let step = Step { state: Some(state.to_string()), ..place };
            return Some((vec![Finding { step, leads }], false));
        }
        // Queued jobs that are alike, such as the items of a list, have one cause.
        let mut classes = HashSet::new();
        jobs.retain(|&job| {
            live.run.job(job).state != JobState::Queued || classes.insert(live.lane_class(job))
        });
        jobs.sort_by_key(|&job| live.run.job(job).state == JobState::Running);
        let finding = |&job: &JobIndex| {
            let own_view = self.jobs(scope, id, job..job + 1, 0);
            let step = Step {
                job: Some(live.run.name(job).to_owned()),
                state: Some(live.run.job(job).state.to_string()),
                why: own_view.and_then(|(_, mut jobs)| jobs.pop()?.why),
                ..place.clone()
            };
            Finding { step, leads: self.leads(live, job, is_own) }
        };
        Some((jobs.iter().take(MOST_JOBS).map(finding).collect(), jobs.len() > MOST_JOBS))
    }

    fn leads(&self, live: &LiveRun, job: JobIndex, is_own: bool) -> Vec<Lead> {
        let (record, ask) = (live.run.job(job), |question| Lead::Question(Box::new(question)));
        match live.awaited(job) {
            Some(Awaited::Child(child)) => {
                Vec::from_iter(self.runs.get(child).map(|child| child.lead(None)))
            }
            Some(Awaited::Flow(wait)) => {
                Vec::from_iter(self.question_of_wait(live, job, wait).ok().flatten().map(ask))
            }
            _ if record.waits_for_past()
                && let Some((ahead, job)) = self.ahead_of(live, job) =>
            {
                vec![ahead.lead(job)]
            }
            _ if record.waits_for_past() => vec![ask(self.question_of_past(live, job))],
            _ if record.state == JobState::Queued && is_own => self.holders(live, job),
            _ => Vec::new(),
        }
    }

    /// The team's own jobs that have the places which a queued job waits for.
    fn holders(&self, live: &LiveRun, job: JobIndex) -> Vec<Lead> {
        let class = live.lane_class(job);
        if let Some(limit) = self.full_limit(&class) {
            let runs = self.usage.get(limit).into_iter().flat_map(|usage| usage.holders.keys());
            let holds = |(_, taken): &(&JobIndex, &Vec<Limit>)| taken.contains(limit);
            let holder = |other: &LiveRun| {
                other.lead(other.limits_taken.iter().filter(holds).map(|(job, _)| *job).min())
            };
            return runs
                .filter_map(|id| self.runs.get(id))
                .take(MOST_HOLDERS)
                .map(holder)
                .collect();
        }
        let Some(pool) = &class.pool else { return Vec::new() };
        let bound_to = live.binding(pool).filter(|_| class.needs_workspace);
        (self.pools[pool].agents.iter())
            .filter(|agent| bound_to.is_none_or(|binding| binding.agent == **agent))
            .map(|agent| &self.agents[agent])
            .filter(|agent| agent.is_connected(self.now))
            .flat_map(|agent| &agent.assigned)
            .filter_map(|held| Some((self.runs.get(&held.run)?, held.job as JobIndex)))
            .filter(|(other, _)| other.team == live.team)
            .take(MOST_HOLDERS)
            .map(|(other, job)| other.lead(Some(job)))
            .collect()
    }
}
