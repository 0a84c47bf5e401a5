//! The Unix users that jobs run as, and doing things with no more than their rights.

use std::ffi::{CString, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use nix::unistd::{Uid, User, getgrouplist};
use serde::{Deserialize, Serialize};

use crate::acl;

/// Looked up once, when the agent starts, so that no job waits for a directory service.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: PathBuf,
    pub shell: PathBuf,
    /// What its processes inherit, in place of the keeper's environment.
    pub environment: Vec<(OsString, OsString)>,
    /// The other users of its team, whose jobs may share a workspace with its own.
    pub colleagues: Vec<u32>,
}

impl Account {
    pub fn find(name: &str) -> anyhow::Result<Self> {
        let user = User::from_name(name).with_context(|| format!("cannot look up `{name}`"))?;
        let user = user.with_context(|| {
            format!("this host has no user `{name}`; create it, as with `useradd -m {name}`")
        })?;
        let groups = getgrouplist(&CString::new(name)?, user.gid)
            .with_context(|| format!("cannot look up the groups of `{name}`"))?;
        Ok(Self {
            name: user.name,
            uid: user.uid.as_raw(),
            gid: user.gid.as_raw(),
            groups: groups.into_iter().map(|group| group.as_raw()).collect(),
            home: user.dir,
            shell: user.shell,
            ..Self::default()
        })
    }

    pub fn is_the_agents(&self) -> bool {
        self.uid == Uid::current().as_raw()
    }

    /// Gives a folder that we have just made to this user, and closes it to other teams.
    pub fn hand_over(&self, folder: &Path) -> io::Result<()> {
        if self.colleagues.is_empty() {
            acl::clear(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        } else {
            let team = [&[self.uid], &self.colleagues[..]].concat();
            acl::share(folder, &team, acl::Rights::Write)?;
        }
        chown(folder, Some(self.uid), Some(self.gid))
    }

    /// Becomes this user for good. It only makes system calls, so it can run after a fork.
    pub fn assume(&self) -> io::Result<()> {
        set_groups(&self.groups)?;
        set_ids(libc::SYS_setresgid, [self.gid; 3])?;
        set_ids(libc::SYS_setresuid, [self.uid; 3])
    }
}

/// The name of the user that the agent runs as, or its number if it has none.
pub fn own_name() -> String {
    let uid = Uid::current();
    User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

pub fn is_root() -> bool {
    Uid::current().is_root()
}

/// Does `work` on this thread with the rights of `account` and no others. Whatever links a job
/// has made, and whenever it makes them, they then lead only where the job could go itself.
pub fn acting<T>(account: Option<&Account>, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let Some(account) = account.filter(|account| !account.is_the_agents()) else { return work() };
    let groups = rustix::process::getgroups()?.into_iter().map(|group| group.as_raw()).collect();
    set_groups(&account.groups)?;
    let _own_rights = OwnRights { groups };
    set_ids(libc::SYS_setresgid, [UNCHANGED, account.gid, UNCHANGED])?;
    set_ids(libc::SYS_setresuid, [UNCHANGED, account.uid, UNCHANGED])?;
    work()
}

/// Gives them back to the thread when it is dropped.
struct OwnRights {
    groups: Vec<u32>,
}

impl Drop for OwnRights {
    fn drop(&mut self) {
        let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        set_ids(libc::SYS_setresuid, [UNCHANGED, uid, UNCHANGED])
            .and_then(|()| set_ids(libc::SYS_setresgid, [UNCHANGED, gid, UNCHANGED]))
            .and_then(|()| set_groups(&self.groups))
            .expect("a thread may always take back its real ids");
    }
}

const UNCHANGED: u32 = u32::MAX;

/// The bare system calls change one thread, where the C library's functions change them all.
fn set_ids(call: libc::c_long, [real, effective, saved]: [u32; 3]) -> io::Result<()> {
    // SAFETY: both calls that come here take three ids and touch no memory.
    checked(unsafe { libc::syscall(call, real, effective, saved) })
}

fn set_groups(groups: &[u32]) -> io::Result<()> {
    // SAFETY: the kernel reads as many ids as the slice has.
    checked(unsafe { libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()) })
}

fn checked(result: libc::c_long) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
