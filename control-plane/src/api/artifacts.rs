//! Large files that a team uploads apart from its projects. In a path, `{name}` may be
//! `NAME@VERSION`, except in an upload.

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use futures_util::TryStreamExt;
use millrace_protocol::api::{Artifact, ArtifactDetail, MAX_ARTIFACT_BYTES, Page};
use sha2::{Digest, Sha256};
use tempfile::TempPath;
use utoipa_axum::routes;

use super::extract::{Options, Paging, Segments, check_name, limited_body, receive};
use super::{Routes, Shared};
use crate::app::App;
use crate::auth::{AsDeveloper, AsViewer, Scope};
use crate::error::{Error, Result};
use crate::retention::{Content, Litter, clear_content, content_lock};
use crate::storage::artifact_path;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_artifacts))
        .routes(routes!(get_artifact, upload_artifact, delete_artifact))
        .routes(routes!(download_artifact))
}

/// Versions share stored content, so a deletion must not fall between an upload's two writes.
fn lock_name(scope: &Scope) -> String {
    content_lock(scope.team(), Content::Artifact, "")
}

pub(super) async fn content(app: &App, team: &str, digest: &str) -> Result<Body> {
    let content = app.storage.stream(&artifact_path(team, digest)).await?;
    content.ok_or_else(|| Error::not_found("artifact in storage with the digest", digest))
}

/// The body as a temporary file, with its digest and its size.
pub(super) async fn receive_hashed(
    app: &App,
    request: Request,
    limit: u64,
) -> Result<(TempPath, String, u64)> {
    let (mut hash, mut bytes) = (Sha256::new(), 0);
    let chunks = limited_body(request, limit)?.inspect_ok(|chunk| {
        hash.update(chunk);
        bytes += chunk.len() as u64;
    });
    let file = receive(&app.scratch, chunks).await?;
    Ok((file, hex::encode(hash.finalize()), bytes))
}

/// The newest version of each artifact.
#[utoipa::path(get, path = "/artifacts", params(Paging), responses((status = 200, body = Page<Artifact>)))]
async fn list_artifacts(
    State(app): Shared,
    scope: AsViewer,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Artifact>>> {
    let artifacts = app.writer.call(move |scheduler| Ok(scheduler.artifacts(&scope))).await?;
    Ok(paging.page_of_all(artifacts, |artifact| &artifact.name))
}

/// Every version of `NAME`, or only `NAME@VERSION`.
#[utoipa::path(get, path = "/artifacts/{name}", responses((status = 200, body = ArtifactDetail)))]
async fn get_artifact(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, name)): Segments<(String, String)>,
) -> Result<Json<ArtifactDetail>> {
    let versions =
        app.writer.call(move |scheduler| scheduler.artifact_versions(&scope, &name)).await?;
    Ok(Json(ArtifactDetail { name: versions[0].name.clone(), versions }))
}

/// The bytes of the newest version of `NAME`, or of `NAME@VERSION`.
#[utoipa::path(get, path = "/artifacts/{name}/content", responses((status = 200, content(("application/octet-stream")))))]
async fn download_artifact(
    State(app): Shared,
    scope: AsViewer,
    Segments((team, name)): Segments<(String, String)>,
) -> Result<impl IntoResponse> {
    let versions =
        app.writer.call(move |scheduler| scheduler.artifact_versions(&scope, &name)).await?;
    let Artifact { digest, bytes, .. } = &versions[0];
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, bytes.to_string()),
    ];
    Ok((headers, content(&app, &team, digest).await?))
}

/// Adds a version of up to 4 GiB, unless the newest one has the same content.
#[utoipa::path(put, path = "/artifacts/{name}", request_body(content(("application/octet-stream"))), responses((status = 200, body = Artifact)))]
async fn upload_artifact(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Segments<(String, String)>,
    request: Request,
) -> Result<Json<Artifact>> {
    check_name("file", &name)?;
    let (file, digest, bytes) = receive_hashed(&app, request, MAX_ARTIFACT_BYTES).await?;
    let (lock, shared) = (lock_name(&scope), app.clone());
    let keep = async move {
        let path = artifact_path(scope.team(), &digest);
        app.check_storage_quota(&scope, &path, bytes).await?;
        app.storage.put_file_once(&path, &file).await?;
        app.writer
            .call(move |scheduler| Ok(scheduler.add_artifact(&scope, &name, &digest, bytes)))
            .await
    };
    shared.exclusively(lock, keep).await.map(Json)
}

/// Deletes every version of `NAME`, or only `NAME@VERSION`. Refused while a live run uses one.
#[utoipa::path(delete, path = "/artifacts/{name}", responses((status = 204)))]
async fn delete_artifact(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((team, name)): Segments<(String, String)>,
) -> Result<StatusCode> {
    let delete = move |scheduler: &mut crate::scheduler::Scheduler| {
        let unused = scheduler.delete_artifact(&scope, &name)?;
        let litter = unused.iter().map(|digest| Litter::Content(Content::Artifact, digest.clone()));
        scheduler.batch().add_litter(scope.team(), &Vec::from_iter(litter));
        Ok(unused)
    };
    // What is deleted again while its litter is being cleared must not lose its place on the list.
    let (lock, writer) = (content_lock(&team, Content::Artifact, ""), app.writer.clone());
    for digest in app.exclusively(lock, async move { writer.call(delete).await }).await? {
        if let Err(error) = clear_content(&app, &team, Content::Artifact, &digest).await {
            tracing::debug!("artifact {digest} is left for a later sweep: {error}");
        }
    }
    Ok(StatusCode::NO_CONTENT)
}
