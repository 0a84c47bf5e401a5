//! Explaining and comparing runs, and acting on many at once.

use clap::Args;
use millrace_flow::RunState;
use millrace_protocol::api::{Blocker, Bulk, BulkAction, BulkResult, Difference, Step};
use millrace_protocol::client::TeamClient;
use serde_json::Value;

use super::runs::Filters;
use crate::failure::{Outcome, Status};
use crate::output::{Entry, Output, Table, count, inert, runs};

const LONGEST_VALUE: usize = 200;

#[derive(Args)]
pub struct DiffArgs {
    run: i64,
    /// The run to compare with
    #[arg(long, value_name = "last-success|RUN", default_value = "last-success")]
    since: String,
}

#[derive(Args)]
pub struct BulkArgs {
    /// cancel, rerun, pause or resume
    action: BulkAction,
    #[command(flatten)]
    filters: Filters,
    /// Rerun every job, also of runs that succeeded
    #[arg(long)]
    from_start: bool,
    /// Do it, instead of listing the runs
    #[arg(long)]
    yes: bool,
}

fn in_words(Step { flow, logical_date, run, job, state, why, .. }: &Step) -> String {
    let place = [
        job.as_ref().map(|job| format!("`{job}` in")),
        run.map(|run| format!("run {run} of")),
        flow.clone(),
        logical_date.as_ref().map(|date| format!("for {date}")),
        state.as_ref().map(|state| format!("({state})")),
    ];
    let place = place.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let parts = [Some(place).filter(|place| !place.is_empty()), why.clone()];
    inert(&parts.into_iter().flatten().collect::<Vec<_>>().join(": "))
}

fn trail(Blocker { through, root }: &Blocker) -> String {
    let steps = through.iter().map(|step| ("Through", Some(in_words(step))));
    let lines = steps.chain([
        ("Blocker", Some(in_words(root))),
        ("Owner", root.owner.as_deref().map(inert)),
        ("Runbook", root.runbook.as_deref().map(inert)),
    ]);
    lines.filter_map(|(label, text)| Some(format!("{label:<9}{}\n", text?))).collect()
}

pub async fn why(run: i64, team: &TeamClient, out: &Output) -> Outcome {
    let why = team.why(run).await?;
    Ok(out.answer(&why, || {
        let stale = why.run.stale_why.as_ref().map(|why| format!("\nIt is stale: {}", inert(why)));
        let verdict = format!("{}{}\n", runs::verdict(&why.run), stale.unwrap_or_default());
        let mut parts = vec![verdict, runs::job_table(&why.jobs)];
        parts.push(runs::timeline(&why.jobs));
        parts.extend(why.blockers.iter().map(trail));
        parts.extend(why.truncated.then(|| "There is more than one answer holds.".into()));
        parts.extend((why.run.state == RunState::Failed).then(|| runs::next_steps(run, &why.jobs)));
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }))
}

fn cell(value: &Value) -> Entry {
    let text = match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    Entry::of(console::truncate_str(&text, LONGEST_VALUE, "…"))
}

pub async fn diff(args: DiffArgs, team: &TeamClient, out: &Output) -> Outcome {
    let diff = team.diff(args.run, &args.since).await?;
    Ok(out.answer(&diff, || {
        let rows = diff.differences.iter().map(|Difference { job, what, before, after }| {
            [Entry::maybe(job.as_ref()), Entry::of(what), cell(before), cell(after)]
        });
        let [before, after] = [&diff.since, &diff.run].map(|run| format!("RUN {}", run.id));
        let mut table = match diff.differences.is_empty() {
            true => "Nothing differs.".into(),
            false => Table::new(["JOB", "WHAT", &before, &after], rows).to_string(),
        };
        if diff.more > 0 {
            table += &format!("… and {}", count(diff.more, "more difference"));
        }
        format!("{}\n{}\n\n{table}", runs::verdict(&diff.since), runs::verdict(&diff.run))
    }))
}

pub async fn bulk(args: BulkArgs, team: &TeamClient, out: &Output) -> Outcome {
    let BulkArgs { action, filters, from_start, yes } = args;
    let done =
        team.bulk(&Bulk { action, filter: filters.into(), from_start, dry_run: !yes }).await?;
    let refused = done.runs.iter().filter(|result| result.refused.is_some()).count();
    let status = out.answer(&done, || {
        let rows = done.runs.iter().map(|BulkResult { run, refused }| {
            [
                Entry::of(run.id),
                Entry::of(format!("{}/{}", run.project, run.flow)),
                runs::state(run.state.as_str()),
                Entry::of(&run.logical_date),
                Entry::maybe(refused.as_ref()),
            ]
        });
        let table = Table::new(["RUN", "FLOW", "STATE", "LOGICAL DATE", "REFUSED"], rows);
        let runs = count(done.runs.len() - refused, "run");
        match (done.runs.is_empty(), yes) {
            (true, _) => format!("No run that matches is in a state to {action}."),
            (false, true) => format!("{table}Done for {runs}; {refused} refused."),
            (false, false) => format!("{table}Nothing was changed. Add --yes to {action} {runs}."),
        }
    });
    Ok(if yes && refused > 0 { Status::Failed } else { status })
}
