//! A run as Azkaban shows an execution.

use std::collections::{BTreeMap, HashMap, HashSet};

use millrace_flow::model::{AfterFailure, FailureEffect};
use millrace_flow::options::STOPPED_LATE;
use millrace_flow::{JobState, RunState};
use millrace_protocol::api::{Attempt, Flow, FlowJob, Job, Run, RunChanges};
use serde_json::{Value, json};

use crate::graph::{Shape, short};
use crate::refusal::Result;
use crate::session::Visit;
use crate::wire::{merged, millis};

pub struct Execution {
    pub run: Run,
    pub flow: Flow,
    jobs: HashMap<String, Job>,
    /// The ended attempts of the jobs whose own record does not tell of them all.
    attempts: HashMap<String, Vec<Attempt>>,
    /// The groups in which a job has failed for good, and with `None` the run.
    failing: HashSet<Option<String>>,
}

pub fn submit_user(run: &Run) -> &str {
    run.scheduled_by.as_ref().unwrap_or(&run.requested_by)
}

fn run_status(run: &Run, is_failing: bool) -> &'static str {
    let kills = run.options.after_failure == Some(AfterFailure::CancelAll);
    match run.state {
        RunState::Queued => "PREPARING",
        RunState::Running if is_failing && kills => "KILLING",
        RunState::Running if is_failing => "FAILED_FINISHING",
        RunState::Running => "RUNNING",
        RunState::Paused => "PAUSED",
        RunState::Cancelling => "KILLING",
        RunState::Succeeded => "SUCCEEDED",
        RunState::Failed if !kills => "FAILED",
        RunState::Failed | RunState::Cancelled => "KILLED",
    }
}

/// Reads its jobs only if that could matter.
pub async fn status_of(visit: &Visit, run: &Run) -> Result<&'static str> {
    if run.state == RunState::Running && run.counts.contains_key(&JobState::Failed) {
        return Ok(Execution::read(visit, run.id).await?.status());
    }
    Ok(run_status(run, false))
}

pub fn attempt_status(state: JobState, why: &Option<String>) -> &'static str {
    match state {
        JobState::Failed if why.as_ref().is_some_and(|it| it.starts_with(STOPPED_LATE)) => "KILLED",
        JobState::Succeeded => "SUCCEEDED",
        JobState::Skipped => "SKIPPED",
        JobState::Cancelled => "KILLED",
        _ => "FAILED",
    }
}

pub fn is_under_way(job: &Job) -> bool {
    job.started_at.is_some() && job.ended_at.is_none()
}

impl Execution {
    pub async fn read(visit: &Visit, id: i64) -> Result<Self> {
        let RunChanges { run, jobs } = visit.team.changes(id, 0, None).await?;
        let flow = visit.team.flow_of_run(id).await?;
        let jobs = HashMap::from_iter(jobs.into_iter().map(|job| (job.name.clone(), job)));
        let specs = HashMap::<&str, _>::from_iter(flow.jobs.iter().map(|job| (&*job.name, job)));
        let mut failing = HashSet::new();
        for job in jobs.values().filter(|job| job.state == JobState::Failed) {
            let mut level = specs.get(&*job.name);
            while let Some(spec) = level.filter(|it| it.failure == FailureEffect::FailsRun) {
                failing.insert(spec.member_of.clone());
                level = spec.member_of.as_deref().and_then(|group| specs.get(group));
            }
        }
        Ok(Self { run, flow, jobs, attempts: HashMap::new(), failing })
    }

    pub async fn with_attempts(mut self, visit: &Visit) -> Result<Self> {
        for job in self.jobs.values() {
            // A job that was cancelled between two attempts has the time of that as its end.
            let is_plain =
                is_under_way(job) || matches!(job.state, JobState::Succeeded | JobState::Failed);
            if job.attempts > u32::from(is_plain) {
                let mut ended = visit.team.attempts(self.run.id, &job.name).await?;
                ended.retain(|it| it.number + u32::from(is_under_way(job)) <= job.attempts);
                self.attempts.insert(job.name.clone(), ended);
            }
        }
        Ok(self)
    }

