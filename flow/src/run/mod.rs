//! The state machine of one run.
//!
//! Callers say what happened and when; the run answers with [`Effect`]s and the list of jobs whose
//! records changed. Those records and [`Progress`] are all that must be stored. The work for one
//! event is proportional to the edges that it touches.

mod attempt;
mod ending;
mod explain;
mod holding_up;
mod items;
mod options;
mod propagate;
mod repair;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::ending::ENDED_AT;
pub use attempt::Outcome;
pub use explain::LOOKS_AGAIN;
pub use items::Item;
pub use repair::Redo;

use crate::context::{Context, Failure, RunFacts, Upstream};
use crate::graph::{Graph, JobIndex};
use crate::model::is_default;
use crate::options::RunOptions;
use crate::passwords::Passwords;
use crate::trigger::Tally;
use crate::{Job, JobState, Object, RunState};

/// The world outside the run, as it is when an event is applied.
#[derive(Debug, Clone, Copy)]
pub struct Moment<'a> {
    pub now: Timestamp,
    /// The team's variables, for `when`.
    pub vars: &'a BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRecord {
    pub state: JobState,
    /// Attempts started, over all reruns.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// Failed attempts since the last rerun, which is what `retries` limits.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    /// How often the open attempt has slept. Above 0, the next start continues that attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub leg: u32,
    /// The request chose other jobs. This one is skipped, and rules see a success.
    #[serde(skip_serializing_if = "is_default")]
    pub left_out: bool,
    /// For `depends_on_past`: the previous date no longer holds it back.
    #[serde(skip_serializing_if = "is_default")]
    pub past_cleared: bool,
    /// It is being stopped for taking too long, so its attempt will count as failed.
    #[serde(skip_serializing_if = "is_default")]
    pub overdue: bool,
    /// Present if it is one item of a job with `for_each`.
    #[serde(skip_serializing_if = "is_default")]
    pub item: Option<Arc<Item>>,
    #[serde(skip_serializing_if = "has_none")]
    pub outputs: Arc<Object>,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// When its latest attempt, or the one to come, was ready to run.
    #[serde(skip_serializing_if = "is_default")]
    pub queued_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub ended_at: Option<Timestamp>,
    /// When a waiting job is looked at again, or a queued one gives up.
    #[serde(skip_serializing_if = "is_default")]
    pub wake_at: Option<Timestamp>,
}

impl JobRecord {
    /// The position in the flow of the job that defines this one, which is at `position`.
    pub fn origin(&self, position: JobIndex) -> JobIndex {
        self.item.as_ref().map_or(position, |item| item.job)
    }

    pub fn name<'a>(&'a self, graph: &'a Graph, position: JobIndex) -> &'a str {
        self.item.as_ref().map_or_else(|| &graph.job(position).name, |item| &item.name)
    }

    /// Whether an agent, a child run or a delivery has its attempt, or it is a group under way.
    pub fn is_under_way(&self) -> bool {
        matches!(self.state, JobState::Running | JobState::Lost | JobState::Cancelling)
    }

    pub fn waits_for_past(&self) -> bool {
        (self.state, self.leg, self.wake_at) == (JobState::Waiting, 0, None)
    }
}

fn has_none(outputs: &Arc<Object>) -> bool {
    outputs.is_empty()
}

/// The part of a run's own record that changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub state: RunState,
    pub reruns: u32,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// Why it is cancelled or failed.
    pub reason: Option<String>,
    /// States with no job are left out.
    pub counts: BTreeMap<JobState, u32>,
    /// It was paused before it began, and has not been resumed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// The job is queued and wants an agent.
    Ready(JobIndex),
    /// Call [`Run::wake`] then.
    WakeAt(JobIndex, Timestamp),
    /// Tell the job's agent to stop it.
    Stop(JobIndex),
    /// Call [`Run::clear_past`] once the job has done well enough for the previous date.
    AwaitPast(JobIndex),
    /// Some decisions were put off, so as not to keep others waiting. Call [`Run::carry_on`].
    CarryOn,
    /// An attempt is over. The record is as it ended, before any retry.
    AttemptEnded(JobIndex, Box<JobRecord>),
}

