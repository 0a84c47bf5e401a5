//! One flow file, over what it inherits from `project.yaml`.

use millrace_flow::Flow;
use millrace_flow::dating::{Period, Shift};
use millrace_flow::model::{AfterFailure, MAX_JOBS, Overlap, RunResult};

use super::artifacts;
use super::field::{Field, Fields, merged};
use super::group::{self, Listed};
use super::job::{Declared, Surroundings};
use super::policy::Defaults;
use super::{Budget, Shared, alerts, keys, params, references, schedule, start_on};
use crate::Report;
use crate::catalog::Catalog;
use crate::graph::{self, Vertex};
use crate::places::FlowPlaces;

pub(super) const OVERLAPS: &[(&str, Overlap)] =
    &[("queue", Overlap::Queue), ("skip", Overlap::Skip), ("replace", Overlap::Replace)];

pub(super) fn read<'a>(
    name: &str,
    root: Field<'a>,
    Shared { inherited, calendars }: &Shared<'a>,
    catalog: &mut Catalog<'_>,
    budget: &mut Budget,
    places: &mut FlowPlaces,
    report: &mut Report,
) -> Flow {
    let own = root.fields(&keys::FLOW, report);
    let layers = [inherited, &own];
    let setting = |key| own.get(key).or(inherited.get(key)).and_then(|field| field.set());

    let mut text = |key| Some(setting(key)?.spelling(report)?.to_owned());
    let mut flow = Flow {
        name: name.to_owned(),
        description: text("description"),
        owner: text("owner"),
        runbook: text("runbook"),
        pool: setting("pool").and_then(|field| field.pool(report)),
        timezone: setting("timezone").and_then(|field| field.zone(report)).map(str::to_owned),
        max_active_runs: setting("max_active_runs").and_then(|field| match field.node.text() {
            Some("unlimited") => Some(Flow::UNLIMITED),
            _ => field.integer(1..=u32::MAX, report),
        }),
        notify_early: setting("notify_early").and_then(|f| f.boolean(report)) == Some(true),
        open_params: setting("open_params").and_then(|field| field.boolean(report)) == Some(true),
        priority: setting("priority")
            .and_then(|field| field.integer(i32::MIN..=i32::MAX, report))
            .unwrap_or_default(),
        overlap: setting("overlap").and_then(|f| f.choice(OVERLAPS, report)).unwrap_or_default(),
        after_failure: (setting("after_failure").and_then(|f| f.word(AfterFailure::ALL, report)))
            .unwrap_or_default(),
        result: setting("result").and_then(|f| f.word(RunResult::ALL, report)).unwrap_or_default(),
        max_parallel: setting("max_parallel").and_then(|f| f.integer(1..=u32::MAX, report)),
        isolated: setting("workspace").and_then(|f| f.choice(artifacts::WORKSPACES, report))
            == Some(true),
        calendar: setting("calendar").map(|field| calendars.find(field, report)),
        period: setting("period").and_then(|field| field.word(Period::ALL, report)),
        visible_to: setting("visible_to").map(|f| f.names("team", report)).unwrap_or_default(),
        deadline: setting("deadline").and_then(|field| alerts::deadline(field, report)),
        notify: setting("notify").map(|field| alerts::notify(field, report)).unwrap_or_default(),
        ..Flow::default()
    };
    flow.date_offset = setting("date_offset").and_then(|field| date_offset(field, &flow, report));
    if let Some(calendar) = &flow.calendar {
        // Each flow is stored with its own copy.
        budget.bytes += (calendar.include.len() + calendar.exclude.len()) * "\"2027-01-31\",".len();
    }

    let errors_before = report.error_count();
    let declared = merged(layers.iter().filter_map(|layer| layer.get("params").copied()), report);
    for (name, field) in declared {
        flow.params.insert(name.to_owned(), params::read(field, report));
    }
    let params_are_sound = report.error_count() == errors_before;
    if let Some(field) = setting("schedule") {
        places.schedules = schedule::read_all(field, &mut flow, params_are_sound, report);
    }
    if let Some(field) = setting("start_on") {
        (flow.start_on, places.start_on) =
            start_on::read_all(field, &flow, params_are_sound, report);
    }

    let defaults = Defaults::read(layers, &flow, report);
    let mut surroundings = Surroundings { flow: &flow, defaults: &defaults, catalog };
    let mut jobs = Vec::new();
    for listed in list_jobs(root, &own, report) {
        budget.jobs += 1;
        budget.bytes += defaults.weight;
        if budget.is_spent() {
            return flow;
        }
        places.jobs.insert(listed.full_name(listed.field.key), listed.field.line);
        jobs.push(group::read(&listed, &mut surroundings, report));
    }
    group::link(root.file, &mut jobs, report);
    check_dependencies(root.file, &jobs, report);
    flow.jobs = jobs.into_iter().map(|declared| declared.job).collect();
    if let Some(field) = setting("result")
        && flow.result == RunResult::EndJobs
        && flow.jobs.iter().all(|job| job.ends_run.is_none())
    {
        field.error(report, "every run would fail, as no job has `ends_run`; give it to one");
    }
    artifacts::check_count(&flow, root, report);
    flow
}

fn date_offset(field: Field<'_>, flow: &Flow, report: &mut Report) -> Option<String> {
    let text = field.text(report)?.trim();
    if text == millrace_flow::dating::Dating::PREVIOUS {
        return Some(text.to_owned());
    }
    let shift: Shift = field.accept(text.parse(), report)?;
    if shift.needs_calendar() && flow.calendar.is_none() {
        field.error(report, Shift::NEEDS_CALENDAR);
    }
    Some(text.to_owned())
}

fn list_jobs<'a>(root: Field<'a>, own: &Fields<'a>, report: &mut Report) -> Vec<Listed<'a>> {
    let place = own.get("jobs").copied();
    let mut jobs = Vec::new();
    place.into_iter().for_each(|field| group::list(field, None, &mut jobs, report));
    let place = place.unwrap_or(root);
    if jobs.len() > MAX_JOBS {
        let count = jobs.len();
        place.error(report, format!("a flow may hold {MAX_JOBS} jobs, not {count}; split it"));
        return Vec::new();
    }
    // Another kind of value has been reported as such.
    if jobs.is_empty() && (place.node.is_null() || place.node.entries().is_some()) {
        let example = "jobs: { hello: { run: echo hello } }";
        place.error(report, format!("the flow has no jobs; add one, such as `{example}`"));
    }
    jobs
}

fn check_dependencies(file: &str, jobs: &[Declared<'_>], report: &mut Report) {
    let vertices: Vec<Vertex> = jobs
        .iter()
        .map(|Declared { job, needs, .. }| Vertex {
            name: &job.name,
            file,
            needs: needs.iter().map(|(name, line)| (name.as_str(), *line)).collect(),
        })
        .collect();
    let edges = graph::check(&vertices, report);
    for (declared, needed) in jobs.iter().zip(&edges.needs).filter(|(d, _)| !d.job.finally) {
        let finals = needed.iter().map(|&index| &jobs[index].job).filter(|job| job.finally);
        for last in finals.take(1) {
            let (name, last) = (&declared.job.name, &last.name);
            let lines = declared.needs.iter().filter(|(needed, _)| needed == last);
            let message = format!(
                "`{name}` needs `{last}`, a `finally` job, which runs after all the others; \
                 remove the dependency or give `{name}` `finally: true` too"
            );
            report.error(file, lines.map(|(_, line)| *line).next().unwrap_or(1), message);
        }
    }
    references::check_jobs(jobs, &edges, report);
}
