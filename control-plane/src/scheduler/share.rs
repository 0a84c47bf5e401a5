//! A team's share of one pool, by slot time.
//!
//! The next free slot goes to the team with the least of: slots held now, plus slots held on
//! average of late. The average makes long jobs weigh more than short ones, and it fades. The
//! first term keeps a team that was idle from taking the whole pool to catch up.

use jiff::Timestamp;

const HALF_LIFE_SECONDS: f64 = 3600.0;

#[derive(Debug, Default)]
pub(super) struct Share {
    pub running: u32,
    /// As of `changed_at`.
    average: f64,
    changed_at: Timestamp,
    /// It had nothing in the pool when its work came, so it gets one slot whatever its past.
    is_newcomer: bool,
}

impl Share {
    fn average_at(&self, now: Timestamp) -> f64 {
        let elapsed = now.duration_since(self.changed_at).as_secs_f64().max(0.0);
        let kept = (-elapsed / HALF_LIFE_SECONDS).exp2();
        self.average * kept + f64::from(self.running) * (1.0 - kept)
    }

    pub fn set_running(&mut self, running: u32, now: Timestamp) {
        (self.average, self.changed_at) = (self.average_at(now), now);
        (self.running, self.is_newcomer) = (running, false);
    }

    /// The team, which had nothing queued, has work. The successor of a job that has just ended
    /// is not new work, or a chain of long jobs would always go first.
    pub fn arrive(&mut self, now: Timestamp) {
        self.is_newcomer = self.running == 0 && self.changed_at < now;
    }

    /// The lowest goes first.
    pub fn standing(&self, now: Timestamp) -> (bool, u64) {
        // The bits of floats that are not negative sort as the floats do.
        (!self.is_newcomer, (f64::from(self.running) + self.average_at(now)).to_bits())
    }
}
