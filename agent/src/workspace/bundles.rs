//! The cache of unpacked project versions, by digest.
//!
//! It lasts for one session. Its files are never synced, so after a restart they cannot be trusted.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use millrace_formats::Bundle;
use tokio::sync::OnceCell;

use super::scratch::{Scratch, Scratches};
use super::spares::Spares;
use super::tree::{self, Size};
use super::{Unprepared, contents};
use crate::files::blocking;
use crate::locked;
use crate::server::CallError;

/// It stays on disk for as long as anyone holds it, even after leaving the cache.
pub struct Unpacked {
    pub folder: Scratch,
    pub size: Size,
    /// What is noted beside a workspace that it fills.
    pub listing: Vec<u8>,
    pub spares: Arc<Spares>,
}

pub struct Bundles {
    scratches: Scratches,
    cap: u64,
    entries: Mutex<HashMap<String, Entry>>,
}

struct Entry {
    unpacked: Arc<OnceCell<Arc<Unpacked>>>,
    used: Instant,
}

impl Bundles {
    pub fn new(scratches: Scratches, cap: u64) -> Self {
        Self { scratches, cap, entries: Mutex::default() }
    }

    /// `download` writes the zip to the path that it is given. Callers share one download.
    pub async fn get<F: Future<Output = Result<(), CallError>>>(
        &self,
        digest: &str,
        download: impl FnOnce(PathBuf) -> F,
    ) -> Result<Arc<Unpacked>, Unprepared> {
        let cell = {
            let mut entries = locked(&self.entries);
            let used = Instant::now();
            let entry = entries.entry(digest.into());
            let entry = entry.or_insert_with(|| Entry { unpacked: Arc::default(), used });
            entry.used = used;
            entry.unpacked.clone()
        };
        if let Some(unpacked) = cell.get().filter(|unpacked| unpacked.folder.path().exists()) {
            return Ok(unpacked.clone());
        }
        if cell.initialized() {
            // Someone has cleaned the folder by hand.
            locked(&self.entries).remove(digest);
            return self.fetch(digest, download).await;
        }
        let unpacked = cell.get_or_try_init(|| self.fetch(digest, download)).await?.clone();
        self.trim(digest);
        Ok(unpacked)
    }

    async fn fetch<F: Future<Output = Result<(), CallError>>>(
        &self,
        digest: &str,
        download: impl FnOnce(PathBuf) -> F,
    ) -> Result<Arc<Unpacked>, Unprepared> {
        let (zip, folder) = (self.scratches.fresh(), self.scratches.fresh());
        download(zip.path().into()).await.map_err(|error| Unprepared {
            reason: format!("the project's files could not be downloaded: {error}"),
            retryable: matches!(error, CallError::Disk(_)),
        })?;
        let expected = digest.to_owned();
        blocking(move || {
            let corrupt = |cause: &str| Unprepared {
                reason: format!("the stored project is corrupt ({cause}); deploy it again"),
                retryable: false,
            };
            let mut bundle = Bundle::from_zip(zip.path()).map_err(|it| corrupt(&it.message))?;
            if bundle.digest().map_err(|it| corrupt(&it.message))? != expected {
                return Err(corrupt("its content does not match its digest"));
            }
            bundle.unpack(folder.path()).map_err(|it| Unprepared {
                reason: format!("the project could not be unpacked: {}: {}", it.file, it.message),
                retryable: true,
            })?;
            let listing = contents::listing(&expected, folder.path());
            let size = tree::measure(folder.path());
            Ok(Arc::new(Unpacked { size, listing, folder, spares: Arc::default() }))
        })
        .await
    }

    /// Drops the least recently used until the rest fit, but never `newest`.
    fn trim(&self, newest: &str) {
        let mut entries = locked(&self.entries);
        let sized = entries.iter().filter_map(|(digest, entry)| {
            Some((digest == newest, entry.used, entry.unpacked.get()?.size.bytes, digest.clone()))
        });
        let mut sized: Vec<_> = sized.collect();
        sized.sort();
        let mut total = 0;
        for (is_newest, _, bytes, digest) in sized.into_iter().rev() {
            total += bytes;
            if total > self.cap && !is_newest {
                entries.remove(&digest);
            }
        }
    }
}
