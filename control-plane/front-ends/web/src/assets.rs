//! The stylesheet, script and icon. Their addresses hold a digest, so browsers keep them for good.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use crate::failure::{Failure, Result};

macro_rules! joined {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../assets/", $file))),+) };
}

/// Name, media type and content.
const ASSETS: [(&str, &str, &str); 3] = [
    (
        "app.css",
        "text/css; charset=utf-8",
        joined!("tokens.css", "layout.css", "components.css", "graph.css", "runs.css", "admin.css"),
    ),
    (
        "app.js",
        "text/javascript; charset=utf-8",
        joined!("page.js", "live.js", "graph.js", "log.js"),
    ),
    ("icon.svg", "image/svg+xml", joined!("icon.svg")),
];

static DIGEST: LazyLock<String> = LazyLock::new(|| {
    hex::encode(&Sha256::digest(ASSETS.map(|(_, _, content)| content).concat())[..8])
});

pub fn url(name: &str) -> String {
    format!("/ui/assets/{}/{name}", *DIGEST)
}

pub async fn serve(Path((digest, name)): Path<(String, String)>) -> Result<Response> {
    let found = ASSETS.into_iter().find(|(own, ..)| *own == name);
    let (_, media_type, content) = found.ok_or_else(|| Failure::not_found("no such file"))?;
    // During an upgrade, a page may ask for the files of another version.
    let keep = if digest == *DIGEST { "public, max-age=31536000, immutable" } else { "no-store" };
    Ok(([(CONTENT_TYPE, media_type), (CACHE_CONTROL, keep)], content).into_response())
}
