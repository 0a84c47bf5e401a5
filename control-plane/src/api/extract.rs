//! Reading requests, with every mistake answered as a problem document.

use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use millrace_flow::Object;
use millrace_protocol::api::Page;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;
use utoipa::IntoParams;

use crate::error::{Error, Result};
use crate::store::Window;

pub const MAX_JSON: u64 = 1 << 20;
const MAX_PAGE: usize = 1000;
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// The parameters in the path, the team first.
pub struct Segments<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Segments<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = extract::Path::from_request_parts(parts, state).await;
        let unknown = |_| {
            Error::new(
                StatusCode::NOT_FOUND,
                "nothing has this path; the ids of runs and the like are numbers",
            )
        };
        path.map(|path| Self(path.0)).map_err(unknown)
    }
}

/// The query string. An empty value is the same as none.
pub struct Options<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Options<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let mut given = url::form_urlencoded::Serializer::new(String::new());
        let given = given.extend_pairs(pairs.filter(|(_, value)| !value.is_empty())).finish();
        let uri = format!("/?{given}")
            .parse()
            .map_err(|_| Error::bad_request("the query is too long"))?;
        let query = extract::Query::try_from_uri(&uri);
        query.map(|query| Self(query.0)).map_err(|rejection| {
            let cause = std::error::Error::source(&rejection).map(ToString::to_string);
            Error::bad_request(format!(
                "the query does not fit this route: {}",
                cause.unwrap_or_default()
            ))
        })
    }
}

/// A JSON body, whatever its content type says. An empty one is `{}`, and a null field is
/// one left out.
pub struct Payload<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Payload<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let mut fields: Object = parse_json(&read_body(request, MAX_JSON).await?)?;
        fields.retain(|_, value| !value.is_null());
        serde_json::from_value(fields.into()).map(Self).map_err(misread)
    }
}

pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii();
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(misread)
}

fn misread(error: serde_json::Error) -> Error {
    match error.is_data() {
        true => Error::invalid(format!("the body does not fit this route: {error}")),
        false => Error::bad_request(format!("the body is not JSON: {error}")),
    }
}

/// The body's chunks, refused as soon as they are known to pass `limit` bytes.
pub fn limited_body(
    request: Request,
    limit: u64,
) -> Result<impl Stream<Item = Result<Bytes>> + Unpin> {
    let too_large = move || {
        Error::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is over this route's limit of {} MiB", limit >> 20),
        )
    };
    if axum::body::HttpBody::size_hint(request.body()).lower() > limit {
        return Err(too_large());
    }
    let mut size = 0;
    let chunks = request.into_body().into_data_stream();
    let chunks =
        chunks.map_err(|error| Error::bad_request(format!("the body was cut short: {error}")));
    Ok(chunks.and_then(move |chunk| {
        size += chunk.len() as u64;
        std::future::ready(if size > limit { Err(too_large()) } else { Ok(chunk) })
    }))
}

pub async fn read_body(request: Request, limit: u64) -> Result<Vec<u8>> {
    Ok(limited_body(request, limit)?.try_collect::<Vec<_>>().await?.concat())
}

/// Writes a body to a temporary file in `folder`.
pub async fn receive(
    folder: &Path,
    mut chunks: impl Stream<Item = Result<Bytes>> + Unpin,
) -> Result<TempPath> {
    let (file, path) = NamedTempFile::new_in(folder)?.into_parts();
    let mut file = tokio::fs::File::from_std(file);
    while let Some(chunk) = chunks.try_next().await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(path)
}

pub fn check_name(what: &str, name: &str) -> Result<()> {
    millrace_flow::names::check(what, name).map_err(Error::invalid)
}

/// For the names of people, tokens and hosts, which may hold spaces or `@`.
pub fn check_label(what: &str, name: &str) -> Result<()> {
    let well_formed = !name.contains(|c: char| c.is_control() || c == '/') && name.trim() == name;
    if well_formed && (1..=128).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "a {what} name needs 1 to 128 bytes, with no `/`, control character or outer blank"
    )))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// How long to hold the answer, such as `30s`; at most `10m`.
    wait: Option<String>,
}

impl Wait {
    pub fn deadline(&self) -> Result<Option<tokio::time::Instant>> {
        let Some(text) = &self.wait else { return Ok(None) };
        let wait = match text.parse() {
            Ok(seconds) => Duration::from_secs(seconds),
            Err(_) => millrace_flow::time::parse_duration(text)
                .map_err(|error| Error::bad_request(format!("wait: {error}")))?
                .unsigned_abs(),
        };
        Ok((!wait.is_zero()).then(|| tokio::time::Instant::now() + wait.min(LONGEST_WAIT)))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// From 1 to 1,000; 100 by default.
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

impl Paging {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(100).clamp(1, MAX_PAGE)
    }

    /// Asks for one row more than a page, which tells whether another page follows.
    pub fn window<Key: FromStr>(&self) -> Result<Window<Key>> {
        let after = self.cursor.as_deref().map(str::parse).transpose();
        let after =
            after.map_err(|_| Error::bad_request("the cursor is not one that this list gave"))?;
        Ok(Window { after, limit: self.limit() + 1 })
    }

    /// Makes a page of the rows that [`Paging::window`] asked for.
    pub fn page<Row, Key: ToString, T>(
        &self,
        mut rows: Vec<Row>,
        key: impl Fn(&Row) -> Key,
        view: impl FnMut(Row) -> T,
    ) -> axum::Json<Page<T>> {
        let has_more = rows.len() > self.limit();
        rows.truncate(self.limit());
        let next = rows.last().filter(|_| has_more).map(|last| key(last).to_string());
        axum::Json(Page { items: rows.into_iter().map(view).collect(), next })
    }

    /// Makes a page from a whole list that is sorted by `name`.
    pub fn page_of_all<T>(
        &self,
        mut all: Vec<T>,
        name: impl Fn(&T) -> &String,
    ) -> axum::Json<Page<T>> {
        all.retain(|item| self.cursor.as_ref().is_none_or(|after| name(item) > after));
        self.page(all, |item| name(item).clone(), |item| item)
    }
}
