//! The one writer. It drains the waiting commands, applies them to the scheduler, commits what
//! changed in one transaction, and only then answers. There is no batching timer: a turn holds
//! whatever arrived during the one before.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Sleep;
use tokio_util::sync::CancellationToken;

use crate::definitions::Definitions;
use crate::error::{Error, Result};
use crate::health::Trouble;
use crate::hindsight::Inquiry;
use crate::history::Question;
use crate::records::FlowKey;
use crate::scheduler::{Options, Scheduler};
use crate::store::{self, Lead, Store};

const COMMANDS_A_TURN: usize = 1024;
/// The wall clock may be set while the writer sleeps, so it never sleeps for longer.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// This long between two turns means that the process was suspended or the clock jumped.
const BREAK: SignedDuration = SignedDuration::from_secs(4);
/// The ticks of a break up to this long are late rather than missed.
const SHORT_BREAK: Duration = Duration::from_secs(30);
/// A clock that goes back by more leaves every timer in memory wrong.
const SET_BACK: SignedDuration = SignedDuration::from_secs(-2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

/// The time, to the millisecond.
pub fn now() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).expect("the clock is in range")
}

fn not_leading() -> Error {
    Error::unavailable("this server has lost the database or the lead; try again shortly")
}

trait Command: Send {
    fn apply(&mut self, scheduler: &mut Scheduler);
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Call<F, T> {
    work: F,
    result: Option<Result<T>>,
    caller: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&mut Scheduler) -> Result<T> + Send, T: Send> Command for Call<F, T> {
    fn apply(&mut self, scheduler: &mut Scheduler) {
        self.result = Some((self.work)(scheduler));
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        let Self { result, caller, .. } = *self;
        if let Some(result) = committed.err().map(Err).or(result) {
            // The caller may have hung up. What it asked for has happened all the same.
            drop(caller.send(result));
        }
    }
}

#[derive(Clone)]
pub struct Writer(mpsc::Sender<Box<dyn Command>>);

impl Writer {
    /// Runs `work` on the scheduler and returns once its changes are durable. It may be run again
    /// on a reloaded scheduler if another command spoils the commit.
    pub async fn call<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Scheduler) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let stopping = || Error::unavailable("the server is stopping");
        let (caller, answer) = oneshot::channel();
        self.0.send(Box::new(Call { work, result: None, caller })).await.map_err(|_| stopping())?;
        answer.await.map_err(|_| stopping())?
    }
}

/// The one way to a scheduler, at start-up and after a failure. The clock is read once it is loaded.
pub async fn load_scheduler(
    store: &Store,
    definitions: &Definitions,
    options: &Options,
    clock: impl FnOnce() -> Timestamp,
) -> Result<Scheduler> {
    store.reconnect().await?;
    // Not a 503: waiting does not help, and another server may have the key.
    let unfit =
        |cause| Error::new(axum::http::StatusCode::INTERNAL_SERVER_ERROR, format!("{cause}"));
    options.keys.follow(&store.keys().await?).map_err(unfit)?;
    let snapshot = store.snapshot().await?;
    let deployed = snapshot.projects.iter().flat_map(|project| project.flow_keys());
    let running = snapshot.live_runs.iter().map(|(run, _)| FlowKey::of(&run.record));
    let mut graphs = HashMap::new();
    for key in deployed.chain(running).collect::<Vec<_>>() {
        let graph = definitions.get(store, &key).await?;
        graphs.insert(key, graph);
    }
    Ok(Scheduler::new(options.clone(), snapshot, &graphs, clock()))
}

pub struct WriterLoop {
    store: Arc<Store>,
    definitions: Arc<Definitions>,
    options: Options,
    commands: mpsc::Receiver<Box<dyn Command>>,
    questions: mpsc::UnboundedSender<Question>,
    inquiries: mpsc::UnboundedSender<Inquiry>,
    /// `None` when memory may differ from the database.
    scheduler: Option<Scheduler>,
    lead: watch::Receiver<Option<Lead>>,
    /// The lead that the scheduler was loaded under.
    loaded_under: Option<Lead>,
    clock: fn() -> Timestamp,
    /// When the scheduler last looked at the clock.
    last_look: Timestamp,
    last_good_turn: Option<Instant>,
    /// What callers are told while there is no scheduler.
    refusal: Error,
    trouble: Trouble,
}

