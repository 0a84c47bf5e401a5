//! Pools, who may use them, and which one a name means.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use millrace_flow::names::suggestion;
use millrace_protocol::api;

use super::Scheduler;
use super::agents::Rank;
use super::queue::Queue;
use super::share::Share;
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{AgentId, PoolKey, PoolRecord};

pub(super) struct Pool {
    pub record: PoolRecord,
    pub agents: BTreeSet<AgentId>,
    /// Agents that are waiting for work, the least loaded first.
    pub listening: BTreeSet<(Rank, AgentId)>,
    /// Work that any of its agents can take.
    pub queue: Queue,
    /// By team.
    pub shares: HashMap<Arc<str>, Share>,
}

impl Pool {
    pub fn new(record: PoolRecord) -> Self {
        let (agents, listening, queue, shares) = Default::default();
        Self { record, agents, listening, queue, shares }
    }

    pub fn admits(&self, team: &str) -> bool {
        &*self.record.key.team == team || self.record.everyone || self.record.grants.contains(team)
    }

    pub fn answers_to(&self, name: &str) -> bool {
        &*self.record.key.name == name || self.record.aliases.iter().any(|alias| alias == name)
    }
}

impl Scheduler {
    /// A pool outlives its agents and the live runs that use it.
    pub(super) fn pool_mut(&mut self, key: &PoolKey) -> &mut Pool {
        self.pools.get_mut(key).expect("the pool exists")
    }

    fn pools_of(&self, owner: &str) -> impl Iterator<Item = &Pool> {
        let from_first = self.pools.range(PoolKey::new(owner, "")..).map(|(_, pool)| pool);
        from_first.take_while(move |pool| &*pool.record.key.team == owner)
    }

    /// The pool that `team` means by `name`. One that it may not use is one that does not exist.
    pub(super) fn find_pool(&self, team: &str, name: &str) -> Result<PoolKey> {
        let name = self.options.only_pool.as_deref().unwrap_or(name);
        let (owner, short) = name.split_once('/').unwrap_or((team, name));
        millrace_flow::names::check("pool", short).map_err(Error::invalid)?;
        match self.pools_of(owner).find(|pool| pool.answers_to(short) && pool.admits(team)) {
            Some(pool) => Ok(pool.record.key.clone()),
            None if owner != team => Err(Error::invalid(format!(
                "team `{team}` has not been granted a pool `{name}`; ask an admin of `{owner}` to grant it"
            ))),
            None => {
                let usable = self.pools.values().filter(|pool| pool.admits(team));
                let names: Vec<_> = usable.map(|pool| pool.record.key.as_named_by(team)).collect();
                let mut hint = suggestion(name, names.iter().map(String::as_str));
                if hint.is_empty() {
                    hint = format!("; an admin can make it with `millrace pool create {name}`");
                }
                Err(Error::invalid(format!("team `{team}` has no pool `{name}`{hint}")))
            }
        }
    }

    pub(super) fn own_pool(&self, scope: &Scope, name: &str) -> Result<PoolKey> {
        let key = PoolKey::new(scope.team(), name);
        let hint =
            if name.contains('/') { " of this team's; only its owner can change it" } else { "" };
        let unknown = || Error::not_found("pool", name).with(hint);
        self.pools.contains_key(&key).then_some(key).ok_or_else(unknown)
    }

    pub fn create_pool(
        &mut self,
        scope: &Scope,
        pool: &api::NewPool,
        join_token: &str,
    ) -> Result<()> {
        for name in pool.aliases.iter().chain([&pool.name]) {
            if self.pools_of(scope.team()).any(|other| other.answers_to(name)) {
                return Err(Error::conflict(format!(
                    "the team already has a pool called `{name}`"
                )));
            }
        }
        let record = PoolRecord::new(PoolKey::new(scope.team(), &pool.name), join_token);
        let record = PoolRecord { aliases: pool.aliases.clone(), ..record };
        self.batch().put_pool(&record);
        self.pools.insert(record.key.clone(), Pool::new(record));
        self.audit(scope.did("pool.create", &pool.name));
        Ok(())
    }

