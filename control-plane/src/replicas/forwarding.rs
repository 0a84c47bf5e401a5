//! Where a request is carried out: here if this server leads, and otherwise at the leader.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use millrace_protocol::client::{NOT_ATTEMPTED, Trust, root_cause};
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::{Leader, Standing, storage_mark};
use crate::error::{Error, Result};
use crate::http::Origin;
use crate::locked;
use crate::storage::Storage;
use crate::store::{Store, Term};

/// Holds the term's secret, which only the servers can read, and then the request's [`Origin`].
const FORWARDED: &str = "millrace-forwarded";
const MARKS: &str = "/replica/v1/marks/";
/// How long a request waits for there to be a leader.
const WAIT_FOR_LEADER: Duration = Duration::from_secs(12);
const LOOK_AGAIN: Duration = Duration::from_millis(100);
/// Bodies up to this size are kept, so that they can be sent again.
const KEPT_BODY: usize = 256 * 1024;
const PROBE_LIMIT: Duration = Duration::from_secs(2);
const PARTING_GRACE: Duration = Duration::from_secs(2);

pub struct Forwarder {
    store: Arc<Store>,
    storage: Storage,
    standing: watch::Receiver<Standing>,
    trust: Trust,
    http: reqwest::Client,
    /// Requests that could not be sent again if they were cut short. Closed when the server stops.
    unrepeatable: TaskTracker,
    has_standbys: AtomicBool,
}

enum Miss {
    /// The leader did not begin on the request.
    Untouched(String),
    Unknown(String),
}

/// The middleware.
pub async fn route(
    State(this): State<Arc<Forwarder>>,
    mut request: Request,
    next: Next,
) -> Response {
    if let Some(forwarded) = request.headers_mut().remove(FORWARDED) {
        let Some(origin) = this.vouched_for(&forwarded) else {
            return not_attempted("this server is not the leader that the request was meant for");
        };
        this.has_standbys.store(true, Ordering::Relaxed);
        if let Some(name) = request.uri().path().strip_prefix(MARKS) {
            return this.storage.has(&storage_mark(name)).await.map(axum::Json).into_response();
        }
        origin.attach(&mut request);
    } else if !crate::health::is_about_this_server(request.uri().path()) && !this.leads() {
        match this.pass_on(request).await {
            Ok(response) => return response,
            Err(ours_after_all) => request = *ours_after_all,
        }
    }
    let _under_way = (!is_repeatable(request.method(), request.uri().path(), request.headers()))
        .then(|| this.unrepeatable.token());
    if this.unrepeatable.is_closed() {
        return not_attempted("the server is stopping");
    }
    next.run(request).await
}

