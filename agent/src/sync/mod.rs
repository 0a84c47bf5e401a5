//! The sync loop: carries the ledger's requests to the server and acts on what comes back.

mod capacity;
mod idle;
mod join;
mod ledger;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
pub use join::join;
use millrace_protocol::agent::{AssignmentId, Progress, Report, SyncReply};
use reqwest::StatusCode;
use tokio::sync::mpsc;
use tokio::task::{self, JoinError, JoinSet};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::capacity::Capacity;
use self::idle::Idle;
use self::ledger::{Action, Ledger};
use crate::Services;
use crate::attempt::{self, Journal};
use crate::folder::Folder;
use crate::server::CallError;
use crate::wait::{Backoff, reach};

/// After starting jobs, the next sync waits this long for half of them to end.
const LINGER: Duration = Duration::from_millis(3);
/// A job that has run for longer is not waited for.
const SHORT: Duration = Duration::from_millis(10);
/// How often the server is asked about workspaces whose release may have been lost.
const LIST_WORKSPACES_EVERY: Duration = Duration::from_secs(60);

pub struct Loop<'a> {
    services: Arc<Services>,
    folder: &'a Folder,
    ledger: Ledger,
    calls: JoinSet<(u64, Result<SyncReply, CallError>)>,
    attempts: JoinSet<(Report, Journal)>,
    running: HashMap<AssignmentId, (task::Id, CancellationToken)>,
    /// Those of them that may yet prove short.
    just_started: Vec<(AssignmentId, Instant)>,
    /// Of reported attempts. Their files can wait until the new attempts are under way.
    reported: Vec<Journal>,
    /// Those of attempts that are recovered and not yet sent again, or ended and not yet reported.
    journals: BTreeMap<AssignmentId, Journal>,
    abandoned: JoinSet<()>,
    progress: (mpsc::UnboundedSender<Progress>, mpsc::UnboundedReceiver<Progress>),
    hush: Option<Hush>,
    backoff: Backoff,
    list_workspaces_at: Instant,
    outage: Complaint,
    capacity: Capacity,
    idle: Idle,
}

/// A time during which no sync is sent.
struct Hush {
    until: Instant,
    unless_results: bool,
}

impl<'a> Loop<'a> {
    pub fn new(
        services: Arc<Services>,
        folder: &'a Folder,
        recovered: BTreeMap<AssignmentId, Journal>,
    ) -> Self {
        Self {
            capacity: Capacity::new(),
            idle: Idle::new(services.config.exit_when_idle),
            services,
            folder,
            ledger: Ledger::new(folder.session.clone(), recovered.keys().copied()),
            calls: JoinSet::new(),
            attempts: JoinSet::new(),
            running: HashMap::new(),
            just_started: Vec::new(),
            reported: Vec::new(),
            journals: recovered,
            abandoned: JoinSet::new(),
            progress: mpsc::unbounded_channel(),
            hush: None,
            backoff: Backoff::SERVER,
            list_workspaces_at: Instant::now(),
            outage: Complaint::default(),
        }
    }

    /// Leaves jobs running, and returns only when nothing more can be started.
    pub async fn run(mut self, shutdown: &CancellationToken) -> anyhow::Result<()> {
        let ended = shutdown.run_until_cancelled(self.turn()).await;
        self.reported.drain(..).for_each(Journal::remove);
        self.attempts.shutdown().await;
        self.abandoned.shutdown().await;
        ended.unwrap_or(Ok(()))
    }

    async fn turn(&mut self) -> anyhow::Result<()> {
        loop {
            if self.reported.iter().any(|journal| !journal.entries.is_empty()) {
                task::yield_now().await;
            }
            self.reported.drain(..).for_each(Journal::remove);
            while let Some(ended) = self.attempts.try_join_next() {
                self.finish(ended);
            }
            // A workspace whose run goes on ties that run to this agent.
            let is_busy = || {
                !(self.running.is_empty() && self.journals.is_empty())
                    || self.ledger.has_results()
                    || !self.services.areas.unreleased().is_empty()
                    || self.services.owed_logs.has_any()
            };
            if self.idle.observe(is_busy) {
                return Ok(());
            }
            // A sync costs far more than a result in it, so jobs this short report together.
            let is_worth_a_sync = self.ledger.result_count() >= self.just_started.len().max(1);
            self.hush.take_if(|hush| hush.unless_results && is_worth_a_sync);
            if self.hush.is_none() {
                self.send_if_due();
            }
            let hushed_until = self.hush.as_ref().map(|hush| hush.until);
            tokio::select! {
                biased;
                Some(call) = self.calls.join_next() => match call? {
                    (sequence, Ok(reply)) => self.act_on(sequence, reply),
                    (sequence, Err(error)) => self.bear(sequence, error)?,
                },
                Some(ended) = self.attempts.join_next() => self.finish(ended),
                Some(progress) = self.progress.1.recv() => {
                    self.ledger.progressed(progress);
                    // Jobs that started together report together.
                    self.linger();
                }
                () = reach(hushed_until) => self.hush = None,
                () = reach(self.idle.wake_at()) => {}
                () = self.capacity.follow_load() => {}
            }
        }
    }

