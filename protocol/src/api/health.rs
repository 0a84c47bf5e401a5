//! What `/readyz` says.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Each part is `ok`, or else says what is wrong with it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Readiness {
    pub role: ServerRole,
    pub database: String,
    pub leader: String,
    pub storage: String,
    pub disk: String,
    /// The release of the server that answered, which may not be the leader's.
    pub version: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServerRole {
    Leader,
    Standby,
}

impl Readiness {
    pub const OK: &str = "ok";

    /// Why it is not ready. Jobs run on without storage, and no other server would do better.
    pub fn faults(&self) -> Vec<String> {
        let Self { database, leader, disk, .. } = self;
        let parts = [("database", database), ("leader", leader), ("disk", disk)];
        let faulty = parts.into_iter().filter(|(_, state)| *state != Self::OK);
        faulty.map(|(part, state)| format!("{part}: {state}")).collect()
    }
}
