//! What is said once a run has ended: its jobs, why they failed, and where their files are.

use console::style;
use millrace_flow::JobState;
use millrace_protocol::api::{Job, Run};
use millrace_protocol::client::{LogQuery, TeamClient};

use crate::failure::Outcome;
use crate::output::runs::{self, RunWithJobs};
use crate::output::{Output, inert, inert_lines, log_line};

const FAILURES_SHOWN: usize = 3;
const LAST_LINES: usize = 15;
const TAIL_BYTES: u64 = 8 * 1024;

/// Prints the answer for a run that has ended, and returns its jobs.
pub async fn conclude(team: &TeamClient, run: Run, out: &Output) -> Outcome<Vec<Job>> {
    let jobs = team.jobs(run.id).await?;
    let mut text = String::new();
    if !out.is_json() {
        text = format!("\n{}", runs::job_table(&jobs));
        // A job that began with no attempt of its own only passes on a member's or item's failure.
        let is_cause = |job: &&Job| {
            job.state == JobState::Failed && (job.attempts > 0 || job.started_at.is_none())
        };
        for job in jobs.iter().filter(is_cause).take(FAILURES_SHOWN) {
            text += &failure(team, run.id, job).await?;
        }
        let gap = if text.trim().is_empty() { "\n" } else { "\n\n" };
        text = format!("{}{gap}{}", text.trim_end(), runs::verdict(&run));
    }
    let answer = RunWithJobs { run, jobs };
    out.answer(&answer, || text);
    Ok(answer.jobs)
}

async fn failure(team: &TeamClient, run: i64, job: &Job) -> Outcome<String> {
    let heading = style(format!("{} failed", inert(&job.name))).red().bold();
    let mut text =
        format!("\n{heading}: {}\n", inert(job.why.as_deref().unwrap_or("no reason was given")));
    if let Some(command) = &job.command {
        text += &format!(
            "  Command: {}\n",
            inert_lines(command.trim_end()).replace('\n', "\n           ")
        );
    }
    if let Some(directory) = &job.directory {
        let host = job.agent.as_ref().map(|agent| format!(" on {agent}")).unwrap_or_default();
        text += &format!("  Files:   {}\n", inert(&format!("{directory}{host}")));
    }
    if job.log_bytes > 0 {
        let query = LogQuery { tail: Some(TAIL_BYTES), ..LogQuery::default() };
        let tail = match team.log(run, &job.name, query).await {
            Err(gone) if gone.status() == Some(410) => return Ok(format!("{text}  {gone}\n")),
            log => log?.bytes().await?,
        };
        let lines: Vec<_> = tail.split_inclusive(|&byte| byte == b'\n').collect();
        text += "  Last lines:\n";
        for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
            text += &format!("    {}\n", log_line(line));
        }
    }
    Ok(text)
}