    fn linger(&mut self) {
        self.hush.get_or_insert(Hush { until: Instant::now() + LINGER, unless_results: true });
    }

    fn send_if_due(&mut self) {
        let slots = self.capacity.slots(&self.services.config, self.folder);
        let slots = if self.idle.is_leaving() { 0 } else { slots };
        let Some(mut request) = self.ledger.request(slots) else { return };
        self.idle.sent(request.sequence);
        self.capacity.describe(&self.services.config, &mut request);
        if self.list_workspaces_at <= Instant::now() {
            self.list_workspaces_at = Instant::now() + LIST_WORKSPACES_EVERY;
            request.workspaces = self.services.areas.unreleased();
        }
        let services = self.services.clone();
        self.calls.spawn(async move { (request.sequence, services.server.sync(&request).await) });
    }

    fn act_on(&mut self, sequence: u64, reply: SyncReply) {
        self.backoff = Backoff::SERVER;
        self.capacity.answered(sequence);
        self.idle.answered(sequence);
        if self.outage.withdraw() {
            info!("the server answers again");
        }
        self.just_started.retain(|(_, at)| at.elapsed() < SHORT);
        for action in self.ledger.replied(sequence, reply) {
            match action {
                Action::Start { assignment, cancelled } => {
                    let id = assignment.id;
                    let cancel = CancellationToken::new();
                    if cancelled {
                        cancel.cancel();
                    }
                    let journal = self.journals.remove(&id);
                    let journal = journal.unwrap_or_else(|| self.services.journals.begin(id));
                    let (services, progress) = (self.services.clone(), self.progress.0.clone());
                    let attempt =
                        attempt::run(services, assignment, journal, cancel.clone(), progress);
                    self.running.insert(id, (self.attempts.spawn(attempt).id(), cancel));
                    self.just_started.push((id, Instant::now()));
                    self.linger();
                }
                Action::Cancel(id) => self.running.get(&id).iter().for_each(|(_, it)| it.cancel()),
                Action::Forget(id) => self.reported.extend(self.journals.remove(&id)),
                Action::Abandon(id) => {
                    if let Some(journal) = self.journals.remove(&id) {
                        self.abandoned.spawn(attempt::abandon(self.services.clone(), journal));
                    }
                }
                Action::Discard(id) => {
                    let journal = self.journals.remove(&id);
                    let journal = journal.unwrap_or_else(|| self.services.journals.begin(id));
                    let ending = attempt::discard(self.services.clone(), journal);
                    let task = self.attempts.spawn(ending).id();
                    self.running.insert(id, (task, CancellationToken::new()));
                }
                Action::Release(release) => self.services.areas.release(release),
            }
        }
    }

    fn bear(&mut self, sequence: u64, error: CallError) -> anyhow::Result<()> {
        let trouble = match &error {
            CallError::Refused { status: StatusCode::UNAUTHORIZED, .. } => bail!(
                "the server no longer knows this agent ({error}); to join anew, delete {} and \
                 start it with MILLRACE_JOIN_TOKEN set",
                self.folder.credential_path().display()
            ),
            CallError::Refused { status: StatusCode::CONFLICT, .. } => {
                "waiting for this agent's credential, which a copy of its data folder cannot share"
            }
            CallError::Refused { .. } => "the server refuses to sync",
            _ => "cannot reach the server, while jobs carry on",
        };
        if self.ledger.failed(sequence) {
            self.capacity.offer_again();
            self.outage.make(trouble, &error.to_string());
            let until = Instant::now() + self.backoff.pause();
            self.hush = Some(Hush { until, unless_results: false });
            self.list_workspaces_at = until;
        }
        Ok(())
    }

    fn finish(&mut self, ended: Result<(Report, Journal), JoinError>) {
        let report = match ended {
            Ok((report, journal)) => {
                self.journals.insert(report.id, journal);
                report
            }
            Err(panic) => {
                let mut running = self.running.iter();
                let Some((id, _)) = running.find(|(_, (task, _))| *task == panic.id()) else {
                    return;
                };
                let reason = "the agent met a bug of its own; its log has the details";
                Report::new(*id, attempt::fatal(reason))
            }
        };
        self.running.remove(&report.id);
        self.just_started.retain(|(id, _)| *id != report.id);
        self.ledger.finished(report);
    }
}

/// Logs trouble when it begins or changes, and not on every try.
#[derive(Default)]
struct Complaint(Option<&'static str>);

impl Complaint {
    fn make(&mut self, trouble: &'static str, cause: &str) {
        if self.0.replace(trouble) != Some(trouble) {
            warn!("{trouble}: {cause}; still trying");
        }
    }

    fn withdraw(&mut self) -> bool {
        self.0.take().is_some()
    }
}
