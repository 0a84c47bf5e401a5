//! `millrace apply`.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use millrace_flow::diagnostic::Diagnostic;
use millrace_formats::declaration;
use millrace_protocol::api::{Applied, Role};

use super::Session;
use crate::failure::{Failure, Outcome};
use crate::input;
use crate::output::{Entry, Output, Table, count};

#[derive(Args)]
pub struct ApplyArgs {
    /// A YAML file that begins with `teams:`
    file: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// Without their source lines, which may hold a secret.
fn mistakes(diagnostics: Vec<Diagnostic>) -> Failure {
    let message =
        format!("the file has {}; nothing was changed", count(diagnostics.len(), "error"));
    Failure { diagnostics, ..Failure::invalid(message) }
}

pub async fn apply(ApplyArgs { file, dry_run }: ApplyArgs, out: &Output) -> Outcome {
    let name = file.display().to_string();
    let bytes = std::fs::read(&file)
        .map_err(|error| Failure::invalid(format!("cannot read {name}: {error}")))?;
    let roles = Vec::from_iter(Role::ALL.iter().map(|role| role.as_str()));
    let period = |what: &str, period: &str| super::retention::period_of(what, period).map(drop);
    let context =
        declaration::Context { roles: &roles, variable: &input::variable, period: &period };
    let read = declaration::read(&name, &bytes, &context).map_err(mistakes)?;
    let body = serde_json::from_value(read.body.clone()).context("cannot read the file")?;
    let applied = Session::find(None)?.client.apply(&body, dry_run).await.map_err(|error| {
        let failure = Failure::from(error);
        if failure.diagnostics.is_empty() {
            return failure;
        }
        let place =
            |it: Diagnostic| Diagnostic { line: read.line_of(&it.file), file: name.clone(), ..it };
        mistakes(failure.diagnostics.into_iter().map(place).collect())
    })?;
    Ok(out.answer(&applied, || show(&applied, dry_run)))
}

fn show(Applied { changes, credentials }: &Applied, dry_run: bool) -> String {
    if changes.is_empty() {
        return "Nothing to change.".into();
    }
    let rows = changes.iter().map(|it| [Entry::of(&it.team), Entry::of(&it.change)]);
    let mut text = Table::new(["TEAM", "CHANGE"], rows).to_string();
    let done = if dry_run { "Would make" } else { "Made" };
    text += &format!("{done} {}.\n", count(changes.len(), "change"));
    if !credentials.is_empty() {
        let rows = credentials.iter().map(|it| {
            [it.team.as_str(), it.kind.as_str(), it.name.as_str(), it.value.expose()].map(Entry::of)
        });
        let table = Table::new(["TEAM", "KIND", "NAME", "VALUE"], rows);
        text += &format!("\nThese are shown only now:\n{table}");
    }
    text
}
