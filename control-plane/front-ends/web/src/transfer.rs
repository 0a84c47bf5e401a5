//! Files that a browser sends or fetches. None is held in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::BoxError;
use axum::body::{Body, Bytes};
use axum::extract::multipart::MultipartError;
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;

use crate::failure::{Failure, Result};
use crate::links;

/// The parser keeps in memory all that it has not handed on to the file.
const MOST_HELD: usize = 8 << 20;

pub struct Upload {
    /// As the sender's machine has it.
    pub name: String,
    pub path: TempPath,
}

fn unreadable(error: MultipartError) -> Failure {
    Failure::new(error.status(), format!("the upload cannot be read: {}", error.body_text()))
}

fn unwritable(error: std::io::Error) -> Failure {
    let detail = format!("the server cannot keep the upload: {}", error.kind());
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, detail)
}

/// The texts of a multipart form, and its file if one was chosen.
pub async fn receive(request: Request) -> Result<(Vec<(String, String)>, Option<Upload>)> {
    let held = Arc::new(AtomicUsize::new(0));
    let arrived = held.clone();
    let bound = move |chunk: Result<Bytes, axum::Error>| {
        let size = chunk.as_ref().map_or(0, Bytes::len);
        match arrived.fetch_add(size, Ordering::Relaxed) > MOST_HELD {
            true => Err(axum::Error::new("too much of the form is not its file")),
            false => chunk,
        }
    };
    let request = request.map(|body| Body::from_stream(body.into_data_stream().map(bound)));
    let parts = Multipart::from_request(request, &()).await;
    let mut parts = parts.map_err(|rejection| Failure::invalid(rejection.body_text()))?;
    let (mut texts, mut upload) = (Vec::new(), None);
    while let Some(mut part) = parts.next_field().await.map_err(unreadable)? {
        let name = part.file_name().unwrap_or_default().to_owned();
        if name.is_empty() {
            let field = part.name().unwrap_or_default().to_owned();
            texts.push((field, part.text().await.map_err(unreadable)?));
            continue;
        }
        let (file, path) = NamedTempFile::new().map_err(unwritable)?.into_parts();
        let mut file = tokio::fs::File::from_std(file);
        while let Some(chunk) = part.chunk().await.map_err(unreadable)? {
            held.fetch_sub(chunk.len(), Ordering::Relaxed);
            file.write_all(&chunk).await.map_err(unwritable)?;
        }
        file.flush().await.map_err(unwritable)?;
        upload = Some(Upload { name, path });
    }
    Ok((texts, upload))
}

/// A file that the browser saves as `name`, and never shows.
pub fn attachment<E: Into<BoxError> + 'static>(
    name: &str,
    content: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
) -> Response {
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{}", links::encode(name))),
    ];
    (headers, Body::from_stream(content)).into_response()
}
