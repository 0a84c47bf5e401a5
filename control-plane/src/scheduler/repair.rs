//! Pausing, cancelling, marking and rerunning.

use std::sync::Arc;

use millrace_flow::JobState;
use millrace_flow::context::RunFacts;
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::run::{Moment, Outcome, Redo};
use millrace_protocol::api;

use super::live_run::LiveRun;
use super::{Project, Scheduler};
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{Awaited, Binding, FlowKey, IdempotencyKey, JobRow, RunRecord, Workspaces};
use crate::store::StoredRun;

/// A run as the database had it a moment ago. Nothing but a repair changes an ended one.
pub struct Loaded {
    pub stored: StoredRun,
    pub graph: Arc<Graph>,
    /// Read only if the run has ended.
    pub rows: Vec<(JobIndex, JobRow)>,
}

/// A flow made for one rerun.
pub struct Revision {
    pub graph: Arc<Graph>,
    /// It as JSON.
    pub definition: String,
    /// The version that it was made from, if that is not the run's own.
    pub newer: Option<Arc<Project>>,
}

impl Scheduler {
    pub(super) fn live_run(&self, scope: &Scope, id: i64) -> Option<&LiveRun> {
        self.runs
            .get(&id)
            .filter(|live| live.team() == scope.team() && scope.reaches_flow(&live.flow))
    }

    /// Applies a change that a live run may refuse. `None` if the run is not live.
    fn ask_run(
        &mut self,
        scope: &Scope,
        id: i64,
        (action, target): (&str, String),
        change: impl FnOnce(&mut LiveRun, Moment<'_>) -> Result<()>,
    ) -> Result<Option<StoredRun>> {
        if self.live_run(scope, id).is_none_or(|live| live.run.progress().state.is_final()) {
            return Ok(None);
        }
        self.change_run(id, change).transpose()?;
        self.audit(scope.did(action, target));
        Ok(Some(self.acknowledge(scope, id, None)))
    }

    pub fn pause_run(&mut self, scope: &Scope, id: i64, paused: bool) -> Result<Option<StoredRun>> {
        let action = if paused { "run.pause" } else { "run.resume" };
        if !paused {
            self.release_restored(scope, id);
        }
        self.ask_run(scope, id, (action, format!("run {id}")), |live, moment| match paused {
            true => live.run.pause().map_err(Error::conflict),
            false => {
                live.run.resume(moment);
                Ok(())
            }
        })
    }

    /// Cancels a live run, or one job of it.
    pub fn cancel_run(
        &mut self,
        scope: &Scope,
        id: i64,
        how: &api::Cancel,
    ) -> Result<Option<StoredRun>> {
        let reason = format!("cancelled by {}", scope.actor());
        let action = if how.force { "run.force_cancel" } else { "run.cancel" };
        let target = how
            .job
            .as_ref()
            .map_or_else(|| format!("run {id}"), |job| format!("{job} of run {id}"));
        if how.job.is_none() {
            self.release_restored(scope, id);
        }
        let cancelled =
            self.ask_run(scope, id, (action, target), |live, moment| match &how.job {
                Some(name) => {
                    live.run.cancel_job(live.find(name)?, &reason, moment).map_err(Error::conflict)
                }
                None => {
                    live.run.cancel(&reason, how.force, moment);
                    Ok(())
                }
            })?;
        if cancelled.is_none() || !how.force {
            return Ok(cancelled);
        }
        self.give_up_on_cancelled(id, scope.actor());
        Ok(Some(self.acknowledge(scope, id, None)))
    }

    /// Ends the cancelled jobs that cannot be seen to be gone, in the run and in its children.
    fn give_up_on_cancelled(&mut self, id: i64, actor: &str) {
        let Some(live) = self.runs.get(&id) else { return };
        // One that is only overdue would be retried beside its old copy.
        let cancelled = live.placements.keys().filter(|&&job| {
            let record = live.run.job(job);
            record.state == JobState::Cancelling && !record.overdue
        });
        for job in cancelled.copied().collect::<Vec<_>>() {
            let live = &self.runs[&id];
            if let Some(&Awaited::Child(child)) = live.awaited(job) {
                self.change_run(child, |live, moment| {
                    live.run.cancel("its parent was stopped", true, moment)
                });
                self.give_up_on_cancelled(child, actor);
            } else if let Some(agent) = live.holder(job).cloned()
                && let Some(obstacle) = self.obstacle_to_cancel(&agent, &live.placements[&job])
            {
                let reason = format!("forced by {actor} while {obstacle}; it may still be running");
                let assignment = live.assignment_id(job);
                self.abandon(&agent, assignment, self.stop_kit(assignment));
                self.end_assignment(&agent, assignment, Outcome::Cancelled { reason });
            }
        }
    }

    /// An ended run as it would be in memory. `None` if it is not what `loaded` shows any more.
    fn reopened(
        &self,
        scope: &Scope,
        Loaded { stored, graph, rows }: &Loaded,
    ) -> Result<Option<LiveRun>> {
        if !stored.has_ended() || self.runs.contains_key(&stored.id()) {
            return Ok(None);
        }
        for pool in stored.record.pins.pools() {
            self.find_pool(scope.team(), &pool.as_named_by(scope.team()))?;
        }
        Ok(Some(LiveRun::restore(stored, graph.clone(), rows)))
    }

    fn moment(&self, team: &str) -> Moment<'_> {
        Moment { now: self.now, vars: &self.teams[team].vars }
    }

