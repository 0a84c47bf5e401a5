//! A timetable as schedules, and its data intervals as expressions.
//!
//! Airflow prints dates in UTC whatever a DAG's zone, so only the schedules have that zone.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use millrace_flow::Flow;
use millrace_flow::dating::Dating;
use millrace_flow::model::{Catchup, Schedule};
use millrace_flow::ticks::Ticks;

use super::Notes;
use super::export::{Dag, Kind};
use crate::import::text::quoted;

/// The parameter that tells a SubDag what kind of run its parent's is.
pub const PARENT_KIND: &str = "airflow_run_kind";
const MOST_DATES: usize = 1_000;

/// A number of seconds, in the largest unit that `add` takes for it.
pub fn shift(seconds: i64) -> String {
    match seconds {
        _ if seconds % 86_400 == 0 => format!("{}d", seconds / 86_400),
        _ if seconds % 3_600 == 0 => format!("{}h", seconds / 3_600),
        _ => format!("{seconds}s"),
    }
}

pub fn moved(moment: &str, seconds: i64) -> String {
    if seconds == 0 { moment.to_owned() } else { format!("{moment} | add('{}')", shift(seconds)) }
}

impl Dag {
    pub fn run_kind(&self) -> String {
        match self.is_subdag {
            true => format!("params.{PARENT_KIND} | default('manual')"),
            false => "run.kind".into(),
        }
    }

    fn by_kind(&self, scheduled: String, manual: String) -> String {
        if scheduled == manual {
            return manual;
        }
        format!("({scheduled} if {} in ['schedule', 'backfill'] else {manual})", self.run_kind())
    }

    /// The time that is `count` periods from `moment`, which a cron expression first rounds down.
    pub fn periods_from(&self, moment: &str, count: i64) -> Option<String> {
        let times = &self.timetable;
        match (&times.crons[..], times.seconds, times.months) {
            ([cron], ..) => {
                let zone = Some(&times.timezone).filter(|zone| *zone != "UTC");
                let zone = zone.map(|zone| format!(", {}", quoted(zone))).unwrap_or_default();
                Some(format!("{moment} | tick({count}, {}{zone})", quoted(cron)))
            }
            (_, Some(seconds), _) => Some(moved(moment, count * i64::from(seconds))),
            (.., Some(months)) => {
                Some(format!("{moment} | add('{}mo')", count * i64::from(months)))
            }
            _ => None,
        }
    }

    /// A run that is started by hand gets the last whole period before its date.
    pub fn data_interval(&self) -> [String; 2] {
        let at = |count| match self.timetable.kind {
            Kind::Interval => self.periods_from("ts", count).unwrap_or("ts".into()),
            _ => moved("ts", count * i64::from(self.timetable.interval)),
        };
        [self.by_kind("ts".into(), at(-1)), self.by_kind(at(1), at(0))]
    }

    /// Airflow 2's next or previous execution date.
    pub fn neighbour(&self, count: i64) -> Option<String> {
        match self.timetable.kind {
            Kind::None => Some("ts".into()),
            _ => Some(self.by_kind(self.periods_from("ts", count)?, "ts".into())),
        }
    }
}

/// Gives the flow its schedules and its `date_offset`.
pub fn schedule(dag: &Dag, flow: &mut Flow, notes: &mut Notes<'_>) {
    match schedules(dag, notes) {
        Ok(schedules) => flow.schedules = schedules,
        Err(cause) => notes.refuse(cause),
    }
    if flow.schedules.is_empty() {
        return;
    }
    let interval = i64::from(dag.timetable.interval);
    if dag.timetable.kind == Kind::Interval {
        flow.date_offset = Some(Dating::PREVIOUS.into());
    } else if interval > 0 {
        flow.date_offset = Some(shift(-interval));
        notes.changed("a run that is started with no date is also dated one `interval` back");
    }
}

