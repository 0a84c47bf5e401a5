//! Logs that storage could not take before their results went. They stay here until it has them.
//!
//! Each is a file called `ASSIGNMENT.BASE.SENT`, with the numbers of its [`Upload`].

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use millrace_protocol::agent::AssignmentId;
use tokio::sync::Notify;

use super::upload::Upload;
use crate::Services;
use crate::files::{blocking, sync_with_name};

pub struct OwedLogs {
    folder: PathBuf,
    added: Notify,
}

impl OwedLogs {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, added: Notify::new() }
    }

    /// The attempt keeps its own name for the file, as it may yet have to be recovered.
    pub async fn add(&self, id: AssignmentId, log: &Path, base: u64, sent: u64) -> io::Result<()> {
        let (log, kept) = (log.to_owned(), self.folder.join(format!("{id}.{base}.{sent}")));
        blocking(move || match fs::hard_link(log, &kept) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => sync_with_name(&File::open(&kept)?, &kept),
        })
        .await?;
        self.added.notify_one();
        Ok(())
    }

    pub fn has_any(&self) -> bool {
        self.files().any(|path| parse(&path).is_some())
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|file| file.path())
    }
}

/// Never ends. One log at a time, so an outage costs one call now and then however many wait.
pub async fn keep_sending_owed(services: Arc<Services>) {
    let owed = &services.owed_logs;
    loop {
        for path in Vec::from_iter(owed.files()) {
            if let Some((id, base, sent)) = parse(&path) {
                Upload::new(&services, id, path.clone(), base).send_from(sent).await;
                _ = blocking(move || fs::remove_file(path)).await;
            }
        }
        owed.added.notified().await;
    }
}

fn parse(path: &Path) -> Option<(AssignmentId, u64, u64)> {
    let mut parts = path.file_name()?.to_str()?.split('.');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}
