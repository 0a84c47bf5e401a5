//! What to tell the server and what to make of its replies. It does no I/O and reads no clock.
//! The control plane's simulation compiles this file too, so it uses nothing else of this crate.
//!
//! While a sync with results is in flight nothing else is sent, so its reply is the newest and an
//! acknowledged attempt can be forgotten: any reply that still offers it is older, and ignored.

use std::collections::{BTreeMap, BTreeSet};

use millrace_protocol::agent::{
    Assignment, AssignmentId, Progress, Release, Report, Session, SyncReply, SyncRequest,
};

#[derive(Debug)]
pub enum Action {
    Start {
        assignment: Box<Assignment>,
        cancelled: bool,
    },
    Cancel(AssignmentId),
    /// The server has the result, so the attempt's files can go.
    Forget(AssignmentId),
    /// The server has no use for this recovered attempt.
    Abandon(AssignmentId),
    /// The server gave this recovered attempt up. It is held until its processes are gone.
    Discard(AssignmentId),
    Release(Release),
}

#[derive(Debug, Default)]
pub struct Ledger {
    session: Session,
    /// The sequence numbers of the latest request, and of the latest reply acted on.
    sent: u64,
    acted_on: u64,
    /// The latest request, until it is answered or fails.
    in_flight: Option<InFlight>,
    held: BTreeMap<AssignmentId, Held>,
    recovered: BTreeSet<AssignmentId>,
    results: BTreeMap<AssignmentId, Report>,
    /// There is progress that no request has carried.
    has_news: bool,
    after_failure: bool,
    /// Lets the simulation show that it would notice.
    #[cfg(test)]
    pub starts_what_it_holds: bool,
}

#[derive(Debug)]
struct InFlight {
    results: Vec<AssignmentId>,
    slots: u32,
}

#[derive(Debug, Default)]
struct Held {
    stopping: bool,
    progress: Option<Progress>,
    delivery: Delivery,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Delivery {
    #[default]
    Unsent,
    /// Carried by every request until the latest is answered.
    Sent,
    Confirmed,
}

impl Ledger {
    pub fn new(session: Session, recovered: impl IntoIterator<Item = AssignmentId>) -> Self {
        Self { session, recovered: recovered.into_iter().collect(), ..Self::default() }
    }

    pub fn progressed(&mut self, progress: Progress) {
        if let Some(held) = self.held.get_mut(&progress.id) {
            held.progress = Some(progress);
            held.delivery = Delivery::Unsent;
            self.has_news = true;
        }
    }

    pub fn finished(&mut self, report: Report) {
        self.held.remove(&report.id);
        self.results.insert(report.id, report);
    }

    pub fn has_results(&self) -> bool {
        self.result_count() > 0
    }

    pub fn result_count(&self) -> usize {
        self.results.len()
    }

    /// The request to send now, if one is due.
    pub fn request(&mut self, slots: u32) -> Option<SyncRequest> {
        if let Some(latest) = &self.in_flight {
            let has_more = self.has_results() || self.has_news || slots != latest.slots;
            if !latest.results.is_empty() || !has_more {
                return None;
            }
        }
        self.sent += 1;
        self.has_news = false;
        self.in_flight = Some(InFlight { results: self.results.keys().copied().collect(), slots });
        let mut request = SyncRequest {
            session: self.session.clone(),
            sequence: self.sent,
            after_failure: self.after_failure,
            slots,
            recovered: self.recovered.iter().copied().collect(),
            results: self.results.values().cloned().collect(),
            ..SyncRequest::default()
        };
        for (id, held) in &mut self.held {
            request.held.push(*id);
            request.stopping.extend(held.stopping.then_some(*id));
            if held.delivery == Delivery::Unsent {
                held.delivery = Delivery::Sent;
            }
            if held.delivery != Delivery::Confirmed {
                request.progress.extend(held.progress.clone());
            }
        }
        Some(request)
    }

    /// Returns whether it was the latest request, whose content must now be sent again.
    pub fn failed(&mut self, sequence: u64) -> bool {
        if sequence == self.sent {
            (self.in_flight, self.after_failure) = (None, true);
            // The server may have restarted and forgotten.
            self.held.values_mut().for_each(|held| held.delivery = Delivery::Unsent);
        }
        sequence == self.sent
    }

    /// Starts come first among the actions, as they are what a waiting chain needs.
    pub fn replied(&mut self, sequence: u64, reply: SyncReply) -> Vec<Action> {
        let mut actions = Vec::new();
        if sequence <= self.acted_on {
            return actions;
        }
        (self.acted_on, self.after_failure) = (sequence, false);
        let answered = self.in_flight.take_if(|_| sequence == self.sent);

        let cancel = BTreeSet::from_iter(reply.cancel);
        for assignment in reply.start {
            let id = assignment.id;
            if !self.has_started(id) {
                let cancelled = cancel.contains(&id);
                self.recovered.remove(&id);
                self.held.insert(id, Held { stopping: cancelled, ..Held::default() });
                actions.push(Action::Start { assignment: Box::new(assignment), cancelled });
            }
        }
        for (id, held) in &mut self.held {
            if !held.stopping && cancel.contains(id) {
                held.stopping = true;
                actions.push(Action::Cancel(*id));
            }
            // A request that was overtaken may have been answered without being read.
            if answered.is_some() && held.delivery == Delivery::Sent {
                held.delivery = Delivery::Confirmed;
            }
        }
        for id in answered.into_iter().flat_map(|request| request.results) {
            self.results.remove(&id);
            actions.push(Action::Forget(id));
        }
        for id in reply.unknown.into_iter().filter(|id| self.recovered.remove(id)) {
            if cancel.contains(&id) {
                self.held.insert(id, Held { stopping: true, ..Held::default() });
                actions.push(Action::Discard(id));
            } else {
                actions.push(Action::Abandon(id));
            }
        }
        actions.extend(reply.released.into_iter().map(Action::Release));
        actions
    }

    fn has_started(&self, id: AssignmentId) -> bool {
        #[cfg(test)]
        if self.starts_what_it_holds {
            return false;
        }
        self.held.contains_key(&id) || self.results.contains_key(&id)
    }
}
