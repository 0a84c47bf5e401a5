//! A plugin's view of the run's files. No path or link leads out of the workspace.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, File, MetadataExt, OpenOptions, OpenOptionsExt};

use super::engine::wit::workspace::{FileError, FileInfo};
use crate::account::{Account, acting};

const MAX_FILE: usize = 16 << 20;
const MAX_ENTRIES: usize = 100_000;

pub struct Workspace {
    root: PathBuf,
    account: Option<Arc<Account>>,
}

impl Workspace {
    pub fn new(root: &str, account: Option<Arc<Account>>) -> Self {
        Self { root: root.into(), account }
    }

    pub async fn read(self, path: String) -> Result<Vec<u8>, FileError> {
        self.at(path, |root, path| {
            let mut contents = Vec::new();
            let file = open(root, path, OpenOptions::new().read(true))?;
            file.take(MAX_FILE as u64 + 1).read_to_end(&mut contents)?;
            at_most(MAX_FILE, contents)
        })
        .await
    }

    pub async fn write(self, path: String, contents: Vec<u8>) -> Result<(), FileError> {
        self.at(path, |root, path| {
            let contents = at_most(MAX_FILE, contents)?;
            if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
                // If this fails, opening the file gives the more exact reason.
                _ = root.create_dir_all(parent);
            }
            let mut options = OpenOptions::new();
            open(root, path, options.write(true).create(true).truncate(true))?.write_all(&contents)
        })
        .await
    }

    pub async fn info(self, path: String) -> Result<FileInfo, FileError> {
        self.at(path, |root, path| {
            let found = root.metadata(path)?;
            let modified = found.mtime().saturating_mul(1000);
            let modified = modified.saturating_add(found.mtime_nsec() / 1_000_000);
            Ok(FileInfo { is_folder: found.is_dir(), size: found.len(), modified })
        })
        .await
    }

    pub async fn entries(self, path: String) -> Result<Vec<String>, FileError> {
        self.at(path, |root, path| {
            let entries = root.read_dir(path)?.take(MAX_ENTRIES + 1);
            let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            let mut names = at_most(MAX_ENTRIES, names.collect::<io::Result<_>>()?)?;
            names.sort();
            Ok(names)
        })
        .await
    }

    /// Runs `work` off the async threads, with the workspace and the path relative to it.
    async fn at<T: Send + 'static>(
        self,
        path: String,
        work: impl FnOnce(&Dir, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, FileError> {
        let work = move || {
            let root = Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())?;
            match Path::new(&path).strip_prefix(&self.root) {
                Ok(inside) if inside.as_os_str().is_empty() => work(&root, Path::new(".")),
                Ok(inside) => work(&root, inside),
                Err(_) => work(&root, Path::new(&path)),
            }
        };
        let done = tokio::task::spawn_blocking(move || acting(self.account.as_deref(), work));
        done.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => FileError::NotFound,
            io::ErrorKind::FileTooLarge => FileError::TooLarge,
            // This is how cap-std reports an escape; the system's own refusals have a number.
            io::ErrorKind::PermissionDenied if error.raw_os_error().is_none() => FileError::Outside,
            _ => FileError::Other(error.to_string()),
        })
    }
}

fn open(root: &Dir, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    // Opening a named pipe would otherwise wait for ever.
    let file = root.open_with(path, options.custom_flags(libc::O_NONBLOCK))?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

fn at_most<T>(limit: usize, items: Vec<T>) -> io::Result<Vec<T>> {
    if items.len() > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(items) }
}
