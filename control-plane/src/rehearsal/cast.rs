//! The project's flows as they are played: whatever would need the outside world has a stand-in.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::Flow;
use millrace_flow::context::Context;
use millrace_flow::dating::{Dating, Deadline};
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::links::FlowId;
use millrace_flow::model::{Control, Job, StartOn};
use millrace_flow::names::suggestion;
use millrace_flow::ticks::Ticks;
use millrace_flow::time::{parse_duration, show_duration};

use super::{Assumptions, LONGEST, MOST_RUNS, OVERTIME, too_many_runs};
use crate::catalog::name_and_version;

pub const TEAM: &str = "(rehearsal)";
/// The job type of every job that an agent plays.
pub const STAND_IN: &str = "rehearsed";
/// A pool with no end of slots, for jobs that would hold none.
pub const WAITING_ROOM: &str = "millrace.waits";
const DEFAULT_POOL: &str = "default";

pub struct Cast {
    pub flows: BTreeMap<String, Part>,
    /// With their slots.
    pub pools: BTreeMap<String, u32>,
    /// From the earliest start to the latest end, over the flows' zones.
    pub range: Range<Timestamp>,
    /// What was taken for granted, in words.
    pub notes: BTreeSet<String>,
}

pub struct Part {
    pub graph: Arc<Graph>,
    /// When its schedules fire.
    pub range: Range<Timestamp>,
    /// The flow's own, under `None`, and its jobs'.
    pub deadlines: Vec<(Option<JobIndex>, Deadline)>,
    lengths: Vec<Length>,
}

#[derive(Clone, Copy)]
enum Length {
    Fixed(SignedDuration),
    Until(Deadline),
}

impl Part {
    /// How long an attempt that begins now takes.
    pub fn length(&self, job: JobIndex, context: &Context, now: Timestamp) -> SignedDuration {
        match self.lengths[job] {
            Length::Fixed(length) => length,
            Length::Until(until) => {
                // As `wait_time` reads it: a time of day counts from the logical date, that included.
                let from = match until {
                    Deadline::At(_) => context.run.logical_date - SignedDuration::from_millis(1),
                    Deadline::After(_) => context.run_started_at,
                };
                until.for_run_due(from, self.graph.dating().zone()).max(now).duration_since(now)
            }
        }
    }
}

impl Cast {
    pub fn new(project: &str, flows: Vec<Flow>, assumed: &Assumptions) -> Result<Self, String> {
        check_durations(&flows, assumed)?;
        let own: BTreeSet<_> =
            flows.iter().map(|flow| FlowId::new(TEAM, project, &flow.name)).collect();
        let usual = format!(
            "A job takes {} unless it was given a duration, and succeeds.",
            show_duration(assumed.duration)
        );
        let mut cast = Self {
            flows: BTreeMap::new(),
            pools: BTreeMap::new(),
            range: Timestamp::MAX..Timestamp::MIN,
            notes: BTreeSet::from([usual]),
        };
        let mut ticks_left = MOST_RUNS;
        for mut flow in flows {
            let range = bound_schedules(&mut flow, assumed, &mut ticks_left)?;
            cast.range = cast.range.start.min(range.start)..cast.range.end.max(range.end);
            let id = FlowId::new(TEAM, project, &flow.name);
            cast.add(flow, range, assumed, &|name| own.contains(&name.seen_from(&id)))?;
        }
        if cast.flows.is_empty() {
            return Err("the project has no flow".into());
        }
        if let Some(name) =
            assumed.pool_slots.keys().find(|name| !cast.pools.contains_key(&pool_name(name)))
        {
            return Err(format!(
                "no job runs in a pool `{name}`{}",
                suggestion(name, cast.pools.keys().map(String::as_str))
            ));
        }
        for (pool, slots) in &cast.pools {
            cast.notes.insert(format!("Slots in pool `{pool}`: {slots}."));
        }
        Ok(cast)
    }

    fn add(
        &mut self,
        mut flow: Flow,
        range: Range<Timestamp>,
        assumed: &Assumptions,
        is_here: &dyn Fn(&millrace_flow::links::FlowName) -> bool,
    ) -> Result<(), String> {
        let name = flow.name.clone();
        if flow
            .start_on
            .iter()
            .any(|cause| !matches!(cause, StartOn::Flow { flow, .. } if is_here(flow)))
        {
            self.notes.insert(format!("No webhook or flow outside the project starts `{name}`."));
        }
        // The ledger judges deadlines, and there is nobody to notify.
        let mut deadlines = Vec::from_iter(flow.deadline.take().map(|deadline| (None, deadline)));
        (flow.notify, flow.pool_param) = Default::default();
        let pool = flow.pool.take().unwrap_or_else(|| DEFAULT_POOL.into());
        let mut lengths = Vec::new();
        for (position, job) in flow.jobs.iter_mut().enumerate() {
            deadlines.extend(job.deadline.take().map(|deadline| (Some(position), deadline)));
            job.notify.clear();
            job.callbacks.clear();
            self.do_without_outputs(job, assumed);
            let given = assumed.durations.get(&format!("{name}/{}", job.name)).copied();
            let usual = assumed.durations.get(&name).copied().unwrap_or(assumed.duration);
            if let Some(wait) = self.stand_in_for_wait(job, is_here) {
                lengths.push(given.map_or(wait, Length::Fixed));
                job.limits.clear();
                stand_in(job, WAITING_ROOM.into());
                continue;
            }
            lengths.push(Length::Fixed(given.unwrap_or(usual)));
            if job.needs_agent() {
                let pool = job.pool.as_ref().unwrap_or(&pool);
                let slots = assumed.pool_slots.get(pool).copied().unwrap_or(assumed.slots);
                let pool = pool_name(pool);
                self.pools.insert(pool.clone(), slots);
                stand_in(job, pool);
            }
        }
        self.flows
            .insert(name, Part { graph: Arc::new(Graph::new(flow)?), range, deadlines, lengths });
        Ok(())
    }

