//! What the scheduler has done, told once it is committed.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::context::RunFacts;
use millrace_flow::{JobState, RunState};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use super::{ACTIVITY, traces};

pub(super) struct Counts {
    pub runs_ended: BTreeMap<RunState, Counter>,
    pub attempts_ended: BTreeMap<JobState, Counter>,
    pub ticks_missed: Counter,
    pub tick_delay: Histogram,
    pub commits: Histogram,
}

pub(super) static COUNTS: LazyLock<Counts> = LazyLock::new(|| {
    let of_runs = RunState::ALL.iter().filter(|state| state.is_final());
    let of_attempts = JobState::ALL.iter().filter(|state| state.is_final());
    Counts {
        runs_ended: of_runs.map(|&state| (state, Counter::default())).collect(),
        attempts_ended: of_attempts.map(|&state| (state, Counter::default())).collect(),
        ticks_missed: Counter::default(),
        tick_delay: Histogram::new([0.01, 0.1, 1.0, 10.0, 60.0, 600.0]),
        commits: Histogram::new(exponential_buckets(0.000_25, 2.0, 16)),
    }
});

pub fn committed(took: Duration) {
    COUNTS.commits.observe(took.as_secs_f64());
}

pub fn tick_fired(delay: SignedDuration) {
    COUNTS.tick_delay.observe(delay.as_secs_f64());
}

pub fn ticks_missed(count: u32) {
    COUNTS.ticks_missed.inc_by(count.into());
}

/// `time` is from its start until now.
pub fn run_moved(run: &RunFacts, reruns: u32, state: RunState, time: (Timestamp, Timestamp)) {
    let RunFacts { id, team, project, flow, .. } = run;
    tracing::info!(target: ACTIVITY, run = id, team, project, flow, state = state.as_str(), "run");
    if let Some(ended) = COUNTS.runs_ended.get(&state) {
        ended.inc();
        traces::of_run(run, reruns, state, time);
    }
}

pub fn attempt_ended(
    run: &RunFacts,
    reruns: u32,
    (job, attempt): (&str, u32),
    state: JobState,
    time: (Timestamp, Timestamp),
) {
    let (id, team, word) = (run.id, &run.team, state.as_str());
    tracing::info!(target: ACTIVITY, run = id, team, job, attempt, state = word, "attempt");
    COUNTS.attempts_ended.get(&state).map(Counter::inc);
    traces::of_attempt(run, reruns, (job, attempt), state, time);
}
