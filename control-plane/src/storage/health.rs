//! Whether storage takes writes: checked at start-up, and after any failure until it does again.

use std::path::Path as LocalPath;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, anyhow};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use tokio::sync::Notify;

use super::location::Location;
use super::{Shared, Storage, locked};
use crate::error::{Error, Result};

/// A file in the data folder that names the storage which last worked.
pub(super) const USED: &str = "storage-used";
/// The object that is written to see whether that works.
pub(super) const PROBE: &str = "probe";
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(30);

impl Storage {
    /// `location` is a folder or a URL, by default a folder in `data`. Storage that does not work
    /// is taken for a mistake, unless it has worked before.
    pub async fn open(
        location: Option<&str>,
        instance_credentials: bool,
        data: &LocalPath,
    ) -> anyhow::Result<Self> {
        let storage = match location {
            None => Self::in_folder(&data.join("objects"))?,
            Some(text) => {
                let location = Location::parse(text, instance_credentials);
                let storage = Self::at(location.context("cannot use --storage")?);
                let tried = storage.try_out(&data.join(USED)).await;
                tried.with_context(|| format!("cannot use the storage {}", storage.0.location))?;
                storage
            }
        };
        tokio::spawn(keep_watch(Arc::downgrade(&storage.0), storage.0.alarm.clone()));
        Ok(storage)
    }

    async fn try_out(&self, used: &LocalPath) -> anyhow::Result<()> {
        let name = self.0.location.to_string();
        let earlier = std::fs::read_to_string(used).ok();
        let is_known = earlier.as_deref() == Some(&name);
        if let (Location::Folder(folder), false) = (&self.0.location, is_known) {
            std::fs::create_dir_all(folder)?;
        }
        match self.probe().await {
            Ok(()) if is_known => {}
            Ok(()) => {
                if let Some(earlier) = earlier {
                    tracing::warn!("storage was {earlier}; what is only there cannot be read now");
                }
                std::fs::write(used, name)?;
            }
            Err(error) => {
                use object_store::Error::{PermissionDenied, Unauthenticated};
                if !is_known || matches!(error, PermissionDenied { .. } | Unauthenticated { .. }) {
                    return Err(anyhow!(describe(&error)));
                }
                self.failed(&error);
            }
        }
        Ok(())
    }

    /// Fails while storage is not known to take writes. It does no I/O.
    pub fn check(&self) -> Result<()> {
        if self.0.away.load(Ordering::Relaxed) { Err(unavailable()) } else { Ok(()) }
    }

    /// The cause goes only to the log, as it names addresses and other teams' objects.
    pub(super) fn failed(&self, error: &object_store::Error) -> Error {
        if !self.0.away.swap(true, Ordering::Relaxed) {
            self.0.alarm.notify_one();
        }
        locked(&self.0.complaints).report(format!("storage is unavailable: {}", describe(error)));
        unavailable()
    }

    async fn probe(&self) -> object_store::Result<()> {
        let (store, path) = (self.store()?, Path::from(PROBE));
        self.within(self.patience(0), store.put(&path, "Millrace stores here.\n".into())).await?;
        Ok(())
    }

    /// Returns whether storage works.
    async fn look(&self) -> bool {
        if self.check().is_ok() {
            // A read leaves no old versions in a bucket that keeps them.
            _ = self.has(&Path::from(PROBE)).await;
        } else if let Err(error) = self.probe().await {
            self.failed(&error);
        } else {
            self.0.away.store(false, Ordering::Relaxed);
            locked(&self.0.complaints).end("storage works again");
        }
        self.store_provided().await;
        self.check().is_ok()
    }
}

async fn keep_watch(storage: Weak<Shared>, alarm: Arc<Notify>) {
    loop {
        _ = tokio::time::timeout(LOOK_EVERY, alarm.notified()).await;
        let mut pause = FIRST_PAUSE;
        loop {
            let Some(storage) = storage.upgrade().map(Storage) else { return };
            if storage.look().await {
                break;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

fn unavailable() -> Error {
    Error::unavailable("storage is unavailable; try again shortly")
}

/// One line. A client's own message may lack the root cause, or run on into a Java stack trace.
pub(super) fn describe(error: &object_store::Error) -> String {
    let text = error.to_string();
    let text = text.split("\n\tat ").next().unwrap_or_default().replace('\n', " ");
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    match causes.last().map(ToString::to_string) {
        Some(root) if !root.contains('\n') && !text.contains(&root) => format!("{text}: {root}"),
        _ => text,
    }
}
