//! Gives each request an id, and tells of its answer by the pattern of its route.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderName, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::encoding::{EncodeLabelSet, LabelSetEncoder};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use tracing::Instrument;

use super::{ACTIVITY, traces};
use crate::health::is_about_this_server;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// A UUID fits, and none of our tokens does.
const LONGEST_ID: usize = 64;
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const STATUS_CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];
/// For a method or path that is none of ours, and for a request that a standby passed on.
const OTHER: &str = "other";

pub(super) static DURATIONS: LazyLock<Family<Kind, Histogram>> = LazyLock::new(|| {
    Family::new_with_constructor(|| Histogram::new([0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0]))
});

#[derive(Debug, Clone)]
pub(super) struct Kind {
    method: &'static str,
    route: Option<MatchedPath>,
    status: &'static str,
}

impl Kind {
    fn pattern(&self) -> &str {
        self.route.as_ref().map_or(OTHER, MatchedPath::as_str)
    }

    fn labels(&self) -> [(&str, &str); 3] {
        [("method", self.method), ("route", self.pattern()), ("status", self.status)]
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.labels() == other.labels()
    }
}

impl Eq for Kind {}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.pattern().hash(state);
    }
}

impl EncodeLabelSet for Kind {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        self.labels().encode(encoder)
    }
}

/// The middleware around everything.
pub async fn observe(mut request: Request, next: Next) -> Response {
    let began = Instant::now();
    let id = identify(&mut request);
    let (method, uri) = (name_of(request.method()), request.uri().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let is_routine = uri.path().starts_with(millrace_protocol::agent::PREFIX)
        || is_about_this_server(uri.path());
    let trace = if is_routine { None } else { traces::Request::begin(request.headers()) };
    let request_id = id.to_str().unwrap_or_default();
    let span = match is_routine {
        true => tracing::debug_span!(target: ACTIVITY, "request", request_id),
        false => tracing::info_span!(target: ACTIVITY, "request", request_id),
    };

    let mut response = next.run(request).instrument(span).await;

    let (took, status) = (began.elapsed(), response.status().as_u16());
    let kind = Kind {
        method,
        route: route.or_else(|| response.extensions_mut().remove()),
        status: STATUS_CLASSES.get(usize::from(status / 100) - 1).copied().unwrap_or(OTHER),
    };
    DURATIONS.get_or_create(&kind).observe(took.as_secs_f64());
    let route = kind.pattern();
    let started = response.extensions_mut().remove::<AboutRun>().map(|it| it.0);
    let in_path = |name| route.split('/').zip(uri.path().split('/')).find(|(it, _)| *it == name);
    let run = || started.or_else(|| in_path("{run}")?.1.parse().ok());
    let millis = took.as_micros() as f64 / 1000.0;
    if status == 500 {
        tracing::error!(request_id, method, route, status, millis, run = run(), "request");
    } else if is_routine {
        tracing::debug!(target: ACTIVITY, request_id, method, route, status, millis, "request");
    } else {
        tracing::info!(
            target: ACTIVITY,
            request_id, method, route, status, millis, run = run(),
            // Only a name that was let through is known to be a team's.
            team = in_path("{team}").filter(|_| status < 300).map(|(_, team)| team),
            "request"
        );
    }
    if let Some(trace) = trace {
        trace.end(request_id, (method, route), status, run());
    }
    response.headers_mut().insert(REQUEST_ID, id);
    response
}

/// Among an answer's extensions: the run that it is about, where the path does not say.
#[derive(Clone)]
pub struct AboutRun(pub i64);

/// For a router inside [`observe`]'s, whose routes that cannot see.
pub async fn note_route(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let mut response = next.run(request).await;
    route.map(|route| response.extensions_mut().insert(route));
    response
}

/// Keeps the id that a proxy or a standby gave, or adds one for a standby to pass on.
fn identify(request: &mut Request) -> HeaderValue {
    static PROCESS: LazyLock<String> = LazyLock::new(|| millrace_protocol::random_hex(6));
    static COUNT: AtomicU64 = AtomicU64::new(1);
    let is_plain = |id: &&HeaderValue| {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        (1..=LONGEST_ID).contains(&id.len()) && id.as_bytes().iter().all(is_plain)
    };
    if let Some(given) = request.headers().get(REQUEST_ID).filter(is_plain) {
        return given.clone();
    }
    let id = format!("{}-{}", *PROCESS, COUNT.fetch_add(1, Ordering::Relaxed));
    let id = HeaderValue::try_from(id).expect("digits fit a header");
    request.headers_mut().insert(REQUEST_ID, id.clone());
    id
}

fn name_of(method: &Method) -> &'static str {
    METHODS.into_iter().find(|name| *name == method.as_str()).unwrap_or(OTHER)
}
