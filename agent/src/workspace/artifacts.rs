//! Artifacts: a cache by digest, and each attempt's own copies from it.
//!
//! A job can write to whatever the agent can. So it never gets a path into the cache, and every
//! copy is checked against its digest, which also lets the cache outlast restarts unsynced.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use millrace_protocol::agent::{ArtifactRef, AssignmentId};
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};

use super::{Unprepared, tree};
use crate::files::blocking;
use crate::locked;
use crate::server::CallError;

const CACHE: &str = "cache";

pub struct Artifacts {
    /// Holds the cache, drafts, and a folder for each attempt.
    root: PathBuf,
    cap: u64,
    /// By digest, so that attempts share a download.
    downloads: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Artifacts {
    /// Deletes drafts, and the copies of all but the `live` attempts.
    pub fn open<'a>(
        root: PathBuf,
        cap: u64,
        live: impl Iterator<Item = &'a AssignmentId>,
    ) -> io::Result<Self> {
        let wanted: HashSet<_> = live.map(ToString::to_string).chain([CACHE.into()]).collect();
        for entry in fs::read_dir(&root)? {
            let entry = entry?;
            if !wanted.contains(&*entry.file_name().to_string_lossy()) {
                discard(&entry.path());
            }
        }
        Ok(Self { root, cap, downloads: Mutex::default() })
    }

    pub fn path(&self, attempt: AssignmentId, artifact: &ArtifactRef) -> PathBuf {
        self.root.join(format!("{attempt}/{}/{}", artifact.version, artifact.name))
    }

    /// Puts the artifact at its [`Artifacts::path`]. `download` writes it to a path.
    pub async fn provide<F: Future<Output = Result<(), CallError>>>(
        &self,
        attempt: AssignmentId,
        artifact: &ArtifactRef,
        download: impl FnOnce(PathBuf) -> F,
    ) -> Result<(), Unprepared> {
        let named = format!("artifact `{}@{}`", artifact.name, artifact.version);
        let failed = |error: CallError| Unprepared {
            reason: format!("{named} could not be fetched: {error}"),
            retryable: matches!(error, CallError::Disk(_)),
        };
        // A recovered attempt may have it already.
        let path = self.path(attempt, artifact);
        let (own, digest) = (path.clone(), artifact.digest.clone());
        if blocking(move || has_digest(&own, &digest).unwrap_or(false)).await {
            return Ok(());
        }
        let copy = self.copy(artifact, download).await.map_err(failed)?;
        let copy = copy.ok_or_else(|| Unprepared {
            reason: format!("{named} is corrupt in storage; delete it and upload it again"),
            retryable: false,
        })?;
        move_to(copy, &path).map_err(|error| failed(error.into()))
    }

    /// `None` if not even a fresh download has the digest.
    pub async fn copy<F: Future<Output = Result<(), CallError>>>(
        &self,
        artifact: &ArtifactRef,
        download: impl FnOnce(PathBuf) -> F,
    ) -> Result<Option<TempPath>, CallError> {
        let turn = {
            let mut downloads = locked(&self.downloads);
            downloads.retain(|_, turn| Arc::strong_count(turn) > 1);
            downloads.entry(artifact.digest.clone()).or_default().clone()
        };
        let cached = self.root.join(CACHE).join(&artifact.digest);
        let copy_of = |source: File| {
            let (folder, digest) = (self.root.clone(), artifact.digest.clone());
            blocking(move || checked_copy(source, &folder, &digest))
        };
        let mut held = turn.lock().await;
        if let Ok(source) = File::open(&cached) {
            // Once it is open, leaving the cache does it no harm.
            drop(held);
            if let Some(copy) = copy_of(source).await? {
                return Ok(Some(copy));
            }
            held = turn.lock().await;
        }
        let draft = self.draft()?;
        download(draft.to_path_buf()).await?;
        let source = File::open(&draft)?;
        let (place, room) = (cached.clone(), self.cap.saturating_sub(artifact.bytes));
        blocking(move || {
            trim(place.parent().unwrap_or(&place), room);
            move_to(draft, &place)
        })
        .await?;
        drop(held);
        Ok(copy_of(source).await?)
    }

    pub fn draft(&self) -> io::Result<TempPath> {
        Ok(NamedTempFile::new_in(&self.root)?.into_temp_path())
    }

