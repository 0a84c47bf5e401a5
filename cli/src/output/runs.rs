//! How runs and their jobs are shown.

use std::collections::HashMap;

use console::Style;
use jiff::{SignedDuration, Timestamp};
use millrace_flow::{JobState, time};
use millrace_protocol::api::{Job, Run};
use serde::Serialize;

use super::{Entry, Table, count, inert};

/// With more jobs than this, only those that need attention are listed.
pub const MANY_JOBS: usize = 60;

/// The JSON of a run with its jobs.
#[derive(Serialize)]
pub struct RunWithJobs {
    #[serde(flatten)]
    pub run: Run,
    pub jobs: Vec<Job>,
}

/// Runs and jobs share their words for states, and so their colours.
pub fn colour(state: &str) -> Style {
    match state {
        "succeeded" => Style::new().green(),
        "failed" | "lost" => Style::new().red().bold(),
        "running" => Style::new().cyan(),
        "pending" | "skipped" => Style::new().dim(),
        _ => Style::new().yellow(),
    }
}

pub fn state(state: &str) -> Entry {
    Entry::styled(state, colour(state))
}

/// How long something took, or has taken so far.
pub fn took(started: Option<Timestamp>, ended: Option<Timestamp>) -> Option<String> {
    let millis =
        ended.unwrap_or_else(Timestamp::now).duration_since(started?).as_millis().max(0) as i64;
    Some(match millis {
        ..1000 => format!("{millis}ms"),
        1000..60_000 => format!("{:.1}s", millis as f64 / 1000.0),
        _ => time::show_duration(SignedDuration::from_secs(millis / 1000)),
    })
}

/// Such as "Run 7 of shop/nightly".
pub fn title(run: &Run) -> String {
    inert(&format!("Run {} of {}/{}", run.id, run.project, run.flow))
}

/// Such as "4 succeeded, 1 failed".
pub fn tally(run: &Run) -> String {
    let counts: Vec<_> = run.counts.iter().map(|(state, jobs)| format!("{jobs} {state}")).collect();
    counts.join(", ")
}

/// The run's state in a line, with its reason.
pub fn verdict(run: &Run) -> String {
    let state = colour(run.state.as_str()).apply_to(run.state);
    let mut line = match took(run.started_at, run.ended_at) {
        Some(took) if run.state.is_final() => format!("{} {state} after {took}", title(run)),
        _ if run.state.is_final() => format!("{} {state}", title(run)),
        _ => format!("{} is {state}", title(run)),
    };
    if !run.counts.is_empty() {
        line += &format!(" ({})", tally(run));
    }
    if let Some(why) = &run.why {
        line += &format!(": {}", inert(why));
    }
    line
}

/// Whether a job in this state is a cause, rather than a consequence or good news.
pub fn needs_attention(state: JobState) -> bool {
    matches!(state, JobState::Failed | JobState::Lost | JobState::Waiting | JobState::Cancelling)
}

/// The commands that someone with a failed run wants next.
pub fn next_steps(run: i64, jobs: &[Job]) -> String {
    let has_log = jobs.iter().any(|job| job.state == JobState::Failed && job.log_bytes > 0);
    let logs =
        if has_log { format!("For its output: millrace logs {run}\n") } else { String::new() };
    format!(
        "{logs}Once the cause is mended: millrace rerun {run}, with --version latest after a deploy"
    )
}

/// What out of the ordinary befell the latest attempts of these jobs.
pub fn timeline(jobs: &[Job]) -> String {
    let incidents = jobs.iter().flat_map(|job| job.timeline.iter().map(move |it| (job, it)));
    let lines = incidents.map(|(job, it)| format!("{:.0}  {}: {}", it.at, job.name, it.what));
    lines.take(MANY_JOBS).map(|line| inert(&line) + "\n").collect()
}

/// Every job, or of very many the most telling ones, with items under their job.
pub fn job_table<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> String {
    let mut jobs: Vec<_> = jobs.into_iter().collect();
    let total = jobs.len();
    if total > MANY_JOBS {
        let is_live = |job: &Job| matches!(job.state, JobState::Running | JobState::Queued);
        jobs.retain(|job| needs_attention(job.state) || is_live(job));
        jobs.sort_by_key(|job| is_live(job));
        jobs.truncate(MANY_JOBS / 3);
    }
    if jobs.is_empty() {
        return String::new();
    }
    let mut places = HashMap::new();
    jobs.sort_by_cached_key(|&job| {
        let next = places.len();
        *places.entry(job.origin()).or_insert(next)
    });
    let rows = jobs.iter().map(|job| {
        [
            Entry::of(&job.name),
            state(job.state.as_str()),
            Entry::maybe(Some(job.attempts).filter(|&attempts| attempts > 0)),
            Entry::maybe(took(job.started_at, job.ended_at)),
            Entry::maybe(job.why.as_ref()),
        ]
    });
    let mut table = Table::new(["JOB", "STATE", "ATTEMPTS", "TIME", "WHY"], rows).to_string();
    if jobs.len() < total {
        table += &format!("… and {}, which --json lists\n", count(total - jobs.len(), "more job"));
    }
    table
}
