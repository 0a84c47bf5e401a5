//! What is wrong with a project because of today's date. The loader itself has no clock.

use jiff::Timestamp;
use millrace_flow::diagnostic::Diagnostic;
use millrace_flow::ticks::Ticks;
use millrace_flow::{Flow, time};

use crate::{Project, Report};

const NOTICE_DAYS: i64 = 30;

/// Warnings of calendars that have run out or soon will, and of schedules with no tick left.
pub fn outlook(project: &Project, now: Timestamp) -> Vec<Diagnostic> {
    let mut report = Report::default();
    for flow in &project.flows {
        if let Some((name, message)) = calendar_notice(flow, now)
            && let Some(place) = project.places.calendar_ends.get(name)
        {
            report.warning(&place.file, place.line, message);
        }
        let Some(places) = project.places.flows.get(&flow.name) else { continue };
        for (schedule, place) in flow.schedules.iter().zip(&places.schedules) {
            let Ok(ticks) = Ticks::new(schedule, flow.calendar.as_ref()) else { continue };
            let Ok(zone) = time::zone(&schedule.timezone) else { continue };
            if let (Some(last), None) = (ticks.last_until(now), ticks.next_after(now)) {
                let [last, now] = [last, now].map(|instant| {
                    time::show_instant(instant.round(jiff::Unit::Second).unwrap_or(instant), &zone)
                });
                let message = format!(
                    "schedule `{}` will not fire again: its last time was {last}, and it is now {now}; \
                     extend or remove it",
                    schedule.name
                );
                report.warning(&place.file, place.line, message);
            } else if places.owes_the_past && ticks.last_until(now).is_some() {
                let message = "its start has passed, and times before its first deploy get no \
                               run; `millrace deploy --catch-up` or `millrace backfill` makes them";
                report.warning(&place.file, place.line, message);
            }
        }
    }
    report.finish()
}

fn calendar_notice(flow: &Flow, now: Timestamp) -> Option<(&str, String)> {
    let calendar = flow.calendar.as_ref()?;
    let (name, until) = (&calendar.name, calendar.until?);
    let today = time::zone(flow.timezone.as_deref().unwrap_or("UTC")).ok()?.to_datetime(now).date();
    let verb = match until.duration_since(today).as_hours() / 24 {
        ..0 => "ran out",
        0..=NOTICE_DAYS => "runs out",
        _ => return None,
    };
    let message = format!(
        "calendar `{name}` {verb} on {until}, and today is {today}; past its end schedules start no \
         runs and `bd` fails, so add the later holidays and move `until`"
    );
    Some((name, message))
}
