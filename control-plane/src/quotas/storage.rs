//! What a team keeps in storage. It is measured there, so that no count can drift from the truth.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use millrace_protocol::api::StorageUsage;
use object_store::path::Path;

use crate::app::App;
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::locked;

/// A folder that takes longer to list is not listed again for `REUSED_FOR` times as long.
const SLOW: Duration = Duration::from_secs(1);
const REUSED_FOR: u32 = 100;

/// The sizes of the folders that grow with every run, and until when each is good.
#[derive(Default)]
pub struct LogSizes(Mutex<HashMap<Path, (u64, Instant)>>);

impl App {
    async fn recent_folder_size(&self, folder: Path) -> Result<u64> {
        let sizes = || locked(&self.log_sizes.0);
        let began = Instant::now();
        let known = sizes().get(&folder).copied();
        if let Some((size, _)) = known.filter(|(_, until)| began < *until) {
            return Ok(size);
        }
        let size = self.storage.size(&folder).await?;
        if began.elapsed() > SLOW {
            sizes().insert(folder, (size, began + began.elapsed() * REUSED_FOR));
        }
        Ok(size)
    }

    /// For when retention has deleted some of the team's objects.
    pub fn forget_folder_sizes(&self, team: &str) {
        let own = Path::from_iter(["teams", team]);
        locked(&self.log_sizes.0).retain(|folder, _| !folder.prefix_matches(&own));
    }

    pub async fn storage_usage(&self, scope: &Scope) -> Result<StorageUsage> {
        let folder = |name| Path::from_iter(["teams", scope.team(), name]);
        Ok(StorageUsage {
            projects: self.storage.size(&folder("bundles")).await?,
            plugins: self.storage.size(&folder("plugins")).await?,
            artifacts: self.storage.size(&folder("artifacts")).await?
                + self.recent_folder_size(folder("parcels")).await?,
            logs: self.recent_folder_size(folder("logs")).await?,
        })
    }

    /// For an upload of `bytes` to `path`. Content that is there already costs nothing.
    pub async fn check_storage_quota(&self, scope: &Scope, path: &Path, bytes: u64) -> Result<()> {
        let Some(most) = self.store.quotas(scope).await?.storage_bytes else { return Ok(()) };
        let used = self.storage_usage(scope).await?.total();
        if used.saturating_add(bytes) <= most || self.storage.has(path).await? {
            return Ok(());
        }
        Err(Error::conflict(format!(
            "team `{}` uses {used} bytes of its storage quota of {most}, and this needs {bytes}; \
             delete artifacts, shorten its `millrace retention`, or ask the operator to raise it",
            scope.team()
        )))
    }
}
