//! How long history is kept: the team's, or as the operator with no team the installation's.

use clap::Subcommand;
use millrace_protocol::api::{Keep, Retained, Retention, RetentionStatus, Sweep, Swept};

use super::Session;
use crate::args;
use crate::failure::Outcome;
use crate::output::{Entry, Output, Table, inert};

#[derive(Subcommand)]
pub enum Command {
    /// Show how long each kind of history is kept
    Show,
    /// Set some periods; the server acts on them after ten minutes
    Set {
        /// Of runs, logs, artifacts, reruns, results, versions or audit: such as 90d, or forever
        #[arg(required = true, value_name = "WHAT=PERIOD", value_parser = period)]
        periods: Vec<(Retained, Keep)>,
        /// Set nothing, and say what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Go back to the installation's periods, or to the defaults
    Unset {
        #[arg(required = true)]
        what: Vec<Retained>,
    },
    /// Remove what is past its period now
    Sweep {
        /// Remove nothing, and say what would go
        #[arg(long)]
        dry_run: bool,
    },
}

fn period(text: &str) -> Result<(Retained, Keep), String> {
    let (what, period) = args::pair(text)?;
    period_of(&what, &period)
}

pub fn period_of(what: &str, period: &str) -> Result<(Retained, Keep), String> {
    Ok((what.parse()?, period.parse()?))
}

pub async fn retention(command: Command, session: Session, out: &Output) -> Outcome {
    let (client, team) = (&session.client, session.chosen_team().await?);
    let team = team.as_ref().map(|team| team.name());
    let sweep = async |dry_run, with| -> Outcome {
        let swept = client.sweep(team, &Sweep { dry_run, with }).await?;
        Ok(out.answer(&swept, || show_swept(&swept, dry_run)))
    };
    let mut status = client.retention(team).await?;
    match command {
        Command::Show => {}
        Command::Sweep { dry_run } => return sweep(dry_run, Retention::default()).await,
        Command::Set { periods, dry_run: true } => {
            return sweep(true, Retention(periods.into_iter().collect())).await;
        }
        Command::Set { periods, dry_run: false } => {
            status.own.0.extend(periods);
            status = client.set_retention(team, &status.own).await?;
            out.note("Removal begins in ten minutes or more, or with `millrace retention sweep`.");
        }
        Command::Unset { what } => {
            status.own.0.retain(|own, _| !what.contains(own));
            status = client.set_retention(team, &status.own).await?;
        }
    }
    Ok(out.answer(&status, || show_status(&status)))
}

fn show_status(RetentionStatus { own, in_force }: &RetentionStatus) -> String {
    let rows = in_force.0.iter().map(|(what, keep)| {
        let origin = if own.0.contains_key(what) { "set here" } else { "default" };
        [Entry::of(what), Entry::of(keep), Entry::of(origin), Entry::of(what.meaning())]
    });
    Table::new(["WHAT", "KEPT", "FROM", "MEANING"], rows).to_string()
}

fn show_swept(swept: &[Swept], is_dry_run: bool) -> String {
    let lines = Vec::from_iter(swept.iter().flat_map(|it| {
        let team = if it.team.is_empty() { "(installation)" } else { &it.team };
        it.lines(is_dry_run).into_iter().map(move |line| inert(&format!("{team}: {line}")))
    }));
    if lines.is_empty() { "Nothing is past its period.".into() } else { lines.join("\n") }
}
