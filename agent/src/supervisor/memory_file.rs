//! Files that never reach a disk, and that any process of a command can open by their path.
//!
//! They are normally the supervisor's own descriptors, under `/proc`. Another user cannot open
//! those, and gets files of its own in a folder of shared memory, for as long as the command runs.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, PermissionsExt, fchown};

use rustix::fs::MemfdFlags;
use tempfile::TempDir;

use super::wire::Excerpt;
use crate::account::Account;
use crate::mask::{Masker, Stream};

pub const SHARED_MEMORY: &str = "/dev/shm";

pub struct MemoryFile {
    pub file: File,
    pub path: String,
}

impl MemoryFile {
    pub fn new(contents: &[u8]) -> io::Result<Self> {
        let file = File::from(rustix::fs::memfd_create(c"millrace", MemfdFlags::CLOEXEC)?);
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        Self { file, path }.holding(contents)
    }

    fn holding(mut self, contents: &[u8]) -> io::Result<Self> {
        if !contents.is_empty() {
            self.file.write_all(contents)?;
            self.file.rewind()?;
        }
        Ok(self)
    }

    /// Its first `limit` bytes, masked.
    pub fn excerpt(&self, limit: usize, masker: &Masker) -> Excerpt {
        let length = self.file.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = vec![0; length.min(limit as u64) as usize];
        let truncated = self.file.read_exact_at(&mut bytes, 0).is_err() || length > limit as u64;
        let mut stream = Stream::new(masker);
        let mut bytes = stream.feed(&bytes).into_owned();
        // What a cut leaves undecided may be the start of a secret.
        if !truncated {
            bytes.extend(stream.finish());
        }
        Excerpt { bytes, truncated }
    }
}

/// The folder stays ours, so the user can change what its files hold and nothing else.
pub struct UserFiles {
    folder: TempDir,
    owner: (u32, u32),
}

impl UserFiles {
    pub fn new(supervisor: &str, account: &Account) -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix(&prefix(supervisor))
            .rand_bytes(16)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(SHARED_MEMORY)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
        Ok(Self { folder, owner: (account.uid, account.gid) })
    }

    pub fn add(&self, contents: &[u8]) -> io::Result<MemoryFile> {
        let (file, path) = tempfile::NamedTempFile::with_prefix_in("", &self.folder)?.keep()?;
        fchown(&file, Some(self.owner.0), Some(self.owner.1))?;
        MemoryFile { file, path: path.display().to_string() }.holding(contents)
    }

    /// Deletes what a supervisor left by being killed.
    pub fn sweep(supervisor: &str) {
        let prefix = prefix(supervisor);
        for entry in fs::read_dir(SHARED_MEMORY).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
                _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

fn prefix(supervisor: &str) -> String {
    format!("millrace-{supervisor}-")
}
