//! Lanes and limits. A lane holds those queued jobs of one run that are alike in all that could
//! hold them up. A lane whose limit is full is parked on that limit, out of the way of other work.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use millrace_flow::RunState;
use millrace_flow::graph::JobIndex;

use super::Scheduler;
use super::live_run::LiveRun;
use super::queue::{LaneKey, Need, Queue};
use crate::records::{AgentId, PoolKey};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Limit {
    Named {
        team: Arc<str>,
        name: String,
    },
    /// A flow's `max_parallel`.
    Run {
        run: i64,
        most: u32,
    },
    /// A job's, over its items.
    Items {
        run: i64,
        job: JobIndex,
        most: u32,
    },
}

#[derive(Debug, Default)]
pub(super) struct Usage {
    /// The runs of the jobs that count against the limit, and how many each has.
    pub holders: BTreeMap<i64, u32>,
    pub used: u32,
    parked: BTreeMap<(QueueId, Need), BTreeSet<LaneKey>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct LaneClass {
    /// `None` for jobs that the control plane carries out itself.
    pub pool: Option<PoolKey>,
    pub needs_workspace: bool,
    pub need: Need,
    priority: i32,
    pub limits: Vec<Limit>,
}

#[derive(Debug)]
pub(super) struct Lane {
    pub class: LaneClass,
    /// May list jobs that are no longer queued.
    pub jobs: VecDeque<JobIndex>,
    /// Its queue, and the limit that it is parked on instead of being in that queue.
    listed: Option<(QueueId, Option<Limit>)>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum QueueId {
    Server,
    Pool(PoolKey),
    Agent(AgentId),
}

impl LiveRun {
    pub(super) fn lane_class(&self, job: JobIndex) -> LaneClass {
        let (spec, flow, run) = (self.run.spec(job), self.run.graph().flow(), self.id());
        let named = spec
            .limits
            .iter()
            .map(|name| Limit::Named { team: self.team.clone(), name: name.clone() });
        let of_items = spec.max_parallel.map(|most| Limit::Items {
            run,
            job: self.run.job(job).origin(job),
            most,
        });
        let limits = named.chain(of_items).chain(
            millrace_flow::params::max_parallel(flow, &self.run.facts().params)
                .map(|most| Limit::Run { run, most }),
        );
        let needs_workspace = self.needs_workspace(job);
        LaneClass {
            pool: self.pool(job).cloned(),
            needs_workspace,
            need: self.need(job, needs_workspace),
            priority: spec.priority.or(self.record.options.priority).unwrap_or(flow.priority),
            limits: limits.filter(|_| !spec.only_waits()).collect(),
        }
    }

    fn lane_key(&self, lane: usize) -> LaneKey {
        let priority = Reverse(self.lanes[lane].class.priority);
        LaneKey { background: self.record.background, priority, run: self.id(), lane }
    }
}

impl Scheduler {
    /// Where every pool is the one local agent, labels mean nothing.
    pub(super) fn class_of(&self, live: &LiveRun, job: JobIndex) -> LaneClass {
        let mut class = live.lane_class(job);
        class.need.labels.take_if(|_| self.options.only_pool.is_some());
        class
    }

    pub(super) fn add_to_lane(&mut self, id: i64, job: JobIndex) {
        let mut class = self.class_of(&self.runs[&id], job);
        if let Some(labels) = class.need.labels.take() {
            match self.team_mut(&class.need.team).label_sets.admit(labels) {
                Ok(labels) => class.need.labels = labels,
                Err(reason) => {
                    self.change_run(id, |live, moment| live.run.refuse(job, reason, moment));
                    return;
                }
            }
        }
        let team = &class.need.team;
        let pool = class.pool.as_ref().and_then(|pool| self.pools.get_mut(pool));
        if let Some(pool) = pool.filter(|pool| !pool.queue.has_work_of(team)) {
            pool.shares.entry(team.clone()).or_default().arrive(self.now);
        }
        let live = self.live_mut(id);
        let lane = *live.lane_of.entry(class).or_insert_with_key(|class| {
            live.lanes.push(Lane { class: class.clone(), jobs: VecDeque::new(), listed: None });
            live.lanes.len() - 1
        });
        live.lanes[lane].jobs.push_back(job);
        if live.lanes[lane].listed.is_none() {
            self.list_lane(id, lane);
        }
    }

    /// Takes a job off a lane that its queue has put first, unless a limit has filled meanwhile.
    /// [`Scheduler::relist_lane`] must follow.
    pub(super) fn pop_lane(&mut self, LaneKey { run, lane, .. }: LaneKey) -> Option<JobIndex> {
        if self.full_limit(&self.runs[&run].lanes[lane].class).is_some() {
            return None;
        }
        self.live_mut(run).lanes[lane].jobs.pop_front()
    }

    /// Puts a lane where it now belongs, and lets the next in line have any room that it leaves.
    pub(super) fn relist_lane(&mut self, id: i64, lane: usize) {
        self.list_lane(id, lane);
        self.runs[&id].lanes[lane].class.limits.clone().iter().for_each(|limit| self.unpark(limit));
    }

