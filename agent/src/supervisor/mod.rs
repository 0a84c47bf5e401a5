//! Runs host processes so that they outlive the agent and can always be ended.
//!
//! The agent starts one detached keeper, which forks a supervisor for each command that runs at the
//! same time and lets it be reused. A supervisor claims a command by creating its record, and only
//! then starts it. Files and locks are the truth; sockets only save time.

mod captures;
mod keeper;
mod log_file;
mod memory_file;
mod output;
mod pool;
mod program;
mod record;
mod signals;
mod slot;
mod tree;
mod wire;

use std::os::fd::BorrowedFd;
use std::time::Instant;

pub use keeper::enter_keeper_if_asked;
pub use log_file::LogFile;
pub(crate) use memory_file::SHARED_MEMORY;
pub use pool::{Outcome, Supervisors};
pub(crate) use program::script_fault;
pub use record::Record;
pub(crate) use record::{Claim, Claimed};
use rustix::event::{PollFd, PollFlags, Timespec};
pub(crate) use tree::stat_field;
pub use wire::{Capture, Captured, Excerpt, Exec, Exit, PrivateFile, Status};

const TAG_VARIABLE: &str = "MILLRACE_TAG";

fn lock_name(supervisor: &str) -> String {
    format!("{supervisor}.lock")
}

fn socket_name(supervisor: &str) -> String {
    format!("{supervisor}.sock")
}

/// Waits until a read of one of `files` would not block, `until` passes or a signal arrives.
fn readable<const N: usize>(files: [Option<BorrowedFd>; N], until: Option<Instant>) -> [bool; N] {
    let watch = |file| PollFd::from_borrowed_fd(file, PollFlags::IN);
    let mut watched: Vec<PollFd> = files.into_iter().flatten().map(watch).collect();
    let left = until.map(|until| until.saturating_duration_since(Instant::now()));
    _ = rustix::event::poll(&mut watched, left.and_then(|it| Timespec::try_from(it).ok()).as_ref());
    let mut ready = watched.iter().map(|file| !file.revents().is_empty());
    files.map(|file| file.is_some() && ready.next() == Some(true))
}
