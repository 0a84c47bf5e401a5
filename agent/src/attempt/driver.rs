//! Steps a plugin until its attempt ends.
//!
//! Whatever a step asks for is recorded before it is done. Throughout, `Err` carries the ending,
//! good or bad, and `Ok` the next event.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use millrace_flow::Object;
use millrace_flow::render::Rendered;
use millrace_protocol::agent::{Assignment, Ending, KILL_UNCONFIRMED, MAX_OUTPUTS, Progress};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::checkpoint::{Checkpoint, Doing, Memory, Stopping};
use super::{Journal, failure, fatal, message, outputs, settings};
use crate::Services;
use crate::areas::Area;
use crate::files::blocking;
use crate::host::{Event, Host, Job, Next, Plugin};
use crate::mask::Masker;
use crate::policy::Permit;
use crate::server::persist;
use crate::supervisor::{Captured, Claim, Claimed, LogFile};
use crate::tickets::Cache;
use crate::wait::{Backoff, reach};

/// A component of more bytes than this takes long enough that its job should say what it waits for.
const SLOW_TO_COMPILE: usize = 1 << 20;
/// Work may take this long to stop before its kill counts as unconfirmed.
pub const SLOW_TO_STOP: Duration = Duration::from_secs(60);

pub struct Driver<'a> {
    pub services: &'a Services,
    pub assignment: &'a Assignment,
    pub permit: Permit<'a>,
    pub tickets: Option<Arc<Cache<'a>>>,
    pub tag: String,
    pub journal: Journal,
    pub memory: Memory,
    pub log: LogFile,
    /// What the plugin has logged and no file has yet, masked.
    pub unwritten: Vec<u8>,
    pub limits: Limits,
    pub shown: watch::Sender<Option<Progress>>,
    /// What we know about the next event and the plugin does not. It explains a failure.
    pub cause: Option<String>,
    /// A reboot may have erased the record of a command that the next step asks for again.
    pub may_repeat: bool,
    backoff: Backoff,
    /// When its job type first said that it is waiting for its work to stop.
    winding_down_since: Option<Instant>,
}

/// What can cut an attempt short. Both are taken away once it is stopping.
#[derive(Clone, Default)]
pub struct Limits {
    cancel: Option<CancellationToken>,
    pub deadline: Option<Instant>,
}

impl Limits {
    pub fn reached(&self) -> Option<Ending> {
        if self.cancel.as_ref().is_some_and(CancellationToken::is_cancelled) {
            return Some(Ending::Cancelled);
        }
        self.deadline.filter(|deadline| *deadline <= Instant::now()).map(|_| Ending::TimedOut)
    }

    pub async fn cancelled(&self) {
        match &self.cancel {
            Some(cancel) => cancel.cancelled().await,
            None => pending().await,
        }
    }

    /// What `work` gives, unless a limit is reached while it waits.
    pub async fn bound<T>(&self, work: impl Future<Output = T>) -> Result<T, Ending> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.cancelled() => Err(Ending::Cancelled),
            () = reach(self.deadline) => Err(Ending::TimedOut),
        }
    }
}

/// What a step needs.
pub struct Prepared {
    host: Host,
    plugin: Arc<Plugin>,
    pub rendered: Rendered,
    pub masker: Masker,
}

impl Prepared {
    /// Whether a step can act on the world by itself, so that repeating it unawares could do harm.
    fn has_effects(&self) -> bool {
        let capabilities = &self.plugin.manifest().capabilities;
        capabilities.files || !capabilities.hosts.is_empty()
    }
}

