//! The instants at which a schedule fires: its cron expression's or its steps', within its bounds
//! and on its calendar's days.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::calendar::{Calendar, Direction};
use crate::cron::Cron;
use crate::model::Schedule;
use crate::steps::Steps;
use crate::time::{day_start, just_before, zone};

/// An expression that can fall on a calendar's weekdays does so in far fewer tries than this.
const MOST_WEEKDAY_MISSES: u32 = 500;

#[derive(Debug, Clone)]
enum Times {
    Cron(Box<Cron>),
    Steps(Steps),
}

impl Times {
    fn of(schedule: &Schedule) -> Result<Self, String> {
        match (schedule.cron.is_empty(), &schedule.every, schedule.start) {
            (true, step, Some(start)) => {
                let step = step.as_deref().map(str::parse).transpose()?;
                Ok(Self::Steps(Steps::new(start, step, zone(&schedule.timezone)?)))
            }
            (_, Some(_), _) => Err("`every` needs a `start` to count from, and no `cron`".into()),
            _ => Ok(Self::Cron(Cron::parse(&schedule.cron, &schedule.timezone)?.into())),
        }
    }

    fn next_after(&self, instant: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron(cron) => cron.next_after(instant),
            Self::Steps(steps) => steps.next_after(instant),
        }
    }

    fn last_until(&self, instant: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron(cron) => cron.last_until(instant),
            Self::Steps(steps) => steps.last_until(instant),
        }
    }

    fn in_words(&self) -> String {
        match self {
            Self::Cron(cron) => cron.in_words(),
            Self::Steps(steps) => steps.in_words(),
        }
    }

    fn zone(&self) -> &TimeZone {
        match self {
            Self::Cron(cron) => cron.zone(),
            Self::Steps(steps) => steps.zone(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Ticks {
    times: Times,
    start: Timestamp,
    end: Timestamp,
    calendar: Option<Arc<Calendar>>,
}

impl Ticks {
    pub fn new(schedule: &Schedule, calendar: Option<&Arc<Calendar>>) -> Result<Self, String> {
        Ok(Self {
            times: Times::of(schedule)?,
            start: schedule.start.unwrap_or(Timestamp::MIN),
            end: schedule.end.unwrap_or(Timestamp::MAX),
            calendar: calendar.cloned(),
        })
    }

    pub fn next_after(&self, instant: Timestamp) -> Option<Timestamp> {
        let (mut after, mut misses) = (instant.max(just_before(self.start)), 0);
        loop {
            let tick = self.times.next_after(after).filter(|tick| *tick <= self.end)?;
            let day = self.day_of(tick);
            match self.day_to_try(day, Direction::Later, &mut misses)? {
                open if open == day => return Some(tick),
                open => after = tick.max(just_before(day_start(open, self.times.zone()))),
            }
        }
    }

    /// The last tick at or before `instant`.
    pub fn last_until(&self, instant: Timestamp) -> Option<Timestamp> {
        let (mut until, mut misses) = (instant.min(self.end), 0);
        loop {
            let tick = self.times.last_until(until).filter(|tick| *tick >= self.start)?;
            let day = self.day_of(tick);
            match self.day_to_try(day, Direction::Earlier, &mut misses)? {
                open if open == day => return Some(tick),
                open => {
                    until =
                        just_before(tick.min(day_start(open.tomorrow().ok()?, self.times.zone())))
                }
            }
        }
    }

    /// If `tick` is one, the time before it, even where that lies before the schedule's start.
    pub(crate) fn before(&self, tick: Timestamp) -> Option<Timestamp> {
        self.last_until(tick).filter(|it| *it == tick)?;
        let unbounded = Self { start: Timestamp::MIN, ..self.clone() };
        unbounded.last_until(just_before(tick)).or_else(|| match &self.times {
            Times::Steps(steps) => steps.nth(-1),
            Times::Cron(_) => None,
        })
    }

    /// Past its `until` a calendar cannot say which days count, so every time of the expression is
    /// a tick there. Such a tick must get a record that it was missed, and no run.
    pub fn is_past_calendar(&self, tick: Timestamp) -> bool {
        self.check_calendar(tick).is_err()
    }

    /// As [`Self::is_past_calendar`], with a reason that gives both dates.
    pub fn check_calendar(&self, tick: Timestamp) -> Result<(), String> {
        self.calendar.as_ref().map_or(Ok(()), |calendar| calendar.check_knows(self.day_of(tick)))
    }

    pub fn in_words(&self) -> String {
        let words = self.times.in_words();
        match &self.calendar {
            Some(calendar) => {
                format!(
                    "{}, on the days of calendar {}",
                    words.replace(" every day", ""),
                    calendar.name
                )
            }
            None => words,
        }
    }

    pub(crate) fn is_at_most_daily(&self) -> bool {
        match &self.times {
            Times::Cron(cron) => cron.is_at_most_daily(),
            Times::Steps(steps) => steps.is_at_most_daily(),
        }
    }

    fn day_of(&self, tick: Timestamp) -> Date {
        self.times.zone().to_datetime(tick).date()
    }

    /// The nearest day that may have ticks, `day` itself counting. `misses` ends the search, over
    /// thousands of years, of an expression for Saturdays in a calendar that has none.
    fn day_to_try(&self, day: Date, direction: Direction, misses: &mut u32) -> Option<Date> {
        let Some(calendar) = self.calendar.as_ref().filter(|it| !it.is_past_end(day)) else {
            return Some(day);
        };
        *misses = if calendar.has_weekday_of(day) { 0 } else { misses.saturating_add(1) };
        let known = if *misses > MOST_WEEKDAY_MISSES {
            calendar.nearest_included(day, direction)
        } else {
            calendar.nearest(day, direction)
        };
        let first_unknown = calendar.until.and_then(|until| until.tomorrow().ok());
        known.into_iter().chain(first_unknown.filter(|_| direction == Direction::Later)).min()
    }
}
