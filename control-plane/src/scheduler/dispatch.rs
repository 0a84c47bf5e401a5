//! From a ready job to an assignment in an agent's reply. A job only ever enters the queues of the
//! one pool that its run resolved for it.

use std::ops::Bound;

use millrace_flow::JobState;
use millrace_flow::graph::JobIndex;
use millrace_flow::names::suggestion;
use millrace_protocol::agent::{Assignment, AssignmentId, SyncReply, Workspace};
use millrace_protocol::api::Intake;

use super::Scheduler;
use super::live_run::LiveRun;
use super::queue::{self, LaneKey, Need};
use crate::records::{AgentId, AgentRecord, Binding, Placement, PoolKey};

impl Scheduler {
    pub(super) fn enqueue(&mut self, id: i64, job: JobIndex) {
        if self.can_run(id, job) {
            self.add_to_lane(id, job);
        }
    }

    /// Whether the job is queued and could run. If it never could, it fails with the reason.
    fn can_run(&mut self, id: i64, job: JobIndex) -> bool {
        let live = &self.runs[&id];
        if !live.is_startable(job) {
            return false;
        }
        let Err(reason) = self.check_job(live, job) else { return true };
        self.change_run(id, |live, moment| live.run.refuse(job, reason, moment));
        false
    }

    fn check_job(&self, live: &LiveRun, job: JobIndex) -> Result<(), String> {
        let (team, Some(key), Some(plugin)) = (live.team(), live.pool(job), live.plugin(job))
        else {
            return Ok(());
        };
        let plugin = plugin.as_ref()?;
        self.check_for_strays(live.id(), job)?;
        if !self.pools[key].admits(team) {
            return Err(format!(
                "the team's grant of pool `{}` was taken back",
                key.as_named_by(team)
            ));
        }
        self.check_project_pool(team, &live.flow.project, key).map_err(|refusal| refusal.detail)?;
        let has_user = |id| self.agents[id].record.offer.host_teams.contains(team);
        if live.needs_unix_user(job) && !self.pools[key].agents.iter().any(has_user) {
            return Err(format!(
                "pool `{}` belongs to another team and none of its agents has a Unix user for \
                 `{team}`, so only fully sandboxed job types run there, and `{}` uses the host's \
                 programs, files or network",
                key.as_named_by(team),
                plugin.plugin.name
            ));
        }
        self.teams[team].artifacts.check(live, job)?;
        let connections = &self.teams[team].connections;
        if let Some(name) =
            live.run.spec(job).connection.as_ref().filter(|name| !connections.contains_key(*name))
        {
            let hint = suggestion(name, connections.keys().map(String::as_str));
            return Err(format!("the team has no connection `{name}`{hint}"));
        }
        let agent_is_gone = |binding: &Binding| !self.agents.contains_key(&binding.agent);
        if live.needs_workspace(job) && live.binding(key).is_some_and(agent_is_gone) {
            return Err("the agent that had the run's workspace was removed; \
                        rerun with --from-start or --fresh-workspace"
                .into());
        }
        Ok(())
    }

    /// Lets the run go to another agent of the pool, unless a job has left files on this one.
    pub(super) fn unbind_if_unused(&mut self, id: i64, pool: &PoolKey) {
        self.change_run(id, |live, _| {
            live.workspaces.bindings.retain(|binding| binding.pool != *pool || binding.used)
        });
        self.relist_lanes(id);
    }

    /// Begins all that can begin, and fills every free slot that has work for it.
    pub(super) fn dispatch(&mut self) {
        loop {
            self.absorb();
            self.advance_backfills();
            self.serve_own_queue();
            self.put_questions();
            self.serve_unblocked();
            for id in self.turn.agents.clone() {
                while self.agents.get(&id).is_some_and(|agent| !agent.queue.is_empty())
                    && self.serve(&id)
                {}
                self.relist(&id);
                self.turn.pools.extend(self.agents.get(&id).map(|agent| agent.record.pool.clone()));
            }
            while let Some(key) = self.turn.pools.pop_first() {
                self.serve_pool(&key);
            }
            let has_work = |id| self.next_lane(id).is_some();
            if self.turn.stirred.is_empty() && !self.turn.agents.iter().any(has_work) {
                return;
            }
        }
    }

    /// Always serves the least loaded agent that can take something. An agent that is served
    /// moves down the list, so one pass is enough.
    fn serve_pool(&mut self, key: &PoolKey) {
        let mut passed = Bound::Unbounded;
        while let Some(pool) = self.pools.get(key).filter(|pool| !pool.queue.is_empty())
            && let Some(entry) =
                pool.listening.range((passed.as_ref(), Bound::Unbounded)).next().cloned()
        {
            let was_served = self.serve(&entry.1);
            self.relist(&entry.1);
            if !was_served {
                passed = Bound::Excluded(entry);
            }
        }
    }

    /// The first lane of each line that this agent could serve now.
    pub(super) fn heads_for(&self, id: &AgentId) -> impl Iterator<Item = (&Need, LaneKey)> + Clone {
        let agent = self.agents.get(id).filter(|agent| agent.room() > 0);
        agent.into_iter().flat_map(move |agent| {
            let pool = &self.pools[&agent.record.pool];
            let own = (pool.record.state != Intake::Held).then_some(&agent.queue);
            let common = own.filter(|_| !self.is_draining(agent)).map(|_| &pool.queue);
            let heads = own.into_iter().chain(common).flat_map(|queue| queue.heads());
            heads.filter(move |(need, _)| {
                need.is_met_by(&agent.record.offer) && self.teams[&*need.team].may_run_more()
            })
        })
    }

