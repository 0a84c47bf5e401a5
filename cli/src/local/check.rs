//! `millrace check`: a project's mistakes, its flows and when they fire.

use std::path::PathBuf;

use clap::Args;
use console::style;
use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_flow::model::StartOn;
use millrace_flow::ticks::Ticks;
use millrace_flow::{Flow, Object, names, time};
use millrace_formats::{Bundle, Project, oozie};
use serde::Serialize;

use crate::args::Params;
use crate::failure::{Failure, Outcome, Status};
use crate::output::{Output, count, inert};
use crate::project::BundledTypes;

const FIRE_TIMES: usize = 5;

#[derive(Args)]
pub struct CheckArgs {
    /// The project: a folder, a zip or a crontab
    path: PathBuf,
    #[command(flatten)]
    params: Params,
    /// List the fire times after this instant, instead of after now
    #[arg(long, value_name = "INSTANT")]
    after: Option<String>,
}

#[derive(Serialize)]
struct Checked<'a> {
    flows: IndexMap<&'a str, CheckedFlow<'a>>,
    diagnostics: &'a [Diagnostic],
}

#[derive(Serialize)]
struct CheckedFlow<'a> {
    jobs: IndexMap<&'a str, CheckedJob<'a>>,
    /// Each schedule in words.
    schedules: Vec<String>,
    next: Vec<String>,
    /// Each entry of `start_on` in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    start_on: Vec<String>,
}

#[derive(Serialize)]
struct CheckedJob<'a> {
    #[serde(rename = "type")]
    job_type: &'a str,
    needs: &'a [String],
}

pub fn check(args: CheckArgs, out: &Output) -> Outcome {
    // A date or a local time is read in each schedule's own zone.
    let now = Timestamp::now();
    let after = |zone: &TimeZone| {
        args.after.as_ref().map_or(Ok(now), |text| time::parse_instant(text, zone))
    };
    let today =
        after(&TimeZone::UTC).map_err(|cause| Failure::invalid(format!("--after: {cause}")))?;

    let mut is_oozie = false;
    let mut project = match Bundle::open(&args.path) {
        Ok(mut bundle) => {
            let mut project = BundledTypes::read()?.load(&mut bundle, &args.params);
            is_oozie = oozie::recognises(&mut bundle);
            // A server reads every entry of a zip, and refuses one that is damaged or too large.
            let damage = args.path.is_file().then(|| bundle.digest().err()).flatten();
            let damage = damage.filter(|damage| !project.diagnostics.contains(damage));
            project.diagnostics.extend(damage);
            project
        }
        Err(diagnostic) => Project { diagnostics: vec![diagnostic], ..Project::default() },
    };
    project.diagnostics.extend(millrace_formats::outlook(&project, today));
    project.diagnostics.extend(param_mistakes(&project, &args.params.to_object()));

    let flows = project.flows.iter().map(|flow| (flow.name.as_str(), describe(flow, &after)));
    let checked = Checked { flows: flows.collect(), diagnostics: &project.diagnostics };
    if !out.is_json() {
        out.diagnostics(&project.diagnostics, Some(&args.path));
    }
    out.answer(&checked, || in_words(&checked, is_oozie));
    Ok(if project.has_errors() { Status::Invalid } else { Status::Success })
}

/// Each value must suit every flow that declares its parameter, and some flow must take it.
fn param_mistakes(project: &Project, given: &Object) -> Vec<Diagnostic> {
    let flows = &project.flows;
    let mut messages = Vec::new();
    for (name, value) in given {
        for flow in flows {
            if let Some(Err(cause)) = flow.params.get(name).map(|param| param.accept(value)) {
                messages.push(format!("parameter `{name}` of flow `{}`: {cause}", flow.name));
            }
        }
        let is_taken = flows.iter().any(|flow| flow.open_params || flow.params.contains_key(name));
        if !is_taken && !project.has_errors() {
            let known = flows.iter().flat_map(|flow| flow.params.keys()).map(String::as_str);
            messages.push(format!(
                "no flow has a parameter `{name}`{}",
                names::suggestion(name, known)
            ));
        }
    }
    let mistake = |message| Diagnostic {
        severity: Severity::Error,
        file: "--param".into(),
        line: 1,
        message,
    };
    messages.into_iter().map(mistake).collect()
}

fn describe<'a>(
    flow: &'a Flow,
    after: &dyn Fn(&TimeZone) -> Result<Timestamp, String>,
) -> CheckedFlow<'a> {
    let mut schedules = Vec::new();
    let mut next = Vec::new();
    for schedule in &flow.schedules {
        // The loader has reported any schedule that cannot be read.
        let Ok(ticks) = Ticks::new(schedule, flow.calendar.as_ref()) else { continue };
        let Ok(zone) = time::zone(&schedule.timezone) else { continue };
        let bound = |word, at: Option<Timestamp>| {
            at.map(|at| format!(", {word} {}", time::show_instant(at, &zone))).unwrap_or_default()
        };
        let known = flow.calendar.as_ref().and_then(|calendar| calendar.until);
        let known = known.map(|until| format!(" (which ends on {until})")).unwrap_or_default();
        // An interval's words have its start already.
        let start = schedule.start.filter(|_| !schedule.cron.is_empty());
        schedules.push(
            ticks.in_words() + &known + &bound("from", start) + &bound("until", schedule.end),
        );
        let first = after(&zone).ok().and_then(|after| ticks.next_after(after));
        let coming = std::iter::successors(first, |&tick| ticks.next_after(tick))
            .take_while(|&tick| !ticks.is_past_calendar(tick));
        next.extend(coming.take(FIRE_TIMES).map(|tick| (tick, time::show_instant(tick, &zone))));
    }
    next.sort_by_key(|(tick, _)| *tick);
    next.dedup_by_key(|(tick, _)| *tick);
    let jobs = flow.jobs.iter();
    CheckedFlow {
        jobs: jobs
            .map(|job| (&*job.name, CheckedJob { job_type: job.shown_type(), needs: &job.needs }))
            .collect(),
        schedules,
        start_on: Vec::from_iter(flow.start_on.iter().map(|cause| match cause {
            StartOn::Flow { flow, state, .. } => format!("When a run of {flow} ends as {state}"),
            StartOn::Webhook { name, .. } => format!("When webhook {name} is called"),
        })),
        next: next.into_iter().take(FIRE_TIMES).map(|(_, shown)| shown).collect(),
    }
}

/// An Oozie application often lacks files that are on its cluster, so errors do not hide its flows.
fn in_words(checked: &Checked, is_oozie: bool) -> String {
    let errors =
        checked.diagnostics.iter().filter(|found| found.severity == Severity::Error).count();
    let warnings = count(checked.diagnostics.len() - errors, "warning");
    let errors_in_words = if errors > 0 { count(errors, "error") } else { "No errors".into() };
    let summary = format!("{errors_in_words}, {warnings}.");
    if errors > 0 && !is_oozie {
        return summary;
    }
    let mut text = String::new();
    for (name, flow) in &checked.flows {
        text += &format!("{}: {}\n", style(inert(name)).bold(), count(flow.jobs.len(), "job"));
        for cause in flow.start_on.iter().chain(&flow.schedules) {
            text += &format!("  {}\n", inert(cause));
        }
        text += &match &flow.next[..] {
            [] if flow.schedules.is_empty() && !flow.start_on.is_empty() => String::new(),
            [] if flow.schedules.is_empty() => "  Runs only when it is started\n".into(),
            [] => "  Never fires again\n".into(),
            next => format!("  Next: {}\n", next.join("\n        ")),
        };
    }
    text + &summary
}
