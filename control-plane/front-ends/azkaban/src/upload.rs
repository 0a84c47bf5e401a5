//! Uploading a zip. The form may name its project, or even its session, after the file, so the file
//! goes to disk as it arrives.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::body::Body;
use axum::extract::multipart::{Field, MultipartError};
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use millrace_flow::diagnostic::Diagnostic;
use millrace_protocol::api::Role;
use millrace_protocol::client::Client;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;

use crate::params::{MOST_FORM_BYTES, Params};
use crate::refusal::{Refusal, Result, Wording, refuse};
use crate::session::Visit;
use crate::{manager, wire};

/// As the REST API has it.
const MOST_BYTES: u64 = 2 << 30;
/// What is kept for a sender who has not yet shown the right to upload.
const MOST_UNVOUCHED_BYTES: u64 = 256 << 20;
/// How far the parser, which keeps in memory what it has not handed on, may read ahead of the file.
const MOST_AHEAD: u64 = 8 << 20;
const MEDIA_TYPES: [&str; 3] =
    ["application/zip", "application/x-zip-compressed", "application/octet-stream"];

pub fn is_multipart(head: &Parts) -> bool {
    wire::header(head, "content-type")
        .is_some_and(|kind| kind.to_ascii_lowercase().starts_with("multipart/"))
}

struct Form {
    params: Params,
    visit: Option<Visit>,
    zip: Result<TempPath>,
}

fn unreadable(error: MultipartError) -> Refusal {
    refuse(format!("The upload cannot be read: {}", error.body_text()))
}

fn unwritable(error: std::io::Error) -> Refusal {
    let text = format!("The server cannot keep the upload: {}", error.kind());
    Refusal { status: StatusCode::SERVICE_UNAVAILABLE, ..refuse(text) }
}

/// Reads all of the field, as clients cannot take an answer before they have sent everything. Gives
/// a file unless it has more than `most` bytes.
async fn save(field: &mut Field<'_>, most: u64, handed_on: &AtomicU64) -> Result<Option<TempPath>> {
    let (file, path) = NamedTempFile::new().map_err(unwritable)?.into_parts();
    let (mut file, mut size) = (tokio::fs::File::from_std(file), 0);
    while let Some(chunk) = field.chunk().await.map_err(unreadable)? {
        handed_on.fetch_add(chunk.len() as u64, Ordering::Relaxed);
        size += chunk.len() as u64;
        if size > MOST_BYTES {
            return Err(refuse(format!("A zip may have {} GiB.", MOST_BYTES >> 30)));
        } else if size <= most {
            file.write_all(&chunk).await.map_err(unwritable)?;
        }
    }
    file.flush().await.map_err(unwritable)?;
    Ok(Some(path).filter(|_| size <= most))
}

fn check_type(field: &Field<'_>) -> Result<()> {
    let name = field.file_name().unwrap_or_default();
    let kind = field.content_type().unwrap_or(MEDIA_TYPES[0]);
    if name.to_lowercase().ends_with(".zip") && MEDIA_TYPES.iter().any(|it| kind.starts_with(it)) {
        return Ok(());
    }
    Err(refuse(format!("File type {kind} unrecognized. Send a *.zip as application/zip.")))
}

async fn read(client: &Client, head: &Parts, body: Body) -> Result<Form> {
    let handed_on = Arc::new(AtomicU64::new(0));
    let (progress, mut arrived) = (handed_on.clone(), 0);
    let body = body.into_data_stream().map(move |chunk| {
        arrived += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        match arrived > progress.load(Ordering::Relaxed) + MOST_AHEAD {
            true => Err(axum::Error::new("too much of the form is not its file")),
            false => chunk,
        }
    });
    let request = Request::from_parts(head.clone(), Body::from_stream(body));
    let mut fields =
        Multipart::from_request(request, &()).await.map_err(|it| refuse(it.body_text()))?;
    let (mut params, mut visit, mut zip) = (Params::of_query(head)?, None, None);
    let mut text_bytes = 0;
    while let Some(mut field) = fields.next_field().await.map_err(unreadable)? {
        let name = field.name().unwrap_or_default().to_owned();
        if name != "file" || zip.is_some() {
            let value = field.text().await.map_err(unreadable)?;
            text_bytes += name.len() + value.len();
            if text_bytes > MOST_FORM_BYTES {
                return Err(refuse("The form may hold one file, called 'file', and short texts."));
            }
            params.add(name, value)?;
            continue;
        }
        visit = Visit::begin(client, head, &params).await?;
        let may_upload = visit.as_ref().is_some_and(|visit| visit.role >= Role::Developer);
        let most = if may_upload { MOST_BYTES } else { MOST_UNVOUCHED_BYTES };
        let saved = save(&mut field, most, &handed_on).await?.ok_or_else(|| {
            let most = most >> 20;
            refuse(format!("A zip over {most} MiB needs a developer's session.id before it."))
        });
        zip = Some(check_type(&field).and(saved));
    }
    if visit.is_none() {
        visit = Visit::begin(client, head, &params).await?;
    }
    let zip = zip.unwrap_or_else(|| Err(refuse("Missing required parameter 'file'.")));
    Ok(Form { params, visit, zip })
}

/// Azkaban's page shows these as HTML.
fn listed(diagnostics: &[Diagnostic]) -> String {
    Vec::from_iter(diagnostics.iter().map(|it| wire::escape(&it.to_string()))).join("<br>")
}

async fn deploy(visit: &Visit, params: &Params, zip: Result<TempPath>) -> Result<Value> {
    let name = params.get("project").ok_or_else(|| refuse("No project name found."))?;
    let gone = format!("Installation Failed. Project '{name}' doesn't exist.");
    let project = manager::find(visit, name).await.worded(404, gone)?;
    let denied = format!("Installation Failed. User '{}' does not have write access.", visit.user);
    let deployed = visit.team.deploy_anew(&project.name, &zip?).await.worded(403, denied)?;
    let (id, version) = (project.id.to_string(), deployed.project.version.to_string());
    let mut answer = json!({ "projectId": id, "version": version });
    if !deployed.diagnostics.is_empty() {
        answer["warn"] = listed(&deployed.diagnostics).into();
    }
    Ok(answer)
}

/// Unlike any other call, an upload fails with an HTTP status.
fn failed(refusal: Refusal) -> Response {
    let (status, text) = match refusal.status {
        StatusCode::NOT_FOUND => (StatusCode::GONE, refusal.text),
        _ if refusal.is_passing() => (refusal.status, refusal.text),
        _ if refusal.mistakes.is_empty() => (StatusCode::BAD_REQUEST, refusal.text),
        _ => {
            let text = format!("Installation Failed.<br>{}", listed(&refusal.mistakes));
            (StatusCode::INTERNAL_SERVER_ERROR, text)
        }
    };
    (status, wire::json(&json!({ "error": text }))).into_response()
}

pub async fn serve(client: &Client, head: Parts, body: Body) -> Response {
    match read(client, &head, body).await {
        Ok(Form { params, visit: Some(visit), zip }) => {
            let answer = deploy(&visit, &params, zip).await;
            visit.end().await;
            answer.map_or_else(failed, |answer| wire::json(&answer))
        }
        Ok(_) => "Login error. Need username and password".into_response(),
        Err(refusal) => failed(refusal),
    }
}