    fn next_lane(&self, id: &AgentId) -> Option<LaneKey> {
        let shares = &self.pools[&self.agents.get(id)?.record.pool].shares;
        queue::next(self.heads_for(id), |team| shares.get(team).map(|it| it.standing(self.now)))
    }

    /// Takes the next job that this agent could run off its lane. False if there is none.
    pub(super) fn serve(&mut self, id: &AgentId) -> bool {
        let Some(key) = self.next_lane(id) else { return false };
        if let Some(job) = self.pop_lane(key).filter(|&job| self.can_run(key.run, job)) {
            self.take_limits(
                key.run,
                job,
                self.runs[&key.run].lanes[key.lane].class.limits.clone(),
            );
            self.assign(id, key.run, job);
        }
        self.relist_lane(key.run, key.lane);
        true
    }

    fn assign(&mut self, id: &AgentId, run: i64, job: JobIndex) {
        let AgentRecord { name, pool, .. } = &self.agents[id].record;
        let (name, pool) = (name.clone(), pool.clone());
        let assigned = self.change_run(run, |live, moment| {
            live.run.begin(job, moment.now);
            let binds = live.needs_workspace(job) && live.binding(&pool).is_none();
            live.workspaces.bindings.extend(binds.then(|| Binding {
                pool,
                agent: id.clone(),
                used: false,
            }));
            let is_new_attempt = live.run.job(job).leg == 0;
            let placement = live.place(job);
            if is_new_attempt {
                *placement = Placement::default();
            }
            (placement.agent, placement.agent_name) = (Some(id.clone()), Some(name));
            (live.assignment_id(job), live.team.clone(), binds)
        });
        let Some((assignment, team, has_bound)) = assigned else { return };
        self.hold(id, assignment, &team);
        let pool = self.agents[id].record.pool.clone();
        self.tally(&team, Some(&pool)).unsaved.jobs += i64::from(assignment.leg == 0);
        if has_bound {
            self.relist_lanes(run);
        }
        let agent = self.agent_mut(id);
        // A rerun must not be followed by word that its run has ended.
        agent.released.retain(|it| it.workspace.run != run || it.workspace.only_for.is_some());
        agent.call.iter_mut().for_each(|call| call.start.push(assignment));
        self.turn.agents.insert(id.clone());
    }

    pub(super) fn answer_agents(&mut self) {
        for id in std::mem::take(&mut self.turn.agents) {
            let Some(agent) = self.agents.get(&id) else { continue };
            let Some(call) = agent.call.as_ref().filter(|call| !call.answer.is_closed()) else {
                continue;
            };
            let is_cancelling = |assignment: &&AssignmentId| {
                let (live, job) = (&self.runs[&assignment.run], assignment.job as JobIndex);
                live.run.job(job).state == JobState::Cancelling
                    && live.placements[&job].stranded_in.is_none()
            };
            let to_stop = agent.assigned.iter().filter(is_cancelling).chain(&call.unwanted);
            let still_assigned =
                call.start.iter().filter(|assignment| agent.assigned.contains(assignment));
            let abandoned = (call.unknown.iter())
                .filter(|it| call.unwanted.contains(it) && !call.stopping.contains(it))
                .filter_map(|&assignment| self.describe_abandoned(&agent.record, assignment));
            let mut reply = SyncReply {
                start: still_assigned
                    .filter_map(|&assignment| self.describe_assignment(assignment))
                    .chain(abandoned)
                    .collect(),
                cancel: to_stop
                    .filter(|assignment| !call.stopping.contains(assignment))
                    .copied()
                    .collect(),
                unknown: call.unknown.clone(),
                released: Vec::new(),
            };
            let nothing_to_say =
                reply.start.is_empty() && reply.cancel.is_empty() && reply.unknown.is_empty();
            if call.at_once || !nothing_to_say || !agent.released.is_empty() {
                reply.released = std::mem::take(&mut self.agent_mut(&id).released);
                self.answer(&id, reply);
            }
        }
    }

    pub(super) fn describe_assignment(&self, id: AssignmentId) -> Option<Assignment> {
        let (live, job) = (&self.runs[&id.run], id.job as JobIndex);
        let (graph, team, keys) = (live.run.graph(), &self.teams[live.team()], &self.options.keys);
        let (spec, plugin) = (live.run.spec(job), live.plugin(job)?.as_ref().ok()?);
        let mut context = live.run.context(job, &team.vars);
        context.secrets = (graph
            .references(live.run.job(job).origin(job))
            .secrets
            .iter()
            .chain(&plugin.capabilities.secrets))
        .filter_map(|name| Some((name.clone(), team.secret(name, keys)?)))
        .collect();
        let workspace = plugin.capabilities.needs_workspace().then(|| Workspace {
            id: live.workspace_of(id),
            bundle: live.record.pins.bundle.clone(),
            must_exist: live
                .pool(job)
                .and_then(|pool| live.binding(pool))
                .is_some_and(|binding| binding.used),
        });
        let time_left = live.run.deadline(job).map(|deadline| deadline.duration_since(self.now));
        Some(Assignment {
            id,
            plugin: plugin.plugin.clone(),
            dialect: graph.flow().dialect,
            with: spec.with.clone(),
            env: spec.env.clone(),
            run_as: spec.run_as.clone(),
            checked_params: graph.checked_params().to_vec(),
            connection: spec.connection.as_ref().and_then(|name| team.connection(name, keys)),
            context,
            handover: workspace.as_ref().map(|_| live.handover(job)).unwrap_or_default(),
            workspace,
            artifacts: super::artifacts::of_job(live, job),
            timeout_ms: time_left.map(|left| left.as_millis().try_into().unwrap_or(0)),
            resume: live.placements[&job].resume.clone(),
        })
    }
}