    pub async fn release(&self, attempt: AssignmentId) {
        let copies = self.root.join(attempt.to_string());
        blocking(move || discard(&copies)).await;
    }
}

fn discard(path: &Path) {
    if let Err(error) = tree::remove(path) {
        tracing::warn!("cannot delete {}: {error}", path.display());
    }
}

fn move_to(draft: TempPath, path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(draft.persist(path)?)
}

/// The kernel reflinks where the file system can. `None` if the content is not the right one.
fn checked_copy(mut source: File, folder: &Path, digest: &str) -> io::Result<Option<TempPath>> {
    source.set_modified(SystemTime::now())?;
    let (mut copy, path) = NamedTempFile::new_in(folder)?.into_parts();
    io::copy(&mut source, &mut copy)?;
    copy.set_permissions(Permissions::from_mode(0o444))?;
    Ok(has_digest(&path, digest)?.then_some(path))
}

fn has_digest(path: &Path, digest: &str) -> io::Result<bool> {
    let mut file = BufReader::with_capacity(256 * 1024, File::open(path)?);
    let mut hash = Sha256::new();
    while let piece @ [_, ..] = file.fill_buf()? {
        hash.update(piece);
        let length = piece.len();
        file.consume(length);
    }
    Ok(hex::encode(hash.finalize()) == digest)
}

/// Deletes the least recently used files until the rest take at most `room` bytes.
fn trim(cache: &Path, room: u64) {
    let files = fs::read_dir(cache).into_iter().flatten().flatten().filter_map(|entry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    });
    let mut files: Vec<_> = files.collect();
    files.sort();
    let mut total = 0;
    for (_, bytes, path) in files.into_iter().rev() {
        total += bytes;
        if total > room {
            discard(&path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    struct Fixture {
        folder: tempfile::TempDir,
        downloads: Cell<u32>,
    }

    fn attempt(job: u32) -> AssignmentId {
        AssignmentId { run: 1, salt: 0, job, attempt: 1, leg: 0 }
    }

    fn artifact(content: &str) -> ArtifactRef {
        let (digest, bytes) = (hex::encode(Sha256::digest(content)), content.len() as u64);
        ArtifactRef { name: "a.jar".into(), version: 1, digest, bytes }
    }

    impl Fixture {
        fn new() -> Self {
            Self { folder: tempfile::tempdir().unwrap(), downloads: Cell::new(0) }
        }

        fn open(&self, live: &[AssignmentId]) -> Artifacts {
            Artifacts::open(self.folder.path().into(), 10, live.iter()).unwrap()
        }

        async fn provide(&self, all: &Artifacts, job: u32, content: &str) -> PathBuf {
            let download = |file| async move {
                self.downloads.set(self.downloads.get() + 1);
                Ok(tokio::fs::write(file, content).await?)
            };
            all.provide(attempt(job), &artifact(content), download).await.unwrap();
            let path = all.path(attempt(job), &artifact(content));
            assert_eq!(fs::read_to_string(&path).unwrap(), content);
            path
        }
    }

    #[tokio::test]
    async fn a_download_is_shared_and_outlasts_a_restart_but_a_damaged_one_is_replaced() {
        let fixture = Fixture::new();
        let all = fixture.open(&[]);
        let (live, ended) =
            tokio::join!(fixture.provide(&all, 1, "good"), fixture.provide(&all, 2, "good"));
        let all = fixture.open(&[attempt(1)]);
        assert!(live.exists() && !ended.exists());
        fixture.provide(&all, 3, "good").await;
        assert_eq!(fixture.downloads.get(), 1);

        fs::write(all.root.join(CACHE).join(artifact("good").digest), "evil").unwrap();
        fixture.provide(&all, 4, "good").await;
        assert_eq!(fixture.downloads.get(), 2);
    }

    #[tokio::test]
    async fn the_cache_keeps_within_its_bound_and_wrong_content_is_refused() {
        let fixture = Fixture::new();
        let all = fixture.open(&[]);
        for (job, content) in (1..).zip(["aaaa", "bbbb", "cccc"]) {
            fixture.provide(&all, job, content).await;
        }
        assert_eq!(tree::measure(&all.root.join(CACHE)).bytes, 8);

        let download = |file| async { Ok(fs::write(file, "evil")?) };
        let refusal = all.provide(attempt(9), &artifact("good"), download).await.unwrap_err();
        assert!(refusal.reason.contains("`a.jar@1` is corrupt") && !refusal.retryable);
    }
}
