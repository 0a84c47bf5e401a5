//! Files and folders that are deleted in the background once nothing uses them.

use std::path::{Path, PathBuf};

use tokio::sync::mpsc;

use super::tree;
use crate::files::blocking;

/// Begins the name of everything that a later start may delete unseen.
pub const PREFIX: &str = ".scratch-";

/// Hands out places in one folder.
#[derive(Clone)]
pub struct Scratches {
    folder: PathBuf,
    bin: mpsc::UnboundedSender<PathBuf>,
}

impl Scratches {
    /// Deleting happens only while the future runs. What it leaves is found by [`PREFIX`].
    pub fn new(folder: PathBuf) -> (Self, impl Future<Output = ()>) {
        let (bin, mut binned) = mpsc::unbounded_channel::<PathBuf>();
        let empty_bin = async move {
            while let Some(path) = binned.recv().await {
                blocking(move || {
                    if let Err(error) = tree::remove(&path) {
                        tracing::warn!("cannot delete {}: {error}", path.display());
                    }
                })
                .await;
            }
        };
        (Self { folder, bin }, empty_bin)
    }

    /// A path at which there is nothing yet.
    pub fn fresh(&self) -> Scratch {
        self.adopt(self.folder.join(format!("{PREFIX}{}", millrace_protocol::random_hex(8))))
    }

    /// Moves what is at `path` to a fresh place.
    pub fn take_in(&self, path: &Path) -> std::io::Result<Scratch> {
        let scratch = self.fresh();
        std::fs::rename(path, scratch.path()).map(|()| scratch)
    }

    pub fn adopt(&self, path: PathBuf) -> Scratch {
        Scratch { path: Some(path), bin: self.bin.clone() }
    }
}

pub struct Scratch {
    /// Absent once it has been moved for good.
    path: Option<PathBuf>,
    bin: mpsc::UnboundedSender<PathBuf>,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.path.as_deref().expect("only `keep_as` takes the path, and it consumes the scratch")
    }

    pub fn keep_as(mut self, path: &Path) -> std::io::Result<()> {
        std::fs::rename(self.path(), path)?;
        self.path = None;
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(path) = self.path.take() {
            _ = self.bin.send(path);
        }
    }
}
