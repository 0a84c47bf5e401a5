//! An admin's list of the pools that a project may use. A project with no list may use them all.

use std::collections::BTreeSet;

use millrace_protocol::api::ProjectPools;

use super::Scheduler;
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
