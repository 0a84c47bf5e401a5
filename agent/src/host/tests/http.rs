//! Requests, sent only to servers that these tests start.

use std::sync::Mutex;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use tokio::net::TcpListener;

use super::*;
use crate::host::engine::wit::http::{HttpError, Request};
use crate::host::http::Hosts;

/// Answers `/STATUS?URL` with that redirect, and anything else with a summary of the request.
struct Server {
    address: String,
    hits: Arc<Mutex<usize>>,
}

impl Server {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let hits = Arc::new(Mutex::new(0));
        let counter = hits.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            *counter.lock().unwrap() += 1;
            match (&uri.path()[1..], uri.query()) {
                ("circle", _) => (StatusCode::FOUND, [("location", "/circle")]).into_response(),
                ("huge", _) => vec![0; crate::host::http::MAX_BODY + 1].into_response(),
                ("silent", _) => std::future::pending().await,
                (status, Some(to)) => {
                    let status: StatusCode = status.parse().unwrap();
                    (status, [("location", to)], "redirect").into_response()
                }
                _ => {
                    let key = headers.contains_key("x-api-key");
                    format!("{method} key={key} body={}", body.len()).into_response()
                }
            }
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { address, hits }
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    fn hits(&self) -> usize {
        *self.hits.lock().unwrap()
    }
}

async fn calling(hosts: &[&str]) -> Trial {
    let mut trial = Trial::misbehaving(json!({ "hosts": hosts })).await;
    trial.host = Host::new(Settings { allow_loopback: true, ..Settings::default() });
    trial
}

fn get(url: String) -> Request {
    let (headers, body) = (Vec::new(), Vec::new());
    Request { method: "GET".into(), url, headers, body, follow_redirects: true, timeout_ms: None }
}

fn asking(asked: &[String]) -> Hosts<'_> {
    Hosts { asked, limit: None }
}

#[tokio::test]
async fn loopback_needs_consent_by_address_or_by_name() {
    let server = Server::start().await;
    let trial = Trial::misbehaving(json!({ "hosts": ["*"] })).await;
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        let url = server.url("").replace("127.0.0.1", host);
        assert_fails(trial.outcome("post", &url).await, "is a loopback address");
    }
    assert_eq!(server.hits(), 0);
    let answer = calling(&["*"]).await.outcome("post", &server.url("")).await;
    assert_eq!(answer, Ok(json!("POST key=true body=4")));
}

#[tokio::test]
async fn hosts_are_checked_on_every_hop() {
    let (allowed, other) = (Server::start().await, Server::start().await);
    let trial = calling(&[&allowed.address]).await;
    let refusal = format!("asked for the host `{}`", other.address);
    assert_fails(trial.outcome("post", &other.url("")).await, &refusal);
    let redirect = allowed.url(&format!("302?{}", other.url("")));
    assert_fails(trial.outcome("post", &redirect).await, &refusal);

    let headers = vec![("Host".into(), other.address.clone())];
    let request = Request { headers, ..get(allowed.url("")) };
    let sent = trial.host.http.send(request, asking(std::slice::from_ref(&allowed.address))).await;
    assert_fails(sent.map_err(|fault| fault.to_string()), &refusal);
    assert_eq!((allowed.hits(), other.hits()), (1, 0));
}

#[tokio::test]
async fn credentials_stay_with_their_origin() {
    let (first, second) = (Server::start().await, Server::start().await);
    let trial = calling(&["127.0.0.1"]).await;
    for (path, answer) in [
        ("307?/".into(), "POST key=true body=4"),
        ("303?/".into(), "GET key=true body=0"),
        (format!("302?{}", second.url("")), "GET key=false body=0"),
        (format!("307?{}", second.url("")), "redirect"),
    ] {
        assert_eq!(trial.outcome("post", &first.url(&path)).await, Ok(json!(answer)), "{path}");
    }
    assert_eq!(second.hits(), 1);
}

#[tokio::test]
async fn redirects_bodies_and_waits_are_bounded() {
    let server = Server::start().await;
    let trial = calling(&["*"]).await;
    assert_fails(trial.outcome("post", &server.url("circle")).await, "more than 10 redirects");
    assert_fails(trial.outcome("post", "no url").await, "`no url` is not a URL");

    let any = ["*".to_owned()];
    let huge = trial.host.http.send(get(server.url("huge")), asking(&any)).await.unwrap().unwrap();
    assert_eq!((huge.body.len(), huge.truncated), (crate::host::http::MAX_BODY, true));
    let request = Request { timeout_ms: Some(20), ..get(server.url("silent")) };
    let silent = trial.host.http.send(request, asking(&any)).await.unwrap();
    assert!(matches!(silent, Err(HttpError::Interrupted(_))), "{silent:?}");
}

#[tokio::test]
async fn a_preview_sends_nothing() {
    let server = Server::start().await;
    let mut trial = calling(&["*"]).await;
    trial.host.preview = true;
    let step = trial.start(json!({ "do": "post", "on": server.url("") })).await;
    assert_eq!((step.next, server.hits()), (Err(Fault::NotInPreview), 0));
}
