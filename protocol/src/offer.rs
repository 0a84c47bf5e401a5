//! What an agent says of its host: which work it will take, and how loaded it is.

use std::collections::BTreeSet;

use millrace_flow::names;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most names in each list of an offer.
const MOST_NAMES: usize = 10_000;

/// It narrows what the agent's pool allows, and never widens it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Offer {
    /// A job goes only to an agent that has every label it asks for.
    pub labels: BTreeSet<String>,
    /// The teams that it serves. Absent, it serves all whom the pool admits.
    pub teams: Option<BTreeSet<String>>,
    /// The teams besides the pool's owner that have a Unix user here, and so may run job types
    /// that use the host's programs, files or network.
    pub host_teams: BTreeSet<String>,
    /// Its release of Millrace, for whoever upgrades a pool.
    pub version: String,
}

impl Offer {
    pub fn serves(&self, team: &str) -> bool {
        self.teams.as_ref().is_none_or(|teams| teams.contains(team))
    }

    pub fn check(&self) -> Result<(), String> {
        if self.version.len() > 64 || !self.version.chars().all(|it| it.is_ascii_graphic()) {
            return Err("an agent's version is at most 64 printable characters".into());
        }
        let teams = self.teams.iter().chain([&self.host_teams]).map(|teams| ("team", teams));
        for (what, list) in teams.chain([("label", &self.labels)]) {
            if list.len() > MOST_NAMES {
                return Err(format!("an agent may name at most {MOST_NAMES} {what}s"));
            }
            list.iter().try_for_each(|name| names::check(what, name))?;
        }
        Ok(())
    }
}

/// Of the host, or of the agent's control group where that is the tighter bound.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Load {
    /// In bytes; 0 if it is not known.
    pub memory: u64,
    /// Counts caches that the kernel can drop.
    pub free_memory: u64,
    /// How busy all cores were over the last seconds, from 0 to 100.
    pub cpu_percent: u8,
}

impl Load {
    /// The mean of the memory and the CPU in use, from 0 to 100.
    pub fn percent(&self) -> u32 {
        let used = u128::from(self.memory.saturating_sub(self.free_memory));
        let memory = (used * 100).checked_div(self.memory.into()).unwrap_or(0) as u32;
        (memory + u32::from(self.cpu_percent.min(100))) / 2
    }
}
