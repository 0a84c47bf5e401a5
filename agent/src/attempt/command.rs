//! Has a supervisor run a plugin's command, and turns its outcome into the next event.

use std::future::pending;
use std::path::{Path, PathBuf};
use std::time::Duration;

use millrace_flow::Object;
use millrace_protocol::agent::{Ending, KILL_UNCONFIRMED};
use tokio::time::{Instant, sleep};

use super::checkpoint::{Doing, Running};
use super::driver::{Driver, Prepared, SLOW_TO_STOP};
use super::{failure, fatal, message, outputs, settings};
use crate::account::acting;
use crate::files::blocking;
use crate::host::{self, Command, Event};
use crate::supervisor::{self, Captured, Excerpt, Exec, Exit, Outcome, Record, Status};
use crate::wait::Backoff;

/// The limit on a command that a plugin runs while stopping, unless it sets its own.
const LONGEST_KILL: Duration = Duration::from_secs(60);

impl Driver<'_> {
    pub async fn exec(
        &mut self,
        prepared: &Prepared,
        mut command: Command,
    ) -> Result<Event, Ending> {
        let may_have_outside_work = self.memory.durable || self.memory.stopping.is_some();
        let variables = prepared.rendered.env.keys().chain(command.env.iter().map(|it| &it.0));
        let allowed =
            self.permit.check_program(&mut command.argv[0], variables.map(String::as_str));
        allowed.map_err(|refusal| fatal(prepared.masker.text(&refusal)))?;
        if let Some(tickets) = &self.tickets
            && let Err(error) = tickets.provide().await
            // An earlier ticket may still serve to follow or stop that work.
            && !may_have_outside_work
        {
            return Err(failure(format!("{error:#}"), true));
        }
        self.memory.durable |= !command.captures.is_empty();
        let display = std::mem::take(&mut command.display);
        if !command.quiet {
            self.memory.command = Some(message(&prepared.masker, &display));
            self.show(None);
        }
        self.write_log();
        let own_limit = command.timeout.or(self.memory.stopping.as_ref().map(|_| LONGEST_KILL));
        let published = command.captures.iter().filter(|capture| capture.publish);
        let published = published.map(|capture| capture.name.clone()).collect();
        let mut running = Running { published, has_own_limit: false };
        let mut exec = self.translate(prepared, command);

        let mut backoff = Backoff::SLOW;
        let outcome = loop {
            let left = self.limits.deadline.map(|it| it.saturating_duration_since(Instant::now()));
            exec.time_limit = own_limit.into_iter().chain(left).min();
            running.has_own_limit = exec.time_limit != left;
            exec.checkpoint = self.checkpoint(Doing::Running(running.clone()));
            exec.record = self.journal.next(!exec.captures.is_empty());
            exec.spare = if exec.durable { None } else { self.services.journals.take_spare() };
            let on_captured = |captured| self.show_captured(&running, &captured);
            let run = self.services.supervisors.run(&exec, self.limits.cancelled(), on_captured);
            let error = match self.see_end(run).await {
                Ok(outcome) => break outcome,
                Err(error) => format!("the agent could not start its command: {error}"),
            };
            self.journal.drop_last();
            // Failing now would let a retry run beside that work.
            if !may_have_outside_work {
                return Err(failure(error, true));
            }
            self.show(Some(error));
            backoff.wait().await;
        };
        if let Outcome::Exited(exit) = &outcome
            && matches!(exit.status, Status::Code(126 | 127))
        {
            // A command may name any path, also one on a mount that hangs.
            let (user, cwd) = (exec.user.clone(), exec.cwd.clone());
            let look = move || acting(user.as_ref(), || Ok(unrunnable_script(&display, &cwd)));
            let looked = self.limits.bound(blocking(look)).await;
            self.cause = looked.ok().and_then(Result::ok).flatten();
        }
        self.conclude(&running, &exec.record, outcome)
    }

    /// Waits for a command. A process under `sudo` or on a dead mount outlasts KILL, and its job
    /// must say so before it can be forced.
    pub async fn see_end<T>(&self, command: impl Future<Output = T>) -> T {
        let complain = async {
            _ = self.limits.bound(pending::<()>()).await;
            sleep(self.services.config.kill_grace.saturating_add(SLOW_TO_STOP)).await;
            let why = "a process is still there; it may be another user's, or stuck in the kernel";
            self.show(Some(format!("{KILL_UNCONFIRMED}: {why}")));
            pending().await
        };
        tokio::select! {
            biased;
            ended = command => ended,
            never = complain => never,
        }
    }

    fn translate(&self, prepared: &Prepared, command: Command) -> Exec {
        let workspace = self.assignment.context.workspace.as_deref().unwrap_or("/");
        let own_env = prepared.rendered.env.clone().into_iter().chain(command.env);
        let tickets = self.tickets.as_ref().map(|tickets| tickets.variable());
        let files = command.files.into_iter().map(|file| supervisor::PrivateFile {
            placeholder: file.placeholder,
            contents: file.contents,
            read_back: file.read_back,
        });
        let captures = command.captures.into_iter().map(|capture| supervisor::Capture {
            name: capture.name,
            pattern: capture.pattern,
            last: capture.last,
        });
        Exec {
            durable: self.memory.durable,
            argv: command.argv,
            env: settings::facts(self.assignment).chain(tickets).chain(own_env).collect(),
            user: self.permit.account().map(|account| (**account).clone()),
            tag: self.tag.clone(),
            cwd: command.cwd.iter().fold(PathBuf::from(workspace), |root, cwd| root.join(cwd)),
            stdin: command.stdin,
            files: files.collect(),
            captures: captures.collect(),
            keep_stdout: command.keep_stdout,
            log: (!command.quiet).then(|| self.log.clone()),
            secrets: prepared.masker.secrets().to_vec(),
            grace: self.services.config.kill_grace,
            ..Exec::default()
        }
    }

    pub fn show_captured(&self, running: &Running, captured: &Captured) {
        let outputs = self.with_published(running, captured);
        self.shown.send_if_modified(|shown| match shown {
            Some(shown) if shown.outputs != outputs => {
                shown.outputs = outputs;
                true
            }
            _ => false,
        });
    }

    fn with_published(&self, running: &Running, captured: &Captured) -> Object {
        let mut all = self.memory.outputs.clone();
        let published = captured.iter().filter(|(name, _)| running.published.contains(name));
        all.extend(published.map(|(name, value)| (name.clone(), value.as_str().into())));
        if outputs::fit(&all) { all } else { self.memory.outputs.clone() }
    }

    pub fn publish(&mut self, running: &Running, captured: &Captured) {
        if !captured.is_empty() {
            self.show_captured(running, captured);
            self.memory.outputs = self.with_published(running, captured);
        }
    }

    pub fn conclude(
        &mut self,
        running: &Running,
        record: &Path,
        outcome: Outcome,
    ) -> Result<Event, Ending> {
        let Outcome::Exited(exit) = outcome else {
            let captured = Record::captures(record);
            self.publish(running, &captured);
            self.journal.may_have_log = true;
            return Ok(self.lose("its supervisor process was killed", captured));
        };
        let Exit { status, captures, stdout, tail, outputs, file, logged } = *exit;
        self.publish(running, &captures);
        self.journal.may_have_log |= logged;
        let status = match status {
            Status::Code(code) => host::Status::Code(code),
            Status::Signal(signal) => host::Status::Signal(signal),
            Status::NotStarted(reason) => host::Status::NotStarted(reason),
            Status::TimedOut if running.has_own_limit => host::Status::TimedOut,
            Status::TimedOut => return Ok(self.stop(Ending::TimedOut, captures)),
            Status::Stopped => return Ok(self.stop(Ending::Cancelled, captures)),
            Status::Unrecorded => {
                return Err(fatal("its command ended, but the full disk lost the result"));
            }
        };
        let outputs = match outputs::parse(&outputs) {
            Err(reason) if status == host::Status::Code(0) => return Err(fatal(reason)),
            // That the command failed says more than what it left half written.
            outputs => outputs.unwrap_or_default(),
        };
        let text = |Excerpt { bytes, truncated }| host::Excerpt {
            text: String::from_utf8_lossy(&bytes).into_owned(),
            truncated,
        };
        let tail = String::from_utf8_lossy(&tail).into_owned();
        let (stdout, file) = (stdout.map(text), file.map(text));
        Ok(Event::Exited(host::Exit { status, captures, stdout, tail, outputs, file }))
    }
}

/// A shell says only "not found" about a script whose `#!` line is at fault.
fn unrunnable_script(display: &str, cwd: &Path) -> Option<String> {
    let mut paths = display.split_whitespace().filter(|word| word.contains('/')).take(32);
    paths.find_map(|path| Some(format!("{path} {}", supervisor::script_fault(&cwd.join(path))?)))
}
