//! Slows down the guessing of passwords. Only failures count.
//!
//! One network cannot use up an account's allowance, so it locks out nobody but itself. Many can,
//! and then the account still works from the networks where it has signed in before.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use governor::middleware::StateInformationMiddleware;
use governor::{DefaultKeyedRateLimiter, RateLimiter};

use crate::audit::quota;

const MOST_FAMILIAR: usize = 100_000;
const TIDY_EVERY: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Attempt {
    /// As it was typed, so that the throttle treats names alike whether or not they exist.
    pub account: String,
    pub network: Option<IpAddr>,
}

struct Failures<Key: Hash + Eq + Clone> {
    allowance: DefaultKeyedRateLimiter<Key, StateInformationMiddleware>,
    pause: Duration,
    /// The limiter cannot be asked without being charged, so its verdict is kept here.
    barred_until: HashMap<Key, Instant>,
}

impl<Key: Hash + Eq + Clone> Failures<Key> {
    fn new(burst: u32, seconds: u64) -> Self {
        Self {
            allowance: RateLimiter::keyed(quota(burst, seconds)).with_middleware(),
            pause: Duration::from_secs(seconds),
            barred_until: HashMap::new(),
        }
    }

    fn wait(&self, key: &Key) -> Option<Duration> {
        self.barred_until.get(key)?.checked_duration_since(Instant::now())
    }

    fn count(&mut self, key: &Key) {
        if !self.allowance.check_key(key).is_ok_and(|left| left.remaining_burst_capacity() > 0) {
            self.barred_until.insert(key.clone(), Instant::now() + self.pause);
        }
    }

    fn tidy(&mut self) {
        self.allowance.retain_recent();
        self.barred_until.retain(|_, until| *until > Instant::now());
    }
}

pub struct Throttle {
    pairs: Failures<Attempt>,
    accounts: Failures<String>,
    networks: Failures<Option<IpAddr>>,
    familiar: HashSet<Attempt>,
    tidied_at: Instant,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            pairs: Failures::new(10, 60),
            accounts: Failures::new(50, 20),
            networks: Failures::new(100, 6),
            familiar: HashSet::new(),
            tidied_at: Instant::now(),
        }
    }
}

impl Throttle {
    /// How long until the attempt may be made, unless that is now.
    pub fn wait(&self, attempt: &Attempt) -> Option<Duration> {
        let shared = self.accounts.wait(&attempt.account).max(self.networks.wait(&attempt.network));
        self.pairs.wait(attempt).max(shared.filter(|_| !self.familiar.contains(attempt)))
    }

    pub fn failed(&mut self, attempt: &Attempt) {
        if self.tidied_at.elapsed() > TIDY_EVERY {
            self.tidied_at = Instant::now();
            self.pairs.tidy();
            self.accounts.tidy();
            self.networks.tidy();
        }
        self.pairs.count(attempt);
        self.accounts.count(&attempt.account);
        self.networks.count(&attempt.network);
    }

    pub fn succeeded(&mut self, attempt: Attempt) {
        if self.familiar.len() >= MOST_FAMILIAR {
            self.familiar.clear();
        }
        self.familiar.insert(attempt);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempt(account: &str, host: u8) -> Attempt {
        Attempt { account: account.into(), network: Some([192, 0, 2, host].into()) }
    }

    #[test]
    fn failures_from_many_networks_leave_a_member_the_one_they_use() {
        let mut throttle = Throttle::default();
        throttle.succeeded(attempt("dw.ann", 1));
        (100..160).for_each(|host| throttle.failed(&attempt("dw.ann", host)));
        assert!(throttle.wait(&attempt("dw.ann", 2)).is_some());
        assert_eq!(throttle.wait(&attempt("dw.ann", 1)), None);
        assert_eq!(throttle.wait(&attempt("dw.bob", 2)), None);
    }

    #[test]
    fn a_network_that_tries_many_names_is_stopped_and_no_other() {
        let mut throttle = Throttle::default();
        (0..120).for_each(|name| throttle.failed(&attempt(&format!("dw.{name}"), 1)));
        assert!(throttle.wait(&attempt("dw.ann", 1)).is_some());
        assert_eq!(throttle.wait(&attempt("dw.ann", 2)), None);
    }
}
