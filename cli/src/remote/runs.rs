//! Starting runs and looking at them.

use clap::Args;
use millrace_flow::RunState;
use millrace_protocol::api::{Job, NewRun, Run};
use millrace_protocol::client::{RunFilter, TeamClient};

use super::run_options::{self, OptionArgs};
use super::scope::{Scope, scope};
use crate::args::Params;
use crate::failure::{Failure, Outcome};
use crate::output::runs::{self, RunWithJobs};
use crate::output::{Entry, Output, inert, instant};
use crate::runtime::Interrupts;
use crate::watch;

#[derive(Args)]
pub struct StartArgs {
    /// The flow, which may be left out if the project has only one
    #[arg(value_name = "PROJECT[/FLOW]", value_parser = scope)]
    flow: Scope,
    #[command(flatten)]
    params: Params,
    /// The logical date, which templates see as `ds` [default: now]
    #[arg(long)]
    date: Option<String>,
    /// The pool of the jobs that name none, instead of the flow's
    #[arg(long)]
    pool: Option<String>,
    /// Run only this job, whatever it needs
    #[arg(long = "job", value_name = "JOB")]
    jobs: Vec<String>,
    /// Start no job until `millrace resume`
    #[arg(long)]
    paused: bool,
    /// Show its progress until it ends, and exit with its result
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    options: OptionArgs,
}

#[derive(Args)]
pub struct Filters {
    #[arg(value_name = "PROJECT[/FLOW]", value_parser = scope, conflicts_with_all = ["project", "flow"])]
    scope: Option<Scope>,
    /// Only this project's
    #[arg(long)]
    project: Option<String>,
    /// Only those of flows with this name
    #[arg(long)]
    flow: Option<String>,
    /// Only those in this state
    #[arg(long)]
    state: Option<RunState>,
    /// Only those for this logical date or later
    #[arg(long, value_name = "DATE")]
    start: Option<String>,
    /// Only those for this logical date or earlier
    #[arg(long, value_name = "DATE")]
    end: Option<String>,
    /// Only those built on a date of another flow that has been redone since
    #[arg(long)]
    stale: bool,
}

impl From<Filters> for RunFilter {
    fn from(Filters { scope, project, flow, state, start, end, stale }: Filters) -> Self {
        let (project, flow) = scope.map_or((project, flow), |it| (Some(it.project), it.flow));
        Self { project, flow, state, start, end, stale: stale.then_some(true) }
    }
}

#[derive(Args)]
pub struct ListArgs {
    #[command(flatten)]
    filters: Filters,
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
}

pub async fn start(args: StartArgs, team: &TeamClient, out: &Output) -> Outcome {
    let (project, flow) = args.flow.one_flow(team).await?;
    let request = NewRun {
        params: args.params.to_object(),
        date: args.date,
        pool: args.pool,
        jobs: args.jobs,
        paused: args.paused,
        options: args.options.given().unwrap_or_default(),
    };
    let run = team.start(&project, &flow, &request).await?;
    if args.wait {
        return wait(team, run, Vec::new(), out).await;
    }
    Ok(out.answer(&run, || {
        format!("{}\nFollow it with: millrace logs {} --follow", runs::verdict(&run), run.id)
    }))
}

pub async fn wait(team: &TeamClient, run: Run, earlier: Vec<Job>, out: &Output) -> Outcome {
    let mut interrupts = Interrupts::catch()?;
    let id = run.id;
    let waiting = async {
        let run = watch::follow(team, run, earlier, out).await?;
        let state = run.state;
        let jobs = watch::conclude(team, run, out).await?;
        if state == RunState::Failed && !out.is_json() {
            out.note(&runs::next_steps(id, &jobs));
        }
        Ok(state.into())
    };
    tokio::select! {
        outcome = waiting => outcome,
        () = interrupts.next() => {
            Err(Failure::failed(format!("stopped waiting; run {id} goes on until `millrace cancel {id}`")))
        }
    }
}

pub async fn list(args: ListArgs, team: &TeamClient, out: &Output) -> Outcome {
    let filter = RunFilter::from(args.filters);
    let found = team.runs(filter.clone(), args.limit).await?;
    // Runs outlive their project, so only an empty list suggests that a name is mistyped.
    if let Some(project) = filter.project.as_ref().filter(|_| found.is_empty()) {
        let unknown = match &filter.flow {
            Some(flow) => team.flow(project, flow).await.err(),
            None => team.project(project).await.err(),
        };
        if let Some(unknown) = unknown.filter(|error| error.status() == Some(404)) {
            out.note(&format!("note: {unknown}"));
        }
    }
    let headings = ["RUN", "FLOW", "STATE", "LOGICAL DATE", "STARTED", "TIME", "BY"];
    Ok(out.list(&found, "runs", headings, |run| {
        [
            Entry::of(run.id),
            Entry::of(format!("{}/{}", run.project, run.flow)),
            match run.stale {
                Some(true) => runs::state(&format!("{}, stale", run.state)),
                _ => runs::state(run.state.as_str()),
            },
            Entry::of(&run.logical_date),
            Entry::maybe(run.started_at.map(instant)),
            Entry::maybe(runs::took(run.started_at, run.ended_at)),
            Entry::of(&run.requested_by),
        ]
    }))
}

async fn with_jobs(run: i64, team: &TeamClient) -> Outcome<RunWithJobs> {
    Ok(RunWithJobs { run: team.run(run, None).await?, jobs: team.jobs(run).await? })
}

pub async fn show(run: i64, team: &TeamClient, out: &Output) -> Outcome {
    let answer = with_jobs(run, team).await?;
    let RunWithJobs { run, jobs } = &answer;
    Ok(out.answer(&answer, || {
        let params: Vec<_> =
            run.params.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let facts = [
            ("Logical date", run.logical_date.clone()),
            ("Stale", run.stale_why.clone().unwrap_or_default()),
            ("Parameters", params.join(" ")),
            ("Options", run_options::show(&run.options)),
            ("Version", run.version.to_string()),
            ("Parent run", run.parent.map(|parent| parent.to_string()).unwrap_or_default()),
            ("Pool", run.pool.clone().unwrap_or_default()),
            ("Requested", format!("{} by {}", instant(run.created_at), run.requested_by)),
        ];
        let known = facts.iter().filter(|(_, value)| !value.is_empty());
        let facts: String =
            known.map(|(label, value)| format!("  {label:<14}{}\n", inert(value))).collect();
        format!("{}\n{facts}\n{}", runs::verdict(run), runs::job_table(jobs))
    }))
}
