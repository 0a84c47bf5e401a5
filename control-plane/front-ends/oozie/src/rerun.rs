//! Rerunning a job, on the files and properties that it was submitted with.

use std::collections::HashSet;

use millrace_flow::JobState;
use millrace_flow::names::excerpt;
use millrace_formats::oozie::{Submission, USER};
use millrace_protocol::api::{Job, Rerun, Run, RunFilter};

use crate::bundle::Bundle;
use crate::refusal::{Result, refuse};
use crate::submit::HAS_OUTPUTS;
use crate::visit::{LONGEST_PAGE, Visit};
use crate::workflow::{self, Status};

const FAILED_NODES: &str = "oozie.wf.rerun.failnodes";
const SKIP_NODES: &str = "oozie.wf.rerun.skip.nodes";

/// No action uses another's files, so a rerun needs none of the old ones.
fn rerun_of(only_failed: bool) -> Rerun {
    Rerun { from_start: !only_failed, fresh_workspace: true, ..Rerun::default() }
}

fn check_ended(run: &Run) -> Result<()> {
    match Status::of(run) {
        status if status.is_live() => {
            Err(refuse("E0805", format!("Workflow job not completed, status [{status}]")))
        }
        _ => Ok(()),
    }
}

fn check_properties(visit: &Visit, run: &Run) -> Result<()> {
    let mut given = Submission { properties: visit.properties.clone(), ..Submission::default() };
    given.properties.insert(USER.into(), workflow::user(run));
    // The path is kept with other properties filled in.
    if let Ok((kind, path)) = given.application()
        && run.params.get(&kind.property()).is_some_and(|before| *before == path)
    {
        given.properties.insert(kind.property(), path);
    }
    let is_new = |(name, value): &(&String, &String)| {
        ![USER, FAILED_NODES, SKIP_NODES].contains(&name.as_str())
            && run.params.get(*name).is_none_or(|before| before != *value)
    };
    match given.properties.iter().find(is_new) {
        Some((name, _)) => Err(refuse(
            "E0302",
            format!(
                "a rerun cannot change the property `{}`; leave it out, or submit a new job",
                excerpt(name)
            ),
        )),
        None => Ok(()),
    }
}

pub async fn workflow(visit: &Visit, id: i64) -> Result<()> {
    let run = visit.team.run(id, None).await?;
    check_ended(&run)?;
    check_properties(visit, &run)?;
    let how = match [FAILED_NODES, SKIP_NODES].map(|name| visit.properties.get(name)) {
        [Some(only_failed), None] => rerun_of(only_failed.eq_ignore_ascii_case("true")),
        [None, Some(kept)] => all_but(&visit.team.jobs(id).await?, kept)?,
        [None, None] => return Err(refuse("E0401", format!("set {FAILED_NODES} or {SKIP_NODES}"))),
        _ => {
            return Err(refuse(
                "E0404",
                format!("set only one of {FAILED_NODES} and {SKIP_NODES}"),
            ));
        }
    };
    visit.team.rerun(id, &how).await?;
    Ok(())
}

/// What follows a redone job is redone too, so all actions before a kept one must be kept.
fn all_but(jobs: &[Job], list: &str) -> Result<Rerun> {
    let named =
        Vec::from_iter(list.split(',').map(str::trim).filter(|it| !["", ":start:"].contains(it)));
    let find = |name: &str| jobs.iter().find(|job| job.name == name);
    let (mut kept, mut pending) = (HashSet::new(), Vec::new());
    for name in &named {
        let done = find(name).filter(|job| job.state == JobState::Succeeded);
        pending.push(done.ok_or_else(|| {
            refuse("E0806", format!("`{}` cannot be skipped, as it did not succeed", excerpt(name)))
        })?);
    }
    while let Some(job) = pending.pop() {
        let is_action = job.attempts > 0 && job.job_type != "echo" && !job.name.contains('.');
        if is_action && !named.contains(&job.name.as_str()) {
            let text = format!("`{}` comes before a skipped node, so skip it too", job.name);
            return Err(refuse("E0807", text));
        } else if kept.insert(&job.name) {
            pending.extend(job.needs.iter().filter_map(|name| find(name)));
        }
    }
    let from = jobs.iter().map(|job| &job.name).filter(|name| !kept.contains(name));
    Ok(Rerun { from: from.cloned().collect(), ..rerun_of(true) })
}

/// Oozie would first delete the outputs, and a job that finds its old ones may add to them.
async fn check_needs_no_cleanup(visit: &Visit, project: &str) -> Result<()> {
    if visit.team.project(project).await?.labels.contains_key(HAS_OUTPUTS) {
        let advice = "delete them yourself or in <prepare>, and rerun with `nocleanup`";
        let text = format!("a rerun cannot delete the <data-out> folders of this job; {advice}");
        return Err(refuse("E1018", text));
    }
    Ok(())
}

/// `runs` are of one coordinator or bundle.
pub async fn actions(visit: &Visit, runs: &[Run]) -> Result<Vec<Run>> {
    runs.iter().try_for_each(check_ended).map_err(|refusal| refusal.coded("E1018"))?;
    runs.iter().try_for_each(|run| check_properties(visit, run))?;
    let is_set = |name| visit.get(name).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let only_failed = is_set("failed");
    if let Some(run) = runs.first().filter(|_| !only_failed && !is_set("nocleanup")) {
        check_needs_no_cleanup(visit, &run.project).await?;
    }
    let (how, mut again) = (rerun_of(only_failed), Vec::new());
    for run in runs {
        again.push(visit.team.rerun(run.id, &how).await?.run);
    }
    Ok(again)
}

pub async fn bundle(visit: &Visit, id: i64) -> Result<()> {
    let (bundle, mut runs) = (Bundle::get(&visit.team, id).await?, Vec::new());
    let names = visit.get("coord-scope").map(|it| Vec::from_iter(it.split(',').map(str::trim)));
    let is_known = |name: &&&str| bundle.coordinators.iter().any(|it| it.0.name() == **name);
    if let Some(name) = names.iter().flatten().find(|name| !is_known(name)) {
        return Err(refuse("E0604", format!("the bundle has no coordinator `{}`", excerpt(name))));
    }
    for (coordinator, _) in &bundle.coordinators {
        if names.as_ref().is_none_or(|names| names.contains(&coordinator.name())) {
            runs.extend(match visit.get("date-scope") {
                Some(dates) => coordinator.within("date", dates).await?,
                None => coordinator.runs(RunFilter::default(), LONGEST_PAGE + 1).await?,
            });
        }
    }
    if !(1..=LONGEST_PAGE).contains(&runs.len()) {
        return Err(refuse("E1018", format!("the scope must hold 1 to {LONGEST_PAGE} actions")));
    }
    runs.sort_by_key(|run| run.id);
    actions(visit, &runs).await.map(drop)
}
