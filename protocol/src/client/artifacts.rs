//! A team's uploaded artifacts, and those that its jobs leave.

use std::path::Path;

use bytes::Bytes;
use reqwest::{Method, Response};

use super::{Error, Result, TeamClient};
use crate::api::{Artifact, ArtifactDetail, JobArtifact};

/// A file, still arriving.
#[derive(Debug)]
pub struct Download(pub(super) Response);

impl Download {
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        self.0.chunk().await.map_err(|error| Error::unreachable(self.0.url(), &error))
    }
}

impl TeamClient {
    pub async fn artifacts(&self) -> Result<Vec<Artifact>> {
        self.get(&["artifacts"]).all().await
    }

    pub async fn artifact(&self, name: &str) -> Result<ArtifactDetail> {
        self.get(&["artifacts", name]).json().await
    }

    /// `name` is the newest version, and `name@version` a given one.
    pub async fn download_artifact(&self, name: &str) -> Result<Download> {
        self.get(&["artifacts", name, "content"]).stream().await.map(Download)
    }

    pub async fn job_artifacts(&self, run: i64, job: &str) -> Result<Vec<JobArtifact>> {
        self.get(&["runs", &run.to_string(), "jobs", job, "artifacts"]).all().await
    }

    pub async fn download_job_artifact(&self, run: i64, job: &str, path: &str) -> Result<Download> {
        let call = self.get(&["runs", &run.to_string(), "jobs", job, "artifacts", "content"]);
        call.query("path", Some(path)).stream().await.map(Download)
    }

    /// Tells `sent` the size of each piece as it goes.
    pub async fn upload_artifact(
        &self,
        name: &str,
        file: &Path,
        sent: impl Fn(u64) + Send + 'static,
    ) -> Result<Artifact> {
        let call = self.call(Method::PUT, &["artifacts", name]);
        call.upload_watched(file, "application/octet-stream", sent).await
    }

    /// `name` is every version, and `name@version` is one.
    pub async fn delete_artifact(&self, name: &str) -> Result<()> {
        self.call(Method::DELETE, &["artifacts", name]).done().await
    }
}
