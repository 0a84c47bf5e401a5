//! Draining and holding. What drains still serves the runs whose workspace it has, as they could
//! go nowhere else. A pool that is held starts nothing at all.

use millrace_flow::JobState;
use millrace_flow::graph::JobIndex;
use millrace_flow::names::suggestion;
use millrace_protocol::api::{self, Intake};

use super::Scheduler;
use super::agents::Agent;
use super::lanes::LaneClass;
use super::live_run::LiveRun;
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{AgentId, PoolKey};

fn verb(state: Intake) -> &'static str {
    match state {
        Intake::Open => "resume",
        Intake::Draining => "drain",
        Intake::Held => "hold",
    }
}

impl Scheduler {
    pub fn set_pool_intake(
        &mut self,
        scope: &Scope,
        name: &str,
        state: Intake,
    ) -> Result<api::Pool> {
        let key = self.own_pool(scope, name)?;
        let before = self.pools[&key].record.state;
        if before != state {
            self.change_pool(&key, |pool| pool.state = state);
            self.reconsider(&key, before != Intake::Open && state == Intake::Open);
            self.audit(scope.did(&format!("pool.{}", verb(state)), name));
        }
        self.pool(scope, name)
    }

    /// `agent` is an id, or a name that only one agent of the pool has.
    pub fn set_agent_intake(
        &mut self,
        scope: &Scope,
        (pool, agent): (&str, &str),
        state: Intake,
    ) -> Result<api::Pool> {
        let key = self.own_pool(scope, pool)?;
        let id = self.find_agent(&key, agent)?;
        if state == Intake::Held {
            return Err(Error::invalid(
                "only a pool can be held; an agent is `open` or `draining`",
            ));
        }
        let (record, draining) = (&mut self.agent_mut(&id).record, state == Intake::Draining);
        if std::mem::replace(&mut record.draining, draining) != draining {
            let target = format!("{} of {pool}", record.name);
            self.save_agent(&id);
            self.reconsider(&key, false);
            self.audit(scope.did(&format!("agent.{}", verb(state)), target));
        }
        self.pool(scope, pool)
    }

    fn find_agent(&self, pool: &PoolKey, name: &str) -> Result<AgentId> {
        let ids = &self.pools[pool].agents;
        let name_of = |id: &AgentId| self.agents[id].record.name.as_str();
        let mut named = ids.iter().filter(|id| name_of(id) == name);
        match (ids.get(name), named.next(), named.next()) {
            (Some(id), ..) | (None, Some(id), None) => Ok(id.clone()),
            (None, Some(_), Some(_)) => Err(Error::conflict(format!(
                "several agents are called `{name}`; give the id of one"
            ))),
            (None, None, _) => {
                Err(Error::not_found("agent", name).with(suggestion(name, ids.iter().map(name_of))))
            }
        }
    }

    /// Lists the pool's queued work anew, now that other agents may take it.
    fn reconsider(&mut self, key: &PoolKey, renew_timeouts: bool) {
        let is_here = |class: &LaneClass| class.pool.as_ref() == Some(key);
        let users =
            self.runs.values().filter(|live| live.lanes.iter().any(|it| is_here(&it.class)));
        for id in users.map(LiveRun::id).collect::<Vec<_>>() {
            self.relist_lanes(id);
            let live = &self.runs[&id];
            let lanes = live.lanes.iter().filter(|lane| renew_timeouts && is_here(&lane.class));
            let jobs = lanes.flat_map(|lane| &lane.jobs).copied();
            let timed: Vec<_> = jobs.filter(|&job| live.run.job(job).wake_at.is_some()).collect();
            for job in timed {
                self.change_run(id, |live, moment| live.run.renew_queue_timeout(job, moment.now));
            }
        }
    }

    pub(super) fn is_draining(&self, agent: &Agent) -> bool {
        agent.record.draining || self.pools[&agent.record.pool].record.state == Intake::Draining
    }

    /// The one agent that may take these jobs, if there is just one. A run on a draining agent
    /// takes all its jobs there, or those that need no files might find no agent and keep it open.
    pub(super) fn tied_to(&self, live: &LiveRun, class: &LaneClass) -> Option<&Agent> {
        let agent = self.agents.get(&live.binding(class.pool.as_ref()?)?.agent)?;
        let stays = || self.is_draining(agent) && class.need.is_met_by(&agent.record.offer);
        (class.needs_workspace || stays()).then_some(agent)
    }

    /// Whether the job is queued for a pool that was closed on purpose.
    pub(super) fn is_shut_out(&self, live: &LiveRun, job: JobIndex) -> bool {
        live.run.job(job).state == JobState::Queued
            && live.pool(job).is_some_and(|pool| self.pools[pool].record.state != Intake::Open)
    }

    pub(super) fn describe_agent(&self, id: &AgentId) -> api::Agent {
        let agent = &self.agents[id];
        let is_bound = |live: &&LiveRun| live.workspaces.bindings.iter().any(|it| it.agent == *id);
        let draining = self.is_draining(agent).then(|| {
            let mut runs: Vec<_> = self.runs.values().filter(is_bound).map(LiveRun::id).collect();
            runs.sort_unstable();
            runs
        });
        api::Agent { draining, ..agent.describe(self.now) }
    }
}
