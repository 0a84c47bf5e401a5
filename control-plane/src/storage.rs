//! Object storage for bundles, artifacts, plugins and logs, each under its team's prefix.

use std::path::Path as LocalPath;
use std::sync::Arc;

use anyhow::{Context, bail};
use axum::body::Body;
use bytes::Bytes;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;

use crate::error::Result;

#[derive(Clone)]
pub struct Storage(pub Arc<dyn ObjectStore>);

pub fn bundle_path(team: &str, digest: &str) -> Path {
    Path::from_iter(["teams", team, "bundles", digest])
}

pub fn artifact_path(team: &str, digest: &str) -> Path {
    Path::from_iter(["teams", team, "artifacts", digest])
}

/// Bundled plugins are stored too, so that a run keeps its own through an upgrade.
pub fn plugin_path(owner: Option<&str>, digest: &str) -> Path {
    match owner {
        Some(team) => Path::from_iter(["teams", team, "plugins", digest]),
        None => Path::from_iter(["plugins", digest]),
    }
}

impl Storage {
    /// `location` is a folder, as a path or a `file://` URL.
    pub fn open(location: &str) -> anyhow::Result<Self> {
        let folder = match url::Url::parse(location) {
            Ok(url) if url.scheme() == "file" => {
                url.to_file_path().ok().context("the storage URL is not a path")?
            }
            Ok(url) => {
                bail!("this version stores objects only in a folder, not at {}://", url.scheme())
            }
            Err(_) => location.into(),
        };
        Self::in_folder(&folder)
    }

    pub fn in_folder(folder: &LocalPath) -> anyhow::Result<Self> {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Self(Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true))))
    }

    pub async fn has(&self, path: &Path) -> Result<bool> {
        match self.0.head(path).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// For content that is named by its digest, so that what is there already is the same.
    pub async fn put_once(&self, path: &Path, content: Bytes) -> Result<()> {
        if !self.has(path).await? {
            self.0.put(path, content.into()).await?;
        }
        Ok(())
    }

    /// As [`Storage::put_once`], streamed.
    pub async fn put_file_once(&self, path: &Path, file: &LocalPath) -> Result<()> {
        if !self.has(path).await? {
            let mut file =
                tokio::io::BufReader::with_capacity(1 << 20, tokio::fs::File::open(file).await?);
            let mut object = BufWriter::new(self.0.clone(), path.clone()).with_max_concurrency(1);
            tokio::io::copy_buf(&mut file, &mut object).await?;
            object.shutdown().await?;
        }
        Ok(())
    }

    /// `None` if there is no such object.
    pub async fn stream(&self, path: &Path) -> Result<Option<Body>> {
        match self.0.get(path).await {
            Ok(object) => Ok(Some(Body::from_stream(object.into_stream()))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}
