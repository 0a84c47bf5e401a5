//! A run that has not ended: its state machine, plus where its jobs are.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::links::FlowId;
use millrace_flow::names::suggestion;
use millrace_flow::run::Run;
use millrace_flow::{JobState, RunState};
use millrace_protocol::agent::{AssignmentId, WorkspaceId};
use tokio::sync::oneshot;

use super::Outcome;
use super::admission::{GateKey, gate_of};
use super::lanes::{Lane, LaneClass, Limit};
use crate::error::{Error, Result};
use crate::records::{
    AgentId, Awaited, Binding, JobRow, PinnedPlugin, Placement, PoolKey, ProgressRecord, RunRecord,
    Workspaces,
};
use crate::store::StoredRun;

pub(super) struct LiveRun {
    pub record: Arc<RunRecord>,
    pub team: Arc<str>,
    pub run: Run,
    pub workspaces: Workspaces,
    /// Only for jobs that have had an attempt.
    pub placements: HashMap<JobIndex, Placement>,
    pub flow: Arc<FlowId>,
    /// Its gate, and how many runs may be active there.
    pub gate: (GateKey, usize),
    pub lanes: Vec<Lane>,
    pub lane_of: HashMap<LaneClass, usize>,
    /// What the agent that has its workspace in each pool must have.
    pub labels_by_pool: OnceLock<HashMap<PoolKey, Arc<BTreeSet<String>>>>,
    /// Against its team's quota.
    pub counts_as_queued: bool,
    pub limits_taken: HashMap<JobIndex, Vec<Limit>>,
    /// The flow that each of its waiting jobs has asked about.
    pub waits: HashMap<JobIndex, Arc<FlowId>>,
    /// Its state when its effects were last acted on.
    pub absorbed_state: Option<RunState>,
    /// The log end, if only an empty one, of each of this turn's results, until it is stored.
    pub log_tails: HashMap<JobIndex, Vec<u8>>,
    pub revision: i64,
    pub job_revisions: Vec<i64>,
    unsaved_jobs: Vec<JobIndex>,
    saved_state: Option<RunState>,
    pub watchers: Watchers,
    pub goals: super::deadlines::Goals,
    pub time_limits: super::time_limits::TimeLimits,
    pub followers: super::overlap::Followers,
}

#[derive(Default)]
pub(super) struct Watchers {
    pub of_end: Vec<oneshot::Sender<StoredRun>>,
    pub of_run: Vec<oneshot::Sender<StoredRun>>,
    pub of_jobs: HashMap<JobIndex, Vec<oneshot::Sender<StoredRun>>>,
}

impl LiveRun {
    pub fn new(record: Arc<RunRecord>, mut run: Run) -> Self {
        run.set_options(record.options.clone(), record.follows.is_some());
        let facts = &record.facts;
        let flow = Arc::new(FlowId::new(&facts.team, &facts.project, &facts.flow));
        Self {
            gate: gate_of(
                &flow,
                run.graph(),
                record.schedule.filter(|_| record.options.overlap.is_none()),
            ),
            flow,
            team: record.facts.team.as_str().into(),
            job_revisions: vec![0; run.size()],
            record,
            run,
            workspaces: Workspaces::default(),
            placements: HashMap::new(),
            lanes: Vec::new(),
            lane_of: HashMap::new(),
            labels_by_pool: OnceLock::new(),
            counts_as_queued: false,
            limits_taken: HashMap::new(),
            waits: HashMap::new(),
            absorbed_state: None,
            log_tails: HashMap::new(),
            revision: 0,
            unsaved_jobs: Vec::new(),
            saved_state: None,
            watchers: Watchers::default(),
            goals: Default::default(),
            time_limits: Default::default(),
            followers: Default::default(),
        }
    }

    pub fn restore(stored: &StoredRun, graph: Arc<Graph>, rows: &[(JobIndex, JobRow)]) -> Self {
        let ProgressRecord { progress, revision, workspaces } = stored.status.clone();
        let saved_state = Some(progress.state);
        let records = rows.iter().map(|(job, row)| (*job, row.job.clone()));
        let run = Run::restore(graph, stored.record.facts.clone(), progress, records);
        let mut live =
            Self { revision, workspaces, saved_state, ..Self::new(stored.record.clone(), run) };
        for (job, row) in rows {
            live.job_revisions[*job] = row.revision;
            if row.placement != Placement::default() {
                live.placements.insert(*job, row.placement.clone());
            }
        }
        live
    }

    pub fn id(&self) -> i64 {
        self.record.facts.id
    }

    pub fn team(&self) -> &str {
        &self.team
    }

    pub fn salt(&self) -> u32 {
        let start = self.record.facts.uuid.get(..8).unwrap_or_default();
        u32::from_str_radix(start, 16).unwrap_or_default()
    }

    pub fn workspace_id(&self) -> WorkspaceId {
        WorkspaceId {
            run: self.id(),
            salt: self.salt(),
            generation: self.workspaces.generation,
            only_for: None,
        }
    }

