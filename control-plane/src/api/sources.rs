//! The text of a project's files.

use axum::Json;
use axum::extract::State;
use futures_util::TryStreamExt;
use millrace_formats::bundle::Bundle;
use millrace_protocol::api::{SourceFile, Sources};
use utoipa_axum::routes;

use super::extract::{Segments, receive};
use super::projects::zip_of_version;
use super::{Routes, Shared};
use crate::auth::AsDeveloper;
use crate::error::{Error, Result};

const MOST_FILES: usize = 2000;
const LARGEST_FILE: u64 = 512 << 10;
const MOST_TEXT: u64 = 8 << 20;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_sources))
}

/// The smallest files come first, so that data cannot crowd out definitions.
fn read(zip: &std::path::Path) -> Result<Sources> {
    let mut bundle = Bundle::from_zip(zip).map_err(Error::internal)?;
    let sizes = bundle.files().map(|path| (bundle.size(path).unwrap_or(0), path.to_owned()));
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort();
    let more = sizes.len().saturating_sub(MOST_FILES);
    let (mut files, mut total) = (Vec::new(), 0);
    for (bytes, path) in sizes.into_iter().take(MOST_FILES) {
        total += bytes;
        let mut text = None;
        if bytes <= LARGEST_FILE && total <= MOST_TEXT {
            let content = bundle.read(&path).map_err(Error::internal)?;
            text = (!content.contains(&0)).then(|| String::from_utf8_lossy(&content).into_owned());
        }
        files.push(SourceFile { path, bytes, text });
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(Sources { files, more })
}

/// A version's files, with the text of those up to 512 KiB. Shown only to a `developer`.
#[utoipa::path(get, path = "/projects/{project}/versions/{version}/sources", responses((status = 200, body = Sources)))]
async fn get_sources(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name, version)): Segments<(String, String, i64)>,
) -> Result<Json<Sources>> {
    let zip = zip_of_version(&app, &scope, &name, version).await?;
    let zip = receive(&app.scratch, zip.into_data_stream().map_err(Error::internal)).await?;
    app.parse(move || read(&zip)).await.map(Json)
}
