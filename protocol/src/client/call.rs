//! One request: its address and body, when it is repeated, and how its answer is read.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use tokio_util::io::ReaderStream;
use url::Url;

use super::{Client, Error, Result};
use crate::api::Page;

const LARGEST_PAGE: usize = 1000;
const UPLOAD_PIECE: usize = 256 * 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long an answer may take, beyond any time that the server was asked to hold it.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(super) struct Call<'a> {
    client: &'a Client,
    method: Method,
    url: Url,
    /// A segment that a URL cannot carry, because it would name another resource.
    misfit: Option<String>,
    body: Option<Bytes>,
    idempotency_key: Option<String>,
    repeatable: bool,
    hold: Duration,
}

impl<'a> Call<'a> {
    pub fn new<'s>(
        client: &'a Client,
        method: Method,
        path: impl Iterator<Item = &'s str>,
    ) -> Self {
        let mut misfit = None;
        let mut url = client.servers.base().clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(
            path.inspect(|&segment| {
                if matches!(segment, "" | "." | "..") || segment.contains(['\t', '\n', '\r']) {
                    misfit = Some(segment.to_owned());
                }
            }),
        );
        Self {
            client,
            url,
            misfit,
            body: None,
            idempotency_key: (method == Method::POST).then(|| crate::random_hex(16)),
            repeatable: method == Method::GET,
            hold: Duration::ZERO,
            method,
        }
    }

    pub fn query(mut self, name: &str, value: Option<impl Display>) -> Self {
        if let Some(value) = value {
            self.url.query_pairs_mut().append_pair(name, &value.to_string());
        }
        self
    }

    /// Asks the server to hold its answer until there is news, for at most `wait`.
    pub fn hold(mut self, wait: Option<Duration>) -> Self {
        self.hold = wait.unwrap_or_default();
        self.query("wait", wait.map(|wait| format!("{}ms", wait.as_millis())))
    }

    /// For work that takes the server up to this long.
    pub fn lasting(self, hold: Duration) -> Self {
        Self { hold, ..self }
    }

    pub fn body(mut self, body: &impl Serialize) -> Self {
        self.body = Some(serde_json::to_vec(body).expect("API types are JSON").into());
        self
    }

    pub fn keyed(mut self, key: Option<&str>) -> Self {
        self.idempotency_key = key.map(Into::into).or(self.idempotency_key);
        self
    }

    /// For a write that does no harm if it arrives twice.
    pub fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    fn request(&self) -> Result<RequestBuilder> {
        if let Some(name) = &self.misfit {
            return Err(Error::Invalid(format!("{name:?} is not a valid name")));
        }
        let mut request = self.client.servers.http().request(self.method.clone(), self.url.clone());
        if let Some(token) = &self.client.token {
            request = request.bearer_auth(token.expose());
        }
        if let Some(person) = &self.client.on_behalf_of {
            let encoded = utf8_percent_encode(person, NON_ALPHANUMERIC).to_string();
            request = request.header(crate::api::ON_BEHALF_OF, encoded);
        }
        if let Some(key) = &self.idempotency_key {
            request = request.header("idempotency-key", key);
        }
        if let Some(body) = &self.body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
        }
        Ok(request)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let request = request.build().map_err(|error| Error::unreachable(&self.url, &error))?;
        let response = match &self.client.handler {
            Some(handler) => handler.0(request).await,
            None => self.client.servers.send(request).await?,
        };
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(Error::refusal(response).await)
        }
    }

    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let body = response.bytes().await.map_err(|error| Error::unreachable(&self.url, &error))?;
        serde_json::from_slice(&body).map_err(|error| Error::unexpected(&self.url, error))
    }

    /// Tries until there is an answer or the client's patience, counted from the first failure,
    /// runs out.
    async fn persist<T, F: Future<Output = Result<T>>>(&self, once: impl Fn() -> F) -> Result<T> {
        let mut give_up = None;
        let mut pause = FIRST_PAUSE;
        loop {
            match once().await {
                Err(error) if self.repeatable && error.is_transient() => {
                    let now = Instant::now();
                    if now >= *give_up.get_or_insert(now + self.client.patience) {
                        return Err(error);
                    }
                }
                answer => return answer,
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn send_in_time(&self) -> Result<Response> {
        self.send(self.request()?.timeout(self.hold + ANSWER_TIMEOUT)).await
    }

    pub async fn json<T: DeserializeOwned>(self) -> Result<T> {
        self.persist(|| async { self.read(self.send_in_time().await?).await }).await
    }

    pub async fn done(self) -> Result<()> {
        self.persist(|| self.send_in_time()).await.map(drop)
    }

    /// The answer with its body unread, which may take any time to arrive.
    pub async fn stream(self) -> Result<Response> {
        self.persist(|| async { self.send(self.request()?).await }).await
    }

    pub async fn upload<T: DeserializeOwned>(self, path: &Path, media_type: &str) -> Result<T> {
        self.upload_watched(path, media_type, drop).await
    }

    /// Tells `sent` the size of each piece as it goes.
    pub async fn upload_watched<T: DeserializeOwned>(
        self,
        path: &Path,
        media_type: &str,
        sent: impl Fn(u64) + Send + 'static,
    ) -> Result<T> {
        let unreadable = |cause| Error::File { path: path.into(), cause };
        let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
        let length = file.metadata().await.map_err(unreadable)?.len();
        let request =
            self.request()?.header(CONTENT_TYPE, media_type).header(CONTENT_LENGTH, length);
        let pieces = ReaderStream::with_capacity(file, UPLOAD_PIECE);
        let body = Body::wrap_stream(pieces.inspect_ok(move |piece| sent(piece.len() as u64)));
        self.read(self.send(request.body(body)).await?).await
    }

    pub async fn all<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        self.first(usize::MAX).await
    }

    /// One page of a list. An empty `cursor` gives the first.
    pub async fn page_at<T: DeserializeOwned>(self, cursor: &str, limit: usize) -> Result<Page<T>> {
        let cursor = Some(cursor).filter(|cursor| !cursor.is_empty());
        self.query("limit", Some(limit)).query("cursor", cursor).json().await
    }

    /// Up to `limit` items of a list, from as many pages as that takes.
    pub async fn first<T: DeserializeOwned>(self, limit: usize) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut cursor = None;
        while items.len() < limit {
            let wanted = (limit - items.len()).min(LARGEST_PAGE);
            let call = self.clone().query("limit", Some(wanted)).query("cursor", cursor);
            let page: Page<T> = call.json().await?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        Ok(items)
    }
}
