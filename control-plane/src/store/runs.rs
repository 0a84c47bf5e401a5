//! Reads of runs. Jobs and attempts are reached only through a run that was found in its team.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use millrace_flow::RunState;
use millrace_flow::graph::JobIndex;
use millrace_flow::links::FlowId;
use millrace_protocol::api;
use sqlx::{AssertSqlSafe, Row};

use super::statement::{Arg, Statement, row, sql, within_reach};
use super::{Store, Window, record};
use crate::auth::Scope;
use crate::records::{JobRow, ProgressRecord, RunRecord};

const RUNS: &str = "SELECT r.record, p.record FROM runs r JOIN run_progress p ON p.run_id = r.id";
/// In milliseconds. The runs of so short a range are looked up flow by flow, by their dates.
const FEW_DATES: i64 = 35 * 24 * 3600 * 1000;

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

#[derive(Debug, Clone, Copy, Default)]
pub struct RunFilter<'a> {
    pub project: Option<&'a str>,
    pub flow: Option<&'a str>,
    pub state: Option<RunState>,
    /// The first and last logical date, in milliseconds.
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub stale: Option<bool>,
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

    pub async fn runs(
        &self,
        scope: &Scope,
        filter: RunFilter<'_>,
        window: Window<i64>,
    ) -> sqlx::Result<Vec<StoredRun>> {
        let dates = filter.start.zip(filter.end).filter(|_| filter.flow.is_none());
        let has_few_dates =
            dates.is_some_and(|(start, end)| end.saturating_sub(start) <= FEW_DATES);
        // `|| ''` keeps the planner from a column's indexes.
        let mut condition =
            format!("r.team{} = $1 AND r.id < $2", if has_few_dates { " || ''" } else { "" });
        let mut args =
            Vec::from(row![scope.team(), window.after.unwrap_or(i64::MAX), window.limit]);
        condition += &within_reach(scope, "r.project", &mut args);
        let state = filter.state.map(RunState::as_str);
        // Few runs are in any other state, so then the state's index is the best.
        let is_rare = filter.state.is_some_and(|state| state != RunState::Succeeded);
        // Only the filters that were given appear, so that the planner can choose their index.
        for (column, value) in
            [("project", filter.project), ("flow", filter.flow), ("state", state)]
        {
            if let Some(value) = value {
                args.push(value.into());
                let is_passed_over = has_few_dates || (is_rare && column != "state");
                let unindexed = if is_passed_over { " || ''" } else { "" };
                write!(condition, " AND r.{column}{unindexed} = ${}", args.len())
                    .expect("writing to a string cannot fail");
            }
        }
        for (comparison, bound) in [(">=", filter.start), ("<=", filter.end)] {
            if let Some(bound) = bound {
                args.push(bound.into());
                condition += &format!(" AND r.logical_date {comparison} ${}", args.len());
            }
        }
        if has_few_dates {
            let (start, end) = (args.len() - 1, args.len());
            condition += &format!(
                " AND r.id IN (SELECT id FROM runs WHERE team = $1 AND (project, flow) IN \
                 (SELECT project, name FROM flows WHERE team = $1) \
                 AND logical_date >= ${start} AND logical_date <= ${end})"
            );
        }
        if let Some(stale) = filter.stale {
            condition += if stale { " AND r.id IN" } else { " AND r.id NOT IN" };
            condition += " (SELECT run_id FROM run_inputs WHERE redone IS NOT NULL)";
        }
        self.select_runs(&format!("{condition} ORDER BY r.id DESC LIMIT $3"), args).await
    }

    /// A page of a flow's runs, newest first, and how many it has. Counting and passing over runs
    /// read only an index, and no run's record.
    pub async fn history(
        &self,
        scope: &Scope,
        (project, flow): (&str, &str),
        offset: usize,
        Window { after, limit }: Window<i64>,
    ) -> sqlx::Result<(Vec<StoredRun>, i64)> {
        let condition = "r.id IN (SELECT id FROM runs WHERE team = $1 AND project = $2 AND flow = $3 \
                         AND id < $4 ORDER BY id DESC LIMIT $5 OFFSET $6) ORDER BY r.id DESC";
        let args = row![scope.team(), project, flow, after.unwrap_or(i64::MAX), limit, offset];
        let runs = self.select_runs(condition, args).await?;
        let count = "SELECT count(*) FROM runs WHERE team = $1 AND project = $2 AND flow = $3";
        Ok((runs, self.number(sql!(count, scope.team(), project, flow)).await?))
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
