//! The jobs that the control plane carries out itself: approvals, child runs and waits on flows.

use millrace_flow::graph::JobIndex;
use millrace_flow::model::Control;
use millrace_flow::run::Outcome;
use millrace_flow::time::parse_instant;
use millrace_flow::{JobState, Object, RunKind, RunState, template};
use millrace_protocol::api::{Approval, Role};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::live_run::LiveRun;
use super::queue;
use super::runs::NEXT_TURN;
use super::starting::Cause;
use super::{RunRequest, Scheduler, Timer};
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{Awaited, Parent, Placement};
use crate::store::StoredRun;

/// What one turn may spend on these jobs, in template fuel, and what each costs besides.
const FUEL_A_TURN: u64 = 1_000_000;
const FUEL_A_JOB: u64 = 2000;
/// A flow that calls itself must not fill the server's memory.
const MOST_LIVE_RUNS: usize = 200_000;

pub(super) fn fatal(reason: impl Into<String>) -> Outcome {
    Outcome::Failed { reason: reason.into(), retryable: false, exit_code: None }
}

pub(super) fn setting<T: DeserializeOwned>(with: &Object, key: &str) -> Result<Option<T>> {
    let value = with.get(key).filter(|value| !value.is_null()).cloned().map(serde_json::from_value);
    value.transpose().map_err(|error| Error::invalid(format!("`{key}`: {error}")))
}

impl LiveRun {
    /// The role that it takes to let a job pass by hand: that of any approval not yet given which
    /// it is or follows.
    pub(super) fn approver(&self, job: JobIndex) -> Option<Role> {
        let graph = self.run.graph();
        let guards = graph.with_ancestors(&[self.run.job(job).origin(job)]).into_iter();
        let open = guards.filter(|&it| {
            !matches!(self.run.job(it).state, JobState::Succeeded | JobState::Skipped) || it == job
        });
        let role = |it| match self.awaited(it) {
            Some(&Awaited::Approval(role)) => Some(role),
            _ => declared_approver(graph.job(it)),
        };
        open.filter_map(role).max()
    }
}

/// The role that an `approval` job asks for. While that is a template, the highest.
pub(super) fn declared_approver(job: &millrace_flow::Job) -> Option<Role> {
    let role = || role_asked_in(&job.with).unwrap_or(Role::Admin);
    (job.control == Some(Control::Approval)).then(role)
}

fn role_asked_in(with: &Object) -> Result<Role> {
    Ok(setting(with, "role")?.unwrap_or(Role::Operator))
}

impl Scheduler {
    /// Begins as many queued control jobs as this turn has fuel for.
    pub(super) fn serve_own_queue(&mut self) {
        while let Some(key) =
            queue::next(self.own_queue.heads(), |team| self.turn.served.get(team).copied())
        {
            if self.turn.fuel_spent > FUEL_A_TURN {
                return self.set_timer(self.now + NEXT_TURN, Timer::Turn);
            }
            if let Some(job) =
                self.pop_lane(key).filter(|&job| self.runs[&key.run].is_startable(job))
            {
                *self.turn.served.entry(self.runs[&key.run].team.clone()).or_default() += 1;
                self.take_limits(
                    key.run,
                    job,
                    self.runs[&key.run].lanes[key.lane].class.limits.clone(),
                );
                self.begin_control(key.run, job);
            }
            self.relist_lane(key.run, key.lane);
        }
    }

    fn begin_control(&mut self, id: i64, job: JobIndex) {
        let rendered = self.change_run(id, |live, moment| {
            live.run.begin(job, moment.now);
            *live.place(job) = Placement::default();
            template::fill(&live.run.spec(job).with, &live.run.context(job, moment.vars))
        });
        let Some((with, fuel)) = rendered else { return };
        self.turn.fuel_spent += FUEL_A_JOB + fuel;
        let begun = with.map_err(|error| Error::invalid(error.0)).and_then(|with| {
            match self.runs[&id].run.spec(job).control {
                Some(Control::Approval) => self.begin_approval(id, job, &with),
                Some(Control::Flow) => self.begin_child(id, job, &with),
                Some(Control::WaitFlow) => self.begin_wait(id, job, &with),
                Some(Control::Email) => self.begin_email(id, job, &with),
                None => Err(Error::invalid("this server cannot carry out that job type")),
            }
        });
        match begun {
            Ok(()) => self.resume_control(id, job),
            Err(refusal) => self.finish_control(id, job, fatal(refusal.detail)),
        }
    }

    /// Sets up what is kept only in memory for a control job that has begun.
    pub(super) fn resume_control(&mut self, id: i64, job: JobIndex) {
        let live = &self.runs[&id];
        match (live.awaited(job), live.run.deadline(job)) {
            (Some(Awaited::Flow(_)), _) => self.ask_about(id, job),
            (Some(Awaited::Child(_)), Some(deadline)) => {
                self.set_timer(deadline, Timer::Job(id, job))
            }
            _ => {}
        }
    }

    pub(super) fn finish_control(&mut self, id: i64, job: JobIndex, outcome: Outcome) {
        self.change_run(id, |live, moment| live.run.finish(job, outcome, moment));
    }

    fn begin_approval(&mut self, id: i64, job: JobIndex, with: &Object) -> Result<()> {
        let role = role_asked_in(with)?;
        let message = setting::<String>(with, "message")?
            .map(|it| format!(": {it:.2000}"))
            .unwrap_or_default();
        self.change_run(id, |live, _| {
            live.place(job).awaited = Some(Box::new(Awaited::Approval(role)));
            live.run.await_event(
                job,
                format!("waits for approval by a member with the role {role}{message}"),
            );
        });
        Ok(())
    }

