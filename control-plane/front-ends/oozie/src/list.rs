//! Listing a team's jobs, newest first.

use std::collections::HashMap;

use millrace_flow::RunState;
use millrace_formats::oozie::{USER, flow_name};
use millrace_protocol::api::{Run, RunFilter};
use millrace_protocol::client::TeamClient;
use serde_json::{Value, json};

use crate::bundle::{Bundle, is_bundle};
use crate::coordinator::{Coordinator, is_coordinator};
use crate::id::Id;
use crate::refusal::{Result, unsupported};
use crate::submit::{BUNDLE_NAME, PREFIX, SUBMITTER};
use crate::visit::{Filter, LONGEST_PAGE, Visit, Window};
use crate::workflow::{self, EXTERNAL_ID, Status};

const USUAL_PAGE: usize = 50;
/// How many pages of runs are searched, for each state that is asked for.
const MOST_PAGES: usize = 20;
/// Up to this many projects are searched one by one. More are likely to have a good share of the
/// team's runs.
const FEW_PROJECTS: usize = 8;

pub async fn list(visit: &Visit) -> Result<Value> {
    let team = &visit.team;
    if let Some(wanted) = visit.get("external-id") {
        let fits = |run: &Run| {
            run.parent.is_none() && run.params.get(EXTERNAL_ID).is_some_and(|it| it == wanted)
        };
        let found = search(team, &[None], 1, &fits).await?;
        return Ok(json!({ "id": found.first().map(|run| Id::Workflow(run.id).to_string()) }));
    }
    let (filter, window) =
        (visit.filter(&["name", "user", "status", "id"])?, visit.window(USUAL_PAGE)?);
    let (key, (rows, total)) = match visit.get("jobtype").unwrap_or("wf") {
        kind if kind.contains("wf") || kind == "workflow" => {
            ("workflows", workflows(team, &filter, window).await?)
        }
        kind if kind.contains("coord") => {
            ("coordinatorjobs", coordinators(team, &filter, window).await?)
        }
        kind if kind.contains("bundle") => ("bundlejobs", bundles(team, &filter, window).await?),
        other => return Err(unsupported("jobtype", other)),
    };
    Ok(json!({ key: rows, "total": total, "offset": window.skip + 1, "len": window.len }))
}

/// At least the newest `enough` runs that fit, if there are so many. The newest is first.
async fn search(
    team: &TeamClient,
    states: &[Option<RunState>],
    enough: usize,
    fits: &(impl Fn(&Run) -> bool + Sync),
) -> Result<Vec<Run>> {
    let names = team.projects().await?.into_iter().map(|project| project.name);
    let mut projects = Vec::from_iter(names.filter(|name| name.starts_with(PREFIX)).map(Some));
    if projects.len() > FEW_PROJECTS {
        projects = vec![None];
    }
    let mut runs = Vec::new();
    for project in &projects {
        for &state in states {
            let filter = RunFilter { project: project.clone(), state, ..Default::default() };
            runs.extend(read_until(team, filter, enough, fits).await?);
        }
    }
    runs.sort_by_key(|run| -run.id);
    runs.dedup_by_key(|run| run.id);
    Ok(runs)
}

/// Reads whole pages of runs until `enough` of them fit.
async fn read_until(
    team: &TeamClient,
    filter: RunFilter,
    enough: usize,
    fits: &(impl Fn(&Run) -> bool + Sync),
) -> Result<Vec<Run>> {
    let (mut found, mut cursor) = (Vec::new(), String::new());
    for _ in 0..MOST_PAGES {
        let page = team.page_of_runs(filter.clone(), LONGEST_PAGE, &cursor).await?;
        found.extend(
            page.items.into_iter().filter(|run| run.project.starts_with(PREFIX) && fits(run)),
        );
        match page.next {
            Some(next) if found.len() < enough => cursor = next,
            _ => break,
        }
    }
    Ok(found)
}

/// The states in which a run may have each status.
const STATES: [(RunState, &[Status]); 7] = [
    (RunState::Queued, &[Status::Prep, Status::Suspended]),
    (RunState::Paused, &[Status::Prep, Status::Suspended]),
    (RunState::Running, &[Status::Running]),
    (RunState::Cancelling, &[Status::Running]),
    (RunState::Succeeded, &[Status::Succeeded]),
    (RunState::Failed, &[Status::Failed, Status::Killed]),
    (RunState::Cancelled, &[Status::Killed]),
];

/// Its total counts what was read, which is more than the window if there is more.
async fn workflows(
    team: &TeamClient,
    filter: &Filter,
    window: Window,
) -> Result<(Vec<Value>, usize)> {
    let fits = |run: &Run| {
        // A coordinator's action has no workflow until its turn comes.
        (run.state != RunState::Queued || run.schedule.is_none())
            && filter.allows("status", Status::of(run).as_str())
            && filter.allows("user", &workflow::user(run))
            && filter.allows("id", &Id::Workflow(run.id).to_string())
            && filter.allows_if("name", |name| flow_name(name) == run.flow)
    };
    let wanted =
        STATES.iter().filter(|it| it.1.iter().any(|it| filter.allows("status", it.as_str())));
    let mut states = Vec::from_iter(wanted.map(|it| Some(it.0)));
    if states.len() == STATES.len() {
        states = vec![None];
    }
    let runs = search(team, &states, window.skip + window.len + 1, &fits).await?;
    Ok((window.of(&runs).into_iter().map(workflow::row).collect(), runs.len()))
}

async fn coordinators(
    team: &TeamClient,
    filter: &Filter,
    window: Window,
) -> Result<(Vec<Value>, usize)> {
    let mut schedules = team.schedules(None, None).await?;
    schedules.retain(|it| {
        is_coordinator(it) && filter.allows("id", &Id::Coordinator(it.id).to_string())
    });
    schedules.retain(|it| !it.stopped || filter.allows("status", Status::Killed.as_str()));
    let projects =
        team.projects().await?.into_iter().map(|project| (project.name.clone(), project));
    let (projects, mut rows, mut total) = (HashMap::<_, _>::from_iter(projects), Vec::new(), 0);
    for schedule in schedules.into_iter().rev() {
        let Some(project) = projects.get(&schedule.project) else { continue };
        let is_shown = total >= window.skip && rows.len() < window.len;
        if is_shown || !filter.is_empty() {
            let it = Coordinator::of(team, schedule).await?;
            if !filter.allows("name", it.name())
                || !filter.allows("user", it.property(USER).unwrap_or_default())
            {
                continue;
            }
            let status = it.status().await?;
            if !filter.allows("status", status.as_str()) {
                continue;
            }
            rows.extend(is_shown.then(|| it.row(status, project)));
        }
        total += 1;
    }
    Ok((rows, total))
}

async fn bundles(
    team: &TeamClient,
    filter: &Filter,
    window: Window,
) -> Result<(Vec<Value>, usize)> {
    let (mut projects, mut rows) = (team.projects().await?, Vec::new());
    projects.retain(|project| {
        let allows = |key, label| {
            filter.allows_if(key, |it| project.labels.get(label).is_some_and(|own| own == it))
        };
        is_bundle(project)
            && filter.allows("id", &Id::Bundle(project.id).to_string())
            && allows("name", BUNDLE_NAME)
            && allows("user", SUBMITTER)
    });
    projects.sort_by_key(|project| -project.id);
    for project in projects {
        let bundle = Bundle::of(team, project).await?;
        rows.extend(filter.allows("status", bundle.status.as_str()).then(|| bundle.info()));
    }
    let total = rows.len();
    Ok((window.of(rows), total))
}