    fn do_without_outputs(&mut self, job: &mut Job, assumed: &Assumptions) {
        if job.when.take_if(|when| when.contains("outputs")).is_some() {
            self.notes.insert("A `when` that reads outputs is taken as true.".into());
        }
        if let Some(list) = job
            .for_each
            .as_mut()
            .filter(|list| list.as_str().is_some_and(|it| it.contains("outputs")))
        {
            *list = serde_json::json!(["item"]);
            self.notes.insert("A `for_each` over outputs has one item.".into());
        }
        for limit in job.limits.extract_if(.., |limit| !assumed.limits.contains_key(limit)) {
            self.notes
                .insert(format!("The limit `{limit}` was given no size, and holds nothing back."));
        }
    }

    /// How long a job takes that holds no slot and that the scheduler cannot be left to carry out.
    fn stand_in_for_wait(
        &mut self,
        job: &Job,
        is_here: &dyn Fn(&millrace_flow::links::FlowName) -> bool,
    ) -> Option<Length> {
        let (job_type, _) = name_and_version(&job.job_type);
        let until = job.with.get("until").and_then(|until| until.as_str()).and_then(|until| {
            parse_duration(until)
                .map(Deadline::After)
                .ok()
                .or_else(|| until.parse().ok().map(Deadline::At))
        });
        let note = match (job.control, job.linked_flow(), until) {
            (_, Some((other, _)), _) if is_here(&other) => return None,
            (Some(Control::WaitFlow), Some((other, _)), _) => {
                format!("Waits for `{other}`, outside the project, are taken as met.")
            }
            (_, Some((other, _)), _) => {
                format!("Child runs of `{other}`, outside the project, succeed at once.")
            }
            (Some(_), ..) => "Approvals and emails succeed at once.".into(),
            (None, _, Some(until)) if job_type == "wait_time" => return Some(Length::Until(until)),
            _ if job_type.starts_with("wait_") && job.needs_agent() => {
                format!("`{job_type}` jobs are met at once, unless given a duration.")
            }
            _ => return None,
        };
        self.notes.insert(note);
        Some(Length::Fixed(SignedDuration::ZERO))
    }
}

fn stand_in(job: &mut Job, pool: String) {
    (job.job_type, job.pool) = (STAND_IN.into(), Some(pool));
    job.labels.clear();
    (job.control, job.connection, job.with, job.env) = Default::default();
}

/// Another team's pool is played as one of the team's own.
fn pool_name(name: &str) -> String {
    name.replace('/', ".")
}

fn check_durations(flows: &[Flow], assumed: &Assumptions) -> Result<(), String> {
    let jobs = flows
        .iter()
        .flat_map(|flow| flow.jobs.iter().map(|job| format!("{}/{}", flow.name, job.name)));
    let known: BTreeSet<String> = flows.iter().map(|flow| flow.name.clone()).chain(jobs).collect();
    match assumed.durations.keys().find(|name| !known.contains(*name)) {
        Some(name) => Err(format!(
            "a duration is given for `{name}`, which is no FLOW or FLOW/JOB{}",
            suggestion(name, known.iter().map(String::as_str))
        )),
        None => Ok(()),
    }
}

/// Makes the flow fire only in the range, which also means that no wait needs a tick outside it.
fn bound_schedules(
    flow: &mut Flow,
    assumed: &Assumptions,
    ticks_left: &mut usize,
) -> Result<Range<Timestamp>, String> {
    let range = Dating::new(flow)?.window_between(&assumed.start, &assumed.end)?;
    if range.end.duration_since(range.start) > LONGEST
        || range.end.checked_add(LONGEST + 4 * OVERTIME).is_err()
    {
        return Err(format!(
            "{} to {} cannot be rehearsed: the most is 10 years, before the year 9989",
            assumed.start, assumed.end
        ));
    }
    let (before, last) =
        (range.start - SignedDuration::from_millis(1), range.end - SignedDuration::from_millis(1));
    for schedule in &mut flow.schedules {
        schedule.start = schedule.start.max(Some(range.start));
        schedule.end = Some(schedule.end.map_or(last, |end| end.min(last)));
        let ticks = Ticks::new(schedule, flow.calendar.as_ref())?;
        let fires = std::iter::successors(ticks.next_after(before), |&tick| ticks.next_after(tick));
        *ticks_left = ticks_left
            .checked_sub(fires.take(*ticks_left + 1).count())
            .ok_or_else(too_many_runs)?;
    }
    Ok(range)
}
