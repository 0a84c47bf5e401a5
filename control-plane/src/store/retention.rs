//! The reads and writes by which runs, backfills and versions are removed.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use jiff::Timestamp;
use millrace_flow::links::FlowId;
use millrace_protocol::api::CellState;
use sqlx::{AssertSqlSafe, Row};

use super::statement::{Arg, Statement, json, multi_row, row, sql};
use super::{Batch, Store, StoredRun};
use crate::backfill::BackfillRecord;
use crate::records::{ArtifactRecord, VersionRecord};
use crate::retention::{Content, Litter, Part, RemovedRun, RetentionRecord};

/// How many keys one statement names.
pub const KEYS_AT_ONCE: usize = 50;

/// `start`, which has `args`, and then a list of 1 to [`KEYS_AT_ONCE`] keys. The list is always of
/// one length, or its many forms would push the frequent statements out of the cache.
pub(super) fn among<K: Clone + Into<Arg>>(
    start: &str,
    args: impl Into<Vec<Arg>>,
    keys: &[K],
) -> Statement {
    let mut args: Vec<Arg> = args.into();
    let places = Vec::from_iter((1..=KEYS_AT_ONCE).map(|it| format!("${}", args.len() + it)));
    args.extend(keys.iter().cycle().take(KEYS_AT_ONCE).cloned().map(Into::into));
    Statement::new(AssertSqlSafe(format!("{start} IN ({})", places.join(", "))), args)
}

/// Rows that belong to a run or a backfill, by position, and may be very many.
#[derive(Debug, Clone, Copy)]
pub enum Positioned {
    JobsAndAttempts,
    LogTails,
    Cells,
}

impl Batch {
    pub fn put_retention(&mut self, team: &str, record: &RetentionRecord) {
        self.push(sql!(
            "INSERT INTO retention VALUES ($1, $2) \
             ON CONFLICT (team) DO UPDATE SET record = excluded.record",
            team,
            json(record),
        ));
    }

    pub fn add_litter(&mut self, team: &str, litter: &[Litter]) {
        let rows = litter.iter().map(|it| row![team, &it.name(), json(it)]).collect();
        let replace = "ON CONFLICT (team, name) DO UPDATE SET record = excluded.record";
        multi_row("INSERT INTO litter", rows, replace).for_each(|it| self.push(it));
    }

    pub fn remove_litter(&mut self, team: &str, litter: &[Litter]) {
        let names = Vec::from_iter(litter.iter().map(Litter::name));
        for names in Vec::from_iter(&names).chunks(KEYS_AT_ONCE) {
            self.push(among("DELETE FROM litter WHERE team = $1 AND name", row![team], names));
        }
    }

    /// Their jobs and attempts are left as litter.
    pub fn remove_runs(&mut self, runs: &[RemovedRun]) {
        let ids = Vec::from_iter(runs.iter().map(|run| run.id));
        for ids in ids.chunks(KEYS_AT_ONCE) {
            for start in [
                "DELETE FROM runs WHERE id",
                "DELETE FROM run_progress WHERE run_id",
                "DELETE FROM run_inputs WHERE run_id",
                "DELETE FROM removed_parts WHERE run_id",
            ] {
                self.push(among(start, [], ids));
            }
            self.push(sql!(
                "UPDATE run_floor SET id = $1 WHERE id < $1",
                ids.iter().copied().max()
            ));
        }
        let rows = runs.iter().map(|run| {
            let FlowId { team, project, flow } = &run.flow;
            let [date, end] = [run.logical_date, run.ended_at].map(Timestamp::as_millisecond);
            row![team, run.id, project, flow, date, end, json(run)]
        });
        multi_row("INSERT INTO removed_runs", rows.collect(), "").for_each(|it| self.push(it));
    }

    /// The flows that were made for its reruns.
    pub fn remove_definitions_of(&mut self, run: &RemovedRun) {
        let text = "DELETE FROM flows WHERE team = $1 AND project = $2 AND name LIKE $3";
        self.push(sql!(text, &run.flow.team, &run.flow.project, &format!("{}/%", run.id)));
    }

    pub fn remove_parts(&mut self, litter: &[Litter], now: Timestamp) {
        let rows = litter.iter().filter_map(|litter| match *litter {
            Litter::Part { id, part, revision, .. } => {
                Some(row![id, part.as_str(), revision, now.as_millisecond()])
            }
            _ => None,
        });
        let replace = "ON CONFLICT (run_id, part) DO UPDATE SET \
                       revision = excluded.revision, removed_at = excluded.removed_at";
        multi_row("INSERT INTO removed_parts", rows.collect(), replace)
            .for_each(|it| self.push(it));
    }

