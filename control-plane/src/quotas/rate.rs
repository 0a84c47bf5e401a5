//! Each team's quota of requests. A whole minute's worth may come at once.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use crate::app::App;
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::locked;

/// Another server may have changed the quota while it was the leader.
const REREAD_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Rates(Mutex<HashMap<String, Rate>>);

#[derive(Default)]
struct Rate {
    read_at: Option<Instant>,
    limit: Option<(NonZeroU32, DefaultDirectRateLimiter)>,
}

impl Rates {
    fn teams(&self) -> MutexGuard<'_, HashMap<String, Rate>> {
        locked(&self.0)
    }

    /// An unchanged quota keeps its count.
    pub fn set(&self, team: &str, per_minute: Option<NonZeroU32>) {
        let mut teams = self.teams();
        let rate = teams.entry(team.to_owned()).or_default();
        rate.read_at = Some(Instant::now());
        if rate.limit.as_ref().map(|(most, _)| *most) != per_minute {
            rate.limit =
                per_minute.map(|most| (most, RateLimiter::direct(Quota::per_minute(most))));
        }
    }

    /// `None` if the team's quota must be read first.
    fn take_one(&self, team: &str) -> Option<Result<()>> {
        let teams = self.teams();
        let rate = teams.get(team)?;
        rate.read_at.filter(|at| at.elapsed() < REREAD_AFTER)?;
        let Some((most, limiter)) = &rate.limit else { return Some(Ok(())) };
        Some(limiter.check().map_err(|refusal| {
            let detail = format!("team `{team}` is over its quota of {most} requests a minute");
            Error::too_many(detail, refusal.wait_time_from(limiter.clock().now()))
        }))
    }
}

impl App {
    pub async fn check_request_rate(&self, scope: &Scope) -> Result<()> {
        loop {
            if let Some(verdict) = self.rates.take_one(scope.team()) {
                return verdict;
            }
            self.rates.set(scope.team(), self.store.quotas(scope).await?.requests_per_minute);
        }
    }
}
