//! The large files that a team uploads apart from its projects.

use askama::Template;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Path};
use axum::routing::get;
use futures_util::stream;
use millrace_protocol::api::{Artifact, MAX_ARTIFACT_BYTES};

use super::form::{Done, Form};
use crate::failure::{Result, render};
use crate::visit::{Frame, Visit};
use crate::{show, transfer};

const LARGEST_UPLOAD: usize = MAX_ARTIFACT_BYTES as usize + (1 << 20);

pub fn routes() -> Router {
    Router::new()
        .route("/artifacts", with_forms!(list, upload))
        .route("/artifacts/{name}", with_forms!(one, delete))
        .route("/artifacts/{name}/{version}", get(download))
        .layer(DefaultBodyLimit::max(LARGEST_UPLOAD))
}

#[derive(Template)]
#[template(path = "admin/artifacts.html")]
struct List {
    frame: Frame,
    form: Form,
    artifacts: Vec<Artifact>,
}

#[derive(Template)]
#[template(path = "admin/artifact.html")]
struct One {
    frame: Frame,
    form: Form,
    versions: Vec<Artifact>,
    in_a_flow: String,
}

async fn list(visit: Visit, form: Form) -> Result {
    render(List { artifacts: visit.team.artifacts().await?, frame: visit.frame, form })
}

async fn one(visit: Visit, form: Form) -> Result {
    let versions = visit.team.artifact(&form.subject).await?.versions;
    let in_a_flow = format!("\"{{{{ artifacts['{}'] }}}}\"", form.subject);
    render(One { frame: visit.frame, form, versions, in_a_flow })
}

async fn upload(visit: &Visit, form: &Form) -> Result<Done> {
    let file = form.upload()?;
    let name = form.optional("name").unwrap_or_else(|| file.name.clone());
    let version = visit.team.upload_artifact(&name, &file.path, drop).await?.version;
    Ok(Done::Said(format!("`{name}` is at version {version}.")))
}

async fn delete(visit: &Visit, form: &Form) -> Result<Done> {
    let name = match form.action() {
        "delete" => form.subject.clone(),
        "delete-version" => format!("{}@{}", form.subject, form.get("name")),
        _ => return form.unknown(),
    };
    visit.team.delete_artifact(&name).await?;
    let message = format!("Deleted `{name}`.");
    Ok(match visit.team.artifact(&form.subject).await {
        Ok(_) => Done::Said(message),
        Err(_) => Done::Left(visit.frame.to.at("artifacts"), message),
    })
}

async fn download(visit: Visit, Path((_, name, version)): Path<(String, String, u32)>) -> Result {
    let file = visit.team.download_artifact(&format!("{name}@{version}")).await?;
    let content = stream::try_unfold(file, |mut file| async move {
        file.chunk().await.map(|chunk| chunk.map(|chunk| (chunk, file)))
    });
    Ok(transfer::attachment(&name, content))
}