impl Forwarder {
    pub fn new(
        store: Arc<Store>,
        storage: Storage,
        standing: watch::Receiver<Standing>,
        trust: Trust,
    ) -> anyhow::Result<Self> {
        let http = trust.http_builder()?.no_proxy().connect_timeout(PROBE_LIMIT).build()?;
        let (unrepeatable, has_standbys) = Default::default();
        Ok(Self { store, storage, standing, trust, http, unrepeatable, has_standbys })
    }

    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.clone()
    }

    /// The leader, if it is another server.
    pub fn leader(&self) -> Option<Leader> {
        match &*self.standing.borrow() {
            Standing::Following(leader) => Some(leader.clone()),
            _ => None,
        }
    }

    fn leads(&self) -> bool {
        matches!(*self.standing.borrow(), Standing::Leading(_)) && self.store.is_lease_fresh()
    }

    fn vouched_for(&self, forwarded: &HeaderValue) -> Option<Origin> {
        let (secret, origin) = forwarded.to_str().ok()?.split_once(' ')?;
        // Digests are compared, so that the time taken says nothing of the secret.
        let is_ours = matches!(&*self.standing.borrow(),
            Standing::Leading(term) if Sha256::digest(&term.secret) == Sha256::digest(secret));
        serde_json::from_str(origin).ok().filter(|_| is_ours && self.store.is_lease_fresh())
    }

    /// Turns new requests away, and lets those finish that could not be sent to the next leader.
    pub async fn drain(&self) {
        self.unrepeatable.close();
        drop(tokio::time::timeout(PARTING_GRACE, self.unrepeatable.wait()).await);
    }

    pub fn has_standbys(&self) -> bool {
        self.has_standbys.load(Ordering::Relaxed)
    }

    /// Whether the leader finds a mark of this name in its storage.
    pub async fn ask_for_mark(&self, leader: &Leader, name: &str) -> Result<bool, String> {
        let request = self.request(leader, Method::GET, &format!("{MARKS}{name}"), Origin::HERE)?;
        let ask =
            async { request.timeout(PROBE_LIMIT).send().await?.error_for_status()?.json().await };
        ask.await.map_err(|error| root_cause(&error))
    }

    fn request(
        &self,
        leader: &Leader,
        method: Method,
        target: &str,
        origin: Origin,
    ) -> Result<reqwest::RequestBuilder, String> {
        let url = self.trust.check_url(&format!("{}{target}", leader.url));
        let origin = serde_json::to_string(&origin).expect("an origin is plain JSON");
        let request = self.http.request(method, url.map_err(|error| error.to_string())?);
        Ok(request.header(FORWARDED, format!("{} {origin}", leader.term.secret)))
    }

    /// The leader's answer, or the request itself if this server has become the leader.
    async fn pass_on(&self, request: Request) -> Result<Response, Box<Request>> {
        let (mut head, body) = request.into_parts();
        drop_hop_headers(&mut head.headers);
        let body = match Outgoing::of(body).await {
            Ok(body) => body,
            Err(error) => return Ok(error.into_response()),
        };
        let is_repeatable = is_repeatable(&head.method, head.uri.path(), &head.headers);
        let mut why = "no server leads at the moment; try again shortly".to_owned();
        let (mut give_up, mut was_attempted) = (Instant::now() + WAIT_FOR_LEADER, false);
        while Instant::now() < give_up && !self.unrepeatable.is_closed() {
            let standing = self.standing.borrow().clone();
            match standing {
                Standing::Leading(_) if self.store.is_lease_fresh() => {
                    return Err(Box::new(Request::from_parts(head, body.into_body())));
                }
                Standing::Unable(cause) => {
                    why = cause;
                    break;
                }
                Standing::Following(leader) if !leader.is_doubtful => {
                    match self.send(&leader, &head, &body).await {
                        Ok(response) => return Ok(response),
                        Err(Miss::Untouched(cause)) if body.is_whole() => {
                            why = format!("this server cannot reach the leader: {cause}");
                        }
                        Err(Miss::Unknown(_)) if is_repeatable && body.is_whole() => {
                            // A long poll has used up its wait before the leader was lost.
                            if !std::mem::replace(&mut was_attempted, true) {
                                give_up = Instant::now() + WAIT_FOR_LEADER;
                            }
                        }
                        Err(Miss::Untouched(cause) | Miss::Unknown(cause)) => {
                            let detail = format!(
                                "the leader was lost ({cause}), and may or may not have carried the request out"
                            );
                            return Ok(Error::unavailable(detail).into_response());
                        }
                    }
                }
                _ => {}
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
        Ok(if was_attempted {
            Error::unavailable(why).into_response()
        } else {
            not_attempted(&why)
        })
    }

    async fn send(&self, leader: &Leader, head: &Parts, body: &Outgoing) -> Result<Response, Miss> {
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let request =
            self.request(leader, head.method.clone(), target, Origin::of(&head.extensions));
        let request = request.map_err(Miss::Untouched)?.headers(head.headers.clone());
        let mut replaced = Box::pin(term_ends(self.standing(), leader.term.clone()));
        let answer = tokio::select! {
            biased;
            answer = request.body(body.to_send()).send() => answer,
            () = &mut replaced => return Err(Miss::Unknown("another has taken over".into())),
        };
        let answer = answer.map_err(|error| match error.is_connect() {
            true => Miss::Untouched(root_cause(&error)),
            false => Miss::Unknown(root_cause(&error)),
        })?;
        if answer.headers().contains_key(NOT_ATTEMPTED) {
            return Err(Miss::Untouched("the server at its URL is not leading".into()));
        }
        if answer.status() == StatusCode::SERVICE_UNAVAILABLE {
            // A leader that stops ends its held calls so, and the next one should get them.
            let soon = tokio::time::timeout(Duration::from_secs(1), &mut replaced);
            if soon.await.is_ok() {
                return Err(Miss::Unknown("it stopped".into()));
            }
        }
        let (status, mut headers) = (answer.status(), answer.headers().clone());
        drop_hop_headers(&mut headers);
        // A frozen leader would otherwise keep the answer open for ever.
        let pieces = stream::try_unfold((answer, replaced), async |(mut answer, mut replaced)| {
            let piece = tokio::select! {
                biased;
                piece = answer.chunk() => piece.map_err(std::io::Error::other)?,
                () = &mut replaced => return Err(std::io::Error::other("the leader was lost")),
            };
            Ok(piece.map(|piece| (piece, (answer, replaced))))
        });
        let mut response = Response::new(Body::from_stream(pieces));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

async fn term_ends(mut standing: watch::Receiver<Standing>, term: Term) {
    let goes_on = |it: &Standing| matches!(it, Standing::Following(leader) if leader.term == term);
    drop(standing.wait_for(|it| !goes_on(it)).await);
}

/// A request's body, which can be offered again until a part of it has been streamed.
enum Outgoing {
    Kept(Bytes),
    Streamed(Arc<Mutex<Option<Body>>>),
}

impl Outgoing {
    async fn of(body: Body) -> Result<Self> {
        if body.size_hint().upper().is_none_or(|size| size > KEPT_BODY as u64) {
            return Ok(Self::Streamed(Arc::new(Mutex::new(Some(body)))));
        }
        let cut_short = |error| Error::bad_request(format!("the body was cut short: {error}"));
        axum::body::to_bytes(body, KEPT_BODY).await.map(Self::Kept).map_err(cut_short)
    }

    fn is_whole(&self) -> bool {
        match self {
            Self::Kept(_) => true,
            Self::Streamed(body) => body.lock().is_ok_and(|body| body.is_some()),
        }
    }

    fn to_send(&self) -> reqwest::Body {
        match self {
            Self::Kept(bytes) => bytes.clone().into(),
            Self::Streamed(body) => {
                let body = Self::Streamed(body.clone());
                let once_connected = stream::once(async { body.into_body().into_data_stream() });
                reqwest::Body::wrap_stream(once_connected.flatten())
            }
        }
    }

    fn into_body(self) -> Body {
        match self {
            Self::Kept(bytes) => bytes.into(),
            Self::Streamed(body) => locked(&body).take().unwrap_or_default(),
        }
    }
}

/// Whether arriving twice does no harm. Azkaban's endpoints make changes on a GET.
fn is_repeatable(method: &Method, path: &str, headers: &HeaderMap) -> bool {
    let is_ours = path.starts_with("/api/") || path.starts_with("/ui");
    let starts_run = path.ends_with("/runs") && headers.contains_key("idempotency-key");
    path.starts_with(millrace_protocol::agent::PREFIX)
        || (is_ours && (method.is_safe() || (method == Method::POST && starts_run)))
}

fn drop_hop_headers(headers: &mut HeaderMap) {
    for name in
        [header::CONNECTION, header::TRANSFER_ENCODING, header::TE, header::UPGRADE, header::EXPECT]
    {
        headers.remove(name);
    }
    headers.remove("keep-alive");
}

fn not_attempted(why: &str) -> Response {
    ([(NOT_ATTEMPTED, "true"), ("retry-after", "1")], Error::unavailable(why)).into_response()
}
