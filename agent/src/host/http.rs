//! Sends a plugin's requests. Redirects are followed here, so that every hop is checked alike.

use std::sync::OnceLock;
use std::time::Duration;

use millrace_formats::plugin::HostPattern;
use millrace_protocol::address::{Guard, Refused, root_cause};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use url::Url;

use super::Fault;
use super::engine::wit::http::{HttpError, Request, Response};
use super::sandbox::not_granted;
use crate::policy::Limit;

pub const MAX_BODY: usize = 8 << 20;
const MAX_REDIRECTS: usize = 10;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// Any other header could hold a credential, and does not follow a redirect to another origin.
const HARMLESS: [HeaderName; 4] =
    [header::ACCEPT, header::ACCEPT_LANGUAGE, header::RANGE, header::USER_AGENT];

pub struct Client {
    guard: Guard,
    /// Made on first use, since that loads the root certificates.
    client: OnceLock<reqwest::Result<reqwest::Client>>,
}

/// A host must be both asked for in the manifest and within the agent's own limit.
#[derive(Clone, Copy)]
pub struct Hosts<'a> {
    pub asked: &'a [String],
    pub limit: Option<&'a Limit>,
}

enum Failure {
    /// The plugin may handle it.
    Http(HttpError),
    /// It ends the call, so that a wait cannot poll for ever what it will never be allowed.
    Forbidden(Fault),
}

impl Client {
    pub fn new(guard: Guard) -> Self {
        Self { guard, client: OnceLock::new() }
    }

    pub async fn send(
        &self,
        request: Request,
        hosts: Hosts<'_>,
    ) -> Result<Result<Response, HttpError>, Fault> {
        let limit = request.timeout_ms.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
        let limit = limit.min(LONGEST_TIMEOUT);
        match tokio::time::timeout(limit, self.exchange(request, hosts)).await {
            Ok(Ok(response)) => Ok(Ok(response)),
            Ok(Err(Failure::Http(error))) => Ok(Err(error)),
            Ok(Err(Failure::Forbidden(fault))) => Err(fault),
            Err(_) => Ok(Err(HttpError::Interrupted(format!("no full answer within {limit:?}")))),
        }
    }

    async fn exchange(&self, request: Request, hosts: Hosts<'_>) -> Result<Response, Failure> {
        let follow = request.follow_redirects;
        let mut hop = Hop::new(request)?;
        for redirects in 0..=MAX_REDIRECTS {
            self.check(&hop, hosts)?;
            let mut request = self.client()?.request(hop.method.clone(), hop.url.clone());
            request = request.headers(hop.headers.clone());
            // An empty POST still needs its Content-Length.
            if hop.body.is_empty() && matches!(hop.method, Method::POST | Method::PUT) {
                request = request.header(header::CONTENT_LENGTH, 0);
            }
            let sent = request.body(hop.body.clone()).send().await;
            let response = sent.map_err(|error| failure(error, &hop.url, redirects > 0))?;
            if !follow || !hop.follow(&response) {
                return read(response).await.map_err(|error| failure(error, &hop.url, true));
            }
        }
        let why = format!("more than {MAX_REDIRECTS} redirects");
        Err(Failure::Http(HttpError::Interrupted(why)))
    }

    fn check(&self, hop: &Hop, hosts: Hosts<'_>) -> Result<(), Failure> {
        let Hop { url, headers, .. } = hop;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("a URL must start with http:// or https://"));
        }
        check_host(url, hosts)?;
        // A shared front end routes by this header, whatever name was connected to.
        for host in headers.get_all(header::HOST) {
            let url = format!("{}://{}", url.scheme(), String::from_utf8_lossy(host.as_bytes()));
            check_host(&url.parse().map_err(|_| invalid("the Host header is not valid"))?, hosts)?;
        }
        self.guard.check_url(url).map_err(|refused| forbidden(&refused))
    }

    fn client(&self) -> Result<&reqwest::Client, Failure> {
        let client = self.client.get_or_init(|| self.guard.http_client());
        client.as_ref().map_err(|error| Failure::Http(HttpError::NotConnected(error.to_string())))
    }
}

