//! `millrace import azkaban --from`: a live server's projects, as they are, and their schedules.
//!
//! Azkaban still runs them, so nothing that is copied may fire. A repeat changes nothing that is
//! here already unless it is told to.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use clap::Args;
use millrace_flow::diagnostic::Diagnostic;
use millrace_flow::{names, time};
use millrace_formats::Bundle;
use millrace_formats::import::{Finding, FlowReport, ImportReport, Level};
use millrace_protocol::api::{Flow, FlowJob, NewProject};
use millrace_protocol::client::TeamClient;
use serde_json::Value;

use super::azkaban_server::{Azkaban, check_url};
use crate::failure::{Failure, Outcome, Status};
use crate::output::{Output, inert, inert_lines};
use crate::remote::Session;
use crate::{input, project};

#[derive(Args)]
#[command(next_help_heading = "From a live server")]
pub struct CopyArgs {
    /// Copy from this Azkaban server into your team, with every schedule paused
    #[arg(long, value_name = "URL", conflicts_with_all = ["path", "out"])]
    from: Option<String>,
    /// Your name there
    #[arg(long, env = "AZKABAN_USER")]
    user: Option<String>,
    /// Your password there. Without it, it is asked for or read from stdin
    #[arg(long, env = "AZKABAN_PASSWORD", hide_env_values = true, allow_hyphen_values = true)]
    password: Option<String>,
    /// Copy only this project
    #[arg(long = "project", value_name = "NAME", requires = "from", conflicts_with = "path")]
    projects: Vec<String>,
    /// The Azkaban server's time zone, which its API does not tell [default: each flow's here]
    #[arg(long, value_name = "ZONE", value_parser = zone, conflicts_with = "path")]
    timezone: Option<String>,
    /// Replace projects and schedules that are here already and differ
    #[arg(long, conflicts_with = "path")]
    update: bool,
}

fn zone(name: &str) -> Result<String, String> {
    time::zone(name).map(|_| name.to_owned())
}

pub struct Copier<'a> {
    pub source: &'a Azkaban,
    pub team: &'a TeamClient,
    pub timezone: Option<&'a str>,
    pub update: bool,
    /// What `fetchSchedules` lists.
    pub schedules: Vec<Value>,
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn texts<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    items(list).iter().filter_map(|item| item[key].as_str()).collect()
}

pub async fn copy(args: CopyArgs, team: Option<String>, out: &Output) -> Outcome {
    let url = check_url(args.from.as_deref().unwrap_or_default())?;
    let user = args.user.as_deref().ok_or_else(|| {
        Failure::invalid("give your name on the Azkaban server with --user or $AZKABAN_USER")
    })?;
    let team = Session::find(team.filter(|team| !team.is_empty()))?.team().await?;
    let password = match args.password.clone() {
        Some(password) => password.into(),
        None => input::secret("Azkaban password")?,
    };
    let source = Azkaban::log_in(&url, user, &password).await?;
    let copied = copy_all(&args, &source, &team, out).await;
    source.log_out().await;
    let (report, status) = copied?;
    out.answer(&report, || inert_lines(&report.to_string()));
    Ok(status)
}

async fn copy_all(
    args: &CopyArgs,
    source: &Azkaban,
    team: &TeamClient,
    out: &Output,
) -> Outcome<(ImportReport, Status)> {
    let listed = source.ajax("/index", "fetchallprojects", &[]).await?;
    let known = texts(&listed["projects"], "projectName");
    if let Some(name) = args.projects.iter().find(|name| !known.contains(&name.as_str())) {
        let hint = names::suggestion(name, known);
        return Err(Failure::failed(format!("Azkaban has no project `{name}`{hint}")));
    }
    // It only serves to check the time zone.
    let schedules = source.ajax("/schedule", "loadFlow", &[]).await.unwrap_or_default();
    let schedules = items(&schedules["items"]).to_vec();
    let copier =
        Copier { source, team, timezone: args.timezone.as_deref(), update: args.update, schedules };
    let (mut report, mut status) = (ImportReport::default(), Status::Success);
    for name in known
        .into_iter()
        .filter(|name| args.projects.is_empty() || args.projects.iter().any(|it| it == name))
    {
        out.note(&inert(&format!("Copying {name}")));
        if let Err(failure) = copier.project(name, &mut report).await {
            status = Status::Failed;
            let message = format!("it is not copied, or not all of it: {}", failure.message);
            report.findings.push(Finding::new(Level::Unsupported, name, 0, message));
            for mistake in failure.diagnostics {
                report.findings.push(finding_in(name, Level::Unsupported, mistake));
            }
        }
    }
    Ok((report, status))
}

