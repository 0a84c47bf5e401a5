use std::collections::BTreeSet;

use millrace_flow::model::Dialect;
use millrace_protocol::agent::{Assignment, Ending, PluginRef, Session, SyncRequest};
use proptest::collection::vec;
use proptest::test_runner::{Config, RngSeed};
use proptest::{prop_assert, prop_assert_eq, proptest};

use super::*;

fn id(job: u32) -> AssignmentId {
    AssignmentId { run: 1, salt: 0, job, attempt: 1, leg: 0 }
}

fn offer(ids: impl IntoIterator<Item = AssignmentId>) -> SyncReply {
    let assignment = |id| Assignment {
        id,
        plugin: PluginRef { name: "".into(), version: "".into(), digest: "".into(), bundled: true },
        dialect: Dialect::Native,
        with: Default::default(),
        env: Default::default(),
        run_as: None,
        checked_params: Vec::new(),
        connection: None,
        context: Default::default(),
        workspace: None,
        artifacts: Default::default(),
        handover: Default::default(),
        timeout_ms: None,
        resume: None,
    };
    SyncReply { start: ids.into_iter().map(assignment).collect(), ..SyncReply::default() }
}

fn holding(jobs: u32) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.request(4).unwrap();
    ledger.replied(1, offer((0..jobs).map(id)));
    ledger
}

#[test]
fn results_overtake_a_held_sync_and_are_batched_behind_a_reporting_one() {
    let mut ledger = holding(3);
    assert_eq!(ledger.request(4).unwrap().held.len(), 3);
    assert!(ledger.request(4).is_none());
    ledger.finished(Report::new(id(0), Ending::Succeeded));
    let first = ledger.request(4).unwrap();
    ledger.finished(Report::new(id(1), Ending::Succeeded));
    ledger.finished(Report::new(id(2), Ending::Succeeded));
    assert!(ledger.request(4).is_none());
    assert!(
        matches!(ledger.replied(first.sequence, offer([]))[..], [Action::Forget(it)] if it == id(0))
    );
    assert_eq!(ledger.request(4).unwrap().results.len(), 2);
}

#[test]
fn progress_is_repeated_until_answered_and_again_after_an_outage() {
    let mut ledger = holding(1);
    ledger.request(4).unwrap();
    ledger.progressed(Progress {
        id: id(0),
        command: None,
        outputs: Default::default(),
        note: None,
    });
    assert_eq!(ledger.request(4).unwrap().progress.len(), 1);
    assert_eq!(ledger.request(0).unwrap().progress.len(), 1);
    ledger.replied(4, offer([]));
    assert_eq!(ledger.request(0).unwrap().progress.len(), 0);
    assert!(!ledger.failed(2));
    assert!(ledger.failed(5));
    assert_eq!(ledger.request(0).unwrap().progress.len(), 1);
}

#[test]
fn recovered_attempts_are_listed_until_sent_again_or_disowned() {
    let mut ledger = Ledger::new(Session::default(), [id(0), id(1), id(2)]);
    assert_eq!(ledger.request(4).unwrap().recovered.len(), 3);
    let reply = SyncReply { cancel: vec![id(0)], unknown: vec![id(1)], ..offer([id(0)]) };
    let actions = ledger.replied(1, reply);
    assert!(matches!(actions[..], [Action::Start { cancelled: true, .. }, Action::Abandon(_)]));
    let next = ledger.request(4).unwrap();
    assert_eq!((next.held, next.stopping, next.recovered), (vec![id(0)], vec![id(0)], vec![id(2)]));
}

const JOBS: u32 = 6;

/// A ledger, a network that loses, repeats and reorders, and a server that offers all it may.
#[derive(Default)]
struct World {
    ledger: Ledger,
    requests: Vec<SyncRequest>,
    replies: Vec<(u64, SyncReply)>,
    committed: BTreeSet<AssignmentId>,
    running: Vec<AssignmentId>,
    started: Vec<AssignmentId>,
    forgotten_early: bool,
}

impl World {
    fn step(&mut self, kind: u8, pick: usize) {
        let recent = |length: usize| length.checked_sub(1 + pick);
        match kind {
            0 => self.requests.extend(self.ledger.request(JOBS)),
            1 => {
                let Some(index) = recent(self.requests.len()) else { return };
                let request = &self.requests[index];
                self.committed.extend(request.results.iter().map(|report| report.id));
                let open = |id: &_| !self.committed.contains(id) && !request.held.contains(id);
                self.replies.push((request.sequence, offer((0..JOBS).map(id).filter(open))));
            }
            2 => {
                let Some(index) = recent(self.replies.len()) else { return };
                let (sequence, reply) = self.replies[index].clone();
                for action in self.ledger.replied(sequence, reply) {
                    match action {
                        Action::Start { assignment, .. } => {
                            self.running.push(assignment.id);
                            self.started.push(assignment.id);
                        }
                        Action::Forget(id) => self.forgotten_early |= !self.committed.contains(&id),
                        other => panic!("{other:?} was not asked for"),
                    }
                }
            }
            3 => {
                let Some(id) = self.running.pop() else { return };
                self.ledger.finished(Report::new(id, Ending::Succeeded));
            }
            _ => _ = self.ledger.failed(self.requests.len().saturating_sub(pick) as u64),
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn each_attempt_starts_once_and_is_reported_whatever_the_network_does(
        faults in vec((0..5u8, 0..4usize), 0..200),
    ) {
        let mut world = World::default();
        let calm = (0..4 * JOBS).flat_map(|_| 0..5).map(|kind| (kind, 0));
        faults.into_iter().chain(calm).for_each(|(kind, pick)| world.step(kind, pick));
        world.started.sort();
        prop_assert_eq!(world.started, (0..JOBS).map(id).collect::<Vec<_>>());
        prop_assert_eq!(world.committed.len(), JOBS as usize);
        prop_assert!(!world.forgotten_early);
    }
}