    pub fn remove_positions(&mut self, rows: Positioned, owner: i64, positions: &Range<i64>) {
        let starts: &[&str] = match rows {
            Positioned::JobsAndAttempts => {
                &["DELETE FROM attempts WHERE run_id", "DELETE FROM jobs WHERE run_id"]
            }
            Positioned::LogTails => {
                &["UPDATE attempts SET log_tail = $4 WHERE length(log_tail) > 0 AND run_id"]
            }
            Positioned::Cells => &["DELETE FROM backfill_cells WHERE backfill_id"],
        };
        for start in starts {
            let text = format!("{start} = $1 AND position >= $2 AND position < $3");
            let mut args = Vec::from(row![owner, positions.start, positions.end]);
            args.extend(matches!(rows, Positioned::LogTails).then(|| Vec::<u8>::new().into()));
            self.push(Statement::new(AssertSqlSafe(text), args));
        }
    }

    /// Its cells are left as litter.
    pub fn remove_backfill(&mut self, record: &BackfillRecord) {
        self.push(sql!("DELETE FROM backfills WHERE id = $1", record.id));
        for team in record.teams.keys().chain([&record.team]) {
            let text = "DELETE FROM backfill_teams WHERE team = $1 AND backfill_id = $2";
            self.push(sql!(text, team, record.id));
        }
    }

    pub fn remove_version(&mut self, team: &str, project: &str, version: i64) {
        for text in [
            "DELETE FROM project_versions WHERE team = $1 AND project = $2 AND version = $3",
            "DELETE FROM flows WHERE team = $1 AND project = $2 AND version = $3",
        ] {
            self.push(sql!(text, team, project, version));
        }
    }
}

/// Retention acts for no caller, so these take a team's name and no scope.
impl Store {
    pub async fn team_names(&self) -> sqlx::Result<Vec<String>> {
        self.column(sql!("SELECT name FROM teams ORDER BY name")).await
    }

    pub async fn project_names(&self, team: &str) -> sqlx::Result<Vec<String>> {
        self.column(sql!("SELECT name FROM projects WHERE team = $1 ORDER BY name", team)).await
    }

    pub async fn schedule_ids(&self, team: &str) -> sqlx::Result<Vec<i64>> {
        self.column(sql!("SELECT id FROM schedules WHERE team = $1 ORDER BY id", team)).await
    }

    async fn column<T>(&self, statement: Statement) -> sqlx::Result<Vec<T>>
    where
        T: for<'r> sqlx::Decode<'r, sqlx::Any> + sqlx::Type<sqlx::Any>,
    {
        self.rows(statement).await?.iter().map(|row| row.try_get(0)).collect()
    }

    pub async fn retention(&self, team: &str) -> sqlx::Result<RetentionRecord> {
        let record = self.first(sql!("SELECT record FROM retention WHERE team = $1", team)).await?;
        Ok(record.unwrap_or_default())
    }

    pub async fn oldest_runs(&self, team: &str, after: i64) -> sqlx::Result<Vec<StoredRun>> {
        let condition = "r.team = $1 AND r.id > $2 ORDER BY r.id LIMIT $3";
        self.select_runs(condition, row![team, after, KEYS_AT_ONCE]).await
    }

    pub async fn run_of_any_team(&self, id: i64) -> sqlx::Result<Option<StoredRun>> {
        Ok(self.select_runs("r.id = $1", row![id]).await?.pop())
    }

    /// Of those runs that exist.
    pub async fn revisions(&self, runs: &[i64]) -> sqlx::Result<HashMap<i64, i64>> {
        let mut revisions = HashMap::new();
        for runs in runs.chunks(KEYS_AT_ONCE) {
            let read = among("SELECT run_id, record FROM run_progress WHERE run_id", [], runs);
            for row in self.rows(read).await? {
                let status: crate::records::ProgressRecord = super::record(&row, 1)?;
                revisions.insert(row.try_get(0)?, status.revision);
            }
        }
        Ok(revisions)
    }

