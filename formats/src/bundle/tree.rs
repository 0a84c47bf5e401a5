//! The names in a bundle. Every path is relative and normal, and each of its parents is a folder,
//! so writing entries in order never leaves the root or passes through a link.

use std::collections::BTreeMap;

use millrace_flow::diagnostic::Diagnostic;
use zip::read::OwnedZipFileEntry;

use super::{MAX_ENTRIES, MAX_EXPANDED_BYTES, refuse};

pub(super) const MAX_PATH_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, Default)]
pub(super) struct Tree {
    pub entries: BTreeMap<String, Entry>,
    pub expanded_bytes: u64,
}

#[derive(Debug)]
pub(super) enum Entry {
    Folder,
    File(FileEntry),
    /// `leads_to` is the path at the end of all links, once they have been resolved.
    Link {
        target: String,
        leads_to: String,
    },
}

#[derive(Debug)]
pub(super) struct FileEntry {
    pub size: u64,
    pub has_exec_bit: bool,
    pub zipped: Option<Box<OwnedZipFileEntry>>,
}

impl Entry {
    pub fn link(target: &str) -> Self {
        Self::Link { target: target.to_owned(), leads_to: String::new() }
    }
}

/// What tools leave behind, which is no part of a project.
pub(super) fn is_litter(name: &[u8]) -> bool {
    matches!(name, b"__MACOSX" | b".DS_Store" | b".git") || name.starts_with(b"._")
}

/// The path that an entry's name stands for. Some Windows tools separate folders with `\`.
pub(super) fn normalise(name: &str) -> Result<String, Diagnostic> {
    let parts: Vec<&str> = name.split(['/', '\\']).filter(|p| !matches!(*p, "" | ".")).collect();
    let is_drive = |part: &&str| matches!(part.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z', b':']);
    if name.starts_with(['/', '\\']) || parts.iter().any(is_drive) {
        Err(refuse(name, "is an absolute path; entries must be relative to the project's root"))
    } else if parts.contains(&"..") {
        Err(refuse(name, "has `..` in its path; entries must stay inside the project"))
    } else if name.contains('\0') {
        Err(refuse(name, "has a NUL character in its name"))
    } else if name.len() > MAX_PATH_BYTES || parts.iter().any(|part| part.len() > MAX_NAME_BYTES) {
        let limits = format!("{MAX_PATH_BYTES} bytes a path and {MAX_NAME_BYTES} a name");
        Err(refuse(name, format!("is too long: the limits are {limits}")))
    } else {
        Ok(parts.join("/"))
    }
}

impl Tree {
    /// Adds an entry at a normal path, and the folders above it.
    pub fn insert(&mut self, path: &str, entry: Entry) -> Result<(), Diagnostic> {
        for (end, _) in path.rmatch_indices('/') {
            match self.entries.get(&path[..end]) {
                Some(Entry::Folder) => break,
                Some(_) => {
                    let parent = &path[..end];
                    return Err(refuse(
                        path,
                        format!("is inside `{parent}`, which is not a folder"),
                    ));
                }
                None => self.entries.insert(path[..end].to_owned(), Entry::Folder),
            };
        }
        if let Entry::File(file) = &entry {
            self.expanded_bytes = self.expanded_bytes.saturating_add(file.size);
        }
        let is_folder = matches!(entry, Entry::Folder);
        let complaint = match self.entries.insert(path.to_owned(), entry) {
            Some(earlier) if matches!(earlier, Entry::Folder) != is_folder => {
                "is both a file and a folder".to_owned()
            }
            Some(_) if !is_folder => "is in the zip twice; make the zip again".to_owned(),
            _ if self.entries.len() > MAX_ENTRIES => {
                format!("takes the project past its limit of {MAX_ENTRIES} files and folders")
            }
            _ if self.expanded_bytes > MAX_EXPANDED_BYTES => {
                format!("expands the project past its limit of {} GiB", MAX_EXPANDED_BYTES >> 30)
            }
            _ => return Ok(()),
        };
        Err(refuse(path, complaint))
    }

    /// The file that `path` is or links to, with its own path.
    pub fn file(&self, path: &str) -> Option<(&str, &FileEntry)> {
        let found = match self.entries.get_key_value(path)? {
            (_, Entry::Link { leads_to, .. }) => self.entries.get_key_value(leads_to)?,
            other => other,
        };
        match found {
            (path, Entry::File(file)) => Some((path, file)),
            _ => None,
        }
    }

    /// The one folder, with its `/`, that holds all of a native project, as zipping a project's
    /// folder leaves it. An Azkaban Flow 2.0 project has none: its jobs start at the zip's root.
    pub fn wrapper(&self) -> Option<String> {
        let mut paths = self.entries.keys();
        let wrapper = format!("{}/", paths.next()?);
        let is_flow_2 = |path: &String| path.ends_with(".project") && !path.ends_with("/.project");
        let export = format!("{wrapper}{}", crate::airflow::EXPORT_FILE);
        let wraps = paths.clone().all(|path| path.starts_with(&wrapper) && !is_flow_2(path))
            && paths.any(|path| crate::native::flow_name(path).is_some() || *path == export);
        wraps.then_some(wrapper)
    }

    pub fn remove_wrapper(&mut self) {
        if let Some(wrapper) = self.wrapper() {
            self.entries = std::mem::take(&mut self.entries)
                .into_iter()
                .filter_map(|(path, entry)| Some((path.strip_prefix(&wrapper)?.to_owned(), entry)))
                .collect();
        }
    }
}
