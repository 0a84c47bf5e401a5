//! What goes wrong, how often, and for how long. Faults overlap, but not on one process.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::cluster::{Cluster, Harm, LOST_AFTER, Node};
use super::ledger::Ledger;
use super::users::Users;
use crate::harness::Link;

const BRIEF: Duration = Duration::from_millis(150);
/// Long enough for an agent's jobs to be lost, and for a leader's lease to run out.
const LONG: Duration = LOST_AFTER.saturating_add(Duration::from_secs(4));
const SUPERVISOR_KILLED: &str = "supervisor killed";

#[derive(Clone, Copy)]
enum Fault {
    Agent(Harm, Duration),
    Server(Harm, Duration),
    KillSupervisor,
    Cancel,
}

/// Each with its weight and its longest duration. Those that stop all work for long are rare.
const KINDS: &[(&str, usize, Fault)] = &[
    ("agent killed", 220, Fault::Agent(Harm::Stop(Signal::KILL), BRIEF)),
    ("agent killed for long", 3, Fault::Agent(Harm::Stop(Signal::KILL), LONG)),
    ("agent stopped", 40, Fault::Agent(Harm::Stop(Signal::TERM), BRIEF)),
    ("agent frozen", 100, Fault::Agent(Harm::Freeze, BRIEF)),
    ("agent frozen for long", 4, Fault::Agent(Harm::Freeze, LONG)),
    ("agent cut off", 100, Fault::Agent(Harm::Outgoing(Link::Cut), BRIEF)),
    ("agent's calls delayed", 60, Fault::Agent(Harm::Outgoing(Link::Stalled), BRIEF)),
    ("agent's replies lost", 120, Fault::Agent(Harm::Outgoing(Link::Deaf), BRIEF)),
    ("server killed", 35, Fault::Server(Harm::Stop(Signal::KILL), BRIEF)),
    ("server stopped", 15, Fault::Server(Harm::Stop(Signal::TERM), BRIEF)),
    ("server frozen", 50, Fault::Server(Harm::Freeze, BRIEF)),
    ("server frozen for long", 5, Fault::Server(Harm::Freeze, LONG)),
    ("server cut off", 30, Fault::Server(Harm::Incoming(Link::Cut), BRIEF)),
    ("server's replies lost", 30, Fault::Server(Harm::Incoming(Link::Deaf), BRIEF)),
    ("database cut off", 25, Fault::Server(Harm::Outgoing(Link::Cut), BRIEF)),
    ("database's replies lost", 20, Fault::Server(Harm::Outgoing(Link::Deaf), BRIEF)),
    ("database delayed for long", 3, Fault::Server(Harm::Outgoing(Link::Stalled), LONG)),
    (SUPERVISOR_KILLED, 35, Fault::KillSupervisor),
    ("run cancelled", 90, Fault::Cancel),
];

pub struct Faults {
    seed: u64,
    throws: u64,
    struck: BTreeMap<&'static str, usize>,
}

impl Faults {
    pub fn new(seed: u64) -> Self {
        Self { seed, throws: 0, struck: BTreeMap::new() }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.throws += 1;
        let mut hasher = DefaultHasher::new();
        (self.seed, self.throws).hash(&mut hasher);
        hasher.finish() as usize % bound
    }

    pub fn count(&self) -> usize {
        self.struck.values().sum()
    }

    pub fn supervisors_killed(&self) -> usize {
        self.struck.get(SUPERVISOR_KILLED).copied().unwrap_or(0)
    }

    /// Tries one fault. It counts only if it found a target.
    pub fn strike(&mut self, cluster: &mut Cluster, users: &Users, ledger: &Ledger) {
        let mut weighted = KINDS.iter().flat_map(|kind| std::iter::repeat_n(kind, kind.1));
        let pick = self.below(weighted.clone().count());
        let (name, _, fault) = *weighted.nth(pick).unwrap();
        let (target, percent) = (self.below(1 << 16), 75 + self.below(26) as u32);
        let hit = |nodes: &mut [Node], harm, longest: Duration| {
            nodes[target % nodes.len()].suffer(harm, longest * percent / 100)
        };
        let has_struck = match fault {
            Fault::Agent(harm, longest) => hit(&mut cluster.agents, harm, longest),
            Fault::Server(harm, longest) => hit(&mut cluster.servers, harm, longest),
            Fault::KillSupervisor => {
                let busy = ledger.newest_supervisor().filter(|pid| cluster.has_supervisor(*pid));
                busy.and_then(Pid::from_raw)
                    .is_some_and(|it| kill_process(it, Signal::KILL).is_ok())
            }
            Fault::Cancel => !users.owe_a_cancel.swap(true, Ordering::Relaxed),
        };
        if has_struck {
            *self.struck.entry(name).or_default() += 1;
        }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds =
            Vec::from_iter(self.struck.iter().map(|(name, count)| format!("{count} {name}")));
        write!(f, "{} faults: {}", self.count(), kinds.join(", "))
    }
}
