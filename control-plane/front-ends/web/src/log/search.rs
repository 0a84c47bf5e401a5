//! Finding text in a log as it streams by.

use regex::{Regex, RegexBuilder, bytes};

use super::{Painter, Source};
use crate::failure::{Failure, Result};
use crate::show::Markup;

const MOST_FOUND: usize = 100;
const MOST_SEARCHED: u64 = 256 << 20;
const LONGEST_TEXT: usize = 200;
/// How much of a line is shown on each side of what was found.
const AROUND: usize = 160;
/// Kept from one piece to the next: more than the longest text and what is shown around it.
const OVERLAP: usize = 1024;

pub struct Finding {
    /// Where to read from to see it with the lines before it.
    pub from: u64,
    pub html: Markup,
}

#[derive(Default)]
pub struct Findings {
    pub found: Vec<Finding>,
    /// Where to go on from, if the end was not reached.
    pub next: Option<u64>,
}

/// Matches `text` as it is, in either case.
pub fn pattern(text: &str) -> Result<Regex> {
    let too_long = || Failure::invalid(format!("search for at most {LONGEST_TEXT} bytes"));
    let built = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
    built.ok().filter(|_| text.len() <= LONGEST_TEXT).ok_or_else(too_long)
}

impl Source {
    pub async fn search(&self, wanted: &Regex, offset: u64) -> Result<Findings> {
        let matcher = bytes::RegexBuilder::new(wanted.as_str()).case_insensitive(true).build();
        let matcher = matcher.map_err(|error| Failure::invalid(error.to_string()))?;
        let mut log = self.open(offset, None, None).await?;
        // `buffer` starts at `base` in the log, and has been searched up to `at`.
        let (mut found, mut buffer, mut base, mut at) = (Vec::new(), Vec::new(), offset, 0);
        loop {
            let chunk = log.chunk().await?;
            buffer.extend_from_slice(chunk.as_deref().unwrap_or_default());
            let sure = buffer.len().saturating_sub(if chunk.is_some() { OVERLAP } else { 0 });
            while let Some(hit) = matcher.find_at(&buffer, at).filter(|hit| hit.start() < sure) {
                if found.len() == MOST_FOUND {
                    return Ok(Findings { found, next: Some(base + at as u64) });
                }
                let in_line = |byte: &&u8| **byte != b'\n';
                let before = || buffer[..hit.start()].iter().rev();
                let start = hit.start() - before().take(AROUND).take_while(in_line).count();
                at =
                    hit.end() + buffer[hit.end()..].iter().take(AROUND).take_while(in_line).count();
                let ends = before().take(OVERLAP).enumerate().filter(|(_, byte)| !in_line(byte));
                let from = ends.take(4).last().map_or(start, |(back, _)| hit.start() - back);
                let html = Painter::marking(Some(wanted.clone())).paint(&buffer[start..at], true);
                found.push(Finding { from: base + from as u64, html });
            }
            at = at.max(sure);
            let reached = base + at as u64;
            if chunk.is_none() || reached - offset >= MOST_SEARCHED {
                return Ok(Findings { found, next: chunk.map(|_| reached) });
            }
            let passed = buffer.drain(..at.saturating_sub(OVERLAP)).len();
            (base, at) = (base + passed as u64, at - passed);
            tokio::task::yield_now().await;
        }
    }
}
