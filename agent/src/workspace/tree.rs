//! Copies, measures and deletes whole folders.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use crate::account::{self, Account, acting};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    pub entries: u64,
    pub bytes: u64,
}

pub fn measure(root: &Path) -> Size {
    let entries = WalkDir::new(root).min_depth(1).into_iter().flatten();
    entries.fold(Size::default(), |size, entry| Size {
        entries: size.entries + 1,
        bytes: size.bytes + entry.metadata().map_or(0, |metadata| metadata.len()),
    })
}

/// The kernel reflinks where the file system can. A hard link would let a job alter the original.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    copy_each(from, to, |_, _| Ok(true))
}

/// As [`copy`], but the copy is made by, and belongs to, `account`.
pub fn copy_for(account: Option<&Account>, from: &Path, to: &Path) -> io::Result<()> {
    let Some(owner) = account else { return copy(from, to) };
    fs::create_dir(to)?;
    owner.hand_over(to)?;
    acting(account, || lay_over(from, to))
}

/// Copies into a folder that exists. What is in the way is deleted, so no link is written through.
pub fn lay_over(from: &Path, to: &Path) -> io::Result<()> {
    copy_each(from, to, |entry, target| {
        if entry.file_type().is_dir() && target.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            return Ok(false);
        }
        remove(target).map(|()| true)
    })
}

/// `make_way` says whether an entry is still to be made at its target.
fn copy_each(
    from: &Path,
    to: &Path,
    make_way: impl Fn(&DirEntry, &Path) -> io::Result<bool>,
) -> io::Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if !make_way(&entry, &target)? {
            continue;
        }
        if entry.file_type().is_dir() {
            fs::create_dir(target)?;
        } else if entry.file_type().is_symlink() {
            symlink(fs::read_link(entry.path())?, target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

/// Deletes a file or a folder, even if a job has made folders in it read-only.
pub fn remove(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotADirectory => fs::remove_file(root),
        // No mode stops root, which must not change one where a job could swap a link in.
        Err(error) if error.kind() == ErrorKind::PermissionDenied && !account::is_root() => {
            open_up(root);
            fs::remove_dir_all(root)
        }
        removed => removed,
    }
}

/// Each folder is opened up before it is listed, and no link is followed.
fn open_up(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_copy_keeps_modes_and_links_and_shares_nothing() {
        let parent = tempfile::tempdir().unwrap();
        let (from, to) = (parent.path().join("from"), parent.path().join("to"));
        fs::create_dir_all(from.join("bin")).unwrap();
        fs::write(from.join("bin/run"), "original").unwrap();
        fs::set_permissions(from.join("bin/run"), Permissions::from_mode(0o755)).unwrap();
        symlink("bin/run", from.join("link")).unwrap();
        copy(&from, &to).unwrap();
        fs::write(to.join("link"), "changed").unwrap();
        assert_eq!(mode(&to.join("bin/run")), 0o755);
        assert_eq!(fs::read_to_string(to.join("bin/run")).unwrap(), "changed");
        assert_eq!(fs::read_to_string(from.join("bin/run")).unwrap(), "original");
    }

    #[test]
    fn locked_folders_are_opened_up_but_links_are_not_followed() {
        let parent = tempfile::tempdir().unwrap();
        let (root, outside) = (parent.path().join("root"), parent.path().join("outside"));
        let inner = root.join("a/b");
        fs::create_dir_all(&inner).unwrap();
        fs::create_dir(&outside).unwrap();
        symlink(&outside, inner.join("link")).unwrap();
        for (folder, mode) in [(&outside, 0o555), (&inner, 0o500), (&root.join("a"), 0)] {
            fs::set_permissions(folder, Permissions::from_mode(mode)).unwrap();
        }
        open_up(&root);
        assert_eq!((mode(&inner), mode(&outside)), (0o700, 0o555));
        fs::set_permissions(&inner, Permissions::from_mode(0o500)).unwrap();
        remove(&root).unwrap();
        assert!(!root.exists() && outside.exists());
    }
}
