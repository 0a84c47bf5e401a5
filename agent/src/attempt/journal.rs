//! The files of attempts: numbered records, of which the last intact one counts, and a log.
//!
//! A record is called `ASSIGNMENT.NUMBER.BOOT`, so that even a torn one tells which boot made it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use millrace_protocol::agent::AssignmentId;

use crate::locked;
use crate::supervisor::{LogFile, Record};

const MOST_SPARES: usize = 64;

pub struct Journals {
    folder: PathBuf,
    boot: String,
    log_cap: u64,
    spare_folder: PathBuf,
    /// Files of finished records, for new ones to be made of.
    spares: Mutex<Vec<PathBuf>>,
}

pub struct Journal {
    all: Arc<Journals>,
    pub id: AssignmentId,
    /// Oldest first.
    pub entries: Vec<Entry>,
    next_number: u64,
    pub may_have_log: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    number: u64,
    pub path: PathBuf,
    pub before_reboot: bool,
    may_have_captures: bool,
}

impl Journals {
    /// Empties `spare_folder`.
    pub fn new(folder: PathBuf, spare_folder: PathBuf, boot: String, log_cap: u64) -> Arc<Self> {
        for file in fs::read_dir(&spare_folder).into_iter().flatten().flatten() {
            _ = fs::remove_file(file.path());
        }
        Arc::new(Self { folder, boot, log_cap, spare_folder, spares: Mutex::default() })
    }

    pub fn take_spare(&self) -> Option<PathBuf> {
        locked(&self.spares).pop()
    }

    fn set_aside(&self, entry: Entry) {
        let spare = self.spare_folder.join(entry.path.file_name().unwrap_or_default());
        let is_wanted = !entry.may_have_captures && locked(&self.spares).len() < MOST_SPARES;
        if is_wanted && Record::set_aside(&entry.path, &spare) {
            locked(&self.spares).push(spare);
        } else {
            entry.remove();
        }
    }

    /// Touches no file.
    pub fn begin(self: &Arc<Self>, id: AssignmentId) -> Journal {
        Journal { all: self.clone(), id, entries: Vec::new(), next_number: 0, may_have_log: false }
    }

    /// The attempts that earlier sessions recorded. Files of attempts with no record are deleted.
    pub fn recover(self: &Arc<Self>) -> io::Result<BTreeMap<AssignmentId, Journal>> {
        let mut found = BTreeMap::new();
        let mut others = Vec::new();
        for file in fs::read_dir(&self.folder)? {
            let path = file?.path();
            match self.parse(&path) {
                Some((id, None)) => others.push((id, path)),
                Some((id, Some(entry))) => {
                    let journal = found.entry(id).or_insert_with(|| self.begin(id));
                    journal.may_have_log = true;
                    journal.next_number = journal.next_number.max(entry.number + 1);
                    journal.entries.push(entry);
                    journal.entries.sort();
                }
                None => {}
            }
        }
        for (_, path) in others.into_iter().filter(|(id, _)| !found.contains_key(id)) {
            _ = fs::remove_file(path);
        }
        Ok(found)
    }

    fn parse(&self, path: &Path) -> Option<(AssignmentId, Option<Entry>)> {
        let (id, rest) = path.file_name()?.to_str()?.split_once('.')?;
        let record = rest.split_once('.').filter(|(_, boot)| !boot.contains('.'));
        let entry = record.and_then(|(number, boot)| {
            Some(Entry {
                number: number.parse().ok()?,
                path: path.into(),
                before_reboot: boot != self.boot,
                may_have_captures: true,
            })
        });
        Some((id.parse().ok()?, entry))
    }
}

impl Journal {
    /// `earlier` is how much the attempt's previous legs logged.
    pub fn log(&self, earlier: u64) -> LogFile {
        LogFile::new(self.all.folder.join(format!("{}.log", self.id)), self.all.log_cap, earlier)
    }

    /// Where to create the next record. The last one stays, in case this one is never completed.
    pub fn next(&mut self, may_have_captures: bool) -> PathBuf {
        let superseded = self.entries.len().saturating_sub(1);
        self.entries.drain(..superseded).for_each(Entry::remove);
        let number = self.next_number;
        self.next_number += 1;
        let path = self.all.folder.join(format!("{}.{number}.{}", self.id, self.all.boot));
        let entry = Entry { number, path: path.clone(), before_reboot: false, may_have_captures };
        self.entries.push(entry);
        path
    }

    /// The last record turned out to claim nothing.
    pub fn drop_last(&mut self) {
        self.entries.pop().into_iter().for_each(Entry::remove);
    }

    pub fn remove(self) {
        let log = self.may_have_log.then(|| self.log(0));
        self.entries.into_iter().for_each(|entry| self.all.set_aside(entry));
        if let Some(log) = log {
            // Freeing a large file takes a while.
            tokio::task::spawn_blocking(move || log.remove());
        }
    }
}

impl Entry {
    fn remove(self) {
        Record::remove(&self.path, self.may_have_captures);
    }
}
