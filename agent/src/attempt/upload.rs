//! Sends an attempt's log to the server as it grows. The file is the only buffer.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use millrace_protocol::agent::{AssignmentId, MAX_LOG_TAIL};

use crate::Services;
use crate::files::blocking;
use crate::server::CallError;
use crate::wait::Backoff;

/// How many chunks an agent has in memory at most.
pub const UPLOADS_AT_ONCE: usize = 4;
const CHUNK: u64 = 1024 * 1024;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Upload<'a> {
    services: &'a Services,
    id: AssignmentId,
    path: PathBuf,
    /// Where the file's first byte belongs in the attempt's log.
    base: u64,
    /// How much of the file the server has.
    sent: u64,
    /// The length of a chunk that the server may or may not have. It is repeated unchanged.
    in_doubt: Option<u64>,
    given_up: bool,
}

/// What a result says of its attempt's log.
pub struct Logged {
    pub bytes: u64,
    pub tail: Vec<u8>,
    pub is_owed: bool,
}

impl<'a> Upload<'a> {
    pub fn new(services: &'a Services, id: AssignmentId, path: PathBuf, base: u64) -> Self {
        Self { services, id, path, base, sent: 0, in_doubt: None, given_up: false }
    }

    /// Never ends. The longer a job has run, the less anyone minds a delay.
    pub async fn follow(&mut self) {
        let began = Instant::now();
        loop {
            self.send_all().await;
            tokio::time::sleep((began.elapsed() / 100).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    /// For a log that has ended, of which the server has `sent` bytes.
    pub async fn send_from(mut self, sent: u64) {
        self.sent = sent;
        self.send_all().await;
    }

    /// Sends the rest, but for what may ride with the result. What storage cannot take is owed.
    pub async fn finish(mut self, may_ride: bool) -> Logged {
        let length = self.length();
        if !self.send_up_to(length, if may_ride { MAX_LOG_TAIL as u64 } else { 0 }).await {
            match self.services.owed_logs.add(self.id, &self.path, self.base, self.sent).await {
                Ok(()) => {
                    return Logged { bytes: self.base + length, tail: Vec::new(), is_owed: true };
                }
                Err(error) => {
                    tracing::warn!("the result of {} waits for its log: {error}", self.id)
                }
            }
            self.send_all().await;
        }
        let mut tail = Vec::new();
        if !self.given_up && self.sent < length {
            tail = read(&self.path, self.sent, length - self.sent).unwrap_or_default();
        }
        Logged { bytes: self.base + self.sent + tail.len() as u64, tail, is_owed: false }
    }

    fn length(&self) -> u64 {
        self.path.metadata().map_or(0, |metadata| metadata.len())
    }

    async fn send_all(&mut self) {
        let mut backoff = Backoff::SERVER;
        while !self.send_up_to(self.length(), 0).await {
            backoff.wait().await;
        }
    }

    /// Waits out a server that is away, but returns false at once if its storage is.
    async fn send_up_to(&mut self, length: u64, leaving: u64) -> bool {
        let mut backoff = Backoff::SERVER;
        while !self.given_up && self.sent + leaving < length {
            let size = self.in_doubt.unwrap_or_else(|| CHUNK.min(length - self.sent));
            self.in_doubt = Some(size);
            match self.send(size).await {
                Ok(()) => {
                    self.sent += size;
                    self.in_doubt = None;
                    backoff = Backoff::SERVER;
                }
                Err(CallError::Away(_)) => backoff.wait().await,
                Err(CallError::NoStorage(_)) => return false,
                Err(error) => {
                    tracing::warn!("the log of attempt {} stays incomplete: {error}", self.id);
                    self.given_up = true;
                }
            }
        }
        true
    }

    async fn send(&self, size: u64) -> Result<(), CallError> {
        let _turn = self.services.uploads.acquire().await;
        let (path, offset) = (self.path.clone(), self.sent);
        let chunk = blocking(move || read(&path, offset, size)).await?;
        self.services.server.put_log(self.id, self.base + offset, Bytes::from(chunk)).await
    }
}

fn read(path: &Path, offset: u64, size: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    File::open(path)?.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}
