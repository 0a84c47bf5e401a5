//! The data folder: who may use it, and the identity that it gives an agent.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, bail, ensure};
use millrace_protocol::agent::{Joined, Session};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::files::replace_durably;
use crate::supervisor::stat_field;

/// Other users can pass through a folder of this mode to what is theirs, but not list it.
const PASSAGE: u32 = 0o711;

/// Rises with a release that leaves files which an earlier one would misread.
const FORMAT: u32 = 1;

/// Ours alone until it is dropped.
pub struct Folder {
    root: PathBuf,
    lock: File,
    pub session: Session,
}

/// Where the agent stands with its server.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    /// Saved before asking, so that a lost answer does not make a second agent.
    Joining {
        nonce: String,
    },
    Joined(Joined),
}

impl Folder {
    /// Starts a new session.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Self::claim(path).with_context(|| format!("cannot use the data folder {}", path.display()))
    }

    fn claim(path: &Path) -> anyhow::Result<Self> {
        let format = format_of(path)?;
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let root = path.canonicalize()?;
        ensure!(root.to_str().is_some(), "its path is not UTF-8");
        let lock = File::options().append(true).create(true).open(root.join("agent.lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another agent is using it; give each its own"),
            locked => locked?,
        }
        // A folder that is not ours to close still has only private files and folders put in it.
        // A passage stays open, as other users' jobs may be running in it.
        let mode = root.metadata()?.mode();
        if mode & libc::S_ISVTX == 0 && mode & 0o777 != PASSAGE {
            _ = fs::set_permissions(&root, Permissions::from_mode(0o700));
        }
        // Whoever could open it could take the lock.
        _ = lock.set_permissions(Permissions::from_mode(0o600));

        if format < FORMAT {
            replace_durably(&root.join("format"), format!("{FORMAT}\n").as_bytes())?;
        }
        let counter = root.join("session");
        let earlier = read_if_present(&counter)?.map_or(Ok(0), |text| text.trim().parse::<u64>());
        // The clock keeps it rising when the host's disk has been set back to a snapshot.
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let number = now.max(earlier.context("its session file is damaged")? + 1);
        replace_durably(&counter, format!("{number}\n").as_bytes())?;
        let session = Session { number, boot: boot()?, folder: identity(&lock)? };
        Ok(Self { root, lock, session })
    }

    /// Makes the folder `name` inside this one.
    pub fn part(&self, name: &str) -> anyhow::Result<PathBuf> {
        let path = self.root.join(name);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        made.with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    }

    /// As [`Folder::part`], but other users can pass through it, and through this folder.
    pub fn passage(&self, name: &str) -> anyhow::Result<PathBuf> {
        let path = self.part(name)?;
        for folder in [&path, &self.root] {
            if folder.metadata()?.mode() & libc::S_ISVTX == 0 {
                let opened = fs::set_permissions(folder, Permissions::from_mode(PASSAGE));
                opened
                    .with_context(|| format!("cannot open a way through {}", folder.display()))?;
            }
        }
        Ok(path)
    }

    pub fn credential_path(&self) -> PathBuf {
        self.root.join("credential")
    }

    pub fn membership(&self) -> anyhow::Result<Option<Membership>> {
        membership_in(&self.root)
    }

    pub fn save(&self, membership: &Membership) -> anyhow::Result<()> {
        let path = self.credential_path();
        replace_durably(&path, &serde_json::to_vec(membership)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn free_bytes(&self) -> u64 {
        free_bytes(&self.lock)
    }
}

/// Refuses that of a newer release, whose jobs an older one might take for never started.
fn format_of(folder: &Path) -> anyhow::Result<u32> {
    let format = read_if_present(&folder.join("format"))?.map_or(Ok(0), |text| text.trim().parse());
    let format = format.context("its format file is damaged")?;
    ensure!(
        format <= FORMAT,
        "it was written by a newer Millrace: it has format {format}, and this one knows up to \
         {FORMAT}. Nothing was changed; run the newer release, or give a new folder"
    );
    Ok(format)
}

/// It needs no lock, as the file is only ever replaced whole.
pub fn membership_in(folder: &Path) -> anyhow::Result<Option<Membership>> {
    let path = folder.join("credential");
    let text = read_if_present(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let parsed = text.map(|text| serde_json::from_str(&text)).transpose();
    parsed.ok().with_context(|| format!("{} is damaged; delete it to join anew", path.display()))
}

/// On the disk that holds `file`.
pub fn free_bytes(file: &File) -> u64 {
    match rustix::fs::fstatvfs(file) {
        // Some file systems report no size at all.
        Ok(disk) if disk.f_blocks > 0 => disk.f_bavail.saturating_mul(disk.f_frsize),
        _ => u64::MAX,
    }
}

fn read_if_present(path: &Path) -> io::Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some),
    }
}

/// A container shares its host's boot id, but its restart shows in when its first process began.
fn boot() -> anyhow::Result<String> {
    const START_TIME: usize = 22;
    let host = fs::read_to_string("/proc/sys/kernel/random/boot_id").context("/proc is needed")?;
    let first_process = stat_field(Pid::INIT, START_TIME).unwrap_or_default();
    Ok(hex::encode(&Sha256::digest(host + &first_process)[..8]))
}

/// A copy of a file has another inode or birth time. Device numbers can change with a reboot.
fn identity(file: &File) -> io::Result<String> {
    let metadata = file.metadata()?;
    let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(format!("{:x}-{:x}", metadata.ino(), born.unwrap_or_default().as_nanos()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_agent_at_a_time_counts_sessions_and_a_copy_is_told_apart() {
        let parent = tempfile::tempdir().unwrap();
        let (path, copy) = (parent.path().join("data"), parent.path().join("copy"));
        let first = Folder::open(&path).unwrap();
        let refusal = Folder::open(&path).err().unwrap();
        assert!(format!("{refusal:#}").contains("another agent is using it"));
        first.save(&Membership::Joining { nonce: "n".into() }).unwrap();
        assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o700);
        assert_eq!(first.credential_path().metadata().unwrap().mode() & 0o777, 0o600);

        let session = first.session.clone();
        // Unlike closing, this does not wait for a process that another test is starting.
        first.lock.unlock().unwrap();
        let second = Folder::open(&path).unwrap().session;
        assert!(second.number > session.number);
        assert_eq!(second, Session { number: second.number, ..session.clone() });

        fs::create_dir(&copy).unwrap();
        fs::copy(path.join("agent.lock"), copy.join("agent.lock")).unwrap();
        assert_ne!(Folder::open(&copy).unwrap().session.folder, session.folder);
    }
}
