//! Deployed projects.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use millrace_formats::{Bundle, oozie};
use millrace_protocol::api::{NewProject, Project, ProjectChange, ProjectDetail};
use millrace_protocol::client::TeamClient;
use tokio::io::AsyncWriteExt;

use super::scope::{Scope, scope};
use crate::args::Params;
use crate::failure::{Failure, Outcome};
use crate::output::{Entry, Output, Table, inert, instant};
use crate::project;

#[derive(Args)]
pub struct DeployArgs {
    /// The project: a folder, a zip or a crontab
    path: PathBuf,
    /// Its name on the server [default: that of the folder or zip]
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Deploy its schedules paused
    #[arg(long)]
    paused: bool,
    /// Let new schedules that have a start also run the times since then
    #[arg(long, conflicts_with = "paused")]
    catch_up: bool,
    #[command(flatten)]
    params: Params,
}

#[derive(Subcommand)]
pub enum Projects {
    /// List the projects
    List,
    /// Show a project, or the jobs of one of its flows
    Show {
        #[arg(value_name = "PROJECT[/FLOW]", value_parser = scope)]
        scope: Scope,
    },
    /// Make an empty project; `deploy` does not need this first
    Create {
        name: String,
        #[arg(long, default_value = "")]
        description: String,
    },
    /// Change a project's description
    Describe { name: String, description: String },
    /// List a project's versions, the newest first
    Versions { name: String },
    /// List a version's files, or print one
    Sources(super::sources::SourcesArgs),
    /// Save a version's zip
    Download {
        name: String,
        /// A file that does not exist yet
        file: PathBuf,
        /// [default: the deployed one]
        #[arg(long)]
        version: Option<i64>,
    },
    /// Delete a project and its schedules
    Delete { name: String },
}

pub async fn deploy(args: DeployArgs, team: &TeamClient, out: &Output) -> Outcome {
    let name = args.project.or_else(|| project::name(&args.path)).ok_or_else(|| {
        Failure::invalid(format!(
            "{} makes no valid project name; give one with --project",
            args.path.display()
        ))
    })?;
    if !args.params.pairs().is_empty() && !oozie::recognises(&mut Bundle::open(&args.path)?) {
        return Err(Failure::invalid(
            "only an Oozie application is deployed with --param; give it to `millrace start`",
        ));
    }
    let firing = match (args.paused, args.catch_up) {
        (true, _) => project::Firing::Paused,
        (_, true) => project::Firing::FromStart,
        _ => project::Firing::FromNow,
    };
    // Only for what is printed, so the deploy does not depend on it.
    let schedules = async || match out.is_json() {
        true => Vec::new(),
        false => team.schedules(Some(&name), None).await.unwrap_or_default(),
    };
    let before = schedules().await;
    let deployed = project::deploy(team, &name, &args.path, firing, &args.params).await?;
    if !out.is_json() {
        out.diagnostics(&deployed.diagnostics, Some(&args.path));
    }
    let after = schedules().await;
    Ok(out.answer(&deployed, || {
        let Project { version, flows, .. } = &deployed.project;
        inert(&match deployed.changed {
            true => {
                format!("Deployed {name} as version {version}. Its flows: {}", flows.join(", "))
            }
            false => format!("No file has changed: {name} stays at version {version}."),
        }) + &super::schedules::switched(&before, &after)
            + &super::schedules::outlook(&name, &after)
    }))
}

pub async fn projects(command: Projects, team: &TeamClient, out: &Output) -> Outcome {
    let headings = ["PROJECT", "VERSION", "CHANGED", "BY", "FLOWS", "DESCRIPTION"];
    let row = |project: &ProjectDetail| {
        let ProjectDetail { name, version, changed_at, changed_by, flows, description, .. } =
            project;
        [
            name,
            &version.to_string(),
            &instant(*changed_at),
            changed_by,
            &flows.join(", "),
            description,
        ]
        .map(Entry::of)
    };
    Ok(match command {
        Projects::List => out.list(&team.projects().await?, "projects", headings, row),
        Projects::Show { scope: Scope { project, flow: None } } => {
            let project = team.project(&project).await?;
            out.answer(&project, || Table::new(headings, [row(&project)]).to_string())
        }
        Projects::Show { scope: Scope { project, flow: Some(flow) } } => {
            let flow = team.flow(&project, &flow).await?;
            let jobs = flow
                .jobs
                .iter()
                .map(|job| [&job.name, &job.job_type, &job.needs.join(", ")].map(Entry::of));
            out.answer(&flow, || Table::new(["JOB", "TYPE", "NEEDS"], jobs).to_string())
        }
        Projects::Create { name, description } => {
            let project = team.create_project(&NewProject { name, description }).await?;
            out.answer(&project, || format!("Created project {}.", project.name))
        }
        Projects::Describe { name, description } => {
            let change = ProjectChange { description: Some(description), ..Default::default() };
            let project = team.change_project(&name, &change).await?;
            out.answer(&project, || Table::new(headings, [row(&project)]).to_string())
        }
        Projects::Versions { name } => {
            let versions = team.versions(&name, usize::MAX).await?;
            out.list(&versions, "versions", ["VERSION", "DEPLOYED", "BY", "FLOWS"], |it| {
                let Project { version, deployed_at, deployed_by, flows, .. } = it;
                [&version.to_string(), &instant(*deployed_at), deployed_by, &flows.join(", ")]
                    .map(Entry::of)
            })
        }
        Projects::Sources(args) => super::sources::sources(args, team, out).await?,
        Projects::Download { name, file, version } => {
            let version = match version {
                Some(version) => version,
                None => team.project(&name).await?.version,
            };
            download(team, &name, version, &file).await?;
            out.done(&inert(&format!("Saved version {version} of {name} as {}.", file.display())))
        }
        Projects::Delete { name } => {
            team.delete_project(&name).await?;
            out.done(&format!("Deleted project {name}."))
        }
    })
}

/// The file appears only once it is whole.
async fn download(team: &TeamClient, project: &str, version: i64, to: &Path) -> Outcome<()> {
    let unwritable =
        |cause: std::io::Error| Failure::failed(format!("cannot write {}: {cause}", to.display()));
    let mut zip = std::pin::pin!(team.download(project, version).await?);
    let partial = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(Path::new(".")));
    let (file, path) = partial.map_err(unwritable)?.into_parts();
    let mut file = tokio::fs::File::from_std(file);
    while let Some(piece) = zip.try_next().await? {
        file.write_all(&piece).await.map_err(unwritable)?;
    }
    file.flush().await.map_err(unwritable)?;
    path.persist_noclobber(to).map_err(|refusal| unwritable(refusal.error))
}
