//! Work on whole folders of storage, for retention, backups and restores.

use std::collections::BTreeSet;
use std::path::Path as LocalPath;

use anyhow::{Context, bail};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;

use super::Storage;
use super::health::{PROBE, USED};
use super::location::Location;
use crate::error::{Error, Result};

impl Storage {
    /// For a command beside the server, which must create nothing.
    pub fn without_probing(
        location: Option<&str>,
        instance_credentials: bool,
        data: &LocalPath,
    ) -> anyhow::Result<Self> {
        let location = match (location, std::fs::read_to_string(data.join(USED))) {
            (Some(text), _) => {
                Location::parse(text, instance_credentials).context("cannot use --storage")?
            }
            (None, Ok(used)) => bail!("the server has used the storage {used}; give its --storage"),
            (None, Err(_)) => Location::Folder(data.join("objects")),
        };
        Ok(Self::at(location))
    }

    pub fn local_folder(&self) -> Option<&LocalPath> {
        match &self.0.location {
            Location::Folder(folder) => Some(folder),
            _ => None,
        }
    }

    /// Every object under `folder`, but for the probe and for uploads that HDFS has not finished.
    pub fn walk(&self, folder: Option<&Path>) -> Result<BoxStream<'static, Result<Path>>> {
        let objects = self.store().map_err(|error| self.failed(&error))?.list(folder);
        let paths = stream::try_unfold((self.clone(), objects), |(storage, mut objects)| async {
            let object = storage.call(0, objects.try_next()).await?;
            Ok::<_, Error>(object.map(|object| (object.location, (storage, objects))))
        });
        let is_kept = |path: &Path| {
            path.as_ref() != PROBE && !path.filename().is_some_and(|name| name.starts_with('.'))
        };
        Ok(paths.try_filter(move |path| std::future::ready(is_kept(path))).boxed())
    }

    /// With the folders themselves, which would otherwise fill a disk's or a NameNode's table.
    pub async fn delete_folder(&self, folder: &Path) -> Result<()> {
        let store = self.store().map_err(|error| self.failed(&error))?;
        if let Some(root) = self.local_folder() {
            return match tokio::fs::remove_dir_all(root.join(folder.as_ref())).await {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
                removed => Ok(removed?),
            };
        }
        let (mut objects, mut folders) = (store.list(Some(folder)), BTreeSet::new());
        while let Some(object) = self.call(0, objects.try_next()).await? {
            self.delete(&object.location).await?;
            folders.extend(object.location.parent().into_iter().chain([folder.clone()]));
        }
        if let Location::Hdfs(_) = self.0.location {
            for folder in folders.iter().rev() {
                // One that a crash has left an empty folder in cannot go, which does no harm.
                _ = self
                    .within(self.patience(0), object_store::ObjectStoreExt::delete(&store, folder))
                    .await;
            }
        }
        Ok(())
    }
}
