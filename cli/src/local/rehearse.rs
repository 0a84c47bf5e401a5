//! `millrace rehearse`: what a range of dates would be like, with nothing run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use console::style;
use jiff::SignedDuration;
use millrace_control_plane::rehearsal::{self, Assumptions, Rehearsal};
use millrace_flow::{RunState, time};
use millrace_formats::Bundle;

use crate::args::{self, Pair};
use crate::failure::{Failure, Outcome};
use crate::output::{Entry, Output, Table, count, inert};
use crate::project::{self, BundledTypes};

const ROWS_SHOWN: usize = 15;
const USUAL_DURATION: SignedDuration = SignedDuration::from_mins(1);
const USUAL_SLOTS: u32 = 16;

/// A value for one thing, or with no name for all the others.
type Setting<T> = (Option<String>, T);

#[derive(Args)]
pub struct RehearseArgs {
    /// The project: a folder or a zip
    path: PathBuf,
    /// The first day on which schedules fire
    #[arg(long, value_name = "DATE")]
    start: String,
    /// The last, which is included
    #[arg(long, value_name = "DATE")]
    end: String,
    /// How long every job takes, or each of one flow, or one job [default: 1m]
    #[arg(long = "duration", value_name = "[FLOW[/JOB]=]TIME", value_parser = |text: &str| setting(text, time::parse_duration))]
    durations: Vec<Setting<SignedDuration>>,
    /// The slots of every pool, or of one [default: 16]
    #[arg(long, value_name = "[POOL=]N", value_parser = |text: &str| setting(text, size))]
    slots: Vec<Setting<u32>>,
    /// The size of a named limit [default: none]
    #[arg(long = "limit", value_name = "NAME=N", value_parser = args::limit)]
    limits: Vec<(String, u32)>,
    /// A value for `vars.NAME`
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = args::pair)]
    vars: Vec<Pair>,
}

fn setting<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<Setting<T>, String> {
    let (name, value) =
        text.rsplit_once('=').map_or((None, text), |(name, value)| (Some(name.into()), value));
    Ok((name, parse(value)?))
}

fn size(text: &str) -> Result<u32, String> {
    text.parse()
        .ok()
        .filter(|size| *size > 0)
        .ok_or_else(|| format!("`{text}` is not a whole number above 0"))
}

fn usual_and_named<T: Copy>(settings: &[Setting<T>], usual: T) -> (T, BTreeMap<String, T>) {
    let usual =
        settings.iter().rfind(|(name, _)| name.is_none()).map_or(usual, |(_, value)| *value);
    (usual, settings.iter().filter_map(|(name, value)| Some((name.clone()?, *value))).collect())
}

pub fn rehearse(args: RehearseArgs, out: &Output) -> Outcome {
    let loaded = BundledTypes::read()?.load(&mut Bundle::open(&args.path)?, &Default::default());
    if loaded.has_errors() {
        return Err(Failure::mistakes(loaded.diagnostics).in_project(&args.path));
    }
    let (duration, durations) = usual_and_named(&args.durations, USUAL_DURATION);
    let (slots, pool_slots) = usual_and_named(&args.slots, USUAL_SLOTS);
    let assumed = Assumptions {
        start: args.start,
        end: args.end,
        duration,
        durations,
        slots,
        pool_slots,
        limits: args.limits.into_iter().collect(),
        vars: args.vars.into_iter().collect(),
    };
    let played = rehearsal::rehearse(&project::local_name(&args.path), loaded.flows, &assumed)
        .map_err(Failure::invalid)?;
    Ok(out.answer(&played, || in_words(&played)))
}

fn seconds(seconds: i64) -> String {
    time::show_duration(SignedDuration::from_secs(seconds))
}

fn section<T, const N: usize>(
    title: &str,
    items: &[T],
    headings: [&str; N],
    row: impl Fn(&T) -> [Entry; N],
) -> String {
    if items.is_empty() {
        return String::new();
    }
    let more = match items.len().saturating_sub(ROWS_SHOWN) {
        0 => String::new(),
        more => format!("and {more} more, which --json lists\n"),
    };
    format!(
        "\n{}\n{}{more}",
        style(title).bold(),
        Table::new(headings, items.iter().take(ROWS_SHOWN).map(row))
    )
}

fn in_words(played: &Rehearsal) -> String {
    let headings = ["FLOW", "FIRES", "SUCCEEDED", "MISSED TICKS", "MISSED DEADLINES", "LONGEST"];
    let flows = played.flows.iter().map(|(name, flow)| {
        let [fires, succeeded, ticks, deadlines] =
            [flow.fires, flow.succeeded, flow.missed_ticks, flow.missed_deadlines].map(Entry::of);
        [
            Entry::of(name),
            fires,
            succeeded,
            ticks,
            deadlines,
            Entry::maybe(flow.longest_seconds.map(seconds)),
        ]
    });
    let mut text = Table::new(headings, flows).to_string();
    text +=
        &section("Fires", &played.runs, ["RUN", "FLOW", "LOGICAL DATE", "DUE", "ENDED"], |run| {
            let ended = Entry::maybe(run.ended_at.as_ref());
            [
                Entry::of(run.id),
                Entry::of(&run.flow),
                Entry::of(&run.logical_date),
                Entry::of(&run.due_at),
                ended,
            ]
        });
    let unhappy: Vec<_> =
        played.runs.iter().filter(|run| run.state != RunState::Succeeded).collect();
    text +=
        &section("Runs that did not succeed", &unhappy, ["FLOW", "DUE", "STATE", "WHY"], |run| {
            [
                Entry::of(&run.flow),
                Entry::of(&run.due_at),
                Entry::of(run.state),
                Entry::maybe(run.reason.as_ref()),
            ]
        });
    text += &section("Missed ticks", &played.missed_ticks, ["FLOW", "TICK", "WHY"], |tick| {
        [&tick.flow, &tick.at, &tick.reason].map(Entry::of)
    });
    text +=
        &section("Queueing", &played.queueing, ["FLOW", "JOB", "TIMES", "LONGEST", "ON"], |held| {
            let longest = Entry::of(seconds(held.longest_seconds));
            [
                Entry::of(&held.flow),
                Entry::maybe(held.job.as_ref()),
                Entry::of(held.times),
                longest,
                Entry::of(&held.on),
            ]
        });
    text += &section(
        "Missed deadlines",
        &played.missed_deadlines,
        ["FLOW", "JOB", "DEADLINE", "DONE"],
        |late| {
            let done = Entry::of(late.done_at.as_deref().unwrap_or("never"));
            [
                Entry::of(&late.flow),
                Entry::maybe(late.job.as_ref()),
                Entry::of(&late.deadline),
                done,
            ]
        },
    );
    text += &format!("\n{}\n", style("Assumed").bold());
    text.extend(played.assumptions.iter().map(|note| inert(note) + "\n"));
    let (ticks, deadlines) = (played.missed_ticks.len(), played.missed_deadlines.len());
    text + &format!(
        "\n{}, {}, {}. Nothing was run.",
        count(played.runs.len(), "fire"),
        count(ticks, "missed tick"),
        count(deadlines, "missed deadline")
    )
}