#[derive(Debug)]
pub struct Run {
    graph: Arc<Graph>,
    facts: Arc<RunFacts>,
    options: Arc<RunOptions>,
    /// Looked for when they are first needed.
    passwords: OnceLock<Passwords>,
    /// It stays behind an earlier run of its flow.
    follows: bool,
    progress: Progress,
    /// The flow's jobs in its order, and after them the items of those with `for_each`.
    jobs: Vec<JobRecord>,
    /// For each job with `for_each`, every item that it has had.
    items: HashMap<JobIndex, Vec<JobIndex>>,
    /// For each job, the states of the jobs that it needs.
    tallies: Vec<Tally>,
    /// For each group, how many members have not ended.
    open_members: Vec<u32>,
    /// Jobs that have not ended, and how many of them `finally` jobs still wait for.
    open: usize,
    open_before_finally: usize,
    /// A failure or an end job has already kept every unstarted job from starting.
    halted: bool,
    /// The fuel that templates have taken during this event, and the jobs put off for want of more.
    fuel_spent: u64,
    put_off: Vec<JobIndex>,
    changed: Vec<JobIndex>,
    effects: Vec<Effect>,
}

impl Run {
    /// A queued run. If `only` names jobs, the others are left out.
    pub fn new(graph: Arc<Graph>, facts: Arc<RunFacts>, only: &[JobIndex]) -> Self {
        let mut run = Self::restore(graph, facts, Progress::default(), []);
        if !only.is_empty() {
            run.leave_out_all_but(only);
        }
        run
    }

    /// A run as it was stored; jobs with no record are pending. It asks again for whatever it was
    /// waiting for.
    pub fn restore(
        graph: Arc<Graph>,
        facts: Arc<RunFacts>,
        progress: Progress,
        records: impl IntoIterator<Item = (JobIndex, JobRecord)>,
    ) -> Self {
        let mut jobs = vec![JobRecord::default(); graph.flow().jobs.len()];
        let mut items = HashMap::<_, Vec<_>>::new();
        let mut effects = Vec::new();
        for (job, record) in records {
            match record.state {
                JobState::Queued => effects.push(Effect::Ready(job)),
                JobState::Cancelling => effects.push(Effect::Stop(job)),
                _ if record.waits_for_past() => effects.push(Effect::AwaitPast(job)),
                _ => {}
            }
            effects.extend(record.wake_at.map(|at| Effect::WakeAt(job, at)));
            if let Some(item) = &record.item {
                items.entry(item.job).or_default().push(job);
            }
            jobs.resize(jobs.len().max(job + 1), JobRecord::default());
            jobs[job] = record;
        }
        let may_be_put_off = |&job: &JobIndex| {
            let has_templates = graph.node(job).early_references.is_some();
            has_templates
                && jobs[job].state == JobState::Pending
                && progress.state != RunState::Queued
                && !progress.state.is_final()
        };
        let put_off: Vec<_> = (0..graph.flow().jobs.len()).filter(may_be_put_off).collect();
        effects.extend((!put_off.is_empty()).then_some(Effect::CarryOn));
        let mut run = Self {
            graph,
            facts,
            options: Arc::default(),
            passwords: OnceLock::new(),
            follows: false,
            progress,
            jobs,
            items,
            tallies: Vec::new(),
            open_members: Vec::new(),
            open: 0,
            open_before_finally: 0,
            halted: false,
            fuel_spent: 0,
            put_off,
            changed: Vec::new(),
            effects,
        };
        run.recount();
        run
    }

