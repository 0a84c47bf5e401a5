//! Reads and writes of backfills. Cells are reached only through a backfill that was found.

use millrace_protocol::api::{CellFilter, CellState};
use sqlx::{AssertSqlSafe, Row};

use super::statement::{Statement, json, multi_row, row, sql};
use super::{Batch, Store, Window, record};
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
        let rows = cells.map(|(position, cell)| {
            let (day, state) = (record.day_of(cell).to_string(), cell.state.as_str());
            row![record.id, position, cell.flow, &day, state, json(cell)]
        });
        let (rows, replace) = (
            rows.collect(),
            "ON CONFLICT (backfill_id, position) \
             DO UPDATE SET state = excluded.state, record = excluded.record",
        );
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

    /// Those of the flows that `team` may see, in order, each with its position.
    pub async fn cells(
        &self,
        backfill: &BackfillRecord,
        team: &str,
        filter: &CellFilter,
        Window { after, limit }: Window<u32>,
    ) -> sqlx::Result<Vec<(i64, Cell)>> {
        let flows = backfill.flows.iter().enumerate();
        let hidden = flows.filter(|(_, flow)| !flow.is_visible_to(team));
        let hidden = Vec::from_iter(hidden.map(|(position, _)| format!(", {position}"))).concat();
        let mut condition = format!("backfill_id = $1 AND flow NOT IN (-1{hidden})");
        let mut args = Vec::from(row![backfill.id, after.map_or(-1, i64::from), limit]);
        if let Some(state) = filter.state {
            // Spelt out, for the partial index.
            condition += &format!(" AND state = '{}'", state.as_str());
        }
        let mut index = (filter.state == Some(CellState::Failed)).then_some("failed_cells");
        if filter.start.is_some() || filter.days.is_some() {
            let start = filter.start.map(|day| day.to_string()).unwrap_or_default();
            args.extend(row![&start, filter.days.unwrap_or(u32::MAX)]);
            condition += &format!(
                " AND day IN (SELECT DISTINCT day FROM backfill_cells \
                 WHERE {condition} AND day >= $4 ORDER BY day LIMIT $5)"
            );
            index = Some("cells_by_day");
        }
        let table = "backfill_cells";
        let cells = index.map_or(table.into(), |index| self.dialect.through(table, index));
        let text = format!(
            "SELECT position, record FROM {cells} WHERE {condition} AND position > $2 \
             ORDER BY position LIMIT $3"
        );
        let rows = self.rows(Statement::new(AssertSqlSafe(text), args)).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, record(row, 1)?))).collect()
    }

    pub async fn with_cells(&self, record: BackfillRecord) -> sqlx::Result<Plan> {
        let text = "SELECT record FROM backfill_cells WHERE backfill_id = $1 ORDER BY position";
        Ok(Plan { cells: self.all(sql!(text, record.id)).await?, record })
    }

    pub(super) async fn live_backfills(&self) -> sqlx::Result<Vec<Plan>> {
        let mut plans = Vec::new();
        for record in self.all(sql!("SELECT record FROM backfills WHERE ended = 0")).await? {
            plans.push(self.with_cells(record).await?);
        }
        Ok(plans)
    }
}
