//! What an agent and a supervisor say to each other.
//!
//! A new binary adopts the supervisors of an old one, so [`Request::Stop`], [`Event`] and all that
//! they contain may only gain variants at their ends; any other change needs a new [`VERSION`] and
//! a reader for the old one. An [`Exec`] only ever goes to a supervisor of the same binary.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::LogFile;
use crate::account::Account;

const VERSION: u8 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request<E> {
    /// End the tree. Ignored when nothing runs.
    Stop,
    Run(E),
}

/// One command to run at most once.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Exec {
    /// The file whose creation claims this command.
    pub record: PathBuf,
    /// A file to make the record of, if it need not be `durable`.
    pub spare: Option<PathBuf>,
    /// Saved in the record for the agent's own use.
    pub checkpoint: String,
    /// Sync the record before starting, so that it survives a power cut.
    pub durable: bool,
    pub argv: Vec<String>,
    /// Laid over the keeper's environment; later entries win.
    pub env: Vec<(String, String)>,
    /// None is the agent's own.
    pub user: Option<Account>,
    /// Given to the command as `$MILLRACE_TAG`.
    pub tag: String,
    pub cwd: PathBuf,
    pub stdin: Option<Vec<u8>>,
    pub files: Vec<PrivateFile>,
    pub captures: Vec<Capture>,
    pub keep_stdout: bool,
    pub log: Option<LogFile>,
    /// The exact texts to mask.
    pub secrets: Vec<String>,
    pub time_limit: Option<Duration>,
    /// The time between TERM and KILL.
    pub grace: Duration,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PrivateFile {
    /// Stands for the file's path in `argv` and in the values of `env`.
    pub placeholder: String,
    pub contents: Vec<u8>,
    pub read_back: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Capture {
    pub name: String,
    pub pattern: String,
    /// Keep the last match instead of the first.
    pub last: bool,
}

pub type Captured = Vec<(String, String)>;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The captures beside the record may have changed.
    Captured,
    /// The whole tree is gone.
    Exited(Box<Exit>),
    /// The record already exists, so nothing was started.
    AlreadyClaimed,
    /// Nothing was started, through no fault of the command.
    Refused(String),
}

/// Everything in it is masked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub status: Status,
    pub captures: Captured,
    pub stdout: Option<Excerpt>,
    pub tail: Vec<u8>,
    /// What was written to `$MILLRACE_OUTPUT`.
    pub outputs: Excerpt,
    /// The private file that asked to be read back.
    pub file: Option<Excerpt>,
    /// Whether it added to the log.
    pub logged: bool,
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        Self {
            status,
            captures: Vec::new(),
            stdout: None,
            tail: Vec::new(),
            outputs: Excerpt::default(),
            file: None,
            logged: false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Code(i32),
    Signal(i32),
    /// It was still running when asked to stop.
    Stopped,
    /// It was still running at its time limit.
    TimedOut,
    NotStarted(String),
    /// It ended, but the disk had no room for its result.
    Unrecorded,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excerpt {
    pub bytes: Vec<u8>,
    pub truncated: bool,
}

/// A length, a version, and the message.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let frame = postcard::to_extend(message, vec![0, 0, 0, 0, VERSION]);
    let mut frame = frame.map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

/// The frame at the start of `bytes`, if all of it is there.
pub fn first_frame(bytes: &[u8]) -> Option<&[u8]> {
    bytes.get(..4 + u32::from_le_bytes(*bytes.first_chunk()?) as usize)
}

/// Nothing if the frame is of a later version.
pub fn decode<T: DeserializeOwned>(frame: &[u8]) -> Option<T> {
    postcard::from_bytes(frame.get(4..)?.strip_prefix(&[VERSION])?).ok()
}

/// Removes the first complete message from `received`, skipping those that we do not understand.
pub fn take<T: DeserializeOwned>(received: &mut Vec<u8>) -> Option<T> {
    loop {
        let frame = first_frame(received)?;
        let (length, message) = (frame.len(), decode(frame));
        received.drain(..length);
        if message.is_some() {
            return message;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_messages_that_cross_an_upgrade_keep_their_bytes() {
        assert_eq!(encode(&Request::<Exec>::Stop).unwrap(), [2, 0, 0, 0, 1, 0]);
        let exit = Exit { tail: b"hi".into(), logged: true, ..Status::Signal(9).into() };
        assert_eq!(
            encode(&Event::Exited(Box::new(exit))).unwrap(),
            [13, 0, 0, 0, 1, 1, 1, 18, 0, 0, 2, b'h', b'i', 0, 0, 0, 1]
        );
    }

    #[test]
    fn later_versions_are_skipped_and_partial_messages_awaited() {
        let mut received = vec![2, 0, 0, 0, 2, 0, 2, 0, 0, 0, 1, 99, 2, 0, 0, 0, 1];
        assert_eq!(take::<Event>(&mut received), None);
        received.push(2);
        assert_eq!(take(&mut received), Some(Event::AlreadyClaimed));
        assert!(received.is_empty());
    }
}
