//! Which logical date a run gets, and which dates of a flow are due.
//!
//! A *slot* is the stretch of logical dates that count as one date of a flow: its `period` if it
//! has one, else the day if it fires at most once that day, else the single instant.

mod due;
mod period;
pub(crate) mod shift;

use std::ops::Range;
use std::sync::Arc;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

pub use self::period::Period;
pub use self::shift::Shift;
use crate::Flow;
use crate::calendar::Calendar;
use crate::model::Schedule;
use crate::ticks::Ticks;
use crate::time::{self, day_start, just_before, moved};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deadline {
    /// The first such time of day after the run is due.
    At(Time),
    After(SignedDuration),
}

impl Deadline {
    pub fn for_run_due(self, due_at: Timestamp, zone: &TimeZone) -> Timestamp {
        match self {
            Self::After(duration) => moved(due_at, duration),
            Self::At(time) => std::iter::successors(Some(zone.to_datetime(due_at).date()), |day| {
                day.tomorrow().ok()
            })
            .filter_map(|day| zone.to_timestamp(day.to_datetime(time)).ok())
            .find(|deadline| *deadline > due_at)
            .unwrap_or(Timestamp::MAX),
        }
    }
}

/// A flow's rules for dates. Cheap to build.
#[derive(Debug, Clone)]
pub struct Dating {
    zone: TimeZone,
    period: Option<Period>,
    offset: Option<Shift>,
    /// With [`Self::PREVIOUS`], the schedules whose runs are dated one tick back.
    lagging: Vec<Ticks>,
    calendar: Option<Arc<Calendar>>,
}

/// One date that a flow should have a run for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Due {
    pub logical_date: Timestamp,
    pub slot: Range<Timestamp>,
    /// The position of its schedule among those given, and its first tick for this slot.
    pub tick: Option<(usize, Timestamp)>,
}

impl Dating {
    /// As `date_offset`, it dates each tick of the flow's own schedules by the tick before.
    pub const PREVIOUS: &str = "previous";

    pub fn new(flow: &Flow) -> Result<Self, String> {
        let lags = flow.date_offset.as_deref() == Some(Self::PREVIOUS);
        let lagging = flow.schedules.iter().filter(|_| lags);
        let lagging = lagging.map(|it| Ticks::new(it, flow.calendar.as_ref()));
        let lagging = lagging.collect::<Result<_, _>>()?;
        let offset = flow.date_offset.as_deref().filter(|_| !lags);
        let offset: Option<Shift> = offset.map(str::parse).transpose()?;
        if offset.is_some_and(Shift::needs_calendar) && flow.calendar.is_none() {
            return Err(Shift::NEEDS_CALENDAR.to_owned());
        }
        let zone = time::zone(flow.timezone.as_deref().unwrap_or("UTC"))?;
        Ok(Self { zone, period: flow.period, offset, lagging, calendar: flow.calendar.clone() })
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// The logical date of a run that is due at this instant: offset, then rounded to the period.
    /// It is only an estimate where [`Self::checked_logical_date`] fails.
    pub fn logical_date(&self, due_at: Timestamp) -> Timestamp {
        let shifted = self
            .offset
            .and_then(|offset| offset.estimate(&self.moment(due_at), self.calendar.as_deref()));
        let previous = || self.lagging.iter().find_map(|ticks| ticks.before(due_at));
        self.rounded(shifted.map(|moment| moment.timestamp()).or_else(previous).unwrap_or(due_at))
    }

    /// As [`Self::logical_date`], but an error if the offset counts days past the calendar's end.
    pub fn checked_logical_date(&self, due_at: Timestamp) -> Result<Timestamp, String> {
        let Some(offset) = self.offset else { return Ok(self.logical_date(due_at)) };
        let shifted = offset.apply(&self.moment(due_at), self.calendar.as_deref());
        Ok(self.rounded(shifted.map_err(|cause| format!("`date_offset`: {cause}"))?.timestamp()))
    }

    /// The logical date of a run that was given this one: only rounded.
    pub fn rounded(&self, given: Timestamp) -> Timestamp {
        self.period.map_or(given, |period| period.around(given, &self.zone).start)
    }

    /// The logical dates of this flow that a run of `other` at `logical_date` builds on: the
    /// other's period (or day), widened to this flow's period where that is longer. Whole days are
    /// matched by their dates when this flow fires at most daily, whatever the two zones.
    pub fn window_for(
        &self,
        schedules: &[Schedule],
        other: &Dating,
        logical_date: Timestamp,
    ) -> Range<Timestamp> {
        let is_daily =
            |it: &Schedule| Ticks::new(it, None).is_ok_and(|ticks| ticks.is_at_most_daily());
        let own = self.period.unwrap_or_else(|| {
            if schedules.iter().all(is_daily) { Period::Day } else { Period::Hour }
        });
        let theirs = other.period_or_day();
        let mut window = theirs.around(logical_date, &other.zone);
        if own.min(theirs) >= Period::Day {
            let same_date = |edge| day_start(other.day_of(edge), &self.zone);
            window = same_date(window.start)..same_date(window.end);
        }
        if own > theirs {
            window = own.around(window.start, &self.zone).start
                ..own.around(just_before(window.end), &self.zone).end;
        }
        window
    }

    /// From the start of `from` to the end of `to`, each a date or an instant in this flow's zone.
    pub fn window_between(&self, from: &str, to: &str) -> Result<Range<Timestamp>, String> {
        let (start, last) =
            (time::parse_instant(from, &self.zone)?, time::parse_last_instant(to, &self.zone)?);
        if last < start {
            return Err(format!(
                "the range ends ({}) before it starts ({})",
                to.trim(),
                from.trim()
            ));
        }
        Ok(start..if time::is_date(to) {
            Period::Day.around(last, &self.zone).end
        } else {
            only(last).end
        })
    }

    /// `own`, with the start and the end that a wait's `from` and `to` put in place of its own.
    pub fn window_with_bounds(
        &self,
        own: Range<Timestamp>,
        from: Option<&str>,
        to: Option<&str>,
    ) -> Result<Range<Timestamp>, String> {
        Ok(match (from, to) {
            (Some(from), Some(to)) => self.window_between(from, to)?,
            (Some(from), None) => self.window_between(from, from)?.start..own.end,
            (None, Some(to)) => own.start..self.window_between(to, to)?.end,
            (None, None) => own,
        })
    }

    /// The logical date that a run takes from a run of `other`: the same date, by the same rule.
    pub fn date_taken_from(&self, other: &Dating, logical_date: Timestamp) -> Timestamp {
        let local = other.zone.to_datetime(logical_date);
        let by_date = self.period_or_day().min(other.period_or_day()) >= Period::Day
            && self.zone.to_datetime(logical_date) != local;
        let same_date = by_date.then(|| self.zone.to_timestamp(local).ok()).flatten();
        self.rounded(same_date.unwrap_or(logical_date))
    }

    fn period_or_day(&self) -> Period {
        self.period.unwrap_or(Period::Day)
    }

    fn moment(&self, instant: Timestamp) -> ZonedDateTime {
        ZonedDateTime::new(instant, self.zone.clone())
    }

    fn day_of(&self, instant: Timestamp) -> Date {
        self.zone.to_datetime(instant).date()
    }
}

/// One instant, as finely as logical dates are stored.
fn only(instant: Timestamp) -> Range<Timestamp> {
    instant..moved(instant, SignedDuration::from_millis(1))
}
