//! All that the scheduler keeps in memory, read at start-up and after a failed commit.

use millrace_flow::graph::JobIndex;
use millrace_protocol::api;
use sqlx::{AssertSqlSafe, Row};

use super::statement::{Statement, places, sql};
use super::{Store, StoredRun, record};
use crate::backfill::Plan;
use crate::records::{
    AgentRecord, ArtifactRecord, JobRow, PluginRecord, PoolRecord, ScheduleRecord, SettingRecord,
    VersionRecord,
};

#[derive(Debug, Default)]
pub struct Snapshot {
    pub teams: Vec<api::Team>,
    pub pools: Vec<PoolRecord>,
    pub agents: Vec<AgentRecord>,
    pub settings: Vec<SettingRecord>,
    pub artifacts: Vec<ArtifactRecord>,
    pub plugins: Vec<PluginRecord>,
    /// The owner, the plugin, and the team that may use it.
    pub plugin_shares: Vec<(String, String, String)>,
    pub projects: Vec<VersionRecord>,
    pub schedules: Vec<ScheduleRecord>,
    pub live_runs: LiveRuns,
    pub last_run: i64,
    pub last_alert: i64,
    pub last_schedule: i64,
    pub live_backfills: Vec<Plan>,
    pub last_backfill: i64,
    /// Those that no scheduler has acted on.
    pub restores: Vec<crate::records::RestoreRecord>,
}

pub type LiveRuns = Vec<(StoredRun, Vec<(JobIndex, JobRow)>)>;

/// How many runs have their jobs read in one query.
const RUNS_AT_ONCE: usize = 100;

impl Store {
    async fn live_runs(&self) -> sqlx::Result<LiveRuns> {
        let live = "r.state IN ('queued', 'running', 'paused', 'cancelling') ORDER BY r.id + 0";
        let runs = self.select_runs(live, []).await?;
        let mut runs: LiveRuns = runs.into_iter().map(|run| (run, Vec::new())).collect();
        for runs in runs.chunks_mut(RUNS_AT_ONCE) {
            // Always as many, so that one prepared statement serves.
            let ids = runs.iter().map(|(run, _)| run.id()).cycle().take(RUNS_AT_ONCE);
            let mut args = Vec::new();
            let text = format!(
                "SELECT run_id, position, record FROM jobs WHERE run_id IN ({}) ORDER BY 1, 2",
                places(&mut args, ids)
            );
            for row in self.rows(Statement::new(AssertSqlSafe(text), args)).await? {
                let (id, job) = (row.try_get::<i64, _>(0)?, row.try_get::<i64, _>(1)? as JobIndex);
                let place = runs.partition_point(|(run, _)| run.id() < id);
                runs[place].1.push((job, record(&row, 2)?));
            }
        }
        Ok(runs)
    }

    /// Consistent only because the caller is the one writer, and is not writing.
    pub async fn snapshot(&self) -> sqlx::Result<Snapshot> {
        let live_runs = self.live_runs().await?;
        let shares = self.rows(sql!("SELECT team, name, other FROM plugin_shares")).await?;
        let shares =
            shares.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?)));
        let last_run = "SELECT max(id) FROM \
                        (SELECT max(id) AS id FROM runs UNION ALL SELECT id FROM run_floor) AS ids";
        Ok(Snapshot {
            plugin_shares: shares.collect::<sqlx::Result<_>>()?,
            teams: self.all(sql!("SELECT record FROM teams")).await?,
            pools: self.all_pools().await?,
            agents: self.all(sql!("SELECT record FROM agents")).await?,
            settings: self.all(sql!("SELECT record FROM settings")).await?,
            artifacts: self.all(sql!("SELECT record FROM artifacts")).await?,
            plugins: self.all(sql!("SELECT record FROM plugins")).await?,
            projects: self.all_projects().await?,
            schedules: self.all(sql!("SELECT record FROM schedules WHERE removed = 0")).await?,
            last_alert: self.number(sql!("SELECT coalesce(max(id), 0) FROM alerts")).await?,
            last_run: self.number(sql!(last_run)).await?,
            restores: self.all(sql!("SELECT record FROM restores WHERE settled = 0")).await?,
            last_schedule: self.number(sql!("SELECT coalesce(max(id), 0) FROM schedules")).await?,
            live_backfills: self.live_backfills().await?,
            last_backfill: self.number(sql!("SELECT coalesce(max(id), 0) FROM backfills")).await?,
            live_runs,
        })
    }
}
