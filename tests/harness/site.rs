//! One test's folder, and the processes that it started there.

use std::cell::{Cell, RefCell};
use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Finished, Process, eventually, is_alive};

pub struct Site {
    root: PathBuf,
    started: Cell<u32>,
    /// Variables for the servers that are started from now on, and for nothing else.
    pub server_env: RefCell<Vec<(&'static str, String)>>,
    _folder: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("millrace-test-").tempdir().unwrap();
        let site = Self {
            root: folder.path().canonicalize().unwrap(),
            started: Cell::new(0),
            server_env: RefCell::default(),
            _folder: folder,
        };
        for folder in ["output", "tmp", ".cache/millrace"] {
            fs::create_dir_all(site.path(folder)).unwrap();
        }
        // Every test's agents share one cache, so each plugin is compiled once.
        let compiled = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        fs::create_dir_all(&compiled).unwrap();
        std::os::unix::fs::symlink(compiled, site.path(".cache/millrace/compiled")).unwrap();
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Waits for a job to write at least one whole line to this file.
    pub fn read(&self, name: &str) -> String {
        eventually(name, || {
            fs::read_to_string(self.path(name)).ok().filter(|text| text.ends_with('\n'))
        })
    }

    pub fn open_gate(&self) {
        self.write("gate", "");
    }

    /// Later commands use a new copy of the binary, and the copy before it is deleted.
    pub fn install(&self) {
        fs::create_dir_all(self.path("bin")).unwrap();
        // A file that this process wrote could still be open in another test's child, and so busy.
        let mut copy = Command::new("cp");
        assert!(
            copy.arg(env!("CARGO_BIN_EXE_millrace"))
                .arg(self.path("bin/new"))
                .status()
                .unwrap()
                .success()
        );
        fs::rename(self.path("bin/new"), self.path("bin/millrace")).unwrap();
    }

    /// The binary, with this folder as its home and nothing else of the test's environment.
    pub fn command(&self, args: &[&str]) -> Command {
        let installed = Some(self.path("bin/millrace")).filter(|path| path.exists());
        let mut command = Command::new(installed.unwrap_or(env!("CARGO_BIN_EXE_millrace").into()));
        command.args(args).current_dir(&self.root).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("TMPDIR", self.path("tmp"));
        command.env("HOME", &self.root).env("SITE", &self.root);
        if args.first() == Some(&"server") {
            command.envs(self.server_env.borrow().clone());
        }
        command
    }

    pub fn spawn(&self, command: &mut Command, stdin: &str) -> Process {
        let files = self.next_output();
        fs::write(files.with_extension("in"), stdin).unwrap();
        Process::spawn(command.stdin(fs::File::open(files.with_extension("in")).unwrap()), files)
    }

    /// For a command whose input depends on what it says.
    pub fn spawn_with_pipe(&self, command: &mut Command) -> (Process, std::io::PipeWriter) {
        let (reader, writer) = std::io::pipe().unwrap();
        (Process::spawn(command.stdin(reader), self.next_output()), writer)
    }

    fn next_output(&self) -> PathBuf {
        self.started.set(self.started.get() + 1);
        self.path(&format!("output/{}", self.started.get()))
    }

    pub fn start(&self, args: &[&str]) -> Process {
        self.spawn(&mut self.command(args), "")
    }

    pub fn millrace(&self, args: &[&str]) -> Finished {
        self.start(args).finish()
    }

    /// The live processes that this test caused: each has this folder in its arguments, its
    /// environment, its working directory or its open files.
    pub fn processes(&self) -> Vec<i32> {
        let root = self.root.to_str().unwrap();
        let is_ours = |pid: &i32| {
            let process = PathBuf::from(format!("/proc/{pid}"));
            let names_root = |file| {
                String::from_utf8_lossy(&fs::read(process.join(file)).unwrap_or_default())
                    .contains(root)
            };
            let files = fs::read_dir(process.join("fd"))
                .into_iter()
                .flatten()
                .flatten()
                .map(|file| file.path());
            let mut links =
                files.chain([process.join("cwd")]).filter_map(|link| link.read_link().ok());
            names_root("cmdline")
                || names_root("environ")
                || links.any(|target| target.starts_with(root))
        };
        let pids = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        pids.filter(|&pid| !is_test_or_its_child(pid))
            .filter(is_ours)
            .filter(|&pid| is_alive(pid))
            .collect()
    }
}

/// A child has a [`Process`] to end it. Until its exec it also holds other tests' open files.
fn is_test_or_its_child(pid: i32) -> bool {
    let test = std::process::id().to_string();
    pid.to_string() == test || super::process::stat(pid).is_some_and(|fields| fields[1] == test)
}

impl Drop for Site {
    /// Jobs and their supervisors outlive agents by design.
    fn drop(&mut self) {
        super::until("the test's processes to end", || {
            let left = self.processes();
            for &pid in &left {
                let _ = kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL);
            }
            left.is_empty()
        });
    }
}

/// A zip of these files, by name and content.
pub fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
