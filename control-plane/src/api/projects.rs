//! Projects and their versions.

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use millrace_formats::bundle::MAX_ZIP_BYTES;
use millrace_protocol::api::{Deployed, NewProject, Page, Project, ProjectChange, ProjectDetail};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments, check_name, limited_body, receive};
use super::{Routes, Shared, views};
use crate::app::App;
use crate::auth::{AsDeveloper, AsViewer, Scope};
use crate::deploy::lock_name;
use crate::error::{Error, Result};
use crate::records::ProjectRecord;
use crate::storage::bundle_path;
use crate::store::{StoredProject, Window};
use crate::writer::now;

/// Of a project's description and labels together.
const MOST_NOTE_BYTES: usize = 16 * 1024;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_projects, create_project))
        .routes(routes!(get_project, deploy_project, change_project, delete_project))
        .routes(routes!(list_versions))
        .routes(routes!(download_version))
}

async fn find_project(app: &App, scope: &Scope, name: &str) -> Result<StoredProject> {
    app.store.project(scope, name).await?.ok_or_else(|| Error::not_found("project", name))
}

fn check_notes(ProjectRecord { description, labels, .. }: &ProjectRecord) -> Result<()> {
    let labels: usize = labels.iter().map(|(key, value)| key.len() + value.len()).sum();
    if description.len() + labels > MOST_NOTE_BYTES {
        let most = MOST_NOTE_BYTES / 1024;
        return Err(Error::invalid(format!(
            "a project's description and labels may take {most} KiB"
        )));
    }
    Ok(())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ProjectFilter {
    id: Option<i64>,
    /// The whole name, in any case.
    name: Option<String>,
}

#[utoipa::path(get, path = "/projects", params(ProjectFilter, Paging), responses((status = 200, body = Page<ProjectDetail>)))]
async fn list_projects(
    State(app): Shared,
    scope: AsViewer,
    Options(ProjectFilter { id, name }): Options<ProjectFilter>,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<ProjectDetail>>> {
    let projects = app.store.projects(&scope, id, name.as_deref(), paging.window()?).await?;
    Ok(paging.page(projects, |project| project.name.clone(), views::project))
}

/// Makes a project with nothing in it. A deploy does not need this first.
#[utoipa::path(post, path = "/projects", request_body = NewProject, responses((status = 201, body = ProjectDetail)))]
async fn create_project(
    State(app): Shared,
    scope: AsDeveloper,
    Payload(NewProject { name, description }): Payload<NewProject>,
) -> Result<(StatusCode, Json<ProjectDetail>)> {
    check_name("project", &name)?;
    if !scope.reaches(&name) {
        return Err(Error::new(StatusCode::NOT_FOUND, "the token is limited to other projects"));
    }
    let record = ProjectRecord { description, ..ProjectRecord::new(now(), scope.actor()) };
    check_notes(&record)?;
    let (lock, shared) = (lock_name(scope.team(), &name), app.clone());
    let create = async move {
        if app.store.project(&scope, &name).await?.is_some() {
            return Err(Error::conflict(format!("the team already has a project `{name}`")));
        }
        let (team, own) = (scope.team().to_owned(), name.clone());
        let event = scope.did("project.create", &name);
        app.record(event, move |batch| batch.add_project(&team, &own, &record)).await?;
        Ok((StatusCode::CREATED, Json(views::project(find_project(&app, &scope, &name).await?))))
    };
    shared.exclusively(lock, create).await
}

#[utoipa::path(get, path = "/projects/{project}", responses((status = 200, body = ProjectDetail)))]
async fn get_project(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, name)): Segments<(String, String)>,
) -> Result<Json<ProjectDetail>> {
    find_project(&app, &scope, &name).await.map(views::project).map(Json)
}

