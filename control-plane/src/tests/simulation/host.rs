//! A host: an agent that decides by its real ledger and its real reading of records, a disk that a
//! reboot damages, and processes that outlive the agent.

use std::collections::BTreeMap;

use millrace_protocol::agent::{AssignmentId, Ending, Report, Session, SyncReply, SyncRequest};

use super::Sabotage;
use super::dice::Dice;
use super::fate::{Fate, Trace};
use super::ledger::{Action, Ledger};
use super::promises::Witness;
use crate::records::AgentId;

const SLOTS: u32 = 2;

pub struct Host {
    pub id: AgentId,
    pub session: Session,
    pub agent: Option<Agent>,
    pub is_frozen: bool,
    records: BTreeMap<AssignmentId, Record>,
    /// Its deletion may not have reached the disk.
    last_deleted: Option<(AssignmentId, Record)>,
    /// Each with whether it has been told to stop.
    processes: BTreeMap<AssignmentId, bool>,
}

pub struct Agent {
    ledger: Ledger,
    tasks: Vec<Task>,
    /// The sequence number of its latest call.
    pub sent: u64,
}

struct Task {
    id: AssignmentId,
    is_cancelled: bool,
    has_begun: bool,
    is_reported: bool,
}

#[derive(Clone)]
struct Record {
    boot: String,
    trace: Trace<(), Ending>,
}

fn failure(reason: &str) -> Ending {
    Ending::Failed { reason: reason.into(), retryable: true, exit_code: None }
}

impl Host {
    pub fn new(name: &str) -> Self {
        let session = Session { number: 0, boot: name.into(), folder: name.into() };
        let (records, last_deleted, processes) = Default::default();
        let mut host = Self {
            id: name.into(),
            session,
            agent: None,
            is_frozen: false,
            records,
            last_deleted,
            processes,
        };
        host.start_agent();
        host
    }

    /// Another machine, with a copy of this one's data folder.
    pub fn copy(&self) -> Self {
        let mut copy =
            Self { id: self.id.clone(), records: self.records.clone(), ..Self::new("copy") };
        copy.session.number = self.session.number;
        copy.start_agent();
        copy
    }

    /// In the place of any that is running.
    pub fn start_agent(&mut self) {
        self.session.number += 1;
        let mut ledger = Ledger::new(self.session.clone(), self.records.keys().copied());
        ledger.starts_what_it_holds = Sabotage::StartGuard.is_on();
        (self.agent, self.is_frozen) = (Some(Agent { ledger, tasks: Vec::new(), sent: 0 }), false);
    }

    pub fn reboot(&mut self, dice: &mut Dice, witness: &mut Witness) {
        self.agent = None;
        self.processes.clear();
        self.session.boot.push('+');
        self.records.keys().for_each(|id| witness.power_was_cut(*id, &self.session.folder));
        self.records.extend(self.last_deleted.take());
        self.records.retain(|_, record| {
            match dice.below(5) {
                0 => return false,
                1 => record.trace = Trace::Blank { is_first: true },
                2 => record.trace = Trace::Claimed { by: Some(()), exit: None },
                _ => {}
            }
            true
        });
    }

    fn awake(&mut self) -> Option<&mut Agent> {
        self.agent.as_mut().filter(|_| !self.is_frozen)
    }

    pub fn request(&mut self) -> Option<SyncRequest> {
        let agent = self.awake()?;
        agent.ledger.request(SLOTS).inspect(|request| agent.sent = request.sequence)
    }

    /// With no reply, the call has failed or timed out.
    pub fn hear(&mut self, sequence: u64, reply: Option<SyncReply>, witness: &mut Witness) {
        let Some(agent) = self.agent.as_mut().filter(|_| !self.is_frozen) else { return };
        let Some(reply) = reply else {
            agent.ledger.failed(sequence);
            return;
        };
        let task = |id, is_cancelled, has_begun, is_reported| Task {
            id,
            is_cancelled,
            has_begun,
            is_reported,
        };
        for action in agent.ledger.replied(sequence, reply) {
            match action {
                Action::Start { assignment, cancelled } => {
                    agent.tasks.push(task(assignment.id, cancelled, false, true));
                }
                Action::Cancel(id) => {
                    agent.tasks.iter_mut().for_each(|task| task.is_cancelled |= task.id == id);
                }
                Action::Forget(id) => {
                    self.last_deleted = self.records.remove_entry(&id);
                    witness.result_was_acknowledged(id, &self.session.folder);
                }
                Action::Abandon(id) => agent.tasks.push(task(id, false, true, false)),
                Action::Discard(id) => agent.tasks.push(task(id, true, true, true)),
                Action::Release(_) => {}
            }
        }
    }

    /// One attempt takes its next step.
    pub fn work(&mut self, dice: &mut Dice, witness: &mut Witness) {
        let Some(agent) = self.agent.as_mut().filter(|_| !self.is_frozen) else { return };
        let Some(place) = dice.place(agent.tasks.len()) else { return };
        let (task, boot) = (&mut agent.tasks[place], &self.session.boot);
        let fate = self.records.get(&task.id).map(|it| it.trace.clone().fate(it.boot != *boot));
        let has_begun = std::mem::replace(&mut task.has_begun, true);
        let ending = match fate.unwrap_or(Fate::NeverStarted) {
            Fate::Ended(ending) => ending,
            Fate::MayBeAlive(()) => {
                if let Some(stop) = self.processes.get_mut(&task.id).filter(|_| task.is_cancelled) {
                    witness.is_stopped(task.id);
                    *stop = true;
                }
                return;
            }
            _ if task.is_cancelled => Ending::Cancelled,
            Fate::NeverStarted if !has_begun => {
                witness.starts(task.id, &self.session.folder);
                let trace = Trace::Claimed { by: Some(()), exit: None };
                self.records.insert(task.id, Record { boot: boot.clone(), trace });
                self.processes.insert(task.id, false);
                return;
            }
            Fate::NeverStarted | Fate::Dead => failure("nothing is left of it"),
        };
        match agent.tasks.remove(place) {
            Task { id, is_reported: true, .. } => agent.ledger.finished(Report::new(id, ending)),
            Task { id, .. } => drop(self.records.remove(&id)),
        }
    }

    /// One process ends, and its supervisor records how.
    pub fn exit(&mut self, dice: &mut Dice, witness: &mut Witness) {
        let Some(place) = dice.place(self.processes.len()) else { return };
        let id = *self.processes.keys().nth(place).unwrap();
        let ending = match self.processes.remove(&id) {
            Some(true) => Ending::Cancelled,
            _ if dice.one_in(4) => failure("it broke"),
            _ => Ending::Succeeded,
        };
        witness.exits(id, &ending);
        let trace = Trace::Claimed { by: Some(()), exit: Some(ending) };
        self.records.entry(id).and_modify(|record| record.trace = trace);
    }

    pub fn has_work(&self) -> bool {
        !self.processes.is_empty() || self.agent.as_ref().is_some_and(|it| !it.tasks.is_empty())
    }

    pub fn records_kept(&self) -> usize {
        self.records.len()
    }
}
