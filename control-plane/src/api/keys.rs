//! Rotating the keys that sign and encrypt. For the installation's operator.

use axum::Json;
use axum::extract::State;
use millrace_protocol::api::{Key, Page, Retirement};
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments};
use super::{Routes, Shared};
use crate::audit::INSTALLATION;
use crate::auth::Operator;
use crate::error::Result;
use crate::keys::rotation;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_keys)).routes(routes!(use_key)).routes(routes!(retire_key))
}

/// The keys that have been used.
#[utoipa::path(get, path = "/api/v1/keys", params(Paging), responses((status = 200, body = Page<Key>)))]
async fn list_keys(
    State(app): Shared,
    _: Operator,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Key>>> {
    Ok(paging.page_of_all(app.store.keys().await?, |key| &key.id))
}

/// Signs and encrypts with a key of `keys.json` from now on, and encrypts every secret anew. Tokens
/// that exist go on working.
#[utoipa::path(post, path = "/api/v1/keys/{key}/use", responses((status = 200, body = Page<Key>)))]
async fn use_key(
    State(app): Shared,
    operator: Operator,
    Segments(id): Segments<String>,
) -> Result<Json<Page<Key>>> {
    let work = rotation::make_current(app.clone(), operator.in_team(INSTALLATION), id);
    Ok(Json(Page { items: app.exclusively("keys".into(), work).await?, next: None }))
}

/// Stops trusting a previous key, for good. It is refused while tokens depend on it, unless forced.
#[utoipa::path(post, path = "/api/v1/keys/{key}/retire", request_body = Option<Retirement>, responses((status = 200, body = Page<Key>)))]
async fn retire_key(
    State(app): Shared,
    operator: Operator,
    Segments(id): Segments<String>,
    Payload(Retirement { force }): Payload<Retirement>,
) -> Result<Json<Page<Key>>> {
    let work = rotation::retire(app.clone(), operator.in_team(INSTALLATION), id, force);
    Ok(Json(Page { items: app.exclusively("keys".into(), work).await?, next: None }))
}
