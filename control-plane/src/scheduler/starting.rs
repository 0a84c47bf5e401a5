//! Making a run: on request, on a tick, on another flow's result, or as a child.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use millrace_flow::context::RunFacts;
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::links::FlowId;
use millrace_flow::model::{Overlap, StartOn};
use millrace_flow::options::RunOptions;
use millrace_flow::run::Run;
use millrace_flow::{Flow, Object, RunKind, params};
use millrace_protocol::api::Role;
use millrace_protocol::random_hex;

use super::admission::gate_of;
use super::control::declared_approver;
use super::live_run::LiveRun;
use super::{Project, Scheduler};
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{IdempotencyKey, Parent, Pins, PoolKey, RunRecord};
use crate::store::{Event, StoredRun};

/// How many runs may lead to one another, through children and `start_on`.
const DEEPEST: u32 = 50;

/// A request for a run, already checked against its flow.
#[derive(Debug, Clone)]
pub struct RunRequest {
    pub project: Arc<Project>,
    pub graph: Arc<Graph>,
    pub params: Object,
    pub given_params: Vec<String>,
    /// Without it, the date follows from when the run is due.
    pub logical_date: Option<Timestamp>,
    pub pool: Option<String>,
    pub only: Vec<JobIndex>,
    pub options: Arc<RunOptions>,
    pub paused: bool,
}

impl RunRequest {
    pub fn new(project: Arc<Project>, flow: &str, given: &Object) -> Result<Self> {
        let graph = project.flow(flow)?.clone();
        let params = params::resolve(graph.flow(), given)
            .map_err(|mistakes| Error::invalid(mistakes.join("; ")))?;
        let (only, options, paused) = Default::default();
        let given_params = given.keys().cloned().collect();
        Ok(Self {
            project,
            graph,
            params,
            given_params,
            logical_date: None,
            pool: None,
            only,
            options,
            paused,
        })
    }

    pub fn with_options(self, options: Arc<RunOptions>) -> Result<Self> {
        options.check(&self.graph).map_err(Error::invalid)?;
        Ok(Self { options, ..self })
    }

    /// Choosing or skipping jobs must not be a way around an approval that they are or follow.
    pub(super) fn approver(&self) -> Option<Role> {
        let chosen = [&self.only[..], &self.options.skipped(&self.graph)].concat();
        let before = self.graph.with_ancestors(&chosen).into_iter();
        before.filter_map(|job| declared_approver(self.graph.job(job))).max()
    }

    pub fn flow_id(&self) -> FlowId {
        FlowId::new(
            &self.project.record.team,
            &self.project.record.project.name,
            &self.graph.flow().name,
        )
    }
}

/// The pool that a parameter names, in a flow that takes one so.
pub(super) fn pool_in<'a>(flow: &Flow, params: &'a Object) -> Option<&'a str> {
    let name = params.get(flow.pool_param.as_ref()?)?.as_str()?;
    Some(name.trim()).filter(|name| !name.is_empty())
}

/// Why a run is made.
#[derive(Debug, Clone, Default)]
pub(super) struct Cause {
    pub kind: RunKind,
    pub by: String,
    /// The member behind it, if `by` is none.
    pub member: Option<String>,
    /// The schedule and its tick.
    pub tick: Option<(i64, Timestamp)>,
    /// A tick that `catchup: all` owes, which queues whatever `overlap` says.
    pub is_owed: bool,
    pub parent: Option<Parent>,
    /// For a flow that names no pool.
    pub pool: Option<PoolKey>,
    pub background: bool,
    pub depth: u32,
}

impl Scheduler {
    pub fn start_run(
        &mut self,
        scope: &Scope,
        request: &RunRequest,
        key: Option<&IdempotencyKey>,
    ) -> Result<StoredRun> {
        self.start_as(RunKind::Manual, scope, request, key)
    }

    pub(super) fn start_as(
        &mut self,
        kind: RunKind,
        scope: &Scope,
        request: &RunRequest,
        key: Option<&IdempotencyKey>,
    ) -> Result<StoredRun> {
        let flow = request.flow_id().as_named_by(scope.team());
        // Whoever can change what a job is given can run any program.
        let editor = (!request.options.properties.is_empty()).then_some(Role::Developer);
        let approver = request.approver().max(editor);
        let definition = request.graph.flow();
        let chosen = request.pool.as_deref().or(pool_in(definition, &request.params));
        let cause = Cause { kind, by: scope.actor().to_owned(), ..Cause::default() };
        let id = (approver.map_or(Ok(()), |role| scope.require(role)))
            .and_then(|()| self.check_pool_choice(scope, &request.project, definition, chosen))
            .and_then(|()| self.create_run(request, cause))
            .inspect_err(|refusal| self.audit(scope.was_refused("run.start", &flow, refusal)))?;
        self.audit(scope.did("run.start", format!("run {id} of {flow}")));
        Ok(self.acknowledge(scope, id, key))
    }

