//! Workspaces that their runs left exactly as they were made. Making and deleting even a few files
//! costs more than a short job, so the next run of the project takes one over by a rename.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

use super::contents;
use super::scratch::{Scratch, Scratches};
use crate::locked;

/// Of one project version.
const MOST: usize = 32;
/// Beyond the step of any file system's clock.
const BACKDATED_BY: Duration = Duration::from_secs(5);

/// ext2 to ext4, XFS and Btrfs, as `statfs` names them.
const WATCHFUL_FILE_SYSTEMS: [u32; 3] = [0xef53, 0x5846_5342, 0x9123_683e];

/// Whether every write under `root` changes a file's times. On tmpfs, one through `mmap` does not.
pub fn can_tell_writes(root: &Path) -> bool {
    rustix::fs::statfs(root).is_ok_and(|it| WATCHFUL_FILE_SYSTEMS.contains(&(it.f_type as u32)))
}

#[derive(Default)]
pub struct Spares(Mutex<Vec<Spare>>);

struct Spare {
    folder: Scratch,
    note: Scratch,
    entries: Entries,
}

/// How a workspace looked before any job had it.
pub struct Untouched {
    root: Stamp,
    entries: Entries,
    spares: Weak<Spares>,
}

type Entries = Vec<(PathBuf, Stamp)>;

/// Whatever is done to a file changes its ctime, unless that is within a tick of its making.
#[derive(PartialEq)]
struct Stamp {
    identity: [u64; 3],
    access: [u32; 3],
    times: [i64; 4],
}

impl From<Metadata> for Stamp {
    fn from(it: Metadata) -> Self {
        Self {
            identity: [it.ino(), it.nlink(), it.size()],
            access: [it.mode(), it.uid(), it.gid()],
            times: [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()],
        }
    }
}

fn entries(root: &Path) -> impl Iterator<Item = io::Result<(PathBuf, Stamp)>> {
    WalkDir::new(root).min_depth(1).into_iter().map(move |entry| {
        let entry = entry?;
        let name = entry.path().strip_prefix(root).map_err(io::Error::other)?;
        Ok((name.to_owned(), entry.metadata()?.into()))
    })
}

impl Spares {
    /// For a copy that has just been made. Its files are backdated, so that a write shows at once.
    pub fn stamp(self: &Arc<Self>, workspace: &Path) -> io::Result<Untouched> {
        let earlier = SystemTime::now() - BACKDATED_BY;
        for entry in WalkDir::new(workspace) {
            let entry = entry?;
            if entry.file_type().is_file() {
                File::open(entry.path())?.set_modified(earlier)?;
            }
        }
        self.vouch_for(workspace, entries(workspace).collect::<io::Result<_>>()?)
    }

    /// Moves one to `workspace`, if there is one.
    pub fn take(self: &Arc<Self>, workspace: &Path) -> io::Result<Option<Untouched>> {
        let Some(Spare { folder, note, entries }) = locked(&self.0).pop() else { return Ok(None) };
        match note.keep_as(&contents::file(workspace)).and_then(|()| folder.keep_as(workspace)) {
            Ok(()) => self.vouch_for(workspace, entries).map(Some),
            // Someone has cleaned the folder by hand.
            Err(_) => Ok(None),
        }
    }

    fn vouch_for(self: &Arc<Self>, workspace: &Path, entries: Entries) -> io::Result<Untouched> {
        let root = workspace.symlink_metadata()?.into();
        Ok(Untouched { root, entries, spares: Arc::downgrade(self) })
    }
}

impl Untouched {
    /// Moves the workspace away to be a spare, if it is still untouched. Returns whether it did.
    pub fn spare(self, workspace: &Path, scratches: &Scratches) -> bool {
        let Some(spares) = self.spares.upgrade().filter(|it| locked(&it.0).len() < MOST) else {
            return false;
        };
        let is_as_made = workspace.symlink_metadata().is_ok_and(|root| self.root == root.into())
            && (entries(workspace).take(self.entries.len() + 1).collect::<io::Result<Entries>>())
                .is_ok_and(|found| found == self.entries);
        if !is_as_made {
            return false;
        }
        let Ok(note) = scratches.take_in(&contents::file(workspace)) else { return false };
        let Ok(folder) = scratches.take_in(workspace) else { return false };
        locked(&spares.0).push(Spare { folder, note, entries: self.entries });
        true
    }
}
