//! A team's storage roots, and the files in them.

use reqwest::Method;

use super::{Download, Result, TeamClient};
use crate::api::{NewStorageRoot, RootFile, RootFiles, StorageRoot};

impl TeamClient {
    pub async fn storage_roots(&self) -> Result<Vec<StorageRoot>> {
        self.get(&["storage-roots"]).all().await
    }

    /// For the operator.
    pub async fn set_storage_root(&self, name: &str, url: &str) -> Result<StorageRoot> {
        let call = self.call(Method::PUT, &["storage-roots", name]);
        call.body(&NewStorageRoot { url: url.into() }).repeatable().json().await
    }

    /// For the operator.
    pub async fn delete_storage_root(&self, name: &str) -> Result<()> {
        self.call(Method::DELETE, &["storage-roots", name]).done().await
    }

    /// The file at `url`, or all those below it.
    pub async fn root_files(&self, url: &str) -> Result<Vec<RootFile>> {
        Ok(self.get(&["root-files"]).query("url", Some(url)).json::<RootFiles>().await?.files)
    }

    pub async fn download_root_file(&self, url: &str) -> Result<Download> {
        self.get(&["root-files", "content"]).query("url", Some(url)).stream().await.map(Download)
    }
}