/// Changes a project's description or labels.
#[utoipa::path(patch, path = "/projects/{project}", request_body = ProjectChange, responses((status = 200, body = ProjectDetail)))]
async fn change_project(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((team, name)): Segments<(String, String)>,
    Payload(change): Payload<ProjectChange>,
) -> Result<Json<ProjectDetail>> {
    let (lock, shared) = (lock_name(&team, &name), app.clone());
    let update = async move {
        let mut project = find_project(&app, &scope, &name).await?;
        let record = &mut project.record;
        record.changed = (now(), scope.actor().to_owned());
        change.description.into_iter().for_each(|text| record.description = text);
        for (key, value) in change.labels {
            match value {
                Some(value) => record.labels.insert(key, value),
                None => record.labels.remove(&key),
            };
        }
        check_notes(record)?;
        let (event, record) = (scope.did("project.change", &name), record.clone());
        app.record(event, move |batch| batch.update_project(&team, &name, &record)).await?;
        Ok(Json(views::project(project)))
    };
    shared.exclusively(lock, update).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct DeployOptions {
    /// Keeps the project's schedules from firing until they are resumed or deployed again.
    paused: Option<bool>,
    /// Makes a version even of content that is already deployed.
    new_version: Option<bool>,
    /// A schedule that is new and has a `start` owes the ticks since then, as after an outage.
    catch_up: Option<bool>,
}

/// Deploys a zip of a project. With any mistake it is refused, and the deployed version stays.
#[utoipa::path(put, path = "/projects/{project}", params(DeployOptions), request_body(content(("application/zip"))), responses((status = 200, body = Deployed)))]
async fn deploy_project(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Segments<(String, String)>,
    Options(options): Options<DeployOptions>,
    request: Request,
) -> Result<Json<Deployed>> {
    check_name("project", &name)?;
    let zip = receive(&app.scratch, limited_body(request, MAX_ZIP_BYTES)?).await?;
    let [paused, always_new, catch_up] =
        [options.paused, options.new_version, options.catch_up].map(Option::unwrap_or_default);
    let manner = crate::deploy::Manner { paused, always_new, catch_up };
    let deployed = crate::deploy::deploy(&app, &scope, &name, zip, manner).await;
    if let Err(refusal) = &deployed
        && refusal.status.is_client_error()
    {
        app.audit(scope.was_refused("project.deploy", &name, refusal)).await?;
    }
    deployed.map(Json)
}

/// Deletes a project and its schedules. Its runs stay, and live ones finish.
#[utoipa::path(delete, path = "/projects/{project}", responses((status = 204)))]
async fn delete_project(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Segments<(String, String)>,
) -> Result<StatusCode> {
    let (lock, shared) = (lock_name(scope.team(), &name), app.clone());
    let delete = async move {
        find_project(&app, &scope, &name).await?;
        app.writer.call(move |scheduler| scheduler.remove_project(&scope, &name)).await
    };
    shared.exclusively(lock, delete).await.map(|()| StatusCode::NO_CONTENT)
}

/// A project's versions, newest first.
#[utoipa::path(get, path = "/projects/{project}/versions", params(Paging), responses((status = 200, body = Page<Project>)))]
async fn list_versions(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, name)): Segments<(String, String)>,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Project>>> {
    find_project(&app, &scope, &name).await?;
    let versions = app.store.versions(&scope, &name, paging.window()?).await?;
    Ok(paging.page(versions, |record| record.project.version, |record| record.project))
}

/// The zip of a version. Like its jobs' settings, it is shown only to a `developer`.
#[utoipa::path(get, path = "/projects/{project}/versions/{version}/content", responses((status = 200, content(("application/zip")))))]
async fn download_version(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name, version)): Segments<(String, String, i64)>,
) -> Result<impl IntoResponse> {
    let zip = zip_of_version(&app, &scope, &name, version).await?;
    Ok(([(header::CONTENT_TYPE, "application/zip")], zip))
}

pub async fn zip_of_version(app: &App, scope: &Scope, name: &str, version: i64) -> Result<Body> {
    find_project(app, scope, name).await?;
    let window = Window { after: Some(version.saturating_add(1)), limit: 1 };
    let found = app.store.versions(scope, name, window).await?.pop();
    let missing = || Error::not_found("version", version);
    let found = found.filter(|it| it.project.version == version).ok_or_else(missing)?;
    app.storage.stream(&bundle_path(scope.team(), &found.project.digest)).await?.ok_or_else(missing)
}
