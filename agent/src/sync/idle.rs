//! Decides when an agent with nothing to do may exit.
//!
//! An assignment may be on its way at that very moment. So the agent first offers no slots, and
//! goes only once the server has answered that and there is still nothing to do.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Default)]
pub struct Idle {
    limit: Option<Duration>,
    since: Option<Instant>,
    is_leaving: bool,
    /// The sequence number of the first sync that said so.
    told: Option<u64>,
    heard: bool,
}

impl Idle {
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Returns whether to exit now.
    pub fn observe(&mut self, is_busy: impl FnOnce() -> bool) -> bool {
        let Some(limit) = self.limit else { return false };
        if is_busy() {
            *self = Self::new(self.limit);
        } else {
            self.is_leaving = self.since.get_or_insert_with(Instant::now).elapsed() >= limit;
        }
        self.heard
    }

    pub fn is_leaving(&self) -> bool {
        self.is_leaving
    }

    pub fn wake_at(&self) -> Option<Instant> {
        self.since.filter(|_| !self.is_leaving)?.checked_add(self.limit?)
    }

    pub fn sent(&mut self, sequence: u64) {
        self.told = self.told.or(self.is_leaving.then_some(sequence));
    }

    pub fn answered(&mut self, sequence: u64) {
        self.heard |= self.told.is_some_and(|told| told <= sequence);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_leaves_only_after_an_answer_to_its_last_word_that_brings_no_work() {
        let mut idle = Idle::new(Some(Duration::ZERO));
        idle.sent(1);
        assert!(!idle.observe(|| false) && idle.is_leaving());
        idle.sent(2);
        idle.answered(1);
        assert!(!idle.observe(|| false));
        idle.answered(2);
        assert!(!idle.observe(|| true) && !idle.is_leaving());

        assert!(!idle.observe(|| false));
        idle.sent(3);
        idle.answered(3);
        assert!(idle.observe(|| false));
    }
}
