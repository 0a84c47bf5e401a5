//! Two servers on one database. A deposed leader is told nothing, and goes on until the fence stops
//! it: the worst that a lease and a wrong clock could allow.

use jiff::{SignedDuration, Timestamp};
use millrace_protocol::agent::{SyncReply, SyncRequest};
use tokio::sync::oneshot::{Receiver, error::TryRecvError};

use super::Sabotage;
use super::stage::Stage;
use crate::definitions::Definitions;
use crate::records::AgentId;
use crate::scheduler::Scheduler;
use crate::writer::load_scheduler;

/// One sync of one agent process.
#[derive(Clone)]
pub struct Call {
    pub host: usize,
    pub agent: AgentId,
    pub request: SyncRequest,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Crash {
    BeforeCommit,
    AfterCommit,
}

#[derive(Default)]
pub struct Server {
    pub scheduler: Option<Scheduler>,
    pub is_frozen: bool,
    /// How its next turn ends.
    pub doom: Option<Crash>,
    held: Vec<(Call, Receiver<SyncReply>)>,
}

pub struct Servers<'a> {
    pub stage: &'a Stage,
    pub all: [Server; 2],
    /// The last to have taken the lead.
    pub leader: usize,
    pub takeovers: u32,
    pub now: Timestamp,
    /// When the leader last completed a turn.
    pub turned_at: Timestamp,
    /// On their way to agents. With no reply, the call fails.
    pub answers: Vec<(Call, Option<SyncReply>)>,
    definitions: Definitions,
}

impl<'a> Servers<'a> {
    pub async fn new(stage: &'a Stage) -> Self {
        let ((all, answers, definitions), now) = (Default::default(), stage.start);
        let mut servers =
            Self { stage, all, leader: 0, takeovers: 0, now, turned_at: now, answers, definitions };
        servers.take_over(0).await;
        servers
    }

    pub fn is_up(&self, server: usize) -> bool {
        self.all[server].scheduler.is_some() && !self.all[server].is_frozen
    }

    pub fn crash(&mut self, server: usize) {
        let held = std::mem::take(&mut self.all[server]).held;
        self.answers.extend(held.into_iter().map(|(call, _)| (call, None)));
    }

    pub async fn take_over(&mut self, server: usize) {
        self.crash(server);
        let (store, options) = (&self.stage.stores[server], &self.stage.rig.options);
        store.seize_lead().await.unwrap();
        let loaded = load_scheduler(store, &self.definitions, options, || self.now).await;
        self.all[server].scheduler = Some(loaded.unwrap());
        (self.leader, self.takeovers) = (server, self.takeovers + 1);
        self.turn(server, |_| ()).await;
    }

    /// As the writer does it. Nothing if the caller gets no answer.
    pub async fn turn<T>(
        &mut self,
        server: usize,
        command: impl FnOnce(&mut Scheduler) -> T,
    ) -> Option<T> {
        let this = Some(&mut self.all[server]).filter(|it| !it.is_frozen)?;
        let scheduler = this.scheduler.as_mut()?;
        scheduler.advance(self.now);
        let result = command(scheduler);
        let outcome = scheduler.finish_turn();
        let mut survives = this.doom.is_none();
        if !outcome.batch.is_empty()
            && this.doom != Some(Crash::BeforeCommit)
            && let Err(error) = self.stage.stores[server].commit(outcome.batch).await
        {
            let is_expected = server != self.leader || Sabotage::EpochCheck.is_on();
            assert!(is_expected, "the leader cannot commit: {error}");
            survives = false;
        }
        if !survives {
            self.crash(server);
            return None;
        }
        if server == self.leader {
            self.turned_at = self.now;
        }
        outcome.messages.into_iter().for_each(|send| send());
        self.collect_answers(server);
        Some(result)
    }

    fn collect_answers(&mut self, server: usize) {
        self.all[server].held.retain_mut(|(call, reply)| match reply.try_recv() {
            Err(TryRecvError::Empty) => true,
            reply => {
                self.answers.push((call.clone(), reply.ok()));
                false
            }
        });
    }

    pub async fn receive(&mut self, server: usize, call: Call) {
        match self.turn(server, |scheduler| scheduler.sync(&call.agent, &call.request)).await {
            Some(Ok(reply)) => self.all[server].held.push((call, reply)),
            _ => self.answers.push((call, None)),
        }
        self.collect_answers(server);
    }

    /// The calls that have nothing to be told are answered, as a heartbeat.
    pub async fn end_holds(&mut self, server: usize) {
        let calls = Vec::from_iter(self.all[server].held.iter().map(|(call, _)| call.clone()));
        for Call { agent, request, .. } in calls {
            self.turn(server, |scheduler| drop(scheduler.end_hold(&agent, request.sequence))).await;
        }
    }

    pub async fn pass(&mut self, seconds: i64) {
        let until = self.now + SignedDuration::from_secs(seconds);
        loop {
            let timer =
                |server: usize| Some((self.all[server].scheduler.as_ref()?.next_timer()?, server));
            let next = (0..2).filter(|&server| self.is_up(server)).filter_map(timer).min();
            let Some((at, server)) = next.filter(|(at, _)| *at <= until) else { break };
            self.now = self.now.max(at);
            self.turn(server, |_| ()).await;
        }
        self.now = until;
    }
}