    /// For when the run is paused, resumed, tied to an agent, freed from one, or over.
    pub(super) fn relist_lanes(&mut self, id: i64) {
        (0..self.runs[&id].lanes.len()).for_each(|lane| self.relist_lane(id, lane));
    }

    /// Returns whether the lane is in a queue now.
    fn list_lane(&mut self, id: i64, lane: usize) -> bool {
        let live = self.live_mut(id);
        let need = live.lanes[lane].class.need.clone();
        let (key, before) = (live.lane_key(lane), live.lanes[lane].listed.take());
        match before {
            Some((queue, Some(limit))) => {
                let line = (queue, need.clone());
                let parked =
                    self.usage.get_mut(&limit).and_then(|usage| usage.parked.get_mut(&line));
                parked.map(|parked| parked.remove(&key));
            }
            Some((queue, None)) => {
                self.queue_mut(&queue).into_iter().for_each(|queue| queue.remove(&need, key))
            }
            None => {}
        }
        let live = &self.runs[&id];
        let Lane { class, jobs, .. } = &live.lanes[lane];
        if jobs.is_empty()
            || !matches!(live.run.progress().state, RunState::Running | RunState::Cancelling)
        {
            return false;
        }
        let queue = match (self.tied_to(live, class), &class.pool) {
            (Some(agent), _) => QueueId::Agent(agent.record.id.clone()),
            (None, Some(pool)) => QueueId::Pool(pool.clone()),
            (None, None) => QueueId::Server,
        };
        let full = self.full_limit(class).cloned();
        match &full {
            Some(limit) => drop(
                self.usage
                    .entry(limit.clone())
                    .or_default()
                    .parked
                    .entry((queue.clone(), need))
                    .or_default()
                    .insert(key),
            ),
            None => self.queue_mut(&queue).into_iter().for_each(|queue| queue.insert(&need, key)),
        }
        let is_queued = full.is_none();
        self.live_mut(id).lanes[lane].listed = Some((queue, full));
        is_queued
    }

    /// Also notes that the queue needs looking at.
    fn queue_mut(&mut self, queue: &QueueId) -> Option<&mut Queue> {
        match queue {
            QueueId::Server => Some(&mut self.own_queue),
            QueueId::Pool(pool) => {
                self.turn.pools.insert(pool.clone());
                self.pools.get_mut(pool).map(|pool| &mut pool.queue)
            }
            QueueId::Agent(agent) => {
                self.turn.agents.insert(agent.clone());
                self.agents.get_mut(agent).map(|agent| &mut agent.queue)
            }
        }
    }

    /// `None` for a named limit that the team has not set, which lets nothing run.
    pub(super) fn size_of(&self, limit: &Limit) -> Option<u32> {
        match limit {
            Limit::Named { team, name } => {
                let unset = self.options.single_run.then_some(u32::MAX);
                self.teams[&**team].limits.get(name).copied().or(unset)
            }
            Limit::Run { most, .. } | Limit::Items { most, .. } => Some(*most),
        }
    }

    fn is_full(&self, limit: &Limit) -> bool {
        self.usage.get(limit).map_or(0, |usage| usage.used) >= self.size_of(limit).unwrap_or(0)
    }

    pub(super) fn full_limit<'a>(&self, class: &'a LaneClass) -> Option<&'a Limit> {
        class.limits.iter().find(|limit| self.is_full(limit))
    }

    /// If the limit has room, gives each line its best parked lane. Serving that lane calls this
    /// again, so a freed place costs the same however many wait for it.
    pub(super) fn unpark(&mut self, limit: &Limit) {
        let Some(usage) = self.usage.get_mut(limit) else { return };
        usage.parked.retain(|_, lanes| !lanes.is_empty());
        let queues: Vec<_> = usage.parked.keys().cloned().collect();
        if usage.used == 0 && queues.is_empty() {
            self.usage.remove(limit);
        } else if !self.is_full(limit) {
            for queue in queues {
                while let Some(&LaneKey { run, lane, .. }) =
                    self.usage[limit].parked[&queue].first()
                    && !self.list_lane(run, lane)
                {}
            }
        }
    }

    /// The job counts against its limits from now until it is no longer under way.
    pub(super) fn take_limits(&mut self, id: i64, job: JobIndex, limits: Vec<Limit>) {
        if !limits.is_empty() {
            for limit in &limits {
                let usage = self.usage.entry(limit.clone()).or_default();
                usage.used += 1;
                *usage.holders.entry(id).or_default() += 1;
            }
            self.live_mut(id).limits_taken.insert(job, limits);
        }
    }

    pub(super) fn give_back_limits(&mut self, id: i64, job: JobIndex) {
        for limit in self.live_mut(id).limits_taken.remove(&job).unwrap_or_default() {
            if let Some(usage) = self.usage.get_mut(&limit) {
                usage.used -= 1;
                if usage.holders.get_mut(&id).is_some_and(|held| {
                    *held -= 1;
                    *held == 0
                }) {
                    usage.holders.remove(&id);
                }
            }
            self.unpark(&limit);
        }
    }
}
