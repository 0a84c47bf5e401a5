//! A run's jobs over time, and the chain of them that decided when it ended.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use millrace_protocol::api::{Flow, Job};

use super::job_graph::{Outline, urgency};
use crate::show;

const MOST_BARS: usize = 200;

/// Its parts start and are as wide as these percentages of the chart.
pub struct Bar {
    pub job: Job,
    pub queued: (f64, f64),
    pub ran: Option<(f64, f64)>,
    pub queued_for: String,
    pub is_critical: bool,
}

pub struct Timeline {
    pub bars: Vec<Bar>,
    pub left_out: usize,
    /// The time since the start, at each quarter.
    pub ticks: Vec<String>,
}

/// When its latest attempt was queued, started and ended. What is yet to come is `now`.
fn span(job: &Job, now: Timestamp) -> Option<[Timestamp; 3]> {
    let queued = job.queued_at.or(job.started_at)?;
    let end = job.ended_at.filter(|&end| end >= queued).unwrap_or(now);
    Some([queued, job.started_at.filter(|&start| start >= queued).unwrap_or(end), end])
}

/// From the job that ended last, back through whatever each waited for longest.
fn critical_path<'a>(flow: &Flow, jobs: &'a [Job], now: Timestamp) -> HashSet<&'a str> {
    let outline = Outline::of(flow);
    let (mut by_position, mut parts) =
        (HashMap::<usize, &Job>::new(), HashMap::<usize, Vec<&Job>>::new());
    for job in jobs {
        let Some(&position) = outline.positions.get(job.origin()) else { continue };
        let container = if job.item.is_some() { Some(position) } else { outline.group(position) };
        container.into_iter().for_each(|container| parts.entry(container).or_default().push(job));
        by_position.extend(job.item.is_none().then_some((position, job)));
    }
    let last = |jobs: Vec<&'a Job>| {
        let ends = jobs.into_iter().filter_map(|job| Some((span(job, now)?[2], job)));
        ends.max_by_key(|(end, _)| *end).map(|(_, job)| job)
    };
    let (mut path, mut next) = (HashSet::new(), last(jobs.iter().collect()));
    while let Some(job) = next.filter(|job| path.insert(job.name.as_str()))
        && let Some(&position) = outline.positions.get(job.origin())
    {
        let needs =
            outline.needs(position).into_iter().filter_map(|it| by_position.get(&it).copied());
        let inside = parts.get(&position).filter(|_| job.item.is_none()).cloned();
        next = inside.and_then(last).or_else(|| last(needs.collect()));
    }
    path
}

pub fn timeline(flow: &Flow, jobs: &[Job]) -> Timeline {
    let now = Timestamp::now();
    let critical = critical_path(flow, jobs, now);
    let mut timed = Vec::from_iter(jobs.iter().filter_map(|job| Some((job, span(job, now)?))));
    let first = timed.iter().map(|(_, [queued, ..])| *queued).min().unwrap_or(now);
    let last = timed.iter().map(|(_, [.., end])| *end).max().unwrap_or(now);
    let whole = last.duration_since(first).max(SignedDuration::from_millis(4));
    let stretch = |from: Timestamp, to: Timestamp| {
        let share = |length: SignedDuration| (length.div_duration_f64(whole) * 1e4).round() / 100.0;
        (share(from.duration_since(first)).min(99.6), share(to.duration_since(from)).max(0.4))
    };
    timed.sort_by_key(|(job, [queued, _, end])| {
        let is_critical = critical.contains(job.name.as_str());
        (urgency(job.state) > 1, !is_critical, Reverse(end.duration_since(*queued)))
    });
    let left_out = timed.len().saturating_sub(MOST_BARS);
    timed.truncate(MOST_BARS);
    timed.sort_by_key(|(_, span)| *span);
    let bars = timed.into_iter().map(|(job, [queued, start, end])| Bar {
        queued: stretch(queued, start),
        ran: (job.started_at == Some(start)).then(|| stretch(start, end)),
        queued_for: show::duration(start.duration_since(queued)),
        is_critical: critical.contains(job.name.as_str()),
        job: job.clone(),
    });
    let ticks = (1..=4).map(|quarter| show::duration(whole * quarter / 4)).collect();
    Timeline { bars: bars.collect(), left_out, ticks }
}
