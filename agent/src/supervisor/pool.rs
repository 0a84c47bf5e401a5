//! The agent's side: hands commands to supervisors and follows them to their end.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::keeper::Keeper;
use super::memory_file::UserFiles;
use super::record::Record;
use super::wire::{self, Captured, Event, Exec, Exit, Request};
use super::{TAG_VARIABLE, lock_name, socket_name, tree};
use crate::files::blocking;
use crate::locked;

/// How often to look at a supervisor that cannot be reached but has not been cleaned up yet.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(20);
const FORK_TRIES: usize = 3;

/// How a command ended. In every case, none of its processes is left.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    Exited(Box<Exit>),
    /// Its supervisor died without a result.
    Vanished,
    /// It was not started and never will be.
    NeverStarted,
}

pub struct Supervisors {
    folder: PathBuf,
    /// Gives sockets a short path, however deep `folder` is.
    open_folder: File,
    environment: Vec<(OsString, OsString)>,
    /// Started when first needed.
    keeper: Mutex<Option<Keeper>>,
    idle: Mutex<Vec<Link>>,
}

struct Link {
    name: String,
    stream: UnixStream,
    received: Vec<u8>,
}

/// Whoever follows a command: says when to stop it, and hears what it captures.
struct Follower<'a, S, C> {
    record: &'a Path,
    tag: &'a str,
    stop: Pin<&'a mut S>,
    stopping: bool,
    on_captured: C,
}

impl Supervisors {
    /// `environment` is what every command inherits.
    pub fn new(folder: PathBuf, environment: Vec<(OsString, OsString)>) -> io::Result<Arc<Self>> {
        let open_folder = File::open(&folder)?;
        let (keeper, idle) = Default::default();
        Ok(Arc::new(Self { folder, open_folder, environment, keeper, idle }))
    }

    /// Runs a command, or follows it if its record exists, and ends it when `stop` completes.
    /// Dropping the future leaves it running. After an error, nothing was started.
    pub async fn run(
        self: &Arc<Self>,
        exec: &Exec,
        stop: impl Future<Output = ()>,
        on_captured: impl FnMut(Captured),
    ) -> io::Result<Outcome> {
        let (record, tag) = (&*exec.record, &*exec.tag);
        let mut follower = Follower { record, tag, stop: pin!(stop), stopping: false, on_captured };
        let request = wire::encode(&Request::Run(exec))?;
        let mut forks = 0;
        while forks < FORK_TRIES {
            let reused = locked(&self.idle).pop();
            let is_fresh = reused.is_none();
            forks += usize::from(is_fresh);
            let mut link = match reused {
                Some(link) => link,
                None => self.fork().await?,
            };
            // An idle one may have retired. A fresh one that does not listen has left a reason.
            if link.stream.write_all(&request).await.is_err() && !is_fresh {
                continue;
            }
            let mut name = link.name.clone();
            match follower.converse(&mut link).await {
                Some(Event::Exited(exit)) => {
                    locked(&self.idle).push(link);
                    return Ok(Outcome::Exited(exit));
                }
                Some(Event::Refused(reason)) => return Err(io::Error::other(reason)),
                Some(Event::AlreadyClaimed) => {
                    // Blank if a supervisor of an earlier agent got there first, and then withdrew.
                    let Some(Record { claim, .. }) = Record::read(record)? else {
                        _ = fs::remove_file(record);
                        continue;
                    };
                    name = claim
                        .supervisor
                        .ok_or_else(|| io::Error::other("its record is damaged"))?;
                }
                Some(Event::Captured) | None => {}
            }
            drop(link);
            match self.follow(&name, &mut follower).await {
                Outcome::NeverStarted => _ = fs::remove_file(record),
                outcome => return Ok(outcome),
            }
        }
        Err(io::Error::other("its supervisors kept dying before they could start it"))
    }

    /// Follows a command that `supervisor` claimed in `record` for an earlier agent.
    pub async fn adopt(
        &self,
        supervisor: &str,
        record: &Path,
        tag: &str,
        stop: impl Future<Output = ()>,
        on_captured: impl FnMut(Captured),
    ) -> Outcome {
        let mut follower = Follower { record, tag, stop: pin!(stop), stopping: false, on_captured };
        self.follow(supervisor, &mut follower).await
    }

