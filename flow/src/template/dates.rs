//! The date filters. They take and give text, a date or an RFC 3339 instant, in the flow's zone.

use jiff::fmt::strtime;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use minijinja::{Error, State};

use super::scope;
use super::values::invalid;
use crate::cron::Cron;
use crate::dating::shift::OUT_OF_RANGE;
use crate::dating::{Period, Shift};
use crate::names::excerpt;
use crate::render::References;
use crate::time::{is_date, just_before, parse_instant, show_instant};

const FUEL_A_TICK: u64 = 500;

/// Finds a bad literal argument of a date filter before anything runs.
pub(super) fn check_argument(filter: &str, argument: &str) -> Result<(), String> {
    match filter {
        "add" => argument.parse::<Shift>().map(drop),
        "start_of" | "end_of" => period(argument).map(drop),
        "date" => formatted(&ZonedDateTime::default(), argument).map(drop),
        _ => Ok(()),
    }
}

/// Records whether a filter counts the calendar's days, given its first argument if that is literal.
pub(super) fn note_calendar(filter: &str, argument: Option<&str>, references: &mut References) {
    match (filter, argument) {
        ("add", Some(by)) if by.parse().is_ok_and(Shift::needs_calendar) => {
            (references.calendar, references.needs_calendar) = (true, true);
        }
        ("add", None) | ("map", Some("add")) => references.calendar = true,
        _ => {}
    }
}

pub(super) fn add(state: &State, value: &str, by: &str) -> Result<String, Error> {
    let by: Shift = by.parse().map_err(invalid)?;
    let (moment, calendar) = (read(state, value)?, scope::calendar(state));
    let moved = by.apply(&moment, calendar.as_deref()).map_err(invalid)?;
    if by.needs_calendar() {
        // Each day between was looked at.
        state.consume_fuel(
            moved.date().duration_since(moment.date()).as_hours().unsigned_abs() / 24,
        )?;
    }
    written(value, matches!(by, Shift::Elapsed(hours) if !hours.is_zero()), Some(moved))
}

pub(super) fn start_of(state: &State, value: &str, name: &str) -> Result<String, Error> {
    let period = period(name).map_err(invalid)?;
    written(value, period == Period::Hour, period.start(&read(state, value)?).ok())
}

/// The period's last day for a date, and its last second for an instant.
pub(super) fn end_of(state: &State, value: &str, name: &str) -> Result<String, Error> {
    let period = period(name).map_err(invalid)?;
    let last = period.end(&read(state, value)?).and_then(|end| end.checked_sub(1.second()));
    written(value, period == Period::Hour, last.ok())
}

/// Counts from the last time at or before `value` at which a cron expression fires.
pub(super) fn tick(
    state: &State,
    value: &str,
    count: i8,
    cron: &str,
    zone: Option<&str>,
) -> Result<String, Error> {
    state.consume_fuel(FUEL_A_TICK * (1 + u64::from(count.unsigned_abs())) + cron.len() as u64)?;
    let moment = read(state, value)?;
    let zone = zone.or(moment.time_zone().iana_name()).unwrap_or("UTC");
    let cron = Cron::parse(cron, zone).map_err(invalid)?;
    let step = |tick: &Timestamp| match count {
        0.. => cron.next_after(*tick),
        _ => cron.last_until(just_before(*tick)),
    };
    let mut ticks = std::iter::successors(cron.last_until(moment.timestamp()), step);
    let tick = ticks.nth(count.unsigned_abs().into());
    written(value, true, tick.map(|it| ZonedDateTime::new(it, moment.time_zone().clone())))
}

pub(super) fn format(state: &State, value: &str, format: Option<&str>) -> Result<String, Error> {
    let format = format.unwrap_or("%Y-%m-%d");
    // A directive of five bytes can be padded to 255.
    state.consume_fuel(format.len() as u64)?;
    formatted(&read(state, value)?, format).map_err(invalid)
}

fn formatted(moment: &ZonedDateTime, format: &str) -> Result<String, String> {
    strtime::format(format, moment)
        .map_err(|error| format!("`{}` is not a date format: {error}", excerpt(format)))
}

fn read(state: &State, value: &str) -> Result<ZonedDateTime, Error> {
    let zone = scope::zone(state).map_err(invalid)?;
    Ok(ZonedDateTime::new(parse_instant(value, &zone).map_err(invalid)?, zone))
}

/// A date stays a date unless the change `needs_time`.
fn written(value: &str, needs_time: bool, changed: Option<ZonedDateTime>) -> Result<String, Error> {
    let changed =
        changed.filter(|moment| moment.year() > 0).ok_or_else(|| invalid(OUT_OF_RANGE))?;
    if needs_time || !is_date(value) {
        Ok(show_instant(changed.timestamp(), changed.time_zone()))
    } else {
        Ok(changed.date().to_string())
    }
}

fn period(text: &str) -> Result<Period, String> {
    excerpt(text).parse()
}
