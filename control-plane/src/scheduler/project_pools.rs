//! An admin's list of the pools that a project may use. A project with no list may use them all.

use std::collections::BTreeSet;

use millrace_flow::Flow;
use millrace_protocol::api::{ProjectPools, Role};

use super::{Project, Scheduler};
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{PoolKey, Setting};

pub(super) fn names(team: &str, pools: &BTreeSet<PoolKey>) -> Vec<String> {
    pools.iter().map(|pool| pool.as_named_by(team)).collect()
}

impl Scheduler {
    /// The project need not exist yet, and its list outlives it.
    pub fn set_project_pools(
        &mut self,
        scope: &Scope,
        project: &str,
        pools: &[String],
    ) -> Result<()> {
        let pools = pools.iter().map(|name| self.find_pool(scope.team(), name));
        let pools = pools.collect::<Result<_>>()?;
        let target = format!("{project} to [{}]", names(scope.team(), &pools).join(", "));
        self.save_setting(scope, project, Setting::ProjectPools(pools));
        self.audit(scope.did("project_pools.set", target));
        Ok(())
    }

    pub fn project_pools(&self, scope: &Scope) -> Vec<ProjectPools> {
        let lists = self.teams[scope.team()].project_pools.iter();
        let lists = lists.map(|(project, pools)| ProjectPools {
            project: project.clone(),
            pools: names(scope.team(), pools),
        });
        lists.collect()
    }

    /// A pool's owner gets the secrets of the jobs that run there, and any team can grant a pool
    /// unasked. So one who may not read secrets chooses only among pools that others have chosen.
    pub(super) fn check_pool_choice(
        &self,
        scope: &Scope,
        project: &Project,
        flow: &Flow,
        chosen: Option<&str>,
    ) -> Result<()> {
        let Some(name) = chosen else { return Ok(()) };
        let Err(refusal) = scope.require(Role::Developer) else { return Ok(()) };
        let (team, key) = (&self.teams[scope.team()], self.find_pool(scope.team(), name)?);
        let is_named = |name: &String| self.find_pool(scope.team(), name).is_ok_and(|it| it == key);
        let listed = team.project_pools.get(&project.record.project.name);
        let is_trusted = &*key.team == scope.team()
            || self.pools[&key].record.everyone
            || flow.pool.iter().chain(&team.record.default_pool).any(is_named)
            || listed.is_some_and(|pools| pools.contains(&key));
        is_trusted.then_some(()).ok_or_else(|| {
            refusal.with(format!(
                ": pool `{name}` is another team's, which would get the jobs' secrets; an admin \
                 can list it among the project's pools with `millrace pool restrict`"
            ))
        })
    }

    pub(super) fn check_project_pool(
        &self,
        team: &str,
        project: &str,
        pool: &PoolKey,
    ) -> Result<()> {
        let allowed = self.teams[team].project_pools.get(project);
        let Some(allowed) = allowed.filter(|allowed| !allowed.contains(pool)) else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "project `{project}` may not use pool `{}`: an admin has limited it to [{}]",
            pool.as_named_by(team),
            names(team, allowed).join(", ")
        )))
    }
}
