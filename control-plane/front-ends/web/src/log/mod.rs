//! Reading logs a window of bytes at a time, so that neither their size nor that of a line matters.

mod ansi;
mod search;

use std::time::Duration;

use millrace_protocol::client::{Log, LogQuery, TeamClient};

pub use ansi::Painter;
pub use search::{Findings, pattern};

use crate::failure::Result;
use crate::show::Markup;

pub const WINDOW: u64 = 96 << 10;
/// A window is cut at the end of a line if there is one this near.
const NEAR: usize = 2000;

/// One attempt's log.
#[derive(Clone)]
pub struct Source {
    pub team: TeamClient,
    pub run: i64,
    pub job: String,
    pub attempt: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    From(u64),
    Until(u64),
    End,
}

#[derive(Default)]
pub struct Window {
    pub html: Markup,
    pub start: u64,
    pub end: u64,
    /// Of the whole log so far.
    pub length: u64,
    pub is_complete: bool,
}

/// No more of it is fetched than it takes to have `most` bytes.
pub async fn read(log: &mut Log, most: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while (bytes.len() as u64) < most
        && let Some(chunk) = log.chunk().await?
    {
        bytes.extend_from_slice(&chunk[..chunk.len().min(most as usize - bytes.len())]);
    }
    Ok(bytes)
}

/// Where the first whole line starts, or failing that the first whole letter.
fn clean_start(bytes: &[u8]) -> usize {
    let line = bytes.iter().take(NEAR).position(|&byte| byte == b'\n').map(|end| end + 1);
    let letter = || bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
    line.filter(|&start| start < bytes.len()).unwrap_or_else(letter)
}

impl Source {
    pub async fn open(
        &self,
        offset: u64,
        tail: Option<u64>,
        wait: Option<Duration>,
    ) -> Result<Log> {
        let query = LogQuery { attempt: Some(self.attempt), offset: Some(offset), tail, wait };
        Ok(self.team.log(self.run, &self.job, query).await?)
    }

    /// The edge that `place` names is exact, so paging leaves no gap. The other is tidied.
    pub async fn window(&self, place: Place, mut painter: Painter) -> Result<Window> {
        let (offset, size) = match place {
            Place::From(start) => (start, WINDOW),
            Place::Until(end) => (end.saturating_sub(WINDOW), end.min(WINDOW)),
            Place::End => (0, WINDOW),
        };
        let mut log = self.open(offset, (place == Place::End).then_some(size), None).await?;
        let (mut bytes, length) = (read(&mut log, size).await?, log.length);
        let mut start =
            if place == Place::End { length.saturating_sub(size) } else { offset.min(length) };
        if !matches!(place, Place::From(_)) {
            let cut = if start > 0 { clean_start(&bytes) } else { 0 };
            start += bytes.drain(..cut).len() as u64;
        } else if start + (bytes.len() as u64) < length {
            let partial = bytes.iter().rev().take(NEAR).position(|&byte| byte == b'\n');
            bytes.truncate(bytes.len() - partial.unwrap_or(0));
        }
        let end = start + bytes.len() as u64;
        let is_last = matches!(place, Place::Until(_)) || (log.complete && end == length);
        let html = painter.paint(&bytes, is_last);
        let end = end - painter.held() as u64;
        Ok(Window { html, start, end, length, is_complete: log.complete })
    }

    pub async fn last_lines(&self, lines: usize) -> Result<Markup> {
        let mut log = self.open(0, Some(NEAR as u64), None).await?;
        let bytes = read(&mut log, NEAR as u64).await?;
        let bytes = &bytes[if log.length > NEAR as u64 { clean_start(&bytes) } else { 0 }..];
        let bytes = bytes.trim_ascii_end();
        let mut ends = bytes.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n');
        let start = ends.nth(lines - 1).map_or(0, |(end, _)| end + 1);
        Ok(Painter::default().paint(&bytes[start..], true))
    }
}
