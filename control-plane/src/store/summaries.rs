//! What no index can say quickly of a long history: how many runs a flow has, and which ids hold a
//! logical date. Each is read once, on first use, and then only for the runs that are new, so no
//! commit pays for it. That holds because ids only rise, and a run's date never changes.

use std::collections::{BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Mutex, MutexGuard};

use millrace_flow::links::FlowId;
use sqlx::Row;

use super::Store;
use super::statement::sql;

/// How many consecutive ids make a block.
const BLOCK: i64 = 256;
const DAY: i64 = 24 * 3600 * 1000;
/// Reading through a gap of this many ids is cheaper than another query.
const SMALL_GAP: i64 = 2 * BLOCK;
const MOST_STRETCHES: usize = 32;
/// A flow with fewer runs is counted afresh.
const WORTH_REMEMBERING: i64 = 200;

/// Each block that has runs of a team, with each day of their logical dates. A run that is removed
/// leaves its entry, which costs only a look.
type Days = BTreeSet<(i64, i64)>;

#[derive(Default)]
pub(super) struct Summaries(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// A flow's newest run, and how many it has up to that one.
    totals: HashMap<FlowId, (i64, i64)>,
    /// Rises when runs are removed, so that a count from before is not kept.
    removals: u64,
    days: HashMap<String, Arc<tokio::sync::Mutex<Days>>>,
}

impl Summaries {
    pub fn forget(&self) {
        let mut known = crate::locked(&self.0);
        *known = Known { removals: known.removals + 1, ..Known::default() };
    }
}

/// The ids below `before` that may have one of the `wanted` days, highest first.
fn stretches(days: &Days, wanted: RangeInclusive<i64>, before: i64) -> Vec<Range<i64>> {
    let mut found = Vec::<Range<i64>>::new();
    let earlier = days.range(..=(before / BLOCK, i64::MAX)).rev();
    for (block, _) in earlier.filter(|(_, day)| wanted.contains(day)) {
        let ids = block * BLOCK..before.min((block + 1) * BLOCK);
        let is_full = found.len() == MOST_STRETCHES;
        match found.last_mut() {
            Some(last) if is_full || last.start - ids.end <= SMALL_GAP => last.start = ids.start,
            _ => found.push(ids),
        }
    }
    found
}

impl Store {
    fn known(&self) -> MutexGuard<'_, Known> {
        crate::locked(&self.summaries.0)
    }

    /// Must follow every commit that may have removed runs.
    pub fn note_runs_removed(&self) {
        let mut known = self.known();
        known.totals.clear();
        known.removals += 1;
    }

    pub(super) async fn total_runs(&self, flow: FlowId) -> sqlx::Result<i64> {
        let (removals, (newest, counted)) = {
            let known = self.known();
            (known.removals, known.totals.get(&flow).copied().unwrap_or_default())
        };
        let text = "SELECT coalesce(max(id), $4), count(*) FROM runs \
                    WHERE team = $1 AND project = $2 AND flow = $3 AND id > $4";
        let rows = self.rows(sql!(text, &flow.team, &flow.project, &flow.flow, newest)).await?;
        let row = rows.first().ok_or(sqlx::Error::RowNotFound)?;
        let (newest, total) = (row.try_get(0)?, counted + row.try_get::<i64, _>(1)?);
        let mut known = self.known();
        if known.removals == removals && total >= WORTH_REMEMBERING {
            known.totals.insert(flow, (newest, total));
        }
        Ok(total)
    }

    /// Stretches of ids, highest first, that hold every run of the team below `before` with a
    /// logical date from `start` to `end`.
    pub(super) async fn ids_with_dates(
        &self,
        team: &str,
        start: Option<i64>,
        end: Option<i64>,
        before: i64,
    ) -> sqlx::Result<Vec<Range<i64>>> {
        if start.or(end).is_none() {
            return Ok(Vec::from_iter(std::iter::once(0..before)));
        }
        let days = self.known().days.entry(team.to_owned()).or_default().clone();
        let mut days = days.lock().await;
        let unread = days.last().map_or(0, |(block, _)| block * BLOCK);
        let text =
            "SELECT DISTINCT id / $3, logical_date / $4 FROM runs WHERE team = $1 AND id >= $2";
        let rows = self.rows(sql!(text, team, unread, BLOCK, DAY)).await?;
        let read = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
        days.extend(read.collect::<sqlx::Result<Vec<(i64, i64)>>>()?);
        let wanted = start.unwrap_or(i64::MIN) / DAY..=end.unwrap_or(i64::MAX) / DAY;
        Ok(stretches(&days, wanted, before))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_that_was_run_again_and_again_is_covered_by_a_bounded_number_of_stretches() {
        let days = Days::from_iter((0..1000).map(|block| (block, i64::from(block % 10 == 0))));
        let found = stretches(&days, 1..=1, 900 * BLOCK + 5);
        assert_eq!((found.len(), &found[0]), (MOST_STRETCHES, &(900 * BLOCK..900 * BLOCK + 5)));
        assert!(found.is_sorted_by(|higher, lower| higher.start >= lower.end));
        for block in (0..=900).step_by(10) {
            assert!(found.iter().any(|ids| ids.contains(&(block * BLOCK))), "{block}");
        }
    }
}