    /// Meaningful only while an agent holds the job.
    pub fn assignment_id(&self, job: JobIndex) -> AssignmentId {
        let record = self.run.job(job);
        AssignmentId {
            run: self.id(),
            salt: self.salt(),
            job: job as u32,
            attempt: record.attempts,
            leg: record.leg,
        }
    }

    pub fn find(&self, name: &str) -> Result<JobIndex> {
        let names = (0..self.run.size()).map(|job| self.run.name(job));
        self.run
            .find(name)
            .ok_or_else(|| Error::not_found("job", name).with(suggestion(name, names)))
    }

    /// A job that a newer version has given `for_each` has only that of an earlier attempt.
    fn own_placement(&self, job: JobIndex) -> Option<&Placement> {
        self.placements.get(&job).filter(|_| !self.run.is_container(job))
    }

    /// The agent that holds the job now.
    pub fn holder(&self, job: JobIndex) -> Option<&AgentId> {
        self.own_placement(job).filter(|_| self.run.job(job).is_under_way())?.agent.as_ref()
    }

    /// What the open attempt of a control job is waiting for.
    pub fn awaited(&self, job: JobIndex) -> Option<&Awaited> {
        let record = self.run.job(job);
        let is_open =
            record.is_under_way() || (record.state == JobState::Waiting && record.leg > 0);
        self.own_placement(job).filter(|_| is_open)?.awaited.as_deref()
    }

    /// The flow that a `flow` or `wait_flow` job names.
    pub fn linked_flow(&self, job: JobIndex) -> Result<FlowId> {
        let (name, _) = self
            .run
            .spec(job)
            .linked_flow()
            .ok_or_else(|| Error::invalid("`flow` must name a flow"))?;
        Ok(name.seen_from(&self.flow))
    }

    pub fn is_startable(&self, job: JobIndex) -> bool {
        self.run.job(job).state == JobState::Queued
            && self.run.progress().state != RunState::Paused
            && !self.record.restored
    }

    /// `None` for a job that needs no agent.
    pub fn plugin(&self, job: JobIndex) -> Option<&Result<PinnedPlugin, String>> {
        let spec = self.run.spec(job);
        self.record.pins.plugins.get(&spec.job_type).filter(|_| spec.needs_agent())
    }

    /// Whether it needs the workspace that the run's jobs share.
    pub fn needs_workspace(&self, job: JobIndex) -> bool {
        !self.is_isolated()
            && matches!(self.plugin(job), Some(Ok(plugin)) if plugin.capabilities.needs_workspace())
    }

    pub fn pool(&self, job: JobIndex) -> Option<&PoolKey> {
        self.record.pins.pool_of(self.run.spec(job))
    }

    pub fn replace_record(&mut self, record: RunRecord) {
        (self.record, self.saved_state) = (Arc::new(record), None);
        self.labels_by_pool.take();
    }

    pub fn binding(&self, pool: &PoolKey) -> Option<&Binding> {
        self.workspaces.bindings.iter().find(|binding| binding.pool == *pool)
    }

    /// The job's placement, which will be stored.
    pub fn place(&mut self, job: JobIndex) -> &mut Placement {
        self.mark_changed(job);
        self.placements.entry(job).or_default()
    }

    /// The revision is raised when the run's effects are absorbed, which follows every change.
    pub fn mark_changed(&mut self, job: JobIndex) {
        self.job_revisions.resize(self.run.size(), 0);
        self.job_revisions[job] = self.revision + 1;
        self.unsaved_jobs.push(job);
    }

    pub fn stored(&self) -> StoredRun {
        let status = ProgressRecord {
            progress: self.run.progress().clone(),
            revision: self.revision,
            workspaces: self.workspaces.clone(),
        };
        StoredRun { record: self.record.clone(), status }
    }

    pub fn row(&self, job: JobIndex) -> JobRow {
        JobRow {
            job: self.run.job(job).clone(),
            placement: self.placements.get(&job).cloned().unwrap_or_default(),
            revision: self.job_revisions[job],
        }
    }

    /// Writes what changed, and tells those who wait for it.
    pub fn save(&mut self, outcome: &mut Outcome) {
        let stored = self.stored();
        let state = stored.status.progress.state;
        if self.saved_state.replace(state) != Some(state) {
            outcome.batch.put_run(&self.record, state);
        }
        outcome.batch.put_progress(&stored);
        let mut woken = std::mem::take(&mut self.watchers.of_run);
        let mut jobs = std::mem::take(&mut self.unsaved_jobs);
        jobs.sort_unstable();
        jobs.dedup();
        for job in jobs {
            outcome.batch.put_job(self.id(), job, &self.row(job));
            woken.extend(self.watchers.of_jobs.remove(&job).into_iter().flatten());
        }
        if state.is_final() {
            woken.append(&mut self.watchers.of_end);
        }
        woken.into_iter().for_each(|watcher| outcome.send(watcher, stored.clone()));
    }
}
