//! Counting what each team uses. Counts gather in memory and are added to the database now and
//! then, so that no job pays for a write.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::Scheduler;
use crate::records::PoolKey;
use crate::store::Used;

const SAVE_EVERY: SignedDuration = SignedDuration::from_secs(10);
const DAY_SECONDS: i64 = 24 * 3600;

pub(super) struct Meter {
    /// All that is unsaved belongs to this instant's day.
    saved_at: Timestamp,
    tallies: BTreeMap<(Arc<str>, Option<PoolKey>), Tally>,
}

#[derive(Default)]
pub(super) struct Tally {
    pub unsaved: Used,
    pub running: u32,
    counted_until: Timestamp,
}

impl Tally {
    fn count_until(&mut self, now: Timestamp) {
        let elapsed = (now.as_millisecond() - self.counted_until.as_millisecond()).max(0);
        self.unsaved.slot_millis += elapsed * i64::from(self.running);
        self.counted_until = now;
    }
}

impl Meter {
    pub fn new(now: Timestamp) -> Self {
        Self { saved_at: now, tallies: BTreeMap::new() }
    }

    fn midnight(&self) -> Timestamp {
        let day = self.saved_at.as_second().div_euclid(DAY_SECONDS);
        Timestamp::from_second((day + 1) * DAY_SECONDS).unwrap_or(Timestamp::MAX)
    }
}

impl Scheduler {
    /// With its slot time counted up to now.
    pub(super) fn tally(&mut self, team: &Arc<str>, pool: Option<&PoolKey>) -> &mut Tally {
        let tally = self.meter.tallies.entry((team.clone(), pool.cloned())).or_default();
        tally.count_until(self.now);
        tally
    }

    pub(super) fn save_usage_if_due(&mut self) {
        let Meter { saved_at, .. } = self.meter;
        if !(saved_at..self.meter.midnight().min(saved_at + SAVE_EVERY)).contains(&self.now) {
            self.save_usage();
        }
    }

    pub fn save_usage(&mut self) {
        let meter = &mut self.meter;
        loop {
            let until = meter.midnight().min(self.now);
            let used = meter.tallies.iter_mut().filter_map(|((team, pool), tally)| {
                tally.count_until(until);
                let used = std::mem::take(&mut tally.unsaved);
                let pool = pool.as_ref().map(|pool| pool.as_named_by(team)).unwrap_or_default();
                (used != Used::default()).then_some((&**team, pool, used))
            });
            self.turn.outcome.batch.add_usage(Offset::UTC.to_datetime(meter.saved_at).date(), used);
            meter.tallies.retain(|_, tally| tally.running > 0);
            meter.saved_at = until;
            if until == self.now {
                return;
            }
        }
    }
}
