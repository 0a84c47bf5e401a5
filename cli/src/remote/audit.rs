//! `millrace audit`.

use std::pin::pin;

use clap::Args;
use futures_util::TryStreamExt;
use millrace_protocol::api::{AuditFilter, ExportFormat};
use millrace_protocol::client::Trail;

use super::Session;
use crate::failure::{Failure, Outcome, Status};
use crate::output::{Entry, Output, instant};

#[derive(Args)]
pub struct AuditArgs {
    /// How many of the newest entries to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Print every entry that matches, as csv or jsonl
    #[arg(long, value_name = "FORMAT", conflicts_with = "limit")]
    export: Option<ExportFormat>,
    /// As the operator, read what concerns no team
    #[arg(long)]
    installation: bool,
    /// Only what this member or token did
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Only an action such as run.start, or a kind such as run
    #[arg(long)]
    action: Option<String>,
    /// Only targets that hold this text
    #[arg(long, value_name = "TEXT")]
    target: Option<String>,
    /// Only refusals
    #[arg(long)]
    refused: bool,
    /// Only requests from this IP address
    #[arg(long, value_name = "ADDRESS")]
    source: Option<String>,
    /// Only what a portal did for this person
    #[arg(long, value_name = "NAME")]
    on_behalf_of: Option<String>,
    /// From this date (UTC) or instant
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// Up to and including this date (UTC) or instant
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
}

pub async fn audit(args: AuditArgs, session: Session, out: &Output) -> Outcome {
    let AuditArgs { actor, action, target, source, on_behalf_of, since, until, .. } = args;
    let refused = args.refused.then_some(true);
    let filter = AuditFilter { actor, action, target, refused, source, on_behalf_of, since, until };
    let team = if args.installation { None } else { Some(session.team().await?) };
    let trail = team.as_ref().map_or_else(|| session.client.audit(&filter), |it| it.audit(&filter));
    if let Some(format) = args.export {
        return export(&trail, format, out).await;
    }
    let headings = ["WHEN", "WHO", "FROM", "ACTION", "TARGET", "REFUSED"];
    Ok(out.list(&trail.newest(args.limit).await?, "entries", headings, |entry| {
        let who = match &entry.on_behalf_of {
            Some(person) => format!("{} for {person}", entry.actor),
            None => entry.actor.clone(),
        };
        let [source, refused] =
            [&entry.source, &entry.refused].map(|text| text.as_deref().unwrap_or_default());
        [&instant(entry.at), &who, source, &entry.action, &entry.target, refused].map(Entry::of)
    }))
}

async fn export(trail: &Trail<'_>, format: ExportFormat, out: &Output) -> Outcome {
    if out.is_json() {
        return Err(Failure::invalid("--export has its own format; leave out --json"));
    }
    let mut pieces = pin!(trail.export(format).await?);
    while !out.is_closed()
        && let Some(piece) = pieces.try_next().await?
    {
        out.print(piece);
    }
    Ok(Status::Success)
}
