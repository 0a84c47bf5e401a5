//! How many refusals get a line of their own. The rest are counted, and cost no commit.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Mutex;
use std::time::Duration;

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::Event;
use crate::locked;

/// Callers that are remembered before those who have been quiet are forgotten.
const MOST_CALLERS: usize = 50_000;

pub struct Allowance {
    /// By team, network and, for those who hold a token, name.
    callers: DefaultKeyedRateLimiter<(String, Option<IpAddr>, Option<String>)>,
    /// Strangers have an allowance apart, so that they cannot crowd out a team's members.
    teams: DefaultKeyedRateLimiter<(String, bool)>,
    /// By team: how many were left out, and the last of them.
    unlisted: Mutex<HashMap<String, (u64, Event)>>,
}

/// `burst` at once, and then one every `seconds`.
pub fn quota(burst: u32, seconds: u64) -> Quota {
    let quota = Quota::with_period(Duration::from_secs(seconds)).expect("the period is not zero");
    quota.allow_burst(NonZeroU32::new(burst).expect("the burst is not zero"))
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            callers: RateLimiter::keyed(quota(200, 30)),
            teams: RateLimiter::keyed(quota(2000, 10)),
            unlisted: Mutex::default(),
        }
    }
}

impl Allowance {
    pub(super) fn admits(&self, event: &Event, is_proven: bool) -> bool {
        let network = event.origin.as_ref().and_then(|origin| origin.network());
        let caller = (event.team.clone(), network, is_proven.then(|| event.actor.clone()));
        (self.callers.len() >= MOST_CALLERS || self.callers.check_key(&caller).is_ok())
            && self.teams.check_key(&(caller.0, is_proven)).is_ok()
    }

    /// Counts a refusal that gets no line. Returns whether it is the first since the last summary.
    pub(super) fn leave_out(&self, event: Event) -> bool {
        let mut unlisted = locked(&self.unlisted);
        let is_first = unlisted.is_empty();
        let count = unlisted.get(&event.team).map_or(0, |(count, _)| *count);
        unlisted.insert(event.team.clone(), (count + 1, event));
        is_first
    }

    /// One event for each team that had refusals left out.
    pub(super) fn summaries(&self) -> Vec<Event> {
        self.callers.retain_recent();
        let mut unlisted = locked(&self.unlisted);
        let summary = |(_, (count, last)): (String, (u64, Event))| Event {
            target: format!("{count} more refusals, the last for {} {}", last.action, last.target),
            action: "audit.overflow".into(),
            ..last
        };
        unlisted.drain().map(summary).collect()
    }
}
