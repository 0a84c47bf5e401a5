//! A job's log. In Oozie that is the server's own; here it is what each action printed.

use millrace_protocol::api::{Run, RunFilter};
use millrace_protocol::client::{LogQuery, TeamClient};

use crate::bundle::Bundle;
use crate::coordinator::Coordinator;
use crate::id::Id;
use crate::refusal::{Result, unsupported};
use crate::visit::Visit;
use crate::workflow::{Status, was_reached};

const TAIL: u64 = 1 << 20;
const LONGEST: usize = 16 << 20;
/// Of a coordinator, when no scope is given.
const NEWEST_RUNS: usize = 20;

async fn runs_of(visit: &Visit, coordinator: &Coordinator<'_>) -> Result<Vec<Run>> {
    match visit.get("scope") {
        Some(scope) => coordinator.chosen(visit.get("type").unwrap_or("action"), scope).await,
        None => Ok(coordinator
            .runs(RunFilter::default(), NEWEST_RUNS)
            .await?
            .into_iter()
            .rev()
            .collect()),
    }
}

pub async fn log(visit: &Visit, id: &Id) -> Result<Vec<u8>> {
    if let Some(filter) = visit.get("logfilter") {
        return Err(unsupported("logfilter", filter));
    }
    let team = &visit.team;
    let (project, runs) = match *id {
        Id::Workflow(run) | Id::Node(run, _) => {
            let run = team.run(run, None).await?;
            (run.project.clone(), vec![run])
        }
        Id::Coordinator(id) => {
            let it = Coordinator::get(team, id).await?;
            (it.flow.project.clone(), runs_of(visit, &it).await?)
        }
        Id::Action(id, number) => {
            let it = Coordinator::get(team, id).await?;
            (it.flow.project.clone(), it.chosen("action", &number.to_string()).await?)
        }
        Id::Bundle(id) => (Bundle::get(team, id).await?.project.name, Vec::new()),
    };
    // It has the warnings of the submission. Runs outlive a deleted project.
    let notes = team.project(&project).await.map(|it| it.description).unwrap_or_default();
    let mut text = format!("Project {project}. {notes}\n").into_bytes();
    let only = if let Id::Node(_, name) = id { Some(name.as_str()) } else { None };
    for run in runs {
        if !add_run(team, &run, only, &mut text).await? {
            text.extend(b"The rest is left out; `millrace logs RUN` has all of a run.\n");
            break;
        }
    }
    Ok(text)
}

/// False once the text is too long.
async fn add_run(
    team: &TeamClient,
    run: &Run,
    only: Option<&str>,
    text: &mut Vec<u8>,
) -> Result<bool> {
    let because =
        |why: &Option<String>| why.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    let (id, status) = (Id::Workflow(run.id), Status::of(run));
    text.extend(
        format!("JOB[{id}] for {} is {status}{}\n", run.logical_date, because(&run.why)).bytes(),
    );
    let mut jobs = team.jobs(run.id).await?;
    jobs.retain(|job| was_reached(job) && only.is_none_or(|name| name == job.name));
    jobs.sort_by_key(|job| job.started_at.or(job.queued_at).or(job.ended_at));
    for job in jobs {
        text.extend(
            format!("ACTION[{id}@{}] {}{}\n", job.name, job.state, because(&job.why)).bytes(),
        );
        if job.attempts > 0 {
            let log = team
                .log(run.id, &job.name, LogQuery { tail: Some(TAIL), ..Default::default() })
                .await?;
            if log.length > TAIL {
                text.extend(
                    format!("Its first {} bytes are left out.\n", log.length - TAIL).bytes(),
                );
            }
            text.extend(log.bytes().await?);
            text.extend((!text.ends_with(b"\n")).then_some(b'\n'));
        }
        if text.len() > LONGEST {
            return Ok(false);
        }
    }
    Ok(true)
}
