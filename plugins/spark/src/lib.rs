//! `spark`: submits an application once, and takes its verdict from whoever runs the driver.
//!
//! After spark-submit, every event leads to the same question to the cluster, by the attempt's tag.
//! So a restart, a poll that failed and a cancel need no path of their own, and none submits again.

mod app;
mod on_yarn;
mod standalone;
mod submission;
mod submit;
#[cfg(test)]
mod tests;

use std::time::Duration;

use millrace_jvm::{check, refusal};
use millrace_plugin_sdk::{Captured, Exit, Failure, Job, JobType, Next, Step, export, host};
use submission::{Kind, Submission};

pub struct Spark;

export!(Spark, "manifest.json");

const POLL: Duration = Duration::from_secs(5);
const LOST: &str = "the agent lost track of spark-submit, and it no longer runs";

impl JobType for Spark {
    fn start(job: &Job) -> Step {
        Ok(Next::exec(submit::submit(&job.with()?)?, ""))
    }

    fn exited(job: &Job, state: &str, exit: Exit) -> Step {
        if let Some(submission) = Submission::from_state(state) {
            return match submission.kind() {
                Kind::StandaloneCluster => standalone::answered(job, submission, &exit),
                _ => on_yarn::answered(job, submission, &exit),
            };
        }
        let failure = check(&exit).err();
        let Some(submission) = Submission::from_captures(&exit.captures, failure.clone()) else {
            let refused = refusal(&exit).map(Failure::retryable);
            return Err(refused
                .or(failure)
                .unwrap_or_else(|| unknown_end("nothing was submitted")));
        };
        // The application may still run, so outputs that are too large must not end the job.
        match millrace_job_files::all_outputs(&exit) {
            Ok(outputs) => host::publish(&outputs),
            Err(failure) => host::log(&format!("The job has no outputs: {}", failure.reason)),
        }
        ask(job, submission)
    }

    fn woke(job: &Job, state: &str) -> Step {
        Self::recover(job, Some(state), Vec::new())
    }

    fn recover(job: &Job, state: Option<&str>, captured: Captured) -> Step {
        let Some(state) = state else { return Self::start(job) };
        ask(job, remembered(state, &captured).ok_or_else(|| Failure::retryable(LOST))?)
    }

    fn cancel(job: &Job, state: Option<&str>, captured: Captured) -> Step {
        let submission = state.and_then(|state| remembered(state, &captured));
        submission.map_or(Ok(Next::stopped()), |submission| ask(job, submission))
    }
}

fn remembered(state: &str, captured: &Captured) -> Option<Submission> {
    Submission::from_state(state)
        .or_else(|| Submission::from_captures(captured, Some(Failure::retryable(LOST))))
}

fn ask(job: &Job, submission: Submission) -> Step {
    match submission.kind() {
        Kind::StandaloneCluster => standalone::ask(job, &submission),
        Kind::YarnClient | Kind::YarnCluster => on_yarn::ask(job, &submission),
        Kind::Local if job.cancelling => Ok(Next::stopped()),
        Kind::Local => submission.failure.map_or(Ok(Next::done()), Err),
    }
}

/// The application may still run, so the cluster is to be asked again.
fn later(job: &Job, submission: &Submission, why: &str) -> Step {
    if job.cancelling {
        return Ok(Next::still_stopping(why));
    }
    Ok(Next::watch(POLL, why, submission.to_state()))
}

/// Not retried: the work may have been done, or may still be going on.
fn unknown_end(why: &str) -> Failure {
    Failure::fatal(format!("how the application ended cannot be learned: {why}"))
}
