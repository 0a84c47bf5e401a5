//! The life of a job that is one process, whose tagged YARN applications must not outlive it.

use millrace_plugin_sdk::{Command, Exit, Failure, Job, Next, Status, Step, Text, With};

use crate::yarn::{clean_up, keep_cleaning_up};
use crate::{check, joined, refusal};

/// The state while the process runs. Any other is the reason to fail with once the sweep is over.
pub const RUNNING: &str = "";

/// Passes `jvm_args` and `classpath` to a launcher whose program starts the JVM itself.
pub fn pass_jvm_options(command: &mut Command, with: &With) -> Result<(), Failure> {
    let mut options = Text::default();
    for option in with.get("jvm_args").map_or(Ok(Vec::new()), |list| list.list())? {
        if option.str()?.contains(char::is_whitespace) {
            return Err(option.invalid("has a blank, at which the program would split it"));
        }
        options = options + " " + option.text()?;
    }
    command.env("MILLRACE_JVM_ARGS", options);
    if let Some(paths) = with.get("classpath").map_or(Ok(None), |paths| joined(&paths, ":"))? {
        command.env("MILLRACE_CLASSPATH", paths);
    }
    Ok(())
}

/// `succeed` gives the result of a process that ended well.
pub fn exited(job: &Job, state: &str, exit: Exit, succeed: fn(Exit) -> Step) -> Step {
    if state != RUNNING {
        return keep_cleaning_up(job, state, &exit);
    }
    if let Some(why) = refusal(&exit) {
        return Err(Failure::retryable(why));
    }
    match check(&exit) {
        Ok(()) => succeed(exit),
        Err(failure) if was_killed(&exit.status) => clean_up(job, &failure.reason),
        Err(failure) => Err(failure),
    }
}

pub fn recover(job: &Job, state: &str) -> Step {
    match state {
        RUNNING => clean_up(job, "the agent lost track of it, and it no longer runs"),
        reason => clean_up(job, reason),
    }
}

pub fn cancel(job: &Job, state: Option<&str>) -> Step {
    state.map_or(Ok(Next::stopped()), |_| clean_up(job, "cancelled"))
}

/// A JVM answers SIGHUP, SIGINT and SIGTERM by exiting with 128 plus the signal.
fn was_killed(status: &Status) -> bool {
    matches!(status, Status::Signal(_) | Status::Code(129 | 130 | 143))
}
