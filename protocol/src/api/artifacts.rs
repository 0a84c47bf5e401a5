//! Large files that a team uploads apart from its projects, and files that jobs leave.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const MAX_ARTIFACT_BYTES: u64 = 4 << 30;

/// One version, which never changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Artifact {
    pub name: String,
    /// From 1. The number of a deleted version is not used again.
    pub version: u32,
    /// SHA-256, in hexadecimal.
    pub digest: String,
    pub bytes: u64,
    #[schema(value_type = String, format = DateTime)]
    pub uploaded_at: Timestamp,
    pub uploaded_by: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ArtifactDetail {
    pub name: String,
    /// The newest first.
    pub versions: Vec<Artifact>,
}

/// A file that a job left with `artifacts:`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobArtifact {
    /// Relative to the workspace.
    pub path: String,
    pub bytes: u64,
    /// Its Unix permissions.
    pub mode: u32,
    /// SHA-256, in hexadecimal.
    pub digest: String,
}
