//! A move such as `-1d`, for `date_offset` and the `add` filter.

use std::str::FromStr;

use jiff::civil::Date;
use jiff::{SignedDuration, Span, ZonedDateTime};

use crate::calendar::Calendar;
use crate::names::excerpt;
use crate::time::split_while;

/// They are counted one by one.
const MOST_CALENDAR_DAYS: u64 = 1_000;
pub(crate) const OUT_OF_RANGE: &str = "the resulting date is out of range";

#[derive(Debug, Clone, Copy)]
pub enum Shift {
    Elapsed(SignedDuration),
    /// Days, weeks, months or years. The local time stays.
    Civil(Span),
    /// Days of the flow's calendar. The local time stays.
    CalendarDays(i64),
}

impl FromStr for Shift {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |advice: &str| format!("cannot add `{}`: {advice}", excerpt(text));
        let malformed = || refuse("write a whole number of s, h, d, bd, w, mo or y, as in `-1d`");
        let (count, unit) = split_while(text.trim(), |c| !c.is_alphabetic());
        let count: i64 = count.trim().parse().map_err(|_| malformed())?;
        let shift = match unit {
            "s" => Span::new()
                .try_seconds(count)
                .map(|_| Self::Elapsed(SignedDuration::from_secs(count))),
            "h" => Span::new()
                .try_hours(count)
                .map(|_| Self::Elapsed(SignedDuration::from_hours(count))),
            "d" => Span::new().try_days(count).map(Self::Civil),
            "w" => Span::new().try_weeks(count).map(Self::Civil),
            "mo" => Span::new().try_months(count).map(Self::Civil),
            "y" => Span::new().try_years(count).map(Self::Civil),
            "bd" if count.unsigned_abs() <= MOST_CALENDAR_DAYS => Ok(Self::CalendarDays(count)),
            "bd" => return Err(refuse(&format!("the most is {MOST_CALENDAR_DAYS}bd"))),
            _ => return Err(malformed()),
        };
        shift.map_err(|_| refuse("it is out of range"))
    }
}

impl Shift {
    pub const NEEDS_CALENDAR: &str =
        "`bd` counts the days of the flow's `calendar`, and it has none";

    pub fn needs_calendar(self) -> bool {
        matches!(self, Self::CalendarDays(_))
    }

    /// Refuses to count days that the calendar does not know.
    pub(crate) fn apply(
        self,
        moment: &ZonedDateTime,
        calendar: Option<&Calendar>,
    ) -> Result<ZonedDateTime, String> {
        let moved = self.estimate(moment, calendar);
        if let Self::CalendarDays(count) = self {
            let calendar = calendar.ok_or(Self::NEEDS_CALENDAR)?;
            let Some(moved) = &moved else {
                let (name, day) = (&calendar.name, moment.date());
                return Err(format!("calendar `{name}` has no day that is {count}bd from {day}"));
            };
            let last_counted = if count < 0 { moment.date().yesterday().ok() } else { None };
            calendar.check_knows(last_counted.unwrap_or(moved.date()))?;
        }
        moved.ok_or_else(|| OUT_OF_RANGE.to_owned())
    }

    /// As [`Self::apply`], going by the calendar's weekdays past its end.
    pub(super) fn estimate(
        self,
        moment: &ZonedDateTime,
        calendar: Option<&Calendar>,
    ) -> Option<ZonedDateTime> {
        match self {
            Self::Elapsed(duration) => moment.checked_add(duration).ok(),
            Self::Civil(span) => moment.checked_add(span).ok(),
            Self::CalendarDays(_) => {
                let day = self.moved_day(moment.date(), calendar)?;
                moment.time_zone().to_zoned_datetime(day.to_datetime(moment.time())).ok()
            }
        }
    }

    /// Where a whole day goes, which is nowhere for elapsed time.
    pub(super) fn moved_day(self, day: Date, calendar: Option<&Calendar>) -> Option<Date> {
        match self {
            Self::Elapsed(_) => None,
            Self::Civil(span) => day.checked_add(span).ok(),
            Self::CalendarDays(count) => calendar?.count_from(day, count),
        }
    }

    pub(super) fn goes_back(self) -> bool {
        match self {
            Self::Elapsed(duration) => duration.is_negative(),
            Self::Civil(span) => span.is_negative(),
            Self::CalendarDays(count) => count < 0,
        }
    }
}
