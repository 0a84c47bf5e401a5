//! Starts a command's process, or says in a user's terms why it cannot start.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::fchown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{Access, AtFlags, CWD};
use rustix::io::Errno;
use rustix::process::Pid;

use super::TAG_VARIABLE;
use super::memory_file::{MemoryFile, UserFiles};
use super::wire::Exec;
use crate::account::{Account, acting};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What a command is given to read and write.
pub struct Plumbing {
    /// Carries stderr, and stdout too unless that has its own pipe.
    pub merged: Pipe,
    pub stdout: Option<Pipe>,
    pub outputs: MemoryFile,
    pub files: Vec<MemoryFile>,
    stdin: Option<MemoryFile>,
    _user_files: Option<UserFiles>,
}

/// We keep the writing end open too, as the end of the tree and not of the pipe is what counts.
pub struct Pipe {
    pub reader: PipeReader,
    writer: PipeWriter,
}

impl Pipe {
    fn new(user: Option<&Account>) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        // Only a pipe's owner can open it again, as writing to /dev/stderr does.
        user.map_or(Ok(()), |user| fchown(&writer, Some(user.uid), Some(user.gid)))?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        Ok(Self { reader, writer })
    }
}

impl Plumbing {
    pub fn new(exec: &Exec, supervisor: &str) -> io::Result<Self> {
        let user = other_user(exec);
        let user_files = user.map(|user| UserFiles::new(supervisor, user)).transpose()?;
        let file = |contents: &[u8]| match &user_files {
            Some(user_files) => user_files.add(contents),
            None => MemoryFile::new(contents),
        };
        Ok(Self {
            merged: Pipe::new(user)?,
            stdout: exec.keep_stdout.then(|| Pipe::new(user)).transpose()?,
            outputs: file(&[])?,
            files: exec.files.iter().map(|it| file(&it.contents)).collect::<io::Result<_>>()?,
            stdin: exec.stdin.as_deref().map(MemoryFile::new).transpose()?,
            _user_files: user_files,
        })
    }

    fn with_paths(&self, exec: &Exec, text: &str) -> String {
        let files = exec.files.iter().zip(&self.files);
        files.fold(text.into(), |text, (asked, made)| text.replace(&asked.placeholder, &made.path))
    }

    /// With an absolute path and no hook to run, the standard library uses `posix_spawn`.
    fn spawn(&self, exec: &Exec, command: &mut Command) -> io::Result<Pid> {
        let stdin = self.stdin.as_ref().map(|file| file.file.try_clone()).transpose()?;
        if let Some(user) = &exec.user {
            command.env_clear().envs(user.environment.iter().cloned());
        }
        match other_user(exec) {
            Some(user) => start_as(user.clone(), &exec.cwd, command)?,
            None => _ = command.current_dir(&exec.cwd),
        }
        let child = command
            .args(exec.argv.iter().skip(1).map(|argument| self.with_paths(exec, argument)))
            .envs(exec.env.iter().map(|(name, value)| (name, self.with_paths(exec, value))))
            .env("PWD", &exec.cwd)
            .env("MILLRACE_OUTPUT", &self.outputs.path)
            .env(TAG_VARIABLE, &exec.tag)
            .process_group(0)
            // A supervisor's own is /dev/null.
            .stdin(stdin.map_or_else(Stdio::inherit, Stdio::from))
            .stdout(self.stdout.as_ref().unwrap_or(&self.merged).writer.try_clone()?)
            .stderr(self.merged.writer.try_clone()?)
            .spawn()?;
        Ok(Pid::from_child(&child))
    }
}

fn other_user(exec: &Exec) -> Option<&Account> {
    exec.user.as_ref().filter(|user| !user.is_the_agents())
}

