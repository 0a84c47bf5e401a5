//! Starting backfills, following them and steering them.

use std::time::Duration;

use clap::{Args, Subcommand};
use millrace_protocol::api::{Backfill, BackfillAction, BackfillOnly, BackfillState, NewBackfill};
use millrace_protocol::client::TeamClient;

use super::scope::{Scope, scope};
use crate::args::Params;
use crate::failure::{Failure, Outcome, Status};
use crate::output::backfills::{describe, tally, title};
use crate::output::{Entry, Output, runs};
use crate::runtime::Interrupts;
use crate::watch::PATIENCE;

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

#[derive(Subcommand)]
pub enum Backfills {
    /// Run a flow for each of its dates in a range
    Start(StartArgs),
    /// List the team's backfills and those that it was asked to join, the newest first
    List {
        /// How many to list
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Show a backfill's grid of flows and dates
    Show(Target),
    /// Let another team's backfill run this team's flows
    Accept(Target),
    /// Leave this team's flows, and what needs them, out of another team's backfill
    Decline(Target),
    /// Start no further run
    Pause(Target),
    /// Carry on after a pause
    Resume(Target),
    /// Run the failed cells again, and then what they held
    Retry(Target),
    /// Stop its runs, and start no more
    Cancel(Target),
}

#[derive(Args)]
pub struct StartArgs {
    #[arg(value_name = "PROJECT[/FLOW]", value_parser = scope)]
    flow: Scope,
    /// The first logical date
    #[arg(long, value_name = "DATE")]
    start: String,
    /// The last, which is included
    #[arg(long, value_name = "DATE")]
    end: String,
    /// Also run the flows that start on it or wait for it, and theirs in turn
    #[arg(long)]
    downstream: bool,
    /// Which dates: all, missing (those with no run), or failed (those too whose run failed)
    #[arg(long, value_name = "WHICH", default_value = "all")]
    only: BackfillOnly,
    /// How many of its runs may be active at once [default: 4]
    #[arg(long, value_name = "N")]
    max_active_runs: Option<u32>,
    #[command(flatten)]
    params: Params,
    /// Show the grid and its cost, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Show its progress until it ends, and exit with its result
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
}

#[derive(Args)]
pub struct Target {
    id: i64,
    /// Show its progress until it ends, and exit with its result
    #[arg(long)]
    wait: bool,
}

pub async fn backfills(command: Backfills, team: &TeamClient, out: &Output) -> Outcome {
    let (action, Target { id, wait }) = match command {
        Backfills::Start(args) => return start(args, team, out).await,
        Backfills::List { limit } => return list(limit, team, out).await,
        Backfills::Show(target) => (None, target),
        Backfills::Accept(target) => (Some(BackfillAction::Accept), target),
        Backfills::Decline(target) => (Some(BackfillAction::Decline), target),
        Backfills::Pause(target) => (Some(BackfillAction::Pause), target),
        Backfills::Resume(target) => (Some(BackfillAction::Resume), target),
        Backfills::Retry(target) => (Some(BackfillAction::Retry), target),
        Backfills::Cancel(target) => (Some(BackfillAction::Cancel), target),
    };
    let backfill = match action {
        Some(action) => team.steer_backfill(id, action).await?,
        None => team.backfill(id, None).await?,
    };
    let is_cancelled_as_asked = action == Some(BackfillAction::Cancel);
    conclude(backfill, wait, team, out)
        .await
        .map(|status| if is_cancelled_as_asked { Status::Success } else { status })
}

async fn start(args: StartArgs, team: &TeamClient, out: &Output) -> Outcome {
    let StartArgs { flow, start, end, downstream, only, max_active_runs, params, dry_run, wait } =
        args;
    let (project, flow) = flow.one_flow(team).await?;
    let params = params.to_object();
    let request = NewBackfill {
        project,
        flow,
        start,
        end,
        downstream,
        only,
        max_active_runs,
        params,
        dry_run,
    };
    conclude(team.start_backfill(&request).await?, wait, team, out).await
}

async fn conclude(mut backfill: Backfill, wait: bool, team: &TeamClient, out: &Output) -> Outcome {
    if let Some(id) = backfill.id {
        if wait {
            backfill = follow(id, backfill, team, out).await?;
        }
        backfill.cells = team.backfill_cells(id).await?;
    }
    out.answer(&backfill, || describe(&backfill));
    Ok(if wait && backfill.state != BackfillState::Succeeded {
        Status::Failed
    } else {
        Status::Success
    })
}

async fn follow(
    id: i64,
    mut backfill: Backfill,
    team: &TeamClient,
    out: &Output,
) -> Outcome<Backfill> {
    let (mut interrupts, team) = (Interrupts::catch()?, team.with_patience(PATIENCE));
    let mut shown = String::new();
    while !backfill.state.is_final() {
        let progress =
            format!("Backfill {id} is {}: {}\n", backfill.state, tally(&backfill.counts));
        if progress != shown {
            out.print(&progress);
            shown = progress;
        }
        backfill = tokio::select! {
            news = team.backfill(id, Some(BETWEEN_LOOKS)) => news?,
            () = interrupts.next() => {
                return Err(Failure::failed(format!("stopped waiting; it goes on until `millrace backfill cancel {id}`")));
            }
        };
    }
    Ok(backfill)
}

async fn list(limit: usize, team: &TeamClient, out: &Output) -> Outcome {
    let headings = ["BACKFILL", "TEAM", "OF", "STATE", "CELLS"];
    Ok(out.list(&team.backfills(limit).await?, "backfills", headings, |backfill| {
        [
            Entry::maybe(backfill.id),
            Entry::of(&backfill.team),
            Entry::of(title(backfill)),
            runs::state(backfill.state.as_str()),
            Entry::of(tally(&backfill.counts)),
        ]
    }))
}