impl<'a> Driver<'a> {
    pub fn new(
        services: &'a Services,
        assignment: &'a Assignment,
        journal: Journal,
        log: LogFile,
        cancel: CancellationToken,
        shown: watch::Sender<Option<Progress>>,
    ) -> Self {
        let timeout = assignment.timeout_ms.map(Duration::from_millis);
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let permit = services.policy.permit(assignment);
        let tickets = services.tickets.cache(assignment.id, permit.account(), permit.keytab());
        Self {
            services,
            assignment,
            permit,
            tickets: tickets.map(Arc::new),
            tag: assignment.id.tag(),
            journal,
            memory: Memory::default(),
            log,
            unwritten: Vec::new(),
            limits: Limits { cancel: Some(cancel), deadline },
            shown,
            cause: None,
            may_repeat: false,
            backoff: Backoff::SLOW,
            winding_down_since: None,
        }
    }

    pub async fn drive(&mut self) -> Ending {
        let Err(ending) = self.steps().await;
        ending
    }

    async fn steps(&mut self) -> Result<Infallible, Ending> {
        // A recovered command is seen to its end first, so no failure to prepare leaves it running.
        let (mut event, prepared) = match self.recover().await? {
            Some(event) => (event, self.prepare_again().await?),
            None => {
                let event = self.begin()?;
                self.limits.reached().map_or(Ok(()), Err)?;
                (event, self.prepare_to_begin().await?)
            }
        };
        let ending = loop {
            event = match self.step(&prepared, event).await {
                Ok(event) => event,
                Err(ending) => break ending,
            };
        };
        // Otherwise the last record leads to the same ending again, with nothing done twice.
        if !self.journal.entries.is_empty()
            && (prepared.has_effects() || !self.unwritten.is_empty())
        {
            _ = self.record(Doing::Done(ending.clone())).await;
        }
        Err(ending)
    }

    fn begin(&mut self) -> Result<Event, Ending> {
        let Some(resume) = &self.assignment.resume else {
            self.memory = Memory { started: Timestamp::now(), ..Memory::default() };
            return Ok(Event::Start);
        };
        let memory = Memory::unpack(&resume.state);
        self.memory = memory.ok_or_else(|| fatal("the state that it slept with is damaged"))?;
        Ok(Event::Woke)
    }

