//! The deadlines of live runs: one alert when one passes, and one earlier if it looks bound to.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::links::FlowId;
use millrace_flow::model::{Control, Occasion};
use millrace_flow::time::show_instant;
use millrace_flow::{JobState, RunState};

use super::live_run::LiveRun;
use super::occasions::targets;
use super::outbox::{Notice, listed};
use super::{Scheduler, Timer};
use crate::hindsight::Inquiry;

/// The least time between two forecasts of a run.
const FORECAST_STEP: SignedDuration = SignedDuration::from_mins(1);

/// What must have succeeded by when: a job, or with `None` the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Goal {
    pub at: Timestamp,
    pub job: Option<JobIndex>,
}

impl Goal {
    /// Those of a run that is due then, earliest first.
    pub fn all(graph: &Graph, due_at: Timestamp) -> Vec<Self> {
        let jobs = graph.flow().jobs.iter().enumerate().map(|(it, job)| (Some(it), job.deadline));
        let goals = jobs.chain([(None, graph.flow().deadline)]).filter_map(|(job, deadline)| {
            Some(Self { at: deadline?.for_run_due(due_at, graph.dating().zone()), job })
        });
        goals.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Those under `late`, else those under `failed`, else no one, which shows as a failed alert.
    pub(super) fn targets(self, graph: &Graph) -> Vec<Option<String>> {
        let of = |occasion| {
            let own =
                self.job.into_iter().flat_map(move |it| targets(&graph.job(it).notify, occasion));
            Vec::from_iter(own.chain(targets(&graph.flow().notify, occasion)).cloned().map(Some))
        };
        let lists = [of(Occasion::Late), of(Occasion::Failed)];
        lists.into_iter().find(|list| !list.is_empty()).unwrap_or_else(|| vec![None])
    }

    pub(super) fn in_words(self, graph: &Graph, verb: &str) -> String {
        let job = self.job.map(|job| format!("`{}` ", graph.job(job).name)).unwrap_or_default();
        format!("{job}{verb} its deadline of {}", show_instant(self.at, graph.dating().zone()))
    }
}

/// What a run's lateness is counted under: its tick if it has one, as that is known before it is.
pub(super) fn late_cause(schedule: Option<(i64, Timestamp)>, run: i64) -> String {
    schedule.map_or_else(|| format!("run {run}"), |(id, tick)| format!("tick {id} {tick}"))
}

#[derive(Default)]
pub(super) struct Goals {
    /// Earliest first.
    all: Vec<Goal>,
    /// How many of them have been judged.
    passed: usize,
    /// How long each job usually takes, for as long as a forecast is wanted.
    usual: Option<Vec<SignedDuration>>,
    timer: Option<Timestamp>,
}

impl LiveRun {
    /// The earliest deadline that has passed unmet.
    pub(super) fn overdue(&self, now: Timestamp) -> Option<Goal> {
        self.goals.all.iter().copied().find(|goal| goal.at <= now && !self.has_met(*goal))
    }

    fn has_met(&self, goal: Goal) -> bool {
        let state = goal.job.map(|job| self.run.job(job).state);
        matches!(state, Some(JobState::Succeeded | JobState::Skipped))
    }

    /// When each job would end, given slots at once and inputs now. So it errs on the early side.
    fn forecast(&self, usual: &[SignedDuration], now: Timestamp) -> Vec<Timestamp> {
        let graph = self.run.graph();
        let mut ends = vec![now; graph.flow().jobs.len()];
        for &job in graph.order() {
            let (spec, record) = (graph.job(job), self.run.job(job));
            let needs = spec.needs.iter().filter_map(|name| graph.find(name));
            let ready = needs.map(|need| ends[need]).max().unwrap_or(now);
            // How long a wait took before says when its input came, not how long it needs.
            let waits =
                spec.control == Some(Control::Approval) || spec.job_type.starts_with("wait_");
            let start = record.started_at.filter(|_| record.is_under_way()).unwrap_or(ready);
            let takes = usual.get(job).copied().filter(|_| !waits).unwrap_or_default();
            if !record.state.is_final() {
                ends[job] = start.checked_add(takes).unwrap_or(Timestamp::MAX).max(now);
            }
        }
        ends
    }

    /// The jobs that are in the way, of those that `goal` needs.
    fn blockers(&self, goal: Option<JobIndex>) -> Vec<JobIndex> {
        let (graph, mut needed, mut open) =
            (self.run.graph(), BTreeSet::new(), Vec::from_iter(goal));
        while let Some(job) = open.pop() {
            if needed.insert(job) && self.run.job(job).state != JobState::Succeeded {
                let needs = self.with_containers(job).flat_map(|it| &graph.job(it).needs);
                open.extend(needs.filter_map(|name| graph.find(name)));
            }
        }
        let is_in_the_way = |&job: &JobIndex| {
            let state = self.run.job(job).state;
            let is_open = !state.is_final() && state != JobState::Pending;
            let holds_others = self.run.is_container(job) && state == JobState::Running;
            (is_open || state == JobState::Failed)
                && !holds_others
                && (goal.is_none() || self.with_containers(job).any(|it| needed.contains(&it)))
        };
        (0..self.run.size()).filter(is_in_the_way).collect()
    }
}

impl Scheduler {
    /// A backfill has no deadlines, and a rerun has none that has passed.
    pub(super) fn watch_deadlines(&mut self, id: i64) {
        let (now, live) = (self.now, self.live_mut(id));
        let mut all = Goal::all(live.run.graph(), live.record.facts.due_at);
        all.retain(|goal| {
            !live.record.background && (live.run.progress().reruns == 0 || goal.at > now)
        });
        let Some(last) = all.last().map(|goal| goal.at) else { return };
        let (flow, graph) = (FlowId::clone(&live.flow), live.run.graph().clone());
        // Not at once, so that an overdue run has first said what it waits for.
        let first = all[0].at.max(now + super::runs::NEXT_TURN);
        live.goals = Goals { all, timer: Some(first), ..Goals::default() };
        self.set_timer(first, Timer::Deadline(id));
        if last > now {
            self.turn.outcome.inquiries.push(Inquiry::Durations { run: id, flow, graph });
        }
    }

