//! What a deploy is checked against, copied so that the checks run away from the writer.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::{Project, Scheduler};
use crate::auth::Scope;
use crate::records::{PoolKey, ScheduleRecord};

pub struct Surroundings {
    /// Every team's, by team and name.
    pub projects: HashMap<(String, String), Arc<Project>>,
    pub default_pool: Option<String>,
    /// For each name asked about: the pool and its connected slots, or why there is none.
    pub pools: BTreeMap<String, Result<(String, u32), String>>,
    /// Those of them that the project may not use, and why.
    pub forbidden_pools: BTreeMap<String, String>,
    pub limits: BTreeMap<String, u32>,
    pub connections: BTreeSet<String>,
    pub can_send_mail: bool,
    pub secrets: BTreeSet<String>,
    pub vars: BTreeSet<String>,
    /// Those of the project that were made over REST.
    pub schedules: Vec<ScheduleRecord>,
}

impl Scheduler {
    /// `None` where a project is deployed only for one run, so that nothing surrounds it.
    pub fn surroundings(
        &self,
        scope: &Scope,
        project: &str,
        pools: &BTreeSet<String>,
    ) -> Option<Surroundings> {
        let team = self.teams.get(scope.team()).filter(|_| !self.options.single_run)?;
        let projects = self.teams.iter().flat_map(|(owner, team)| {
            team.projects.iter().map(|(name, it)| ((owner.clone(), name.clone()), it.clone()))
        });
        let default_pool = team.record.default_pool.clone();
        let forbidden_pools = pools.iter().filter_map(|name| {
            let key = self.find_pool(scope.team(), name);
            let key = key.unwrap_or_else(|_| PoolKey::named_by(scope.team(), name));
            let refusal = self.check_project_pool(scope.team(), project, &key).err()?;
            Some((name.clone(), refusal.detail))
        });
        let forbidden_pools = forbidden_pools.collect();
        let pools = pools.iter().chain(&default_pool).map(|name| {
            let pool = self.find_pool(scope.team(), name).and_then(|_| self.pool(scope, name));
            (name.clone(), pool.map(|it| (it.name, it.slots)).map_err(|refusal| refusal.detail))
        });
        Some(Surroundings {
            projects: projects.collect(),
            pools: pools.collect(),
            forbidden_pools,
            default_pool,
            limits: team.limits.clone(),
            connections: team.connections.keys().cloned().collect(),
            can_send_mail: self.mail_server(scope.team()).is_ok(),
            secrets: team.secrets.keys().cloned().collect(),
            vars: team.vars.keys().cloned().collect(),
            schedules: self.managed_schedules(scope, project),
        })
    }
}
