//! Reads of runs. Jobs and attempts are reached only through a run that was found in its team.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use millrace_flow::graph::JobIndex;
use millrace_flow::links::FlowId;
use millrace_protocol::api;
use sqlx::{AssertSqlSafe, Row};

use super::statement::{Arg, Statement, row, sql};
use super::{Store, Window, record};
use crate::auth::Scope;
use crate::records::{JobRow, ProgressRecord, RunRecord};

const RUNS: &str = "SELECT r.record, p.record FROM runs r JOIN run_progress p ON p.run_id = r.id";

#[derive(Debug, Clone)]
pub struct StoredRun {
    pub record: Arc<RunRecord>,
    pub status: ProgressRecord,
}

impl StoredRun {
    pub fn id(&self) -> i64 {
        self.record.facts.id
    }

    pub fn has_ended(&self) -> bool {
        self.status.progress.state.is_final()
    }
}

impl Store {
    pub(super) async fn select_runs(
        &self,
        condition: &str,
        args: impl Into<Vec<Arg>>,
    ) -> sqlx::Result<Vec<StoredRun>> {
        let statement = Statement::new(AssertSqlSafe(format!("{RUNS} WHERE {condition}")), args);
        let rows = self.rows(statement).await?;
        rows.iter()
            .map(|row| Ok(StoredRun { record: record(row, 0)?, status: record(row, 1)? }))
            .collect()
    }

    pub async fn run(&self, scope: &Scope, id: i64) -> sqlx::Result<Option<StoredRun>> {
        let run =
            self.select_runs("r.id = $1 AND r.team = $2", row![id, scope.team()]).await?.pop();
        Ok(run.filter(|run| scope.reaches(&run.record.facts.project)))
    }

    /// A flow's latest whole runs with a logical date in `dates`, by date and then id, newest first. For
    /// the scheduler's questions, which it asks only of flows that the asker may see.
    pub async fn runs_by_date(
        &self,
        flow: &FlowId,
        dates: &Range<Timestamp>,
        most: usize,
    ) -> sqlx::Result<Vec<StoredRun>> {
        let condition = "r.team = $1 AND r.project = $2 AND r.flow = $3 AND r.logical_date >= $4 \
                         AND r.logical_date < $5 ORDER BY r.logical_date DESC, r.id DESC LIMIT $6";
        let (from, until) = (dates.start.as_millisecond(), dates.end.as_millisecond());
        let mut runs = self
            .select_runs(condition, row![&flow.team, &flow.project, &flow.flow, from, until, most])
            .await?;
        runs.retain(|run| !run.record.partial);
        Ok(runs)
    }

    /// The position of an item of a `for_each`.
    pub async fn find_item(&self, run: &StoredRun, name: &str) -> sqlx::Result<Option<JobIndex>> {
        let rows = self
            .rows(sql!("SELECT position FROM jobs WHERE run_id = $1 AND item = $2", run.id(), name))
            .await?;
        rows.first().map(|row| Ok(row.try_get::<i64, _>(0)? as JobIndex)).transpose()
    }

    /// In order. A job with no row has been pending all along.
    pub async fn jobs(
        &self,
        run: &StoredRun,
        range: Range<JobIndex>,
    ) -> sqlx::Result<Vec<(JobIndex, JobRow)>> {
        let text = "SELECT position, record FROM jobs WHERE run_id = $1 AND position >= $2 AND position < $3 \
                    ORDER BY position";
        let rows = self.rows(sql!(text, run.id(), range.start, range.end)).await?;
        rows.iter()
            .map(|row| Ok((row.try_get::<i64, _>(0)? as JobIndex, record(row, 1)?)))
            .collect()
    }

    /// Ended attempts in order, each with the end of its log.
    pub async fn attempts(
        &self,
        run: &StoredRun,
        job: JobIndex,
        window: Window<u32>,
    ) -> sqlx::Result<Vec<(api::Attempt, Vec<u8>)>> {
        let text = "SELECT record, log_tail FROM attempts WHERE run_id = $1 AND position = $2 AND number > $3 \
                    ORDER BY number LIMIT $4";
        let rows =
            self.rows(sql!(text, run.id(), job, window.after.unwrap_or(0), window.limit)).await?;
        rows.iter().map(|row| Ok((record(row, 0)?, row.try_get(1)?))).collect()
    }

    /// The fingerprint of the request that first carried this key, and its run.
    pub async fn idempotency_key(
        &self,
        scope: &Scope,
        name: &str,
    ) -> sqlx::Result<Option<(String, i64)>> {
        let text = "SELECT fingerprint, run_id FROM idempotency_keys WHERE team = $1 AND name = $2";
        let rows = self.rows(sql!(text, scope.team(), name)).await?;
        rows.first().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).transpose()
    }
}
