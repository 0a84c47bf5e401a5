//! Serving the web UI and the Azkaban and Oozie endpoints. Each is a client of the REST API,
//! called in process, so none can go round its access checks, limits or audit trail.

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, Uri, header};
use axum::middleware::map_request;
use axum::response::IntoResponse;
use futures_util::FutureExt;
use millrace_protocol::client::Client;
use tower::ServiceExt;

use crate::error::Error;
use crate::http::Origin;

/// Handlers of `front_ends` find a [`Client`] with no token among their request's extensions.
pub fn serve_beside(api: Router, front_ends: Router) -> anyhow::Result<Router> {
    let (client, inner) = (Client::new("http://localhost", None)?, api.clone());
    let lend_client = move |mut request: Request| {
        let (api, origin) = (inner.clone(), Origin::of(request.extensions()));
        let client = client.in_process(move |call| answer(api.clone(), origin, call).boxed());
        request.extensions_mut().insert(client);
        std::future::ready(request)
    };
    Ok(front_ends.layer(map_request(lend_client)).fallback_service(api))
}

/// Oozie's clients may have their token in the URL, as `/oozie/t/TOKEN/...`. It becomes a header
/// before anything else sees the request, so that nothing can record it.
pub fn lift_token<B>(request: &mut Request<B>) {
    let target = request.uri().path_and_query().map_or("", |target| target.as_str());
    let after = |text, name| str::trim_start_matches(text, '/').strip_prefix(name);
    let Some(rest) = after(target, "oozie/").and_then(|rest| after(rest, "t/")) else { return };
    let rest = rest.trim_start_matches('/');
    let (token, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    // Some clients add this to any URL that does not end with it.
    let rest = rest.strip_prefix("/oozie").unwrap_or(rest);
    let (bearer, uri) = (HeaderValue::try_from(format!("Bearer {token}")), format!("/oozie{rest}"));
    *request.uri_mut() = uri.parse().unwrap_or(Uri::from_static("/oozie"));
    if let Ok(mut bearer) = bearer {
        bearer.set_sensitive(true);
        request.headers_mut().insert(header::AUTHORIZATION, bearer);
    }
}

async fn answer(api: Router, origin: Origin, call: reqwest::Request) -> reqwest::Response {
    let Ok(response) = match Request::<reqwest::Body>::try_from(call) {
        Ok(mut request) => {
            origin.attach(&mut request);
            api.oneshot(request.map(Body::new)).await
        }
        Err(_) => Ok(Error::bad_request("a name or value is too long for a URL").into_response()),
    };
    response.map(|body| reqwest::Body::wrap_stream(body.into_data_stream())).into()
}