enum Failure {
    /// The database is away or full. Any commit would have failed.
    Transient(Error),
    /// Something in this turn is at fault.
    Spoilt(Error),
}

impl WriterLoop {
    pub async fn load(
        store: Arc<Store>,
        definitions: Arc<Definitions>,
        options: Options,
        questions: mpsc::UnboundedSender<Question>,
        inquiries: mpsc::UnboundedSender<Inquiry>,
    ) -> Result<(Self, Writer)> {
        let (sender, commands) = mpsc::channel(4 * COMMANDS_A_TURN);
        let mut writer = Self {
            lead: store.watch_lead(),
            store,
            definitions,
            options,
            commands,
            questions,
            inquiries,
            scheduler: None,
            loaded_under: None,
            clock: now,
            last_look: now(),
            last_good_turn: None,
            refusal: not_leading(),
            trouble: Trouble::default(),
        };
        if writer.lead.borrow().is_some() {
            writer.scheduler = Some(writer.reload().await?);
        }
        Ok((writer, Writer(sender)))
    }

    #[cfg(test)]
    pub fn with_clock(self, clock: fn() -> Timestamp) -> Self {
        Self { clock, scheduler: None, ..self }
    }

    async fn reload(&mut self) -> Result<Scheduler> {
        self.loaded_under = self.lead.borrow().clone();
        let lead = self.loaded_under.as_ref().ok_or_else(not_leading)?;
        // A load that worked now would show a ready leader, which is about to give its lease back.
        if let Some(why) = self.store.resignation(&lead.term) {
            return Err(Error::unavailable(why));
        }
        let attended_at = lead.relieved_at.max(self.last_good_turn);
        // Measured first, because load makes ticks late and never absent.
        let is_short = attended_at.is_some_and(|at| at.elapsed() < SHORT_BREAK);
        let mut scheduler =
            load_scheduler(&self.store, &self.definitions, &self.options, self.clock).await?;
        if is_short {
            scheduler.bridge_gap();
        }
        self.last_look = (self.clock)();
        Ok(scheduler)
    }

    pub async fn run(mut self, shutdown: CancellationToken) {
        let mut commands = Vec::new();
        let mut failures = 0;
        let mut lead = self.lead.clone();
        // Putting one timer off is free, where setting a new one may wake another thread.
        let mut alarm = pin!(tokio::time::sleep(LONGEST_SLEEP));
        while !shutdown.is_cancelled() {
            let is_leading = lead.borrow_and_update().is_some();
            // A connection that was cut may never answer, so a turn ends with the lead.
            let turned = tokio::select! {
                biased;
                _ = lead.changed() => Err(Failure::Transient(not_leading())),
                turned = self.turn(&mut commands) => turned,
            };
            let committed = match turned {
                Ok(()) => true,
                Err(Failure::Spoilt(_)) if commands.len() > 1 => {
                    self.turn_singly(&mut commands).await
                }
                Err(Failure::Spoilt(error) | Failure::Transient(error)) => {
                    commands.drain(..).for_each(|command| command.answer(Err(error.clone())));
                    self.refusal = Error::unavailable(error.detail);
                    false
                }
            };
            failures = if committed || !is_leading { 0 } else { failures + 1 };
            tokio::select! {
                biased;
                () = shutdown.cancelled() => {}
                _ = lead.changed() => {}
                () = self.gather(&mut commands, failures, alarm.as_mut()) => {}
            }
        }
    }

