//! Which project version a workspace holds, and changing it for a rerun.
//!
//! A file beside the workspace has the version's digest and then its paths, each ended by a NUL.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use super::bundles::Unpacked;
use super::tree;
use crate::account::{Account, acting};

pub fn file(workspace: &Path) -> PathBuf {
    workspace.with_added_extension("contents")
}

fn items(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split_inclusive(|&byte| byte == 0).filter_map(|item| item.strip_suffix(&[0]))
}

/// A folder comes after what is in it, which is the order to delete them in.
pub fn listing(digest: &str, project: &Path) -> Vec<u8> {
    let mut listing = [digest.as_bytes(), &[0]].concat();
    for entry in WalkDir::new(project).min_depth(1).contents_first(true).into_iter().flatten() {
        if let Ok(path) = entry.path().strip_prefix(project) {
            listing.extend(path.as_os_str().as_bytes().iter().chain(&[0]));
        }
    }
    listing
}

pub fn are_from(workspace: &Path, digest: &str) -> bool {
    fs::read(file(workspace)).is_ok_and(|noted| items(&noted).next() == Some(digest.as_bytes()))
}

pub fn note(workspace: &Path, project: &Unpacked) -> io::Result<()> {
    fs::write(file(workspace), &project.listing)
}

pub fn forget(workspace: &Path) {
    _ = fs::remove_file(file(workspace));
}

/// Takes out the earlier version's files, puts in those of `project`, and keeps what jobs made.
/// The note is written last, so an agent that is stopped halfway does it again.
pub fn replace(workspace: &Path, project: &Unpacked, account: Option<&Account>) -> io::Result<()> {
    let earlier = fs::read(file(workspace)).unwrap_or_default();
    acting(account, || exchange(workspace, &earlier, project))?;
    note(workspace, project)
}

fn exchange(workspace: &Path, earlier: &[u8], project: &Unpacked) -> io::Result<()> {
    let wanted: HashSet<_> = items(&project.listing).skip(1).collect();
    for dropped in items(earlier).skip(1).filter(|path| !wanted.contains(path)) {
        let path = workspace.join(OsStr::from_bytes(dropped));
        // A job may have put a link where a folder was, and what it leads to is not ours.
        let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != workspace);
        if !folders.any(Path::is_symlink) {
            // A folder that jobs have left files in stays.
            _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
        }
    }
    tree::lay_over(project.folder.path(), workspace)
}
