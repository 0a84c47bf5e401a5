//! Storage roots. The server reads them with its own rights, so only its operator sets them.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use millrace_protocol::api::{NewStorageRoot, Page, RootFiles, StorageRoot};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments, check_name};
use super::{Routes, Shared};
use crate::app::App;
use crate::auth::{AsDeveloper, AsViewer, Operator, Scope};
use crate::error::{Error, Result};
use crate::records::{Setting, SettingKind};
use crate::store::Window;

const MOST_READ: usize = 10_000;

type Name = Segments<(String, String)>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_storage_roots))
        .routes(routes!(put_storage_root, delete_storage_root))
        .routes(routes!(list_root_files))
        .routes(routes!(read_root_file))
}

/// Returns the URL as it is kept.
pub async fn check_root(app: &App, name: &str, url: &str) -> Result<String> {
    check_name("storage root", name)?;
    app.roots.admit(url).await
}

async fn roots(app: &App, scope: &Scope, window: Window<String>) -> Result<Vec<StorageRoot>> {
    let records = app.store.settings(scope, SettingKind::StorageRoot, window).await?;
    let roots = records.into_iter().filter_map(|record| match record.value {
        Setting::StorageRoot(url) => Some(StorageRoot { name: record.name, url }),
        _ => None,
    });
    Ok(roots.collect())
}

async fn all_roots(app: &App, scope: &Scope) -> Result<Vec<StorageRoot>> {
    roots(app, scope, Window { after: None, limit: MOST_READ }).await
}

async fn scope_in(app: &App, operator: &Operator, team: &str) -> Result<Scope> {
    let found = app.store.team(team).await?;
    found.map(|_| operator.in_team(team)).ok_or_else(|| Error::not_found("team", team))
}

/// The folders, on HDFS, S3 or the server's host, that the server reads for the team.
#[utoipa::path(get, path = "/storage-roots", params(Paging), responses((status = 200, body = Page<StorageRoot>)))]
async fn list_storage_roots(
    State(app): Shared,
    scope: AsViewer,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<StorageRoot>>> {
    let roots = roots(&app, &scope, paging.window()?).await?;
    Ok(paging.page(roots, |root| root.name.clone(), |root| root))
}

/// Lets the team's developers read all that is below a folder. For the installation's operator.
#[utoipa::path(put, path = "/storage-roots/{name}", request_body = NewStorageRoot, responses((status = 200, body = StorageRoot)))]
async fn put_storage_root(
    State(app): Shared,
    operator: Operator,
    Segments((team, name)): Name,
    Payload(NewStorageRoot { url }): Payload<NewStorageRoot>,
) -> Result<Json<StorageRoot>> {
    let scope = scope_in(&app, &operator, &team).await?;
    let root = StorageRoot { url: check_root(&app, &name, &url).await?, name };
    let StorageRoot { name, url } = root.clone();
    app.writer.call(move |scheduler| scheduler.put_storage_root(&scope, &name, &url)).await?;
    Ok(Json(root))
}

/// What has been read from it stays. For the installation's operator.
#[utoipa::path(delete, path = "/storage-roots/{name}", responses((status = 204)))]
async fn delete_storage_root(
    State(app): Shared,
    operator: Operator,
    Segments((team, name)): Name,
) -> Result<StatusCode> {
    let (scope, kind) = (scope_in(&app, &operator, &team).await?, SettingKind::StorageRoot);
    app.writer.call(move |scheduler| scheduler.remove_setting(&scope, kind, &name)).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// Within one of the team's storage roots. A bare path is looked for in each.
    url: String,
}

/// The file at `url`, or all those below it, at most 20,000.
#[utoipa::path(get, path = "/root-files", params(Wanted), responses((status = 200, body = RootFiles)))]
async fn list_root_files(
    State(app): Shared,
    scope: AsDeveloper,
    Options(Wanted { url }): Options<Wanted>,
) -> Result<Json<RootFiles>> {
    let files = app.roots.list(&all_roots(&app, &scope).await?, &url).await?;
    Ok(Json(RootFiles { files }))
}

#[utoipa::path(get, path = "/root-files/content", params(Wanted), responses((status = 200, content(("application/octet-stream")))))]
async fn read_root_file(
    State(app): Shared,
    scope: AsDeveloper,
    Options(Wanted { url }): Options<Wanted>,
) -> Result<impl IntoResponse> {
    let content = app.roots.read(&all_roots(&app, &scope).await?, &url).await?;
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], content))
}
