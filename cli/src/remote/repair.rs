//! Stepping into a run: pausing, cancelling, approving, marking and rerunning.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use millrace_flow::JobState;
use millrace_protocol::api::{Approval, Cancel, Mark, Rerun, RerunVersion, Rerunning, Run};
use millrace_protocol::client::TeamClient;

use super::runs::wait;
use crate::args::{self, Pair};
use crate::failure::{Outcome, Status};
use crate::output::runs::{self, MANY_JOBS};
use crate::output::{Output, count, inert};
use crate::watch;

#[derive(Subcommand)]
pub enum Command {
    /// Start no more of a run's jobs; those under way go on
    Pause { run: i64 },
    /// Let a paused run go on
    Resume { run: i64 },
    /// Stop a run, or one job of it
    Cancel(CancelArgs),
    /// Answer a job that waits for approval
    Approve {
        run: i64,
        job: String,
        /// Fail the job instead
        #[arg(long)]
        refuse: bool,
        /// Kept as the job's output `comment`
        #[arg(long, value_name = "TEXT")]
        comment: Option<String>,
    },
    /// Give a job a result without running it, and go on from there
    Mark {
        run: i64,
        job: String,
        #[arg(value_parser = results())]
        state: JobState,
        /// Shown with the job, and kept in the audit trail
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Run again what did not succeed, and all that follows it
    Rerun(RerunArgs),
}

#[derive(Args)]
pub struct CancelArgs {
    run: i64,
    /// Stop only this job or item, and what needs it
    #[arg(long)]
    job: Option<String>,
    /// Also stop `finally` jobs, and end those whose agent is away or whose kill is unconfirmed
    #[arg(long)]
    force: bool,
    /// Return only when its jobs are gone
    #[arg(long)]
    wait: bool,
}

#[derive(Args)]
pub struct RerunArgs {
    run: i64,
    /// Redo this job and what follows it, instead of what failed; other branches may still run
    #[arg(long, value_name = "JOB", conflicts_with = "from_start")]
    from: Vec<String>,
    /// Redo every job, in a fresh workspace
    #[arg(long)]
    from_start: bool,
    /// Keep what succeeded, but not the files that it left
    #[arg(long)]
    fresh_workspace: bool,
    /// Give a job another value for this run, as JOB.with.KEY=VALUE or JOB.env.NAME=VALUE
    #[arg(long, value_name = "PATH=VALUE", value_parser = args::pair)]
    set: Vec<Pair>,
    /// The project's version: `same` as before, or the `latest` deployed
    #[arg(long, default_value_t)]
    version: RerunVersion,
    /// List the jobs that would run again, and change nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Show its progress until it ends, and exit with its result
    #[arg(long)]
    wait: bool,
}

fn results() -> impl TypedValueParser<Value = JobState> {
    let states = [JobState::Succeeded, JobState::Failed, JobState::Skipped];
    PossibleValuesParser::new(states.map(JobState::as_str)).try_map(|word| word.parse::<JobState>())
}

pub async fn repair(command: Command, team: &TeamClient, out: &Output) -> Outcome {
    let (run, job) = match command {
        Command::Pause { run } => (team.set_run_paused(run, true).await?, None),
        Command::Resume { run } => (team.set_run_paused(run, false).await?, None),
        Command::Cancel(args) => (cancel(&args, team).await?, args.job),
        Command::Approve { run, job, refuse, comment } => {
            (team.approve(run, &job, &Approval { approved: !refuse, comment }).await?, Some(job))
        }
        Command::Mark { run, job, state, reason } => {
            (team.mark(run, &job, &Mark { state, reason }).await?, Some(job))
        }
        Command::Rerun(args) => return rerun(args, team, out).await,
    };
    let mut about_job = String::new();
    if let Some(job) = job {
        about_job = format!("{} is {}.\n", inert(&job), team.job(run.id, &job).await?.state);
    }
    Ok(out.answer(&run, || about_job + &runs::verdict(&run)))
}

async fn cancel(args: &CancelArgs, team: &TeamClient) -> Outcome<Run> {
    let run = team.cancel(args.run, &Cancel { force: args.force, job: args.job.clone() }).await?;
    let team = &team.with_patience(watch::PATIENCE);
    match &args.job {
        _ if !args.wait => Ok(run),
        Some(job) => watch::until_job_ended(team, run, job).await,
        None => watch::until_ended(team, run).await,
    }
}

async fn rerun(args: RerunArgs, team: &TeamClient, out: &Output) -> Outcome {
    let earlier = if args.wait { team.jobs(args.run).await? } else { Vec::new() };
    let how = Rerun {
        from_start: args.from_start,
        fresh_workspace: args.fresh_workspace,
        from: args.from,
        set: args::object(&args.set),
        version: args.version,
        dry_run: args.dry_run,
    };
    let answer = team.rerun(args.run, &how).await?;
    let plan = plan_in_words(&answer, how.dry_run);
    if args.wait {
        out.print(plan);
        return wait(team, answer.run, earlier, out).await;
    }
    out.answer(&answer, || plan + &runs::verdict(&answer.run));
    Ok(Status::Success)
}

fn plan_in_words(Rerunning { redo, .. }: &Rerunning, is_dry: bool) -> String {
    if redo.is_empty() {
        return "Nothing is left to redo; --from JOB redoes a job that succeeded.\n".into();
    }
    let verb = if is_dry { "Would redo" } else { "Redoing" };
    let rest = if redo.len() > MANY_JOBS { " and more, which --json lists" } else { "" };
    let names = inert(&redo[..redo.len().min(MANY_JOBS)].join(", "));
    format!("{verb} {}: {names}{rest}\n", count(redo.len(), "job"))
}
