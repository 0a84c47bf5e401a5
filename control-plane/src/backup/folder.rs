//! The files of a backup. `SHA256SUMS` lists them all, as `sha256sum` would, and appears only once
//! they are on disk. Its last line is the manifest's, which says how many there are.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::store::check_version;

pub const OBJECTS: &str = "objects/";
const MANIFEST: &str = "manifest.json";
const SUMS: &str = "SHA256SUMS";
const SUMS_SO_FAR: &str = "SHA256SUMS.unfinished";

pub fn table_file(table: &str) -> String {
    format!("tables/{table}.jsonl")
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub id: String,
    /// The release that made it.
    pub millrace: String,
    /// The version of the database's schema, which also stands for the layout of the backup.
    pub schema: i64,
    /// The database is as it was then.
    pub made_at: Timestamp,
    /// A server was running, so work may have gone on after it.
    pub was_live: bool,
    pub tables: BTreeMap<String, TableManifest>,
    /// Both count all files but this one.
    pub files: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TableManifest {
    pub columns: Vec<String>,
    pub rows: u64,
}

/// A backup that is being made.
pub struct Draft {
    root: PathBuf,
    listed: Mutex<Listed>,
}

struct Listed {
    sums: BufWriter<File>,
    files: u64,
    bytes: u64,
}

/// A file of it, which is deleted unless it is added.
pub struct NewFile {
    name: String,
    path: Option<PathBuf>,
    file: BufWriter<File>,
    hash: Sha256,
    bytes: u64,
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hash.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        self.path.iter().for_each(|path| _ = fs::remove_file(path));
    }
}

fn create_private(path: &Path) -> io::Result<BufWriter<File>> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    File::options().write(true).create_new(true).mode(0o600).open(path).map(BufWriter::new)
}

impl Draft {
    pub fn begin(root: &Path) -> io::Result<Self> {
        let sums = create_private(&root.join(SUMS_SO_FAR))?;
        Ok(Self { root: root.into(), listed: Listed { sums, files: 0, bytes: 0 }.into() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.root.join(name).exists()
    }

    pub fn create(&self, name: &str) -> anyhow::Result<NewFile> {
        let path = self.root.join(name);
        let file =
            create_private(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(NewFile { name: name.into(), path: Some(path), file, hash: Sha256::new(), bytes: 0 })
    }

    pub fn add(&self, mut file: NewFile) -> io::Result<()> {
        file.flush()?;
        let mut listed = self.listed.lock().unwrap_or_else(PoisonError::into_inner);
        writeln!(listed.sums, "{}  {}", hex::encode(file.hash.finalize_reset()), file.name)?;
        (listed.files, listed.bytes, file.path) =
            (listed.files + 1, listed.bytes + file.bytes, None);
        Ok(())
    }

    pub fn finish(mut self, manifest: Manifest) -> anyhow::Result<Manifest> {
        let listed = self.listed.get_mut().unwrap_or_else(PoisonError::into_inner);
        let manifest = Manifest { files: listed.files, bytes: listed.bytes, ..manifest };
        let mut file = self.create(MANIFEST)?;
        serde_json::to_writer_pretty(&mut file, &manifest)?;
        self.add(file)?;
        self.listed.get_mut().unwrap_or_else(PoisonError::into_inner).sums.flush()?;
        // One call, where there may be millions of small files and their folders.
        let root = File::open(&self.root)?;
        rustix::fs::syncfs(&root)?;
        fs::rename(self.root.join(SUMS_SO_FAR), self.root.join(SUMS))?;
        root.sync_all()?;
        Ok(manifest)
    }
}

/// A backup of which every file has been checked.
pub struct Checked {
    pub root: PathBuf,
    pub manifest: Manifest,
}

impl Checked {
    pub fn open(root: &Path) -> anyhow::Result<Self> {
        Self::check(root).with_context(|| format!("cannot use the backup {}", root.display()))
    }

    fn check(root: &Path) -> anyhow::Result<Self> {
        ensure!(root.is_dir(), "it is not a folder");
        ensure!(root.join(SUMS).exists(), "it has no {SUMS}, so it is unfinished or is no backup");
        let text =
            fs::read(root.join(MANIFEST)).with_context(|| format!("cannot read {MANIFEST}"))?;
        // A newer one may be laid out in any other way.
        let outline: serde_json::Value = serde_json::from_slice(&text).unwrap_or_default();
        check_version("it", outline["schema"].as_i64().unwrap_or(0))?;
        let (mut count, mut last) = (0, String::new());
        for line in lines(root)? {
            let (sum, name) = line?;
            let found = digest(&root.join(&name))
                .with_context(|| format!("cannot read {name}, which {SUMS} lists"))?;
            ensure!(found == sum, "{name} is damaged: it does not match its line in {SUMS}");
            (count, last) = (count + 1, name);
        }
        ensure!(last == MANIFEST, "{SUMS} is cut short");
        let manifest: Manifest =
            serde_json::from_slice(&text).with_context(|| format!("{MANIFEST} is damaged"))?;
        ensure!(count == manifest.files + 1, "{SUMS} is damaged: it lacks lines, or has too many");
        Ok(Self { root: root.into(), manifest })
    }

    pub fn names(&self) -> anyhow::Result<impl Iterator<Item = anyhow::Result<String>> + use<>> {
        Ok(lines(&self.root)?.map(|line| Ok(line?.1)))
    }
}

/// Each sum, with its file.
fn lines(
    root: &Path,
) -> anyhow::Result<impl Iterator<Item = anyhow::Result<(String, String)>> + use<>> {
    let file = File::open(root.join(SUMS)).with_context(|| format!("cannot read {SUMS}"))?;
    Ok(BufReader::new(file).lines().zip(1_u64..).map(|(line, number)| {
        let line = line.with_context(|| format!("cannot read line {number} of {SUMS}"))?;
        let is_inside = |name: &str| name.split('/').all(|part| !matches!(part, "" | "." | ".."));
        match line.split_once("  ") {
            Some((sum, name)) if sum.len() == 64 && is_inside(name) => {
                Ok((sum.into(), name.into()))
            }
            _ => bail!("line {number} of {SUMS} is damaged"),
        }
    }))
}

fn digest(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), [0; 32 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            read => hash.update(&buffer[..read]),
        }
    }
}
