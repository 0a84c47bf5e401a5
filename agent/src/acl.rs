//! POSIX access lists. Unlike a group, which teams often share, they name just one team's users.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use rustix::fs::{XattrFlags, removexattr, setxattr};
use rustix::io::Errno;

/// The folder's own list, and the one that new entries in it inherit.
const LISTS: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];

#[derive(Clone, Copy)]
pub enum Rights {
    Read = 0o5,
    Write = 0o7,
}

/// Opens a folder, and what is later made in it, to `users` and to nobody else but its owner.
pub fn share(folder: &Path, users: &[u32], rights: Rights) -> io::Result<()> {
    let list = encode(users, rights as u16);
    LISTS.iter().try_for_each(|name| Ok(setxattr(folder, *name, &list, XattrFlags::empty())?))
}

pub fn clear(folder: &Path) -> io::Result<()> {
    LISTS.iter().try_for_each(|name| match removexattr(folder, *name) {
        Ok(()) | Err(Errno::NODATA | Errno::NOTSUP) => Ok(()),
        Err(error) => Err(error.into()),
    })
}

/// As in linux/posix_acl_xattr.h: a version, then a tag, rights and an id for each entry.
fn encode(users: &[u32], rights: u16) -> Vec<u8> {
    const VERSION: u32 = 2;
    const NO_ID: u32 = u32::MAX;
    let [owner, user, group, mask, others] = [0x01_u16, 0x02, 0x04, 0x10, 0x20];
    let named = BTreeSet::from_iter(users).into_iter().map(|&uid| (user, rights, uid));
    let rest = [(group, 0, NO_ID), (mask, rights, NO_ID), (others, 0, NO_ID)];
    let mut list = VERSION.to_le_bytes().to_vec();
    for (tag, rights, id) in [(owner, 0o7, NO_ID)].into_iter().chain(named).chain(rest) {
        list.extend(tag.to_le_bytes().into_iter().chain(rights.to_le_bytes()));
        list.extend(id.to_le_bytes());
    }
    list
}
