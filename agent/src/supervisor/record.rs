//! A record: one file that claims a step of an attempt and has room for its result.
//!
//! It holds a claim and later an exit, each followed by a checksum, so that what a crash has torn
//! reads as absent. Captures go in a file beside it. Nothing here holds an unmasked secret.
//!
//! A file that has served is used again, which is cheaper than making one. Checksums cover the
//! record's name, so whatever a file still holds from its last use reads as absent too.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::wire::{self, Captured, Exit, Status};
use crate::files;

const CHECKSUM: usize = 8;
const BLOCK: usize = 4096;
/// Enough for an exit with a few short outputs.
const RESERVED: usize = 512;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// Who runs the command, if the step is one.
    pub supervisor: Option<String>,
    pub checkpoint: String,
}

#[derive(Debug, PartialEq)]
pub struct Record {
    pub claim: Claim,
    pub exit: Option<Exit>,
}

impl Record {
    /// Nothing if the step was never claimed in full, or its claim was withdrawn.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let mut rest = &bytes[..];
        let Some(claim) = unseal(path, &mut rest)? else { return Ok(None) };
        Ok(Some(Self { claim, exit: unseal(path, &mut rest)? }))
    }

    /// What the command had captured when it last saved.
    pub fn captures(path: &Path) -> Captured {
        let bytes = fs::read(captures_path(path)).unwrap_or_default();
        unseal(path, &mut &bytes[..]).ok().flatten().unwrap_or_default()
    }

    /// Moves a record that is no longer needed to `spare`. Returns whether it did.
    pub fn set_aside(path: &Path, spare: &Path) -> bool {
        path.metadata().is_ok_and(|file| file.len() == BLOCK as u64)
            && fs::rename(path, spare).is_ok()
    }

    pub fn remove(path: &Path, may_have_captures: bool) {
        _ = fs::remove_file(path);
        if may_have_captures {
            _ = fs::remove_file(captures_path(path));
        }
    }
}

/// A record that this process created.
pub struct Claimed<'a> {
    path: &'a Path,
    file: File,
    exit_at: u64,
}

impl<'a> Claimed<'a> {
    /// Fails with `AlreadyExists` for all but the first to try.
    pub fn create(path: &'a Path, claim: &Claim, durable: bool) -> io::Result<Self> {
        Self::fill(File::create_new(path)?, path, claim, durable)
    }

    /// As [`Claimed::create`], from a file that was set aside. It is not synced.
    pub fn reusing(spare: &Path, path: &'a Path, claim: &Claim) -> io::Result<Self> {
        let moved = File::options().write(true).open(spare).and_then(|file| {
            renameat_with(CWD, spare, CWD, path, RenameFlags::NOREPLACE)?;
            Ok(file)
        });
        match moved {
            Ok(file) => Self::fill(file, path, claim, false),
            // The record exists, or the file system cannot rename so.
            Err(_) => {
                _ = fs::remove_file(spare);
                Self::create(path, claim, false)
            }
        }
    }

    fn fill(mut file: File, path: &'a Path, claim: &Claim, durable: bool) -> io::Result<Self> {
        let mut bytes = seal(path, claim)?;
        let exit_at = bytes.len() as u64;
        bytes.resize((bytes.len() + RESERVED).next_multiple_of(BLOCK), 0);
        let written = file
            .write_all(&bytes)
            .and_then(|()| if durable { files::sync_with_name(&file, path) } else { Ok(()) });
        written.inspect_err(|_| _ = fs::remove_file(path))?;
        Ok(Self { path, file, exit_at })
    }

    /// Says that the command was not started and never will be.
    pub fn withdraw(self) {
        _ = self.file.set_len(0);
    }

    pub fn save_captures(&self, captures: &Captured) -> io::Result<()> {
        files::replace_durably(&captures_path(self.path), &seal(self.path, captures)?)
    }

    /// On a full disk, saves as much as fits in the room that was reserved.
    pub fn save_exit(&self, exit: &Exit) -> io::Result<()> {
        let save = |exit: &Exit| self.file.write_all_at(&seal(self.path, exit)?, self.exit_at);
        save(exit)
            .or_else(|_| save(&Exit { tail: Vec::new(), ..exit.clone() }))
            .or_else(|_| save(&Status::Unrecorded.into()))
    }
}

fn captures_path(record: &Path) -> PathBuf {
    record.with_added_extension("captures")
}

/// The end of the name, which tells the boot, is left out.
fn checksum(record: &Path, frame: &[u8]) -> [u8; CHECKSUM] {
    let name = record.file_stem().unwrap_or_default().as_encoded_bytes();
    let digest = Sha256::new().chain_update(name).chain_update(frame).finalize();
    std::array::from_fn(|index| digest[index])
}

fn seal(record: &Path, entry: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = wire::encode(entry)?;
    bytes.extend(checksum(record, &bytes));
    Ok(bytes)
}

fn unseal<T: DeserializeOwned>(record: &Path, bytes: &mut &[u8]) -> io::Result<Option<T>> {
    let Some(frame) = wire::first_frame(bytes) else { return Ok(None) };
    let Some(rest) = bytes[frame.len()..].strip_prefix(&checksum(record, frame)) else {
        return Ok(None);
    };
    *bytes = rest;
    let unknown = || io::Error::new(ErrorKind::InvalidData, "a later version of Millrace wrote it");
    wire::decode(frame).map(Some).ok_or_else(unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_used_again_claims_once_and_never_shows_its_earlier_result() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second, spare] =
            ["a.0.boot", "b.0.boot", "spare"].map(|it| folder.path().join(it));
        let claim = Claim { supervisor: None, checkpoint: "{}".into() };
        Claimed::create(&first, &claim, false).unwrap().save_exit(&Status::Code(0).into()).unwrap();
        let earlier = fs::read(&first).unwrap();
        assert!(Record::set_aside(&first, &spare));
        Claimed::reusing(&spare, &second, &claim).unwrap();
        assert!(!spare.exists());

        fs::write(&spare, &earlier).unwrap();
        let again = Claimed::reusing(&spare, &second, &claim).err().unwrap();
        assert_eq!(again.kind(), ErrorKind::AlreadyExists);
        assert_eq!(Record::read(&second).unwrap(), Some(Record { claim, exit: None }));
        // As after a power cut that kept the rename and lost the write.
        fs::write(&second, earlier).unwrap();
        assert_eq!(Record::read(&second).unwrap(), None);
    }

    #[test]
    fn a_record_torn_anywhere_reads_as_an_earlier_state() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("record");
        let claim = Claim { supervisor: Some("s".into()), checkpoint: "{}".into() };
        let exit = Exit { tail: b"the end".into(), ..Status::Code(3).into() };
        Claimed::create(&path, &claim, false).unwrap().save_exit(&exit).unwrap();
        let second = Claimed::create(&path, &claim, false).err().unwrap();
        assert_eq!(second.kind(), ErrorKind::AlreadyExists);

        let whole = fs::read(&path).unwrap();
        let mut states = Vec::new();
        for intact in 0..100 {
            let mut torn = whole.clone();
            torn[intact..].fill(0);
            fs::write(&path, torn).unwrap();
            states.push(Record::read(&path).unwrap());
        }
        states.dedup();
        let record = |exit| Some(Record { claim: claim.clone(), exit });
        assert_eq!(states, [None, record(None), record(Some(exit))]);
    }
}