    /// Removes what dead keepers left. No record may still name one of their supervisors.
    pub fn tidy(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if let Some(name) = entry.path().file_stem().and_then(|stem| stem.to_str())
                && self.presence(name) == Presence::Abandoned
            {
                UserFiles::sweep(name);
                _ = fs::remove_file(self.folder.join(socket_name(name)));
                _ = fs::remove_file(self.folder.join(lock_name(name)));
            }
        }
    }

    async fn fork(self: &Arc<Self>) -> io::Result<Link> {
        let this = self.clone();
        blocking(move || {
            let name = millrace_protocol::random_hex(8);
            let mut keeper = locked(&this.keeper);
            let stream = match keeper.as_ref().map(|keeper| keeper.fork(&name)) {
                Some(Ok(stream)) => stream,
                _ => keeper.insert(Keeper::start(&this.folder, &this.environment)?).fork(&name)?,
            };
            stream.set_nonblocking(true)?;
            Ok(Link { name, stream: UnixStream::from_std(stream)?, received: Vec::new() })
        })
        .await
    }

    async fn follow<S: Future<Output = ()>>(
        &self,
        name: &str,
        follower: &mut Follower<'_, S, impl FnMut(Captured)>,
    ) -> Outcome {
        loop {
            // In this order, a record read after the supervisor has gone is its last word.
            let presence = self.presence(name);
            match (Record::read(follower.record), presence) {
                (Ok(Some(Record { exit: Some(exit), .. })), _) => {
                    return Outcome::Exited(Box::new(exit));
                }
                (Ok(Some(_)), Presence::Held) => {
                    if let Some(mut link) = self.connect(name).await
                        && let Some(Event::Exited(exit)) = follower.converse(&mut link).await
                    {
                        return Outcome::Exited(exit);
                    }
                }
                (_, Presence::Held) => {}
                (Err(error), _) if error.kind() != ErrorKind::InvalidData => {}
                (Ok(None), _) => return Outcome::NeverStarted,
                (_, Presence::Gone) => return Outcome::Vanished,
                (_, Presence::Abandoned) => {
                    let variable = format!("{TAG_VARIABLE}={}", follower.tag);
                    if !blocking(move || tree::kill_marked(&variable)).await {
                        UserFiles::sweep(name);
                        return Outcome::Vanished;
                    }
                }
            }
            tokio::time::sleep(LOOK_AGAIN_AFTER).await;
        }
    }

    async fn connect(&self, name: &str) -> Option<Link> {
        let path = format!("/proc/self/fd/{}/{}", self.open_folder.as_raw_fd(), socket_name(name));
        let stream = UnixStream::connect(path).await.ok()?;
        Some(Link { name: name.into(), stream, received: Vec::new() })
    }

    fn presence(&self, name: &str) -> Presence {
        let path = self.folder.join(lock_name(name));
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Presence::Gone,
            Ok(lock) if lock.try_lock_shared().is_ok() => {
                if path.exists() {
                    Presence::Abandoned
                } else {
                    Presence::Gone
                }
            }
            _ => Presence::Held,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Presence {
    /// The supervisor lives, or its keeper is still killing its orphans.
    Held,
    /// The keeper saw the supervisor and all its descendants end.
    Gone,
    /// The keeper died too, so descendants may be left.
    Abandoned,
}

impl<S: Future<Output = ()>, C: FnMut(Captured)> Follower<'_, S, C> {
    /// The supervisor's last word on the command, or nothing if the connection ends first.
    async fn converse(&mut self, link: &mut Link) -> Option<Event> {
        let mut told = false;
        loop {
            match wire::take(&mut link.received) {
                Some(Event::Captured) => (self.on_captured)(Record::captures(self.record)),
                Some(event) => return Some(event),
                None if self.stopping && !told => {
                    told = true;
                    _ = link.stream.write_all(&wire::encode(&Request::<Exec>::Stop).ok()?).await;
                }
                None => {
                    link.received.reserve(4096);
                    tokio::select! {
                        read = link.stream.read_buf(&mut link.received) => {
                            read.ok().filter(|length| *length > 0)?;
                        }
                        () = &mut self.stop, if !self.stopping => self.stopping = true,
                    }
                }
            }
        }
    }
}
