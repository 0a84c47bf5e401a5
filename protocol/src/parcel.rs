//! A parcel is the files that one attempt leaves with `artifacts:`, stored as one object: their
//! contents end to end, and then their list as JSON. So one file can be read without the rest.

use millrace_flow::handover::Producers;
use serde::{Deserialize, Serialize};

use crate::api::JobArtifact;

pub const MAX_FILES: usize = 10_000;
/// Of all the files together.
pub const MAX_BYTES: u64 = 4 << 30;
pub const MAX_PATH: usize = 1024;
pub const MAX_INDEX_BYTES: u64 = 32 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    /// SHA-256 of the object, in hexadecimal.
    pub digest: String,
    pub bytes: u64,
    /// Where the contents end and the list begins.
    pub index_at: u64,
    pub files: u32,
}

impl Parcel {
    pub fn is_well_formed(&self) -> bool {
        let index = self.bytes.checked_sub(self.index_at);
        is_digest(&self.digest)
            && index.is_some_and(|index| (1..=MAX_INDEX_BYTES).contains(&index))
            && self.index_at <= MAX_BYTES
    }
}

pub fn is_digest(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The files that an attempt takes over and hands on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handover {
    /// Each comes after those that it follows.
    pub inputs: Vec<Input>,
    /// The job's `artifacts`, unrendered.
    pub collect: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// The job or item that left it.
    pub from: String,
    pub parcel: Parcel,
    pub rank: usize,
    /// The ranks of that job's ancestors, whose files it may replace.
    pub follows: Producers,
}

/// Whether it names something inside a folder, and in only one way.
pub fn is_inner_path(path: &str) -> bool {
    !path.contains('\0') && path.split('/').all(|name| !matches!(name, "" | "." | ".."))
}

/// The list was written on a tenant's host, so nothing in it is taken on trust.
pub fn read_index(index: &[u8], parcel: &Parcel) -> Result<Vec<JobArtifact>, String> {
    let is_sound = |files: &Vec<JobArtifact>| {
        let total = files.iter().try_fold(0_u64, |total, file| total.checked_add(file.bytes));
        total == Some(parcel.index_at)
            && files.len() <= MAX_FILES
            && files.is_sorted_by(|a, b| a.path < b.path)
            && files.iter().all(|file| is_inner_path(&file.path) && file.mode <= 0o777)
    };
    let files = serde_json::from_slice(index).ok().filter(is_sound);
    files.ok_or_else(|| "the stored list of its artifacts is damaged".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_that_leaves_its_folder_or_its_parcel_is_refused() {
        let parcel = Parcel { digest: "0".repeat(64), bytes: 99, index_at: 3, files: 1 };
        let read = |path: &str, bytes: u64, mode: u32| {
            let index = json!([{ "path": path, "bytes": bytes, "mode": mode, "digest": "" }]);
            read_index(index.to_string().as_bytes(), &parcel).is_ok()
        };
        assert!(read("out/数据 1.csv", 3, 0o755));
        for path in ["", "/a", "../a", "a/../../b", "a//b", "a/.", "a\0"] {
            assert!(!read(path, 3, 0o644), "{path:?}");
        }
        assert!(!read("a", 4, 0o644) && !read("a", 3, 0o4755));
    }
}
