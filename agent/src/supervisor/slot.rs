//! A supervisor: runs one command at a time and owns its whole process tree.
//!
//! It needs no agent to finish a command, and never waits on one while a tree is alive.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use millrace_protocol::agent::MAX_OUTPUTS;
use rustix::net::{RecvFlags, SendFlags};
use rustix::process::Pid;

use super::captures::Change;
use super::output::Output;
use super::program::{self, Plumbing};
use super::record::{Claim, Claimed};
use super::signals::ChildEnded;
use super::wire::{self, Event, Exec, Exit, Request, Status};
use super::{readable, tree};
use crate::host::MAX_READ_BACK;
use crate::mask::Masker;

/// How long children may outlive the main process, to flush a `tee` for instance.
const LEFTOVER_GRACE: Duration = Duration::from_secs(2);
/// An unused supervisor gives back its memory after this long.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// A capture that keeps changing is synced no more often than this.
const RESAVE_AFTER: Duration = Duration::from_secs(1);
/// A process is not reported to us when it is orphaned, so a dying tree is looked at regularly.
const KILL_AGAIN_AFTER: Duration = Duration::from_millis(100);

struct Slot<'a> {
    name: &'a str,
    agent: Option<UnixStream>,
    received: Vec<u8>,
    /// Where a restarted agent finds us.
    listener: UnixListener,
    child_ended: ChildEnded,
    buffer: Vec<u8>,
}

/// Returns once nothing runs and the agent has gone or has had no use for us in a while.
pub fn serve(name: &str, agent: UnixStream, listener: UnixListener) -> io::Result<()> {
    tree::become_subreaper(c"millrace-slot")?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    listener.set_nonblocking(true)?;
    let mut slot = Slot {
        name,
        agent: Some(agent),
        received: Vec::new(),
        listener,
        child_ended: ChildEnded::watch()?,
        buffer: vec![0; 64 * 1024],
    };
    while let Some(exec) = slot.next_exec() {
        slot.carry_out(exec)?;
    }
    Ok(())
}