    pub fn status(&self) -> &'static str {
        run_status(&self.run, self.failing.contains(&None))
    }

    /// In the flow's order.
    pub fn jobs(&self) -> impl Iterator<Item = (&FlowJob, &Job)> {
        self.flow.jobs.iter().filter_map(|spec| Some((spec, self.jobs.get(&spec.name)?)))
    }

    pub fn ended_attempts(&self, job: &Job) -> Option<&[Attempt]> {
        self.attempts.get(&job.name).map(Vec::as_slice)
    }

    pub fn job_status(&self, spec: &FlowJob, job: &Job) -> &'static str {
        let has_started = job.started_at.is_some();
        match job.state {
            JobState::Pending if self.run.options.skip.contains(&job.name) => "DISABLED",
            JobState::Pending => "READY",
            JobState::Waiting if !has_started => "READY",
            JobState::Queued if self.run.state == RunState::Paused => "READY",
            JobState::Queued => "QUEUED",
            JobState::Running
                if spec.is_group && self.failing.contains(&Some(job.name.clone())) =>
            {
                "FAILED_FINISHING"
            }
            JobState::Running | JobState::Waiting | JobState::Lost => "RUNNING",
            JobState::Cancelling => "KILLING",
            JobState::Failed if spec.failure == FailureEffect::Allowed => "FAILED_SUCCEEDED",
            JobState::UpstreamFailed => "CANCELLED",
            JobState::Cancelled if !has_started => "CANCELLED",
            ended => attempt_status(ended, &job.why),
        }
    }

    fn progress_of(&self, spec: &FlowJob, job: &Job) -> Value {
        let ended_at = job.ended_at.filter(|_| job.state.is_final());
        let mut fields = json!({
            "status": self.job_status(spec, job),
            "startTime": millis(job.started_at.or(ended_at)), "endTime": millis(ended_at),
            "updateTime": millis(job.ended_at.max(job.started_at)),
            "attempt": job.attempts.saturating_sub(1),
        });
        let past = self.ended_attempts(job).into_iter().flatten();
        let past = Vec::from_iter(past.filter(|it| it.number < job.attempts).map(|it| {
            json!({
                "attempt": it.number - 1, "status": attempt_status(it.state, &it.why),
                "startTime": millis(it.started_at), "endTime": it.ended_at.as_millisecond(),
            })
        }));
        if !past.is_empty() {
            fields["pastAttempts"] = past.into();
        }
        fields
    }

    fn progress(&self) -> Value {
        let Run { created_at, started_at, ended_at, .. } = self.run;
        let of_jobs = self.jobs.values().flat_map(|job| [job.started_at, job.ended_at]);
        let updated = of_jobs.chain([Some(created_at), started_at, ended_at]).max().flatten();
        json!({
            "status": self.status(), "startTime": millis(started_at), "endTime": millis(ended_at),
            "updateTime": millis(updated),
        })
    }

    pub fn whole(&self, project_id: i64) -> Value {
        let progress = |spec: &FlowJob| {
            let job = self.jobs.get(&spec.name).map(|job| self.progress_of(spec, job));
            merged(json!({ "nestedId": spec.name }), job.unwrap_or_default())
        };
        let Run { id, project, flow, created_at, reruns, .. } = &self.run;
        let about = json!({
            "execid": id, "project": project, "projectId": project_id,
            "submitUser": submit_user(&self.run), "submitTime": created_at.as_millisecond(),
            "id": flow, "nestedId": flow, "flow": flow, "flowId": flow, "type": null,
            "attempt": reruns, "nodes": Shape::of(&self.flow).nodes(None, &progress),
        });
        merged(about, self.progress())
    }

    /// What has changed after `since`, in milliseconds.
    pub fn update(&self, since: i64) -> Value {
        let (progress, flow) = (self.progress(), &self.run.flow);
        let nodes = self.changed_nodes(&Shape::of(&self.flow), None, since);
        if nodes.is_empty() && progress["updateTime"].as_i64() <= Some(since) {
            return progress;
        }
        let changed =
            json!({ "id": flow, "attempt": self.run.reruns, "flow": flow, "nodes": nodes });
        merged(progress, changed)
    }

    fn changed_nodes<'a>(
        &self,
        shape: &Shape<'a>,
        group: Option<&'a str>,
        since: i64,
    ) -> Vec<Value> {
        let node = |&spec: &&'a FlowJob| {
            let job = self.jobs.get(&spec.name)?;
            let mut node =
                merged(json!({ "id": short(spec, &spec.name) }), self.progress_of(spec, job));
            let inner = self.changed_nodes(shape, Some(&spec.name), since);
            // No time is kept of when a job came into these states.
            let is_undated = matches!(job.state, JobState::Queued | JobState::Cancelling);
            let is_news =
                is_undated || !inner.is_empty() || node["updateTime"].as_i64() > Some(since);
            if spec.is_group {
                node = merged(node, json!({ "flow": spec.embeds, "nodes": inner }));
            }
            is_news.then_some(node)
        };
        shape.members(group).iter().filter_map(node).collect()
    }

    pub fn statuses(&self) -> BTreeMap<&str, &str> {
        self.jobs().map(|(spec, job)| (&*job.name, self.job_status(spec, job))).collect()
    }
}