    pub fn area(&self) -> &'a Area {
        self.services.areas.of(&self.assignment.context.run.team)
    }

    pub async fn prepare(&self) -> Result<Prepared, Ending> {
        self.permit.check_team().map_err(fatal)?;
        let Self { services, assignment, .. } = self;
        let (server, id) = (&services.server, assignment.id);
        let waiting = |cause: &str| self.download_failed(cause);

        let component = async {
            let component = persist(|| server.plugin(id), waiting).await?;
            if component.len() > SLOW_TO_COMPILE {
                self.show(Some("compiling its job type".into()));
            }
            Ok(component)
        };
        let plugin = services.host.load(&assignment.plugin.digest, component).await;
        let plugin = plugin.map_err(|error| {
            fatal(format!("the job type {} cannot be used: {error}", assignment.plugin.name))
        })?;
        let (rendered, masker) = settings::render(assignment, plugin.manifest()).map_err(fatal)?;
        let allowed = self.permit.check_job_type(&plugin.manifest().capabilities);
        allowed.map_err(|refusal| fatal(masker.text(&refusal)))?;
        // An attempt that was given up must not take a rerun's workspace back to its own version.
        let is_ending = !self.journal.entries.is_empty()
            && (self.memory.stopping.is_some() || self.limits.reached().is_some());
        if let Some(workspace) = &assignment.workspace
            && !(is_ending && self.area().workspaces.path(workspace.id).is_dir())
        {
            let download = |zip: std::path::PathBuf| async move {
                persist(|| server.save(id, "bundle", &zip), waiting).await
            };
            let made =
                self.area().workspaces.prepare(workspace, self.permit.account(), download).await;
            made.map_err(|error| failure(error.reason, error.retryable))?;
            self.take_over(&self.area().workspaces.path(workspace.id)).await?;
        }
        for artifact in assignment.artifacts.values() {
            self.show(Some(format!("fetching artifact {}@{}", artifact.name, artifact.version)));
            let download = |file: std::path::PathBuf| async move {
                let what = format!("artifacts/{}", artifact.digest);
                persist(|| server.save(id, &what, &file), waiting).await
            };
            let made = self.area().artifacts.provide(id, artifact, download).await;
            made.map_err(|error| failure(error.reason, error.retryable))?;
        }
        if self.shown.borrow().as_ref().is_some_and(|shown| shown.note.is_some()) {
            self.show(None);
        }
        let host = services.host.confined(self.permit.account(), self.permit.hosts());
        Ok(Prepared { host, plugin, rendered, masker })
    }

    async fn step(&mut self, prepared: &Prepared, event: Event) -> Result<Event, Ending> {
        let captured = match &event {
            Event::Start | Event::Woke => Vec::new(),
            Event::Exited(exit) => exit.captures.clone(),
            Event::Recover(captured) | Event::Cancel(captured) => captured.clone(),
        };
        if prepared.has_effects()
            && let Err(error) = self.record(Doing::Stepping(captured.clone())).await
            && event == Event::Start
        {
            return Err(failure(format!("the agent could not record it: {error}"), true));
        }
        let state = self.memory.state.as_ref().map(|state| prepared.masker.reveal(state));
        let job = Job {
            context: &self.assignment.context,
            rendered: &prepared.rendered,
            tag: &self.tag,
            attempt_started: self.memory.started,
            cancelling: self.memory.stopping.is_some(),
        };
        // A command that has ended gets its true result, however late a cancel comes.
        let limits =
            if matches!(event, Event::Exited(_)) { &Limits::default() } else { &self.limits };
        let call = prepared.host.step(&prepared.plugin, job, state.as_deref(), event);
        let step = match limits.bound(call).await {
            Ok(step) => step,
            Err(ending) => return Ok(self.stop(ending, captured)),
        };
        self.unwritten.extend_from_slice(&prepared.masker.bytes(&step.log));
        self.add_outputs(&prepared.masker, step.published)?;
        let next = step.next.map_err(|fault| fatal(prepared.masker.text(&fault.to_string())))?;
        self.act(prepared, next, captured).await
    }

    async fn act(
        &mut self,
        prepared: &Prepared,
        next: Next,
        captured: Captured,
    ) -> Result<Event, Ending> {
        let masker = &prepared.masker;
        let (cause, may_repeat) = (self.cause.take(), std::mem::take(&mut self.may_repeat));
        match next {
            Next::Exec { command, state } => {
                self.memory.state = Some(masker.conceal(&state));
                if may_repeat {
                    return Ok(self.lose_to_reboot(Vec::new()));
                }
                match self.limits.reached() {
                    Some(ending) => Ok(self.stop(ending, captured)),
                    None => self.exec(prepared, *command).await,
                }
            }
            Next::Sleep { duration, live, state, reason } => {
                self.memory.state = Some(masker.conceal(&state));
                let reason = message(masker, &reason);
                if !live && self.memory.stopping.is_none() {
                    return match self.limits.reached() {
                        Some(ending) => Ok(self.stop(ending, captured)),
                        None => Err(self.asleep(duration, reason)),
                    };
                }
                self.memory.durable = true;
                let until = Timestamp::now().checked_add(duration).unwrap_or(Timestamp::MAX);
                // Giving up would leave the outside work running, and the last record still holds.
                _ = self.record(Doing::Sleeping { until }).await;
                let is_overdue = self.memory.stopping.is_some()
                    && self.winding_down_since.get_or_insert_with(Instant::now).elapsed()
                        > SLOW_TO_STOP;
                let reason =
                    if is_overdue { format!("{KILL_UNCONFIRMED}: {reason}") } else { reason };
                self.show(Some(reason).filter(|reason| !reason.is_empty()));
                Ok(self.sleep(duration).await)
            }
            Next::Succeeded { outputs } => {
                self.add_outputs(masker, outputs)?;
                Err(Ending::Succeeded)
            }
            Next::Skipped { reason } => Err(Ending::Skipped { reason: message(masker, &reason) }),
            Next::Failed { reason, retryable, exit_code, outputs } => {
                _ = self.add_outputs(masker, outputs);
                let reason = cause.map_or(reason.clone(), |cause| format!("{cause}: {reason}"));
                // A plugin that fails while stopping has not said that its work is gone.
                let retryable = retryable && self.memory.stopping.is_none();
                Err(Ending::Failed { reason: message(masker, &reason), retryable, exit_code })
            }
            Next::Stopped { confirmed, note } => {
                let Stopping { ending, captured } =
                    self.memory.stopping.clone().unwrap_or_else(|| {
                        let cause = cause.as_deref().unwrap_or("its job type stopped it");
                        Stopping { ending: failure(cause, true), captured }
                    });
                if confirmed {
                    return Err(ending);
                }
                self.show(Some(message(masker, &format!("{KILL_UNCONFIRMED}: {note}"))));
                self.write_log();
                self.backoff.wait().await;
                Ok(self.stop(ending, captured))
            }
        }
    }

    fn asleep(&self, duration: Duration, reason: String) -> Ending {
        let state = self.memory.pack();
        if state.len() > MAX_OUTPUTS {
            return fatal("its job type tried to sleep with more than 64 KiB of state");
        }
        Ending::Asleep {
            for_ms: duration.as_millis().try_into().unwrap_or(u64::MAX),
            state,
            reason,
        }
    }

    pub async fn sleep(&mut self, duration: Duration) -> Event {
        match self.limits.bound(sleep(duration)).await {
            Ok(()) => Event::Woke,
            Err(ending) => self.stop(ending, Vec::new()),
        }
    }

    /// Puts a cancel in force, unless one already is. No process of the attempt may be alive.
    pub fn stop(&mut self, ending: Ending, captured: Captured) -> Event {
        self.limits = Limits::default();
        let stopping = self.memory.stopping.get_or_insert(Stopping { ending, captured });
        Event::Cancel(stopping.captured.clone())
    }

    fn add_outputs(&mut self, masker: &Masker, added: Object) -> Result<(), Ending> {
        if added.is_empty() {
            return Ok(());
        }
        let mut all = self.memory.outputs.clone();
        all.extend(masker.object(added));
        if !outputs::fit(&all) {
            return Err(fatal(outputs::TOO_LARGE));
        }
        self.memory.outputs = all;
        self.show(None);
        Ok(())
    }

    pub fn show(&self, note: Option<String>) {
        let Memory { command, outputs, stopping, .. } = &self.memory;
        // While a kill is tried again, what held it up last time is still the news.
        let earlier = || stopping.as_ref().and_then(|_| self.shown.borrow().as_ref()?.note.clone());
        let (id, note) = (self.assignment.id, note.or_else(earlier));
        let progress = Progress { id, command: command.clone(), outputs: outputs.clone(), note };
        self.shown.send_replace(Some(progress));
    }

    pub fn write_log(&mut self) {
        let mut writer = self.log.writer();
        writer.write(&std::mem::take(&mut self.unwritten));
        self.journal.may_have_log |= writer.close();
    }

    pub fn checkpoint(&self, doing: Doing) -> String {
        serde_json::to_string(&Checkpoint { doing, memory: &self.memory })
            .expect("a checkpoint's keys are all text")
    }

    async fn record(&mut self, doing: Doing) -> std::io::Result<()> {
        self.write_log();
        let claim = Claim { supervisor: None, checkpoint: self.checkpoint(doing) };
        let (path, durable) = (self.journal.next(false), self.memory.durable);
        let create = move || Claimed::create(&path, &claim, durable).map(drop);
        let created = if durable { blocking(create).await } else { create() };
        created.inspect_err(|error| {
            self.journal.drop_last();
            tracing::warn!("cannot record attempt {}: {error}", self.tag);
        })
    }
}
