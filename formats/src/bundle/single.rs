//! A project that is one file, such as a crontab.

use std::path::Path;

use millrace_flow::diagnostic::Diagnostic;

use super::tree::{Entry, FileEntry, Tree};
use super::{Bundle, Source, refuse, unreadable};
use crate::crontab;

/// The folder that the file is read from, and its path in there. A folder that says what kind of
/// crontab it is stays in the path.
fn split(path: &Path) -> Option<(&Path, String)> {
    let (folder, name) = (path.parent()?, path.file_name()?.to_str()?);
    let nested = folder.file_name().map(|folder| format!("{}/{name}", folder.display()));
    match nested.filter(|nested| crontab::is_system_path(nested)) {
        Some(nested) => Some((folder.parent()?, nested)),
        None => Some((folder, name.to_owned())),
    }
}

pub(super) fn is_crontab(path: &Path) -> bool {
    let path = std::path::absolute(path).unwrap_or_default();
    split(&path).is_some_and(|(_, name)| crontab::is_crontab(&name))
}

impl Bundle {
    pub fn from_file(path: &Path) -> Result<Self, Diagnostic> {
        let shown = path.to_string_lossy();
        let path = std::path::absolute(path).map_err(|cause| unreadable(&shown, cause))?;
        let metadata = path.metadata().map_err(|cause| unreadable(&shown, cause))?;
        let (root, name) = (split(&path).filter(|_| metadata.is_file()))
            .ok_or_else(|| refuse(&shown, "is not a regular file with a UTF-8 name"))?;
        let mut tree = Tree::default();
        let file = FileEntry { size: metadata.len(), has_exec_bit: false, zipped: None };
        tree.insert(&name, Entry::File(file))?;
        Self::new(Source::Folder(root.to_owned()), tree)
    }
}
