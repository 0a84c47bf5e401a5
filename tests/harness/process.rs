//! A `millrace` process, killed when it is dropped.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::eventually;

pub struct Process {
    child: Child,
    files: PathBuf,
}

#[derive(Debug)]
pub struct Finished {
    /// None if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    /// Its output goes to files named after `files`, so that it never blocks on a pipe.
    pub(super) fn spawn(command: &mut Command, files: PathBuf) -> Self {
        command.stdout(File::create(files.with_extension("out")).unwrap());
        command.stderr(File::create(files.with_extension("err")).unwrap());
        Self { child: command.spawn().unwrap(), files }
    }

    pub fn stream(&self, ending: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.files.with_extension(ending)).unwrap_or_default())
            .into_owned()
    }

    /// Waits for a whole line that holds `text`, and returns the rest of it. None if it exits first.
    pub fn try_line_after(&mut self, text: &str) -> Option<String> {
        eventually(text, || {
            let (exited, line) = (self.has_exited(), self.printed_after(text));
            (line.is_some() || exited).then_some(line)
        })
    }

    pub fn printed_after(&self, text: &str) -> Option<String> {
        Some(self.stream("out").split_once(text)?.1.split_once('\n')?.0.to_owned())
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    #[track_caller]
    pub fn line_after(&mut self, text: &str) -> String {
        let line = self.try_line_after(text);
        line.unwrap_or_else(|| panic!("it exited without printing {text:?}: {:#?}", self.finish()))
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    pub fn finish(&mut self) -> Finished {
        let status = eventually("a process to exit", || self.child.try_wait().unwrap());
        Finished { status: status.code(), stdout: self.stream("out"), stderr: self.stream("err") }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}{}", self.files.display(), self.stream("out"), self.stream("err"));
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(
            self.status,
            Some(status),
            "\n--- stdout\n{}--- stderr\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Fails unless stdout is exactly one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// A job in the JSON of a run.
    #[track_caller]
    pub fn job(&self, name: &str) -> Value {
        let run = self.json();
        let job = run["jobs"].as_array().unwrap().iter().find(|job| job["name"] == name);
        job.unwrap_or_else(|| panic!("no job {name} in {run:#}")).clone()
    }
}

/// The fields of `/proc/PID/stat` after the name: its state, its parent and so on.
pub(super) fn stat(pid: i32) -> Option<Vec<String>> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(stat.rsplit_once(") ")?.1.split(' ').map(Into::into).collect())
}

pub fn is_alive(pid: i32) -> bool {
    stat(pid).is_some_and(|fields| fields[0] != "Z")
}
