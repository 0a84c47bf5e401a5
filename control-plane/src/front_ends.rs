//! Serving the web UI and the Azkaban endpoints. Each is a client of the REST API, called
//! in process, so none can go round its access checks, limits or audit trail.

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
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