    /// `None` if the run is not live.
    pub fn approve(
        &mut self,
        scope: &Scope,
        id: i64,
        name: &str,
        answer: &Approval,
    ) -> Result<Option<StoredRun>> {
        let Some(live) = self.live_run(scope, id) else { return Ok(None) };
        let (job, target) = (live.find(name)?, format!("{name} of run {id}"));
        let Some(&Awaited::Approval(role)) = live.awaited(job) else {
            return Err(Error::conflict(format!(
                "`{name}` is {}, and not waiting for approval",
                live.run.job(job).state
            )));
        };
        scope.require(role).inspect_err(|refusal| {
            self.audit(scope.was_refused("job.approve", &target, refusal))
        })?;
        let comment = answer.comment.as_deref().unwrap_or_default();
        let outputs = [("by", scope.actor()), ("comment", comment)]
            .map(|(key, text)| (key.to_owned(), json!(text)));
        self.change_run(id, |live, _| live.run.set_outputs(job, outputs.into_iter().collect()));
        let refused = || {
            fatal(format!("refused by {}: {comment}", scope.actor()).trim_end_matches([':', ' ']))
        };
        self.finish_control(id, job, if answer.approved { Outcome::Succeeded } else { refused() });
        self.audit(scope.did(if answer.approved { "job.approve" } else { "job.refuse" }, target));
        Ok(Some(self.acknowledge(scope, id, None)))
    }

    fn begin_child(&mut self, id: i64, job: JobIndex, with: &Object) -> Result<()> {
        let live = &self.runs[&id];
        let flow = live.linked_flow(job)?;
        let deployed = self.deployed_flow(&flow).filter(|_| flow.team == live.team());
        let (project, graph) = deployed.ok_or_else(|| {
            Error::not_found("flow of this team called", flow.as_named_by(live.team()))
        })?;
        if self.runs.len() >= MOST_LIVE_RUNS {
            return Err(Error::invalid(format!(
                "the server has {MOST_LIVE_RUNS} live runs, and starts no further child"
            )));
        }
        let logical_date = match setting::<String>(with, "date")? {
            Some(date) => parse_instant(&date, graph.dating().zone())
                .map_err(|error| Error::invalid(format!("`date`: {error}")))?,
            None => graph
                .dating()
                .date_taken_from(live.run.graph().dating(), live.record.facts.logical_date),
        };
        let request = RunRequest::new(
            project.clone(),
            &flow.flow,
            &setting(with, "params")?.unwrap_or_default(),
        )?;
        let waits = setting(with, "wait")?.unwrap_or(true);
        let cause = Cause {
            kind: RunKind::Event,
            by: format!("`{}` of run {id}", live.run.name(job)),
            member: Some(live.record.facts.user().to_owned()),
            tick: None,
            is_owed: false,
            parent: Some(Parent { run: id, job }),
            pool: live.record.pins.pool.clone(),
            background: live.record.background,
            depth: live.record.depth + 1,
        };
        let child =
            self.create_run(&RunRequest { logical_date: Some(logical_date), ..request }, cause)?;
        self.change_run(id, |live, _| {
            live.run
                .set_outputs(job, [("run".to_owned(), Value::from(child))].into_iter().collect());
            let placement = live.place(job);
            (placement.awaited, placement.note) =
                (Some(Box::new(Awaited::Child(child))), Some(format!("runs as run {child}")));
        });
        if !waits {
            self.finish_control(id, job, Outcome::Succeeded);
        }
        Ok(())
    }

    /// The job ends when its child has.
    pub(super) fn stop_control(&mut self, id: i64, job: JobIndex) {
        if let Some(&Awaited::Child(child)) = self.runs[&id].awaited(job) {
            let reason =
                format!("its parent, `{}` of run {id}, was stopped", self.runs[&id].run.name(job));
            self.change_run(child, |live, moment| live.run.cancel(&reason, false, moment));
        }
    }

    /// A job's timer is due.
    pub(super) fn wake(&mut self, id: i64, job: JobIndex) {
        let Some(live) = self.runs.get(&id).filter(|live| !self.is_shut_out(live, job)) else {
            return;
        };
        if live.run.job(job).wake_at.is_some_and(|at| at <= self.now) {
            self.change_run(id, |live, moment| live.run.wake(job, moment));
        } else if live.run.deadline(job).is_some_and(|deadline| deadline <= self.now) {
            self.stop_control(id, job);
        }
    }

    pub(super) fn report_to_parent(&mut self, id: i64) {
        let child = &self.runs[&id];
        let Some(Parent { run, job }) = child.record.parent else { return };
        let Some(parent) =
            self.runs.get(&run).filter(|parent| parent.awaited(job) == Some(&Awaited::Child(id)))
        else {
            return;
        };
        let (record, progress) = (parent.run.job(job), child.run.progress());
        let reason = format!(
            "run {id} {}: {}",
            progress.state,
            progress.reason.as_deref().unwrap_or_default()
        );
        let told = (progress.state == RunState::Failed).then(|| crate::records::Told {
            reason: reason.clone(),
            targets: child.told_of_failure(),
        });
        let outcome = match progress.state {
            RunState::Succeeded => Outcome::Succeeded,
            RunState::Failed => Outcome::Failed { reason, retryable: true, exit_code: None },
            _ if record.state == JobState::Cancelling => {
                Outcome::Cancelled { reason: record.reason.clone().unwrap_or(reason) }
            }
            _ if parent.run.deadline(job).is_some_and(|deadline| deadline <= self.now) => {
                Outcome::TimedOut
            }
            _ => fatal(reason),
        };
        told.into_iter().for_each(|told| self.mark_told(run, job, told));
        self.finish_control(run, job, outcome);
    }
}