    /// `None` if the run has changed since it was loaded.
    pub fn mark(
        &mut self,
        scope: &Scope,
        loaded: &Loaded,
        name: &str,
        mark: &api::Mark,
    ) -> Result<Option<StoredRun>> {
        let id = loaded.stored.id();
        let because =
            mark.reason.as_ref().map(|reason| format!(": {reason:.2000}")).unwrap_or_default();
        let reason = format!("marked {} by {}{because}", mark.state, scope.actor());
        let target = format!("{name} of run {id} as {}{because}", mark.state);
        let change = |live: &mut LiveRun, moment: Moment<'_>| {
            let job = live.find(name)?;
            let marked = live.run.mark(job, mark.state, reason, moment).map_err(Error::conflict);
            marked.inspect(|()| live.rely_on_files_if_restored(job))
        };
        let reopened = self.reopened(scope, loaded)?;
        if let Some(live) = reopened.as_ref().or(self.live_run(scope, id))
            && mark.state != JobState::Failed
            && let Some(role) = live.approver(live.find(name)?)
        {
            scope.require(role).inspect_err(|refusal| {
                self.audit(scope.was_refused("job.mark", &target, refusal))
            })?;
        }
        let Some(mut live) = reopened else {
            return self.ask_run(scope, id, ("job.mark", target), change);
        };
        change(&mut live, self.moment(scope.team()))?;
        let pending: Vec<_> = (0..live.run.size())
            .filter(|&job| live.run.job(job).state == JobState::Pending)
            .collect();
        if live.run.progress().state == loaded.stored.status.progress.state {
            // Its result stands, so what followed from its end is not done again.
            self.runs.insert(id, live);
            self.turn.stirred.insert(id);
        } else {
            self.choose_workspace(&mut live, &pending, false)?;
            self.enter(live);
        }
        self.audit(scope.did("job.mark", target));
        Ok(Some(self.acknowledge(scope, id, None)))
    }

    /// The run, and the names of the jobs that are redone. `None` if it has changed since it was loaded.
    pub fn rerun(
        &mut self,
        scope: &Scope,
        loaded: &Loaded,
        (how, revision): (&api::Rerun, Option<&Revision>),
        key: Option<&IdempotencyKey>,
    ) -> Result<Option<(StoredRun, Vec<String>)>> {
        let id = loaded.stored.id();
        let names = |live: &LiveRun, redo: &Redo| {
            Vec::from_iter(redo.jobs.iter().map(|&job| live.run.name(job).to_owned()))
        };
        let redone = if let Some(mut live) = self.reopened(scope, loaded)? {
            if let Some(revision) = revision {
                let record = Arc::new(self.revised(&live, revision)?);
                live = LiveRun::restore(
                    &StoredRun { record, ..loaded.stored.clone() },
                    revision.graph.clone(),
                    &loaded.rows,
                );
            }
            live.replace_record(self.with_artifacts_pinned(&live.record, live.run.graph()));
            let redo = plan(&live, how)?;
            self.choose_workspace(&mut live, &redo.jobs, how.from_start || how.fresh_workspace)?;
            let redone = names(&live, &redo);
            if how.dry_run || redone.is_empty() {
                return Ok(Some((loaded.stored.clone(), redone)));
            }
            live.set_restored(false);
            live.run.rerun(&redo, self.moment(scope.team()));
            self.enter(live);
            redone
        } else {
            let Some(live) =
                self.live_run(scope, id).filter(|live| !live.run.progress().state.is_final())
            else {
                return Ok(None);
            };
            if how.from.is_empty()
                || how.from_start
                || how.fresh_workspace
                || revision.is_some_and(|it| it.newer.is_some())
            {
                return Err(Error::conflict(format!(
                    "run {id} has not ended; until it has, or you cancel it, it can be rerun only --from a job, on its own version and workspace"
                )));
            }
            let redo = plan(live, how)?;
            let redone = names(live, &redo);
            if how.dry_run {
                return Ok(Some((live.stored(), redone)));
            }
            let revised = revision
                .map(|revision| Ok::<_, Error>((self.revised(live, revision)?, revision)))
                .transpose()?;
            self.change_run(id, |live, moment| {
                if let Some((record, revision)) = revised {
                    live.replace_record(record);
                    live.run.replace_graph(revision.graph.clone());
                }
                live.run.rerun(&redo, moment);
            });
            redone
        };
        if let Some(revision) = revision {
            let key = FlowKey::of(&self.runs[&id].record);
            self.batch().add_definition(&key, &revision.definition);
        }
        if how.from_start {
            self.batch().clear_stale(id);
        }
        let changed: String = how.set.keys().map(|path| format!(", setting {path}")).collect();
        self.audit(scope.did("run.rerun", format!("run {id}{changed}")));
        Ok(Some((self.acknowledge(scope, id, key), redone)))
    }

    fn revised(&self, live: &LiveRun, revision: &Revision) -> Result<RunRecord> {
        let mut record = self.with_artifacts_pinned(&live.record, &revision.graph);
        // A flow's name has no `/`, so this is no flow's.
        record.definition = Some(format!("{}/{}", live.id(), live.revision));
        if let Some(project) = &revision.newer {
            let flow = revision.graph.flow();
            let known = record
                .facts
                .params
                .clone()
                .into_iter()
                .filter(|(name, _)| flow.open_params || flow.params.contains_key(name));
            let params =
                super::RunRequest::new(project.clone(), &flow.name, &known.collect())?.params;
            record.pins = self.pin(project, &revision.graph, record.pins.pool.take())?;
            record.facts = Arc::new(RunFacts {
                version: project.record.project.version,
                deployed: project.record.deployed(),
                params,
                ..RunFacts::clone(&record.facts)
            });
        }
        Ok(record)
    }

    /// Keeps an ended run's workspaces for `jobs`, or gives it fresh ones if that loses nothing.
    fn choose_workspace(&self, live: &mut LiveRun, jobs: &[JobIndex], fresh: bool) -> Result<()> {
        let is_gone = |binding: &Binding| {
            live.workspaces.deleted || !self.agents.contains_key(&binding.agent)
        };
        let misses_files = |&job: &JobIndex| {
            let binding = live
                .pool(job)
                .and_then(|pool| live.binding(pool))
                .filter(|_| live.needs_workspace(job));
            binding.is_some_and(|binding| binding.used && is_gone(binding))
        };
        let keeps_a_user = || {
            let redone: std::collections::HashSet<_> = jobs.iter().collect();
            (0..live.run.size()).any(|job| {
                !redone.contains(&job)
                    && live.needs_workspace(job)
                    && live.run.job(job).state == JobState::Succeeded
            })
        };
        if !fresh && jobs.iter().any(misses_files) && keeps_a_user() {
            return Err(Error::conflict(format!(
                "the workspace of run {} is gone; rerun with --from-start, \
                 or with --fresh-workspace if the remaining jobs need no file that earlier ones made",
                live.id()
            )));
        }
        if fresh || live.workspaces.deleted {
            live.workspaces =
                Workspaces { generation: live.workspaces.generation + 1, ..Workspaces::default() };
        }
        live.workspaces.bindings.retain(|binding| self.agents.contains_key(&binding.agent));
        Ok(())
    }
}

fn plan(live: &LiveRun, how: &api::Rerun) -> Result<Redo> {
    let from: Vec<JobIndex> = match how.from_start {
        true => (0..live.run.size()).collect(),
        false => how.from.iter().map(|name| live.find(name)).collect::<Result<_>>()?,
    };
    let redo = live.run.to_redo(&from);
    live.run.check(&redo).map_err(Error::conflict)?;
    Ok(redo)
}
