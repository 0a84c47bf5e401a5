//! A `frequency`, with its start and zone, as a schedule.

use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use millrace_flow::cron::Cron;
use millrace_flow::el::Time;
use millrace_flow::names::excerpt;
use millrace_flow::time;

use super::reader::Reader;
use super::xml::Element;

/// Each function, with its unit in a step and whether it starts at the next such boundary.
const FUNCTIONS: [(&str, &str, bool); 7] = [
    ("minutes", "m", false),
    ("hours", "h", false),
    ("days", "d", false),
    ("months", "mo", false),
    ("endOfDays", "d", true),
    ("endOfWeeks", "w", true),
    ("endOfMonths", "mo", true),
];

/// The commonest of Java's own names. Its `CST` is not China's.
const SHORT_ZONES: [(&str, &str); 6] = [
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("ECT", "Europe/Paris"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("PST", "America/Los_Angeles"),
];

pub enum Frequency {
    /// A step, and the first time.
    Every(String, Time),
    Cron(String),
}

/// Reads the `frequency` of a coordinator or a dataset that starts at `start`.
pub fn read(reader: &mut Reader, at: &Element, start: Time, zone: &str) -> Option<Frequency> {
    let mut source = at.required_attribute("frequency", reader.report())?.to_owned();
    // A property may hold the function.
    if function_in(&source).is_none() {
        source = reader.fixed(at, &source)?;
    }
    let (count, unit, from_boundary) = match function_in(&source) {
        Some((argument, unit, from_boundary)) => {
            (reader.fixed(at, &format!("${{{argument}}}"))?, unit, from_boundary)
        }
        None if source.contains(char::is_whitespace) => {
            return cron(&source)
                .map(Frequency::Cron)
                .map_err(|cause| reader.error(at, cause))
                .ok();
        }
        None => (source, "m", false),
    };
    let count = count.parse::<u32>().ok().filter(|count| *count > 0).or_else(|| {
        let forms = "minutes above 0, a function such as ${coord:days(1)}, or 5 cron fields";
        reader.error(at, format!("`frequency` cannot be `{}`; it takes {forms}", excerpt(&count)));
        None
    })?;
    let instant =
        if from_boundary { next_boundary(start.instant, unit, zone)? } else { start.instant };
    Some(Frequency::Every(format!("{count}{unit}"), Time { instant, ..start }))
}

fn function_in(source: &str) -> Option<(&str, &'static str, bool)> {
    let inside = source.strip_prefix("${")?.strip_suffix('}')?.trim().strip_prefix("coord:")?;
    let (name, argument) = inside.strip_suffix(')')?.split_once('(')?;
    FUNCTIONS.iter().find(|it| it.0 == name.trim()).map(|it| (argument, it.1, it.2))
}

/// A week starts on Sunday, as in Java's default calendar.
fn next_boundary(start: Timestamp, unit: &str, zone: &str) -> Option<Timestamp> {
    let zone = time::zone(zone).ok()?;
    let day = ZonedDateTime::new(start, zone.clone()).date();
    let next = match unit {
        "d" => day.tomorrow(),
        "w" => day.checked_add((7 - day.weekday().to_sunday_zero_offset()).days()),
        _ => day.last_of_month().tomorrow(),
    };
    zone.to_timestamp(next.ok()?.at(0, 0, 0, 0)).ok()
}

/// Five fields with Quartz's meanings, as an expression of ours.
fn cron(written: &str) -> Result<String, String> {
    let [minute, hour, day, month, weekday] = Vec::from_iter(written.split_whitespace())[..] else {
        return Err(format!("a cron `frequency` has 5 fields, unlike `{}`", excerpt(written)));
    };
    let is_any = |field: &str| field == "*" || field == "?";
    let quartz = |day: &str, weekday: &str| {
        let expression = format!("0 {minute} {hour} {day} {month} {weekday}");
        Cron::parse(&expression, "UTC").map(|_| expression)
    };
    match (is_any(day), is_any(weekday)) {
        (true, true) => quartz("*", "?"),
        (true, false) => quartz("?", weekday),
        (false, true) => quartz(day, "?"),
        // Either may match, which only Unix cron can say.
        (false, false) => {
            quartz("?", weekday)?;
            let weekdays = Vec::from_iter(weekday.split(',').map(unix_weekday)).join(",");
            let day = day.replace('*', "1-31");
            let expression = format!("{minute} {hour} {day} {month} {weekdays}");
            Cron::parse(&expression, "UTC").map(|_| expression)
        }
    }
}

fn unix_weekday(item: &str) -> String {
    let (days, rest) = item.split_at(item.find(['/', '#']).unwrap_or(item.len()));
    let lower = |c: char| c.to_digit(10).and_then(|it| char::from_digit(it.checked_sub(1)?, 10));
    let days = String::from_iter(days.chars().map(|c| lower(c).unwrap_or(c)));
    match days.strip_suffix(['L', 'l']) {
        Some("") => "6".into(),
        Some(day) => format!("L{day}"),
        None if days == "*" => format!("0-6{rest}"),
        None if rest.starts_with('/') && !days.contains('-') => format!("{days}-6{rest}"),
        None => days + rest,
    }
}

/// An IANA name for a zone as Java names it.
pub fn zone_name(written: &str) -> Result<String, String> {
    let written = SHORT_ZONES.iter().find(|it| it.0 == written).map_or(written, |it| it.1);
    let offset = written.strip_prefix("GMT").filter(|it| it.starts_with(['+', '-']));
    let Some(offset) = offset else { return time::zone(written).map(|_| written.into()) };
    let (sign, digits) = offset.split_at(1);
    let digits = digits.replace(':', "");
    let digits =
        if digits.len() <= 2 { format!("{digits:0>2}00") } else { format!("{digits:0>4}") };
    let time = format!("2000-01-01T00:00{sign}{digits}").parse::<Time>();
    zone_at(time.map_err(|_| format!("unknown time zone `{}`", excerpt(written)))?.offset)
}

/// A zone that always has this offset.
pub fn zone_at(offset: Offset) -> Result<String, String> {
    match offset.seconds() {
        0 => Ok("UTC".into()),
        19_800 => Ok("Asia/Kolkata".into()),
        seconds => Some(format!("Etc/GMT{:+}", -seconds / 3600))
            .filter(|name| seconds % 3600 == 0 && time::zone(name).is_ok())
            .ok_or_else(|| format!("no time zone always has the offset {offset}; name a region")),
    }
}