    /// Lets a queued run begin.
    pub fn start(&mut self, moment: Moment<'_>) {
        if self.progress.state == RunState::Queued {
            self.progress.state =
                if self.progress.held { RunState::Paused } else { RunState::Running };
            self.progress.started_at = Some(moment.now);
            self.propagate((0..self.jobs.len()).collect(), moment);
        }
    }

    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    pub fn facts(&self) -> &Arc<RunFacts> {
        &self.facts
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn job(&self, job: JobIndex) -> &JobRecord {
        &self.jobs[job]
    }

    /// How many jobs it has, items included.
    pub fn size(&self) -> usize {
        self.jobs.len()
    }

    /// The job as the flow defines it.
    pub fn spec(&self, job: JobIndex) -> &Job {
        self.graph.job(self.jobs[job].origin(job))
    }

    pub fn name(&self, job: JobIndex) -> &str {
        self.jobs[job].name(&self.graph, job)
    }

    /// Whether it runs nothing itself, and only starts its members or items and ends with them.
    pub fn is_container(&self, job: JobIndex) -> bool {
        self.jobs[job].item.is_none()
            && (self.spec(job).is_group || self.spec(job).for_each.is_some())
    }

    /// Takes a flow that differs from the run's only in what its jobs are given.
    pub fn replace_graph(&mut self, graph: Arc<Graph>) {
        (self.graph, self.passwords) = (graph, OnceLock::new());
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// The jobs whose records changed since the last call. One may be listed more than once.
    pub fn take_changed(&mut self) -> Vec<JobIndex> {
        std::mem::take(&mut self.changed)
    }

    /// What the open attempt's templates can see, secrets apart.
    pub fn context(&self, job: JobIndex, vars: &BTreeMap<String, String>) -> Context {
        let record = &self.jobs[job];
        let item = record.item.as_ref().map(|item| item.value.clone());
        let base =
            Context { item, started_at: record.started_at, ..self.base_context(record.attempts) };
        let mut context = self
            .graph
            .attempt_context(record.origin(job), base, vars, |other| self.upstream(other));
        context.properties.extend(self.options.properties_of(&self.graph, record.origin(job)));
        Context { job: self.name(job).to_owned(), ..context }
    }

    fn passwords(&self) -> &Passwords {
        self.passwords.get_or_init(|| Passwords::of_run(&self.graph, &self.facts, &self.options))
    }

    /// Reasons reach viewers and alerts, and may quote a value that was wrong.
    fn without_passwords(&self, job: JobIndex, reason: String) -> String {
        let record = &self.jobs[job];
        let item = record.item.as_ref().map(|item| &item.value);
        Passwords::of_job(&self.graph, record.origin(job), item).mask(self.passwords().mask(reason))
    }

    fn needed_by<'a>(&self, graph: &'a Graph, job: JobIndex) -> &'a [JobIndex] {
        if self.jobs[job].item.is_some() { &[] } else { &graph.node(job).needed_by }
    }

    /// The group, or the job with `for_each`, that it is part of.
    fn container(&self, job: JobIndex) -> Option<JobIndex> {
        self.jobs[job]
            .item
            .as_ref()
            .map_or_else(|| self.graph.node(job).group, |item| Some(item.job))
    }

    fn members(&self, job: JobIndex) -> &[JobIndex] {
        match self.items.get(&job) {
            Some(items) => items,
            None if self.jobs[job].item.is_some() => &[],
            None => &self.graph.node(job).members,
        }
    }

    fn base_context(&self, attempt: u32) -> Context {
        Context {
            run: self.facts.clone(),
            run_started_at: self.progress.started_at.unwrap_or(self.facts.logical_date),
            attempt,
            ..Context::default()
        }
    }

    fn upstream(&self, job: JobIndex) -> Upstream {
        let JobRecord { state, ref outputs, ref reason, exit_code, ended_at, .. } = self.jobs[job];
        let failure = (state == JobState::Failed)
            .then(|| Box::new(Failure { reason: reason.clone(), exit_code, at: ended_at }));
        Upstream { state, outputs: outputs.clone(), failure }
    }

    /// The only way that a job's state changes while the run is live.
    fn set_state(&mut self, job: JobIndex, state: JobState) -> &mut JobRecord {
        let counts = &mut self.progress.counts;
        let before = std::mem::replace(&mut self.jobs[job].state, state);
        match counts.get_mut(&before) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&before)),
        }
        *counts.entry(state).or_default() += 1;
        self.changed.push(job);
        &mut self.jobs[job]
    }

    fn leave_out_all_but(&mut self, only: &[JobIndex]) {
        let mut chosen = vec![false; self.jobs.len()];
        let mut around_chosen = chosen.clone();
        for &job in only {
            chosen[job] = true;
            self.graph.with_groups(job).for_each(|level| around_chosen[level] = true);
        }
        for (job, record) in self.jobs.iter_mut().enumerate() {
            if !around_chosen[job] && !self.graph.with_groups(job).any(|level| chosen[level]) {
                record.left_out = true;
                self.changed.push(job);
            }
        }
    }
}