    /// Each run, part and the revision at which that was removed.
    pub async fn removed_parts(&self, runs: &[i64]) -> sqlx::Result<HashSet<(i64, String, i64)>> {
        let read = among("SELECT run_id, part, revision FROM removed_parts WHERE run_id", [], runs);
        let rows = self.rows(read).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?))).collect()
    }

    pub async fn removed_at(&self, run: i64, part: Part) -> sqlx::Result<Option<Timestamp>> {
        let text = "SELECT removed_at FROM removed_parts WHERE run_id = $1 AND part = $2";
        let at = self.column(sql!(text, run, part.as_str())).await?.pop();
        at.map(Timestamp::from_millisecond).transpose().map_err(sqlx::Error::decode)
    }

    pub async fn removed_run(&self, team: &str, id: i64) -> sqlx::Result<Option<RemovedRun>> {
        let text = "SELECT record FROM removed_runs WHERE team = $1 AND id = $2";
        self.first(sql!(text, team, id)).await
    }

    /// As [`Store::runs_by_date`], with outlines of the runs that have been removed.
    pub async fn results_by_date(
        &self,
        flow: &FlowId,
        dates: &Range<Timestamp>,
        most: usize,
    ) -> sqlx::Result<Vec<StoredRun>> {
        // In this order, a run that is removed between the two reads is seen twice and not never.
        let mut runs = self.runs_by_date(flow, dates, most).await?;
        let text = "SELECT record FROM removed_runs WHERE team = $1 AND project = $2 AND flow = $3 \
                    AND logical_date >= $4 AND logical_date < $5 \
                    ORDER BY logical_date DESC, id DESC LIMIT $6";
        let [from, until] = [dates.start, dates.end].map(Timestamp::as_millisecond);
        let removed: Vec<RemovedRun> =
            self.all(sql!(text, &flow.team, &flow.project, &flow.flow, from, until, most)).await?;
        runs.extend(removed.into_iter().filter(|it| !it.partial).map(RemovedRun::into_outline));
        runs.sort_by_key(|run| std::cmp::Reverse((run.record.facts.logical_date, run.id())));
        runs.dedup_by_key(|run| run.id());
        runs.truncate(most);
        Ok(runs)
    }

    /// `None` also if the schedule has been removed.
    pub async fn run_of_last_tick(&self, schedule: i64) -> sqlx::Result<Option<i64>> {
        let text = "SELECT id FROM runs WHERE schedule_id = $1 \
                    AND EXISTS (SELECT 1 FROM schedules WHERE id = $1 AND removed = 0) \
                    ORDER BY tick DESC LIMIT 1";
        Ok(self.column(sql!(text, schedule)).await?.pop())
    }

    pub async fn runs_of_live_backfills(&self) -> sqlx::Result<HashSet<i64>> {
        let cells = self.live_backfills().await?.into_iter().flat_map(|plan| plan.cells);
        Ok(cells.filter(|it| it.state != CellState::Skipped).filter_map(|it| it.run).collect())
    }

    /// The next that has ended. The newest of all is left out, so that its id is not used again.
    pub async fn next_ended_backfill(
        &self,
        team: &str,
        after: i64,
    ) -> sqlx::Result<Option<BackfillRecord>> {
        let text = "SELECT b.record FROM backfill_teams t JOIN backfills b ON b.id = t.backfill_id \
                    WHERE t.team = $1 AND t.backfill_id > $2 AND b.ended = 1 \
                    AND b.id < (SELECT max(id) FROM backfills) ORDER BY t.backfill_id LIMIT 1";
        self.first(sql!(text, team, after)).await
    }

    pub async fn oldest_versions(
        &self,
        (team, project): (&str, &str),
        after: i64,
    ) -> sqlx::Result<Vec<VersionRecord>> {
        let text = "SELECT record FROM project_versions WHERE team = $1 AND project = $2 \
                    AND version > $3 ORDER BY version LIMIT $4";
        self.all(sql!(text, team, project, after, KEYS_AT_ONCE)).await
    }

    pub async fn litter(&self, team: &str, after: &str) -> sqlx::Result<Vec<Litter>> {
        let text = "SELECT record FROM litter WHERE team = $1 AND name > $2 ORDER BY name LIMIT $3";
        self.all(sql!(text, team, after, KEYS_AT_ONCE)).await
    }

    /// One past the last position.
    pub async fn positions(&self, rows: Positioned, owner: i64) -> sqlx::Result<i64> {
        let text = match rows {
            Positioned::Cells => {
                "SELECT coalesce(max(position), 0) FROM backfill_cells WHERE backfill_id = $1"
            }
            _ => "SELECT coalesce(max(position), 0) FROM jobs WHERE run_id = $1",
        };
        Ok(self.number(sql!(text, owner)).await? + 1)
    }

    /// A run's pins need no look, as a version stays for as long as a run of it does.
    pub async fn is_in_use(&self, team: &str, kind: Content, digest: &str) -> sqlx::Result<bool> {
        let pattern = format!("%{digest}%");
        if let Content::Artifact = kind {
            let text = "SELECT record FROM artifacts WHERE team = $1 AND record LIKE $2";
            let found: Vec<ArtifactRecord> = self.all(sql!(text, team, &pattern)).await?;
            return Ok(found.iter().any(|it| !it.deleted));
        }
        let text = "SELECT team FROM project_versions WHERE team = $1 AND record LIKE $2 \
                    UNION ALL SELECT team FROM plugins WHERE team = $1 AND record LIKE $2 LIMIT 1";
        Ok(!self.rows(sql!(text, team, &pattern)).await?.is_empty())
    }

    pub async fn is_being_backed_up(&self) -> sqlx::Result<bool> {
        let text =
            format!("SELECT count(*) FROM backups WHERE held_until > {}", self.dialect.now());
        Ok(self.number(sql!(AssertSqlSafe(text))).await? > 0)
    }
}
