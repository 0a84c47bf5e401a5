//! Folders outside Millrace that the server reads for a team.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewStorageRoot {
    /// `hdfs://NAMENODE:PORT/FOLDER`, `s3://BUCKET/PREFIX`, or a folder's path on the server's host.
    pub url: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StorageRoot {
    pub name: String,
    pub url: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RootFiles {
    /// Sorted. A file is a list of itself, and what does not exist an empty one.
    pub files: Vec<RootFile>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct RootFile {
    pub url: String,
    pub bytes: u64,
}