impl Slot<'_> {
    fn next_exec(&mut self) -> Option<Exec> {
        let give_up = Instant::now() + LONGEST_IDLE;
        loop {
            match wire::take(&mut self.received) {
                Some(Request::Run(exec)) => return Some(exec),
                Some(Request::Stop) => {}
                None => match readable([Some(self.agent.as_ref()?.as_fd())], Some(give_up)) {
                    [true] => self.receive(),
                    [false] if Instant::now() >= give_up => return None,
                    [false] => {}
                },
            }
        }
    }

    fn receive(&mut self) {
        match self.agent.as_mut().map(|agent| agent.read(&mut self.buffer)) {
            Some(Ok(length @ 1..)) => self.received.extend_from_slice(&self.buffer[..length]),
            _ => self.agent = None,
        }
    }

    fn agent_has_gone(&mut self) -> bool {
        while let Some(agent) = &self.agent {
            match rustix::net::recv(agent, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT) {
                Err(rustix::io::Errno::AGAIN) => return false,
                _ => self.receive(),
            }
        }
        true
    }

    fn tell(&mut self, event: &Event) -> io::Result<()> {
        if let Some(agent) = &mut self.agent {
            agent.write_all(&wire::encode(event)?)?;
        }
        Ok(())
    }

    /// After an error the supervisor must exit, so that a record with no exit never names one that
    /// has moved on to another command.
    fn carry_out(&mut self, mut exec: Exec) -> io::Result<()> {
        let checkpoint = std::mem::take(&mut exec.checkpoint);
        let claim = Claim { supervisor: Some(self.name.into()), checkpoint };
        let claimed = match exec.spare.as_ref().filter(|_| !exec.durable) {
            Some(spare) => Claimed::reusing(spare, &exec.record, &claim),
            None => Claimed::create(&exec.record, &claim, exec.durable),
        };
        let record = match claimed {
            Ok(record) => record,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return self.tell(&Event::AlreadyClaimed);
            }
            Err(error) => {
                return self.tell(&Event::Refused(format!("it could not be recorded: {error}")));
            }
        };
        // The agent's successor may already have looked for records and missed this one.
        if self.agent_has_gone() {
            record.withdraw();
            return Ok(());
        }
        let masker = Masker::exactly(std::mem::take(&mut exec.secrets));
        let exit = self
            .run(&exec, &record, &masker)
            .unwrap_or_else(|reason| Status::NotStarted(masker.text(&reason)).into());
        let saved = record.save_exit(&exit);
        self.tell(&Event::Exited(Box::new(exit))).and(saved)
    }

    fn run(&mut self, exec: &Exec, record: &Claimed, masker: &Masker) -> Result<Exit, String> {
        let plumbing = Plumbing::new(exec, self.name)
            .map_err(|error| format!("the command's pipes and files could not be made: {error}"))?;
        let mut output = Output::new(exec, &plumbing, masker).map_err(|error| error.to_string())?;
        let main = program::start(exec, &plumbing)?;
        let status = self.watch(main, exec, record, &mut output);
        let read_back = exec.files.iter().position(|file| file.read_back);
        Ok(Exit {
            outputs: plumbing.outputs.excerpt(MAX_OUTPUTS, masker),
            file: read_back.map(|index| plumbing.files[index].excerpt(MAX_READ_BACK, masker)),
            ..output.finish(status, &mut self.buffer)
        })
    }

    /// Returns when the whole tree is gone.
    fn watch(&mut self, main: Pid, exec: &Exec, record: &Claimed, output: &mut Output) -> Status {
        let deadline = exec.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        let mut status = None;
        let mut kill_at = None;
        let mut save_at = Instant::now();
        let mut stop_asked = false;
        let mut may_have_ended = false;
        loop {
            while let Some(request) = wire::take::<Request<Exec>>(&mut self.received) {
                stop_asked |= matches!(request, Request::Stop);
            }
            let now = Instant::now();
            let is_due = |moment: Option<Instant>| moment.is_some_and(|moment| moment <= now);
            let must_end = stop_asked || is_due(deadline);
            // Reaping comes first, so that a command which has already ended keeps its own status.
            if may_have_ended || must_end {
                self.child_ended.clear();
                let any_left = tree::reap(|pid, ended| {
                    if pid == main && status.is_none() {
                        let signal = || Status::Signal(ended.terminating_signal().unwrap_or(0));
                        status = Some(ended.exit_status().map_or_else(signal, Status::Code));
                        kill_at = Some(now + LEFTOVER_GRACE);
                    }
                });
                if let Some(status) = status.take_if(|_| !any_left) {
                    return status;
                }
            }
            if must_end && status.is_none() {
                status = Some(if stop_asked { Status::Stopped } else { Status::TimedOut });
                kill_at = Some(now + exec.grace);
                tree::terminate_descendants();
            }
            let mut wake_at = kill_at.or(deadline);
            if is_due(kill_at) {
                tree::kill(tree::children());
                wake_at = Some(now + KILL_AGAIN_AFTER);
            }
            match output.captures().change {
                Change::None => {}
                Change::Replaced if now < save_at => {
                    wake_at = Some(wake_at.map_or(save_at, |other| other.min(save_at)));
                }
                Change::Replaced | Change::Appeared => {
                    self.save_captures(record, output);
                    save_at = now + RESAVE_AFTER;
                }
            }
            may_have_ended = self.wait(output, wake_at);
        }
    }

    fn save_captures(&self, record: &Claimed, output: &mut Output) {
        output.captures().change = Change::None;
        if record.save_captures(&output.captures().values()).is_ok() {
            self.point_out_captures();
        }
    }

    fn point_out_captures(&self) {
        if let (Some(agent), Ok(frame)) = (&self.agent, wire::encode(&Event::Captured)) {
            // So short a message is sent whole or not at all, and one unread says as much as two.
            _ = rustix::net::send(agent, &frame, SendFlags::DONTWAIT);
        }
    }

    /// Waits for something to happen and takes in what arrived. Returns whether a child ended.
    fn wait(&mut self, output: &mut Output, until: Option<Instant>) -> bool {
        let [child, first, second, agent, newcomer] = readable(
            [
                Some(self.child_ended.as_fd()),
                output.pipe(0),
                output.pipe(1),
                self.agent.as_ref().map(AsFd::as_fd),
                Some(self.listener.as_fd()),
            ],
            until,
        );
        if first || second {
            output.read(&mut self.buffer);
        }
        if agent {
            self.receive();
        } else if newcomer && let Ok((agent, _)) = self.listener.accept() {
            self.agent = Some(agent);
            self.received.clear();
            self.point_out_captures();
        }
        child
    }
}
