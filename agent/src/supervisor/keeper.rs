//! The keeper: a detached process that forks supervisors and cleans up after any that dies.
//!
//! Its working folder holds `NAME.sock` and `NAME.lock` for each supervisor. Both processes hold
//! the lock, and the keeper removes it only once the supervisor and all its orphans are gone.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio, exit};

use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use rustix::process::{self, Pid};

use super::memory_file::UserFiles;
use super::signals::{self, ChildEnded};
use super::wire::{self, Event};
use super::{lock_name, slot, socket_name, tree};

const FLAG: &str = "--be-the-keeper";

/// Must be the first line of `main`, before any thread starts. In the keeper it never returns.
pub fn enter_keeper_if_asked() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == FLAG) {
        exit(if detach().and_then(|()| keep()).is_ok() { 0 } else { 1 });
    }
}

/// The agent's line to its keeper. Once this is dropped, the keeper ends with its last supervisor.
pub struct Keeper(OwnedFd);

impl Keeper {
    /// `environment` is what every job inherits.
    pub fn start(folder: &Path, environment: &[(OsString, OsString)]) -> io::Result<Self> {
        let (ours, theirs) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        // This path still works after the binary has been replaced.
        let status = Command::new("/proc/self/exe")
            .arg0("millrace-keeper")
            .arg(FLAG)
            .current_dir(folder)
            .env_clear()
            .envs(environment.iter().cloned())
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()?;
        if !status.success() {
            return Err(io::Error::other(format!("the keeper process failed ({status})")));
        }
        Ok(Self(ours))
    }

    /// Asks for a supervisor called `name`, and returns the connection that it will serve.
    pub fn fork(&self, name: &str) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        let passed = [theirs.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&passed));
        net::sendmsg(&self.0, &[IoSlice::new(name.as_bytes())], &mut control, SendFlags::NOSIGNAL)?;
        Ok(ours)
    }
}

/// Leaves the agent's process tree and session, and keeps nothing of its but the line on stdin.
fn detach() -> io::Result<()> {
    signals::reset();
    if fork()?.is_some() {
        exit(0);
    }
    tree::become_subreaper(c"millrace-keeper")?;
    let inherited: Vec<i32> = fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in inherited.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: nothing in this process has a file open yet, so no owner is left dangling.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

struct Supervisor {
    name: String,
    _lock: File,
}

fn keep() -> io::Result<()> {
    let mut agent = Some(rustix::stdio::stdin());
    let child_ended = ChildEnded::watch()?;
    let mut living: HashMap<Pid, Supervisor> = HashMap::new();
    let mut dead = Vec::new();
    while agent.is_some() || !living.is_empty() || !dead.is_empty() {
        let [asked, _] = super::readable([agent, Some(child_ended.as_fd())], None);
        if let Some(line) = agent.filter(|_| asked) {
            match receive(line) {
                None => agent = None,
                Some((_, None)) => {}
                Some((name, Some(mut connection))) => match prepare(&name).and_then(|files| {
                    let child = fork()?;
                    Ok((files, child))
                }) {
                    Ok(((lock, listener), None)) => {
                        drop((living, dead, child_ended));
                        let served = slot::serve(&name, connection, listener);
                        drop(lock);
                        exit(if served.is_ok() { 0 } else { 1 });
                    }
                    Ok(((_lock, _), Some(pid))) => {
                        _ = living.insert(pid, Supervisor { name, _lock })
                    }
                    Err(error) => {
                        remove_files(&name);
                        let refusal = Event::Refused(format!("no supervisor could start: {error}"));
                        _ = wire::encode(&refusal).and_then(|frame| connection.write_all(&frame));
                    }
                },
            }
        }
        child_ended.clear();
        tree::reap(|pid, _| dead.extend(living.remove(&pid)));
        if !dead.is_empty() {
            let mut orphans = tree::children();
            orphans.retain(|child| !living.contains_key(child));
            if orphans.is_empty() {
                dead.drain(..).for_each(|supervisor| remove_files(&supervisor.name));
            }
            tree::kill(orphans);
        }
    }
    Ok(())
}

/// A name and its connection, which is lost if we have too many files open. Nothing at the end.
fn receive(line: BorrowedFd) -> Option<(String, Option<UnixStream>)> {
    let mut name = [0; 64];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut parts = [IoSliceMut::new(&mut name)];
    let length = net::recvmsg(line, &mut parts, &mut control, RecvFlags::CMSG_CLOEXEC).ok()?.bytes;
    let connection = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut passed) => passed.next().map(UnixStream::from),
        _ => None,
    });
    (length > 0).then(|| (String::from_utf8_lossy(&name[..length]).into_owned(), connection))
}

fn prepare(name: &str) -> io::Result<(File, UnixListener)> {
    let lock = File::create_new(lock_name(name))?;
    lock.lock()?;
    // A relative path always fits the 108 bytes that a socket's address may have.
    Ok((lock, UnixListener::bind(socket_name(name))?))
}

fn remove_files(name: &str) {
    UserFiles::sweep(name);
    _ = fs::remove_file(socket_name(name));
    _ = fs::remove_file(lock_name(name));
}

/// The child's id in the parent, and nothing in the child.
fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the keeper has a single thread, so the child may go on to do anything.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(process::Pid::from_raw(child)),
    }
}
