//! A server's place in its data folder.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::bail;

pub struct Seat {
    /// For uploads, until they have been checked.
    pub scratch: PathBuf,
    /// The same for each server that holds this lock in this boot, and not for a copy of the folder.
    pub holder: String,
    _lock: File,
}

impl Seat {
    /// Servers that share a database may share the folder too, each with a lock of its own.
    pub fn take(data: &Path, may_share: bool) -> anyhow::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(data)?;
        let mut suffix = String::new();
        for next in 2.. {
            let lock = File::create(data.join(format!("server{suffix}.lock")))?;
            match lock.try_lock() {
                Ok(()) => return Self::new(lock, data.join(format!("scratch{suffix}"))),
                Err(TryLockError::WouldBlock) if may_share => suffix = format!("-{next}"),
                Err(TryLockError::WouldBlock) => break,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        bail!("another Millrace server is using it; several servers need PostgreSQL")
    }

    fn new(lock: File, scratch: PathBuf) -> anyhow::Result<Self> {
        if scratch.exists() {
            fs::remove_dir_all(&scratch)?;
        }
        fs::create_dir(&scratch)?;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .unwrap_or_else(|_| millrace_protocol::random_hex(16));
        let file = lock.metadata()?;
        let holder = format!("{} {} {}", boot.trim(), file.dev(), file.ino());
        Ok(Self { scratch, holder, _lock: lock })
    }
}
