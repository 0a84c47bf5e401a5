//! Finds the dates that are due in a window, without visiting the ticks outside it or more than
//! the first of a period.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp, ToSpan};

use super::{Dating, Due, Period, Shift, only};
use crate::calendar::Direction;
use crate::model::Schedule;
use crate::ticks::Ticks;
use crate::time::{day_start, just_before, moved};

const DAY: SignedDuration = SignedDuration::from_hours(24);

impl Dating {
    /// The slot around a logical date. `schedules` are the flow's, wherever they were made.
    pub fn slot(&self, logical_date: Timestamp, schedules: &[Schedule]) -> Range<Timestamp> {
        if let Some(period) = self.period {
            return period.around(logical_date, &self.zone);
        }
        let ticks: Vec<Ticks> = schedules.iter().filter_map(|it| self.ticks(it).ok()).collect();
        let day = Period::Day.around(logical_date, &self.zone);
        if self.is_one_slot(&day, &ticks) { day } else { only(logical_date) }
    }

    /// The dates due with a logical date in `window`, in order, one for each schedule and slot, on
    /// the calendar's days. With no schedule, one for each period or day. An error past `most`, and
    /// past the calendar's end.
    pub fn due_in(
        &self,
        window: Range<Timestamp>,
        schedules: &[Schedule],
        most: usize,
    ) -> Result<Vec<Due>, String> {
        if schedules.is_empty() {
            return self.periods_in(window, most);
        }
        let all: Vec<Ticks> =
            schedules.iter().map(|it| self.ticks(it)).collect::<Result<_, _>>()?;
        let mut first_ticks = BTreeMap::new();
        for (position, ticks) in all.iter().enumerate() {
            for (tick, logical_date) in self.fires(ticks, window.clone()) {
                ticks.check_calendar(tick)?;
                first_ticks.entry((logical_date, position)).or_insert(tick);
                if first_ticks.len() > most {
                    return Err(too_many(most));
                }
            }
        }
        let (mut around, mut is_one_slot) = (Timestamp::MIN..Timestamp::MIN, false);
        let due = first_ticks.into_iter().map(|((logical_date, position), tick)| {
            if !around.contains(&logical_date) {
                around = self.period_or_day().around(logical_date, &self.zone);
                is_one_slot = self.period.is_some() || self.is_one_slot(&around, &all);
            }
            let slot = if is_one_slot { around.clone() } else { only(logical_date) };
            Due { logical_date, slot, tick: Some((position, tick)) }
        });
        Ok(due.collect())
    }

    fn ticks(&self, schedule: &Schedule) -> Result<Ticks, String> {
        Ticks::new(schedule, self.calendar.as_ref())
    }

    fn is_one_slot(&self, day: &Range<Timestamp>, all: &[Ticks]) -> bool {
        let mut dates = BTreeSet::new();
        all.iter().flat_map(|ticks| self.fires(ticks, day.clone())).all(|(_, logical_date)| {
            dates.insert(logical_date);
            dates.len() == 1
        })
    }

    fn periods_in(&self, window: Range<Timestamp>, most: usize) -> Result<Vec<Due>, String> {
        let period = self.period_or_day();
        let mut due = Vec::new();
        let mut next = self.rounded_up(window.start, period);
        while next < window.end {
            if let Some(calendar) = &self.calendar {
                let open = calendar.nearest(self.day_of(next), Direction::Later);
                // Days that the calendar does not know are not passed over as if they were closed.
                let unknown = calendar.until.and_then(|until| until.tomorrow().ok());
                let Some(day) = open.into_iter().chain(unknown).min() else { break };
                next = next.max(period.around(day_start(day, &self.zone), &self.zone).start);
                if next >= window.end {
                    break;
                }
                calendar.check_knows(day.max(self.day_of(next)))?;
            }
            if due.len() == most {
                return Err(too_many(most));
            }
            let end = period.around(next, &self.zone).end;
            due.push(Due { logical_date: next, slot: next..end, tick: None });
            next = end;
        }
        Ok(due)
    }

    /// Ticks in order, with their logical dates, which are in `window` and may repeat.
    fn fires(
        &self,
        ticks: &Ticks,
        window: Range<Timestamp>,
    ) -> impl Iterator<Item = (Timestamp, Timestamp)> {
        let unrounded = |edge| self.period.map_or(edge, |period| self.rounded_up(edge, period));
        let mut after = just_before(self.due_edge(unrounded(window.start), Direction::Earlier));
        let end = self.due_edge(unrounded(window.end), Direction::Later);
        let candidates = std::iter::from_fn(move || {
            let tick = ticks.next_after(after).filter(|tick| *tick < end)?;
            let logical_date = self.logical_date(tick);
            after = self.period.map_or(tick, |period| {
                let next = period.around(logical_date, &self.zone).end;
                tick.max(just_before(self.due_edge(next, Direction::Earlier)))
            });
            Some((tick, logical_date))
        });
        candidates.filter(move |(_, logical_date)| window.contains(logical_date))
    }

    fn rounded_up(&self, instant: Timestamp, period: Period) -> Timestamp {
        let around = period.around(instant, &self.zone);
        if around.start == instant { instant } else { around.end }
    }

    /// Undoes the offset. Several instants can move to one, as March 28 to 31 do by `-1mo`, so this
    /// gives a bound on the chosen side of all those that move to `edge`.
    fn due_edge(&self, edge: Timestamp, side: Direction) -> Timestamp {
        let shift = match self.offset {
            None if side == Direction::Later => {
                let next = self.lagging.iter().filter_map(|it| it.next_after(just_before(edge)));
                return next.max().map_or(edge, |tick| only(tick).end);
            }
            None => return edge,
            Some(Shift::Elapsed(duration)) => return moved(edge, -duration),
            Some(shift) => shift,
        };
        let local = self.zone.to_datetime(edge);
        let lost = if shift.goes_back() { Date::MIN } else { Date::MAX };
        let destination = |day| shift.moved_day(day, self.calendar.as_deref()).unwrap_or(lost);
        let first = first_day(|day| destination(day) >= local.date());
        let due = if destination(first) == local.date() {
            let day = match side {
                Direction::Earlier => first,
                Direction::Later => {
                    first_day(|day| destination(day) > local.date()).saturating_sub(1.day())
                }
            };
            self.zone
                .to_timestamp(day.to_datetime(local.time()))
                .unwrap_or_else(|_| day_start(day, &self.zone))
        } else {
            day_start(first, &self.zone)
        };
        let slack = self.clock_change_near(edge) + self.clock_change_near(due);
        moved(due, if side == Direction::Earlier { -slack } else { slack })
    }

    fn clock_change_near(&self, instant: Timestamp) -> SignedDuration {
        let offset = |by| i64::from(self.zone.to_offset(moved(instant, by)).seconds());
        SignedDuration::from_secs((offset(DAY) - offset(-DAY)).abs())
    }
}

/// The first day from which `holds` is true, or the last of all days.
fn first_day(holds: impl Fn(Date) -> bool) -> Date {
    let (mut low, mut high) = (Date::MIN, Date::MAX);
    while low < high {
        let middle = low.saturating_add((high.duration_since(low).as_hours() / 48).days());
        if holds(middle) {
            high = middle;
        } else {
            low = middle.saturating_add(1.day());
        }
    }
    low
}

fn too_many(most: usize) -> String {
    format!("more than {most} dates are due in this range; choose a shorter one")
}
