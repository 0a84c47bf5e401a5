//! A flow's `schedule`: a cron expression, a map, or a list of either.

use std::collections::HashSet;

use jiff::Timestamp;
use millrace_flow::cron::Cron;
use millrace_flow::model::{Catchup, Schedule};
use millrace_flow::ticks::Ticks;
use millrace_flow::{Flow, Object, params, time};
use sha2::{Digest, Sha256};

use super::field::{Field, Fields};
use super::keys;
use crate::Report;
use crate::places::Place;

const MAX_SCHEDULES: usize = 1_000;
pub(super) const CATCHUPS: &[(&str, Catchup)] =
    &[("all", Catchup::All), ("latest", Catchup::Latest), ("none", Catchup::None)];

/// Also gives a flow without a zone that of its first schedule.
pub(super) fn read_all(
    list: Field<'_>,
    flow: &mut Flow,
    params_are_sound: bool,
    report: &mut Report,
) -> Vec<Place> {
    if list.items().count() > MAX_SCHEDULES {
        list.error(report, format!("a flow may have at most {MAX_SCHEDULES} schedules"));
        return Vec::new();
    }
    let mut schedules: Vec<_> = list
        .items()
        .filter_map(|field| Some((field, read(field, flow, params_are_sound, report)?)))
        .collect();
    let unnamed = schedules.iter().filter(|(_, schedule)| schedule.name.is_empty()).count();
    let mut names = HashSet::new();
    for (field, schedule) in &mut schedules {
        if schedule.name.is_empty() {
            schedule.name = if unnamed == 1 { "default".into() } else { derived_name(schedule) };
        }
        if !names.insert(schedule.name.clone()) {
            let name = &schedule.name;
            field.error(report, format!("schedule `{name}` is repeated; give each its own `name`"));
        }
    }
    let places = schedules.iter().map(|(field, _)| field.place()).collect();
    flow.schedules = schedules.into_iter().map(|(_, schedule)| schedule).collect();

    if let (None, Some(Schedule { timezone, .. })) = (&flow.timezone, flow.schedules.first()) {
        if flow.schedules.iter().any(|other| other.timezone != *timezone) {
            let message = format!(
                "the schedules are in different zones, so `ds` is a date in the first one's, \
                 {timezone}; give the flow a `timezone` to choose"
            );
            report.warning(list.file, list.line, message);
        }
        flow.timezone = Some(timezone.clone());
    }
    places
}

/// Does not depend on the schedule's place in the list, so reordering keeps its history.
fn derived_name(schedule: &Schedule) -> String {
    let mut params = schedule.params.clone();
    params.sort_keys();
    let times = match schedule.cron.as_str() {
        "" => serde_json::json!([schedule.every, schedule.start]),
        cron => cron.into(),
    };
    let identity = serde_json::json!([times, schedule.timezone, params]);
    format!("cron-{}", hex::encode(&Sha256::digest(identity.to_string())[..4]))
}

fn read(
    whole: Field<'_>,
    flow: &Flow,
    params_are_sound: bool,
    report: &mut Report,
) -> Option<Schedule> {
    let fields = match whole.node.text() {
        Some(_) => Fields::from([("cron", whole)]),
        None => whole.fields(&keys::SCHEDULE, report),
    };
    let zone = fields.get("timezone").and_then(|field| field.zone(report));
    let zone = zone.or(flow.timezone.as_deref()).unwrap_or("UTC");
    let name = fields.get("name").and_then(|field| field.name("schedule", report));
    let start = fields.get("start").and_then(|&field| bound(field, zone, report));
    let end = fields.get("end").and_then(|&field| bound(field, zone, report));
    let is_backwards = start.zip(end).is_some_and(|(start, end)| end < start);
    if is_backwards {
        fields["end"].error(report, "`end` is before `start`, so the schedule would never fire");
    }
    let catchup = fields.get("catchup").and_then(|field| field.choice(CATCHUPS, report));
    let params = if params_are_sound { given_params(whole, &fields, flow, report) } else { None };

    let (cron, every, start) = match ["cron", "every", "at"].map(|key| fields.get(key).copied()) {
        [Some(field), None, None] => {
            let cron = field.text(report)?.trim();
            field.accept(Cron::parse(cron, zone), report)?;
            (cron, None, start)
        }
        [None, Some(field), None] => ("", Some(field.text(report)?.trim().to_owned()), start),
        [None, None, Some(field)] if start.is_none() => {
            ("", None, Some(bound(field, zone, report)?))
        }
        _ => {
            let message = "a schedule needs `cron`, such as `cron: \"30 2 * * *\"`, or else \
                           `every` with `start`, or `at` alone";
            whole.error(report, message);
            return None;
        }
    };
    let schedule = Schedule {
        name: name.unwrap_or_default(),
        cron: cron.to_owned(),
        every,
        timezone: zone.to_owned(),
        params: params.unwrap_or_default(),
        start,
        end,
        catchup: catchup.unwrap_or_default(),
    };
    if !is_backwards && let Err(message) = check_fires(&schedule, flow) {
        whole.error(report, message);
    }
    Some(schedule)
}

/// An instant, or a day: its first second for `start` and its last for `end`.
fn bound(field: Field<'_>, zone: &str, report: &mut Report) -> Option<Timestamp> {
    let text = field.text(report)?;
    let zone = time::zone(zone).ok()?;
    let parse = if field.key == "end" { time::parse_last_instant } else { time::parse_instant };
    field.accept(parse(text, &zone), report)
}

/// Whatever today's date is.
fn check_fires(schedule: &Schedule, flow: &Flow) -> Result<(), String> {
    let bare = Ticks::new(schedule, None)?;
    let zone = time::zone(&schedule.timezone)?;
    let since = schedule.start.map_or(Timestamp::UNIX_EPOCH, |_| Timestamp::MIN);
    let never = |cause: String| format!("the schedule would never fire: {cause}");
    if bare.next_after(since).is_none() {
        let bound = |word, at: Option<Timestamp>| {
            at.map(|at| format!(" {word} {}", time::show_instant(at, &zone))).unwrap_or_default()
        };
        let (from, until) = (bound("from", schedule.start), bound("until", schedule.end));
        return Err(never(format!("`{}` has no time{from}{until}", schedule.cron)));
    }
    let Some(calendar) = &flow.calendar else { return Ok(()) };
    let ticks = Ticks::new(schedule, Some(calendar))?;
    let no_day = || format!("none of its times is on a day of calendar `{}`", calendar.name);
    let first = ticks.next_after(since).ok_or_else(|| never(no_day()))?;
    ticks.check_calendar(first).map_err(|cause| never(format!("{}, and {cause}", no_day())))
}

fn given_params(
    whole: Field<'_>,
    fields: &Fields<'_>,
    flow: &Flow,
    report: &mut Report,
) -> Option<Object> {
    let place = fields.get("params").copied();
    let mut given = Object::new();
    for (name, field) in place.map(|field| field.entries(report)).unwrap_or_default() {
        given.insert(name.to_owned(), field.text_or_list(report)?);
    }
    match params::resolve(flow, &given) {
        Ok(mut resolved) => {
            resolved.retain(|name, _| given.contains_key(name));
            Some(resolved)
        }
        Err(messages) => {
            for message in messages {
                place
                    .unwrap_or(whole)
                    .error(report, format!("in the schedule's `params`: {message}"));
            }
            None
        }
    }
}
