//! Backups: a folder with the keys, every table and every object, in a form that does not depend on
//! the kind of database or storage. They are made and restored on a server's host, not through it.

mod folder;
mod making;
mod restoring;

use std::path::PathBuf;

pub use folder::Manifest;
pub use making::back_up;
pub(crate) use restoring::refuse_half_restored;
pub use restoring::{Restored, check_backup, restore};

/// How many objects are copied at once.
const COPIES_AT_ONCE: usize = 8;

/// Where a server keeps things, as its options say.
#[derive(Debug, Clone)]
pub struct Installation {
    pub data: PathBuf,
    pub database: Option<String>,
    pub storage: Option<String>,
    pub instance_credentials: bool,
}

impl Installation {
    fn absolute(self) -> std::io::Result<Self> {
        Ok(Self { data: std::path::absolute(&self.data)?, ..self })
    }

    fn database_url(&self) -> String {
        crate::store::database_url(self.database.as_deref(), &self.data)
    }

    fn storage_as_it_is(&self) -> anyhow::Result<crate::storage::Storage> {
        let (location, data) = (self.storage.as_deref(), &self.data);
        crate::storage::Storage::without_probing(location, self.instance_credentials, data)
    }
}