struct Hop {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: bytes::Bytes,
}

impl Hop {
    fn new(request: Request) -> Result<Self, Failure> {
        let Request { method, url, .. } = request;
        let mut headers = HeaderMap::new();
        for (name, value) in request.headers {
            let bad = || invalid(format!("the header `{name}` is not valid"));
            let value = HeaderValue::try_from(value).map_err(|_| bad())?;
            let header = HeaderName::try_from(&name).map_err(|_| bad())?;
            headers.try_append(header, value).map_err(|_| bad())?;
        }
        // A body's framing must be ours, or a second request could hide in it.
        headers.remove(header::CONTENT_LENGTH);
        headers.remove(header::TRANSFER_ENCODING);
        Ok(Self {
            method: method.parse().map_err(|_| invalid(format!("`{method}` is not a method")))?,
            url: url.parse().map_err(|why| invalid(format!("`{url}` is not a URL: {why}")))?,
            headers,
            body: request.body.into(),
        })
    }

    /// Becomes the next request, if `response` is a redirect that is safe to follow.
    fn follow(&mut self, response: &reqwest::Response) -> bool {
        let location = response.headers().get(header::LOCATION);
        let location = location.map(|location| String::from_utf8_lossy(location.as_bytes()));
        let Some(Ok(next)) = location.map(|location| self.url.join(&location)) else {
            return false;
        };
        let becomes_get = match response.status() {
            StatusCode::SEE_OTHER => self.method != Method::HEAD,
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => self.method == Method::POST,
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => false,
            _ => return false,
        };
        if becomes_get {
            (self.method, self.body) = (Method::GET, Default::default());
            self.headers.remove(header::CONTENT_TYPE);
        }
        if next.origin() != self.url.origin() {
            // A body can hold credentials as well as a header can.
            if !self.body.is_empty() {
                return false;
            }
            let kept = self.headers.iter().filter(|(name, _)| HARMLESS.contains(name));
            self.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        self.url = next;
        true
    }
}

fn check_host(url: &Url, hosts: Hosts<'_>) -> Result<(), Failure> {
    let is_in = |list: &[String]| {
        list.iter().any(|host| host.parse::<HostPattern>().is_ok_and(|host| host.allows(url)))
    };
    let what = || format!("the host `{}`", authority(url));
    if !is_in(hosts.asked) {
        return Err(Failure::Forbidden(not_granted(&what(), "hosts")));
    }
    match hosts.limit.filter(|limit| !is_in(&limit.allowed)) {
        Some(limit) => Err(Failure::Forbidden(Fault::Plugin(limit.refusal(&what())))),
        None => Ok(()),
    }
}

async fn read(mut response: reqwest::Response) -> reqwest::Result<Response> {
    let mut body = Vec::new();
    while body.len() <= MAX_BODY
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    let truncated = body.len() > MAX_BODY;
    body.truncate(MAX_BODY);
    let headers = (response.headers().iter())
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect();
    Ok(Response { status: response.status().as_u16(), headers, body, truncated })
}

/// Names only the host, since the rest of a URL may hold a token.
fn failure(error: reqwest::Error, url: &Url, sent_before: bool) -> Failure {
    let error = error.without_url();
    let cause = root_cause(&error);
    let why = format!("the request to {} failed: {cause}", authority(url));
    match cause.downcast_ref::<Refused>() {
        Some(refused) => forbidden(refused),
        None if error.is_builder() => invalid(why),
        None if error.is_connect() && !sent_before => Failure::Http(HttpError::NotConnected(why)),
        None => Failure::Http(HttpError::Interrupted(why)),
    }
}

fn authority(url: &Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}

fn forbidden(refused: &Refused) -> Failure {
    Failure::Forbidden(Fault::Plugin(refused.to_string()))
}

fn invalid(why: impl Into<String>) -> Failure {
    Failure::Http(HttpError::Invalid(why.into()))
}