/// The folder is entered last, or root would carry the process into one that is closed to it.
fn start_as(user: Account, cwd: &Path, command: &mut Command) -> io::Result<()> {
    let cwd = CString::new(cwd.as_os_str().as_bytes())?;
    let enter = move || user.assume().and_then(|()| Ok(rustix::process::chdir(&*cwd)?));
    // SAFETY: the hook only makes system calls, and a supervisor has a single thread.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

/// Files are looked at as the command's user, who learns nothing of those closed to it.
pub fn start(exec: &Exec, plumbing: &Plumbing) -> Result<Pid, String> {
    let name = plumbing.with_paths(exec, exec.argv.first().map_or("", String::as_str));
    let path = as_user(exec, || find(exec, &name))??;
    let mut started = plumbing.spawn(exec, Command::new(&path).arg0(&name));
    // Like a shell, take text with no #! line to be a shell script.
    if started.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::NOEXEC))
        && as_user(exec, || script_fault(&path).is_none() && !first_line(&path).contains('\0'))?
    {
        started = plumbing.spawn(exec, Command::new("/bin/sh").arg(&path));
    }
    started.or_else(|error| Err(as_user(exec, || explain(&error, &name, &path, &exec.cwd))?))
}

fn as_user<T>(exec: &Exec, look: impl FnOnce() -> T) -> Result<T, String> {
    acting(exec.user.as_ref(), || Ok(look()))
        .map_err(|error| format!("the agent could not become the job's user: {error}"))
}

fn find(exec: &Exec, name: &str) -> Result<PathBuf, String> {
    if name.contains('/') {
        return Ok(exec.cwd.join(name));
    }
    let own = exec.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.into());
    let search: OsString = own.or_else(|| std::env::var_os("PATH")).unwrap_or(DEFAULT_PATH.into());
    let mut candidates = std::env::split_paths(&search).map(|dir| exec.cwd.join(dir).join(name));
    candidates.find(|path| is_executable(path) && path.is_file()).ok_or_else(|| {
        if exec.cwd.join(name).is_file() {
            format!("{name} is not on the PATH; write ./{name} to run the project's own file")
        } else {
            format!("{name} was not found on the job's PATH ({})", OsStr::display(&search))
        }
    })
}

fn is_executable(path: &Path) -> bool {
    // The flag needs a system call that older container runtimes refuse, so only switching uses it.
    let is_acting = rustix::process::geteuid() != rustix::process::getuid();
    let flags = if is_acting { AtFlags::EACCESS } else { AtFlags::empty() };
    rustix::fs::accessat(CWD, path, Access::EXEC_OK, flags).is_ok()
}

fn explain(error: &io::Error, name: &str, path: &Path, cwd: &Path) -> String {
    let is_closed =
        |path: &Path| path.metadata().is_err_and(|it| it.kind() == io::ErrorKind::PermissionDenied);
    if is_closed(&cwd.join(".")) {
        format!("the job's user may not enter the working folder {}", cwd.display())
    } else if is_closed(path) {
        format!("{name} is in a folder that the job's user may not enter")
    } else if !cwd.is_dir() {
        format!("the working folder {} does not exist", cwd.display())
    } else if Errno::from_io_error(error) == Some(Errno::TOOBIG) {
        format!("the arguments or environment of {name} are too long; pass large values in a file")
    } else if !path.exists() && Path::new(name).is_relative() {
        format!("{name} was not found in {}", cwd.display())
    } else if !path.exists() {
        format!("{name} was not found")
    } else if path.is_dir() {
        format!("{name} is a folder, not a program")
    } else if !is_executable(path) {
        format!("{name} is not executable; run chmod +x on it, or name its interpreter before it")
    } else if let Some(fault) = script_fault(path) {
        format!("{name} {fault}")
    } else {
        format!("{name} could not be started: {error}")
    }
}

/// What is wrong with the `#!` line of the file at `path`, to follow its name in a sentence.
pub fn script_fault(path: &Path) -> Option<String> {
    let line = first_line(path);
    if line.starts_with('\u{feff}') {
        return Some("starts with a byte order mark; save it as UTF-8 without one".into());
    }
    let interpreter = line.strip_prefix("#!")?.split_whitespace().next()?;
    if line.ends_with('\r') {
        return Some("has Windows line endings (CRLF) after its #! line; save it with LF".into());
    }
    (!Path::new(interpreter).exists())
        .then(|| format!("names {interpreter} in its #! line, which this host does not have"))
}

fn first_line(path: &Path) -> String {
    let mut start = Vec::new();
    if path.is_file() {
        _ = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    }
    String::from_utf8_lossy(&start).split('\n').next().unwrap_or_default().into()
}
