//! Writes a bundle out, as a zip or as a folder.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use millrace_flow::diagnostic::Diagnostic;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, PreparedZipFile, ZipWriter};

use super::Bundle;
use super::content::{Content, unwritable};
use super::tree::Entry;

const FAST_DEFLATE: SimpleFileOptions = SimpleFileOptions::DEFAULT
    .compression_method(CompressionMethod::Deflated)
    .compression_level(Some(2));
const STORE: SimpleFileOptions =
    SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
const SAMPLE_BYTES: usize = 16 << 10;

impl Bundle {
    /// Writes a zip that [`Self::from_zip`] reads as this bundle, or says which limit forbids it.
    pub fn write_zip(&mut self, zip_path: &Path) -> Result<(), Diagnostic> {
        self.write_zip_with(zip_path, None)
    }

    /// With one more file at the root, which replaces any of its name.
    pub(crate) fn write_zip_with(
        &mut self,
        zip_path: &Path,
        added: Option<(&str, &[u8])>,
    ) -> Result<(), Diagnostic> {
        let name = zip_path.to_string_lossy();
        let file = File::create(zip_path).map_err(|cause| unwritable(&name, cause))?;
        let mut zip = ZipWriter::new(BufWriter::new(file));
        if self.tree.wrapper().is_some() {
            // Says that the lone folder is inside the project and not a wrapper around it.
            zip.add_directory("./", STORE).map_err(|cause| unwritable(&name, cause))?;
        }
        if let Some((path, content)) = added {
            zip.start_file(path, STORE).map_err(|cause| unwritable(path, cause))?;
            zip.write_all(content).map_err(|cause| unwritable(path, cause))?;
        }
        for (path, entry) in &self.tree.entries {
            let failed = |cause| unwritable(path, cause);
            match entry {
                _ if added.is_some_and(|added| added.0 == path) => {}
                Entry::Folder => zip.add_directory(path, STORE).map_err(failed)?,
                Entry::Link { target, .. } => {
                    zip.add_symlink(path, target, STORE).map_err(failed)?
                }
                Entry::File(file) => {
                    let content = Content::open(&mut self.source, path, file)?;
                    let method = if compresses(content.head()) { FAST_DEFLATE } else { STORE };
                    let options =
                        method.unix_permissions(mode(&content)).large_file(file.size >= 1 << 31);
                    zip.start_file(path, options).map_err(failed)?;
                    content.stream(|chunk| zip.write_all(chunk))?;
                }
            }
        }
        let mut file = zip.finish().map_err(|cause| unwritable(&name, cause))?;
        file.flush().map_err(|cause| unwritable(&name, cause))?;
        Self::from_zip(zip_path).map(drop)
    }

    /// Creates the bundle's entries under `target`. Nothing that is already there is replaced or
    /// followed. After an error, what was written so far remains.
    pub fn unpack(&mut self, target: &Path) -> Result<(), Diagnostic> {
        fs::create_dir_all(target).map_err(|cause| unwritable(&target.to_string_lossy(), cause))?;
        for (path, entry) in &self.tree.entries {
            let failed = |cause| unwritable(path, cause);
            let place = target.join(path);
            match entry {
                Entry::Folder => fs::create_dir(place).map_err(failed)?,
                Entry::Link { target, .. } => symlink(target, place).map_err(failed)?,
                Entry::File(file) => {
                    let content = Content::open(&mut self.source, path, file)?;
                    let mut options = File::options();
                    options.write(true).create_new(true).mode(mode(&content));
                    let mut file = options.open(place).map_err(failed)?;
                    content.stream(|chunk| file.write_all(chunk))?;
                }
            }
        }
        Ok(())
    }
}

fn mode(content: &Content<'_>) -> u32 {
    if content.is_executable() { 0o755 } else { 0o644 }
}

/// Deflating a jar or a Parquet file is slow and gains nothing, so a sample is tried first.
fn compresses(head: &[u8]) -> bool {
    head.get(..SAMPLE_BYTES).is_none_or(|sample| {
        PreparedZipFile::from_data("sample", FAST_DEFLATE, sample)
            .is_ok_and(|trial| trial.compressed_size() < SAMPLE_BYTES as u64 * 9 / 10)
    })
}
