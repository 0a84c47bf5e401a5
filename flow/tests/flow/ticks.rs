//! A schedule's ticks within its bounds and on a calendar's days.

use std::sync::Arc;

use jiff::civil::{Date, date};
use jiff::{SignedDuration, Timestamp, ToSpan};
use millrace_flow::calendar::Calendar;
use millrace_flow::cron::Cron;
use millrace_flow::model::Schedule;
use millrace_flow::ticks::Ticks;
use proptest::prelude::*;

/// Monday to Friday in 2024, less March 12 and 13, and with Saturday March 16.
pub fn holidays() -> Arc<Calendar> {
    Arc::new(Calendar {
        name: "work".into(),
        weekdays: (1..=5).collect(),
        include: [date(2024, 3, 16)].into(),
        exclude: [date(2024, 3, 12), date(2024, 3, 13)].into(),
        until: Some(date(2024, 12, 31)),
    })
}

pub fn schedule(cron: &str, zone: &str) -> Schedule {
    Schedule { cron: cron.into(), timezone: zone.into(), ..Schedule::default() }
}

pub fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn following(ticks: &Ticks, after: &str, count: usize) -> String {
    let all = std::iter::successors(ticks.next_after(at(after)), |tick| ticks.next_after(*tick));
    Vec::from_iter(all.take(count).map(|tick| tick.strftime("%m-%dT%H:%M").to_string())).join(" ")
}

#[test]
fn the_days_of_a_calendar_are_those_of_the_schedules_zone() {
    let ticks = Ticks::new(&schedule("30 0 * * *", "Asia/Shanghai"), Some(&holidays())).unwrap();
    assert_eq!(
        following(&ticks, "2024-03-08T00:00Z", 5),
        "03-10T16:30 03-13T16:30 03-14T16:30 03-15T16:30 03-17T16:30"
    );
    assert_eq!(ticks.in_words(), "At 00:30 (Asia/Shanghai), on the days of calendar work");
}

#[test]
fn ticks_go_on_past_the_calendars_end_and_say_so() {
    let ticks = Ticks::new(&schedule("0 0 * * SAT", "UTC"), Some(&holidays())).unwrap();
    assert_eq!(following(&ticks, "2024-01-01T00:00Z", 3), "03-16T00:00 01-04T00:00 01-11T00:00");
    assert!(!ticks.is_past_calendar(at("2024-12-31T23:59Z")));
    assert!(ticks.is_past_calendar(at("2025-01-01T00:00Z")));
    assert_eq!(ticks.last_until(at("2025-01-03T00:00Z")), Some(at("2024-03-16T00:00Z")));
}

#[test]
fn an_expression_that_misses_every_weekday_still_finds_included_days() {
    let calendar = Arc::new(Calendar { until: None, ..(*holidays()).clone() });
    let ticks = Ticks::new(&schedule("* * * ? * SAT", "UTC"), Some(&calendar)).unwrap();
    assert_eq!(ticks.next_after(Timestamp::UNIX_EPOCH), Some(at("2024-03-16T00:00Z")));
    assert_eq!(ticks.last_until(Timestamp::MAX), Some(at("2024-03-16T23:59:59Z")));
    assert_eq!(ticks.next_after(at("2024-03-17T00:00Z")), None);
}

