//! Job logs. An attempt's log is a folder of immutable pieces, each named by the bytes that it
//! covers, followed by the tail that came with its result.
//!
//! Pieces may overlap, as they agree wherever they do. So a repeated upload is harmless, and
//! merging needs no lock or record: it writes the larger piece before it deletes the small ones.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use millrace_flow::context::RunFacts;
use millrace_flow::graph::JobIndex;
use millrace_protocol::agent::AssignmentId;
use object_store::PutPayload;
use object_store::path::Path;

use crate::error::{Error, Result};
use crate::locked;
use crate::storage::{Storage, run_folder};

/// Pieces under this size are merged, whenever a log has gained `MERGE_AFTER` and when it ends.
const SMALL: u64 = 1 << 20;
const MERGE_AFTER: u32 = 64;
const READ_AT_ONCE: u64 = 1 << 20;
/// The pauses, in milliseconds, of a reader that waits for what an agent still owes. Once storage
/// is back, an agent sends it in about this time.
const AWAIT_OWED: [u64; 7] = [0, 50, 200, 750, 1000, 1500, 1500];

pub struct Logs {
    storage: Storage,
    /// Small pieces added since the last merge. Forgetting them only leaves a log less compact.
    unmerged: Mutex<HashMap<AssignmentId, (Log, u32)>>,
}

#[derive(Clone)]
pub struct Log {
    storage: Storage,
    folder: Arc<Path>,
}

/// A log as far as it had been written when it was opened.
pub struct Reader {
    log: Log,
    pieces: Vec<Range<u64>>,
    tail: Bytes,
    pub length: u64,
    /// Why the attempt may have printed more than this.
    pub incomplete: Option<&'static str>,
}

impl Logs {
    pub fn new(storage: Storage) -> Self {
        Self { storage, unmerged: Mutex::default() }
    }

    pub fn of(&self, run: &RunFacts, job: JobIndex, attempt: u32) -> Log {
        let folder = run_folder(run, "logs").join(format!("{job}.{attempt}"));
        Log { storage: self.storage.clone(), folder: Arc::new(folder) }
    }

    pub async fn append(
        &self,
        run: &RunFacts,
        id: AssignmentId,
        offset: u64,
        bytes: Bytes,
    ) -> Result<()> {
        let log = self.of(run, id.job as JobIndex, id.attempt);
        let size = bytes.len() as u64;
        // A result waits for this answer, so it does not wait for storage that is known to be away.
        self.storage.check()?;
        log.storage.put(&log.path(&(offset..offset + size)), bytes.into()).await?;
        if size < SMALL {
            let mut unmerged = locked(&self.unmerged);
            let (log, count) = unmerged.entry(id).or_insert((log, 0));
            *count += 1;
            if count.is_multiple_of(MERGE_AFTER) {
                log.merge_in_background();
            }
        }
        Ok(())
    }

    pub fn finish(&self, id: AssignmentId) {
        let unmerged = locked(&self.unmerged).remove(&id);
        if let Some((log, _)) = unmerged.filter(|(_, count)| *count > 1) {
            log.merge_in_background();
        }
    }
}

impl Log {
    fn path(&self, piece: &Range<u64>) -> Path {
        Path::clone(&self.folder).join(format!("{:016x}-{:016x}", piece.start, piece.end))
    }

    /// By start, the longest first.
    async fn pieces(&self) -> Result<Vec<Range<u64>>> {
        let mut pieces: Vec<_> = (self.storage.list(&self.folder).await?.iter())
            .filter_map(|name| {
                let (start, end) = name.split_once('-')?;
                Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
            })
            .collect();
        pieces.sort_by_key(|piece| (piece.start, std::cmp::Reverse(piece.end)));
        Ok(pieces)
    }

    /// `known_length` is the least that the log is known to hold, and `tail` ends there.
    pub async fn open(self, known_length: u64, tail: Vec<u8>) -> Result<Reader> {
        let in_pieces = known_length.saturating_sub(tail.len() as u64);
        let (mut pieces, mut stored) = (Vec::new(), 0);
        if tail.is_empty() || in_pieces > 0 {
            for pause in AWAIT_OWED {
                if pause > 0 {
                    tokio::time::sleep(Duration::from_millis(pause)).await;
                }
                pieces = cover(self.pieces().await?);
                stored = pieces.last().map_or(0, |piece| piece.end);
                if stored >= in_pieces {
                    break;
                }
            }
        }
        let incomplete = (stored < in_pieces).then_some(
            "storage lacks the rest; unless a restore has lost it, the job's agent will send it",
        );
        let (length, tail) = match tail.is_empty() || incomplete.is_some() {
            true => (stored, Bytes::new()),
            false => (known_length, tail.into()),
        };
        Ok(Reader { log: self, pieces, tail, length, incomplete })
    }