    pub(super) fn take_durations(&mut self, id: i64, usual: &[SignedDuration]) {
        if let Some(live) = self.runs.get_mut(&id) {
            (live.goals.usual, live.goals.timer) = (Some(usual.to_vec()), Some(self.now));
            self.check_deadlines(id);
        }
    }

    pub(super) fn check_deadlines(&mut self, id: i64) {
        let now = self.now;
        let is_due = |live: &&mut LiveRun| live.goals.timer.is_some_and(|at| at <= now);
        let Some(live) = self.runs.get_mut(&id).filter(is_due) else { return };
        let state = live.run.progress().state;
        if state.is_final() || state == RunState::Cancelling {
            return;
        }
        let passed = live.goals.all.partition_point(|goal| goal.at <= now);
        let judged = std::mem::replace(&mut live.goals.passed, passed);
        let live = &self.runs[&id];
        // While an earlier deadline is unmet, a later one is the same news.
        let (mut told, mut alerts) = (BTreeSet::new(), Vec::new());
        for (position, &goal) in live.goals.all[..passed].iter().enumerate() {
            let to = goal.targets(live.run.graph()).into_iter().filter(|_| !live.has_met(goal));
            let to = to.filter(|target| told.insert(target.clone()) && position >= judged);
            alerts.extend(to.map(|target| (self.late(live, goal, None), target)));
        }
        let mut next = live.goals.all.get(passed).map(|goal| goal.at);
        let mut is_forecast_over = false;
        if let Some(usual) = &live.goals.usual {
            let ends = live.forecast(usual, now);
            let last = ends.iter().copied().max().unwrap_or(now);
            is_forecast_over = true;
            for &goal in live.goals.all[passed..].iter().filter(|&&goal| !live.has_met(goal)) {
                let end = goal.job.map_or(last, |job| ends[job]);
                if end > goal.at {
                    let to = goal.targets(live.run.graph()).into_iter();
                    let to = to.filter(|target| told.insert(target.clone()));
                    alerts.extend(to.map(|target| (self.late(live, goal, Some(end)), target)));
                } else {
                    // A forecast slips no faster than time passes.
                    let again = now + goal.at.duration_since(end).max(FORECAST_STEP);
                    (next, is_forecast_over) = (next.min(Some(again)), false);
                }
            }
        }
        let goals = &mut self.live_mut(id).goals;
        goals.timer = next;
        goals.usual.take_if(|_| is_forecast_over);
        next.into_iter().for_each(|at| self.set_timer(at, Timer::Deadline(id)));
        alerts.iter().for_each(|(notice, target)| self.raise(notice, target.as_deref()));
    }

    fn late(&self, live: &LiveRun, goal: Goal, forecast: Option<Timestamp>) -> Notice {
        let (graph, record) = (live.run.graph(), &live.record);
        let run = late_cause(record.schedule.map(|id| (id, record.facts.due_at)), live.id());
        let (cause, verb) = match forecast {
            Some(_) => (format!("{run} forecast"), "is likely to miss"),
            None => (format!("{run} {}", goal.at), "has missed"),
        };
        let expected = forecast.map(|end| {
            let end =
                show_instant(end.round(jiff::Unit::Second).unwrap_or(end), graph.dating().zone());
            format!("going by recent runs, it will not be done before {end}")
        });
        let body = listed(expected.into_iter().chain(self.obstacles(live, goal.job)));
        Notice { body, ..live.notice(Occasion::Late, cause, &goal.in_words(graph, verb)) }
    }

    /// What a job, or with `None` the run, is held up by.
    pub(super) fn obstacles(&self, live: &LiveRun, goal: Option<JobIndex>) -> Vec<String> {
        let state = live.run.progress().state;
        if state == RunState::Queued {
            return vec!["the run is queued behind earlier runs of its flow".into()];
        }
        let line = |status: super::JobStatus| {
            let why = status.why.map(|why| format!(": {why}")).unwrap_or_default();
            format!("`{}` is {}{why}", live.run.name(status.job), status.row.job.state)
        };
        let jobs = self.statuses(live, live.blockers(goal).into_iter()).into_iter().map(line);
        (state == RunState::Paused)
            .then(|| "the run is paused".into())
            .into_iter()
            .chain(jobs)
            .collect()
    }
}
