//! `millrace run`: one run of a flow on a private installation that ends with it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use millrace_flow::{JobState, names};
use millrace_protocol::api::{Job, NewRun, Run};
use millrace_protocol::client::{RunFilter, TeamClient};

use super::attendant::attend;
use super::dry_run::dry_run;
use super::installation::{self, Installation, Options};
use super::settings::Settings;
use crate::args::{self, Params};
use crate::failure::{Failure, Outcome};
use crate::output::{Output, inert, runs};
use crate::runtime::{self, Interrupts};
use crate::{project, watch};

#[derive(Args, Default)]
pub struct RunArgs {
    /// The project: a folder, a zip or a crontab
    pub path: PathBuf,
    /// Which flow, if the project has several
    #[arg(long)]
    pub flow: Option<String>,
    /// Run only this job, whatever it needs
    #[arg(long = "job", value_name = "JOB")]
    pub jobs: Vec<String>,
    #[command(flatten)]
    pub params: Params,
    #[command(flatten)]
    pub settings: Settings,
    /// Approve this `approval` job without asking
    #[arg(long = "approve", value_name = "JOB")]
    pub approved: Vec<String>,
    /// The logical date, which templates see as `ds` [default: now]
    #[arg(long)]
    pub date: Option<String>,
    /// How many jobs run at once [default: twice the cores, from 4 to 64]
    #[arg(long, value_name = "N", value_parser = args::slots())]
    pub slots: Option<u32>,
    /// Show each job's command, and run nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// `conclude` prints the answer once the run has ended, and returns its jobs.
pub fn run(
    args: RunArgs,
    out: &Output,
    conclude: impl AsyncFnOnce(&TeamClient, Run, &Output) -> Outcome<Vec<Job>>,
) -> Outcome {
    if args.dry_run {
        return runtime::client(dry_run(&args, out));
    }
    installation::host(async {
        let mut interrupts = Interrupts::catch_with_hangup()?;
        let options = Options { port: 0, slots: args.slots, single_run: true };
        let mut local = Installation::start(options).await?;
        let team = local.team.clone();
        let mut workspaces = Vec::new();
        let outcome = async {
            let (project, flow) =
                local.unless_interrupted(&mut interrupts, deploy(&args, &team, out)).await?;
            let (params, date, jobs) =
                (args.params.to_object(), args.date.clone(), args.jobs.clone());
            let run = team
                .start(&project, &flow, &NewRun { params, date, jobs, ..NewRun::default() })
                .await?;
            let following = async {
                tokio::select! {
                    ended = follow_with_children(&team, run, out) => ended,
                    Err(failure) = attend(&team, &args.approved, out) => Err(failure),
                }
            };
            let run = local.cancelling_on_interrupt(&mut interrupts, false, out, following).await?;
            let status = run.state.into();
            let jobs = conclude(&team, run, out).await?;
            let directories: BTreeSet<_> =
                jobs.iter().filter_map(|job| job.directory.as_ref()).collect();
            if jobs.iter().all(|job| job.state != JobState::Failed || job.directory.is_none()) {
                // The many workspaces of an isolated flow are side by side.
                let first = directories.first().map(|path| match directories.len() {
                    1 => path.as_str(),
                    _ => path.rsplit_once('/').map_or(path.as_str(), |(parent, _)| parent),
                });
                first.inspect(|path| out.print(format!("Its files are in {}\n", inert(path))));
            }
            workspaces.extend(directories.into_iter().map(PathBuf::from));
            Ok(status)
        }
        .await;
        if outcome.is_err() {
            // Jobs outlive their agent, and nobody else could stop these.
            let _ =
                local.unless_interrupted(&mut interrupts, installation::end_all_runs(&team)).await;
        }
        local.stop(&workspaces).await;
        outcome
    })
}

/// Shows the run, and then each run that it led to. A child may outlast it, but not this command.
async fn follow_with_children(team: &TeamClient, run: Run, out: &Output) -> Outcome<Run> {
    let run = watch::follow(team, run, Vec::new(), out).await?;
    let mut shown = run.id;
    loop {
        let mut children = team.runs(RunFilter::default(), usize::MAX).await?;
        children.retain(|child| child.id > shown);
        let Some(newest) = children.first() else { return Ok(run) };
        shown = newest.id;
        for child in children.into_iter().rev() {
            out.print("\n");
            let child = watch::follow(team, child, Vec::new(), out).await?;
            out.print(format!("{}\n", runs::verdict(&child)));
        }
    }
}

/// Returns the names of the project and of the flow to run.
async fn deploy(args: &RunArgs, team: &TeamClient, out: &Output) -> Outcome<(String, String)> {
    args.settings.apply(team).await?;
    let deployed = project::deploy(
        team,
        &project::local_name(&args.path),
        &args.path,
        project::Firing::Paused,
        &args.params,
    )
    .await?;
    out.diagnostics(&deployed.diagnostics, Some(&args.path));
    let mut project = deployed.project;
    let main =
        || (project.flows.len() > 1).then(|| project::main_flow(&args.path, &args.params))?;
    let wanted = args.flow.clone().or_else(main);
    let chosen =
        choose_flow(wanted.as_deref(), project.flows.iter().map(String::as_str).collect())?;
    Ok((project.name, project.flows.swap_remove(chosen)))
}

/// The position of the wanted flow, or of the only one.
pub fn choose_flow(wanted: Option<&str>, flows: Vec<&str>) -> Outcome<usize> {
    let listed = || flows.iter().map(|flow| format!("\n  {}", inert(flow))).collect::<String>();
    match (wanted, flows.len()) {
        (_, 0) => {
            Err(Failure::invalid("the project has no flow; a flow is a file named NAME.flow.yaml"))
        }
        (None, 1) => Ok(0),
        (None, _) => Err(Failure::invalid(format!(
            "choose one of the project's flows with --flow:{}",
            listed()
        ))),
        (Some(wanted), _) => flows.iter().position(|flow| *flow == wanted).ok_or_else(|| {
            let hint = names::suggestion(wanted, flows.iter().copied());
            Failure::invalid(format!(
                "the project has no flow `{wanted}`{hint}\nIts flows are:{}",
                listed()
            ))
        }),
    }
}
