//! Opening and closing pools, and who may use them beyond grants.

use reqwest::Method;

use super::{Result, TeamClient};
use crate::api::{Intake, IntakeChange, NewProjectPools, Pool, ProjectPools};

impl TeamClient {
    /// Sets the state of a pool, or of one agent of it, given by id or name.
    pub async fn set_intake(&self, pool: &str, agent: Option<&str>, state: Intake) -> Result<Pool> {
        let path: &[&str] = match agent {
            Some(agent) => &["pools", pool, "agents", agent, "state"],
            None => &["pools", pool, "state"],
        };
        self.call(Method::PUT, path).body(&IntakeChange { state }).repeatable().json().await
    }

    /// For the operator.
    pub async fn share_pool_with_everyone(&self, pool: &str, shared: bool) -> Result<()> {
        let method = if shared { Method::PUT } else { Method::DELETE };
        self.call(method, &["pools", pool, "everyone"]).repeatable().done().await
    }

    pub async fn project_pools(&self) -> Result<Vec<ProjectPools>> {
        self.get(&["project-pools"]).all().await
    }

    /// `None` lets the project use every pool that the team may.
    pub async fn set_project_pools(&self, project: &str, pools: Option<Vec<String>>) -> Result<()> {
        let path = ["project-pools", project];
        match pools {
            Some(pools) => self.call(Method::PUT, &path).body(&NewProjectPools { pools }),
            None => self.call(Method::DELETE, &path),
        }
        .done()
        .await
    }
}
