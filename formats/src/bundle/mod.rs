//! A project's files, from a folder or a zip.
//!
//! Opening a bundle checks its names, links and declared sizes. Contents are streamed, and are
//! held to those sizes as they pass. A folder and a zip of it are the same bundle.

mod archive;
mod content;
mod folder;
mod links;
mod single;
mod tree;
mod write;

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use millrace_flow::diagnostic::Diagnostic;
use sha2::{Digest, Sha256};

use crate::report::error;
use content::Content;
use tree::{Entry, Tree};

pub const MAX_ZIP_BYTES: u64 = 2 << 30;
pub const MAX_EXPANDED_BYTES: u64 = 8 << 30;
/// Files, folders and links together.
pub const MAX_ENTRIES: usize = 200_000;
/// For a file that is read whole.
pub const MAX_DEFINITION_BYTES: u64 = 64 << 20;

#[derive(Debug)]
pub struct Bundle {
    source: Source,
    tree: Tree,
}

#[derive(Debug)]
enum Source {
    Folder(PathBuf),
    Zip(BufReader<File>),
}

impl Bundle {
    /// Takes a folder, a zip or a crontab.
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        match path.is_dir() {
            true => Self::from_dir(path),
            false if single::is_crontab(path) => Self::from_file(path),
            false => Self::from_zip(path),
        }
    }

    pub fn is_zip(&self) -> bool {
        matches!(self.source, Source::Zip(_))
    }

    /// Leaves a file out of the bundle. Its source is not touched.
    pub(crate) fn remove(&mut self, path: &str) {
        self.tree.entries.remove(path);
    }

    pub fn from_dir(path: &Path) -> Result<Self, Diagnostic> {
        Self::new(Source::Folder(path.to_owned()), folder::list(path)?)
    }

    pub fn from_zip(path: &Path) -> Result<Self, Diagnostic> {
        let (reader, tree) = archive::list(path)?;
        Self::new(Source::Zip(reader), tree)
    }

    fn new(source: Source, mut tree: Tree) -> Result<Self, Diagnostic> {
        links::resolve(&mut tree)?;
        Ok(Self { source, tree })
    }

    /// Every file, and every link to one, sorted. Paths are relative to the root and use `/`.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.tree.entries.keys().map(String::as_str).filter(|path| self.tree.file(path).is_some())
    }

    /// The size of one of [`Self::files`].
    pub fn size(&self, path: &str) -> Option<u64> {
        self.tree.file(path).map(|(_, file)| file.size)
    }

    /// The whole of a definition file, which may have at most [`MAX_DEFINITION_BYTES`].
    pub fn read(&mut self, path: &str) -> Result<Vec<u8>, Diagnostic> {
        let (real_path, file) =
            self.tree.file(path).ok_or_else(|| refuse(path, "is not a file"))?;
        if file.size > MAX_DEFINITION_BYTES {
            let limit = MAX_DEFINITION_BYTES >> 20;
            return Err(refuse(path, format!("is larger than {limit} MiB; split it")));
        }
        let mut bytes = Vec::new();
        Content::open(&mut self.source, real_path, file)?.stream(|chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(bytes)
    }

    /// SHA-256, in hexadecimal, of names, links, exec bits and bytes. Verifies every file.
    pub fn digest(&mut self) -> Result<String, Diagnostic> {
        let mut hash = Sha256::new();
        for (path, entry) in &self.tree.entries {
            // Lengths keep one entry's bytes from reading as the next one's name.
            hash.update(format!("{}:{path}", path.len()));
            match entry {
                Entry::Folder => hash.update("d"),
                Entry::Link { target, .. } => hash.update(format!("l{}:{target}", target.len())),
                Entry::File(file) => {
                    let content = Content::open(&mut self.source, path, file)?;
                    let kind = if content.is_executable() { 'x' } else { 'f' };
                    hash.update(format!("{kind}{}:", file.size));
                    content.stream(|chunk| {
                        hash.update(chunk);
                        Ok(())
                    })?;
                }
            }
        }
        Ok(hex::encode(hash.finalize()))
    }
}

/// `complaint` continues a sentence that starts with the entry's name.
fn refuse(path: &str, complaint: impl std::fmt::Display) -> Diagnostic {
    let shown: String =
        path.chars().take(300).map(|c| if c.is_control() { '?' } else { c }).collect();
    error(&shown, 1, format!("`{shown}` {complaint}"))
}

fn unreadable(path: &str, cause: impl std::fmt::Display) -> Diagnostic {
    refuse(path, format!("cannot be read: {cause}"))
}

fn text_of<'a>(name: &'a [u8], what: &str, path: &[u8]) -> Result<&'a str, Diagnostic> {
    str::from_utf8(name).map_err(|_| {
        let complaint = format!(
            "has a {what} that is not UTF-8 (it may be GBK); rename it, or make the zip again \
             with UTF-8 names"
        );
        refuse(&path.escape_ascii().to_string(), complaint)
    })
}

fn read_up_to(reader: impl Read, limit: usize, into: &mut Vec<u8>) -> std::io::Result<usize> {
    into.clear();
    reader.take(limit as u64).read_to_end(into)
}
