//! Projects: uploading one, its versions, and deleting it.

use askama::Template;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Path};
use axum::routing::get;
use millrace_protocol::api::{Deployed, Project, ProjectChange, ProjectDetail};

use super::form::{Done, Form};
use crate::failure::{Result, render};
use crate::visit::{Frame, Visit};
use crate::{show, transfer};

/// The API's limit on a zip, and room for the rest of the form.
const LARGEST_UPLOAD: usize = (2 << 30) + (1 << 20);
const VERSIONS_SHOWN: usize = 100;

pub fn routes() -> Router {
    Router::new()
        .route("/projects", with_forms!(list, upload))
        .route("/projects/{project}", with_forms!(one, change))
        .route("/projects/{project}/versions/{version}", get(download))
        .layer(DefaultBodyLimit::max(LARGEST_UPLOAD))
}

#[derive(Template)]
#[template(path = "admin/projects.html")]
struct List {
    frame: Frame,
    form: Form,
    projects: Vec<ProjectDetail>,
}

#[derive(Template)]
#[template(path = "admin/project.html")]
struct One {
    frame: Frame,
    form: Form,
    project: ProjectDetail,
    versions: Vec<Project>,
}

async fn list(visit: Visit, form: Form) -> Result {
    render(List { projects: visit.team.projects().await?, frame: visit.frame, form })
}

async fn one(visit: Visit, form: Form) -> Result {
    let project = visit.team.project(&form.subject).await?;
    let versions = visit.team.versions(&form.subject, VERSIONS_SHOWN).await?;
    render(One { frame: visit.frame, form, project, versions })
}

async fn deploy(visit: &Visit, form: &Form, name: &str) -> Result<Done> {
    let paused = form.optional("paused").is_some();
    let Deployed { project, changed, diagnostics } =
        visit.team.deploy(name, &form.upload()?.path, paused).await?;
    let message = match changed {
        true => format!("Deployed `{name}` as version {}.", project.version),
        false => format!("Nothing changed: `{name}` stays at version {}.", project.version),
    };
    Ok(match diagnostics.is_empty() {
        true => Done::Left(visit.frame.to.item("projects", name), message),
        false => Done::Warned(message, diagnostics),
    })
}

async fn upload(visit: &Visit, form: &Form) -> Result<Done> {
    let file = &form.upload()?.name;
    let stem = file.rsplit_once('.').map_or(file.as_str(), |(stem, _)| stem);
    deploy(visit, form, form.optional("name").as_deref().unwrap_or(stem)).await
}

async fn change(visit: &Visit, form: &Form) -> Result<Done> {
    let name = &form.subject;
    match form.action() {
        "upload" => deploy(visit, form, name).await,
        "describe" => {
            let description = Some(form.lines("description"));
            let change = ProjectChange { description, ..ProjectChange::default() };
            visit.team.change_project(name, &change).await?;
            Ok(Done::Said("Saved the description.".into()))
        }
        "delete" => {
            visit.team.delete_project(name).await?;
            Ok(Done::Left(visit.frame.to.at("projects"), format!("Deleted `{name}`.")))
        }
        _ => form.unknown(),
    }
}

async fn download(visit: Visit, Path((_, name, version)): Path<(String, String, i64)>) -> Result {
    let zip = visit.team.download(&name, version).await?;
    Ok(transfer::attachment(&format!("{name}-{version}.zip"), zip))
}
