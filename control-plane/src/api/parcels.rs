//! The files that jobs leave with `artifacts:`: for agents as whole parcels, for users one by one.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use millrace_flow::context::RunFacts;
use millrace_protocol::agent::AssignmentId;
use millrace_protocol::api::{JobArtifact, Page};
use millrace_protocol::parcel::{self, MAX_BYTES, MAX_INDEX_BYTES};
use object_store::path::Path;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::agents::assignment;
use super::artifacts::receive_hashed;
use super::extract::{Options, Paging, Segments};
use super::{Routes, Shared, jobs};
use crate::app::App;
use crate::auth::{AgentCaller, AsViewer, Scope};
use crate::error::{Error, Result};
use crate::retention::{Part, check_kept};
use crate::storage::run_folder;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_job_artifacts)).routes(routes!(download_job_artifact))
}

pub fn agent_routes() -> Router<Arc<App>> {
    Router::new()
        .route("/assignments/{id}/storage", get(check_storage))
        .route("/assignments/{id}/parcels/{digest}", get(get_parcel).put(put_parcel))
}

fn parcel_path(run: &RunFacts, digest: &str) -> Path {
    run_folder(run, "parcels").join(digest)
}

fn gone() -> Error {
    let detail = "the job's artifacts are no longer in storage; rerun from the job that made them";
    Error::new(StatusCode::NOT_FOUND, detail)
}

async fn check_storage(
    State(app): Shared,
    AgentCaller(agent): AgentCaller,
    Segments(id): Segments<AssignmentId>,
) -> Result<StatusCode> {
    assignment(&app, agent, id).await?;
    app.storage.check().map(|()| StatusCode::NO_CONTENT)
}

async fn get_parcel(
    State(app): Shared,
    AgentCaller(agent): AgentCaller,
    Segments((id, digest)): Segments<(AssignmentId, String)>,
) -> Result<Body> {
    let (run, _) = assignment(&app, agent, id).await?;
    // Storage would fail on a name that is too long, and be taken to be away for every team.
    parcel::is_digest(&digest).then_some(()).ok_or_else(gone)?;
    app.storage.stream(&parcel_path(&run.facts, &digest)).await?.ok_or_else(gone)
}

async fn put_parcel(
    State(app): Shared,
    AgentCaller(agent): AgentCaller,
    Segments((id, digest)): Segments<(AssignmentId, String)>,
    request: Request,
) -> Result<StatusCode> {
    let (run, _) = assignment(&app, agent, id).await?;
    let (file, received, _) = receive_hashed(&app, request, MAX_BYTES + MAX_INDEX_BYTES).await?;
    if received != digest {
        return Err(Error::invalid("the parcel does not match its digest"));
    }
    // Dropped halfway, an upload would leave its parts behind.
    let path = parcel_path(&run.facts, &digest);
    tokio::spawn(async move { app.storage.put_file_once(&path, &file).await }).await??;
    Ok(StatusCode::NO_CONTENT)
}

/// Where the job's parcel is, and its files in their order there.
async fn open(app: &App, scope: &Scope, run: i64, job: &str) -> Result<(Path, Vec<JobArtifact>)> {
    let (run, row) = jobs::row(app, scope, run, job).await?;
    let Some(parcel) = row.placement.parcel else { return Ok(Default::default()) };
    if let Some(ended_at) = row.job.ended_at {
        check_kept(app, (run.id(), Part::Artifacts), ended_at).await?;
    }
    let path = parcel_path(&run.record.facts, &parcel.digest);
    // The size is a tenant's word, and a read past the end would pass for a failure of storage.
    if app.storage.length(&path).await?.ok_or_else(gone)? != parcel.bytes {
        return Err(Error::conflict("the job's artifacts are not of the size that its agent gave"));
    }
    let index = app.storage.read(&path, parcel.index_at..parcel.bytes).await?.ok_or_else(gone)?;
    Ok((path, parcel::read_index(&index, &parcel).map_err(Error::conflict)?))
}

/// The files that the job's latest attempt left with `artifacts:`, by path.
#[utoipa::path(get, path = "/runs/{run}/jobs/{job}/artifacts", params(Paging), responses((status = 200, body = Page<JobArtifact>)))]
async fn list_job_artifacts(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, run, job)): Segments<(String, i64, String)>,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<JobArtifact>>> {
    let (_, files) = open(&app, &scope, run, &job).await?;
    Ok(paging.page_of_all(files, |file| &file.path))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Which {
    /// As it is listed.
    path: String,
}

/// The bytes of one of those files.
#[utoipa::path(get, path = "/runs/{run}/jobs/{job}/artifacts/content", params(Which), responses((status = 200, content(("application/octet-stream")))))]
async fn download_job_artifact(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, run, job)): Segments<(String, i64, String)>,
    Options(Which { path }): Options<Which>,
) -> Result<impl IntoResponse> {
    let (parcel, files) = open(&app, &scope, run, &job).await?;
    let found = files.iter().position(|file| file.path == path);
    let found = found.ok_or_else(|| Error::not_found("artifact", &path))?;
    let (start, bytes) =
        (files[..found].iter().map(|it| it.bytes).sum::<u64>(), files[found].bytes);
    let body = match bytes {
        0 => Body::empty(),
        _ => {
            app.storage.stream_range(&parcel, Some(start..start + bytes)).await?.ok_or_else(gone)?
        }
    };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, bytes.to_string()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
    ];
    Ok((headers, body))
}
