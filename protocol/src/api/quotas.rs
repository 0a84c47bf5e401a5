//! What a team may use, and what it has used.

use std::fmt;
use std::num::NonZeroU32;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// One that is left out is unlimited.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quotas {
    /// Jobs that hold a slot, in all pools together. Further ones wait.
    pub running_jobs: Option<u32>,
    /// Runs of which no job has begun. Further ones are refused.
    pub queued_runs: Option<u32>,
    /// An upload that would pass it is refused.
    pub storage_bytes: Option<u64>,
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub requests_per_minute: Option<NonZeroU32>,
}

impl Quotas {
    pub fn by_name(&self) -> [(&'static str, Option<u64>); 4] {
        [
            ("running_jobs", self.running_jobs.map(u64::from)),
            ("queued_runs", self.queued_runs.map(u64::from)),
            ("storage_bytes", self.storage_bytes),
            ("requests_per_minute", self.requests_per_minute.map(|rate| rate.get().into())),
        ]
    }
}

impl fmt::Display for Quotas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = self.by_name().into_iter();
        let set: Vec<_> =
            set.filter_map(|(name, most)| Some(format!("{name} {}", most?))).collect();
        if set.is_empty() { f.write_str("unlimited") } else { f.write_str(&set.join(", ")) }
    }
}

/// A team's quotas, and what counts against them now.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct QuotaStatus {
    pub quotas: Quotas,
    pub running_jobs: u32,
    pub queued_runs: u32,
    pub storage_bytes: u64,
}

/// Days in UTC, both included.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsagePeriod {
    /// By default, the period has 30 days.
    #[param(value_type = Option<String>, format = Date)]
    pub start: Option<Date>,
    /// Today by default.
    #[param(value_type = Option<String>, format = Date)]
    pub end: Option<Date>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub team: String,
    #[schema(value_type = String, format = Date)]
    pub start: Date,
    #[schema(value_type = String, format = Date)]
    pub end: Date,
    /// By day, then pool.
    pub days: Vec<DayUsage>,
    /// As it is now.
    pub storage: StorageUsage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DayUsage {
    #[schema(value_type = String, format = Date)]
    pub day: Date,
    /// Absent for runs that need no agent.
    pub pool: Option<String>,
    pub slot_seconds: f64,
    /// Runs made. One that uses several pools counts in one of them.
    pub runs: u64,
    /// Attempts given to agents.
    pub jobs: u64,
}

/// In bytes.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct StorageUsage {
    /// Every version that was deployed.
    pub projects: u64,
    pub plugins: u64,
    /// Those uploaded, and those that jobs left.
    pub artifacts: u64,
    pub logs: u64,
}

impl StorageUsage {
    pub fn total(&self) -> u64 {
        self.projects + self.plugins + self.artifacts + self.logs
    }
}
