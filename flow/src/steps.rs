//! Times that are counted from an anchor: the anchor itself, and every so long after it.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::names::excerpt;
use crate::time::{show_instant, split_while};

const DAY: i64 = 86_400;
/// Each with its name and its average length in seconds.
const UNITS: [(&str, &str, i64); 7] = [
    ("s", "second", 1),
    ("m", "minute", 60),
    ("h", "hour", 3600),
    ("d", "day", DAY),
    ("w", "week", 7 * DAY),
    ("mo", "month", 2_629_746),
    ("y", "year", 31_556_952),
];

/// Such as `15m` or `1mo`. Up to hours it is elapsed time; from days on the local time stays.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Step {
    pub count: u32,
    /// `second`, `minute` and so on.
    pub unit: &'static str,
    unit_seconds: i64,
}

impl std::str::FromStr for Step {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (count, unit) = split_while(text.trim(), |c| c.is_ascii_digit());
        let count = count.parse().ok().filter(|count| *count > 0);
        let unit = UNITS.iter().find(|(short, ..)| *short == unit.trim());
        let (count, &(_, unit, unit_seconds)) = count.zip(unit).ok_or_else(|| {
            format!(
                "`{}` is not a step: write a whole number of s, m, h, d, w, mo or y, as in `15m`",
                excerpt(text)
            )
        })?;
        Ok(Self { count, unit, unit_seconds })
    }
}

impl Step {
    pub fn average_seconds(self) -> i64 {
        i64::from(self.count) * self.unit_seconds
    }

    fn times(self, steps: i64) -> Option<Span> {
        let (span, units) = (Span::new(), steps.checked_mul(self.count.into())?);
        let span = match self.unit {
            "year" => span.try_years(units),
            "month" => span.try_months(units),
            "week" => span.try_weeks(units),
            "day" => span.try_days(units),
            _ => span.try_seconds(units.checked_mul(self.unit_seconds)?),
        };
        span.ok()
    }
}

#[derive(Debug, Clone)]
pub struct Steps {
    anchor: ZonedDateTime,
    /// Without one, the anchor is the only time.
    step: Option<Step>,
}

impl Steps {
    /// Times are whole seconds, so the anchor is rounded up to one.
    pub fn new(anchor: Timestamp, step: Option<Step>, zone: TimeZone) -> Self {
        let whole = anchor.as_second() + i64::from(anchor.subsec_nanosecond() > 0);
        let anchor = Timestamp::from_second(whole).unwrap_or(anchor);
        Self { anchor: ZonedDateTime::new(anchor, zone), step }
    }

    /// Always from the anchor, so that a short month or a clock change moves no later time.
    pub fn nth(&self, steps: i64) -> Option<Timestamp> {
        match steps {
            0 => Some(self.anchor.timestamp()),
            _ => Some(self.anchor.checked_add(self.step?.times(steps)?).ok()?.timestamp()),
        }
    }

    /// How many of the times are at or before `instant`.
    pub fn count_until(&self, instant: Timestamp) -> i64 {
        let has_come = |steps| self.nth(steps).is_some_and(|time| time <= instant);
        let elapsed = (instant.as_second() - self.anchor.timestamp().as_second()).max(0);
        let mut count = self.step.map_or(0, |step| elapsed / step.average_seconds());
        while count > 0 && !has_come(count - 1) {
            count -= 1;
        }
        while has_come(count) {
            count += 1;
        }
        count
    }

    pub fn next_after(&self, instant: Timestamp) -> Option<Timestamp> {
        self.nth(self.count_until(instant))
    }

    pub fn last_until(&self, instant: Timestamp) -> Option<Timestamp> {
        Some(self.count_until(instant)).filter(|count| *count > 0).and_then(|it| self.nth(it - 1))
    }

    pub fn in_words(&self) -> String {
        let anchor = show_instant(self.anchor.timestamp(), self.zone());
        let zone = self.zone().iana_name().unwrap_or("UTC");
        match self.step {
            None => format!("Once, at {anchor}"),
            Some(Step { count: 1, unit, .. }) => format!("Every {unit} from {anchor} ({zone})"),
            Some(Step { count, unit, .. }) => {
                format!("Every {count} {unit}s from {anchor} ({zone})")
            }
        }
    }

    pub(crate) fn zone(&self) -> &TimeZone {
        self.anchor.time_zone()
    }

    pub(crate) fn is_at_most_daily(&self) -> bool {
        self.step.is_none_or(|step| step.average_seconds() >= DAY)
    }
}