#[test]
fn every_time_that_a_clock_change_skips_fires() {
    let on_the_day = |cron| {
        let ticks = Ticks::new(&schedule(cron, "America/New_York"), None).unwrap();
        following(&ticks, "2024-03-10T00:00Z", 4)
    };
    assert_eq!(on_the_day("*/20 2 * * *"), "03-10T07:00 03-10T07:20 03-10T07:40 03-11T06:00");
    assert_eq!(on_the_day("0,30 2,3 * * *"), "03-10T07:00 03-10T07:30 03-11T06:00 03-11T06:30");
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn ticks_are_the_expressions_on_open_days_in_both_directions(
        cron in r"(0|15,45) (\*/5|0|2|22-2) \* \* (\*|\*|6|1-5)",
        zone in "America/New_York|America/Santiago|Asia/Shanghai",
        weekdays in prop::collection::btree_set(1..=7_i8, 0..7),
        include in prop::collection::vec(0..40_i64, 0..4),
        exclude in prop::collection::vec(0..40_i64, 0..20),
        until in prop::option::of(0..40_i64),
    ) {
        let day = |number: i64| date(2024, 3, 1) + number.days();
        let calendar = Arc::new(Calendar {
            weekdays,
            include: include.into_iter().map(day).collect(),
            exclude: exclude.into_iter().map(day).collect(),
            until: until.map(day),
            ..Calendar::default()
        });
        let is_open = |day: Date| {
            calendar.is_past_end(day)
                || calendar.include.contains(&day)
                || calendar.weekdays.contains(&day.weekday().to_monday_one_offset())
                    && !calendar.exclude.contains(&day)
        };
        let (start, end) = (at("2024-03-01T00:00:01Z"), at("2024-04-12T00:00Z"));
        let bounded = Schedule { start: Some(start), end: Some(end), ..schedule(&cron, &zone) };
        let ticks = Ticks::new(&bounded, Some(&calendar)).unwrap();
        let cron = Cron::parse(&cron, &zone).unwrap();
        let zone = millrace_flow::time::zone(&zone).unwrap();
        let expected: Vec<_> = std::iter::successors(cron.next_after(start), |it| cron.next_after(*it))
            .take_while(|tick| *tick <= end)
            .filter(|tick| is_open(zone.to_datetime(*tick).date()))
            .collect();
        let forwards = std::iter::successors(ticks.next_after(Timestamp::MIN), |it| ticks.next_after(*it));
        prop_assert_eq!(&forwards.collect::<Vec<_>>(), &expected);
        let earlier = |tick: &Timestamp| ticks.last_until(*tick - SignedDuration::from_nanos(1));
        let backwards = std::iter::successors(ticks.last_until(Timestamp::MAX), earlier);
        prop_assert!(backwards.eq(expected.into_iter().rev()));
    }
}

fn stepped(every: Option<&str>, start: &str, zone: &str) -> Ticks {
    let (every, start) = (every.map(Into::into), start.parse().ok());
    Ticks::new(&Schedule { every, start, ..schedule("", zone) }, None).unwrap()
}

#[test]
fn steps_count_from_the_start_and_keep_its_local_time_from_days_on() {
    let first = |every, start| {
        let ticks = stepped(every, start, "Europe/Berlin");
        let all = std::iter::successors(ticks.next_after(jiff::Timestamp::MIN), |it| {
            ticks.next_after(*it)
        });
        Vec::from_iter(all.take(3).map(|tick| tick.strftime("%y-%m-%d %H:%M").to_string()))
            .join(", ")
    };
    assert_eq!(
        first(Some("1mo"), "2027-01-31T09:00Z"),
        "27-01-31 09:00, 27-02-28 09:00, 27-03-31 08:00"
    );
    assert_eq!(
        first(Some("1d"), "2027-03-27T09:00Z"),
        "27-03-27 09:00, 27-03-28 08:00, 27-03-29 08:00"
    );
    assert_eq!(
        first(Some("24h"), "2027-03-27T09:00Z"),
        "27-03-27 09:00, 27-03-28 09:00, 27-03-29 09:00"
    );
    assert_eq!(
        first(Some("2y"), "2028-02-29T09:00Z"),
        "28-02-29 09:00, 30-02-28 09:00, 32-02-29 09:00"
    );
    assert_eq!(first(Some("4000000000y"), "2027-01-31T09:00Z"), "27-01-31 09:00");
    assert_eq!(first(None, "2027-01-31T09:00Z"), "27-01-31 09:00");
}

#[test]
fn steps_are_the_same_searched_forwards_and_backwards() {
    for every in ["7s", "90m", "5h", "1d", "3w", "1mo", "1y"] {
        for zone in ["America/New_York", "Pacific/Apia", "Australia/Lord_Howe"] {
            let ticks = stepped(Some(every), "2011-10-31T06:30Z", zone);
            let mut tick = ticks.next_after(jiff::Timestamp::MIN).unwrap();
            let second = jiff::SignedDuration::from_secs(1);
            assert_eq!(ticks.last_until(tick - second), None);
            for _ in 0..400 {
                let next = ticks.next_after(tick).unwrap();
                assert_eq!(ticks.last_until(next - second), Some(tick), "{every} {zone}");
                assert_eq!(ticks.last_until(next), Some(next), "{every} {zone}");
                tick = next;
            }
        }
    }
}
