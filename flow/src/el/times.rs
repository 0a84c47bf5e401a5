//! Times as coordinators write them, and the functions of them.

use std::fmt;
use std::str::FromStr;

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp, ZonedDateTime};
use serde_json::Value;

use super::{Answer, text_of, whole};
use crate::dating::Period;
use crate::dating::shift::OUT_OF_RANGE;
use crate::names::excerpt;
use crate::properties::dates::{self, Library};
use crate::time::zone;

/// An instant with the offset that it was written in, which is its server's processing zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Time {
    pub instant: Timestamp,
    pub offset: Offset,
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = |text: &str| {
            let (local, offset) = text.split_at(text.rfind(['Z', '+', '-']).filter(|at| *at > 10)?);
            let seconds = match offset.replace(':', "").parse::<i32>() {
                Ok(digits) if offset.len() >= 5 => digits / 100 * 3600 + digits % 100 * 60,
                _ if offset == "Z" => 0,
                _ => return None,
            };
            let offset = Offset::from_seconds(seconds).ok()?;
            // Java reads the end of a day as 24:00.
            let local = match local.strip_suffix("T24:00") {
                Some(day) => day.parse::<DateTime>().ok()?.tomorrow().ok()?,
                // It also reads numbers that lack their leading zero.
                None => {
                    local.parse().or_else(|_| DateTime::strptime("%Y-%m-%dT%H:%M", local)).ok()?
                }
            };
            Some(Self { instant: offset.to_timestamp(local).ok()?, offset })
        };
        read(text.trim()).ok_or_else(|| {
            format!(
                "`{}` is not a time such as 2027-01-31T02:30Z or 2027-01-31T10:30+0800",
                excerpt(text)
            )
        })
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout =
            if self.offset == Offset::UTC { "%Y-%m-%dT%H:%MZ" } else { "%Y-%m-%dT%H:%M%z" };
        write!(f, "{}", self.local().strftime(layout))
    }
}

impl Time {
    pub(super) fn of(value: &Value) -> Result<Self, String> {
        text_of(value).parse()
    }

    pub(super) fn local(self) -> ZonedDateTime {
        self.within(TimeZone::fixed(self.offset))
    }

    fn within(self, zone: TimeZone) -> ZonedDateTime {
        ZonedDateTime::new(self.instant, zone)
    }

    fn moved(self, count: &Value, unit: &str, zone: TimeZone) -> Result<Self, String> {
        let (span, count) = (Span::new(), whole(count)?);
        let span = match unit {
            "MINUTE" => span.try_minutes(count),
            "HOUR" => span.try_hours(count),
            "DAY" => span.try_days(count),
            "WEEK" => span.try_weeks(count),
            "MONTH" => span.try_months(count),
            "YEAR" => span.try_years(count),
            _ => Err(format!("`{}` is not MINUTE, HOUR, DAY, WEEK, MONTH or YEAR", excerpt(unit)))?,
        };
        let moved = span.and_then(|span| self.within(zone).checked_add(span));
        Ok(Self { instant: moved.map_err(|_| OUT_OF_RANGE)?.timestamp(), ..self })
    }

    fn seconds_ahead(self, name: &Value) -> Result<i32, String> {
        Ok(zone(&text_of(name))?.to_offset(self.instant).seconds())
    }
}

pub(super) fn apply(name: &str, arguments: &[Value]) -> Option<Answer> {
    let (first, rest) = arguments.split_first()?;
    let answer = |of: &dyn Fn(Time) -> Answer| {
        Some(of(match Time::of(first) {
            Ok(time) => time,
            Err(cause) => return Some(Err(cause)),
        }))
    };
    let shown = |time: Time| Value::from(time.to_string());
    match (name, rest) {
        ("time", [like]) => {
            answer(&|time| Ok(shown(Time { offset: Time::of(like)?.offset, ..time })))
        }
        ("formatTime", [pattern]) => answer(&|time| {
            dates::format(&time.local(), &text_of(pattern), Library::Java).map(Value::from)
        }),
        ("epochTime", [in_millis]) => answer(&|time| {
            let unit = if text_of(in_millis).eq_ignore_ascii_case("true") { 1 } else { 1000 };
            Ok((time.instant.as_millisecond() / unit).to_string().into())
        }),
        ("dateOffset", [count, unit]) => answer(&|time| {
            time.moved(count, &text_of(unit), TimeZone::fixed(time.offset)).map(shown)
        }),
        ("dateOffset", [count, unit, name]) => {
            answer(&|time| time.moved(count, &text_of(unit), zone(&text_of(name))?).map(shown))
        }
        ("dateTzOffset", [name]) => answer(&|time| {
            let ahead = time.seconds_ahead(name)? - time.offset.seconds();
            time.moved(&(ahead / 60).into(), "MINUTE", TimeZone::UTC).map(shown)
        }),
        ("tzOffset", [datasets, own]) => answer(&|time| {
            Ok(((time.seconds_ahead(datasets)? - time.seconds_ahead(own)?) / 60).into())
        }),
        ("hoursInDay", [count, name]) => answer(&|time| {
            let zone = zone(&text_of(name))?;
            let day = Period::Day.around(time.moved(count, "DAY", zone.clone())?.instant, &zone);
            Ok(day.end.duration_since(day.start).as_hours().into())
        }),
        ("daysInMonth", [count, name]) => answer(&|time| {
            let zone = zone(&text_of(name))?;
            Ok(time.moved(count, "MONTH", zone.clone())?.within(zone).days_in_month().into())
        }),
        _ => None,
    }
}
