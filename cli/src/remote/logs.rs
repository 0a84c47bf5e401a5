//! `millrace logs`: one job's output byte for byte, or every job's after its name.

use clap::Args;
use millrace_protocol::api::Job;
use millrace_protocol::client::{Log, LogQuery, TeamClient};
use serde_json::{Value, json};

use crate::failure::{Outcome, Status};
use crate::output::Output;
use crate::watch::{self, HOLD, Lines, PATIENCE};

#[derive(Args)]
pub struct LogsArgs {
    run: i64,
    /// Without it, every job's lines are printed after its name
    job: Option<String>,
    /// Which attempt, from 1 [default: the latest]
    #[arg(long, value_name = "N", requires = "job", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    /// Go on printing until the job, or the run, has ended
    #[arg(long, short)]
    follow: bool,
}

pub async fn logs(args: LogsArgs, team: &TeamClient, out: &Output) -> Outcome {
    let source = |job| Source { team, run: args.run, job, out, is_one_of_many: false };
    if let (Some(job), None) = (&args.job, args.attempt)
        && let Some(items) = items_of(job, &args, team).await?
    {
        return print_all(items, args.run, team, out).await;
    }
    match args.job.as_deref() {
        Some(job) if out.is_json() => {
            if args.follow {
                source(job).follow(args.attempt).await?;
            }
            Ok(out.answer(&source(job).as_json(args.attempt).await?, String::new))
        }
        Some(job) if args.follow => source(job).follow(args.attempt).await,
        Some(job) => source(job).read(args.attempt, |bytes| out.print(bytes)).await,
        None => whole_run(&args, team, out).await,
    }
}

/// The job's items, if it has made any. With `--follow`, once they have all ended.
async fn items_of(name: &str, args: &LogsArgs, team: &TeamClient) -> Outcome<Option<Vec<Job>>> {
    let job = team.job(args.run, name).await?;
    if job.attempts > 0 || job.started_at.is_none() {
        return Ok(None);
    }
    if args.follow {
        let run = team.run(args.run, None).await?;
        watch::until_job_ended(&team.with_patience(PATIENCE), run, name).await?;
    }
    let mut jobs = team.jobs(args.run).await?;
    jobs.retain(|job| job.item.is_some() && job.origin() == name);
    Ok(Some(jobs).filter(|items| !items.is_empty()))
}

async fn whole_run(args: &LogsArgs, team: &TeamClient, out: &Output) -> Outcome {
    if args.follow {
        let run = team.run(args.run, None).await?;
        watch::follow(team, run, Vec::new(), out).await?;
        if !out.is_json() {
            return Ok(Status::Success);
        }
    }
    print_all(team.jobs(args.run).await?, args.run, team, out).await
}

async fn print_all(mut jobs: Vec<Job>, run: i64, team: &TeamClient, out: &Output) -> Outcome {
    jobs.retain(|job| job.attempts > 0 && (job.log_bytes > 0 || !job.state.is_final()));
    jobs.sort_by_key(|job| job.started_at);
    let sources =
        jobs.iter().map(|job| Source { team, run, job: &job.name, out, is_one_of_many: true });
    if out.is_json() {
        let mut logs = Vec::new();
        for source in sources {
            logs.push(source.as_json(None).await?);
        }
        return Ok(out.answer(&logs, String::new));
    }
    if jobs.is_empty() {
        out.note(&format!(
            "Nothing has been printed. `millrace why {run}` gives each job's reason."
        ));
    }
    let width = Lines::width(&jobs);
    for source in sources.take_while(|_| !out.is_closed()) {
        let mut lines = Lines::new(source.job, width);
        source.read(None, |bytes| out.print(lines.push(bytes))).await?;
        out.print(lines.finish());
    }
    Ok(Status::Success)
}

struct Source<'a> {
    team: &'a TeamClient,
    run: i64,
    job: &'a str,
    out: &'a Output,
    is_one_of_many: bool,
}

impl Source<'_> {
    /// A log that retention has removed must not hide those of the jobs that were rerun since.
    async fn open(&self, attempt: Option<u32>) -> Outcome<Option<Log>> {
        match self.team.log(self.run, self.job, LogQuery { attempt, ..LogQuery::default() }).await {
            Err(gone) if self.is_one_of_many && gone.status() == Some(410) => {
                self.out.note(&format!("{}: {gone}.", self.job));
                Ok(None)
            }
            log => Ok(Some(log?)),
        }
    }

    async fn read(&self, attempt: Option<u32>, mut take: impl FnMut(&[u8])) -> Outcome {
        let Some(mut log) = self.open(attempt).await? else { return Ok(Status::Success) };
        if log.attempt == 0 {
            self.out.note(&format!("{} has not started.", self.job));
        }
        while !self.out.is_closed()
            && let Some(chunk) = log.chunk().await?
        {
            take(&chunk);
        }
        self.note_if_incomplete(&log);
        Ok(Status::Success)
    }

    fn note_if_incomplete(&self, log: &Log) {
        if let Some(why) = &log.incomplete {
            self.out.note(&format!("The log of {} is incomplete: {why}.", self.job));
        }
    }

    async fn as_json(&self, attempt: Option<u32>) -> Outcome<Value> {
        let Some(log) = self.open(attempt).await? else {
            return Ok(json!({ "job": self.job, "removed": true }));
        };
        let (attempt, complete, why) = (log.attempt, log.complete, log.incomplete.clone());
        let text = String::from_utf8_lossy(&log.bytes().await?).into_owned();
        Ok(json!({
            "job": self.job, "attempt": attempt, "complete": complete, "incomplete": why, "text": text,
        }))
    }

    /// Prints the given attempt, or else the latest and every one after it, as it is written.
    async fn follow(&self, only: Option<u32>) -> Outcome {
        let mut job = self.team.job(self.run, self.job).await?;
        let team = self.team.with_patience(PATIENCE);
        if let Some(attempt) = only {
            self.follow_attempt(&team, attempt).await?;
            return Ok(Status::Success);
        }
        let first = job.attempts.max(1);
        let mut next = first;
        while !self.out.is_closed() && (next <= job.attempts || !job.state.is_final()) {
            // Read before the job is, so that no change can fall between the two.
            let run = team.run(self.run, None).await?;
            job = team.job(self.run, self.job).await?;
            if next <= job.attempts {
                if next > first {
                    self.out.note(&format!("Attempt {next}:"));
                }
                self.follow_attempt(&team, next).await?;
                next += 1;
            } else if !job.state.is_final() {
                watch::changes(&team, &run, run.revision).await?;
            }
        }
        Ok(Status::Success)
    }

    async fn follow_attempt(&self, team: &TeamClient, attempt: u32) -> Outcome<()> {
        let mut offset = 0;
        loop {
            let query = LogQuery {
                attempt: Some(attempt),
                offset: Some(offset),
                tail: None,
                wait: Some(HOLD),
            };
            let mut log = team.log(self.run, self.job, query).await?;
            let before = offset;
            loop {
                match log.chunk().await {
                    Ok(Some(chunk)) if !self.out.is_closed() => {
                        offset += chunk.len() as u64;
                        self.out.print(chunk);
                    }
                    // An answer that breaks off, as at a restart, is resumed if it brought anything.
                    Err(error) if offset == before => return Err(error.into()),
                    _ => break,
                }
            }
            if self.out.is_closed() || (log.complete && offset >= log.length) {
                self.note_if_incomplete(&log);
                return Ok(());
            }
        }
    }
}
