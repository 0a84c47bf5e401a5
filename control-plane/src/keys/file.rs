//! `keys.json`, which holds the keys themselves. The database says which of them are in use.

use std::io::Write;
use std::path::Path;

use anyhow::Context;
use millrace_protocol::random_hex;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct KeyFile {
    pub keys: Vec<Material>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Material {
    pub id: String,
    pub signing: String,
    pub encryption: String,
}

impl Material {
    pub fn random() -> Self {
        Self { id: random_hex(4), signing: random_hex(32), encryption: random_hex(32) }
    }
}

impl KeyFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let text = std::fs::read_to_string(path)?;
            anyhow::Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
        };
        read().with_context(|| format!("cannot read the keys in {}", path.display()))
    }

    pub fn write(&self, path: &Path) -> anyhow::Result<()> {
        write_private(path, &serde_json::to_vec_pretty(self)?)
    }
}

/// Writes a file that only its owner can read, whole or not at all. A file that is there keeps its
/// owner, so that a command run as root does not lock the server out, and a link stays a link.
pub(super) fn write_private(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};
    let write = || -> std::io::Result<()> {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(before) = path.metadata() {
            fchown(&file, Some(before.uid()), None)?;
        }
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        std::fs::File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
