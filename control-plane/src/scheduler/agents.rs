//! Agents: joining, what each one holds, and what happens when one goes silent or is removed.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::graph::JobIndex;
use millrace_flow::run::Outcome;
use millrace_protocol::agent::{AssignmentId, Release, SyncReply};
use millrace_protocol::api;
use millrace_protocol::offer::{Load, Offer};
use tokio::sync::oneshot;

use super::queue::Queue;
use super::{Scheduler, Timer};
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{AgentId, AgentRecord, PoolKey};

/// How long an agent counts as connected between an answer and its next call.
const BETWEEN_CALLS: SignedDuration = SignedDuration::from_secs(3);
/// How often in the allowed silence an agent is looked at. A late look shows that we were away.
const LOOKS_A_LEASE: i32 = 4;

/// How loaded an agent is, then its free slots. The lowest is the first to be given work.
pub(super) type Rank = (u32, Reverse<u32>);

pub(super) struct Agent {
    pub record: AgentRecord,
    pub slots: u32,
    pub load: Load,
    pub pressure: Option<String>,
    pub assigned: BTreeSet<AssignmentId>,
    /// Slots taken by work that is no longer assigned to it.
    pub other_work: u32,
    /// Work that needs a workspace which is on this agent.
    pub queue: Queue,
    pub released: Vec<Release>,
    /// The sync that is waiting for an answer.
    pub call: Option<Call>,
    pub sequence: u64,
    pub heard_at: Option<Timestamp>,
    pub answered_at: Option<Timestamp>,
    /// Its entry in its pool's `listening`.
    listed_with: Option<Rank>,
    /// When its silence is next looked at.
    look_at: Option<Timestamp>,
    /// Until then we could not have heard it.
    excused_until: Timestamp,
}

pub(super) struct Call {
    pub answer: oneshot::Sender<SyncReply>,
    pub at_once: bool,
    pub start: Vec<AssignmentId>,
    pub stopping: HashSet<AssignmentId>,
    /// Abandoned assignments that it still holds.
    pub unwanted: Vec<AssignmentId>,
    pub unknown: Vec<AssignmentId>,
}

impl Agent {
    fn is_waiting(&self) -> bool {
        self.call.as_ref().is_some_and(|call| !call.answer.is_closed())
    }

    pub fn is_connected(&self, now: Timestamp) -> bool {
        let recently =
            |at: Option<Timestamp>| at.is_some_and(|at| now.duration_since(at) < BETWEEN_CALLS);
        self.is_waiting() || (self.call.is_none() && recently(self.answered_at))
    }

    /// How many more assignments it can be handed right now.
    pub fn room(&self) -> u32 {
        let free = self.slots.saturating_sub(self.assigned.len() as u32 + self.other_work);
        if self.is_waiting() { free } else { 0 }
    }

    /// Slots count double, as a job that has just begun does not show in the load yet.
    pub fn rank(&self) -> Option<Rank> {
        let room = Some(self.room()).filter(|room| *room > 0)?;
        let in_use = u64::from(self.slots - room) * 100 / u64::from(self.slots);
        Some((2 * in_use as u32 + self.load.percent(), Reverse(room)))
    }

    pub fn describe(&self, now: Timestamp) -> api::Agent {
        api::Agent {
            id: self.record.id.to_string(),
            name: self.record.name.clone(),
            connected: self.is_connected(now),
            slots: self.slots,
            busy: self.assigned.len() as u32,
            load: self.load,
            pressure: self.pressure.clone(),
            offer: self.record.offer.clone(),
            draining: None,
        }
    }
}

impl Scheduler {
    /// An agent outlives its assignments.
    pub(super) fn agent_mut(&mut self, id: &AgentId) -> &mut Agent {
        self.agents.get_mut(id).expect("the agent exists")
    }

    pub(super) fn keep_agent(&mut self, record: AgentRecord) {
        let id = record.id.clone();
        self.pool_mut(&record.pool).agents.insert(id.clone());
        if !record.strays.is_empty() {
            self.agents_with_strays.insert(id.clone());
        }
        let agent = Agent {
            record,
            slots: 0,
            load: Load::default(),
            pressure: None,
            assigned: BTreeSet::new(),
            other_work: 0,
            queue: Queue::default(),
            released: Vec::new(),
            call: None,
            sequence: 0,
            heard_at: None,
            answered_at: None,
            listed_with: None,
            look_at: None,
            excused_until: Timestamp::MIN,
        };
        self.agents.insert(id, agent);
    }

    /// Returns whether the agent is new.
    pub fn join(
        &mut self,
        pool: &PoolKey,
        join_token: &str,
        id: &AgentId,
        name: &str,
    ) -> Result<bool> {
        if self.pools.get(pool).is_none_or(|pool| pool.record.join_token != join_token) {
            return Err(Error::unauthorized(
                "the join token was replaced, or its pool was deleted",
            ));
        }
        let is_new = !self.agents.contains_key(id);
        if is_new {
            let record = AgentRecord {
                id: id.clone(),
                name: name.to_owned(),
                pool: pool.clone(),
                session: None,
                abandoned: BTreeSet::new(),
                stop_kits: Vec::new(),
                offer: Offer::default(),
                draining: false,
                restored: false,
                strays: BTreeSet::new(),
            };
            self.batch().put_agent(&record);
            self.keep_agent(record);
        }
        Ok(is_new)
    }

