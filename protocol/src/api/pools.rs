//! Pools and their agents.

use millrace_flow::context::Secret;
use millrace_flow::words;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::offer::{Load, Offer};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPool {
    pub name: String,
    /// Other names for it, such as the numeric id of the Azkaban executor that it replaces.
    #[serde(default)]
    pub aliases: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JoinToken {
    /// The pool's name.
    pub name: String,
    #[schema(value_type = String)]
    pub join_token: Secret,
    /// Agents that have joined by then stay.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: jiff::Timestamp,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJoinToken {
    /// A duration; `30d` by default.
    pub expires_in: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Pool {
    /// As this team's flows name it: `owner/pool` for one that another team granted.
    pub name: String,
    pub aliases: Vec<String>,
    /// The teams that may use it. Shown only to its owner, as are `agents`.
    pub grants: Vec<String>,
    /// The operator has shared it with every team, present and future.
    pub everyone: bool,
    pub state: Intake,
    pub agents: Vec<Agent>,
    /// The slots of its connected agents, and how many are in use.
    pub slots: u32,
    pub busy: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Agent {
    pub id: String,
    pub name: String,
    pub connected: bool,
    pub slots: u32,
    pub busy: u32,
    pub load: Load,
    /// Why it takes no new work, by its own account.
    pub pressure: Option<String>,
    pub offer: Offer,
    /// While it or its pool drains: the live runs whose workspace it has, and so will still serve.
    pub draining: Option<Vec<i64>>,
}

words! {
    /// What work a pool or an agent takes.
    Intake {
        Open = "open",
        /// Only the jobs of runs whose workspace is there already.
        Draining = "draining",
        /// None, and `queue_timeout` does not count. For pools only.
        Held = "held",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct IntakeChange {
    pub state: Intake,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProjectPools {
    pub pools: Vec<String>,
}

/// The only pools that a project may use.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ProjectPools {
    pub project: String,
    pub pools: Vec<String>,
}