    fn merge_in_background(&self) {
        let log = self.clone();
        tokio::spawn(async move {
            if let Err(error) = log.merge().await {
                tracing::debug!("the pieces of {} stay unmerged: {error}", log.folder);
            }
        });
    }

    async fn merge(&self) -> Result<()> {
        let pieces = cover(self.pieces().await?);
        let is_small = |piece: &Range<u64>| piece.end - piece.start < SMALL;
        let runs = pieces
            .chunk_by(|a, b| is_small(a) && is_small(b) && a.start / SMALL == b.start / SMALL);
        for run in runs.filter(|run| run.len() > 1) {
            let whole = run[0].start..run[run.len() - 1].end;
            let mut reader = Reader {
                log: self.clone(),
                pieces: run.to_vec(),
                tail: Bytes::new(),
                length: whole.end,
                incomplete: None,
            };
            let (mut parts, mut position) = (Vec::new(), whole.start);
            while position < whole.end {
                let part = reader.read_at(position).await?;
                position += part.len() as u64;
                parts.push(part);
            }
            self.storage.put(&self.path(&whole), PutPayload::from_iter(parts)).await?;
            for piece in run {
                self.storage.delete(&self.path(piece)).await?;
            }
        }
        Ok(())
    }
}

/// Of sorted pieces, those that extend the log without a gap from its first byte.
fn cover(mut pieces: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let mut reached = 0;
    pieces.retain(|piece| {
        let extends = piece.contains(&reached);
        reached = if extends { piece.end } else { reached };
        extends
    });
    pieces
}

impl Reader {
    pub fn cut_short(self, is_cut: bool) -> Self {
        let why = is_cut.then_some("its agent was lost, with whatever it had not yet sent");
        Self { incomplete: self.incomplete.or(why), ..self }
    }

    pub fn stream(self, from: u64) -> impl Stream<Item = Result<Bytes>> {
        stream::try_unfold((self, from), async |(mut reader, position)| {
            if position >= reader.length {
                return Ok(None);
            }
            let bytes = reader.read_at(position).await?;
            let next = position + bytes.len() as u64;
            Ok(Some((bytes, (reader, next))))
        })
    }

    async fn read_at(&mut self, position: u64) -> Result<Bytes> {
        let tail_start = self.length - self.tail.len() as u64;
        if position >= tail_start {
            return Ok(self.tail.slice((position - tail_start) as usize..));
        }
        // A merge can replace a piece at any moment, even while the folder is being listed.
        for _ in 0..3 {
            let first_reaching = self.pieces.partition_point(|piece| piece.end <= position);
            if let Some(piece) = self.pieces.get(first_reaching) {
                let end = piece.end.min(tail_start).min(position + READ_AT_ONCE);
                let within = position - piece.start..end - piece.start;
                if let Some(bytes) = self.log.storage.read(&self.log.path(piece), within).await? {
                    return Ok(bytes);
                }
            }
            self.pieces = cover(self.log.pieces().await?);
        }
        Err(Error::internal(format!(
            "storage lacks byte {position} of the log in {}",
            self.log.folder
        )))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::TryStreamExt;

    use super::*;

    async fn read(reader: Reader, from: u64) -> Vec<u8> {
        reader.stream(from).try_collect::<Vec<_>>().await.unwrap().concat()
    }

    #[tokio::test]
    async fn a_log_reads_the_same_through_repeats_overlaps_and_a_merge_under_its_reader() {
        let folder = tempfile::tempdir().unwrap();
        let logs = Logs::new(Storage::in_folder(folder.path()).unwrap());
        let run = RunFacts { id: 7, team: "dw".into(), ..RunFacts::default() };
        let id = AssignmentId { run: 7, salt: 0, job: 0, attempt: 1, leg: 0 };
        let text = b"first line\nsecond line\nthe tail";
        for piece in [0..4, 0..4, 0..11, 11..15, 13..23] {
            logs.append(&run, id, piece.start as u64, text[piece].to_vec().into()).await.unwrap();
        }
        let log = logs.of(&run, 0, 1);
        assert_eq!(read(log.clone().open(0, Vec::new()).await.unwrap(), 0).await, text[..23]);

        let opened_before = log.clone().open(text.len() as u64, text[23..].to_vec()).await.unwrap();
        log.merge().await.unwrap();
        assert_eq!(cover(log.pieces().await.unwrap()).len(), 1);
        assert_eq!(read(opened_before, 6).await, text[6..]);
    }
}
