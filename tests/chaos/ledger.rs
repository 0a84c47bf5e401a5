//! What the jobs wrote down, and what users wrote beside it when they saw a run end.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};

use jiff::Timestamp;

use crate::harness::Site;

/// The run, the job and the attempt's number.
pub type Key = (i64, String, u32);

#[derive(Debug)]
pub struct Attempt {
    pub supervisor: i32,
    pub tag: String,
    /// The run's ticket, or the tick.
    pub word: String,
    pub status: Option<i64>,
}

pub struct Ledger {
    file: BufReader<File>,
    line: String,
    pub attempts: BTreeMap<Key, Attempt>,
    jobs: HashSet<(i64, String)>,
    over: HashSet<i64>,
    newest: Option<Key>,
}

impl Ledger {
    pub fn new(site: &Site) -> Self {
        site.write("ledger", "");
        let file = BufReader::new(File::open(site.path("ledger")).unwrap());
        let (line, attempts, jobs, over, newest) = Default::default();
        Self { file, line, attempts, jobs, over, newest }
    }

    /// Takes in new lines, and fails on one that breaks a promise. Returns whether a run has ended.
    pub fn read_on(&mut self) -> bool {
        let over = self.over.len();
        while self.file.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            let line = std::mem::take(&mut self.line);
            self.take_in(line.trim_end());
        }
        self.over.len() > over
    }

    fn take_in(&mut self, line: &str) {
        let words: Vec<_> = line.split(' ').collect();
        let run = words[1].parse().unwrap();
        assert!(!self.over.contains(&run), "a process outlived its run: {line}");
        let ["start" | "end", _, job, number, ref rest @ ..] = words[..] else {
            self.over.insert(run);
            return;
        };
        let key: Key = (run, job.to_owned(), number.parse().unwrap());
        let later = (run, key.1.clone(), key.2 + 1)..(run, key.1.clone(), u32::MAX);
        assert!(self.attempts.range(later).next().is_none(), "a job had two live copies: {line}");
        if let [supervisor, tag, word] = *rest {
            let (supervisor, tag, word) = (supervisor.parse().unwrap(), tag.into(), word.into());
            let earlier =
                self.attempts.insert(key.clone(), Attempt { supervisor, tag, word, status: None });
            assert!(earlier.is_none(), "an attempt started twice: {line}");
            if job != "tick" {
                self.jobs.insert((run, key.1.clone()));
            }
            if job == "talk" {
                self.newest = Some(key);
            }
        } else {
            self.attempts.get_mut(&key).unwrap().status = Some(rest[0].parse().unwrap());
        }
    }

    /// Leaves out retries and the schedule's jobs.
    pub fn jobs_started(&self) -> usize {
        self.jobs.len()
    }

    /// That of the latest slow job to start, if the job still runs.
    pub fn newest_supervisor(&self) -> Option<i32> {
        let attempt = &self.attempts[self.newest.as_ref()?];
        attempt.status.is_none().then_some(attempt.supervisor)
    }

    /// In order, once for each run that did a tick's work.
    pub fn ticks(&self) -> Vec<Timestamp> {
        let done =
            self.attempts.iter().filter(|((_, job, _), it)| job == "tick" && it.status == Some(0));
        let by_run: BTreeMap<_, _> =
            done.map(|(key, it)| (key.0, it.word.parse().unwrap())).collect();
        let mut ticks = Vec::from_iter(by_run.into_values());
        ticks.sort();
        ticks
    }
}
