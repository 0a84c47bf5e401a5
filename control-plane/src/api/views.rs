//! Stored records as the API shows them.

use jiff::tz::TimeZone;
use millrace_flow::graph::Graph;
use millrace_flow::model::Properties;
use millrace_flow::properties::is_bookkeeping;
use millrace_flow::ticks::Ticks;
use millrace_flow::time::{show_instant, zone};
use millrace_flow::{Flow, RunState};
use millrace_protocol::api::{self, Role};

use super::passwords;
use crate::auth::Scope;
use crate::records::{PausedBy, RunRecord, ScheduleRecord};
use crate::scheduler::JobStatus;
use crate::store::{StoredProject, StoredRun};
use crate::writer::now;

pub fn project(StoredProject { id, name, record, deployed }: StoredProject) -> api::ProjectDetail {
    let deployed = deployed.map(|record| record.project);
    let deploy = deployed.as_ref().map(|it| (it.deployed_at, it.deployed_by.clone()));
    let (changed_at, changed_by) = deploy.clone().into_iter().fold(record.changed, Ord::max);
    let ((created_at, created_by), (deployed_at, deployed_by)) = (record.created, deploy.unzip());
    api::ProjectDetail {
        id,
        name,
        description: record.description,
        labels: record.labels,
        created_by,
        created_at,
        changed_by,
        changed_at,
        version: deployed.as_ref().map_or(0, |it| it.version),
        digest: deployed.as_ref().map(|it| it.digest.clone()),
        flows: deployed.map(|it| it.flows).unwrap_or_default(),
        deployed_by,
        deployed_at,
    }
}

fn job_settings(job: &millrace_flow::Job) -> api::JobSettings {
    let written = |all: &Properties| {
        Properties::from_iter(all.clone().into_iter().filter(|(key, _)| !is_bookkeeping(key)))
    };
    api::JobSettings {
        with: job.with.clone(),
        properties: written(&job.properties),
        replaced_properties: job.replaced_properties.as_ref().map(written),
    }
}

pub fn flow(scope: &Scope, (project, version): (&str, i64), flow: &Flow) -> api::Flow {
    let shows_settings = scope.has(Role::Developer);
    let mut params = flow.params.clone();
    for (name, param) in &mut params {
        let values = param.default.iter_mut().chain(param.choices.iter_mut().flatten());
        values.for_each(|value| passwords::hide(scope, name, value));
    }
    let job = |job: &millrace_flow::Job| api::FlowJob {
        name: job.name.clone(),
        job_type: job.shown_type().to_owned(),
        needs: job.needs.clone(),
        is_group: job.is_group,
        member_of: job.member_of.clone(),
        embeds: job.embeds.clone(),
        trigger: job.trigger,
        condition: job.written_condition.clone().or_else(|| job.when.clone()),
        failure: job.failure,
        pool: job.pool.clone(),
        settings: shows_settings.then(|| job_settings(job)),
    };
    api::Flow {
        name: flow.name.clone(),
        project: project.to_owned(),
        version,
        default_pool: flow.pool.clone(),
        pool_param: flow.pool_param.clone(),
        timezone: flow.timezone.clone().unwrap_or_else(|| "UTC".into()),
        max_active_runs: flow.max_active_runs,
        after_failure: flow.after_failure,
        notify_early: flow.notify_early,
        notify: flow.notify.clone(),
        description: flow.description.clone(),
        owner: flow.owner.clone(),
        runbook: flow.runbook.clone(),
        pool: flow.pool.clone(),
        params: serde_json::json!(params),
        jobs: flow.jobs.iter().map(job).collect(),
    }
}

pub fn schedule(scope: &Scope, record: ScheduleRecord, flow: Option<&Flow>) -> api::Schedule {
    let (ticks, paused) = (
        Ticks::new(&record.spec, flow.and_then(|flow| flow.calendar.as_ref())),
        record.paused_by.is_some(),
    );
    let after = |at| ticks.as_ref().ok().filter(|_| !paused)?.next_after(at);
    // A clock that ran ahead has settled ticks that are still to come.
    let first = after(now().max(record.settled_until));
    let upcoming = Vec::from_iter(std::iter::successors(first, |at| after(*at)).take(3));
    api::Schedule {
        unsettled: ticks.as_ref().ok().and_then(|it| it.next_after(record.settled_until)),
        stopped: record.paused_by == Some(PausedBy::Stop),
        id: record.id,
        project: record.project,
        flow: record.flow,
        name: record.spec.name,
        cron: record.spec.cron,
        every: record.spec.every,
        options: passwords::options(scope, std::sync::Arc::unwrap_or_clone(record.options)),
        timezone: record.spec.timezone,
        params: passwords::params(scope, record.spec.params),
        start: record.spec.start,
        end: record.spec.end,
        catchup: record.spec.catchup,
        source: match record.created_by {
            Some(_) => api::ScheduleSource::Api,
            None => api::ScheduleSource::File,
        },
        created_by: record.created_by,
        next: upcoming.first().copied(),
        upcoming,
        in_words: ticks.map_or_else(|error| format!("Never: {error}"), |ticks| ticks.in_words()),
        paused,
    }
}

pub fn run(scope: &Scope, StoredRun { record, status }: StoredRun) -> api::Run {
    let (facts, progress) = (&record.facts, status.progress);
    let queued = (progress.state == RunState::Queued).then(|| match record.schedule {
        Some(_) => "waits for an earlier run of its schedule or flow to end".to_owned(),
        None => "waits for another run of its flow to end".to_owned(),
    });
    api::Run {
        id: facts.id,
        project: facts.project.clone(),
        flow: facts.flow.clone(),
        version: facts.version,
        state: progress.state,
        held: progress.held,
        kind: facts.kind,
        logical_date: show_instant(
            facts.logical_date,
            &zone(&facts.timezone).unwrap_or(TimeZone::UTC),
        ),
        params: passwords::params(scope, facts.params.clone()),
        pool: record.pins.pool.as_ref().map(|pool| pool.as_named_by(&facts.team)),
        counts: progress.counts,
        reruns: progress.reruns,
        parent: record.parent.map(|parent| parent.run),
        due_at: facts.due_at,
        requested_by: facts.requested_by.clone(),
        schedule: record.schedule,
        scheduled_by: record.scheduled_by.clone(),
        options: passwords::options(scope, record.options.as_ref().clone()),
        follows: record.follows,
        why: progress.reason.or(queued),
        created_at: record.created_at,
        started_at: progress.started_at,
        ended_at: progress.ended_at,
        stale: None,
        stale_why: None,
        revision: status.revision,
    }
}

pub fn job(run: &RunRecord, graph: &Graph, JobStatus { job, row, why }: JobStatus) -> api::Job {
    let (spec, record, placement) = (graph.job(row.job.origin(job)), row.job, row.placement);
    api::Job {
        name: record.name(graph, job).to_owned(),
        job_type: spec.job_type.clone(),
        needs: spec.needs.clone(),
        item: record.item.as_ref().map(|item| item.value.clone()),
        state: record.state,
        attempts: record.attempts,
        outputs: std::sync::Arc::unwrap_or_clone(record.outputs),
        why,
        pool: run.pins.pool_of(spec).map(|pool| pool.as_named_by(&run.facts.team)),
        agent: placement.agent_name,
        command: placement.command,
        directory: placement.directory,
        artifacts: placement.parcel.map_or(0, |parcel| parcel.files),
        exit_code: record.exit_code,
        log_bytes: placement.log_bytes,
        queued_at: record.queued_at,
        started_at: record.started_at,
        ended_at: record.ended_at,
        timeline: placement.timeline,
    }
}