fn schedules(dag: &Dag, notes: &mut Notes<'_>) -> Result<Vec<Schedule>, String> {
    let times = &dag.timetable;
    let catchup = if dag.catchup { Catchup::All } else { Catchup::Latest };
    let plain = Schedule { timezone: "UTC".into(), catchup, ..Schedule::default() };
    let at = |time: &Timestamp| Schedule { start: Some(*time), ..plain.clone() };
    let bounded = Schedule { start: dag.start, end: dag.end, ..plain.clone() };
    let is_within = |time: &&Timestamp| {
        dag.start.is_none_or(|start| start <= **time) && dag.end.is_none_or(|end| **time <= end)
    };
    let mut all = match times.kind {
        _ if dag.is_subdag => Vec::new(),
        Kind::None => Vec::new(),
        Kind::Once => dag.start.iter().map(at).collect(),
        Kind::Events if times.dates.len() > MOST_DATES => {
            return Err(format!("its timetable may have {MOST_DATES} dates"));
        }
        Kind::Events => times.dates.iter().filter(is_within).map(at).collect(),
        Kind::Unknown if times.class.contains("Asset") || times.class.contains("Dataset") => {
            return Err(format!(
                "its `{}` cannot be honoured: a DAG may start on one asset or on any of several, \
                 with no `&`, alias, watcher or partition; use a time and `wait_flow`",
                times.class
            ));
        }
        Kind::Unknown => {
            return Err(format!(
                "its timetable `{}` cannot be honoured; give it a cron expression or a timedelta",
                times.class
            ));
        }
        _ if times.crons.is_empty() => vec![stepped(dag, bounded, notes)?],
        _ => (times.crons.iter())
            .map(|cron| match cron.split_whitespace().count() {
                ..=5 => Ok(Schedule {
                    cron: cron.clone(),
                    timezone: times.timezone.clone(),
                    ..bounded.clone()
                }),
                _ => Err(format!("its cron expression `{cron}` has more than five fields")),
            })
            .collect::<Result<_, _>>()?,
    };
    let is_alone = all.len() == 1;
    for (number, schedule) in (1..).zip(&mut all) {
        schedule.name = if is_alone { "default".into() } else { format!("time-{number}") };
        if times.kind == Kind::Interval {
            begin_a_period_later(schedule)?;
        }
        Ticks::new(schedule, None).map_err(|cause| format!("its schedule: {cause}"))?;
    }
    let before = all.len();
    all.retain(|it| Ticks::new(it, None).is_ok_and(|it| it.next_after(Timestamp::MIN).is_some()));
    if all.len() < before {
        notes
            .changed("no time lies between its `start_date` and `end_date`, so it has no schedule");
    }
    Ok(all)
}

fn stepped(dag: &Dag, bounded: Schedule, notes: &mut Notes<'_>) -> Result<Schedule, String> {
    let start = dag.start.ok_or("a schedule that is a duration needs a `start_date`")?;
    let (every, is_aligned) = match (dag.timetable.seconds, dag.timetable.months) {
        (Some(seconds @ 1..), _) => {
            (shift(seconds.into()), start.as_second() % i64::from(seconds) == 0)
        }
        (_, Some(months)) if TimeZone::UTC.to_datetime(start).day() <= 28 => {
            (format!("{months}mo"), false)
        }
        _ => return Err("its schedule's steps are not regular; give it a cron expression".into()),
    };
    if !dag.catchup && !is_aligned {
        notes.changed(
            "its times are counted from `start_date`, where Airflow without `catchup` goes by when \
             it first saw the DAG; compare them",
        );
    }
    Ok(Schedule { every: Some(every), ..bounded })
}

/// Airflow's bounds are on logical dates, and a run begins at the time after its own.
fn begin_a_period_later(schedule: &mut Schedule) -> Result<(), String> {
    let endless = Schedule { end: None, ..schedule.clone() };
    let ticks = Ticks::new(&endless, None).map_err(|cause| format!("its schedule: {cause}"))?;
    let first = schedule.start.and_then(|_| ticks.next_after(Timestamp::MIN));
    schedule.start = first.and_then(|first| ticks.next_after(first));
    schedule.end = schedule.end.and_then(|end| ticks.next_after(end));
    Ok(())
}