    /// Waits for commands or a timer. After repeated failures it backs off, turning callers away.
    async fn gather(
        &mut self,
        commands: &mut Vec<Box<dyn Command>>,
        failures: u32,
        mut alarm: Pin<&mut Sleep>,
    ) {
        let mut sleep = LONGEST_SLEEP;
        if let Some(scheduler) = &self.scheduler {
            if let Some(timer) = scheduler.next_timer() {
                let until = timer.duration_since((self.clock)());
                sleep = sleep.min(until.try_into().unwrap_or_default());
            }
        } else if failures > 1 {
            let backoff = Duration::from_millis(50 << failures.min(8)).min(LONGEST_BACKOFF);
            let refuse = async {
                while let Some(command) = self.commands.recv().await {
                    command.answer(Err(self.refusal.clone()));
                }
            };
            return drop(tokio::time::timeout(backoff, refuse).await);
        } else if self.lead.borrow().is_some() {
            return;
        }
        alarm.as_mut().reset(tokio::time::Instant::now() + sleep);
        tokio::select! {
            biased;
            _ = self.commands.recv_many(commands, COMMANDS_A_TURN) => {}
            () = alarm => {}
        }
        // A commit may keep this thread. First let the last answers out, and waiting requests in.
        tokio::task::yield_now().await;
        let room = COMMANDS_A_TURN - commands.len();
        commands.extend(std::iter::from_fn(|| self.commands.try_recv().ok()).take(room));
    }

    /// The scheduler, fit for a turn at `last_look`.
    async fn take_scheduler(&mut self) -> Result<Scheduler> {
        let now = (self.clock)();
        let passed = now.duration_since(std::mem::replace(&mut self.last_look, now));
        match self.scheduler.take().filter(|_| *self.lead.borrow() == self.loaded_under) {
            Some(_) if passed < SET_BACK => tracing::warn!("the clock went back by {:#}", -passed),
            Some(mut scheduler) => {
                if passed > BREAK {
                    scheduler.note_outage(now);
                    if passed.unsigned_abs() < SHORT_BREAK {
                        scheduler.bridge_gap();
                    } else {
                        tracing::warn!("the clock jumped, or the server was paused, by {passed:#}");
                    }
                }
                return Ok(scheduler);
            }
            None => {}
        }
        let reloaded = self.reload().await;
        if let (Err(error), Some(lead)) = (&reloaded, &self.loaded_under) {
            self.trouble.report(format_args!("cannot load the scheduler: {error}"));
            if error.status != axum::http::StatusCode::SERVICE_UNAVAILABLE {
                self.store.resign(lead.term.clone(), error.detail.clone());
            }
        }
        reloaded
    }

    /// Finds the command that spoilt a turn by giving each a turn of its own.
    async fn turn_singly(&mut self, commands: &mut Vec<Box<dyn Command>>) -> bool {
        let mut committed = false;
        for command in std::mem::take(commands) {
            let mut alone = vec![command];
            match self.turn(&mut alone).await {
                Ok(()) => committed = true,
                Err(Failure::Spoilt(error) | Failure::Transient(error)) => {
                    alone.into_iter().for_each(|command| command.answer(Err(error.clone())));
                }
            }
        }
        committed
    }

    /// On success, answers and removes `commands`. On failure, the scheduler is gone.
    async fn turn(&mut self, commands: &mut Vec<Box<dyn Command>>) -> Result<(), Failure> {
        let mut scheduler = self.take_scheduler().await.map_err(Failure::Transient)?;
        let now = self.last_look;
        let decide = AssertUnwindSafe(|| {
            scheduler.advance(now);
            commands.iter_mut().for_each(|command| command.apply(&mut scheduler));
            scheduler.finish_turn()
        });
        let outcome = catch_unwind(decide)
            .map_err(|_| Failure::Spoilt(Error::internal("the scheduler panicked")))?;
        // After a pause, even an answer from memory may be that of a former leader.
        if !outcome.batch.is_empty() || !self.store.is_lease_fresh() {
            let began = Instant::now();
            self.store.commit(outcome.batch).await.map_err(|error| {
                match store::is_transient(&error) {
                    true => {
                        self.trouble.report(format_args!("a commit failed: {error}"));
                        Failure::Transient(error.into())
                    }
                    false => Failure::Spoilt(error.into()),
                }
            })?;
            crate::telemetry::committed(began.elapsed());
            self.trouble.end("the database takes commits again");
        }
        self.last_good_turn = Some(Instant::now());
        self.scheduler = Some(scheduler);
        outcome.messages.into_iter().for_each(|send| send());
        outcome.questions.into_iter().for_each(|question| drop(self.questions.send(question)));
        outcome.inquiries.into_iter().for_each(|inquiry| drop(self.inquiries.send(inquiry)));
        commands.drain(..).for_each(|command| command.answer(Ok(())));
        Ok(())
    }
}