    /// Its credential stops working at once, and its jobs fail although they may still be running.
    pub fn remove_agent(&mut self, scope: &Scope, pool: &str, id: &str) -> Result<()> {
        let pool = self.own_pool(scope, pool)?;
        let id = self.pools[&pool]
            .agents
            .get(id)
            .cloned()
            .ok_or_else(|| Error::not_found("agent", id))?;
        let name = self.agents[&id].record.name.clone();
        for assignment in self.agents[&id].assigned.clone() {
            let reason =
                format!("its agent `{name}` was removed; the job may still be running there");
            self.end_assignment(
                &id,
                assignment,
                Outcome::Failed { reason, retryable: false, exit_code: None },
            );
        }
        self.absorb();
        self.agent_mut(&id).call = None;
        self.relist(&id);
        self.pool_mut(&pool).agents.remove(&id);
        self.agents.remove(&id);
        let bound = self
            .runs
            .values()
            .filter(|live| live.binding(&pool).is_some_and(|binding| binding.agent == id));
        for run in bound.map(|live| live.id()).collect::<Vec<_>>() {
            self.unbind_if_unused(run, &pool);
        }
        self.batch().remove_agent(&id);
        self.audit(scope.did("agent.remove", format!("{name} of {}", pool.name)));
        Ok(())
    }

    /// Keeps the agent's entry in its pool's `listening` true.
    pub(super) fn relist(&mut self, id: &AgentId) {
        let Some(agent) = self.agents.get_mut(id) else { return };
        let rank = agent.rank();
        let before = std::mem::replace(&mut agent.listed_with, rank);
        if let Some(pool) = self.pools.get_mut(&agent.record.pool).filter(|_| before != rank) {
            before.map(|before| pool.listening.remove(&(before, id.clone())));
            pool.listening.extend(rank.map(|rank| (rank, id.clone())));
        }
    }

    pub(super) fn hold(&mut self, id: &AgentId, assignment: AssignmentId, team: &Arc<str>) {
        let agent = self.agent_mut(id);
        agent.assigned.insert(assignment);
        let pool = agent.record.pool.clone();
        self.count_running(&pool, team, 1);
        self.watch_for_silence(id);
    }

    fn let_go(&mut self, id: &AgentId, assignment: AssignmentId) {
        let agent = self.agent_mut(id);
        agent.assigned.remove(&assignment);
        let (pool, team) = (agent.record.pool.clone(), self.runs[&assignment.run].team.clone());
        self.count_running(&pool, &team, -1);
        self.turn.agents.insert(id.clone());
    }

    pub(super) fn end_assignment(
        &mut self,
        id: &AgentId,
        assignment: AssignmentId,
        outcome: Outcome,
    ) {
        self.let_go(id, assignment);
        self.change_run(assignment.run, |live, moment| {
            live.run.finish(assignment.job as JobIndex, outcome, moment)
        });
    }

    pub(super) fn save_agent(&mut self, id: &AgentId) {
        self.turn.unsaved_agents.insert(id.clone());
    }

    pub(super) fn save_agents(&mut self) {
        for agent in self.turn.unsaved_agents.iter().filter_map(|id| self.agents.get(id)) {
            self.turn.outcome.batch.put_agent(&agent.record);
        }
    }

    /// Until when the agent's last session may still be alive without our having heard from it.
    pub(super) fn lease_end(&self, agent: &Agent) -> Timestamp {
        let listening_since = self.awake_since.max(agent.excused_until);
        agent.heard_at.map_or(listening_since, |heard| heard.max(listening_since))
            + self.options.lost_after
    }

    pub(super) fn watch_for_silence(&mut self, id: &AgentId) {
        let agent = &self.agents[id];
        if !agent.assigned.is_empty() && agent.look_at.is_none() {
            let at = self.lease_end(agent).min(self.now + self.options.lost_after / LOOKS_A_LEASE);
            self.agent_mut(id).look_at = Some(at);
            self.set_timer(at, Timer::Silence(id.clone()));
        }
    }

    pub(super) fn check_silence(&mut self, id: &AgentId) {
        let Some(agent) = self.agents.get_mut(id) else { return };
        let Some(due) = agent.look_at.take() else { return };
        // The process was frozen, a commit hung or the clock jumped.
        if self.now.duration_since(due) > self.options.lost_after / (2 * LOOKS_A_LEASE) {
            agent.excused_until = self.now;
        }
        let agent = &self.agents[id];
        if self.lease_end(agent) > self.now {
            return self.watch_for_silence(id);
        }
        let reason = format!(
            "agent `{}` has gone silent; the job may still be running there",
            agent.record.name
        );
        let (pool, assigned) = (agent.record.pool.clone(), agent.assigned.clone());
        let given_up: BTreeSet<i64> = assigned
            .into_iter()
            .filter(|&assignment| self.lose(id, assignment, &reason))
            .map(|assignment| assignment.run)
            .collect();
        for run in given_up {
            if !self.agents[id].assigned.iter().any(|assignment| assignment.run == run) {
                self.unbind_if_unused(run, &pool);
            }
        }
    }

    /// Marks a job lost. Returns whether its `on_lost` gave the attempt up.
    pub(super) fn lose(&mut self, id: &AgentId, assignment: AssignmentId, reason: &str) -> bool {
        let job = assignment.job as JobIndex;
        self.note_loss(id, assignment.run, job, reason);
        self.note_incident(assignment, reason.to_owned());
        let kit = self.stop_kit(assignment);
        let given_up = self.change_run(assignment.run, |live, moment| {
            live.run.lose(job, reason.to_owned(), moment)
        });
        if given_up == Some(true) {
            self.let_go(id, assignment);
            self.abandon(id, assignment, kit);
        }
        given_up == Some(true)
    }
}
