//! Reads and writes of backfills. Cells are reached only through a backfill that was found.

use std::ops::Range;

use sqlx::Row;

use super::statement::{json, multi_row, row, sql};
use super::{Batch, Store, Window};
use crate::auth::Scope;
use crate::backfill::{BackfillRecord, Cell, Plan};
use crate::records::IdempotencyKey;

impl Batch {
    /// Lists a new backfill for each team that it concerns. [`Batch::put_backfill`] must follow.
    pub fn add_backfill(&mut self, record: &BackfillRecord, key: Option<&IdempotencyKey>) {
        let text = "INSERT INTO backfill_teams VALUES ($1, $2, $3, $4)";
        for (team, key) in
            record.teams.keys().map(|other| (other, None)).chain([(&record.team, key)])
        {
            self.push(sql!(
                text,
                team,
                record.id,
                key.map(|key| &*key.name),
                key.map(|key| &*key.fingerprint)
            ));
        }
    }

    pub fn put_backfill<'a>(
        &mut self,
        record: &BackfillRecord,
        cells: impl Iterator<Item = (usize, &'a Cell)>,
    ) {
        self.push(sql!(
            "INSERT INTO backfills VALUES ($1, $2, $3) \
             ON CONFLICT (id) DO UPDATE SET ended = excluded.ended, record = excluded.record",
            record.id,
            record.state.is_final(),
            json(record),
        ));
        let rows = cells.map(|(position, cell)| row![record.id, position, json(cell)]).collect();
        let replace = "ON CONFLICT (backfill_id, position) DO UPDATE SET record = excluded.record";
        multi_row("INSERT INTO backfill_cells", rows, replace)
            .for_each(|statement| self.push(statement));
    }
}

impl Store {
    pub async fn backfill(&self, scope: &Scope, id: i64) -> sqlx::Result<Option<BackfillRecord>> {
        let text = "SELECT b.record FROM backfill_teams t JOIN backfills b ON b.id = t.backfill_id \
                    WHERE t.team = $1 AND t.backfill_id = $2";
        let record: Option<BackfillRecord> = self.first(sql!(text, scope.team(), id)).await?;
        Ok(record.filter(|record| record.is_within(scope)))
    }

    /// The team's own and those that it was asked to join, newest first.
    pub async fn backfills(
        &self,
        scope: &Scope,
        window: Window<i64>,
    ) -> sqlx::Result<Vec<BackfillRecord>> {
        let text = "SELECT b.record FROM backfill_teams t JOIN backfills b ON b.id = t.backfill_id \
                    WHERE t.team = $1 AND t.backfill_id < $2 ORDER BY t.backfill_id DESC LIMIT $3";
        let (mut before, mut found) = (window.after.unwrap_or(i64::MAX), Vec::new());
        loop {
            let read: Vec<BackfillRecord> =
                self.all(sql!(text, scope.team(), before, window.limit)).await?;
            let last = read.last().filter(|_| read.len() == window.limit).map(|record| record.id);
            found.extend(read.into_iter().filter(|record| record.is_within(scope)));
            match last.filter(|_| found.len() < window.limit) {
                Some(last) => before = last,
                None => return Ok(found),
            }
        }
    }

    /// The fingerprint of the request that first carried this key, and its backfill.
    pub async fn backfill_key(
        &self,
        scope: &Scope,
        name: &str,
    ) -> sqlx::Result<Option<(String, i64)>> {
        let text = "SELECT fingerprint, backfill_id FROM backfill_teams WHERE team = $1 AND idempotency_key = $2";
        let rows = self.rows(sql!(text, scope.team(), name)).await?;
        rows.first().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).transpose()
    }

    pub async fn cells(
        &self,
        backfill: &BackfillRecord,
        positions: Range<usize>,
    ) -> sqlx::Result<Vec<Cell>> {
        let text = "SELECT record FROM backfill_cells WHERE backfill_id = $1 AND position >= $2 AND position < $3 \
                    ORDER BY position";
        self.all(sql!(text, backfill.id, positions.start, positions.end)).await
    }

    pub async fn with_cells(&self, record: BackfillRecord) -> sqlx::Result<Plan> {
        Ok(Plan { cells: self.cells(&record, 0..usize::MAX).await?, record })
    }

    pub(super) async fn live_backfills(&self) -> sqlx::Result<Vec<Plan>> {
        let mut plans = Vec::new();
        for record in self.all(sql!("SELECT record FROM backfills WHERE ended = 0")).await? {
            plans.push(self.with_cells(record).await?);
        }
        Ok(plans)
    }
}