    pub(super) fn change_pool(&mut self, key: &PoolKey, change: impl FnOnce(&mut PoolRecord)) {
        change(&mut self.pool_mut(key).record);
        self.turn.outcome.batch.put_pool(&self.pools[key].record);
    }

    pub fn replace_join_token(
        &mut self,
        scope: &Scope,
        name: &str,
        join_token: &str,
    ) -> Result<()> {
        self.change_pool(&self.own_pool(scope, name)?, |pool| {
            pool.join_token = join_token.to_owned()
        });
        self.audit(scope.did("pool.join_token", name));
        Ok(())
    }

    /// Jobs that are queued when a grant is taken back fail as they reach an agent.
    pub fn grant_pool(
        &mut self,
        scope: &Scope,
        name: &str,
        other: &str,
        granted: bool,
    ) -> Result<()> {
        let key = self.own_pool(scope, name)?;
        self.other_team(scope, other)?;
        self.change_pool(&key, |pool| {
            pool.grants.retain(|team| team != other);
            pool.grants.extend(granted.then(|| other.to_owned()));
        });
        let action = if granted { "pool.grant" } else { "pool.revoke" };
        self.audit(scope.did(action, format!("{name} for {other}")));
        Ok(())
    }

    /// The caller must be the operator. Grants to single teams are kept apart from this.
    pub fn share_pool_with_everyone(
        &mut self,
        scope: &Scope,
        name: &str,
        shared: bool,
    ) -> Result<()> {
        self.change_pool(&self.own_pool(scope, name)?, |pool| pool.everyone = shared);
        let action = if shared { "pool.grant" } else { "pool.revoke" };
        self.audit(scope.did(action, format!("{name} for every team")));
        Ok(())
    }

    pub fn remove_pool(&mut self, scope: &Scope, name: &str) -> Result<()> {
        let key = self.own_pool(scope, name)?;
        let users = self
            .runs
            .values()
            .filter(|live| live.record.pins.pools().any(|pool| *pool == key))
            .count();
        if users > 0 {
            return Err(Error::conflict(format!(
                "{users} live runs use pool `{name}`; wait for them or cancel them"
            )));
        }
        for agent in self.pools.remove(&key).into_iter().flat_map(|pool| pool.agents) {
            self.agents.remove(&agent);
            self.batch().remove_agent(&agent);
        }
        self.batch().remove_pool(&key);
        self.audit(scope.did("pool.delete", name));
        Ok(())
    }

    /// The team's own pools and those granted to it, by name.
    pub fn pools(&self, scope: &Scope) -> Vec<api::Pool> {
        let usable = self.pools.values().filter(|pool| pool.admits(scope.team()));
        let mut pools: Vec<_> = usable.map(|pool| self.describe_pool(scope.team(), pool)).collect();
        pools.sort_by(|a, b| a.name.cmp(&b.name));
        pools
    }

    pub fn pool(&self, scope: &Scope, name: &str) -> Result<api::Pool> {
        let key = self.find_pool(scope.team(), name).map_err(|_| Error::not_found("pool", name))?;
        Ok(self.describe_pool(scope.team(), &self.pools[&key]))
    }

    fn describe_pool(&self, team: &str, pool: &Pool) -> api::Pool {
        let agents: Vec<_> = pool.agents.iter().map(|id| self.describe_agent(id)).collect();
        let is_owner = &*pool.record.key.team == team;
        api::Pool {
            name: pool.record.key.as_named_by(team),
            aliases: pool.record.aliases.clone(),
            grants: pool.record.grants.iter().filter(|_| is_owner).cloned().collect(),
            everyone: pool.record.everyone,
            state: pool.record.state,
            slots: agents.iter().filter(|agent| agent.connected).map(|agent| agent.slots).sum(),
            busy: agents.iter().map(|agent| agent.busy).sum(),
            agents: if is_owner { agents } else { Vec::new() },
        }
    }
}