impl Copier<'_> {
    async fn project(&self, name: &str, report: &mut ImportReport) -> Outcome<()> {
        let listed =
            self.source.ajax("/manager", "fetchprojectflows", &[("project", name)]).await?;
        let flows = texts(&listed["flows"], "flowId");
        let here = match self.team.project(name).await {
            Err(error) if error.status() == Some(404) => None,
            found => Some(found?),
        };
        if flows.is_empty() {
            if here.is_none() {
                self.team
                    .create_project(&NewProject { name: name.into(), description: String::new() })
                    .await?;
            }
            report.findings.push(Finding::new(
                Level::Note,
                name,
                0,
                "it has no flow, so only its name is copied",
            ));
            return Ok(());
        }
        let scratch = project::scratch()?;
        let zip = scratch.path().join("project.zip");
        self.source.download(name, &zip).await?;
        let digest = Bundle::from_zip(&zip)?.digest()?;
        match here.and_then(|project| project.digest) {
            Some(deployed) if deployed == digest => {}
            Some(_) if !self.update => {
                return Err(Failure::failed(
                    "the team has another project of this name; pass --update to replace it",
                ));
            }
            _ => self.deploy(name, &zip, report).await?,
        }
        let id = listed["projectId"].to_string();
        for flow in &flows {
            let mut findings = Vec::new();
            let whole_name = format!("{name}/{flow}");
            let mut say =
                |level, message| findings.push(Finding::new(level, &whole_name, 0, message));
            let flow = self.team.flow(name, flow).await?;
            self.schedule(id.trim_matches('"'), &flow, &mut say).await?;
            for (job, holder, id) in jobs_to_compare(&flow, &flows) {
                let query = [("project", name), ("flowName", holder), ("jobName", id)];
                match self.source.ajax("/manager", "fetchJobInfo", &query).await.map(edited_keys) {
                    Ok(keys) if keys.is_empty() => {}
                    Ok(keys) => say(
                        Level::Unsupported,
                        format!(
                            "job `{}` was edited on the server, and its zip lacks the change to `{}`",
                            job.name,
                            keys.join("`, `")
                        ),
                    ),
                    Err(cause) => say(
                        Level::Changed,
                        format!(
                            "job `{}` may have been edited on the server ({cause:#})",
                            job.name
                        ),
                    ),
                }
            }
            report.flows.push(FlowReport::new(whole_name, None, findings));
        }
        Ok(())
    }

    /// Schedules that fire go on firing, and no other starts to. A pause by a deploy would end
    /// with the next deploy, so each is then paused in its own right.
    async fn deploy(&self, name: &str, zip: &Path, report: &mut ImportReport) -> Outcome<()> {
        let before =
            self.team.schedules(None, None).await?.into_iter().filter(|it| it.project == name);
        let (paused, live): (Vec<_>, Vec<_>) = before.partition(|it| it.paused);
        for schedule in paused {
            self.team.pause_schedule(schedule.id).await?;
        }
        let deployed = self.team.deploy(name, zip, live.is_empty()).await?;
        for schedule in self.team.schedules(Some(name), None).await? {
            if live.iter().all(|other| other.id != schedule.id) {
                self.team.pause_schedule(schedule.id).await?;
            }
        }
        let warnings = deployed.diagnostics.into_iter();
        report.findings.extend(warnings.map(|warning| finding_in(name, Level::Note, warning)));
        Ok(())
    }
}

/// Each job, with Azkaban's ids of the flow that holds it and of the job there. An embedded flow
/// that is `listed` has its own turn.
fn jobs_to_compare<'a>(flow: &'a Flow, listed: &[&str]) -> Vec<(&'a FlowJob, &'a str, &'a str)> {
    let embeds = flow.jobs.iter().filter_map(|job| Some((&job.name, job.embeds.as_deref()?)));
    let embeds = HashMap::<_, _>::from_iter(embeds.filter(|(_, id)| !listed.contains(id)));
    let with_ids = |job: &'a FlowJob| match &job.member_of {
        Some(group) => Some((job, *embeds.get(group)?, job.name.get(group.len() + 1..)?)),
        None => Some((job, &*flow.name, &*job.name)),
    };
    flow.jobs.iter().filter_map(with_ids).collect()
}

/// The properties in which a job's stored override differs from its file.
fn edited_keys(job: Value) -> Vec<String> {
    let (file, edited) = (&job["generalParams"], &job["overrideParams"]);
    if edited.as_object().is_none_or(|keys| keys.is_empty()) {
        return Vec::new();
    }
    let keys = BTreeSet::from_iter(
        [file, edited].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()),
    );
    keys.into_iter().filter(|key| file[key] != edited[key]).cloned().collect()
}

fn finding_in(project: &str, level: Level, found: Diagnostic) -> Finding {
    match found.file.as_str() {
        "." => Finding::new(level, project, 0, found.message),
        file => Finding::new(level, &format!("{project}/{file}"), found.line, found.message),
    }
}