    /// The run as a request has left it, and a record by which a repeat of the request finds it.
    pub(super) fn acknowledge(
        &mut self,
        scope: &Scope,
        id: i64,
        key: Option<&IdempotencyKey>,
    ) -> StoredRun {
        if let Some(key) = key {
            self.batch().add_idempotency_key(scope.team(), key, id);
        }
        self.absorb();
        self.runs[&id].stored()
    }

    pub(super) fn create_run(&mut self, request: &RunRequest, cause: Cause) -> Result<i64> {
        let (version, flow, dating) =
            (&request.project.record, request.graph.flow(), request.graph.dating());
        if cause.depth > DEEPEST {
            return Err(Error::invalid(format!(
                "more than {DEEPEST} runs lead to one another; look for a loop"
            )));
        }
        let asked = request.pool.as_deref().or(pool_in(flow, &request.params));
        let asked = asked.map(|name| self.find_pool(&version.team, name)).transpose()?;
        let pins = self.pin(
            &request.project,
            &request.graph,
            asked.or(cause.pool.clone().filter(|_| flow.pool.is_none())),
        )?;
        let due_at = cause.tick.map_or_else(|| whole_second(self.now), |(_, tick)| tick);
        let logical_date = match request.logical_date {
            Some(given) => dating.rounded(given),
            None => dating.checked_logical_date(due_at).map_err(Error::invalid)?,
        };
        self.check_queued_runs(&version.team, cause.background)?;
        let follows = self.run_to_follow(request, cause.tick.is_some())?;
        self.make_room(request, &cause, logical_date)?;
        self.tally(&version.team.as_str().into(), pins.pools().next()).unsaved.runs += 1;
        self.last_run += 1;
        let schedule = cause.tick.map(|(schedule, _)| schedule);
        let scheduled_by = schedule.and_then(|id| self.schedule_maker(id));
        let is_requested = cause.kind == RunKind::Manual && cause.parent.is_none();
        let answerable = (cause.member.or_else(|| scheduled_by.clone()))
            .or_else(|| (!is_requested).then(|| version.project.deployed_by.clone()));
        let facts = Arc::new(RunFacts {
            id: self.last_run,
            uuid: [4, 2, 2, 2, 6].map(random_hex).join("-"),
            team: version.team.clone(),
            project: version.project.name.clone(),
            version: version.project.version,
            flow: flow.name.clone(),
            kind: cause.kind,
            requested_by: cause.by,
            answerable,
            deployed: version.deployed(),
            logical_date,
            due_at,
            timezone: dating.zone().iana_name().unwrap_or("UTC").to_owned(),
            params: request.params.clone(),
            given_params: request.given_params.clone(),
        });
        let (id, mut run) =
            (facts.id, Run::new(request.graph.clone(), facts.clone(), &request.only));
        let skipped = request.options.skipped(&request.graph);
        run.leave_out(&skipped);
        if request.paused {
            run.pause().expect("a new run is queued");
        }
        let record = RunRecord {
            facts,
            created_at: self.now,
            schedule,
            scheduled_by,
            options: request.options.clone(),
            follows,
            parent: cause.parent,
            background: cause.background,
            partial: !request.only.is_empty() || (!skipped.is_empty() && schedule.is_none()),
            depth: cause.depth,
            definition: None,
            restored: false,
            pins,
        };
        self.enter(LiveRun::new(Arc::new(record), run));
        Ok(id)
    }

    /// Refuses the run, or cancels others for it, as the flow's `period` and `overlap` ask.
    fn make_room(&mut self, request: &RunRequest, cause: &Cause, date: Timestamp) -> Result<()> {
        let (id, flow) = (Arc::new(request.flow_id()), request.graph.flow());
        let schedule = cause.tick.map(|(schedule, _)| schedule);
        if flow.period.is_some()
            && schedule.is_some()
            && let Some(other) = self
                .live_runs_for(&id, date, &request.params)
                .find(|it| it.record.schedule == schedule)
        {
            return Err(Error::conflict(format!(
                "run {} is still at work on the same date",
                other.id()
            )));
        }
        let schedule = schedule.filter(|_| request.options.overlap.is_none());
        let (key, most) = gate_of(&id, &request.graph, schedule);
        let gate = self.gates.get(&key).filter(|_| cause.parent.is_none() && !cause.background);
        let Some(gate) = gate.filter(|_| flow.overlap != Overlap::Queue && !cause.is_owed) else {
            return Ok(());
        };
        // A backfill must not cost a schedule its tick, so it is neither counted nor replaced.
        let others = gate.active.iter().chain(gate.waiting.iter().map(|(_, id)| id));
        let others: Vec<i64> =
            others.copied().filter(|id| !self.runs[id].record.background).collect();
        let in_the_way = &others[..(others.len() + 1).saturating_sub(most)];
        match (flow.overlap, in_the_way.first()) {
            (Overlap::Skip, Some(other)) => Err(Error::conflict(format!(
                "run {other} is still active, and the flow says `overlap: skip`"
            ))),
            _ => {
                let reason = format!("replaced by run {}", self.last_run + 1);
                for &other in in_the_way {
                    self.change_run(other, |live, moment| live.run.cancel(&reason, false, moment));
                }
                Ok(())
            }
        }
    }

