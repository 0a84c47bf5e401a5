//! What every request to the UI passes through: the check against forged requests, the security
//! headers, and the page for a failure.

use std::sync::{Arc, OnceLock};

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use crate::failure::{Failure, Result};
use crate::links;
use crate::session::{FLASH, Jar};
use crate::visit::Frame;

const LARGEST_FORM: usize = 2 << 20;
const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Filled once the visitor is known, so that a failure is shown with the navigation.
#[derive(Clone, Default)]
pub struct KnownFrame(pub Arc<OnceLock<Frame>>);

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub async fn protect(mut request: Request, next: Next) -> Response {
    let (known, jar) = (KnownFrame::default(), Jar::new(request.headers(), request.extensions()));
    request.extensions_mut().insert(known.clone());
    let here = request.uri().path_and_query().map(ToString::to_string);
    let here = here.filter(|_| request.method() == Method::GET);
    let mut response = match admit(request, &jar).await {
        Ok(request) => next.run(request).await,
        Err(failure) => failure.into_response(),
    };
    let is_page = text(response.headers(), "content-type").is_some_and(|it| it.contains("html"));
    if !is_page && response.status().as_u16() >= 400 {
        response = match failure_in(response).await {
            failure if failure.status == StatusCode::UNAUTHORIZED => {
                Redirect::to(&links::with("/ui/login", &[("next", &here.unwrap_or_default())]))
                    .into_response()
            }
            failure => failure.page(known.0.get()),
        };
    } else if is_page && jar.get(FLASH).is_some() {
        response.headers_mut().extend([jar.remove(FLASH)]);
    }
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// A handler's failure, or an extractor's plain words.
async fn failure_in(response: Response) -> Failure {
    let (mut head, body) = response.into_parts();
    if let Some(failure) = head.extensions.remove() {
        return failure;
    }
    let words = to_bytes(body, 4096).await.unwrap_or_default();
    match String::from_utf8_lossy(&words) {
        words if words.is_empty() => Failure::new(head.status, "this page does not take that"),
        words => Failure::new(head.status, words),
    }
}

fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|it| it.1) != text(headers, "host"),
        (None, None) => false,
    }
}

#[derive(Deserialize)]
struct Proof {
    csrf: String,
}

/// A write must come from one of our pages. Except to sign in, it must also carry its session's
/// `csrf`: as a field, or for an upload in the query.
async fn admit(request: Request, jar: &Jar) -> Result<Request> {
    let refuse = |detail| Err(Failure::new(StatusCode::FORBIDDEN, detail));
    if request.method().is_safe() {
        return Ok(request);
    } else if is_from_elsewhere(request.headers()) {
        return refuse("this form was sent from another site, so nothing was done");
    } else if request.uri().path().starts_with("/ui/login") {
        return Ok(request);
    }
    let sessions = jar.sessions();
    if sessions.is_empty() {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "sign in first"));
    }
    let (head, mut body) = request.into_parts();
    let mut proof = serde_urlencoded::from_str::<Proof>(head.uri.query().unwrap_or_default());
    let media_type = text(&head.headers, header::CONTENT_TYPE.as_str()).unwrap_or_default();
    if media_type.starts_with("application/x-www-form-urlencoded") {
        let too_large = |_| Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "a form may have 2 MiB");
        let form = to_bytes(body, LARGEST_FORM).await.map_err(too_large)?;
        proof = serde_urlencoded::from_bytes(&form);
        body = Body::from(form);
    }
    match proof.is_ok_and(|proof| sessions.iter().any(|session| session.accepts(&proof.csrf))) {
        true => Ok(Request::from_parts(head, body)),
        false => refuse("this form is from an earlier sign-in; load its page again"),
    }
}