    /// Fixes the bundle, pools and plugins of a run. `pool` comes before the flow's own.
    pub(super) fn pin(
        &self,
        project: &Project,
        graph: &Graph,
        mut pool: Option<PoolKey>,
    ) -> Result<Pins> {
        let team = &project.record.team;
        let mut named_pools = BTreeMap::new();
        for name in graph.job_pools() {
            match name {
                Some(name) => drop(named_pools.insert(name.clone(), self.find_pool(team, name)?)),
                None if pool.is_none() => {
                    pool = Some(self.find_pool(team, self.default_pool(team, graph.flow())?)?)
                }
                None => {}
            }
        }
        for pool in pool.iter().chain(named_pools.values()) {
            self.check_project_pool(team, &project.record.project.name, pool)?;
        }
        let plugin = |job_type| {
            self.catalog.find(team, &project.record.plugins, job_type).map(|plugin| plugin.pin())
        };
        let plugins =
            graph.job_types().iter().map(|job_type| (job_type.clone(), plugin(job_type))).collect();
        let artifacts = self.teams[team].artifacts.pin(graph, &BTreeMap::new());
        let bundle = project.record.project.digest.clone();
        Ok(Pins { bundle, pool, named_pools, plugins, artifacts })
    }

    fn default_pool<'a>(&'a self, team: &str, flow: &'a Flow) -> Result<&'a str> {
        let team_default = self.teams[team].record.default_pool.as_ref();
        let pool = flow.pool.as_ref().or(team_default).or(self.options.only_pool.as_ref());
        pool.map(String::as_str).ok_or_else(|| {
            let ways = match &flow.pool_param {
                Some(name) => format!("pass the parameter {name}, put it in {name}.properties"),
                None => "give `pool` in the request, the flow or project.yaml (in Oozie, the property millrace.pool)".to_owned(),
            };
            Error::invalid(format!(
                "flow `{}` has no pool to run in: {ways}, or have an admin set the team's default pool",
                flow.name
            ))
        })
    }

    /// Starts the flows whose `start_on` names this ended run's flow and state. A backfill starts
    /// none: it plans its own dependants.
    pub(super) fn start_followers(&mut self, id: i64) {
        let live = &self.runs[&id];
        let Some(dependants) = self
            .dependants
            .get(&live.flow)
            .filter(|_| !live.record.background && !live.record.partial)
        else {
            return;
        };
        let (facts, graph, ended_as) =
            (&live.record.facts, live.run.graph(), live.run.progress().state);
        // The old server may have started them, and may have seen the run end in another state.
        let (paused, mut requests) = (live.record.restored, Vec::new());
        for follower in dependants
            .iter()
            .filter(|follower| self.visible_flow(&live.flow, &follower.team).is_some())
        {
            let Some((project, own)) = self.deployed_flow(follower) else { continue };
            let params = own.flow().start_on.iter().find_map(|cause| match cause {
                StartOn::Flow { flow, state, params }
                    if *state == ended_as && flow.seen_from(follower) == *live.flow =>
                {
                    Some(params)
                }
                _ => None,
            });
            let logical_date =
                Some(own.dating().date_taken_from(graph.dating(), facts.logical_date));
            let request =
                params.map(|params| RunRequest::new(project.clone(), &follower.flow, params));
            requests.extend(request.map(|request| {
                (follower.clone(), request.map(|it| RunRequest { logical_date, paused, ..it }))
            }));
        }
        let (source, depth) = (live.flow.clone(), live.record.depth + 1);
        for (follower, request) in requests {
            let by = format!("run {id} of {}", source.as_named_by(&follower.team));
            let cause = Cause { kind: RunKind::Event, by: by.clone(), depth, ..Cause::default() };
            let started = request.and_then(|request| self.create_run(&request, cause));
            if paused && let Ok(&started) = started.as_ref() {
                self.change_run(started, |live, _| live.set_restored(true));
            }
            if let Err(refusal) = started.map(|started| self.note_follower(id, started)) {
                let target = follower.as_named_by(&follower.team);
                let event = Event::new(&follower.team, by, "run.start", target);
                self.audit(event.refused_because(refusal));
            }
        }
    }
}

fn whole_second(instant: Timestamp) -> Timestamp {
    Timestamp::from_second(instant.as_second()).unwrap_or(instant)
}
